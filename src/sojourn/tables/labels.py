"""The one identity of an id or a label, whether it comes from a file, a frame, a flag or a request."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Label
from sojourn.errors import InputError

_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+)?")
_SPACE = re.compile(r"\s")
_POINT_ZERO = re.compile(r"\x00(0|-?[1-9][0-9]*)\.0+(?=\x00)")
_TRUTH = {"true": 1.0, "false": 0.0}
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?")
_DOSE = re.compile(_DECIMAL.pattern + r"(?:e[+-][0-9]{2})?")


def spelling(value: object) -> str:
    """Return the text that identifies a value, or "" for an empty one."""
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value.replace("\u200b", "").replace("\ufeff", "").strip())
        whole = _WHOLE.fullmatch(text) if text.endswith("0") else None
        return whole[1] if whole else text
    if isinstance(value, float | np.floating):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):
        return spelling(value.decode(errors="replace"))
    return "" if value is None else spelling(str(value))


def spellings(values: list[Any]) -> list[str]:
    """Return the `spelling` of many values; plain text and integers need no look at each one."""
    kinds = set(map(type, values))
    if kinds == {int}:
        return list(map(str, values))
    joined = "\0".join(["", *values, ""]) if kinds == {str} else ""
    if joined.isascii() and joined.count("\0") == len(values) + 1 and not _SPACE.search(joined):
        return _POINT_ZERO.sub("\0\\1", joined).split("\0")[1:-1] if "." in joined else values
    return list(map(spelling, values))


def label_key(value: object) -> str:
    """Return the identity of an id or a label: 17, "17" and 17.0 give "17", and "001" stays as it is."""
    key = spelling(value) if isinstance(value, str | int | float | np.generic | date | timedelta) else ""
    if not key:
        raise InputError(f"An id or a label must be a number or text that is not empty, not {value!r}.")
    return key


def as_label(value: object) -> Label:
    """Return an id or a label as a plain value; text becomes a number if that loses none of its spelling."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    key = label_key(value)
    if len(key) > 30:
        return key
    if _WHOLE.fullmatch(key):
        return int(key)
    return float(key) if _DECIMAL.fullmatch(key) and "," not in key and str(float(key)) == key else key


def label_array(keys: Sequence[str]) -> NDArray[Any]:
    """Return identities as integers if all of them are, and otherwise as text."""
    texts = np.array(keys, object)
    try:
        numbers = texts.astype(np.int64)
    except (ValueError, OverflowError):
        return texts
    return numbers if list(map(str, numbers.tolist())) == list(keys) else texts


def folded(text: str) -> str:
    """Return text without the differences of letter case, letter width, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().removesuffix(".")


def _loosely(key: str) -> str | float:
    text = folded(key)
    if _DOSE.fullmatch(text) and len(text) < 16:  # 0.5, 0.50, 0,5 and 5E-01 are one dose
        return float(text.replace(",", "."))
    return _TRUTH.get(text, text)


def find_labels(keys: Sequence[str], known: Sequence[Label]) -> list[int]:
    """Return the position of each identity among known labels, or -1."""
    exact = {spelling(label): position for position, label in enumerate(known)}
    if all(key in exact for key in keys):
        return [exact[key] for key in keys]
    loose: dict[str | float, int] = {}
    for key, position in exact.items():
        loose[_loosely(key)] = -1 if _loosely(key) in loose else position
    return [exact[key] if key in exact else loose.get(_loosely(key), -1) for key in keys]


def find_label(value: object, known: Sequence[Label]) -> int:
    """Return a label's position among known ones, or -1. Case counts only where it tells two apart."""
    return find_labels([label_key(value)], known)[0]


def natural_order(label: Label) -> tuple[Any, ...]:
    """Return a sort key that puts numbers first and "arm 2" before "Arm 10"."""
    key = spelling(label)
    number = _loosely(key) if isinstance(label, str) else float(label)
    if isinstance(number, float) and isfinite(number):
        return (0, number, key)
    return (1, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), folded(key)), key)


def several(values: object) -> tuple[Any, ...]:
    """Return an argument that may be None, one value or a collection as a tuple."""
    if values is None:
        return ()
    return tuple(values) if np.iterable(values) and not isinstance(values, str | bytes) else (values,)


def arm_in_words(arm: Label) -> str:
    """Name an arm in a sentence, where a bare number would read as a dose."""
    return arm if isinstance(arm, str) else f"arm {arm}"
