"""Something of each person, in order of entry, kept in arrays so that a checkpoint is quick to take up."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, count
from typing import Any, Generic, TypeVar
from zlib import crc32

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.resumable import PagedArray, Resumable
from sojourn.experiments.inputs.names import without_zeros

Value = TypeVar("Value", bound=Hashable)
STORED_FLOAT = np.dtype("<f8")
#: A key of the index holds a name's hash above so many bits, and its row in them.
_ROW_BITS = np.uint64(32)
_ROW_MASK = np.uint64(2**32 - 1)


class Blobs(Resumable):
    """Strings of bytes."""

    def __init__(self) -> None:
        self._data, self._bounds = PagedArray(np.uint8), PagedArray(np.int64)
        self._bounds.extend([0])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def extend(self, blobs: Sequence[bytes]) -> None:
        """Add some."""
        self._bounds.extend(list(accumulate(map(len, blobs), initial=len(self._data)))[1:])
        self._data.extend(np.frombuffer(b"".join(blobs), np.uint8))

    def __getitem__(self, row: int) -> bytes:
        start, stop = self._bounds[row : row + 2].tolist()
        return bytes(self._data[start:stop])

    def take(self, rows: Ints) -> list[bytes]:
        """Return those in some rows."""
        if not len(rows):
            return []
        starts, stops = self._bounds[rows], self._bounds[rows + 1]
        first = starts.min()
        data = self._data[first : stops.max()].tobytes()
        return [data[a:b] for a, b in zip((starts - first).tolist(), (stops - first).tolist(), strict=True)]

    def joined(self, start: int, stop: int) -> Any:
        """Return the bytes of consecutive rows as one array."""
        return self._data[self._bounds[start] : self._bounds[stop]]

    def lengths(self, size: int) -> Ints:
        """Return the length of each of the first."""
        return np.asarray(np.diff(self._bounds[: size + 1]))


def probability_table(stored: Sequence[bytes | None], n_arms: int) -> Floats:
    """Read stored probabilities: 0 for arms added since, and NaN if the arm was chosen elsewhere."""
    unknown = np.full(n_arms, np.nan, STORED_FLOAT).tobytes()
    rows = [(each or unknown).ljust(len(unknown), b"\0") for each in stored]
    return np.frombuffer(b"".join(rows), STORED_FLOAT).reshape(-1, n_arms)


class Probabilities(Blobs):
    """Each person's probabilities as the log stores them; empty if the arm was chosen elsewhere."""

    def table(self, rows: Ints, n_arms: int) -> Floats:
        """Return those of some people, as `probability_table` does."""
        if len(rows) and (np.diff(rows) == 1).all():
            stored = self.joined(rows[0], rows[-1] + 1).view(STORED_FLOAT)
            if len(stored) == len(rows) * n_arms:  # so none needs filling in
                return np.array(stored.reshape(len(rows), n_arms))
        return probability_table(self.take(rows), n_arms)


class Coded(Resumable, Generic[Value]):
    """Values of which few differ. `distinct` has those in order of first appearance."""

    unsaved = ("_code_of",)

    def __init__(self) -> None:
        self.distinct: list[Value] = []
        self._code_of: dict[Value, int] = {}
        self._codes = PagedArray(np.int32)

    def resume(self, saved: dict[str, Any]) -> None:
        """Take over saved values."""
        super().resume(saved)
        self._code_of = {value: code for code, value in enumerate(self.distinct)}

    def extend(self, values: Sequence[Value]) -> None:
        """Add some."""
        for value in dict.fromkeys(values):
            if value not in self._code_of:
                self._code_of[value] = len(self.distinct)
                self.distinct.append(value)
        if len(self.distinct) > 1:
            self._codes.extend(list(map(self._code_of.__getitem__, values)))
        else:
            self._codes.repeat(0, len(values))

    def __getitem__(self, row: int) -> Value:
        return self.distinct[int(self._codes[row])]

    def codes(self, size: int) -> Ints:
        """Return where each of the first values is in `distinct`."""
        return self._codes[:size].astype(np.int64) if len(self.distinct) > 1 else np.zeros(size, np.int64)

    def first(self, size: int) -> list[Value]:
        """Return the first values."""
        return list(map(self.distinct.__getitem__, self.codes(size).tolist()))


