"""Fitting one stage's curves inside the backward recursion."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Ending
from sojourn.data.trajectories import History, Trajectories
from sojourn.parallel import chunks
from sojourn.regimes.models.problem import (
    Curves,
    StageFit,
    StageModel,
    StageProblem,
    outcome_curves,
)
from sojourn.regimes.stage.censoring import CensoringKind, fit_censoring
from sojourn.survival.criteria import Criterion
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
    history: History
    censoring: CensoringKind
    n_jobs: int | None

    def fit(
        self, position: int, model: StageModel, later: Curves | None, seed: np.random.SeedSequence
    ) -> tuple[StageCurves, Iterator[tuple[Ints, Floats]]]:
        """Fit a stage, given the next stage's curves for the rows that moved on.

        Returns
        -------
        StageCurves
        iterator
            Chunks of the entrants who began before the horizon: their rows, and their held-out curves of
            shape (n_rows, n_arms, n_knots). They are computed only when asked for.
        """
        stage, features = self.data.stages[position], self.data.features(position, self.history)
        grid, n_arms = model.grid(self.criterion.end, self._event_times(position)), stage.open_arms.shape[1]
        in_time = ~reaches(stage.start, self.criterion.end)
        if not in_time.all():
            later = later and Curves(later.grid, later.values[in_time[stage.ending == Ending.MOVED_ON]])
            stage, features = stage[in_time], features[in_time]
        tried, arm = np.unique(stage.arm, return_inverse=True)
        if not len(stage):
            return StageCurves(grid, n_arms, tried, None), iter(())
        censoring = cache(lambda: fit_censoring(features, stage, self.criterion.end, self.censoring))
        outcomes = outcome_curves(stage, features, later, censoring, grid)
        problem = StageProblem(features, stage, tried, arm, outcomes, later, censoring, self.criterion)
        fit, held_out = model.fit_stage(problem, seed, self.n_jobs)
        fitted, rows = StageCurves(grid, n_arms, tried, fit), np.flatnonzero(in_time)
        return fitted, ((rows[chunk], fitted.for_all_arms(held_out(chunk))) for chunk in chunks(len(rows)))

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
