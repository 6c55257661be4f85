"""Time and peak memory of one call, and Markdown rows. Memory is read as Linux reports it."""

import ctypes
import gc
import re
import time
from pathlib import Path


def resident(field):
    """Return VmRSS (now) or VmHWM (the peak), in MB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(work):
    """Return the seconds that a call takes, and the MB by which memory peaks above where it began."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.perf_counter()
    work()
    return time.perf_counter() - start, resident("VmHWM") - before


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def cost(seconds, megabytes):
    return f"{seconds:.3g} s, {megabytes:.0f} MB"
