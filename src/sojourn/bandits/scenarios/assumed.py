"""Assumed outcomes: Weibull and piecewise constant hazards, with effects that may start late or end."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Floats
from sojourn.bandits.scenarios.conditions import MOST_LOG_HAZARD, finite_numbers
from sojourn.errors import InputError, require_between, require_positive


def weibull_rate(shape: float, rate: float | None, median: float | None) -> float:
    """Return the rate in (rate · age)^shape, from whichever of the rate and the median is given."""
    require_between("shape", shape, 0.05, 20)
    if rate is not None and median is None:
        require_positive("rate", rate)
        return rate
    if median is not None and rate is None:
        require_positive("median", median)
        return float(log(2) ** (1 / shape) / median)
    raise InputError("Give either rate or median, to say how soon events come on the first arm.")


class PiecewiseWeibull:
    """A cumulative hazard that is piecewise linear in (age / unit)^shape, with `slopes` between `breaks`."""

    def __init__(self, shape: float, unit: float, breaks: Floats, slopes: Floats) -> None:
        self._shape, self._unit, self._slopes = shape, unit, slopes
        self._starts = np.append(0.0, (breaks / unit) ** shape)
        self._hazards = np.append(0.0, np.cumsum(np.diff(self._starts) * slopes[:-1]))

    def cumulative_hazard(self, ages: Floats) -> Floats:
        """Return the hazard summed up to each age."""
        clock = (ages / self._unit) ** self._shape
        piece = np.searchsorted(self._starts[1:], clock)
        return np.asarray(self._hazards[piece] + self._slopes[piece] * (clock - self._starts[piece]))

    def age_at(self, hazards: Floats) -> Floats:
        """Return the age at which each cumulative hazard is reached, or infinity if it never is."""
        piece = np.searchsorted(self._hazards[1:], hazards) if self._slopes.size > 1 else 0
        with np.errstate(divide="ignore", over="ignore"):
            clock = self._starts[piece] + (hazards - self._hazards[piece]) / self._slopes[piece]
            return np.asarray(self._unit * clock ** (1 / self._shape))


class AssumedHazards(NamedTuple):
    """The hazards of all arms: as for `PiecewiseWeibull`, with a row of `slopes` for each arm."""

    shape: float
    unit: float
    breaks: Floats
    slopes: Floats

    @property
    def laws(self) -> list[PiecewiseWeibull]:
        """The distribution on each arm."""
        return [PiecewiseWeibull(self.shape, self.unit, self.breaks, row) for row in self.slopes]

    @property
    def log_hazard_ratios(self) -> Floats | None:
        """Each arm's against the first, if hazards are proportional."""
        totals = self.slopes.sum(axis=1)
        if totals.all() and np.allclose(self.slopes / totals[:, None], self.slopes[0] / totals[0], 1e-12, 0):
            return np.asarray(np.log(totals / totals[0]))
        return None

    def compare_until(self, horizon: float) -> float:
        """Return the age up to which arms are ranked. An effect too late for enrolment still counts."""
        return float(2 * self.breaks[-1]) if self.breaks.size and self.breaks[-1] >= horizon else horizon


def weibull_hazards(
    shape: float, rate: float, log_hazard_ratios: ArrayLike, effect_from: float, effect_until: float | None
) -> AssumedHazards:
    """Check the settings of `Scenario.weibull`."""
    effects = _effects(log_hazard_ratios)
    require_between("effect_from", effect_from, 0, np.finfo(float).max)
    breaks, pieces = [], [effects]
    if effect_from:
        breaks, pieces = [effect_from], [np.zeros_like(effects), effects]
    if effect_until is not None:
        require_positive("effect_until", effect_until)
        if effect_until <= effect_from:
            raise InputError(f"effect_until ({effect_until:g}) must exceed effect_from ({effect_from:g}).")
        breaks, pieces = [*breaks, effect_until], [*pieces, np.zeros_like(effects)]
    return AssumedHazards(shape, 1 / rate, np.array(breaks, float), np.exp(np.column_stack(pieces)))


def piecewise_hazards(
    breaks: ArrayLike, rates: ArrayLike, log_hazard_ratios: ArrayLike | None
) -> AssumedHazards:
    """Check the settings of `Scenario.piecewise`."""
    ages, slopes = finite_numbers("breaks", breaks), finite_numbers("rates", rates)
    if ages.ndim != 1 or np.any(np.diff(ages, prepend=0) <= 0):
        raise InputError(f"breaks must be rising ages above 0, not {breaks!r}.")
    if slopes.ndim != (2 if log_hazard_ratios is None else 1):
        raise InputError("Give either a row of rates for each arm, or one row and log_hazard_ratios.")
    if slopes.shape[-1] != ages.size + 1:
        raise InputError(f"{ages.size} breaks need {ages.size + 1} rates, not {slopes.shape[-1]}.")
    if log_hazard_ratios is not None:
        slopes = np.outer(np.exp(_effects(log_hazard_ratios)), slopes)
    if not slopes.any():
        raise InputError("All rates are 0, so nobody would ever have the event.")
    return AssumedHazards(1.0, 1.0, ages, slopes)


def _effects(log_hazard_ratios: ArrayLike) -> Floats:
    values = finite_numbers("log_hazard_ratios", log_hazard_ratios, -MOST_LOG_HAZARD, MOST_LOG_HAZARD)
    if values.ndim != 1 or values.size < 2:
        raise InputError("log_hazard_ratios needs a value for each arm, the first included, as in [0, 0.4].")
    return np.asarray(values - values[0])
