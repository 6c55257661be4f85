"""Makes a saved regime of each kind from simulated data: python -m tests.storage.kept.make

Run it once for each new format and keep the earlier folders: every later version must open them all.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np

import sojourn as sj
from sojourn.regimes.stage import screening, summaries
from sojourn.storage.regime_file import FORMAT_VERSION

MEAN = sj.RestrictedMean(8)
WORLD = sj.HazardWorld(lambda _, z, __: [-2 + side * np.sign(z.prod(axis=1)) for side in (-1, 1)], 2, 3)
#: No sum of a few products captures slanting stripes, so the default model keeps its correction.
STRIPES = sj.HazardWorld(
    lambda _, z, __: [-2 + side * np.sign(np.sin(2 * z.sum(axis=1))) for side in (-1, 1)], 2, 3
)


def sample(n, seed, world=WORLD):
    table = world.sample(n, seed).round(3)
    return table.assign(
        arm=np.array(["mild", "ströng"])[table["arm"]],
        age=(40.0 + table["id"] % 37).mask(table["id"] % 7 == 0),
        site=np.array(["north", "south", "east"])[table["id"] % 3],
    )


def trial(n, covariates=("z1", "z2", "age", "site"), world=WORLD, **outcome):
    outcome = outcome or {"time": "time", "event": "event"}
    return sj.Trajectories.from_long(
        sample(n, 0, world), id="id", stage="stage", arm="arm", covariates=list(covariates), **outcome
    )


def regimes():
    small = trial(200)
    default = sj.RegimeLearner(MEAN, random_state=0).fit(trial(4000, WORLD.covariates, STRIPES))
    assert any(stage.fit.correction is not None for stage in default.stages_)
    learners = {
        "forest": sj.RegimeLearner(
            sj.SurvivalAt(4, horizon=8), sj.SurvivalForest(5, n_times=10), random_state=0
        ),
        "cox": sj.RegimeLearner(MEAN, sj.CoxModel(), random_state=0),
        "censored_q_learning": sj.CensoredQLearning(MEAN, random_state=0),
        "backward_aft": sj.BackwardAFT(),
        "dwsurv": sj.DWSurv(),
        "rule_search": sj.SurvivalRuleSearch(MEAN, random_state=0, n_generations=3),
        "outcome_weighted": sj.OutcomeWeightedLearning(MEAN, random_state=0),
        "best_fixed": sj.BestFixedRegime(MEAN),
        "fixed": sj.FixedRegime(["mild", "ströng"], fallback="mild"),
        "forest_q_learning": sj.CensoredQLearning(MEAN, sj.RegressionForest(5), random_state=0),
        "gaussian_outcome_weighted": sj.OutcomeWeightedLearning(MEAN, random_state=0, kernel="gaussian"),
    }
    fitted = {name: learner.fit(small) for name, learner in learners.items()}
    barred = sample(300, 0).assign(arm=lambda table: table["arm"].mask(table["site"] == "east", "mild"))
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    with_gap = sj.Trajectories.from_long(barred, covariates=["z1", "age", "site"], **roles)
    return fitted | {
        "with_gap": sj.RegimeLearner(MEAN, random_state=0, modifiers=["z1"]).fit(with_gap),
        "screened": screened(small),
        "default": default,
        "q_learning": sj.QLearning().fit(trial(200, reward="time")),
        "tree": sj.explain(fitted["cox"], small, max_depth=2).tree,
    }


def screened(data):
    """Learn as from very many covariates, without a file of so many."""
    with patch.object(screening, "MOST_UNSCREENED", 1), patch.object(summaries, "LEAST_EVIDENCE", -np.inf):
        return sj.RegimeLearner(MEAN, random_state=0, modifiers=["z1"]).fit(data)


def learned_from_a_log():
    table = sample(300, 0).query("stage == 1")
    table = table.assign(
        entry=table["id"] / 10, follow_up=20.0, propensity=np.where(table["id"] % 2, 0.4, 0.6)
    )
    roles = {name: name for name in ("id", "arm", "time", "event", "entry", "follow_up", "propensity")}
    log = sj.Trajectories.from_long(table, covariates=["z1", "z2", "age", "site"], adaptive=True, **roles)
    return sj.RegimeLearner(MEAN, random_state=0).fit(log)


def keep(folder, fitted, patients):
    folder.mkdir()
    patients.to_csv(folder / "patients.csv", index=False)
    for name, regime in fitted.items():
        regime.save(folder / f"{name}.sojourn")
        advice = regime.recommend(folder / "patients.csv")
        advice.to_csv(folder / f"{name}.csv", index=False, float_format="%.8g")


def main():
    folder = Path(__file__).with_name(f"format_{FORMAT_VERSION}")
    keep(folder, regimes(), sample(12, 1))
    keep(folder / "log", {"default": learned_from_a_log()}, sample(12, 1).query("stage == 1"))


if __name__ == "__main__":
    main()
