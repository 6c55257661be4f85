"""Reading which rows had the event. What a column says of itself can stop a reading, but never turns it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeAlias, TypeVar

import numpy as np

from sojourn.aliases import Bools, Ints, Label
from sojourn.errors import InputError, require_count, some
from sojourn.tables import numerals
from sojourn.tables.columns import Column
from sojourn.tables.event_words import (
    AFFIRMING,
    DENYING,
    direction_of,
    legend_in,
    names_competing_event,
    sense_of,
)
from sojourn.tables.labels import among, folded, label_key, natural_order, several

Named = TypeVar("Named")
#: One code of an event column, or several.
Codes: TypeAlias = Label | Sequence[Label] | None

#: The usual codes. True and false match 1 and 0, as they do among all labels.
YES, NO = ("1", "yes", "y", "t"), ("0", "no", "n", "f")
#: In no_event_values, this names the empty cells of a flag that is only ever set, such as CDISC's DTHFL.
BLANK = "(blank)"
#: What `EventCoding.read` gives the first competing cause. Each further cause has the next number.
COMPETING = 2
#: More are surely a mistake, and endings are stored in one byte.
MOST_CAUSES = 100
EMPTY_REMEDY = f"If an empty cell means no event, list {BLANK} in no_event_values."


@dataclass(frozen=True)
class EventCoding:
    """What the codes of a column of events mean.

    Attributes
    ----------
    event_value, no_event_values : tuple of str
        The first is needed for codes other than 0/1, true/false and yes/no, and the second as well if more
        than one other code occurs.
    censored : bool
        Whether the column flags censoring instead: 0 is the event and any positive code is censored.
    competing_values : tuple of str
        The codes that end follow-up by another cause, one for each cause.
    """

    event_value: tuple[str, ...] = ()
    no_event_values: tuple[str, ...] = ()
    censored: bool = False
    competing_values: tuple[str, ...] = ()

    @property
    def is_unstated(self) -> bool:
        """Whether the user has named no code, and so has not said which way the column points."""
        return not self.event_value and set(self.no_event_values) <= {BLANK}

    def read(self, column: Column, required: bool = True) -> Ints:
        """Return 1 for the event, 0 for none and, unless a value is required, -1 for an empty cell.

        The cause at position k of `competing_values` gives `COMPETING` + k.
        """
        codes, keys, _ = column.distinct
        cause = self._causes(column)
        competing = cause >= 0
        event, none = self._flags(keys) if self.censored else self._codes(column, cause)
        if not self.no_event_values:  # a code such as 9 = Unknown is not censored unasked
            none &= ~among(keys, [label_key(code) for code in column.missing_codes()])
        unknown = ~(event | none | competing | numerals.missing(keys, numerals.MISSING))
        if unknown.any():
            column.refuse_values(unknown, "has event codes of unknown meaning", self._remedy(column))
        if self.is_unstated:
            refuse_backwards(column, self.censored)
        meaning = np.where(competing, COMPETING + cause, np.where(event | none, event, -1))
        events: Ints = meaning.astype(np.int8)[codes]
        if required:
            column.refuse(events < 0, "has no value", f"Fill in these cells. {EMPTY_REMEDY}")
        return events

    def marks(self, column: Column) -> Bools:
        """Mark the cells that hold the code of the event or of a competing one, whatever the others hold."""
        codes, keys, _ = column.distinct
        if self.censored:
            event = self._flags(keys)[0]
        else:
            event = column.keys_among(self.event_value) if self.event_value else among(keys, YES)
        marked: Bools = (event | (self._causes(column) >= 0))[codes]
        return marked

    def _causes(self, column: Column) -> Ints:
        """Return the position in `competing_values` of each of the column's distinct values, or -1."""
        keys = column.distinct[1]
        cause = np.full(len(keys), -1)
        if not self.competing_values:
            return cause
        taken = self._flags(keys)[0] if self.censored else column.keys_among(self.event_value)
        taken = taken | column.keys_among(self.no_event_values)
        for position, code in enumerate(self.competing_values):
            named = column.keys_among([code])
            if (named & (taken | (cause >= 0))).any():
                raise InputError(f"The code {code} in competing_values has another meaning too. Give it one.")
            cause[named] = position
        return cause

    @staticmethod
    def _flags(keys: list[str]) -> tuple[Bools, Bools]:
        numbers = np.array([numerals.read_number(key, ".") for key in keys])
        # A fraction or an infinity is no code: the column is more likely the time of censoring.
        positive = (numbers > 0) & (numbers == np.floor(numbers)) & np.isfinite(numbers)
        return among(keys, NO), among(keys, YES) | positive

    def _codes(self, column: Column, cause: Ints) -> tuple[Bools, Bools]:
        """Mark the column's distinct values that mean the event, and those that mean none."""
        keys = column.distinct[1]
        none = column.keys_among(self.no_event_values)
        if BLANK in self.no_event_values:
            none |= np.array([not key for key in keys], bool)
        if not self.event_value:
            return among(keys, YES) & ~none, none | among(keys, NO) if self.is_unstated else none
        event = column.keys_among(self.event_value)
        if both := list(compress(keys, event & none)):
            raise InputError(f"{some(both)} is in both event_value and no_event_values. Keep it in one.")
        if self.no_event_values:
            return event, none
        rest = ~(event | (cause >= 0) | numerals.missing(keys, numerals.MISSING))
        others = list(compress(keys, rest))
        # A lone other code means no event, unless a named code is absent and so may be mistyped.
        labels = column.codebook.value_labels
        plainly_none = among(others, NO).all() and not labels
        listed = [*labels, *labels.values()]
        found: list[object] = [event.any() or among(listed, self.event_value).any()]
        found += [at in cause or among(listed, [code]).any() for at, code in enumerate(self.competing_values)]
        is_lone = len(set(map(folded, others))) == 1 and (all(found) or plainly_none)
        if is_lone and not among(others, NO).all():
            is_lone = not names_competing_event(labels.get(others[0], others[0]))
            # Among three or more bare numbers, the last could as well be one more cause.
            is_lone &= not (self.competing_values and others[0].isdigit() and others[0] not in labels)
        return event, rest if is_lone else none

    def _remedy(self, column: Column) -> str:
        present = sorted(filter(None, column.distinct[1][:100]), key=natural_order)
        labels = column.codebook.value_labels
        codes = some((f"{key} ({labels[key]})" if key in labels else key for key in present), 8)
        if self.censored:
            return f"Its codes are {codes}. In censored, 0 is the event and 1, 2, ... are censored."
        if not self.event_value:
            return f"Its codes are {codes}. Say with event_value which code marks the event."
        return (
            f"Its codes are {codes}. List in event_value those of the event, in competing_values those of "
            "a competing event that rules it out, such as death, and in no_event_values those of people who "
            "could still have it."
        )


