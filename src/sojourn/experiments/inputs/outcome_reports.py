"""Reports of how people's follow-up ended."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some, warn
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.names import person_key, read_ids, require_keys, require_storable
from sojourn.experiments.results import Ending, RowError
from sojourn.tables import numerals
from sojourn.tables.columns import Column
from sojourn.tables.events import NO, EventCoding
from sojourn.tables.labels import among, folded, label_key
from sojourn.tables.reader import Sheet
from sojourn.tables.source import Source

#: Words that can only mean that somebody is still waiting.
NOT_YET = ("not yet", "pending", "waiting", "awaiting", "awaited", "outstanding")
#: Words that can only mean that follow-up has ended.
_DROPOUT = re.compile(r"^(lost|ltfu|drop|withdr|censor|moved|emigrat|left)", re.IGNORECASE)
#: A date is taken for that of an export if it stands beside at least so many zeros, and this share of them.
_LEAST_ON_EXPORT_DATE, _SHARE_ON_EXPORT_DATE = 3, 0.75


@dataclass(frozen=True)
class OutcomeReports:
    """Reports on people's follow-up. The moment is NaN for somebody who is still waiting.

    A report that is `alone` was made for its own sake, and is no row of a list that may be out of date.
    `not_yet` has those who are said in so many words to be waiting, with the date of that or minus infinity.
    `undated_no` has those who are said to have had no event, without a date.
    """

    ids: list[str]
    at: Floats
    endings: list[Ending]
    alone: bool = False
    not_yet: Mapping[str, float] = field(default_factory=dict)
    undated_no: Sequence[str] = ()


def reports_of(
    clock: Clock, outcomes: Iterable[tuple[int, Mapping[str, Any]]], alone: bool
) -> OutcomeReports:
    """Read outcomes given as the arguments of `Experiment.record`, each with its place in the list."""
    ids, moments, endings, not_yet = [], [], [], {}
    for place, outcome in outcomes:
        try:
            require_keys(outcome, ("id", "at", "event", "competing"))
            ids.append(person_key(outcome.get("id")))
            event, cause = outcome.get("event", True), outcome.get("competing")
            is_waiting = isinstance(event, str) and folded(event) in NOT_YET and cause is None
            moments.append(np.nan if is_waiting else clock.read(outcome.get("at")))
            endings.append(False if is_waiting else _is_event(event) if cause is None else _cause(cause))
            if is_waiting:
                not_yet[ids[-1]] = -np.inf if outcome.get("at") is None else clock.read(outcome["at"])
        except InputError as error:
            raise RowError(str(error), places=[place]) from None
    return OutcomeReports(ids, np.array(moments, float), endings, alone, not_yet)


def reports_in(
    clock: Clock,
    sheet: Sheet,
    *,
    id: str,
    at: str,
    event: str | bool | None,
    coding: EventCoding,
    waiting_values: Sequence[str],
    last_seen: str | None,
) -> OutcomeReports:
    """Read a table of outcomes, given the arguments of `Experiment.record_batch`."""
    ids, moments = read_ids(sheet[id]), clock.read_column(sheet[at])
    dated, not_yet = ~np.isnan(moments), np.zeros(len(ids), bool)
    if event is None and ("event" in sheet or coding != EventCoding() or waiting_values):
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
        column = sheet[event]
        flags, not_yet = _flags(column, coding, waiting_values)
        column.refuse(dated & (flags < 0), "has no value beside a date", "Say whether it is the event.")
        sheet[id].refuse(~dated & (flags > 0), f"has people with an event but no {at!r}", "Date each event.")
        if not waiting_values:
            _require_plain_dropouts(column[dated & (flags == 0) & ~not_yet], coding)
        meanings = np.array([False, True, *_cause_names(column, coding)], object)
        endings = meanings[np.maximum(flags, 0)].tolist()
    elif coding != EventCoding() or waiting_values:
        raise InputError("Codes of events need the column that holds them. Name it in event.")
    else:
        endings = (dated & (event is None or _is_event(event))).tolist()
    if last_seen is not None:
        moments = np.where(dated, moments, clock.read_column(sheet[last_seen]))
    undated_no = np.zeros(len(ids), bool)
    if isinstance(event, str):
        undated_no = np.isnan(moments) & (flags == 0)
        _require_dated_dropouts(column[undated_no & ~not_yet], coding)
        if not (waiting_values or not_yet.any() or coding.no_event_values or coding.censored):
            dropouts = dated & (flags == 0)  # naming last_seen has said what the dates there mean
            _refuse_export_date(clock, column[dropouts], moments[dropouts])
    waiting = dict(zip(compress(ids, not_yet), np.fmax(moments[not_yet], -np.inf).tolist(), strict=True))
    moments = np.where(not_yet, np.nan, moments)
    return OutcomeReports(ids, moments, endings, not_yet=waiting, undated_no=list(compress(ids, undated_no)))


def _flags(column: Column, coding: EventCoding, waiting_values: Sequence[str]) -> tuple[Ints, Bools]:
    """Return what `EventCoding.read` does, and mark the rows that say "not yet", whose flag is 0."""
    codes, keys, _ = column.distinct
    taken = column.keys_among([*coding.event_value, *coding.no_event_values, *coding.competing_values])
    named = column.keys_among(waiting_values)
    if (named & taken).any():
        raise InputError("A code in waiting_values has another meaning too. Give it one.")
    not_yet = (named | (among(keys, NOT_YET) & ~taken))[codes]
    has_third_code = waiting_values or not_yet.any() or coding.competing_values
    if has_third_code and coding.event_value and not coding.no_event_values:
        # Beside a third code, one more code is likelier a slip than the word for a dropout.
        named_already = [*coding.event_value, *coding.competing_values]
        coding = replace(coding, no_event_values=tuple(compress(NO, ~among(NO, named_already))))
    flags = np.zeros(len(column), np.int64)
    try:
        flags[~not_yet] = coding.read(column[~not_yet] if not_yet.any() else column, required=False)
    except RowError as error:
        # Among other numbers a 1 need not be the event, so the rows that hold it are in doubt as well.
        if coding.is_unstated and any(numerals.is_number(key) and key not in "01" for key in keys):
            raise InputError(str(error)) from None
        raise
    return flags, not_yet


def _require_plain_dropouts(dated: Column, coding: EventCoding) -> None:
    """Refuse words beside a date that may mean either a dropout or "not yet", such as "no" and "alive"."""
    if coding.no_event_values or coding.censored or dated.cells.dtype.kind != "O":
        return
    words = [key for key in dated.distinct[1] if not (numerals.is_number(key) or _DROPOUT.search(key))]
    if words := [word for word in words if folded(word) in NO[1:3] or not among([word], NO)[0]]:
        raise InputError(
            f"{words[0]!r} beside a date in column {dated.name!r} may mean not yet, or that follow-up ended "
            "for good. If these people may still have the event, name the code in waiting_values; if they "
            "are dropouts, name it in no_event_values."
        )


def _refuse_export_date(clock: Clock, dropouts: Column, moments: Floats) -> None:
    """Refuse zeros or falses that mostly share one date, which is likelier the file's than a dropout's."""
    codes, keys, _ = dropouts.distinct
    in_doubt = np.array([not _DROPOUT.search(key) for key in keys], bool)[codes]
    dates = np.sort(moments[in_doubt])
    leeway = 1.0 if clock.is_calendar else 0.0  # an export can run past midnight
    n_alike = dates.searchsorted(dates + leeway, "right") - np.arange(len(dates))
    if (most := n_alike.max(initial=0)) >= _LEAST_ON_EXPORT_DATE and most >= _SHARE_ON_EXPORT_DATE * len(
        dates
    ):
        raise InputError(
            f"{most:,} rows with {keys[codes[in_doubt][0]]!r} in column {dropouts.name!r} are dated about "
            f"{clock.show(float(dates[n_alike.argmax()]))}, which may be when the file was exported. If "
            "these people may still have the event, name the code in waiting_values; if their follow-up "
            "ended for good, name it in no_event_values."
        )


def _require_dated_dropouts(undated: Column, coding: EventCoding) -> None:
    """Refuse dropouts without a date, who would count as free of the event for ever."""
    keys = undated.distinct[1]
    is_dropout = np.array([bool(_DROPOUT.search(key)) for key in keys], bool)
    remedy = "Date them, or name a column of dates in last_seen."
    undated.refuse_values(is_dropout, "has dropouts without a date", remedy)
    named = undated.keys_among(coding.no_event_values) & ~among(keys, NO)
    if words := list(filter(None, compress(keys, named))):
        warn(
            f"{words[0]!r} in column {undated.name!r} is in no_event_values, but rows without a date count "
            f"as still waiting. If they are dropouts, that is wrong. {remedy}"
        )


def _cause_names(column: Column, coding: EventCoding) -> list[str]:
    labels = column.codebook.value_labels
    return [_cause(labels.get(code, code)) for code in coding.competing_values]


def _cause(name: object) -> str:
    if isinstance(name, bool):
        raise InputError('competing names the cause that ended follow-up, such as "death".')
    cause = label_key(name)
    require_storable([cause], "A cause")
    return folded(cause) or cause


def _is_event(value: object) -> bool:
    if isinstance(value, bool):
        return value
    column = Column("event", np.fromiter([value], object), np.ones(1, int), Source())
    try:
        return bool(EventCoding().read(column)[0])
    except InputError:
        raise InputError(
            f'event must be true, false or "not yet", not {value!r}. Name another cause in competing.'
        ) from None
