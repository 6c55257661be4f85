"""The cost of a durable assignment and of a batch, against bare inserts into the same database.

python -m benchmarks.experiment_speed [--tiny] [FOLDER]; the folder decides which disk SQLite writes to.
"""

import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import require_program, unless_absent
from sojourn import Experiment
from sojourn.storage.database.store import locate
from tests.experiments.postgres import find_programs, running_postgres

#: People a day, and the mean days to the event.
ARRIVALS, MEAN_DAYS = 100, 20


class Bare:
    """A table of plain rows, written by the driver alone and as durably as the log."""

    def __init__(self, database):
        backend = locate(database, create=False)
        self.connection = backend.engine.raw_connection()
        backend.open_cursor(self.connection.driver_connection)
        self.cursor = self.connection.cursor()
        self.sqlite = backend.engine.name == "sqlite"
        columns = "position INTEGER PRIMARY KEY, person TEXT, moment DOUBLE PRECISION, arm SMALLINT"
        self.cursor.execute(f"CREATE TABLE bare ({columns})")
        self.statement = f"INSERT INTO bare VALUES ({', '.join(['?' if self.sqlite else '%s'] * 4)})"
        self.positions = count()

    def insert(self, person, at):
        self.cursor.execute(self.statement, (next(self.positions), person, at, 1))

    def insert_many(self, people):
        ids, moments = people["id"].tolist(), people["at"].tolist()
        rows = zip(self.positions, ids, moments, [1] * len(ids), strict=False)
        self.cursor.execute("BEGIN")
        if self.sqlite:
            self.cursor.executemany(self.statement, rows)
        else:
            with self.cursor.copy("COPY bare FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        self.cursor.execute("COMMIT")


def next_people(experiment, size):
    places = np.arange(size) + len(experiment)
    return pd.DataFrame({"id": [f"p{place}" for place in places], "at": places / ARRIVALS})


def enrol(experiment, size):
    """Enrol up to a size in ten batches. Events dated ahead come into view as later people arrive."""
    random, batch = np.random.default_rng(size), (size - len(experiment)) // 10
    for _ in range(10):
        people = experiment.assign_batch(next_people(experiment, batch))
        days = random.exponential(np.where(people["arm"] == "kit", 0.9 * MEAN_DAYS, MEAN_DAYS))
        experiment.record_batch(people[["id"]].assign(at=people["at"] + days))


def postgresql():
    """Return a private server to use in a `with` block, or skip what needs one."""
    require_program((find_programs() or Path()) / "initdb", "Install PostgreSQL.")
    return running_postgres()


def create(database):
    return Experiment.create(
        database, arms=["letter", "kit"], better="shorter", planned_size=2_000_000, random_state=0
    )


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def single(experiment, bare, calls):
    """The mean cost of each, taking turns so that both meet the same disk."""
    people = next_people(experiment, calls + 5).to_numpy().tolist()
    costs = [(seconds(experiment.assign, *person), seconds(bare.insert, *person)) for person in people]
    return 1000 * np.mean(costs[5:], axis=0)


def measure(name, database, scale):
    experiment, calls = create(database), 2000 // scale
    bare = Bare(database)
    enrol(experiment, 10_000 // scale)
    small, insert = single(experiment, bare, calls)
    print(f"{name}: assign {small:.3f} ms, bare {insert:.3f} ms; the limit is {2 * insert + 0.2:.3f} ms")

    for label, one_moment in (("at one moment", True), ("each at its own moment", False)):
        costs = []
        for _ in range(3):
            people = next_people(experiment, 100_000 // scale)
            if one_moment:
                people["at"] = people["at"].iloc[0]
            costs.append((seconds(experiment.assign_batch, people), seconds(bare.insert_many, people)))
        batch, bulk = np.min(costs, axis=0)
        print(f"{name}: a batch {label} {batch:.3f} s, bare {bulk:.3f} s; ratio {batch / bulk:.2f}, limit 3")

    enrol(experiment, 1_000_000 // scale)
    large, insert = single(experiment, bare, calls)
    print(
        f"{name}: assign at {len(experiment):,} people {large:.3f} ms, bare {insert:.3f} ms; "
        f"{large / small:.2f} times the first, limit 2"
    )
    print(
        f"{name}: opening {seconds(Experiment.open, database):.2f} s, "
        f"status {seconds(lambda: experiment.status().arms):.2f} s"
    )
    experiment.disconnect()
    bare.connection.close()


def main(*arguments):
    scale = 100 if "--tiny" in arguments else 1
    parent = next((each for each in arguments if each != "--tiny"), None)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        measure("SQLite", str(Path(folder, "speed.db")), scale)
    with unless_absent("PostgreSQL"), postgresql() as server:
        measure("PostgreSQL", server.new_database(), scale)


if __name__ == "__main__":
    main(*sys.argv[1:])
