"""Asking the policy for arms, when each person may be closed to some."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.decision import pick
from sojourn.experiments.log.state import STORED_FLOAT, ExperimentState


def propose(
    state: ExperimentState, at: float, open_arms: str | None, covariates: str | None
) -> tuple[int, bytes, float]:
    """Return the next entrant's arm, probabilities and limit of completeness, and change nothing."""
    limit = state.completeness.for_decision(at)
    state.describe([covariates], lasting=False)
    if open_arms is None:
        chances = state.live.probabilities(at, limit, _previous(state))
    else:
        with _only(state, open_arms):
            chances = state.live.probabilities(at, limit, _previous(state))
    arm = pick(chances, state.draws.one(len(state.people)))
    return arm, chances.astype(STORED_FLOAT, copy=False).tobytes(), limit


def draw(
    state: ExperimentState, at: Floats, open_arms: Sequence[str | None], covariates: Sequence[str] | None
) -> tuple[Ints, Floats, Floats]:
    """Do the same for several entrants, who join `state.live`; their entries must be applied next."""
    limits = state.completeness.for_decisions(at)
    state.describe(covariates)
    uniforms = state.draws.many(len(state.people), len(at))
    arms, chances = np.empty(len(at), np.int64), np.empty((len(at), len(state.arms)), STORED_FLOAT)
    previous, start = _previous(state), 0
    for offer, alike in groupby(open_arms):
        run = slice(start, start := start + len(list(alike)))
        with _only(state, offer):
            arms[run], chances[run] = state.live.assign(uniforms[run], at[run], limits[run], previous)
        previous = chances[start - 1]
    return arms, chances, limits


def _previous(state: ExperimentState) -> Floats | None:
    return None if state.previous is None else np.frombuffer(state.previous, STORED_FLOAT)


@contextmanager
def _only(state: ExperimentState, open_arms: str | None) -> Iterator[None]:
    closed = set(range(len(state.arms))) - state.retired - set(json.loads(open_arms)) if open_arms else set()
    try:
        for arm in closed:
            state.live.set_active(arm, False)
        yield
    finally:
        for arm in closed:
            state.live.set_active(arm, True)
