"""Dated measurements, of which a decision sees the latest that was taken by then."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sojourn.aliases import Floats, Ints, Table
from sojourn.data.layouts.entrants import Entrants
from sojourn.data.schema import Layout
from sojourn.errors import InputError, some
from sojourn.tables.clocks import Clock
from sojourn.tables.columns import Column
from sojourn.tables.reader import Sheet, read_table
from sojourn.tables.source import Source, Whole

#: A measurement that is later than a decision by less than this share of the time is at the decision.
_ROUNDING = 1e-9
_UNUSED = (
    "Of {} rows of measurements, {} follow the patient's last decision and {} belong to nobody here; neither "
    "kind is used."
)


@dataclass(frozen=True)
class Visits:
    """A table of measurements, before its rows are matched to patients.

    Attributes
    ----------
    sheet : Sheet
    names : frozenset of str
        The covariates that it holds.
    baseline : frozenset of str
        Those that the patients' table holds too. Its value stands until the first measurement.
    """

    sheet: Sheet
    names: frozenset[str]
    baseline: frozenset[str]


def open_visits(
    sheet: Sheet, layout: Layout, table: Table | None, covariates: Sequence[str], encoding: str | None
) -> tuple[Sheet, Visits]:
    """Return the patients' table with a row for each stage, and the measurements: by default its own rows."""
    visits = sheet
    if table is not None:
        visits = read_table(table, [layout.id, layout.measured_at, *covariates], encoding=encoding)
        if not len(visits) and not visits.source.whole.is_split:
            raise InputError("The measurements have no rows below their header.")
    for name in (layout.id, layout.measured_at):
        if name not in visits:
            raise InputError(f"The measurements have no column {name!r}, only {some(visits.names, 30)}.")
    names = frozenset(name for name in covariates if name in visits)
    if not names:
        raise InputError(f"The measurements hold none of the covariates, only {some(visits.names, 30)}.")
    if absent := [name for name in covariates if name not in names and name not in sheet]:
        raise InputError(f"Neither the table nor the measurements have a column {absent[0]!r}.")
    has_role = layout.measured_at in [name for _, name in layout.roles()]
    if table is None or (layout.measured_at in sheet and not has_role):
        fixed = [name for name in covariates if name not in names]
        return _without_repeats(sheet, layout, fixed), Visits(visits, names, frozenset())
    return sheet, Visits(visits, names, frozenset(name for name in names if name in sheet))


def _without_repeats(sheet: Sheet, layout: Layout, covariates: Sequence[str]) -> Sheet:
    """Keep one row for each patient and stage, where each visit's row repeats what is known of the stage."""
    stage = layout.stage if layout.wide or layout.stage else layout.start[0] or layout.stop[0]
    group = sheet[layout.id].ids()[0]
    if stage is not None and stage in sheet:
        group = pd.factorize(group * len(sheet) + sheet[stage].distinct[0])[0]
    first = np.unique(group, return_index=True)[1]
    for name in (*(name for _, name in layout.roles()), *covariates):
        if name in sheet:
            codes = sheet[name].distinct[0]
            sheet[name].refuse(
                codes != codes[first[group]],
                "changes between the visits of one patient and stage",
                "Repeat it on each visit's row. For a treatment that starts later, see treated_at and every.",
            )
    return sheet.take(first)


