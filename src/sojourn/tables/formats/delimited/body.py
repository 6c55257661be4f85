"""Keeping the records that are rows of the table, and refusing those whose cells may have slipped."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn import limits
from sojourn.aliases import Bools, Ints
from sojourn.errors import InputError, some
from sojourn.tables.formats.delimited.records import Records
from sojourn.tables.formats.footers import Ends, footer_length
from sojourn.tables.formats.margins import MARGIN, Skipped, Tally, find_header, starts_with_units
from sojourn.tables.labels import spelling
from sojourn.tables.numerals import is_number
from sojourn.tables.safe_csv import unguarded
from sojourn.tables.source import Source

#: The first rows that are looked at cell by cell: this many, or in a wide table fewer, but enough to show
#: which columns are measurements.
_TOP_ROWS, _TOP_CELLS, _FEWEST_TOP_ROWS = 2 * MARGIN, 100_000, 30
#: Besides its separators, an empty row may hold these bytes. The last two are a space that does not break.
_BLANK = b' \t\n\v\f"\xc2\xa0'


class Header:
    """The names of a table, where they stand, and the rows just below them.

    Attributes
    ----------
    names : list of str
    place : int
        The header's number among the records, from 1.
    top : ndarray of shape (n_rows, n_columns)
        The cells of the first rows, but for one of units.
    top_places, units : ndarray
        The numbers of those rows, and of the row of units if there is one.
    is_blank : ndarray of shape (256,)
        Whether an empty row may hold each byte.
    """

    def __init__(self, first: Records, expect: set[str]) -> None:
        widest = first.widths[:_TOP_ROWS].max(initial=1)
        if widest > limits.MOST_COLUMNS:
            raise InputError(f"it has {widest:,} columns; the limit is {limits.MOST_COLUMNS:,}.")
        row = find_header(lambda: first.cells(slice(MARGIN)), expect)
        titles = next(first.cells(slice(row, row + 1)))
        self._titles = [title.strip() for title in titles]
        self.names, self.place = [spelling(unguarded(title)) for title in titles], row + 1
        self._writings = {
            first.text[first.starts[row] : first.ends[row]],
            first.separator.join(self._titles).encode(),
            first.separator.join(f'"{title}"' for title in self._titles).encode(),
        }
        self.is_blank = np.zeros(256, bool)
        self.is_blank[list(_BLANK + first.separator.encode())] = True
        self._may_begin_oddity = self.is_blank.copy()
        self._may_begin_oddity[[writing[0] for writing in self._writings]] = True

        below = first[row + 1 : row + 1 + _TOP_ROWS]
        rows = np.flatnonzero(~(self.blank(below) | self.repeated(below)))
        rows = rows[: max(_TOP_CELLS // widest, _FEWEST_TOP_ROWS)]
        top = self.cells(below, rows)
        n_units = int(starts_with_units(top))
        self.top = top[n_units:]
        self.units, self.top_places = np.split(below.places[rows], [n_units])

    def cells(self, records: Records, rows: Ints | slice) -> NDArray[Any]:
        """Return the cells of some records, with a column for each name."""
        width = len(self.names)
        padded = [(cells + [""] * (width - len(cells)))[:width] for cells in records.cells(rows)]
        return np.array(padded, object).reshape(-1, width)

    def begins_plainly(self, records: Records) -> bool:
        """Say whether their first bytes show that none of these records is `blank` or `repeated`."""
        return not self._may_begin_oddity[records.codes[records.starts]].any()

    def blank(self, records: Records) -> Bools:
        """Mark the records with nothing filled in. A look at a few of its bytes clears almost any other."""
        blank = records.ends - records.starts == records.widths - 1
        rows = np.flatnonzero(self.is_blank[records.codes[records.starts]] & ~blank)
        for offset in (1, 2, -1, -2):
            if len(rows):
                start, size = records.starts[rows], records.ends[rows] - records.starts[rows]
                rows = rows[self.is_blank[records.codes[start + offset % size]]]
        if len(rows):
            blank[rows] = [not "".join(cells).strip() for cells in records.cells(rows)]
        return np.asarray(blank)

    def repeated(self, records: Records) -> Bools:
        """Mark the records that repeat the header, as where files were joined."""
        repeated, first_bytes = np.zeros(len(records), bool), records.codes[records.starts]
        for writing in self._writings:
            rows = np.flatnonzero(first_bytes == writing[0])
            for offset, code in enumerate(writing[:16]):
                if not len(rows):
                    break
                rows = rows[records.codes[records.starts[rows] + offset] == code]
            if len(rows):
                repeated[rows] = [
                    list(map(str.strip, row)) == self._titles for row in self.cells(records, rows)
                ]
        return repeated


def first_records(pieces: Iterator[Records]) -> Records:
    """Take enough records from the start of a file to find its `Header`."""
    taken: list[Records] = []
    for piece in pieces:
        taken.append(piece)
        if sum(map(len, taken)) > MARGIN + _TOP_ROWS or sum(each.widths.sum() for each in taken) > 2**20:
            break
    if not taken:
        raise InputError("it holds no table. Its first row should name the columns.")
    return Records.joined(taken)


class Body:
    """One pass over the rows of a table. Only at its end is it known that none is faulty.

    Parameters
    ----------
    header : Header
    pieces : callable
        Yields all the records of the file.
    read_between : callable
        Given some columns and two places, reads the cells of the rows between these in a pass of its own.
    """

    def __init__(
        self,
        header: Header,
        pieces: Callable[[], Iterable[Records]],
        read_between: Callable[[list[int], int, int], list[NDArray[Any]]],
    ) -> None:
        self._header, self._pieces, self._read_between = header, pieces, read_between
        self._n_named = max(at for at, name in enumerate(header.names) if name) + 1
        self._skipped, self._short, self._n_rows = Skipped(), Tally(), 0

    def filled(self) -> Iterator[tuple[Records, Ints]]:
        """Yield the records below the header that may be rows, and the places of the empty ones."""
        header = self._header
        for piece in self._pieces():
            records = piece
            if len(piece) and piece.places[0] <= header.place:
                records = piece[header.place - piece.places[0] + 1 :]
            elif len(piece) and piece.places[0] > header.units.sum() and header.begins_plainly(piece):
                yield piece, piece.places[:0]
                continue
            blank, repeated = header.blank(records), header.repeated(records)
            self._skipped.repeats.add(records.places[repeated])
            dropped = blank | repeated | (records.places == header.units.sum())
            yield records[~dropped] if dropped.any() else records, records.places[blank]

    def rows(self, source: Source) -> Iterator[Records]:
        """Yield the rows, and at the end note what was skipped."""
        skipped = self._skipped
        held: deque[tuple[Records, Ints]] = deque()  # until enough follows to show that it is no footer
        for piece in self.filled():
            held.append(piece)
            while sum(len(records) for records, _ in islice(held, 1, None)) > MARGIN:
                records, blank = held.popleft()
                skipped.blank.add(blank)
                yield self._checked(records)
        last, blank = Records.joined([each for each, _ in held]), np.concatenate([each for _, each in held])
        end = len(last) - self._footer_length(last, blank)
        skipped.above.add(np.arange(1, self._header.place))
        skipped.units.add(self._header.units)
        skipped.footer.add(last.places[end:])
        skipped.blank.add(blank[blank < last.places[:end].max(initial=0)])
        yield self._checked(last if end == len(last) else last[:end])
        skipped.report(source)
        self._judge_short_rows(source, last.places[:end].max(initial=0))

    def _footer_length(self, last: Records, blank: Ints) -> int:
        header = self._header
        if not len(last) or is_number(
            next(filter(None, map(spelling, next(last.cells(slice(-1, None))))), "")
        ):
            return 0
        # Notes have few cells, so a wide table's last rows need not all be taken apart.
        n_cells = np.cumsum(last.widths[::-1][: MARGIN + 1])
        bottom = slice(-max(int((n_cells < _TOP_CELLS).sum()), _FEWEST_TOP_ROWS), None)
        is_above = header.top_places < last.places[bottom][0]
        places = np.append(header.top_places[is_above], last.places[bottom])
        cells = np.concatenate([header.top[is_above], header.cells(last, bottom)])
        ends = Ends(cells, np.isin(places - 1, blank))
        if n_between := self._n_rows + len(last) - len(places):
            span = header.top_places[-1], last.places[bottom][0]
            ends = Ends(
                cells, ends.after_blank, n_between, lambda columns: self._read_between(columns, *span)
            )
        return min(footer_length(ends), len(last))

    def _checked(self, rows: Records) -> Records:
        """Refuse a row with too many cells, and keep count of those with too few."""
        self._n_rows += len(rows)
        width = len(self._header.names)
        if (rows.widths == width).all():
            return rows
        self._short.add(rows.places[rows.widths < self._n_named])
        ends_in_separator = rows.codes[rows.ends - 1] == ord(rows.separator)
        long = np.flatnonzero(rows.widths - ends_in_separator > width)
        spilt = ("".join(cells[width:]).strip() for cells in rows.cells(long))
        if bad := [place for place, text in zip(rows.places[long], spilt, strict=True) if text]:
            raise InputError(
                f"line {some(bad)} has more cells than the {self._n_named} that the header names. "
                "Put quotation marks around any value that contains the separator, and name every column "
                "(in R, write with row.names=FALSE)."
            )
        return rows

    def _judge_short_rows(self, source: Source, last_place: int) -> None:
        """Some programs leave out the empty cells at the end of a row, but then they do so in every row."""
        short = self._short
        if short.count == 1 or (short.count and self._some_row_ends_empty(last_place)):
            raise InputError(
                f"line {some(short.first)} has fewer cells than the {self._n_named} that the header names, "
                "so values may be in the wrong columns or the file cut short. Give every row all its "
                "separators."
            )
        if short.count:
            source.note(
                f"Read the absent last cells of {short.count:,} lines as empty ({some(short.first)})."
            )

    def _some_row_ends_empty(self, last_place: int) -> bool:
        for rows, _ in Body(self._header, self._pieces, self._read_between).filled():
            full = np.flatnonzero((rows.widths >= self._n_named) & (rows.places <= last_place))
            may_be_empty = (rows.widths[full] > self._n_named) | self._header.is_blank[
                rows.codes[rows.ends[full] - 1]
            ]
            if any(not cells[self._n_named - 1].strip() for cells in rows.cells(full[may_be_empty])):
                return True
        return False
