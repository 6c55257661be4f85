"""What the benchmarks share: the folder of trials, a timer, and the peers, any of which may be absent."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RF_CORES": "1", "MC_CORES": "1"}
#: How R, in English, and Python name a package that they lack.
NO_PACKAGE = re.compile(r"(?:there is no package called|No module named) \W([\w.]+)")


def best_time(work, repeats=3, clock=time.perf_counter):
    """Return the least time of several runs, after one that compiles and warms up."""
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


class AbsentError(Exception):
    """A peer, program or file that a comparison needs is not on this machine."""


@contextmanager
def unless_absent(comparison):
    """Run a block. If it needs something that is absent, say so and go on after it."""
    try:
        yield
    except AbsentError as absent:
        print(f"Skipped {comparison}: {absent}", flush=True)


def shared_file(*parts):
    """Return the path of a file in the folder of trials and reference values."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        raise AbsentError(f"it needs ../shared/{'/'.join(parts)}, which is not part of the repository.")
    return path


def require_program(name, remedy="Install it."):
    """Skip what needs a program that cannot be found."""
    if not shutil.which(name):
        raise AbsentError(f"the program {name} was not found. {remedy}")


def run_peer(variable, default, script, *arguments):
    """Run a script of benchmarks/peers on one thread and return what it prints.

    Its interpreter is the one that an environment variable names, or else the default.
    """
    interpreter = os.environ.get(variable, default)
    require_program(interpreter, f"Install it, or name another in ${variable}.")
    command = [interpreter, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    settings = os.environ | ONE_THREAD | {"LANGUAGE": "en"}
    done = subprocess.run(command, env=settings, check=False, capture_output=True, text=True)
    if done.returncode and (lacking := NO_PACKAGE.search(done.stderr)):
        raise AbsentError(f"{interpreter} lacks {lacking[1]}. Install it, or name another in ${variable}.")
    print(done.stderr, end="", file=sys.stderr)
    done.check_returncode()
    return done.stdout


def run_r(script, *arguments):
    """Run an R script with the Rscript that $RSCRIPT names."""
    return run_peer("RSCRIPT", "Rscript", script, *arguments)


def run_peer_python(script, *arguments):
    """Run a Python script with $PEER_PYTHON, for peers that live in an environment of their own."""
    return run_peer("PEER_PYTHON", sys.executable, script, *arguments)
