"""Bringing a database to the current schema. Imported only then, since alembic is slow to load."""

from pathlib import Path
from threading import Lock

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

# alembic keeps the running migration in a module-level variable.
_MIGRATING = Lock()


def migrate(connection: Connection) -> None:
    """Apply the missing migrations within the connection's open transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with _MIGRATING:
        command.upgrade(config, "head")
