"""Forests on what the other models miss, kept only where they predict it out of bag.

They keep the default model improving with more data where no sum of a few products describes the arms.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.regimes.models.default.candidates import arm_contrasts
from sojourn.regimes.models.stage_model import StageProblem
from sojourn.survival.criteria import Criterion
from sojourn.survival.forest.predictors import MeanForest
from sojourn.survival.forest.trainer import ForestTrainer

N_TREES = 100
#: With fewer rows, what forests find beyond the other models is noise more often than not.
LEAST_ROWS = 2_500
#: A forest is kept if its slope on the residuals is this many standard errors above 0.
LEAST_EVIDENCE = 3.5
#: With more arms than this, only what all share is corrected, since each contrast costs a forest.
MOST_ARMS_CONTRASTED = 12


@dataclass(frozen=True)
class Correction:
    """Changes to the arms' values: each forest's prediction times its row of `patterns`."""

    criterion: Criterion
    forests: tuple[MeanForest, ...]
    patterns: Floats

    @classmethod
    def fit(
        cls,
        problem: StageProblem,
        rows: Ints,
        values: Floats,
        residual: Floats,
        seed: np.random.SeedSequence,
        n_jobs: int | None,
    ) -> Self | None:
        """Learn what all arms share, then each contrast, from some rows' values and residuals."""
        sampling = problem.risk_set.sampling[rows]
        # Out of bag, a forest would still know a patient's cluster by the others in it.
        if len(rows) < LEAST_ROWS or sampling.clusters is not None:
            return None
        features = _with_values(problem.features[rows], values)
        trainer = ForestTrainer(
            N_TREES,
            min_samples_leaf=round(len(rows) ** 0.45),
            max_features=0.5,
            max_samples=0.5,
            n_cuts=12,
            random_split=0.1,
            n_jobs=n_jobs,
        )
        forests, patterns = [], []
        tried = _patterns(problem.n_arms).T[: 1 if problem.n_arms > MOST_ARMS_CONTRASTED else None]
        for pattern, child in zip(tried, seed.spawn(len(tried)), strict=True):
            own = pattern[problem.arm[rows]]
            forest = trainer.regression_forest(features, residual * own, sampling.weights, child)
            foreseen = forest.out_of_bag(features, n_jobs) * own
            weighted = sampling.weighted(foreseen)
            size = weighted @ foreseen + 1e-300
            slope, error = weighted @ residual / size, np.linalg.norm(weighted * residual) / size
            if slope > LEAST_EVIDENCE * error:
                weight = slope - error**2 / slope
                residual = residual - weight * foreseen
                forests.append(forest.without_rows())
                patterns.append(weight * pattern)
        return cls(problem.criterion, tuple(forests), np.array(patterns)) if forests else None

    def changes(self, features: Features, values: Floats, n_jobs: int | None) -> Floats:
        """Return what to add to values of shape (n_rows, n_arms)."""
        known = _with_values(features, values)
        return np.column_stack([forest.predict(known, n_jobs) for forest in self.forests]) @ self.patterns


def _patterns(n_arms: int) -> Floats:
    return np.column_stack([np.ones(n_arms), arm_contrasts(n_arms)])


def _with_values(features: Features, values: Floats) -> Features:
    """Append the model's mean value and its contrasts, along which its errors often lie."""
    indices = (values @ _patterns(values.shape[1])).astype(np.float32)
    return Features(
        np.hstack([features.values, indices]), features.columns + (Covariate(""),) * indices.shape[1]
    )
