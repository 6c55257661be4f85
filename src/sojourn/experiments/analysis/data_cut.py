"""An experiment's people as of a moment, copied so that analysis need not hold up assignment."""

from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.experiments.clock import Clock
from sojourn.experiments.log.randomisation import uniforms
from sojourn.experiments.log.state import Enrolment, ExperimentState
from sojourn.experiments.settings import Settings


@dataclass(frozen=True)
class DataCut:
    """Those who had entered by a moment, in order of entry, with their outcomes as now recorded.

    Attributes
    ----------
    as_of, complete_to : float
        Minus infinity if there is no such moment yet.
    in_the_past : bool
        Whether `as_of` lies before the default.
    arm, entry, end, event : ndarray of shape (n_people,)
        The end is infinite for somebody without an outcome by `as_of`.
    comparable : ndarray of shape (n_people,)
        Those among whom the arms can be compared without regard to covariates.
    """

    settings: Settings
    enrolment: Enrolment
    clock: Clock
    labels: tuple[Label, ...]
    active: Bools
    as_of: float
    in_the_past: bool
    complete_to: float
    arm: Ints
    entry: Floats
    end: Floats
    event: Bools
    comparable: Bools

    @classmethod
    def of(cls, state: ExperimentState, as_of: object, date_order: str | None) -> Self:
        """Copy what a state holds; by default, as of the present or its latest moment if that is later."""
        live, clock = state.live, Clock(state.clock.kind, date_order)
        present = max(
            state.latest, state.completeness.declared, float(live.ends[live.ends < inf].max(initial=-inf))
        )
        if clock.kind not in (None, "number"):
            today = clock.now()
            # A lag counts back from the real present, whatever a mistyped outcome says.
            lagging = state.settings.reporting_lag is not None and state.latest <= today
            present = today if lagging else max(present, today)
        moment = float(present) if as_of is None else clock.read(as_of, or_date=True)
        entered = slice(int(live.entries.searchsorted(moment, side="right")))
        ended = live.ends[entered] <= moment
        return cls(
            state.settings,
            state.enrolment,
            clock,
            tuple(state.arms),
            live.active.copy(),
            moment,
            bool(moment < present),
            state.completeness.for_analysis(moment),
            live.arms[entered].copy(),
            live.entries[entered].copy(),
            np.where(ended, live.ends[entered], inf),
            live.events[entered] & ended,
            _comparable(state, len(ended)),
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


def _comparable(state: ExperimentState, size: int) -> Bools:
    """Mark the people whose arm had nothing to do with who they are.

    They could have had any arm and, under a personalised policy, their draw fell within their arm's floor.
    That part of the draw is as wide for every person and arm, so these people form a plain randomised trial.
    """
    policy = state.settings.policy
    unrestricted = np.asarray((state.offered(size) == state.active_at_entry(size)).all(axis=1))
    if not policy.uses_covariates:
        return unrestricted
    draws = uniforms(state.settings.seed, 0, size)
    chances = state.probability_table(range(size))
    return np.asarray(unrestricted & policy.comparable(state.live.arms[:size], chances, draws))
