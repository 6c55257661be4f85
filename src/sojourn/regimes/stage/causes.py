"""Competing causes, each in turn as the event."""

from dataclasses import replace

import numpy as np

from sojourn.aliases import Floats
from sojourn.data.schema import Schema
from sojourn.data.stages import Ending, Stage
from sojourn.data.trajectories import Trajectories

#: In place of a code into `Schema.causes`.
THE_EVENT = -1


def cause_names(schema: Schema) -> dict[int, str]:
    """Return the opening of the columns of each cause's incidence, by its code."""
    names = {THE_EVENT: "incidence_event"}
    for code, cause in enumerate(schema.causes):
        name = f"incidence_{cause}"
        while name in names.values():
            name += "'"
        names[code] = name
    return names


def with_event(stage: Stage, cause: int) -> Stage:
    """Make one of the competing causes the event, with which the event itself then competes."""
    if cause == THE_EVENT:
        return stage
    ending = np.where(stage.ending == Ending.EVENT, Ending.COMPETING, stage.ending)
    return replace(stage, ending=np.where(stage.cause == cause, Ending.EVENT, ending))


def with_cause(data: Trajectories, cause: int) -> Trajectories:
    """Do as `with_event` at every stage."""
    return replace(data, stages=tuple(with_event(stage, cause) for stage in data.stages))


def reconciled(incidences: list[Floats], judged: Floats, counts_all: bool) -> list[Floats]:
    """Make incidences that were estimated apart, the event's first, agree with that of the judged outcome.

    That is their sum if all causes count. Otherwise it is the first, and the others share what it leaves.
    """
    if counts_all:
        total = np.sum(incidences, axis=0)
        return [judged * (each + 1e-12) / (total + 1e-12 * len(incidences)) for each in incidences]
    room = np.minimum((1 - judged) / (np.sum(incidences[1:], axis=0) + 1e-12), 1)
    return [judged, *(each * room for each in incidences[1:])]
