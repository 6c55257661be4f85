"""Giving people arms, and withdrawing an assignment that was a mistake."""

import json
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.randomiser import Draw, NoRoomError
from sojourn.errors import some, warn
from sojourn.experiments.changes.restrictions import require_restrictions
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.arrivals import Arrivals
from sojourn.experiments.log.memberships import Detail
from sojourn.experiments.log.randomisation import draw_arms, draw_restricted
from sojourn.experiments.log.registers import STORED_FLOAT
from sojourn.experiments.log.replica import Replica
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import WHO, ConflictError, RowError
from sojourn.storage.database.schema import EntryKind


def enrol(replica: Replica, clock: Clock, arrivals: Arrivals, correction: bool) -> tuple[Ints, Bools]:
    """Assign everybody who has no arm yet, in order of entry.

    Returns each arrival's place in the state, and whether this call gave it.
    """
    ids, first = arrivals.ids, len(replica.state.people)
    order = newcomers(replica.state, clock, arrivals, correction)
    if len(order):
        _append(replica, clock, arrivals.take(order))
    rows, new = np.empty(len(ids), np.int64), np.zeros(len(ids), bool)
    rows[order], new[order] = np.arange(first, first + len(order)), True
    repeats = np.flatnonzero(~new).tolist()
    rows[repeats] = replica.state.rows_of([ids[each] for each in repeats])
    return rows, new


def newcomers(state: ExperimentState, clock: Clock, arrivals: Arrivals, correction: bool) -> Ints:
    """Return the earliest row of each person who has no arm, in order of entry, or refuse the arrivals."""
    order = _newcomers_in_order(state, arrivals)
    if len(order):
        new = arrivals.take(order)
        _require_room(state, clock, new, correction)
        if state.settings.is_restricted:
            require_restrictions(state, new)
    if len(order) < len(arrivals.ids):
        _require_repeats_agree(state, arrivals, order)
    return order


def rehearse(state: ExperimentState, clock: Clock, arrivals: Arrivals, correction: bool) -> Bools:
    """Make every check of `enrol` but draw no arm, which nobody may foresee. Mark the newcomers."""
    order = newcomers(state, clock, arrivals, correction)
    if len(order):
        new = arrivals.take(order)
        state.covariate_kinds.due(new.covariates, new.categorical)
        _treatments(state, new)
    return np.isin(np.arange(len(arrivals.ids)), order)


def state_randomised(replica: Replica, rows: Ints) -> None:
    """Record that these people's arms, where they were chosen elsewhere, were chosen at random."""
    state = replica.state
    is_due = (state.probabilities.lengths(len(state.people)) == 0) & ~state.stated_randomised()
    if people := state.people.take(pd.unique(rows[is_due[rows]])):
        replica.append(EntryKind.RANDOMISED, person=people)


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
    rows = state.people.rows_of(ids)
    if len(set(ids)) == len(ids) == rows.count(None):
        return order
    earliest = {ids[each]: each for each in reversed(order.tolist()) if rows[each] is None}
    return order[np.isin(order, list(earliest.values()))]


def _require_repeats_agree(state: ExperimentState, arrivals: Arrivals, order: Ints) -> None:
    ids, given = arrivals.ids, arrivals.given_arm
    first_row = {ids[each]: each for each in order.tolist()}
    if given is not None:
        arms = [
            given[first_row[each]] if row is None else state.live.arms[row]
            for each, row in zip(ids, state.people.rows_of(ids), strict=True)
        ]
        if (differ := given != arms).any():
            raise ConflictError.about(
                _marked(ids, differ),
                f"Another arm is recorded for {WHO}. If that was a mistake, withdraw it first.",
            )
    # A person's second row may rule out what the first allowed.
    for what, values in (("open arms", arrivals.open_arms), ("strata or clusters", arrivals.memberships)):
        listed = zip(ids, values, strict=True)
        if twice := [
            each for each, value in listed if each in first_row and value != values[first_row[each]]
        ]:
            raise RowError.about(twice, f"{WHO} is listed twice, with different {what}. Keep one row.")


