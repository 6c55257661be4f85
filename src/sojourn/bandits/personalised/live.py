"""The personalised policy's view of a running experiment.

A fit is made for the first person drawn after a step of the schedule, from the outcomes reported before that
person. Later reports and corrections, whatever their dates, wait for the next step, towards which they count.
So none of them can force a fit, and the log alone says which fit is in use.
"""

from array import array
from bisect import bisect_right, insort
from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.allocation import pick
from sojourn.bandits.estimators.arrays import lean_kernel
from sojourn.bandits.live import LiveState
from sojourn.bandits.personalised.choice import Chooser, decide_for
from sojourn.bandits.personalised.posterior import Belief
from sojourn.bandits.personalised.schedule import ARRIVAL_STEPS, REPORT_STEPS, believe, step_around
from sojourn.bandits.personalised.terms import choose_terms, encode
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.kernels import kernel_array
from sojourn.parallel import one_blas_thread

#: A person's covariates: numbers, categories as text, and None where missing.
Row: TypeAlias = Sequence[float | str | None]
TOLERANCE = 1e-9


class _Fit(NamedTuple):
    """A posterior, the steps and number of arms that it serves, and the facts that it was made from."""

    steps: tuple[int, int, int]
    person: int
    known: float
    n_reports: int
    terms: LinearTerms
    belief: Belief


