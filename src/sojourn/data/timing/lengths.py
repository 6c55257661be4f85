"""How long each recorded stage lasted, from lengths or from the moments at which it started and stopped."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from sojourn.aliases import Bools, Floats
from sojourn.data.layouts.entrants import Entrants, joined, read_by_stage
from sojourn.data.schema import Layout, at_stage
from sojourn.errors import InputError
from sojourn.tables.clocks import NUMBERS, Clock, same_moment
from sojourn.tables.columns import Column
from sojourn.tables.reader import Sheet

#: What is asked of the end of a patient's last stage. One that is not known gives a length of NaN.
LastEnd: TypeAlias = Literal["required", "optional", "unread"]

#: Times are taken for cumulative if lengths would be in such good order less often than this.
CHANCE_OF_ORDER = 1e-4
#: Under a fixed schedule, it takes this many patients to show that no stage ends as early as the one before.
TELLING_COUNT = 20


def read_lengths(
    sheet: Sheet, layout: Layout, entrants: Entrants, final: Sequence[Bools], last_end: LastEnd
) -> tuple[Clock, list[Floats]]:
    """Return the patients' clock and each stage's lengths. `final` marks the rows that no other follows."""
    clock = Clock(np.zeros(len(entrants.ids)), date_order=layout.date_order)
    if any(layout.reward):
        return clock, [np.zeros(len(rows)) for rows in entrants.rows]
    if any(layout.time):
        return clock, _stated_lengths(sheet, layout, entrants, final, last_end)
    if (name := layout.start[0]) is not None:
        clock = Clock.starting_at(sheet[name][entrants.rows[0]], layout.date_order)
        if clock.scale == NUMBERS and clock.origin.any():
            sheet.source.note(
                f"Time counts from each patient's first {name!r}. For late entry, name the end in time and "
                "the entry in at_risk_from."
            )
    ends = _read_ends(sheet, layout, entrants, final, last_end, clock)
    lengths, elapsed = [], np.zeros(len(entrants.ids))
    for stage, patients in enumerate(entrants.patients):
        lengths.append(np.maximum(ends[stage] - elapsed[patients], 0))
        elapsed[patients] = ends[stage]
    return clock, lengths


def _stated_lengths(
    sheet: Sheet, layout: Layout, entrants: Entrants, final: Sequence[Bools], last_end: LastEnd
) -> list[Floats]:
    if last_end == "required":
        found = read_by_stage(sheet, layout.time, entrants.rows, Column.times)
        return [found.get(stage, np.zeros(0)) for stage in range(len(entrants.rows))]
    lengths = []
    for stage, rows in enumerate(entrants.rows):
        lengths.append(np.full(len(rows), np.nan))
        if not len(rows):
            continue
        name, known = at_stage(layout.time, stage), ~final[stage]
        if last_end == "optional" and name in sheet:
            known = known | ~sheet[name][rows].empty()
        if known.any():
            lengths[stage][known] = sheet[name][rows[known]].times()
    return lengths


def _read_ends(
    sheet: Sheet, layout: Layout, entrants: Entrants, final: Sequence[Bools], last_end: LastEnd, clock: Clock
) -> list[Floats]:
    """Return when each stage ended, and refuse one that does not start where the one before it stopped."""
    one_for_all = layout.wide and len(layout.arm) > 1
    patient_of = np.zeros(len(sheet), np.int64)
    for patients, rows in zip(entrants.patients, entrants.rows, strict=True):
        patient_of[rows] = patients
    used = joined(entrants.rows[: 1 if layout.wide else None])
    # Each column is read whole, since it may take all of its dates to tell the day from the month.
    moments: dict[str | None, Floats] = {}
    for name in {*layout.start, *layout.stop}:
        moments[name] = np.full(len(sheet), np.nan)
        if name is not None and name in sheet:
            moments[name][used] = clock.read(sheet[name][used], patient_of[used])

    ends, elapsed = [], np.zeros(len(entrants.ids))
    for stage, (patients, rows) in enumerate(zip(entrants.patients, entrants.rows, strict=True)):
        began, start = elapsed[patients], at_stage(layout.start, stage)
        if stage and start in sheet and not (one_for_all and len(layout.start) == 1):
            _refuse_breaks(sheet[start][rows], moments[start][rows], began)
        end = np.full(len(rows), np.nan)
        stop = at_stage(layout.stop, stage)
        next_start = (
            layout.start[stage + 1] if len(layout.stop) == 1 and stage + 1 < len(layout.start) else stop
        )
        for name, are_final in ((next_start, False), (stop, True)):
            these = final[stage] == are_final
            is_needed = not are_final or last_end == "required"
            if not these.any() or not (is_needed or (last_end == "optional" and name in sheet)):
                continue
            end[these] = moments[name][rows[these]]
            column = sheet[name][rows]
            column.refuse(these & np.isnan(end) & is_needed, "has no value", "Fill in these cells.")
            backwards = (end < began) & ~same_moment(end, began)
            column.refuse(backwards, "is before the start of the stage that it ends", "Correct one of them.")
        ends.append(end)
        elapsed[patients] = end
    return ends


def _refuse_breaks(column: Column, start: Floats, earlier_stop: Floats) -> None:
    differs = ~same_moment(start, earlier_stop)
    remedy = "Start each of a patient's stages at the very moment or date at which the one before stops."
    column.refuse(differs & (start > earlier_stop), "leaves a gap after the patient's previous stage", remedy)
    column.refuse(differs & (start < earlier_stop), "overlaps the patient's previous stage", remedy)


def refuse_cumulative(layout: Layout, entrants: Entrants, lengths: Sequence[Floats]) -> None:
    """Refuse lengths that never fall from one stage to the next, where chance cannot explain that."""
    log_chance, follows_schedule = 0.0, False
    for stage, later in enumerate(lengths[1:]):
        moved = ~entrants.last(stage)
        earlier = lengths[stage][moved]
        if (later < earlier).any():
            return
        if (later > earlier).any():
            log_chance += _log_chance_of_order(earlier, later)
            if np.ptp(earlier) == 0:  # any pairing is then in order, but early endings should recur
                ended_early = np.count_nonzero(lengths[stage] < earlier[0])
                ended_soon_after = np.count_nonzero((earlier < later) & (later < 2 * earlier))
                follows_schedule |= bool(min(ended_early, ended_soon_after) >= TELLING_COUNT)
    if follows_schedule or log_chance < np.log(CHANCE_OF_ORDER):
        raise InputError(
            f"The times in {', '.join(map(repr, layout.time))} never fall from one of a patient's stages to "
            "the next, so they look cumulative, but time is the length of a stage. If they count from entry, "
            "name them in stop in place of time; if they are lengths, set times_are_lengths."
        )


def _log_chance_of_order(earlier: Floats, later: Floats) -> float:
    """Return the log chance that later times, dealt out at random, would each reach the earlier one."""
    dealt = np.arange(len(earlier))
    long_enough = len(later) - np.searchsorted(np.sort(later), np.sort(earlier)[::-1])
    return float(np.log((long_enough - dealt) / (len(later) - dealt)).sum())


def stage_starts(entrants: Entrants, lengths: Sequence[Floats]) -> tuple[list[Floats], Floats]:
    """Return when each stage began, and each patient's total time."""
    starts: list[Floats] = []
    total = np.zeros(len(entrants.ids))
    for patients, length in zip(entrants.patients, lengths, strict=True):
        starts.append(total[patients])
        total[patients] += length
    return starts, total
