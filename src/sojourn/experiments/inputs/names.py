"""Ids and other names, as both databases can store them."""

import re
from collections.abc import Sequence

from sojourn.errors import InputError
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
