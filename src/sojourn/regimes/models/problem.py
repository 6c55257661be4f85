"""What a stage model is given, and what it must return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.features import Features
from sojourn.data.stages import Ending, Stage
from sojourn.parallel import chunks
from sojourn.regimes.stage.censoring import CensoringModel
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import interpolate, midpoints
from sojourn.survival.outcome_curves import OutcomeCurves, continued
from sojourn.survival.ties import TIME_TOLERANCE


class Curves(NamedTuple):
    """Survival curves from the start of a stage: the knots, and values of shape (n_rows, n_knots)."""

    grid: Floats
    values: Floats


@dataclass(frozen=True)
class StageProblem:
    """The rows to which one stage's model is fitted. Each began before the criterion's end.

    Attributes
    ----------
    features : Features
    stage : Stage
    tried : ndarray of shape (n_arms,)
        The codes of the arms that some row received. The model knows only these.
    arm : ndarray of shape (n_rows,)
        Each row's place in `tried`.
    outcomes : OutcomeCurves
    later : Curves or None
        The next stage's curves, for the rows that moved on.
    censoring : callable
        Gives the stage's censoring model.
    criterion : RestrictedMean or SurvivalAt
    """

    features: Features
    stage: Stage
    tried: Ints
    arm: Ints
    outcomes: OutcomeCurves
    later: Curves | None
    censoring: Callable[[], CensoringModel]
    criterion: Criterion

    @property
    def n_arms(self) -> int:
        """The number of arms tried."""
        return len(self.tried)


class StageFit(Protocol):
    """A fitted stage model."""

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return float32 survival curves of shape (n_rows, n_arms, n_knots)."""


#: The curves of a run of training rows, as from `StageFit.curves` but with each row left out of its own.
HeldOut: TypeAlias = Callable[[slice], Floats]


@runtime_checkable
class StageModel(Protocol):
    """The settings of a stage model."""

    def grid(self, horizon: float, event_times: Floats) -> Floats:
        """Return the knots on which the stage's curves live."""

    def fit_stage(
        self, problem: StageProblem, seed: np.random.SeedSequence, n_jobs: int | None = None
    ) -> tuple[StageFit, HeldOut]:
        """Fit each arm's curves."""


def outcome_curves(
    stage: Stage,
    features: Features,
    later: Curves | None,
    censoring: Callable[[], CensoringModel],
    grid: Floats,
) -> OutcomeCurves:
    """Give each entrant of a stage its outcome curve, up to the end of the grid on the study's clock.

    Parameters
    ----------
    stage : Stage
    features : Features
    later : Curves or None
        The next stage's curves, for the rows that moved on.
    censoring : callable
        Gives the stage's censoring model, if one is needed.
    grid : ndarray of shape (n_knots,)
    """
    # All rows stop at the horizon. If only those still in the stage did, the others would crowd the risk set.
    left = np.maximum(grid[-1] - stage.start, 0)
    seen = (stage.ending == Ending.EVENT) & (stage.length <= left + TIME_TOLERANCE * grid[-1])
    steps = OutcomeCurves.from_times(grid, np.minimum(stage.length, left), seen)
    moved = np.flatnonzero(stage.ending == Ending.MOVED_ON)
    if later is None or not len(moved):
        return steps
    model, curves = censoring(), np.empty((len(moved), 2 * len(grid)), np.float32)
    for chunk in chunks(len(moved)):
        rows = moved[chunk]
        known, arm, length = features[rows], stage.arm[rows], stage.length[rows]
        survival = interpolate(later.grid, later.values[chunk], grid - length[:, None])
        # A row that moved on can no longer be censored, so it fades as it would have been: G(t−) / G(X−).
        uncensored = np.maximum(model.survival(known, arm, length), 1e-300)
        fading = np.minimum(model.survival(known, arm, midpoints(grid)[None]) / uncensored[:, None], 1)
        curves[chunk] = continued(grid, survival, fading, left[rows])
    return steps.with_curves(moved, curves)
