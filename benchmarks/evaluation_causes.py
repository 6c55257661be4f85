"""One-stage cumulative incidences from `evaluate`, against riskRegression's doubly robust `ate`.

    RSCRIPT=/path/to/Rscript python -m benchmarks.evaluation_causes

The target is a difference under a quarter of a standard error. The trials come from ../shared/data.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.common import run_r, shared_file, unless_absent

#: riskRegression is given a logistic model of the arm, and Cox models of the causes and of censoring.
SAME_MODELS = {"propensity_model": "logistic", "outcome_model": "cox", "censoring": "cox"}


def mgus2():
    table = pd.read_csv(shared_file("data", "mgus2.csv")).dropna()
    outcome = {"time": table["ptime"], "status": np.where(table["pstat"], 1, 2 * table["death"])}
    return table[["age", "hgb", "mspike"]].assign(arm=(table["sex"] == "M") * 1, **outcome), 120


def pbc():
    table = pd.read_csv(shared_file("data", "pbc.csv")).dropna(subset="trt")
    columns = table[["age", "albumin", "edema", "time", "status"]]
    return columns.assign(log_bili=np.log(table["bili"]), arm=table["trt"].astype(int) - 1), 1826


def simulated():
    rng, n = np.random.default_rng(0), 3000
    x = rng.normal(size=(n, 2))
    arm = (rng.logistic(size=n) < 0.6 * x[:, 0]) * 1
    log_rates = [-2 + 0.3 * x[:, 1], -1.5 + 0.5 * x[:, 0] - 0.7 * arm, -2.5 + 0.4 * x[:, 1] + 0.8 * arm]
    times = rng.exponential(np.exp(-np.array(log_rates)))
    table = pd.DataFrame(x, columns=["x", "y"])
    return table.assign(arm=arm, time=times.min(axis=0), status=times.argmin(axis=0)), 3


def theirs(table, time):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder) / "data.csv", Path(folder) / "incidence.csv"
        table.to_csv(given, index=False)
        run_r("incidence.R", given, time, found)
        return pd.read_csv(found, index_col=["cause", "arm"])


def ours(table, time, **options):
    """Return the incidences by cause and arm."""
    covariates = list(table.columns.difference(["arm", "time", "status"]))
    roles = {"arm": "arm", "time": "time", "event": "status", "event_value": 1, "competing_values": 2}
    data = sj.Trajectories.from_long(table, covariates=covariates, **roles)
    result = sj.evaluate(sj.FixedRegime(0), data, sj.SurvivalAt(time), **options)
    return np.ravel(
        [result.values(name).loc[["always 0", "always 1"], "estimate"] for name in result.incidences]
    )


def compare(table, time):
    """Take a study's table, with a status of 0, 1 or 2, and the time of the incidence."""
    reference = theirs(table, time)
    estimate, error = reference.to_numpy().T
    for label, options in (("same models", SAME_MODELS), ("defaults", {})):
        reference[f"{label}: off / se"] = (ours(table, time, **options) - estimate) / error
    return reference.round(3).to_string()


def main():
    warnings.simplefilter("ignore", sj.SojournWarning)
    for study in (mgus2, pbc, simulated):
        with unless_absent(study.__name__):
            print(f"\n{study.__name__}\n{compare(*study())}", flush=True)


if __name__ == "__main__":
    main()
