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


def weekly_programme(seed, *, rates, weeks, per_week, delay, every=1, **settings):
    """Enrol a batch a day, and record every few days the events whose report has come in.

    `delay` gives each event's days until it is reported. Returns the experiment and the arm codes.
    """
    random = np.random.default_rng(seed)
    experiment = Experiment.create(":memory:", arms=[0, 1], better="shorter", random_state=seed, **settings)
    n_people = weeks * per_week
    entry = np.sort(random.uniform(0, 7 * weeks, n_people))
    times, delays = random.exponential(size=n_people), delay(random, n_people)
    arm, ended = np.zeros(n_people, int), np.full(n_people, np.inf)
    for start in range(0, 7 * weeks, every):
        reported = ended + delays
        due = np.flatnonzero((start - every < reported) & (reported <= start))
        if len(due):
            experiment.record_batch(pd.DataFrame({"id": due, "at": ended[due]}))
        arriving = np.flatnonzero((start <= entry) & (entry < start + every))
        if len(arriving):
            arm[arriving] = experiment.assign_batch(pd.DataFrame({"id": arriving, "at": entry[arriving]}))[
                "arm"
            ]
            ended[arriving] = entry[arriving] + times[arriving] / np.take(rates, arm[arriving])
    return experiment, arm
