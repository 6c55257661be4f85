"""The mean cost of a durable personalised assignment at 100,000 enrolled, against a plain one.

python -m benchmarks.personalised_speed [--tiny] [FOLDER]; the folder decides which disk SQLite writes to.
The timed stretch grows the experiment by 12%, with outcomes coming in, so it includes its share of the fits.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from sojourn import Experiment

#: People a day, and the mean days to the event.
ARRIVALS, MEAN_DAYS = 100, 20


def population(n):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({f"x{number}": rng.standard_normal(n) for number in range(9)})
    people["site"] = rng.choice(["north", "south", "east"], n)
    entry = np.arange(n) / ARRIVALS
    return people.assign(id=np.arange(n), at=entry, end=entry + rng.exponential(MEAN_DAYS, n))


def seconds_per_assignment(database, people, enrolled, covariates):
    with Experiment.create(
        database, arms=["a", "b", "c"], better="shorter", covariates=covariates, random_state=0
    ) as experiment:
        experiment.assign_batch(people[:enrolled])
        ends = people.sort_values("end")[["id", "end"]]
        reported, spent = int(ends["end"].searchsorted(people["at"][enrolled])), 0.0
        experiment.record_batch(ends[:reported], at="end")
        ids, dates = ends["id"].tolist(), ends["end"].tolist()
        for number, person in enumerate(people[enrolled:].to_dict("records")):
            while dates[reported] < person["at"]:
                experiment.record(ids[reported], dates[reported])
                reported += 1
            values = {name: person[name] for name in covariates} or None
            start = time.perf_counter()
            experiment.assign(person["id"], person["at"], covariates=values)
            spent += (time.perf_counter() - start) * (number > 0)  # the first loads the kernels
    return spent / number


def main(arguments):
    enrolled = 1000 if "--tiny" in arguments else 100_000
    people = population(int(1.12 * enrolled))
    with tempfile.TemporaryDirectory(dir=next((a for a in arguments if a != "--tiny"), None)) as folder:
        plain, personalised = (
            seconds_per_assignment(Path(folder) / f"{len(names)}.db", people, enrolled, names)
            for names in ([], list(people.columns[:10]))
        )
    print(
        f"At {enrolled:,} enrolled, 3 arms: plain {plain * 1e3:.3f} ms, with 10 covariates "
        f"{personalised * 1e3:.3f} ms, ratio {personalised / plain:.2f} (at most 2)"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
