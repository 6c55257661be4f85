"""Saved regimes: a zip of versioned JSON and `.npy` arrays, which holds data and never code."""

import json
import zipfile
import zlib
from importlib.metadata import version
from io import BytesIO
from os import PathLike
from typing import IO

import numpy as np

from sojourn.errors import InputError
from sojourn.limits import MOST_MODEL_BYTES
from sojourn.regimes.regime import Regime
from sojourn.storage.atomic import replacing
from sojourn.storage.regime_format.records import build, from_plain, map_records, to_plain
from sojourn.storage.regime_format.upgrades import FORMAT_VERSION, upgrade

FORMAT = "sojourn regime"
CONTENTS = "regime.json"


def save(regime: Regime, path: str | PathLike[str]) -> None:
    """Write a fitted regime. If that fails, a file already at `path` stays as it was.

    Parameters
    ----------
    regime : Regime
    path : str or path
    """
    with replacing(path) as file:
        _write(regime, file)


def to_bytes(regime: Regime) -> bytes:
    """Return what `save` would write."""
    _write(regime, file := BytesIO())
    return file.getvalue()


def from_bytes(contents: bytes, name: str) -> Regime:
    """Read what `to_bytes` returned; `name` stands for it in messages."""
    return _open(BytesIO(contents), name)


def _write(regime: Regime, file: IO[bytes]) -> None:
    regime.require_fitted()
    arrays: list[np.ndarray] = []
    contents = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": version("sojourn"),
        "regime": to_plain(regime, arrays),
    }
    if sum(array.nbytes for array in arrays) > MOST_MODEL_BYTES:
        raise InputError(
            f"The regime takes over {MOST_MODEL_BYTES >> 30} GiB, too much to load; use fewer trees."
        )
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(CONTENTS, "w") as member:
            member.write(json.dumps(contents).encode())
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | PathLike[str]) -> Regime:
    """Read a regime saved by this or any earlier version. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Regime
        Of the class that was saved, with the same recommendations.
    """
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return _open(file, path)
    except OSError as error:
        raise InputError(f"Cannot read the regime {path}: {error.strerror}.") from error


def _open(file: IO[bytes], name: str | PathLike[str]) -> Regime:
    try:
        return _read(zipfile.ZipFile(file), name)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{name} is damaged or is not a saved regime ({error}). Learn the regime again."
        ) from error


#: What reading can raise when the bytes are not what `save` wrote.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _read(archive: zipfile.ZipFile, path: str | PathLike[str]) -> Regime:
    if sum(member.file_size for member in archive.infolist()) > MOST_MODEL_BYTES:
        raise InputError(
            f"{path} would unpack to over {MOST_MODEL_BYTES >> 30} GiB, more than any saved regime."
        )
    with archive.open(CONTENTS) as member:  # no more than the stated size, which may be a lie
        contents = json.loads(member.read(archive.getinfo(CONTENTS).file_size))
    if contents["format"] != FORMAT or contents["version"] < 1:
        raise ValueError("another format")
    if contents["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by sojourn {contents['written_by']} in a newer format; upgrade sojourn."
        )

    def read_array(index: int) -> np.ndarray:
        with archive.open(f"{index}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reading to the end also checks the checksum
                raise ValueError("an array is too long")
        return array

    records = upgrade(from_plain(contents["regime"], read_array), contents["version"])
    regime = map_records(build, records)
    if not isinstance(regime, Regime):
        raise TypeError("it holds no regime")
    regime.require_fitted()
    return regime
