"""Reading who was at risk when, and how it ended, for the curves, the log-rank test and Cox regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.data.layouts.patient_columns import read_clusters
from sojourn.errors import InputError, some, warn
from sojourn.tables.clocks import NUMBERS, Clock, read_on_scale, same_moment
from sojourn.tables.events import COMPETING, Codes, EventCoding, event_column
from sojourn.tables.first_events import Cause, cause_labels, competing_columns, first_event
from sojourn.tables.reader import Sheet, Where, read_table


@dataclass(frozen=True)
class FollowUp:
    """A table's rows that were ever at risk.

    Attributes
    ----------
    sheet : Sheet
    time : ndarray of shape (n_rows,)
    outcome : ndarray of shape (n_rows,)
        Coded as by `EventCoding.read`.
    causes : tuple
        The labels of the competing causes.
    entry, weights, person, cluster : ndarray of shape (n_rows,) or None
    """

    sheet: Sheet
    time: Floats
    outcome: Ints
    causes: tuple[Label, ...]
    entry: Floats | None
    weights: Floats | None
    person: Ints | None
    cluster: Ints | None

    @property
    def competing(self) -> dict[Label, Bools]:
        """The rows that end in each competing cause."""
        return {cause: self.outcome == code for code, cause in enumerate(self.causes, COMPETING)}

    def take(self, rows: Ints) -> "FollowUp":
        """Return the rows at these positions."""
        arrays: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, sheet=self.sheet.take(rows), **arrays)


def read_follow_up(
    table: Table,
    also: Sequence[object],
    *,
    time: str | None = None,
    start: str | None = None,
    stop: str | None = None,
    event: str | None = None,
    censored: str | None = None,
    event_value: Codes = None,
    no_event_values: Codes = None,
    competing_values: Codes = None,
    competing_events: str | Sequence[str] | None = None,
    competing_times: str | Sequence[str] | None = None,
    at_risk_from: str | None = None,
    id: str | None = None,
    weights: str | None = None,
    clustered_by: str | None = None,
    date_order: str | None = None,
    where: Where = None,
    encoding: str | None = None,
) -> FollowUp:
    """Read the columns that `kaplan_meier` describes. `also` names others that will be asked for."""
    event, coding = event_column(event, censored, event_value, no_event_values, competing_values)
    flags, moments = competing_columns(competing_events, competing_times)
    if event is None:
        raise InputError("Name the column of the event, or else in censored the one that flags censoring.")
    if (time is None) == (stop is None) or (time is not None and start is not None):
        raise InputError(
            "Name the column of the time, or else those of start and stop. With time, late entry goes in "
            "at_risk_from."
        )
    expect = [time, start, stop, event, *flags, *moments, at_risk_from, id, weights, clustered_by, *also]
    sheet = read_table(table, expect, where=where, encoding=encoding)
    if not len(sheet):
        raise InputError("The table has no rows below its header.")
    if event in flags:
        raise InputError(f"Column {event!r} is named as both event and competing_events. Give it one role.")
    person = None if id is None else sheet[id].ids()[0]
    clock, entry = _read_starts(sheet, start, person, date_order)
    end, outcome = sheet[stop if time is None else time], _read_events(sheet, event, coding)
    times = end.times() if start is None and time is not None and not moments else clock.read(end)
    end.refuse(np.isnan(times) & ((outcome > 0) | (not moments)), "has no value", "Fill in these cells.")
    if flags:
        ends = [clock.read(sheet[name]) for name in moments] or [times] * len(flags)
        causes = [Cause(sheet[flag], its_times) for flag, its_times in zip(flags, ends, strict=True)]
        times, outcome = first_event(sheet, times, outcome, causes, coding)
        end.refuse(np.isnan(times), "has no value", "Fill in these cells.")
    if person is not None:
        _check_people(sheet, id, person, np.zeros(len(sheet)) if entry is None else entry, times, outcome)
    if at_risk_from is not None:
        late = np.maximum(clock.read_filled(sheet[at_risk_from]), 0)
        last_seen = times if person is None else _extreme_by_person(np.maximum, times, person)
        remedy = (
            "Give the time at which the person came under observation, on the same clock as the other times."
        )
        too_late = (late > last_seen) & ~same_moment(late, last_seen)
        sheet[at_risk_from].refuse(too_late, "is after the end of follow-up", remedy)
    began = np.zeros(len(sheet)) if entry is None else entry
    backwards = (times < began) & ~same_moment(times, began)
    end.refuse(backwards, "ends follow-up before it starts", "Correct the start, or the end.")
    if at_risk_from is not None:
        entry = np.maximum(began, late)
    cluster = None if clustered_by is None else read_clusters(sheet[clustered_by])
    if cluster is not None and person is not None:
        moves = cluster != _extreme_by_person(np.maximum, cluster, person)
        sheet[clustered_by].refuse(moves, "puts one person in two clusters", "Give each person one.")
    labels = cause_labels([sheet[event]], coding, flags)
    return _ever_at_risk(
        FollowUp(sheet, times, outcome, labels, entry, _weights(sheet, weights), person, cluster)
    )


def _read_starts(
    sheet: Sheet, start: str | None, person: Ints | None, date_order: str | None
) -> tuple[Clock, Floats | None]:
    """Return the clock and each row's start. Dates count from the person's first start, numbers from 0."""
    if start is None:
        return Clock(np.zeros(len(sheet)), date_order=date_order), None
    scale, moments = read_on_scale(sheet[start], date_order)
    sheet[start].refuse(np.isnan(moments), "has no value", "Fill in these cells.")
    if scale == NUMBERS:
        sheet[start].refuse(moments < 0, "has negative times", "Count from a moment before every start.")
        origin: Floats = np.zeros(len(sheet))
    else:
        origin = moments if person is None else _extreme_by_person(np.minimum, moments, person)
    return Clock(origin, scale, sheet[start].name, date_order), moments - origin


def _extreme_by_person(extreme: np.ufunc, values: Floats | Ints, person: Ints) -> Floats:
    """Give each row the least or the greatest of its person's values."""
    found = np.empty(person.max() + 1)
    found[person] = values
    extreme.at(found, person, values)
    return found[person]


