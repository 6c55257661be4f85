"""Learning a regime by backward recursion on survival curves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sojourn.aliases import Better, Bools, Floats, Label, Table
from sojourn.data.stages import Stage
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, require_between, require_choice, some
from sojourn.parallel import on_threads, require_jobs, seed_sequence
from sojourn.regimes.advice import open_decisions
from sojourn.regimes.choice import Choice, best_arms, known_or_open
from sojourn.regimes.coverage import Coverage
from sojourn.regimes.entry_time import ENTRY, with_entry, without_entry
from sojourn.regimes.least_gains import least_gains_of
from sojourn.regimes.models.bending import band
from sojourn.regimes.models.fitted_stage import FittedStage
from sojourn.regimes.models.outcome_fit import Carried, Model, OutcomeFit, Settings, StageStep
from sojourn.regimes.models.stage_model import StagePrediction, row_chunks
from sojourn.regimes.recursion import backward
from sojourn.regimes.regime import Regime
from sojourn.regimes.stage.causes import THE_EVENT, cause_names, reconciled, with_cause
from sojourn.regimes.stage.censoring import CENSORING_KINDS, CensoringKind
from sojourn.regimes.stage.groundwork import Groundwork
from sojourn.regimes.stage.positivity import Positivity
from sojourn.regimes.stage.risk_set import as_counted, in_time
from sojourn.regimes.support import check_support
from sojourn.regimes.unhandled import EVERYTHING
from sojourn.survival.criteria import Criterion, SurvivalAt, require_criterion
from sojourn.survival.grid import interpolate
from sojourn.survival.ties import TIME_TOLERANCE
from sojourn.tables.labels import several
from sojourn.tables.reader import Where
from sojourn.threads import share, together

Z_95 = NormalDist().inv_cdf(0.975)
#: A curve that has fallen this low has reached 0, and what is left of it cannot rank arms.
NO_CHANCE = 1e-4
#: The names under which the recursion keeps the criterion's outcome, and the first event of any cause.
JUDGED, ALL_CAUSES = "judged", "all_causes"


@dataclass(eq=False, repr=False)
class RegimeLearner(Regime):
    """Learn a dynamic treatment regime from censored times: which arm to give each patient at each stage.

    From the last stage back, it estimates each arm's survival curve given the patient's history and the best
    arms afterwards. It assumes that the history holds everything that drove both the choice of arm and the
    outcome, and that censoring within a stage depends only on the history and the arm. Its own values are
    optimistic: use `evaluate` to learn what the regime is worth.

    Parameters
    ----------
    criterion : RestrictedMean or SurvivalAt
    model : SurvivalForest, CoxModel or a list with one for each stage, optional
        The model fitted at each stage. The default needs no tuning. `SurvivalForest` is dtrSurv's method.
    history : {"full", "current"}, default "full"
        Whether a stage sees all earlier covariates, arms and stage lengths, or only its own covariates and
        the time elapsed.
    random_state : int, optional
        The seed, which the stage model uses too.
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
    min_gain : dict, or a list with one for each stage, optional
        The least gain for which an arm is worth giving, in the criterion's unit, as ``{"B": 30}``.
    all_cause_tolerance : float, optional
        With competing events and a criterion whose `count` is "event": choose only among the arms whose value
        on all causes together is within this share of the best, such as 0.05.

    Attributes
    ----------
    seed_ : int
        The seed used, which repeats the fit as `random_state`.
    stages_ : tuple of FittedStage
    other_outcomes_ : dict
        With competing events, the stages of each cause and of all together, if the regime is followed.
    """

    criterion: Criterion
    model: "Model | Sequence[Model]" = None
    history: History = "full"
    random_state: int | None = None
    n_jobs: int | None = None
    _: KW_ONLY
    ties: Literal["first", "last", "random"] = "first"
    censoring: CensoringKind = "flexible"
    modifiers: Sequence[str] | None = None
    all_cause_tolerance: float | None = None
    min_gain: Mapping[Label, float] | Sequence[Mapping[Label, float] | None] | None = None

    def _handled(self) -> tuple[str, ...]:
        return EVERYTHING

    def _learn(self, data: Trajectories) -> None:
        require_criterion(self.criterion)
        settings, least_gains = (
            self._settings(data),
            least_gains_of(self.min_gain, data.schema, self.criterion),
        )
        check_support(as_counted(data, self.criterion), self.criterion)
        root = seed_sequence(self.random_state)
        self.seed_ = root.entropy
        known, horizon, named = with_entry(data), self.criterion.end, (*settings.modifiers, ENTRY.name)
        with on_threads(self.n_jobs):
            groundwork = share(
                lambda position: Groundwork(known, position, horizon, self.history, named, self.censoring),
                range(len(data.stages)),
            )
            # The recursion takes one stage at a time, so other threads fit ahead what it will ask for.
            ahead: list[Callable[[], object]] = []
            for each, model in reversed(list(zip(groundwork, settings.models, strict=True))):
                if model is None and len(each.entrants):
                    ahead += [each.censoring, each.propensity]
            fitted, *_, self.coverage_ = together(
                partial(self._recurse, known, settings, groundwork, least_gains, root),
                *ahead,
                partial(self._coverage_of, data, groundwork),
            )
        self.stages_, self.other_outcomes_ = fitted.pop(JUDGED), fitted

    def _coverage_of(self, data: Trajectories, groundwork: list[Groundwork]) -> tuple[Coverage, ...]:
        if data.adaptive:  # its groundwork holds the time of entry, which new patients lack
            return super()._cover(data)
        return tuple(
            Coverage.of(each.screened, each.positivity(), self.criterion.end, self.history)
            for each in groundwork
        )

    def _cover(self, data: Trajectories) -> tuple[Coverage, ...]:
        return self.coverage_

    def _recurse(
        self,
        data: Trajectories,
        settings: Settings,
        groundwork: list[Groundwork],
        least_gains: Sequence[Floats],
        root: np.random.SeedSequence,
    ) -> dict[str, tuple[FittedStage, ...]]:
        """Return every outcome's stages, fitted from the last to the first."""
        outcomes = {
            name: OutcomeFit.begin(counted, criterion, settings, groundwork, root)
            for name, (counted, criterion) in self._outcomes(data).items()
        }

        def fit_stage(
            position: int, later: dict[str, Carried] | None
        ) -> tuple[dict[str, FittedStage], dict[str, Carried]]:
            fits = share(
                lambda name: outcomes[name].fit_stage(position, later[name] if later else None), [*outcomes]
            )
            steps, carried = dict(zip(outcomes, fits, strict=True)), {}
            if position:
                self._follow(steps, groundwork[position].positivity(), data.better, least_gains[position])
                carried = {name: outcomes[name].carried(position, step) for name, step in steps.items()}
            return {name: step.fitted for name, step in steps.items()}, carried

        stages = backward(data, fit_stage)
        return {name: without_entry(tuple(each[name] for each in stages), data) for name in outcomes}

    def _settings(self, data: Trajectories) -> Settings:
        require_choice("history", self.history, ("full", "current"))
        require_choice("ties", self.ties, ("first", "last", "random"))
        require_choice("censoring", self.censoring, CENSORING_KINDS)
        require_jobs(self.n_jobs)
        models: list[Any] = (
            list(self.model)
            if isinstance(self.model, Sequence) and not isinstance(self.model, str)
            else [self.model] * len(data.stages)
        )
        if len(models) != len(data.stages):
            raise InputError(
                f"model lists {len(models)} models, but the data have {len(data.stages)} stages."
            )
        return Settings(models, self._modifiers(data, None in models), self.n_jobs)

    def _outcomes(self, data: Trajectories) -> dict[str, tuple[Trajectories, Criterion]]:
        """Return each outcome to be modelled: the data in which it is the event, and how it is judged."""
        outcomes = {JUDGED: (as_counted(data, self.criterion), self.criterion)}
        counts_all = self.criterion.counted(data.better) == "any"
        if self.all_cause_tolerance is not None:
            require_between("all_cause_tolerance", self.all_cause_tolerance, 0, 1)
            if not data.schema.causes or counts_all or data.better != "longer":
                raise InputError(
                    'all_cause_tolerance needs competing events, better="longer" and a criterion with '
                    'count="event".'
                )
            outcomes[ALL_CAUSES] = as_counted(data, SurvivalAt(1, count="any")), self.criterion
        # A copy that is only scored needs nothing but what decides.
        if data.schema.causes and not self._only_scored:
            at_end = SurvivalAt(self.criterion.judged_at, self.criterion.end)
            for cause, name in cause_names(data.schema).items():
                if counts_all or cause != THE_EVENT:  # which otherwise is the judged outcome
                    outcomes[name] = with_cause(data, cause), at_end
        return outcomes

    def _modifiers(self, data: Trajectories, has_default_model: bool) -> tuple[str, ...]:
        modifiers = tuple(map(str, several(self.modifiers)))
        if modifiers and not has_default_model:
            raise InputError("Only the default model takes modifiers. Leave out one or the other.")
        names = dict.fromkeys(column.name for stage in data.schema.stages for column in stage.covariates)
        if unknown := [name for name in modifiers if name not in names]:
            raise InputError(f"modifiers names {some(unknown)}, but the covariates are {some(names, 30)}.")
        return modifiers

    def _follow(
        self, steps: dict[str, StageStep], positivity: Positivity, better: Better, least_gains: Floats
    ) -> None:
        """Decide for a stage's training rows by their held-out curves, and tell every outcome's step."""
        problem = steps[JUDGED].problem
        allowed = positivity.allowed(problem.features, problem.stage.open_arms)
        entrants = replace(problem.stage, open_arms=allowed)

        def follow(rows: slice) -> None:
            curves = {name: step.held_out(rows) for name, step in steps.items() if step.held_out}
            values = {
                name: (step.fitted, step.fitted.for_all_arms(curves[name]))
                for name, step in steps.items()
                if name in (JUDGED, ALL_CAUSES)
            }
            arm = self._decide(
                entrants[rows], better, least_gains, values[JUDGED], values.get(ALL_CAUSES)
            ).arm
            for name, step in steps.items():
                step.follow(rows, curves[name], arm)

        share(follow, row_chunks(*allowed.shape) if len(entrants) else [])

    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""
        entrants = data.stages[stage]
        least_gains: Floats = np.zeros(entrants.open_arms.shape[1])
        if self.min_gain is not None:
            least_gains = least_gains_of(self.min_gain, self.schema_, self.criterion)[stage]
        features = data.features(stage, self.history)

        def decide(rows: slice) -> tuple[NDArray[Any] | None, ...]:
            fitted, start, all_causes = self.stages_[stage], entrants.start[rows], None
            prediction = fitted.predict(features[rows], start, self.n_jobs, with_errors=not self._only_scored)
            if self.all_cause_tolerance is not None:
                guard = self.other_outcomes_[ALL_CAUSES][stage]
                all_causes = (
                    guard,
                    guard.predict(features[rows], start, self.n_jobs, with_errors=False).curves,
                )
            choice = self._decide(
                entrants[rows], self.better_, least_gains, (fitted, prediction.curves), all_causes
            )
            limits = self._margin_limits(choice, prediction, start)
            return choice.arm, choice.values, choice.tied, limits, choice.ruled_out

        with on_threads(self.n_jobs):
            parts = share(decide, row_chunks(*entrants.open_arms.shape))
        choice = Choice(*map(np.concatenate, zip(*parts, strict=True)))
        return replace(choice, least_gains=least_gains) if least_gains.any() else choice

    def by_cause(self, data: Trajectories, stage: int) -> dict[str, Floats]:
        """See `Regime.by_cause`."""
        if not self.schema_.causes or self._only_scored:
            return {}
        features, start = data.features(stage, self.history), data.stages[stage].start
        at_end, columns = SurvivalAt(self.criterion.judged_at), {}
        for name, stages in {JUDGED: self.stages_, **self.other_outcomes_}.items():
            grid, curves = (
                stages[stage].grid,
                stages[stage].predict(features, start, self.n_jobs, with_errors=False).curves,
            )
            columns[name] = (
                self.criterion.of_arms(grid, curves, start)
                if name == ALL_CAUSES
                else 1 - at_end.of_arms(grid, curves, start)
            )
        names, judged = list(cause_names(self.schema_).values()), columns.pop(JUDGED)
        counts_all = self.criterion.counted(self.better_) == "any"
        incidences = reconciled([columns.pop(name, judged) for name in names], judged, counts_all)
        return dict(zip(names, incidences, strict=True)) | columns

    def _margin_limits(self, choice: Choice, prediction: StagePrediction, start: Floats) -> Floats:
        if prediction.errors is None:
            return np.full((len(start), 2), np.nan)
        (rival, margin), rows = choice.runner_up(self.better_), np.arange(len(start))
        parts = prediction.errors[rows, choice.arm] - prediction.errors[rows, rival]
        error = np.sqrt(np.square(parts).sum(axis=1, dtype=np.float64).astype(np.float32))
        most = (self.criterion.ceiling - self.criterion.secured(start))[:, None]
        return np.asarray(np.clip(margin[:, None] + np.outer(error, [-Z_95, Z_95]), -most, most))

    def _decide(
        self,
        entrants: Stage,
        better: Better,
        least_gains: Floats,
        judged: tuple[FittedStage, Floats],
        all_causes: tuple[FittedStage, Floats] | None,
    ) -> Choice:
        """Choose by the criterion's curves, among the arms that any curves of all causes allow."""
        fitted, curves = judged
        values = self.criterion.of_arms(fitted.grid, curves, entrants.start)
        if np.isnan(values).any():
            raise InputError("The stage model's curves hold NaN, so no arm can be chosen.")
        merits = values * (values > NO_CHANCE) if self.criterion.is_probability else values
        allowed = known_or_open(entrants.open_arms & fitted.is_tried, entrants.open_arms)
        ruled_out = np.zeros_like(allowed)
        if all_causes is not None and self.all_cause_tolerance is not None:
            overall = self.criterion.of_arms(all_causes[0].grid, all_causes[1], entrants.start) * allowed
            ruled_out = allowed & (
                overall < (1 - self.all_cause_tolerance) * overall.max(axis=1, keepdims=True)
            )
        leaders = best_arms(
            merits - least_gains * (1 if better == "longer" else -1), allowed & ~ruled_out, better
        )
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
        return Choice(
            arm,
            np.where(self._has_value(fitted, entrants), values, np.nan),
            n_leaders > 1,
            ruled_out=ruled_out,
        )

    def _has_value(self, fitted: FittedStage, entrants: Stage) -> Bools:
        """Mark the open arms that somebody tried, and past the horizon all, since they are then alike."""
        return np.asarray(
            entrants.open_arms & (fitted.is_tried | ~in_time(entrants, self.criterion.end)[:, None])
        )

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
        frame = pd.DataFrame({name: each.stack(future_stack=True) for name, each in curves.items()})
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
            prediction = fitted.predict(
                waiting.features(position, self.history), entrants.start, self.n_jobs, bands
            )
            row, arm = np.nonzero(self._has_value(fitted, entrants))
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
