"""Coding a table's columns as `Features`, and new rows as the training rows were coded."""

import re
from collections.abc import Sequence

import numpy as np

from sojourn.aliases import Bools, Floats, Table
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError
from sojourn.tables.columns import Column
from sojourn.tables.labels import several
from sojourn.tables.reader import Sheet, read_table

_NUMBERED = re.compile(r"[-+<>~$€£( ]*[0-9]")
_ONE_NUMBER = re.compile(r"[-+<>~$€£( ]*[0-9][0-9.,]*[^0-9]*")


def learn_covariate(name: str, column: Column, categorical: bool) -> tuple[Covariate, Floats]:
    """Decide whether a column holds numbers or categories, and code it."""
    if not categorical and column.categories is None:
        numbers, words = column.numbers_and_words()
        if not words.any():
            column.refuse(
                np.isinf(numbers),
                "has infinite values",
                "Replace them with finite numbers, or empty the cells.",
            )
            return Covariate(name), numbers
        _refuse_spoilt_numbers(column, numbers, words)
    codes, levels = column.labels()
    return Covariate(name, levels), np.where(codes < 0, np.nan, codes)


def _refuse_spoilt_numbers(column: Column, numbers: Floats, words: Bools) -> None:
    """Refuse text that is more likely a measurement, badly typed, than a set of categories."""
    codes, keys, _ = column.distinct
    texts = [keys[code] for code in np.flatnonzero(np.bincount(codes[words]))]
    real = numbers[~np.isnan(numbers)]
    numbered = all(map(_NUMBERED.match, texts))
    remedy = "Write a plain number or nothing; if these are categories, name the column in categorical."
    if len(real) >= words.sum() or len(np.unique(real)) > len(texts) or (numbered and len(real)):
        column.refuse(words, "holds numbers, but has other values", remedy)
    # A few bands or doses, such as 21-34 or 10 mg, are categories; many are dates or numbers with a unit.
    few = 6 if all(map(_ONE_NUMBER.fullmatch, texts)) else 12
    if column.cells.dtype.kind in "mM" or (numbered and len(texts) > few):
        column.refuse(words, "has dates, or numbers with units,", remedy)


def code_covariate(covariate: Covariate, column: Column) -> Floats:
    """Code a column as the training data's was, and refuse a category that they did not have."""
    if covariate.levels is None:
        return column.numbers()
    codes = column.codes(covariate.levels)
    return np.where(codes < 0, np.nan, codes)


def marked_categorical(sheet: Sheet, names: Sequence[str], categorical: object) -> set[str]:
    """Return the covariates that `categorical` names, and refuse any other name in it."""
    positions = {name: sheet.position(name) for name in names}
    marked = {sheet.position(name): name for name in several(categorical)}
    for position, name in marked.items():
        if position not in positions.values():
            raise InputError(
                f"{name!r} is in categorical but is not a covariate. Name it in both or in neither."
            )
    return {name for name, position in positions.items() if position in marked}


def learn_features(
    table: Table, names: Sequence[str] | None = None, categorical: Sequence[str] | None = ()
) -> Features:
    """Code the named columns of a table, in the order given, and learn their categories.

    Parameters
    ----------
    table : frame or path
    names : list of str, optional
        By default, every column.
    categorical : list of str
        Columns whose numbers are codes. Text and columns of a categorical type need not be named.
    """
    sheet = read_table(table, several(names))
    names = [str(name) for name in (sheet.names if names is None else several(names))]
    marked = marked_categorical(sheet, names, categorical)
    values, columns = np.empty((len(sheet), len(names))), []
    for position, name in enumerate(names):
        covariate, values[:, position] = learn_covariate(name, sheet[name], name in marked)
        columns.append(covariate)
    return Features(values, tuple(columns))


def code_features(table: Table, columns: Sequence[Covariate]) -> Features:
    """Code new rows with the names and categories of earlier ones. Columns are matched by name."""
    sheet = read_table(table, [column.name for column in columns])
    values = np.empty((len(sheet), len(columns)))
    for position, column in enumerate(columns):
        values[:, position] = code_covariate(column, sheet[column.name])
    return Features(values, tuple(columns))
