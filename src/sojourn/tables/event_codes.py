"""What the codes of an event column mean. Nothing is guessed from their values or the column's name."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from sojourn.aliases import Bools, Ints
from sojourn.errors import InputError, some
from sojourn.tables import numerals
from sojourn.tables.labels import find_labels, folded, label_key, natural_order, several

# True and false match 1 and 0, as they do among all labels.
_YES, _NO = ("1", "yes", "y", "t"), ("0", "no", "n", "f")


def _among(codes: Sequence[str], named: Sequence[str]) -> Bools:
    found: Bools = np.greater_equal(find_labels(codes, named), 0)
    return found


def is_event(codes: Sequence[str], event_value: Sequence[str]) -> Bools:
    """Mark the codes that mean the event."""
    return _among(codes, event_value or _YES)


def event_meanings(codes: list[str], event_value: object, no_event_values: object) -> tuple[Ints, Bools, str]:
    """Return each code's meaning (1, 0, or -1 if it has none), which codes are unknown, and their remedy."""
    yes, no = ([label_key(value) for value in several(given)] for given in (event_value, no_event_values))
    if yes and no and (both := list(compress(yes, _among(yes, no)))):
        raise InputError(f"{some(both)} is in both event_value and no_event_values. Keep it in one.")
    none = _among(codes, no or (() if yes else _NO))
    event = is_event(codes, yes) & ~none
    unknown = ~(event | none | numerals.missing(codes, numerals.MISSING))
    if yes and not no:
        others = list(compress(codes, unknown))
        # A lone other code means no event, unless the event's code is absent and so may be mistyped.
        if len(set(map(folded, others))) == 1 and (event.any() or _among(others, _NO).all()):
            none, unknown = unknown, none
    meaning = np.where(event | none, event, -1).astype(np.int8)
    if not unknown.any():
        return meaning, unknown, ""
    remedy = "Say with event_value which code marks the event."
    if yes:
        remedy = (
            "List the codes that mean no event in no_event_values and the rest in event_value; "
            "a competing event is never censored unasked."
        )
    present = sorted([code for code in codes[:100] if code], key=natural_order)
    return meaning, unknown, f"Its codes are {some(present, 8)}. {remedy}"
