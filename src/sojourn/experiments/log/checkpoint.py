"""A copy of the state in the database, so that opening need read only the entries that came after it.

It is a cache. One that is missing, damaged, of another version or of another log is ignored and replaced. It
holds plain arrays, in pages of which only those that changed are written, and a manifest in JSON with all
else and each page's checksum.
"""

import json
from array import array
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np

from sojourn.bandits.personalised.live import Fit, Step
from sojourn.bandits.personalised.posterior import Coefficients
from sojourn.bandits.resumable import PagedArray, Resumable
from sojourn.data.covariates import RunningCovariate
from sojourn.data.design import LinearTerms
from sojourn.experiments.log.delays import Delay, Lateness
from sojourn.experiments.log.state import ExperimentState, Steering
from sojourn.storage.database.checksums import Seal
from sojourn.storage.database.pages import Page, Pages, UnusableCheckpointError
from sojourn.storage.database.store import MISREADINGS, Store

#: Raise it with any change to what the state holds, or to what a log adds up to.
VERSION = 1
#: The name of the manifest's one page.
_MANIFEST = "manifest"
#: The only classes that a manifest can name.
_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (Coefficients, Delay, Fit, Lateness, LinearTerms, RunningCovariate, Steering, Step)
}
_CONTAINERS: dict[str, Any] = {"bytes": bytes.fromhex, "set": set, "tuple": tuple}
_PLAIN = {type(None), bool, int, float, str}


class Checkpoint:
    """The checkpoint of the log whose seal was `empty` at first. Use it within `Store.run`.

    Attributes
    ----------
    position : int
        The length of the log at the latest checkpoint known here; 0 if none could be used.
    """

    def __init__(self, store: Store, empty: Seal) -> None:
        self._store, self._empty = store, empty
        self.position = 0

    def load(self, blank: ExperimentState) -> Seal:
        """Bring a blank state to the checkpoint and return the log's seal there, or raise."""
        self.position = 0
        with self._store.pages() as pages:
            try:
                seal, saved = self._unpacked(json.loads(self._manifest(pages)))
                blank.resume(saved)
            except MISREADINGS:
                raise UnusableCheckpointError from None
        self.position = seal[0]
        return Seal(*seal)

    def save(self, state: ExperimentState, seal: Seal) -> None:
        """Save a state that is committed, unless another process has just done so, or else raise."""
        arrays: dict[str, PagedArray] = {}
        earlier, self.position = self.position, seal.position  # a failure is not tried again at once
        with self._store.pages(writing=seal.position) as pages:
            listing = []  # without a checkpoint that was of use, no page is trusted
            if earlier:
                self._manifest(pages)  # one that has lapsed since is left to somebody who reads the log
                listing = pages.listing()
            if any(page.position > earlier for page in listing):
                self.position = max(page.position for page in listing)
                return
            contents = [_packed(tuple(seal), "", arrays), _packed(state, "state", arrays)]
            manifest = self._origin(pages) + json.dumps(contents).encode()
            wanted = {
                (name, number, checksum)
                for name, paged in arrays.items()
                for number, checksum in enumerate(paged.checksums())
            }
            stored = {(page.name, page.number, page.checksum) for page in listing}
            new = (
                Page(name, number, seal.position, checksum, arrays[name].page(number))
                for name, number, checksum in sorted(wanted - stored)
            )
            outdated = [key[:2] for key in stored - wanted] if earlier else None
            pages.write(outdated, [*new, Page(_MANIFEST, 0, seal.position, crc32(manifest), manifest)])

    def _origin(self, pages: Pages) -> bytes:
        """Return the manifest's first line, which says what it is a checkpoint of."""
        return f"{VERSION} {self._empty.checksums.hex()} {pages.guards}\n".encode()

    def _manifest(self, pages: Pages) -> bytes:
        for page in list(pages.read(_MANIFEST, range(1))):
            if (text := _checked(page, page.checksum)).startswith(self._origin(pages)):
                return text.partition(b"\n")[2]
        raise UnusableCheckpointError

    def _fetch(self, name: str, checksums: list[int], numbers: range) -> Iterator[bytes]:
        n_read = 0
        with self._store.pages() as pages:
            for page, number in zip(pages.read(name, numbers), numbers, strict=False):
                yield _checked(page, checksums[number])
                n_read += 1
        if n_read < len(numbers):
            raise UnusableCheckpointError

    def _unpacked(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return packed if _PLAIN.issuperset(map(type, packed)) else list(map(self._unpacked, packed))
        if not isinstance(packed, dict):
            return packed
        ((kind, parts),) = packed.items()
        if kind in ("paged", "ndarray", "array"):
            name, dtype, shape, checksums = parts
            if np.dtype(dtype).kind not in "biuf":
                raise UnusableCheckpointError
            paged = PagedArray.stored(dtype, shape, checksums, partial(self._fetch, name, checksums))
            return paged if kind == "paged" else paged[:] if kind == "ndarray" else _as_array(paged[:])
        parts = self._unpacked(parts)
        if kind == "dict":
            return dict(zip(*parts, strict=True))
        return _RECORDS[kind](*parts) if kind in _RECORDS else _CONTAINERS[kind](parts)


def agree(state: ExperimentState, other: ExperimentState) -> bool:
    """Say whether two states hold the same. Every page of the first is read, and so checked."""
    arrays: dict[str, PagedArray] = {}
    packed = _packed(state, "", arrays, with_fits=False)
    for paged in arrays.values():
        paged[:]
    return json.dumps(packed) == json.dumps(_packed(other, "", {}, with_fits=False))


def _checked(page: Page, checksum: int) -> bytes:
    if not isinstance(page.contents, bytes) or crc32(page.contents) != checksum:
        raise UnusableCheckpointError
    return page.contents


def _as_array(values: Any) -> "array[float]":
    numbers = array("d")
    numbers.frombytes(values.view(np.uint8))
    return numbers


def _packed(value: Any, name: str, arrays: dict[str, PagedArray], with_fits: bool = True) -> Any:
    """Return a value as JSON can hold it, and put its arrays in `arrays` under names that begin with `name`.

    A fit is made only when somebody is drawn, and another processor may round it differently, so a comparison
    leaves fits out. Drawing every arm again checks them.
    """

    def each(parts: Any, labels: Any = None) -> list[Any]:
        if _PLAIN.issuperset(map(type, parts)):
            return list(parts)
        named = zip(labels or range(len(parts)), parts, strict=True)
        return [_packed(part, f"{name}.{label}", arrays, with_fits) for label, part in named]

    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Fit) and not with_fits:
        return None
    if isinstance(value, PagedArray | np.ndarray | array):
        kind = "paged" if isinstance(value, PagedArray) else type(value).__name__
        paged = arrays[name] = value if isinstance(value, PagedArray) else PagedArray.of(np.asarray(value[:]))
        return {kind: [name, *paged.layout, paged.checksums()]}
    if isinstance(value, Resumable):
        saved = value.saved()
        return {"dict": [list(saved), each(saved.values(), saved)]}
    if type(value) in _RECORDS.values():
        return {type(value).__name__: each(vars(value).values() if is_dataclass(value) else value)}
    match value:
        case list():
            return each(value)
        case dict():
            return {"dict": [each(value.keys()), each(value.values())]}
        case set():
            return {"set": each(sorted(value, key=repr))}
        case tuple():
            return {"tuple": each(value)}
        case bytes():
            return {"bytes": value.hex()}
    raise TypeError(f"A checkpoint cannot hold {name}, which is a {type(value).__name__}.")
