"""Which row of a table holds each patient's record of each stage, in the long and the wide layout."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sojourn import limits
from sojourn.aliases import Bools, Ints, Label
from sojourn.data.schema import ColumnsByStage, Layout, at_stage
from sojourn.errors import InputError, some
from sojourn.tables.clocks import read_on_scale
from sojourn.tables.columns import Column
from sojourn.tables.labels import codes_of, folded, label_key, match_labels, spelling
from sojourn.tables.numerals import read_number
from sojourn.tables.reader import Sheet

Values = TypeVar("Values", bound=NDArray[Any])

_COUNTING = (
    "first second third fourth fifth sixth seventh eighth ninth tenth",
    "one two three four five six seven eight nine ten",
    "i ii iii iv v vi vii viii ix x",
)
_RANKS = {word: rank for words in _COUNTING for rank, word in enumerate(words.split(), 1)}
_RANK = re.compile(rf"([0-9]{{1,9}})(?:st|nd|rd|th)?|\b({'|'.join(_RANKS)})\b")


@dataclass(frozen=True)
class Entrants:
    """The patients who entered each stage.

    Attributes
    ----------
    ids : ndarray of shape (n_patients,)
    depth : ndarray of shape (n_patients,)
        How many stages each patient entered.
    patients, rows : sequence of ndarray
        For each stage, the increasing positions of its entrants in `ids`, and their rows in the table.
    """

    ids: NDArray[Any]
    depth: Ints
    patients: Sequence[Ints]
    rows: Sequence[Ints]

    def last(self, stage: int) -> Bools:
        """Mark the entrants of a stage who entered no later one."""
        return self._last[stage]

    @cached_property
    def _last(self) -> list[Bools]:
        return [self.depth[patients] == stage + 1 for stage, patients in enumerate(self.patients)]

    def cut(self, depth: Ints) -> "Entrants":
        """Keep only so many stages of each patient; a patient with none is left out."""
        position = np.cumsum(depth > 0) - 1
        kept = [depth[patients] > stage for stage, patients in enumerate(self.patients)][: depth.max()]
        return Entrants(
            self.ids[depth > 0],
            depth[depth > 0],
            [position[patients[keep]] for patients, keep in zip(self.patients, kept, strict=False)],
            [rows[keep] for rows, keep in zip(self.rows, kept, strict=False)],
        )


def joined(rows: Sequence[Ints]) -> Ints:
    """Put the rows of several stages one after the other."""
    return rows[0] if len(rows) == 1 else np.concatenate(rows)


def read_by_stage(
    sheet: Sheet, names: ColumnsByStage, rows: Sequence[Ints], read: Callable[[Column], Values]
) -> dict[int, Values]:
    """Read a role's cells in the given rows of each stage; a column of several stages is read once."""
    stages_of: dict[str, list[int]] = {}
    for stage, its_rows in enumerate(rows):
        if len(its_rows) and (name := at_stage(names, stage)) is not None:
            stages_of.setdefault(name, []).append(stage)
    found: dict[int, Any] = {}
    for name, stages in stages_of.items():
        values, first = read(sheet[name][joined([rows[stage] for stage in stages])]), 0
        for stage in stages:
            found[stage] = values[first : first + len(rows[stage])]
            first += len(rows[stage])
    return found


def _read_ids(sheet: Sheet, name: str | None) -> tuple[Ints, NDArray[Any]]:
    """Return each row's patient and the ids, which are row numbers from 1 if no column holds them."""
    return (np.arange(len(sheet)), np.arange(1, len(sheet) + 1)) if name is None else sheet[name].ids()


def order_stages(column: Column, given: Sequence[Label]) -> tuple[Ints, tuple[Label, ...]]:
    """Return each row's stage, counted from 0, and the stages' labels from first to last."""
    codes, named = column.labels(required=True)
    labels = codes_of(named) or named  # a code has an order, and is what rules call the stage
    if len(labels) > limits.MOST_STAGES:
        raise InputError(
            f"Column {column.name!r} has {len(labels):,} stages; the limit is {limits.MOST_STAGES}. "
            "Check that it is the column that counts each patient's decisions."
        )
    keys = [spelling(label) for label in labels]
    ranks: Sequence[float] | None
    if given:
        ranks = match_labels(named, [label_key(label) for label in given])
        column.refuse(np.less(ranks, 0)[codes], "has stages that stage_order leaves out", "Add them to it.")
    else:
        ranks = range(len(labels)) if column.ordered else _ranks_in_names(keys)
    if ranks is None:  # nobody skips a stage, so one with fewer entrants can only come later
        ranks = (-np.bincount(codes)).tolist()
    if len(set(ranks)) < len(labels):
        raise InputError(
            f"The order of the stages {some(map(repr, labels))} in column {column.name!r} cannot be told. "
            "List them from first to last in stage_order, or number them."
        )
    order = np.argsort(ranks)
    return np.argsort(order)[codes], tuple(labels[at] for at in order)


