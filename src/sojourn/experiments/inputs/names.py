"""Ids and other names, as both databases can store them."""

import re
from collections.abc import Mapping, Sequence

from sojourn.errors import InputError, some
from sojourn.tables.columns import Column
from sojourn.tables.labels import label_key

LONGEST_NAME = 200
_UNSTORABLE = re.compile("[\x00-\x1f\ud800-\udfff]")


def require_storable(names: Sequence[str], what: str) -> None:
    """Refuse names that are very long or hold control characters."""
    joined = "".join(names)
    if max(map(len, names), default=0) > LONGEST_NAME or (
        not joined.isprintable() and _UNSTORABLE.search(joined)
    ):
        bad = next(name for name in names if len(name) > LONGEST_NAME or _UNSTORABLE.search(name))
        raise InputError(
            f"{what} may have at most {LONGEST_NAME} characters and no control characters, "
            f"unlike {bad[:60]!r}."
        )


def person_key(value: object) -> str:
    """Return the identity of an id."""
    key = label_key(value)
    if isinstance(value, float) and abs(value) > 2**53:
        raise InputError(f"The id {value!r} is too long to be exact as a number. Give it as text.")
    if len(key) > LONGEST_NAME or not key.isprintable():
        require_storable([key], "An id")
    return key


def read_ids(column: Column) -> list[str]:
    """Return the identity of each id in a column."""
    codes, distinct = column.ids()
    ids: list[str] = distinct[codes].tolist()
    if distinct.dtype.kind != "O":
        return list(map(str, ids))
    require_storable(ids, "An id")
    return ids


def without_zeros(digits: str) -> str:
    """Return an id of digits as a spreadsheet leaves it."""
    return digits.lstrip("0") or "0"


def require_keys(given: Mapping[str, object], known: Sequence[str]) -> None:
    """Refuse a misspelt field of a request."""
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{some(map(repr, unknown))} is not one of {', '.join(known)}.")
