"""Recording how people's follow-up ended."""

from math import inf, isnan

import numpy as np

from sojourn.errors import InputError, some
from sojourn.experiments.clock import Clock
from sojourn.experiments.journal import Journal
from sojourn.experiments.ledger import Ledger
from sojourn.experiments.reading import Endings
from sojourn.experiments.results import ConflictError, Recorded
from sojourn.storage.database.schema import Kind


def record(
    journal: Journal, clock: Clock, endings: Endings, complete_to: object, correction: bool
) -> Recorded:
    """Add the outcomes that are news, within `Journal.change`."""
    ledger = journal.ledger
    declared = None if complete_to is None else _read_limit(ledger, clock, complete_to)
    reports: dict[str, tuple[float, bool]] = {}
    waiting = 0
    for person, at, event in zip(endings.ids, endings.at.tolist(), endings.event.tolist(), strict=True):
        if isnan(at):
            waiting += 1
        elif reports.setdefault(person, (at, event)) != (at, event):
            raise InputError(f"{person!r} is listed with two different outcomes. Keep the right one.")

    people = np.array(list(reports), object)
    rows = np.array(_rows(ledger, list(reports)), np.int64)
    ends, events = np.array(list(reports.values()), float).reshape(-1, 2).T
    live = ledger.live
    if (early := ends < live.entries[rows]).any():
        raise InputError(
            f"The outcome of {some(map(repr, people[early]))} is dated before entry. "
            "Give the moment on the calendar, not the time since entry."
        )
    if (far := ends > clock.furthest(ledger.latest)).any():
        raise InputError(
            f"The outcome of {some(map(repr, people[far]))} is over a year in the future. Check its date."
        )
    news = (live.ends[rows] != ends) | (live.events[rows] != events)
    replaced = news & (live.ends[rows] < inf)
    if replaced.any() and not correction:
        row = rows[replaced][0]
        raise ConflictError(
            f"A different outcome is recorded for {some(map(repr, people[replaced]))} "
            f"({ledger.people[row]!r}: {'the event' if live.events[row] else 'follow-up ended'} at "
            f"{clock.show(float(live.ends[row]))}). To replace it, mark this as a correction."
        )

    if news.any():
        moments = ends[news].tolist()
        journal.append(
            Kind.OUTCOME,
            person=people[news].tolist(),
            moment=moments,
            event=(events[news] == 1).tolist(),
            complete_to=moments if declared is None else [None] * len(moments),
        )
    standing = ledger.completeness.declared
    # An old file sent again must not turn the clock back.
    if declared is not None and (declared > standing or (correction and declared < standing)):
        journal.append(Kind.COMPLETE, complete_to=[declared])
    changed, corrected = int(news.sum()), int(replaced.sum())
    repeated = len(endings.ids) - waiting - changed
    return Recorded(changed - corrected, corrected, int(events[news].sum()), repeated, waiting)


def retract(journal: Journal, person: str) -> bool:
    """Take back somebody's outcome, within `Journal.change`, and say whether there was one."""
    (row,) = _rows(journal.ledger, [person])
    if journal.ledger.live.ends[row] == inf:
        return False
    journal.append(Kind.OUTCOME, person=[person], moment=[None], event=[None], complete_to=[None])
    return True


def _rows(ledger: Ledger, people: list[str]) -> list[int]:
    if unknown := [person for person in people if person not in ledger.row_of]:
        raise InputError(
            f"{some(map(repr, unknown))} {'has' if len(unknown) == 1 else 'have'} not been assigned. "
            "Check the spelling, with any leading zeros."
        )
    return [ledger.row_of[person] for person in people]


def _read_limit(ledger: Ledger, clock: Clock, complete_to: object) -> float:
    if not ledger.people:
        raise InputError("Nobody has been assigned yet, so outcomes cannot be complete to any moment.")
    limit = clock.read(complete_to, or_date=True)
    if limit > clock.furthest(ledger.latest):
        raise InputError(f"complete_to is over a year in the future: {complete_to!r}. Check its date.")
    return limit
