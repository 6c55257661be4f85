"""How each stage ended: by the event, by a competing one, by censoring, or by moving on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.layouts.entrants import Entrants, Values, joined, read_by_stage
from sojourn.data.schema import Layout, at_stage
from sojourn.data.stages import Ending
from sojourn.data.timing.lengths import stage_starts
from sojourn.errors import some
from sojourn.tables.clocks import Clock, same_moment
from sojourn.tables.columns import Column
from sojourn.tables.events import COMPETING, EMPTY_REMEDY, NO, refuse_backwards
from sojourn.tables.first_events import Cause, first_event, read_flag
from sojourn.tables.labels import among
from sojourn.tables.reader import Sheet


def read_outcomes(sheet: Sheet, layout: Layout, entrants: Entrants, final: list[Bools]) -> Ints:
    """Return how each patient's follow-up ended, coded as by `EventCoding.read`.

    `final` marks the rows that no other follows. A patient whose later stages were dropped has none.
    """
    if not any(layout.event):
        return np.ones(len(entrants.ids), np.int8)
    column = _event_cells(sheet, layout, entrants, final)
    events = layout.event_coding.read(column, required=False)
    ends = np.ones(len(events), bool) if layout.wide else np.concatenate(final)
    remedy = f"Mark the event, or its absence. {EMPTY_REMEDY}"
    column.refuse(ends & (events < 0), "does not say how the last stage ended", remedy)
    refuse_rows_after_event(column, ~ends & (events > 0))
    if len(layout.no_event_values) > 1 and layout.no_event_values != NO and not ends.all():
        _warn_of_lost_rows(sheet, column, ends, events)
    outcome = np.zeros(len(entrants.ids), np.int8)
    outcome[_at_the_end(entrants.patients, final)] = events[ends]
    return outcome


def _at_the_end(by_stage: Sequence[Values], final: Sequence[Bools]) -> Values:
    """Join the values of the final rows, stage after stage."""
    return cast(Values, np.concatenate([values[ends] for values, ends in zip(by_stage, final, strict=True)]))


def with_competing_events(
    sheet: Sheet,
    layout: Layout,
    entrants: Entrants,
    final: list[Bools],
    clock: Clock,
    outcome: Ints,
    lengths: list[Floats],
) -> tuple[Ints, list[Floats]]:
    """Return the outcomes and the stages' lengths, once each cause's flag and time count too."""
    starts, total = stage_starts(entrants, lengths)
    patients, rows = _at_the_end(entrants.patients, final), _at_the_end(entrants.rows, final)
    began, causes = _at_the_end(starts, final), []
    for position, name in enumerate(layout.competing_events):
        _refuse_flag_only_before_the_end(sheet[name], layout, entrants, final)
        time = total[patients]
        if layout.competing_times:
            column = sheet[layout.competing_times[position]][rows]
            time = clock.read(column, patients)
            remedy = "It counts from the first decision, or is on the clock of start and stop."
            too_early = (time < began) & ~same_moment(time, began)
            column.refuse(too_early, "is before the patient's last stage began", remedy)
        causes.append(Cause(sheet[name][rows], time))
    undated = (outcome[patients] > 0) & np.isnan(total[patients])
    outcome = outcome.copy()
    ended, outcome[patients] = first_event(
        sheet, total[patients], outcome[patients], causes, layout.event_coding
    )
    sheet[layout.time[-1] or layout.stop[-1]][rows].refuse(
        undated | np.isnan(ended), "has no value", "Fill in these cells."
    )
    changed = np.full(len(total), np.nan)
    changed[patients] = np.where(ended == total[patients], np.nan, np.maximum(ended - began, 0))
    return outcome, [
        np.where(ends & ~np.isnan(changed[its_patients]), changed[its_patients], length)
        for its_patients, ends, length in zip(entrants.patients, final, lengths, strict=True)
    ]


def _refuse_flag_only_before_the_end(
    column: Column, layout: Layout, entrants: Entrants, final: list[Bools]
) -> None:
    """Refuse a flag on an earlier row, unless it describes the patient and so stands on the last row too."""
    rows, patients = np.concatenate(entrants.rows), np.concatenate(entrants.patients)
    is_final = np.concatenate(final)
    flagged = read_flag(column[rows], layout.event_coding, required=False)
    lacks_flag = np.isin(patients, patients[is_final & ~flagged])
    refuse_rows_after_event(column[rows], flagged & lacks_flag)


def endings_at(outcome: Ints, last: Bools, has_causes: bool) -> tuple[Ints, Ints | None]:
    """Return a stage's endings and causes, given its entrants' outcomes and whose last stage it is."""
    by_outcome = np.array([Ending.CENSORED, Ending.EVENT, Ending.COMPETING], np.int64)
    ending = np.where(last, by_outcome.take(outcome, mode="clip"), Ending.MOVED_ON.value)
    if not has_causes:
        return ending, None
    return ending, np.where(ending == Ending.COMPETING, outcome.astype(np.int64) - COMPETING, -1)


def _event_cells(sheet: Sheet, layout: Layout, entrants: Entrants, final: list[Bools]) -> Column:
    """Join the event cells that count, stage after stage, so that all are read with the same codes."""
    rows = [each[ends] if layout.wide else each for each, ends in zip(entrants.rows, final, strict=True)]
    if len(layout.event) == 1:
        return sheet[layout.event[0]][joined(rows)]
    parts = [sheet[at_stage(layout.event, stage)][each].spelt() for stage, each in enumerate(rows)]
    if layout.event_coding.is_unstated:
        for part in parts:
            refuse_backwards(part, layout.censored)
    return replace(
        parts[0],
        name=" or ".join(dict.fromkeys(part.name for part in parts)),
        cells=np.concatenate([part.cells for part in parts], dtype=object),
        places=np.concatenate([part.places for part in parts]),
    )


def refuse_rows_after_event(column: Column, early: Bools) -> None:
    """Refuse the marked rows, which have the event although a later stage follows."""
    column.refuse(
        early,
        "marks the event although the patient has a later stage,",
        "Mark only the final event, not the end of each stage, or remove the rows after it.",
    )


def _warn_of_lost_rows(sheet: Sheet, column: Column, ends: Bools, events: Ints) -> None:
    """Warn of last rows with the code that otherwise always means moving on."""
    codes, keys, _ = column.distinct
    onward = np.unique(codes[~ends])
    unfinished = ends & (codes == onward[0])
    others_censored = (ends & (events == 0) & ~unfinished).any()
    if len(onward) == 1 and others_censored and 0 < unfinished.sum() < (~ends).sum():
        rows = f"{sheet.source.unit} {some(np.sort(column.places[unfinished]))}"
        sheet.warn(
            f"Censored {unfinished.sum():,} patients whose last row has {keys[onward[0]]!r}, the code of "
            f"those who move on ({rows}). Check that no later row is lost."
        )


def with_event_codes(sheet: Sheet, layout: Layout) -> Layout:
    """Add the code of each value label that was named, so that a later file may hold either."""
    labels = {
        code: text
        for name in filter(None, layout.event)
        for code, text in sheet[name].codebook.value_labels.items()
    }

    def both(named: tuple[str, ...]) -> tuple[str, ...]:
        return (*named, *compress(labels, among(list(labels.values()), named)))

    return replace(layout, event_value=both(layout.event_value), no_event_values=both(layout.no_event_values))


def marks_moving_on(sheet: Sheet, layout: Layout, entrants: Entrants) -> bool:
    """Say whether the wide layout's event columns mark the stages that ended by moving on, too."""
    if len(set(layout.event)) < 2:
        return False
    moved = [rows[~entrants.last(stage)] for stage, rows in enumerate(entrants.rows)]
    marks = read_by_stage(sheet, layout.event, moved, layout.event_coding.marks)
    count = sum(np.count_nonzero(marked) for marked in marks.values())
    if count:
        sheet.source.note(
            f"Read {count:,} event codes as moving on, since the patient entered a later stage."
        )
    return bool(2 * count > sum(map(len, moved)))
