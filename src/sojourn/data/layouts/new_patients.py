"""Reading new patients, each of whom waits for a decision, as the training data were read."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.data.covariates import code_covariate
from sojourn.data.layouts.endings import refuse_rows_after_event
from sojourn.data.layouts.entrants import (
    Entrants,
    long_entrants,
    order_in_time,
    order_stages,
    recorded_stages,
    stage_markers,
    wide_entrants,
)
from sojourn.data.layouts.stage_columns import covariate_values
from sojourn.data.open_arms import read_open_arms
from sojourn.data.schema import Layout, Schema, at_stage
from sojourn.data.stages import Ending, Stage, StageSchema
from sojourn.data.timing import intervals
from sojourn.data.timing.lengths import read_lengths, stage_starts
from sojourn.data.timing.measurements import Measurements, Visits, open_visits
from sojourn.errors import InputError, some
from sojourn.tables.clocks import Clock
from sojourn.tables.columns import Column
from sojourn.tables.labels import among
from sojourn.tables.parts import judged_whole
from sojourn.tables.reader import Sheet, Where, read_table

#: Read for new patients even if the training data had no such column.
OPEN_ARMS = "open_arms"


def read_awaiting(
    table: Table, schema: Schema, measurements: Table | None, where: Where, encoding: str | None
) -> dict[str, Any]:
    """Return the fields of `Trajectories` that the table gives."""
    sheet, visits = _open(table, schema, measurements, where, encoding)
    layout = schema.layout
    entrants = _find_entrants(sheet, schema)
    waiting = [entrants.last(stage) for stage in range(len(entrants.rows))]
    _refuse_past_events(sheet, layout, entrants, waiting)
    ended = _ended_undecided(sheet, schema, entrants, waiting)
    if any(layout.start) and visits is None and entrants.depth.max() == 1 and not _has_history(sheet, layout):
        layout = replace(layout, start=(None,), stop=(None,), time=layout.stop)  # nothing needs its date
    clock, lengths = read_lengths(sheet, layout, entrants, waiting, "optional" if layout.every else "unread")
    if layout.every is None:
        starts = stage_starts(entrants, lengths)[0]
        arms, open_arms = _past_arms(sheet, schema, entrants, waiting), None
    else:
        entrants, arms, open_arms = _at_intervals(sheet, schema, entrants, clock, lengths)
        starts, lengths = intervals.interval_times(entrants, np.full(len(entrants.ids), np.nan), layout.every)
        if layout.measured_at is not None and visits is None and entrants.depth.max() > 1:
            raise InputError(
                "Later decisions need the patients' earlier measurements. Give them in measurements, or as "
                f"rows of this table with the column {layout.measured_at!r}."
            )
    measured = None if visits is None else Measurements.of(visits, sheet, layout, entrants, clock, starts)
    covariates = _read_covariates(sheet, schema, entrants, measured, starts)
    stages = []
    for position, (patients, rows) in enumerate(zip(entrants.patients, entrants.rows, strict=True)):
        labels, is_open = schema.stages[position].arms, entrants.last(position)
        offers = np.ones((len(rows), len(labels)), bool) if open_arms is None else open_arms[position]
        if len(rows) and is_open.any() and (name := _open_arms_column(sheet, schema, position)):
            offers[is_open] &= read_open_arms(sheet[name][rows[is_open]], labels, schema.every_arm())
            sheet[name][rows].refuse(
                offers.sum(axis=1) == 0, "leaves no arm open", "List the patient's own too."
            )
        ending = np.where(is_open, Ending.OPEN.value, Ending.MOVED_ON.value)
        length = np.where(is_open, np.nan, lengths[position])
        # Rewards are not part of a history, but their presence says that stages have no lengths.
        reward = np.zeros(len(rows)) if any(layout.reward) else None
        stages.append(
            Stage(
                patients,
                covariates[position],
                arms[position],
                starts[position],
                length,
                ending,
                offers,
                None,
                reward,
            )
        )
    return {"ids": entrants.ids, "stages": tuple(stages), "notes": tuple(sheet.notes), "ended": ended}


def expected(schema: Schema) -> list[str | None]:
    """Name the columns that a table of new patients may have."""
    layout = schema.layout
    return [*schema.covariate_names(), *(name for _, name in layout.roles()), layout.measured_at]


def _open(
    table: Table, schema: Schema, measurements: Table | None, where: Where, encoding: str | None
) -> tuple[Sheet, Visits | None]:
    layout = schema.layout
    covariates = schema.covariate_names()
    sheet = judged_whole(
        read_table(table, expected(schema), also=[OPEN_ARMS], where=where, encoding=encoding)
    )
    if not len(sheet):
        raise InputError("The table has no rows below its header.")
    if measurements is not None and layout.measured_at is None:
        raise InputError(
            "This regime was learned without measurements. Give the covariates in the table itself."
        )
    is_dated = layout.measured_at is not None and layout.measured_at in sheet
    if measurements is None and not (is_dated and all(name in sheet for name in covariates)):
        if missing := [name for name in covariates if layout.measured_at and name not in sheet]:
            raise InputError(f"The table has no column {missing[0]!r}. Add it, or give the measurements too.")
        return sheet, None
    sheet, visits = open_visits(sheet, layout, measurements, sorted(covariates), encoding)
    judged_whole(visits.sheet)
    return sheet, visits


def _has_history(sheet: Sheet, layout: Layout) -> bool:
    """Say whether a table with a row for each patient may tell of time that has passed since its start."""
    return layout.every is not None and any(
        name in sheet for name in (*layout.stop, layout.treated_at) if name
    )


def _find_entrants(sheet: Sheet, schema: Schema) -> Entrants:
    layout = schema.layout
    id_name = layout.id if layout.id is not None and layout.id in sheet else None
    if id_name != layout.id:
        sheet.source.note(f"The table has no column {layout.id!r}, so its patients are numbered from 1.")
    if layout.wide:
        return wide_entrants(sheet, id_name, _wide_depth(sheet, schema), len(layout.arm))
    labels = [stage.label for stage in schema.stages]
    if layout.every is not None and layout.stage is not None and layout.stage in sheet:
        return long_entrants(sheet, id_name, *order_stages(sheet[layout.stage], ()))
    if layout.stage is not None or id_name is None or not any(layout.stop):
        stage_of = np.zeros(len(sheet), np.int64) if layout.every else _long_stages(sheet, schema, id_name)
        return long_entrants(sheet, id_name, stage_of, labels)
    stage_of = order_in_time(sheet, layout)
    if layout.every is not None:
        return long_entrants(sheet, id_name, stage_of, range(1, stage_of.max() + 2))
    problem = f"has more rows for a patient than the regime's {len(labels)} stages"
    sheet[id_name].refuse(stage_of >= len(labels), problem, "Keep one row for each decision.")
    return long_entrants(sheet, id_name, stage_of, labels)


def _long_stages(sheet: Sheet, schema: Schema, id_name: str | None) -> Ints:
    layout = schema.layout
    if layout.stage is not None and layout.stage in sheet:
        stage_of = sheet[layout.stage].codes([stage.label for stage in schema.stages], required=True)
        if id_name is None and stage_of.any():
            raise InputError(
                f"The table has later stages but no column {layout.id!r} to link each patient's rows. Add it."
            )
        return stage_of
    # Without stages, a recorded arm or time could be a past decision as well as the open one.
    for name in (layout.arm[0], layout.time[0], layout.stop[0]) if len(schema.stages) > 1 else ():
        if name is not None and name in sheet:
            remedy = f"Add the column {layout.stage!r}, or empty these cells if all are first decisions."
            sheet[name].refuse(
                ~sheet[name].empty(), "is filled in although the table names no stages,", remedy
            )
    return np.zeros(len(sheet), np.int64)


def _wide_depth(sheet: Sheet, schema: Schema) -> Ints:
    """Count the stages up to the open one: the first not on record, unless the record ends in the event."""
    layout = schema.layout

    def unassigned(stage: int) -> Bools:
        if layout.arm[stage] not in sheet:
            return np.ones(len(sheet), bool)
        column = sheet[layout.arm[stage]]
        none: Bools = column.empty()
        none[none] = column[none].codes(schema.stages[stage].arms) < 0
        return none

    recorded = recorded_stages(sheet, layout, unassigned)
    if layout.every is not None or stage_markers(layout) == layout.start:
        return np.maximum(recorded, 1)  # the last stage begun is the open one
    depth = np.minimum(recorded + 1, len(schema.stages))
    for stage in range(len(schema.stages) - 1):
        rows = np.flatnonzero(recorded == stage + 1)
        name = at_stage(layout.event, stage)
        if len(rows) and name is not None and name in sheet and not layout.event_marks_moving_on:
            depth[rows[layout.event_coding.marks(sheet[name][rows])]] = stage + 1
    return depth


def _refuse_past_events(sheet: Sheet, layout: Layout, entrants: Entrants, waiting: list[Bools]) -> None:
    if not layout.wide and entrants.depth.max() > 1 and (name := layout.event[0]) and name in sheet:
        past = [rows[~is_open] for rows, is_open in zip(entrants.rows, waiting, strict=True)]
        column = sheet[name][np.concatenate(past)]
        refuse_rows_after_event(column, layout.event_coding.marks(column))


def _ended_undecided(sheet: Sheet, schema: Schema, entrants: Entrants, waiting: list[Bools]) -> Bools | None:
    """Mark the patients whose last row has the event but no arm, and note all whose last row has the event.

    With its arm the row is a study's record, for which one may well ask what the regime would have advised.
    """
    layout, ended, n_events = schema.layout, np.zeros(len(entrants.ids), bool), 0
    for stage, (patients, rows) in enumerate(zip(entrants.patients, entrants.rows, strict=True)):
        event, arm = at_stage(layout.event, stage), at_stage(layout.arm, stage)
        if not waiting[stage].any() or event is None or event not in sheet:
            continue
        had_event = np.flatnonzero(waiting[stage])[
            layout.event_coding.marks(sheet[event][rows[waiting[stage]]])
        ]
        n_events += len(had_event)
        if arm is None or not len(had_event):
            continue
        no_arm = _without_arm(sheet[arm][rows[had_event]], schema) if arm in sheet else True
        ended[patients[had_event]] = no_arm
    if n_events:
        sheet.source.count(
            "The records of {} patients already end in an event. They face no decision: their rows show only "
            "what would have been advised. To leave them out, use where.",
            n_events,
        )
    return ended if ended.any() else None


def _without_arm(column: Column, schema: Schema) -> Bools:
    """Mark the empty cells of a column of arms, where one may be called None or NA."""
    empty = column.empty()
    if empty.any():
        codes, keys, _ = column.distinct
        empty = empty & ~among(keys, schema.every_arm())[codes]
    return empty


def _past_arms(sheet: Sheet, schema: Schema, entrants: Entrants, waiting: list[Bools]) -> list[Ints]:
    """Return the arms of the stages that the patients have left, and -1 at the open decisions."""
    arms: list[Ints] = []
    for stage, (rows, is_open) in enumerate(zip(entrants.rows, waiting, strict=True)):
        arms.append(np.full(len(rows), -1))
        if len(past := rows[~is_open]):
            column = sheet[at_stage(schema.layout.arm, stage)][past]
            arms[stage][~is_open] = column.codes(schema.stages[stage].arms, required=True)
    return arms


def _at_intervals(
    sheet: Sheet, schema: Schema, recorded: Entrants, clock: Clock, lengths: list[Floats]
) -> tuple[Entrants, list[Ints], list[Bools]]:
    """Return the entrants, past arms and open arms of the decisions that the patients have reached."""
    layout, count = schema.layout, len(schema.stages)
    assert layout.every is not None
    starts, elapsed = stage_starts(recorded, [np.nan_to_num(length) for length in lengths])
    reached = intervals.decisions_reached(elapsed, layout.every)
    if n_past := np.count_nonzero(reached > count):
        sheet.source.count(
            f"{{}} patients are past the regime's last decision, at {(count - 1) * layout.every:g}. "
            "Their advice is for that decision.",
            n_past,
        )
    entrants = intervals.at_decisions(
        recorded, starts, np.minimum(reached, count).astype(np.int64), count, layout.every
    )
    every_arm = (
        intervals.every_arm([stage.arms for stage in schema.stages])
        if any(layout.arm)
        else intervals.WAIT_OR_START
    )
    treatment = _treatment_so_far(sheet, layout, recorded, clock, starts, every_arm)
    arms, open_arms = [], []
    for position, (stage, patients) in enumerate(zip(schema.stages, entrants.patients, strict=True)):
        codes, is_open = np.array([every_arm.index(arm) for arm in stage.arms]), entrants.last(position)
        offered = np.isin(np.arange(len(every_arm)), np.delete(codes, list(stage.closed_arms)))
        open_arms.append(treatment.open_at(elapsed[patients], patients, offered)[:, codes])
        had = treatment.arms_at(position, patients, layout.every)[:, None] == codes
        if (unseen := ~np.where(is_open, open_arms[position].any(axis=1), had.any(axis=1))).any():
            raise InputError(
                f"At decision {stage.label}, patients {some(entrants.ids[patients[unseen]])} have no arm, or "
                f"one that no training patient had then. The regime knows {some(stage.arms, 12)}."
            )
        arms.append(np.where(is_open, -1, had.argmax(axis=1)))
    return entrants, arms, open_arms


def _treatment_so_far(
    sheet: Sheet,
    layout: Layout,
    recorded: Entrants,
    clock: Clock,
    starts: list[Floats],
    every_arm: tuple[Label, ...],
) -> intervals.Treatment:
    waiting = every_arm.index(layout.waiting_arm) if layout.waiting_arm in every_arm else -1
    given: list[Ints] = []
    for stage, rows in enumerate(recorded.rows):
        name = at_stage(layout.arm, stage)
        given.append(sheet[name][rows].codes(every_arm) if name and name in sheet else np.full(len(rows), -1))
    # Once time has passed, a table that is silent on treatment would pass the treated for waiting.
    name = layout.treated_at or layout.arm[0]
    if name not in sheet and not any(end in sheet for end in (*layout.time, *layout.stop) if end):
        return intervals.Treatment(
            np.full(len(recorded.ids), waiting), np.full(len(recorded.ids), np.inf), waiting
        )
    sheet.position(name)
    return intervals.read_treatment(sheet, layout, recorded, clock, starts, given, waiting)


def _open_arms_column(sheet: Sheet, schema: Schema, stage: int) -> str | None:
    name = at_stage(schema.layout.open_arms, stage)
    if name is None:
        is_covariate = any(column.name == OPEN_ARMS for each in schema.stages for column in each.covariates)
        return OPEN_ARMS if OPEN_ARMS in sheet and not is_covariate else None
    if name not in sheet:
        raise InputError(
            f"The table has no column {name!r}, which says which arms each patient may be given. "
            "Add it, leaving a cell empty where every arm is open."
        )
    return name


def _read_covariates(
    sheet: Sheet, schema: Schema, entrants: Entrants, measurements: Measurements | None, starts: list[Floats]
) -> list[Floats]:
    matrices: list[Floats] = []
    for position, (stage, rows) in enumerate(zip(schema.stages, entrants.rows, strict=True)):
        values = np.empty((len(rows), len(stage.covariates)))
        before = schema.stages[position - 1].covariates if len(rows) and stage.repeated else ()
        repeated = set(stage.repeated)
        earlier = {column.name: at for at, column in enumerate(before) if column.name in repeated}
        for at, covariate in enumerate(stage.covariates if len(rows) else ()):
            code = partial(code_covariate, covariate)
            (values[:, at],) = covariate_values(
                sheet, measurements, covariate.name, entrants, starts, [position], code
            )
            if covariate.name in earlier and (empty := np.isnan(values[:, at])).any():
                # It never changed in the training data, so it need not be typed again.
                values[empty, at] = matrices[-1][~entrants.last(position - 1), earlier[covariate.name]][empty]
        if len(rows):
            has_value = np.asarray(~np.isnan(values).all(axis=0))
            sheet.source.add_up(
                f"values at stage {position}", has_value.tolist(), partial(_never_given, stage)
            )
        matrices.append(values)
    return matrices


def _never_given(stage: StageSchema, has_value: list[int]) -> str:
    names = some(repr(each.name) for each, has in zip(stage.covariates, has_value, strict=True) if not has)
    return names and f"At stage {stage.label} no patient has a value of {names}; read as missing."
