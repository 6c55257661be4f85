"""Patients' follow-up as a whole, and the weights that let the uncensored stand in for the censored."""

from dataclasses import replace

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.features import Features
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import Trajectories
from sojourn.regimes.evaluation.weights import censoring_weights
from sojourn.regimes.stage.censoring import CensoringKind, censored_before, fit_censoring
from sojourn.survival.criteria import Criterion, RestrictedMean
from sojourn.survival.ties import reaches


def seen_outcome(criterion: Criterion, time: Floats, event: Bools) -> Floats:
    """Return the criterion's outcome for patients who were followed to the event or to its end."""
    if isinstance(criterion, RestrictedMean):
        return np.minimum(time, criterion.horizon)
    return 1.0 - (event & reaches(criterion.time, time))


def marginal_uncensored(data: Trajectories, times: Floats, horizon: float) -> Floats:
    """Return G just before times on the study's clock, from one Kaplan-Meier curve of all follow-up."""
    total, event = data.last_seen()
    whole = replace(data.stages[0], length=total, ending=np.where(event, Ending.EVENT, Ending.CENSORED))
    curve = fit_censoring(Features(np.empty((len(data), 0)), ()), whole, horizon, "kaplan-meier")
    return curve.survival(Features(np.empty((len(times), 0)), ()), np.zeros(len(times), np.int64), times)


def stage_weights(features: Features, stage: Stage, horizon: float, kind: CensoringKind) -> Floats:
    """Return 1 / G for entrants seen to the stage's end or to the horizon, and 0 for those lost before."""
    if not len(stage):
        return np.empty(0)
    spent = np.clip(horizon - stage.start, 0, stage.length)
    model = fit_censoring(features, stage, horizon, kind)
    return ~censored_before(stage, horizon) * censoring_weights(model, features, stage.arm, spent)


def carried_back(stage: Stage, later: Floats | None, otherwise: Floats | float) -> Floats:
    """Line up what the next stage carries back with this stage's entrants."""
    values = np.full(len(stage), otherwise, np.float64)
    if later is not None:
        values[stage.ending == Ending.MOVED_ON] = later
    return values
