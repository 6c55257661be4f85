import json
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import sojourn as sj
from sojourn import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

#: Runs each command with 1 GiB more than the imports took, and reports its status, CPU time and message.
CAPPED = """
import contextlib, io, json, resource, sys, time
import pyarrow.parquet, python_calamine, sojourn.tables.formats.delimited
from sojourn import Experiment, RegimeLearner, load
from sojourn.cli import main

pyarrow.set_cpu_count(1)
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for command in sys.argv[1:]:
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as message:
        status = main(command.split())
    print(json.dumps([status, time.process_time() - start, message.getvalue()]), flush=True)
"""


def learn(file, more="--covariates x"):
    return f"learn {file} --arm arm --time time --event event --horizon 1 --out out.sojourn {more}"


CASES = {
    "file": (learn("huge.csv"), "more than 4 GiB"),
    "file of zeros": (learn("large.csv"), "not text"),
    "columns": (learn("wide.csv"), "limit is 20,000"),
    "levels": (learn("trial.csv", "--covariates name"), "limit for labels is 10,000"),
    "stages": (learn("trial.csv", "--covariates x --id id --stage visit"), "101 stages; the limit is 100"),
    "arms": (learn("trial.csv").replace("--arm arm", "--arm visit"), "101 different arms; the limit is 100"),
    "grid": (learn("trial.csv", "--covariates x --model forest --n-times 5001"), "to 5,000"),
    "trees": (learn("trial.csv", "--covariates x --model forest --n-estimators 100001"), "to 100,000"),
    "workbook bomb": (learn("bomb.xlsx"), "more than 1 GiB"),
    "workbook that hides its size": (learn("hidden.xlsx"), "damaged"),
    "far cell": (learn("far.xlsx"), "far from the table"),
    "model bomb": ("recommend bomb.sojourn trial.csv", "over 8 GiB"),
    "model that hides its size": ("recommend hidden.sojourn trial.csv", "damaged"),
    "cut model": ("recommend cut.sojourn trial.csv", "damaged"),
    "workbook as a model": ("recommend far.xlsx trial.csv", "not a saved regime"),
    "database as a model": ("recommend whole.db trial.csv", "not a saved regime"),
    "model as a table": (learn("cut.sojourn"), "not text"),
    "cut database": ("experiment status cut.db", "damaged"),
    "model as a database": ("experiment status cut.sojourn", "damaged|not a"),
}


def write_bomb(path, name, n_blocks, declared=None):
    """Write a zip whose one part unpacks to blocks of 16 MiB, without compressing each anew."""
    squeezer = zipfile.zlib.compressobj(9, wbits=-15)
    block = squeezer.compress(b" " * 2**24) + squeezer.flush(zipfile.zlib.Z_FULL_FLUSH)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(name, block * n_blocks + squeezer.flush())
        part = archive.getinfo(name)
        part.compress_type, part.file_size = zipfile.ZIP_DEFLATED, declared or n_blocks * 2**24
    with path.open("r+b") as file:
        file.seek(part.header_offset + 8)
        file.write(struct.pack("<H", zipfile.ZIP_DEFLATED))


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("limits"), np.arange(101 * 100)
    for name, size in (("huge.csv", limits.MOST_FILE_BYTES + 1), ("large.csv", 2**31)):
        with (folder / name).open("wb") as file:
            file.truncate(size)
    (folder / "wide.csv").write_text("arm,time,event,x" + ",y" * limits.MOST_COLUMNS + "\n0,1,1,1\n")
    columns = {"id": rows // 101, "visit": rows % 101, "name": [f"n{row}" for row in rows], "x": rows % 7}
    trial = pd.DataFrame(columns).assign(arm=rows % 2, time=rows % 3 + 0.5, event=rows % 101 == 100)
    trial.to_csv(folder / "trial.csv", index=False)

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(folder / "far.xlsx")
    for name, declared in (("bomb", None), ("hidden", 1000)):
        with (
            zipfile.ZipFile(folder / "far.xlsx") as old,
            zipfile.ZipFile(folder / f"{name}.xlsx", "w") as new,
        ):
            for part in set(old.namelist()) - {"xl/worksheets/sheet1.xml"}:
                new.writestr(part, old.read(part))
        write_bomb(folder / f"{name}.xlsx", "xl/worksheets/sheet1.xml", 257, declared)
        write_bomb(folder / f"{name}.sojourn", "regime.json", 513, declared)

    sj.FixedRegime([0]).fit(
        sj.Trajectories.from_long(trial, arm="arm", time="time", event="event", covariates=["x"])
    ).save(folder / "whole.sojourn")
    sj.Experiment.create(folder / "whole.db", arms=[0, 1], better="longer", planned_size=10).disconnect()
    for suffix in ("sojourn", "db"):
        whole = (folder / f"whole.{suffix}").read_bytes()
        (folder / f"cut.{suffix}").write_bytes(whole[: len(whole) // 2])

    commands = [command for command, _ in CASES.values()]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *commands], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (folder / "out.sojourn").exists()
    return dict(zip(CASES, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_or_foreign_is_refused_quickly_in_little_memory(refusals, case):
    status, seconds, message = refusals[case]
    assert status == 1
    assert re.match(rf"Error: .*({CASES[case][1]})", message.splitlines()[-1])
    assert seconds < 10


def test_the_manual_states_every_limit():
    page = "".join(
        path.read_text(encoding="utf-8") for path in (Path(__file__).parents[1] / "docs").rglob("*.md")
    )
    for name, most in vars(limits).items():
        if name.startswith("MOST_"):
            stated = f"{most >> 30} GiB" if name.endswith("BYTES") else f"{most:,}"
            assert f"| {stated} | `{name}` |" in page
