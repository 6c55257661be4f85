"""New patients from a file of any size, some at a time and each with all their rows and measurements."""

from collections.abc import Iterator

import numpy as np

from sojourn.aliases import Better, Ints, Table
from sojourn.data.layouts.new_patients import OPEN_ARMS, expected
from sojourn.data.schema import Schema
from sojourn.data.timing.measurements import refuse_unmatched
from sojourn.data.trajectories import Trajectories
from sojourn.tables.parts import SplitTable
from sojourn.tables.reader import Sheet, Where
from sojourn.tables.spool import Spool


class PatientsInParts:
    """Yields new patients who await a decision, with the place of each one's first row.

    Attributes
    ----------
    is_whole : bool
        Whether there is just one part.
    has_ids : bool
        If not, the patients of each part are numbered from 1.
    notes : list of str
        Complete once all parts have been read.
    """

    def __init__(
        self,
        spool: Spool,
        table: Table,
        schema: Schema,
        better: Better,
        measurements: Table | None,
        where: Where,
        encoding: str | None,
    ) -> None:
        self._schema, self._better, layout = schema, better, schema.layout
        covariates = [covariate for stage in schema.stages for covariate in stage.covariates]
        numeric = {each.name for each in covariates if each.levels is None}.union(filter(None, layout.time))
        self._table = SplitTable(spool, table, expected(schema), [OPEN_ARMS], numeric, where, encoding)
        self._visits = None
        if measurements is not None:
            expect = [layout.id, layout.measured_at, *schema.covariate_names()]
            self._visits = SplitTable(spool, measurements, expect, (), numeric, None, encoding)
        self._n_parts = max(each.n_parts for each in (self._table, self._visits) if each)
        self.is_whole, self.notes = self._n_parts == 1, self._table.first.notes
        self.has_ids = layout.id is not None and layout.id in self._table.first

    def __iter__(self) -> Iterator[tuple[Trajectories, Ints]]:
        for sheet, visits in self._sheets():
            patients = Trajectories.awaiting_decision(sheet, self._schema, self._better, measurements=visits)
            places = sheet.places
            if len(patients) < len(sheet):
                places = places[np.unique(sheet[self._schema.layout.id].ids()[0], return_index=True)[1]]
            yield patients, places
        refuse_unmatched(self._table.first.source)

    def _sheets(self) -> Iterator[tuple[Sheet, Sheet | None]]:
        table, visits, id = self._table, self._visits, self._schema.layout.id
        if self.is_whole:
            yield table.first, None if visits is None else visits.first
            return
        table.split(id if self.has_ids or visits else None, self._n_parts)
        if visits:
            visits.split(id, self._n_parts)
        # A part without patients joins its neighbour, so that its measurements are counted.
        with_patients = [part for part in range(self._n_parts) if table.has_rows_in(part)]
        for parts in np.split(np.arange(self._n_parts), with_patients[1:]):
            yield table.rows_in(parts.tolist()), None if visits is None else visits.rows_in(parts.tolist())
