"""Boosted trees for what a linear model of treatment or of censoring misses.

Both models set an observed count, 0 or 1, against an expected one. A quick forest first looks for a pattern
in the differences. Only if there is one are trees boosted on the ratio, by the Poisson loss, and the caller
keeps them as far as they predict held-out rows. Every seed is fixed, and none of this is saved in a regime.
"""

from dataclasses import dataclass
from functools import cache
from math import log
from typing import Any, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.parallel import backend
from sojourn.regimes.stage.sampling import Sampling
from sojourn.survival.forest.trainer import ForestTrainer

N_FOLDS = 5
#: Trees learn from at most this many rows, which bounds their cost.
MOST_ROWS = 20_000
#: With fewer rows than this that count 1, or that count 0, trees would find only noise.
LEAST_COUNT = 25
#: The forest's z-score beyond which boosting is tried. Chance passes it about one time in twenty.
LEAST_PATTERN = 2.0
#: The gain in held-out log likelihood for which boosting is kept.
LEAST_GAIN = 2.0
N_BINS = 64


def bounded_sample(rows: Ints, most: int = MOST_ROWS) -> Ints:
    """Return the rows, or a fixed random choice of them if they are too many."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def shows_pattern(
    features: Features, observed: Bools, expected: Floats, sampling: Sampling, n_looks: int = 1
) -> bool:
    """Return whether a forest predicts, out of bag, how observed counts differ from those expected.

    More evidence is needed if this is one of several looks, as at each of many arms.
    """
    rows = bounded_sample(np.arange(len(features)))
    features, observed, sampling = features[rows], observed[rows], sampling[rows]
    if min(observed.sum(), (~observed).sum()) < LEAST_COUNT or sampling.n_units < N_FOLDS:
        return False
    if not LinearTerms.fit(features).width:
        return False
    residual = observed - expected[rows]
    leaf = round(len(rows) ** 0.5 / 2)
    trainer = ForestTrainer(30, min_samples_leaf=leaf, max_samples=0.5, max_features=0.5, n_cuts=4)
    token = backend.set("sequential")  # it is too small to be worth sending to a cluster's workers
    try:
        forest = trainer.regression_forest(features, residual, sampling.weights, np.random.SeedSequence(0))
    finally:
        backend.reset(token)
    return sampling.z_score(forest.out_of_bag(features, None) * residual) > LEAST_PATTERN + log(n_looks) / 2


@dataclass(frozen=True)
class BoostedRatio:
    """Trees that give the log of the ratio of observed to expected counts.

    Attributes
    ----------
    terms : LinearTerms
    edges : ndarray of shape (n_terms, N_BINS - 1)
        Terms are binned here, since scikit-learn's weighted quantiles cost far more than its trees.
    trees : HistGradientBoostingRegressor
    """

    terms: LinearTerms
    edges: Floats
    trees: Any

    @classmethod
    def cross_fit(
        cls, features: Features, observed: Bools, expected: Floats, sampling: Sampling
    ) -> tuple[Self, Floats]:
        """Return trees for new rows, and each of these rows' log ratio from trees that did not see it."""
        terms = LinearTerms.fit(features)
        x = terms(features)
        edges = bin_edges(x, N_BINS)
        x = binned(x, edges).astype(np.float64)
        fold_of = sampling.folds(N_FOLDS, observed, np.random.default_rng(0))
        # A row that is censored at once was hardly exposed, and its ratio would have no bound.
        expected = np.maximum(expected, 0.01 * expected.mean())
        ratio, weights = observed / expected, sampling.weighted(expected)
        held_out = np.zeros(len(x))
        for fold in range(N_FOLDS):
            inside = fold_of == fold
            teaching, checking = (bounded_sample(np.flatnonzero(rows)) for rows in (~inside, inside))
            trees = _grow(x, ratio, weights, teaching, checking)
            held_out[inside] = _log_ratio(trees, x[inside])
        return cls(terms, edges, trees), held_out

    def __call__(self, features: Features) -> Floats:
        """Return each row's log ratio."""
        return _log_ratio(self.trees, binned(self.terms(features), self.edges).astype(np.float64))


def bin_edges(x: Floats, n_bins: int) -> Floats:
    """Return each term's quantiles, of shape (n_terms, n_bins - 1)."""
    ordered = np.sort(x[bounded_sample(np.arange(len(x)))], axis=0)
    return ordered[np.arange(1, n_bins) * len(ordered) // n_bins].T


def binned(x: Floats, edges: Floats) -> Ints:
    """Return the bin of each value."""
    # The margin keeps values that differ only by rounding in one bin.
    bins = [np.searchsorted(each + 1e-9, column) for each, column in zip(edges, x.T, strict=True)]
    return np.column_stack(bins)


def _grow(x: Floats, ratio: Floats, weights: Floats, teaching: Ints, checking: Ints) -> Any:
    """Add trees until they stop helping the checking rows. None if no teaching row counts."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    if not ratio[teaching].any():
        return None
    trees = HistGradientBoostingRegressor(
        loss="poisson",
        learning_rate=0.25,
        max_iter=100,
        max_leaf_nodes=4 if len(teaching) < 5_000 else 8,
        l2_regularization=10.0,
        early_stopping=True,
        n_iter_no_change=5,
        random_state=0,
    )
    with _thread_pools().limit(limits=1, user_api="openmp"):
        return trees.fit(
            x[teaching],
            ratio[teaching],
            sample_weight=weights[teaching],
            X_val=x[checking],
            y_val=ratio[checking],
            sample_weight_val=weights[checking],
        )


def _log_ratio(trees: Any, x: Floats) -> Floats:
    if trees is None or not len(x):
        return np.zeros(len(x))
    with _thread_pools().limit(limits=1, user_api="openmp"):
        return np.asarray(np.log(trees.predict(x)))


@cache
def _thread_pools() -> Any:
    """Find the thread pools once, after scikit-learn has loaded its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
