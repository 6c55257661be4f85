"""The ranking test, the budget curve and the embedded regimes: the figures of docs/measurements.md.

python -m benchmarks.decisions alike|budget|smart|power|agreement [CASE ...] [--runs 500]

`power` and `agreement` need grf, in the R that $RSCRIPT names. `power` and the case `untidy` need the shared
folder's effect worlds.
"""

import argparse
import runpy
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import sojourn as sj
from benchmarks.common import run_r, shared_file, unless_absent
from sojourn.regimes.evaluation.decisions.ranks import among_top, rank_weights
from sojourn.regimes.planning.precision import Precision

MEAN, N_TREES, N_RATIONED = sj.RestrictedMean(3), 200, 5000


def effect_worlds():
    return runpy.run_path(shared_file("judge", "effect_worlds.py"))["WORLDS"]


def read(table, **roles):
    covariates = [name for name in table if name.startswith("x")]
    return sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=covariates, **roles
    )


def evaluated(data, criterion, seed, quick):
    """Return the default learner and its evaluation, or if `quick` those with Cox models."""
    learner = sj.RegimeLearner(criterion, sj.CoxModel()) if quick else sj.RegimeLearner(criterion)
    options = {"outcome_model": "cox"} if quick else {}
    return learner, sj.evaluate(learner, data, curve_steps=1, random_state=seed, n_jobs=1, **options)


def people(n, rng, n_covariates=5):
    return pd.DataFrame(rng.standard_normal((n, n_covariates))).add_prefix("x")


def observed(table, arm, life, rng):
    lost = rng.exponential(8, len(life))
    return table.assign(arm=arm, time=np.minimum(life, lost), event=life <= lost)


def gaining_alike(case, seed, n=500):
    """Return data in which the outlook varies but everybody gains the same, and their criterion."""
    if case == "untidy":
        world = effect_worlds()[case]
        return read(world.sample(n, seed)), sj.RestrictedMean(world.horizon)
    rng, roles = np.random.default_rng(seed), {}
    table, arm = people(n, rng, {"one": 1, "many": 20}.get(case, 5)), rng.integers(2, size=n)
    life = rng.exponential(3 * np.exp(0.5 * table.x0))
    if case == "same-gain":
        # Arm 1 adds 0.4 to lives that end by the horizon either way, and goes more often to the frail.
        arm = 1 * (rng.logistic(size=n) > 0.5 * table.x0)
        life = 2.5 * rng.random(n) ** np.exp(-0.5 * table.x0) + 0.4 * arm
        life = np.where(rng.random(n) < 0.2, np.inf, life)
    if case == "clustered":
        home = rng.integers(50, size=n)
        table = table.assign(x1=rng.standard_normal(50)[home], home=home, weight=rng.uniform(0.3, 2, n))
        life = life * np.exp(0.5 * rng.standard_normal(50))[home]
        arm, roles = home % 2, {"clustered_by": "home", "weights": "weight"}
    return read(observed(table, arm, life, rng), **roles), MEAN


def alike(case, runs):
    p_values = np.array(
        [evaluated(*gaining_alike(case, seed), seed, case != "untidy")[1].ranking.p_value for seed in runs]
    )
    return f"rejects in {np.mean(p_values < 0.05):.1%} at 5%, and {np.mean(p_values < 0.01):.1%} at 1%"


def hazard(case, table, arm):
    effect = {"none": 0.0, "weak": -0.2 - 0.15 * table.x1}.get(case, -0.2 - 0.6 * table.x1)
    return np.exp(0.5 * table.x0 + arm * effect).to_numpy() / 3


def budget(case, runs, n=500):
    """The truth is what the regime learned from all patients does for new ones, under each budget."""
    new = people(200_000, np.random.default_rng(2**31))
    old, treated = (-np.expm1(-MEAN.end * rate) / rate for rate in (hazard(case, new, arm) for arm in (0, 1)))
    covered = []
    for seed in runs:
        rng = np.random.default_rng(seed)
        table, arm = people(n, rng), rng.integers(2, size=n)
        data = read(observed(table, arm, rng.exponential(1 / hazard(case, table, arm)), rng))
        learner, result = evaluated(data, MEAN, seed, case != "default")
        curve, advice = result.budget(1), learner.fit(data).recommend(new[:N_RATIONED])
        margin = (advice.value_1 - advice.value_0).to_numpy()
        given = among_top(margin, np.ones(len(margin)), curve.index.to_numpy()) * (margin > 0)[:, None]
        gain = (treated - old)[:N_RATIONED] @ given / N_RATIONED
        value = old.mean() + gain
        of_gain = (curve.gain_lower <= gain) & (gain <= curve.gain_upper)
        covered.append([(curve.lower <= value) & (value <= curve.upper), of_gain])
    values, gains = np.mean(covered, axis=0)
    return (
        f"values covered {values.mean():.1%} (least {values.min():.1%}); "
        f"gains {gains[1:].mean():.1%} (least {gains[1:].min():.1%})"
    )


