"""Coding ids, and finding those that a spreadsheet has spoilt."""

import re
from itertools import compress
from string import ascii_letters
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Bools, Ints
from sojourn.tables.labels import is_total

#: What a spreadsheet makes of a long id, such as 1.23457E+17.
_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
#: A spreadsheet keeps this many digits of a number, and writes zeros for the rest.
SPREADSHEET_DIGITS = 15
_BESIDE_DIGITS = f"{ascii_letters}-_/:".encode()


def code_integers(cells: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Return each row's code, and the distinct ids in order of first appearance."""
    cells = cells.astype(np.int64) if cells.itemsize == 1 else cells
    if (cells[1:] < cells[:-1]).any():
        return pd.factorize(cells)
    is_new = np.ones(len(cells), bool)
    is_new[1:] = cells[1:] != cells[:-1]
    return np.arange(len(cells)) if is_new.all() else np.cumsum(is_new) - 1, cells[is_new]


def are_plain(values: NDArray[Any]) -> bool:
    """Say whether all are texts such as S01-017, which need no look at each one.

    With a digit, and with no space, point or plus, none can be missing, a total or another's spelling.
    """
    try:
        whole = "\n".join([*values.tolist(), ""]).encode()
    except (TypeError, UnicodeError):
        return False
    digits = whole.translate(None, _BESIDE_DIGITS)
    if digits.translate(None, b"0123456789") != b"\n" * len(values):
        return False
    n_digits = _line_lengths(digits)
    is_long = n_digits > SPREADSHEET_DIGITS
    return bool(n_digits.all() and not (is_long.any() and (n_digits == _line_lengths(whole))[is_long].any()))


def _line_lengths(text: bytes) -> Ints:
    return np.diff(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")), prepend=-1) - 1


def rounded(keys: list[str], values: list[Any], typed: bool) -> Bools:
    """Mark the ids that have lost their last digits, given their spellings and their cells."""
    lost = np.zeros(len(keys), bool)
    if "+" in "".join(keys):
        lost |= [bool(_SCIENTIFIC.fullmatch(key)) for key in keys]
    if max(map(len, keys), default=0) > SPREADSHEET_DIGITS:
        long = np.array([len(key) > SPREADSHEET_DIGITS and key.isdigit() for key in keys])
        tails = "".join(key.lstrip("0")[SPREADSHEET_DIGITS:] for key in compress(keys, long))
        zero_filled = len(tails) > 2 and not tails.strip("0") and not typed
        lost |= long & [zero_filled or isinstance(value, float) for value in values]
    return lost


def totals_among(keys: list[str]) -> list[str]:
    """Return the headings of totals, if most ids are numbered."""
    words = re.findall(r"(?m)^[^0-9\n]+$", "\n".join(keys))
    return list(filter(is_total, words)) if 2 * len(words) < len(keys) else []
