"""What every regime offers, however it was learned."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import ClassVar, Self

import numpy as np
import pandas as pd

import sojourn
from sojourn.aliases import Floats, Label, Progress, Table
from sojourn.data.trajectories import History, Trajectories
from sojourn.errors import InputError, warn
from sojourn.parallel import one_blas_thread
from sojourn.regimes.advice import advise, with_open_arms
from sojourn.regimes.advice_in_chunks import advise_in_chunks
from sojourn.regimes.choice import Choice
from sojourn.regimes.coverage import Coverage
from sojourn.regimes.estimator import Estimator
from sojourn.regimes.recursion import reporting_to
from sojourn.regimes.stage.known_propensity import refuse_wrong_propensities
from sojourn.regimes.training_sample import TrainingSample
from sojourn.regimes.unhandled import refuse_unhandled
from sojourn.tables.reader import Where


class Regime(Estimator, ABC):
    """The base class of every dynamic treatment regime, and of every method that learns one.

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
        again = self.choose(with_open_arms(data.take(entrants.patients[rows]), stage, allowed[rows]), stage)
        choice.arm[rows], choice.tied[rows] = again.arm, again.tied
        if choice.margin_limits is not None:
            choice.margin_limits[rows] = again.margin_limits
        if choice.ruled_out is not None:
            choice.ruled_out[rows] = again.ruled_out
        return replace(choice, allowed=allowed)

    def restraints(self) -> str:
        """Name the settings for which the regime may pass over the arm with the best value."""
        return " and ".join(
            name for name in ("min_gain", "all_cause_tolerance") if getattr(self, name, None) is not None
        )

    def by_cause(self, data: Trajectories, stage: int) -> dict[str, Floats]:
        """Return what each arm does to each competing cause, of shape (n_entrants, n_arms), by name."""
        return {}

    def recommend(
        self,
        table: Table,
        *,
        capacity: Mapping[Label, int] | None = None,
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
        capacity : dict, optional
            The most of these patients who may get an arm, as ``{"B": 100}``. It goes to those who gain most.
        measurements : frame or path, optional
            The patients' dated covariates, if the training data had such a table.
        where : dict, optional
            Keep only the rows with these values, as ``{"PARAMCD": "OS"}``.
        encoding : str, optional
            The encoding of a text file that is not in UTF-8, UTF-16 or Windows-1252.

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
        return advise(self, patients, capacity)

    def recommend_in_chunks(
        self,
        table: Table,
        *,
        capacity: Mapping[Label, int] | None = None,
        measurements: Table | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows of `recommend` a chunk at a time, for a CSV or Parquet file of any size.

        The file may have its rows in any order. All of it is read and checked before the first chunk, and
        meanwhile the columns that are used wait in a temporary file. Memory does not grow with the number of
        patients, unless `capacity` has them all compared.

        Parameters
        ----------
        table, capacity, measurements, where, encoding
            As for `recommend`.

        Yields
        ------
        pandas.DataFrame
            The next patients, in order of first appearance. Each has the `attrs` of the whole table.
        """
        self.require_fitted()
        return advise_in_chunks(self, table, capacity, measurements, where, encoding)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the regime to a data-only file that `sojourn.load` reads.

        Parameters
        ----------
        path : str or path
        """
        sojourn.save(self, path)

    def seeded_copy(self, seed: int) -> Self:
        """Return an unfitted copy that is only to be scored, with this seed unless it has its own."""
        from sklearn.base import clone

        fresh: Self = clone(self)
        fresh._only_scored = True
        if fresh.get_params(deep=False).get("random_state", 0) is None:
            fresh.set_params(random_state=seed)
        return fresh

    def require_fitted(self) -> None:
        """Refuse to go on before `fit`."""
        if not hasattr(self, "schema_"):
            raise InputError(f"This {type(self).__name__} has learned nothing yet: call fit first.")

    def require_direction_of(self, data: Trajectories) -> None:
        """Refuse data whose `better` is not the one that a fitted regime was learned with."""
        if getattr(self, "better_", data.better) != data.better:
            raise InputError(
                f"The regime was learned with {self.better_} better, but the data have "
                f"better={data.better!r}. Read them with better={self.better_!r}, or give a learner that is "
                "not fitted."
            )

    def read_patients(
        self, table: Table, where: Where, encoding: str | None, measurements: Table | None = None
    ) -> Trajectories:
        """Read patients who await a decision, as the training data were read."""
        self.require_fitted()
        return Trajectories.awaiting_decision(
            table, self.schema_, self.better_, measurements=measurements, where=where, encoding=encoding
        )
