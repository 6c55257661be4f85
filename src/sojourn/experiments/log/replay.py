"""Checking the log by making every assignment again."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from sojourn.errors import InputError, warn
from sojourn.experiments.log.checkpoint import agree
from sojourn.experiments.log.memberships import details_in
from sojourn.experiments.log.randomisation import draw_arms, draw_restricted
from sojourn.experiments.log.registers import STORED_FLOAT
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.storage.database.schema import AMENDMENTS, Entries

#: Another processor may round the last bits differently.
TOLERANCE = 1e-8


def verify(replica: Replica) -> int:
    """Return how many assignments were drawn again, or raise at the first that comes out otherwise."""
    replica.store.require_sound()
    opened = replica.reopen()
    deque(replica.entries(), maxlen=0)  # damage shows only at the end, and must not pass for a bad draw
    state, n_drawn = replica.state_at(0), 0
    for piece in replica.entries():
        for entries in _runs(piece):
            if entries.probabilities[0] is not None:
                _compare(state, entries)
                n_drawn += len(entries.person)
            if entries.kind[0] in AMENDMENTS:
                state = replica.state_at(entries.position[-1])
            else:
                state.apply(entries)
    if not agree(opened, state):
        replica.reopen(from_log=True)
        warn("The database's checkpoint differed from its log, and is made anew. Repeat any recent status.")
    return n_drawn


def _runs(entries: Entries) -> Iterator[Entries]:
    """Cut entries into runs of one kind, keeping arms that were drawn apart from those chosen elsewhere."""
    is_drawn = [chances is not None for chances in entries.probabilities]
    start = 0
    for _, alike in groupby(zip(entries.kind, is_drawn, strict=True)):
        stop = start + len(list(alike))
        yield entries.take(range(start, stop))
        start = stop


def _compare(state: ExperimentState, entries: Entries) -> None:
    at = np.array(entries.moment)
    # Before schema 0003 no delay was allowed for, and 0001 accepted and used a limit in the future.
    is_of_its_time = state.declared_ahead | (state.completeness.for_decisions(at) == entries.complete_to)
    is_of_its_time |= state.complete_to(at, wary=False) == entries.complete_to
    limits = np.where(is_of_its_time, entries.complete_to, state.complete_to(at))
    if state.settings.draws_restricted:
        memberships, _, full, _ = zip(*details_in(entries.detail), strict=True)
        draws = draw_restricted(state, at, limits, entries.open_arms, memberships, full)
        arms, chances = (
            np.array([draw.arm for draw in draws]),
            np.array([draw.probabilities for draw in draws]),
        )
    else:
        arms, chances = draw_arms(state, at, limits, entries.open_arms, entries.covariates)
    logged = np.frombuffer(b"".join(entries.probabilities), STORED_FLOAT).reshape(chances.shape)
    matches = (arms == entries.arm) & (limits == entries.complete_to)
    matches &= (abs(chances - logged) <= TOLERANCE).all(axis=1)
    if not matches.all():
        row = int(matches.argmin())
        raise InputError(
            f"Entry {entries.position[row]} of the log does not replay: {entries.person[row]!r} has "
            f"the arm {state.arms[entries.arm[row]]!r} from {logged[row].tolist()}, but the entries "
            f"before it give {state.arms[arms[row]]!r} from {chances[row].tolist()}."
        )
