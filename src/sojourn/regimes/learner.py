"""Learning a regime by backward recursion on survival curves."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Floats, Table
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice, some
from sojourn.parallel import chunks, require_jobs, seed_sequence
from sojourn.regimes.entry_time import with_entry, without_entry
from sojourn.regimes.models.bending import band
from sojourn.regimes.models.completing import complete
from sojourn.regimes.models.default.model import DefaultModel
from sojourn.regimes.models.fitted_stage import FittedStage, event_times, pose_problem
from sojourn.regimes.models.forest import ForestModel
from sojourn.regimes.models.stage_model import (
    Curves,
    HeldOut,
    JointModel,
    StageModel,
    StagePrediction,
    StageProblem,
    require_curves,
    require_grid,
)
from sojourn.regimes.recursion import backward
from sojourn.regimes.regime import Choice, Regime, best_arms, known_or_open, open_decisions
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.positivity import Positivity
from sojourn.regimes.stage.risk_set import RiskSet, in_time
from sojourn.regimes.support import check_support
from sojourn.survival.criteria import Criterion
from sojourn.survival.forest.estimator import SurvivalForest
from sojourn.survival.grid import interpolate
from sojourn.survival.kaplan_meier import normal_quantile
from sojourn.survival.ties import TIME_TOLERANCE
from sojourn.tables.labels import several
from sojourn.tables.reader import Where

Model: TypeAlias = SurvivalForest | StageModel | JointModel | None
#: The rows whose curves are checked for a stage model that has misread its task.
N_CHECKED = 20
Z_95 = normal_quantile(0.95)


class _Carried(NamedTuple):
    """A stage's held-out curves under the best arm, and its residuals added to those of later stages."""

    curves: Curves
    residuals: Floats


