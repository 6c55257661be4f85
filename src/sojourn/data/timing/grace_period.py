"""The arm of patients whose follow-up ended untreated, before the interval for starting had run out.

They fit "start within this interval" as well as "wait". To count them all as waiting would give the starters
immortal time, since one must live long enough to start. So each counts as about to start with the chance that
somebody like them, untreated until then, starts in the rest of the interval:

    1 - exp(-risk(x) * (H(end of the interval) - H(end of follow-up)))

where risk(x) * H(t) is the cumulative hazard of starting, by a Cox model of that interval.
"""

from dataclasses import dataclass

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.data.design import LinearTerms
from sojourn.data.features import Features
from sojourn.data.timing.intervals import Treatment
from sojourn.tables.clocks import same_moment

#: The penalty on standardised log hazard ratios. It matters only in an interval with a handful of starts.
RIDGE = 1.0
#: Turns between the hazard ratios and the baseline hazard, which together tend to Cox's estimates.
ROUNDS = 5


@dataclass(frozen=True)
class _Waiting:
    """The patients who were untreated just after a decision, each watched from `entry` to `exit` after it."""

    terms: Floats
    entry: Floats
    exit: Floats
    weights: Floats

    def hazard_left(self, started: Bools) -> Floats:
        """Return each one's cumulative hazard of such a start, from their exit to the end of the interval."""
        from sklearn.linear_model import (
            PoissonRegressor,
        )  # slow to import, and needed nowhere else in reading

        risk = np.ones(len(started))
        for _ in range(ROUNDS if self.terms.shape[1] else 0):
            at_entry, at_exit, _ = self._baseline(started, risk)
            exposure = at_exit - at_entry
            used = exposure > 0
            weights = (self.weights * exposure)[used]
            model = PoissonRegressor(alpha=RIDGE / weights.sum(), solver="newton-cholesky")
            model.fit(self.terms[used], started[used] / exposure[used], weights)
            risk = model.predict(self.terms)
        _, at_exit, at_end = self._baseline(started, risk)
        return np.asarray(risk * (at_end - at_exit))

    def _baseline(self, started: Bools, risk: Floats) -> tuple[Floats, Floats, float]:
        """Return Breslow's cumulative hazard at each entry, at each exit, and at the end."""
        times = np.unique(self.exit[started])
        first, last = (np.searchsorted(times, each, side="right") for each in (self.entry, self.exit))
        joining, leaving = (np.bincount(each, self.weights * risk, len(times) + 1) for each in (first, last))
        at_risk = np.cumsum((leaving - joining)[::-1])[::-1][1:]
        starts = np.bincount(last[started] - 1, self.weights[started])
        hazard = np.append(0, np.cumsum(starts / at_risk))
        return hazard[first], hazard[last], hazard[-1]


def settle_arms(
    treatment: Treatment,
    decision: int,
    every: float,
    patients: Ints,
    features: Features,
    length: Floats,
    at_risk_from: Floats | None,
    weights: Floats | None,
) -> tuple[Ints, int]:
    """Return the arms of a decision's entrants, and how many of them fitted more than one."""
    arm = treatment.arms_at(decision, patients, every)
    start = treatment.time[patients] - decision * every
    entry = np.zeros(len(arm)) if at_risk_from is None else at_risk_from[patients] - decision * every
    exit = np.minimum(np.where(arm == treatment.waiting, length, start), every)
    is_watched = (start > np.maximum(entry, 0)) & ~same_moment(
        treatment.time[patients], np.asarray(decision * every)
    )
    rows = np.flatnonzero(is_watched & (entry <= exit))
    undecided = (arm[rows] == treatment.waiting) & (length[rows] < every)
    choices = np.setdiff1d(arm[rows], [treatment.waiting])
    if not (undecided.any() and len(choices)):
        return arm, 0
    mass = np.ones(len(rows)) if weights is None else weights[patients[rows]] / weights.mean()
    waiting = _Waiting(LinearTerms.fit(features[rows])(features[rows]), entry[rows], exit[rows], mass)
    hazards = np.array([waiting.hazard_left(arm[rows] == choice)[undecided] for choice in choices])
    total = hazards.sum(axis=0)
    chances = -np.expm1(-total) * hazards / np.where(total > 0, total, 1)
    left, unclaimed = rows[undecided], np.ones(len(total))
    for choice, chance in zip(choices, chances, strict=True):
        is_free = arm[left] == treatment.waiting
        share = np.divide(chance, unclaimed, out=np.zeros(len(left)), where=is_free & (unclaimed > 0))
        arm[left[_systematic_sample(share, length[left])]] = choice
        unclaimed -= chance
    return arm, int(np.count_nonzero(total > 0))


def _systematic_sample(chance: Floats, time: Floats) -> Bools:
    """Pick rows at the rate of their chances, evenly over time: one each time that their sum grows by 1."""
    order = np.lexsort((chance, time))
    picked = np.empty(len(chance), bool)
    picked[order] = np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0
    return picked
