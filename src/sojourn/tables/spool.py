"""Setting things aside on disk, so that a long job needs memory for only one at a time."""

import pickle
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from sojourn.errors import InputError


class Spool:
    """Holds objects under keys, in a private file that has no name and ends with the process."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[Hashable, array[int]] = defaultdict(lambda: array("q"))

    def put(self, key: Hashable, item: object) -> None:
        """Add an object to those under a key."""
        self._offsets[key].append(self._file.seek(0, 2))
        try:
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep a temporary file in {tempfile.gettempdir()}: {error.strerror}. Make room "
                "there, or name another folder in the environment variable TMPDIR."
            ) from None

    def get(self, key: Hashable) -> Iterator[Any]:
        """Yield the objects under a key, in the order in which they came."""
        for offset in self._offsets.get(key, ()):
            self._file.seek(offset)
            yield pickle.load(self._file)


@contextmanager
def spooling() -> Iterator[Spool]:
    """Yield a `Spool`, which goes to disk once it holds more than a few megabytes."""
    with tempfile.SpooledTemporaryFile(2**22) as file:
        yield Spool(file)
