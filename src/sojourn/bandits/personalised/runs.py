"""One simulated run of the personalised policy, in which every outcome is reported at once."""

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.allocation import pick
from sojourn.bandits.estimators.arrays import People, lean_kernel
from sojourn.bandits.personalised.choice import Chooser, decide_for
from sojourn.bandits.personalised.posterior import Belief
from sojourn.bandits.personalised.schedule import ARRIVAL_STEPS, REPORT_STEPS, believe, step_around
from sojourn.bandits.personalised.terms import choose_terms, encode
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.data.features import Features


def run_personalised(
    policy: PersonalisedThompson,
    better: Better,
    features: Features,
    entry: Floats,
    outcomes: tuple[Floats, Bools],
    uniforms: Floats,
    tolerance: float,
) -> tuple[People, Floats]:
    """Assign a cohort, given each person's duration and event on each arm; also return the probabilities."""
    n, n_arms = outcomes[0].shape
    people, probabilities, due = People.empty(n), np.empty((n, n_arms)), np.zeros(n + 1, np.int64)
    people.entry[:] = entry
    chooser = Chooser.start(policy, np.ones(n_arms, bool), better, np.zeros(n_arms, np.int64))
    person = reports = 0
    while person < n:
        stop = min(n, step_around(ARRIVAL_STEPS, person)[1])
        x, mode = encode(choose_terms(features[:person], n_arms), features.values[:stop]), None
        while person < stop:
            end = entry[:person] + people.duration[:person]
            so_far = people.arm[:person], entry[:person], end, people.event[:person]
            belief, mode = believe(policy, n_arms, x, so_far, entry[person], tolerance, mode)
            enough = step_around(REPORT_STEPS, reports)[1]
            person, reports = _assign_until(
                chooser, belief, x, people, *outcomes, uniforms, due, probabilities, person, reports, enough
            )
    return people, probabilities


@lean_kernel
def _assign_until(
    chooser: Chooser,
    belief: Belief,
    x: Floats,
    people: People,
    durations: Floats,
    events: Bools,
    uniforms: Floats,
    due: Ints,
    probabilities: Floats,
    person: int,
    reports: int,
    enough: int,
) -> tuple[int, int]:
    """Assign until there are enough reports for a new fit. `due` counts those new to each entrant."""
    allocation = chooser.allocation
    while person < len(x) and reports < enough:
        decide_for(chooser, belief, x[person], person)
        for arm in range(len(allocation.assigned)):
            probabilities[person, arm] = allocation.probabilities[arm]
        arm = people.arm[person] = pick(allocation.probabilities, uniforms[person])
        allocation.assigned[arm] += 1
        people.duration[person], people.event[person] = durations[person, arm], events[person, arm]
        end, low, high = people.entry[person] + durations[person, arm], person + 1, len(uniforms)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if people.entry[middle] < end else (low, middle)
        due[low] += 1
        person += 1
        reports += due[person]
    return person, reports
