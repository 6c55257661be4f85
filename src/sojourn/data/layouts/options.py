"""What the user says about a study's table, and the checks of that which need no data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sojourn import limits
from sojourn.aliases import Table
from sojourn.data.schema import Layout
from sojourn.errors import InputError, require_count, require_positive
from sojourn.tables.events import event_column
from sojourn.tables.first_events import competing_columns
from sojourn.tables.labels import several
from sojourn.tables.reader import Sheet, Where

#: These describe a patient and reveal nothing of the outcome, so their columns may be covariates too.
_MAY_BE_COVARIATES = ("start", "at_risk_from", "weights", "clustered_by")
#: Pairs of roles that one column may have.
_MAY_SHARE = (
    {"time", "follow_up"},
    {"start", "stop"},
    {"time", "competing_times"},
    {"stop", "competing_times"},
    {"id", "clustered_by"},
)


@dataclass(frozen=True)
class ReadingOptions:
    """The arguments of `Trajectories.from_long`, but for those in the `Layout` that a regime keeps."""

    covariates: object
    categorical: object = None
    drop_unassigned: bool = False
    stage_order: object = None
    entry: str | None = None
    follow_up: str | None = None
    adaptive: bool | None = None
    measurements: Table | None = None
    times_are_lengths: bool = False
    where: Where = None
    encoding: str | None = None

    @property
    def covariate_lists(self) -> list[list[str]]:
        """The sorted names for each stage, or a single list for all."""
        given = several(self.covariates)
        nested = [hasattr(item, "__iter__") and not isinstance(item, str) for item in given]
        if any(nested) and not all(nested):
            raise InputError(
                "covariates mixes names and lists. Give one list of names, or a list for each stage."
            )
        return [sorted(set(map(str, names))) for names in (given if any(nested) else [given])]


def split_arguments(wide: bool, **given: object) -> tuple[Layout, ReadingOptions]:
    """Sort the arguments of `Trajectories.from_long` into the layout and the rest."""

    def take(*names: str) -> dict[str, object]:
        return {name: given.pop(name, None) for name in names}

    codes = take("event", "censored", "event_value", "no_event_values", "competing_values")
    event, coding = event_column(*codes.values())
    by_stage = take("arm", "time", "start", "stop", "propensity", "open_arms", "reward")
    layout = Layout.checked(wide, coding, event=event, **by_stage)
    flags, times = competing_columns(*take("competing_events", "competing_times").values())
    single = take("id", "stage", "measured_at", "treated_at", "at_risk_from", "weights", "clustered_by")
    names = {role: None if name is None else str(name) for role, name in single.items()}
    settings = take("every", "decisions", "date_order")
    layout = replace(layout, competing_events=flags, competing_times=times, **names, **settings)  # type: ignore[arg-type]
    if unknown := given.keys() - ReadingOptions.__dataclass_fields__.keys():
        raise TypeError(f"Unexpected keyword argument {unknown.pop()!r}")
    options = ReadingOptions(**given)  # type: ignore[arg-type]
    _check_outcome(layout)
    _check_timing(layout, options)
    return layout, options


def _check_outcome(layout: Layout) -> None:
    if any(layout.time) and (any(layout.start) or any(layout.stop)):
        raise InputError(
            "Name the length of each stage in time, or else its start and stop, not both. For people who "
            "came under observation late, there is at_risk_from."
        )
    timed = any(layout.time) or any(layout.stop)
    if timed == any(layout.reward) or any(layout.event) != timed:
        raise InputError(
            "Name the columns of the time and the event (or censored), or else only that of a reward. "
            "start and stop can take the place of the time."
        )
    of_times = ("start", "competing_values", "competing_events", "at_risk_from", "measured_at", "every")
    for name in of_times if not timed else ():
        if any(several(getattr(layout, name))):
            raise InputError(f"{name} needs times to an event, and these data have rewards. Leave it out.")
    if (
        layout.wide
        and len(layout.arm) > 1
        and any(layout.stop)
        and len(layout.start) == len(layout.stop) == 1
    ):
        raise InputError("In the wide layout, name a column for each stage in start, in stop or in both.")


def _check_timing(layout: Layout, options: ReadingOptions) -> None:
    if layout.stage is not None and layout.id is None:
        raise InputError("With a stage column, name the id column too: it links a patient's rows.")
    if options.measurements is not None and layout.measured_at is None:
        raise InputError("With measurements, name in measured_at their column that says when each was taken.")
    if layout.measured_at is not None and layout.id is None:
        raise InputError("With measured_at, name the id column too: it links a patient's measurements.")
    if options.entry is not None and not (options.follow_up is not None and any(layout.propensity)):
        raise InputError(
            "entry is the moment of enrolment in an adaptive experiment's log, and has no effect without "
            "follow_up and propensity. If patients came under observation late, name that time in "
            "at_risk_from; if this is the date on which follow-up began, name it in start. Or leave it out."
        )
    if not any(layout.arm) and layout.treated_at is None:
        raise InputError("Name in arm the column of the treatment given.")
    if layout.every is None:
        if layout.treated_at is not None or layout.decisions is not None:
            raise InputError("treated_at and decisions need every, the time from one decision to the next.")
        return
    require_positive("every", layout.every)
    if layout.decisions is not None:
        require_count("decisions", layout.decisions, 1, limits.MOST_STAGES)
    if any(layout.propensity) or any(layout.open_arms) or options.drop_unassigned:
        raise InputError(
            "With every, the decisions are not the table's rows, so leave out propensity, open_arms and "
            "drop_unassigned."
        )


def check_roles(sheet: Sheet, layout: Layout, covariates: Sequence[str], follow_up: str | None) -> None:
    """Refuse a column that is named in two roles, or as a covariate when it has a role."""
    roles_of: dict[int, list[str]] = {}
    for role, name in [*layout.roles(), *([("follow_up", follow_up)] if follow_up else [])]:
        others = roles_of.setdefault(sheet.position(name), [])
        for other in others:
            if other != role and {other, role} not in _MAY_SHARE:
                raise InputError(
                    f"Column {name!r} is named as both {other} and {role}. Give each role its own column."
                )
        others.append(role)
    for name in covariates:
        for role in roles_of.get(sheet.position(name), ()):
            if role not in _MAY_BE_COVARIATES:
                raise InputError(
                    f"Column {name!r} is named as {role}, so it cannot be a covariate. Take it out of "
                    "covariates; a stage sees the earlier arms and times in any case."
                )
