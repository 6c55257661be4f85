"""One stage's curves inside the backward recursion: the problem that its model is set, and the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.models.stage_model import (
    Curves,
    StageFit,
    StagePrediction,
    StageProblem,
    predict_stage,
    row_chunks,
)
from sojourn.regimes.stage.censoring import CensoringModel
from sojourn.regimes.stage.groundwork import Groundwork
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.stage.screening import Reduction
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import interpolate, midpoints
from sojourn.survival.outcome_curves import OutcomeCurves, continued
from sojourn.threads import share


@dataclass(frozen=True)
class FittedStage:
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

    @property
    def is_tried(self) -> Bools:
        """Mark the arms that are `tried`."""
        return np.bincount(self.tried, minlength=self.n_arms) > 0

    def predict(
        self, features: Features, start: Floats, n_jobs: int | None = None, with_errors: bool = True
    ) -> StagePrediction:
        """Predict for every arm. One that was not tried has a curve of 1, and errors that are NaN."""
        if self.fit is None:
            return StagePrediction(np.ones((len(features), self.n_arms, len(self.grid)), np.float32))
        if not with_errors:
            return StagePrediction(self.for_all_arms(self.fit.curves(features, start, n_jobs)))
        curves, errors, shape_variance = predict_stage(self.fit, features, start, n_jobs)
        if errors is None or shape_variance is None:
            return StagePrediction(self.for_all_arms(curves))
        shape_variance = self.for_all_arms(shape_variance[None], np.nan)[0]
        return StagePrediction(self.for_all_arms(curves), self.for_all_arms(errors, np.nan), shape_variance)

    def for_all_arms(self, of_tried: Floats, filling: float = 1.0) -> Floats:
        """Make room, on the second of three axes, for the arms that were not tried."""
        if len(self.tried) == self.n_arms:
            return of_tried
        padded = np.full((len(of_tried), self.n_arms, of_tried.shape[2]), filling, np.float32)
        padded[:, self.tried] = of_tried
        return padded


@dataclass(frozen=True)
class ScreenedFit:
    """A stage model that was fitted to screened features, and reduces new patients' alike."""

    fit: StageFit
    reduction: Reduction

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return float32 survival curves of shape (n_rows, n_arms, n_knots)."""
        return self.fit.curves(self.reduction(features), start, n_jobs)

    def with_errors(self, features: Features, start: Floats, n_jobs: int | None = None) -> StagePrediction:
        """Return the curves and, if the model has them, their errors."""
        return predict_stage(self.fit, self.reduction(features), start, n_jobs)


def event_times(data: Trajectories, position: int) -> Floats:
    """Return the times from the start of a stage to the events seen in it or later."""
    began = np.zeros(len(data))
    began[data.stages[position].patients] = data.stages[position].start
    return np.concatenate(
        [
            (stage.start - began[stage.patients] + stage.length)[stage.ending == Ending.EVENT]
            for stage in data.stages[position:]
        ]
    )


def pose_problem(
    risk_set: RiskSet, later: Curves | None, grid: Floats, criterion: Criterion, groundwork: Groundwork
) -> StageProblem:
    """Give each entrant its outcome curve, from the next stage's curves for those who moved on."""
    stage, censoring = risk_set.stage, groundwork.censoring
    outcomes, moved = (
        with_competed(risk_set, risk_set.event_steps(grid), censoring),
        np.flatnonzero(stage.ending == Ending.MOVED_ON),
    )
    if later is not None and len(moved):
        curves = np.empty((len(moved), 2 * len(grid)), np.float32)

        def fill(rows: slice) -> None:
            curves[rows] = _continue(
                risk_set[moved[rows]], Curves(later.grid, later.values[rows]), censoring(), grid
            )

        share(fill, row_chunks(len(moved), 2))
        outcomes = outcomes.with_curves(moved, curves)
    tried, arm = np.unique(stage.arm, return_inverse=True)
    return StageProblem(
        risk_set,
        tried,
        arm,
        outcomes.weighted(effective_weights(risk_set)),
        later,
        censoring,
        groundwork.propensity,
        criterion,
    )


def effective_weights(risk_set: RiskSet) -> Floats:
    """Return the rows' weights, scaled to add up to the number of equal rows that would tell as much."""
    weights = risk_set.sampling.weights
    return np.asarray(weights * weights.sum() / max(weights @ weights, 1e-300))


def with_competed(
    risk_set: RiskSet, steps: OutcomeCurves, censoring: Callable[[], CensoringModel]
) -> OutcomeCurves:
    """Keep those with a competing event at risk for as long as they would have stayed uncensored.

    The curve is then one minus the cumulative incidence, as in Fine and Gray's model.
    """
    rows, grid = np.flatnonzero(risk_set.competed), steps.grid
    if not len(rows):
        return steps
    for_ever = Curves(grid, np.ones((len(rows), len(grid)), np.float32))
    return steps.with_curves(rows, _continue(risk_set[rows], for_ever, censoring(), grid))


def _continue(movers: RiskSet, later: Curves, censoring: CensoringModel, grid: Floats) -> Floats:
    """Return the masses of rows whose outcome goes on as the next stage's curve."""
    features, arm, length = movers.features, movers.stage.arm, movers.stage.length
    survival = interpolate(later.grid, later.values, grid - length[:, None])
    # A row that moved on can no longer be censored, so it fades as it would have been: G(t−) / G(X−).
    uncensored = np.maximum(censoring.survival(features, arm, length), 1e-300)
    fading = np.minimum(censoring.survival(features, arm, midpoints(grid)[None]) / uncensored[:, None], 1)
    # All rows stop at the horizon. If only those still in the stage did, the others would crowd the risk set.
    return continued(grid, survival, fading, movers.left)
