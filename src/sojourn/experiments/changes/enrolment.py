"""Giving people arms, and withdrawing an assignment that was a mistake."""

import json
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

import numpy as np

from sojourn.aliases import Bools, Ints
from sojourn.errors import InputError, some, warn
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import Arrivals
from sojourn.experiments.log.randomisation import draw_arms
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import ConflictError
from sojourn.storage.database.schema import EntryKind


def enrol(replica: Replica, clock: Clock, arrivals: Arrivals, correction: bool) -> tuple[Ints, Bools]:
    """Assign everybody who has no arm yet, in order of entry.

    Returns each arrival's place in the state, and whether this call gave it.
    """
    ids, first = arrivals.ids, len(replica.state.people)
    order = _newcomers_in_order(replica.state, arrivals)
    if len(order):
        newcomers = arrivals.take(order)
        _require_room(replica.state, clock, newcomers, correction)
        _append(replica, clock, newcomers)
    state = replica.state
    rows, new = np.empty(len(ids), np.int64), np.zeros(len(ids), bool)
    rows[order], new[order] = np.arange(first, first + len(order)), True
    repeats = np.flatnonzero(~new).tolist()
    rows[repeats] = [state.row_of[ids[each]] for each in repeats]
    if arrivals.given_arm is not None and (differ := state.live.arms[rows] != arrivals.given_arm).any():
        raise ConflictError(
            f"Another arm is recorded for {_who(ids, differ)}. If that was a mistake, withdraw it first."
        )
    for each in repeats:
        # A person's second row may rule out what the first allowed.
        if rows[each] >= first and arrivals.open_arms[each] != state.open_arms[rows[each]]:
            raise InputError(f"{ids[each]!r} is listed twice, with different open arms. Keep one row.")
    return rows, new


def current_rows(state: ExperimentState, arrivals: Arrivals) -> Ints:
    """Return a table's rows but for those that repeat a withdrawn assignment, as a cumulative file does."""
    if state.withdrawn_at.keys().isdisjoint(arrivals.ids):
        return np.arange(len(arrivals.ids))
    outdated = np.array(
        [
            state.is_withdrawn(person) and (EntryKind.ASSIGNMENT, person, at) in state.withdrawn_entries
            for person, at in zip(arrivals.ids, arrivals.at.tolist(), strict=True)
        ]
    )
    if outdated.any():
        warn(
            f"Gave no arm to {_who(arrivals.ids, outdated)}, whose assignment was withdrawn. To enrol "
            "somebody afresh, assign them alone as a correction."
        )
    return np.flatnonzero(~outdated)


def withdraw(replica: Replica, people: Iterable[str]) -> bool:
    """Take back people's assignments, and say whether any still stood."""
    state = replica.state
    standing = [person for person in dict.fromkeys(people) if not state.is_withdrawn(person)]
    # Leaving people out for how they fared would bias every comparison.
    if (has_outcome := state.live.ends[state.rows_of(standing)] < inf).any():
        raise ConflictError(
            f"An outcome is recorded for {_who(standing, has_outcome)}. If it was a mistake too, retract it "
            "first. Somebody who merely leaves is a dropout, and keeps their arm."
        )
    if standing:
        replica.append(EntryKind.WITHDRAWAL, person=standing)
    return bool(standing)


def _newcomers_in_order(state: ExperimentState, arrivals: Arrivals) -> Ints:
    """Return the earliest row of each person who has no arm, in order of entry."""
    ids, order = arrivals.ids, np.argsort(arrivals.at, kind="stable")
    if len(set(ids)) == len(ids) and state.row_of.keys().isdisjoint(ids):
        return order
    earliest = {ids[each]: each for each in reversed(order.tolist()) if ids[each] not in state.row_of}
    return order[np.isin(order, list(earliest.values()))]


def _require_room(state: ExperimentState, clock: Clock, newcomers: Arrivals, correction: bool) -> None:
    people, at = newcomers.ids, newcomers.at
    if state.enrolment != "running":
        remedy = "Resume it first." if state.enrolment == "paused" else "Nobody new can be assigned."
        raise ConflictError(f"The experiment is {state.enrolment}. {remedy}")
    if not correction and not state.withdrawn_at.keys().isdisjoint(people):
        withdrawn = some(map(repr, filter(state.is_withdrawn, people)))
        raise ConflictError(
            f"The assignment of {withdrawn} was withdrawn. Leave them out or, to enrol them afresh, assign "
            "them alone as a correction."
        )
    if at[-1] > (furthest := clock.furthest()):
        raise clock.future_error(f"The entry of {_who(people, at > furthest)}")
    if at[0] < state.latest:
        raise ConflictError(
            f"The entry of {_who(people, at < state.latest)} is dated before the latest assignment, that of "
            f"{state.people[-1]!r} at {clock.show(state.latest)}. Date an assignment when it is made; if "
            "that one is misdated, withdraw it."
        )
    is_open = state.listed_arms(newcomers.open_arms) & state.steering[-1].active
    if any(newcomers.open_arms) and not is_open.any(axis=1).all():
        stranded = _who(people, np.asarray(~is_open.any(axis=1)))
        raise InputError(f"No arm is open to {stranded}. List an arm that has not been retired.")
    if newcomers.given_arm is not None:
        for person, arm, may_get in zip(people, newcomers.given_arm.tolist(), is_open, strict=True):
            if not may_get[arm]:
                raise InputError(f"The arm {state.arms[arm]!r} is not open to {person!r}.")


def _append(replica: Replica, clock: Clock, newcomers: Arrivals) -> None:
    if declarations := replica.state.covariate_kinds.due(newcomers.covariates, newcomers.categorical):
        replica.append(EntryKind.COVARIATE_KIND, detail=[json.dumps(declarations)])
    state = replica.state
    if state.clock.kind is None:
        replica.append(EntryKind.CLOCK, detail=[json.dumps(clock.kind)])
    treatments = {}
    if state.settings.regimes:
        # Regimes bring scikit-learn with them, which other experiments never load.
        from sojourn.experiments.regime_arms import recommendations

        treatments = recommendations(state, newcomers.covariates, newcomers.open_arms)

    fields: dict[str, Sequence[Any]] = {"person": newcomers.ids, "moment": newcomers.at.tolist()}
    if state.settings.covariates:
        fields["covariates"] = newcomers.covariates
    if any(newcomers.open_arms):
        fields["open_arms"] = newcomers.open_arms
    arms = newcomers.given_arm
    if arms is None:
        replica.unsettle()
        limits = state.completeness.for_decisions(newcomers.at)
        arms, chances = draw_arms(state, newcomers.at, limits, newcomers.open_arms, newcomers.covariates)
        fields["probabilities"] = chances.view(f"V{chances[0].nbytes}").ravel().tolist()  # each row's bytes
        fields["complete_to"] = limits.tolist()
    if treatments:
        fields["detail"] = [
            treatments[arm][row] if arm in treatments else None for row, arm in enumerate(arms.tolist())
        ]
    replica.append(EntryKind.ASSIGNMENT, arm=arms.tolist(), **fields)


def _who(ids: list[str], marked: Bools) -> str:
    return some(repr(ids[each]) for each in np.flatnonzero(marked))
