"""The flags that describe a file of trajectories, shared by every command that reads one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sojourn.cli.lists import items, rows, slots
from sojourn.cli.table_options import TableOptions
from sojourn.errors import InputError

if TYPE_CHECKING:
    from sojourn.data.trajectories import Trajectories

#: The flags that mean the same in both layouts: those that hold lists, and those that hold one value.
_LISTS = (
    "event_value",
    "no_event_values",
    "competing_values",
    "competing_events",
    "competing_times",
    "categorical",
)
_AS_THEY_ARE = (
    *("id", "measurements", "measured_at", "every", "treated_at", "decisions", "at_risk_from", "weights"),
    *("clustered_by", "times_are_lengths", "drop_unassigned", "entry", "follow_up", "date_order", "adaptive"),
)


@Parameter(name="*", group="The data")
@dataclass(frozen=True, kw_only=True)
class DataOptions(TableOptions):
    """The role of each column.

    Parameters
    ----------
    covariates
        Columns known at the decision, as age,marker. For a list per stage, write "a,b;c,d".
    id
        Column of patients' ids. By default rows are numbered from 1.
    stage
        Long layout: column of the stage. By default there is one stage.
    arm
        Long layout: column of the treatment given.
    time
        Long layout: column of the length of the stage.
    event
        Long layout: column that marks the final event.
    start
        In place of --time or --times, with --stop: column of the number or date at which the stage began.
    stop
        Column of the number or date at which the stage ended. Alone, it is the time since the first decision.
    arms
        Wide layout: the treatment's column at each stage, as a1,a2.
    times
        Wide layout: the column of each stage's length. An empty cell means that the stage was not entered.
    events
        Wide layout: the event's column at each stage, or one for all.
    censored
        In place of --event or --events: a column in which 0 is the event and any positive code is censored.
    event_value
        Codes that mean the event, unless the codes are 0/1, true/false or yes/no.
    no_event_values
        Codes that mean no event, if there are several, as censored,next_stage.
    competing_values
        Codes of other events that rule out the one studied, such as death before relapse.
    competing_events
        Columns that each flag such an event.
    competing_times
        The column of each one's time since the first decision, or of its date.
    measurements
        A file of covariates with a row for each patient and visit. A decision sees the latest by then.
    measured_at
        Column of each visit's time or date. Without --measurements, the file has a row for each visit.
    every
        Decide at this interval (in days, for dates) whether to start a treatment before the next decision.
    treated_at
        With --every: column of when the treatment began, empty if it never did.
    decisions
        With --every: how many. By default, enough to reach the last start of treatment.
    at_risk_from
        Column of when the patient came under observation, if later than the first decision.
    weights
        Column of the patients' sampling weights. For dwsurv, which takes none, how the arms are balanced:
        overlap (the default), ipw or none.
    clustered_by
        Column of the independent unit, such as a centre or a household.
    times_are_lengths
        Accept times that look cumulative, since they never fall from one stage to the next.
    categorical
        Covariates whose numbers are codes.
    propensity
        Column of the known chance of the arm received; in the wide layout, one for each stage.
    open_arms
        Column of the arms that the patient may get, written A|B; in the wide layout, one for each stage.
    reward
        Column of an uncensored reward, in place of the time and the event.
    better
        Whether a longer or a shorter time to the event is better. By default longer; a log must say.
    drop_unassigned
        Leave out patients without an arm, and report their count.
    stage_order
        The stages from first to last, where their names do not tell.
    entry
        In an adaptive experiment's log, column of the moment at which the patient entered.
    follow_up
        Column of the time from entry to the close of the data.
    date_order
        How to read dates such as 01/02/2024.
    adaptive
        Whether people's chances depended on earlier outcomes. An experiment's exported log says so itself.
    """

    covariates: str
    id: str | None = None
    stage: str | None = None
    arm: str | None = None
    time: str | None = None
    event: str | None = None
    start: str | None = None
    stop: str | None = None
    arms: str | None = None
    times: str | None = None
    events: str | None = None
    censored: str | None = None
    event_value: str | None = None
    no_event_values: str | None = None
    competing_values: str | None = None
    competing_events: str | None = None
    competing_times: str | None = None
    measurements: Path | None = None
    measured_at: str | None = None
    every: float | None = None
    treated_at: str | None = None
    decisions: int | None = None
    at_risk_from: str | None = None
    weights: str | None = None
    clustered_by: str | None = None
    times_are_lengths: Annotated[bool, Parameter(negative=())] = False
    categorical: str | None = None
    propensity: str | None = None
    open_arms: str | None = None
    reward: str | None = None
    better: Literal["longer", "shorter"] | None = None
    drop_unassigned: Annotated[bool, Parameter(negative=())] = False
    stage_order: str | None = None
    entry: str | None = None
    follow_up: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    adaptive: bool | None = None

    def inputs(self, file: Path) -> tuple[Path, ...]:
        """Return the files that are read, which no output may replace."""
        return (file,) if self.measurements is None else (file, self.measurements)

    def read(self, file: Path) -> "Trajectories":
        """Read the file in the layout that the flags describe."""
        from sojourn.data.trajectories import Trajectories

        shared: dict[str, Any] = {
            "covariates": [items(names) for names in rows(self.covariates)],
            "better": self.better or "longer",
            **{name: items(getattr(self, name)) for name in _LISTS},
            **{name: getattr(self, name) for name in _AS_THEY_ARE},
            **self.table_arguments(),
        }
        long, wide = ("stage", "arm", "time", "event", "stage_order"), ("arms", "times", "events")
        given = {name for name in long + wide if getattr(self, name) is not None}
        is_long = "arm" in given or (self.treated_at is not None and "arms" not in given)
        if not ((is_long and given <= set(long)) or ("arms" in given and given <= set(wide))):
            raise InputError(
                "Describe one layout: --arm, --time and --event for a row per patient and stage, "
                "or --arms, --times and --events for a row per patient."
            )
        columns = {
            name: getattr(self, name)
            for name in (*given, "start", "stop", "censored", "propensity", "open_arms", "reward")
        }
        if is_long:
            columns["stage_order"] = items(self.stage_order)
            data = Trajectories.from_long(file, **columns, **shared)
        else:  # an empty item is a stage without that column
            columns = {name: text and slots(text) for name, text in columns.items()}
            data = Trajectories.from_wide(file, **columns, **shared)
        if data.adaptive and self.better is None:
            raise InputError("This is an experiment's log: say with --better which way the experiment went.")
        return data


def print_reading(data: "Trajectories") -> None:
    """Print what was read: the counts for each stage and arm, the categories, and what was skipped."""
    from sojourn.cli.terminal import print_table

    summary = data.summary().rename(columns={"moved_on": "moved on"})
    if data.stages[0].reward is not None:
        summary = summary.drop(columns=["events", "censored"])
    print(f"Read {len(data):,} patients; {data.better} is better.")
    print_table(summary)
    levels = {column.name: column.levels for stage in data.schema.stages for column in stage.covariates}
    if categories := [f"{name} ({len(each)})" for name, each in levels.items() if each is not None]:
        print(f"Read as categories, with their numbers of levels: {', '.join(categories)}.")
    for note in data.notes:
        print(note)
