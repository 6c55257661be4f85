"""Giving people arms."""

import json
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.errors import InputError, some
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import Arrivals
from sojourn.experiments.log.randomisation import draw_arms
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import ConflictError
from sojourn.storage.database.schema import EntryKind


def enrol(replica: Replica, clock: Clock, arrivals: Arrivals) -> tuple[Ints, Bools]:
    """Assign everybody who has no arm yet, in order of entry, within `Replica.change`.

    Returns each arrival's place in the state, and whether this call gave it.
    """
    state, ids = replica.state, arrivals.ids
    order = np.argsort(arrivals.at, kind="stable")
    if len(set(ids)) < len(ids) or not state.row_of.keys().isdisjoint(ids):
        earliest = {ids[each]: each for each in reversed(order.tolist()) if ids[each] not in state.row_of}
        order = order[np.isin(order, list(earliest.values()))]
    first = len(state.people)
    if len(order):
        _append(replica, clock, arrivals, order)
    rows, new = np.empty(len(ids), np.int64), np.zeros(len(ids), bool)
    rows[order], new[order] = np.arange(first, first + len(order)), True
    rows[~new] = [state.row_of[ids[each]] for each in np.flatnonzero(~new).tolist()]
    if arrivals.given_arm is not None and (differ := state.live.arms[rows] != arrivals.given_arm).any():
        raise ConflictError(
            f"Another arm is recorded for {_who(ids, differ)}. An assignment cannot be changed."
        )
    # A person's second row may rule out what the first allowed.
    for each in np.flatnonzero(~new & (rows >= first)).tolist() if arrivals.open_arms else ():
        if arrivals.open_arms and arrivals.open_arms[each] != state.open_arms[rows[each]]:
            raise InputError(f"{ids[each]!r} is listed twice, with different open arms. Keep one row.")
    return rows, new


def _append(replica: Replica, clock: Clock, arrivals: Arrivals, order: Ints) -> None:
    state, everybody_in_order = replica.state, np.array_equal(order, np.arange(len(arrivals.ids)))

    def taken(values: Sequence[Any]) -> list[Any]:
        return list(values if everybody_in_order else map(values.__getitem__, order.tolist()))

    people, at = taken(arrivals.ids), arrivals.at[order]
    _require_room(state, clock, people, at)
    entries: dict[str, Sequence[Any]] = {"person": people, "moment": at.tolist()}
    if arrivals.covariates is not None:
        entries["covariates"] = taken(arrivals.covariates)
    offers = [None] * len(people)
    if arrivals.open_arms is not None:
        entries["open_arms"] = offers = taken(arrivals.open_arms)
        empty = {offer for offer in set(offers) if _nothing_open(state, offer)}
        if empty:
            stranded = _who(people, np.array([offer in empty for offer in offers]))
            raise InputError(f"No arm is open to {stranded}. List an arm that has not been retired.")

    treatments = {}
    if state.settings.regimes:
        # Regimes bring scikit-learn with them, which other experiments never load.
        from sojourn.experiments.regime_arms import recommendations

        treatments = recommendations(state, entries.get("covariates"), offers)
    if state.clock.kind is None:
        replica.append(EntryKind.CLOCK, detail=[json.dumps(clock.kind)])
    if arrivals.given_arm is None:
        replica.unsettle()
        limits = state.completeness.for_decisions(at)
        arms, chances = draw_arms(state, at, limits, offers, entries.get("covariates", ()))
        entries["probabilities"] = chances.view(f"V{chances[0].nbytes}").ravel().tolist()
        entries["complete_to"] = limits.tolist()
    else:
        arms = arrivals.given_arm[order]
        for person, arm, offer in zip(people, arms.tolist(), offers, strict=True):
            if arm in state.retired or (offer is not None and arm not in json.loads(offer)):
                raise InputError(f"The arm {state.arms[arm]!r} is not open to {person!r}.")
    if treatments:
        entries["detail"] = [
            treatments[arm][row] if arm in treatments else None for row, arm in enumerate(arms.tolist())
        ]
    replica.append(EntryKind.ASSIGNMENT, arm=arms.tolist(), **entries)


def _require_room(state: ExperimentState, clock: Clock, people: list[str], at: Floats) -> None:
    if state.enrolment != "running":
        remedy = "Resume it first." if state.enrolment == "paused" else "Nobody new can be assigned."
        raise ConflictError(f"The experiment is {state.enrolment}. {remedy}")
    if at[0] < state.latest:
        raise ConflictError(
            f"The entry of {_who(people, at < state.latest)} is dated before the latest assignment, at "
            f"{clock.show(state.latest)}. Date an assignment when it is made."
        )
    # One such entry would bar every later one.
    furthest = clock.furthest(at[0] if state.latest == -inf else state.latest)
    if at[-1] > furthest:
        raise InputError(
            f"The entry of {_who(people, at > furthest)} is over a year in the future. Check its date."
        )


def _nothing_open(state: ExperimentState, offer: str | None) -> bool:
    return offer is not None and state.retired.issuperset(json.loads(offer))


def _who(ids: list[str], marked: Bools) -> str:
    return some(repr(ids[each]) for each in np.flatnonzero(marked))
