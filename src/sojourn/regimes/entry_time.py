"""Time of entry in an experiment's log, which drove the allocation and may drive the hazard."""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.features import Covariate, Features
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.models.fitted_stage import FittedStage
from sojourn.regimes.models.stage_model import StageFit, StagePrediction, predict_stage

ENTRY = Covariate("time of entry")


def with_entry(data: Trajectories) -> Trajectories:
    """Give a log's patients one more covariate: their place in the order of entry, from -1 to 1."""
    if not data.adaptive:
        return data
    (stage,), (schema,), entry = data.stages, data.schema.stages, np.asarray(data.entry)
    ordered = np.sort(entry)
    place = (ordered.searchsorted(entry) + ordered.searchsorted(entry, side="right")) / len(entry) - 1
    return replace(
        data,
        stages=(replace(stage, covariates=np.column_stack([stage.covariates, place])),),
        schema=replace(data.schema, stages=(replace(schema, covariates=(*schema.covariates, ENTRY)),)),
    )


@dataclass(frozen=True)
class AtMedianEntry:
    """A stage model that was fitted with the time of entry, and predicts for the middle entrant."""

    fit: StageFit

    def curves(self, features: Features, start: Floats, n_jobs: int | None = None) -> Floats:
        """Return float32 survival curves of shape (n_rows, n_arms, n_knots)."""
        return self.with_errors(features, start, n_jobs).curves

    def with_errors(self, features: Features, start: Floats, n_jobs: int | None = None) -> StagePrediction:
        """Return the curves and, if the model has them, their errors."""
        return predict_stage(self.fit, features.with_column(ENTRY, np.zeros(len(features))), start, n_jobs)


def without_entry(stages: tuple[FittedStage, ...], data: Trajectories) -> tuple[FittedStage, ...]:
    """Make curves that were fitted to `with_entry(data)` read the patients' own covariates alone."""
    return tuple(
        replace(stage, fit=AtMedianEntry(stage.fit)) if data.adaptive and stage.fit else stage
        for stage in stages
    )
