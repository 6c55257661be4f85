"""What a stage model is given, and what it must return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Stage
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.parallel import chunks
from sojourn.regimes.stage.censoring import CensoringModel
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.survival.criteria import Criterion
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import reaches

CURVES_PER_CHUNK, LEAST_ROWS_PER_CHUNK = 5_000, 100


class Curves(NamedTuple):
    """Survival curves from the start of a stage: the knots, and values of shape (n_rows, n_knots)."""

    grid: Floats
    values: Floats


@dataclass(frozen=True)
class StageProblem:
    """The rows to which one stage's model is fitted. Each began before the criterion's end.

    Attributes
    ----------
    risk_set : RiskSet
    tried : ndarray of shape (n_arms,)
        The codes of the arms that some row received. The model knows only these.
    arm : ndarray of shape (n_rows,)
        Each row's place in `tried`.
    outcomes : OutcomeCurves
    later : Curves or None
        The next stage's curves, for the rows that moved on.
    censoring : callable
        Gives the stage's censoring model.
    propensity : callable
        Gives each row's held-out chance of every arm of the stage, tried or not.
    criterion : Criterion
    later_residuals : ndarray or None
        For the rows that moved on, how far their later outcomes lay above the values of their arms.
    """

    risk_set: RiskSet
    tried: Ints
    arm: Ints
    outcomes: OutcomeCurves
    later: Curves | None
    censoring: Callable[[], CensoringModel]
    propensity: Callable[[], Floats]
    criterion: Criterion
    later_residuals: Floats | None = None

    @property
    def features(self) -> Features:
        """What was known of each row."""
        return self.risk_set.features

    @property
    def stage(self) -> Stage:
        """The rows as they were recorded."""
        return self.risk_set.stage

    @property
    def n_arms(self) -> int:
        """The number of arms tried."""
        return len(self.tried)


class StageFit(Protocol):
    """A fitted stage model."""

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return float32 survival curves of shape (n_rows, n_arms, n_knots)."""


class StagePrediction(NamedTuple):
    """Curves, and how sure they are.

    Attributes
    ----------
    curves : ndarray of shape (n_rows, n_arms, n_knots)
    errors : ndarray of shape (n_rows, n_arms, n_parts) or None
        Independent parts of the error of each arm's value. Their squares add up to its variance, and the
        squares of two arms' differences to the variance of the margin between them.
    shape_variance : ndarray of shape (n_arms, n_knots) or None
        That of the log odds of each arm's survival, for all patients alike.
    """

    curves: Floats
    errors: Floats | None = None
    shape_variance: Floats | None = None


def row_chunks(n_rows: int, n_arms: int) -> list[slice]:
    """Cut rows into runs whose curves under every arm are small enough to stay in the processor's cache."""
    return chunks(n_rows, max(CURVES_PER_CHUNK // max(n_arms, 1), LEAST_ROWS_PER_CHUNK))


def predict_stage(fit: StageFit, features: Features, start: Floats, n_jobs: int | None) -> StagePrediction:
    """Predict with errors if the fit has a method `with_errors`, and otherwise without."""
    if hasattr(fit, "with_errors"):
        prediction: StagePrediction = fit.with_errors(features, start, n_jobs)
        return prediction
    return StagePrediction(fit.curves(features, start, n_jobs))


#: The curves of a run of training rows, as from `StageFit.curves` but with each row left out of its own.
HeldOut: TypeAlias = Callable[[slice], Floats]


@runtime_checkable
class StageModel(Protocol):
    """The settings of a stage model."""

    def grid(self, horizon: float, event_times: Floats) -> Floats:
        """Return the knots on which the stage's curves live, which rise from 0 to the horizon."""

    def fit_stage(
        self, problem: StageProblem, seed: np.random.SeedSequence, n_jobs: int | None = None
    ) -> tuple[StageFit, HeldOut]:
        """Fit each arm's curves."""


@runtime_checkable
class JointModel(Protocol):
    """The settings of a model whose stages borrow strength from each other."""

    def stage_models(
        self, data: Trajectories, risk_sets: Sequence[RiskSet], seed: np.random.SeedSequence
    ) -> Sequence[StageModel]:
        """Fit what the stages share, from those who entered each in time, and return each stage's model."""


def require_grid(grid: Floats, horizon: float) -> None:
    """Refuse knots that do not rise from 0 to the horizon."""
    if not (grid[0] == 0 and (np.diff(grid) >= 0).all() and reaches(grid[-1], horizon)):
        raise InputError(f"A stage model's grid must rise from 0 to {horizon:g}, as make_grid's does.")


def require_curves(curves: Floats, n_arms: int, grid: Floats) -> None:
    """Refuse what plainly are not survival curves. A corrected curve may stray a little, and passes."""
    falling = curves[..., 0].mean() > curves[..., -1].mean() - 0.01
    if curves.shape[1:] != (n_arms, len(grid)) or not (falling and (abs(curves - 0.5) < 1).all()):
        raise InputError("A stage model must give each row and arm a curve on its grid, falling from 1 to 0.")
