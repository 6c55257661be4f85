"""What a live experiment answers with."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple, Self, TypeAlias

from sojourn.aliases import Label
from sojourn.errors import InputError, some

Moment: TypeAlias = float | date | datetime
#: How follow-up ended: True for the event, False for a dropout, or the cause of a competing event.
Ending: TypeAlias = bool | str
#: Stands in a message for the people whom it is about. No stored name can hold it.
WHO = "\0"


class RowError(InputError):
    """A refusal that may concern only some rows of a batch: those of some `people`, or at some `places`."""

    def __init__(
        self, message: str, reason: str | None = None, people: Sequence[str] = (), places: Sequence[int] = ()
    ) -> None:
        super().__init__(message)
        self.reason, self.people, self.places = reason or message, people, places

    @classmethod
    def about(cls, people: Iterable[str], text: str) -> Self:
        """Return the refusal of some people, whose ids take the place of `WHO`."""
        ids = list(people)
        return cls(text.replace(WHO, some(map(repr, ids))), text, ids)


class ConflictError(RowError):
    """A request that contradicts what the experiment has recorded."""


class Assignment(NamedTuple):
    """The arm that somebody has.

    Attributes
    ----------
    id : str
    arm : Label
        None for somebody new in a dry run, which draws no arm.
    at : number, date or datetime
        The moment of entry as recorded, which may have come from the clock.
    probabilities : dict or None
        The chance with which each arm was drawn; not the chance that it is best. None if the arm was
        chosen elsewhere.
    new : bool
        False if this id already had its arm.
    treatment : Label or None
        If the arm is a regime, what it recommends for this person.
    rejected : str or None
        With `keep_good`, why somebody was given no arm.
    """

    id: str
    arm: Label
    at: Moment
    probabilities: dict[Label, float] | None
    new: bool
    treatment: Label | None = None
    rejected: str | None = None


class Recorded(NamedTuple):
    """What a batch of outcomes did.

    Attributes
    ----------
    new, corrected : int
        People whose outcome was added or replaced.
    events : int
        How many of those had the event. The others had a `competing` one, or are dropouts.
    repeated : int
        Rows that said what was known already.
    waiting : int
        Rows without an outcome.
    outdated : int
        Rows left out because their outcome had been corrected or retracted, or their person withdrawn.
    competing : int
    late : int
        New events that broke the reporting lag or an earlier `complete_to`.
    resumed : int
        Dropouts that a correction said to be still waiting.
    rejected : tuple
        The id and the reason of each row that was set aside.
    """

    new: int
    corrected: int
    events: int
    repeated: int
    waiting: int
    outdated: int = 0
    competing: int = 0
    late: int = 0
    resumed: int = 0
    rejected: tuple[tuple[str, str], ...] = ()
