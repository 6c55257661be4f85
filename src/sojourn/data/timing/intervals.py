"""Decisions at a regular interval, about a treatment that is started once and may start at any time.

Decision k falls at k * every. Its arm is the treatment for those who start before the next decision, or who
have started already, and the waiting arm for the others. `grace_period` places those who fit both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sojourn import limits
from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.data.layouts.entrants import Entrants
from sojourn.data.schema import Layout, at_stage
from sojourn.errors import InputError, some
from sojourn.tables.clocks import Clock, same_moment
from sojourn.tables.reader import Sheet

#: The arms of a table that says only when treatment began.
WAIT_OR_START = ("wait", "start")
#: A time within this share of an interval from a decision is at the decision.
_ROUNDING = 1e-9
#: With fewer patients treated, or untreated, a covariate may tell them apart by chance.
TELLING_COUNT = 10


@dataclass(frozen=True)
class Treatment:
    """What each patient started, and when.

    Attributes
    ----------
    arm : ndarray of shape (n_patients,)
        The code of the arm that the patient ended on.
    time : ndarray of shape (n_patients,)
        When it was started; infinite for those who were still waiting.
    waiting : int
        The code of the arm that patients leave, or -1 if nobody changes arm.
    """

    arm: Ints
    time: Floats
    waiting: int

    def interval(self, every: float) -> Floats:
        """Return the decision, counted from 0, that each start follows or falls on."""
        return np.floor(self.time / every + _ROUNDING)

    def arms_at(self, decision: int, patients: Ints, every: float) -> Ints:
        """Return these patients' arms at a decision."""
        return np.where(self.interval(every)[patients] <= decision, self.arm[patients], self.waiting)

    def open_at(self, now: Floats | float, patients: Ints, offered: Bools) -> Bools:
        """Mark the open arms: their own for patients who started before now, and else those `offered`."""
        is_settled = self.time[patients] < now * (1 - _ROUNDING)
        own = self.arm[patients, None] == np.arange(len(offered))
        return np.where(is_settled[:, None], own, offered)


def read_treatment(
    sheet: Sheet,
    layout: Layout,
    entrants: Entrants,
    clock: Clock,
    starts: Sequence[Floats],
    arms: Sequence[Ints],
    waiting: int | None = None,
) -> Treatment:
    """Find each patient's start, from `treated_at` or from the first row with another arm.

    `arms` are those of the table's rows, with -1 for an empty cell. `waiting` is given if it is known.
    """
    if layout.treated_at is not None:
        return _from_column(sheet, layout, entrants, clock, arms, waiting)
    first = np.where(arms[0] < 0, -1 if waiting is None else waiting, arms[0])
    arm, time, has_changed = first.copy(), np.zeros(len(first)), np.zeros(len(first), bool)
    for stage, (patients, rows) in list(enumerate(zip(entrants.patients, entrants.rows, strict=True)))[1:]:
        changes = (arms[stage] >= 0) & (arms[stage] != arm[patients])
        if not changes.any():
            continue
        left = arm[patients]
        if waiting is None:
            waiting = int(np.bincount(left[changes]).argmax())
        sheet[at_stage(layout.arm, stage)][rows].refuse(
            changes & (has_changed[patients] | (left != waiting)),
            "changes after the patient has started treatment",
            "every is for a treatment that is started once. Repeat its arm on all later rows.",
        )
        changers = patients[changes]
        arm[changers], time[changers], has_changed[changers] = (
            arms[stage][changes],
            starts[stage][changes],
            True,
        )
    waiting = -1 if waiting is None else waiting
    return Treatment(arm, np.where(arm == waiting, np.inf, time), waiting)


def _from_column(
    sheet: Sheet, layout: Layout, entrants: Entrants, clock: Clock, arms: Sequence[Ints], waiting: int | None
) -> Treatment:
    if entrants.depth.max() > 1:
        raise InputError(
            "With treated_at, give each patient one row. Rows that start and stop need only every."
        )
    column = sheet[layout.treated_at][entrants.rows[0]]
    time = clock.read(column)
    remedy = "A patient who is already treated faces no decision: correct it, or leave the patient out."
    column.refuse(time < 0, "is before follow-up began", remedy)
    never = np.isnan(time)
    if not any(layout.arm):
        return Treatment(np.where(never, 0, 1), np.where(never, np.inf, time), 0)
    arm = arms[0]
    if waiting is None:
        if not never.any():
            raise InputError(
                f"Every patient has a value in {column.name!r}, so no arm stands for waiting. Leave it empty "
                "for those who were never treated or, if all were, leave out arm."
            )
        waiting = int(np.bincount(arm[never]).argmax())
    remedy = "Fill it in for the treated, and for them alone; the others share one arm."
    disagrees = np.where(never, (arm >= 0) & (arm != waiting), (arm < 0) | (arm == waiting))
    column.refuse(disagrees, f"disagrees with the arm in {layout.arm[0]!r}", remedy)
    return Treatment(np.where(never, waiting, arm), np.where(never, np.inf, time), waiting)


