"""Fitting one stage's curves inside the backward recursion, whoever chooses the arms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.censoring import CensoringModel
from sojourn.regimes.criteria import Criterion
from sojourn.regimes.stage_models.problem import (
    ROWS_PER_CHUNK,
    Curves,
    StageFit,
    StageModel,
    StageProblem,
    outcome_curves,
)
from sojourn.survival.ties import reaches


@dataclass(frozen=True)
class StageCurves:
    """Every arm's survival curve from the start of one stage.

    Attributes
    ----------
    grid : ndarray of shape (n_knots,)
    n_arms : int
    tried : ndarray
        The arms that somebody received before the horizon. Nothing is known of the others.
    fit : StageFit or None
        None if nobody entered the stage before the horizon.
    """

    grid: Floats
    n_arms: int
    tried: Ints
    fit: StageFit | None

    def predict(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return curves of shape (n_rows, n_arms, n_knots), which are 1 for an arm not tried."""
        if self.fit is None:
            return np.ones((len(features), self.n_arms, len(self.grid)), np.float32)
        return self.for_all_arms(self.fit.curves(features, start, n_jobs))

    def for_all_arms(self, curves: Floats) -> Floats:
        """Make room among the curves of the arms tried for those of the others."""
        if len(self.tried) == self.n_arms:
            return curves
        padded = np.ones((len(curves), self.n_arms, len(self.grid)), np.float32)
        padded[:, self.tried] = curves
        return padded


@dataclass(frozen=True)
class CurveFitter:
    """What the stages of one recursion share."""

    data: Trajectories
    criterion: Criterion
    n_jobs: int | None = None

    def fit(
        self,
        position: int,
        features: Features,
        model: StageModel,
        later: Curves | None,
        censoring: Callable[[], CensoringModel],
        seed: np.random.SeedSequence,
    ) -> tuple[StageCurves, Iterator[tuple[Ints, Floats]]]:
        """Fit a stage, given the next stage's curves for the rows that moved on.

        Returns
        -------
        StageCurves
        iterator
            Chunks of the entrants who began before the horizon: their rows, and their held-out curves of shape
            (n_rows, n_arms, n_knots). They are computed only when asked for.
        """
        stage, n_arms = self.data.stages[position], len(self.data.schema.stages[position].arms)
        grid = model.grid(self.criterion.end, self._event_times(position))
        usable = np.flatnonzero(~reaches(stage.start, self.criterion.end))
        tried, arm = np.unique(stage.arm[usable], return_inverse=True)
        if not len(usable):
            return StageCurves(grid, n_arms, tried, None), iter(())
        outcomes = outcome_curves(stage, features, later, censoring, grid)
        if len(usable) < len(stage):
            features, outcomes = features[usable], outcomes[usable]
        problem = StageProblem(features, arm, len(tried), stage.start[usable], outcomes, self.criterion)
        fit, held_out = model.fit_stage(problem, seed, self.n_jobs)
        fitted = StageCurves(grid, n_arms, tried, fit)
        chunks = (slice(first, first + ROWS_PER_CHUNK) for first in range(0, len(usable), ROWS_PER_CHUNK))
        return fitted, ((usable[chunk], fitted.for_all_arms(held_out(chunk))) for chunk in chunks)

    def _event_times(self, position: int) -> Floats:
        """Return the times from the start of a stage to the events seen in it or later."""
        began = np.zeros(len(self.data))
        began[self.data.stages[position].patients] = self.data.stages[position].start
        return np.concatenate(
            [
                (stage.start - began[stage.patients] + stage.length)[stage.ending == Ending.EVENT]
                for stage in self.data.stages[position:]
            ]
        )
