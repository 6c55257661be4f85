"""An experiment in a schema of a PostgreSQL database.

Nothing is left on a session, neither a setting nor a prepared statement, since a pooler such as PgBouncer may
give each transaction another one.
"""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from sqlalchemy import URL, LargeBinary, NullPool, create_engine

from sojourn.errors import missing_extra
from sojourn.storage.database.backend import WAIT_SECONDS, Backend, Stamp, StorageError
from sojourn.storage.database.schema import ENTRIES_AT_ONCE, checkpoint, log

#: The server ends a transaction whose client is silent for so long, well before those who wait give up.
STALL_SECONDS = 20
#: A client is also silent while it computes, which is allowed this much more for each entry.
_SECONDS_PER_ENTRY = 0.001
_MIGRATION_SECONDS = 600
_SEARCH_PATH_OPTION = re.compile(r"(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)")
#: The first schema of a search path. By default that begins with one for the user, which need not exist.
_FIRST_SCHEMA = r"""
    SELECT CASE WHEN listed = '$user' THEN current_user ELSE listed END
    FROM regexp_matches(coalesce(%s, current_setting('search_path')), '"((?:[^"]|"")+)"|([^,\s]+)', 'g')
            WITH ORDINALITY AS path(parts, place),
        coalesce(replace(parts[1], '""', '"'), lower(parts[2])) AS listed
    WHERE listed <> '$user' OR to_regnamespace(quote_ident(current_user)) IS NOT NULL
    ORDER BY place LIMIT 1
"""
_MAY_UPGRADE = """
    SELECT current_setting('transaction_read_only') = 'off'
        AND pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE')
    FROM pg_class WHERE oid = %s::regclass
"""
_GUARDS = """
    SELECT string_agg(xmin::text, ' ' ORDER BY tgname) FROM pg_trigger
    WHERE tgrelid = %s::regclass AND has_table_privilege(to_regclass(%s), 'SELECT')
"""


class Postgresql(Backend):
    """The first schema of the search path, and no other: a later one may hold another experiment."""

    parameter_mark = "%s"

    def __init__(self, url: URL) -> None:
        if find_spec("psycopg") is None:
            raise missing_extra("PostgreSQL needs its driver", "postgres")
        # The query can hold passwords too.
        self.name = url.set(query={}).render_as_string(hide_password=True)
        query = url.normalized_query
        in_query = [value for key, values in query.items() if "password" in key for value in values]
        self._secrets = [secret for secret in (url.password, *in_query) if secret]
        # PgBouncer refuses or drops this option, so we apply it ourselves.
        options = " ".join(query.get("options", ()))
        paths = _SEARCH_PATH_OPTION.findall(options)
        self._search_path = paths[-1].replace("\\ ", " ") if paths else None
        self._schema: str | None = None
        settings = {"connect_timeout": "10", **url.query, "client_encoding": "UTF8"}
        if paths:
            settings["options"] = _SEARCH_PATH_OPTION.sub("", options).strip()
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=settings),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            connect_args={"prepare_threshold": None},
        )

    def open_cursor(self, connection: Any) -> Any:
        """Return a cursor that sends each statement as one message, so that a stall is always timed."""
        from psycopg import ClientCursor, sql

        cursor = ClientCursor(connection)
        if self._schema is None:
            (schema,) = cursor.execute(_FIRST_SCHEMA, [self._search_path]).fetchone() or ("public",)
            self._schema = sql.Identifier(schema).as_string(connection)
            if schema != "public":
                self.name += f" (schema {schema})"
        return cursor

    def blob_cursor(self, cursor: Any) -> Any:
        """Return a cursor that receives bytes as they are, and not as hexadecimal text."""
        return cursor.connection.cursor(binary=True)

    def guards(self, cursor: Any) -> str | None:
        """Return the transactions that last changed the triggers."""
        guards: str | None = cursor.execute(_GUARDS, [log.name, checkpoint.name]).fetchone()[0]
        return guards

    def may_upgrade(self, cursor: Any) -> bool:
        """Say whether the role owns the log and may add a table, on a server that takes writes."""
        return bool(cursor.execute(_MAY_UPGRADE, [log.name]).fetchone()[0])

    def begin_reading(self, cursor: Any) -> None:
        """Begin without a lock, and see the tables as they are at one moment."""
        cursor.execute(self._begin(STALL_SECONDS, "REPEATABLE READ"))

    def begin_writing(self, cursor: Any, size: int) -> None:
        """Lock the log against other writers."""
        begin = self._begin(STALL_SECONDS + size * _SECONDS_PER_ENTRY)
        cursor.execute(f"{begin}; LOCK TABLE {log.name} IN EXCLUSIVE MODE")

    def begin_migrating(self, cursor: Any) -> None:
        """Take a lock that needs no table."""
        cursor.execute(
            f"{self._begin(_MIGRATION_SECONDS)}; SELECT pg_advisory_xact_lock(hashtext('sojourn'))"
        )

    def insert_many(self, cursor: Any, stamp: Stamp, columns: Mapping[str, Sequence[Any]]) -> None:
        """Insert rows from an array for each column. The server would wait for ever on a stalled COPY."""
        names = ", ".join(columns)
        arrays = ", ".join(f"%s::{log.c[name].type.compile(self.engine.dialect)}[]" for name in columns)
        statement = (
            f"INSERT INTO {log.name} ({', '.join(Stamp._fields)}, {names}) "
            f"SELECT %s + place - 1, %s, %s, {names} "
            f"FROM unnest({arrays}) WITH ORDINALITY AS entries({names}, place)"
        )
        for first in range(0, len(next(iter(columns.values()))), ENTRIES_AT_ONCE):
            pieces = [
                _array(name, values[first : first + ENTRIES_AT_ONCE]) for name, values in columns.items()
            ]
            cursor.execute(statement, [stamp.position + first, stamp.kind, stamp.written, *pieces])

    def explain(self, error: Exception) -> Exception:
        """Keep the first line of the server's message, without passwords."""
        cause = str(error).partition("\n")[0]
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return StorageError(f"Cannot use {self.name}: {cause}")

    def _begin(self, stall_seconds: float, isolation: str = "READ COMMITTED") -> str:
        return (
            f"BEGIN ISOLATION LEVEL {isolation}; "
            f"SET LOCAL search_path = {self._schema}; "
            f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = {round(1000 * stall_seconds)}; "
            # Read doubles exactly, and overrule a server that commits lazily.
            "SET LOCAL extra_float_digits = 3; "
            "SELECT set_config('synchronous_commit', 'on', true) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )


def _array(name: str, values: Sequence[Any]) -> str:
    """Write an array, several times as fast as the driver does.

    Without control characters, which the log never holds, its items are written just as JSON's are.
    """
    if isinstance(log.c[name].type, LargeBinary):
        values = [rf"\x{value.hex()}" for value in values]
    return "{" + json.dumps(values, ensure_ascii=False)[1:-1] + "}"
