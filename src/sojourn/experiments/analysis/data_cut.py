"""An experiment's people as of a moment, copied so that analysis need not hold up assignment."""

from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.errors import some, warn
from sojourn.experiments.clock import Clock
from sojourn.experiments.log.randomisation import past_uniforms
from sojourn.experiments.log.state import ExperimentState, Steering
from sojourn.experiments.settings import Settings

#: Numbers have no present by which to tell a slip of the finger. There an outcome is a stray if the silence
#: before it is this many times as long as the whole experiment until then; an extra digit makes it nine.
_STRAY_SILENCE = 3
#: Long silences are usual at first, so there must be this many other outcomes for each stray.
_OUTCOMES_PER_STRAY = 10


@dataclass(frozen=True)
class DataCut:
    """Those who had entered by a moment, in order of entry, with their outcomes as now recorded.

    Attributes
    ----------
    steering : list of Steering
        The changes of arms and of enrolment until then.
    labels : tuple
        The arms that then existed.
    as_of, complete_to : float
        Minus infinity if there is no such moment yet.
    recorded_to : float
        As `complete_to`, but never beyond what the log itself shows, whatever `as_of` says.
    in_the_past : bool
        Whether `as_of` lies before the default.
    arm, entry, end, event : ndarray of shape (n_people,)
        The end is infinite for somebody without an outcome by `as_of`.
    comparable : ndarray of shape (n_people,)
        Those among whom the arms can be compared without regard to covariates.
    n_withdrawn : int
        The assignments that have been withdrawn, at any time.
    goal_set_after, leeway_before_goal : int, float
        See `ExperimentState`.
    """

    settings: Settings
    steering: list[Steering]
    clock: Clock
    labels: tuple[Label, ...]
    as_of: float
    in_the_past: bool
    complete_to: float
    recorded_to: float
    arm: Ints
    entry: Floats
    end: Floats
    event: Bools
    comparable: Bools
    n_withdrawn: int
    goal_set_after: int
    leeway_before_goal: float

    @classmethod
    def of(cls, state: ExperimentState, as_of: object, date_order: str | None) -> Self:
        """Copy what a state holds as of a moment; by default, and on a calendar at most, the present."""
        live, clock = state.live, Clock(state.clock.kind, date_order)
        present = _present(state)
        moment = present if as_of is None else clock.read(as_of, or_date=True)
        if moment > present and state.clock.is_calendar:
            if moment > clock.furthest():
                warn(f"as_of is in the future, so this is as of the present, {clock.show(present)}.")
            moment = present
        if moment == present:
            _warn_of_dates_ahead(state, present)
        size = int(live.entries.searchsorted(moment, side="right"))
        ended = live.ends[:size] <= moment
        steering = list(state.steering) if moment >= present else _steering_until(state, moment, size)
        n_arms = len(steering[-1].active)
        return cls(
            settings=state.settings,
            steering=steering,
            clock=clock,
            labels=tuple(state.arms[:n_arms]),
            as_of=moment,
            in_the_past=moment < present,
            complete_to=state.completeness.for_analysis(moment, present),
            recorded_to=state.completeness.for_analysis(min(moment, present), present),
            arm=live.arms[:size].copy(),
            entry=live.entries[:size].copy(),
            end=np.where(ended, live.ends[:size], inf),
            event=live.events[:size] & ended,
            comparable=_comparable(state, size, n_arms),
            n_withdrawn=len(state.withdrawn_places),
            goal_set_after=state.goal_set_after,
            leeway_before_goal=state.leeway_before_goal,
        )

    @property
    def time(self) -> Floats:
        """Each person's follow-up as far as outcomes are complete."""
        time: Floats = np.maximum(np.minimum(self.end, self.complete_to) - self.entry, 0)
        return time

    @property
    def counted(self) -> Bools:
        """Whether that follow-up ends in the event."""
        return self.event & (self.end <= self.complete_to)


def _present(state: ExperimentState) -> float:
    """Return the clock's moment or, among numbers, the latest one recorded that is no stray."""
    ends = state.live.ends[state.live.ends < inf]
    stated = max(state.latest, state.completeness.declared)
    if state.clock.is_calendar:
        recorded = np.append(ends, [state.latest, state.completeness.declared])
        return state.clock.now(float(recorded[recorded <= state.clock.furthest()].max(initial=-inf)))
    most_strays = len(ends) // (_OUTCOMES_PER_STRAY + 1)
    if most_strays and len(ends) < len(state.people):  # a stray matters only to those who are still waiting
        last = np.maximum(np.sort(ends)[-most_strays - 1 :], stated)
        elapsed = last[:-1] - state.live.entries[0]
        before_stray = (np.diff(last) > _STRAY_SILENCE * elapsed) & (elapsed > 0)
        if before_stray.any():
            return float(last[before_stray.argmax()])
    return float(ends.max(initial=stated))


def _warn_of_dates_ahead(state: ExperimentState, present: float) -> None:
    ends = state.live.ends
    ahead = (state.live.entries > present) | ((ends > present) & (ends < inf))
    if ahead.any():
        who = some(repr(state.people[row]) for row in np.flatnonzero(ahead))
        warn(
            f"The entry or outcome of {who} is dated well after {state.clock.show(present)}, and does "
            "not count yet. If that is a mistake, withdraw the entry or correct the outcome."
        )


def _steering_until(state: ExperimentState, moment: float, n_entered: int) -> list[Steering]:
    """Return the changes made by a moment, which include all that came before somebody who had entered."""
    made = [change.since <= moment or change.after_people < n_entered for change in state.steering]
    return state.steering[: np.flatnonzero(made)[-1] + 1]


def _comparable(state: ExperimentState, size: int, n_arms: int) -> Bools:
    """Mark the people whose arm had nothing to do with who they are.

    They could have had any arm and, under a personalised policy, their draw fell within their arm's floor.
    That part of the draw is as wide for every person and arm, so these people form a plain randomised trial.
    """
    policy = state.settings.policy
    unrestricted = np.asarray((state.offered(size) == state.active_at_entry(size)).all(axis=1))
    if not policy.uses_covariates:
        return unrestricted
    chances = state.probability_table(range(size))[:, :n_arms]
    by_floor = policy.comparable(state.live.arms[:size], chances, past_uniforms(state)[:size])
    return np.asarray(unrestricted & by_floor)
