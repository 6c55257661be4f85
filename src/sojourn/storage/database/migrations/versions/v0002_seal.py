"""Seal the record with checksums, and rewrite embedded regimes without their hashes of training patients."""

import json
from base64 import b64decode, b64encode

import sqlalchemy as sa
from alembic import op

from sojourn.storage.database.checksums import Seal
from sojourn.storage.database.schema import ENTRIES_AT_ONCE, Entries

revision = "0002"
down_revision = "0001"

_REFUSAL = "'the record of an experiment is append-only'"
# A program of the earlier version that is still running would add entries and leave the seal behind.
_UNSEALED = "'this database has been upgraded: upgrade sojourn'"


def upgrade() -> None:
    """Add the seal and the triggers that guard it."""
    connection = op.get_bind()
    is_sqlite = connection.dialect.name == "sqlite"
    if not is_sqlite:
        op.execute("LOCK TABLE sojourn_log IN EXCLUSIVE MODE")
    seals = op.create_table(
        "sojourn_seal",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("checksums", sa.LargeBinary, nullable=False),
    )
    document = connection.scalar(sa.text("SELECT document FROM sojourn_settings"))
    if document is not None:  # a new database gets its settings afterwards
        seal = Seal.of_settings(_rewrite_regimes(document, is_sqlite))
        piece = sa.text("SELECT * FROM sojourn_log WHERE position > :after ORDER BY position LIMIT :most")
        while rows := connection.execute(piece, {"after": seal.position, "most": ENTRIES_AT_ONCE}).all():
            seal = seal.extended(Entries.of_rows(rows))
        connection.execute(seals.insert().values(id=1, **seal._asdict()))

    if is_sqlite:
        op.execute(
            "CREATE TRIGGER sojourn_log_sealed BEFORE INSERT ON sojourn_log "
            "WHEN NEW.position > (SELECT position FROM sojourn_seal) "
            f"BEGIN SELECT RAISE(ABORT, {_UNSEALED}); END"
        )
        return
    op.execute(
        "CREATE OR REPLACE FUNCTION sojourn_require_seal() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN "
        "IF (SELECT max(position) FROM sojourn_log) > (SELECT position FROM sojourn_seal) "
        f"THEN RAISE EXCEPTION {_UNSEALED}; END IF; RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER sojourn_log_sealed AFTER INSERT ON sojourn_log "
        "EXECUTE FUNCTION sojourn_require_seal()"
    )
    for table in ("sojourn_settings", "sojourn_log", "sojourn_seal"):
        op.execute(
            f"CREATE TRIGGER {table}_no_truncate BEFORE TRUNCATE ON {table} EXECUTE FUNCTION sojourn_refuse()"
        )


def _rewrite_regimes(document: str, is_sqlite: bool) -> str:
    """Store the settings with each regime in the current format, leave none of the old, and return them."""
    settings = json.loads(document)
    if not settings.get("regimes"):
        return document
    from sojourn.storage import regime_file

    for arm, text in settings["regimes"].items():
        regime = regime_file.from_bytes(b64decode(text), "The experiment's regime")
        settings["regimes"][arm] = b64encode(regime_file.to_bytes(regime)).decode()
    document = json.dumps(settings)
    if is_sqlite:
        op.execute("PRAGMA secure_delete = ON")
        op.execute("DROP TRIGGER sojourn_settings_no_delete")
        op.execute("DELETE FROM sojourn_settings")
        op.execute(
            "CREATE TRIGGER sojourn_settings_no_delete BEFORE delete ON sojourn_settings "
            f"BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
        )
    else:
        op.execute("TRUNCATE sojourn_settings")  # an update would leave the old row on disk
    op.get_bind().execute(sa.text("INSERT INTO sojourn_settings VALUES (1, :text)"), {"text": document})
    return document
