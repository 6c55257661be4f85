"""Having pandas parse the wanted columns of checked rows, without losing what their spelling says.

A column's first cells decide how it is parsed. Measurements become numbers at once. Anything else is taken as
bytes of a fixed width, so that a Python string is made only for each distinct value. The choice affects speed
alone: a later cell that does not fit it is kept as text, or has its column read again.
"""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Ints
from sojourn.tables import numerals
from sojourn.tables.coded_text import CodedText
from sojourn.tables.formats.delimited.records import Records
from sojourn.tables.ids import SPREADSHEET_DIGITS
from sojourn.tables.safe_csv import unguarded
from sojourn.tables.source import Source

#: A column with no more different values than this among its first cells may well hold labels.
_FEW_VALUES = 20
#: Bytes of a fixed width leave this much room for later cells to be longer, and are at most this wide.
_ROOM, _WIDEST = 6, 64
#: With more columns than this, pandas' own small steps cost more than the parsing.
_MANY_COLUMNS = 200
_FIRST_LOOK = 1000
_PLAIN = {mark: rf"[+-]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?" for mark in ".,"}
_PLAIN_LINES = {mark: re.compile(rf"(?>{number}\n)*") for mark, number in _PLAIN.items()}
#: Older releases can be wrong in the last digits by default, and make an object of each cell of bytes.
_IS_RECENT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
#: The rows for one call of pandas, which bound the memory that it needs on the way.
_PART_ROWS, _WIDE_PART_ROWS = 1_000_000 if _IS_RECENT else 100_000, 2_000


@dataclass(frozen=True)
class Plan:
    """How to parse a column: as numbers with a decimal `mark`, as bytes of some `width`, or as strings.

    Attributes
    ----------
    mark : str
    shows_mark : bool
        Whether the column's own cells prove it, rather than the rest of the table.
    missing : tuple of str
        The spellings of a missing number that pandas is told of.
    width : int
    """

    mark: str = ""
    shows_mark: bool = False
    missing: tuple[str, ...] = ()
    width: int = 0


def plan_for(top: list[str], source: Source, may_be_cut: bool) -> Plan:
    """Choose from a column's first cells. Unless the file can be read again, no cell `may_be_cut`."""
    distinct = set(map(str.strip, top))
    missing = [text for text in distinct if numerals.is_missing(text)]
    texts = distinct.difference(missing)
    lines = "".join(f"{text}\n" for text in texts)
    mark = "," if "," in lines else "."
    is_measured = mark in lines or bool(missing)  # whole numbers without gaps may be ids
    # A measurement of later stages may have hardly any cells at the top.
    is_sparse = len(top) > _FEW_VALUES and sum(map(top.count, missing)) + len(texts) >= len(top)
    if (len(texts) > _FEW_VALUES or is_sparse) and is_measured and _PLAIN_LINES[mark].fullmatch(lines):
        shows_mark = any(mark in text and not numerals.EITHER_WAY.fullmatch(text) for text in texts)
        if shows_mark or source.decimal_mark(mark, True) == mark:
            return Plan(mark, shows_mark, tuple({"", "NA", *missing}))
    longest = max((len(cell.encode()) for cell in set(top)), default=0) or 16
    width = 8 * -(-(longest + _ROOM) // 8)
    return Plan(width=width) if may_be_cut and width <= _WIDEST else Plan()


class _Part:
    """What pandas reads as a file: a header, and rows until there are enough."""

    def __init__(self, pieces: Iterator[Records], header: bytes, n_rows: int) -> None:
        self._pieces, self._header, self._n_left = pieces, header, n_rows
        self.places: list[Ints] = []

    def read(self, size: int = -1) -> bytes:
        header, self._header = self._header, b""
        if header or self._n_left <= 0 or (piece := next(self._pieces, None)) is None:
            return header
        self._n_left -= len(piece)
        self.places.append(piece.places)
        return piece.text


def parse(
    pieces: Iterator[Records], n_columns: int, plans: Mapping[int, Plan], part_rows: int = _PART_ROWS
) -> Iterator[tuple[Ints, dict[int, NDArray[Any]]]]:
    """Yield the places and the planned columns of one run of rows after another."""
    pieces, is_narrow = filter(len, pieces), len(plans) < _MANY_COLUMNS
    mark = next((plan.mark for plan in plans.values() if plan.mark), ".")
    settings: dict[str, Any] = {
        "dtype": {
            at: f"S{plan.width}" if plan.width else object for at, plan in plans.items() if not plan.mark
        },
        "na_values": {at: plan.missing for at, plan in plans.items() if plan.mark},
        "keep_default_na": False,
        "decimal": mark,
        "float_precision": None if _IS_RECENT else "round_trip",
        "low_memory": is_narrow,
    }
    for first in pieces:
        header = first.separator.join(map(str, range(n_columns))).encode() + b"\n"
        part: Any = _Part(
            chain([first], pieces), header, part_rows if is_narrow else min(part_rows, _WIDE_PART_ROWS)
        )
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                part,
                sep=first.separator,
                header=0,
                names=range(n_columns),
                usecols=list(plans) or [0],
                index_col=False,
                skip_blank_lines=False,
                **settings,
            )
        places = np.concatenate(part.places)
        assert len(places) == len(frame), "pandas and `records` agree on where rows end"
        yield places, {at: _cells(frame[at], plans[at]) for at in plans}


