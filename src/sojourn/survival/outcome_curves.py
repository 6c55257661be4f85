"""Outcomes as curves: each row's mass at risk and mass of events in each cell of a grid.

An event or a censoring is a step, kept as three numbers. A row that goes on to a later stage carries a whole
curve. Kaplan-Meier, log-rank and Cox regression generalise to both: they need only sums of these masses.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats, Ints
from sojourn.kernels import kernel, kernel_array
from sojourn.survival.grid import cell_of
from sojourn.survival.ties import TIME_TOLERANCE


class Masses(NamedTuple):
    """The arrays of `OutcomeCurves`, in the form and types that kernels take.

    Attributes
    ----------
    cell : uint16 array of shape (n_rows,)
        The last cell in which a step is at risk.
    exposure : float32 array of shape (n_rows,)
        The share of that cell for which it is at risk; 1 for an event.
    events : float32 array of shape (n_rows,)
        The row's whole event mass.
    curve : int32 array of shape (n_rows,)
        Its row of `curves`, or -1 for a step.
    curves : float32 array of shape (n_curves, 2 * n_cells)
        The mass at risk in each cell, then the event mass in each cell.
    """

    cell: Ints
    exposure: Floats
    events: Floats
    curve: Ints
    curves: Floats

    @classmethod
    def steps(cls, cell: ArrayLike, exposure: ArrayLike, events: ArrayLike, n_cells: int) -> Self:
        """Return rows that are all steps."""
        last = np.asarray(cell, np.uint16)
        no_curves = np.full(len(last), -1, np.int32), np.empty((0, 2 * n_cells), np.float32)
        return cls(last, np.asarray(exposure, np.float32), np.asarray(events, np.float32), *no_curves)


@dataclass(frozen=True)
class OutcomeCurves:
    """The outcomes of a set of rows on a grid.

    Attributes
    ----------
    grid : ndarray of shape (n_cells,)
    masses : Masses
    """

    grid: Floats
    masses: Masses

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and these arrays may come from a file.
        cell, exposure, events, curve, curves = self.masses
        if not (
            cell.shape == exposure.shape == events.shape == curve.shape == (len(cell),)
            and curves.shape[1:] == (2 * len(self.grid),)
            and ((cell >= 0) & (cell < len(self.grid)) & (curve < len(curves))).all()
        ):
            raise ValueError("the outcome curves do not fit their grid")

    @classmethod
    def from_times(cls, grid: Floats, time: Floats, event: Bools) -> Self:
        """Make steps from times that end in the event or in censoring. Events past the grid are not seen."""
        cell, exposure = _exposure(grid, time)
        event = event & (time <= grid[-1] * (1 + TIME_TOLERANCE))
        return cls(grid, Masses.steps(cell, np.where(event, 1, exposure), event, len(grid)))

    @classmethod
    def from_curves(cls, grid: Floats, survival: Floats, end: Floats) -> "OutcomeCurves":
        """Make whole curves, of shape (n_rows, n_cells), that are followed to each row's end."""
        steps = cls.from_times(grid, end, np.zeros(len(end), bool))
        return steps.with_curves(np.arange(len(end)), continued(grid, survival, np.ones(1, np.float32), end))

    def __len__(self) -> int:
        return len(self.masses.cell)

    def __getitem__(self, rows: Ints | Bools) -> "OutcomeCurves":
        cell, exposure, events, curve, curves = self.masses
        kept = curve[rows]
        renumbered = np.where(kept >= 0, np.cumsum(kept >= 0) - 1, -1).astype(np.int32)
        masses = Masses(cell[rows], exposure[rows], events[rows], renumbered, curves[kept[kept >= 0]])
        return OutcomeCurves(self.grid, masses)

    def with_curves(self, rows: Ints, curves: Floats) -> "OutcomeCurves":
        """Give these rows, which are steps, whole curves made by `continued` instead."""
        curve, events, others = self.masses.curve.copy(), self.masses.events.copy(), self.masses.curves
        curve[rows], events[rows] = (
            len(others) + np.arange(len(rows)),
            curves[:, len(self.grid) :].sum(axis=1),
        )
        curves = np.concatenate([others, curves]) if len(others) else curves
        return replace(self, masses=self.masses._replace(events=events, curve=curve, curves=curves))

    def weighted(self, weights: Floats) -> "OutcomeCurves":
        """Multiply each row's masses by its weight. Unless all are 1, every row becomes a whole curve."""
        if (weights == 1).all():
            return self
        curves = np.hstack(self.dense()) * weights[:, None].astype(np.float32)
        steps = Masses.steps(*self.masses[:3], len(self.grid))
        return OutcomeCurves(self.grid, steps).with_curves(np.arange(len(self)), curves)

    def totals(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the weighted mass at risk and event mass in each cell."""
        weights = np.ones(len(self)) if weights is None else weights
        at_risk, events = np.empty((2, len(self.grid)))
        rows, scratch = np.arange(len(self), dtype=np.uint32), np.empty(2 * len(self.grid), np.float32)
        add_up(self.masses, rows, kernel_array(weights, np.float32), at_risk, events, scratch)
        return at_risk, events

    def kaplan_meier(self, weights: Floats | None = None) -> Floats:
        """Return the generalised Kaplan-Meier curve at the knots."""
        curve = np.empty(len(self.grid), np.float32)
        product_limit(*self.totals(weights), curve)
        return curve

    def dense(self) -> tuple[Floats, Floats]:
        """Return the mass at risk and the event mass, each of shape (n_rows, n_cells)."""
        cell, exposure, event, curve, curves = self.masses
        rows, n_cells = np.arange(len(self)), len(self.grid)
        at_risk = (np.arange(n_cells) < cell[:, None]).astype(np.float32)
        events = np.zeros_like(at_risk)
        at_risk[rows, cell], events[rows, cell] = exposure, event
        whole = curve >= 0
        at_risk[whole], events[whole] = curves[curve[whole], :n_cells], curves[curve[whole], n_cells:]
        return at_risk, events

    def grouped(self, n_groups: int) -> "OutcomeCurves":
        """Merge cells into at most `n_groups` of about equal event mass, as in a life table.

        The result's grid holds each group's mean event time. A row with its event in a group is at risk for
        all of it; a row censored there, for the share of the group's events that it outlasted.
        """
        mass = self.totals()[1]
        eventful = mass > 1e-6 * mass.sum()
        if eventful.sum() <= n_groups:
            label = np.maximum(np.cumsum(eventful) - 1, 0)
        else:
            # The offset keeps whole counts of events off the boundaries, where rounding would decide.
            before = (np.cumsum(mass) - mass) / mass.sum()
            label = np.minimum(before * n_groups + 1e-4, n_groups - 1).astype(np.int64)
        group = np.unique(label, return_inverse=True)[1]
        member = (group[:, None] == np.arange(group[-1] + 1)).astype(np.float64)
        share = member * (mass + 1e-12)[:, None]
        share /= share.sum(axis=0)
        passed = np.cumsum(share, axis=0)
        cell, exposure, events, curve, curves = self.masses
        own = group[cell]
        outlasted = passed[cell, own] - share[cell, own] * (1 - exposure)
        merge = np.block([[share, 0 * member], [member * (1 - passed), member]]).astype(np.float32)
        exposure = np.where(events > 0, 1, outlasted).astype(np.float32)
        return OutcomeCurves(
            self.grid @ share, Masses(own.astype(np.uint16), exposure, events, curve, curves @ merge)
        )


def _exposure(grid: Floats, time: Floats) -> tuple[Ints, Floats]:
    """Return the cell in which follow-up ends, and the share of that cell before the end."""
    cell = np.minimum(cell_of(grid, time), len(grid) - 1)
    short = grid[cell] - time
    width = np.diff(grid, prepend=-1.0)[cell]
    return cell, np.where(short > TIME_TOLERANCE * grid[-1], 1 - short / width, 1.0)


def continued(grid: Floats, survival: Floats, fading: Floats, end: Floats) -> Floats:
    """Return the masses of rows whose outcome is a whole survival curve.

    Parameters
    ----------
    grid : ndarray of shape (n_cells,)
    survival, fading : ndarray of shape (n_rows, n_cells)
        `fading` multiplies both masses in each cell.
    end : ndarray of shape (n_rows,)
        Past it a row is no longer followed.

    Returns
    -------
    float32 array of shape (n_rows, 2 * n_cells)
    """
    at_risk = np.column_stack([np.ones(len(end), np.float32), survival[:, :-1]])
    cell, exposure = _exposure(grid, end)
    weight = fading * (np.arange(len(grid)) <= cell[:, None])
    weight[np.arange(len(cell)), cell] *= exposure
    return np.hstack([at_risk * weight, np.maximum(at_risk - survival, 0) * weight], dtype=np.float32)


@kernel(allocates=False, fastmath=True)
def add_up(
    masses: Masses, rows: Ints, weights: Floats, at_risk: Floats, events: Floats, sums: Floats
) -> None:
    """Fill `at_risk` and `events` with the sums over `rows`, each with the weight at its own position."""
    n_cells = len(at_risk)
    at_risk[:] = 0
    events[:] = 0
    sums[:] = 0
    whole = False
    for position in range(len(rows)):
        row, weight = rows[position], weights[position]
        if masses.curve[row] >= 0:
            whole = True
            continue
        # Until the running sum below, `sums` counts the steps that end in each cell.
        cell = masses.cell[row]
        sums[cell] += weight
        at_risk[cell] += weight * masses.exposure[row]
        events[cell] += weight * masses.events[row]
    beyond = 0.0
    for cell in range(n_cells - 1, -1, -1):
        at_risk[cell] += beyond
        beyond += sums[cell]
    if not whole:
        return
    # Single precision is twice as fast, and exact enough when it is emptied every so often.
    for first in range(0, len(rows), 1024):
        sums[:] = 0
        for position in range(first, min(first + 1024, len(rows))):
            if masses.curve[rows[position]] >= 0:
                curve, weight = masses.curves[masses.curve[rows[position]]], weights[position]
                for index in range(len(sums)):
                    sums[index] += weight * curve[index]
        for cell in range(n_cells):
            at_risk[cell] += sums[cell]
            events[cell] += sums[n_cells + cell]


@kernel(allocates=False)
def product_limit(at_risk: Floats, events: Floats, curve: Floats) -> None:
    """Fill `curve` with Π (1 − events / at risk), which stays flat once nobody is at risk."""
    survival = 1.0
    for cell in range(len(curve)):
        survival *= max(1 - events[cell] / (at_risk[cell] + 1e-30), 0.0)
        curve[cell] = survival
