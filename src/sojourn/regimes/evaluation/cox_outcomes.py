"""An outcome model from Cox models of a stage's two endings and a linear model of what follows a move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.kernels import kernel, kernel_array
from sojourn.regimes.evaluation.endings import Endings
from sojourn.regimes.evaluation.linear import ArmDesign
from sojourn.survival.cox import fit_cox
from sojourn.survival.grid import midpoints
from sojourn.survival.kaplan_meier import risk_table
from sojourn.survival.linear import ridge_regression
from sojourn.survival.ties import TIME_TOLERANCE

DEATH, MOVE = 0, 1


def ending_log_risks(design: ArmDesign, endings: Endings, training: Ints) -> Floats:
    """Return every entrant's log risks of the event and of moving on, of shape (n_arms, n_entrants, 2)."""
    x = design.matrix(training)
    coefficients = np.zeros((x.shape[1], 2))
    for cause, ended in enumerate([endings.died[training], endings.moved[training]]):
        if ended.any() and x.shape[1] > 1:
            fit = fit_cox(x[:, 1:], endings.length[training], ended, ridge=design.penalty[1:], tolerance=1e-5)
            coefficients[1:, cause] = fit.coefficients
    log_risks = design.predict(np.arange(len(design.x)), coefficients)
    seen = log_risks[:, training].reshape(-1, 2).T.copy()
    return np.clip(log_risks, seen.min(axis=1, initial=0), seen.max(axis=1, initial=0))


@dataclass(frozen=True)
class CoxOutcomes:
    """See `OutcomeModel`. With one arm and no covariates, its curves are Kaplan-Meier's.

    Attributes
    ----------
    design : ArmDesign
    endings : Endings
    movers : ndarray of shape (n_moved,)
        The training rows that moved on.
    risks : ndarray of shape (n_arms, n_entrants, 2)
    hazards : ndarray of shape (2, n_knots)
        Of each ending in each cell, at a risk of 1.
    """

    design: ArmDesign
    endings: Endings
    movers: Ints
    risks: Floats
    hazards: Floats

    @classmethod
    def fit(cls, design: ArmDesign, endings: Endings, training: Ints) -> Self:
        """Fit to the given rows of the stage."""
        risks = np.exp(ending_log_risks(design, endings, training))
        own, cell, n_knots = risks[design.arm[training], training], endings.cell[training], len(endings.grid)
        ended = np.array([endings.died[training], endings.moved[training]])
        at_risk, n_ended = risk_table(cell, np.ones(len(cell)), ended.any(axis=0), n_knots)
        share = np.clip(n_ended / np.maximum(at_risk, 1), 1e-12, 1 - 1e-12)
        # Breslow's increments, stretched so that 1 − exp(−hazard) returns the share that ended in the cell.
        hazards = np.tile(-np.log1p(-share) / share, (2, 1))
        for cause in (DEATH, MOVE):
            total_risk = risk_table(cell, own[:, cause], False, n_knots)[0]
            hazards[cause] *= np.bincount(cell, ended[cause], n_knots) / np.maximum(total_risk, 1e-300)
        return cls(design, endings, training[ended[MOVE]], risks, hazards)

    def losses(self, rows: Ints, inflow: Floats, later: Floats) -> Floats:
        """See `OutcomeModel.losses`."""
        grid, (n_plans, _, n_knots), n_arms = self.endings.grid, later.shape, len(self.risks)
        # A cell between twin knots stands for the instant at which it closes.
        when = np.where(np.diff(grid, prepend=0) < 100 * TIME_TOLERANCE * grid[-1], grid, midpoints(grid))
        after: Floats = np.zeros((n_arms, len(rows), 0))
        slopes: Floats = np.zeros((n_knots, n_plans * n_knots))
        if len(self.movers):
            length = self.endings.length[self.movers]
            centre, spread = length.mean(), max(length.std(), 1e-3 * grid[-1])
            x = np.column_stack([self.design.matrix(self.movers), (length - centre) / spread])
            targets = 1 - later.transpose(1, 0, 2).reshape(len(x), -1)
            coefficients = ridge_regression(x, targets, np.append(self.design.penalty, 1))
            after = self.design.predict(rows, coefficients[:-1])
            slopes = np.outer((when - centre) / spread, coefficients[-1])
        lag = np.interp(grid - when[:, None] + TIME_TOLERANCE * grid[-1], grid, np.arange(n_knots)).clip(
            0, n_knots - 1 - 1e-9
        )
        losses = np.empty((n_plans, n_arms + 1, len(rows), n_knots), np.float32)
        risks, received = kernel_array(self.risks[:, rows]), kernel_array(self.design.arm[rows], np.int64)
        _follow(risks, self.hazards, received, kernel_array(inflow), kernel_array(after), slopes, lag, losses)
        return losses


@kernel(fastmath=True)
def _follow(
    risks: Floats,
    hazards: Floats,
    received: Ints,
    inflow: Floats,
    after: Floats,
    slopes: Floats,
    lag: Floats,
    losses: Floats,
) -> None:
    """Fill `losses`. A move in cell c loses, by knot k, `after + slopes[c]` read at the place `lag[c, k]`."""
    n_plans, n_slots, n_rows, n_knots = losses.shape
    moving, dead, total = np.empty(n_knots), np.empty(n_knots), np.empty(n_knots)
    for slot in range(n_slots):
        flows = slot == n_slots - 1
        for row in range(n_rows):
            arm = received[row] if flows else slot
            mass, deaths = 0.0 if flows else 1.0, 0.0
            for cell in range(n_knots):
                to_death = risks[arm, row, DEATH] * hazards[DEATH, cell]
                to_move = risks[arm, row, MOVE] * hazards[MOVE, cell]
                moving[cell] = 0.0
                if mass != 0 and to_death + to_move > 0:
                    leaving = mass * (1 - np.exp(-to_death - to_move))
                    moving[cell] = leaving * to_move / (to_death + to_move)
                    deaths += leaving - moving[cell]
                    mass -= leaving
                dead[cell] = deaths
                if flows:
                    mass += inflow[row, cell]
            for plan in range(n_plans):
                for knot in range(n_knots):
                    total[knot] = dead[knot]
                for cell in range(n_knots if after.shape[2] else 0):
                    if moving[cell] == 0:
                        continue
                    for knot in range(cell, n_knots):
                        below = np.uint32(lag[cell, knot])
                        place = np.uint32(plan * n_knots + below)
                        low = after[arm, row, place] + slopes[cell, place]
                        high = after[arm, row, place + np.uint32(1)] + slopes[cell, place + np.uint32(1)]
                        total[knot] += moving[cell] * (low + (high - low) * (lag[cell, knot] - below))
                for knot in range(n_knots):
                    losses[plan, slot, row, knot] = total[knot]
