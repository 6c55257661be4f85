"""Text files whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from sojourn import limits
from sojourn.aliases import Ints
from sojourn.errors import InputError, some
from sojourn.tables.formats.decoding import decode
from sojourn.tables.formats.margins import MARGIN, FileTable, find_header, most_names, trim
from sojourn.tables.safe_csv import GUARD

_SEPARATORS = (",", ";", "\t", "|", " ")
_ONE_COLUMN = "\x1f"
_MEASUREMENT = re.compile(r"-?[0-9]+\.[0-9]{6,}")


def read_delimited(content: bytes, expect: set[str], encoding: str | None) -> FileTable:
    """Read the bytes of a text file. Cells keep their spelling, except long decimals in a long file."""
    text = decode(content, encoding)
    if "\0" in text:
        raise InputError("it is not text, or not in this encoding. Save it as CSV in UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    content = (GUARD.sub("", text) if "'" in text else text).encode()
    del text  # it holds a copy of the file
    separator = _separator(content[: 2**20].decode(errors="ignore").split("\n")[:MARGIN], expect)

    def records() -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    widths = np.fromiter(map(len, records()), np.int64)
    if widths.max(initial=0) > limits.MOST_COLUMNS:
        raise InputError(f"it has {widths.max():,} columns; the limit is {limits.MOST_COLUMNS:,}.")
    top = list(islice(records(), 2 * MARGIN))
    header = find_header(top, expect)
    names, width = top[header], len(top[header])
    # Distinct strings are costly to hold, and no label has six decimals.
    measured = {at for row in top[MARGIN:] for at, cell in enumerate(row) if _MEASUREMENT.fullmatch(cell)}
    as_text: dict[Any, Any] = {at: object for at in range(width) if at not in measured}
    empty: dict[Any, Any] = {at: ["", "NA"] for at in measured}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=0,
            skiprows=header,
            names=range(width),
            usecols=range(width),
            index_col=False,
            dtype=as_text,
            keep_default_na=False,
            na_values=empty,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    if len(frame) != len(widths) - header - 1:
        raise InputError("its quotation marks do not pair up. Close or remove the stray one.")
    table = trim(names, [frame[at].to_numpy() for at in range(width)], header + 1, separator)
    _check_widths(table, widths, records())
    return table


def _separator(lines: list[str], expect: set[str]) -> str:
    """Return the separator that yields the expected names, or else the one that gives a regular table."""
    if lines and (declared := re.fullmatch(r'"?sep=([,;\t|])"?', lines[0].strip())):
        return declared[1]
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    plain = [line.replace('"', "") for line in lines]
    hits = {
        mark: most_names((line.split(mark, limits.MOST_COLUMNS) for line in plain), expect)[0]
        for mark in [*present, _ONE_COLUMN]
    }
    if hits[_ONE_COLUMN] == max(1, *hits.values()):
        return _ONE_COLUMN
    best = [mark for mark in present if hits[mark] == max(hits.values())]
    if best == [" "] and hits[" "] > 1:
        return " "
    best = [mark for mark in best if mark != " "] or [mark for mark in present if mark != " "]
    if len(best) < 2:
        return best[0] if best else ","
    dialect: Any = clevercsv.Detector().detect("\n".join(line[:2000] for line in lines), delimiters=best)
    return str(dialect.delimiter) if dialect and dialect.delimiter else best[0]


def _check_widths(table: FileTable, widths: Ints, records: Iterator[list[str]]) -> None:
    """Refuse rows whose cells may have slipped into the wrong columns."""
    named = max(at for at, name in enumerate(table.names) if name) + 1
    counts = widths[table.places - 1]
    long = set(table.places[counts > len(table.names)].tolist())
    bad = [
        place
        for place, row in enumerate(islice(records, max(long, default=0)), 1)
        if place in long and "".join(row[len(table.names) :]).strip()
    ]
    if bad:
        raise InputError(
            f"line {some(bad)} has more cells than the {named} that the header names. "
            "Put quotation marks around any value that contains the separator, and name every column "
            "(in R, write with row.names=FALSE)."
        )
    short = counts < named
    if not short.any():
        return
    # Some programs leave out the empty cells at the end of a row, but then they do so in every row.
    last = table.columns[named - 1][~short]
    if short.sum() == 1 or (pd.isna(last) | (last == "")).any():
        raise InputError(
            f"line {some(table.places[short])} has fewer cells than the {named} that the header names, so "
            "values may be in the wrong columns or the file cut short. Give every row all its separators."
        )
    table.source.note(
        f"Read the absent last cells of {short.sum():,} lines as empty ({some(table.places[short])})."
    )
