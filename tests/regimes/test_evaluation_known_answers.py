"""The estimators against hand-solved cases, R, plain twins and simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import sojourn as sj
from benchmarks.evaluation_worlds import BEST_RULE, confounded, true_values, uneven_groups
from sojourn.data.stages import Ending
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.value.doubly_robust import Scorer, completed_outcomes, plan_losses
from sojourn.regimes.value.study import Study
from sojourn.regimes.value.weighted_kaplan_meier import WeightedKaplanMeier
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from tests.regimes.naive_evaluation import loss_from_each_knot, weighted_survival

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
SEED = np.random.SeedSequence


def one_arm(time, event):
    table = pd.DataFrame({"arm": 0, "time": time, "event": event, "x": 0.0})
    return sj.Trajectories.from_long(table, arm="arm", time="time", event="event", covariates=["x"])


def in_whole_numbers(data, per_unit):
    first, second = (replace(stage, length=np.ceil(stage.length * per_unit)) for stage in data.stages)
    return replace(data, stages=(first, replace(second, start=first.length[second.patients])))


def scores_without_folds(data, criterion, outcome_model):
    study, everyone = Study.of(data, criterion, outcome_model, "kaplan-meier"), np.ones(len(data), bool)
    (terms,) = Scorer(study, everyone, SEED(0)).terms([study.observed], everyone, study.measures)
    return (study.measures.ceiling - plan_losses(terms, None))[:, :2]


@pytest.mark.parametrize("outcome_model", ["arm", "forest"])
def test_without_covariates_the_score_is_kaplan_meier_with_greenwoods_error(outcome_model):
    time, event = [1, 2, 2, 3, 4, 4, 5, 6], [1, 1, 0, 1, 0, 1, 1, 0]
    scores = scores_without_folds(one_arm(time, event), sj.SurvivalAt(4, horizon=5.5), outcome_model)
    np.testing.assert_allclose(scores.mean(axis=0), [3.7875, 0.45], 1e-6)
    errors = [fit_kaplan_meier(time, event).restricted_mean(5.5)[1], 0.1882485060]
    np.testing.assert_allclose(scores.std(axis=0) / np.sqrt(8), errors, 1e-6)


def test_the_weighted_curve_and_its_error_match_r(shared):
    table = pd.read_csv(shared / "golden/dwsurv/one_stage.csv")
    data = sj.Trajectories.from_long(table, arm="a1", time="time1", event="event", covariates=["x1", "z1"])
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
        table[["x1", "z1"]], table.a1
    )
    ratio = table.a1.to_numpy() / model.predict_proba(table[["x1", "z1"]])[:, 1]
    estimate, influence = WeightedKaplanMeier.of([RiskSet.of(data, 0, 3)], [None]).influence([ratio], [3])
    assert estimate[0] == pytest.approx(0.5693598945, abs=1e-9)
    assert influence.std() / np.sqrt(len(table)) == pytest.approx(0.0383587931, abs=1e-9)


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_the_weighted_curve_and_its_influence_equal_a_plain_twin_and_its_derivative(whole_numbers):
    data = in_whole_numbers(confounded(40, 1), 3) if whole_numbers else confounded(40, 1)
    time, rng = 4 if whole_numbers else 1.5, np.random.default_rng(0)
    features = [data.features(k) for k in range(2)]
    models = [RiskSet.of(data, k, np.inf).fit_censoring("cox") for k in range(2)]
    ratios = [rng.random(len(stage)) * 2 for stage in data.stages]

    def uncensored(k, row, u):
        return models[k].survival(features[k][[row]], data.stages[k].arm[[row]], np.array([u]))[0]

    curve = WeightedKaplanMeier.of([RiskSet.of(data, k, time) for k in range(2)], models)
    (mean, survival), influence = curve.influence(ratios, [time], [sj.RestrictedMean(time)])
    assert survival == pytest.approx(weighted_survival(data.stages, ratios, uncensored, time, np.ones(40)))
    edges = np.concatenate([[0], curve.times, [time]])
    for patient in range(0, 40, 3):
        nudged = [ratios[0] * (1 + 1e-6 * (np.arange(40) == patient)), ratios[1]]
        moved = np.array([curve.survival(nudged, edges[:-1]) @ np.diff(edges), curve.survival(nudged, time)])
        np.testing.assert_allclose(influence[patient], 40 * (moved - [mean, survival]) / 1e-6, atol=1e-4)


def test_stages_of_length_zero_count_each_patient_once():
    table = pd.DataFrame(
        [
            (1, 1, 0, 1),
            (2, 1, 0, 0),
            (2, 2, 0, 1),
            (3, 1, 2, 0),
            (3, 2, 0, 1),
            (4, 1, 2, 1),
            (5, 1, 2, 0),
            (6, 1, 1, 0),
            (6, 2, 2, 1),
            (7, 1, 4, 0),
        ],
        columns=["id", "stage", "time", "event"],
    ).assign(arm=0, x=0.0)
    data = sj.Trajectories.from_long(
        table, id="id", stage="stage", arm="arm", time="time", event="event", covariates=["x"]
    )
    totals = table.groupby("id").sum()
    curve = WeightedKaplanMeier.of([RiskSet.of(data, k, 4) for k in range(2)], [None, None])
    found = curve.survival([np.ones(7), np.ones(3)], [0, 2, 3])
    np.testing.assert_allclose(found, fit_kaplan_meier(totals.time, totals.event).at([0, 2, 3]))


@pytest.mark.parametrize("outcome_model", ["cox", "forest"])
def test_the_kernels_equal_stepping_back_through_the_cells(outcome_model):
    data, rng = confounded(300, 2), np.random.default_rng(0)
    model = (
        Scorer(Study.of(data, sj.RestrictedMean(2), outcome_model), np.ones(300, bool), SEED(0))
        ._stages[0]
        .model
    )
    entrants, grid, row, arm = RiskSet.of(data, 0, 2), model.grid, 7, data.stages[0].arm[7]
    cell = entrants.last_cell(grid)
    rates = (
        rng.uniform(0.5, 2, len(model.movers)) if outcome_model == "forest" else np.ones(len(model.movers))
    )
    later = np.exp(-np.outer(rates, grid))
    inflow, passed = rng.normal(size=len(grid)), np.triu(np.ones((len(grid), len(grid))))
    if outcome_model == "cox":
        dying, moving = model.risks[arm, row, :, None] * model.hazards
        ends = -np.expm1(-dying - moving)
        after = 1 - np.interp(grid - np.append(0, (grid[1:] + grid[:-1]) / 2)[:, None], grid, later[0])
        dies = -np.expm1(-dying) * (1 + np.exp(-moving)) / 2
        loses = dies[:, None] * passed + (ends - dies)[:, None] * after
    else:
        weight, own = np.zeros(300), entrants.event[:, None] * passed[cell]
        ((_, forests),) = model.neighbours[arm].weights(np.array([row]))
        weight[model.neighbours[arm].members] = sum(each.toarray()[0] for each in forests)
        for mover, curve in zip(model.movers, later, strict=True):
            own[mover] = 1 - np.interp(grid - entrants.length[mover], grid, curve)
        cells = np.arange(len(grid))[:, None]
        shares = (cell == cells) * weight / np.maximum((cell >= cells) @ weight, 1e-300)[:, None]
        ends, loses = shares @ (entrants.event | entrants.moved), shares @ own
    expected = loss_from_each_knot(ends, loses)
    found = model.losses(np.array([row]), inflow[None], later[None].astype(np.float32), np.arange(2))[0, :, 0]
    np.testing.assert_allclose(found[arm], expected[0], atol=1e-5)
    np.testing.assert_allclose(found[-1], inflow @ expected[1:], atol=1e-4)


def test_without_censoring_the_completed_outcome_is_the_outcome():
    time = np.random.default_rng(0).exponential(size=50)
    np.testing.assert_allclose(
        completed_outcomes(one_arm(time, 1), sj.RestrictedMean(1)), np.minimum(time, 1), atol=1e-6
    )
    np.testing.assert_allclose(completed_outcomes(one_arm(time, 1), sj.SurvivalAt(1)), time > 1, atol=1e-6)


def test_the_simulated_population_has_its_stated_values():
    best = true_values(arms=lambda x, z: x > 0 if z is None else z, n=400_000)
    np.testing.assert_allclose(best, [1.381, 0.534], atol=0.003)


@pytest.fixture(scope="module")
def large():
    return confounded(20_000, 1)


def misses(data, **options):
    result = sj.evaluate(BEST_RULE, data, sj.SurvivalAt(1.5, horizon=2), folds=2, curve_steps=1, **options)
    truths = {"restricted mean": [1.381, 1.294, 1.265], "survival": [0.534, 0.473, 0.448]}
    tables = {measure: result.values(measure).loc[["learned", "observed", "always 1"]] for measure in truths}
    return np.array([(table.estimate - truths[measure]) / table.se for measure, table in tables.items()])


@pytest.mark.parametrize(
    "options",
    [
        {"outcome_model": "cox", "propensity_model": "constant"},
        {"outcome_model": "cox", "censoring": "kaplan-meier"},
        {"outcome_model": "arm"},
        {"propensity_model": "constant", "censoring": "kaplan-meier"},
        {"estimator": "weighted"},
    ],
    ids=str,
)
def test_either_the_weights_or_the_outcome_model_suffices(large, options):
    assert np.abs(misses(large, **options)).max() < 3


def test_with_all_models_wrong_every_estimate_misses_that_bound(large):
    wrong = {"outcome_model": "arm", "propensity_model": "constant", "censoring": "kaplan-meier"}
    assert np.abs(misses(large, **wrong)).min() > 3


def test_the_in_stage_form_survives_a_wrong_model_of_censoring_before_the_last_stage():
    # Conditioning on being alive, not on being in the stage, would be off by 0.010.
    scores = scores_without_folds(uneven_groups(200_000, 0), sj.SurvivalAt(1), "cox")
    assert scores[:, 1].mean() == pytest.approx(0.5561, abs=0.003)


@pytest.mark.parametrize("options", [{"outcome_model": "cox"}, {"estimator": "weighted"}], ids=str)
def test_whole_number_times_give_no_bias(options):
    complete = in_whole_numbers(confounded(30_000, 3, censoring=1e-12), 2)
    lost = np.random.default_rng(0).geometric(0.25, (2, len(complete)))
    first, second = complete.stages
    life = first.length.copy()
    life[second.patients] += second.length
    cut = [
        replace(
            stage,
            length=np.minimum(stage.length, at),
            ending=np.where(at < stage.length, Ending.CENSORED, stage.ending),
        )
        for stage, at in ((first, lost[0]), (second, lost[1][second.patients]))
    ]
    data = replace(complete, stages=(cut[0], cut[1][cut[0].ending[second.patients] == Ending.MOVED_ON]))
    result = sj.evaluate(
        sj.FixedRegime(0), data, sj.SurvivalAt(3, horizon=5), folds=2, curve_steps=1, most_fixed=0, **options
    )
    assert result.summary.estimate["observed"] == pytest.approx((life > 3).mean(), abs=0.005)
    assert result.values("restricted mean").estimate["observed"] == pytest.approx(
        np.minimum(life, 5).mean(), abs=0.015
    )
