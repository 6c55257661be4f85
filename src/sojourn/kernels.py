"""The one decorator that compiles kernels, and the one way to hand them arrays."""

import inspect
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from ([\w.]+) import", re.MULTILINE)


@cache
def _source(module: str) -> str:
    return Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")


@cache
def _imports(module: str) -> frozenset[str]:
    """Return the modules of its own package that a module imports, directly or through others."""
    whole = [value.__name__ for value in vars(sys.modules[module]).values() if inspect.ismodule(value)]
    package = module.partition(".")[0] + "."
    direct = {name for name in _IMPORT.findall(_source(module)) + whole if name.startswith(package)}
    # A package's attributes are its modules that happen to be loaded, which would differ from run to run.
    plain = [name for name in direct if not hasattr(sys.modules[name], "__path__")]
    return frozenset(direct).union(*map(_imports, plain))


@cache
def _checksum(module: str) -> int:
    """Return a checksum of all the source from which a module's kernels can take constants or callees."""
    return crc32("".join(map(_source, sorted(_imports(module)))).encode())


def kernel(*, allocates: bool = True, **options: Any) -> Callable[[Function], Function]:
    """Compile a function on first use, without the GIL, and cache it on disk where that is possible.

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
        function.__qualname__ += f"_{_checksum(function.__module__):08x}"
        try:
            return cast(Function, njit(function, cache=True))
        except RuntimeError:  # no writable cache directory
            return cast(Function, njit(function))

    return compile_lazily


def kernel_array(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return a writable C-ordered array, since any other kind makes numba compile another copy."""
    return np.require(np.asarray(values), dtype, ["C", "W", "E"])
