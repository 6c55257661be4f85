import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sojourn import SurvivalForest
from sojourn.data.features import Covariate, Features
from sojourn.survival.forest.bins import Bins
from sojourn.survival.forest.nodes import FEATURE, LEFT, START, STOP
from sojourn.survival.forest.targets import LOG_RANK, MEAN, score_rows, score_space, survival_target
from sojourn.survival.grid import integrate, make_grid
from sojourn.survival.logrank import logrank
from sojourn.survival.outcome_curves import OutcomeCurves, continued
from tests.survival import naive_forest as naive

COLUMNS = (Covariate("a"), Covariate("b"), Covariate("c", tuple("vwxyz")))


def problem(seed, n=200):
    """Numbers and a category with missing values; events, censorings and whole curves."""
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.standard_normal((n, 2)), rng.integers(5, size=n)])
    rate = np.exp(values[:, 0] / 2 + values[:, 2] % 2)
    values[rng.random((n, 3)) < 0.1] = np.nan
    time, event = rng.exponential(1 / rate), rng.random(n) < 0.8
    grid, rows = make_grid(2, 30, "uniform", time[event]), np.arange(0, n, 3)
    later = np.exp(-rate[rows, None] * np.maximum(grid - time[rows, None], 0))
    curves = continued(grid, later, np.exp(-grid / 5) + 0 * later, np.full(len(rows), 2.0))
    return Features(values, COLUMNS), OutcomeCurves.from_times(grid, time, event).with_curves(rows, curves)


def scores_of(outcomes, rule, rows=None):
    rows = np.arange(len(outcomes)) if rows is None else rows
    target, scores = survival_target(outcomes, rule), np.empty(len(rows), np.float32)
    score_rows(target, rows.astype(np.uint32), score_space(target, len(rows)), scores)
    return scores


def grow(features, outcomes, **settings):
    return (
        SurvivalForest(**settings)
        .trainer(None)
        .survival_forest(features, outcomes, np.random.SeedSequence(0))
    )


def test_codes_are_the_rank_of_each_value_among_the_edges():
    values = np.random.default_rng(0).standard_normal((3000, 1))
    values[::7] = np.nan
    bins = Bins.fit(Features(values, COLUMNS[:1]))
    expected = np.where(np.isnan(values[:, 0]), 0, 1 + np.searchsorted(bins.edges[0], values[:, 0]))
    assert_array_equal(bins.codes(values)[0], expected)


def test_scores_of_steps_sum_to_the_ordinary_log_rank_numerator_in_any_node():
    rng = np.random.default_rng(0)
    time, event = rng.integers(1, 13, 300).astype(float), rng.random(300) < 0.7
    outcomes = OutcomeCurves.from_times(make_grid(12, 100, "uniform", time[event]), time, event)
    node, left = np.flatnonzero(rng.random(300) < 0.5), rng.random(300) < 0.4
    exact = logrank(time[node], event[node], left[node].astype(int))
    total = scores_of(outcomes, LOG_RANK, node)[left[node]].sum()
    assert total == pytest.approx(exact.observed[1] - exact.expected[1], abs=1e-4)
    dense = outcomes[node].dense()
    assert naive.log_rank_statistic(*dense, left[node]) == pytest.approx(exact.statistic, rel=1e-4)


def test_mean_scores_of_uncensored_steps_are_the_distances_from_the_mean():
    time = np.random.default_rng(1).integers(1, 11, 200).astype(float)
    outcomes = OutcomeCurves.from_times(make_grid(10, 100, "uniform", time), time, np.ones(200, bool))
    assert_allclose(-10 * scores_of(outcomes, MEAN), time - time.mean(), atol=1e-3)


def test_fast_scores_track_the_exact_statistics_on_curves():
    features, outcomes = problem(2, 600)
    (at_risk, events), grid = outcomes.dense(), outcomes.grid
    sides = [features.values[:, column] <= cut for column in (0, 1, 2) for cut in np.linspace(0, 1.2, 9)]

    def mean(side):
        return integrate(grid, naive.kaplan_meier(at_risk, events, side * 1.0)[None], grid[-1:])[0]

    fast = [scores_of(outcomes, LOG_RANK)[side].sum() for side in sides]
    assert_allclose(
        fast, [naive.observed_minus_expected(at_risk, events, side) for side in sides], atol=2, rtol=0.1
    )
    gains = [naive.gain(scores_of(outcomes, LOG_RANK), side) for side in sides]
    assert (
        np.corrcoef(gains, [naive.log_rank_statistic(at_risk, events, side) for side in sides])[0, 1] > 0.97
    )
    influence = -2 * scores_of(outcomes, MEAN)
    fast = [influence[side].mean() - influence[~side].mean() for side in sides]
    assert_allclose(fast, [mean(side) - mean(~side) for side in sides], atol=0.04)


