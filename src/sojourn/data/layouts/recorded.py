"""Reading a study's records, in either layout, into checked stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.data.covariates import marked_categorical
from sojourn.data.features import Features
from sojourn.data.layouts.endings import (
    endings_at,
    marks_moving_on,
    read_outcomes,
    with_competing_events,
    with_event_codes,
)
from sojourn.data.layouts.entrants import (
    Entrants,
    long_entrants,
    no_arm,
    order_in_time,
    order_stages,
    read_by_stage,
    recorded_stages,
    stage_markers,
    wide_entrants,
)
from sojourn.data.layouts.options import ReadingOptions, check_roles
from sojourn.data.layouts.patient_columns import read_patient_columns
from sojourn.data.layouts.stage_columns import (
    read_arms,
    read_covariates,
    read_offers,
    read_propensities,
    read_rewards,
    refuse_measured_later,
)
from sojourn.data.schema import Layout, Schema
from sojourn.data.stages import Ending, Stage, StageSchema
from sojourn.data.timing import intervals
from sojourn.data.timing.grace_period import settle_arms
from sojourn.data.timing.lengths import read_lengths, refuse_cumulative, stage_starts
from sojourn.data.timing.measurements import Measurements, Visits, open_visits
from sojourn.errors import InputError, some
from sojourn.tables.clocks import Clock
from sojourn.tables.events import EventCoding
from sojourn.tables.first_events import cause_labels
from sojourn.tables.labels import codes_of, several
from sojourn.tables.reader import Sheet, read_table

#: The column, true in every row, by which an experiment marks the log that it exports.
LOG_MARKER = "adaptive"


@dataclass(frozen=True)
class _Decisions:
    """Who faced each decision and when, and how long the stage that followed it lasted."""

    labels: tuple[Label, ...]
    entrants: Entrants
    starts: list[Floats]
    lengths: list[Floats]


@dataclass(frozen=True)
class _Arms:
    """For each stage: its arms, the one that each entrant was given, and those that were open."""

    labels: list[tuple[Label, ...]]
    given: list[Ints]
    open: list[Bools]


def read_recorded(table: Table, layout: Layout, options: ReadingOptions) -> dict[str, Any]:
    """Return the fields of `Trajectories`, all but `better`."""
    lists = options.covariate_lists
    sheet, visits, marked = _open(table, layout, options, sorted(set().union(*lists)))
    entrants, labels = _find_entrants(sheet, layout, options)
    recorded_depth = entrants.depth
    if options.drop_unassigned:
        depth = _assigned_depth(sheet, layout, entrants)
        entrants, recorded_depth = entrants.cut(depth), entrants.depth[depth > 0]
    final = [recorded_depth[patients] == stage + 1 for stage, patients in enumerate(entrants.patients)]
    arm_labels, given = read_arms(sheet, layout, entrants) if any(layout.arm) else ([], [])
    if layout.wide and len(lists) == 1 < len(labels) and visits is None:
        refuse_measured_later(sheet, lists[0], entrants)
    outcome = read_outcomes(sheet, layout, entrants, final)
    clock, lengths = read_lengths(
        sheet, layout, entrants, final, "optional" if layout.competing_times else "required"
    )
    if any(layout.time) and not options.times_are_lengths:
        refuse_cumulative(layout, entrants, lengths)
    if layout.competing_events:
        outcome, lengths = with_competing_events(sheet, layout, entrants, final, clock, outcome, lengths)
    starts, total = stage_starts(entrants, lengths)
    by_patient = read_patient_columns(sheet, layout, options, entrants, clock, total)
    if layout.wide:
        layout = replace(layout, event_marks_moving_on=marks_moving_on(sheet, layout, entrants))

    decisions = _Decisions(labels, entrants, starts, lengths)
    if layout.every is None:
        features = _read_features(sheet, layout, visits, clock, decisions, lists, marked)
        arms = _Arms(arm_labels, given, read_offers(sheet, layout, entrants, arm_labels, given))
    else:
        every_arm, treatment = _read_treatment(sheet, layout, clock, decisions, total, arm_labels, given)
        if layout.treated_at is not None:
            undated = sorted(set(lists[0]) - (visits.names if visits else set()))
            intervals.refuse_known_only_if_treated(sheet, undated, entrants.rows[0], treatment)
        decisions = _at_intervals(layout, decisions, treatment, total)
        features = _read_features(sheet, layout, visits, clock, decisions, lists, marked)
        arms = _arms_at_intervals(sheet, layout.every, decisions, treatment, every_arm, features, by_patient)
        waiting = None if treatment.waiting < 0 else every_arm[treatment.waiting]
        layout = replace(layout, decisions=len(decisions.labels), waiting_arm=waiting)

    events = [sheet[name] for name in layout.event if name and layout.competing_values]
    causes = cause_labels(events, layout.event_coding, layout.competing_events)
    stages = _stages(sheet, layout, decisions, features, arms, outcome, bool(causes))
    schemas = _schemas(layout, decisions.labels, stages, features, arms)
    adaptive = _is_adaptive(sheet, options, stages)
    if options.entry is not None and not adaptive:
        sheet.source.note(
            "These data are not an adaptive log, so entry is not used. For late entry, see at_risk_from."
        )
    for note in visits.sheet.notes if visits and options.measurements is not None else ():
        sheet.source.note(f"Measurements: {note}")
    return {
        "ids": entrants.ids,
        "stages": stages,
        "schema": Schema(schemas, with_event_codes(sheet, layout), causes),
        "adaptive": adaptive,
        "notes": tuple(sheet.notes),
        **by_patient,
    }


def _open(
    table: Table, layout: Layout, options: ReadingOptions, covariates: list[str]
) -> tuple[Sheet, Visits | None, set[str]]:
    """Return the patients' table, the measurements, and the covariates that are named as categorical."""
    expect = [*covariates, *(name for _, name in layout.roles()), options.entry, options.follow_up]
    expect.append(layout.measured_at)
    marker = [LOG_MARKER] if options.entry is not None else []
    sheet = read_table(table, expect, also=marker, where=options.where, encoding=options.encoding)
    if not len(sheet):
        raise InputError("The table has no rows below its header.")
    if layout.measured_at is None:
        check_roles(sheet, layout, covariates, options.follow_up)
        return sheet, None, marked_categorical(sheet, covariates, options.categorical)
    sheet, visits = open_visits(sheet, layout, options.measurements, covariates, options.encoding)
    own = [name for name in covariates if name in sheet or name not in visits.names]
    check_roles(sheet, layout, own, options.follow_up)
    named = several(options.categorical)
    marked = marked_categorical(sheet, own, [name for name in named if name not in visits.names])
    return sheet, visits, marked | visits.names.intersection(named)


