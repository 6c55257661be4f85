"""Coding a table's columns as `Features`, and new rows as the training rows were coded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np
import pandas as pd

from sojourn.aliases import Bools, Floats, Table
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError, some, warn
from sojourn.tables import numerals
from sojourn.tables.columns import Column
from sojourn.tables.labels import codes_of, folded, label_key, several, spelling
from sojourn.tables.reader import Sheet, read_table
from sojourn.tables.source import Codebook

_NUMBERED = re.compile(r"[-+<>~$€£( ]*[0-9]")
_ONE_NUMBER = re.compile(r"[-+<>~$€£( ]*[0-9][0-9.,]*[^0-9]*")


def learn_covariate(name: str, column: Column, categorical: bool) -> tuple[Covariate, Floats]:
    """Decide whether a column holds numbers or categories, and code it."""
    missing_ranges = column.codebook.missing_ranges
    if not categorical and column.categories is None and not _mostly_labelled(column):
        numbers, words = column.numbers_and_words()
        if not words.any():
            column.refuse(
                np.isinf(numbers),
                "has infinite values",
                "Replace them with finite numbers, or empty the cells.",
            )
            column.refuse_doubtful_codes(numbers)
            missing_ranges += tuple((code, code) for code in column.missing_codes())
            covariate = Covariate(name, missing_ranges=missing_ranges)
            if (missing := declared_missing(numbers, covariate)).any():
                shown = some(map(spelling, np.unique(numbers[missing])))
                column.source.note(f"Read {shown} in column {column.name!r} as missing, as its labels say.")
            numbers[missing] = np.nan
            return covariate, numbers
        _refuse_spoilt_numbers(column, numbers, words)
    codes, levels = column.labels()
    return Covariate(name, levels, codes_of(levels), missing_ranges), np.where(codes < 0, np.nan, codes)


def _mostly_labelled(column: Column) -> bool:
    """Tell codes from a measurement or a scale, of which only the ends or the missing codes have labels."""
    labels = column.codebook.value_labels
    if len(labels) <= len(column.missing_codes()):
        return False
    present = list(filter(None, column.distinct[1]))
    return 2 * sum(key in labels for key in present) > len(present)


def declared_missing(numbers: Floats, covariate: Covariate) -> Bools:
    """Mark the numbers that stood for a missing value in the training file."""
    missing = np.zeros(len(numbers), bool)
    for least, greatest in covariate.missing_ranges:
        missing |= (least <= numbers) & (numbers <= greatest)
    return missing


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
    if covariate.missing_ranges:
        missing = declared_missing(column.numbers_and_words()[0], covariate)
        if missing.any():
            column = column.spelt()
            column = replace(column, cells=np.where(missing, np.nan, column.cells))
    if covariate.levels is None:
        numbers = column.numbers()
        if not column.codebook.value_labels:
            return numbers
        unknown = np.isin(numbers, column.missing_codes())
        if not covariate.ignores_labels:
            return np.where(unknown, np.nan, numbers)
        if unknown.any():
            warn(
                f"Column {column.name!r} labels {some(map(spelling, np.unique(numbers[unknown])))} as "
                "missing, but this regime was learned with such codes as numbers. Learn it again."
            )
        return numbers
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
    in_words : bool
        Whether words made it a category, so that a number is more likely a code for one than a new level.
    """

    name: str
    numeric: bool | None = None
    levels: Mapping[str, str] = field(default_factory=dict)
    in_words: bool = False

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
        if self.in_words and is_number and _level_key(text) not in self.levels:
            raise InputError(
                f"The covariate {self.name!r} holds words ({some(self.levels.values())}), not {text!r}. "
                "Write the category's name."
            )
        if self.numeric is False or not (self.numeric or is_number):
            return self.levels.get(_level_key(text), text)
        if not is_number and numerals.is_missing(text):
            return None
        if not is_number:
            raise InputError(f"The covariate {self.name!r} holds numbers, so it cannot be {text!r}.")
        if "," in text or not isfinite(number):
            raise InputError(
                f"The covariate {self.name!r} is {text!r}. Write a finite number, without a comma."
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
            or sum(not numerals.is_missing(key) for key in levels) > 1
        )
        in_words = (self.in_words or self.numeric is None) and not re.search("[0-9]", "".join(levels))
        return replace(
            self, numeric=False if is_category else None, levels=levels, in_words=is_category and in_words
        )

    def read_column(self, column: Column) -> list[float | str | None]:
        """Return what `read` and `after` give row by row. A file adds its decimal mark and value labels."""
        codes, keys, _ = column.distinct
        first_rows = np.unique(codes, return_index=True)[1]
        if not self.numeric and _mostly_labelled(column) and self.levels.keys().isdisjoint(keys):
            labels = np.array([column.codebook.value_labels.get(key, key) for key in keys], object)
            named = replace(column, cells=labels[codes], codebook=Codebook())
            return replace(self, numeric=False, in_words=False).read_column(named)
        numbers = column.numbers_and_words()[0] if self.numeric is not False else np.full(len(codes), np.nan)
        unknown = column.missing_codes()
        known, values = self, np.empty(len(keys), object)
        for code in np.argsort(first_rows).tolist():
            row, had_text = first_rows[code], bool(known.levels)
            cell = keys[code] if known.numeric is False or np.isnan(numbers[row]) else numbers[row]
            try:
                values[code] = None if numbers[row] in unknown else known.read(cell)
            except InputError as error:
                column.refuse(codes == code, "cannot be read", str(error))
            known = known.after(values[code])
            if known.numeric and had_text:  # from here on, the same text is read otherwise
                return [*values[codes[:row]].tolist(), *known.read_column(column[row:])]
        return list(values[codes].tolist())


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
