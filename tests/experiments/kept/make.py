"""Makes the database of the current schema from simulated data: python -m tests.experiments.kept.make

Run it once for each new schema and keep the earlier files: every later version must open them all.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np

from sojourn import Experiment
from sojourn.storage.database.schema import REVISION

COLUMNS = ["id", "arm", "at", "time", "event", "probability", "known_to", "open_arms", "age", "site"]


def main():
    file, random, start = (
        Path(__file__).with_name(f"{REVISION}.db"),
        np.random.default_rng(0),
        date(2024, 1, 1),
    )
    settings = {"better": "shorter", "planned_size": 100, "covariates": ["age", "site"], "random_state": 0}
    with Experiment.create(file, arms=["letter", "kit"], **settings) as experiment:
        for person in range(60):
            if person == 30:
                experiment.add_arm("call")
                experiment.record_many([], complete_to=start + timedelta(28))
            if person == 50:
                experiment.pause()
                experiment.retire_arm("letter")
                experiment.resume()
            covariates = {"age": 30 + person if person % 9 else None, "site": ["north", "south"][person % 2]}
            open_arms = ["kit"] if person % 11 == 0 else None
            given = experiment.assign(
                person, start + timedelta(person), covariates=covariates, open_arms=open_arms
            )
            days = int(random.exponential(5 if given.arm == "kit" else 15))
            experiment.record(person, given.at + timedelta(days), event=random.random() < 0.9)
        experiment.record(3, start + timedelta(40), correction=True)
        experiment.retract(4)
        experiment.export("2024-03-15")[COLUMNS].to_csv(file.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    main()
