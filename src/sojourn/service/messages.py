"""The bodies of requests and responses."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from sojourn.aliases import Better

Name = Annotated[str | int | float, Field(description='A label; 17, "17" and 17.0 are the same.')]
Moment = Annotated[
    str | float, Field(description="A number, a date or a timestamp: one kind per experiment.")
]
State = Literal["running", "paused", "closed"]


class Request(BaseModel):
    """A body in which a misspelt field or a value of the wrong type is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Person(Request):
    """Somebody in the experiment."""

    id: Name


class Arrival(Person):
    """Somebody who needs an arm."""

    at: Moment | None = Field(None, description="The moment of entry; by default the server's clock.")
    covariates: dict[str, str | float | bool | None] | None = Field(
        None, description="Covariates, strata and the cluster by name; null if missing."
    )
    open_arms: list[Name] | None = Field(None, description="The arms this person may get; by default all.")


class SingleArrival(Arrival):
    """One person who needs an arm."""

    correction: bool = Field(False, description="Whether somebody who was withdrawn may be enrolled afresh.")


class Arrivals(Request):
    """People who are assigned together or not at all."""

    people: list[Arrival]
    exact_ids: bool = Field(False, description="Whether 7 is somebody new even if 007 is enrolled.")
    dry_run: bool = Field(False, description="Check the people, but change nothing and draw no arm.")
    keep_good: bool = Field(False, description="Assign those who can be, and say why the others cannot.")
    correction: bool = Field(False, description="Whether people who were withdrawn may be enrolled afresh.")


class OutcomeReport(Person):
    """The end of somebody's follow-up."""

    at: Moment
    event: bool | Literal["not yet"] = Field(
        True, description='False is a dropout, and ends follow-up for good; "not yet" changes nothing.'
    )
    competing: Name | None = Field(
        None, description="The cause, such as death, if another event ruled this one out."
    )


class Outcome(OutcomeReport):
    """One outcome, new or corrected."""

    correction: bool = Field(False, description="Whether it may replace a different outcome.")


class Outcomes(Request):
    """Outcomes that are recorded together or not at all."""

    outcomes: list[OutcomeReport]
    complete_to: Moment | None = Field(None, description="Every outcome up to this moment is now reported.")
    correction: bool = Field(False, description="Whether they may replace different outcomes.")
    earliest: bool = Field(
        False, description="Keep the earliest of a person's events, instead of refusing them."
    )
    dry_run: bool = Field(False, description="Say what would be done, and change nothing.")
    keep_good: bool = Field(
        False, description="Apply the good outcomes, and list the others with the reasons."
    )


class Arm(Request):
    """An arm."""

    arm: Name


class StateChange(Request):
    """Whether people are enrolled. Closing cannot be undone."""

    state: State


class GoalChoice(Request):
    """The goal of an experiment that has none. It cannot be changed."""

    goal: dict[str, str | float] = Field(
        description='{"name": "restricted-mean", "horizon": 90}, {"name": "survival-at", "time": 90} or '
        '{"name": "hazard-ratio", "follow_up": 90}. Each may add "count": "any" or "event".'
    )
    margin: float | None = Field(None, description="The least difference that matters, in the goal's unit.")


class Cut(Request):
    """The query that says which data to use."""

    as_of: str = Field("", description="A moment; by default the present.")


class StatusQuery(Cut):
    """The query for a status."""

    by: str = Field("", description="The time since entry at which to give each arm's share with the event.")


class Assigned(BaseModel):
    """The arm that somebody has."""

    id: str
    arm: Name | None = Field(description="Null for somebody new in a dry run, or rejected.")
    at: Moment | None
    probabilities: dict[str, float] | None = Field(description="Null if the arm was chosen elsewhere.")
    new: bool = Field(description="False if this id already had its arm.")
    treatment: Name | None = Field(description="If the arm is a regime, what it recommends; otherwise null.")
    rejected: str | None = Field(None, description="Only with keep_good: why there is no arm.")


class Changed(BaseModel):
    """The result of a request that is safe to repeat."""

    changed: bool


class Rejected(BaseModel):
    """An outcome that was set aside."""

    id: str
    reason: str


class Counts(BaseModel):
    """What a batch of outcomes did."""

    new: int
    corrected: int
    repeated: int
    outdated: int = Field(description="Left out, having been corrected, retracted or withdrawn.")
    late: int | None = Field(
        None, description="Events that broke the reporting lag or a complete_to, if any did."
    )
    rejected: list[Rejected] | None = Field(None, description="Only with keep_good.")


class ArmStatus(BaseModel):
    """An arm's row of the status. What is unknown, unbounded or withheld is null."""

    arm: Name
    assigned: int
    events: int | None
    events_counted: int | None
    hazard_ratio: float | None
    lower: float | None
    upper: float | None
    share_with_event: float | None
    retired: bool
    competing: int | None
    dropouts: int
    reporting_delay: float = Field(description="How late the arm's reports come.")
    late_reports: int = Field(description="Those that broke the reporting lag or a complete_to.")
    capacity: int | None = None
    room: int | None = Field(None, description="How many more a limited arm can take in this period.")
    cost: float | None = None
    net_difference: float | None = Field(None, description="The difference, net of costs.")
    net_difference_lower: float | None = None
    net_difference_upper: float | None = None
    value: float | None = Field(None, description="The goal's restricted mean, or share without the event.")
    value_lower: float | None = None
    value_upper: float | None = None
    difference: float | None = Field(None, description="The value less the first arm's.")
    difference_lower: float | None = None
    difference_upper: float | None = None
    decision: str | None = Field(None, description="Absent without a goal, and empty until one is reached.")


class Incidence(BaseModel):
    """An arm's share with one cause by the status's time."""

    competing: str | None = Field(description="The cause; null for the event itself.")
    arm: Name
    share: float | None
    lower: float | None
    upper: float | None


class Status(BaseModel):
    """The experiment as of a moment."""

    as_of: Moment | None
    complete_to: Moment | None
    better: Better
    state: State
    by: float | None
    level: float
    best: Name | None
    verdict: str
    goal: dict[str, str | float] | None
    leader: Name | None = Field(description="Ahead over the ages seen so far, which may be by chance.")
    final: bool
    next_step: str
    goal_in_words: str
    lead: str = Field(description="Who leads, by how much and how surely.")
    cautions: list[str]
    methods: str
    planned_size: int | None
    pending_events: int = Field(
        description="Events that will count once outcomes are complete to their date."
    )
    arms: list[ArmStatus]
    incidence: list[Incidence]


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str
