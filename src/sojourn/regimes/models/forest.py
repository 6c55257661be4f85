"""The paper's stage model: a survival forest for each arm, or one for all."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.regimes.models.stage_model import HeldOut, StageProblem
from sojourn.regimes.stage.censoring import with_arm
from sojourn.survival.forest.predictors import CurveForest
from sojourn.survival.grid import make_grid

if TYPE_CHECKING:  # it imports scikit-learn, which other models do without
    from sojourn.survival.forest.estimator import SurvivalForest


@dataclass(frozen=True)
class ForestFit:
    """A forest for each arm, or a single one that takes the arm as its last covariate."""

    forests: tuple[CurveForest, ...]
    n_arms: int
    pooled: bool

    def curves(
        self, features: Features, start: Floats, n_jobs: int | None = None, own: Ints | None = None
    ) -> Floats:
        """Return curves of shape (n_rows, n_arms, n_knots); `own` has each row's place in each forest."""
        curves = []
        for arm in range(self.n_arms):
            known = with_arm(features, np.full(len(features), arm), self.n_arms) if self.pooled else features
            forest = self.forests[0 if self.pooled else arm]
            curves.append(forest.curves(known, None if own is None else own[:, arm], n_jobs))
        return np.stack(curves, axis=1)


@dataclass(frozen=True)
class ForestModel:
    """A `SurvivalForest` as a stage model."""

    forest: "SurvivalForest"

    def grid(self, horizon: float, event_times: Floats) -> Floats:
        """Return the knots on which the stage's curves live."""
        return make_grid(horizon, self.forest.n_times, self.forest.time_grid, event_times)

    def fit_stage(
        self, problem: StageProblem, seed: np.random.SeedSequence, n_jobs: int | None = None
    ) -> tuple[ForestFit, HeldOut]:
        """Grow the forests; training rows are predicted out of bag."""
        features, outcomes, n_arms = problem.features, problem.outcomes, problem.n_arms
        given = problem.arm[:, None] == np.arange(n_arms)
        trainer = self.forest.trainer(n_jobs)
        if self.forest.pooled:
            forests = [trainer.survival_forest(with_arm(features, problem.arm, n_arms), outcomes, seed)]
            own = np.broadcast_to(np.arange(len(features))[:, None], given.shape)
        else:
            forests = [
                trainer.survival_forest(features[rows], outcomes[rows], child)
                for rows, child in zip(given.T, seed.spawn(n_arms), strict=True)
            ]
            own = np.where(given, np.cumsum(given, axis=0) - 1, -1)
        fit = ForestFit(tuple(forests), n_arms, bool(self.forest.pooled))
        return fit, lambda rows: fit.curves(features[rows], problem.stage.start[rows], n_jobs, own[rows])
