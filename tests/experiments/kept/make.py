"""Makes databases of the current schema from simulated data: python -m tests.experiments.kept.make NAME...

Run it once for each new schema and keep the earlier files: every later version must open them all. Those of
schema 0001 were made by commit bd823a0.
"""

import os
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from sojourn.experiments.log import replica
from sojourn.storage.database.schema import REVISION

COLUMNS = ["id", "arm", "at", "time", "event", "probability", "known_to", "open_arms", "age", "site"]
START = date(2024, 1, 1)
SETTINGS = {"better": "shorter", "planned_size": 100, "covariates": ["age", "site"], "random_state": 0}


def fill(experiment, first_age=None):
    """Sixty people, with changes of arms, a pause, a correction and a retraction. Returns the export."""
    random = np.random.default_rng(0)
    for person in range(60):
        if person == 30:
            experiment.add_arm("call")
            experiment.record_many([], complete_to=START + timedelta(28))
        if person == 50:
            experiment.pause()
            experiment.retire_arm("letter")
            experiment.resume()
        age = 30 + person if person % 9 else None if person else first_age
        covariates = {"age": age, "site": ["north", "south"][person % 2]}
        open_arms = ["kit"] if person % 11 == 0 else None
        given = experiment.assign(
            person, START + timedelta(person), covariates=covariates, open_arms=open_arms
        )
        days = int(random.exponential(5 if given.arm == "kit" else 15))
        experiment.record(person, given.at + timedelta(days), event=random.random() < 0.9)
    experiment.record(3, START + timedelta(40), correction=True)
    experiment.retract(4)
    people = experiment.export("2024-03-15")
    return people[COLUMNS + ["treatment"] * ("treatment" in people)]


def plain(database):
    policy = sj.default_policy(100)
    return fill(sj.Experiment.create(database, arms=["letter", "kit"], policy=policy, **SETTINGS))


def goal(database):
    """Its assignments replay only while the policy's arithmetic stays as it is."""
    settings = {"policy": sj.default_policy(100), "goal": sj.RestrictedMean(20), "margin": 2} | SETTINGS
    return fill(sj.Experiment.create(database, arms=["letter", "kit"], **settings))


def personalised(database):
    return fill(sj.Experiment.create(database, arms=["letter", "kit"], **SETTINGS))


def programme(database):
    """Strata, clusters, a limit, a cost, competing events, and a kit whose reports come ten days late."""
    experiment = sj.Experiment.create(
        database,
        arms=["letter", "kit"],
        goal=sj.SurvivalAt(20),
        policy=sj.default_policy(100),
        strata=["site"],
        clustered_by="age",
        capacity={"kit": 4},
        capacity_period=7,
        costs={"kit": 0.05},
        **SETTINGS,
    )
    random, due = np.random.default_rng(0), []
    for week in range(6):
        today, ids = START + timedelta(7 * week), np.arange(10) + 10 * week
        experiment.record_many(report for known, report in due if known <= today)
        people = pd.DataFrame(
            {"id": ids, "age": 30 + ids // 2, "site": np.where(ids % 4 < 2, "north", "south")}
        )
        for id, arm in zip(ids, experiment.assign_batch(people, at=today)["arm"], strict=True):
            at = today + timedelta(int(random.exponential(5)))
            report = {"id": id, "at": at, "competing": None if id % 9 else "death"}
            due.append((at + timedelta(10 * (arm == "kit")), report))
    return experiment.export("2024-03-15")[[*COLUMNS, "outcome"]]


def unknown_age(database):
    """Under schema 0001, this first value made age a category."""
    return fill(sj.Experiment.create(database, arms=["letter", "kit"], **SETTINGS), first_age="unknown")


def regime(database):
    random = np.random.default_rng(1)
    trial = pd.DataFrame({"age": random.uniform(30, 90, 120), "site": ["north", "south"] * 60, "event": 1})
    trial["arm"] = random.choice(["letter", "kit"], 120)
    trial["time"] = random.exponential(np.where((trial["arm"] == "kit") == (trial["site"] == "north"), 3, 20))
    roles = {"arm": "arm", "time": "time", "event": "event", "covariates": ["age", "site"]}
    data = sj.Trajectories.from_long(trial, better="shorter", **roles)
    regimes = {"tailored": sj.RegimeLearner(sj.RestrictedMean(15), random_state=0).fit(data)}
    arms = ["letter", "kit", "tailored"]
    return fill(sj.Experiment.create(database, arms=arms, regimes=regimes, **SETTINGS))


def killed(database):
    """The process ends without closing, which under schema 0001 left the entries in a -wal file."""
    experiment = sj.Experiment.create(database, arms=["letter", "kit"], **SETTINGS)
    people = pd.DataFrame({"id": range(60), "age": range(30, 90), "site": "north"})
    experiment.assign_batch(people, at=START)
    experiment.export("2024-03-15")[COLUMNS].to_csv(database.with_suffix(".csv"), index=False)
    os._exit(0)


def dated_ahead(database):
    """Mistyped dates, which only schema 0001 accepted: an entry, an outcome and a limit of completeness."""
    experiment = sj.Experiment.create(database, arms=["letter", "kit"], **SETTINGS)
    fill(experiment)
    ahead = date.today() + timedelta(360)
    for step in range(200):  # each could lie a year past the last, so that they stay in the future
        far = ahead + timedelta(360 * step)
        experiment.assign(f"ahead-{step}", far, covariates={})
    experiment.record(4, far)
    experiment.record_many([], complete_to=far)
    return experiment.export("2024-03-15")[COLUMNS]


if __name__ == "__main__":
    replica.CHECKPOINT_EVERY = 50  # so that even these small files hold a checkpoint
    for name in sys.argv[1:]:
        file = Path(__file__).with_name(f"{REVISION}_{name}.db")
        globals()[name](file).to_csv(file.with_suffix(".csv"), index=False)
