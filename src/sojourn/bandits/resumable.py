"""What lets a live experiment's state be saved, and taken up again without reading all of it."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Self, TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

#: Arrays are saved, compared and fetched in pages of this size.
PAGE_BYTES = 2**17
#: Beyond so many new numbers, sorting is quicker than inserting each.
_MOST_INSERTED = 100
#: Returns the pages whose numbers are in a range, or raises if they are no longer those that were saved.
Fetch: TypeAlias = Callable[[range], Iterable[bytes]]


class Resumable:
    """An object that a new one can become by taking over its attributes."""

    #: The attributes that the constructor sets for good, or that are worked out again.
    unsaved: ClassVar[tuple[str, ...]] = ()

    def saved(self) -> dict[str, Any]:
        """Return the attributes to save."""
        return {name: value for name, value in vars(self).items() if name not in self.unsaved}

    def resume(self, saved: dict[str, Any]) -> None:
        """Take over what `saved` returned, in which each `Resumable` has been saved in its turn."""
        for name, value in saved.items():
            if isinstance(part := getattr(self, name), Resumable):
                part.resume(value)
            else:
                setattr(self, name, value)


class PagedArray:
    """An array that grows at its end. The pages of one that was saved are fetched when first read."""

    def __init__(self, dtype: DTypeLike, row_shape: Sequence[int] = ()) -> None:
        self._buffer: NDArray[Any] = np.empty((0, *row_shape), dtype)
        self._size = 0
        #: Of the first full pages, which never change.
        self._checksums: list[int] = []
        self._absent: set[int] = set()
        self._fetch: Fetch = lambda _: ()

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        """Show an array as pages."""
        paged = cls(values.dtype)
        paged._buffer, paged._size = np.ascontiguousarray(values), len(values)
        return paged

    @classmethod
    def stored(cls, dtype: str, shape: Sequence[int], checksums: list[int], fetch: Fetch) -> Self:
        """Return a saved array. Only a last page that is not full is fetched now, since it may grow."""
        paged = cls(dtype)
        paged._size, paged._fetch = shape[0], fetch
        paged._buffer = np.empty((2 * shape[0], *shape[1:]), dtype)  # memory that is not touched is free
        paged._checksums = checksums[: len(paged._bytes) // PAGE_BYTES]
        paged._absent = set(range(len(checksums)))
        paged._require(len(paged._checksums), len(checksums))
        return paged

    @property
    def layout(self) -> tuple[str, list[int]]:
        """The dtype and the shape."""
        return self._buffer.dtype.str, [self._size, *self._buffer.shape[1:]]

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> Any:
        if self._absent:
            span = np.array(rows.indices(self._size)[:2] if isinstance(rows, slice) else rows)
            if span.dtype == bool or (span < 0).any():  # a mask, or rows counted from the end
                span = np.arange(self._size)[rows]
            if span.size:
                row_bytes = self._buffer.strides[0]
                first, last = span.min() * row_bytes, (span.max() + 1) * row_bytes - 1
                self._require(first // PAGE_BYTES, last // PAGE_BYTES + 1)
        return self._buffer[: self._size][rows]

    def extend(self, values: Sequence[Any] | NDArray[Any]) -> None:
        """Add rows. None becomes NaN among floats."""
        self.repeat(values, len(values))

    def repeat(self, row: ArrayLike, count: int) -> None:
        """Add a row so many times."""
        size = self._size + count
        if size > len(self._buffer):
            larger = np.empty((2 * size, *self._buffer.shape[1:]), self._buffer.dtype)
            larger[: self._size] = self._buffer[: self._size]
            self._buffer = larger
        self._buffer[self._size : size] = row
        self._size = size

    def page(self, number: int) -> memoryview:
        """Return a page's bytes."""
        self._require(number, number + 1)
        return self._bytes[number * PAGE_BYTES : (number + 1) * PAGE_BYTES].data

    def checksums(self) -> list[int]:
        """Return the CRC-32 of each page."""
        n_full, rest = divmod(len(self._bytes), PAGE_BYTES)
        self._checksums += [crc32(self.page(number)) for number in range(len(self._checksums), n_full)]
        return self._checksums + ([crc32(self.page(n_full))] if rest else [])

    @property
    def _bytes(self) -> NDArray[np.uint8]:
        return self._buffer[: self._size].reshape(-1).view(np.uint8)

    def _require(self, first: int, stop: int) -> None:
        if wanted := self._absent.intersection(range(first, stop)):
            numbers, contents = range(min(wanted), max(wanted) + 1), self._bytes.data
            for number, page in zip(numbers, self._fetch(numbers), strict=True):
                contents[number * PAGE_BYTES : number * PAGE_BYTES + len(page)] = page
            self._absent -= wanted


def add_in_order(ordered: "array[float]", values: ArrayLike) -> None:
    """Add numbers to an array that is in order. They mostly belong near its end, so only that is sorted."""
    new = np.asarray(values, float)
    if len(new) <= _MOST_INSERTED:
        for value in new.tolist():
            insort(ordered, value)
    else:
        first = bisect_left(ordered, new.min())
        merged = np.sort(np.concatenate([ordered[first:], np.sort(new)]), kind="stable")
        ordered[first:] = array("d", merged.tobytes())
