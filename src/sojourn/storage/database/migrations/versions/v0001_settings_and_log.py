"""Create the settings and the log, and forbid rewriting either."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables and their triggers."""
    op.create_table(
        "sojourn_settings",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    position = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "sojourn_log",
        sa.Column("position", position, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("written", sa.Double, nullable=False),
        sa.Column("person", sa.Text),
        sa.Column("moment", sa.Double),
        sa.Column("arm", sa.SmallInteger),
        sa.Column("probabilities", sa.LargeBinary),
        sa.Column("complete_to", sa.Double),
        sa.Column("event", sa.Boolean),
        sa.Column("open_arms", sa.Text),
        sa.Column("covariates", sa.Text),
        sa.Column("detail", sa.Text),
    )
    refusal = "'the record of an experiment is append-only'"
    if op.get_bind().dialect.name == "sqlite":
        action = f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
    else:
        op.execute(
            "CREATE OR REPLACE FUNCTION sojourn_refuse() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$"
        )
        action = "EXECUTE FUNCTION sojourn_refuse()"
    for table in ("sojourn_settings", "sojourn_log"):
        for change in ("update", "delete"):
            op.execute(f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} {action}")
