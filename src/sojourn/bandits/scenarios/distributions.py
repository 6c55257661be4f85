"""Distributions of the time to an event, each given by its cumulative hazard and the inverse of that."""

from dataclasses import dataclass
from math import log
from typing import Protocol

import numpy as np

from sojourn.aliases import Floats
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


class Law(Protocol):
    """A distribution of ages. The age at which the hazard has summed to an Exp(1) draw is a draw from it."""

    def cumulative_hazard(self, ages: Floats) -> Floats:
        """Return the hazard summed up to each age."""

    def age_at(self, hazards: Floats) -> Floats:
        """Return the age at which each cumulative hazard is reached, or infinity if it never is."""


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


@dataclass(frozen=True, eq=False)
class Steps:
    """A step curve, such as Kaplan-Meier's: `hazards` is -ln(survival) at each of the sorted `ages`."""

    ages: Floats
    hazards: Floats

    def cumulative_hazard(self, ages: Floats) -> Floats:
        """Return the hazard summed up to each age."""
        return np.append(0.0, self.hazards)[np.searchsorted(self.ages, ages, side="right")]

    def age_at(self, hazards: Floats) -> Floats:
        """Return the age at which each cumulative hazard is reached, or infinity if it never is."""
        return np.append(self.ages, np.inf)[np.searchsorted(self.hazards, hazards)]
