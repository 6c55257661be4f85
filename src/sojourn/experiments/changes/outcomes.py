"""Recording how people's follow-up ended."""

from math import inf, isnan
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some, warn
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.outcome_reports import OutcomeReports
from sojourn.experiments.log.covariate_kinds import encoded
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import WHO, ConflictError, Ending, Recorded, RowError
from sojourn.storage.database.schema import EntryKind

Outcome = tuple[float, Ending]


class Handling(NamedTuple):
    """The arguments of `Experiment.record_batch` that say what to do with the reports."""

    complete_to: object
    correction: bool
    earliest: bool
    dry_run: bool
    #: Whether some reports were rejected. Until they come, outcomes are not complete to `complete_to`.
    is_partial: bool = False


def record(replica: Replica, clock: Clock, reports: OutcomeReports, how: Handling) -> Recorded:
    """Add the outcomes that are news."""
    state, live = replica.state, replica.state.live
    declared = None if how.complete_to is None else _read_limit(state, clock, how.complete_to)
    outcomes, outdated = _current_outcomes(state, reports, how)
    people = np.array(list(outcomes), object)
    rows = np.array(state.rows_of(list(outcomes)), np.int64)
    ends = np.array([at for at, _ in outcomes.values()], float)
    endings = np.array([ending for _, ending in outcomes.values()], object)
    standing = np.array(state.endings(rows.tolist()), object)
    news = (live.ends[rows] != ends) | (standing != endings)
    had_one, happened = live.ends[rows] < inf, endings.astype(bool)
    may_replace = np.full(len(rows), how.correction)
    if how.earliest:
        had_event = had_one & standing.astype(bool)
        news &= ~(had_event & (ends > live.ends[rows]))
        may_replace |= happened & (ends < live.ends[rows])

    if (early := ends < live.entries[rows]).any():
        remedy = "Give the moment on the calendar, not the time since entry."
        raise RowError.about(people[early], f"The outcome of {WHO} is dated before entry. {remedy}")
    if (ahead := news & (ends > clock.furthest())).any():
        raise RowError.about(people[ahead], str(clock.future_error(f"The outcome of {WHO}")))
    if (conflict := news & had_one & ~may_replace).any():
        raise _conflict(state, clock, rows[conflict])
    denied = _denied_events(state, reports, outcomes)
    if denied and how.correction:
        # An old file that is sent again says the same, and must not wipe out the events since.
        raise ConflictError.about(
            denied,
            f"The event is recorded for {WHO}, but this correction says without a date that there was none. "
            "If it never happened, retract it; if the row is out of date, leave it out.",
        )
    if denied:
        warn(
            f"The recorded event of {some(map(repr, denied))} stands, although a row without a date says "
            "that there was none. If it never happened, retract it."
        )
    if outdated:
        warn(
            f"Left out the outcome of {some(map(repr, outdated))}, which has since been corrected, retracted "
            "or withdrawn. To restore one, record it alone as a correction."
        )
    late = _point_out_late(state, clock, rows, ends, news & happened & ~had_one)
    resumed = _not_dropouts(state, reports, outcomes) if how.correction else []
    _point_out_denied(state, reports, {*outcomes, *resumed} if reports.not_yet else set())

    if not how.dry_run:
        if resumed:
            replica.append(EntryKind.OUTCOME, person=resumed)
        if news.any():
            _append(replica, people[news].tolist(), ends[news].tolist(), endings[news].tolist(), declared)
        if declared is not None and not how.is_partial:
            _declare(replica, declared, how.correction, is_old_file=bool(reports.ids) and not news.any())

    changed, n_waiting = endings[news].tolist(), int(np.isnan(reports.at).sum())
    n_corrected, n_events = int((news & had_one).sum()), changed.count(True)
    return Recorded(
        new=len(changed) - n_corrected,
        corrected=n_corrected,
        events=n_events,
        repeated=len(reports.ids) - n_waiting - len(changed) - len(outdated),
        waiting=n_waiting,
        outdated=len(outdated),
        competing=len(changed) - n_events - changed.count(False),
        late=late,
        resumed=len(resumed),
    )


def retract(replica: Replica, person: str) -> bool:
    """Take back somebody's outcome, and say whether there was one."""
    (row,) = replica.state.rows_of([person])
    if replica.state.live.ends[row] == inf:
        return False
    replica.append(EntryKind.OUTCOME, person=[person])
    return True


def _append(
    replica: Replica, people: list[str], moments: list[float], endings: list[Ending], declared: float | None
) -> None:
    causes = [encoded(ending) if isinstance(ending, str) else None for ending in endings]
    replica.append(
        EntryKind.OUTCOME,
        person=people,
        moment=moments,
        event=[ending is True for ending in endings],
        complete_to=moments if declared is None else [None] * len(moments),
        **({"detail": causes} if any(causes) else {}),
    )


def _declare(replica: Replica, declared: float, correction: bool, is_old_file: bool) -> None:
    # An old file sent again must neither turn the clock back nor repeat a limit that was corrected.
    completeness = replica.state.completeness
    advances = declared > completeness.declared and not (is_old_file and declared in completeness.taken_back)
    if advances or (correction and declared < completeness.declared):
        replica.append(EntryKind.COMPLETE, complete_to=[declared])


