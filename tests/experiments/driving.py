"""Running a scenario through a live experiment, as a programme would."""

import numpy as np
import pandas as pd

from sojourn import Experiment


def drive(scenario, seed, **settings):
    """Assign everybody singly, recording each event before the next arrival. Returns the arm codes."""
    cohort = scenario.draw(np.random.default_rng(seed))
    arms = list(range(len(scenario.arms)))
    experiment = Experiment.create(
        ":memory:", arms=arms, better=scenario.better, reporting_lag=0, random_state=seed, **settings
    )
    given = np.empty(scenario.n, int)
    for person, at in enumerate(cohort.entry.tolist()):
        given[person] = arm = experiment.assign(person, at).arm
        # Dated ahead, the event stays unseen until its moment comes.
        experiment.record(person, at + cohort.times[person, arm])
    return given


def weekly_programme(seed, *, rate, weeks, per_week, joins, delay, **settings):
    """Run two equal arms, the second open from the week `joins`, with a file of outcomes every week.

    `delay` gives each event's days until it can be reported. Returns the arm codes, and marks those who could
    have had either arm.
    """
    random = np.random.default_rng(seed)
    experiment = Experiment.create(":memory:", arms=[0, 1], better="shorter", random_state=seed, **settings)
    entry = np.sort(random.uniform(0, 7 * weeks, weeks * per_week))
    ended = entry + random.exponential(1 / rate, len(entry))
    entry_week, file_week = entry // 7, (ended + delay(random, len(entry))) // 7 + 1
    arms = np.zeros(len(entry), int)
    experiment.retire_arm(1)
    for week in range(weeks):
        if week == joins:
            experiment.add_arm(1)
        due, arriving = np.flatnonzero(file_week == week), np.flatnonzero(entry_week == week)
        experiment.record_batch(pd.DataFrame({"id": due, "at": ended[due]}))
        arms[arriving] = experiment.assign_batch(pd.DataFrame({"id": arriving, "at": entry[arriving]}))["arm"]
    return arms, entry_week >= joins
