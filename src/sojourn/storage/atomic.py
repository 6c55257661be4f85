"""Replacing a file all at once, so that a failed write leaves the old one as it was."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from sojourn.errors import InputError

#: Read and write for the owner alone.
PRIVATE_MODE = 0o600
_SQLITE_HEADER = b"SQLite format 3\0"
_BESIDE_A_DATABASE = re.compile(r"(.+)-(?:journal|wal|shm|lock)", re.IGNORECASE)


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` if the block ends without an error.

    It has the permissions of the file that it replaces. A `private` file is closed to other users.
    """
    require_replaceable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    mode = PRIVATE_MODE if private or target.exists() else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if target.exists():
                earlier = stat.S_IMODE(target.stat().st_mode)
                draft.chmod(closed_to_others(earlier) if private else earlier)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        _sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def closed_to_others(mode: int) -> int:
    """Return permissions without other users'. A group keeps its own if they look granted on purpose."""
    if not mode & stat.S_IRWXO:
        return mode
    return mode & (stat.S_IRWXU | (stat.S_IRWXG if mode & stat.S_IWGRP else 0))


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, or that belongs to a database.

    A database is known by its contents, so no spelling of its name and no link gets past.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder, or not an ordinary file.")
    if _is_database(target) or is_beside_a_database(target):
        raise InputError(f"Writing {path} would overwrite a database or its journal. Choose another name.")


def is_beside_a_database(path: Path) -> bool:
    """Say whether a name is that of a database's journal or lock, which exist only now and then."""
    match = _BESIDE_A_DATABASE.fullmatch(path.name)
    return match is not None and _is_database(path.with_name(match[1]))


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _sync_folder(folder: Path) -> None:
    """Put a new name on disk, without which a loss of power could bring the old file back."""
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