def _conflict(state: ExperimentState, clock: Clock, rows: Ints) -> ConflictError:
    people, (ending,) = state.people.take(rows), state.endings([rows[0]])
    what = ending if isinstance(ending, str) else "the event" if ending else "follow-up ended"
    example = f" ({people[0]!r}: {what} at {clock.show(float(state.live.ends[rows[0]]))})"
    remedy = ". To replace it, mark this as a correction; to keep the first of several events, set earliest."
    opening = f"A different outcome is recorded for {WHO}"
    error = ConflictError.about(people, opening + example + remedy)
    error.reason = opening + remedy
    return error


def _point_out_late(state: ExperimentState, clock: Clock, rows: Ints, ends: Floats, is_first: Bools) -> int:
    """Warn of first reports that break what was stated of completeness, and return their number."""
    declared, lag = state.completeness.declared, state.settings.reporting_lag
    present = max(state.latest, state.delays.latest_since(len(state.people)))
    by_lag = -inf if lag is None else present - lag
    late = is_first & (ends < max(declared, by_lag))
    if late.any():
        stated = (
            f"complete_to, {clock.show(declared)}" if declared >= by_lag else f"the reporting_lag of {lag:g}"
        )
        warn(
            f"The outcome of {some(repr(state.people[row]) for row in rows[late])} came late, which breaks "
            f"{stated}. It counts, and the status allows for an arm whose reports are often late."
        )
    return int(late.sum())


def _point_out_denied(state: ExperimentState, reports: OutcomeReports, settled: set[str]) -> None:
    """Warn of those who are said to be waiting at a date after their recorded outcome."""
    ends, people = state.live.ends, [each for each in reports.not_yet if each not in settled]
    listed = zip(people, state.people.rows_of(people), strict=True)
    if denied := [each for each, row in listed if row is not None and ends[row] < reports.not_yet[each]]:
        warn(
            f"The recorded outcome of {some(map(repr, denied))} stands, although a later date says not yet. "
            "If it never happened, retract it."
        )


def _denied_events(
    state: ExperimentState, reports: OutcomeReports, outcomes: dict[str, Outcome]
) -> list[str]:
    """Return those with a recorded event whose only report here says, without a date, that they had none."""
    undated = [*reports.undated_no, *(each for each, at in reports.not_yet.items() if at == -inf)]
    people, events = [each for each in dict.fromkeys(undated) if each not in outcomes], state.live.events
    listed = zip(people, state.people.rows_of(people), strict=True)
    return [each for each, row in listed if row is not None and events[row]]


def _not_dropouts(state: ExperimentState, reports: OutcomeReports, outcomes: dict[str, Outcome]) -> list[str]:
    """Return those who are said to be waiting, but whose follow-up was ended by mistake."""
    listed = [person for person in reports.not_yet if person not in outcomes]
    rows = [row for row in state.people.rows_of(listed) if row is not None]
    ended = zip(rows, state.endings(rows), strict=True)
    return [state.people[row] for row, ending in ended if ending is False and state.live.ends[row] < inf]


def _current_outcomes(
    state: ExperimentState, reports: OutcomeReports, how: Handling
) -> tuple[dict[str, Outcome], list[str]]:
    """Return each person's reported moment and ending, and the ids in rows that are out of date."""
    outcomes: dict[str, Outcome] = {}
    outdated, twice = [], []
    may_be_outdated = bool(state.superseded or state.withdrawn_at)
    if may_be_outdated:
        state.people.rows_of(reports.ids)  # finds them all at once
    for person, at, ending in zip(reports.ids, reports.at.tolist(), reports.endings, strict=True):
        if isnan(at):
            continue
        if may_be_outdated and _is_outdated(state, person, at, ending):
            if not reports.alone:
                is_later_event = how.earliest and person in state.people and _follows_event(state, person, at)
                outdated += [person] * (not is_later_event)
                continue
            if not (how.correction or state.is_withdrawn(person)):
                raise ConflictError.about(
                    [person],
                    f"This outcome of {WHO} was corrected or retracted. To restore it, mark "
                    "this as a correction.",
                )
        if (other := outcomes.setdefault(person, (at, ending))) != (at, ending):
            # A dropout before an event, or two endings on one day, is a contradiction that no rule settles.
            first = outcomes[person] = min(other, (at, ending), key=lambda outcome: outcome[0])
            twice += [person] * (not how.earliest or first[1] is False or other[0] == at)
    if twice:
        remedy = "Keep the right one" + ", or set earliest to keep the first event" * (not how.earliest)
        raise RowError.about(dict.fromkeys(twice), f"There are two different outcomes for {WHO}. {remedy}.")
    return outcomes, outdated


def _follows_event(state: ExperimentState, person: str, at: float) -> bool:
    (row,) = state.rows_of([person])
    return bool(state.endings([row])[0] and state.live.ends[row] < at)


def _is_outdated(state: ExperimentState, person: str, at: float, ending: Ending) -> bool:
    if (row := state.people.row_of(person)) is None:
        return state.is_withdrawn(person)
    if (person, at, ending) not in state.superseded:
        # An outcome from before a withdrawal may hold again, unless it precedes the new entry.
        was_withdrawn = (EntryKind.OUTCOME, person, at) in state.withdrawn_entries
        return was_withdrawn and bool(at < state.live.entries[row])
    return bool(state.live.ends[row] != at or state.endings([row]) != [ending])  # unless it was restored


def _read_limit(state: ExperimentState, clock: Clock, complete_to: object) -> float:
    if not state.people:
        raise InputError("Nobody has been assigned yet, so outcomes cannot be complete to any moment.")
    limit = clock.read(complete_to, or_date=True)
    if limit > clock.furthest():
        raise clock.future_error(f"complete_to, {clock.show(limit)},")
    return limit
