"""Nothing acknowledged is lost: kills amid copies and moves, a full disk, server crashes and races.

Run as root on Linux, for the tmpfs: python -m benchmarks.experiment_durability
"""

import tempfile
from pathlib import Path

from benchmarks.common import AbsentError, unless_absent
from benchmarks.experiment_speed import postgresql
from tests.experiments import stress
from tests.experiments.test_integrity import flip_bits


def kill_and_race(kind, place, server):
    facts, whole, refused = stress.kill_writers(place("kills.db"), 100, server)
    print(f"{kind}, 100 kills of two writers: all {facts:,} acknowledged facts kept")
    print(f"{kind}, copies made meanwhile: {whole} whole, {refused} refused")
    requests, people = stress.race(place("race.db"), 2000)
    print(f"{kind}, 8 processes: {requests:,} requests, {people:,} people, one arm each")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kill_and_race("SQLite", lambda file: str(folder / file), None)
        tried, refused = flip_bits(folder, 10**6)
        print(f"SQLite, {tried:,} flipped bits: {refused:,} refused, and the others changed nothing")
        disk = folder / "disk"
        disk.mkdir()
        with unless_absent("the full disk"), stress.small_disk(disk) as mounted:
            if not mounted:
                raise AbsentError("a tmpfs cannot be mounted.")
            print(f"SQLite, 20 full disks: all {stress.fill_disk(disk, 20):,} acknowledged facts kept")
    with unless_absent("PostgreSQL"), postgresql() as server:
        kill_and_race("PostgreSQL", lambda _: server.new_database(), server)
        print(f"PostgreSQL, 5 crashes: all {stress.restart_server(server, 5):,} acknowledged facts kept")


if __name__ == "__main__":
    main()
