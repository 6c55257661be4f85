"""Limits on the size of input, set above what users bring so that a wrong file fails quickly."""

from sojourn.errors import InputError

MOST_FILE_BYTES = 4 * 2**30
#: A workbook is unpacked whole, and each cell of its sheet becomes a Python object.
MOST_WORKBOOK_BYTES = 1 * 2**30
MOST_SHEET_CELLS = 25_000_000
#: Of a file that is read whole, counting only the columns that are used.
MOST_ROWS = 15_000_000
MOST_CELLS = 150_000_000
MOST_COLUMNS = 20_000
MOST_LEVELS = 10_000
MOST_STAGES = 100
MOST_ARMS = 100
MOST_GRID_TIMES = 5_000
MOST_TREES = 100_000
MOST_MODEL_BYTES = 8 * 2**30
#: Of a personalised experiment's model: (arms + 1) times (terms + 1).
MOST_COEFFICIENTS = 600
#: Of one regression. The learners screen their columns, and stay far below it.
MOST_TERMS = 5_000


def require_file_size(n_bytes: int, most: int | None = None) -> None:
    """Refuse a file that holds too much, once unpacked."""
    most = most or MOST_FILE_BYTES
    if n_bytes > most:
        raise InputError(
            f"it holds more than {most / 2**30:g} GiB, which is the limit. "
            "Keep only the columns that are needed, or pass a frame."
        )


def require_room(n_rows: int, n_columns: int) -> None:
    """Refuse to read more of a file than fits in 8 GB."""
    if n_rows > MOST_ROWS or n_rows * n_columns > MOST_CELLS:
        raise InputError(
            f"it has {n_rows:,} rows or more, of {n_columns:,} columns that are needed; the limit is "
            f"{MOST_ROWS:,} rows and {MOST_CELLS:,} cells. Keep fewer, or pass a frame."
        )
