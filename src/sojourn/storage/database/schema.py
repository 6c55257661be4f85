"""The tables as they are now. Every change needs a migration and a new `REVISION`."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)

REVISION = "0004"
VERSION_TABLE = "sojourn_version"
#: The log is read and written in pieces of this size, which bounds the memory and the wait of others.
ENTRIES_AT_ONCE = 20_000


class EntryKind(IntEnum):
    """What an entry of the log says. The numbers are stored, so they never change."""

    ASSIGNMENT = 1
    #: A later outcome for a person replaces the earlier one; one without a moment retracts it.
    OUTCOME = 2
    COMPLETE = 3
    CLOCK = 4
    STATE = 5
    ARM_ADDED = 6
    ARM_RETIRED = 7
    #: The person's entries so far no longer count.
    WITHDRAWAL = 8
    #: A covariate holds numbers, or categories, whatever its values have suggested.
    COVARIATE_KIND = 9
    #: An experiment without a goal gets one, with its margin and the policy from then on.
    GOAL = 10
    #: The user states that the person's arm, which was chosen elsewhere, was chosen at random.
    RANDOMISED = 11


#: The kinds that change the meaning of earlier entries.
AMENDMENTS = (EntryKind.WITHDRAWAL, EntryKind.COVARIATE_KIND)


metadata = MetaData()

settings = Table(
    "sojourn_settings",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("document", Text, nullable=False),
)

log = Table(
    "sojourn_log",
    metadata,
    # INTEGER makes it SQLite's row id.
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("kind", SmallInteger, nullable=False),
    Column("written", Double, nullable=False),
    Column("person", Text),
    Column("moment", Double),
    Column("arm", SmallInteger),
    Column("probabilities", LargeBinary),
    Column("complete_to", Double),
    Column("event", Boolean),
    Column("open_arms", Text),
    Column("covariates", Text),
    Column("detail", Text),
)

#: One row, rewritten with every addition to the log: see `checksums.Seal`.
seal = Table(
    "sojourn_seal",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("position", BigInteger, nullable=False),
    Column("checksums", LargeBinary, nullable=False),
)

#: A cache of what the log adds up to: see `pages.Page`.
checkpoint = Table(
    "sojourn_checkpoint",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("position", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("contents", LargeBinary, nullable=False),
)


class Entries(NamedTuple):
    """Entries of the log, field by field. A field that an entry's kind does not use is None."""

    #: Counts from 1 without gaps.
    position: Sequence[int]
    kind: Sequence[int]
    #: Seconds since 1970 by the writer's clock.
    written: Sequence[float]
    person: Sequence[Any]
    #: The user's number, or days since 1970.
    moment: Sequence[Any]
    arm: Sequence[Any]
    #: Little-endian doubles, one for each arm that then existed; None if the arm was chosen elsewhere.
    probabilities: Sequence[Any]
    #: For an assignment, how far outcomes counted as complete; otherwise, how far this entry says they are.
    complete_to: Sequence[Any]
    event: Sequence[Any]
    #: JSON: a list of arm codes.
    open_arms: Sequence[Any]
    #: JSON: a list of values in the order of the settings.
    covariates: Sequence[Any]
    #: JSON: an arm's name, a state, a clock, a covariate's kind, a goal, a competing event's cause, a
    #: regime's recommendation, or an object with that and a person's stratum and cluster.
    detail: Sequence[Any]

    @classmethod
    def of_rows(cls, rows: Iterable[Sequence[Any]]) -> Self:
        """Turn rows of the table into fields."""
        fields: list[Any] = list(zip(*rows, strict=True)) or [()] * len(cls._fields)
        return cls(*fields)

    def take(self, places: Sequence[int]) -> Self:
        """Return the entries at some places, given in increasing order."""
        if len(places) == len(self.position):
            return self
        fields: list[Any] = [[field[place] for place in places] for field in self]
        return type(self)(*fields)

    def of_kind(self, kind: EntryKind) -> Self:
        """Return the entries of one kind."""
        return self.take([place for place, each in enumerate(self.kind) if each == kind])
