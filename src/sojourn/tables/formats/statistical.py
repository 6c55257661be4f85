"""SAS, Stata and SPSS files, with their labels, missing codes and dates."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat
from numpy.typing import NDArray

from sojourn.errors import InputError
from sojourn.tables.columns import Codebook, Source
from sojourn.tables.formats.decoding import decode
from sojourn.tables.formats.margins import FileTable
from sojourn.tables.labels import folded, spelling
from sojourn.tables.numerals import shortest_decimals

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
#: Only from this release on does a Stata file hold UTF-8; earlier ones do not say what they hold.
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>1(?:1[89]|[2-9])")
#: An encoding in which every byte is a character, so that it can be had back.
_BYTES = "ISO-8859-1"


def read_statistical(path: Path, kind: str, encoding: str | None) -> FileTable:
    """Read a file with pyreadstat's reader of this kind. Cells hold codes, and the codebooks their labels."""
    read = getattr(pyreadstat, f"read_{kind}")
    with path.open("rb") as file:
        undeclared = kind == "xport" or (kind == "dta" and not _UNICODE_STATA.match(file.read(40)))
    as_bytes = undeclared or (encoding is not None and kind != "por")
    options = {"encoding": _BYTES} if as_bytes else {}

    def text(found: str) -> str:
        return decode(found.encode(_BYTES), encoding) if as_bytes and not found.isascii() else found

    try:
        about = read(
            str(path), metadataonly=True, **options, **{"user_missing": True} if kind == "sav" else {}
        )[1]
        formats = set(filter(None, about.original_variable_types.values()))
        if kind == "xport":
            _check_transport(path.read_bytes(), sum(about.variable_storage_width.values()))
        frame = read(
            str(path),
            extra_date_formats=list(filter(_DATE.fullmatch, formats)),
            extra_datetime_formats=list(filter(_TIMESTAMP.fullmatch, formats)),
            **options,
        )[0]
        labels = _catalogued(path, about, options) if kind == "sas7bdat" else about.variable_value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"it is damaged or is not a {path.suffix} file ({error}). Save it again, correct its extension, "
            "or name its encoding."
        ) from None

    columns, codebooks = [], {}
    for position, name in enumerate(frame.columns):
        cells = frame[name].to_numpy()
        if as_bytes and about.readstat_variable_types[name] == "string":
            cells = _decoded(cells, encoding)
        elif cells.dtype.kind == "f" and about.readstat_variable_types[name] == "float":
            cells = cells.astype(np.float32)
        elif cells.dtype.kind == "f" and kind in ("sas7bdat", "xport"):
            cells = _untruncated(cells, about.variable_storage_width[name])
        columns.append(cells)
        codebooks[position] = Codebook(
            about.column_names_to_labels.get(name) or "",
            _distinct_labels({spelling(code): text(label) for code, label in labels.get(name, {}).items()}),
            tuple(
                (float(np.nan_to_num(span["lo"])), float(np.nan_to_num(span["hi"])))
                for span in about.missing_ranges.get(name, ())
                if not isinstance(span["lo"], str)
            ),
        )
    return FileTable(
        list(map(text, frame.columns)), columns, np.arange(1, len(frame) + 1), Source(codebooks=codebooks)
    )


def _check_transport(content: bytes, row_width: int) -> None:
    """Refuse what pyreadstat reads in silence: a second data set, or a file that ends within a row."""
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError("it holds several data sets. Save the one that is wanted in a file of its own.")
    first_row = content.find(b"HEADER RECORD*******OBS") + _RECORD
    n_rows, left_over = divmod(len(content) - first_row, max(row_width, 1))
    stated = content[first_row - 32 : first_row - 17]  # only version 8 states how many rows it has
    ends_within_row = left_over >= _RECORD or content[len(content) - left_over :].strip(b" \0")
    lacks_rows = stated.strip().isdigit() and int(stated) > n_rows
    if len(content) % _RECORD or ends_within_row or lacks_rows:
        raise InputError("it is damaged: it was cut short. Copy or export it again.")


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
