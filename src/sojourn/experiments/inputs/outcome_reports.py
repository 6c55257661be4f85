"""Reports of how people's follow-up ended."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.errors import InputError, some
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.names import person_key, read_ids, require_keys
from sojourn.tables.columns import Column, Source
from sojourn.tables.events import EventCoding
from sojourn.tables.reader import Sheet


@dataclass(frozen=True)
class OutcomeReports:
    """Reports on people's follow-up. The moment is NaN for somebody who is still waiting.

    A report that is `alone` was made for its own sake, and is no row of a list that may be out of date.
    """

    ids: list[str]
    at: Floats
    event: Bools
    alone: bool = False


def reports_of(clock: Clock, outcomes: Iterable[Mapping[str, Any]]) -> OutcomeReports:
    """Read outcomes given as the arguments of `Experiment.record`."""
    ids, moments, events = [], [], []
    for outcome in outcomes:
        require_keys(outcome, ("id", "at", "event"))
        ids.append(person_key(outcome.get("id")))
        moments.append(clock.read(outcome.get("at")))
        events.append(_is_event(outcome.get("event", True)))
    return OutcomeReports(ids, np.array(moments, float), np.array(events, bool), alone=len(ids) == 1)


def reports_in(
    clock: Clock,
    sheet: Sheet,
    *,
    id: str,
    at: str,
    event: str | bool | None,
    coding: EventCoding,
    last_seen: str | None,
) -> OutcomeReports:
    """Read a table of outcomes, given the arguments of `Experiment.record_batch`."""
    ids, moments = read_ids(sheet[id]), clock.read_column(sheet[at])
    dated = ~np.isnan(moments)
    if event is None and ("event" in sheet or coding != EventCoding()):
        event = "event"
    if event is None and last_seen is None:
        used = (sheet.position(id), sheet.position(at))
        if others := [name for position, name in enumerate(sheet.names) if position not in used and name]:
            raise InputError(
                f"It is not clear which rows are events, since the table also has {some(map(repr, others))}. "
                "Name the column that says so with event or censored, or set event to true if every dated "
                "row is one."
            )
    if isinstance(event, str):
        flags = coding.read(sheet[event], required=False)
        sheet[event].refuse(dated & (flags < 0), "has no value beside a date", "Say whether it is the event.")
        sheet[id].refuse(~dated & (flags == 1), f"has people with an event but no {at!r}", "Date each event.")
        happened = flags == 1
    else:
        happened = dated & (event is None or _is_event(event))
    if last_seen is not None:
        moments = np.where(dated, moments, clock.read_column(sheet[last_seen]))
    return OutcomeReports(ids, moments, happened)


def _is_event(value: object) -> bool:
    if isinstance(value, bool):
        return value
    column = Column("event", np.fromiter([value], object), np.ones(1, int), Source())
    try:
        return bool(EventCoding().read(column)[0])
    except InputError:
        raise InputError(f"event must be true or false, not {value!r}.") from None