def during_follow_up(sheet: Sheet, treatment: Treatment, total: Floats, every: float) -> Treatment:
    """Leave out the starts that no decision led to: those after follow-up, or at a decision that ends it."""
    is_late = (treatment.time > total) & ~same_moment(treatment.time, total)
    is_late |= treatment.interval(every) >= intervals_entered(total, every)
    if count := np.count_nonzero(is_late & np.isfinite(treatment.time)):
        sheet.source.note(
            f"Starts of treatment as follow-up ended or later are ignored ({count:,}): those patients are "
            "read as untreated to the end."
        )
    arm, time = np.where(is_late, treatment.waiting, treatment.arm), np.where(is_late, np.inf, treatment.time)
    return Treatment(arm, time, treatment.waiting)


def intervals_entered(total: Floats, every: float) -> Floats:
    """Count the decisions before the end of each patient's follow-up. Everybody has the first."""
    return np.maximum(np.ceil(total / every - _ROUNDING), 1)


def decisions_reached(elapsed: Floats, every: float) -> Floats:
    """Count the decisions up to and at each time."""
    return np.floor(elapsed / every + _ROUNDING) + 1


def count_decisions(layout: Layout, treatment: Treatment, total: Floats) -> int:
    """Return the number of decisions: by default, as many as it takes to reach the last start."""
    assert layout.every is not None
    followed, started = intervals_entered(total, layout.every).max(), treatment.interval(layout.every)
    if not np.isfinite(started).any():
        raise InputError("Nobody starts treatment during follow-up, so there is nothing to decide.")
    needed = followed if treatment.waiting < 0 else started[np.isfinite(started)].max() + 1
    count = min(layout.decisions or needed, followed)
    if count > limits.MOST_STAGES:
        raise InputError(
            f"A decision every {layout.every:g} makes {count:,.0f} stages; the limit is "
            f"{limits.MOST_STAGES}. Lengthen every, which is in days for dates, or limit them with decisions."
        )
    return int(count)


def at_decisions(
    recorded: Entrants, starts: Sequence[Floats], depth: Ints, count: int, every: float
) -> Entrants:
    """Return the entrants of each decision, each with the table's row that was in force at that moment."""
    patients, rows, in_force = [], [], np.zeros(len(depth), np.int64)
    for decision in range(count):
        for its_patients, its_rows, start in zip(recorded.patients, recorded.rows, starts, strict=True):
            has_begun = start <= (decision + _ROUNDING) * every
            in_force[its_patients[has_begun]] = its_rows[has_begun]
        patients.append(np.flatnonzero(depth > decision))
        rows.append(in_force[patients[-1]])
    return Entrants(recorded.ids, depth, patients, rows)


def interval_times(entrants: Entrants, total: Floats, every: float) -> tuple[list[Floats], list[Floats]]:
    """Return each stage's starts and lengths. A patient's last stage runs to the end of follow-up."""
    starts = [
        np.full(len(patients), stage * float(every)) for stage, patients in enumerate(entrants.patients)
    ]
    lengths = [
        np.where(entrants.last(stage), total[patients] - starts[stage], every)
        for stage, patients in enumerate(entrants.patients)
    ]
    return starts, lengths


def refuse_known_only_if_treated(
    sheet: Sheet, names: Sequence[str], rows: Ints, treatment: Treatment
) -> None:
    """Refuse covariates, such as a donor's match, that tell whether treatment will follow."""
    never = np.isinf(treatment.time)
    later = ~never & (treatment.time > 0)
    if min(never.sum(), later.sum()) < TELLING_COUNT:
        return
    leaking = []
    for name in names:
        column = sheet[name][rows]
        empty, codes = column.empty(), column.distinct[0]
        is_only_of_treated = empty[never].all() and 2 * empty[later].sum() < later.sum()
        marks_treated = np.ptp(codes[never]) == 0 and not (codes[later] == codes[never][0]).any()
        if is_only_of_treated or marks_treated:
            leaking.append(repr(name))
    if leaking:
        raise InputError(
            f"Who was later treated can be told from {some(leaking)}, so a decision would see the "
            "future. Take it out of covariates, or give it with its date in measurements."
        )


def every_arm(stages: Sequence[Sequence[Label]]) -> tuple[Label, ...]:
    """Return the arms of all stages, each once."""
    return tuple(dict.fromkeys(arm for arms in stages for arm in arms))