@dataclass(eq=False, repr=False)
class RegimeLearner(Regime):
    """Learn which arm to give each patient at each stage, from censored times.

    From the last stage back, it estimates each arm's survival curve given the patient's history and the best
    arms afterwards. It assumes that the history holds everything that drove both the choice of arm and the
    outcome, and that censoring within a stage depends only on the history and the arm. Its own values are
    optimistic: use `evaluate` to learn what the regime is worth.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt
    model : SurvivalForest, CoxModel or a list with one for each stage, optional
        By default our best stage model, which needs no tuning. `SurvivalForest` is the paper's method.
    history : {"full", "current"}, default "full"
        Whether a stage sees all earlier covariates, arms and stage lengths, or only its own covariates and
        the time elapsed.
    random_state : int, optional
        Governs the model too.
    n_jobs : int, optional
        Threads; -1 for all cores. The result does not depend on it.
    ties : {"first", "last", "random"}, default "first"
        Which of several equally good arms is recommended. "random" draws from the seed and the stage's
        covariates, so that a patient always gets the same answer.
    censoring : {"flexible", "cox", "kaplan-meier", "forest"}, default "flexible"
        The model of censoring within a stage: a Cox model, with boosted trees where they predict better.
    modifiers : list of str, optional
        Covariates that were believed, before the data were seen, to change the arms' effects. The default
        model needs less evidence to use them. Others are still used where the evidence is strong.

    Attributes
    ----------
    seed_ : int
        The seed used, which repeats the fit as `random_state`.
    """

    criterion: Criterion
    model: Model | Sequence[Model] = None
    history: History = "full"
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    ties: Literal["first", "last", "random"] = "first"
    censoring: CensoringKind = "flexible"
    modifiers: Sequence[str] | None = None

    def _learn(self, data: Trajectories) -> None:
        require_choice("history", self.history, ("full", "current"))
        require_choice("ties", self.ties, ("first", "last", "random"))
        require_choice("censoring", self.censoring, CENSORING_KINDS)
        require_jobs(self.n_jobs)
        check_support(data, self.criterion)
        data, root = with_entry(data), seed_sequence(self.random_state)
        self.seed_, seeds = root.entropy, root.spawn(len(data.stages) + 1)
        risk_sets = [self._risk_set(data, position) for position in range(len(data.stages))]
        models = self._stage_models(data, risk_sets, seeds[-1])

        def fit_stage(position: int, later: _Carried | None) -> tuple[FittedStage, _Carried | None]:
            stage, risk_set, model = data.stages[position], risk_sets[position], models[position]
            grid = model.grid(self.criterion.end, event_times(data, position))
            require_grid(grid, self.criterion.end)
            problem = pose_problem(
                risk_set, later.curves if later else None, grid, self.criterion, self.censoring
            )
            problem = replace(problem, later_residuals=later.residuals if later else None)
            fit, held_out = (
                model.fit_stage(problem, seeds[position], self.n_jobs) if len(risk_set) else (None, None)
            )
            fitted = FittedStage(grid, stage.open_arms.shape[1], problem.tried, fit)
            if held_out is not None:
                require_curves(held_out(slice(N_CHECKED)), problem.n_arms, grid)
            return fitted, self._carry_back(fitted, problem, held_out, data, position) if position else None

        self.stages_ = without_entry(backward(data, fit_stage), data)

    def _risk_set(self, data: Trajectories, position: int) -> RiskSet:
        entrants = RiskSet.of(data, position, self.criterion.end, self.history)
        return entrants if entrants.in_time.all() else entrants[entrants.in_time]

    def _stage_models(
        self, data: Trajectories, risk_sets: list[RiskSet], seed: np.random.SeedSequence
    ) -> list[StageModel]:
        given = self.model if isinstance(self.model, list | tuple) else [self.model] * len(data.stages)
        if len(given) != len(data.stages):
            raise InputError(f"model lists {len(given)} models, but the data have {len(data.stages)} stages.")
        models, shared, modifiers = [], {}, self._modifiers(data, None in given)
        for position, setting in enumerate(given):
            model = DefaultModel(modifiers) if setting is None else setting
            if isinstance(model, JointModel):
                if id(setting) not in shared:
                    shared[id(setting)] = model.stage_models(data, risk_sets, seed)
                model = shared[id(setting)][position]
            elif isinstance(model, SurvivalForest):
                model = ForestModel(model)
            if not isinstance(model, StageModel):
                raise InputError(
                    "model must be None, a SurvivalForest, a CoxModel, or your own with the methods grid and "
                    f"fit_stage, not {model!r}."
                )
            models.append(model)
        return models

    def _modifiers(self, data: Trajectories, has_default_model: bool) -> tuple[str, ...]:
        modifiers = tuple(map(str, several(self.modifiers)))
        if modifiers and not has_default_model:
            raise InputError("Only the default model takes modifiers. Leave out one or the other.")
        names = dict.fromkeys(column.name for stage in data.schema.stages for column in stage.covariates)
        if unknown := [name for name in modifiers if name not in names]:
            raise InputError(f"modifiers names {some(unknown)}, but the covariates are {some(names, 30)}.")
        return modifiers

    def _carry_back(
        self,
        fitted: FittedStage,
        problem: StageProblem,
        held_out: HeldOut | None,
        data: Trajectories,
        position: int,
    ) -> _Carried:
        """Return what the stage before needs of those who moved on from its risk set."""
        stage, before, entrants = data.stages[position], data.stages[position - 1], problem.stage
        best, residuals = np.ones((len(stage), len(fitted.grid)), np.float32), np.zeros(len(stage))
        timely = np.flatnonzero(in_time(stage, self.criterion.end))
        if held_out is not None:
            allowed = Positivity.fit(problem.risk_set).allowed(problem.features, entrants.open_arms)
            entrants = replace(entrants, open_arms=allowed)
            for chunk in chunks(len(timely)):
                curves = held_out(chunk)
                completed = complete(problem, np.arange(len(timely))[chunk], curves)
                residuals[timely[chunk]] = completed.residual + completed.later
                prediction = StagePrediction(fitted.for_all_arms(curves))
                arm = self._decide(fitted, prediction, entrants[chunk], data.better).arm
                best[timely[chunk]] = prediction.curves[np.arange(len(arm)), arm]
        wanted = in_time(before, self.criterion.end)[before.ending == Ending.MOVED_ON]
        return _Carried(Curves(fitted.grid, best if wanted.all() else best[wanted]), residuals[wanted])

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        entrants, fitted, parts = data.stages[stage], self.stages_[stage], []
        features = data.features(stage, self.history)
        for rows in chunks(len(entrants)):
            prediction = fitted.predict(features[rows], entrants.start[rows], self.n_jobs)
            choice = self._decide(fitted, prediction, entrants[rows], self.better_)
            limits = self._margin_limits(choice, prediction, entrants.start[rows])
            parts.append((choice.arm, choice.values, choice.tied, limits))
        return Choice(*map(np.concatenate, zip(*parts, strict=True)))

    def _margin_limits(self, choice: Choice, prediction: StagePrediction, start: Floats) -> Floats:
        if prediction.errors is None:
            return np.full((len(start), 2), np.nan)
        (rival, margin), rows = choice.runner_up(self.better_), np.arange(len(start))
        error = np.linalg.norm(prediction.errors[rows, choice.arm] - prediction.errors[rows, rival], axis=1)
        most = (self.criterion.ceiling - self.criterion.secured(start))[:, None]
        return np.asarray(np.clip(margin[:, None] + np.outer(error, [-Z_95, Z_95]), -most, most))

    def _decide(
        self, fitted: FittedStage, prediction: StagePrediction, entrants: Stage, better: Better
    ) -> Choice:
        curves, tried = prediction.curves, np.zeros(fitted.n_arms, bool)
        tried[fitted.tried] = True
        known = entrants.open_arms & tried
        values = self.criterion.of_arms(fitted.grid, curves, entrants.start)
        if np.isnan(values).any():
            raise InputError("The stage model's curves hold NaN, so no arm can be chosen.")
        leaders = best_arms(values, known_or_open(known, entrants.open_arms), better)
        if (tie_break := self.criterion.tie_break) is not None:
            leaders = best_arms(tie_break.of_arms(fitted.grid, curves, entrants.start), leaders, better)
        n_leaders = leaders.sum(axis=1)
        place = n_leaders - 1 if self.ties == "last" else 0 * n_leaders
        if self.ties == "random":
            draws = pd.util.hash_pandas_object(
                pd.DataFrame(entrants.covariates).assign(seed=self.seed_), index=False
            )
            place = (draws.to_numpy() >> 8).astype(np.int64) % n_leaders
        arm = (np.cumsum(leaders, axis=1) > place[:, None]).argmax(axis=1)
        past = ~in_time(entrants, self.criterion.end)[:, None]
        return Choice(arm, np.where(known | (past & entrants.open_arms), values, np.nan), n_leaders > 1)

    def predict_curves(
        self,
        table: Table,
        times: ArrayLike | None = None,
        *,
        measurements: Table | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Return each open arm's survival curve for new patients, if the regime is followed afterwards.

        Parameters
        ----------
        table : frame or path
            As for `recommend`.
        times : array-like, optional
            On the study's clock, up to the criterion's end; by default 101 evenly spaced times. A curve is 1
            until the patient's open decision.
        measurements, where, encoding : optional
            As for `recommend`.

        Returns
        -------
        pandas.DataFrame
            A row for each patient and open arm, indexed by `id` and `arm`, and a column for each time.
        """
        patients = self.read_patients(table, where, encoding, measurements)
        return self.curves_of(patients, times, bands=False)["survival"]

    def predict_bands(
        self,
        table: Table,
        times: ArrayLike | None = None,
        *,
        measurements: Table | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Return the curves of `predict_curves` with pointwise 95% limits, which only the default model has.

        Parameters
        ----------
        table, times, measurements, where, encoding
            As for `predict_curves`.

        Returns
        -------
        pandas.DataFrame
            Indexed by `id`, `arm` and `time`, with the columns `survival`, `lower` and `upper`.
        """
        curves = self.curves_of(self.read_patients(table, where, encoding, measurements), times, bands=True)
        frame = pd.DataFrame({name: each.stack() for name, each in curves.items()})
        frame.attrs["better"] = self.better_
        return frame

    def curves_of(
        self, patients: Trajectories, times: ArrayLike | None, bands: bool
    ) -> dict[str, pd.DataFrame]:
        """Return frames like that of `predict_curves`: `survival`, and with `bands` `lower` and `upper`."""
        end = self.criterion.end
        at = np.linspace(0, end, 101) if times is None else np.asarray(times, float).reshape(-1)
        if not ((at >= 0) & (at <= end * (1 + TIME_TOLERANCE))).all():
            raise InputError(
                f"times must lie between 0 and {end:g}, the last time that the regime was learned for."
            )
        places, arms, blocks = [], [], []
        for position, rows, waiting in open_decisions(patients):
            entrants, fitted = waiting.stages[position], self.stages_[position]
            prediction = fitted.predict(waiting.features(position, self.history), entrants.start, self.n_jobs)
            row, arm = np.nonzero(~np.isnan(self._decide(fitted, prediction, entrants, self.better_).values))
            edges = band(self.criterion, fitted.grid, prediction, entrants.start, Z_95) if bands else ()
            since = at - entrants.start[row, None]
            blocks.append(
                [interpolate(fitted.grid, each[row, arm], since) for each in (prediction.curves, *edges)]
            )
            places.append(rows[row])
            arms += [self.schema_.stages[position].arms[code] for code in arm]
        place = np.concatenate(places)
        index = pd.MultiIndex.from_arrays([patients.ids[place], arms], names=["id", "arm"])
        frames = {}
        for name, values in zip(("survival", "lower", "upper"), np.concatenate(blocks, axis=1), strict=False):
            frames[name] = pd.DataFrame(values, index, pd.Index(at, name="time")).iloc[
                np.argsort(place, kind="stable")
            ]
            frames[name].attrs["better"] = self.better_
        return frames
