"""One simulated run of the personalised policy, in which every outcome is reported at once."""

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.allocation import give_arm
from sojourn.bandits.arrays import Cohort, People, lean_kernel
from sojourn.bandits.live import Allocator
from sojourn.bandits.personalised.choice import Chooser, decide_for
from sojourn.bandits.personalised.model import (
    ARRIVAL_STEPS,
    REPORT_STEPS,
    PersonalisedModel,
    bounded_design,
    choose_terms,
    step_around,
)
from sojourn.bandits.personalised.posterior import Coefficients


def run_personalised(
    model: PersonalisedModel, allocator: Allocator, cohort: Cohort, uniforms: Floats, tolerance: float
) -> tuple[People, Floats]:
    """Assign a cohort, and return what happened and everybody's probabilities."""
    (n, n_arms), entry, features, outcomes = (
        cohort.times.shape,
        cohort.entry,
        cohort.features,
        cohort.outcomes,
    )
    assert features is not None
    people, probabilities, due = People.empty(n), np.empty((n, n_arms)), np.zeros(n + 1, np.int64)
    people.entry[:] = entry
    chooser = Chooser.start(allocator(np.ones(n_arms, bool), np.zeros(n_arms, np.int64)), model.sharpness)
    person = reports = 0
    while person < n:
        stop = min(n, step_around(ARRIVAL_STEPS, person)[1])
        x, mode = bounded_design(choose_terms(features[:person], n_arms), features.values[:stop]), None
        while person < stop:
            end = entry[:person] + people.duration[:person]
            so_far = people.arm[:person], entry[:person], end, people.event[:person]
            fit, mode = model.fit(n_arms, x, so_far, entry[person], tolerance, mode)
            enough = step_around(REPORT_STEPS, reports)[1]
            person, reports = _assign_until(
                chooser, fit, x, people, *outcomes, uniforms, due, probabilities, person, reports, enough
            )
    return people, probabilities


@lean_kernel
def _assign_until(
    chooser: Chooser,
    coefficients: Coefficients,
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
    while person < len(x) and reports < enough:
        decide_for(chooser, coefficients, x[person], person)
        arm = people.arm[person] = give_arm(chooser.allocation, uniforms[person], probabilities[person])
        people.duration[person], people.event[person] = durations[person, arm], events[person, arm]
        end, low, high = people.entry[person] + durations[person, arm], person + 1, len(uniforms)
        while low < high:  # find the first entrant by whom this follow-up has ended
            middle = (low + high) // 2
            low, high = (middle + 1, high) if people.entry[middle] < end else (low, middle)
        due[low] += 1
        person += 1
        reports += due[person]
    return person, reports
