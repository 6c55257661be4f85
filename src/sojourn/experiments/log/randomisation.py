"""Drawing arms: the policy gives the probabilities, and the seed and the order of entry give the draw."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.live import BlindState
from sojourn.bandits.randomiser import Draw
from sojourn.experiments.log.memberships import Membership
from sojourn.experiments.log.registers import STORED_FLOAT
from sojourn.experiments.log.state import ExperimentState

_WORDS_PER_COUNT = 4
#: A double holds 53 of a word's 64 bits.
_BITS_KEPT = 53
#: Starting the generator costs as much as this many draws.
_BLOCK = 1024


def uniforms(seed: int, first: int, count: int) -> Floats:
    """Return the draws from [0, 1) of consecutive entrants, counted from 0."""
    block, offset = divmod(first, _BLOCK)
    if offset + count <= _BLOCK:
        return _block(seed, block)[offset : offset + count].copy()
    return _stream(seed, block * _BLOCK, offset + count)[offset:]


def past_uniforms(state: ExperimentState) -> Floats:
    """Return the draw of each person who has not been withdrawn."""
    n_draws = len(state.people) + len(state.withdrawn_places)
    return np.delete(uniforms(state.settings.seed, 0, n_draws), state.withdrawn_places)


@lru_cache(maxsize=16)
def _block(seed: int, block: int) -> Floats:
    return _stream(seed, block * _BLOCK, _BLOCK)


def _stream(seed: int, first: int, count: int) -> Floats:
    """Read Philox's counter-based stream from the start of a block. numpy keeps it across releases."""
    key = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    words = np.asarray(np.random.Philox(key=key, counter=first // _WORDS_PER_COUNT).random_raw(count))
    return (words >> np.uint64(64 - _BITS_KEPT)) * 2.0**-_BITS_KEPT


def draw_arms(
    state: ExperimentState,
    at: Floats,
    complete_to: Floats,
    open_arms: Sequence[str | None],
    covariates: Sequence[str | None],
) -> tuple[Ints, Floats]:
    """Return the next entrants' arms and probabilities. They join `state.live`; apply their entries next."""
    state.describe(state.covariate_kinds.as_declared(covariates))
    draws = uniforms(state.settings.seed, len(state.people) + len(state.withdrawn_places), len(at))
    arms = np.empty(len(at), np.int64)
    chances = np.empty((len(at), len(state.arms)), STORED_FLOAT)
    previous = None if state.previous is None else np.frombuffer(state.previous, STORED_FLOAT)
    start = 0
    for offer, alike in groupby(open_arms):
        run = slice(start, start + len(list(alike)))
        with _only(state, offer):
            arms[run], chances[run] = state.live.assign(draws[run], at[run], complete_to[run], previous)
        previous, start = chances[run.stop - 1], run.stop
    return arms, chances


def draw_restricted(
    state: ExperimentState,
    at: Floats,
    complete_to: Floats,
    open_arms: Sequence[str | None],
    memberships: Sequence[Membership],
    full: Sequence[tuple[int, ...]] | None = None,
) -> list[Draw]:
    """Do as `draw_arms` under strata, clusters, limits or costs. `full` is as for `Randomiser.draw`."""
    live, randomiser, n_arms = state.live, state.randomiser, len(state.arms)
    assert isinstance(live, BlindState)
    moments, limits, costs = at.tolist(), complete_to.tolist(), state.settings.resources.cost_of_each(n_arms)
    luck = uniforms(state.settings.seed, len(state.people) + len(state.withdrawn_places), len(at))

    def propose(place: int, closed: frozenset[int]) -> tuple[list[float], float] | None:
        closed |= _closed(state, open_arms[place])
        return live.propose(moments[place], limits[place], closed, costs, randomiser.design_effect)

    draws = []
    entrants = list(map(Membership.entering, memberships, moments))
    for moment, draw in zip(moments, randomiser.draw(entrants, luck.tolist(), propose, full), strict=True):
        live.add(draw.arm, moment)
        if draw.probabilities and (n_newer := n_arms - len(draw.probabilities)):  # than the cluster
            draws.append(draw._replace(probabilities=draw.probabilities + [0.0] * n_newer))
        else:
            draws.append(draw)
    return draws


def _closed(state: ExperimentState, open_arms: str | None) -> set[int]:
    return set(range(len(state.arms))) - state.retired - set(json.loads(open_arms)) if open_arms else set()


@contextmanager
def _only(state: ExperimentState, open_arms: str | None) -> Iterator[None]:
    """Close the other arms for a block."""
    closed = _closed(state, open_arms)
    try:
        for arm in closed:
            state.live.set_active(arm, False)
        yield
    finally:
        for arm in closed:
            state.live.set_active(arm, True)
