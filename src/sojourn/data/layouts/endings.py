"""How each stage ended: by the event, by censoring, or by moving on."""

from dataclasses import replace
from itertools import compress

import numpy as np

from sojourn.aliases import Bools, Ints
from sojourn.data.layouts.entrants import Entrants, read_by_stage
from sojourn.data.schema import Layout, at_stage
from sojourn.data.stages import Ending
from sojourn.errors import some
from sojourn.tables.columns import Column
from sojourn.tables.events import EMPTY_REMEDY, NO, refuse_backwards
from sojourn.tables.labels import among
from sojourn.tables.reader import Sheet


def read_endings(sheet: Sheet, layout: Layout, entrants: Entrants, recorded_depth: Ints) -> list[Ints]:
    """Return each stage's endings. `recorded_depth` also counts stages dropped for lack of an arm."""
    last = [entrants.last(stage) for stage in range(len(entrants.rows))]
    if not any(layout.event):
        return [np.where(ends, Ending.EVENT.value, Ending.MOVED_ON.value) for ends in last]
    final = [recorded_depth[patients] == stage + 1 for stage, patients in enumerate(entrants.patients)]
    column = _event_cells(sheet, layout, entrants, final)
    events = layout.event_coding.read(column, required=False)
    ends = np.ones(len(events), bool) if layout.wide else np.concatenate(final)
    remedy = f"Mark the event, or its absence. {EMPTY_REMEDY}"
    column.refuse(ends & (events < 0), "does not say how the last stage ended", remedy)
    refuse_rows_after_event(column, ~ends & (events == 1))
    if len(layout.no_event_values) > 1 and layout.no_event_values != NO and not ends.all():
        _warn_of_lost_rows(sheet, column, ends, events)
    happened, endings = events[ends] == 1, []
    for stage_last, stage_final in zip(last, final, strict=True):
        ending = np.where(stage_last, Ending.CENSORED.value, Ending.MOVED_ON.value)
        rows = np.flatnonzero(stage_final)
        ending[rows[happened[: len(rows)]]] = Ending.EVENT.value
        happened = happened[len(rows) :]
        endings.append(ending)
    return list(endings)


def _event_cells(sheet: Sheet, layout: Layout, entrants: Entrants, final: list[Bools]) -> Column:
    """Join the event cells that count, stage after stage, so that all are read with the same codes."""
    rows = [each[ends] if layout.wide else each for each, ends in zip(entrants.rows, final, strict=True)]
    if len(layout.event) == 1:
        return sheet[layout.event[0]][np.concatenate(rows)]
    parts = [sheet[at_stage(layout.event, stage)][each] for stage, each in enumerate(rows)]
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
