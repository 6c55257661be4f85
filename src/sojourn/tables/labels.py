"""The one identity of an id or a label, whether it comes from a file, a frame, a flag or a request."""

import operator
import re
import unicodedata
from collections.abc import Mapping, Sequence, Set
from datetime import date, timedelta
from functools import lru_cache
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Bools, Label
from sojourn.errors import InputError, some

_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+)?")
_SPACE = re.compile(r"\s")
_POINT_ZERO = re.compile(r"\x00(0|-?[1-9][0-9]*)\.0+(?=\x00)")
_TRUTH = {"true": 1.0, "false": 0.0}
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?")
#: Not 1,000, which may be a thousand.
_DOSE = re.compile(r"(?!.*,000$)[+-]?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?|\.[0-9]+)(?:e[+-][0-9]{1,2})?")
_AMOUNT = re.compile(r"((?:0|[1-9][0-9]*)(?:[.,][0-9]{1,2})?) ?([^\W\d][^\d]*|%)")
#: How the last row of a table is headed, in the languages of common spreadsheets.
_TOTAL = re.compile(
    r"(?:grand |sub)?(?:totals?|totale|totaal|totalt|totais|sum|summe|summa|somme|somma|soma|suma|som|mean"
    r"|average|count|(?:ins)?gesamt\w*|ergebnis|mittelwert|durchschnitt|anzahl|moyenne|promedio|eindtotaal"
    r"|i alt|yhteensä|razem|ogółem|celkem|spolu|összesen|ukupno|toplam|jumlah|итого?|всего|всього|разом"
    r"|σύνολο|合計|合计|总计|總計|총계|합계|المجموع)"
    r"(?: (?:général|general|geral|generale|complessivo))?[ :]*(?:\(.*\))?"
)


class CodedLabel(str):
    """A value label of a SAS, Stata or SPSS file. It is its text, and `find_label` knows its `code` too."""

    code: Label

    def __new__(cls, text: str, code: Label) -> Self:
        """Attach the code to the text."""
        label = super().__new__(cls, text)
        label.code = code
        return label

    def __reduce__(self) -> tuple[type, tuple[str, Label]]:
        return type(self), (str(self), self.code)


class LabelOrCode(CodedLabel):
    """A value label for users' own comparisons, in which it also stands for its code.

    It must stay among the labels of its own column, since another column's 1 is not this one's.
    """

    def _sides(self, other: object) -> tuple[Any, Any]:
        """Return what decides an order: the codes, except beside plain text."""
        if isinstance(other, CodedLabel):
            return self.code, other.code
        return str(self) if isinstance(other, str) else self.code, other

    def __eq__(self, other: object) -> bool:
        if isinstance(other, CodedLabel):
            return str(self) == str(other)
        return isinstance(other, str | Real | np.bool_) and other in (str(self), self.code)

    def __bool__(self) -> bool:
        return bool(self.code)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: Any) -> bool:
        return bool(operator.lt(*self._sides(other)))

    def __le__(self, other: Any) -> bool:
        return bool(operator.le(*self._sides(other)))

    def __gt__(self, other: Any) -> bool:
        return bool(operator.gt(*self._sides(other)))

    def __ge__(self, other: Any) -> bool:
        return bool(operator.ge(*self._sides(other)))

    __hash__ = str.__hash__


def codes_of(labels: Sequence[Label]) -> tuple[Label, ...]:
    """Return the code of each label, or nothing if none has one. A plain label is its own code."""
    coded = any(isinstance(label, CodedLabel) for label in labels)
    return tuple(getattr(label, "code", label) for label in labels) if coded else ()


def with_codes(labels: Sequence[Label], codes: Sequence[Label]) -> tuple[Label, ...]:
    """Undo the loss of `codes_of` these labels, which a saved regime holds as plain text."""
    return tuple(
        label if spelling(label) == spelling(code) else CodedLabel(str(label), code)
        for label, code in zip(labels, codes, strict=True)
    )


def comparable(labels: Sequence[Label]) -> list[Label]:
    """Return a column's labels, with each value label as a `LabelOrCode`."""
    return [LabelOrCode(label, label.code) if isinstance(label, CodedLabel) else label for label in labels]


def is_total(text: str) -> bool:
    """Say whether text is a word that heads a row of totals."""
    return bool(_TOTAL.fullmatch(folded(text)))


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


