"""Patient rows from the traced points of a published Kaplan-Meier figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Label, Table
from sojourn.bandits.scenarios.guyot import TRACING_ERROR, rebuild_rows, tidy_curve
from sojourn.errors import InputError, require_count, some, warn
from sojourn.limits import MOST_ARMS
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.tables.labels import find_label
from sojourn.tables.reader import Sheet, Where, read_table

MOST_PATIENTS = 10_000_000


def reconstruct(
    curves: Table,
    at_risk: Table | None = None,
    *,
    sizes: Mapping[Label, int] | int | None = None,
    total_events: Mapping[Label, int] | None = None,
    arm: str = "arm",
    time: str = "time",
    survival: str | None = None,
    n_risk: str = "n_risk",
    where: Where = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Rebuild the rows behind a published figure, by the method of Guyot et al. (2012).

    Parameters
    ----------
    curves : frame or path
        The traced points, as shares or percentages. They may be in any order, rise a little and start
        a little before time 0.
    at_risk : frame or path, optional
        The numbers at risk printed under the figure, with times in the same unit.
    sizes : mapping of arm to int, or int, optional
        The patients in each arm. Needed unless `at_risk` gives them at time 0. With sizes alone nobody is
        censored before a curve ends, so the rows overstate the trial's precision.
    total_events : mapping of arm to int, optional
        The reported events in each arm. They settle the censoring after the last number at risk.
    arm, time : str
        The names of these columns in both tables.
    survival : str, optional
        The column of the curve's height. By default "survival" or "survival_percent".
    n_risk : str
        The column of the numbers at risk.
    where : mapping, optional
        Keep only the rows of both tables with these values, as in ``{"endpoint": "OS"}``.
    encoding : str, optional
        Of both files' text, unless it is UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame
        A row per patient: `arm`, `time` and `event` (1 or 0). ``attrs["notes"]`` lists what reading skipped.
    """
    read = partial(read_table, where=where, encoding=encoding)
    sheet = read(curves, [arm, time, survival])
    heights = sheet[survival or ("survival_percent" if "survival_percent" in sheet else "survival")]
    if heights.cells.dtype.kind == "O":  # percentages may carry their sign
        cells = [cell.strip().removesuffix("%") if isinstance(cell, str) else cell for cell in heights.cells]
        heights = replace(heights, cells=np.array(cells, object))
    codes, labels = sheet[arm].labels(required=True)
    if not 1 <= len(labels) <= MOST_ARMS:
        raise InputError(f"Column {arm!r} must name 1 to {MOST_ARMS} curves, not {len(labels):,}.")
    times, shares = sheet[time].numbers(required=True), heights.numbers(required=True)
    shares = shares / 100 if np.median(shares) > 1 + TRACING_ERROR else shares
    stray = abs(shares - 0.5) > 0.5 + TRACING_ERROR
    heights.refuse(
        stray, "has values outside the plot", "Give shares from 0 to 1, or percentages, throughout."
    )

    columns = arm, time, n_risk
    reports, notes = _read_at_risk(None if at_risk is None else read(at_risk, columns), columns, labels)
    known_sizes, totals = _by_arm("sizes", sizes, labels, 1), _by_arm("total_events", total_events, labels, 0)
    frames = []
    for code, label in enumerate(labels):
        try:
            curve = tidy_curve(times[codes == code], shares[codes == code])
            ages, events = _rebuild(curve, _from_time_zero(*reports[code], known_sizes[code]), totals[code])
        except InputError as error:
            raise InputError(f"The curve of arm {label!r} cannot be used: {error}") from None
        if (total := totals[code]) is not None and abs(events.sum() - total) > max(2, 0.05 * total):
            warn(f"The figure implies {events.sum():,} events in arm {label!r}, not the {total:,} given.")
        frames.append(pd.DataFrame({"arm": label, "time": ages, "event": events.astype(np.int64)}))
    rows = pd.concat(frames, ignore_index=True)
    rows.attrs["notes"] = (*sheet.notes, *notes)
    return rows


