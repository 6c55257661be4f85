"""What is known of a table and of its columns, besides their cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsInt

from sojourn.aliases import Ints

#: Columns that nobody expected are read one by one, until so many have been asked for.
_MOST_SURPRISES = 3


@dataclass(frozen=True)
class Codebook:
    """What a file says about a column, besides its cells.

    Attributes
    ----------
    description : str
        The variable's label in a SAS, Stata or SPSS file.
    value_labels : mapping
        Such a file's label for each code. The cells hold the codes.
    missing_ranges : tuple of (float, float)
        The least and the greatest of the codes that are declared missing. Their cells are already empty.
    fault : str
        Why the column cannot be read, if it cannot.
    decimal_mark : str
        The one that the column is known to have, if any.
    spelt : callable or None
        Of a text file's column that was parsed as numbers, reads again the text at the given places. It is
        needed only if they turn out to be ids or labels, for which 1.10 is not 1.1.
    """

    description: str = ""
    value_labels: Mapping[str, str] = field(default_factory=dict)
    missing_ranges: tuple[tuple[float, float], ...] = ()
    fault: str = ""
    decimal_mark: str = ""
    spelt: Callable[[Ints], Any] | None = None


NO_CODEBOOK = Codebook()


@dataclass
class Whole:
    """Where the rows at hand are only some of a table's, the way to the others. See `Column.with_witnesses`.

    Attributes
    ----------
    parts : callable or None
        Given a column's name, yields it a part at a time.
    witnesses : dict
        The cells that have been picked, by the column's name and the function that picked them.
    is_split : bool
        Whether the table is too long to be read at once.
    """

    parts: Callable[[str], Iterable[Any]] | None = None
    witnesses: dict[tuple[str, object], Any] = field(default_factory=dict)
    is_split: bool = False


@dataclass(frozen=True)
class Source:
    """What the columns of one table share.

    Attributes
    ----------
    typed : bool
        Whether the table has its own types and missing values, unlike a text file or a worksheet.
    unit : str
        What messages call a row.
    decimal_mark : callable
        Given the mark in a number such as 1,234, and whether its column suggests thousands, returns the
        table's decimal mark, or None if in doubt.
    notes : list of str
        What was skipped or reinterpreted.
    codebooks : dict
        By the column's position.
    whole : Whole
    counts : dict
        The totals of `add_up`.
    """

    typed: bool = True
    unit: str = "row"
    decimal_mark: Callable[[str, bool], str | None] = lambda seen, thousands: (
        "." if seen == "." and not thousands else None
    )
    notes: list[str] = field(default_factory=list)
    codebooks: dict[int, Codebook] = field(default_factory=dict)
    whole: Whole = field(default_factory=Whole)
    counts: dict[str, list[int]] = field(default_factory=dict)

    def note(self, text: str) -> None:
        """Record something that the user should know, once."""
        if text not in self.notes:
            self.notes.append(text)

    def count(self, template: str, *numbers: SupportsInt) -> None:
        """Record a note whose numbers, each a {} in the template, add up over the parts of a table."""
        self.add_up(template, numbers, lambda totals: template.format(*map("{:,}".format, totals)))

    def add_up(self, key: str, numbers: Iterable[SupportsInt], say: Callable[[list[int]], str]) -> None:
        """Add to some totals, and record what there is to `say` of them, if anything, in place of before."""
        totals = list(map(int, numbers))
        if key in self.counts:
            self.notes[:] = filter(say(self.counts[key]).__ne__, self.notes)
            totals = [one + other for one, other in zip(self.counts[key], totals, strict=True)]
        self.counts[key] = totals
        if text := say(totals):
            self.note(text)


@dataclass(frozen=True)
class FileTable:
    """The named columns of a file, each given by its position, and the number of each row in the file."""

    names: list[str]
    cells: Callable[[int], Any]
    places: Ints
    source: Source


class LazyColumns:
    """Gives the cells of a file's column, which is read only once it is asked for.

    Parameters
    ----------
    read : callable
        Given the positions of some columns, returns their cells by position.
    others : iterable of int
        The columns to read together when several have been asked for, since each reading has its cost.
    known : dict
        The columns that have been read.
    """

    def __init__(
        self, read: Callable[[list[int]], dict[int, Any]], others: Iterable[int], known: dict[int, Any]
    ) -> None:
        self._read, self._others, self._known, self._n_surprises = read, others, known, 0

    def __call__(self, position: int) -> Any:
        """Return a column's cells."""
        if position not in self._known:
            self._n_surprises += 1
            wanted = {position, *(self._others if self._n_surprises > _MOST_SURPRISES else ())}
            self._known |= self._read(sorted(wanted - self._known.keys()))
        return self._known[position]
