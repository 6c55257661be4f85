"""A text file as a table: whole, with only the wanted columns in memory, or a batch of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn import limits
from sojourn.aliases import Ints
from sojourn.tables.formats.decoding import in_utf8
from sojourn.tables.formats.delimited.body import Body, Header, first_records
from sojourn.tables.formats.delimited.parsing import Plan, joined, parse, plan_for
from sojourn.tables.formats.delimited.records import Records, split_records, with_line_feeds
from sojourn.tables.formats.delimited.separators import find_separator
from sojourn.tables.formats.margins import MARGIN, source_of
from sojourn.tables.labels import positions_named
from sojourn.tables.source import Codebook, FileTable, LazyColumns, Source


class DelimitedFile:
    """A text file whose separator and header have been found.

    Parameters
    ----------
    content : callable
        Yields the file's bytes from its start, in pieces.
    expect : set of str
        The `name_key`s by which the header is known.
    encoding : str or None
    """

    def __init__(
        self, content: Callable[[], Iterable[bytes]], expect: set[str], encoding: str | None
    ) -> None:
        self._content, self._encoding = content, encoding
        text = self._text()
        start = next(text, b"")
        lines = [line.decode(errors="ignore") for line in start.split(b"\n", MARGIN)[:MARGIN]]
        self._separator = find_separator(lines, expect)
        pieces = split_records(chain([start] if start else [], text), self._separator)
        first = first_records(pieces)
        self._header = Header(first, expect)
        self._begun: Iterator[Records] | None = chain([first], pieces)
        self._source = source_of(self._header.top, self._separator)

    def table(self, wanted: set[str]) -> FileTable:
        """Read the columns with these `name_key`s, and any other when it is asked for."""
        places, known = self._read(positions_named(self._header.names, wanted), self._source)
        return FileTable(self._header.names, self._lazily(known), places, self._source)

    def batches(self, wanted: set[str], numeric: set[str], n_rows: int) -> Iterator[FileTable]:
        """Yield about so many rows at a time. Only the `numeric` columns may lose their spelling."""
        names = self._header.names
        plans = dict.fromkeys(positions_named(names, wanted), Plan())
        measured = self._plans(positions_named(names, numeric) if numeric else [], may_be_cut=False)
        plans |= {at: plan for at, plan in measured.items() if plan.shows_mark}
        self._source.codebooks.update({at: _codebook(plan) for at, plan in plans.items()})
        parts = parse(self._body().rows(self._source), len(names), plans, n_rows)
        no_rows = np.empty(0, np.int64), {at: np.empty(0, object) for at in plans}
        for places, part in chain([next(parts, no_rows)], parts):
            cells = {at: joined([part[at]], plan) for at, plan in plans.items()}
            yield FileTable(names, cells.__getitem__, places, self._source)

    def _text(self) -> Iterator[bytes]:
        return with_line_feeds(in_utf8(self._content(), self._encoding))

    def _body(self) -> Body:
        return Body(self._header, self._records, self._read_between)

    def _records(self) -> Iterator[Records]:
        """Begin a pass over the file. The first goes on from where the search for the header stopped."""
        pieces, self._begun = self._begun or split_records(self._text(), self._separator), None
        return pieces

    def _plans(self, positions: list[int], may_be_cut: bool = True) -> dict[int, Plan]:
        plans = {at: plan_for(self._header.top[:, at].tolist(), self._source, may_be_cut) for at in positions}
        mark = next((plan.mark for plan in plans.values() if plan.mark), "")  # pandas takes only one
        return {at: plan if plan.mark in ("", mark) else Plan() for at, plan in plans.items()}

    def _parse(self, rows: Iterator[Records], plans: Mapping[int, Plan]) -> tuple[Ints, dict[int, Any]]:
        places: list[Ints] = [np.empty(0, np.int64)]
        parts: dict[int, list[NDArray[Any]]] = {at: [] for at in plans}
        for its_places, part in parse(rows, len(self._header.names), plans):
            places.append(its_places)
            limits.require_room(sum(map(len, places)), len(plans))
            for at in plans:
                parts[at].append(part.pop(at))
        return np.concatenate(places), {at: joined(parts[at], plan) for at, plan in plans.items()}

    def _read(self, positions: list[int], source: Source) -> tuple[Ints, dict[int, Any]]:
        plans = self._plans(positions)
        places, columns = self._parse(self._body().rows(source), plans)
        if cut := [at for at, cells in columns.items() if cells is None]:
            columns |= self._read_text(cut)
        numeric = [at for at, plan in plans.items() if plan.mark]
        text = LazyColumns(self._read_text, numeric, {})
        for at in numeric:
            self._source.codebooks[at] = replace(_codebook(plans[at]), spelt=partial(_at, text, at, places))
        return places, columns

    def _lazily(self, known: dict[int, Any]) -> LazyColumns:
        return LazyColumns(lambda more: self._read(more, Source())[1], range(len(self._header.names)), known)

    def _read_text(self, positions: list[int]) -> dict[int, Any]:
        return self._parse(self._body().rows(Source()), dict.fromkeys(positions, Plan()))[1]

    def _read_between(self, positions: list[int], after: int, before: int) -> list[NDArray[Any]]:
        rows = (each[(after < each.places) & (each.places < before)] for each, _ in self._body().filled())
        columns = self._parse(rows, self._plans(positions, may_be_cut=False))[1]
        return [np.asarray(columns[at]) for at in positions]


def _codebook(plan: Plan) -> Codebook:
    return Codebook(decimal_mark=plan.mark if plan.shows_mark else "")


def _at(columns: LazyColumns, position: int, every_place: Ints, places: Ints) -> Any:
    return columns(position)[np.searchsorted(every_place, places)]