def _read_at_risk(
    sheet: Sheet | None, columns: tuple[str, str, str], labels: Sequence[Label]
) -> tuple[list[tuple[Floats, Ints]], list[str]]:
    if sheet is None:
        return [(np.empty(0), np.empty(0, np.int64))] * len(labels), []
    arm, time, n_risk = (sheet[name] for name in columns)
    codes, times, counts = arm.codes(labels, required=True), time.times(), n_risk.numbers(required=True)
    invalid = (counts < 0) | (counts > MOST_PATIENTS) | (counts != counts.round())
    n_risk.refuse(invalid, "has values that are not counts", f"Give whole numbers up to {MOST_PATIENTS:,}.")
    reports: list[tuple[Floats, Ints]] = []
    for code in range(len(labels)):
        rows = np.flatnonzero(codes == code)
        rows = rows[np.argsort(times[rows], kind="stable")]
        time[rows[1:]].refuse(
            np.diff(times[rows]) == 0, "repeats a time of one arm", "Keep one row for each."
        )
        n_risk[rows[1:]].refuse(
            np.diff(counts[rows]) > 0, "rises", "Numbers at risk can only fall with time."
        )
        reports.append((times[rows], counts[rows].astype(np.int64)))
    return reports, sheet.notes


def _by_arm(
    name: str, counts: Mapping[Label, int] | int | None, labels: Sequence[Label], least: int
) -> list[int | None]:
    found: list[int | None] = [None] * len(labels)
    if counts is None:
        return found
    for label, count in (counts if isinstance(counts, Mapping) else dict.fromkeys(labels, counts)).items():
        require_count(name, count, least, MOST_PATIENTS)
        if (position := find_label(label, labels)) < 0:
            raise InputError(f"{name} names the arm {label!r}, but the curves are those of {some(labels)}.")
        found[position] = count
    return found


def _from_time_zero(times: Floats, counts: Ints, size: int | None) -> tuple[Floats, Ints]:
    if times.size and times[0] == 0 and counts[0] > 0:
        if size not in (None, counts[0]):
            raise InputError(f"its size is given as {size:,}, but {counts[0]:,} are at risk at time 0.")
        return times, counts
    if size is None or size < counts.max(initial=0) or 0 in times:
        raise InputError("it needs its number of patients, in sizes or as its number at risk at time 0.")
    return np.append(0.0, times), np.append(size, counts)


def _rebuild(
    curve: tuple[Floats, Floats], report: tuple[Floats, Ints], total_events: int | None
) -> tuple[Floats, Bools]:
    """Rebuild one arm, and refuse numbers at risk that cannot belong to its curve."""
    (times, survival), (risk_times, at_risk) = curve, report
    followed = risk_times[at_risk > 0][-1]
    # In too long a unit, a table loses nearly everybody while the curve has hardly begun.
    unaffected = at_risk[0] * survival[times <= risk_times[-1]].min(initial=1)
    if followed > 4 * times[-1] or (4 * risk_times[-1] < times[-1] and 4 * at_risk[-1] < unaffected):
        raise InputError(
            f"it runs to time {times[-1]:g} and its numbers at risk to {risk_times[-1]:g}. "
            "Give both in one unit."
        )
    ages, events = rebuild_rows(times, survival, risk_times, at_risk, total_events)
    rebuilt = fit_kaplan_meier(ages, events)
    # With few at risk, one event is a large step.
    allowed = 2 * TRACING_ERROR + 1 / np.maximum(rebuilt.at_risk_at(times), 1)
    if (apart := abs(rebuilt.at(times) - survival) > allowed).any():
        raise InputError(
            f"by time {times[apart][0]:g} it has fallen further than its numbers at risk allow. "
            "Check that they belong to this arm and are in the same unit of time."
        )
    return ages, events
