"""Where commands put their results."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from sojourn.errors import InputError
from sojourn.storage.atomic import replacing, require_replaceable

if TYPE_CHECKING:
    import pandas as pd


def check_outputs(*outputs: Path | None, inputs: tuple[Path, ...] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would overwrite another of the files."""
    from sojourn.tables.formats.opening import split_sheet

    taken = [split_sheet(path)[0].resolve() for path in inputs]
    for path in filter(None, outputs):
        require_replaceable(path)
        if any(_same_file(path.resolve(), other) for other in taken):
            raise InputError(
                f"{path} is named twice, so writing it would lose its contents; choose another name."
            )
        taken.append(path.resolve())


def _same_file(one: Path, other: Path) -> bool:
    return one == other or (one.exists() and other.exists() and one.samefile(other))


def write_table(frame: "pd.DataFrame", out: Path | None, *, private: bool = False) -> None:
    """Write a frame as CSV, to standard output by default. A `private` file is closed to other users."""
    write_chunks([frame], out, private=private)


def write_chunks(frames: Iterable["pd.DataFrame"], out: Path | None, *, private: bool = False) -> None:
    """Do as `write_table` for a table that comes some rows at a time."""
    from sojourn.tables.safe_csv import csv_bytes

    sys.stdout.flush()
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out, private=private) as file:
        for position, frame in enumerate(frames):
            file.write(csv_bytes(frame, header=not position))
