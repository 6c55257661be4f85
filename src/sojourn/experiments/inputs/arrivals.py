"""People who ask for an arm, with their covariates and open arms as the JSON that the log stores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.data.covariates import RunningCovariate
from sojourn.data.open_arms import read_open_arms
from sojourn.errors import InputError, some
from sojourn.experiments.clock import Clock
from sojourn.experiments.inputs.groups import (
    membership_of,
    memberships_in,
    require_same_people,
    require_same_person,
)
from sojourn.experiments.inputs.names import (
    person_key,
    read_ids,
    require_keys,
    require_storable,
)
from sojourn.experiments.log.covariate_kinds import REMEDY, encoded
from sojourn.experiments.log.memberships import Membership
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import WHO, ConflictError, RowError
from sojourn.tables.columns import Column
from sojourn.tables.labels import several
from sojourn.tables.reader import Sheet


@dataclass(frozen=True)
class Arrivals:
    """People who ask for an arm, in the order given. An id may repeat, or have an arm already."""

    ids: list[str]
    at: Floats
    open_arms: list[str | None]
    covariates: list[str | None]
    memberships: list[Membership]
    given_arm: Ints | None = None
    #: The covariates whose kind is still open, and whose column has a categorical type.
    categorical: Sequence[str] = ()

    def take(self, rows: Ints) -> "Arrivals":
        """Return some of them, in the order given."""
        places = rows.tolist()
        if places == list(range(len(self.ids))):
            return self
        return Arrivals(
            [self.ids[place] for place in places],
            self.at[rows],
            [self.open_arms[place] for place in places],
            [self.covariates[place] for place in places],
            [self.memberships[place] for place in places],
            None if self.given_arm is None else self.given_arm[rows],
            self.categorical,
        )


def arrivals_of(
    state: ExperimentState, clock: Clock, people: Iterable[tuple[int, Mapping[str, Any]]], *, exact_ids: bool
) -> Arrivals:
    """Read people given as the arguments of `Experiment.assign`, each with its place in the list."""
    ids, moments, memberships = [], [], []
    offers: list[str | None] = []
    covariates: list[str | None] = []
    known = state.covariate_kinds.known()
    for place, person in people:
        try:
            require_keys(person, ("id", "at", "open_arms", "covariates"))
            ids.append(person_key(person.get("id")))
            if (row := state.people.row_of(ids[-1])) is not None:
                require_same_person(state, ids[-1], person.get("covariates"))
                moments.append(float(state.live.entries[row]))
                offers.append(None)
                covariates.append(None)
                memberships.append(Membership())
                continue
            at, arms = person.get("at"), person.get("open_arms")
            moments.append(clock.now(state.latest) if at is None else clock.read(at))
            offers.append(None if arms is None else _offer(state, map(state.arm_code, several(arms))))
            memberships.append(membership_of(state.settings, person.get("covariates")))
            values = _covariates_of(known, person.get("covariates"), state.settings.grouping)
            known = list(map(RunningCovariate.after, known, values))
            covariates.append(encoded(values) if known else None)
        except ConflictError as error:
            raise ConflictError(str(error), places=[place]) from None
        except InputError as error:
            raise RowError(str(error), places=[place]) from None
    if not exact_ids:
        _refuse_lost_zeros(state, ids, memberships)
        _refuse_other_case(state, ids, memberships)
    return Arrivals(ids, np.array(moments, float), offers, covariates, memberships)


def arrivals_in(
    state: ExperimentState,
    clock: Clock,
    sheet: Sheet,
    *,
    id: str,
    at: object,
    open_arms: str | None,
    given_arm: str | None,
    exact_ids: bool,
) -> Arrivals:
    """Read a table of people, given the arguments of `Experiment.assign_batch`."""
    if open_arms is None and "open_arms" in sheet:
        open_arms = "open_arms"
    if _names_column(sheet, at):
        moments = clock.read_column(sheet[at])
        sheet[at].refuse(np.isnan(moments), "has no moment of entry", "Fill in these cells.")
    else:
        moments = np.full(len(sheet), clock.now(state.latest) if at == "now" else clock.read(at))
    ids = read_ids(sheet[id])
    is_new = [row is None for row in state.people.rows_of(ids)]
    require_same_people(state, ids, sheet)
    memberships = memberships_in(state.settings, sheet, is_new)
    if not exact_ids:
        _refuse_lost_zeros(state, ids, memberships)
        _refuse_other_case(state, ids, memberships)
    known = state.covariate_kinds.known()
    categorical = [each.name for each in known if each.numeric is None and sheet[each.name].categories]
    known = [replace(each, numeric=False) if each.name in categorical else each for each in known]
    offers: list[str | None] = [None] * len(ids)
    if open_arms is not None and ids:
        offers = _open_arms_in(state, sheet[open_arms])
    covariates: list[str | None] = [None] * len(ids)
    if known:
        covariates = _covariates_in(known, sheet, is_new)
    given = None if given_arm is None else sheet[given_arm].codes(state.arms, required=True)
    return Arrivals(ids, moments, offers, covariates, memberships, given, categorical)


def _names_column(sheet: Sheet, at: object) -> bool:
    """Tell a column's name, even a misspelt one, from a moment for everybody."""
    return isinstance(at, str) and (at in sheet or not (at == "now" or any(map(str.isdigit, at))))


