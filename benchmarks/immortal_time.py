"""What "start within the month" seems to gain, where treatment starts at any time and in truth does nothing.

A marker drifts from month to month, and raises the hazards both of dying and of starting treatment.

python -m benchmarks.immortal_time [RUNS]
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import sojourn as sj

PATIENTS, MONTHS = 2000, 3
CRITERION = sj.RestrictedMean(MONTHS)


def first_time(rng, hazards):
    """Draw a time from hazards that are constant within each month; infinite if it is after the last."""
    waits = rng.exponential(1 / hazards)
    return np.where(waits < 1, waits + np.arange(MONTHS), np.inf).min(axis=1)


def study(rng):
    marker = rng.normal(size=(PATIENTS, 1)) + 0.5 * rng.normal(size=(PATIENTS, MONTHS)).cumsum(axis=1)
    death, began = (first_time(rng, rate * np.exp(0.5 * marker)) for rate in (0.25, 0.4))
    time = np.minimum(death, MONTHS + 1e-6)
    table = pd.DataFrame({"id": range(PATIENTS), "time": time, "died": death <= time})
    table["began"] = np.where(began < time, began, np.nan)
    ids, months = np.indices(marker.shape).reshape(2, -1)
    visits = pd.DataFrame({"id": ids, "month": months, "marker": marker.ravel()})
    roles = {"id": "id", "time": "time", "event": "died", "treated_at": "began", "measured_at": "month"}
    return table, sj.Trajectories.from_long(
        table, measurements=visits, every=1, covariates=["marker"], **roles
    )


def as_received(table, data):
    """Count everybody who died untreated as waiting, as is usual."""
    began = table["began"].to_numpy()
    stages = (replace(each, arm=(began[each.patients] < each.start + 1) * 1) for each in data.stages)
    return replace(data, stages=tuple(stages))


def gain(data):
    result = sj.evaluate(sj.FixedRegime("start"), data, CRITERION, outcome_model="cox")
    row = result.contrasts.filter(like="always wait", axis=0).iloc[0]
    return {"gain": row["estimate"], "se": row["se"], "covered": row["lower"] <= 0 <= row["upper"]}


def main(runs):
    warnings.simplefilter("ignore", sj.SojournWarning)
    rng, rows = np.random.default_rng(0), []
    for _ in range(runs):
        table, data = study(rng)
        rows += [{"arms": "as read", **gain(data)}, {"arms": "as received", **gain(as_received(table, data))}]
    results = pd.DataFrame(rows).groupby("arms")
    print(results.mean().assign(spread=results["gain"].std()).round(4))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
