"""Whether censored data can teach a regime under a criterion, and warnings where they barely can."""

import numpy as np

from sojourn.data.trajectories import Trajectories
from sojourn.errors import InputError, some, warn
from sojourn.regimes.stage.risk_set import in_time
from sojourn.survival.criteria import Criterion, require_criterion
from sojourn.survival.ties import reaches

#: Fewer patients than this, on an arm or at the horizon, earn a warning.
FEW = 10


def require_times(data: Trajectories) -> None:
    """Refuse data that hold rewards."""
    if data.stages[0].reward is not None:
        raise InputError("These data hold rewards, not times to an event: learn from them with QLearning.")


def check_support(data: Trajectories, criterion: Criterion) -> None:
    """Refuse data that say nothing about the criterion, and warn of thin support."""
    require_criterion(criterion)
    require_times(data)
    total, event = data.last_seen()
    if not (event & reaches(criterion.end, total)).any():
        first = f"the first is at {total[event].min():g}" if event.any() else "check the event column's codes"
        raise InputError(f"No event falls by {criterion.end:g}, so the data cannot teach a regime; {first}.")
    n_followed = int(reaches(total, criterion.end).sum())
    # Where every curve has reached 0, a later horizon asks nothing of the data.
    if n_followed < FEW and not event.all():
        advice = (
            f" The data support a horizon of about {np.sort(total)[-FEW]:.4g}." if len(total) >= FEW else ""
        )
        who = {0: "No patients are", 1: "Only 1 patient is"}.get(
            n_followed, f"Only {n_followed} patients are"
        )
        warn(
            f"{who} followed to {criterion.end:g} (the longest follow-up is "
            f"{total.max():g}), so values near it are guesses.{advice}"
        )
    for stage, schema in zip(data.stages, data.schema.stages, strict=True):
        counts = np.bincount(stage.arm[in_time(stage, criterion.end)], minlength=len(schema.arms))
        rare = [f"{arm} ({count})" for arm, count in zip(schema.arms, counts, strict=True) if count < FEW]
        if rare:
            warn(
                f"At stage {schema.label}, few patients received these arms before the horizon: {some(rare)}."
            )
