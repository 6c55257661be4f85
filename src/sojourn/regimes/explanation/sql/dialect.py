"""How a database quotes users' text, and reads a cell of any type as `recommend` would.

A cell that cannot be read stays recognisable as such, so that its row gets no arm.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from sojourn.aliases import Label
from sojourn.data.features import Covariate
from sojourn.data.questions import in_digits
from sojourn.errors import InputError, require_choice
from sojourn.tables.labels import find_labels, folded, loosely, spelling

DialectName: TypeAlias = Literal["postgresql", "sqlite"]

#: Stands for a cell that is no number. No measurement is so large, and sums of it do not overflow.
UNREADABLE = "1e300"
#: The commonest of the spellings that the reader of tables takes for missing. The others get no arm.
_MISSING = "('', 'na', 'n/a', 'nan', 'null', 'missing', '.')"
_NUMBER = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$'"
_TRUTH = {0.0: "false", 1.0: "true"}
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]*")
#: PostgreSQL cuts a longer name short, without an error.
_MOST_NAME_BYTES = 63


class Dialect:
    """The SQL of PostgreSQL or of SQLite. Arguments called `cell` are SQL already."""

    def __init__(self, name: DialectName) -> None:
        from sqlalchemy import String
        from sqlalchemy.engine.default import DefaultDialect
        from sqlalchemy.sql.compiler import IdentifierPreparer

        require_choice("dialect", name, ("postgresql", "sqlite"))
        self.is_sqlite = name == "sqlite"
        plain = DefaultDialect(paramstyle="named")  # other styles would double each per cent sign
        # SQLite takes a column that is absent for text if it is in double quotes, and would give an arm.
        quote = "`" if self.is_sqlite else '"'
        self._names = IdentifierPreparer(plain, initial_quote=quote, escape_quote=quote)
        self._quote_text = String().literal_processor(plain)  # type: ignore[no-untyped-call]

    def name(self, name: str) -> str:
        """Quote the name of a column or a table."""
        return self._names.quote_identifier(_storable(name))

    def identity(self, name: str) -> bytes:
        """Return what the database keeps of a name to tell it from others."""
        return name.encode().lower() if self.is_sqlite else name.encode()[:_MOST_NAME_BYTES]

    def text(self, text: str) -> str:
        """Quote text."""
        quoted: str = self._quote_text(_storable(text))
        if self.is_sqlite or "\\" not in text:
            return quoted
        return "E" + quoted.replace("\\", "\\\\")  # the same whatever standard_conforming_strings is

    def among(self, labels: Iterable[Label]) -> str:
        """List labels as `category` gives them."""
        return f"({', '.join(self.text(str(label)) for label in labels)})"

    def result(self, arm: Label, every_arm: Sequence[Label]) -> str:
        """Return an arm in a type that suits all of them."""
        kinds = set(map(type, every_arm))
        if kinds == {bool}:
            return str(arm).upper()
        if kinds == {int}:
            return str(arm)
        return f"CAST({arm} AS DOUBLE PRECISION)" if kinds <= {int, float} else self.text(str(arm))

    def number(self, cell: str, missing_ranges: Sequence[tuple[float, float]] = ()) -> str:
        """Read a number: NULL if it is missing, and `UNREADABLE` if it is something else."""
        is_number, value = self._as_number(cell)
        word = f"lower({_as_text(cell)})"
        return (
            f"CASE {self._when_declared_missing(cell, missing_ranges)}WHEN {is_number} THEN {value} "
            f"WHEN {word} IN {_MISSING} THEN NULL "
            f"ELSE CASE {word} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {UNREADABLE} END END"
        )

    def _as_number(self, cell: str) -> tuple[str, str]:
        """Return the condition that a cell holds a number, and that number."""
        if self.is_sqlite:  # text equals its cast only if all of it is a number
            return f"{cell} = CAST({cell} AS REAL)", f"CAST({cell} AS REAL)"
        # By way of text, a single-precision 0.1 is 0.1, and not just above it.
        return f"{_as_text(cell)} ~ {_NUMBER}", f"CAST({_as_text(cell)} AS DOUBLE PRECISION)"

    def _when_declared_missing(self, cell: str, ranges: Sequence[tuple[float, float]]) -> str:
        is_number, value = self._as_number(cell)
        bound = float(UNREADABLE)  # a file may declare a range without an end
        return "".join(
            f"WHEN CASE WHEN {is_number} THEN {value} END "
            f"BETWEEN {in_digits(max(least, -bound))} AND {in_digits(min(greatest, bound))} THEN NULL "
            for least, greatest in ranges
        )

    def category(self, cell: str, covariate: Covariate) -> str:
        """Read a category as the text of its level: NULL if it is missing, and as it stands if unknown."""
        levels, text = covariate.levels or (), _as_text(cell)
        spelt = spellings_of(levels)
        lowered = "lower({})" if case_is_idle(spelt) else "{}"
        key = lowered.format(text)
        has_numbers = any(isinstance(loosely(each), float) for each in spelt)
        # A database pads a number with zeros to suit its column, which is harmless unless 1.10 is not 1.1.
        if has_numbers and all(spelt.get(_without_zeros(each)) == code for each, code in spelt.items()):
            is_decimal = f"rtrim(ltrim({text}, '-0123456789'), '0123456789') = '.'"
            key = f"CASE WHEN {is_decimal} THEN rtrim(rtrim({text}, '0'), '.') ELSE {key} END"
            spelt = {each: code for each, code in spelt.items() if _without_zeros(each) == each}
        known = " ".join(
            f"WHEN {lowered.format(self.text(each))} THEN {self.text(str(levels[code]))}"
            for each, code in spelt.items()
        )
        read = f"CASE {key} {known} ELSE CASE WHEN lower({text}) NOT IN {_MISSING} THEN {text} END END"
        declared = self._when_declared_missing(cell, covariate.missing_ranges)
        return f"CASE {declared}ELSE {read} END" if declared else read


class ArmList:
    """A cell that lists the open arms, read into the form |A||B|, in which each can be found or struck out.

    Parameters
    ----------
    sql : Dialect
    arms : list
        The stage's own arms, and then those of other stages, which a cell may name too.
    """

    def __init__(self, sql: Dialect, arms: Sequence[Label]) -> None:
        self.sql, self.spelt = sql, spellings_of(arms)
        self.lowered = "lower({})" if case_is_idle(self.spelt) else "{}"
        if barred := [each for each in self.spelt if "|" in each]:
            raise InputError(f"In SQL, | separates the open arms, so rename the arm {barred[0]!r}.")
        # Such as 1,0, which among arms with fractions may be two arms or the number 1.
        pairs = [f"{one},{other}" for one in self.spelt for other in self.spelt if other[0].isdigit()]
        pairs = [] if all(isinstance(arm, int) for arm in arms) else pairs
        found = find_labels(pairs, arms)
        self.ambiguous = [pair for pair, code in zip(pairs, found, strict=True) if code >= 0]

    def _item(self, text: str) -> str:
        return self.lowered.format(self.sql.text(f"|{text}|"))

    def read(self, cell: str) -> str:
        """Return the list, or NULL if the cell is empty."""
        text = listed = _as_text(cell)
        for separator in ";, ":
            if not any(separator in each for each in self.spelt):
                listed = f"replace({listed}, '{separator}', '|')"
        listed = f"replace(replace({listed}, '| ', '|'), ' |', '|')"
        listed = self.lowered.format(f"'|' || replace({listed}, '|', '||') || '|'")
        doubt = f"WHEN {text} IN {self.sql.among(self.ambiguous)} THEN '?' " if self.ambiguous else ""
        is_filled = f"{text} IN {self.sql.among(self.spelt)} OR lower({text}) NOT IN {_MISSING}"
        return f"CASE {doubt}WHEN {is_filled} THEN {listed} END"

    def is_unreadable(self, listed: str) -> str:
        """Return the condition that something other than arms is on the list."""
        # Nested replacements would overflow SQLite's parser, so each arm's letters are counted.
        letters = f"length(replace({listed}, '|', ''))"
        without = [
            f"length(replace(replace({listed}, {self._item(each)}, ''), '|', ''))" for each in self.spelt
        ]
        return f"{' + '.join(f'({letters} - {rest})' for rest in without)} <> {letters}"

    def is_open(self, listed: str, arm: int) -> str:
        """Return the condition that an arm is open."""
        find = "instr" if self.sql.is_sqlite else "strpos"
        named = [
            f"{find}({listed}, {self._item(each)}) > 0" for each, code in self.spelt.items() if code == arm
        ]
        return f"({' OR '.join([f'{listed} IS NULL', *named])})"


def spellings_of(labels: Sequence[Label]) -> dict[str, int]:
    """Return the ways in which a database may write each label, with the label's position."""
    candidates = []
    for label in labels:
        for key in (spelling(label), spelling(getattr(label, "code", label))):
            candidates += [key, _without_zeros(key)]
            if isinstance(number := loosely(key), float):
                candidates += [spelling(number), str(number), _TRUTH.get(number, key)]
    keys = list(dict.fromkeys(candidates))
    found = find_labels([spelling(key) for key in keys], labels)
    spelt = {key: code for key, code in zip(keys, found, strict=True) if code >= 0}
    if not case_is_idle(spelt):
        return spelt
    return dict({key.lower(): (key, code) for key, code in spelt.items()}.values())


def case_is_idle(spelt: dict[str, int]) -> bool:
    """Say whether no two labels differ only in letter case, as the genotypes Aa and aa do."""
    return len({(folded(key), code) for key, code in spelt.items()}) == len(set(map(folded, spelt)))


def _without_zeros(key: str) -> str:
    return key.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(key) else key


def _as_text(cell: str) -> str:
    return f"trim(coalesce(CAST({cell} AS TEXT), ''))"


def _storable(text: str) -> str:
    if not text or "\0" in text:
        raise InputError(f"SQL cannot hold the name or label {text!r}. Rename it.")
    return text