class Names(Resumable):
    """Different names, each of which can be found.

    A dictionary of a million takes long to fill. So those from a checkpoint are found by their sorted hashes,
    and enter the dictionary only then.
    """

    unsaved = ("_row_of", "_n_resumed", "_index", "_by_case", "_n_by_case")

    def __init__(self) -> None:
        self._texts, self._hashes = Blobs(), PagedArray(np.uint32)
        #: The lengths of the names that are numbers with leading zeros.
        self._padded_lengths: set[int] = set()
        self._row_of: dict[str, int] = {}
        self._n_resumed = 0
        self._index: Any = None
        #: The first so many names by their lower case, filled only when asked for.
        self._by_case: dict[str, str] = {}
        self._n_by_case = 0

    def resume(self, saved: dict[str, Any]) -> None:
        """Take over saved names."""
        super().resume(saved)
        self._n_resumed = len(self)

    def __len__(self) -> int:
        return len(self._hashes)

    def __getitem__(self, row: int | np.integer[Any]) -> str:
        return self._texts[int(row)].decode()

    def __contains__(self, name: str) -> bool:
        return self.row_of(name) is not None

    def extend(self, names: Sequence[str]) -> None:
        """Add names that are new."""
        self._row_of.update(zip(names, count(len(self))))
        self._padded_lengths.update(len(name) for name in names if name[0] == "0" and name.isdigit())
        texts = list(map(str.encode, names))
        self._texts.extend(texts)
        self._hashes.extend(list(map(crc32, texts)))

    def take(self, rows: Ints) -> list[str]:
        """Return the names in some rows."""
        return list(map(bytes.decode, self._texts.take(rows)))

    def row_of(self, name: str) -> int | None:
        """Return a name's row, if it has one."""
        if self._n_resumed and name not in self._row_of:
            self._look_up([name])
        return self._row_of.get(name)

    def rows_of(self, names: Sequence[str]) -> list[Any]:
        """Return the row of each name, or None, much sooner than one by one."""
        if self._n_resumed and (sought := [name for name in names if name not in self._row_of]):
            self._look_up(sought)
        return list(map(self._row_of.get, names))

    def twins(self, names: Sequence[str]) -> dict[str, str]:
        """Return the name here that each new one is but for leading zeros, unless both are among `names`."""
        numbers = [name for name in names if (self._padded_lengths or name[0] == "0") and name.isdigit()]
        new = [name for name, row in zip(numbers, self.rows_of(numbers), strict=True) if row is None]
        listed = set(names if new else ())
        twins: dict[str, str] = {}
        for length in [*sorted(self._padded_lengths), 0]:
            spellings = [without_zeros(name).zfill(length) for name in new]
            found = zip(new, spellings, self.rows_of(spellings), strict=True)
            twins |= {name: twin for name, twin, row in found if row is not None}
        return {name: twins[name] for name in new if name in twins and twins[name] not in listed}

    def case_twins(self, names: Sequence[str]) -> dict[str, str]:
        """Return the name, here or earlier among `names`, that each new one is but for letter case."""
        cased = [name for name in dict.fromkeys(names) if name != name.swapcase()]
        new = [name for name, row in zip(cased, self.rows_of(cased), strict=True) if row is None]
        if not new:
            return {}
        added = self.take(np.arange(self._n_by_case, len(self)))
        self._by_case.update(zip(map(str.casefold, added), added, strict=True))
        self._n_by_case = len(self)
        first: dict[str, str] = {}
        twins = (
            self._by_case.get(name.casefold()) or first.setdefault(name.casefold(), name) for name in new
        )
        return {name: twin for name, twin in zip(new, twins, strict=True) if twin != name}

    def _look_up(self, names: Iterable[str]) -> None:
        """Put in the dictionary every name from the checkpoint that has the hash of one of these."""
        if self._index is None:
            self._index = self._hashes[: self._n_resumed].astype(np.uint64)
            self._index <<= _ROW_BITS
            self._index |= np.arange(self._n_resumed, dtype=np.uint32)
            self._index.sort()
        least = np.array(sorted(map(crc32, map(str.encode, names))), np.uint64) << _ROW_BITS
        starts, stops = self._index.searchsorted(least), self._index.searchsorted(least | _ROW_MASK, "right")
        if (found := starts < stops).any():
            spans = map(range, starts[found].tolist(), stops[found].tolist())
            rows = (self._index[[place for span in spans for place in span]] & _ROW_MASK).astype(np.int64)
            self._row_of.update(zip(self.take(rows), rows.tolist(), strict=True))
