"""How late each arm's reports come, as the order of the log shows it.

A report is late by as much as its date lies before the moment to which outcomes seemed complete when it came.
Outcomes then count as complete only to that moment less the slowest arm's delay. Otherwise the arm whose
laboratory is slow would seem to have fewer events.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.resumable import PagedArray, Resumable

#: The kinds of report. A dropout is rightly dated back to the last contact, so it is never late.
DROPOUT, EVENT, COMPETING_EVENT = range(3)
#: An arm's delay is the one that this share of its reports kept, so that a few stragglers hold nothing up.
SHARE_AWAITED = 0.95
#: Fewer late reports than this are accidents, and fewer late deliveries may be a history loaded in parts.
HABIT = 3
#: Assignments use the count of late reports rounded down to so many binary digits, which bounds their cost.
DIGITS_KEPT = 6
#: Assignments await an arm's first report for at most this multiple of the goal's time.
PATIENCE = 2
#: Single reports that are written so far apart belong to different deliveries.
SECONDS_BETWEEN_SITTINGS = 12 * 3600
#: An arm is suspiciously silent if so many reports were due from it since its last: a chance of 1 in 1,000.
SILENT_REPORTS = 7.0
#: Outcomes are stragglers if so many were due for each. It is high because hazards often fall with age.
DUE_PER_STRAGGLER = 20.0
#: The rate at which outcomes are due is that of the last so many.
RECENT_OUTCOMES = 10
#: More outcomes than this are no stragglers, which bounds the search.
MOST_STRAGGLERS = 1000


class Reports(NamedTuple):
    """Outcomes as the log has them. Each came `after` so many assignments, the last of them at `entries`.

    A kind is `DROPOUT`, `EVENT` or `COMPETING_EVENT`, and a retraction has an infinite date.
    """

    people: Sequence[int]
    arms: Sequence[int]
    dates: Sequence[float]
    kinds: Sequence[int]
    after: Sequence[int]
    entries: Sequence[float]


class Delay(NamedTuple):
    """How far reports trail a limit, and the moment to which they have come in any case.

    Both have a column for each arm, and a row for events and one for competing ones, which often come by
    another route.
    """

    length: Floats
    reached: Floats

    def before(self, limits: Floats) -> Floats:
        """Return the limits as they hold for each arm, as (n_limits, n_arms)."""
        by_kind = np.maximum(limits[:, None, None] - self.length, self.reached)
        return np.asarray(np.minimum(by_kind.min(axis=1), limits[:, None]))


class Lateness(NamedTuple):
    """What the reports so far show.

    Attributes
    ----------
    behind, broken : Delay
        Against how far outcomes seemed complete, and against what a lag or a `complete_to` stated.
    n_broken, n_deliveries : ndarray of shape (n_arms,)
        The reports that broke such a statement, and the deliveries that held any event.
    """

    behind: Delay
    broken: Delay
    n_broken: Ints
    n_deliveries: Ints

    def by_arm(self, seeming: Floats, stated: Floats) -> Floats:
        """Return how far each arm is complete, given how far all seem to be and how far that was stated."""
        return np.maximum(self.behind.before(seeming), self.broken.before(stated))


class ReportingDelays(Resumable):
    """Every report of an outcome, in the order of the log."""

    def __init__(self, lag: float | None) -> None:
        self._lag = lag
        self._person, self._after, self._kind = map(PagedArray, (np.int64, np.int64, np.uint8))
        self._date, self._written, self._declared = map(PagedArray, (float, float, float))
        #: The places of the events that are dated before the assignment that they followed.
        self._backdated = PagedArray(np.int64)
        #: The earliest date of each arm's events.
        self.first_report: dict[int, float] = {}
        self._cached: tuple[tuple[int, int], Lateness] | None = None
        #: The number of people assigned before the latest report, and the latest date reported since.
        self._latest = (0, -inf)

    def observe(self, reports: Reports, written: Sequence[float], declared: float) -> None:
        """Note reports, with when each was written, and how far outcomes had been declared complete."""
        people, arms, dates, kinds, after, entries = reports
        listed = zip(arms, dates, kinds, entries, strict=True)
        backdated, first = [], len(self._date)
        for place, (arm, date, kind, entry) in enumerate(listed):
            if kind == EVENT and date < self.first_report.get(arm, inf):
                self.first_report[arm] = date
            if kind != DROPOUT and date < entry:
                backdated.append(first + place)
        self._backdated.extend(backdated)
        self._person.extend(people)
        self._date.extend(dates)
        self._kind.extend(kinds)
        self._after.extend(after)
        self._written.extend(written)
        self._declared.repeat(declared, len(people))
        since = (date for date, count in zip(dates, after, strict=True) if count == after[-1] and date < inf)
        so_far = self._latest[1] if self._latest[0] == after[-1] else -inf
        self._latest = after[-1], max(so_far, max(since, default=-inf))

    def latest_since(self, n_people: int) -> float:
        """Return the latest date reported since the last of so many assignments."""
        return self._latest[1] if self._latest[0] == n_people else -inf

    @property
    def n_late_used(self) -> int:
        """How many of the late reports assignments allow for."""
        dropped = max(len(self._backdated).bit_length() - DIGITS_KEPT, 0)
        return len(self._backdated) >> dropped << dropped

    def for_decisions(self, arms: Ints, entries: Floats, n_arms: int) -> Lateness | None:
        """Return what was missing when earlier assignments were made, if anything was.

        It depends on the log alone, and on nothing that is dated after the latest assignment.
        """
        if not (n_used := self.n_late_used):
            return None
        if self._cached is None or self._cached[0] != (n_used, n_arms):
            last = self._backdated[n_used - 1]
            used = np.flatnonzero(self._date[: last + 1] <= entries[self._after[last] - 1])
            self._cached = (n_used, n_arms), self._measure(used, arms, entries, n_arms, split_after=-1)
        return self._cached[1]

    def for_analysis(self, arms: Ints, entries: Floats, n_arms: int) -> Lateness:
        """Return the same from every report, with each file since the last assignment as a delivery."""
        return self._measure(slice(None), arms, entries, n_arms, split_after=len(arms))

    def _measure(
        self, used: Ints | slice, arms: Ints, entries: Floats, n_arms: int, split_after: int
    ) -> Lateness:
        fields = self._person, self._after, self._kind, self._date, self._written, self._declared
        person, after, kind, date, written, declared = (each[used] for each in fields)
        n_reports, wait = len(person), np.diff(written, prepend=-inf)
        # Reports between two assignments are one delivery, in whatever order they were typed in.
        follows_assignment, is_new_call = np.diff(after, prepend=-1) > 0, wait != 0
        in_file = ~is_new_call | np.append(~is_new_call[1:], False)[:n_reports]
        is_new_day = wait > SECONDS_BETWEEN_SITTINGS
        is_new_file = is_new_call & (in_file | np.roll(in_file, 1) | is_new_day) & (after == split_after)
        first = np.maximum.accumulate(np.where(follows_assignment | is_new_file, np.arange(n_reports), 0))

        stands = np.bincount(person)[person] == 1  # what was corrected says nothing of delays
        newest = np.maximum.accumulate(np.append(-inf, np.where(stands, date, -inf)))[first]
        entry = entries[after - 1]
        newest = np.where(follows_assignment[first], np.minimum(newest, entry), newest)
        stated = (
            declared if self._lag is None else np.maximum(declared, np.maximum(entry, newest) - self._lag)
        )
        seeming = np.maximum(stated, newest) if self._lag is None else stated

        kept = stands & (kind != DROPOUT)
        arm, date, delivery, is_event = arms[person[kept]], date[kept], first[kept], kind[kept] == EVENT
        route = arm + n_arms * ~is_event
        behind, broken = (np.maximum(limit[kept] - date, 0) for limit in (seeming, stated))
        # Assignments, which awaited an arm's first report, go on waiting while all its reports are late.
        least = np.bincount(route, minlength=2 * n_arms).clip(HABIT if split_after >= 0 else 1, HABIT)
        return Lateness(
            _delay(behind, route, date, delivery, least),
            _delay(broken, route, date, delivery, least),
            np.bincount(arm[broken > 0], minlength=n_arms),
            np.bincount(pd.unique((delivery * n_arms + arm)[is_event]) % n_arms, minlength=n_arms),
        )


def _delay(lateness: Floats, route: Ints, date: Floats, delivery: Ints, least: Ints) -> Delay:
    """Return the delay of each route on which at `least` so many reports were late."""
    length, reached = np.zeros(len(least)), np.full(len(least), -inf)
    late_routes = np.flatnonzero(np.bincount(route[lateness > 0], minlength=len(least)) >= least)
    step = np.diff(np.unique(date)).min() if len(late_routes) and np.ptp(date) else 0.0
    for each in late_routes:
        own = route == each
        length[each] = np.quantile(lateness[own], SHARE_AWAITED, method="inverted_cdf")
        # A report dated so far back was still missing, so the date before it is the last that is complete.
        length[each] += min(step, length[each])
        if len(np.unique(delivery[own & (lateness > 0)])) < HABIT:
            reached[each] = date[own].max()
    return Delay(length.reshape(2, -1), reached.reshape(2, -1))


def silent_since(own: Bools, entry: Floats, end: Floats, event: Bools, limit: float) -> float:
    """Return the date of an arm's last report if the other arms' since then make its silence hard to believe.

    Until its first late report comes, nothing else can show that an arm is late. Otherwise return `limit`.
    """
    reported = event & (end <= limit)
    last = float(end[own & reported].max(initial=entry[own].min(initial=limit)))

    def due(start: float, stop: float) -> float:
        """Return the reports that the arm would have between two moments, at the others' rate."""
        exposure = np.maximum(np.minimum(end, stop) - np.maximum(entry, start), 0)
        n_others = np.count_nonzero(~own & reported & (end > start) & (end <= stop))
        return float(n_others * exposure[own].sum() / exposure[~own].sum()) if exposure[~own].any() else 0.0

    pace = min((np.count_nonzero(own & reported) + 1) / (due(-inf, last) + 1), 1.0)
    return last if pace * due(last, limit) > SILENT_REPORTS else limit


