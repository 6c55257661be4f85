"""The cost of an assignment and a status with a goal, against those without, in memory and on one thread."""

import sys
import time

import numpy as np

import sojourn as sj
from benchmarks.common import best_time
from benchmarks.experiment_speed import enrol, next_people


def costs(n, n_arms, goal):
    arms = ["letter", "kit", *map(str, range(n_arms - 2))]
    experiment = sj.Experiment.create(
        ":memory:", arms=arms, better="shorter", goal=goal, planned_size=2 * n + 2000, random_state=0
    )
    enrol(experiment, n)
    times = []
    for person, at in next_people(experiment, 505).to_numpy().tolist():
        experiment.record_many([], complete_to=at)  # so that every assignment refits
        start = time.perf_counter()
        experiment.assign(person, at)
        times.append(time.perf_counter() - start)
    return np.array([np.mean(times[5:]), best_time(experiment.status)])


if __name__ == "__main__":
    for n in map(int, sys.argv[1:] or [100, 10_000, 1_000_000]):
        for n_arms in (2, 8):
            plain, with_goal = (costs(n, n_arms, goal) for goal in (None, sj.RestrictedMean(90)))
            assign, status = with_goal / plain
            print(
                f"{n:,} people, {n_arms} arms: assign {1000 * with_goal[0]:.3f} ms, "
                f"{assign:.2f} times (limit 2); status {with_goal[1]:.4f} s, {status:.2f} times"
            )
