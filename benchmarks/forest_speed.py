"""The forest and the three-stage fits against their peers, in one run and on one thread.

    RSCRIPT=... PEER_PYTHON=... python -m benchmarks.forest_speed

R needs ranger, grf and randomForestSRC; the peers' Python needs scikit-survival. dtrSurv is timed where R has
it; elsewhere its time is taken as 5.6 times ranger's, the ratio measured on a machine that had both.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import best_time, run_peer_python, run_r

DTRSURV_OVER_RANGER = 5.6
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


def stand_alone(folder):
    rng = np.random.default_rng(0)
    train, test = workload(20_000, rng).drop(columns="truth"), workload(5000, rng)
    files = folder / "train.csv", folder / "test.csv"
    train.to_csv(files[0], index=False)
    test.to_csv(files[1], index=False)
    printed = {name: run_r("forests.R", name, *files) for name in ("ranger", "grf", "randomForestSRC")}
    printed["scikit-survival"] = run_peer_python("sksurv_forest.py", *files)
    peers = pd.DataFrame(
        [text.split() for text in printed.values()], printed, ["fit", "predict", "error"]
    ).astype(float)

    x, new = train.filter(like="x"), test.filter(like="x")
    forest, outcome = sj.SurvivalForest(100, 15, 4, 0.632, random_state=0, n_jobs=1), train[["time", "event"]]
    fitting = cpu_time(lambda: forest.fit(x, outcome))
    predicting = cpu_time(lambda: forest.predict_survival_function(new, np.arange(1, 101) / 10))
    forests = (forest.set_params(random_state=seed).fit(x, outcome) for seed in range(5))
    misses = [each.predict_survival_function(new, [5])[:, 0] - test["truth"] for each in forests]
    error = np.sqrt(np.mean(np.square(misses)))
    print(
        pd.concat([peers, pd.DataFrame([[fitting, predicting, error]], ["sojourn"], peers.columns)]).round(3)
    )
    print(f"Against the fastest peer: fit {peers['fit'].min() / fitting:.1f} times as fast", end=", ")
    print(f"prediction {peers['predict'].min() / predicting:.1f} times")
    one, two = (best_time(lambda n=n: forest.set_params(n_jobs=n).fit(x, outcome), 9) for n in (1, 2))
    print(f"Two threads fit {one / two:.2f} times as fast as one")
    return peers.loc["ranger", "fit"]


def three_stages(folder, ranger_seconds):
    table = sj.TumourWorld().sample(1000, 0)
    table["start"] = table.groupby("id")["time"].cumsum() - table["time"]
    table["seen"] = table["event"] | table.duplicated("id", keep="last")
    wide = table.astype({"seen": int}).pivot(index="id", columns="stage")
    wide.set_axis([f"{name}_{stage}" for name, stage in wide], axis=1).to_csv(folder / "wide.csv")
    printed = run_r("dtrsurv.R", folder / "wide.csv").strip()
    theirs = DTRSURV_OVER_RANGER * ranger_seconds if printed == "NA" else float(printed)
    print(f"dtrSurv: {theirs:.2f} s, {'estimated from ranger' if printed == 'NA' else 'timed'}")
    for name, model, history in (
        ("the paper's settings", sj.SurvivalForest(300, 5, n_times=200, **PAPER), "current"),
        ("the forest's own settings", sj.SurvivalForest(300, 5, n_times=200), "full"),
        ("the default model", None, "full"),
    ):
        learner = sj.RegimeLearner(sj.RestrictedMean(10), model, history, random_state=0, n_jobs=1)
        data = sj.TumourWorld().trajectories(1000, 0)
        seconds = cpu_time(lambda learner=learner, data=data: learner.fit(data))
        learner.save(folder / "regime")
        size = (folder / "regime").stat().st_size / 1e6
        print(f"Three stages, {name}: {seconds:.3f} s, {theirs / seconds:.0f} times, {size:.2f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        three_stages(Path(scratch), stand_alone(Path(scratch)))
