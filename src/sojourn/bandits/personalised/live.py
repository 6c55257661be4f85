"""The personalised policy's view of a running experiment.

A fit is made for the first person drawn after a step of the schedule, from the outcomes reported before that
person. Later reports and corrections, whatever their dates, wait for the next step, towards which they count.
So none of them can force a fit, and the log alone says which fit is in use.
"""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.allocation import give_arm
from sojourn.bandits.arrays import lean_kernel
from sojourn.bandits.live import Allocator, LiveState
from sojourn.bandits.personalised.choice import Chooser, decide_for
from sojourn.bandits.personalised.model import (
    ARRIVAL_STEPS,
    REPORT_STEPS,
    PersonalisedModel,
    bounded_design,
    choose_terms,
    step_around,
)
from sojourn.bandits.personalised.posterior import Coefficients
from sojourn.bandits.resumable import PagedArray, add_in_order
from sojourn.data.design import LinearTerms
from sojourn.data.features import Covariate, Features
from sojourn.parallel import one_blas_thread

TOLERANCE = 1e-9


class Step(NamedTuple):
    """A step of the schedule: the latest ones that the reports and arrivals have reached, and the arms."""

    reports: int
    arrivals: int
    n_arms: int


class Fit(NamedTuple):
    """A posterior, its terms, and the step that it serves."""

    step: Step
    terms: LinearTerms
    coefficients: Coefficients


class PersonalisedState(LiveState):
    """The state of a policy that sees covariates."""

    unsaved = (*LiveState.unsaved, "_model", "_chooser")

    def __init__(
        self, model: PersonalisedModel, allocator: Allocator, n_arms: int, n_covariates: int
    ) -> None:
        self._model = model
        self._values = PagedArray(float, [n_covariates])
        #: How far outcomes were complete for each person; NaN if the arm was chosen elsewhere.
        self._known = PagedArray(float)
        self._furthest_known = -inf
        #: Each covariate's categories, coded in order of first appearance, so that no code ever changes.
        self._levels: list[dict[str, int]] = [{} for _ in range(n_covariates)]
        # Every report in the order of the log, with the number of people who had been assigned before it.
        self._after, self._who = PagedArray(np.int64), PagedArray(np.int64)
        self._when, self._what = PagedArray(float), PagedArray(bool)
        self._sorted_dates = array("d")
        self._fit: Fit | None = None
        super().__init__(allocator, n_arms)

    @property
    def fit_kept(self) -> Step | None:
        """The step that the latest fit serves."""
        return None if self._fit is None else self._fit.step

    def describe(self, rows: Sequence[Sequence[float | str | None]]) -> None:
        """Give the covariates of the next people."""
        table = np.empty((len(rows), len(self._levels)))
        for column, (levels, values) in enumerate(zip(self._levels, zip(*rows, strict=True), strict=False)):
            coded = [levels.setdefault(x, len(levels)) if isinstance(x, str) else x for x in values]
            table[:, column] = coded  # None becomes NaN
        self._values.extend(table)

    def extend(self, arms: ArrayLike, entries: ArrayLike, complete_to: ArrayLike = nan) -> None:
        """Append assignments, with how far outcomes were complete for those that were drawn."""
        first = self._size
        super().extend(arms, entries)
        known = np.minimum(self._people.entry[first : self._size], np.asarray(complete_to, float))
        self._known.extend(known)
        self._furthest_known = np.fmax.reduce(known, initial=self._furthest_known)

    def _learn(self, who: Ints, ends: Floats, events: Bools, after: Sequence[int] | None) -> None:
        self._after.extend([self._size] * len(who) if after is None else after)
        self._who.extend(who)
        self._when.extend(ends)
        self._what.extend(events)
        add_in_order(self._sorted_dates, np.where(ends < inf, ends, -inf))  # a withdrawal counts at once

    def _draw(self, uniforms: Floats, known: Floats, probabilities: Floats) -> None:
        start, end = self._size, self._size + len(known)
        self._known.extend(known)
        furthest = np.maximum.accumulate(np.maximum(known, self._furthest_known))
        while (first := self._size) < end:
            done = first - start
            fit = self._fit_for(first, furthest[done])
            # The fit serves until the arrivals or the reports reach their next step.
            stop = min(end, step_around(ARRIVAL_STEPS, first)[1])
            if (enough := step_around(REPORT_STEPS, fit.step.reports)[1]) <= len(self._sorted_dates):
                stop = min(stop, start + int(furthest.searchsorted(self._sorted_dates[enough - 1])))
            x, arms = bounded_design(fit.terms, self._values[first:stop]), self._people.arm
            _draw_arms(self._chooser, fit.coefficients, x, first, uniforms[done:], arms, probabilities[done:])
            self._size, self._furthest_known = stop, furthest[stop - start - 1]

    def _fit_for(self, person: int, furthest_known: float) -> Fit:
        reports = step_around(REPORT_STEPS, bisect_right(self._sorted_dates, furthest_known))[0]
        step = Step(reports, step_around(ARRIVAL_STEPS, person)[0], self.n_arms)
        if self._fit is None or self._fit.step != step:
            with one_blas_thread:
                self._fit = self._refit(step, self._first_drawn_after(step, person))
        return self._fit

    def _first_drawn_after(self, step: Step, latest: int) -> int:
        known, person = self._known[: latest + 1], step.arrivals
        if step.reports:
            when, furthest = self._when[:], np.fmax.accumulate(np.fmax(known, -inf))
            first_to_see = np.maximum(self._after[:], furthest.searchsorted(np.where(when < inf, when, -inf)))
            person = max(person, int(np.partition(first_to_see, step.reports - 1)[step.reports - 1]))
        return person + int(np.isnan(known[person:]).argmin())

    def _refit(self, step: Step, person: int) -> Fit:
        n_reports, known = int(self._after[:].searchsorted(person, "right")), self._known[person]
        who, from_last = np.unique(self._who[:n_reports][::-1], return_index=True)
        standing = n_reports - 1 - from_last  # each person's latest report
        ends, events = np.full(person, inf), np.zeros(person, bool)
        ends[who], events[who] = self._when[standing], self._what[standing]
        columns = tuple(Covariate("", tuple(levels) or None) for levels in self._levels)
        terms = choose_terms(Features(self._values[: step.arrivals], columns), step.n_arms)
        people = self._people.arm[:person], self._people.entry[:person], ends, events
        x = bounded_design(terms, self._values[:person])
        coefficients, _ = self._model.fit(step.n_arms, x, people, known, TOLERANCE)
        return Fit(step, terms, coefficients)

    def _open_arms(self, active: Bools) -> None:
        super()._open_arms(active)
        self._chooser = Chooser.start(self._allocation, self._model.sharpness)


@lean_kernel
def _draw_arms(
    chooser: Chooser, fit: Coefficients, x: Floats, first: int, uniforms: Floats, arms: Ints, logged: Floats
) -> None:
    for new in range(len(x)):
        decide_for(chooser, fit, x[new], first + new)
        arms[first + new] = give_arm(chooser.allocation, uniforms[new], logged[new])
