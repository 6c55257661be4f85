"""Asking the policy for arms, when each person may be closed to some."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.decision import pick
from sojourn.experiments.ledger import STORED_FLOAT, Ledger


def propose(
    ledger: Ledger, at: float, open_arms: str | None, covariates: str | None
) -> tuple[int, bytes, float]:
    """Return the next entrant's arm, probabilities and limit of completeness, and change nothing."""
    limit = ledger.completeness.for_decision(at)
    ledger.describe([covariates], lasting=False)
    if open_arms is None:
        chances = ledger.live.probabilities(at, limit, _previous(ledger))
    else:
        with _only(ledger, open_arms):
            chances = ledger.live.probabilities(at, limit, _previous(ledger))
    arm = pick(chances, ledger.draws.one(len(ledger.people)))
    return arm, chances.astype(STORED_FLOAT, copy=False).tobytes(), limit


def draw(
    ledger: Ledger, at: Floats, open_arms: Sequence[str | None], covariates: Sequence[str] | None
) -> tuple[Ints, Floats, Floats]:
    """Do the same for several entrants, who join `ledger.live`; their entries must be applied next."""
    limits = ledger.completeness.for_decisions(at)
    ledger.describe(covariates)
    uniforms = ledger.draws.many(len(ledger.people), len(at))
    arms, chances = np.empty(len(at), np.int64), np.empty((len(at), len(ledger.arms)), STORED_FLOAT)
    previous, start = _previous(ledger), 0
    for offer, alike in groupby(open_arms):
        run = slice(start, start := start + len(list(alike)))
        with _only(ledger, offer):
            arms[run], chances[run] = ledger.live.assign(uniforms[run], at[run], limits[run], previous)
        previous = chances[start - 1]
    return arms, chances, limits


def _previous(ledger: Ledger) -> Floats | None:
    return None if ledger.previous is None else np.frombuffer(ledger.previous, STORED_FLOAT)


@contextmanager
def _only(ledger: Ledger, open_arms: str | None) -> Iterator[None]:
    closed = (
        set(range(len(ledger.arms))) - ledger.retired - set(json.loads(open_arms)) if open_arms else set()
    )
    try:
        for arm in closed:
            ledger.live.set_active(arm, False)
        yield
    finally:
        for arm in closed:
            ledger.live.set_active(arm, True)
