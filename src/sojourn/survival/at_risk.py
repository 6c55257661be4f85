"""Rows that are at risk from an entry to an exit, and the robust variance of what is estimated from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some
from sojourn.survival.ties import are_counts, checked_numbers, distinct_times, jumps_passed, reaches


def checked_entry(entry: ArrayLike | None, time: Floats) -> Floats | None:
    """Return the times after which the rows are at risk, or None if all are from the start."""
    if entry is None:
        return None
    times = checked_numbers("Entries", entry)
    if times.shape != time.shape:
        raise InputError("at_risk_from needs one value for each row.")
    if len(rows := np.flatnonzero(~(times >= 0) | ((times > 0) & reaches(times, time)))):
        raise InputError(
            f"at_risk_from must be 0, or between 0 and the time; correct positions {some(rows)}."
        )
    return times if times.any() else None


def label_codes(name: str, labels: ArrayLike, n_rows: int) -> tuple[Ints, NDArray[Any]]:
    """Return each row's code and the sorted distinct labels, refusing a missing one."""
    values = np.asarray(labels)
    if values.shape != (n_rows,):
        raise InputError(f"{name} needs one value for each of the {n_rows} rows.")
    codes, distinct = pd.factorize(values, sort=True)
    if codes.min() < 0:
        raise InputError(f"{name} is missing at positions {some(np.flatnonzero(codes < 0))}; fill it in.")
    return codes, distinct


def independent_units(cluster: ArrayLike | None, person: ArrayLike | None, n_rows: int) -> Ints | None:
    """Return a code for each row's cluster or else its person, or None if rows are independent."""
    name, labels = ("id", person) if cluster is None else ("cluster", cluster)
    return None if labels is None else label_codes(name, labels, n_rows)[0]


def is_robust(robust: bool | None, weights: Floats, cluster: ArrayLike | None) -> bool:
    """Say whether errors are robust: unless told, where there are clusters or weights that are not counts."""
    return cluster is not None or not are_counts(weights) if robust is None else bool(robust)


def sum_of_squares(residuals: Floats, unit: Ints | None) -> Floats:
    """Add up the residuals of each independent unit's rows, and then the outer products of those sums."""
    if unit is not None:
        residuals = np.column_stack([np.bincount(unit, column) for column in residuals.T])
    return residuals.T @ residuals


def sum_from(position: Ints, values: Floats | None, n_times: int) -> Floats:
    """Add up, for each time, the values of the rows at that position or a later one."""
    return np.cumsum(np.bincount(position, values, n_times)[::-1], dtype=np.float64)[::-1]


