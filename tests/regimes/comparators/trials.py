"""Small simulated trials for the tests of the established methods."""

import numpy as np
import pandas as pd

import sojourn as sj


def clinic(n, seed=0, censored=True):
    """Two stages with a repeated baseline, a copy of it, categories, a gap and arms that are not always open.

    At both stages, arm "new" lengthens the time where the marker is above 0 and shortens it elsewhere.
    """
    rng = np.random.default_rng(seed)
    base = pd.DataFrame({"id": np.arange(1, n + 1), "age": rng.normal(60, 10, n).round()})
    base["months"] = 12 * base["age"]
    base["site"] = rng.choice(["north", "south", "west"], n)
    base.loc[0, "site"] = "island"
    stages, present = [], np.ones(n, bool)
    for stage in (1, 2):
        marker, barred = rng.normal(size=n), rng.random(n) < 0.1
        new = (rng.random(n) < 1 / (1 + np.exp(-0.4 * marker))) & ~barred
        time = np.exp((new - 0.5) * marker + 0.3 * rng.normal(size=n))
        lost = rng.exponential(12, n) if censored else np.full(n, np.inf)
        final = (rng.random(n) < 0.3) | (stage == 2)
        rows = base.assign(
            stage=stage,
            marker=marker,
            weight=np.where(rng.random(n) < 0.1, np.nan, rng.normal(70, 8, n)),
            arm=np.where(new, "new", "usual"),
            open=np.where(barred, "usual", "new|usual"),
            time=np.minimum(time, lost),
            event=(final & (time < lost)).astype(int),
        )
        stages.append(rows[present])
        present = ~final & (time < lost)
    return pd.concat(stages).sort_values(["id", "stage"], ignore_index=True)


def read_clinic(table, **options):
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    covariates = ["age", "months", "site", "marker", "weight"]
    return sj.Trajectories.from_long(table, **roles, covariates=covariates, open_arms="open", **options)


def one_stage(time, event, arm, better="longer", propensity=None, **covariates):
    table = pd.DataFrame({"time": time, "event": np.asarray(event, int), "arm": arm, **covariates})
    if propensity is not None:
        table["chance"] = propensity
    data = sj.Trajectories.from_long(
        table,
        arm="arm",
        time="time",
        event="event",
        covariates=list(covariates),
        better=better,
        propensity=None if propensity is None else "chance",
    )
    return table, data