@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_cut_is_that_of_an_exhaustive_search(column, seed):
    features, outcomes = problem(seed)
    alone = Features(features.values[:, [column]], COLUMNS[column : column + 1])
    settings = {"max_samples": 1.0, "min_samples_leaf": 8, "n_cuts": 512, "min_events_leaf": 0}
    trees = grow(alone, outcomes, n_estimators=1, **settings).trees
    left, scores = np.zeros(200, bool), scores_of(outcomes, LOG_RANK)
    left[trees.samples[0, : trees.nodes[1, STOP]]] = True
    expected = naive.best_gain(alone.values[:, 0], column == 2, scores, 8)
    assert naive.gain(scores, left) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"splitter": "random", "bootstrap": True}, {"splitter": "uniform"}])
def test_weights_and_curves_match_their_plain_twins(settings):
    (features, outcomes), new = problem(5), problem(6, 20)[0]
    forest = grow(features, outcomes, n_estimators=30, **settings)
    for rows, own in ((new, np.full(20, -1)), (features[:20], np.arange(20))):
        weights = np.array(
            [naive.neighbour_weights(forest.trees, *pair) for pair in zip(rows.values, own, strict=True)]
        )
        assert_allclose(forest.trees.neighbour_weights(rows, own).toarray(), weights, atol=1e-6)
        expected = [naive.kaplan_meier(*outcomes.dense(), row) for row in weights]
        assert_allclose(forest.curves(rows, own), expected, atol=1e-5)


@pytest.mark.parametrize("splitter", ["best", "random", "uniform"])
def test_every_child_keeps_its_least_rows_events_and_share(splitter):
    features, outcomes = problem(7, 400)
    settings = {"min_samples_leaf": 6, "min_events_leaf": 4, "min_child_share": 0.3, "splitter": splitter}
    trees = grow(features, outcomes, n_estimators=1, **settings).trees
    sizes = trees.nodes[:, STOP] - trees.nodes[:, START]
    assert len(trees.nodes) > 20
    for parent in np.flatnonzero(trees.nodes[:, LEFT]):
        for child in trees.nodes[parent, LEFT] + np.arange(2):
            assert sizes[child] >= max(6, 0.3 * sizes[parent])
            rows = trees.samples[0, trees.nodes[child, START] : trees.nodes[child, STOP]]
            assert outcomes.masses.events[rows].sum() > 3.99


@pytest.mark.parametrize("bootstrap", [False, True])
def test_samples_draw_every_row_equally_often(bootstrap):
    features, outcomes = problem(8, 30)
    samples = grow(features, outcomes, n_estimators=4000, max_samples=12, bootstrap=bootstrap).trees.samples
    assert_allclose(np.bincount(samples.ravel()) / 4000, 0.4, atol=0.04)
    assert any(len(set(sample)) < 12 for sample in samples) == bootstrap


def test_random_splits_ignore_the_outcome_and_stratified_splits_change_the_covariate():
    features, outcomes = problem(9, 600)

    def root_and_child(**settings):
        trees = grow(
            features, outcomes, n_estimators=300, max_features=None, **{"stratified_split": 0} | settings
        ).trees
        child = trees.nodes[trees.roots + 1]
        return trees.nodes[trees.roots, FEATURE], np.where(child[:, LEFT], child[:, FEATURE], -1)

    assert np.mean(root_and_child(random_split=0)[0] == 1) < 0.05
    assert np.mean(root_and_child(random_split=1)[0] == 1) == pytest.approx(1 / 3, abs=0.1)
    assert np.equal(*root_and_child(random_split=1)).mean() > 0.15
    assert np.equal(*root_and_child(random_split=1, stratified_split=1)).mean() < 0.02