def event_column(
    event: Named | None,
    censored: Named | None,
    event_value: object = None,
    no_event_values: object = None,
    competing_values: object = None,
) -> tuple[Named | None, EventCoding]:
    """Return whichever of `event` and `censored` is given, if either is, and how to read that column."""
    named = (event_value, no_event_values, competing_values)
    yes, no, competing = (tuple(map(label_key, several(codes))) for codes in named)
    require_count("The number of competing_values", len(competing), 0, MOST_CAUSES)
    if censored is None:
        return event, EventCoding(yes, no, competing_values=competing)
    if event is not None:
        raise InputError("Name the column of the event or the one that flags censoring, not both.")
    if yes or no:
        raise InputError(
            "In censored, 0 is the event and any positive code is censored. For other codes, name the column "
            "in event, with event_value."
        )
    return censored, EventCoding(censored=True, competing_values=competing)


def refuse_backwards(column: Column, censored: bool) -> None:
    """Refuse a column whose labels, name or description do not bear out the way it is about to be read."""
    legend = column.codebook.value_labels or legend_in(column.name) or legend_in(column.codebook.description)
    zero, one = (folded(legend.get(code, "")) for code in "01")
    only_yes_or_no = zero in ("", *DENYING) and one in ("", *AFFIRMING)
    if only_yes_or_no:
        direction, evidence = direction_of(column.name), "its name"
        # A description mentions the event either way, so it counts only where it speaks against it.
        if direction >= 0 and direction_of(column.codebook.description) < 0:
            direction, evidence = -1, f"its label {column.codebook.description!r}"
        doubtful = direction > 0 if censored else direction < 0
    else:
        direction = sense_of(one) - sense_of(zero)
        evidence = "its labels " + some(f"{code} = {legend[code]!r}" for code in "01" if code in legend)
        doubtful = direction > 0 if censored else direction <= 0
    if doubtful and censored:
        raise InputError(
            f"Column {column.name!r} is given as censored, but by {evidence} it marks the event. Name it in "
            "event instead, with event_value=0 if 0 is the event."
        )
    if doubtful:
        raise InputError(
            f"Column {column.name!r} is given as event, but by {evidence} it may flag censoring. If 0 is the "
            "event, name it in censored instead; if 1 is, say so with event_value=1."
        )
