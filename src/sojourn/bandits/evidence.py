"""The share of people that each trailing arm needs if the leader is to be shown best by the end.

Let δ be the leader's gain in units of one person's standard deviation, and R what the outcomes so far show
beyond it. With n effective people in all, the final analysis can expect z = (δ·n + R) / √n. The constants
were chosen on random programmes (`benchmarks/goals/programmes.py`).
"""

from math import sqrt

from sojourn.aliases import Floats, Ints
from sojourn.bandits.arrays import ARRIVALS, Posterior, current_size, inner_kernel
from sojourn.bandits.thompson import contrast_variance

#: The z aimed at, and the most that is added to it while outcomes are awaited.
TARGET_Z, AWAITED_Z = 2.5, 0.5
#: The gain is taken to be so many standard deviations below its mean.
CAUTION = 0.2
#: What is lacking is gathered this much faster than evenly, which leaves room to catch up after bad luck.
HASTE = 1.5
#: Beyond this share, more people on the challenger buy little evidence.
MOST_SHARE = 0.25


@inner_kernel
def raise_to_needs(
    posterior: Posterior, direction: float, rivals: Ints, leader: int, planned_size: int, chances: Floats
) -> None:
    """Raise each challenger's chance to its need, at the expense of the leader.

    That keeps 1 / (1 + √challengers), the share with which its comparisons are most precise.
    """
    place, wanted = 0, 0.0
    for position in range(len(rivals)):
        if rivals[position] == leader:
            place = position
        else:
            need = needed_share(posterior, direction, leader, rivals[position], planned_size)
            wanted += max(0.0, need - chances[position])
    spare = chances[place] - 1 / (1 + sqrt(len(rivals) - 1))
    if wanted <= 0 or spare <= 0:
        return
    granted = min(1.0, spare / wanted)
    for position in range(len(rivals)):
        if position != place:
            need = needed_share(posterior, direction, leader, rivals[position], planned_size)
            chances[position] += granted * max(0.0, need - chances[position])
    chances[place] -= granted * wanted


@inner_kernel
def needed_share(posterior: Posterior, direction: float, leader: int, arm: int, planned_size: int) -> float:
    """Return the share of the people to come with which the comparison of two arms reaches its target."""
    spread = sqrt(contrast_variance(posterior.covariance, leader, arm))
    gain = direction * (posterior.mean[leader] - posterior.mean[arm]) - CAUTION * spread
    if gain <= 0:
        return MOST_SHARE
    surplus = direction * (posterior.surplus[leader] - posterior.surplus[arm])
    so_far = posterior.pair_people[leader, arm]
    share_awaited = max(0.0, 1 - 1 / (spread**2 * (so_far + 1)))
    target = TARGET_Z + AWAITED_Z * sqrt(share_awaited)

    # The larger root of δ·n − z·√n + R = 0. Without one, z never falls to the target.
    discriminant = target**2 - 4 * gain * surplus
    if discriminant <= 0:
        return 0.0
    needed = ((target + sqrt(discriminant)) / (2 * gain)) ** 2
    arrivals = int(posterior.totals[ARRIVALS])
    lacking = HASTE * (needed - so_far) / (current_size(planned_size, arrivals) - arrivals)
    # With a share p on the challenger, each person adds p·(1 − p) effective people.
    return min(MOST_SHARE, 0.5 - sqrt(max(0.0, 0.25 - lacking)))
