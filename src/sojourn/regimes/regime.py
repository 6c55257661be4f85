"""What every regime offers, however it was learned."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

import sojourn
from sojourn.aliases import Better, Bools, Floats, Ints, Progress, Table
from sojourn.data.stages import Ending
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, warn
from sojourn.parallel import chunks, one_blas_thread
from sojourn.regimes.coverage import Coverage
from sojourn.regimes.recursion import reporting_to
from sojourn.regimes.stage.known_propensity import refuse_wrong_propensities
from sojourn.regimes.training_sample import TrainingSample
from sojourn.regimes.unhandled import refuse_unhandled
from sojourn.tables.reader import Where

#: Values this close, relative to their size, are tied. Curves are single precision.
TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Choice:
    """A regime's decisions for the entrants of one stage.

    Attributes
    ----------
    arm : ndarray of shape (n_entrants,)
        The code of the chosen arm, which is always open to the patient.
    values : ndarray of shape (n_entrants, n_arms)
        NaN for an arm that is not open, or where the method gives no value.
    tied : ndarray of shape (n_entrants,)
        Whether the best arms cannot be told apart.
    margin_limits : ndarray of shape (n_entrants, 2) or None
        Of the chosen arm's gain over the `runner_up`, if the method has them.
    allowed : ndarray of shape (n_entrants, n_arms) or None
        The arms among which it chose, if those may be fewer than the open ones.
    """

    arm: Ints
    values: Floats
    tied: Bools
    margin_limits: Floats | None = None
    allowed: Bools | None = None

    @classmethod
    def without_values(cls, arm: Ints, open_arms: Bools) -> Self:
        """Return the decisions of a method that gives a rule only."""
        return cls(arm, np.full(open_arms.shape, np.nan), np.zeros(len(arm), bool))

    def runner_up(self, better: Better) -> tuple[Ints, Floats]:
        """Return the next best arm, and how far it is behind; NaN if no other has a value."""
        rows = np.arange(len(self.arm))
        behind = (self.values[rows, self.arm, None] - self.values) * (1 if better == "longer" else -1)
        behind[rows, self.arm] = np.nan
        if self.allowed is not None:
            behind[~self.allowed] = np.nan
        rival = np.where(np.isnan(behind), np.inf, behind).argmin(axis=1)
        return rival, np.where(self.tied, 0 * behind[rows, rival], behind[rows, rival])


def best_arms(values: Floats, among: Bools, better: Better) -> Bools:
    """Mark, in each row, the arms among those allowed that tie for the best value."""
    gain = np.where(among, values if better == "longer" else -values, -np.inf)
    best = gain.max(axis=1, keepdims=True)
    leaders: Bools = among & (gain >= best - TIE_TOLERANCE * np.abs(best))
    return leaders


def known_or_open(known: Bools, open_arms: Bools) -> Bools:
    """Mark the arms to choose among: one without a value goes only to a patient who can have no other."""
    return np.where(known.any(axis=1, keepdims=True), known, open_arms)


def choose_best(values: Floats, open_arms: Bools, better: Better) -> Choice:
    """Choose the open arm with the best value, where NaN is no value; ties go to the first."""
    leaders = best_arms(
        np.nan_to_num(values), known_or_open(open_arms & ~np.isnan(values), open_arms), better
    )
    return Choice(leaders.argmax(axis=1), np.where(open_arms, values, np.nan), leaders.sum(axis=1) > 1)


def open_decisions(patients: Trajectories) -> Iterator[tuple[int, Ints, Trajectories]]:
    """Yield chunks of patients who wait at the same stage: that stage, their positions, and their paths."""
    for position, stage in enumerate(patients.stages):
        waiting = stage.patients[stage.ending == Ending.OPEN]
        for chunk in chunks(len(waiting)) if len(waiting) else ():
            rows = waiting[chunk]
            yield position, rows, patients if len(rows) == len(patients) else patients.take(rows)


class Regime(BaseEstimator, ABC):
    """A method that learns which arm to give at each stage.

    Attributes
    ----------
    schema_ : Schema
        The columns and labels of the training data.
    better_ : {"longer", "shorter"}
    training_sample_ : TrainingSample
        Lets `evaluate` recognise the training data.
    coverage_ : tuple of Coverage
        What each stage's training data cover. Empty for a stated regime, and one saved in format 1.
    """

    #: Whether an arm is withheld from patients of a kind who never had it. A printed rule must be kept to.
    withholds_unsupported: ClassVar[bool] = True
    coverage_: tuple[Coverage, ...] = ()
    _only_scored = False

    def fit(self, data: Trajectories, progress: Progress | None = None) -> Self:
        """Learn the regime.

        Parameters
        ----------
        data : Trajectories
        progress : callable, optional
            Called after each stage with the rows fitted so far and their total.

        Returns
        -------
        self
        """
        if not isinstance(data, Trajectories):
            raise InputError("fit takes Trajectories: build them with Trajectories.from_long or from_wide.")
        refuse_unhandled(type(self).__name__, data, self._handled())
        refuse_wrong_propensities(data)
        with reporting_to(progress), one_blas_thread:
            self._learn(data)
        self.schema_, self.better_, self.training_sample_ = data.schema, data.better, TrainingSample.of(data)
        self.coverage_ = self._cover(data)
        if self.withholds_unsupported:
            nobody = data.take(slice(0))
            for position, (coverage, schema) in enumerate(
                zip(self.coverage_, data.schema.stages, strict=False)
            ):
                if sentences := coverage.warnings(schema, nobody.features(position, coverage.history)):
                    warn(" ".join(sentences))
        return self

    def _handled(self) -> Collection[str]:
        """Return what the method allows for, of competing events, late entry, weights and clusters."""
        return ()

    def _cover(self, data: Trajectories) -> tuple[Coverage, ...]:
        criterion = getattr(self, "criterion", None)
        horizon = criterion.end if criterion else None
        history: History = getattr(self, "history", "full")
        return tuple(Coverage.fit(data, position, horizon, history) for position in range(len(data.stages)))

    @abstractmethod
    def _learn(self, data: Trajectories) -> None:
        """Set the fitted attributes."""

    @abstractmethod
    def choose(self, data: Trajectories, stage: int) -> Choice:
        """Decide for every entrant of a stage (counted from 0), in data coded with the regime's schema."""

    def decide(self, data: Trajectories, stage: int) -> Choice:
        """Return what `choose` does among the arms that the training data support, with every arm's value."""
        choice, entrants = self.choose(data, stage), data.stages[stage]
        if not (self.withholds_unsupported and self.coverage_):
            return choice
        allowed = self.coverage_[stage].allowed(data, stage)
        rows = np.flatnonzero((allowed != entrants.open_arms).any(axis=1))
        if not len(rows):
            return choice
        narrowed = data.take(entrants.patients[rows])
        stages = list(narrowed.stages)
        stages[stage] = replace(stages[stage], open_arms=allowed[rows])
        again = self.choose(replace(narrowed, stages=tuple(stages)), stage)
        choice.arm[rows], choice.tied[rows] = again.arm, again.tied
        if choice.margin_limits is not None:
            choice.margin_limits[rows] = again.margin_limits
        if choice.allowed is not None:
            allowed = choice.allowed.copy()
            allowed[rows] = again.allowed
        return replace(choice, allowed=allowed)

    def by_cause(self, data: Trajectories, stage: int) -> dict[str, Floats]:
        """Return what each arm does to each competing cause, of shape (n_entrants, n_arms), by name."""
        return {}

    def recommend(
        self,
        table: Table,
        *,
        measurements: Table | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Recommend an arm for each patient's open decision.

        Parameters
        ----------
        table : frame or path
            In the training layout. Each patient's last row is the open decision: its arm, time and event
            may be empty or absent.
        measurements : frame or path, optional
            The patients' dated covariates, if the training data had such a table.
        where : dict, optional
            Keep only the rows with these values, as ``{"PARAMCD": "OS"}``.
        encoding : str, optional
            Of a text file that is not in UTF-8, UTF-16 or Windows-1252.

        Returns
        -------
        pandas.DataFrame
            A row per patient in order of first appearance: `id`, `stage`, `arm`, `value_<arm>` for each arm
            (empty where it is not open), `tied`, the `margin` over the next best arm with its 95% limits
            `margin_lower` and `margin_upper` (empty where the method has none), whether those are `clear` of
            0, and a `caution` for a patient who lies outside what the training data cover. With competing
            events, `incidence_<cause>_<arm>` is each cause's by the criterion's time. Its `attrs` repeat
            `better`, and hold `notes` on what was skipped in reading.
        """
        patients = self.read_patients(table, where, encoding, measurements)
        arms = list(dict.fromkeys(arm for stage in self.schema_.stages for arm in stage.arms))
        stage_of, arm_of = np.zeros((2, len(patients)), np.int64)
        values, tied = np.full((len(patients), len(arms)), np.nan), np.zeros(len(patients), bool)
        margins, cautions = np.full((len(patients), 3), np.nan), np.full(len(patients), "", object)
        by_cause: dict[str, Floats] = defaultdict(lambda: np.full(values.shape, np.nan))
        for position, rows, waiting in open_decisions(patients):
            columns = np.array([arms.index(arm) for arm in self.schema_.stages[position].arms])
            choice = self.decide(waiting, position)
            stage_of[rows], arm_of[rows], tied[rows] = position, columns[choice.arm], choice.tied
            values[rows[:, None], columns] = choice.values
            margins[rows, 0] = choice.runner_up(self.better_)[1]
            if choice.margin_limits is not None:
                margins[rows, 1:] = choice.margin_limits
            for name, each in self.by_cause(waiting, position).items():
                by_cause[name][rows[:, None], columns] = np.where(np.isnan(choice.values), np.nan, each)
            if self.coverage_:
                cautions[rows] = self.coverage_[position].cautions(waiting, position)
        frame = pd.DataFrame(
            {
                "id": patients.ids,
                "stage": pd.Index([stage.label for stage in self.schema_.stages])[stage_of],
                "arm": pd.Index(arms)[arm_of],
                **{f"value_{arm}": column for arm, column in zip(arms, values.T, strict=True)},
                "tied": tied,
                **dict(zip(("margin", "margin_lower", "margin_upper"), margins.T, strict=True)),
                "clear": margins[:, 1] > 0,
                "caution": cautions,
                **{
                    f"{name}_{arm}": each[:, column]
                    for name, each in by_cause.items()
                    for column, arm in enumerate(arms)
                },
            }
        )
        frame.attrs.update(better=self.better_, notes=patients.notes)
        return frame

    def save(self, path: str | PathLike[str]) -> None:
        """Write the regime to a data-only file that `sojourn.load` reads.

        Parameters
        ----------
        path : str or path
        """
        sojourn.save(self, path)

    def seeded_copy(self, seed: int) -> Self:
        """Return an unfitted copy that is only to be scored, with this seed unless it has its own."""
        fresh: Self = clone(self)
        fresh._only_scored = True
        if fresh.get_params(deep=False).get("random_state", 0) is None:
            fresh.set_params(random_state=seed)
        return fresh

    def require_fitted(self) -> None:
        """Refuse to go on before `fit`."""
        if not hasattr(self, "schema_"):
            raise InputError(f"This {type(self).__name__} has learned nothing yet: call fit first.")

    def read_patients(
        self, table: Table, where: Where, encoding: str | None, measurements: Table | None = None
    ) -> Trajectories:
        """Read patients who await a decision, as the training data were read."""
        self.require_fitted()
        return Trajectories.awaiting_decision(
            table, self.schema_, self.better_, measurements=measurements, where=where, encoding=encoding
        )