def _cells(column: "pd.Series[Any]", plan: Plan) -> NDArray[Any]:
    if plan.width:
        return np.asarray(column.to_numpy(), f"S{plan.width}")
    if not plan.mark:
        return column.to_numpy(object)
    if column.dtype.kind in "iuf":
        return column.to_numpy(float)
    # Some cell is no plain number, so pandas has left those around it as text too.
    cells = column.to_numpy(object, na_value=np.nan, copy=True)
    rows = np.flatnonzero([isinstance(cell, str) for cell in cells])
    codes, distinct = pd.factorize(cells[rows])
    texts = [text.strip() for text in distinct]
    is_plain = np.array(list(map(re.compile(_PLAIN[plan.mark]).fullmatch, texts)), bool)
    distinct[is_plain] = [float(text.replace(",", ".")) for text in compress(texts, is_plain)]
    is_missing = numerals.missing(texts)
    distinct[is_missing] = np.nan
    cells[rows] = distinct[codes]
    return cells.astype(float) if (is_plain | is_missing).all() else cells


def joined(parts: list[NDArray[Any]], plan: Plan) -> Any:
    """Return a column's cells as numbers or `CodedText`, or None if one was too long for the plan."""
    if not any(map(len, parts)):
        return np.empty(0, object)
    cells = parts[0] if len(parts) == 1 else np.concatenate(parts)
    parts.clear()
    if plan.mark:
        return cells
    if not plan.width:
        of_row, texts = pd.factorize(cells)
        return _coded(of_row, "\0".join(texts.tolist()))
    cells = np.ascontiguousarray(cells)
    words = cells.view("<u8").reshape(len(cells), -1).T
    bits_used = np.array([np.bitwise_or.reduce(word) for word in words], "<u8")
    longest = len(bits_used.tobytes().rstrip(b"\0"))
    if longest == plan.width:
        return None
    if (numbers := _whole_numbers(cells, longest)) is not None:
        return numbers
    codes, first = _factorize(words[: max(1, -(-longest // 8))])
    characters = (cells if len(first) == len(cells) else cells[first]).view(np.uint8).reshape(len(first), -1)
    is_kept = characters > 0
    is_kept[:, -1] = True  # one of the zeros that pad a cell sets it apart from the next
    return _coded(codes, characters[is_kept][:-1].tobytes().decode())


def _coded(codes: Ints, joined_texts: str) -> CodedText:
    texts = joined_texts.split("\0")
    if "'" in joined_texts:
        merged, distinct = pd.factorize(np.array(list(map(unguarded, texts)), object))
        codes, texts = merged[codes], distinct.tolist()
    narrow = codes.astype(np.min_scalar_type(len(texts)))
    return CodedText(narrow, np.fromiter(texts, object, len(texts)), is_ordered=True)


def _factorize(words: NDArray[np.uint64]) -> tuple[Ints, Ints]:
    """Code a matrix's columns in order of first appearance, and return the first with each code too."""
    mixed = words[0]
    for word in words[1:]:
        mixed = pd.util.hash_array(mixed) ^ word
    is_varied = len(pd.unique(mixed[:_FIRST_LOOK])) > _FIRST_LOOK // 2
    if is_varied and np.diff(np.sort(mixed)).all():  # as ids are; sorting is quicker than hashing
        return np.arange(len(mixed)), np.arange(len(mixed))
    codes, distinct = pd.factorize(mixed, size_hint=None if is_varied else _FIRST_LOOK)
    first = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(distinct)))
    if len(words) > 1 and any((word[first][codes] != word).any() for word in words):  # a shared hash
        return _factorize(np.unique(words, axis=1, return_inverse=True)[1].reshape(1, -1).astype(np.uint64))
    return codes, first


def _whole_numbers(cells: NDArray[Any], longest: int) -> NDArray[Any] | None:
    """Return the cells as integers if that loses none of their spelling: only digits, and no leading 0."""
    if not 0 < longest <= SPREADSHEET_DIGITS or not cells[0].isdigit():
        return None
    characters = np.ascontiguousarray(cells.view(np.uint8).reshape(len(cells), -1)[:, :longest].T)
    is_digit, digits = characters > 0, characters - np.uint8(ord("0"))
    has_leading_zero = (digits[0] == 0) & is_digit[1:2].any(axis=0)
    if not is_digit[0].all() or (is_digit & (digits > 9)).any() or has_leading_zero.any():
        return None
    numbers: NDArray[Any] = np.zeros(
        len(cells), np.int8 if longest <= 2 else np.int32 if longest <= 9 else np.int64
    )
    for digit, is_there in zip(digits.view(np.int8), is_digit, strict=True):
        numbers *= np.where(is_there, np.int8(10), np.int8(1))
        numbers += digit * is_there
    return numbers if longest <= 2 else numbers.astype(np.int64)
