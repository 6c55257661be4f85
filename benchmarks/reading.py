"""The cost of reading: against pandas, as a table grows, and of recommending for a file a part at a time.

python -m benchmarks.reading [files | sizes | growth | recommend] [--rows N] [--without-pyarrow]

Times are the processor's, the least of three. Memory is the rise of the process's peak, as Linux reports it.
"""

import argparse
import gzip
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

if "--without-pyarrow" in sys.argv:
    sys.modules["pyarrow"] = None

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import best_time
from benchmarks.everything.measuring import measure, print_head, print_row
from sojourn.data.design import LinearTerms

N_COLUMNS = 43
COVARIATES = ["x3", "x17", "x30"]
ROLES = {"id": "id", "arm": "arm", "time": "time", "event": "event", "covariates": COVARIATES}
#: The other columns repeat after so many rows, since writing them would take far longer than the benchmark.
N_WRITTEN = 10_000
KINDS = (
    "full precision",
    "three decimals",
    "text ids",
    "dates",
    "quoted text",
    "Windows text",
    "decimal commas",
    "gzip",
)


def write_trial(folder, kind, n_rows):
    """Return the path of a trial of 43 columns, the roles of 7 of them, and what pandas must be told."""
    random, n = np.random.default_rng(1), min(n_rows, N_WRITTEN)
    table = pd.DataFrame(random.normal(50, 15, (n, N_COLUMNS - 4))).add_prefix("x")
    table.insert(0, "arm", random.choice(["drug", "placebo"], n))
    table.insert(1, "time", random.exponential(3, n))
    table.insert(2, "event", random.integers(2, size=n))
    table["x17"] = table["x17"].mask(random.random(n) < 0.1)
    table = table if kind == "full precision" else table.round(3)
    roles, dialect, style, id_format = dict(ROLES), {}, {}, "{}"
    if kind == "text ids":
        id_format = "S01-{:08}"
    if kind == "dates":
        began = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(2000, size=n), "D")
        table["x3"], table["time"] = began, began + pd.to_timedelta((100 * table["time"]).round(), "D")
        roles |= {"time": None, "start": "x3", "stop": "time", "covariates": COVARIATES[1:]}
    if kind in ("quoted text", "Windows text"):
        table["x30"] = random.choice(["Zürich, north", "Leeds", 'The "Royal"'], n)
        for name in ("x5", "x11", "x38"):
            table[name] = random.choice(["none", "mild, passing", "see the notes of the visit"], n)
        style = {"quoting": 2} if kind == "quoted text" else {}
    if kind == "decimal commas":
        dialect = {"sep": ";", "decimal": ","}
    encoding, ending = ("cp1252", "\r\n") if kind == "Windows text" else ("utf-8", "\n")
    header, *lines = table.to_csv(index=False, **dialect, **style).splitlines()
    path, separator = Path(folder, "trial.csv" + ".gz" * (kind == "gzip")), dialect.get("sep", ",")
    opener = partial(gzip.open, compresslevel=1) if kind == "gzip" else open
    with opener(path, "wt", encoding=encoding, newline=ending) as file:
        file.write(f"id{separator}{header}\n")
        file.writelines(f"{id_format.format(row + 1)}{separator}{lines[row % n]}\n" for row in range(n_rows))
    return path, roles, dialect | {"encoding": encoding}


def cost(work, repeats=3):
    return best_time(work, repeats, time.process_time), max(measure(work)[1], 0.1)


def against_pandas(name, ours, path, columns, dialect):
    theirs, (seconds, megabytes) = cost(partial(pd.read_csv, path, usecols=columns, **dialect)), cost(ours)
    size = f"{path.stat().st_size / 1e6:.3g}"
    ratios = f"{seconds / theirs[0]:.2f}", f"{megabytes / theirs[1]:.2f}"
    print_row(name, size, f"{theirs[0]:.3g} s, {theirs[1]:.0f} MB", *ratios)


def read_trial(name, kind, n_rows):
    with TemporaryDirectory() as folder:
        path, roles, dialect = write_trial(folder, kind, n_rows)
        read = partial(sj.Trajectories.from_long, path, **roles)
        against_pandas(name, read, path, ["id", "arm", "time", "event", *COVARIATES], dialect)


