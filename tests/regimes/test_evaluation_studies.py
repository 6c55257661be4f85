"""`evaluate` with competing events, sampling weights, delayed entry, clusters and monthly decisions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from benchmarks.evaluation_studies import truths
from benchmarks.study_worlds import WORLDS
from sojourn.regimes.value.doubly_robust import Scorer, plan_losses
from sojourn.regimes.value.study import Study
from tests.regimes.test_evaluate import MEAN, QUICK, read, trial

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
CAUSES = {"event_value": "relapse", "competing_values": "death"}


def relapse_or_death(n=2000):
    """The new arm halves the hazard of relapse, and multiplies that of death."""
    rng, table = np.random.default_rng(0), trial(n)
    new = table.arm.to_numpy() == "new"
    times = rng.exponential([np.full(n, 8), np.where(new, 4, 2), np.where(new, 1.25, 20)])
    return table.assign(
        time=times.min(axis=0), event=np.take(["censored", "relapse", "death"], times.argmin(axis=0))
    )


@pytest.mark.parametrize("outcome_model", ["arm", "forest"])
def test_without_covariates_each_causes_score_is_aalen_and_johansens(outcome_model):
    events = ["relapse", "death", "censored", "relapse", "death", "censored", "relapse", "censored"]
    table = pd.DataFrame({"time": [1, 2, 2, 3, 4, 4, 5, 6], "event": events, "arm": 0, "x": 0.0})
    study = Study.of(read(table, **CAUSES), sj.SurvivalAt(5), outcome_model, "kaplan-meier")
    everyone = np.ones(8, bool)
    (terms,) = Scorer(study, everyone, np.random.SeedSequence(0)).terms(
        [study.observed], everyone, study.measures
    )
    found = study.measures.values(plan_losses(terms, None)).mean(axis=0)
    # Relapse takes 1/8 at 1, 0.15 at 3 and 0.225 at 5; death takes 1/8 at 2 and 0.15 at 4.
    assert found[:6] == pytest.approx([5 - 0.8 - 0.525, 0.225, 0.8, 0.5, 0.525, 0.275], abs=1e-6)


@pytest.mark.parametrize("estimator", ["doubly-robust", "weighted"])
@pytest.mark.parametrize(
    ("better", "count", "best", "survival"),
    [
        ("longer", None, "old", np.exp(-2.1)),
        ("longer", "event", "new", 1 - (1 - np.exp(-2.1)) / 4.2),
        ("shorter", None, "old", 1 - (1 - np.exp(-2.1)) / 4.2),
        ("shorter", "any", "new", np.exp(-2.1)),
    ],
)
def test_a_competing_event_counts_as_asked_and_every_cause_is_shown(better, count, best, survival, estimator):
    data, goal = read(relapse_or_death(), better=better, **CAUSES), sj.SurvivalAt(2, count=count)
    result = sj.evaluate(sj.FixedRegime("new"), data, goal, estimator=estimator, **QUICK)
    assert set(result.best_fixed) == {best} and sj.BestFixedRegime(goal).fit(data).arms_ == (best,)
    assert result.summary.estimate["learned"] == pytest.approx(survival, abs=0.03)
    assert result.curves.estimate["learned", 2] == pytest.approx(survival, abs=0.03)
    incidence = result.causes.estimate["incidence of death"][["always new", "always old"]]
    assert incidence.tolist() == pytest.approx(
        [(1 - np.exp(-2.1)) / 1.3125, (1 - np.exp(-1.1)) / 11], abs=0.03
    )
    assert "incidence of death by 2 +0.6" in result.verdict
    assert "time lost to the event by 2" in set(result.to_frame().measure)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("competing-longer", {}),
        ("competing-shorter", {"outcome_model": "cox"}),
        ("competing-shorter", {"estimator": "weighted"}),
        ("late-entry", {}),
        ("weights", {"outcome_model": "cox"}),
        ("weights", {"estimator": "weighted"}),
        ("monthly", {"outcome_model": "cox"}),
    ],
    ids=str,
)
def test_two_stage_and_monthly_values_match_the_truth(name, options):
    world = WORLDS[name]
    options |= {"folds": 2, "curve_steps": 1, "most_fixed": 0}
    result, truth = (
        sj.evaluate(world.rule, world.sample(6000, 1), world.criterion, **options),
        truths(world, 100_000),
    )
    for measure in ("restricted mean", "survival", *result.incidences):
        table = result.values(measure).loc[["learned", "observed"]]
        misses = table.estimate - truth[measure][["value", "observed"]].to_numpy()
        assert (misses.abs() < 3 * table.se).all()
        assert (table.se < 0.025 * result.scales[result.measures.index(measure)].ceiling).all()


def test_the_unit_of_the_weights_does_not_matter():
    data = WORLDS["weights"].sample(600, 0)
    one, other = (
        sj.evaluate(sj.FixedRegime(1), each, MEAN).summary
        for each in (data, replace(data, weights=1000 * data.weights))
    )
    np.testing.assert_allclose(one, other, 1e-4)


def test_late_entry_gives_the_value_and_error_of_the_delayed_entry_curve():
    rng = np.random.default_rng(0)
    table = (
        trial(4000)
        .assign(x=0.0, arm="old", entry=np.maximum(rng.uniform(-0.3, 2, 4000), 0))
        .query("entry < time")
    )
    found = sj.evaluate(sj.FixedRegime("old"), read(table, at_risk_from="entry"), sj.SurvivalAt(1), **QUICK)
    at_risk = np.array(
        [
            ((table.entry < time) & (time <= table.time)).sum()
            for time in table.query("event and time <= 1").time
        ]
    )
    survival = np.prod(1 - 1 / at_risk)
    greenwood = survival * np.sqrt(np.sum(1 / at_risk / (at_risk - 1)))
    assert found.summary.estimate["observed"] == pytest.approx(survival, abs=greenwood / 5)
    assert found.summary.se["observed"] == pytest.approx(greenwood, rel=0.04)


def test_clusters_stay_in_one_fold_and_give_the_interval_of_their_means():
    table = trial(800).assign(centre=np.arange(800) % 20, event=True)
    table["time"] *= np.exp(np.random.default_rng(0).normal(0, 0.7, 20))[table.centre]
    result = sj.evaluate(sj.FixedRegime("new"), read(table, clustered_by="centre"), MEAN, **QUICK)
    assert (pd.Series(result.folds).groupby(table.centre).nunique() == 1).all()
    row, means = result.summary.loc["observed"], table.time.clip(upper=2).groupby(table.centre).mean()
    assert (row.estimate, row.se) == pytest.approx((means.mean(), means.sem()), rel=1e-5)
    assert 2.05 < (row.upper - row.lower) / 2 / row.se < 2.3
    with pytest.raises(sj.InputError, match="4 clusters are too few for 5 folds"):
        sj.evaluate(sj.FixedRegime("new"), read(table[table.centre < 4], clustered_by="centre"), MEAN)


def test_an_arm_that_two_clusters_had_has_no_value():
    table = trial().assign(centre=np.arange(600) % 10, arm=lambda t: np.where(t.centre < 2, "new", "old"))
    result = sj.evaluate(sj.FixedRegime("old"), read(table, clustered_by="centre"), MEAN, **QUICK)
    assert result.unsupported == {"always new": "only 2 clusters followed the regime"}


def test_a_log_is_scored_with_its_clusters_weights_and_competing_events():
    table = relapse_or_death(3000).assign(
        entry=np.arange(3000), limit=100, p=0.5, home=np.arange(3000) % 1000
    )
    chance = np.where(table.event == "death", 0.5, 1)
    table = table.assign(weight=1 / chance)[np.random.default_rng(1).random(3000) < chance]
    log = {"entry": "entry", "follow_up": "limit", "propensity": "p", "adaptive": True}
    data = read(table, weights="weight", clustered_by="home", **log, **CAUSES)
    result = sj.evaluate(sj.FixedRegime("new"), data, sj.SurvivalAt(2), **QUICK)
    assert result.causes.estimate["incidence of death", "learned"] == pytest.approx(0.669, abs=0.04)
    n_homes = table.home.nunique()
    assert len(result.estimates["learned"].influence) == n_homes - np.ceil(n_homes / 6)


def test_starting_within_a_month_carries_no_immortal_time():
    """Treatment does nothing, so those who start live longer only for having lived to start."""
    rng, n = np.random.default_rng(0), 3000
    life, start = rng.exponential(90, n), rng.exponential(60, n)
    table = pd.DataFrame(
        {"x": rng.random(n), "time": life, "event": 1, "start": np.where(start < life, start, np.nan)}
    )
    data = sj.Trajectories.from_long(
        table, time="time", event="event", treated_at="start", every=30, decisions=5, covariates=["x"]
    )
    result = sj.evaluate(sj.Rule(lambda history: "start"), data, sj.SurvivalAt(150), folds=2, **QUICK)
    assert len(result.fixed) == 6 and "wait up to stage 2 then start" in result.fixed
    assert ((result.summary.estimate - np.exp(-150 / 90)).abs() < 3 * result.summary.se).all()
    assert result.summary.se["learned"] < 0.015
