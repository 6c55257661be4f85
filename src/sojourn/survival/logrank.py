"""The log-rank test and its Fleming-Harrington relatives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, require_between, some
from sojourn.survival.kaplan_meier import risk_table
from sojourn.survival.ties import checked_outcome, distinct_times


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
    """

    groups: NDArray[Any]
    sizes: Ints
    observed: Floats
    expected: Floats
    variance: Floats
    statistic: float
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        """The chance of a statistic at least this large if the groups do not differ."""
        return float(chdtrc(self.degrees_of_freedom, self.statistic)) if self.degrees_of_freedom else 1.0

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each group: `n`, `observed` and `expected`."""
        columns = {"n": self.sizes, "observed": self.observed, "expected": self.expected}
        return pd.DataFrame(columns, pd.Index(self.groups, name="group"))


def label_codes(name: str, labels: ArrayLike, n_rows: int) -> tuple[Ints, NDArray[Any]]:
    """Return each row's code and the sorted distinct labels, refusing a missing one."""
    values = np.asarray(labels)
    if values.shape != (n_rows,):
        raise InputError(f"{name} needs one value for each of the {n_rows} rows.")
    codes, distinct = pd.factorize(values, sort=True)
    if codes.min() < 0:
        raise InputError(f"{name} is missing at positions {some(np.flatnonzero(codes < 0))}; fill it in.")
    return codes, distinct


def logrank(
    time: ArrayLike, event: ArrayLike, group: ArrayLike, strata: ArrayLike | None = None, rho: float = 0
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

    Returns
    -------
    LogRank
    """
    require_between("rho", rho, 0, 100)
    time, event, _ = checked_outcome(time, event)
    codes, groups = label_codes("group", group, len(time))
    if len(groups) < 2:
        raise InputError(f"Every row is in group {groups[0]}; a test needs at least two groups.")
    stratum = np.zeros(len(time), np.int64) if strata is None else label_codes("strata", strata, len(time))[0]
    members = np.split(np.argsort(stratum, kind="stable"), np.cumsum(np.bincount(stratum))[:-1])
    sums = sum(_stratum_sums(time[rows], event[rows], codes[rows], len(groups), rho) for rows in members)
    observed, expected, variance = np.asarray(sums)[0], np.asarray(sums)[1], np.asarray(sums)[2:]
    spreads, directions = np.linalg.eigh(variance)
    informative = spreads > 1e-10 * max(spreads[-1], 1)
    statistic = np.sum(((observed - expected) @ directions[:, informative]) ** 2 / spreads[informative])
    return LogRank(
        groups, np.bincount(codes), observed, expected, variance, float(statistic), int(informative.sum())
    )


def _stratum_sums(time: Floats, event: Bools, codes: Ints, n_groups: int, rho: float) -> Floats:
    """Stack the observed events, the expected events and the rows of their variance."""
    times, position = distinct_times(time)
    tables = [risk_table(position, (codes == code) * 1.0, event, len(times)) for code in range(n_groups)]
    at_risk, events = np.array(tables).transpose(1, 0, 2)
    all_at_risk, all_events = at_risk.sum(axis=0), events.sum(axis=0)
    weight = np.cumprod(np.append(1, 1 - all_events / all_at_risk)[:-1]) ** rho
    share = at_risk / all_at_risk
    spread = weight**2 * all_events * (all_at_risk - all_events) / np.maximum(all_at_risk - 1, 1)
    variance = np.diag(share @ spread) - (share * spread) @ share.T
    return np.vstack([events @ weight, share @ (weight * all_events), variance])
