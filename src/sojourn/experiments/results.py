"""What a live experiment answers with."""

from datetime import date, datetime
from typing import NamedTuple, TypeAlias

from sojourn.aliases import Label
from sojourn.errors import InputError

Moment: TypeAlias = float | date | datetime


class ConflictError(InputError):
    """A request that contradicts what the experiment has recorded."""


class Assignment(NamedTuple):
    """The arm that somebody has.

    Attributes
    ----------
    id : str
    arm : Label
    at : number, date or datetime
        The moment of entry as recorded, which may have come from the clock.
    probabilities : dict or None
        The chance with which each arm was drawn; not the chance that it is best. None if the arm was
        chosen elsewhere.
    new : bool
        False if this id already had its arm.
    treatment : Label or None
        If the arm is a regime, what it recommends for this person.
    """

    id: str
    arm: Label
    at: Moment
    probabilities: dict[Label, float] | None
    new: bool
    treatment: Label | None = None


class Recorded(NamedTuple):
    """What a batch of outcomes did.

    Attributes
    ----------
    new, corrected : int
        People whose outcome was added or replaced.
    events : int
        How many of those had the event; the others ended follow-up without it.
    repeated : int
        Rows that said what was known already.
    waiting : int
        Rows without an outcome.
    outdated : int
        Rows left out because their outcome had been corrected or retracted, or their person withdrawn.
    """

    new: int
    corrected: int
    events: int
    repeated: int
    waiting: int
    outdated: int = 0
