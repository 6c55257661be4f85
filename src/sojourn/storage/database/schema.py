"""The tables as they are now. Every change needs a migration and a new `REVISION`."""

from enum import IntEnum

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

REVISION = "0001"
VERSION_TABLE = "sojourn_version"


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
    # Counts from 1 without gaps. A writer claims the position after the last that it has read, so the key
    # refuses whatever was decided on stale knowledge. INTEGER makes it SQLite's row id.
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("kind", SmallInteger, nullable=False),
    # Seconds since 1970 by the writer's clock; for audit only.
    Column("written", Double, nullable=False),
    Column("person", Text),
    # The user's number, or days since 1970.
    Column("moment", Double),
    Column("arm", SmallInteger),
    # Little-endian doubles, one for each arm that then existed; null if the arm was chosen elsewhere.
    Column("probabilities", LargeBinary),
    # For an assignment, how far outcomes counted as complete; otherwise, how far this entry says they are.
    Column("complete_to", Double),
    Column("event", Boolean),
    # JSON: a list of arm codes, a list of values in the order of the settings, and a name (of an arm, a
    # state, a clock, or the treatment that an assignment's regime recommended).
    Column("open_arms", Text),
    Column("covariates", Text),
    Column("detail", Text),
)
