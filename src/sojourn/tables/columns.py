"""One column of a table, read as numbers, labels, ids or event codes.

Text is interpreted once for each distinct value, never once for each row.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sojourn import limits
from sojourn.aliases import Bools, Floats, Ints, Label
from sojourn.errors import InputError, some
from sojourn.tables import ids, numerals, witnesses
from sojourn.tables.coded_text import factorize
from sojourn.tables.labels import (
    CodedLabel,
    among,
    as_label,
    codes_of,
    folded,
    label_array,
    loosely,
    match_labels,
    natural_order,
    spelling,
    spellings,
)
from sojourn.tables.source import NO_CODEBOOK, Codebook, Source

#: The codes that stand for no measurement by custom, such as 99, 997 or 888.
_SENTINEL = re.compile(r"9+[5-9]|88+|77+|66+")
#: Beside these, NA is North America.
_REGIONS = frozenset({"eu", "emea", "apac", "latam", "row", "anz", "mena", "europe", "asia"})


@dataclass
class Column:
    """The cells of a named column.

    Attributes
    ----------
    name : str
    cells : ndarray
        Or `CodedText`, which stands in for an array of strings.
    places : ndarray
        The number of each row as the user sees it, from 1.
    source : Source
    categories : tuple or None
        The declared categories, if the column has that type.
    ordered : bool
        Whether their order has a meaning.
    zoned : bool
        Whether its timestamps had a time zone, and are now in UTC.
    codebook : Codebook
    """

    name: str
    cells: NDArray[Any]
    places: Ints
    source: Source
    categories: tuple[Any, ...] | None = None
    ordered: bool = False
    zoned: bool = False
    codebook: Codebook = NO_CODEBOOK

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Column":
        described = self.source, self.categories, self.ordered, self.zoned, self.codebook
        return Column(self.name, self.cells[rows], self.places[rows], *described)  # quicker than `replace`

    def refuse(self, bad: Bools, problem: str, remedy: str) -> None:
        """Raise an InputError that names the column and the first marked rows, if any is marked."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        rows = rows[np.unique(self.places[rows], return_index=True)[1]]  # a row may serve several stages
        shown = []
        for row in rows[:6]:
            text = spelling(self.cells[row]) if np.all(pd.notna(self.cells[row])) else ""
            shown.append(f"{self.places[row]} ({text[:40]!r})" if text else str(self.places[row]))
        where = self.source.unit + "s" * (len(rows) > 1)
        total = f" ({len(rows):,} in all)" if len(rows) > 5 else ""
        raise InputError(f"Column {self.name!r} {problem} in {where} {some(shown)}{total}. {remedy}")

    def refuse_values(self, bad: ArrayLike, problem: str, remedy: str) -> None:
        """Do as `refuse`, given a mark for each of the `distinct` values."""
        self.refuse(np.asarray(bad, bool)[self.distinct[0]], problem, remedy)

    def spelt(self) -> "Column":
        """Return the column as it was written, if its text was parsed as numbers."""
        if self.codebook.spelt is None:
            return self
        cells = self.codebook.spelt(self.places)
        return replace(self, cells=cells, codebook=replace(self.codebook, spelt=None))

    def followed_by(self, other: "Column") -> "Column":
        """Append other cells of the same column."""
        cells = np.concatenate([np.asarray(self.cells), np.asarray(other.cells)])
        return replace(self, cells=cells, places=np.append(self.places, other.places))

    def with_witnesses(self, pick: Callable[["Column"], Ints]) -> "Column":
        """Append the few cells of the whole column that settle some question, such as its decimal mark.

        The answer is then the same whichever of its rows are at hand. `pick` gives their rows in any part.
        """
        whole, key = self.source.whole, (self.name, pick)
        if whole.parts is None:
            return self
        if key not in whole.witnesses:
            found = None
            for part in whole.parts(self.name):
                picked = part[pick(part)]
                found = picked if found is None else found.followed_by(picked)
                found = found[pick(found)]
            whole.witnesses[key] = found
        return self.followed_by(whole.witnesses[key])

    @cached_property
    def _factors(self) -> tuple[Ints, NDArray[Any]]:
        if len(self) == 1 and isinstance(self.cells[0], str | np.number):
            return np.zeros(1, np.int64), self.cells
        cells = self.spelt().cells
        try:
            return factorize(cells)
        except TypeError:
            raise InputError(
                f"Column {self.name!r} holds collections. Give one value in each cell."
            ) from None

    @cached_property
    def distinct(self) -> tuple[Ints, list[str], list[Any]]:
        """Each row's code, and for each code its identity ("" if empty) and its first cell."""
        codes, found = self._factors
        if found.dtype.kind in "mM":
            values = list(pd.Index(found))
        else:  # a Python float would spell a single-precision 0.1 with all its error
            values = list(found) if found.dtype == np.float32 else found.tolist()
        keys = spellings(values)
        if len(codes) and codes.min() < 0:
            codes, keys, values = np.where(codes < 0, len(keys), codes), [*keys, ""], [*values, None]
        if keys is not values and len(set(keys)) < len(keys):
            merged, unique = pd.factorize(np.array(keys, object))
            first = np.unique(merged, return_index=True)[1]
            return merged[codes], unique.tolist(), [values[position] for position in first]
        return codes, keys, values

    def empty(self) -> Bools:
        """Mark the cells that are blank or spell a missing number."""
        if self.cells.dtype.kind != "O":
            return np.asarray(pd.isna(self.cells))
        codes, keys, _ = self.distinct
        return numerals.missing(keys)[codes]

    def numbers_and_words(self) -> tuple[Floats, Bools]:
        """Return the numbers, with NaN for other cells, and mark the cells that hold something else."""
        if self.cells.dtype.kind in "biuf":
            single = self.cells.dtype == np.float32 or (self.cells.dtype == float and self._was_single())
            plain = (
                numerals.widened(self.cells.astype(np.float32)) if single else self.cells.astype(np.float64)
            )
            return plain, np.zeros(len(self), bool)
        codes, keys, values = self.distinct
        filled = ~numerals.missing(keys)
        stored = np.fromiter(map(isinstance, values, repeat((float, np.floating, Decimal))), bool, len(keys))
        numbers = np.full(len(keys), np.nan)
        numbers[stored] = [
            float(str(value)) if isinstance(value, np.float32) else value
            for value in compress(values, stored)
        ]
        texts = list(compress(keys, filled & ~stored))
        numbers[filled & ~stored] = numerals.read_numbers(texts, self._decimal_mark(texts))
        return numbers[codes], (filled & np.isnan(numbers))[codes]

    def _was_single(self) -> bool:
        if not numerals.fit_single(self.cells) or not (self.cells > np.floor(self.cells)).any():
            return False
        cells = self.with_witnesses(witnesses.of_precision).cells
        return cells.dtype == float and numerals.was_single(cells)

    def _decimal_mark(self, texts: list[str]) -> str:
        if self.codebook.decimal_mark:
            return self.codebook.decimal_mark
        if self.source.whole.parts is not None and re.search("[.,]", "".join(texts)):
            texts = [*filter(None, self[:0].with_witnesses(witnesses.of_decimal_mark).distinct[1]), *texts]
        marked = [text for text in texts[:5000] if "," in text or "." in text]
        shown = numerals.decimal_marks(marked[:200]) or numerals.decimal_marks(texts)
        if shown:
            return "." if "." in shown else ","
        doubtful = set(filter(numerals.EITHER_WAY.fullmatch, texts))
        if not doubtful:
            return "."
        seen = "," if any("," in text for text in doubtful) else "."
        mark = self.source.decimal_mark(seen, numerals.likely_thousands(texts))
        if mark is None:
            self.refuse_values(
                [key in doubtful for key in self.distinct[1]],
                f"has numbers in which {seen!r} may mark either decimals or thousands",
                "Save the numbers without separators of thousands, or with another count of decimals.",
            )
        if mark != seen:
            self.source.note(f"Read {seen!r} in column {self.name!r} as a separator of thousands.")
        return mark or seen

    def numbers(self, required: bool = False) -> Floats:
        """Return finite numbers, with NaN for missing ones unless they are required."""
        numbers, words = self.numbers_and_words()
        if np.isfinite(numbers).all():
            return numbers
        self.refuse(words, "has values that are not numbers", "Write a plain number in each cell.")
        self.refuse(np.isinf(numbers), "has infinite values", "Replace them with finite numbers.")
        if required:
            self.refuse(np.isnan(numbers), "has no value", "Fill in these cells.")
        return numbers

    def missing_codes(self) -> list[float]:
        """Return the numbers whose value label says that they stand for none, as 999 = Unknown does."""
        labels = self.codebook.value_labels
        texts = [re.sub(r" \(code .*\)$", "", label) for label in labels.values()]
        unknown = numerals.missing(texts, numerals.MISSING | numerals.UNKNOWN)
        return [float(code) for code in compress(labels, unknown) if numerals.is_number(code)]

    def refuse_doubtful_codes(self, numbers: Floats) -> None:
        """Refuse a code such as 999 or -9 that lies beyond the measurements and is labelled in words."""
        labels = {
            float(code): label
            for code, label in self.codebook.value_labels.items()
            if code.removeprefix("-").isdecimal() and not re.search("[0-9]", label)
        }
        if not labels or not len(measured := numbers[~np.isin(numbers, list(labels)) & ~np.isnan(numbers)]):
            return
        for code in sorted(labels.keys() - self.missing_codes()):
            if code < 0 <= measured.min() or (code > measured.max() and _SENTINEL.fullmatch(spelling(code))):
                remedy = "Make it a missing value or, if it is a measurement, remove its label."
                self.refuse(numbers == code, f"has a number labelled {labels[code]!r}", remedy)

    def times(self) -> Floats:
        """Return lengths of time, none missing or negative."""
        times = self.numbers(required=True)
        if unknown := self.missing_codes():
            self.refuse(
                np.isin(times, unknown), "has a code that is labelled as missing", "Fill in the time."
            )
        self.refuse_doubtful_codes(times)
        self.refuse(times < 0, "has negative times", "A time is the length of a stage: 0 or more.")
        self.refuse(times > 1e30, "has times too large to add up", "Correct them, or use a larger unit.")
        return times

    def _absent(self) -> Bools:
        """Mark the codes that mean "no label". A spelling of missing is a label where it evidently is one."""
        keys = self.distinct[1]
        doubtful = numerals.missing(keys)
        if not any(compress(keys, doubtful)):
            return doubtful
        if not doubtful.all() and all(map(numerals.is_number, compress(keys, ~doubtful))):
            return doubtful
        if self.source.typed:  # such a table has a missing value of its own, so its text is meant
            return np.fromiter(map({"", "nan", "<NA>"}.__contains__, keys), bool, len(keys))
        spellings_of_missing = set(numerals.MISSING)
        if any(key.endswith("+") and key.count("+") >= len(key) - 1 for key in keys) or "pos" in keys:
            spellings_of_missing -= {"-", "--", "---", "–"}  # a negative result, beside +, ++ or 2+
        if not _REGIONS.isdisjoint(map(str.lower, keys)):
            spellings_of_missing -= {"na"}
        return numerals.missing(keys, spellings_of_missing)

    def labels(self, required: bool = False, least: int = 0) -> tuple[Ints, tuple[Label, ...]]:
        """Return each row's code (-1 if missing) and the labels, in an order that the rows do not affect.

        NA is a label if it takes that to make the `least` number of labels expected.
        """
        if (count := len(self._factors[1])) > limits.MOST_LEVELS:
            raise InputError(
                f"Column {self.name!r} has {count:,} different values; the limit for labels is "
                f"{limits.MOST_LEVELS:,}. Check that it is the right column, or group its values."
            )
        codes, keys, values = self.distinct
        failed = [key in numerals.FAILED_FORMULAS for key in keys]
        self.refuse_values(failed, "has a spreadsheet's error", "Correct the formula, or empty the cell.")
        absent = self._absent()
        if (
            len(keys) == least
            and "NA" in keys
            and absent.sum() == 1
            and not any(map(numerals.is_number, keys))
        ):
            absent[:] = False
        if spelt := [repr(key) for key in compress(keys, absent) if key]:
            self.source.note(f"Read {some(spelt)} in column {self.name!r} as missing.")
        groups = self._spellings(np.flatnonzero(~absent).tolist())
        own = [values[group[0]] for group in groups]
        levels: list[Label] = [keys[group[0]] for group in groups]
        if all(isinstance(value, bool | np.bool_) for value in own):
            levels = [bool(value) for value in own]
        elif not (self.source.typed and any(isinstance(value, str) for value in own)):
            numbers = [as_label(level) for level in levels]
            levels = levels if any(isinstance(number, str) for number in numbers) else numbers
        rank = {spelling(category): place for place, category in enumerate(self.categories or ())}
        order = sorted(
            range(len(groups)), key=lambda g: (rank.get(keys[groups[g][0]], 0), natural_order(levels[g]))
        )
        recode = np.full(len(keys), -1)
        for code, group in enumerate(order):
            recode[groups[group]] = code
        return self._filled(recode[codes], required), tuple(self._labelled(levels[group]) for group in order)

    def _labelled(self, code: Label) -> Label:
        label = self.codebook.value_labels.get(spelling(code))
        return code if label is None else CodedLabel(label, code)

    def arms(self) -> tuple[Ints, tuple[Label, ...]]:
        """Return the `labels` of treatments, and refuse a stray word that would pass for one among codes."""
        codes, labels = self.labels(least=2)
        words = np.array(
            [not numerals.is_number(spelling(code)) for code in codes_of(labels) or labels], bool
        )
        counts = np.bincount(codes[codes >= 0], minlength=len(labels))
        if self.categories is None and (~words).sum() > 1 and 20 * counts[words].sum() < counts.sum():
            remedy = "Correct them or, if they are arms, name all the arms in words."
            stray = np.isin(codes, np.flatnonzero(words & (counts <= 2)))
            self.refuse(stray, "codes the arms as numbers, but has other values", remedy)
        return codes, labels

    def _spellings(self, present: list[int]) -> list[list[int]]:
        """Group codes that differ only in case, spacing or the writing of a number, the commonest first."""
        codes, keys, _ = self.distinct
        if self.categories is not None:
            return [[code] for code in present]
        self._refuse_padded_twins()
        groups: dict[str | float, list[int]] = {}
        for code in present:
            groups.setdefault(loosely(keys[code]), []).append(code)
        # Where nothing but case tells the values apart, as in the genotypes AA, Aa and aa, it has a meaning.
        if len(groups) == len(present) or len({folded(keys[code]) for code in present}) == 1:
            return [[code] for code in present]
        counts = np.bincount(codes)
        for group in groups.values():
            group.sort(key=lambda code: (-counts[code], keys[code]))
            if len(group) > 1:
                others = some(repr(keys[code]) for code in group[1:])
                self.source.note(f"Read {others} in column {self.name!r} as {keys[group[0]]!r}.")
        return list(groups.values())

    def _refuse_padded_twins(self) -> None:
        """Refuse 01 beside 1, or 1,000 beside 1000, which may be one label or two."""
        keys = self.distinct[1]
        known = set(keys)
        bare = [re.sub(r"^0+(?=[0-9]+$)|(?<=[0-9])[,. ](?=[0-9]{3}$)", "", key) for key in keys]
        twins = [plain != key and plain in known for plain, key in zip(bare, keys, strict=True)]
        remedy = "Spell it one way or, if these differ, pass a frame in which the column is categorical."
        self.refuse_values(twins, "has a number that it also spells without these zeros or marks,", remedy)

    def _filled(self, codes: Ints, required: bool) -> Ints:
        if required:
            self.refuse(codes < 0, "has no value", "Fill in these cells.")
        return codes

    def codes(self, known: Sequence[Label], required: bool = False) -> Ints:
        """Return each row's position among known labels (-1 if missing), and refuse any other label."""
        codes, keys, _ = self.distinct
        found = match_labels([self._labelled(key) for key in keys], known)
        if -1 in found:
            among_numbers = all(numerals.is_number(spelling(label)) for label in known)
            absent = numerals.missing(keys) if among_numbers else numerals.missing(keys, numerals.MISSING)
            unseen = np.less(found, 0) & ~absent
            remedy = f"Use one of: {some(known, 12)}."
            self.refuse_values(unseen, "has values that are not among the known labels", remedy)
        return self._filled(np.array(found, np.int64)[codes], required)

    def ids(self) -> tuple[Ints, NDArray[Any]]:
        """Return each row's code, and the distinct ids in order of first appearance. Letter case counts."""
        if self.codebook.spelt is not None:
            return self.spelt().ids()
        cells = self.cells
        if cells.dtype.kind == "f":
            self.refuse(np.isnan(cells), "has no id", "Give every row an id.")
            if (cells == np.floor(cells)).all():
                self.refuse(
                    abs(cells) > 2.0 ** (np.finfo(cells.dtype).nmant + 1),
                    "has ids too long to be exact, which may have been rounded,",
                    "Store the ids as text.",
                )
                cells = cells.astype(np.int64)
        if cells.dtype.kind in "iu":
            return ids.code_integers(cells)
        codes, found = self._factors
        if len(self) > 1 and codes.min() >= 0 and ids.are_plain(found):
            return codes, found if self.source.typed else label_array(found)
        codes, keys, values = self.distinct
        self.refuse_values(self._absent(), "has no id", "Give every row an id.")
        self.refuse_values(
            ids.rounded(keys, values, self.source.typed),
            "has ids that a spreadsheet has rounded",
            "Export them again from their source, as text: their last digits are lost.",
        )
        if totals := ids.totals_among(keys):
            self.refuse_values(np.isin(keys, totals), "has the heading of a total", "Remove such rows.")
        is_text = self.source.typed and all(map(isinstance, values, repeat(str)))
        return codes, np.array(keys, object) if is_text else label_array(keys)

    def keys_among(self, named: Sequence[str]) -> Bools:
        """Mark the `distinct` values that are named, by their code or by their value label."""
        keys, labels = self.distinct[1], self.codebook.value_labels
        by_code = among(keys, named)
        return by_code | among([labels.get(key, key) for key in keys], named) if labels else by_code
