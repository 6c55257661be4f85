"""Reading new patients, each of whom waits for a decision, as the training data were read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Bools, Floats, Ints, Table
from sojourn.data.covariates import code_covariate
from sojourn.data.layouts.endings import refuse_rows_after_event
from sojourn.data.layouts.entrants import Entrants, long_entrants, recorded_stages, wide_entrants
from sojourn.data.open_arms import read_open_arms
from sojourn.data.schema import Schema, at_stage
from sojourn.data.stages import Ending, Stage
from sojourn.errors import InputError, some
from sojourn.tables.columns import Column
from sojourn.tables.reader import Sheet, Where, read_table

#: Read for new patients even if the training data had no such column.
OPEN_ARMS = "open_arms"


def read_awaiting(
    table: Table, schema: Schema, where: Where, encoding: str | None
) -> tuple[NDArray[Any], tuple[Stage, ...], tuple[str, ...]]:
    """Return the ids, the stages and the notes of what was skipped."""
    layout = schema.layout
    expect = [covariate.name for stage in schema.stages for covariate in stage.covariates]
    sheet = read_table(
        table, [*expect, *(name for _, name in layout.roles())], where=where, encoding=encoding
    )
    if not len(sheet):
        raise InputError("The table has no rows below its header.")
    id_name = layout.id if layout.id is not None and layout.id in sheet else None
    if id_name != layout.id:
        sheet.source.note(f"The table has no column {layout.id!r}, so its patients are numbered from 1.")
    if layout.wide:
        entrants = wide_entrants(sheet, id_name, _wide_depth(sheet, schema), len(schema.stages))
    else:
        labels = [stage.label for stage in schema.stages]
        entrants = long_entrants(sheet, id_name, _long_stages(sheet, schema, id_name), labels)
    covariates = _read_covariates(sheet, schema, entrants)
    stages, clock = [], np.zeros(len(entrants.ids))
    for position, (patients, rows) in enumerate(zip(entrants.patients, entrants.rows, strict=True)):
        arms, waiting = schema.stages[position].arms, entrants.last(position)
        arm, length = np.full(len(rows), -1), np.full(len(rows), np.nan)
        open_arms, start = np.ones((len(rows), len(arms)), bool), clock[patients]
        if len(past := rows[~waiting]):
            arm[~waiting], length[~waiting] = _read_past(sheet, schema, position, past)
            clock[patients] += length
        if len(past) < len(rows) and (name := _open_arms_column(sheet, schema, position)):
            every_arm = [arm for stage in schema.stages for arm in stage.arms]
            open_arms[waiting] = read_open_arms(sheet[name][rows[waiting]], arms, every_arm)
        ending = np.where(waiting, Ending.OPEN.value, Ending.MOVED_ON.value)
        # Rewards are not part of a history, but their presence says that stages have no lengths.
        reward = np.zeros(len(rows)) if any(layout.reward) else None
        stages.append(
            Stage(patients, covariates[position], arm, start, length, ending, open_arms, None, reward)
        )
    return entrants.ids, tuple(stages), tuple(sheet.notes)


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
    for name in (layout.arm[0], layout.time[0]) if len(schema.stages) > 1 else ():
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
    depth = np.minimum(recorded + 1, len(schema.stages))
    for stage in range(len(schema.stages) - 1):
        rows = np.flatnonzero(recorded == stage + 1)
        name = at_stage(layout.event, stage)
        if len(rows) and name is not None and name in sheet and not layout.event_marks_moving_on:
            depth[rows[layout.event_coding.marks(sheet[name][rows])]] = stage + 1
    return depth


def _read_past(sheet: Sheet, schema: Schema, stage: int, rows: Ints) -> tuple[Ints, Floats]:
    """Return the arms and lengths of a stage that these patients have left."""
    layout = schema.layout
    time, event = at_stage(layout.time, stage), at_stage(layout.event, stage)
    if not layout.wide and event is not None and event in sheet:
        column = sheet[event][rows]
        refuse_rows_after_event(column, layout.event_coding.marks(column))
    arm = sheet[at_stage(layout.arm, stage)][rows].codes(schema.stages[stage].arms, required=True)
    return arm, np.zeros(len(rows)) if time is None else sheet[time][rows].times()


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


def _read_covariates(sheet: Sheet, schema: Schema, entrants: Entrants) -> list[Floats]:
    matrices: list[Floats] = []
    columns: dict[str, Column] = {}
    for position, (stage, rows) in enumerate(zip(schema.stages, entrants.rows, strict=True)):
        values = np.empty((len(rows), len(stage.covariates)))
        for at, covariate in enumerate(stage.covariates if len(rows) else ()):
            if covariate.name not in columns:
                columns[covariate.name] = sheet[covariate.name]
            values[:, at] = code_covariate(covariate, columns[covariate.name][rows])
            if covariate.name in stage.repeated and (empty := np.isnan(values[:, at])).any():
                # It never changed in the training data, so it need not be typed again.
                earlier = [column.name for column in schema.stages[position - 1].covariates].index(
                    covariate.name
                )
                values[empty, at] = matrices[-1][~entrants.last(position - 1), earlier][empty]
        if len(rows) and (blank := np.flatnonzero(np.isnan(values).all(axis=0))).size:
            names = some(repr(stage.covariates[at].name) for at in blank.tolist())
            sheet.source.note(f"At stage {stage.label} no patient has a value of {names}; read as missing.")
        matrices.append(values)
    return matrices
