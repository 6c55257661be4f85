"""What the benchmarks share: the folder of trials, a timer, and the peers' interpreters."""

import os
import subprocess
import time
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RF_CORES": "1", "MC_CORES": "1"}


def best_time(work, repeats=3, clock=time.perf_counter):
    """Return the least time of several runs, after one that compiles and warms up."""
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def run_peer(interpreter, script, *arguments):
    """Run a script of benchmarks/peers on one thread and return what it prints."""
    command = [interpreter, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | ONE_THREAD, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def run_r(script, *arguments):
    """Run an R script with the Rscript that $RSCRIPT names."""
    return run_peer(os.environ.get("RSCRIPT", "Rscript"), script, *arguments)


def run_peer_python(script, *arguments):
    """Run a Python script with $PEER_PYTHON: the peers pin older libraries, so they live apart."""
    return run_peer(os.environ.get("PEER_PYTHON", "python"), script, *arguments)
