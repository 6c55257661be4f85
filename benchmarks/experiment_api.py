"""The HTTP service: throughput against an endpoint that only commits a row, and schemathesis on its document.

python -m benchmarks.experiment_api speed [SECONDS]
python -m benchmarks.experiment_api fuzz [EXAMPLES]        (pip install schemathesis)
"""

import asyncio
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Lock

from fastapi import FastAPI, Response

from benchmarks.common import require_program, unless_absent
from benchmarks.experiment_speed import Bare, create, enrol
from sojourn import Experiment
from sojourn.service.app import create_app
from sojourn.service.messages import Arrival
from sojourn.service.server import listen, server
from tests.service.serving import TOKEN

CLIENTS = 32


def ours(database):
    return create_app(Experiment.open(database), TOKEN)


def bare(database):
    app, table, lock = FastAPI(), Bare(database), Lock()

    @app.post("/assignments")
    def insert(arrival: Arrival):
        with lock:
            table.insert(arrival.id, arrival.at)
        return Response("{}", media_type="application/json")

    return app


@contextmanager
def served(make_app, database):
    with listen("127.0.0.1", 0) as listener:
        context = multiprocessing.get_context("fork")
        process = context.Process(target=lambda: server(make_app(database)).run([listener]))
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.terminate()
            process.join()


async def load(port, ids, duration):
    """Return the requests a second and the count of each status."""
    statuses, start = Counter(), time.perf_counter()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < start + duration:
            body = json.dumps({"id": f"web{next(ids)}", "at": 100.0})
            writer.write(
                f"POST /assignments HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            statuses[int(head[9:12])] += 1
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return statuses.total() / (time.perf_counter() - start), statuses


def speed(database, duration=5):
    with create(database) as experiment:
        enrol(experiment, 10_000)
    rates, ids = {}, count()
    for make_app in (ours, bare):
        with served(make_app, database) as port:
            asyncio.run(load(port, ids, 0.2))
            rates[make_app], statuses = asyncio.run(load(port, ids, duration))
        print(f"{make_app.__name__}: {rates[make_app]:,.0f} requests a second; statuses {dict(statuses)}")
    print(f"Ratio {rates[ours] / rates[bare]:.2f}; the limit is 0.5")


def fuzz(database, examples=100):
    require_program("schemathesis", "Install it with pip.")
    with create(database) as experiment:
        experiment.assign_many([{"id": each, "at": 0} for each in range(20)])
    dated = f"{database}-dated"
    Experiment.create(dated, arms=[0, 1], better="longer", covariates=["0", "age"], clock="date").disconnect()
    for place in (database, dated):
        with served(ours, place) as port:
            # Once closed, an experiment refuses everybody, so that request comes last.
            for paths in ("--exclude-path", "--include-path"):
                command = ["schemathesis", "run", f"http://127.0.0.1:{port}/openapi.json"]
                command += [paths, "/state", "-H", f"Authorization: Bearer {TOKEN}", "-n", str(int(examples))]
                command += ["-c", "not_a_server_error,status_code_conformance,response_schema_conformance"]
                command += ["--seed", "0", "--phases", "coverage,fuzzing", "--request-timeout", "120"]
                subprocess.run(command, check=True, cwd=Path(database).parent)
        print(f"The log replays: {Experiment.open(place).verify()} assignments")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, unless_absent("the fuzzing"):
        {"speed": speed, "fuzz": fuzz}[sys.argv[1]](str(Path(folder, "api.db")), *map(float, sys.argv[2:]))
