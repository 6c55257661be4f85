"""How a study's table is laid out and coded: what a regime keeps in order to read new patients."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from sojourn import limits
from sojourn.aliases import Label
from sojourn.data.stages import StageSchema
from sojourn.errors import InputError, require_count
from sojourn.tables.events import EventCoding
from sojourn.tables.labels import several

ColumnsByStage = tuple[str | None, ...]

_ONE_COLUMN = ("id", "stage", "treated_at", "at_risk_from", "weights", "clustered_by")
_SEVERAL_COLUMNS = (
    "arm",
    "time",
    "start",
    "stop",
    "event",
    "competing_events",
    "competing_times",
    "propensity",
    "open_arms",
    "reward",
)


@dataclass(frozen=True)
class Layout:
    """The role of each column.

    Attributes
    ----------
    wide : bool
        A row per patient, rather than a row per patient and stage.
    id, stage : str or None
    arm, time, event, propensity, open_arms, reward : tuple
        A column's name for each stage, or a single one for all stages; None where there is no such column.
    event_value, no_event_values : tuple of str
        Event codes, where the user named them.
    event_marks_moving_on : bool
        Whether the event columns also mark stages that ended by moving on, so that they only say "not
        censored" (the convention of dtrSurv).
    censored : bool
        Whether the event columns flag censoring, so that 0 is the event.
    competing_values : tuple of str
        The event columns' codes for competing events.
    competing_events, competing_times : tuple of str
        The columns of each further cause's flag and, unless it shares the event's, of its time.
    start, stop : tuple
        As `time`, in whose place they stand.
    measured_at, treated_at, at_risk_from, weights, clustered_by : str or None
    every, decisions : number or None
        The interval between decisions, and their number.
    waiting_arm : Label or None
        With `every`, the arm of those who have not started treatment.
    date_order : str or None
    """

    wide: bool = False
    id: str | None = "id"
    stage: str | None = "stage"
    arm: ColumnsByStage = ("arm",)
    time: ColumnsByStage = ("time",)
    event: ColumnsByStage = ("event",)
    propensity: ColumnsByStage = (None,)
    open_arms: ColumnsByStage = (None,)
    reward: ColumnsByStage = (None,)
    event_value: tuple[str, ...] = ()
    no_event_values: tuple[str, ...] = ()
    event_marks_moving_on: bool = False
    censored: bool = False
    competing_values: tuple[str, ...] = ()
    competing_events: tuple[str, ...] = ()
    competing_times: tuple[str, ...] = ()
    start: ColumnsByStage = (None,)
    stop: ColumnsByStage = (None,)
    measured_at: str | None = None
    treated_at: str | None = None
    at_risk_from: str | None = None
    weights: str | None = None
    clustered_by: str | None = None
    every: float | None = None
    decisions: int | None = None
    waiting_arm: Label | None = None
    date_order: str | None = None

    @classmethod
    def checked(cls, wide: bool, coding: EventCoding, **roles: object) -> Self:
        """Build a layout from the user's arguments, of which each role needs as many columns as stages."""
        n_stages = len(several(roles["arm"])) if wide else 1
        require_count("The number of arm columns", n_stages, 1, limits.MOST_STAGES)
        columns: dict[str, Any] = {}
        for role, given in roles.items():
            names = tuple(None if name is None else str(name) for name in several(given)) or (None,)
            shared = names == (None,) or (
                len(names) == 1 and role in ("event", "reward", "open_arms", "start", "stop")
            )
            optional = role in ("propensity", "open_arms") or given is None
            if (len(names) != n_stages and not shared) or (None in names and not optional):
                raise InputError(
                    f"Name one {role} column{f' for each of the {n_stages} stages' * wide}, not {given!r}."
                )
            if role in ("arm", "time", "reward", "start", "stop") and len(set(names)) < len(names):
                raise InputError(f"Each stage needs its own {role} column, not {given!r}.")
            columns[role] = names
        return cls(wide, **columns, **asdict(coding))

    @property
    def event_coding(self) -> EventCoding:
        """How the event columns are read."""
        return EventCoding(self.event_value, self.no_event_values, self.censored, self.competing_values)

    def roles(self) -> list[tuple[str, str]]:
        """Return each role with the name of each column of the patients' table that has it."""
        named = [(role, getattr(self, role)) for role in _ONE_COLUMN]
        for role in _SEVERAL_COLUMNS:
            called = "censored" if role == "event" and self.censored else role
            named += [(called, name) for name in getattr(self, role)]
        return [(role, name) for role, name in named if name is not None]


@dataclass(frozen=True)
class Schema:
    """All that is needed to read new patients as the training data were read. It holds no patient's data.

    Attributes
    ----------
    stages : tuple of StageSchema
    layout : Layout
    causes : tuple
        The user's label for each competing cause, in the order of the codes in `Stage.cause`.
    """

    stages: tuple[StageSchema, ...]
    layout: Layout = Layout()
    causes: tuple[Label, ...] = ()

    def every_arm(self) -> list[Label]:
        """List the arms of all stages, each once."""
        return list(dict.fromkeys(arm for stage in self.stages for arm in stage.arms))

    def covariate_names(self) -> list[str]:
        """Name the covariates of all stages, each once."""
        return list(dict.fromkeys(covariate.name for stage in self.stages for covariate in stage.covariates))


def at_stage(names: ColumnsByStage, stage: int) -> str | None:
    """Return the column that has a role at a stage, counted from 0."""
    return names[stage if len(names) > 1 else 0]
