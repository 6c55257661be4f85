"""Reading a study's records, in either layout, into checked stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn import limits
from sojourn.aliases import Floats, Ints, Label, Table
from sojourn.data.covariates import learn_covariate, marked_categorical
from sojourn.data.features import Covariate
from sojourn.data.layouts.endings import marks_moving_on, read_endings, with_event_codes
from sojourn.data.layouts.entrants import (
    Entrants,
    long_entrants,
    no_arm,
    order_stages,
    read_by_stage,
    recorded_stages,
    wide_entrants,
)
from sojourn.data.open_arms import read_open_arms
from sojourn.data.schema import Layout, Schema, at_stage
from sojourn.data.stages import Ending, Stage, StageSchema
from sojourn.errors import InputError, some
from sojourn.tables.columns import Column
from sojourn.tables.dates import read_moments
from sojourn.tables.events import EventCoding
from sojourn.tables.labels import codes_of, several
from sojourn.tables.reader import Sheet, Where, read_table

#: The column, true in every row, by which an experiment marks the log that it exports.
LOG_MARKER = "adaptive"


@dataclass(frozen=True)
class ReadingOptions:
    """What the user said about a table, beyond the `Layout` that a regime keeps."""

    covariates: object
    categorical: object
    drop_unassigned: bool
    stage_order: object = None
    entry: str | None = None
    follow_up: str | None = None
    date_order: str | None = None
    adaptive: bool | None = None
    where: Where = None
    encoding: str | None = None


def read_recorded(table: Table, layout: Layout, options: ReadingOptions) -> dict[str, Any]:
    """Return the fields of `Trajectories`, all but `better`."""
    lists = _covariate_lists(options.covariates)
    names = sorted({name for names in lists for name in names})
    expect = [*names, *(name for _, name in layout.roles()), options.entry, options.follow_up]
    sheet = read_table(table, expect, where=options.where, encoding=options.encoding)
    _check_roles(sheet, layout, names, options.follow_up)
    if not len(sheet):
        raise InputError("The table has no rows below its header.")
    entrants, labels = _find_entrants(sheet, layout, options)
    if len(lists) not in (1, len(labels)):
        raise InputError(
            f"covariates has {len(lists)} lists, but there are {len(labels)} stages. "
            "Give one list for all stages, or one for each."
        )
    assigned, recorded_depth = entrants, entrants.depth
    if options.drop_unassigned:
        depth = _assigned_depth(sheet, layout, entrants)
        assigned, recorded_depth = entrants.cut(depth), entrants.depth[depth > 0]
    arms, arm_codes = _read_arms(sheet, layout, assigned)
    marked = marked_categorical(sheet, names, options.categorical)
    columns, values = _read_covariates(sheet, assigned, lists, marked, labels)
    endings = read_endings(sheet, layout, assigned, recorded_depth)
    lengths = read_by_stage(sheet, layout.time, assigned.rows, Column.times)
    chances = read_by_stage(sheet, layout.propensity, assigned.rows, _propensities)
    rewards = _read_rewards(sheet, layout, assigned)
    stages, schemas, clock = [], [], np.zeros(len(assigned.ids))
    for stage, (patients, rows) in enumerate(zip(assigned.patients, assigned.rows, strict=True)):
        open_arms = np.ones((len(rows), len(arms[stage])), bool)
        if (name := at_stage(layout.open_arms, stage)) is not None:
            open_arms = read_open_arms(sheet[name][rows], arms[stage], [arm for each in arms for arm in each])
            closed = ~open_arms[np.arange(len(rows)), arm_codes[stage]]
            sheet[name][rows].refuse(closed, "leaves out the arm that was given", "Correct one or the other.")
        length = lengths.get(stage, np.zeros(len(rows)))
        stages.append(
            Stage(
                patients,
                values[stage],
                arm_codes[stage],
                clock[patients],
                length,
                endings[stage],
                open_arms,
                chances.get(stage),
                rewards.get(stage),
            )
        )
        clock[patients] += length
        repeated = _repeated(columns[stage - 1 : stage + 1], stages[-2:]) if stage else ()
        schemas.append(
            StageSchema(labels[stage], arms[stage], columns[stage], repeated, codes_of(arms[stage]))
        )
    if layout.wide:
        layout = replace(layout, event_marks_moving_on=marks_moving_on(sheet, layout, assigned))
    entry, follow_up = _read_calendar(sheet, options, assigned, clock)
    return {
        "ids": assigned.ids,
        "stages": tuple(stages),
        "schema": Schema(tuple(schemas), with_event_codes(sheet, layout)),
        "entry": entry,
        "follow_up": follow_up,
        "adaptive": _is_adaptive(sheet, options, stages),
        "notes": tuple(sheet.notes),
    }


def _covariate_lists(covariates: object) -> list[list[str]]:
    given = several(covariates)
    nested = [np.iterable(item) and not isinstance(item, str) for item in given]
    if any(nested) and not all(nested):
        raise InputError(
            "covariates mixes names and lists. Give one list of names, or a list for each stage."
        )
    return [sorted(set(map(str, names))) for names in (given if any(nested) else [given])]


def _check_roles(sheet: Sheet, layout: Layout, covariates: list[str], follow_up: str | None) -> None:
    timed, rewarded = (any(names) for names in (layout.time, layout.reward))
    if timed == rewarded or any(layout.event) != timed:
        raise InputError(
            "Name the columns of the time and the event (or censored), or else only that of a reward."
        )
    if layout.stage is not None and layout.id is None:
        raise InputError("With a stage column, name the id column too: it links a patient's rows.")
    role_of: dict[int, str] = {}
    for role, name in [*layout.roles(), *([("follow_up", follow_up)] if follow_up else [])]:
        first = role_of.setdefault(sheet.position(name), role)
        if first != role and {first, role} != {"time", "follow_up"}:
            raise InputError(
                f"Column {name!r} is named as both {first} and {role}. Give each role its own column."
            )
    for name in covariates:
        if role := role_of.get(sheet.position(name), ""):
            raise InputError(
                f"Column {name!r} is named as {role}, so it cannot be a covariate. Take it out of "
                "covariates; a stage sees the earlier arms and times in any case."
            )


def _find_entrants(
    sheet: Sheet, layout: Layout, options: ReadingOptions
) -> tuple[Entrants, tuple[Label, ...]]:
    if not layout.wide:
        stage_of: Ints = np.zeros(len(sheet), np.int64)
        labels: tuple[Label, ...] = (1,)
        if layout.stage is not None:
            stage_of, labels = order_stages(sheet[layout.stage], several(options.stage_order))
        return long_entrants(sheet, layout.id, stage_of, labels), labels
    # Everybody enters the first stage; one who lacks its arm or time is dealt with by name later.
    depth = np.maximum(recorded_stages(sheet, layout, lambda stage: no_arm(sheet[layout.arm[stage]])), 1)
    if depth.max() < len(layout.arm):
        raise InputError(
            f"Nobody entered the stage of column {layout.arm[depth.max()]!r}. Leave that stage out."
        )
    for stage, name in enumerate(layout.arm):
        unused = ~no_arm(sheet[name]) & (depth <= stage)
        if unused.any() and len(set(layout.event)) > 1:
            events = sheet[layout.event[stage]][unused]
            problem = f"marks the event at a stage without a time in {layout.time[stage]!r},"
            events.refuse(layout.event_coding.marks(events), problem, "Fill in the time.")
        if count := np.count_nonzero(unused):
            sheet.source.note(
                f"Stage {stage + 1} was not entered by {count:,} patients with {name!r} but no time."
            )
    return wide_entrants(sheet, layout.id, depth, len(layout.arm)), tuple(range(1, len(layout.arm) + 1))


def _assigned_depth(sheet: Sheet, layout: Layout, entrants: Entrants) -> Ints:
    """Count each patient's stages before the first one without an arm, and report what that leaves out."""
    depth = entrants.depth.copy()
    for stage, lacking in read_by_stage(sheet, layout.arm, entrants.rows, no_arm).items():
        patients = entrants.patients[stage][lacking]
        depth[patients] = np.minimum(depth[patients], stage)
    if not depth.any():
        raise InputError(
            f"Column {layout.arm[0]!r} gives no patient an arm. Check that it is the right column."
        )
    if len(dropped := entrants.ids[depth == 0]):
        sheet.source.note(
            f"Dropped {len(dropped):,} of {len(depth):,} patients, who have no arm ({some(dropped)})."
        )
    if len(cut := entrants.ids[(depth > 0) & (depth < entrants.depth)]):
        if any(layout.reward):
            raise InputError(f"Patients {some(cut)} have a reward but no arm at a later stage. Fill it in.")
        # Dropping them whole would select patients by how their first stage turned out.
        sheet.warn(
            f"Censored {len(cut):,} patients on reaching a stage where they have no arm ({some(cut)})."
        )
    return depth