def _require_room(state: ExperimentState, clock: Clock, new: Arrivals, correction: bool) -> None:
    people, at = new.ids, new.at
    if state.enrolment != "running":
        remedy = "Resume it first." if state.enrolment == "paused" else "Nobody new can be assigned."
        raise ConflictError(f"The experiment is {state.enrolment}. {remedy}")
    if not correction and not state.withdrawn_at.keys().isdisjoint(people):
        raise ConflictError.about(
            filter(state.is_withdrawn, people),
            f"The assignment of {WHO} was withdrawn. Leave them out or, to enrol them afresh, assign "
            "them alone as a correction.",
        )
    if at[-1] > (furthest := clock.furthest()):
        raise RowError.about(_marked(people, at > furthest), str(clock.future_error(f"The entry of {WHO}")))
    if at[0] < state.latest:
        raise ConflictError.about(
            _marked(people, at < state.latest),
            f"The entry of {WHO} is dated before the latest assignment, that of "
            f"{state.people[len(state.people) - 1]!r} at {clock.show(state.latest)}. Date an assignment "
            "when it is made; if that one is misdated, withdraw it.",
        )
    is_open = state.listed_arms(new.open_arms) & state.steering[-1].active
    if any(new.open_arms) and not is_open.any(axis=1).all():
        stranded = _marked(people, np.asarray(~is_open.any(axis=1)))
        raise RowError.about(stranded, f"No arm is open to {WHO}. List an arm that has not been retired.")
    if new.given_arm is not None and (closed := ~is_open[np.arange(len(people)), new.given_arm]).any():
        arm = new.given_arm[closed.argmax()]
        barred = _marked(people, closed & (new.given_arm == arm))
        raise RowError.about(barred, f"The arm {state.arms[arm]!r} is not open to {WHO}.")


def _treatments(state: ExperimentState, new: Arrivals) -> dict[int, list[str]]:
    if not state.settings.regimes:
        return {}
    # Regimes bring scikit-learn with them, which other experiments never load.
    from sojourn.experiments.regime_arms import recommendations

    return recommendations(state, new.covariates, new.open_arms)


def _append(replica: Replica, clock: Clock, new: Arrivals) -> None:
    if declarations := replica.state.covariate_kinds.due(new.covariates, new.categorical):
        replica.append(EntryKind.COVARIATE_KIND, detail=[json.dumps(declarations)])
    state, settings = replica.state, replica.state.settings
    if state.clock.kind is None:
        replica.append(EntryKind.CLOCK, detail=[json.dumps(clock.kind)])
    treatments = _treatments(state, new)

    fields: dict[str, Sequence[Any]] = {"person": new.ids, "moment": new.at.tolist()}
    if settings.covariates:
        fields["covariates"] = new.covariates
    if any(new.open_arms):
        fields["open_arms"] = new.open_arms
    details = list(map(Detail, new.memberships)) if settings.is_restricted else []
    if new.given_arm is not None:
        fields["arm"] = new.given_arm.tolist()
    else:
        replica.unsettle()
        limits = state.complete_to(new.at)
        fields["complete_to"] = limits.tolist()
        if settings.draws_restricted:
            draws = _restricted_draws(state, new, limits)
            details = [
                Detail(each, draw.target, draw.full)
                for each, draw in zip(new.memberships, draws, strict=True)
            ]
            fields["arm"] = [draw.arm for draw in draws]
            fields["probabilities"] = [
                draw.probabilities and np.array(draw.probabilities, STORED_FLOAT).tobytes() for draw in draws
            ]
        else:
            arms, chances = draw_arms(state, new.at, limits, new.open_arms, new.covariates)
            fields["arm"] = arms.tolist()
            fields["probabilities"] = (
                chances.view(f"V{chances[0].nbytes}").ravel().tolist()
            )  # each row's bytes
    if treatments:
        fields["detail"] = [
            treatments[arm][row] if arm in treatments else None for row, arm in enumerate(fields["arm"])
        ]
    if details:
        given = zip(details, fields.get("detail", [None] * len(details)), strict=True)
        fields["detail"] = [
            (each._replace(treatment=text) if text else each).to_json() for each, text in given
        ]
    replica.append(EntryKind.ASSIGNMENT, **fields)


def _restricted_draws(state: ExperimentState, new: Arrivals, limits: Floats) -> list[Draw]:
    try:
        return draw_restricted(state, new.at, limits, new.open_arms, new.memberships)
    except NoRoomError as error:
        raise ConflictError.about(
            (new.ids[place] for place in error.places),
            f"Every arm that is open to {WHO} has reached its capacity in this period. "
            "Assign them in the next.",
        ) from None


def _marked(ids: list[str], marks: Bools) -> list[str]:
    return [ids[each] for each in np.flatnonzero(marks)]


def _who(ids: list[str], marked: Bools) -> str:
    return some(map(repr, _marked(ids, marked)))
