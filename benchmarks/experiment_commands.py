"""What a command costs: against importing pandas, and with a million people against a thousand.

python -m benchmarks.experiment_commands [--tiny] [--postgresql] [KIND...]; the kinds are those of `SETTINGS`,
by default the first two.
"""

import subprocess
import sys
import tempfile
from contextlib import nullcontext
from itertools import count, cycle
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import best_time, unless_absent
from benchmarks.experiment_speed import postgresql
from sojourn import Experiment, RestrictedMean

GOAL = {"goal": RestrictedMean(90)}
SETTINGS = {
    "plain": {},
    "goal": GOAL,
    "strata": GOAL | {"strata": ["site"]},
    "clusters": GOAL | {"clustered_by": "home"},
    "covariates": {"covariates": ["age", "site"]},
}
COVARIATES = {"strata": "site=north", "clusters": "home=new", "covariates": "age=41,site=north"}
#: People enter for so many days, and a file of them and a file of outcomes comes so many times.
DAYS, N_FILES = 1000, 20


def fill(database, size, kind):
    """Three arms and ids that are text. Seven in ten have the event, on average after 60 days."""
    random = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "id": [f"MRN-{number:08}" for number in random.permutation(size)],
            "at": np.sort(random.uniform(0, DAYS, size)),
            "age": random.normal(50, 10, size).round(),
            "site": random.choice(["north", "east", "south", "west"], size),
            "home": np.arange(size) // 3,
        }
    )
    wait = np.where(random.random(size) < 0.7, random.exponential(60, size), np.nan)
    outcomes = people[["id"]].assign(at=people["at"] + wait)
    common = {"arms": ["letter", "kit", "call"], "better": "shorter", "planned_size": 2 * size}
    with Experiment.create(database, random_state=0, **common, **SETTINGS[kind]) as experiment:
        for file in range(N_FILES):
            experiment.assign_batch(people[people["at"] * N_FILES // DAYS == file])
            experiment.record_batch(outcomes[outcomes["at"] * N_FILES // DAYS == file])
    return database


def seconds(arguments):
    """The least time of a new Python process, whose arguments may differ from run to run."""
    return best_time(lambda: subprocess.run([sys.executable, *arguments()], check=True, capture_output=True))


def time_commands(database, kind):
    assigned, recorded, steering = count(), count(), cycle(["pause", "resume"])
    given = ["--covariates", COVARIATES[kind]] if kind in COVARIATES else []
    commands = {
        "assign": lambda: ["assign", database, "--id", f"new-{next(assigned)}", "--at", str(DAYS), *given],
        "record": lambda: ["record", database, "--id", f"new-{next(recorded)}", "--at", str(DAYS + 0.01)],
        "pause, resume": lambda: [next(steering), database],
        "status": lambda: ["status", database],
    }
    program = ["-m", "sojourn", "experiment"]
    return {name: seconds(lambda words=words: program + words()) for name, words in commands.items()}


def main(*arguments):
    kinds = [each for each in arguments if each in SETTINGS] or list(SETTINGS)[:2]
    sizes = (1000, 10_000 if "--tiny" in arguments else 1_000_000)
    serving = postgresql() if "--postgresql" in arguments else nullcontext()
    with tempfile.TemporaryDirectory() as folder, serving as server:
        for kind in kinds:
            places = [server.new_database() if server else str(Path(folder, f"{kind}{n}.db")) for n in sizes]
            filled = [fill(place, size, kind) for place, size in zip(places, sizes, strict=True)]
            pandas = seconds(lambda: ["-c", "import pandas"])
            small, large = (time_commands(place, kind) for place in filled)
            for name in small:
                print(
                    f"{kind}, {name}: {small[name]:.2f} s with {sizes[0]:,} people, "
                    f"{small[name] / pandas:.1f} times importing pandas (limit 3); {large[name]:.2f} s with "
                    f"{sizes[1]:,}, {large[name] / small[name]:.2f} times as long (limit 1.5)"
                )


if __name__ == "__main__":
    with unless_absent("PostgreSQL"):
        main(*sys.argv[1:])
