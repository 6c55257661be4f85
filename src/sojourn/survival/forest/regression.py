"""The same trees as a regression forest, whose leaves hold weighted means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.survival.forest.estimator import SurvivalForest
from sojourn.survival.forest.nodes import LEFT, START, STOP
from sojourn.survival.forest.scores import GIVEN, survival_target
from sojourn.survival.forest.trees import Trees
from sojourn.survival.outcome_curves import OutcomeCurves


@dataclass(frozen=True)
class MeanForest:
    """Trees with, for each leaf, the mean of weight times outcome (less `centre`) and the mean weight."""

    trees: Trees
    means: Floats
    centre: float

    @classmethod
    def grow(
        cls,
        settings: SurvivalForest,
        features: Features,
        outcome: Floats,
        weights: Floats,
        seed: np.random.SeedSequence,
        n_jobs: int | None,
    ) -> Self:
        """Grow the trees and fill their leaves. Splits count the rows alike; weights act on the means."""
        centre, ones = float(outcome.mean()), np.ones(len(outcome))
        steps = OutcomeCurves.from_times(np.array([0.0, 1.0]), ones, ones > 0)
        scores = ((outcome - centre) / (outcome.std() or 1)).astype(np.float32)
        trees = settings.grow_trees(
            features, survival_target(steps, GIVEN)._replace(given=scores), seed, n_jobs
        )
        masses = np.stack([weights * (outcome - centre), weights])
        means = np.zeros((2, len(trees.nodes)), np.float32)
        for root, nodes, sample in zip(
            trees.roots, np.split(trees.nodes, trees.roots[1:]), trees.samples, strict=True
        ):
            leaves = np.flatnonzero(nodes[:, LEFT] == 0)
            leaves = leaves[np.argsort(nodes[leaves, START])]
            start, stop = nodes[leaves, START], nodes[leaves, STOP]
            means[:, root + leaves] = np.add.reduceat(masses.take(sample, axis=1), start, axis=1) / (
                stop - start
            )
        return cls(trees, means, centre)

    def without_rows(self) -> Self:
        """Forget which rows each tree drew, which only `out_of_bag` needs."""
        nodes = self.trees.nodes.copy()
        nodes[:, START], nodes[:, STOP] = 0, 1
        samples = np.zeros_like(self.trees.samples[:, :1])
        return replace(self, trees=replace(self.trees, nodes=nodes, samples=samples, n_training=1))

    def predict(self, features: Features, n_jobs: int | None) -> Floats:
        """Return the weighted mean outcome of each row's neighbours."""
        return np.concatenate(
            self.trees.by_chunk(lambda leaves, _: self._mean(leaves, True), features, None, n_jobs)
        )

    def out_of_bag(self, features: Features, n_jobs: int | None) -> Floats:
        """Predict each training row from the trees that did not draw it."""
        unseen = np.ones((len(self.trees.roots), len(features)), bool)
        for marks, sample in zip(unseen, self.trees.samples, strict=True):
            marks[sample] = False

        def predict(leaves: Ints, own: Ints) -> Floats:
            return self._mean(leaves, unseen[:, own[0] : own[-1] + 1])

        return np.concatenate(self.trees.by_chunk(predict, features, np.arange(len(features)), n_jobs))

    def _mean(self, leaves: Ints, counted: Bools | bool) -> Floats:
        gain, weight = ((each.take(leaves) * counted).sum(axis=0, dtype=np.float64) for each in self.means)
        return np.asarray(self.centre + gain / (weight + 1e-300))