@dataclass(frozen=True)
class Measurements:
    """The measurements that some decision may see, sorted by patient and time.

    Attributes
    ----------
    visits : Visits
    rows, patient, time : ndarray of shape (n_measurements,)
        The row of each in its table, whose it is, and when it was taken on the study's clock.
    """

    visits: Visits
    rows: Ints
    patient: Ints
    time: Floats

    @classmethod
    def of(
        cls,
        visits: Visits,
        sheet: Sheet,
        layout: Layout,
        entrants: Entrants,
        clock: Clock,
        starts: Sequence[Floats],
    ) -> Self:
        """Match the measurements to the patients, and leave out all that follow a patient's last decision."""
        patient = _match_patients(visits.sheet[layout.id], entrants)
        rows = np.flatnonzero(patient >= 0)
        time = clock.read_filled(visits.sheet[layout.measured_at][rows], patient[rows])
        last_decision = np.zeros(len(entrants.ids))
        for patients, start in zip(entrants.patients, starts, strict=True):
            last_decision[patients] = start
        in_time = time <= last_decision[patient[rows]] * (1 + _ROUNDING)
        sheet.source.count(_UNUSED, len(patient), np.count_nonzero(~in_time), len(patient) - len(rows))
        if count := len(entrants.ids) - len(np.unique(patient[rows[time <= 0]])):
            sheet.source.count("{} patients have no measurement by their first decision.", count)
        rows, time = rows[in_time], time[in_time]
        order = np.lexsort((time, patient[rows]))
        return cls(visits, rows[order], patient[rows[order]], time[order])

    def latest(
        self, name: str, own: Column | None, patients: Ints, times: Floats, code: Callable[[Column], Floats]
    ) -> Floats:
        """Return a covariate's latest value at each decision, or where there is none its cell in `own`."""
        column = self.visits.sheet[name][self.rows]
        values = code(column if own is None else _joined(column, own))
        measured = values[: len(column)]
        latest = np.full(len(patients), np.nan) if own is None else values[len(column) :]
        filled = np.flatnonzero(~np.isnan(measured))
        if not len(filled):
            return latest
        moments, rank = np.unique(self.time[filled], return_inverse=True)
        key = self.patient[filled] * len(moments) + rank
        column[filled[1:]].refuse(
            (np.diff(key) == 0) & (np.diff(measured[filled]) != 0),
            "has a second, different value for one patient and moment",
            "Keep one of them, or add the time of day.",
        )
        passed = np.searchsorted(moments, times * (1 + _ROUNDING), side="right")
        before = np.searchsorted(key, patients * len(moments) + passed) - 1
        is_theirs = (before >= 0) & (self.patient[filled[before]] == patients)
        return np.where(is_theirs, measured[filled[before]], latest)


def _match_patients(column: Column, entrants: Entrants) -> Ints:
    """Return the position of each row's patient, or -1."""
    codes, ids = column.ids()
    known, named = (pd.Index(each.astype(str)) for each in (entrants.ids, ids))
    position = known.get_indexer(named)
    if (position < 0).any():
        bare_known, bare_named = (each.str.casefold().str.lstrip("0") for each in (known, named))
        misspelt = (position < 0) & bare_named.isin(bare_known[~known.isin(named)])
        problem = "of the measurements has ids that differ from the patients' in case or leading zeros"
        column.refuse(misspelt[codes], problem, "Spell them alike in both tables.")
    if not (position >= 0).any() and not column.source.whole.is_split:
        raise InputError(
            f"No id of the measurements ({some(ids, 3)}) is among the patients' ({some(entrants.ids, 3)}). "
            "Use the same ids in both tables."
        )
    return np.asarray(position[codes])


def refuse_unmatched(source: Source) -> None:
    """Refuse the measurements of a table read in parts, if none belonged to a patient of any part."""
    n_rows, _, n_unmatched = source.counts.get(_UNUSED, (1, 0, 0))
    if n_rows == n_unmatched:
        raise InputError("No id of the measurements is among the patients'. Use the same ids in both tables.")


def _joined(first: Column, second: Column) -> Column:
    """Put the cells of two tables in one column. Each table reads its own numbers, by its decimal mark."""
    cells = []
    for column in (first, second):
        numbers, words = column.numbers_and_words()
        cells.append(column.spelt().cells if words.any() or column.categories is not None else numbers)
    return replace(
        first,
        cells=np.concatenate(cells, dtype=object),
        places=np.concatenate([first.places, second.places]),
        source=replace(first.source, whole=Whole()),
        categories=first.categories or second.categories,
        codebook=replace(first.codebook if first.codebook.value_labels else second.codebook, spelt=None),
    )
