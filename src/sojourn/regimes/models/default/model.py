"""A stage's curve from its parts: the event within the stage, or a move and the event after it.

Fitting the parts apart keeps an arm's effect on one from being diluted by the noise of the others, and lets
stages share their hazards. Censoring within the stage only shortens the time at risk, so it cannot bias them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.features import Features
from sojourn.data.stages import Ending
from sojourn.data.trajectories import Trajectories
from sojourn.kernels import kernel_array
from sojourn.regimes.models.bending import bend, shape_variance
from sojourn.regimes.models.completing import Completed, complete
from sojourn.regimes.models.default.averaging import Averaging
from sojourn.regimes.models.default.basis import LogRisk
from sojourn.regimes.models.default.correction import Correction
from sojourn.regimes.models.default.hazards import AfterMove, Hazard
from sojourn.regimes.models.default.regression import fit_log_risks
from sojourn.regimes.models.default.stacking import StageRows, by_lag
from sojourn.regimes.models.fitted_stage import effective_weights, with_competed
from sojourn.regimes.models.stage_model import HeldOut, StagePrediction, StageProblem, row_chunks
from sojourn.regimes.stage.censoring import CensoringModel
from sojourn.regimes.stage.composing import compose
from sojourn.regimes.stage.risk_set import RiskSet, in_time
from sojourn.regimes.stage.screening import columns_of
from sojourn.survival.curve_cox import proportional_curves
from sojourn.survival.grid import is_instant, make_grid
from sojourn.survival.outcome_curves import OutcomeCurves
from sojourn.survival.ties import reaches
from sojourn.threads import share, together

#: Cells spread evenly, and as many at quantiles of the times.
N_TIMES = 40
#: The hazard models' values are refined on at most this many rows of a stage.
MOST_ROWS = 100_000


@dataclass(frozen=True)
class DefaultFit:
    """The fitted parts of one stage; `moving` and `after_move` are None if nobody moved on."""

    grid: Floats
    event: Hazard
    moving: Hazard | None = None
    after_move: AfterMove | None = None
    correction: Correction | None = None
    averaging: Averaging | None = None
    shape_variance: Floats | None = None

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return curves of shape (n_rows, n_arms, n_knots)."""
        return self._predict(features, start, n_jobs, with_errors=False).curves

    def with_errors(self, features: Features, start: Floats, n_jobs: int | None = None) -> StagePrediction:
        """Return the curves and their errors."""
        return self._predict(features, start, n_jobs, with_errors=True)

    def _predict(
        self, features: Features, start: Floats, n_jobs: int | None, with_errors: bool
    ) -> StagePrediction:
        """Bend the hazard models' curves to the averaged and corrected values."""
        curves, errors, refinement = self.of_hazards(features), None, self.averaging or self.correction
        if refinement is None:
            return StagePrediction(curves)
        values = refinement.criterion.of_arms(self.grid, curves, start)
        if self.averaging is not None:
            values, errors = self.averaging.apply(values, features, start, with_errors)
        if self.correction is not None:
            changes = self.correction.changes(features, values, n_jobs)
            values = values + changes
            # A forest has no error of its own to give, so all that it changes is counted as doubt.
            errors = None if errors is None else np.dstack([errors, changes.astype(np.float32)])
        bent = bend(refinement.criterion, self.grid, curves, start, values)
        return StagePrediction(bent, errors, self.shape_variance)

    def of_hazards(self, features: Features) -> Floats:
        """Return the curves of the hazard models alone."""
        if self.moving is None or self.after_move is None:
            return proportional_curves(self.event.baselines, self.event.log_risk(features))
        parts = self.event.log_risk, self.moving.log_risk, self.after_move.relative_log_risk
        risks = np.exp(np.stack([log_risk(features) for log_risk in parts], axis=2)).astype(np.float32)
        hazards = np.stack([self.event.baselines, self.moving.baselines], axis=1, dtype=np.float32)
        after, period = (
            kernel_array(self.after_move.hazards, np.float32),
            kernel_array(self.after_move.period, np.uint8),
        )
        curves = np.empty((*risks.shape[:2], len(self.grid)), np.float32)
        # The kernel does not check bounds, and these arrays may come from a file.
        if (
            not hazards.shape[::2] == after.shape[::2] == period.shape == curves.shape[1:]
            or period.max() >= after.shape[1]
        ):
            raise ValueError("the parts of the model do not fit together")
        work = np.empty((3, sum(after.shape[1:])), np.float32)
        compose(risks, hazards, after, period, is_instant(self.grid), work, curves)
        return curves


@dataclass(frozen=True)
class DefaultModel:
    """The default stage model. `modifiers` names covariates that are believed to change the arms' effects."""

    modifiers: tuple[str, ...] = ()

    def stage_models(
        self, data: Trajectories, risk_sets: Sequence[RiskSet], seed: np.random.SeedSequence
    ) -> list["_DefaultStage"]:
        """Fit the log risks of the event and of moving on to all stages together."""
        events, moves, move_times, n_current, nobody = {}, {}, [], [], data.take(slice(0))
        for position, (risk_set, schema) in enumerate(zip(risk_sets, data.schema.stages, strict=True)):
            stage = risk_set.stage
            own = set(nobody.features(position, "current").columns)
            n_current.append(sum(column in own for column in risk_set.features.columns))
            features = by_lag(risk_set.features, [each.label for each in data.schema.stages], position)
            move_times.append(stage.length[stage.ending == Ending.MOVED_ON])
            rows_with = partial(
                StageRows, features, n_current[-1], stage.arm, schema.arms, modifiers=self.modifiers
            )
            counted = partial(_counted, risk_set, cache(partial(risk_set.fit_censoring, "cox")))
            if len(risk_set):
                event_times = stage.length[stage.ending == Ending.EVENT]
                events[position] = rows_with(
                    counted(risk_set.event_steps(_grid(risk_set.horizon, event_times)))
                )
            if risk_set.moved_in_time.any():
                moves[position] = rows_with(
                    counted(risk_set.move_steps(_grid(risk_set.horizon, move_times[-1])))
                )

        def fit_jointly(stages: dict[int, StageRows]) -> dict[int, LogRisk]:
            return (
                dict(zip(stages, fit_log_risks(list(stages.values()), seed), strict=True)) if stages else {}
            )

        event, moving = share(fit_jointly, [events, moves])
        arms = [schema.arms for schema in data.schema.stages]
        return [
            _DefaultStage(
                event.get(position),
                moving.get(position),
                move_times[position],
                n_current[position],
                self.modifiers,
                arms.count(arms[position]) > 1,
            )
            for position in range(len(risk_sets))
        ]


