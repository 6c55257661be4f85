"""A stage's curve from its parts: the event within the stage, or a move and the event after it.

Fitting the parts apart keeps an arm's effect on one from being diluted by the noise of the others, and lets
stages share their hazards. Censoring within the stage only shortens the time at risk, so it cannot bias them.
"""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.features import Features
from sojourn.data.stages import Ending
from sojourn.data.trajectories import History, Trajectories
from sojourn.kernels import kernel_array
from sojourn.regimes.models.default.afterwards import Afterwards
from sojourn.regimes.models.default.composing import compose
from sojourn.regimes.models.default.correction import Correction
from sojourn.regimes.models.default.hazards import Hazard, ending_outcomes
from sojourn.regimes.models.default.regression import fit_log_risks
from sojourn.regimes.models.default.shapes import LogRisk
from sojourn.regimes.models.default.stacking import Block
from sojourn.regimes.models.problem import HeldOut, StageProblem
from sojourn.survival.curve_cox import proportional_curves
from sojourn.survival.grid import is_instant, make_grid
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import reaches

#: Cells spread evenly, and as many at quantiles of the times.
N_TIMES = 40


@dataclass(frozen=True)
class AdaptiveFit:
    """The fitted parts of one stage; `moving` and `afterwards` are None if nobody moved on."""

    grid: Floats
    event: Hazard
    moving: Hazard | None = None
    afterwards: Afterwards | None = None
    correction: Correction | None = None

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return curves of shape (n_rows, n_arms, n_knots)."""
        curves = self.uncorrected(features)
        return (
            self.correction.apply(self.grid, curves, features, start, n_jobs) if self.correction else curves
        )

    def uncorrected(self, features: Features) -> Floats:
        """Return the curves of the hazard models alone."""
        if self.moving is None or self.afterwards is None:
            return proportional_curves(self.event.baselines, self.event.log_risk(features))
        parts = self.event.log_risk, self.moving.log_risk, self.afterwards.relative_log_risk
        risks = np.exp([log_risk(features) for log_risk in parts]).astype(np.float32)
        within = np.stack([self.event.baselines, self.moving.baselines], axis=1)
        hazards = np.concatenate([within, self.afterwards.hazards], axis=1, dtype=np.float32)
        period, curves = self.afterwards.period, np.empty((*risks.shape[1:], len(self.grid)), np.float32)
        # The kernel does not check bounds, and these arrays may come from a file.
        if not hazards.shape[::2] == period.shape == curves.shape[1:] or period.max() >= hazards.shape[1] - 2:
            raise ValueError("the parts of the model do not fit together")
        work = np.empty((2, sum(hazards.shape[1:])), np.float32)
        compose(risks, hazards, kernel_array(period, np.uint8), is_instant(self.grid), work, curves)
        return curves


@dataclass(frozen=True)
class AdaptiveModel:
    """One stage's share of the log risks that `adaptive_models` fitted to all stages."""

    event: LogRisk | None
    moving: LogRisk | None
    move_times: Floats
    n_current: int

    def grid(self, horizon: float, event_times: Floats) -> Floats:
        """Return the knots on which the stage's curves live."""
        return _grid(horizon, np.concatenate([event_times, self.move_times]))

    def fit_stage(
        self, problem: StageProblem, seed: np.random.SeedSequence, n_jobs: int | None = None
    ) -> tuple[AdaptiveFit, HeldOut]:
        """Fit the other parts. Shrunk as they are, one row moves them little, so none is held out."""
        features, stage, grid = problem.features, problem.stage, problem.outcomes.grid
        seeds = seed.spawn(2)

        def hazard(log_risk: LogRisk, ending: Ending) -> Hazard:
            tried = replace(log_risk, coefficients=log_risk.coefficients[:, problem.tried])
            return Hazard.fit(tried, features, problem.arm, ending_outcomes(stage, ending, grid))

        assert self.event is not None  # a problem has rows
        fit = AdaptiveFit(grid, hazard(self.event, Ending.EVENT))
        if self.moving is not None and problem.later is not None:
            moved = stage.ending == Ending.MOVED_ON
            in_time = ~reaches(stage.start + stage.length, grid[-1])
            rows = np.flatnonzero(moved & in_time)
            left = grid[-1] - stage.start[rows] - stage.length[rows]
            outcomes = OutcomeCurves.from_curves(
                problem.later.grid, problem.later.values[in_time[moved]], left
            )
            movers = Block(
                features[rows], self.n_current, problem.arm[rows], tuple(range(problem.n_arms)), outcomes
            )
            afterwards = Afterwards.fit(movers, stage.length[rows], grid, seeds[0])
            fit = replace(fit, moving=hazard(self.moving, Ending.MOVED_ON), afterwards=afterwards)
        fit = replace(fit, correction=Correction.fit(problem, fit.uncorrected, seeds[1], n_jobs))
        return fit, lambda rows: fit.curves(features[rows], stage.start[rows], n_jobs)


def adaptive_models(
    data: Trajectories, history: History, horizon: float, seed: np.random.SeedSequence
) -> list[AdaptiveModel]:
    """Fit the log risks of the event and of moving on to all stages together; return each stage's model."""
    blocks: dict[Ending, dict[int, Block]] = {Ending.EVENT: {}, Ending.MOVED_ON: {}}
    models = []
    for position, (entrants, schema) in enumerate(zip(data.stages, data.schema.stages, strict=True)):
        usable = ~reaches(entrants.start, horizon)
        stage, features = entrants[usable], data.features(position, history)[usable]
        n_current = len(data.take(slice(0)).features(position, "current").columns)
        models.append(AdaptiveModel(None, None, stage.length[stage.ending == Ending.MOVED_ON], n_current))
        for ending, by_stage in blocks.items():
            outcomes = ending_outcomes(stage, ending, _grid(horizon, stage.length[stage.ending == ending]))
            if len(stage) and (ending == Ending.EVENT or outcomes.masses.events.any()):
                by_stage[position] = Block(features, n_current, stage.arm, schema.arms, outcomes)
    event, moving = (
        dict(zip(by_stage, fit_log_risks(list(by_stage.values()), seed), strict=True)) if by_stage else {}
        for by_stage in blocks.values()
    )
    return [
        replace(model, event=event.get(index), moving=moving.get(index)) for index, model in enumerate(models)
    ]


def _grid(horizon: float, times: Floats) -> Floats:
    seen = times[reaches(horizon, times)]
    quantiles = np.quantile(seen, np.linspace(0, 1, N_TIMES + 1)) if len(seen) else seen
    return make_grid(
        horizon, N_TIMES, np.concatenate([np.linspace(0, horizon, N_TIMES + 1), quantiles]), seen
    )
