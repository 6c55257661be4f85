"""Keep earlier versions from reading a log that they would misread.

The tables stay as they are. But an outcome's detail may now name a competing event, which they would take for
a dropout, and an assignment's may hold a stratum and a cluster.
"""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Change nothing but the version."""