def _refuse_lost_zeros(state: ExperimentState, ids: list[str], memberships: list[Membership]) -> None:
    """Refuse a new id or cluster that is an enrolled one but for leading zeros, unless the batch has both."""
    remedy = (
        "is enrolled, and a spreadsheet drops leading zeros. Write the ids as they were "
        "enrolled; if these are "
        "different, set exact_ids."
    )
    if twins := state.people.twins(ids):
        person, twin = next(iter(twins.items()))
        reason = f"The id {WHO} is new, but one much like it {remedy}"
        raise RowError(f"The id {person!r} is new, but {twin!r} {remedy}", reason, list(twins))
    if state.settings.clustered_by is None:
        return
    clusters = [membership.cluster or "-" for membership in memberships]
    if twins := state.memberships.clusters.twins(clusters):
        members = [person for person, cluster in zip(ids, clusters, strict=True) if cluster in twins]
        raise RowError.about(
            members, f"The {state.settings.clustered_by} of {WHO} is new, but one much like it {remedy}"
        )


def _refuse_other_case(state: ExperimentState, ids: list[str], memberships: list[Membership]) -> None:
    """Refuse a new cluster that is another but for letter case."""
    if (name := state.settings.clustered_by) is None:
        return
    clusters = [membership.cluster or "-" for membership in memberships]
    if twins := state.memberships.clusters.case_twins(clusters):
        members = [person for person, cluster in zip(ids, clusters, strict=True) if cluster in twins]
        cluster, twin = next(iter(twins.items()))
        opening = f"The {name} of {WHO} differs from another only by letter case"
        remedy = ". Write them alike; if they are different, set exact_ids."
        error = RowError.about(members, f"{opening} ({cluster!r} and {twin!r}){remedy}")
        error.reason = opening + remedy
        raise error


def _open_arms_in(state: ExperimentState, column: Column) -> list[str | None]:
    patterns, which = np.unique(read_open_arms(column, state.arms, ()), axis=0, return_inverse=True)
    offers = [_offer(state, np.flatnonzero(pattern).tolist()) for pattern in patterns]
    return [offers[each] for each in which.tolist()]


def _offer(state: ExperimentState, codes: Iterable[int]) -> str | None:
    """Code one person's open arms; None stands for all."""
    distinct = sorted(set(codes))
    if len(distinct) == len(state.arms):
        return None
    state.settings.policy.check_closed_arms()
    return encoded(distinct)


def _covariates_of(
    known: list[RunningCovariate], given: object, grouping: Sequence[str]
) -> list[float | str | None]:
    """Read one person's covariates, of which those left out are missing."""
    if given is None and not known:
        return []
    names = list(dict.fromkeys([*(covariate.name for covariate in known), *grouping]))
    remedy = f"This experiment has {some(names, 12) or 'none'}."
    if not isinstance(given, Mapping):
        raise InputError(f"covariates must give a value, or None, by name. {remedy}")
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"There is no covariate {some(map(repr, unknown))}. {remedy}")
    with _naming_the_remedy():
        values = [covariate.read(given.get(covariate.name)) for covariate in known]
    return _storable(values)


def _covariates_in(known: list[RunningCovariate], sheet: Sheet, is_new: list[bool]) -> list[str | None]:
    """Read a column for each covariate. As in a single call, those of people with an arm are not read."""
    columns, new_rows = [sheet[covariate.name] for covariate in known], np.flatnonzero(is_new)
    covariates = np.full(len(is_new), None)
    if len(new_rows):
        with _naming_the_remedy():
            values = [each.read_column(column[new_rows]) for each, column in zip(known, columns, strict=True)]
        covariates[new_rows] = list(map(encoded, zip(*map(_storable, values), strict=True)))
    return list(covariates)


@contextmanager
def _naming_the_remedy() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{error} {REMEDY}",)
        raise


def _storable(values: list[float | str | None]) -> list[float | str | None]:
    require_storable([value for value in set(values) if isinstance(value, str)], "A category")
    return values
