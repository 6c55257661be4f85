"""The Kaplan-Meier curve and what is read from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import require_choice, require_positive
from sojourn.survival.at_risk import AtRisk, checked_entry, independent_units, is_robust, sum_from
from sojourn.survival.few_clusters import Correction
from sojourn.survival.ties import checked_outcome, read_steps

Scale: TypeAlias = Literal["log-log", "log"]


def normal_quantile(level: float) -> float:
    """Return how many standard errors a two-sided interval spans on each side."""
    return Correction().multiplier(level)


def risk_table(position: Ints, weights: Floats, event: ArrayLike, n_times: int) -> tuple[Floats, Floats]:
    """Return the weight at risk and the weight of events at each distinct time."""
    events = np.bincount(position, weights * np.asarray(event), n_times).astype(np.float64)
    return sum_from(position, weights, n_times), events


def limits_of(chance: Floats, margin: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """Return the limits of a probability, with its margin carried to a scale on which they are symmetric."""
    require_choice("scale", scale, ("log-log", "log"))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        relative = np.where(margin == 0, 0, margin / chance)
        if scale == "log":
            return chance * np.exp(-relative), np.minimum(chance * np.exp(relative), 1)
        power = np.exp(-relative / np.log(chance))
        return chance**power, chance ** (1 / power)


@dataclass(frozen=True)
class KaplanMeier:
    """A right-continuous survival curve, which stays level after the last time.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        Every distinct time, of an event or of censoring.
    at_risk, events : ndarray of shape (n_times,)
        The weight of the rows at risk then, and of those with the event then.
    rows : AtRisk
        If their weights are `sampled`, standard errors are robust.
    event : ndarray of shape (n_rows,)
    correction : Correction
        Widens the limits if there are few clusters.
    """

    times: Floats
    at_risk: Floats
    events: Floats
    rows: AtRisk = field(repr=False)
    event: Bools = field(repr=False)
    correction: Correction

    @property
    def hazard(self) -> Floats:
        """The share of those at risk who have the event at each of `times`."""
        return np.minimum(self.events / self.at_risk, 1)

    @property
    def survival(self) -> Floats:
        """The curve just after each of `times`."""
        return np.cumprod(1 - self.hazard)

    @property
    def median(self) -> float:
        """When the curve falls below a half (the middle of a stretch at exactly a half), or NaN."""
        return self._halving_time(self.survival)

    def median_interval(self, level: float = 0.95, scale: Scale = "log-log") -> tuple[float, float]:
        """Return when the lower and upper limits fall below a half (Brookmeyer and Crowley), or NaN."""
        lower, upper = self.interval(self.times, level, scale)
        return self._halving_time(lower), self._halving_time(upper)

    def _halving_time(self, curve: Floats) -> float:
        reached, below = self.times[curve <= 0.5 + 1e-12], self.times[curve < 0.5 - 1e-12]
        if not len(reached):
            return np.nan
        return float(reached[0] + (below[0] if len(below) else self.times[-1])) / 2

    def at(self, times: ArrayLike, left: bool = False) -> Floats:
        """Return the chance of lasting beyond each time, or with `left` of lasting at least that long."""
        return read_steps(self.times, self.survival, times, 1, left)

    def at_risk_at(self, times: ArrayLike) -> Floats:
        """Return the weight of the rows that have entered before each time, and last at least until then."""
        return self.rows.total_at(times)

    def cumulative_hazard(self, times: ArrayLike, left: bool = False) -> Floats:
        """Return the Nelson-Aalen estimate at each time."""
        return read_steps(self.times, np.cumsum(self.hazard), times, 0, left)

    def standard_error(self, times: ArrayLike) -> Floats:
        """Return the standard error of the curve at each time; NaN once the curve is 0."""
        return read_steps(self.times, self._errors, times, 0)

    def interval(
        self, times: ArrayLike, level: float = 0.95, scale: Scale = "log-log"
    ) -> tuple[Floats, Floats]:
        """Return pointwise lower and upper limits, symmetric on the given scale."""
        return limits_of(
            self.at(times), self.correction.multiplier(level) * self.standard_error(times), scale
        )

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        """Return the area under the curve up to the horizon, and its standard error."""
        require_positive("horizon", horizon)
        widths = np.diff(np.minimum(self.times, horizon), append=horizon)
        area_after = np.cumsum((self.survival * widths)[::-1])[::-1]
        mean = min(self.times[0], horizon) + area_after[0]
        jumps, expected = self.influence(area_after)
        if self.rows.sampled:
            return float(mean), float(np.sqrt(self.rows.covariance(jumps[:, None], expected[:, None])[0, 0]))
        return float(mean), float(np.sqrt(area_after @ expected))  # Greenwood's formula

    def influence(self, factors: Floats) -> tuple[Floats, Floats]:
        """Return the jumps and expected values for `AtRisk.residuals` of -sum(factors * log(1 - hazard))."""
        hazard, survivors = self.hazard, self.at_risk - self.events
        per_survivor = np.divide(factors, survivors, out=np.zeros(len(hazard)), where=hazard < 1)
        return per_survivor[self.rows.last] * self.event, per_survivor * hazard

    @cached_property
    def _errors(self) -> Floats:
        survival, ones = self.survival, np.ones(len(self.times))
        jumps, expected = self.influence(ones)
        if self.rows.sampled:  # the infinitesimal jackknife
            variance = self.rows.variance_over_time(jumps[:, None], expected[:, None], ones[:, None])
        else:  # Greenwood's formula
            variance = np.cumsum(expected)
        return np.where(survival > 0, survival * np.sqrt(variance * (survival < 1)), np.nan)


def fit_kaplan_meier(
    time: ArrayLike,
    event: ArrayLike,
    weights: ArrayLike | None = None,
    robust: bool | None = None,
    *,
    at_risk_from: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    id: ArrayLike | None = None,
) -> KaplanMeier:
    """Estimate a survival curve from right-censored times. At a tie, events precede censoring and entry.

    Parameters
    ----------
    time, event : array-like of shape (n_rows,)
    weights : array-like of shape (n_rows,), optional
    robust : bool, optional
        Report robust errors, and read weights as sampling weights, not as counts of rows. By default, if
        there are clusters, or weights that are not whole numbers.
    at_risk_from : array-like of shape (n_rows,), optional
        Each row is at risk only after this time.
    cluster, id : array-like of shape (n_rows,), optional
        Rows of one cluster may depend on each other. Rows with one id are successive spells of one person.

    Returns
    -------
    KaplanMeier
    """
    time, event, weights = checked_outcome(time, event, weights)
    entry, unit = checked_entry(at_risk_from, time), independent_units(cluster, id, len(time))
    robust = is_robust(robust, weights, cluster)
    if not (counted := weights > 0).all():
        time, event, weights = time[counted], event[counted], weights[counted]
        entry, unit = None if entry is None else entry[counted], None if unit is None else unit[counted]
    rows = AtRisk.of(time, entry, weights, robust, unit)
    is_clustered = robust and cluster is not None
    correction = Correction.if_few(weights, unit) if is_clustered and unit is not None else Correction()
    return KaplanMeier(rows.times, rows.total(), rows.exits(event), rows, event, correction)