def smart(case, runs, n=300):
    """No arm matters, though response does."""
    again = {"maintain": 30, "observe": 30} if case == "both" else 30
    design = sj.SmartDesign(
        response={"A": 0.45, "B": 0.45},
        responders=dict.fromkeys("AB", again),
        non_responders={arm: {"switch": 10, "add": 10} for arm in "AB"},
        assessed_at=3,
        first_median=24,
        better="longer",
        accrual=20,
        follow_up=18,
        dropout=0.01,
    )
    criterion, found = sj.RestrictedMean(24), []
    truth = Precision(design, criterion, n).of_regimes().values[0]
    for seed in runs:
        data = design.trajectories(n, seed)
        regime = next(iter(design.regimes.values()))
        result = sj.evaluate(regime, data, criterion, outcome_model="cox", curve_steps=1, random_state=seed)
        together = result.embedded
        table, pairs = together.table, together.differences
        covers = ((table.lower <= truth) & (truth <= table.upper)).all()
        found.append(
            [covers, (pairs.lower * pairs.upper <= 0).all(), together.p_value < 0.05, together.freedom]
        )
    values, pairs, rejects, freedom = np.mean(found, axis=0)
    return (
        f"{len(table)} regimes, freedom {freedom:.2f}; all values covered {values:.1%}, "
        f"all differences {pairs:.1%}; rejects {rejects:.1%}"
    )


def ask_grf(task, table, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "table.csv", index=False)
        return np.loadtxt(run_r("grf_ranking.R", task, path, *arguments).splitlines(), ndmin=2)


def power(case, runs, n=1000):
    world = effect_worlds()[case]
    tables, criterion = (
        [world.sample(n, seed).assign(run=seed) for seed in runs],
        sj.RestrictedMean(world.horizon),
    )
    # Where nobody is followed to the horizon, `evaluate` refuses. That counts as a miss.
    followed = [table for table in tables if table.time.max() >= world.horizon]
    ours = [evaluated(read(table), criterion, 0, False)[1].ranking.p_value < 0.05 for table in followed]
    words = f"rejections: sojourn {sum(ours)} of {len(ours)}"
    with unless_absent("grf"):
        z_scores = ask_grf("test", pd.concat(tables), world.horizon, N_TREES)
        halves, in_turn = (z_scores > ndtri(0.95)).sum(axis=0)
        words += f", grf on halves {halves}, grf in turn {in_turn}"
    return words


def agreement(case, runs):
    """Compare with grf on one evaluation's own scores; with `ties`, on coarse priorities too."""
    result = evaluated(*gaining_alike("clustered" if case == "weighted" else "many", 0), 0, True)[1]
    table, gaps = result.ranking.patients, []
    if case == "ties":
        table = table.assign(priority=table.priority.round(1))
    for target, (estimate, *curve) in zip(("autoc", "qini"), ask_grf("fit", table), strict=True):
        if case == "ties":
            factors = rank_weights(table.priority.to_numpy(), table.weight.to_numpy(), target)
            gaps.append(np.average(factors * table.gain, weights=table.weight) - estimate)
        else:
            ranking = result.ranking_of(target=target)
            gaps += [ranking.estimate - estimate, *(ranking.curve.estimate.iloc[::2] - curve)]
    return f"differs by at most {np.abs(gaps).max():.0e}"


STUDIES = {
    "alike": (alike, ["untidy", "one", "many", "same-gain", "clustered"]),
    "budget": (budget, ["none", "weak", "strong", "default"]),
    "smart": (smart, ["non-responders", "both"]),
    "power": (power, ["cui1", "cui2", "cui3", "cui4", "threshold", "receptor", "surgery", "protocol"]),
    "agreement": (agreement, ["plain", "weighted", "ties"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sj.SojournWarning)
    study, cases = STUDIES[arguments.study]
    for case in arguments.cases or cases:
        began = time.perf_counter()
        with unless_absent(case):
            words = study(case, range(arguments.runs))
            print(f"{case}, {arguments.runs} runs: {words} ({time.perf_counter() - began:.0f} s)", flush=True)
