"""SAS, Stata and SPSS files, with their labels, missing codes and dates."""

import mmap
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat
from numpy.typing import NDArray

from sojourn import limits
from sojourn.errors import InputError
from sojourn.tables.formats.decoding import decode
from sojourn.tables.labels import folded, positions_named, spelling
from sojourn.tables.numerals import shortest_decimals
from sojourn.tables.source import Codebook, FileTable, LazyColumns, Source

#: pyreadstat knows these formats only in a few widths, and leaves the others as counts of days or seconds.
_DATE = re.compile(
    r"(?i)%-?t?d.*|(?:[AEJS]?DATE|(?:DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(?:WEEK|WORD)DAT[EX]|(?:IS|[BE])8601DA"
    r"|MONYY|YYMON|JULIAN|NLDATE|EURDF(?:DD|DE))[0-9]*\.?"
)
_TIMESTAMP = re.compile(
    r"(?i)%-?tc(?!HH:MM(?::SS)?$).*|(?:DATETIME|YMDHMS|DATEAMPM|MDYAMPM|DTDATE|NLDATM|(?:IS|[BE])8601D[NT])[0-9.]*"
)
#: A transport file is a series of records of this many bytes.
_RECORD = 80
#: pyreadstat takes over a hundred bytes for each cell while it reads.
_CELLS_AT_ONCE = 5_000_000
_MEMBER = b"HEADER RECORD*******MEMB"
#: Only from this release on does a Stata file hold UTF-8; earlier ones do not say what they hold.
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>1(?:1[89]|[2-9])")
#: An encoding in which every byte is a character, so that it can be had back.
_BYTES = "ISO-8859-1"


class StatisticalFile:
    """A file for pyreadstat's reader of some `kind`. Cells hold codes, and the codebooks their labels."""

    def __init__(self, path: Path, kind: str, encoding: str | None) -> None:
        self._path, self._kind, self._encoding, self._source = path, kind, encoding, Source()
        with path.open("rb") as file:
            undeclared = kind == "xport" or (kind == "dta" and not _UNICODE_STATA.match(file.read(40)))
        self._as_bytes = undeclared or (encoding is not None and kind != "por")
        self._options = {"encoding": _BYTES} if self._as_bytes else {}
        with self._refusing_damage():
            declared = {"user_missing": True} if kind == "sav" else {}
            self._about = about = self._pyreadstat(metadataonly=True, **declared)[1]
            self._n_rows = about.number_rows or 0
            if kind == "xport":
                self._n_rows = _transport_rows(path, sum(about.variable_storage_width.values()))
            is_sas = kind == "sas7bdat"
            self._labels = _catalogued(path, about, self._options) if is_sas else about.variable_value_labels
        self._names = list(map(self._text, about.column_names))

    def table(self, wanted: set[str]) -> FileTable:
        """Read the columns with these `name_key`s, and any other when it is asked for."""
        known = self._read(positions_named(self._names, wanted) or [0])
        places = np.arange(1, len(next(iter(known.values()))) + 1)
        return FileTable(
            self._names, LazyColumns(self._read, range(len(self._names)), known), places, self._source
        )

    def _pyreadstat(self, **settings: Any) -> Any:
        return getattr(pyreadstat, f"read_{self._kind}")(str(self._path), **self._options, **settings)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise InputError(
                f"it is damaged or is not a {self._path.suffix} file ({error}). Save it again, correct its "
                "extension, or name its encoding."
            ) from None

    def _text(self, found: str) -> str:
        is_undecoded = self._as_bytes and not found.isascii()
        return decode(found.encode(_BYTES), self._encoding) if is_undecoded else found

    def _read(self, positions: list[int]) -> dict[int, NDArray[Any]]:
        limits.require_room(self._n_rows, len(positions))
        names = {at: self._about.column_names[at] for at in positions}
        formats = set(filter(None, self._about.original_variable_types.values()))
        n_at_once = _CELLS_AT_ONCE // len(names)
        read = partial(
            self._pyreadstat,
            usecols=list(names.values()),
            row_limit=n_at_once,
            extra_date_formats=list(filter(_DATE.fullmatch, formats)),
            extra_datetime_formats=list(filter(_TIMESTAMP.fullmatch, formats)),
        )
        with self._refusing_damage():
            parts = [read()[0]]
            while len(parts[-1]) == n_at_once:
                limits.require_room(len(parts) * n_at_once, len(names))
                parts.append(read(row_offset=len(parts) * n_at_once)[0])
        frame = pd.concat([part for part in parts if len(part)]) if parts[1:] else parts[0]
        self._source.codebooks.update({at: self._codebook(name) for at, name in names.items()})
        return {at: self._cells(name, frame[name].to_numpy()) for at, name in names.items()}

    def _cells(self, name: str, cells: NDArray[Any]) -> NDArray[Any]:
        stored_as = self._about.readstat_variable_types[name]
        if self._as_bytes and stored_as == "string":
            return _decoded(cells, self._encoding)
        if cells.dtype.kind == "f" and stored_as == "float":
            return cells.astype(np.float32)
        if cells.dtype.kind == "f" and self._kind in ("sas7bdat", "xport"):
            return _untruncated(cells, self._about.variable_storage_width[name])
        return cells

    def _codebook(self, name: str) -> Codebook:
        labels = {spelling(code): self._text(label) for code, label in self._labels.get(name, {}).items()}
        return Codebook(
            self._about.column_names_to_labels.get(name) or "",
            _distinct_labels(labels),
            tuple(
                (float(np.nan_to_num(span["lo"])), float(np.nan_to_num(span["hi"])))
                for span in self._about.missing_ranges.get(name, ())
                if not isinstance(span["lo"], str)
            ),
        )


