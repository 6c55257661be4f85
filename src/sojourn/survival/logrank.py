"""The log-rank test and its Fleming-Harrington relatives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.errors import InputError, require_between
from sojourn.survival.at_risk import (
    AtRisk,
    checked_entry,
    independent_units,
    is_robust,
    label_codes,
    sum_of_squares,
)
from sojourn.survival.ties import checked_outcome


@dataclass(frozen=True)
class LogRank:
    """A test that several groups share one survival curve.

    Attributes
    ----------
    groups, sizes : ndarray of shape (n_groups,)
    observed, expected : ndarray of shape (n_groups,)
        Events, weighted by the pooled curve to the power rho.
    variance : ndarray of shape (n_groups, n_groups)
        Of observed minus expected.
    statistic : float
        Chi-squared on `degrees_of_freedom`, which is 0 if the data allow no comparison.
    degrees_of_freedom : int
    competing : dict of LogRank
        The same test for each competing cause. Each test then compares hazards of its cause, not incidences.
    """

    groups: NDArray[Any]
    sizes: Ints
    observed: Floats
    expected: Floats
    variance: Floats
    statistic: float
    degrees_of_freedom: int
    competing: "dict[Label, LogRank]" = field(default_factory=dict)

    @property
    def p_value(self) -> float:
        """The chance of a statistic at least this large if the groups do not differ."""
        return float(chdtrc(self.degrees_of_freedom, self.statistic)) if self.degrees_of_freedom else 1.0

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each group: `n`, `observed` and `expected`."""
        columns = {"n": self.sizes, "observed": self.observed, "expected": self.expected}
        return pd.DataFrame(columns, pd.Index(self.groups, name="group"))


def logrank(
    time: ArrayLike,
    event: ArrayLike,
    group: ArrayLike,
    strata: ArrayLike | None = None,
    rho: float = 0,
    *,
    at_risk_from: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    robust: bool | None = None,
    cluster: ArrayLike | None = None,
    id: ArrayLike | None = None,
) -> LogRank:
    """Test whether groups differ in survival.

    Parameters
    ----------
    time, event, group : array-like of shape (n_rows,)
    strata : array-like of shape (n_rows,), optional
        Rows are compared only within a stratum.
    rho : float
        Each time is weighted by the pooled curve just before it to this power: 0 is the log-rank test and 1
        is Peto and Peto's, which stresses early differences.
    at_risk_from, weights, robust, cluster, id : optional
        As for `fit_kaplan_meier`. The robust test is a Cox model's robust score test, with Breslow's ties.

    Returns
    -------
    LogRank
    """
    require_between("rho", rho, 0, 100)
    time, event, weights = checked_outcome(time, event, weights)
    entry, unit = checked_entry(at_risk_from, time), independent_units(cluster, id, len(time))
    robust = is_robust(robust, weights, cluster)
    codes, groups = label_codes("group", group, len(time))
    if len(groups) < 2:
        raise InputError(f"Every row is in group {groups[0]}; a test needs at least two groups.")
    stratum = np.zeros(len(time), np.int64) if strata is None else label_codes("strata", strata, len(time))[0]
    members = np.split(np.argsort(stratum, kind="stable"), np.cumsum(np.bincount(stratum))[:-1])
    sums, residuals = np.zeros((len(groups) + 2, len(groups))), np.zeros((len(time), len(groups) * robust))
    for rows in (each[weights[each] > 0] for each in members):
        if len(rows):
            at_risk = AtRisk.of(
                time[rows], None if entry is None else entry[rows], weights[rows], robust, None
            )
            its_sums, residuals[rows] = _stratum_sums(at_risk, event[rows], codes[rows], len(groups), rho)
            sums += its_sums
    observed, expected = sums[:2]
    variance = sum_of_squares(residuals, unit) if robust else sums[2:]
    spreads, directions = np.linalg.eigh(variance)
    informative = spreads > 1e-10 * max(spreads[-1], weights.mean() ** 2 if robust else 1)
    statistic = np.sum(((observed - expected) @ directions[:, informative]) ** 2 / spreads[informative])
    sizes = (
        np.bincount(codes) if id is None else pd.Series(np.asarray(id)).groupby(codes).nunique().to_numpy()
    )
    return LogRank(groups, sizes, observed, expected, variance, float(statistic), int(informative.sum()))


def _stratum_sums(
    rows: AtRisk, event: Bools, codes: Ints, n_groups: int, rho: float
) -> tuple[Floats, Floats]:
    """Stack the observed events, the expected events and the rows of their variance.

    Also return each row's part in observed minus expected, with no columns unless the test is robust.
    """
    at_risk = np.array([rows.total(codes == code) for code in range(n_groups)])
    events = np.array([rows.exits(event & (codes == code)) for code in range(n_groups)])
    all_at_risk, all_events = at_risk.sum(axis=0), events.sum(axis=0)
    hazard = np.minimum(all_events / all_at_risk, 1)
    weight = np.cumprod(np.append(1, 1 - hazard)[:-1]) ** rho
    share = at_risk / all_at_risk
    spread = weight**2 * all_events * (all_at_risk - all_events) / np.maximum(all_at_risk - 1, 1)
    variance = np.diag(share @ spread) - (share * spread) @ share.T
    sums = np.vstack([events @ weight, share @ (weight * all_events), variance])
    if not rows.sampled:
        return sums, np.empty((len(event), 0))
    # A row's part is the sum over time of weight * (its group - share) * (its event - hazard).
    factors = (weight * np.vstack([np.ones(len(weight)), share])).T
    parts = rows.residuals(factors[rows.last] * event[:, None], factors * hazard[:, None])
    return sums, (codes[:, None] == np.arange(n_groups)) * parts[:, :1] - parts[:, 1:]
