"""A study: each patient's covariates, treatments and outcome over one or more treatment decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sojourn.aliases import Better, Bools, Floats, Ints, Label, Table
from sojourn.data.features import Features
from sojourn.data.history import known_at
from sojourn.data.layouts.new_patients import read_awaiting
from sojourn.data.layouts.options import ReadingOptions, split_arguments
from sojourn.data.layouts.recorded import read_recorded
from sojourn.data.recoding import recode_stage
from sojourn.data.schema import Layout, Schema
from sojourn.data.stages import Ending, Stage
from sojourn.errors import InputError, require_choice, some, warn
from sojourn.tables.events import NO, YES, Codes
from sojourn.tables.reader import Where

History: TypeAlias = Literal["full", "current"]
Covariates: TypeAlias = Sequence[str] | Sequence[Sequence[str]]

_BY_PATIENT = ("ids", "entry", "follow_up", "weights", "clusters", "at_risk_from", "ended")


@dataclass(frozen=True, repr=False)
class Trajectories:
    """A study: each patient's covariates, treatments and outcome over one or more treatment decisions.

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
    ended : ndarray of shape (n_patients,) or None
        Among new patients, those whose record ends in an event before they were given an arm.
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
    ended: Bools | None = None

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
        covariates: Covariates,
        arm: str | None = None,
        time: str | None = None,
        start: str | None = None,
        stop: str | None = None,
        event: str | None = None,
        censored: str | None = None,
        id: str | None = None,
        stage: str | None = None,
        event_value: Codes = None,
        no_event_values: Codes = None,
        competing_values: Codes = None,
        competing_events: str | Sequence[str] | None = None,
        competing_times: str | Sequence[str] | None = None,
        measurements: Table | None = None,
        measured_at: str | None = None,
        every: float | None = None,
        treated_at: str | None = None,
        decisions: int | None = None,
        at_risk_from: str | None = None,
        weights: str | None = None,
        clustered_by: str | None = None,
        times_are_lengths: bool = False,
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
        start, stop : str
            In place of `time`, the numbers or dates at which the stage began and ended. Time counts from the
            patient's first start, in days for dates. `stop` alone is a time since the first decision.
        censored : str
            In place of `event`, a column in which 0 is the event and any positive code is censored.
        id, stage : str, optional
            By default there is one stage, and patients are numbered from 1.
        event_value, no_event_values : label or list of labels, optional
            The codes of the event, unless they are 0/1, true/false or yes/no; and those that mean no event,
            if more than one other code occurs.
        competing_values : label or list of labels, optional
            The codes of other events that rule out the one studied, such as death before relapse.
        competing_events, competing_times : str or list of str, optional
            For such events in columns of their own: each one's flag and, unless it is the row's own end, its
            time since the first decision or its date. The first event on record counts.
        measurements : frame or path, optional
            Covariates with a row for each patient and visit. A decision sees the latest value by then.
        measured_at : str, optional
            The column of each visit's time or date. Without `measurements`, `table` has a row for each visit.
        every : float, optional
            Make a decision at this interval, for a treatment that may start at any time. Its arm says whether
            the treatment is started before the next one.
        treated_at : str, optional
            With `every` and a row for each patient, the column of when treatment began, empty if it never
            did. `arm` may then be left out, and the arms are "wait" and "start".
        decisions : int, optional
            With `every`, how many. By default, enough to reach the last start of treatment.
        at_risk_from : str, optional
            The column of when the patient came under observation, if later than the first decision.
        weights, clustered_by : str, optional
            The columns of each patient's sampling weight, and of the independent unit, such as a centre.
        times_are_lengths : bool
            Accept times that look cumulative, since they never fall from one stage to the next.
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
            In an adaptive log, the columns of the moment of entry, and of the time from then to its close.
        date_order : {"dmy", "mdy", "ymd"}, optional
            How to read dates such as 01/02/2024.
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
        arguments = {
            name: value for name, value in locals().items() if name not in ("cls", "table", "better")
        }
        return cls._read(table, *split_arguments(False, **arguments), better)

    @classmethod
    def from_wide(
        cls,
        table: Table,
        *,
        arms: Sequence[str],
        covariates: Covariates,
        times: Sequence[str] | None = None,
        events: str | Sequence[str] | None = None,
        better: Better = "longer",
        **options: Any,
    ) -> "Trajectories":
        """Read a table with a row for each patient. A stage was entered if its time is filled in.

        Parameters
        ----------
        table : frame or path
        arms, times : list of str
            A column for each stage. A time is the length of that stage.
        covariates : list of str, or one such list for each stage
            A single list is read at every stage, so it must be known from the start.
        events : str or list of str
            A column for each stage, or one for all. Its value at the last stage entered counts.
        better : {"longer", "shorter"}
        **options
            The other arguments of `from_long`, but for `stage` and `stage_order`. `censored` is given as
            `events` is. `propensity` and `open_arms` list a column, or None, for each stage. `reward` is a
            column for each stage, or one for the total; a stage was then entered if it has an arm. `start`
            and `stop` list a column for each stage, but one of them may be a single column: the start of
            the first stage, or the stop of the last.

        Returns
        -------
        Trajectories
        """
        if of_long := options.keys() & {"stage", "stage_order", "arm", "time", "event"}:
            raise TypeError(f"from_wide got an unexpected keyword argument {of_long.pop()!r}")
        roles = {"arm": arms, "time": times, "event": events, "covariates": covariates}
        return cls._read(table, *split_arguments(True, **roles, **options), better)

    @classmethod
    def _read(cls, table: Table, layout: Layout, options: ReadingOptions, better: Better) -> "Trajectories":
        require_choice("better", better, ("longer", "shorter"))
        data = cls(better=better, **read_recorded(table, layout, options))
        if data.at_risk_from is None:
            return data
        never = (data.at_risk_from > 0) & (data.at_risk_from >= data.last_seen()[0] * (1 - 1e-9))
        if never.all():
            raise InputError(f"Nobody is followed beyond {layout.at_risk_from!r}. Check that column's clock.")
        if not never.any():
            return data
        note = (
            f"Left out {never.sum():,} patients who were never at risk, since their follow-up "
            f"ends at {layout.at_risk_from!r} ({some(data.ids[never])})."
        )
        warn(note)
        return replace(data.take(~never), notes=(*data.notes, note))

    @classmethod
    def from_schema(
        cls,
        table: Table,
        schema: Schema,
        better: Better,
        *,
        drop_unassigned: bool = False,
        measurements: Table | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> "Trajectories":
        """Read recorded patients with the roles that the columns had in a regime's training data."""
        stages, layout = schema.stages, schema.layout
        if not (
            layout.event_value or layout.no_event_values or layout.censored
        ):  # training has settled which way they point
            layout = replace(layout, event_value=YES, no_event_values=NO)
        options = ReadingOptions(
            covariates=[[column.name for column in stage.covariates] for stage in stages],
            categorical=[column.name for stage in stages for column in stage.covariates if column.levels],
            drop_unassigned=drop_unassigned,
            stage_order=[stage.label for stage in stages] if layout.stage and not layout.every else None,
            measurements=measurements,
            times_are_lengths=True,
            where=where,
            encoding=encoding,
        )
        return cls._read(table, layout, options, better)

    @classmethod
    def awaiting_decision(
        cls,
        table: Table,
        schema: Schema,
        better: Better,
        *,
        measurements: Table | None = None,
        where: Where = None,
        encoding: str | None = None,
    ) -> "Trajectories":
        """Read new patients in the training layout; each one's last stage is an open decision.

        In the long layout that is the last row, whose arm, time and event are not needed. In the wide layout
        it is the first stage without a time, or the last one with a time if the event ended it or no stage
        follows. With decisions at a regular interval, it is the latest by the end of the patient's record.
        """
        return cls(
            schema=schema, better=better, **read_awaiting(table, schema, measurements, where, encoding)
        )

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
        stages, entered = [], np.arange(len(chosen))
        for stage in self.stages:
            if len(entered):  # only the entrants of one stage can enter the next
                rows = _rows_of(stage, chosen[entered], len(self))
                entered = entered[rows >= 0]
            stages.append(stage.with_patients(entered, rows[rows >= 0] if len(entered) else slice(0)))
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
        regular = self.schema.layout.every is not None
        return known_at(self.stages, self.schema.stages, stage, history == "full", regular)


def _rows_of(stage: Stage, patients: Ints, n_patients: int) -> Ints:
    """Return the row of each of some patients in a stage, or -1."""
    if len(stage) and 20 * len(patients) < n_patients:  # a few are found sooner than all are listed
        rows = np.minimum(stage.patients.searchsorted(patients), len(stage) - 1)
        return np.where(stage.patients[rows] == patients, rows, -1)
    row_of = np.full(n_patients, -1)
    row_of[stage.patients] = np.arange(len(stage))
    return row_of[patients]