def _read_arms(
    sheet: Sheet, layout: Layout, entrants: Entrants
) -> tuple[list[tuple[Label, ...]], list[Ints]]:
    labels_of: dict[str, tuple[Label, ...]] = {}

    def read(column: Column) -> Ints:
        codes, labels_of[column.name] = column.arms()
        remedy = "Fill it in, or pass drop_unassigned to leave these patients out."
        if (codes < 0).any() and any(column[codes < 0].distinct[1]):
            remedy += " If this is an arm's name, choose one that does not mean a missing value."
        column.refuse(codes < 0, "has no arm", remedy)
        return codes

    found = read_by_stage(sheet, layout.arm, entrants.rows, read)
    arms: list[tuple[Label, ...]] = []
    codes: list[Ints] = []
    for stage in range(len(entrants.rows)):
        name = sheet.names[sheet.position(at_stage(layout.arm, stage))]
        given = np.bincount(found[stage]) > 0
        if given.sum() > limits.MOST_ARMS:
            raise InputError(
                f"Column {name!r} has {given.sum():,} different arms; the limit is {limits.MOST_ARMS}. "
                "Check that it is the right column, or group the arms."
            )
        arms.append(tuple(labels_of[name][code] for code in np.flatnonzero(given)))
        codes.append((np.cumsum(given) - 1)[found[stage]])
    return arms, codes


