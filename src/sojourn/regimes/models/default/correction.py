"""Forests on what the hazard models miss, kept only where they predict it out of bag.

They keep the default model improving with more data when hazards cross or three covariates interact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Covariate, Features
from sojourn.parallel import chunks
from sojourn.regimes.models.default.candidates import arm_contrasts
from sojourn.regimes.models.stage_model import StageProblem
from sojourn.regimes.stage.risk_set import in_time
from sojourn.survival.criteria import Criterion
from sojourn.survival.forest.predictors import MeanForest
from sojourn.survival.forest.trainer import ForestTrainer
from sojourn.survival.grid import midpoints

N_TREES = 100
LEAST_ROWS, MOST_ROWS = 100, 100_000
#: A forest is kept if its slope on the residuals is this many standard errors above 0.
LEAST_EVIDENCE = 2.5
#: The chance of being uncensored is held above this, which trades a little bias for much variance.
LEAST_UNCENSORED = 0.2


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
        predict: Callable[[Features], Floats],
        seed: np.random.SeedSequence,
        n_jobs: int | None,
    ) -> Self | None:
        """Learn what all arms share, then each contrast, from the residuals of the curves of `predict`."""
        rows = np.flatnonzero(in_time(problem.stage, problem.criterion.judged_at))
        if len(rows) < LEAST_ROWS:
            return None
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[:MOST_ROWS])
        parts = [_residuals(problem, rows[chunk], predict) for chunk in chunks(len(rows))]
        values, residual = (np.concatenate(part) for part in zip(*parts, strict=True))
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
        for pattern, child in zip(_patterns(problem.n_arms).T, seed.spawn(problem.n_arms), strict=True):
            own = pattern[problem.arm[rows]]
            forest = trainer.regression_forest(features, residual * own, np.ones(len(rows)), child)
            foreseen = forest.out_of_bag(features, n_jobs) * own
            size = foreseen @ foreseen + 1e-300
            slope, error = foreseen @ residual / size, np.linalg.norm(foreseen * residual) / size
            if slope > LEAST_EVIDENCE * error:
                weight = slope - error**2 / slope
                residual = residual - weight * foreseen
                forests.append(forest.without_rows())
                patterns.append(weight * pattern)
        return cls(problem.criterion, tuple(forests), np.array(patterns)) if forests else None

    def apply(
        self, grid: Floats, curves: Floats, features: Features, start: Floats, n_jobs: int | None
    ) -> Floats:
        """Bend curves to the corrected values, so that curves, values and the chosen arm still agree."""
        values = self.criterion.of_arms(grid, curves, start)
        known = _with_values(features, values)
        wanted = (
            values
            + np.column_stack([forest.predict(known, n_jobs) for forest in self.forests]) @ self.patterns
        )
        # S + b S (1 − S) is a survival curve for any b from −1 to 1, and its value is linear in b.
        for _ in range(3):
            room = curves * (1 - curves)
            reach = self.criterion.of_arms(grid, curves + room, start) - values
            bend = np.clip(
                np.divide(wanted - values, reach, out=np.zeros_like(reach), where=reach > 0), -1, 1
            )
            curves, values = curves + bend[:, :, None].astype(np.float32) * room, values + bend * reach
        return curves


def _patterns(n_arms: int) -> Floats:
    return np.column_stack([np.ones(n_arms), arm_contrasts(n_arms)])


def _with_values(features: Features, values: Floats) -> Features:
    """Append the model's mean value and its contrasts, along which its errors often lie."""
    indices = (values @ _patterns(values.shape[1])).astype(np.float32)
    return Features(
        np.hstack([features.values, indices]), features.columns + (Covariate(""),) * indices.shape[1]
    )


def _residuals(
    problem: StageProblem, rows: Ints, predict: Callable[[Features], Floats]
) -> tuple[Floats, Floats]:
    """Return each arm's value, and each row's outcome minus the value of the arm it received.

    The residual is −Σ (D − R h) W / G over cells: unforeseen events, times what a survivor of the cell still
    has to gain, over the chance of being uncensored. Without censoring it is the plain difference.
    """
    grid, features, stage = problem.outcomes.grid, problem.features[rows], problem.stage[rows]
    curves = predict(features)
    survival = curves[np.arange(len(rows)), problem.arm[rows]] + np.float32(1e-6)
    before = np.column_stack([np.ones(len(rows), np.float32), survival[:, :-1]])
    gains = survival * problem.criterion.cell_weights(grid, stage.start)
    to_gain = np.cumsum(gains[:, ::-1], axis=1)[:, ::-1] / survival
    at_risk, events = problem.outcomes[rows].dense()
    uncensored = np.maximum(
        problem.censoring().survival(features, stage.arm, midpoints(grid)[None]), LEAST_UNCENSORED
    )
    residual = ((at_risk * (1 - survival / before) - events) * to_gain / uncensored).sum(axis=1)
    return problem.criterion.of_arms(grid, curves, stage.start), residual
