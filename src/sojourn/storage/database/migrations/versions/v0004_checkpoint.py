"""Add the table for a checkpoint, which is only a cache of what the log adds up to."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

#: Whoever could read the log may read the checkpoint, and whoever could seal it may write one.
_GRANTS = """
    DO $$ DECLARE given record; BEGIN
    FOR given IN
        SELECT grantee, privilege_type FROM pg_class, aclexplode(relacl)
        WHERE (oid, privilege_type)
            IN (('sojourn_log'::regclass, 'SELECT'), ('sojourn_seal'::regclass, 'UPDATE'))
    LOOP
        EXECUTE 'GRANT ' || CASE given.privilege_type WHEN 'SELECT' THEN 'SELECT' ELSE 'INSERT, DELETE' END
            || ' ON sojourn_checkpoint TO '
            || CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END;
    END LOOP; END $$
"""
_FORGET = """
    CREATE OR REPLACE FUNCTION sojourn_forget() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE 'DELETE FROM ' || quote_ident(TG_TABLE_SCHEMA) || '.sojourn_checkpoint'; RETURN NULL; END $$
"""


def upgrade() -> None:
    """Create the table."""
    op.create_table(
        "sojourn_checkpoint",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("contents", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        return
    op.execute("ALTER TABLE sojourn_checkpoint ALTER contents SET STORAGE EXTERNAL")  # not compressed
    op.execute(_GRANTS)
    # A session can skip the triggers that refuse an edit, but not this one. The next opening then reads the
    # log, and notices.
    op.execute(_FORGET)
    op.execute(
        "CREATE TRIGGER sojourn_log_edited AFTER UPDATE OR DELETE ON sojourn_log "
        "EXECUTE FUNCTION sojourn_forget()"
    )
    op.execute("ALTER TABLE sojourn_log ENABLE ALWAYS TRIGGER sojourn_log_edited")
