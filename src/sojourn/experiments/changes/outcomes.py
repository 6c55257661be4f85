"""Recording how people's follow-up ended."""

from math import inf, isnan

import numpy as np

from sojourn.errors import InputError, some
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import OutcomeReports
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import ConflictError, Recorded
from sojourn.storage.database.schema import EntryKind


def record(
    replica: Replica, clock: Clock, endings: OutcomeReports, complete_to: object, correction: bool
) -> Recorded:
    """Add the outcomes that are news, within `Replica.change`."""
    state = replica.state
    declared = None if complete_to is None else _read_limit(state, clock, complete_to)
    reports: dict[str, tuple[float, bool]] = {}
    waiting = 0
    for person, at, event in zip(endings.ids, endings.at.tolist(), endings.event.tolist(), strict=True):
        if isnan(at):
            waiting += 1
        elif reports.setdefault(person, (at, event)) != (at, event):
            raise InputError(f"{person!r} is listed with two different outcomes. Keep the right one.")

    people = np.array(list(reports), object)
    rows = np.array(_rows(state, list(reports)), np.int64)
    ends, events = np.array(list(reports.values()), float).reshape(-1, 2).T
    live = state.live
    if (early := ends < live.entries[rows]).any():
        raise InputError(
            f"The outcome of {some(map(repr, people[early]))} is dated before entry. "
            "Give the moment on the calendar, not the time since entry."
        )
    if (far := ends > clock.furthest(state.latest)).any():
        raise InputError(
            f"The outcome of {some(map(repr, people[far]))} is over a year in the future. Check its date."
        )
    news = (live.ends[rows] != ends) | (live.events[rows] != events)
    replaced = news & (live.ends[rows] < inf)
    if replaced.any() and not correction:
        row = rows[replaced][0]
        raise ConflictError(
            f"A different outcome is recorded for {some(map(repr, people[replaced]))} "
            f"({state.people[row]!r}: {'the event' if live.events[row] else 'follow-up ended'} at "
            f"{clock.show(float(live.ends[row]))}). To replace it, mark this as a correction."
        )

    if news.any():
        moments = ends[news].tolist()
        replica.append(
            EntryKind.OUTCOME,
            person=people[news].tolist(),
            moment=moments,
            event=(events[news] == 1).tolist(),
            complete_to=moments if declared is None else [None] * len(moments),
        )
    standing = state.completeness.declared
    # An old file sent again must not turn the clock back.
    if declared is not None and (declared > standing or (correction and declared < standing)):
        replica.append(EntryKind.COMPLETE, complete_to=[declared])
    changed, corrected = int(news.sum()), int(replaced.sum())
    repeated = len(endings.ids) - waiting - changed
    return Recorded(changed - corrected, corrected, int(events[news].sum()), repeated, waiting)


def retract(replica: Replica, person: str) -> bool:
    """Take back somebody's outcome, within `Replica.change`, and say whether there was one."""
    (row,) = _rows(replica.state, [person])
    if replica.state.live.ends[row] == inf:
        return False
    replica.append(EntryKind.OUTCOME, person=[person], moment=[None], event=[None], complete_to=[None])
    return True


def _rows(state: ExperimentState, people: list[str]) -> list[int]:
    if unknown := [person for person in people if person not in state.row_of]:
        raise InputError(
            f"{some(map(repr, unknown))} {'has' if len(unknown) == 1 else 'have'} not been assigned. "
            "Check the spelling, with any leading zeros."
        )
    return [state.row_of[person] for person in people]


def _read_limit(state: ExperimentState, clock: Clock, complete_to: object) -> float:
    if not state.people:
        raise InputError("Nobody has been assigned yet, so outcomes cannot be complete to any moment.")
    limit = clock.read(complete_to, or_date=True)
    if limit > clock.furthest(state.latest):
        raise InputError(f"complete_to is over a year in the future: {complete_to!r}. Check its date.")
    return limit