def before_stragglers(entry: Floats, end: Floats, stated: float, limit: float) -> float:
    """Return the date at which reports broke off, if only a few follow where many were due, or else `limit`.

    A mistyped date, or a death that is reported ahead of the next file, says nothing of everybody else.
    Entries are in order, and no silence counts before the moment to which completeness is `stated`.
    """
    ends = np.sort(end[end <= limit])
    dates, n_by_date = np.unique(ends, return_counts=True)
    n_so_far = np.cumsum(n_by_date)
    # Each date at which reports could have broken off.
    last = np.flatnonzero(n_so_far[:-1] >= max(RECENT_OUTCOMES, len(ends) - MOST_STRAGGLERS))
    if stated >= limit or not len(last):
        return limit

    # The recent outcomes are those after the date `opening`, or all of them.
    opening = n_so_far.searchsorted(n_so_far[last] - RECENT_OUTCOMES, side="right")
    since, n_before = np.append(entry[0], dates)[opening], np.append(0, n_so_far)[opening]
    exposure = _time_passed(entry, since, dates[last]) - _time_passed(ends, since, dates[last])
    rate = np.divide(n_so_far[last] - n_before, exposure, out=np.zeros(len(last)), where=exposure > 0)

    waiting, start = entry[end == inf], np.maximum(dates[last], stated)
    due_by_next = rate * _time_passed(waiting, start, dates[last + 1])
    due_in_all = rate * _time_passed(waiting, start, dates[-1:])
    n_later = len(ends) - n_so_far[last]
    broke_off = (due_by_next > DUE_PER_STRAGGLER) & (due_in_all > DUE_PER_STRAGGLER * n_later)
    return float(start[broke_off].min(initial=limit))


def _time_passed(origins: Floats, start: Floats, stop: Floats) -> Floats:
    """Return the time from each start to its stop, summed over clocks that begin at the sorted origins."""
    sums = np.append(0.0, np.cumsum(origins))
    n_at_start, n_at_stop = origins.searchsorted(start), origins.searchsorted(stop)
    return np.asarray((n_at_stop * stop - sums[n_at_stop]) - (n_at_start * start - sums[n_at_start]))
