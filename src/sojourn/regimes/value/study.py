"""What an evaluation is given and what it measures, prepared once for all folds."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.entry_time import with_entry
from sojourn.regimes.stage.censoring import CensoringKind, CensoringModel
from sojourn.regimes.stage.propensity import PropensityKind, held_out_propensity, of_arm_received
from sojourn.regimes.stage.risk_set import FLOOR, RiskSet
from sojourn.survival.criteria import Criterion
from sojourn.survival.grid import interpolate
from sojourn.survival.ties import reaches

OutcomeKind: TypeAlias = Literal["forest", "cox", "arm"]
#: The arm that a regime gives to every entrant of each stage.
Plan: TypeAlias = tuple[Ints, ...]


@dataclass(frozen=True)
class Measures:
    """Columns of quantities to estimate: some criteria, then survival at some times.

    The estimators add up what is lost to the event, which is 0 until a stage begins, and subtract that from
    `ceiling`. Without a criterion there is one column, of rewards, whose loss is their negative.
    """

    criteria: tuple[Criterion, ...]
    times: Floats

    @property
    def ceiling(self) -> Floats:
        """The value of each column for a patient who never has the event."""
        return np.array([each.ceiling for each in self.criteria] + [1.0] * len(self.times) or [0.0])

    def lost_by_event(self, time: Floats) -> Floats:
        """Return the losses of patients whose event falls at these times on the study's clock."""
        survived = ~reaches(self.times, time[:, None])
        values: Floats = np.column_stack([*(each.worth(time) for each in self.criteria), survived])
        return self.ceiling - values

    def lost_by_curves(self, grid: Floats, curves: Floats, start: Floats) -> Floats:
        """Return the expected losses under survival curves that begin at `start` on the study's clock."""
        survival = interpolate(grid, curves, self.times - start[:, None] if start.any() else self.times[None])
        values = [each.of_curves(grid, curves, start) for each in self.criteria]
        return self.ceiling - np.column_stack([*values, survival])


@dataclass(frozen=True)
class Study:
    """The data, the criterion and the choice of models.

    Attributes
    ----------
    data : Trajectories
    criterion : Criterion or None
        None for rewards.
    risk_sets : tuple of RiskSet
        With the full history, whatever the regime looks at; in an experiment's log, with the time of entry.
    times : ndarray
        Where the curves are estimated.
    outcome_model, censoring_model, propensity_model : str
    """

    data: Trajectories
    criterion: Criterion | None
    risk_sets: tuple[RiskSet, ...]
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
        horizon, known = np.inf if criterion is None else criterion.end, with_entry(data)
        risk_sets = tuple(RiskSet.of(known, position, horizon) for position in range(len(data.stages)))
        times = np.empty(0) if criterion is None else np.linspace(0, horizon, n_times + 1)
        return cls(data, criterion, risk_sets, times, outcome_model, censoring_model, propensity_model)

    def take(self, patients: slice | Bools) -> Self:
        """Return the same study of some of the patients."""
        models = self.outcome_model, self.censoring_model, self.propensity_model
        return self.of(self.data.take(patients), self.criterion, *models, len(self.times) - 1)

    @property
    def horizon(self) -> float:
        """The last time that matters; infinite for rewards."""
        return self.risk_sets[0].horizon

    @property
    def measure_names(self) -> tuple[str, ...]:
        """The leading columns of `measures`, which get tables of their own; the rest make the curve."""
        return ("reward",) if self.criterion is None else tuple(self.criterion.measures)

    @property
    def measures(self) -> Measures:
        """Everything that is estimated."""
        return Measures(() if self.criterion is None else tuple(self.criterion.measures.values()), self.times)

    @property
    def aim(self) -> Measures:
        """The one column by which the criterion ranks regimes."""
        return Measures(() if self.criterion is None else (self.criterion,), np.empty(0))

    @property
    def observed(self) -> Plan:
        """The arms received."""
        return tuple(stage.arm for stage in self.data.stages)

    def fit_weights(self, position: int, training: Bools) -> "StageWeights":
        """Fit the propensity and the censoring of a stage to the marked entrants, and weigh them all."""
        entrants = self.risk_sets[position]
        propensity, floored = of_arm_received(
            held_out_propensity(entrants, self.propensity_model), entrants.stage
        )
        censoring = entrants[training].fit_censoring(self.censoring_model)
        carry = entrants.weight_at(censoring, entrants.length)
        return StageWeights(propensity, carry, floored | (carry >= 1 / FLOOR), censoring)


@dataclass(frozen=True)
class StageWeights:
    """The inverse probability weights of every entrant of a stage.

    Attributes
    ----------
    propensity : ndarray of shape (n_entrants,)
        Of the arm received.
    carry : ndarray of shape (n_entrants,)
        1 / G just before the end of the time at risk.
    floored : ndarray of shape (n_entrants,)
        Whether either probability was raised to the floor.
    censoring : CensoringModel
    """

    propensity: Floats
    carry: Floats
    floored: Bools
    censoring: CensoringModel
