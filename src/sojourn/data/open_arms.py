"""Reading which arms each patient may be given."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sojourn.aliases import Bools, Label
from sojourn.errors import some
from sojourn.tables.columns import Column
from sojourn.tables.labels import find_labels, spelling
from sojourn.tables.numerals import MISSING

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def read_open_arms(column: Column, arms: Sequence[Label], every_arm: Sequence[Label]) -> Bools:
    """Return a matrix of shape (n_rows, n_arms) from cells such as "A|B". An empty cell opens every arm.

    A cell may also name arms of other stages, which are in `every_arm`.
    """
    if column.cells.dtype.kind == "O" and not set(map(type, column.cells)).isdisjoint(_LISTS):
        joined = [
            "|".join(map(spelling, cell)) + "|" if isinstance(cell, _LISTS) else cell for cell in column.cells
        ]
        column = replace(column, cells=np.array(joined, object))
    codes, keys, _ = column.distinct
    known = [*arms, *(arm for arm in dict.fromkeys(every_arm) if find_labels([spelling(arm)], arms) == [-1])]
    is_open, unknown = np.zeros((len(keys), len(known)), bool), np.zeros(len(keys), bool)
    for code, key in enumerate(keys):
        found = _named_arms(key, known)
        if found is not None:
            is_open[code, found] = True
        elif key.lower() in MISSING:
            is_open[code] = True
        else:
            unknown[code] = True
    remedy = f"List one or more of {some(arms, 12)}, with | between them."
    column.refuse_values(unknown, "names arms that nobody was given", remedy)
    open_arms = is_open[:, : len(arms)][codes]
    column.refuse(open_arms.sum(axis=1) == 0, "leaves no arm of the stage open", remedy)
    return open_arms


def _named_arms(cell: str, arms: Sequence[Label]) -> list[int] | None:
    """Split a cell in the first way that yields only arms: a name may itself hold a comma or a space."""
    separators = [r"\Z", r"\|", ";", ",", r"[\s|;,/\[\]'\"]+"]
    # Where every arm is a whole number, 1,0 lists two of them and is no decimal.
    if all(isinstance(arm, int) for arm in arms):
        separators.insert(0, ",")
    for separator in separators:
        found = find_labels([key for part in re.split(separator, cell) if (key := spelling(part))], arms)
        if -1 not in found and (found or cell in ("|", "[]")):
            return found
    return None
