"""The stage models of one outcome, as the backward recursion fits them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np

import sojourn
from sojourn.aliases import Floats, Ints
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError
from sojourn.regimes.models.completing import complete
from sojourn.regimes.models.default.model import DefaultModel
from sojourn.regimes.models.fitted_stage import FittedStage, ScreenedFit, event_times, pose_problem
from sojourn.regimes.models.forest import ForestModel
from sojourn.regimes.models.stage_model import (
    Curves,
    HeldOut,
    JointModel,
    StageModel,
    StageProblem,
    require_curves,
    require_grid,
)
from sojourn.regimes.stage.groundwork import Groundwork
from sojourn.regimes.stage.risk_set import RiskSet, in_time
from sojourn.survival.criteria import Criterion

if TYPE_CHECKING:
    from sojourn.survival.forest.estimator import SurvivalForest

Model: TypeAlias = "SurvivalForest | StageModel | JointModel | None"
#: The rows whose curves are checked for a stage model that has misread its task.
N_CHECKED = 20


class Settings(NamedTuple):
    """The learner's settings that bear on its models; `models` has one for each stage."""

    models: Sequence[Model]
    modifiers: tuple[str, ...]
    n_jobs: int | None


class Carried(NamedTuple):
    """A stage's held-out curves under the chosen arm, and its residuals added to those of later stages."""

    curves: Curves
    residuals: Floats


@dataclass(frozen=True)
class StageStep:
    """One stage just after it was fitted, while it gathers what the stage before will need.

    Attributes
    ----------
    fitted : FittedStage
    problem : StageProblem
    held_out : callable or None
    chosen, residuals : ndarrays of shape (n_rows, n_knots) and (n_rows,)
        Filled by `follow`. Only the default model needs residuals, which are otherwise None.
    """

    fitted: FittedStage
    problem: StageProblem
    held_out: HeldOut | None
    chosen: Floats
    residuals: Floats | None

    def follow(self, rows: slice, curves: Floats, arm: Ints) -> None:
        """Record the arms chosen for a run of rows, given their held-out curves under the arms tried."""
        if self.residuals is not None:
            completed = complete(self.problem, np.arange(len(self.chosen))[rows], curves)
            self.residuals[rows] = completed.residual + completed.later
        self.chosen[rows] = self.fitted.for_all_arms(curves)[np.arange(len(arm)), arm]


@dataclass(frozen=True)
class OutcomeFit:
    """An outcome's data, in which `Ending.EVENT` is that outcome, and its stage models."""

    data: Trajectories
    criterion: Criterion
    settings: Settings
    groundwork: Sequence[Groundwork]
    risk_sets: list[RiskSet]
    models: list[StageModel]
    seeds: list[np.random.SeedSequence]

    @classmethod
    def begin(
        cls,
        data: Trajectories,
        criterion: Criterion,
        settings: Settings,
        groundwork: Sequence[Groundwork],
        seed: np.random.SeedSequence,
    ) -> Self:
        """Fit whatever the stages share."""
        seeds = seed.spawn(len(data.stages) + 1)
        risk_sets = [
            replace(each.entrants, stage=stage[in_time(stage, criterion.end)])
            for each, stage in zip(groundwork, data.stages, strict=True)
        ]
        models = _stage_models(data, risk_sets, settings, seeds[-1])
        return cls(data, criterion, settings, groundwork, risk_sets, models, seeds)

    def fit_stage(self, position: int, later: Carried | None) -> StageStep:
        """Fit a stage, given what the next one carries back."""
        risk_set, model, end = self.risk_sets[position], self.models[position], self.criterion.end
        grid = model.grid(end, event_times(self.data, position))
        require_grid(grid, end)
        problem = pose_problem(
            risk_set, later.curves if later else None, grid, self.criterion, self.groundwork[position]
        )
        problem = replace(problem, later_residuals=later.residuals if later else None)
        fit = held_out = None
        if len(risk_set):
            fit, held_out = model.fit_stage(problem, self.seeds[position], self.settings.n_jobs)
            require_curves(held_out(slice(N_CHECKED)), problem.n_arms, grid)
            if reduction := self.groundwork[position].screened.reduction:
                fit = ScreenedFit(fit, reduction)
        fitted = FittedStage(grid, risk_set.stage.open_arms.shape[1], problem.tried, fit)
        n_carried = len(risk_set) if position else 0
        return StageStep(
            fitted,
            problem,
            held_out,
            np.ones((n_carried, len(grid)), np.float32),
            np.zeros(n_carried) if None in self.settings.models[:position] else None,
        )

    def carried(self, position: int, step: StageStep) -> Carried:
        """Line a stage up with those who moved on from the risk set before. Latecomers lose nothing more."""
        before, end = self.data.stages[position - 1], self.criterion.end
        wanted = in_time(before, end)[before.ending == Ending.MOVED_ON]
        timely = in_time(self.data.stages[position], end)[wanted]
        curves, residuals = np.ones((len(timely), step.chosen.shape[1]), np.float32), np.zeros(len(timely))
        curves[timely], residuals[timely] = step.chosen, 0 if step.residuals is None else step.residuals
        return Carried(Curves(step.fitted.grid, curves), residuals)


def _stage_models(
    data: Trajectories, risk_sets: list[RiskSet], settings: Settings, seed: np.random.SeedSequence
) -> list[StageModel]:
    models, shared = [], {}
    for position, setting in enumerate(settings.models):
        model = DefaultModel(settings.modifiers) if setting is None else setting
        if isinstance(model, JointModel):
            if id(setting) not in shared:
                shared[id(setting)] = model.stage_models(data, risk_sets, seed)
            model = shared[id(setting)][position]
        elif not isinstance(model, StageModel) and isinstance(model, sojourn.SurvivalForest):
            model = ForestModel(model)
        if not isinstance(model, StageModel):
            raise InputError(
                "model must be None, a SurvivalForest, a CoxModel, or your own with the methods grid and "
                f"fit_stage, not {model!r}."
            )
        models.append(model)
    return models
