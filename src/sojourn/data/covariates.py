"""Coding a table's columns as `Features`, and new rows as the training rows were coded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Ints, Table
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError
from sojourn.tables import numerals
from sojourn.tables.columns import Column
from sojourn.tables.labels import folded, label_key, several, spelling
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


@dataclass(frozen=True)
class RunningCovariate:
    """A covariate whose values arrive one by one, so that its kind is learned on the way.

    A number makes it numeric. It takes two different words to make it a category, since one alone may only
    stand in for a number, as "pending" or "<5" does. Text kept before a covariate proves numeric is missing.

    Attributes
    ----------
    name : str
    numeric : bool or None
        None until the values tell. Start with False for a covariate that is declared categorical.
    levels : mapping
        The first spelling of each category so far.
    """

    name: str
    numeric: bool | None = None
    levels: Mapping[str, str] = field(default_factory=dict)

    def read(self, value: object) -> float | str | None:
        """Return a value as a number, a category, or None if it is missing."""
        if isinstance(value, float) and self.numeric and isfinite(value):
            return float(value)
        if value is None or value is pd.NA or spelling(value).lower() in numerals.MISSING:
            return None
        text = " ".join(label_key(value).split())  # a spreadsheet's cell may hold several lines
        if text in numerals.FAILED_FORMULAS:
            raise InputError(
                f"The covariate {self.name!r} is {text}. Correct the formula, or empty the cell."
            )
        number = numerals.read_number(text, ".")
        is_number = numerals.is_number(text) or not np.isnan(number)
        if self.numeric is False or not (self.numeric or is_number):
            return self.levels.get(_level_key(text), text)
        if not is_number and numerals.is_missing(text):
            return None
        if not is_number:
            raise InputError(f"The covariate {self.name!r} holds numbers, so it cannot be {value!r}.")
        if "," in text or not isfinite(number):
            raise InputError(
                f"The covariate {self.name!r} is {value!r}. Write a finite number, without a comma."
            )
        return float(number)

    def after(self, value: float | str | None) -> "RunningCovariate":
        """Return what is known of the covariate once a value that `read` gave has been kept."""
        if value is None or self.numeric:
            return self
        if not isinstance(value, str):
            return replace(self, numeric=True, levels={})
        if _level_key(value) in self.levels:
            return self
        levels = {**self.levels, _level_key(value): value}
        is_category = (
            self.numeric is False
            or numerals.is_number(value)  # only a category keeps a number as text
            or np.count_nonzero(~numerals.missing(list(levels))) > 1
        )
        return replace(self, numeric=False if is_category else None, levels=levels)

    def read_column(self, column: Column) -> list[float | str | None]:
        """Return what `read` and `after` give row by row. Only the decimal mark is judged from the column."""
        codes, keys, _ = column.distinct
        first_rows = np.unique(codes, return_index=True)[1]
        numbers = (
            np.full(len(keys), np.nan) if self.numeric is False else column.numbers_and_words()[0][first_rows]
        )
        known, values = self, np.empty(len(keys), object)
        kept_while_in_doubt = []
        for code in np.argsort(first_rows).tolist():
            cell: object = keys[code] if known.numeric is False or np.isnan(numbers[code]) else numbers[code]
            values[code] = known._read_rows(cell, column, codes, code)
            known = known.after(values[code])
            if known.numeric is None and values[code] is not None:
                kept_while_in_doubt.append(code)
            elif known.numeric and kept_while_in_doubt:
                proved_at = first_rows[code]
                later = column[proved_at:]
                return [*values[codes[:proved_at]].tolist(), *known.read_column(later)]
        return list(values[codes].tolist())

    def _read_rows(self, cell: object, column: Column, codes: Ints, code: int) -> float | str | None:
        try:
            return self.read(cell)
        except InputError as error:
            column.refuse(codes == code, "cannot be read", str(error))
            raise


def _level_key(text: str) -> str:
    """Fold a category's letter case, except in a genotype such as Aa."""
    return text if len(text) == 2 and text[0].lower() == text[1].lower() else folded(text)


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