@dataclass(frozen=True)
class AtRisk:
    """Each row is at risk after its entry, up to and at its exit. An entry of 0 includes time 0.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The distinct times of exit.
    entry : ndarray of shape (n_rows,) or None
    first, last : ndarray of shape (n_rows,)
        The positions in `times` between which each row is at risk, both included.
    weights : ndarray of shape (n_rows,)
    sampled : bool
        Whether those are sampling weights, and not counts of rows.
    unit : ndarray of shape (n_rows,) or None
        A code for each independent unit, unless every row is one.
    """

    times: Floats
    entry: Floats | None
    first: Ints
    last: Ints
    weights: Floats
    sampled: bool
    unit: Ints | None

    @classmethod
    def of(
        cls, time: Floats, entry: Floats | None, weights: Floats, sampled: bool, unit: Ints | None
    ) -> Self:
        """Place the rows among their distinct times."""
        times, last = distinct_times(time)
        first = np.zeros_like(last) if entry is None else np.where(entry > 0, jumps_passed(times, entry), 0)
        return cls(times, entry, np.minimum(first, last), last, weights, sampled, unit)

    @property
    def earliest(self) -> float:
        """The first entry. Estimates describe those who are free of the event then."""
        return 0.0 if self.entry is None else float(self.entry.min())

    def exits(self, marked: Bools) -> Floats:
        """Return the weight of the marked rows that leave at each time."""
        return np.bincount(self.last, self.weights * marked, len(self.times)).astype(np.float64)

    def total(self, marked: Bools | bool = True) -> Floats:
        """Return the weight of the marked rows that are at risk at each time."""
        n_times, weights = len(self.times), self.weights * marked
        if self.entry is None:
            return sum_from(self.last, weights, n_times)

        def staying(values: Floats) -> Floats:
            return (
                sum_from(self.last, values, n_times + 1)[1:] - sum_from(self.first, values, n_times + 1)[1:]
            )

        # A difference of sums of weights is not exactly 0 when nobody stays, but one of counts is.
        stay = np.where(staying(1.0 * (weights > 0)) > 0, staying(weights), 0)
        return np.asarray(stay + np.bincount(self.last, weights, n_times))

    def total_at(self, times: ArrayLike) -> Floats:
        """Return the weight at risk at any times. The earliest entrants count at their entry, as at 0."""
        lasting = sum_from(self.last, self.weights, len(self.times) + 1)[
            jumps_passed(self.times, times, True)
        ]
        if self.entry is None:
            return lasting
        entries, position = distinct_times(self.entry)
        entered = np.maximum(jumps_passed(entries, times, left=True), jumps_passed(entries[:1], times))
        to_come = sum_from(position, self.weights, len(entries) + 1)[entered]
        return np.maximum(lasting - to_come, 0)

    def residuals(self, jumps: Floats, expected: Floats) -> Floats:
        """Return each row's weighted jump at its exit, less the sum of what is expected while it is at risk.

        `jumps` has the shape (n_rows, n_sums), and `expected` (n_times, n_sums).
        """
        before = np.cumsum(np.vstack([np.zeros(expected.shape[1]), expected]), axis=0)
        return np.asarray(self._scale[:, None] * (jumps - before[self.last + 1] + before[self.first]))

    def covariance(self, jumps: Floats, expected: Floats) -> Floats:
        """Return the sum over independent units of the outer products of their `residuals`."""
        return sum_of_squares(self.residuals(jumps, expected), self.unit)

    def variance_over_time(self, jumps: Floats, expected: Floats, loadings: Floats) -> Floats:
        """Return at each time t the variance of loadings[t] @ (the `residuals` up to t).

        A unit's residuals are a(t) - b(t) * E(t), with E the running sum of `expected` and b the unit's
        weight at risk. a and b change only when one of its rows enters or leaves, so their squares are summed
        over the units by following those changes, and no array of rows by times is needed.
        """
        before = np.cumsum(np.vstack([np.zeros(expected.shape[1]), expected]), axis=0)
        ones, scale = np.ones((len(jumps), 1)), self._scale[:, None]
        on_entry = scale * np.hstack([before[self.first], ones])
        on_exit = scale * np.hstack([jumps - before[self.last + 1], -ones])
        unit = np.tile(np.arange(len(jumps)) if self.unit is None else self.unit, 2)
        when = np.concatenate([self.first, self.last])
        order = np.lexsort((when, unit))
        change, unit, when = np.vstack([on_entry, on_exit])[order], unit[order], when[order]
        after = np.cumsum(change, axis=0)
        after -= (after - change)[np.searchsorted(unit, unit)]
        until = after - change

        basis = np.column_stack([loadings, -(loadings * before[1:]).sum(axis=1)])
        variance = np.zeros(len(self.times))
        for i, j in np.ndindex(basis.shape[1], basis.shape[1]):
            steps = np.bincount(when, after[:, i] * after[:, j] - until[:, i] * until[:, j], len(self.times))
            variance += basis[:, i] * basis[:, j] * np.cumsum(steps)
        return np.maximum(variance, 0)

    @property
    def _scale(self) -> Floats:
        """What multiplies a row's residual: w equal rows add w squares, where one sampled row adds w^2."""
        return self.weights if self.sampled else np.sqrt(self.weights)
