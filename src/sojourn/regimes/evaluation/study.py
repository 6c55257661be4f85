"""What an evaluation is given and what it measures, prepared once for all folds."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.features import Features
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.entry import with_entry
from sojourn.regimes.stage.censoring import CensoringKind
from sojourn.survival.criteria import Criterion, SurvivalAt
from sojourn.survival.grid import integrate, interpolate
from sojourn.survival.ties import reaches

OutcomeKind: TypeAlias = Literal["forest", "cox", "arm"]
PropensityKind: TypeAlias = Literal["logistic", "constant"]
#: The arm that a regime gives to every entrant of each stage.
Plan: TypeAlias = tuple[Ints, ...]


@dataclass(frozen=True)
class Measures:
    """Columns of quantities to estimate: a restricted mean if there is a horizon, then survival at times.

    The estimators add up what is lost to the event, which is 0 until a stage begins, and subtract that from
    `ceiling`. A reward is one column, and its loss is its negative.
    """

    horizon: float | None
    times: Floats

    @property
    def ceiling(self) -> Floats:
        """The value of each column for a patient who never has the event."""
        return np.append([] if self.horizon is None else self.horizon, np.ones(len(self.times)))

    def lost_by_event(self, time: Floats) -> Floats:
        """Return the losses of patients whose event falls at these times on the study's clock."""
        passed = reaches(self.times, time[:, None]) * 1.0
        return (
            passed if self.horizon is None else np.column_stack([np.maximum(self.horizon - time, 0), passed])
        )

    def lost_by_curves(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Return the expected losses under survival curves that begin at `start` on the study's clock."""
        lost = np.empty((len(curves), len(self.ceiling)))
        if len(self.times):
            since = self.times - start[:, None] if start.any() else self.times[None]
            lost[:, -len(self.times) :] = 1 - interpolate(grid, curves, since)
        if self.horizon is not None:
            left = np.maximum(self.horizon - start, 0)
            lost[:, 0] = left - integrate(grid, curves, left)
        return lost


@dataclass(frozen=True)
class Study:
    """The data, the criterion and the choice of models.

    Attributes
    ----------
    data : Trajectories
    criterion : RestrictedMean, SurvivalAt or None
        None for rewards.
    features : tuple of Features
        The full history at each stage, whatever the regime looks at; in an experiment's log, with the entry.
    follow_up, event : ndarray of shape (n_patients,)
        The whole time observed, and whether it ended in the event.
    times : ndarray
        Where the curves are estimated.
    outcome_model, censoring_model, propensity_model : str
    """

    data: Trajectories
    criterion: Criterion | None
    features: tuple[Features, ...]
    follow_up: Floats
    event: Bools
    times: Floats
    outcome_model: OutcomeKind
    censoring_model: CensoringKind
    propensity_model: PropensityKind

    @classmethod
    def of(
        cls,
        data: Trajectories,
        criterion: Criterion | None,
        outcome_model: OutcomeKind = "cox",
        censoring_model: CensoringKind = "cox",
        propensity_model: PropensityKind = "logistic",
        n_times: int = 1,
    ) -> Self:
        """Prepare the histories and the times."""
        follow_up, event = data.last_seen()
        features = tuple(map(with_entry(data).features, range(len(data.stages))))
        times = np.empty(0) if criterion is None else np.linspace(0, criterion.end, n_times + 1)
        models = outcome_model, censoring_model, propensity_model
        return cls(data, criterion, features, follow_up, event, times, *models)

    def take(self, patients: slice) -> Self:
        """Return the same study of a run of the patients."""
        models = self.outcome_model, self.censoring_model, self.propensity_model
        return self.of(self.data.take(patients), self.criterion, *models, len(self.times) - 1)

    @property
    def horizon(self) -> float:
        """The last time that matters; 0 for rewards."""
        return 0.0 if self.criterion is None else self.criterion.end

    @property
    def measure_names(self) -> tuple[str, ...]:
        """The leading columns of `measures`, which get tables of their own; the rest make the curve."""
        return ("reward",) if self.criterion is None else ("restricted mean", "survival")

    @property
    def measures(self) -> Measures:
        """Everything that is estimated."""
        if self.criterion is None:
            return self.aim
        moment = self.criterion.time if isinstance(self.criterion, SurvivalAt) else self.horizon
        return Measures(self.horizon, np.append(moment, self.times))

    @property
    def aim(self) -> Measures:
        """The one column by which the criterion ranks regimes."""
        if isinstance(self.criterion, SurvivalAt):
            return Measures(None, np.array([self.criterion.time], float))
        return Measures(self.horizon, np.empty(0))

    @property
    def observed(self) -> Plan:
        """The arms received."""
        return tuple(stage.arm for stage in self.data.stages)

    def in_time(self, position: int) -> Bools:
        """Mark the entrants of a stage whose decision came early enough to matter."""
        start = self.data.stages[position].start
        return np.ones(len(start), bool) if self.criterion is None else ~reaches(start, self.horizon)
