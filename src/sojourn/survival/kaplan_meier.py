"""The Kaplan-Meier curve and what is read from it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sojourn.aliases import Floats, Ints
from sojourn.errors import InputError, require_between, require_choice, require_positive
from sojourn.survival.ties import are_counts, checked_outcome, distinct_times, jumps_passed, read_steps


def normal_quantile(level: float) -> float:
    """Return how many standard errors a two-sided interval spans on each side."""
    require_between("level", level, 0, 1)
    if level in (0, 1):
        raise InputError(f"level must lie strictly between 0 and 1, such as 0.95, not {level!r}.")
    return float(ndtri(0.5 + level / 2))


def risk_table(position: Ints, weights: Floats, event: ArrayLike, n_times: int) -> tuple[Floats, Floats]:
    """Return the weight at risk and the weight of events at each distinct time."""
    at_risk = np.cumsum(np.bincount(position, weights, n_times)[::-1], dtype=np.float64)[::-1]
    return at_risk, np.bincount(position, weights * np.asarray(event), n_times).astype(np.float64)


@dataclass(frozen=True)
class KaplanMeier:
    """A right-continuous survival curve, which stays level after the last time.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        Every distinct time, of an event or of censoring.
    at_risk, events : ndarray of shape (n_times,)
        The weight of the rows that last at least that long, and of those with the event then.
    squared_weights : tuple of two ndarray, or None
        The same two sums of the squares of sampling weights. With them, standard errors are robust.
    """

    times: Floats
    at_risk: Floats
    events: Floats
    squared_weights: tuple[Floats, Floats] | None = None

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
        survival = self.survival
        reached, below = self.times[survival <= 0.5 + 1e-12], self.times[survival < 0.5 - 1e-12]
        if not len(reached):
            return np.nan
        return float(reached[0] + (below[0] if len(below) else self.times[-1])) / 2

    def at(self, times: ArrayLike, left: bool = False) -> Floats:
        """Return the chance of lasting beyond each time, or with `left` of lasting at least that long."""
        return read_steps(self.times, self.survival, times, 1, left)

    def at_risk_at(self, times: ArrayLike) -> Floats:
        """Return the weight of the rows that last at least until each time."""
        return np.append(self.at_risk, 0)[jumps_passed(self.times, times, left=True)]

    def cumulative_hazard(self, times: ArrayLike, left: bool = False) -> Floats:
        """Return the Nelson-Aalen estimate at each time."""
        return read_steps(self.times, np.cumsum(self.hazard), times, 0, left)

    def standard_error(self, times: ArrayLike) -> Floats:
        """Return the standard error of the curve at each time; NaN once the curve is 0."""
        survival = self.survival
        errors = np.where(survival > 0, survival * np.sqrt(self._variances(np.ones(len(survival)))), np.nan)
        return read_steps(self.times, errors, times, 0)

    def interval(
        self, times: ArrayLike, level: float = 0.95, scale: Literal["log-log", "log"] = "log-log"
    ) -> tuple[Floats, Floats]:
        """Return pointwise lower and upper limits, symmetric on the given scale."""
        require_choice("scale", scale, ("log-log", "log"))
        survival = self.at(times)
        with np.errstate(divide="ignore", invalid="ignore"):
            margin = normal_quantile(level) * self.standard_error(times) / survival
            if scale == "log":
                return survival * np.exp(-margin), np.minimum(survival * np.exp(margin), 1)
            power = np.exp(-margin / np.log(survival))
        return survival**power, survival ** (1 / power)

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        """Return the area under the curve up to the horizon, and its standard error."""
        require_positive("horizon", horizon)
        widths = np.diff(np.minimum(self.times, horizon), append=horizon)
        area_after = np.cumsum((self.survival * widths)[::-1])[::-1]
        mean = min(self.times[0], horizon) + area_after[0]
        return float(mean), float(np.sqrt(self._variances(area_after)[-1]))

    def _variances(self, factors: Floats) -> Floats:
        """Return the variance of the sum of ``factors * log(1 - hazard)``, up to each of `times`."""
        hazard, survivors = self.hazard, self.at_risk - self.events
        per_survivor = np.divide(factors, survivors, out=np.zeros(len(hazard)), where=hazard < 1)
        if self.squared_weights is None:
            return np.cumsum(factors * hazard * per_survivor)  # Greenwood's formula
        # The infinitesimal jackknife: the sum over rows of (weight * the sum's derivative in that weight)^2.
        at_risk, events = self.squared_weights
        staying = np.append(at_risk[1:], 0)
        censored = np.maximum(at_risk - staying - events, 0)
        derivative_if_spared = np.cumsum(hazard * per_survivor)
        derivative_if_event = derivative_if_spared - per_survivor
        of_those_gone = np.cumsum(events * derivative_if_event**2 + censored * derivative_if_spared**2)
        return np.asarray(of_those_gone + staying * derivative_if_spared**2)


def fit_kaplan_meier(
    time: ArrayLike, event: ArrayLike, weights: ArrayLike | None = None, robust: bool | None = None
) -> KaplanMeier:
    """Estimate a survival curve from right-censored times. At a tie, events precede censoring.

    Parameters
    ----------
    time, event : array-like of shape (n_rows,)
    weights : array-like of shape (n_rows,), optional
    robust : bool, optional
        Read weights as sampling weights, not as counts of rows. By default, unless they are whole numbers.

    Returns
    -------
    KaplanMeier
    """
    time, event, weights = checked_outcome(time, event, weights)
    robust = not are_counts(weights) if robust is None else robust
    counted = weights > 0
    times, position = distinct_times(time[counted])
    event, weights = event[counted], weights[counted]
    squared_weights = risk_table(position, weights**2, event, len(times)) if robust else None
    return KaplanMeier(times, *risk_table(position, weights, event, len(times)), squared_weights)
