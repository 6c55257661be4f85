"""Patient rows from one traced Kaplan-Meier curve, by the method of Guyot et al. (2012).

Between two reports of the number at risk, censoring is taken to be evenly spread. Its amount is the one that,
with the events that the curve's drops then imply, leaves the next number at risk.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError

#: How far a tracing may stray: up or down as a share, and before time 0 as a share of its length.
TRACING_ERROR = 0.05
#: Points closer than this share of the length may lie on one vertical step, in either order.
_SAME_STEP = 0.02


class _Interval(NamedTuple):
    """The traced points from one report of the number at risk to the next, and the state at its start."""

    start: float
    end: float
    times: Floats
    survival: Floats
    at_risk: int
    level: float


class _Outcome(NamedTuple):
    events: Floats
    censored: Floats
    at_risk: int
    level: float


def tidy_curve(times: Floats, survival: Floats) -> tuple[Floats, Floats]:
    """Return distinct times from 0 on, and a falling curve, from points traced in any order."""
    if times.max() <= 0 or times.min() < -TRACING_ERROR * times.max():
        raise InputError(f"its times run from {times.min():g} to {times.max():g}, but must start near 0.")
    order = np.lexsort((-survival, times))
    times, survival = np.maximum(times[order], 0), survival[order]
    lowest = np.append(np.inf, np.minimum.accumulate(survival))
    rise = survival - lowest[np.searchsorted(times, times - _SAME_STEP * times[-1])]
    if rise.max() > TRACING_ERROR:
        raise InputError(
            f"it rises by {rise.max():.0%} at time {times[rise.argmax()]:g}, which is more than an error of "
            "tracing. Correct stray points, or subtract a curve of cumulative events from 100%."
        )
    # Sorting the heights by themselves mends small rises without blunting a step, as averaging would.
    falling = np.clip(np.sort(survival)[::-1], 0, 1)
    if falling[0] < 0.5:
        raise InputError(f"it starts at {falling[0]:.1%}. Trace it from the top, on one scale for all arms.")
    foot_of_step = np.append(np.diff(times) > 0, True)
    return times[foot_of_step], falling[foot_of_step]


def rebuild_rows(
    times: Floats, survival: Floats, risk_times: Floats, at_risk: Ints, total_events: int | None = None
) -> tuple[Floats, Bools]:
    """Return each patient's time and event from a tidy curve and the numbers at risk, the first at time 0.

    After the last number at risk, censoring is what makes the events come to `total_events`. Without that
    total it goes on at its average pace so far, so there is none before the curve's end if only the size of
    the arm is known.
    """
    outcomes: list[_Outcome] = []
    level = 1.0
    for start, end, entering, staying in zip(risk_times, risk_times[1:], at_risk, at_risk[1:], strict=False):
        inside = (times >= start) & (times < end)
        # If nobody is left at the next report, follow-up stopped where the curve does.
        stop = min(end, max(times[-1], start)) if staying == 0 else end
        interval = _Interval(start, stop, times[inside], survival[inside], int(entering), level)
        outcomes.append(_leaving(interval, int(staying)))
        level = outcomes[-1].level

    start, inside = risk_times[-1], times >= risk_times[-1]
    last = _Interval(start, max(times[-1], start), times[inside], survival[inside], int(at_risk[-1]), level)
    if total_events is not None:
        wanted = total_events - sum(outcome.events.size for outcome in outcomes)
        n_censored = bisect_left(
            range(last.at_risk), True, key=lambda c: _walk(last, c).events.size <= wanted
        )
    elif outcomes:
        pace = sum(outcome.censored.size for outcome in outcomes) / start
        n_censored = min(round(pace * (last.end - start)), last.at_risk)
    else:
        n_censored = 0
    outcomes.append(_walk(last, n_censored))

    events = np.concatenate([outcome.events for outcome in outcomes])
    to_the_end = np.full(outcomes[-1].at_risk, last.end)
    rows = np.concatenate([events, *(outcome.censored for outcome in outcomes), to_the_end])
    order = np.argsort(rows, kind="stable")
    return rows[order], order < events.size


def _leaving(interval: _Interval, staying: int) -> _Outcome:
    """Return the outcomes of an interval that leave exactly `staying` people at risk."""
    counts = range(interval.at_risk - staying)
    n_censored = bisect_left(counts, True, key=lambda count: _walk(interval, count).at_risk <= staying)
    return _walk(interval, n_censored, most_events=len(counts) - n_censored)


def _walk(interval: _Interval, n_censored: int, most_events: float = np.inf) -> _Outcome:
    """Follow the curve through an interval. What rounding leaves of a drop is made up at later points."""
    censored = np.linspace(interval.start, interval.end, n_censored + 2)[1:-1]
    censored_before = np.searchsorted(censored, interval.times)
    counts, n_events, level = [], 0, interval.level
    for survival, gone in zip(interval.survival.tolist(), censored_before.tolist(), strict=True):
        at_risk = interval.at_risk - gone - n_events
        count = 0
        if at_risk > 0 and survival < level:
            count = int(min(round(at_risk * (1 - survival / level)), most_events - n_events))
            level *= 1 - count / at_risk
        counts.append(count)
        n_events += count
    # Events may have taken some of those who were to be censored.
    censored = censored[: interval.at_risk - n_events]
    events = np.repeat(interval.times, counts) if counts else interval.times
    return _Outcome(events, censored, interval.at_risk - n_events - censored.size, level)
