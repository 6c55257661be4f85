"""Reading people's strata and clusters, from calls and from tables."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from sojourn.errors import InputError, some
from sojourn.experiments.inputs.names import person_key, read_ids, require_storable
from sojourn.experiments.log.memberships import Membership, however_typed
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.results import WHO, ConflictError
from sojourn.experiments.settings import Settings
from sojourn.tables import numerals
from sojourn.tables.labels import label_key
from sojourn.tables.reader import Sheet

#: Taken for a cluster's name, these would give all such strangers one arm.
_NO_CLUSTER = numerals.UNKNOWN | {"", "none"}
_OWN_CLUSTER = "Give somebody alone one of their own."


def membership_of(settings: Settings, given: object) -> Membership:
    """Read one person's strata and cluster from among their covariates."""
    names = settings.grouping
    if not names:
        return Membership()
    if not isinstance(given, Mapping) or any(name not in given for name in names):
        raise InputError(f"Give each person's {some(names, 12)} in covariates, by name.")
    strata = [_text(given[name]) for name in settings.strata]
    require_storable(strata, "A stratum")
    if settings.clustered_by is None:
        return Membership(tuple(strata))
    if _text(given[settings.clustered_by]).lower() in _NO_CLUSTER:
        raise InputError(f"Everybody needs a {settings.clustered_by}. {_OWN_CLUSTER}")
    return Membership(tuple(strata), person_key(given[settings.clustered_by]))


def memberships_in(settings: Settings, sheet: Sheet, is_new: list[bool]) -> list[Membership]:
    """Read a column for each stratifying factor, and one for the cluster, of those who have no arm yet."""
    memberships, new_rows = [Membership()] * len(is_new), np.flatnonzero(is_new)
    columns = [sheet[name][new_rows] for name in settings.grouping]
    if not columns or not len(new_rows):
        return memberships
    factors = []
    for column in columns[: len(settings.strata)]:
        codes, keys, _ = column.distinct
        texts = list(map(_text, keys))
        require_storable(texts, "A stratum")
        factors.append([texts[code] for code in codes])
    if settings.clustered_by is not None:
        nameless = numerals.missing(columns[-1].distinct[1], _NO_CLUSTER)
        columns[-1].refuse_values(nameless, "names no cluster", _OWN_CLUSTER)
    clusters = [None] * len(new_rows) if settings.clustered_by is None else read_ids(columns[-1])
    for row, cluster, *strata in zip(new_rows.tolist(), clusters, *factors, strict=True):
        memberships[row] = Membership(tuple(strata), cluster)
    return memberships


def require_same_person(state: ExperimentState, person: str, given: object) -> None:
    """Refuse an enrolled id that comes with another stratum or cluster among its covariates."""
    if isinstance(given, Mapping):
        for name in state.settings.grouping:
            _require_as_enrolled(state, name, [(person, _text(given.get(name)))])


def require_same_people(state: ExperimentState, ids: list[str], sheet: Sheet) -> None:
    """Refuse a table's enrolled ids that come with another stratum or cluster."""
    for name in state.settings.grouping:
        codes, keys, _ = sheet[name].distinct
        texts = list(map(_text, keys))
        listed = zip(ids, codes.tolist(), state.people.rows_of(ids), strict=True)
        _require_as_enrolled(
            state, name, ((each, texts[code]) for each, code, row in listed if row is not None)
        )


def _require_as_enrolled(state: ExperimentState, name: str, listed: Iterable[tuple[str, str]]) -> None:
    """Sites often number their patients alike, and the second patient would never be enrolled."""
    place, others = state.settings.grouping.index(name), []
    for person, text in listed:
        (row,) = state.rows_of([person])
        enrolled = state.memberships.value(row, place)
        if text and enrolled and text != enrolled and however_typed(text) != however_typed(enrolled):
            others.append(person)
    if others:
        raise ConflictError.about(
            others,
            f"Another {name} is recorded for {WHO}. If this is somebody else, give them an id of their own; "
            f"if not, give the {name} as it was at entry, or leave it empty.",
        )


def _text(value: object) -> str:
    """Return a value's identity, or "" for every way of writing that it is missing."""
    if np.ndim(value) == 0 and (pd.isna(value) or not str(value).strip()):  # type: ignore[arg-type]
        return ""
    key = label_key(value)
    return "" if numerals.missing([key], numerals.MISSING)[0] else key
