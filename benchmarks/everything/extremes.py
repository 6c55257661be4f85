"""The costs at either end: a million patients, one patient, starting up and compiling."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import ONE_THREAD, best_time
from benchmarks.everything.features import Study
from benchmarks.everything.measuring import cost, measure, print_head, print_row, resident
from benchmarks.installation import SIMULATE

PANDAS = (sys.executable, "-c", "import pandas")
SOJOURN = Path(sys.executable).with_name("sojourn")


def run(*words, cwd=None, **settings):
    subprocess.run(words, env=os.environ | ONE_THREAD | settings, cwd=cwd, check=True, capture_output=True)


def learn_million(n=1_000_000):
    with Study(200) as small:
        small.learner.fit(small.data)
    print_head("Patients, three stages", "Learning", "Peak of the process, with its table (limit 8,000 MB)")
    for size in (n // 10, n):
        with Study(size) as study:
            seconds, added = measure(partial(study.learner.fit, study.data))
            print_row(f"{size:,}", cost(seconds, added), f"{resident('VmHWM'):,.0f} MB")


def recommend_million(n=1_000_000):
    with Study(min(n, 2000)) as training:
        regime = training.regime
        regime.recommend(training.table)
    print_head("Patients", "Their table", "Recommending")
    for size in (n // 10, n):
        table = training.world.sample(size, 1)
        held = f"{table.memory_usage().sum() / 1e6:.0f} MB"
        print_row(f"{size:,}", held, cost(*measure(partial(regime.recommend, table))))


def one_patient(n=2000):
    print_head("Open decision", "Recommending", "Building its frame", "Limit: 5 times that, plus 1 ms")
    with Study(n) as study:
        table = study.table
        rows = table[table["id"] == table.loc[table["stage"].idxmax(), "id"]]
        for name, frame in (("first", rows[:1][["id", "stage", *study.covariates]]), ("last", rows)):
            cells = frame.to_dict("list")
            ours = best_time(partial(study.regime.recommend, pd.DataFrame(cells)), 200)
            theirs = best_time(partial(pd.DataFrame, cells), 200)
            print_row(name, *(f"{1000 * each:.3f} ms" for each in (ours, theirs, 5 * theirs + 0.001)))


def start_up(n=200):
    pandas = best_time(partial(run, *PANDAS), 5)
    print_head("Process", "Seconds", "Times `import pandas`")
    with Study(n) as study:
        for name, words in (
            ("`sojourn --help` (limit 1)", ["--help"]),
            ("`sojourn recommend`", ["recommend", study.saved, study.file]),
            ("`sojourn experiment status`", ["experiment", "status", study.experiment()[1]]),
        ):
            seconds = best_time(partial(run, SOJOURN, *words), 5)
            print_row(name, f"{seconds:.2f}", f"{seconds / pandas:.2f}")


def compile_cold(n=200):
    """Run commands that use each half's kernels with an empty cache, and again with the cache they filled."""
    pandas = best_time(partial(run, *PANDAS), 5)
    print_head("Half", "Cold", "Warm", "Compiling, in times `import pandas` (limit 75)")
    with Study(n) as study:
        learn = f"learn {study.flags()} --horizon 8 --seed 0 --n-jobs 1 --out regime"
        study.table[["id"]].drop_duplicates().assign(at=1).to_csv(study.folder / "people.csv", index=False)
        halves = {
            "regimes": [
                f"{learn} --report report.html",
                f"{learn} --model forest",
                f"recommend regime {study.file}",
            ],
            "experiments": [
                SIMULATE,
                "experiment create trial.db --arms a,b --better longer --planned-size 1000",
                f"experiment assign trial.db {study.folder / 'people.csv'}",
                "experiment status trial.db",
            ],
        }
        for half, commands in halves.items():
            with TemporaryDirectory() as cache:
                cold, warm = (measure(partial(run_all, commands, cache))[0] for _ in range(2))
            print_row(half, f"{cold:.1f} s", f"{warm:.1f} s", f"{(cold - warm) / pandas:.0f}")


def run_all(commands, cache):
    with TemporaryDirectory() as folder:
        for words in commands:
            run(SOJOURN, *words.split(), cwd=folder, NUMBA_CACHE_DIR=cache)


EXTREMES = {
    "learn-million": learn_million,
    "recommend-million": recommend_million,
    "one-patient": one_patient,
    "start-up": start_up,
    "compile": compile_cold,
}
