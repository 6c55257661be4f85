"""Run by alembic, inside the transaction of the connection that `migrate` hands it."""

from alembic import context

from sojourn.storage.database.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
