"""A trial's rows as the distributions that a scenario replays.

An event age from an arm's Kaplan-Meier curve, with an independent age of loss from the reverse curve, is
distributed exactly as one of its rows drawn at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.aliases import Floats, Label
from sojourn.errors import InputError, some
from sojourn.limits import MOST_ARMS
from sojourn.survival.kaplan_meier import KaplanMeier, fit_kaplan_meier
from sojourn.tables.dates import read_moments
from sojourn.tables.events import COMPETING, EventCoding
from sojourn.tables.labels import find_label, several
from sojourn.tables.reader import Sheet


@dataclass(frozen=True, eq=False)
class Steps:
    """A step curve, such as Kaplan-Meier's: `hazards` is -ln(survival) at each of the sorted `ages`."""

    ages: Floats
    hazards: Floats

    def cumulative_hazard(self, ages: Floats) -> Floats:
        """Return the hazard summed up to each age."""
        return np.append(0.0, self.hazards)[np.searchsorted(self.ages, ages, side="right")]

    def age_at(self, hazards: Floats) -> Floats:
        """Return the age at which each cumulative hazard is reached, or infinity if it never is."""
        return np.append(self.ages, np.inf)[np.searchsorted(self.hazards, hazards)]


class Trial(NamedTuple):
    """Each arm's curve, the settings of a scenario that the rows suggest, and what reading them assumed.

    The curves in `any_ending` also fall at competing events.
    """

    curves: list[KaplanMeier]
    any_ending: list[KaplanMeier]
    settings: dict[str, Any]
    notes: tuple[str, ...]


def read_trial(
    sheet: Sheet,
    columns: tuple[str, str, str],
    coding: EventCoding,
    drop_unassigned: bool,
    entry: str | None,
    date_order: str | None,
    arms: Sequence[Label] | None,
    competing_counts: bool,
) -> Trial:
    """Read the arm, time and event of each row of the chosen arms."""
    arm, time, event = (sheet[name] for name in columns)
    codes, labels = arm.labels()
    if not drop_unassigned:
        arm.refuse(
            codes < 0, "has no arm", "Fill in these cells, or leave the rows out with drop_unassigned."
        )
    elif n_unassigned := np.count_nonzero(codes < 0):
        sheet.source.note(f"Left out {n_unassigned:,} rows without an arm.")
    chosen = list(range(len(labels))) if arms is None else [find_label(one, labels) for one in several(arms)]
    if -1 in chosen:
        raise InputError(
            f"Column {arm.name!r} has no arm {several(arms)[chosen.index(-1)]!r}: it has {some(labels)}."
        )
    if not 2 <= len(chosen) <= MOST_ARMS:
        raise InputError(f"A replay needs 2 to {MOST_ARMS} arms of column {arm.name!r}, not {len(chosen):,}.")

    if arms is None:  # a mistyped label would become an arm, and with no event the best one
        sizes = np.bincount(codes[codes >= 0])
        stray = np.isin(codes, np.flatnonzero(sizes < min(5, sizes.max() / 10)))
        arm.refuse(
            stray, "has an arm of very few rows", "Correct its label, or list those to replay in arms."
        )

    rows = np.isin(codes, chosen)
    codes, times, endings = codes[rows], time[rows].times(), coding.read(event[rows])
    events = endings > 0 if competing_counts else endings == 1
    if n_competing := np.count_nonzero(endings >= COMPETING):
        fate = "count as the event" if competing_counts else "never have the event"
        sheet.source.note(f"The {n_competing:,} rows with a competing event {fate}.")
    if not events.any():
        raise InputError(f"Column {event.name!r} marks no events, so there is nothing to replay.")
    settings = {"n": len(times), "horizon": times.max(), "arms": [labels[code] for code in chosen]}
    if entry is not None:
        kind, moments = read_moments(sheet[entry][rows], date_order)
        sheet[entry][rows].refuse(np.isnan(moments), "has no value", "Fill in these cells.")
        if kind != "number":
            sheet.source.note(
                f"Counted the dates of {entry!r} in days, so {time.name!r} must be in days too."
            )
        settings |= {"entry_times": moments, "horizon": np.ptp(moments) or times.max()}
    counts = (f"{labels[c]}: {events[codes == c].sum():,} of {(codes == c).sum():,}" for c in chosen)
    curves = [fit_kaplan_meier(times[codes == code], events[codes == code]) for code in chosen]
    any_ending = curves
    if (events != (endings > 0)).any():
        any_ending = [fit_kaplan_meier(times[codes == code], endings[codes == code] > 0) for code in chosen]
        curves = list(map(without_the_event, curves, any_ending))
    return Trial(
        curves,
        any_ending,
        settings,
        (*sheet.notes, f"Rows with the event (the rest are censored): {'; '.join(counts)}."),
    )


def without_the_event(event: KaplanMeier, any_ending: KaplanMeier) -> KaplanMeier:
    """Return one less Aalen and Johansen's incidence F, by enlarging the risk sets by (1 − F) / S."""
    free = np.append(1, any_ending.survival[:-1])
    without = np.append(1, 1 - np.cumsum(free * event.hazard)[:-1])
    return replace(event, at_risk=event.at_risk * without / free)


def event_law(curve: KaplanMeier) -> Steps:
    """Return the distribution of the age at the event."""
    return _steps(curve.times, curve.hazard)


def censoring_law(curve: KaplanMeier, keep_censoring: bool) -> Steps:
    """Return the distribution of the age at which follow-up ends, at the latest where the curve does."""
    staying = np.append(curve.at_risk[1:], 0)
    chances = 1 - staying / np.maximum(curve.at_risk - curve.events, 1)
    kept = slice(None) if keep_censoring else slice(-1, None)
    return _steps(curve.times[kept], chances[kept])


def shared_follow_up(curves: Sequence[KaplanMeier]) -> float:
    """Return the age up to which every curve is known. One that has reached 0 is known for good."""
    unfinished = [curve.times[-1] for curve in curves if curve.survival[-1] > 0]
    return float(min(unfinished, default=max(curve.times[-1] for curve in curves)))


def _steps(ages: Floats, chances: Floats) -> Steps:
    drops = chances > 0
    with np.errstate(divide="ignore"):
        return Steps(ages[drops], -np.cumsum(np.log1p(-chances[drops])))
