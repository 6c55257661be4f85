"""The chance that each of several independent draws is the largest, by one deterministic integral."""

from math import erfc, exp, inf, log, log1p, sqrt

from sojourn.aliases import Floats
from sojourn.bandits.estimators.arrays import lean_kernel

#: How far each distribution is followed, and in what steps, in its own standard deviations.
REACH, STRIDE = 5.5, 0.3
#: Up to this shape a beta distribution is a short exact sum; beyond it Paulson's formula is within 0.0005.
SMALL_SHAPE = 15
#: The rows of the work array: each draw's centre and spread, its beta shapes, and three for the integral.
N_WORK_ROWS = 7
CENTRE, SPREAD, SUCCESSES, FAILURES, ABOVE, RATE, MASS = range(N_WORK_ROWS)


@lean_kernel
def normal_below(z: float) -> float:
    """Return the standard normal distribution function."""
    return erfc(-z * sqrt(0.5)) / 2


@lean_kernel
def beta_below(log_odds: float, successes: float, failures: float) -> float:
    """Return the distribution function of a beta variable with whole shapes, at the given log odds."""
    if min(successes, failures) > SMALL_SHAPE:
        root = exp((log_odds + log(failures / successes)) / 3)
        first, second = 1 / (9 * successes), 1 / (9 * failures)
        return normal_below(((1 - second) * root - (1 - first)) / sqrt(second * root * root + first))
    mirrored = failures < successes
    odds, trials = exp(-log_odds if mirrored else log_odds), successes + failures - 1
    term, tail = exp(-trials * log1p(odds)), 0.0
    for count in range(int(min(successes, failures))):
        tail += term
        term *= odds * (trials - count) / (count + 1)
    return tail if mirrored else max(0.0, 1 - tail)


@lean_kernel
def add_chances_of_largest(work: Floats, n_draws: int, weight: float, chances: Floats) -> None:
    """Add weighted chances for normal draws or, where shapes are set, for beta draws placed in log odds.

    The integral walks down the distribution of the maximum, in steps set by the narrowest draw in reach, and
    divides each step's mass by how fast each draw's own distribution function falls there.
    """
    centre, spread, above, rate, mass = work[CENTRE], work[SPREAD], work[ABOVE], work[RATE], work[MASS]
    level = bottom = -inf
    for draw in range(n_draws):
        level = max(level, centre[draw] + REACH * spread[draw])
        bottom = max(bottom, centre[draw] - REACH * spread[draw])
        mass[draw], above[draw] = 0.0, 1.0
    left = 1.0
    while level > bottom and left > 1e-7:
        step = inf
        for draw in range(n_draws):
            step = min(step, max(STRIDE * spread[draw], level - centre[draw] - REACH * spread[draw]))
        level -= max(step, 1e-12 * abs(level))
        all_below, total_rate = 1.0, 1e-300
        for draw in range(n_draws):
            z = (level - centre[draw]) / spread[draw]
            if z >= REACH:
                below = 1.0
            elif work[SUCCESSES, draw] > 0:
                below = beta_below(level, work[SUCCESSES, draw], work[FAILURES, draw])
            else:
                below = normal_below(z)
            rate[draw] = max(0.0, above[draw] - below) / (above[draw] + below)
            above[draw] = below
            all_below *= below
            total_rate += rate[draw]
        for draw in range(n_draws):
            mass[draw] += max(0.0, left - all_below) * rate[draw] / total_rate
        left = all_below
    total = 0.0
    for draw in range(n_draws):
        total += mass[draw]
    for draw in range(n_draws):
        chances[draw] += weight * mass[draw] / total
