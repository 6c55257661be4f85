"""Competing events that are recorded as a time and a flag for each cause: which came first, and when."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.errors import InputError, require_count, some
from sojourn.tables import numerals
from sojourn.tables.clocks import same_moment
from sojourn.tables.columns import Column
from sojourn.tables.event_words import direction_of
from sojourn.tables.events import COMPETING, MOST_CAUSES, NO, YES, EventCoding
from sojourn.tables.labels import among, as_label, several
from sojourn.tables.reader import Sheet


@dataclass(frozen=True)
class Cause:
    """The record of one competing cause, with a cell for each person.

    Attributes
    ----------
    flag : Column
        Whether it happened.
    time : ndarray
        When it did, or else until when it is known not to have; NaN if that is not recorded.
    """

    flag: Column
    time: Floats


def competing_columns(events: object, times: object) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Check the arguments `competing_events` and `competing_times`, and return them as tuples."""
    flags, moments = tuple(map(str, several(events))), tuple(map(str, several(times)))
    require_count("The number of competing_events", len(flags), 0, MOST_CAUSES)
    if len(set(flags)) < len(flags) or len(moments) not in (0, len(flags)):
        raise InputError(
            "Name each competing cause's flag once in competing_events, and in competing_times the column of "
            "each one's time, in the same order."
        )
    return flags, moments


def cause_labels(events: Sequence[Column], coding: EventCoding, flags: Sequence[str]) -> tuple[Label, ...]:
    """Name the causes: each competing code, by its value label if it has one, and then each flag."""
    labels = {code: text for column in events for code, text in column.codebook.value_labels.items()}
    return (*(labels.get(code) or as_label(code) for code in coding.competing_values), *flags)


def read_flag(column: Column, coding: EventCoding, required: bool = True) -> Bools:
    """Read a competing cause's flag with the event's codes, unless it plainly is 0/1 or yes/no."""
    if direction_of(column.name) < 0 or among(coding.event_value, NO).any():
        raise InputError(
            f"It is not clear which code of column {column.name!r} marks the competing event. Give "
            "competing_events a column in which 1 marks it, and the event a code other than 0."
        )
    keys = column.distinct[1]
    is_plain = among(keys, NO).any() and (among(keys, YES + NO) | numerals.missing(keys)).all()
    if is_plain and not among(coding.event_value, YES).all():
        return np.asarray(EventCoding().read(column, required) == 1)
    return np.asarray(EventCoding(coding.event_value, coding.no_event_values).read(column, required) == 1)


def first_event(
    sheet: Sheet, time: Floats, outcome: Ints, causes: Sequence[Cause], coding: EventCoding
) -> tuple[Floats, Ints]:
    """Return each person's time and outcome, coded as by `EventCoding.read`, once the causes count too.

    The first event on record ends follow-up; at a tie, that is the event studied, and then the cause named
    first. Somebody without any is censored at the earliest of the times, since all are needed.
    """
    first = np.where(outcome > 0, time, np.inf)
    known_until = time
    for code, cause in enumerate(causes, COMPETING + len(coding.competing_values)):
        happened = read_flag(cause.flag, coding)
        cause.flag.refuse(happened & np.isnan(cause.time), "marks an event without a time", "Fill it in.")
        sooner = happened & (cause.time < first) & ~same_moment(cause.time, first)
        first, outcome = np.where(sooner, cause.time, first), np.where(sooner, code, outcome)
        known_until = np.fmin(known_until, cause.time)
    # Censoring them at the earlier time would hide events that are known to have happened.
    unwatched = (outcome >= COMPETING) & (time < first) & ~same_moment(time, first)
    if unwatched.any():
        rows = f"{sheet.source.unit} {some(np.sort(causes[0].flag.places[unwatched]))}"
        sheet.warn(
            f"{unwatched.sum():,} people had a competing event some time after they were last known to be "
            f"free of the event ({rows}). They count as free of it until then."
        )
    return np.where(outcome > 0, first, known_until), outcome
