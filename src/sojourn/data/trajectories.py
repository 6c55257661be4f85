"""Patients' paths through one or more treatment decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Better, Bools, Floats, Ints, Label, Table
from sojourn.data.features import Covariate, Features
from sojourn.data.layouts.new_patients import read_awaiting
from sojourn.data.layouts.recorded import ReadingOptions, read_recorded
from sojourn.data.recoding import recode_stage
from sojourn.data.schema import Layout, Schema
from sojourn.data.stages import Ending, Stage
from sojourn.errors import InputError, require_choice
from sojourn.tables.events import NO, YES, Codes, EventCoding, event_column
from sojourn.tables.reader import Where

History: TypeAlias = Literal["full", "current"]
Covariates: TypeAlias = Sequence[str] | Sequence[Sequence[str]]

_BY_PATIENT = ("ids", "entry", "follow_up", "weights", "clusters", "at_risk_from")


@dataclass(frozen=True, repr=False)
class Trajectories:
    """Patients' paths through one or more treatment decisions.

    Attributes
    ----------
    ids : ndarray of shape (n_patients,)
        In order of first appearance.
    stages : tuple of Stage
        One for each stage of the schema, even if nobody entered it.
    schema : Schema
    better : {"longer", "shorter"}
    entry : ndarray of shape (n_patients,) or None
        When each patient entered, on the calendar. Dates are days since 1970-01-01.
    follow_up : ndarray of shape (n_patients,) or None
        The time from entry to the close of the data, known whether or not the event came first.
    notes : tuple of str
        What was skipped, dropped or reinterpreted on reading.
    adaptive : bool
        Whether this is an adaptive experiment's log, in which people's chances depended on earlier outcomes.
    weights : ndarray of shape (n_patients,) or None
        Sampling weights, all above 0, as the user gave them.
    clusters : ndarray of shape (n_patients,) or None
        A code from 0 for each patient's cluster. After `take`, some codes may be unused.
    at_risk_from : ndarray of shape (n_patients,) or None
        When each patient came under observation, on the clock of `Stage.start`. Nobody whose follow-up
        ended by then could be in the data, so a patient is at risk only after it.
    """

    ids: NDArray[Any]
    stages: tuple[Stage, ...]
    schema: Schema
    better: Better
    entry: Floats | None = None
    follow_up: Floats | None = None
    notes: tuple[str, ...] = ()
    adaptive: bool = False
    weights: Floats | None = None
    clusters: Ints | None = None
    at_risk_from: Floats | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        totals = self.summary().drop(columns=["stage", "arm", "entered", "moved_on"]).sum()
        stages = f"{len(self.stages)} stage" + "s" * (len(self.stages) > 1)
        endings = [f"{count:,} {ending}" for ending, count in totals.items()]
        counts = ", ".join([f"{len(self):,} patients", stages, *endings])
        return "\n".join([f"<Trajectories: {counts}; {self.better} is better>", *self.notes])

    @classmethod
    def from_long(
        cls,
        table: Table,
        *,
        arm: str,
        covariates: Covariates,
        time: str | None = None,
        event: str | None = None,
        censored: str | None = None,
        id: str | None = None,
        stage: str | None = None,
        event_value: Codes = None,
        no_event_values: Codes = None,
        categorical: Sequence[str] | None = None,
        propensity: str | None = None,
        open_arms: str | None = None,
        reward: str | None = None,
        better: Better = "longer",
        drop_unassigned: bool = False,
        stage_order: Sequence[Label] | None = None,
        entry: str | None = None,
        follow_up: str | None = None,
        date_order: str | None = None,
        adaptive: bool | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> "Trajectories":
        """Read a table with a row for each patient and stage entered, in any order.

        A row followed by another moved on; a last row without the event was censored.

        Parameters
        ----------
        table : frame or path
            A pandas or polars frame, or a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.
        arm : str
            The column of the treatment given.
        covariates : list of str, or one such list for each stage
            Columns known at the decision. One that is always empty at a stage is left out of it.
        time, event : str
            The columns of the length of the stage, and of whether it ended in the final event.
        censored : str
            In place of `event`, a column in which 0 is the event and any positive code is censored.
        id, stage : str, optional
            By default there is one stage, and patients are numbered from 1.
        event_value, no_event_values : label or list of labels, optional
            The codes of the event, unless they are 0/1, true/false or yes/no; and those that mean no event,
            if more than one other code occurs.
        categorical : list of str, optional
            Covariates whose numbers are codes.
        propensity : str, optional
            The column of the known chance of the arm received.
        open_arms : str, optional
            The column of the arms that the patient may get, such as "A|B". An empty cell opens all.
        reward : str, optional
            The column of an uncensored reward of any sign, in place of `time` and `event`.
        better : {"longer", "shorter"}
        drop_unassigned : bool
            Leave out patients who have no first arm, and censor others at a stage where they have none.
        stage_order : list, optional
            The stages from first to last, where neither their names nor their sizes tell.
        entry, follow_up : str, optional
            The columns of the moment of entry, and of the time from then to the close of the data.
        date_order : {"dmy", "mdy", "ymd"}, optional
            How to read entry dates such as 01/02/2024.
        adaptive : bool, optional
            Whether people's chances depended on earlier outcomes. That needs `entry`, `follow_up` and
            `propensity`. A log that an `Experiment` exported says so itself.
        where : mapping, optional
            Keep only the rows with these values, as in ``{"PARAMCD": "OS"}``.
        encoding : str, optional
            The encoding of a file's text, unless it is UTF-8, UTF-16 or Windows-1252.

        Returns
        -------
        Trajectories
        """
        require_choice("better", better, ("longer", "shorter"))
        event, coding = event_column(event, censored, event_value, no_event_values)
        layout = Layout.checked(
            False,
            id,
            stage,
            coding,
            arm=arm,
            time=time,
            event=event,
            propensity=propensity,
            open_arms=open_arms,
            reward=reward,
        )
        options = ReadingOptions(
            covariates,
            categorical,
            drop_unassigned,
            stage_order,
            entry,
            follow_up,
            date_order,
            adaptive,
            where,
            encoding,
        )
        return cls(better=better, **read_recorded(table, layout, options))

    @classmethod
    def from_wide(
        cls,
        table: Table,
        *,
        arms: Sequence[str],
        covariates: Covariates,
        times: Sequence[str] | None = None,
        events: str | Sequence[str] | None = None,
        censored: str | Sequence[str] | None = None,
        id: str | None = None,
        event_value: Codes = None,
        no_event_values: Codes = None,
        categorical: Sequence[str] | None = None,
        propensity: Sequence[str | None] | None = None,
        open_arms: Sequence[str | None] | None = None,
        reward: str | Sequence[str] | None = None,
        better: Better = "longer",
        drop_unassigned: bool = False,
        entry: str | None = None,
        follow_up: str | None = None,
        date_order: str | None = None,
        adaptive: bool | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> "Trajectories":
        """Read a table with a row for each patient. A stage was entered if its time is filled in.

        Arguments not described here are those of `from_long`.

        Parameters
        ----------
        table : frame or path
        arms, times : list of str
            A column for each stage. A time is the length of that stage.
        covariates : list of str, or one such list for each stage
            A single list is read at every stage, so it must be known from the start.
        events, censored : str or list of str
            A column for each stage, or one for all. Its value at the last stage entered counts.
        propensity, open_arms : list, optional
            A column, or None, for each stage.
        reward : str or list of str, optional
            A column for each stage, or one for the total. A stage was then entered if it has an arm.

        Returns
        -------
        Trajectories
        """
        require_choice("better", better, ("longer", "shorter"))
        events, coding = event_column(events, censored, event_value, no_event_values)
        layout = Layout.checked(
            True,
            id,
            None,
            coding,
            arm=arms,
            time=times,
            event=events,
            propensity=propensity,
            open_arms=open_arms,
            reward=reward,
        )
        options = ReadingOptions(
            covariates,
            categorical,
            drop_unassigned,
            None,
            entry,
            follow_up,
            date_order,
            adaptive,
            where,
            encoding,
        )
        return cls(better=better, **read_recorded(table, layout, options))

    @classmethod
    def from_schema(
        cls,
        table: Table,
        schema: Schema,
        better: Better,
        *,
        drop_unassigned: bool = False,
        where: Where = None,
        encoding: str | None = None,
    ) -> "Trajectories":
        """Read recorded patients with the roles that the columns had in a regime's training data."""
        stages, layout = schema.stages, schema.layout
        if layout.event_coding == EventCoding():  # training has settled which way they point
            layout = replace(layout, event_value=YES, no_event_values=NO)
        options = ReadingOptions(
            covariates=[[column.name for column in stage.covariates] for stage in stages],
            categorical=[column.name for stage in stages for column in stage.covariates if column.levels],
            drop_unassigned=drop_unassigned,
            stage_order=[stage.label for stage in stages] if layout.stage else None,
            where=where,
            encoding=encoding,
        )
        return cls(better=better, **read_recorded(table, layout, options))

    @classmethod
    def awaiting_decision(
        cls, table: Table, schema: Schema, better: Better, *, where: Where = None, encoding: str | None = None
    ) -> "Trajectories":
        """Read new patients in the training layout; each one's last stage is an open decision.

        In the long layout that is the last row, whose arm, time and event are not read. In the wide layout
        it is the first stage without a time, or the last one with a time if the event ended it or no stage
        follows.
        """
        ids, stages, notes = read_awaiting(table, schema, where, encoding)
        return cls(ids, stages, schema, better, notes=notes)

    def recoded(self, schema: Schema) -> "Trajectories":
        """Return these patients with the codes of another study's schema, as a regime fitted there needs."""
        schema = replace(schema, causes=self.schema.causes)  # how these patients fared is their own
        if schema.stages == self.schema.stages:
            return replace(self, schema=schema)
        if len(schema.stages) != len(self.stages):
            raise InputError(
                f"The regime has {len(schema.stages)} stages and these data have {len(self.stages)}. "
                "Use data with the same decisions."
            )
        if any(schema.layout.reward) != any(self.schema.layout.reward):
            raise InputError(
                "Of the regime and these data, one has times and the other rewards. Use one kind."
            )
        stages = map(recode_stage, self.stages, self.schema.stages, schema.stages)
        return replace(self, stages=tuple(stages), schema=schema)

    def summary(self) -> pd.DataFrame:
        """Count, by stage and arm, the patients who entered, moved on, had each event or were censored."""
        rows, causes = [], self.schema.causes
        for stage, schema in zip(self.stages, self.schema.stages, strict=True):
            for code, arm in enumerate(schema.arms):
                given = stage.arm == code
                count = np.bincount(stage.ending[given], minlength=len(Ending))
                moved_on, events, censored = count[[Ending.MOVED_ON, Ending.EVENT, Ending.CENSORED]]
                competing = [np.count_nonzero(given & (stage.cause == cause)) for cause in range(len(causes))]
                rows.append((schema.label, arm, count.sum(), moved_on, events, *competing, censored))
        endings = ["moved_on", "events", *(f"competing ({cause})" for cause in causes), "censored"]
        frame = pd.DataFrame(rows, columns=["stage", "arm", "entered", *endings])
        frame.attrs["better"] = self.better
        return frame

    def last_seen(self) -> tuple[Floats, Bools]:
        """Return each patient's time since entry when last seen, and whether that was at the event."""
        total, event = np.zeros(len(self)), np.zeros(len(self), bool)
        for stage in self.stages:
            total[stage.patients] = stage.start + stage.length
            event[stage.patients] = stage.ending == Ending.EVENT
        return total, event

    def take(self, patients: Ints | Bools | slice) -> "Trajectories":
        """Return the patients at the given positions, in that order; a position may repeat."""
        chosen = np.arange(len(self))[patients]
        stages = []
        for stage in self.stages:
            row_of = np.full(len(self), -1)
            row_of[stage.patients] = np.arange(len(stage))
            entered = np.flatnonzero(row_of[chosen] >= 0)
            stages.append(replace(stage[row_of[chosen[entered]]], patients=entered))
        by_patient = {name: getattr(self, name) for name in _BY_PATIENT}
        kept = {name: values[chosen] for name, values in by_patient.items() if values is not None}
        return replace(self, stages=tuple(stages), **kept)

    def features(self, stage: int, history: History = "full") -> Features:
        """Return what was known at a stage's decision, with a row for each entrant.

        Parameters
        ----------
        stage : int
            Position of the stage, from 0.
        history : {"full", "current"}
            "current" gives the stage's own covariates and the time elapsed. "full" adds all earlier
            covariates, arms and stage lengths.
        """
        now = self.stages[stage]
        columns = list(self.schema.stages[stage].covariates)
        blocks: list[Floats | Ints] = [now.covariates]
        taken = {column.name for column in columns}

        def add(values: Floats | Ints, *named: tuple[str, tuple[Any, ...] | None]) -> None:
            blocks.append(values)
            for name, levels in named:
                while name in taken:
                    name += "'"
                taken.add(name)
                columns.append(Covariate(name, levels))

        timed = now.reward is None
        if stage and timed:
            add(now.start, ("time elapsed", None))
        for earlier in range(stage if history == "full" else 0):
            then, schema = self.stages[earlier], self.schema.stages[earlier]
            rows = np.searchsorted(then.patients, now.patients)
            repeated = set(self.schema.stages[earlier + 1].repeated)
            kept = {at: each for at, each in enumerate(schema.covariates) if each.name not in repeated}
            named = [(f"{each.name} at stage {schema.label}", each.levels) for each in kept.values()]
            add(then.covariates[rows].take(np.fromiter(kept, np.int64), axis=1), *named)
            add(then.arm[rows], (f"arm at stage {schema.label}", schema.arms))
            if stage > 1 and timed:  # with one earlier stage, its length is the time elapsed
                add(then.length[rows], (f"length of stage {schema.label}", None))
        return Features(np.column_stack(blocks).astype(np.float64, copy=False), tuple(columns))
