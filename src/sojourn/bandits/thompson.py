"""The posterior chance that each of some rival arms is the best, by a deterministic integral.

`direction` is 1 if sooner events are better and -1 if later ones are. Chances are in the order of the rivals.
"""

from math import erfc, exp, inf, log, log1p, sqrt

from sojourn.aliases import Floats, Ints
from sojourn.bandits.arrays import Posterior, inner_kernel, lean_kernel
from sojourn.kernels import kernel

#: How far each distribution is followed, and in what steps, in its own standard deviations.
REACH, STRIDE = 5.5, 0.3
#: The integral stops once so little probability is left.
NEGLIGIBLE = 1e-7
#: Up to this shape a beta distribution is a short exact sum; beyond it Paulson's formula is within 0.0005.
SMALL_SHAPE = 15
#: The nodes and weights of three-point Gauss-Hermite quadrature.
HERMITE = ((0.0, 2 / 3), (-sqrt(3), 1 / 6), (sqrt(3), 1 / 6))
#: Bounds on the leader's part of a contrast's variance, which leave every draw some spread.
LEAST_PART, MOST_PART = 1e-4, 0.9999
#: The rows of the work array: each draw's centre and spread, its beta shapes, its arm's shift with a shared
#: error, and three for the integral.
N_WORK_ROWS = 8
CENTRE, SPREAD, SUCCESSES, FAILURES, SHIFT, ABOVE, RATE, MASS = range(N_WORK_ROWS)


@inner_kernel
def contrast_variance(covariance: Floats, arm: int, other: int) -> float:
    """Return the variance of the difference between two arms."""
    return float(covariance[arm, arm] + covariance[other, other] - 2 * covariance[arm, other])


@inner_kernel
def find_leader(direction: float, mean: Floats, rivals: Ints, assigned: Ints) -> int:
    """Return the rival with the best estimate; of equals, the one given to the fewest."""
    leader = rivals[0]
    for position in range(1, len(rivals)):
        arm = rivals[position]
        lead = direction * (mean[arm] - mean[leader])
        if lead > 0 or (lead == 0 and assigned[arm] < assigned[leader]):
            leader = arm
    return int(leader)


@kernel(allocates=False, inline="always")
def normal_chances(
    posterior: Posterior,
    width: float,
    direction: float,
    rivals: Ints,
    assigned: Ints,
    work: Floats,
    chances: Floats,
) -> None:
    """Set the chances of two or more rivals, under the posterior with its spread multiplied by `width`."""
    if len(rivals) == 2:
        lead = direction * (posterior.mean[rivals[0]] - posterior.mean[rivals[1]])
        z = lead / (width * sqrt(contrast_variance(posterior.covariance, rivals[0], rivals[1])))
        trailing = normal_below(-abs(z))
        chances[0], chances[1] = (1 - trailing, trailing) if z > 0 else (trailing, 1 - trailing)
    else:
        leader = find_leader(direction, posterior.mean, rivals, assigned)
        _many_normal_chances(posterior, width, direction, rivals, leader, work, chances)


@inner_kernel
def _many_normal_chances(
    posterior: Posterior,
    width: float,
    direction: float,
    rivals: Ints,
    leader: int,
    work: Floats,
    chances: Floats,
) -> None:
    """Integrate over independent draws whose contrasts have the posterior's variances.

    Such draws always exist for three arms. With more, well-observed arms move together against those known
    mostly from the prior, so an outer integral runs over the error that they share.
    """
    mean, covariance, shift = posterior.mean, posterior.covariance, work[SHIFT]
    shift.fill(0.0)
    shared = len(rivals) > 3 and _shared_error(covariance, shift)
    own = _leader_variance(posterior, shift, rivals, leader)
    chances.fill(0.0)
    for node, weight in HERMITE:
        for position in range(len(rivals)):
            arm = rivals[position]
            moved = width * node * (shift[arm] - shift[leader])
            variance = own if arm == leader else _unshared_variance(covariance, shift, leader, arm) - own
            work[CENTRE, position] = direction * (mean[arm] - mean[leader]) + moved
            work[SPREAD, position] = width * sqrt(variance)
        _add_chances_of_largest(work, len(rivals), weight if shared else 1.0, chances)
        if not shared:
            break


@inner_kernel
def _shared_error(covariance: Floats, shift: Floats) -> bool:
    """Set how far each arm moves with the error that the best-known arm shares, if it shares any."""
    anchor, shared = 0, 0.0
    for arm in range(len(shift)):
        anchor = arm if covariance[arm, arm] < covariance[anchor, anchor] else anchor
    for arm in range(len(shift)):
        shared = shared if arm == anchor else max(shared, covariance[arm, anchor])
    if shared > 0:
        for arm in range(len(shift)):
            shift[arm] = min(covariance[arm, anchor], shared) / sqrt(shared)
    return shared > 0


@inner_kernel
def _unshared_variance(covariance: Floats, shift: Floats, arm: int, other: int) -> float:
    return float(contrast_variance(covariance, arm, other) - (shift[arm] - shift[other]) ** 2)


@inner_kernel
def _leader_variance(posterior: Posterior, shift: Floats, rivals: Ints, leader: int) -> float:
    """Return the leader's own part of its contrasts' variances, judged by its two closest challengers.

    For independent draws A, B and C, var A = (var(A − B) + var(A − C) − var(B − C)) / 2.
    """
    mean, covariance = posterior.mean, posterior.covariance
    second = third = leader
    second_z = third_z = least = inf
    for position in range(len(rivals)):
        arm = rivals[position]
        if arm != leader:
            variance = _unshared_variance(covariance, shift, leader, arm)
            z, least = abs(mean[leader] - mean[arm]) / sqrt(variance), min(least, variance)
            if z < second_z:
                third, third_z, second, second_z = second, second_z, arm, z
            elif z < third_z:
                third, third_z = arm, z
    to_second = _unshared_variance(covariance, shift, leader, second)
    to_third = _unshared_variance(covariance, shift, leader, third)
    own = (to_second + to_third - _unshared_variance(covariance, shift, second, third)) / 2
    return min(max(own, LEAST_PART * least), MOST_PART * least)


@inner_kernel
def beta_chances(outcomes: Floats, direction: float, rivals: Ints, work: Floats, chances: Floats) -> None:
    """Set the chances from each arm's people without and with the event, under uniform priors."""
    good = int(direction > 0)
    for position in range(len(rivals)):
        successes, failures = outcomes[rivals[position], good] + 1, outcomes[rivals[position], 1 - good] + 1
        work[SUCCESSES, position], work[FAILURES, position] = successes, failures
        work[CENTRE, position] = log(successes / failures)
        work[SPREAD, position] = sqrt(1 / successes + 1 / failures)
    chances.fill(0.0)
    _add_chances_of_largest(work, len(rivals), 1.0, chances)


@inner_kernel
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


@inner_kernel
def _add_chances_of_largest(work: Floats, n_draws: int, weight: float, chances: Floats) -> None:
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
    while level > bottom and left > NEGLIGIBLE:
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
