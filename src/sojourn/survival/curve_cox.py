"""Cox regression on outcome curves, with a baseline for each stratum."""

from typing import NamedTuple

import numpy as np

from sojourn.aliases import Floats
from sojourn.survival.outcome_curves import OutcomeCurves

#: Cells of equal event mass in which the likelihood tells events apart.
N_GROUPS = 40
#: Bounds a log risk, so that an outlying patient cannot overflow single precision.
MOST_LOG_RISK = 20.0


class Expansion(NamedTuple):
    """The likelihood near one set of log risks.

    Attributes
    ----------
    value : float
    expected : ndarray of shape (n_rows,)
        Each row's expected event mass.
    shares : ndarray of shape (n_rows, n_cells)
        Each row's share of its stratum's risk in each cell.
    """

    value: float
    expected: Floats
    shares: Floats


class CurveLikelihood:
    """The partial likelihood of the rows of one stratum.

    Events are at risk for half of their cell, which is Efron's rule for many ties to first order.
    """

    def __init__(self, outcomes: OutcomeCurves) -> None:
        at_risk, events = outcomes.grouped(N_GROUPS).dense()
        self.exposure = at_risk - events / 2
        self.events = events.sum(axis=1, dtype=np.float64)
        self.cell_events = events.sum(axis=0, dtype=np.float64)

    def expand(self, log_risk: Floats) -> Expansion:
        """Evaluate the likelihood at these log risks."""
        log_risk = log_risk - log_risk.max()
        shares = self.exposure * np.exp(log_risk)[:, None]
        totals = shares.sum(axis=0) + 1e-300
        shares /= totals
        value = float(self.events @ log_risk - self.cell_events @ np.log(totals))
        return Expansion(value, shares @ self.cell_events, shares)

    def derivatives(self, terms: Floats, expansion: Expansion) -> tuple[float, Floats, Floats]:
        """Return the value, gradient and information in the coefficients of `terms`."""
        means = np.sqrt(self.cell_events)[:, None] * (expansion.shares.T @ terms)
        weighted = terms * np.sqrt(expansion.expected)[:, None]
        return (
            expansion.value,
            (self.events - expansion.expected) @ terms,
            weighted.T @ weighted - means.T @ means,
        )


def baseline_hazard(outcomes: OutcomeCurves, log_risk: Floats, weights: Floats | None = None) -> Floats:
    """Return the cumulative hazard at the knots for a log risk of 0; Kaplan-Meier's if all are 0."""
    at_risk, weighted_events = outcomes.totals(np.exp(log_risk) * (1 if weights is None else weights))
    share = np.minimum(weighted_events / (at_risk + 1e-300), 1 - 1e-7)
    return np.cumsum(-np.log1p(-share) * outcomes.totals(weights)[1] / (weighted_events + 1e-300))


def proportional_curves(hazards: Floats, log_risks: Floats) -> Floats:
    """Return curves of shape (n_rows, n_strata, n_knots) from baselines and log risks for each stratum."""
    curves: Floats = np.exp(log_risks).astype(np.float32)[:, :, None] * -hazards.astype(np.float32)
    np.exp(curves, out=curves)
    return curves
