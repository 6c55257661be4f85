"""Cox's partial likelihood, its derivatives and its residuals, each in one pass over sorted rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.kernels import kernel, kernel_array
from sojourn.survival.ties import distinct_times


@kernel()
def _risk_set_means(
    x: Floats, risk: Floats, event: Bools, bounds: Ints, stratum: Ints, efron: bool
) -> tuple[Floats, Floats]:
    """Return the total risk and the mean covariates that each event is compared with."""
    n_terms, slot = x.shape[1], 0
    for row in range(len(event)):
        slot += event[row]
    totals, means = np.empty(slot), np.empty((slot, n_terms))
    # Index n_terms holds the risk itself. Tied events are kept apart, so that nothing is ever subtracted.
    others, tied = np.zeros(n_terms + 1), np.zeros(n_terms + 1)
    for block in range(len(bounds) - 2, -1, -1):
        first, end, n_tied = bounds[block], bounds[block + 1], 0
        carried = 1.0 if end < len(event) and stratum[end] == stratum[first] else 0.0
        for term in range(n_terms + 1):
            others[term] = carried * (others[term] + tied[term])
            tied[term] = 0.0
        for row in range(first, end):
            sums = tied if event[row] else others
            n_tied += event[row]
            sums[n_terms] += risk[row]
            for term in range(n_terms):
                sums[term] += risk[row] * x[row, term]
        slot -= n_tied
        for rank in range(n_tied):
            share = 1 - rank / n_tied if efron else 1.0
            total = others[n_terms] + share * tied[n_terms]
            totals[slot + rank] = total
            for term in range(n_terms):
                means[slot + rank, term] = (others[term] + share * tied[term]) / total
    return totals, means


@kernel()
def _sum_while_at_risk(amounts: Floats, event: Bools, bounds: Ints, stratum: Ints, efron: bool) -> Floats:
    """Add up, for each row, the amounts of the events at which it was at risk."""
    sums = np.empty((len(event), amounts.shape[1]))
    for column in range(amounts.shape[1]):
        running, slot = 0.0, 0
        for block in range(len(bounds) - 1):
            first, end, n_tied = bounds[block], bounds[block + 1], 0
            if first and stratum[first] != stratum[first - 1]:
                running = 0.0
            for row in range(first, end):
                n_tied += event[row]
            for_tied = running
            for rank in range(n_tied):
                running += amounts[slot + rank, column]
                for_tied += amounts[slot + rank, column] * (1 - rank / n_tied if efron else 1.0)
            slot += n_tied
            for row in range(first, end):
                sums[row, column] = for_tied if event[row] else running
    return sums


@dataclass(frozen=True)
class PartialLikelihood:
    """Rows sorted by stratum and time, in blocks that share both. Calling it suits `newton.maximise`.

    A row that enters late has a twin at the time of its entry, with the opposite weight and no event. The two
    cancel in every risk set until then.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        Where each sorted row came from. Rows without weight are left out.
    x : ndarray of shape (n_rows, n_terms)
    time, event, weights, stratum : ndarray of shape (n_rows,)
    bounds : ndarray of shape (n_blocks + 1,)
        The first row of each block.
    event_block, event_weight : ndarray of shape (n_events,)
        Each event's block, and the mean weight of the events in it.
    efron : bool
    """

    rows: Ints
    x: Floats
    time: Floats
    event: Bools
    weights: Floats
    stratum: Ints
    bounds: Ints
    event_block: Ints
    event_weight: Floats
    efron: bool

    @classmethod
    def of(
        cls,
        x: Floats,
        time: Floats,
        event: Bools,
        weights: Floats,
        stratum: Ints,
        efron: bool,
        entry: Floats | None = None,
    ) -> Self:
        """Sort the rows and find the blocks."""
        source = np.arange(len(time))
        if entry is not None:
            late = np.flatnonzero(entry > 0)
            source, time = np.append(source, late), np.append(time, entry[late])
            event, weights = np.append(event, np.zeros(len(late), bool)), np.append(weights, -weights[late])
            stratum = stratum[source]
        times, position = distinct_times(time)
        key = stratum * len(times) + position
        rows = np.argsort(key, kind="stable")
        rows = rows[weights[rows] != 0]
        event, weights = event[rows], weights[rows]
        starts = np.diff(key[rows], prepend=-1) > 0
        block = (np.cumsum(starts) - 1)[event]
        return cls(
            source[rows],
            kernel_array(x[source[rows]]),
            times[position[rows]],
            event,
            weights,
            kernel_array(stratum[rows], np.int64),
            kernel_array(np.append(np.flatnonzero(starts), len(rows)), np.int64),
            block,
            np.bincount(block, weights[event])[block] / np.bincount(block)[block],
            efron,
        )

    def __call__(self, coefficients: Floats) -> tuple[float, Floats, Floats]:
        """Return the log partial likelihood, its gradient and the information."""
        log_risk, _, totals, means = self._risk_sets(coefficients)
        observed = self.weights * self.event
        exposure = self._while_at_risk((self.event_weight / totals)[:, None])[:, 0]
        expected = self.weights * np.exp(log_risk) * exposure
        value = observed @ log_risk - self.event_weight @ np.log(totals)
        information = (self.x.T * expected) @ self.x - (means.T * self.event_weight) @ means
        return float(value), (observed - expected) @ self.x, information

    def score_residuals(self, coefficients: Floats) -> Floats:
        """Return each sorted row's weighted share of the gradient, of shape (n_rows, n_terms)."""
        log_risk, _, totals, means = self._risk_sets(coefficients)
        hazard = (self.event_weight / totals)[:, None]
        expected = self.x * self._while_at_risk(hazard) - self._while_at_risk(hazard * means)
        residuals = -np.exp(log_risk)[:, None] * expected
        _, first, block, n_tied = np.unique(
            self.event_block, return_index=True, return_inverse=True, return_counts=True
        )
        block_means = np.add.reduceat(means, first) / n_tied[:, None]
        residuals[self.event] += self.x[self.event] - block_means[block]
        return np.asarray(residuals * self.weights[:, None])

    def hazard_steps(self, coefficients: Floats) -> tuple[Ints, Floats]:
        """Return the first sorted row of each block with an event, and the hazard there at x = 0."""
        _, shift, totals, _ = self._risk_sets(coefficients)
        steps = np.bincount(self.event_block, self.event_weight / totals)
        blocks = np.flatnonzero(steps)
        return self.bounds[blocks], steps[blocks] * np.exp(-shift)

    def _risk_sets(self, coefficients: Floats) -> tuple[Floats, float, Floats, Floats]:
        log_risk = self.x @ coefficients
        shift = float(log_risk.max())
        log_risk -= shift
        risk = self.weights * np.exp(log_risk)
        totals, means = _risk_set_means(self.x, risk, self.event, self.bounds, self.stratum, self.efron)
        return log_risk, shift, totals, means

    def _while_at_risk(self, amounts: Floats) -> Floats:
        return _sum_while_at_risk(kernel_array(amounts), self.event, self.bounds, self.stratum, self.efron)