class PersonalisedState(LiveState):
    """A `LiveState` whose people have covariates: `describe` them before they are assigned or appended."""

    policy: PersonalisedThompson

    def __init__(self, policy: PersonalisedThompson, n_arms: int, better: Better, n_covariates: int) -> None:
        self._values: Floats = np.zeros((0, n_covariates))
        #: How far outcomes were complete for each person; NaN if the arm was chosen elsewhere.
        self._known: Floats = np.zeros(0)
        self._furthest_known = -inf
        self._levels: list[dict[str, int]] = [{} for _ in range(n_covariates)]
        # Every report in the order of the log, with the number of people who had been assigned before it.
        self._after, self._who, self._when, self._what = array("q"), array("q"), array("d"), array("B")
        self._dates: list[float] = []
        self._fit: _Fit | None = None
        super().__init__(policy, n_arms, better)

    def describe(self, rows: Sequence[Row], *, lasting: bool = True) -> None:
        """Give the covariates of the next people. Unless `lasting`, new categories are not remembered."""
        if self._size + len(rows) > len(self._known):
            self._reserve(2 * (self._size + len(rows)))
        code = dict.setdefault if lasting else dict.get
        self._values[self._size : self._size + len(rows)] = [
            [
                code(levels, value, len(levels))
                if isinstance(value, str)
                else nan
                if value is None
                else value
                for value, levels in zip(row, self._levels, strict=True)
            ]
            for row in rows
        ]

    def extend(self, arms: ArrayLike, entries: ArrayLike, complete_to: ArrayLike = nan) -> None:
        """Append assignments, with how far outcomes were complete for those that were drawn."""
        first = self._size
        super().extend(arms, entries)
        known = self._known[first : self._size]
        known[:] = np.minimum(self._people.entry[first : self._size], np.asarray(complete_to, float))
        self._furthest_known = np.fmax.reduce(known, initial=self._furthest_known)

    def record(
        self, people: ArrayLike, ends: ArrayLike, events: ArrayLike, after: Sequence[int] | None = None
    ) -> None:
        """Record outcomes, each of which was reported `after` so many assignments; by default, after all."""
        super().record(people, ends, events)
        who = np.asarray(people).reshape(-1).tolist()
        moments = np.full(len(who), ends, float).tolist()
        self._after.extend([self._size] * len(who) if after is None else after)
        self._who.extend(who)
        self._when.extend(moments)
        self._what.extend(np.full(len(who), events, bool).tolist())
        dates = [moment if moment < inf else -inf for moment in moments]  # a withdrawal counts at once
        if len(dates) > 100:
            self._dates = sorted(self._dates + dates)
        else:
            for date in dates:
                insort(self._dates, date)

    def probabilities(self, at: float, complete_to: float, previous: ArrayLike | None = None) -> Floats:
        """Return each arm's probability for the person described, and append nothing."""
        person = self._size
        known = self._known[person] = min(at, complete_to)
        fit = self._fit_for(person, max(known, self._furthest_known))
        decide_for(self._chooser, fit.belief, encode(fit.terms, self._values[person : person + 1])[0], person)
        return self._chooser.allocation.probabilities.copy()

    def assign(
        self, uniforms: ArrayLike, at: ArrayLike, complete_to: ArrayLike, previous: ArrayLike | None = None
    ) -> tuple[Ints, Floats]:
        """Assign and append the people described, exactly as if they came one at a time."""
        draws = kernel_array(uniforms).reshape(-1)
        new = self._stage(at, len(draws))
        self._known[new] = np.minimum(self._people.entry[new], complete_to)
        furthest = np.maximum.accumulate(np.maximum(self._known[new], self._furthest_known))
        probabilities, arms = np.empty((len(draws), self.n_arms)), self._people.arm
        while (first := self._size) < new.stop:
            done = first - new.start
            fit = self._fit_for(first, furthest[done])
            stop = min(new.stop, step_around(ARRIVAL_STEPS, first)[1])
            if (enough := step_around(REPORT_STEPS, fit.steps[0])[1]) <= len(self._dates):
                stop = min(stop, new.start + int(furthest.searchsorted(self._dates[enough - 1])))
            x = encode(fit.terms, self._values[first:stop])
            _assign(self._chooser, fit.belief, x, first, draws[done:], arms, probabilities[done:])
            self._size, self._furthest_known = stop, furthest[stop - new.start - 1]
        return arms[new].astype(np.int64), probabilities

    def _fit_for(self, person: int, furthest_known: float) -> _Fit:
        reports = step_around(REPORT_STEPS, bisect_right(self._dates, furthest_known))[0]
        steps, fit = (reports, step_around(ARRIVAL_STEPS, person)[0], self.n_arms), self._fit
        # The fit may have been made for a proposal, whose place in the log another writer then took.
        if (
            fit is None
            or fit.steps != steps
            or fit.known != self._known[fit.person]
            or fit.n_reports != bisect_right(self._after, fit.person)
        ):
            with one_blas_thread:
                fit = self._fit = self._refit(steps, person)
        return fit

    def _refit(self, steps: tuple[int, int, int], latest: int) -> _Fit:
        (reports, arrivals, n_arms), known = steps, self._known[: latest + 1]
        when, person = np.array(self._when), arrivals
        if reports:
            furthest = np.fmax.accumulate(np.fmax(known, -inf))
            first_seen = np.maximum(self._after, furthest.searchsorted(np.where(when < inf, when, -inf)))
            person = max(person, int(np.partition(first_seen, reports - 1)[reports - 1]))
        person += int(np.isnan(known[person:]).argmin())
        n_reports = bisect_right(self._after, person)
        ends, events = np.full(person, inf), np.zeros(person, bool)
        who, from_last = np.unique(np.array(self._who)[:n_reports][::-1], return_index=True)
        standing = n_reports - 1 - from_last
        ends[who], events[who] = when[standing], np.array(self._what)[standing]
        columns = tuple(Covariate("", tuple(levels) or None) for levels in self._levels)
        terms = choose_terms(Features(self._values[:arrivals], columns), n_arms)
        people = self._people.arm[:person], self._people.entry[:person], ends, events
        x = encode(terms, self._values[:person])
        belief, _ = believe(self.policy, n_arms, x, people, known[person], TOLERANCE)
        return _Fit(steps, person, known[person], n_reports, terms, belief)

    def _open_arms(self, active: Bools) -> None:
        self._chooser = Chooser.start(self.policy, active, self.better, self.assigned)
        self._rule, self.active = self._chooser.rule, active

    def _reserve(self, capacity: int) -> None:
        super()._reserve(capacity)
        extra = capacity - len(self._known)
        self._values, self._known = (
            np.pad(self._values, ((0, extra), (0, 0))),
            np.pad(self._known, (0, extra)),
        )


@lean_kernel
def _assign(
    chooser: Chooser,
    belief: Belief,
    x: Floats,
    first: int,
    uniforms: Floats,
    arms: Ints,
    probabilities: Floats,
) -> None:
    allocation = chooser.allocation
    for new in range(len(x)):
        decide_for(chooser, belief, x[new], first + new)
        arm = arms[first + new] = pick(allocation.probabilities, uniforms[new])
        allocation.assigned[arm] += 1
        for arm in range(len(allocation.assigned)):
            probabilities[new, arm] = allocation.probabilities[arm]