def _find_entrants(
    sheet: Sheet, layout: Layout, options: ReadingOptions
) -> tuple[Entrants, tuple[Label, ...]]:
    if not layout.wide:
        stage_of: Ints = np.zeros(len(sheet), np.int64)
        labels: tuple[Label, ...] = (1,)
        if layout.stage is not None:
            stage_of, labels = order_stages(sheet[layout.stage], several(options.stage_order))
        elif layout.id is not None and any(layout.stop):
            stage_of = order_in_time(sheet, layout)
            labels = tuple(range(1, stage_of.max() + 2))
        return long_entrants(sheet, layout.id, stage_of, labels), labels
    # Everybody enters the first stage; one who lacks its arm or time is dealt with by name later.
    depth = np.maximum(recorded_stages(sheet, layout, lambda stage: no_arm(sheet[layout.arm[stage]])), 1)
    if depth.max() < len(layout.arm):
        raise InputError(
            f"Nobody entered the stage of column {layout.arm[depth.max()]!r}. Leave that stage out."
        )
    for stage, name in enumerate(layout.arm):
        if stage and len(layout.start) == len(layout.stop) > 1:
            begun = ~sheet[layout.start[stage]].empty() & (depth <= stage)
            sheet[layout.stop[stage]].refuse(begun, "has no value although the stage began,", "Fill it in.")
        unused = ~no_arm(sheet[name]) & (depth <= stage)
        if unused.any() and len(set(layout.event)) > 1:
            events = sheet[layout.event[stage]][unused]
            problem = f"marks the event at a stage without a time in {stage_markers(layout)[stage]!r},"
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


def _read_features(
    sheet: Sheet,
    layout: Layout,
    visits: Visits | None,
    clock: Clock,
    decisions: _Decisions,
    lists: list[list[str]],
    marked: set[str],
) -> list[Features]:
    entrants, starts = decisions.entrants, decisions.starts
    measurements = None if visits is None else Measurements.of(visits, sheet, layout, entrants, clock, starts)
    return read_covariates(sheet, measurements, entrants, starts, lists, marked, decisions.labels)


