"""What dichotomising costs in the limit of small effects and many people.

Each ratio is the regret of dichotomised explore-then-commit divided by that of the survival version. To first
order regret is the cost of exploring, so it is the ratio of the times that they need to reach one precision.
"""

from collections.abc import Callable
from math import exp, expm1, log, log1p
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize_scalar

from sojourn.aliases import Floats
from sojourn.errors import require_between, require_positive

Pace: TypeAlias = Literal["fast", "slow", "unlearnable"]
MOST_RATE_FACTOR = 1e6


def least_on_log_scale(cost: Callable[[float], float], low: float, high: float, points: int = 120) -> float:
    """Return where `cost` is least. A grid comes first, because regret is flat far from its minimum."""
    grid = np.linspace(log(low), log(high), points)
    best = int(np.argmin([cost(exp(point)) for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
    found = minimize_scalar(
        lambda point: cost(exp(point)), bounds=bounds, method="bounded", options={"xatol": 1e-8}
    )
    return exp(found.x)


def cut_information(hazard: ArrayLike) -> Floats:
    """Return g(x) = x² / (eˣ − 1): what "event by the cutpoint, or not" tells of a log hazard.

    x is the cumulative hazard at the cutpoint. An uncensored time tells 1.
    """
    x = np.clip(np.asarray(hazard, dtype=np.float64), 1e-300, 700)
    return np.asarray(x * (x / np.expm1(x)))


def fast_cut_hazard(rate_factor: float = 1.0) -> float:
    """Return the cumulative hazard at the best cutpoint when events come fast.

    If the true hazard may be up to `rate_factor` times the assumed one, the best cutpoint does equally well
    at both ends of that range, and the value returned is under the assumed hazard.
    """
    require_between("rate_factor", rate_factor, 1, MOST_RATE_FACTOR)
    peak = float(brentq(lambda x: x + 2 * expm1(-x), 1, 2))
    if rate_factor < 1 + 1e-6:  # the two ends differ by less than rounding error
        return peak
    return float(
        brentq(
            lambda x: float(cut_information(x) - cut_information(rate_factor * x)), peak / rate_factor, peak
        )
    )


def fast_cut_share() -> float:
    """Return the share of people with an event by the best cutpoint when events come fast."""
    return -expm1(-fast_cut_hazard())


def fast_ratio(rate_factor: float = 1.0) -> float:
    """Return the ratio when events come fast, at its worst if the hazard is known only up to a factor."""
    return 1 / float(cut_information(fast_cut_hazard(rate_factor)))


def fast_ratio_at(share: float) -> float:
    """Return the ratio when events come fast and the cutpoint is a given quantile, such as 0.5."""
    require_between("share", share, 1e-9, 1 - 1e-9)
    return 1 / float(cut_information(-log1p(-share)))


def slow_cut_fraction(shape: float) -> float:
    """Return the best cutpoint as a fraction of the time spent exploring, when events come slowly."""
    require_positive("shape", shape)
    return shape / (shape + 1)


def slow_ratio(shape: float) -> float:
    """Return the ratio when events come slowly, (1 + 1/k)^(k/(k+1)) for the Weibull shape k."""
    fraction = slow_cut_fraction(shape)
    return float(fraction**-fraction)


def slow_worst_shape() -> float:
    """Return the Weibull shape at which `slow_ratio` peaks."""
    return least_on_log_scale(lambda shape: -slow_ratio(shape), 0.01, 100)


def regime_edges(effect_exponent: float, shape: float) -> tuple[float, float]:
    """Return the rate exponents between which the regime is slow. See `limiting_regime`."""
    require_positive("shape", shape)
    signal = 1 + 2 * effect_exponent
    return -signal / shape, signal


def limiting_regime(effect_exponent: float, rate_exponent: float, shape: float = 1.0) -> tuple[Pace, float]:
    """Return the regime, and the power of n at which regret grows in it, logarithms aside.

    The log hazard ratio is taken to scale as n^effect_exponent and the event rate as n^rate_exponent.
    """
    lower, upper = regime_edges(effect_exponent, shape)
    if upper <= 0 or rate_exponent <= lower:
        return "unlearnable", 1.0
    if rate_exponent >= upper:
        return "fast", 1 - upper
    return "slow", 1 - (upper + shape * rate_exponent) / (shape + 1)
