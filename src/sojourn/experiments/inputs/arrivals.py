"""Arrivals and outcomes, read from a table or from calls into one form each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.covariates import covariates_in, covariates_of, open_arms_in, open_arms_of
from sojourn.experiments.inputs.names import person_key, require_storable
from sojourn.experiments.log.state import ExperimentState
from sojourn.tables.columns import Column, Source
from sojourn.tables.reader import Sheet


@dataclass(frozen=True)
class Arrivals:
    """People who ask for an arm, in the order given. An id may repeat."""

    ids: list[str]
    at: Floats
    open_arms: Sequence[str | None] | None
    covariates: Sequence[str | None] | None
    given_arm: Ints | None = None


@dataclass(frozen=True)
class OutcomeReports:
    """Reports on people's follow-up. The moment is NaN for somebody who is still waiting."""

    ids: list[str]
    at: Floats
    event: Bools


def arrivals_of(state: ExperimentState, clock: Clock, people: Iterable[Mapping[str, Any]]) -> Arrivals:
    """Read people given as the arguments of `Experiment.assign`."""
    ids, moments = [], []
    offers: list[str | None] = []
    covariates: list[str | None] = []
    numeric = list(state.numeric)
    for person in people:
        _require_keys(person, ("id", "at", "open_arms", "covariates"))
        ids.append(person_key(person.get("id")))
        if (row := state.row_of.get(ids[-1])) is not None:
            moments.append(float(state.live.entries[row]))
            offers.append(None)
            covariates.append(None)
            continue
        at = person.get("at")
        moments.append(clock.now(state.latest) if at is None else clock.read(at))
        offers.append(open_arms_of(state, person.get("open_arms")))
        covariates.append(covariates_of(state, person.get("covariates"), numeric))
    return Arrivals(ids, np.array(moments, float), offers, covariates)


def arrivals_in(
    state: ExperimentState,
    clock: Clock,
    sheet: Sheet,
    id: str,
    at: object,
    open_arms: str | None,
    given_arm: str | None,
) -> Arrivals:
    """Read a table of people."""
    if open_arms is None and "open_arms" in sheet:
        open_arms = "open_arms"
    if _names_column(sheet, at):
        moments = clock.read_column(sheet[at])
        sheet[at].refuse(np.isnan(moments), "has no moment of entry", "Fill in these cells.")
    else:
        moments = np.full(len(sheet), clock.now(state.latest) if at == "now" else clock.read(at))
    return Arrivals(
        _ids(sheet[id]),
        moments,
        None if open_arms is None or not len(sheet) else open_arms_in(state, sheet[open_arms]),
        covariates_in(state, sheet),
        None if given_arm is None else sheet[given_arm].codes(state.arms, required=True),
    )


def endings_of(clock: Clock, outcomes: Iterable[Mapping[str, Any]]) -> OutcomeReports:
    """Read outcomes given as the arguments of `Experiment.record`."""
    ids, moments, events = [], [], []
    for outcome in outcomes:
        _require_keys(outcome, ("id", "at", "event"))
        ids.append(person_key(outcome.get("id")))
        moments.append(clock.read(outcome.get("at")))
        events.append(_is_event(outcome.get("event", True)))
    return OutcomeReports(ids, np.array(moments, float), np.array(events, bool))


def endings_in(
    clock: Clock,
    sheet: Sheet,
    id: str,
    at: str,
    event: str | bool | None,
    codes: tuple[object, object],
    last_seen: str | None,
) -> OutcomeReports:
    """Read a table of outcomes; `codes` holds `event_value` and `no_event_values`."""
    ids, moments = _ids(sheet[id]), clock.read_column(sheet[at])
    dated = ~np.isnan(moments)
    if event is None and ("event" in sheet or codes != (None, None)):
        event = "event"
    if event is None and last_seen is None:
        used = (sheet.position(id), sheet.position(at))
        if others := [name for position, name in enumerate(sheet.names) if position not in used and name]:
            raise InputError(
                f"It is not clear which rows are events, since the table also has {some(map(repr, others))}. "
                "Name the column that says so with event, or set event to true if every dated row is one."
            )
    if isinstance(event, str):
        flags = sheet[event].events(*codes, required=False)
        sheet[event].refuse(dated & (flags < 0), "has no value beside a date", "Say whether it is the event.")
        sheet[id].refuse(~dated & (flags == 1), f"has people with an event but no {at!r}", "Date each event.")
        happened = flags == 1
    else:
        happened = dated & (event is None or _is_event(event))
    if last_seen is not None:
        moments = np.where(dated, moments, clock.read_column(sheet[last_seen]))
    return OutcomeReports(ids, moments, happened)


def _names_column(sheet: Sheet, at: object) -> bool:
    """Tell a column's name, even a misspelt one, from a moment for everybody."""
    return isinstance(at, str) and (at in sheet or not (at == "now" or any(map(str.isdigit, at))))


def _ids(column: Column) -> list[str]:
    codes, distinct = column.ids()
    ids: list[str] = distinct[codes].tolist()
    if distinct.dtype.kind != "O":
        return list(map(str, ids))
    require_storable(ids, "An id")
    return ids


def _is_event(value: object) -> bool:
    if isinstance(value, bool):
        return value
    try:
        return bool(Column("event", np.fromiter([value], object), np.ones(1, int), Source()).events()[0])
    except InputError:
        raise InputError(f"event must be true or false, not {value!r}.") from None


def _require_keys(given: Mapping[str, Any], known: Sequence[str]) -> None:
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{some(map(repr, unknown))} is not one of {', '.join(known)}.")