def _transport_rows(path: Path, row_width: int) -> int:
    """Count the rows, and refuse what pyreadstat reads in silence: a second data set, or a cut row."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(_MEMBER, content.find(_MEMBER) + 1) >= 0:
            raise InputError("it holds several data sets. Save the one that is wanted in a file of its own.")
        first_row = content.find(b"HEADER RECORD*******OBS", 0) + _RECORD
        n_rows, left_over = divmod(len(content) - first_row, max(row_width, 1))
        stated = content[first_row - 32 : first_row - 17]  # only version 8 states how many rows it has
        ends_within_row = left_over >= _RECORD or content[len(content) - left_over :].strip(b" \0")
        lacks_rows = stated.strip().isdigit() and int(stated) > n_rows
        if len(content) % _RECORD or ends_within_row or lacks_rows:
            raise InputError("it is damaged: it was cut short. Copy or export it again.")
    return n_rows


def _catalogued(path: Path, about: Any, options: dict[str, str]) -> dict[str, Any]:
    """Return the value labels of a SAS data set, which lie in a catalogue beside it."""
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if about.variable_to_label and catalogue.exists():
            by_format = pyreadstat.read_sas7bcat(str(catalogue), encoding=options.get("encoding"))[
                1
            ].value_labels
            return {
                name: by_format.get(its_format, {}) for name, its_format in about.variable_to_label.items()
            }
    return {}


def _decoded(cells: NDArray[Any], encoding: str | None) -> NDArray[Any]:
    codes, texts = pd.factorize(cells)
    joined = "\0".join(texts)
    if joined.isascii():
        return cells
    return np.array([*decode(joined.encode(_BYTES), encoding).split("\0"), None], object)[codes]


def _untruncated(cells: NDArray[Any], n_bytes: int) -> NDArray[Any]:
    """Restore decimals that SAS stored in fewer than 8 bytes, of which sign and exponent take 12 bits."""
    return shortest_decimals(cells, np.abs(cells) * 2.0 ** (12 - 8 * n_bytes)) if n_bytes < 8 else cells


def _distinct_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Add its code to a label that would otherwise name two codes, and drop one that says nothing."""
    telling = {code: text for code, label in labels.items() if (text := spelling(label)) not in ("", code)}
    uses = Counter(map(folded, telling.values()))
    return {
        code: f"{label} (code {code})" if uses[folded(label)] > 1 or label in labels else label
        for code, label in telling.items()
    }
