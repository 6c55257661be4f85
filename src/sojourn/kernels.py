"""The one decorator that compiles kernels, and the one way to hand them arrays."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import ArrayLike, DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

#: For each module of kernels, a checksum of its source and of the kernel modules it imports.
_checksums: dict[str, int] = {}


def _checksum(function: Callable[..., Any]) -> int:
    """Return the checksum of the modules whose kernels this one can call, and record its own."""
    imported = {value.__module__ for value in function.__globals__.values() if is_jitted(value)}
    callees = crc32(str([_checksums[name] for name in sorted(imported - {function.__module__})]).encode())
    _checksums[function.__module__] = crc32(Path(function.__code__.co_filename).read_bytes(), callees)
    return callees


def kernel(*, allocates: bool = True, **options: Any) -> Callable[[Function], Function]:
    """Compile a function on first use, without the GIL, and cache it on disk where that is possible.

    Import another module's kernels by name (``from module import kernel``), so that the cache follows them.

    Parameters
    ----------
    allocates : bool
        False promises that the kernel makes no array. It then skips reference counting, whose atomic
        updates of shared arrays would make threads wait for each other.
    **options
        Passed to `numba.njit`.
    """
    njit = partial(numba.njit, nogil=True, error_model="numpy", _nrt=allocates, **options)

    def compile_lazily(function: Function) -> Function:
        # numba checks only a kernel's own file, and names the cache after the kernel.
        function.__qualname__ += f"_{_checksum(function):08x}"
        try:
            return cast(Function, njit(function, cache=True))
        except RuntimeError:  # no writable cache directory
            return cast(Function, njit(function))

    return compile_lazily


def kernel_array(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return a writable C-ordered array, since any other kind makes numba compile another copy."""
    return np.require(np.asarray(values), dtype, ["C", "W", "E"])
