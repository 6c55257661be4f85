"""Writing a table as CSV that is safe to open in a spreadsheet."""

import re

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def _as_text(value: object) -> object:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def csv_bytes(frame: pd.DataFrame, *, index: bool = False) -> bytes:
    """Return a frame as UTF-8 CSV, with an apostrophe before any text that could be taken for a formula."""
    safe = frame.reset_index() if index else frame.copy(deep=False)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OUS":
            codes, values = pd.factorize(safe.iloc[:, position])
            safe.isetitem(position, np.array([*map(_as_text, values), None], object)[codes])
    # With this line ending the writer quotes both characters, so neither can start a row inside a cell.
    text = safe.to_csv(
        index=False, header=[str(_as_text(name)) for name in safe.columns], lineterminator="\r\n"
    )
    return text.encode()
