"""Writing a table as CSV that is safe to open in a spreadsheet."""

import re
from typing import Any

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_FORMULA_AMONG = re.compile(f"\0(?:{_FORMULA.pattern})")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def _as_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Older CSV writers leave a lone carriage return unquoted, and it would start a row.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _may_need_guard(column: "pd.Series[Any]") -> bool:
    texts = "\0".join(["", *map(str, pd.unique(column.to_numpy(object)).tolist())])
    return "\r" in texts or bool(_FORMULA_AMONG.search(texts))


def unguarded(cell: str) -> str:
    """Take off the apostrophe that `csv_bytes` adds."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def csv_bytes(frame: pd.DataFrame, *, index: bool = False, header: bool = True) -> bytes:
    """Return a frame as UTF-8 CSV, with an apostrophe before any text that could be taken for a formula."""
    safe = frame.reset_index() if index else frame.copy(deep=False)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OUS" and _may_need_guard(safe.iloc[:, position]):
            codes, values = pd.factorize(safe.iloc[:, position])
            safe.isetitem(position, np.array([*map(_as_text, values), None], object)[codes])
    names = [str(_as_text(name)) for name in safe.columns]
    return safe.to_csv(index=False, header=names if header else False, lineterminator="\n").encode()