def _read_events(sheet: Sheet, name: str, coding: EventCoding) -> Ints:
    outcome = coding.read(sheet[name])
    if coding.censored and not (outcome == 1).any() and len(sheet[name].distinct[1]) > 1:
        raise InputError(
            f"Column {name!r} is given as censored, where 0 is the event, but it has several codes and no "
            "0. Name it in event instead, with event_value."
        )
    return outcome


def _check_people(
    sheet: Sheet, id: str | None, person: Ints, entry: Floats, time: Floats, outcome: Ints
) -> None:
    """Refuse rows of one person that overlap or follow the event. A gap is only time not at risk."""
    order = np.lexsort((outcome, time, entry, person))
    earlier, later = order[:-1], order[1:]
    follows = person[earlier] == person[later]
    abuts = same_moment(entry[later], time[earlier])
    column = sheet[id][later]
    remedy = (
        "If they are visits that repeat one outcome, keep one of them. For several outcomes of one person, "
        "such as both eyes, name this column in clustered_by instead."
    )
    column.refuse(follows & (entry[later] < time[earlier]) & ~abuts, "has rows that overlap in time", remedy)
    column.refuse(follows & (outcome[earlier] > 0), "has a row after the person's event", remedy)
    is_instant = (outcome[later] > 0) & same_moment(entry[later], time[later]) & (time[later] > 0)
    remedy = "Such a row is never at risk. Remove it, and mark the event on the row before."
    column.refuse(follows & abuts & is_instant, "has the event in a row of no length", remedy)


def _weights(sheet: Sheet, name: str | None) -> Floats | None:
    if name is None:
        return None
    weights = sheet[name].numbers(required=True)
    sheet[name].refuse(weights < 0, "has negative weights", "A weight is 0 or more.")
    sheet[name].refuse(np.full(len(weights), not weights.any()), "is 0", "Give some row a weight.")
    return weights


def _ever_at_risk(rows: FollowUp) -> FollowUp:
    if rows.entry is None:
        return rows
    never = (rows.entry > 0) & ((rows.entry > rows.time) | same_moment(rows.entry, rows.time))
    if rows.person is not None:  # the row that follows covers time 0
        never |= (rows.time == 0) & (_extreme_by_person(np.maximum, rows.time, rows.person) > 0)
    if never.all():
        raise InputError("No row lasts beyond its start. Check that the times count from the same moment.")
    if (lost := never & (rows.outcome > 0)).any():
        places = f"{rows.sheet.source.unit} {some(rows.sheet.places[lost])}"
        warn(f"Left out {lost.sum():,} events at the very moment of entry, with no time at risk ({places}).")
    return rows.take(np.flatnonzero(~never)) if never.any() else rows