@lru_cache(4096)
def name_key(name: str) -> str:
    """Return a column's name without the differences of case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", spelling(name)).strip().casefold()


def positions_named(names: Sequence[str], keys: Set[str]) -> list[int]:
    """Return the positions of the names that have one of these `name_key`s, or of all if there is none."""
    return [position for position, name in enumerate(names) if not keys or name_key(name) in keys]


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


def label_array(keys: Sequence[str] | NDArray[Any]) -> NDArray[Any]:
    """Return identities as integers if all of them are, and otherwise as text."""
    texts = np.asarray(keys, object)
    if len(texts) and not _WHOLE.fullmatch(texts[0]):
        return texts
    try:
        numbers = texts.astype(np.int64)
    except (ValueError, OverflowError):
        return texts
    return numbers if list(map(str, numbers.tolist())) == list(keys) else texts


def folded(text: str) -> str:
    """Return text without the differences of letter case, letter width, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().removesuffix(".")


def loosely(key: str) -> str | float:
    """Return what is left of a label without the differences that people do not mean."""
    text = folded(key)
    if _DOSE.fullmatch(text) and len(text) < 16:  # 0.5, 0.50, .5, 0,5 and 5E-01 are one dose
        return float(text.replace(",", "."))
    if amount := _AMOUNT.fullmatch(text):  # and so are 0.50 mg and 0.5mg
        return f"{float(amount[1].replace(',', '.')):.15g} {amount[2]}"
    return _TRUTH.get(text, text)


def find_labels(keys: Sequence[str], known: Sequence[Label]) -> list[int]:
    """Return the position of each identity among known labels or their codes, or -1."""
    exact = {spelling(code): position for position, code in enumerate(codes_of(known))}
    exact |= {spelling(label): position for position, label in enumerate(known)}
    if all(key in exact for key in keys):
        return [exact[key] for key in keys]
    loose: dict[str | float, int] = {}
    for key, position in exact.items():
        loose[loosely(key)] = position if loose.get(loosely(key), position) == position else -1
    return [exact[key] if key in exact else loose.get(loosely(key), -1) for key in keys]


def among(keys: Sequence[str], known: Sequence[Label]) -> Bools:
    """Mark the identities that `find_labels` finds."""
    return np.array(find_labels(keys, known)) >= 0


def match_labels(labels: Sequence[Label], known: Sequence[Label]) -> list[int]:
    """Return the position of each label among known ones, or -1.

    A value label that is not known is found by its code, unless that code is known to mean something else.
    """
    found = find_labels([spelling(label) for label in labels], known)
    for at, code in enumerate(codes_of(labels)):
        if found[at] < 0 and (by_code := find_labels([spelling(code)], known)[0]) >= 0:
            found[at] = -1 if isinstance(known[by_code], CodedLabel) else by_code
    return found


def find_label(value: object, known: Sequence[Label]) -> int:
    """Return a label's position among known ones, or -1. Case counts only where it tells two apart."""
    return match_labels([value if isinstance(value, CodedLabel) else label_key(value)], known)[0]


def natural_order(label: Label) -> tuple[Any, ...]:
    """Return a sort key that puts numbers first and "arm 2" before "Arm 10"."""
    key = spelling(label)
    number = loosely(key) if isinstance(label, str) else float(label)
    if isinstance(number, float) and isfinite(number):
        return (0, number, key)
    return (1, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), folded(key)), key)


def several(values: object) -> tuple[Any, ...]:
    """Return an argument that may be None, one value or a collection as a tuple."""
    if values is None:
        return ()
    return tuple(values) if np.iterable(values) and not isinstance(values, str | bytes) else (values,)


def by_position(name: str, given: object, arms: Sequence[Label], example: float) -> dict[int, Any]:
    """Return the argument `name`, which has a number for some arms or is None, by the arms' positions."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} must give a number by the name of the arm, as {{{arms[-1]!r}: {example}}}.")
    coded: dict[int, Any] = {}
    for arm, value in (given or {}).items():
        if (code := find_label(arm, arms)) < 0 or code in coded:
            raise InputError(f"{name} must name arms among {some(arms, 12)}, each once, unlike {arm!r}.")
        coded[code] = value
    return coded


def arm_in_words(arm: Label) -> str:
    """Name an arm in a sentence, where a bare number would read as a dose."""
    return arm if isinstance(arm, str) else f"arm {arm}"
