"""What an evaluation is given, prepared once for all folds."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.entry_time import ENTRY, with_entry
from sojourn.regimes.stage.causes import with_event
from sojourn.regimes.stage.censoring import CensoringKind, ProportionalCensoring
from sojourn.regimes.stage.propensity import PropensityKind, held_out_propensity, of_arm_received
from sojourn.regimes.stage.risk_set import RiskSet
from sojourn.regimes.stage.sampling import Sampling
from sojourn.regimes.stage.screening import screen
from sojourn.regimes.stage.summaries import without_summaries
from sojourn.regimes.value.measures import Measure, Measures, counted_causes, named_measures
from sojourn.regimes.value.weights import Plan, StageWeights
from sojourn.survival.criteria import Criterion
from sojourn.threads import share, together

OutcomeKind: TypeAlias = Literal["forest", "cox", "arm"]


class StageChances(NamedTuple):
    """What is settled once about a stage's chances, and then serves every fold.

    Attributes
    ----------
    received, floored : ndarray of shape (n_entrants,)
        The known or held-out chance of the arm received, and whether it was raised to the floor.
    censoring : str
        The kind of model to fit in each fold.
    """

    received: Floats
    floored: Bools
    censoring: CensoringKind

    @classmethod
    def of(cls, entrants: RiskSet, propensity: PropensityKind, censoring: CensoringKind) -> "StageChances":
        """Fit the propensities, and find out whether censoring needs more than the plain Cox model."""

        def needed() -> CensoringKind:
            model = entrants.fit_censoring(censoring) if censoring == "flexible" else None
            return "cox" if isinstance(model, ProportionalCensoring) and model.is_plain else censoring

        if entrants.stage.propensity is not None:
            return cls(entrants.stage.propensity, np.zeros(len(entrants), bool), needed())
        kind, by_arm = together(needed, lambda: held_out_propensity(entrants, propensity))
        return cls(*of_arm_received(by_arm, entrants.stage), kind)


@dataclass(frozen=True)
class Study:
    """The data, the criterion and the choice of models.

    Attributes
    ----------
    data : Trajectories
    criterion : Criterion or None
        None for rewards.
    risk_sets : tuple of RiskSet
        With the full history as screened, whatever the regime looks at; in an experiment's log, with the time
        of entry.
    chances : tuple of StageChances
    times : ndarray
        Where the curves are estimated.
    outcome_model, censoring_model, propensity_model : str
    """

    data: Trajectories
    criterion: Criterion | None
    risk_sets: tuple[RiskSet, ...]
    chances: tuple[StageChances, ...]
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
        censoring_model: CensoringKind = "flexible",
        propensity_model: PropensityKind = "flexible",
        n_times: int = 1,
    ) -> Self:
        """Prepare the histories, the propensities and the times."""
        horizon, known = np.inf if criterion is None else criterion.end, with_entry(data)
        risk_sets = tuple(
            screen(known, position, horizon, named=[ENTRY.name]).entrants
            for position in range(len(data.stages))
        )
        chances = tuple(
            share(lambda each: StageChances.of(each, propensity_model, censoring_model), risk_sets)
        )
        times = np.empty(0) if criterion is None else np.linspace(0, horizon, n_times + 1)
        return cls(
            data, criterion, risk_sets, chances, times, outcome_model, censoring_model, propensity_model
        )

    def notes(self) -> tuple[str, ...]:
        """Say where a stage had too many covariates of its own for the models to read them all."""
        for entrants, schema in zip(self.risk_sets, self.data.schema.stages, strict=True):
            features, n_own = entrants.features, len(schema.covariates)
            if (n_read := len(set(features.columns) & set(schema.covariates))) < n_own:
                n_summaries = len(features.columns) - len(without_summaries(features).columns)
                return (
                    f"Of the {n_own:,} covariates at stage {schema.label}, the estimates adjust for the "
                    f"{n_read:,} that clearly predict the arm, the outcome or censoring, and for "
                    f"{n_summaries} summaries of the rest. Confounding that is spread thinly over very many "
                    "covariates can be removed only in part.",
                )
        return ()

    def take(self, patients: slice | Bools) -> Self:
        """Return the same study of some of the patients."""
        models = self.outcome_model, self.censoring_model, self.propensity_model
        return self.of(self.data.take(patients), self.criterion, *models, len(self.times) - 1)

    def by_cause(self) -> list[Self]:
        """Return the study with each cause in turn as the event, which all the others compete with."""
        studies = [self]
        for cause in range(len(self.data.schema.causes)):
            stages = tuple(with_event(stage, cause) for stage in self.data.stages)
            risk_sets = tuple(replace(each, stage=with_event(each.stage, cause)) for each in self.risk_sets)
            studies.append(replace(self, data=replace(self.data, stages=stages), risk_sets=risk_sets))
        return studies

    @property
    def horizon(self) -> float:
        """The last time that matters; infinite for rewards."""
        return self.risk_sets[0].horizon

    @property
    def sampling(self) -> Sampling:
        """Each patient's weight and cluster."""
        return self.risk_sets[0].sampling

    @property
    def named(self) -> tuple[Measure, ...]:
        """The leading columns of `measures`, which get tables of their own; the rest make the curve."""
        return named_measures(self.data, self.criterion)

    @property
    def measures(self) -> Measures:
        """Everything that is estimated."""
        criteria = () if self.criterion is None else tuple(self.criterion.measures.values())
        return Measures(criteria, self.times, counted_causes(self.data, self.criterion), by_cause=True)

    @property
    def aim(self) -> Measures:
        """The one column by which the criterion ranks regimes."""
        criteria = () if self.criterion is None else (self.criterion,)
        return Measures(criteria, np.empty(0), counted_causes(self.data, self.criterion))

    @property
    def observed(self) -> Plan:
        """The arms received."""
        return tuple(stage.arm for stage in self.data.stages)

    def own(self, plan: Plan) -> Plan:
        """Cut the plan of a study that begins with these patients down to them."""
        return tuple(arms[: len(stage)] for arms, stage in zip(plan, self.data.stages, strict=True))

    def fit_weights(self, position: int, training: Bools) -> StageWeights:
        """Fit the censoring of a stage to the marked entrants, and weigh them all."""
        entrants, chances = self.risk_sets[position], self.chances[position]
        censoring = entrants[training].fit_censoring(chances.censoring)
        return StageWeights.of(entrants, chances.received, chances.floored, censoring)