@dataclass(frozen=True)
class _DefaultStage:
    """One stage's share of the log risks that were fitted to all stages."""

    event: LogRisk | None
    moving: LogRisk | None
    move_times: Floats
    n_current: int
    modifiers: tuple[str, ...]
    shares_arms: bool

    def grid(self, horizon: float, event_times: Floats) -> Floats:
        """Return the knots on which the stage's curves live."""
        return _grid(horizon, np.concatenate([event_times, self.move_times]))

    def fit_stage(
        self, problem: StageProblem, seed: np.random.SeedSequence, n_jobs: int | None = None
    ) -> tuple[DefaultFit, HeldOut]:
        """Fit the other parts. Shrunk as they are, one row moves them little, so none is held out."""
        risk_set, features, stage, grid = (
            problem.risk_set,
            problem.features,
            problem.stage,
            problem.outcomes.grid,
        )
        seeds = seed.spawn(4)

        def hazard(log_risk: LogRisk, steps: OutcomeCurves) -> Hazard:
            tried = replace(log_risk, coefficients=log_risk.coefficients[:, problem.tried])
            return Hazard.fit(tried, features, problem.arm, _counted(risk_set, problem.censoring, steps))

        assert self.event is not None  # a problem has rows
        parts: list[Callable[[], Any]] = [partial(hazard, self.event, risk_set.event_steps(grid))]
        if self.moving is not None and problem.later is not None:
            rows = risk_set.moved_in_time
            later = problem.later.values[rows[stage.ending == Ending.MOVED_ON]]
            outcomes = OutcomeCurves.from_curves(
                problem.later.grid, later, (risk_set.left - stage.length)[rows]
            ).weighted(effective_weights(risk_set)[rows])
            movers = StageRows(
                features[rows],
                self.n_current,
                problem.arm[rows],
                tuple(range(problem.n_arms)),
                outcomes,
                self.modifiers,
            )
            parts.append(partial(hazard, self.moving, risk_set.move_steps(grid)))
            parts.append(partial(AfterMove.fit, movers, stage.length[rows], grid, seeds[0]))
        fit = self._refined(DefaultFit(grid, *together(*parts)), problem, seeds[1:], n_jobs)
        return fit, lambda rows: fit.curves(features[rows], stage.start[rows], n_jobs)

    def _refined(
        self, fit: DefaultFit, problem: StageProblem, seeds: list[np.random.SeedSequence], n_jobs: int | None
    ) -> DefaultFit:
        """Average the hazard models with the regression, and correct what both miss."""
        rows = np.flatnonzero(in_time(problem.stage, problem.criterion.judged_at))
        rows = np.sort(np.random.default_rng(seeds[0]).permutation(rows)[:MOST_ROWS])
        if not problem.outcomes.masses.events[rows].any():
            return fit
        features, start, own = (
            problem.features[rows],
            problem.stage.start[rows],
            (np.arange(len(rows)), problem.arm[rows]),
        )
        runs = row_chunks(len(rows), problem.n_arms)
        parts = share(lambda run: complete(problem, rows[run], fit.of_hazards(features[run])), runs)
        completed = Completed(*map(np.concatenate, zip(*parts, strict=True)))
        modifiers = columns_of(self.modifiers, features.columns)
        averaging = Averaging.fit(
            problem, rows, completed, modifiers, self.shares_arms or fit.moving is not None, seeds[1]
        )
        values = np.vstack(
            share(lambda run: averaging.apply(completed.values[run], features[run], start[run]).values, runs)
        )
        residual = completed.residual + (completed.values - values)[own]
        correction = Correction.fit(problem, rows, values, residual, seeds[2], n_jobs)
        # Clusters that differ leave the level of every curve in doubt, even where they spare the margins.
        levels, sampling = np.eye(problem.n_arms)[own[1]], problem.risk_set.sampling[rows]
        shape = shape_variance(problem) * sampling.design_effect(levels, values[own] + residual, residual)
        return replace(fit, averaging=averaging, correction=correction, shape_variance=shape)


def _counted(
    risk_set: RiskSet, censoring: Callable[[], CensoringModel], steps: OutcomeCurves
) -> OutcomeCurves:
    """Allow for competing events, after which a patient is as if in the stage for ever, and for weights."""
    return with_competed(risk_set, steps, censoring).weighted(effective_weights(risk_set))


def _grid(horizon: float, times: Floats) -> Floats:
    seen = times[reaches(horizon, times)]
    quantiles = np.quantile(seen, np.linspace(0, 1, N_TIMES + 1)) if len(seen) else seen
    return make_grid(
        horizon, N_TIMES, np.concatenate([np.linspace(0, horizon, N_TIMES + 1), quantiles]), seen
    )
