"""The forest and the three-stage fits against their peers, in CPU seconds, in one run and on one thread.

    RSCRIPT=... PEER_PYTHON=... python -m benchmarks.forest_speed [forests] [dtrsurv] [--patients 300 1000]

forests   100 trees on 20,000 rows, against R's ranger, grf and randomForestSRC, and scikit-survival
dtrsurv   three stages of the tumour model, against R's dtrSurv: the fit, first recommendations for new
          patients, and the restricted mean survival time that those patients get under each regime

A peer is timed once, after its package has loaded. Our time is the least of five, after one that compiles.
MB is dtrSurv's fit in memory, and our saved file. The standard error of a gain over dtrSurv is that of the
new patients: it leaves out the luck of the one trial from which the regimes are learned.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import best_time, run_peer_python, run_r, unless_absent

N_NEW_PATIENTS = 2000
PAPER = {"min_events_leaf": 2, "splitter": "uniform", "split_rule": "mean", "stratified_split": 0.1}
PAPER |= {"random_split": 0.2, "max_samples": 1.0, "n_cuts": 64}


def workload(n, rng):
    x = rng.standard_normal((n, 10))
    rate = 0.2 * np.exp(0.6 * x[:, 0] + 0.6 * np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3])
    life, lost = rng.exponential(1 / rate), np.minimum(rng.exponential(15, n), 10)
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(10)])
    return frame.assign(
        time=np.ceil(10 * np.minimum(life, lost)) / 10, event=1 * (life <= lost), truth=np.exp(-5 * rate)
    )


def cpu_time(work):
    return best_time(work, 5, time.process_time)


def peer_forests(train, test, folder):
    """Return the times and the error of each peer that is installed."""
    files = folder / "train.csv", folder / "test.csv"
    train.to_csv(files[0], index=False)
    test.to_csv(files[1], index=False)
    printed = {}
    for name in ("ranger", "grf", "randomForestSRC"):
        with unless_absent(name):
            printed[name] = run_r("forests.R", name, *files)
    with unless_absent("scikit-survival"):
        printed["scikit-survival, 10 trees × 10"] = run_peer_python("sksurv_forest.py", *files)
    return {name: list(map(float, text.split())) for name, text in printed.items()}


def forests(folder, _):
    rng = np.random.default_rng(0)
    train, test = workload(20_000, rng).drop(columns="truth"), workload(5000, rng)
    peers = peer_forests(train, test, folder)

    x, new = train.filter(like="x"), test.filter(like="x")
    forest, outcome = sj.SurvivalForest(100, 15, 4, 0.632, random_state=0, n_jobs=1), train[["time", "event"]]
    fitting = cpu_time(lambda: forest.fit(x, outcome))
    predicting = cpu_time(lambda: forest.predict_survival_function(new, np.arange(1, 101) / 10))
    seeded = (forest.set_params(random_state=seed).fit(x, outcome) for seed in range(5))
    misses = [each.predict_survival_function(new, [5])[:, 0] - test["truth"] for each in seeded]
    ours = [fitting, predicting, np.sqrt(np.mean(np.square(misses)))]
    table = pd.DataFrame(peers | {"sojourn": ours}, ["fit", "predict", "error"]).T
    print(table.round(3))
    if peers:
        fastest = table.drop("sojourn").min()
        print(f"Against the fastest peer: fit {fastest['fit'] / fitting:.1f} times as fast", end=", ")
        print(f"prediction {fastest['predict'] / predicting:.1f} times")
    one, two = (best_time(lambda n=n: forest.set_params(n_jobs=n).fit(x, outcome), 9) for n in (1, 2))
    print(f"Two threads fit {one / two:.2f} times as fast as one")


def wide_layout(table):
    """Lay a trial out for dtrSurv: moving on counts as seen, and a stage never reached has length 0."""
    start = table.groupby("id")["time"].cumsum() - table["time"]
    seen = (table["event"] == 1) | table.duplicated("id", keep="last")
    wide = table.assign(start=start, seen=seen.astype(int)).pivot(index="id", columns="stage")
    wide["time"] = wide["time"].fillna(0)
    return wide.set_axis([f"{name}_{stage}" for name, stage in wide], axis=1)


def their_regime(world, n, folder):
    """Return dtrSurv's costs, and the times to death of new patients who follow its advice."""
    patients, fit = folder / "patients.csv", folder / "fit.rds"
    wide_layout(world.sample(n, 0)).to_csv(patients)
    fitting, megabytes = map(float, run_r("dtrsurv.R", "fit", patients, fit).split())
    recommending = []

    def recommend(stage, state):
        table = pd.DataFrame(state["covariates"], columns=world.covariates).assign(start=state["elapsed"])
        table.add_suffix(f"_{stage + 1}").to_csv(patients, index=False)
        seconds, *arms = run_r("dtrsurv.R", "recommend", patients, fit, stage + 1).split()
        recommending.append(float(seconds))
        return np.array(arms, np.int64)

    lives = world.play(recommend, N_NEW_PATIENTS, random_state=1)
    return {"fit": fitting, "recommend": recommending[0], "MB": megabytes}, lives


def our_regime(world, n, folder, learner):
    """Return a learner's costs, and the times to death of the same new patients under its advice."""
    data = world.trajectories(n, 0)
    patients = world.sample(N_NEW_PATIENTS, 1).query("stage == 1")[["id", "stage", *world.covariates]]
    fitting, recommending = cpu_time(lambda: learner.fit(data)), cpu_time(lambda: learner.recommend(patients))
    learner.save(folder / "regime")
    costs = {"fit": fitting, "recommend": recommending, "MB": (folder / "regime").stat().st_size / 1e6}
    return costs, world.play(learner, N_NEW_PATIENTS, random_state=1)


def dtrsurv(folder, options):
    world, criterion = sj.TumourWorld(), sj.RestrictedMean(10)
    # The first has the settings of peers/dtrsurv.R. Both packages try the square root of the covariates.
    methods = {
        "forest, paper's settings": (
            sj.SurvivalForest(300, 5, n_times=200, time_grid="uniform", **PAPER),
            "current",
        ),
        "default learner": (None, "full"),
    }
    for n in options.patients:
        costs, lives = {}, {}
        with unless_absent("dtrSurv"):
            costs["dtrSurv"], lives["dtrSurv"] = their_regime(world, n, folder)
        for name, (model, history) in methods.items():
            learner = sj.RegimeLearner(criterion, model, history, random_state=0, n_jobs=1)
            costs[name], lives[name] = our_regime(world, n, folder, learner)
        table, survival = pd.DataFrame(costs).T, pd.DataFrame(lives).clip(upper=criterion.end)
        table["true value"] = survival.mean()
        if "dtrSurv" in costs:
            gains = survival.sub(survival["dtrSurv"], axis=0)
            table["gain"], table["se"] = gains.mean(), gains.sem()
            for task in ("fit", "recommend"):
                table[f"{task}, times as fast"] = table.loc["dtrSurv", task] / table[task]
        print(f"One trial of {n:,} patients, and {N_NEW_PATIENTS:,} new ones")
        print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    parts = {"forests": forests, "dtrsurv": dtrsurv}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--patients", type=int, nargs="+", default=[300, 1000])
    options = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            parts[part](Path(scratch), options)
