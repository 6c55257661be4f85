"""Recording how people's follow-up ended."""

from math import inf, isnan

import numpy as np

from sojourn.errors import InputError, some, warn
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.outcome_reports import OutcomeReports
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import ConflictError, Recorded
from sojourn.storage.database.schema import EntryKind


def record(
    replica: Replica, clock: Clock, reports: OutcomeReports, complete_to: object, correction: bool
) -> Recorded:
    """Add the outcomes that are news."""
    state, live = replica.state, replica.state.live
    declared = None if complete_to is None else _read_limit(state, clock, complete_to)
    outcomes, outdated = _current_outcomes(state, reports, correction)
    people = np.array(list(outcomes), object)
    rows = np.array(state.rows_of(list(outcomes)), np.int64)
    ends, events = np.array(list(outcomes.values()), float).reshape(-1, 2).T
    news = (live.ends[rows] != ends) | (live.events[rows] != events)
    replaced = news & (live.ends[rows] < inf)

    if (early := ends < live.entries[rows]).any():
        raise InputError(
            f"The outcome of {some(map(repr, people[early]))} is dated before entry. "
            "Give the moment on the calendar, not the time since entry."
        )
    if (ahead := news & (ends > clock.furthest())).any():
        raise clock.future_error(f"The outcome of {some(map(repr, people[ahead]))}")
    if replaced.any() and not correction:
        row = rows[replaced][0]
        raise ConflictError(
            f"A different outcome is recorded for {some(map(repr, people[replaced]))} "
            f"({state.people[row]!r}: {'the event' if live.events[row] else 'follow-up ended'} at "
            f"{clock.show(float(live.ends[row]))}). To replace it, mark this as a correction."
        )
    if outdated:
        warn(
            f"Left out the outcome of {some(map(repr, outdated))}, which has since been corrected, retracted "
            "or withdrawn. To restore one, record it alone as a correction."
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
    if declared is not None:
        # An old file sent again must neither turn the clock back nor repeat a limit that was corrected.
        standing, is_old_file = state.completeness.declared, bool(reports.ids) and not news.any()
        advances = declared > standing and not (is_old_file and declared in state.completeness.taken_back)
        if advances or (correction and declared < standing):
            replica.append(EntryKind.COMPLETE, complete_to=[declared])

    n_changed, n_corrected, n_waiting = int(news.sum()), int(replaced.sum()), int(np.isnan(reports.at).sum())
    return Recorded(
        new=n_changed - n_corrected,
        corrected=n_corrected,
        events=int(events[news].sum()),
        repeated=len(reports.ids) - n_waiting - n_changed - len(outdated),
        waiting=n_waiting,
        outdated=len(outdated),
    )


def retract(replica: Replica, person: str) -> bool:
    """Take back somebody's outcome, and say whether there was one."""
    (row,) = replica.state.rows_of([person])
    if replica.state.live.ends[row] == inf:
        return False
    replica.append(EntryKind.OUTCOME, person=[person])
    return True


def _current_outcomes(
    state: ExperimentState, reports: OutcomeReports, correction: bool
) -> tuple[dict[str, tuple[float, bool]], list[str]]:
    """Return each person's reported moment and event, and the ids in rows that are out of date."""
    outcomes: dict[str, tuple[float, bool]] = {}
    outdated = []
    may_be_outdated = bool(state.superseded or state.withdrawn_at)
    for person, at, event in zip(reports.ids, reports.at.tolist(), reports.event.tolist(), strict=True):
        if isnan(at):
            continue
        if may_be_outdated and _is_outdated(state, person, at, event):
            if not reports.alone:
                outdated.append(person)
                continue
            if not (correction or state.is_withdrawn(person)):
                raise ConflictError(
                    f"This outcome of {person!r} was corrected or retracted. To restore it, mark this as a "
                    "correction."
                )
        if outcomes.setdefault(person, (at, event)) != (at, event):
            raise InputError(f"{person!r} is listed with two different outcomes. Keep the right one.")
    return outcomes, outdated


def _is_outdated(state: ExperimentState, person: str, at: float, event: bool) -> bool:
    if (row := state.row_of.get(person)) is None:
        return state.is_withdrawn(person)
    if (person, at, event) not in state.superseded:
        # An outcome from before a withdrawal may hold again, unless it precedes the new entry.
        was_withdrawn = (EntryKind.OUTCOME, person, at) in state.withdrawn_entries
        return was_withdrawn and bool(at < state.live.entries[row])
    return bool(state.live.ends[row] != at or state.live.events[row] != event)  # unless it was restored


def _read_limit(state: ExperimentState, clock: Clock, complete_to: object) -> float:
    if not state.people:
        raise InputError("Nobody has been assigned yet, so outcomes cannot be complete to any moment.")
    limit = clock.read(complete_to, or_date=True)
    if limit > clock.furthest():
        raise clock.future_error(f"complete_to, {clock.show(limit)},")
    return limit
