"""The cost of reading trajectories, against pandas' own handling of the same table.

python -m benchmarks.reading [PATIENTS ...]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import best_time
from sojourn import Trajectories

COVARIATES = ["x1", "x2", "x3", "x4", "site"]
read = partial(
    Trajectories.from_long,
    id="id",
    stage="stage",
    arm="arm",
    time="time",
    event="event",
    covariates=COVARIATES,
)


def trial(patients):
    random, rows = np.random.default_rng(0), 3 * patients
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(patients), 3),
            "stage": np.tile([1, 2, 3], patients),
            "arm": random.integers(2, size=rows),
            "time": random.exponential(size=rows),
            "event": np.tile([0, 0, 1], patients),
            **{name: random.normal(size=rows) for name in COVARIATES[:-1]},
            "site": random.choice(["north", "south", "west"], rows),
        }
    )


def main(sizes):
    for patients in sizes:
        table = trial(patients)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "trial.csv"
            table.to_csv(path, index=False)
            frame, file, pandas = (
                best_time(partial(*work)) for work in ((read, table), (read, path), (pd.read_csv, path))
            )
        print(
            f"{len(table):>9,} rows: frame {frame:.4f} s, CSV {file:.4f} s ({file / pandas:.1f} x read_csv)"
        )
    cells = table[["id", "stage", *COVARIATES]][:1].to_dict("list")
    one = partial(Trajectories.awaiting_decision, pd.DataFrame(cells), read(table).schema, "longer")
    ratio = best_time(one, 200) / best_time(partial(pd.DataFrame, cells), 200)
    print(f"One new patient: {ratio:.1f} x the construction of that frame")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [570, 100_000, 1_000_000])
