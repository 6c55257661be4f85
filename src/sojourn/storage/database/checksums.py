"""Running checksums of the settings and the log, which show any entry that was altered or is missing.

Each field has one CRC-32 over all entries so far. It can be carried on from any position without the entries
before it, and does not depend on how they are cut into batches. It detects accidents, not a forger.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np

from sojourn.storage.database.schema import Entries

_NULL_NUMBER = np.array(np.nan, "<f8").tobytes()


def _numbers(values: Sequence[Any]) -> bytes:
    if values[0] is None and values.count(None) == len(values):
        return _NULL_NUMBER * len(values)
    # Null becomes NaN. Adding 0 turns -0 into 0, as SQLite does.
    return np.asarray(np.array(values, float) + 0.0, "<f8").tobytes()


def _texts(values: Sequence[str | None]) -> bytes:
    # Stored text has no control characters, so these two can stand for a null and an end.
    return ("\0".join(["\1" if value is None else value for value in values]) + "\0").encode()


def _blobs(values: Sequence[bytes | None]) -> bytes:
    return b"|".join([b"-" if value is None else value for value in values]) + b"|"


_AS_BYTES: dict[str, Callable[[Sequence[Any]], bytes]] = dict.fromkeys(Entries._fields, _numbers) | {
    "person": _texts,
    "probabilities": _blobs,
    "open_arms": _texts,
    "covariates": _texts,
    "detail": _texts,
}
_PACKED = struct.Struct(f"<{len(_AS_BYTES)}I")


class Seal(NamedTuple):
    """The length of a log, and its checksums. All of them start from that of the settings."""

    position: int
    checksums: bytes

    @classmethod
    def of_settings(cls, document: str) -> Self:
        """Return the seal of an empty log."""
        return cls(0, _PACKED.pack(*[crc32(document.encode())] * len(_AS_BYTES)))

    def extended(self, entries: Entries) -> Self:
        """Return the seal after the log's next entries."""
        fields = zip(_AS_BYTES.values(), entries, _PACKED.unpack(self.checksums), strict=True)
        checksums = [crc32(as_bytes(values), so_far) for as_bytes, values, so_far in fields]
        return type(self)(self.position + len(entries.position), _PACKED.pack(*checksums))
