"""Learning a regime by backward recursion on survival curves."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Floats, Table
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_choice
from sojourn.parallel import chunks, require_jobs, seed_sequence
from sojourn.regimes.entry_time import with_entry, without_entry
from sojourn.regimes.models.default.model import DefaultModel
from sojourn.regimes.models.fitted_stage import FittedStage, event_times, pose_problem
from sojourn.regimes.models.forest import ForestModel
from sojourn.regimes.models.stage_model import (
    Curves,
    HeldOut,
    JointModel,
    StageModel,
    require_curves,
    require_grid,
)
from sojourn.regimes.recursion import backward
from sojourn.regimes.regime import Choice, Regime, best_arms, known_or_open, open_decisions
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.risk_set import RiskSet, in_time
from sojourn.regimes.support import check_support
from sojourn.survival.criteria import Criterion
from sojourn.survival.forest.estimator import SurvivalForest
from sojourn.survival.grid import interpolate
from sojourn.survival.ties import TIME_TOLERANCE
from sojourn.tables.reader import Where

Model: TypeAlias = SurvivalForest | StageModel | JointModel | None
#: The rows whose curves are checked for a stage model that has misread its task.
N_CHECKED = 20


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
    censoring : {"cox", "kaplan-meier", "forest"}, default "cox"
        The model of censoring before the last stage.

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
    censoring: CensoringKind = "cox"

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

        def fit_stage(position: int, later: Curves | None) -> tuple[FittedStage, Curves | None]:
            stage, risk_set, model = data.stages[position], risk_sets[position], models[position]
            grid = model.grid(self.criterion.end, event_times(data, position))
            require_grid(grid, self.criterion.end)
            problem = pose_problem(risk_set, later, grid, self.criterion, self.censoring)
            fit, held_out = (
                model.fit_stage(problem, seeds[position], self.n_jobs) if len(risk_set) else (None, None)
            )
            fitted = FittedStage(grid, stage.open_arms.shape[1], problem.tried, fit)
            if held_out is not None:
                require_curves(held_out(slice(N_CHECKED)), problem.n_arms, grid)
            if not position:
                return fitted, None
            return fitted, self._best_curves(fitted, held_out, stage, data.better, data.stages[position - 1])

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
        models, shared = [], {}
        for position, setting in enumerate(given):
            model = DefaultModel() if setting is None else setting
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

    def _best_curves(
        self, fitted: FittedStage, held_out: HeldOut | None, stage: Stage, better: Better, before: Stage
    ) -> Curves:
        """Return the held-out curve of the best arm, for those who moved on from the risk set before."""
        best = np.ones((len(stage), len(fitted.grid)), np.float32)
        timely = np.flatnonzero(in_time(stage, self.criterion.end))
        if held_out is not None:
            for chunk in chunks(len(timely)):
                rows, curves = timely[chunk], fitted.for_all_arms(held_out(chunk))
                best[rows] = curves[
                    np.arange(len(rows)), self._decide(fitted, curves, stage[rows], better).arm
                ]
        wanted = in_time(before, self.criterion.end)[before.ending == Ending.MOVED_ON]
        return Curves(fitted.grid, best if wanted.all() else best[wanted])

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        entrants, features, fitted = (
            data.stages[stage],
            data.features(stage, self.history),
            self.stages_[stage],
        )
        parts = []
        for rows in chunks(len(entrants)):
            curves = fitted.predict(features[rows], entrants.start[rows], self.n_jobs)
            parts.append(self._decide(fitted, curves, entrants[rows], self.better_))
        return Choice(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("arm", "values", "tied"))
        )

    def _decide(self, fitted: FittedStage, curves: Floats, entrants: Stage, better: Better) -> Choice:
        tried = np.zeros(fitted.n_arms, bool)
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
        where, encoding : optional
            As for `recommend`.

        Returns
        -------
        pandas.DataFrame
            A row for each patient and open arm, indexed by `id` and `arm`, and a column for each time.
        """
        patients, end = self.read_patients(table, where, encoding), self.criterion.end
        at = np.linspace(0, end, 101) if times is None else np.asarray(times, float).reshape(-1)
        if not ((at >= 0) & (at <= end * (1 + TIME_TOLERANCE))).all():
            raise InputError(
                f"times must lie between 0 and {end:g}, the last time that the regime was learned for."
            )
        places, arms, blocks = [], [], []
        for position, rows, waiting in open_decisions(patients):
            entrants, fitted = waiting.stages[position], self.stages_[position]
            curves = fitted.predict(waiting.features(position, self.history), entrants.start, self.n_jobs)
            row, arm = np.nonzero(~np.isnan(self._decide(fitted, curves, entrants, self.better_).values))
            blocks.append(interpolate(fitted.grid, curves[row, arm], at - entrants.start[row, None]))
            places.append(rows[row])
            arms += [self.schema_.stages[position].arms[code] for code in arm]
        place = np.concatenate(places)
        index = pd.MultiIndex.from_arrays([patients.ids[place], arms], names=["id", "arm"])
        frame = pd.DataFrame(np.concatenate(blocks), index, pd.Index(at, name="time"))
        frame = frame.iloc[np.argsort(place, kind="stable")]
        frame.attrs["better"] = self.better_
        return frame
