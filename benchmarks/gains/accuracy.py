"""The error of each person's estimated gain, and how often its limits and the curves' bands hold the truth.

    python -m benchmarks.gains.accuracy [--sets 2] [worlds] [stages] [shuffled] [speed] [capacity]

`shuffled` needs ../shared, and `speed` needs R with grf (set RSCRIPT).
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import best_time, run_r, shared_file, unless_absent
from benchmarks.gains.two_stages import TwoStages
from benchmarks.gains.worlds import REAL, GainWorld

#: A true curve is known to a thousandth.
RESOLUTION = 5e-4
TRIALS = {
    "pbc": (
        {"arm": "trt", "time": "time", "event": "status", "event_value": [1, 2], "drop_unassigned": True},
        "age sex ascites hepato spiders edema bili chol albumin copper "
        "alk.phos ast trig platelet protime stage",
        1826,
    ),
    "gbsg": (
        {"arm": "hormon", "time": "rfstime", "event": "status"},
        "age meno size grade nodes pgr er",
        1826,
    ),
    "actg175": (
        {"arm": "arms", "time": "days", "event": "cens", "event_value": 1},
        "age wtkg hemo homo drugs karnof oprior preanti race gender symptom cd40 cd80",
        1000,
    ),
}


def read(table, covariates, **roles):
    roles = {"arm": "arm", "time": "time", "event": "event"} | roles
    return sj.Trajectories.from_long(table, covariates=list(covariates), **roles)


def judged(advice, gain):
    """Score two-arm recommendations against each person's true gain from arm 1."""
    margin, known = gain * np.where(advice["arm"] == 1, 1, -1), advice["margin"].notna()
    return {
        "covered": ((advice["margin_lower"] <= margin) & (margin <= advice["margin_upper"]))[known].mean(),
        "clear": advice["clear"].mean(),
        "clear and wrong": (advice["clear"] & (margin < 0)).mean(),
    }


def summarise(rows):
    by_world = pd.DataFrame(rows).groupby(["n", "world"]).mean()
    print(by_world.groupby("n").agg(["mean", "min"]).round(3).to_string())


def worlds(arguments):
    with unless_absent("real covariates, for which simulated ones stand in"):
        for name in REAL:
            shared_file("data", f"{name}.csv")
    rows, times = [], np.array([0.25, 0.5, 1])
    for number in range(arguments.worlds):
        world = GainWorld(number)
        people, values = world.new_people(300)
        curves = world.survival(people, times).ravel()
        for n, seed in ((n, seed) for n in (500, 2000) for seed in range(10, 10 + arguments.sets)):
            learner = sj.RegimeLearner(sj.RestrictedMean(1), random_state=seed)
            bands = learner.fit(read(world.sample(n, seed), people)).predict_bands(people, times)
            row = judged(learner.recommend(people), values[:, 1] - values[:, 0])
            row["bands cover"] = np.mean(
                (bands["lower"] - RESOLUTION <= curves) & (curves <= bands["upper"] + RESOLUTION)
            )
            rows.append({"n": n, "world": number} | row)
    summarise(rows)


def stages(arguments):
    """The first of two stages, whose true margin is found by playing each arm and then the learned regime."""
    rows = []
    for number, n, seed in ((k, n, s) for k in range(12) for n in (500, 2000) for s in range(arguments.sets)):
        world = TwoStages(number)
        data = read(world.sample(n, seed), world.COVARIATES, id="id", stage="stage")
        learner = sj.RegimeLearner(sj.RestrictedMean(world.HORIZON), random_state=seed).fit(data)
        people, gain = world.first_gains(learner)
        rows.append({"n": n, "world": number} | judged(learner.recommend(people), gain))
    summarise(rows)


def shuffled(arguments):
    for name, (roles, covariates, horizon) in TRIALS.items():
        table = pd.read_csv(shared_file("data", f"{name}.csv")).dropna(subset=roles["arm"])
        clear, largest = [], []
        for seed in range(30):
            table[roles["arm"]] = np.random.default_rng(seed).permutation(table[roles["arm"]])
            learner = sj.RegimeLearner(sj.RestrictedMean(horizon), random_state=seed)
            advice = learner.fit(read(table, covariates.split(), **roles)).recommend(table)
            clear.append(advice["clear"].mean())
            largest.append(advice["margin"].max() / horizon)
        print(
            f"{name}: {np.mean(clear):.1%} clear; "
            f"the largest margin's median is {np.median(largest):.3f} of the horizon"
        )


def speed(arguments):
    for number in (4, 9, 62):
        table = GainWorld(number).sample(2000, 0)
        data, learner = (
            read(table, table.columns[:-3]),
            sj.RegimeLearner(sj.RestrictedMean(1), random_state=0),
        )
        ours = best_time(lambda learner=learner, data=data: learner.fit(data), clock=time.process_time)
        print(f"{GainWorld(number)}, {table.shape[1] - 3} covariates: {ours:.2f} s")
        with unless_absent("grf"), tempfile.TemporaryDirectory() as folder:
            table.to_csv(Path(folder) / "trial.csv", index=False)
            theirs = float(run_r("causal_survival_forest.R", Path(folder) / "trial.csv"))
            print(f"    grf {theirs:.1f} s, {theirs / ours:.0f} times as long")


def capacity(arguments):
    world = sj.HazardWorld(lambda _, z, __: [-1.5 + 0 * z[:, 0], -2 + 0.4 * z[:, 0], -2.2 + 0.4 * z[:, 1]], 1)
    learner = sj.RegimeLearner(sj.RestrictedMean(8), random_state=0).fit(world.trajectories(2000, 0))
    patients = world.sample(1_000_000, 1)
    learner.recommend(patients.head(1000), capacity={1: 10, 2: 10})
    for limits in (None, {2: 100_000}, {1: 100_000, 2: 150_000}):
        start = time.process_time()
        learner.recommend(patients, capacity=limits)
        print(f"A million patients, capacity={limits}: {time.process_time() - start:.1f} s")


def main():
    parts = {part.__name__: part for part in (worlds, stages, shuffled, speed, capacity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["worlds", "stages"], help=", ".join(parts))
    parser.add_argument("--worlds", type=int, default=70)
    parser.add_argument("--sets", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    for name in arguments.parts:
        with unless_absent(name):
            parts[name](arguments)


if __name__ == "__main__":
    main()
