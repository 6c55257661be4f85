"""When the personalised model is fitted again, and to what.

A fit takes a pass over everybody, so fits are spaced geometrically: in the outcomes that have been reported,
and more widely in the arrivals, at which the covariates are also standardised anew.
"""

from bisect import bisect_right

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.estimators.arrays import censor_at
from sojourn.bandits.personalised.posterior import Belief, fit_belief
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.bandits.rule import current_size


def _steps(growth: float, least: int) -> list[int]:
    steps = [0]
    while steps[-1] < 10**13:
        steps.append(steps[-1] + max(least, int(growth * steps[-1])))
    return steps


REPORT_STEPS, ARRIVAL_STEPS = _steps(0.05, 3), _steps(0.5, 16)


def step_around(steps: list[int], count: int) -> tuple[int, int]:
    """Return the latest step that a count has reached, and the next."""
    passed = bisect_right(steps, count)
    return steps[passed - 1], steps[passed]


def believe(
    policy: PersonalisedThompson,
    n_arms: int,
    x: Floats,
    people: tuple[Ints, Floats, Floats, Bools],
    known: float,
    tolerance: float,
    start: Floats | None = None,
) -> tuple[Belief, Floats]:
    """Fit people's arms, entries, ends and events as far as they are known. See `fit_belief`."""
    arm, entry, end, event = people
    # Those who enter at the very moment have no follow-up, so a batch cannot inform itself.
    seen = int(entry.searchsorted(known))
    age = np.minimum(end[:seen], known) - entry[:seen]
    return fit_belief(
        x[:seen],
        arm[:seen],
        *censor_at(age, event[:seen] & (end[:seen] <= known), policy.max_age),
        n_arms=n_arms,
        period_size=current_size(policy.size, max(seen - 1, 0)) / policy.periods,
        interactions=float(policy.expected_interactions),
        tolerance=tolerance,
        start=start,
    )
