"""Reading people's strata and clusters, from calls and from tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sojourn.errors import InputError, some
from sojourn.experiments.inputs.names import person_key, read_ids, require_storable
from sojourn.experiments.log.memberships import Membership
from sojourn.experiments.settings import Settings
from sojourn.tables import numerals
from sojourn.tables.labels import label_key
from sojourn.tables.reader import Sheet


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
    if not _text(given[settings.clustered_by]):
        raise InputError(f"Everybody needs a {settings.clustered_by}. Give somebody alone one of their own.")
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
    clusters = [None] * len(new_rows) if settings.clustered_by is None else read_ids(columns[-1])
    for row, cluster, *strata in zip(new_rows.tolist(), clusters, *factors, strict=True):
        memberships[row] = Membership(tuple(strata), cluster)
    return memberships


def _text(value: object) -> str:
    """Return a value's identity, or "" for every way of writing that it is missing."""
    if np.ndim(value) == 0 and (pd.isna(value) or not str(value).strip()):  # type: ignore[arg-type]
        return ""
    key = label_key(value)
    return "" if numerals.missing([key], numerals.MISSING)[0] else key
