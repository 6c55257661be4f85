"""The per-stage models of censoring and of treatment."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from sojourn.data.features import Covariate, Features
from sojourn.data.stages import Ending, Stage
from sojourn.regimes.stage.boxes import find_boxes
from sojourn.regimes.stage.censoring import CENSORING_KINDS
from sojourn.regimes.stage.propensity import chance_received, fit_propensity, held_out_propensity
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.stage.sampling import Sampling


def numbers(x):
    return Features(x, tuple(Covariate(f"x{i}") for i in range(x.shape[1])))


def fit_censoring(features, stage, horizon, kind="cox"):
    return RiskSet(stage, features, horizon).fit_censoring(kind)


def stage_of(length, ending, arm=None, start=0.0, n_arms=2):
    n = len(length)
    arm = np.zeros(n, int) if arm is None else arm
    length, ending, is_open = np.array(length, float), np.array(ending, int), np.ones((n, n_arms), bool)
    return Stage(np.arange(n), np.empty((n, 0)), arm, np.full(n, start), length, ending, is_open)


def dependent_censoring(n, n_columns=1, seed=0):
    rng = np.random.default_rng(seed)
    x, arm = rng.uniform(-1, 1, (n, n_columns)), rng.integers(2, size=n)
    rate = np.exp(-1 + x[:, 0] + 0.5 * arm)
    event, lost = rng.exponential(size=n), rng.exponential(1 / rate)
    return numbers(x), stage_of(np.minimum(event, lost), event < lost, arm), rate


def test_events_and_stage_changes_precede_censoring_at_a_tie():
    stage = stage_of([1, 2, 2, 3, 4, 4, 5, 6], [1, 2, 0, 1, 0, 1, 1, 0])
    nothing = numbers(np.empty((8, 0)))
    model = fit_censoring(nothing, stage, 5.5, "kaplan-meier")
    weights = 1 / model.survival(nothing, stage.arm, stage.length)
    np.testing.assert_allclose(weights, [1, 1, 1, 1.2, 1.2, 1.2, 1.8, 1.8])
    np.testing.assert_allclose(model.survival(nothing, stage.arm, np.array([[2.0]]), left=False), 5 / 6)


@pytest.mark.parametrize("kind", CENSORING_KINDS)
def test_reaching_the_horizon_up_to_rounding_is_not_censoring(kind):
    stage = stage_of([0.1, 0.05, 0.4], [Ending.CENSORED, Ending.EVENT, Ending.CENSORED], start=0.7)
    assert stage.start[0] + stage.length[0] < 0.8
    features = numbers(np.arange(3.0)[:, None])
    assert (
        fit_censoring(features, stage, 0.8, kind).survival(features, stage.arm, np.ones((1, 2))) == 1
    ).all()


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_the_cox_model_recovers_censoring_that_depends_on_history_and_arm(whole_numbers):
    features, stage, rate = dependent_censoring(20_000)
    if whole_numbers:
        rng = np.random.default_rng(1)
        event, lost = np.ceil(rng.exponential(3, len(rate))), np.ceil(rng.exponential(1 / rate))
        stage = stage_of(np.minimum(event, lost), event <= lost, stage.arm)
    found = fit_censoring(features, stage, 5).survival(features, stage.arm, np.array([[1.0, 2]]), left=False)
    assert np.abs(found - np.exp(-np.outer(rate, [1, 2]))).mean() < 0.012


@pytest.mark.parametrize("kind", CENSORING_KINDS)
def test_the_unit_of_time_does_not_matter(kind):
    features, stage, _ = dependent_censoring(200)
    in_days = replace(stage, length=stage.length * 365.25)
    np.testing.assert_allclose(
        fit_censoring(features, stage, 2, kind).survival(features, stage.arm, stage.length),
        fit_censoring(features, in_days, 730.5, kind).survival(features, stage.arm, in_days.length),
    )


def test_the_forest_follows_dependent_censoring_and_steps_exactly_at_whole_numbers():
    features, stage, rate = dependent_censoring(4000)
    rng = np.random.default_rng(1)
    event, lost = np.ceil(rng.exponential(3, len(rate))), np.ceil(rng.exponential(1 / rate))
    model = fit_censoring(features, stage_of(np.minimum(event, lost), event <= lost, stage.arm), 5, "forest")
    before = model.survival(features, stage.arm, np.array([[1.0, 2, 3]]))
    assert (before[:, 0] == 1).all()
    assert np.abs(before[:, 1:] - np.exp(-np.outer(rate, [1, 2]))).mean() < 0.05


def test_two_censorings_that_a_covariate_separates_give_mild_weights():
    features, stage, _ = dependent_censoring(60, n_columns=15)
    stage = replace(stage, ending=(np.argsort(np.argsort(features.values[:, 0])) >= 2).astype(int))
    outliers = numbers(features.values * 100)
    model = fit_censoring(features, stage, 10)
    assert model.survival(outliers, stage.arm, np.full(60, np.median(stage.length))).min() > 0.8


def test_propensities_recover_a_multinomial_model_over_the_open_arms():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 2))
    is_open = rng.random((len(x), 3)) < [1, 0.7, 0.7]
    truth = softmax(np.where(is_open, x @ [[0, 1, -0.5], [0, 0, 1]] + [0, 0.3, -0.3], -np.inf), axis=1)
    arm = (rng.random((len(x), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    stage = replace(stage_of(np.ones(len(x)), np.ones(len(x)), arm), open_arms=is_open)
    found = fit_propensity(numbers(x), stage)
    assert np.abs(found - truth).max() < 0.03
    assert (found[~is_open] == 0).all()
    assert (found[is_open.sum(axis=1) == 1, 0] == 1).all()


def test_in_small_randomised_trials_many_covariates_add_little_noise_to_the_propensities():
    spreads = []
    for seed in range(20):
        features, stage, _ = dependent_censoring(120, n_columns=8, seed=seed)
        spreads.append(fit_propensity(features, stage)[:, 0].std())
    assert np.mean(spreads) < np.sqrt(8 / 120 / 4) / 2  # half that of an unpenalised fit


def test_separated_arms_and_an_arm_nobody_got_keep_finite_odds():
    x = np.linspace(-1, 1, 60)[:, None]
    stage = stage_of(np.ones(60), np.ones(60), (x[:, 0] > 0).astype(int), n_arms=3)
    found = fit_propensity(numbers(x), stage)
    assert found.min() > 0
    assert found[:, 2].max() < 0.01
    assert found[0, 0] > 0.95


def test_known_propensities_replace_the_model():
    features, stage, _ = dependent_censoring(50)
    known = replace(stage, propensity=expit(10 * features.values[:, 0]))
    chance, floored = chance_received(features, known)
    assert (chance == known.propensity).all() and chance.min() < 0.001 and not floored.any()


def test_the_risk_set_cuts_a_stage_at_the_horizon():
    ending = [Ending.EVENT] * 3 + [Ending.MOVED_ON] * 3 + [Ending.CENSORED] * 3
    entrants = RiskSet(stage_of([1, 3, 4] * 3, ending, start=2.0), numbers(np.empty((9, 0))), 5)
    assert entrants.length.tolist() == [1, 3, 3] * 3
    marked = entrants.event, entrants.moved, entrants.moved_in_time, entrants.censored
    assert [np.flatnonzero(rows).tolist() for rows in marked] == [[0, 1], [3, 4], [3], [6]]
    # One of the seven who outlast the other endings at time 1 is lost then.
    assert entrants.weights("kaplan-meier") == pytest.approx([1, 7 / 6, 7 / 6] * 2 + [0, 7 / 6, 7 / 6])


def by_thresholds(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 5))
    return rng, numbers(x), 2.0 * (np.abs(x[:, 0]) > 1) + 1.5 * ((x[:, 1] > 0) & (x[:, 2] > 0)) - 1


def test_the_flexible_propensity_sees_thresholds_among_the_open_arms():
    rng, features, score = by_thresholds(3000)
    is_open = rng.random((len(score), 3)) < [1, 1, 0.6]
    truth = softmax(np.where(is_open, np.outer(score, [0, 1, -0.5]), -np.inf), axis=1)
    arm = (rng.random((len(score), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    entrants = RiskSet(
        replace(stage_of(np.ones(len(arm)), np.ones(len(arm)), arm), open_arms=is_open), features, 2
    )
    flexible, logistic = (held_out_propensity(entrants, kind) for kind in ("flexible", "logistic"))
    assert np.abs(flexible - truth).mean() < np.abs(logistic - truth).mean() / 2.5
    assert (flexible[~is_open] == 0).all()
    np.testing.assert_allclose(flexible.sum(axis=1), 1)


def test_the_flexible_censoring_model_sees_thresholds():
    rng, features, score = by_thresholds(3000)
    rate = 0.3 * np.exp(0.8 * score)
    event, lost = rng.exponential(2, len(rate)), rng.exponential(1 / rate)
    stage, at = stage_of(np.minimum(event, lost), event < lost), np.full(len(rate), 1.5)
    flexible, cox = (
        np.abs(fit_censoring(features, stage, 3, kind).survival(features, stage.arm, at) - np.exp(-rate * at))
        for kind in ("flexible", "cox")
    )
    assert flexible.mean() < cox.mean() / 2.5


def test_a_protocols_boxes_are_found_and_none_in_a_randomised_trial():
    rng, features, score = by_thresholds(3000)
    x, even, sampling = features.values, np.full(3000, 0.5), Sampling.simple(3000)
    boxes = find_boxes(x, rng.random(3000) < expit(score), even, sampling)
    agreement = [
        np.mean(truth == boxes.T, axis=1) for truth in (np.abs(x[:, 0]) > 1, x[:, 1:3].min(axis=1) > 0)
    ]
    assert boxes.shape[1] == 2 and (np.abs(np.array(agreement) - 0.5).max(axis=1) > 0.48).all()
    assert find_boxes(x, rng.random(3000) < 0.5, even, sampling).shape == (3000, 0)


def test_trees_follow_a_propensity_that_is_neither_straight_nor_a_box():
    rng, features, _ = by_thresholds(4000)
    truth = expit(1.5 * features.values[:, 0] * features.values[:, 1] + np.sin(3 * features.values[:, 2]))
    stage = stage_of(np.ones(4000), np.ones(4000), (rng.random(4000) < truth) * 1)
    assert (held_out_propensity(RiskSet(stage, features, 2))[:, 1] - truth).std() < 0.5 * truth.std()


def test_each_arm_may_have_its_own_causes_of_censoring():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(400, 1)), rng.integers(2, size=400)
    rate = 0.5 * np.exp(x[:, 0] * (2 * arm - 1))
    event, lost = rng.exponential(size=400), rng.exponential(1 / rate)
    model = fit_censoring(numbers(x), stage_of(np.minimum(event, lost), event < lost, arm), 3, "flexible")
    assert np.abs(model.survival(numbers(x), arm, np.ones(400)) - np.exp(-rate)).mean() < 0.05


def test_no_trees_are_kept_where_the_simple_models_are_right():
    features, stage, _ = dependent_censoring(1000, n_columns=5)
    entrants = RiskSet(stage, features, 3)
    assert entrants.fit_censoring().trees is None
    assert (held_out_propensity(entrants) == held_out_propensity(entrants, "logistic")).all()


def test_covariates_of_randomised_clusters_do_not_give_their_arms_away():
    cluster, received = np.arange(1000) % 20, []
    stage = stage_of(np.ones(1000), np.ones(1000), cluster % 2)
    for seed in range(5):
        features = numbers(np.random.default_rng(seed).normal(size=(20, 3))[cluster])
        chances = held_out_propensity(RiskSet(stage, features, 2, Sampling(np.ones(1000), cluster)))
        received.append(chances[np.arange(1000), stage.arm].mean())
    assert np.mean(received) == pytest.approx(0.5, abs=0.08)
    ignoring_clusters = held_out_propensity(RiskSet(stage, features, 2))
    assert ignoring_clusters[np.arange(1000), stage.arm].mean() > 0.9


@pytest.mark.parametrize("kind", ["cox", "kaplan-meier"])
def test_weights_undo_a_sample_that_favours_one_arm_and_the_censored(kind):
    features, stage, _ = dependent_censoring(20_000)
    kept = np.where(
        (stage.ending == Ending.CENSORED) | (stage.arm == 1) & (features.values[:, 0] > 0), 1, 0.3
    )
    rows = np.random.default_rng(3).random(len(kept)) < kept
    whole = RiskSet(stage, features, 3)
    sample = replace(whole[rows], sampling=Sampling(1 / kept[rows]))
    found, truth = (
        each.fit_censoring(kind).survival(features, stage.arm, np.ones(len(kept))) for each in (sample, whole)
    )
    assert np.abs(found - truth).max() < 0.02
    assert np.abs(held_out_propensity(sample) - 0.5).mean() < 0.02