def _read_covariates(
    sheet: Sheet, entrants: Entrants, lists: list[list[str]], marked: set[str], labels: Sequence[Label]
) -> tuple[list[tuple[Covariate, ...]], list[Floats]]:
    """Code each column once, so that all stages share its categories."""
    wanted = [set(lists[stage if len(lists) > 1 else 0]) for stage in range(len(entrants.rows))]
    columns: list[list[Covariate]] = [[] for _ in wanted]
    blocks: list[list[Floats]] = [[] for _ in wanted]
    left_out: dict[int, list[str]] = {}
    for name in sorted(set().union(*wanted)):
        stages = [stage for stage, names in enumerate(wanted) if name in names]
        rows = np.concatenate([entrants.rows[stage] for stage in stages])
        covariate, values = learn_covariate(name, sheet[name][rows], name in marked)
        for stage in stages:
            own, values = values[: len(entrants.rows[stage])], values[len(entrants.rows[stage]) :]
            if np.isnan(own).all():
                left_out.setdefault(stage, []).append(name)
            else:
                columns[stage].append(covariate)
                blocks[stage].append(own)
    for stage, names in sorted(left_out.items()):
        sheet.source.note(
            f"Left out of stage {labels[stage]}, where they are always empty: {some(names, len(names))}."
        )
    matrices = [
        np.stack(block, axis=1) if block else np.empty((len(rows), 0))
        for block, rows in zip(blocks, entrants.rows, strict=True)
    ]
    return [tuple(each) for each in columns], matrices


def _repeated(columns: Sequence[tuple[Covariate, ...]], stages: Sequence[Stage]) -> tuple[str, ...]:
    before, now = stages
    position = {column.name: at for at, column in enumerate(columns[0])}
    moved = np.flatnonzero(before.ending == Ending.MOVED_ON)
    return tuple(
        column.name
        for column, values in zip(columns[1], now.covariates.T, strict=True)
        if column.name in position
        and np.array_equal(before.covariates[moved, position[column.name]], values, equal_nan=True)
    )


def _propensities(column: Column) -> Floats:
    chances = column.numbers(required=True)
    remedy = "Give the chance of the arm received: above 0 and at most 1."
    column.refuse((chances <= 0) | (chances > 1), "has impossible propensities", remedy)
    return chances


def _read_rewards(sheet: Sheet, layout: Layout, entrants: Entrants) -> dict[int, Floats]:
    if not (layout.wide and len(layout.reward) == 1 and any(layout.reward)):
        return read_by_stage(
            sheet, layout.reward, entrants.rows, lambda column: column.numbers(required=True)
        )
    total = sheet[layout.reward[0]][entrants.rows[0]].numbers(required=True)  # paid at the last stage entered
    return {
        stage: np.where(entrants.last(stage), total[patients], 0.0)
        for stage, patients in enumerate(entrants.patients)
    }


def _is_adaptive(sheet: Sheet, options: ReadingOptions, stages: Sequence[Stage]) -> bool:
    """Say whether the table is an adaptive experiment's log, and refuse one that may be but does not say."""
    first = stages[0]
    named = options.entry is not None and options.follow_up is not None
    if not named or len(stages) > 1 or first.reward is not None or first.propensity is None:
        if options.adaptive:
            raise InputError("An adaptive log needs one stage, times, entry, follow_up and propensity.")
        return False
    if options.adaptive is not None:
        return bool(options.adaptive)
    if LOG_MARKER in sheet and EventCoding().marks(sheet[LOG_MARKER]).all():
        return True
    if any(np.ptp(first.propensity[first.arm == arm]) for arm in np.unique(first.arm)):
        raise InputError(
            "The propensities vary, as in an adaptive experiment's log. Set adaptive to true (--adaptive) if "
            "people's chances depended on earlier outcomes, and to false (--no-adaptive) if they did not."
        )
    return False


def _read_calendar(
    sheet: Sheet, options: ReadingOptions, entrants: Entrants, total: Floats
) -> tuple[Floats | None, Floats | None]:
    """Read each patient's time of entry and limit of follow-up from their first row."""
    entry = follow_up = None
    if options.entry is not None:
        column = sheet[options.entry][entrants.rows[0]]
        entry = read_moments(column, options.date_order)[1]
        column.refuse(np.isnan(entry), "has no value", "Fill in these cells.")
    if options.follow_up is not None:
        column = sheet[options.follow_up][entrants.rows[0]]
        follow_up = column.times()
        remedy = "Give the time from entry to the close of the data, in the unit of the times."
        column.refuse(
            total > follow_up * (1 + 1e-9), "is shorter than the patient's time in the study", remedy
        )
        follow_up = np.maximum(follow_up, total)  # a sum of stages may be longer by rounding
    return entry, follow_up