def order_in_time(sheet: Sheet, layout: Layout) -> Ints:
    """Return each row's stage, counted from 0, where only their starts or stops order a patient's rows."""
    patient_of, ids = sheet[layout.id].ids()
    if len(ids) == len(sheet):
        return np.zeros(len(sheet), np.int64)
    named = [name for name in (layout.stop[0], layout.start[0]) if name is not None and name in sheet]
    order = np.lexsort([*(read_on_scale(sheet[name], layout.date_order)[1] for name in named), patient_of])
    stage_of = np.empty(len(sheet), np.int64)
    stage_of[order] = np.arange(len(sheet)) - np.searchsorted(patient_of[order], patient_of[order])
    if layout.every is None:
        remedy = "Each row is a decision, unless every sets decisions at a regular interval."
        problem = f"gives a patient more than {limits.MOST_STAGES} stages"
        sheet[layout.id].refuse(stage_of >= limits.MOST_STAGES, problem, remedy)
    return stage_of


def _ranks_in_names(keys: list[str]) -> list[float] | None:
    """Rank numbers, and names that differ only in a count, such as "line 2" or "second line"."""
    numbers = [read_number(key, ".") for key in keys]
    if not np.isnan(numbers).any():
        return numbers
    names = [folded(key.replace("_", " ")) for key in keys]
    counts = [list(_RANK.finditer(name)) for name in names]
    if any(len(found) != 1 for found in counts) or len({_RANK.sub("#", name) for name in names}) > 1:
        return None
    return [int(found[1]) if found[1] else _RANKS[found[2]] for (found,) in counts]


def long_entrants(sheet: Sheet, id_name: str | None, stage_of: Ints, labels: Sequence[Label]) -> Entrants:
    """Arrange rows that come in any order, and refuse a stage that is repeated or skipped."""
    patient_of, ids = _read_ids(sheet, id_name)
    if len(ids) == len(sheet) and not stage_of.any():
        nobody = [patient_of[:0]] * (len(labels) - 1)
        return Entrants(ids, np.ones(len(ids), np.int64), [patient_of, *nobody], [patient_of, *nobody])
    patients, rows, before = [], [], np.ones(len(ids), bool)
    by_stage = np.argsort(stage_of.astype(np.min_scalar_type(len(labels))), kind="stable")
    ends = np.cumsum(np.bincount(stage_of, minlength=len(labels)))
    for stage, (label, here) in enumerate(zip(labels, np.split(by_stage, ends[:-1]), strict=True)):
        row_of = np.full(len(ids), -1)
        row_of[patient_of[here]] = here
        entered = np.flatnonzero(row_of >= 0)
        if len(entered) < len(here):
            sheet[id_name][here].refuse(
                np.bincount(patient_of[here])[patient_of[here]] > 1,
                "repeats a patient" + f" at stage {label}" * (len(labels) > 1),
                "Keep one row for each patient and stage, and name the stage column if there is one. If the "
                "rows are visits, name measured_at; if they are each analysed, as two eyes are, name this "
                "column in clustered_by and not in id.",
            )
        if not before[entered].all():
            sheet[id_name][here].refuse(
                ~before[patient_of[here]],
                f"has patients at stage {label} who have no row for stage {labels[stage - 1]}",
                "Give each patient a row for every stage up to their last.",
            )
        patients.append(entered)
        rows.append(row_of[entered])
        before = row_of >= 0
    return Entrants(ids, np.bincount(patient_of), patients, rows)


def wide_entrants(sheet: Sheet, id_name: str | None, depth: Ints, n_stages: int) -> Entrants:
    """Arrange a table with a row per patient, given how many stages each one entered."""
    patient_of, ids = _read_ids(sheet, id_name)
    if len(ids) < len(sheet):
        repeated = np.bincount(patient_of)[patient_of] > 1
        sheet[id_name].refuse(repeated, "repeats a patient", "The wide layout has one row for each patient.")
    patients = [np.flatnonzero(depth > stage) for stage in range(n_stages)]
    return Entrants(ids, depth, patients, patients)


def no_arm(column: Column) -> Bools:
    """Mark the rows that name no arm."""
    return column.labels(least=2)[0] < 0


def stage_markers(layout: Layout) -> ColumnsByStage:
    """Return the column of each stage of the wide layout that is filled in once the stage is on record."""
    return next(
        names
        for names in (layout.time, layout.stop, layout.start, layout.arm)
        if any(names) and len(names) == len(layout.arm)
    )


def recorded_stages(sheet: Sheet, layout: Layout, unassigned: Callable[[int], Bools]) -> Ints:
    """Count the stages on record in each wide row: those with a time or, under rewards, an arm."""
    depth = np.zeros(len(sheet), np.int64)
    names = stage_markers(layout)
    for stage, name in enumerate(names):
        if name not in sheet:
            continue
        if any(layout.reward):
            recorded = ~unassigned(stage)
        elif any(layout.stop):
            recorded = ~sheet[name].empty()
        else:
            times = sheet[name].numbers()
            recorded = ~np.isnan(times)
            if (times == 0).any():  # some programs pad the stages never entered with no arm and a time of 0
                recorded &= ~((times == 0) & unassigned(stage))
        sheet[name].refuse(
            recorded & (depth < stage),
            f"is filled in although {names[stage - 1]!r}, or a stage before it, is empty",
            "Fill in every stage up to each patient's last.",
        )
        depth += recorded
    return depth
