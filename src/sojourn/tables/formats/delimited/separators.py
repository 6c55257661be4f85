"""Finding what sets the cells of a text apart."""

import re
from typing import Any

from sojourn import limits
from sojourn.tables.formats.margins import most_names

_SEPARATORS = (",", ";", "\t", "|", " ")
_ONE_COLUMN = "\x1f"


def find_separator(lines: list[str], expect: set[str]) -> str:
    """Return the separator that yields the expected names, or else the one that gives a regular table."""
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?', lines[0].strip()):
        return declared[1]
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    plain = [line.replace('"', "") for line in lines]
    for mark in _SEPARATORS[:-1]:  # the usual case, in which the first line has most of the names
        if 2 * most_names([plain[0].split(mark, limits.MOST_COLUMNS)], expect)[0] > max(len(expect), 2):
            return mark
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
    import clevercsv

    dialect: Any = clevercsv.Detector().detect("\n".join(line[:2000] for line in lines), delimiters=best)
    return str(dialect.delimiter) if dialect and dialect.delimiter else best[0]