def files(n_rows):
    print_head(f"7 of 43 columns, {n_rows:,} rows", "MB", f"pandas {pd.__version__}", "Time", "Memory")
    for kind in KINDS:
        read_trial(kind, kind, n_rows)
    with TemporaryDirectory() as folder:
        path, _, dialect = write_trial(folder, "full precision", n_rows)
        curves = partial(sj.kaplan_meier, path, time="time", event="event", group="arm")
        against_pandas("`kaplan_meier`, with its curves", curves, path, ["time", "event", "arm"], dialect)


def sizes(n_rows):
    print_head("Rows in full precision", "MB", f"pandas {pd.__version__}", "Time", "Memory")
    for size in (500, 5_000, 50_000, 850_000):
        read_trial(f"{size:,}", "full precision", size)


def write_study(folder, n_patients, n_stages, n_covariates):
    random, n = np.random.default_rng(2), n_patients * n_stages
    cells = random.normal(size=(n, n_covariates)).round(3).astype(str)
    cells[:, ::4] = random.integers(3, size=cells[:, ::4].shape)
    cells[:, ::10] = random.choice(["low", "high"], cells[:, ::10].shape)
    names = [f"x{column}" for column in range(n_covariates)]
    path = Path(folder, "study.csv")
    with path.open("w") as file:
        file.write(",".join(["id", "stage", "arm", "time", "event", *names]) + "\n")
        for row, line in enumerate(cells.tolist()):
            patient, stage = divmod(row, n_stages)
            own = patient, stage + 1, random.integers(2), random.exponential(), int(stage == n_stages - 1)
            file.write(",".join([*map(str, own), *line]) + "\n")
    return partial(sj.Trajectories.from_long, path, **ROLES | {"stage": "stage", "covariates": names})


def designs(data, history, stages):
    for stage in stages:
        features = data.features(stage, history)
        LinearTerms.fit(features)(features)


def growth(n_rows):
    print_head("Ten times the", "Step", "Before", "Time", "Memory")
    for name, shapes in (
        ("columns, to 19,990", ((500, 1, 1_999), (500, 1, 19_990))),
        ("stages, to 100", ((2_000, 10, 10), (2_000, 100, 10))),
    ):
        costs = []
        for shape in shapes:
            with TemporaryDirectory() as folder:
                read = write_study(folder, *shape)
                data = read()
                steps = {
                    "reading": read,
                    "each stage's current design": partial(designs, data, "current", range(shape[1])),
                    "the last stage's full design": partial(designs, data, "full", [shape[1] - 1]),
                }
                costs.append({step: cost(work, 1) for step, work in steps.items()})
        for step, (seconds, megabytes) in costs[0].items():
            ratios = (f"{ratio:.1f}" for ratio in np.divide(costs[1][step], (seconds, megabytes)))
            print_row(name, step, f"{seconds:.3g} s, {megabytes:.0f} MB", *ratios)


def recommend(n_rows):
    from sojourn.cli import main as run

    print_head("Patients", "MB", "`sojourn recommend`")
    with TemporaryDirectory() as folder:
        path, roles, _ = write_trial(folder, "text ids", 2_000)
        saved, out = Path(folder, "regime.sojourn"), Path(folder, "advice.csv")
        data = sj.Trajectories.from_long(path, **roles)
        sj.RegimeLearner(sj.RestrictedMean(5), random_state=0).fit(data).save(saved)
        command = partial(run, ["recommend", str(saved), str(path), "--out", str(out)])
        command()
        for size in (n_rows, 5 * n_rows):
            write_trial(folder, "text ids", size)
            began, megabytes = time.process_time(), measure(command)[1]
            took = f"{time.process_time() - began:.3g} s, {megabytes:.0f} MB"
            print_row(f"{size:,}", f"{path.stat().st_size / 1e6:.0f}", took)


if __name__ == "__main__":
    modes = {mode.__name__: mode for mode in (files, sizes, growth, recommend)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", nargs="?", choices=modes, default="files")
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--without-pyarrow", action="store_true")
    given = parser.parse_args()
    modes[given.mode](given.rows)
