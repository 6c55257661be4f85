"""The one decorator that compiles kernels, and the one way to hand them arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function on first use, without the GIL, and cache it on disk where that is possible.

    Kernels that call each other belong in one module: numba's cache does not notice a change in another.
    """
    njit = partial(numba.njit, nogil=True, error_model="numpy", **options)

    def compile_lazily(function: Function) -> Function:
        try:
            return cast(Function, njit(function, cache=True))
        except RuntimeError:  # no writable cache directory
            return cast(Function, njit(function))

    return compile_lazily


def kernel_array(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return a writable C-ordered array, since any other kind makes numba compile another copy."""
    return np.require(np.asarray(values), dtype, ["C", "W", "E"])
