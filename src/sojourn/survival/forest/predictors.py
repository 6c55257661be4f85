"""What grown trees predict: the survival curve of a row's neighbours, or their weighted mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.kernels import kernel_array
from sojourn.survival.forest.neighbours import neighbour_curves
from sojourn.survival.forest.nodes import LEFT, START, STOP
from sojourn.survival.forest.trees import Trees
from sojourn.survival.outcome_curves import OutcomeCurves

#: A leaf with more rows than this is estimated once for all the rows that fall in it.
CROWDED_LEAF = 500


@dataclass(frozen=True)
class CurveForest:
    """Trees together with the outcomes of the rows in their leaves."""

    trees: Trees
    outcomes: OutcomeCurves

    def __post_init__(self) -> None:
        if len(self.outcomes) != self.trees.n_training:
            raise ValueError("the trees and the outcomes have different rows")

    def curves(self, features: Features, own: Ints | None = None, n_jobs: int | None = None) -> Floats:
        """Return survival curves of shape (n_rows, n_knots); `own` is as in `Trees.neighbour_weights`."""
        return self.summarise(lambda curves: curves, features, n_jobs, own)

    def summarise(
        self,
        summary: Callable[[Floats], Floats],
        features: Features,
        n_jobs: int | None,
        own: Ints | None = None,
    ) -> Floats:
        """Return a row-wise summary of the curves, without holding them all at once."""
        trees, outcomes = self.trees, self.outcomes

        def estimate(leaves: Ints, own: Ints) -> Floats:
            # Rows that are alike share vast leaves, at a cost that would grow with their square. One row
            # hardly moves such a leaf, so none is left out of it, and each set of leaves is estimated once.
            crowded = trees.nodes[leaves[0], STOP] - trees.nodes[leaves[0], START] > CROWDED_LEAF
            alike: Ints | slice = slice(None)
            if crowded.any():
                keys = np.vstack([leaves, np.where(crowded, -1, own)]).astype(np.int32).T.copy()
                rows = keys.view(f"V{keys[0].nbytes}").ravel()
                _, first, alike = np.unique(rows, return_index=True, return_inverse=True)
                leaves, own = (
                    kernel_array(leaves[:, first], np.int32),
                    kernel_array(keys[first, -1], np.int64),
                )
            curves = np.empty((len(own), len(outcomes.grid)), np.float32)
            space = trees.scratch()
            neighbour_curves(trees.nodes, trees.samples.ravel(), leaves, own, space, outcomes.masses, curves)
            return summary(curves[alike])

        return np.concatenate(trees.by_chunk(estimate, features, own, n_jobs))


@dataclass(frozen=True)
class MeanForest:
    """Trees with, for each leaf, the mean of weight times outcome (less `centre`) and the mean weight."""

    trees: Trees
    means: Floats
    centre: float

    @classmethod
    def of(cls, trees: Trees, outcome: Floats, weights: Floats) -> Self:
        """Fill the leaves from the training rows."""
        centre = float(outcome.mean())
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
        """Forget the training rows, which only `out_of_bag` needs."""
        return replace(self, trees=self.trees.without_rows())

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
