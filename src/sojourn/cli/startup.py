"""Saving time at the start of a command, by means that a library should not use in somebody's process."""

import atexit
import ctypes
import gc
import sys
from contextlib import suppress
from threading import Timer
from typing import Any

#: Imports are over by then, and so are most commands.
_START_SECONDS = 2.0
#: glibc's settings of the free memory that it keeps, and of the largest block that may come from there.
_MALLOC_OPTIONS = {"M_TRIM_THRESHOLD": (-1, 2**28), "M_MMAP_THRESHOLD": (-3, 2**25)}


def put_off_collecting() -> None:
    """Keep the garbage collector from searching all that is imported, at the start and again at the exit.

    It would find next to nothing, and take a third of a short command's time.
    """
    gc.disable()
    atexit.register(gc.freeze)
    timer = Timer(_START_SECONDS, gc.enable)
    timer.daemon = True
    timer.start()


def reuse_freed_memory() -> None:
    """Keep freed arrays for the next ones, since getting new memory takes as long as a pass over it."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # another C library
            for option, size in _MALLOC_OPTIONS.values():
                ctypes.CDLL(None).mallopt(option, size)


def load_kernels_alone() -> None:
    """Let numba load a cached kernel without first importing all that it needs to compile one.

    That includes scipy.linalg. The compiler imports it for itself; a cached kernel needs only the runtime.
    """
    from numba.core import caching, runtime

    cache = caching.FunctionCache
    if not all(hasattr(cache, name) for name in ("_load_overload", "_guard_against_spurious_io_errors")):
        return  # another numba, which keeps its own way

    def load_overload(self: Any, signature: Any, context: Any) -> Any:
        runtime.rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    cache.load_overload = load_overload