def _read_treatment(
    sheet: Sheet,
    layout: Layout,
    clock: Clock,
    rows: _Decisions,
    total: Floats,
    labels: Sequence[tuple[Label, ...]],
    given: Sequence[Ints],
) -> tuple[tuple[Label, ...], intervals.Treatment]:
    """Return the arms of all stages, and what each patient started in their codes."""
    assert layout.every is not None
    every_arm = intervals.every_arm(labels) or intervals.WAIT_OR_START
    recoded = [
        np.array(list(map(every_arm.index, its)))[codes] for its, codes in zip(labels, given, strict=True)
    ]
    treatment = intervals.read_treatment(sheet, layout, rows.entrants, clock, rows.starts, recoded)
    return every_arm, intervals.during_follow_up(sheet, treatment, total, layout.every)


def _at_intervals(
    layout: Layout, rows: _Decisions, treatment: intervals.Treatment, total: Floats
) -> _Decisions:
    """Replace the table's stages by decisions at the regular interval."""
    assert layout.every is not None
    count = intervals.count_decisions(layout, treatment, total)
    depth = np.minimum(intervals.intervals_entered(total, layout.every), count).astype(np.int64)
    entrants = intervals.at_decisions(rows.entrants, rows.starts, depth, count, layout.every)
    return _Decisions(
        tuple(range(1, count + 1)), entrants, *intervals.interval_times(entrants, total, layout.every)
    )


def _arms_at_intervals(
    sheet: Sheet,
    every: float,
    decisions: _Decisions,
    treatment: intervals.Treatment,
    every_arm: tuple[Label, ...],
    features: list[Features],
    by_patient: dict[str, Any],
) -> _Arms:
    arms, n_undecided, n_starting = _Arms([], [], []), 0, 0
    design = by_patient["at_risk_from"], by_patient["weights"]
    for stage, patients in enumerate(decisions.entrants.patients):
        arm, count = settle_arms(
            treatment, stage, every, patients, features[stage], decisions.lengths[stage], *design
        )
        n_undecided += count
        n_starting += int(np.count_nonzero(arm != treatment.arms_at(stage, patients, every)))
        # An arm that nobody took up at this decision cannot be judged there.
        offered = np.isin(np.arange(len(every_arm)), arm[treatment.interval(every)[patients] >= stage])
        present, given = np.unique(arm, return_inverse=True)
        arms.labels.append(tuple(every_arm[code] for code in present))
        arms.given.append(given)
        arms.open.append(treatment.open_at(stage * every, patients, offered)[:, present])
    if n_undecided:
        sheet.source.note(
            f"Follow-up ended for {n_undecided:,} untreated patients while they could still have started "
            f"within the interval. At the rate at which like patients started, {n_starting:,} of them count "
            "under the treatment, so that it gains no immortal time."
        )
    return arms


def _stages(
    sheet: Sheet,
    layout: Layout,
    decisions: _Decisions,
    features: list[Features],
    arms: _Arms,
    outcome: Ints,
    has_causes: bool,
) -> tuple[Stage, ...]:
    entrants = decisions.entrants
    chances = read_by_stage(sheet, layout.propensity, entrants.rows, read_propensities)
    rewards = read_rewards(sheet, layout, entrants)
    stages = []
    for stage, patients in enumerate(entrants.patients):
        ending, cause = endings_at(outcome[patients], entrants.last(stage), has_causes)
        stages.append(
            Stage(
                patients=patients,
                covariates=features[stage].values,
                arm=arms.given[stage],
                start=decisions.starts[stage],
                length=decisions.lengths[stage],
                ending=ending,
                open_arms=arms.open[stage],
                propensity=chances.get(stage),
                reward=rewards.get(stage),
                cause=cause,
            )
        )
    return tuple(stages)


def _schemas(
    layout: Layout, labels: Sequence[Label], stages: Sequence[Stage], features: list[Features], arms: _Arms
) -> tuple[StageSchema, ...]:
    schemas = []
    for stage, its_arms in enumerate(arms.labels):
        repeated = _repeated(stages[stage - 1], features[stage - 1], features[stage]) if stage else ()
        closed: tuple[int, ...] = ()
        if layout.waiting_arm in its_arms:
            of_one_who_waits = arms.open[stage][arms.given[stage] == its_arms.index(layout.waiting_arm)][0]
            closed = tuple(np.flatnonzero(~of_one_who_waits).tolist())
        columns = features[stage].columns
        schemas.append(StageSchema(labels[stage], its_arms, columns, repeated, codes_of(its_arms), closed))
    return tuple(schemas)


def _repeated(earlier: Stage, before: Features, now: Features) -> tuple[str, ...]:
    position = {column.name: at for at, column in enumerate(before.columns)}
    moved = np.flatnonzero(earlier.ending == Ending.MOVED_ON)
    return tuple(
        column.name
        for column, values in zip(now.columns, now.values.T, strict=True)
        if column.name in position
        and np.array_equal(before.values[moved, position[column.name]], values, equal_nan=True)
    )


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
