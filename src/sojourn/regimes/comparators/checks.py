"""What the established methods refuse, each time with a method that would serve instead."""

import warnings

import numpy as np

from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, SojournWarning, some
from sojourn.regimes.support import check_support
from sojourn.survival.criteria import Criterion, SurvivalAt
from sojourn.survival.ties import reaches


def warn(message: str) -> None:
    """Warn that a result rests on little."""
    warnings.warn(message, SojournWarning, stacklevel=3)


def require_two_arms(method: str, data: Trajectories, instead: str) -> None:
    """Refuse a stage with more than two arms."""
    for stage in data.schema.stages:
        if len(stage.arms) > 2:
            raise InputError(
                f"{method} chooses between two arms, and stage {stage.label} has {len(stage.arms)} "
                f"({some(stage.arms)}). Use {instead}."
            )


def require_criterion(method: str, data: Trajectories, criterion: Criterion) -> None:
    """Refuse a criterion that weighting cannot reach, since nobody could stand in for the censored."""
    if isinstance(criterion, SurvivalAt) and criterion.horizon is not None:
        raise InputError(
            f"{method} cannot break ties by a second criterion. Give a time or a horizon alone, "
            "or use RegimeLearner."
        )
    check_support(data, criterion)
    total, event = data.last_seen()
    longest = float(total.max())
    if not reaches(longest, criterion.end) and not np.all(event[reaches(total, longest)]):
        raise InputError(
            f"Follow-up ends at {longest:g} with patients still free of the event, so {method} cannot weight "
            f"them to {criterion.end:g}. Choose an earlier time."
        )
