"""A text file is read a piece at a time, and its first rows choose how. Neither may change a result."""

import bz2
import csv
import gzip
import io
import lzma
import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn import Trajectories, limits
from sojourn.errors import InputError
from sojourn.tables.dates import read_moments
from sojourn.tables.formats import opening, statistical
from sojourn.tables.formats.delimited import parsing
from sojourn.tables.formats.delimited.records import split_records, with_line_feeds
from sojourn.tables.reader import read_table

N = 600
NAMES = ["id", "arm", "time"]
TIMES = [row + 0.25 for row in range(N)]
LONG = "id,arm,time,unused\n" + "".join(f"{row + 1},{'ab'[row % 2]},{TIMES[row]},2\n" for row in range(N))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_PIECE_BYTES", 500)

    def read(content, names=NAMES, suffix=".csv", **options):
        path = tmp_path / f"long{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, names, **options)

    return read


@given(
    text=st.text('a,"\n\r ', max_size=200),
    padding=st.sampled_from([1, 70]),
    size=st.integers(1, 300),
    separator=st.sampled_from(", "),
)
def test_records_are_those_of_the_standard_library_wherever_the_text_is_cut(text, padding, size, separator):
    text = text.replace("a", "a" * padding) + "end"
    lines = io.StringIO(f"{text}\nbeyond", newline=None)
    *expected, beyond = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    pieces = with_line_feeds(text[at : at + size].encode() for at in range(0, len(text), size))
    if beyond != ["beyond"]:
        with pytest.raises(InputError, match="quotation"):
            list(split_records(pieces, separator))
        return
    found = list(split_records(pieces, separator))
    assert [width for each in found for width in each.widths] == [max(len(row), 1) for row in expected]
    cells = [[cell.strip() for cell in row] or [""] for each in found for row in each.cells(slice(None))]
    assert cells == [[cell.strip() for cell in row] or [""] for row in expected]


@pytest.mark.parametrize(
    ("last", "column", "value"),
    [
        ("007,a,1,2", "id", "007"),
        ("+7,a,1,2", "id", "+7"),
        ("12E4,a,1,2", "id", "12E4"),
        ("a much longer id than any before it 7,a,1,2", "id", "a much longer id than any before it 7"),
        ('601, "c, d",1,2', "arm", "c, d"),
        ('601,"two\r\nlines",1,2', "arm", "two\nlines"),
        ('601,5" tall,1,2', "arm", '5" tall'),
        ("601,None,1,2", "arm", "None"),
        ("601,'=c,1,2", "arm", "=c"),
        ("601,Zoë,1,2", "arm", "Zoë"),
        ("601,a,1.10,2", "time", "1.10"),
    ],
)
def test_an_odd_cell_in_the_last_row_keeps_its_spelling(read, last, column, value):
    sheet = read(LONG + last)
    codes, known = sheet[column].ids() if column == "id" else sheet[column].labels()
    assert (len(codes), known[codes[-1]]) == (N + 1, value)


@pytest.mark.parametrize(
    ("cell", "number"), [("n/a", np.nan), (" .", np.nan), ('"1,234"', 1234), ("−2", -2), ("1 500", 1500)]
)
def test_an_odd_number_in_the_last_row_is_read(read, cell, number):
    np.testing.assert_array_equal(read(f"{LONG}601,a,{cell},2")["time"].numbers(), [*TIMES, number])


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (b"601,a,1,5,2\n", "line 602 has more cells"),
        (b"601,a,1,2,,x\n", "line 602 has more cells"),
        (b"601,1,2\n", "line 602 has fewer cells"),
        (b"601,a,1,5,2\n602,1,2\n", "line 602 has more cells"),
        (b"601,a,1\n602,a,1\n603,a,1,\n", "line 602, 603 has fewer cells"),
        (b'601,a,1,"2\n', "quotation mark"),
        (b'601,a,"1,5",2\n', r"not numbers in line 602 \('1,5'\)"),
        (b"601,a,1,\0\n", "not text"),
        ("601,a,1,Иван\n".encode("cp1251"), "begins '601,a,1,.*Name its encoding"),
    ],
)
def test_a_fault_in_the_last_rows_is_refused_even_in_an_unused_column(read, last, message):
    with pytest.raises(InputError, match=message):
        read(LONG.encode() + last)["time"].numbers()


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_encodings_that_are_mixed_far_apart_are_refused(read, encodings):
    with pytest.raises(InputError, match="just one of"):
        read(LONG.replace("1,a", "1,Zoë", 1).encode(encodings[0]) + "601,Zoë,1,2".encode(encodings[1]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_a_piece_may_end_within_a_character(read, encoding, ending):
    sheet = read(LONG.replace(",a,", ",“é” à 5 €,").replace("\n", ending).encode(encoding))
    assert (len(sheet), sheet["arm"].labels()[1]) == (N, ("b", "“é” à 5 €"))


@pytest.mark.parametrize(
    ("below", "n_rows"),
    [
        (f"Kokku,,,{2 * N}\n", N),
        (f"Kokku,,,{2 * N - 100}\n", N + 1),
        ("\nExported today\n" + ",,,\n" * 500, N),
        ('"id","arm","time","unused"\n601,a,1,2\n', N + 1),
        ("601,,,\n", N + 1),
        (",,,2\n", N + 1),
    ],
)
def test_what_follows_a_long_table_is_judged_by_all_its_rows_and_columns(read, below, n_rows):
    assert len(read(LONG + below)) == n_rows


def test_decimal_commas_beside_decimal_points(read):
    text = "x;y\n" + "".join(f"{row},5;{row}.25\n" for row in range(N))
    sheet = read(text + "1.234;1,234\n", ["x", "y"])
    assert sheet["x"].numbers()[-2:].tolist() == [N - 0.5, 1234]
    assert sheet["y"].numbers()[-2:].tolist() == [N - 0.75, 1234]


def test_texts_that_share_a_hash_stay_apart(read, monkeypatch):
    monkeypatch.setattr(parsing.pd.util, "hash_array", np.zeros_like)
    assert read("x\nfirst of two\nsecondof two\nfirst of two\n", ["x"])["x"].labels()[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(("suffix", "packer"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_text_is_read_unless_it_is_cut_short_or_unpacks_to_too_much(
    read, monkeypatch, suffix, packer
):
    packed = packer.compress(LONG.encode())
    assert read(packed, suffix=f".csv{suffix}")["time"].numbers().tolist() == TIMES
    with pytest.raises(InputError, match="damaged"):
        read(packed[:-9], suffix=f".csv{suffix}")
    monkeypatch.setattr(limits, "MOST_FILE_BYTES", len(LONG) - 1)
    with pytest.raises(InputError, match="limit"):
        read(packed, suffix=f".csv{suffix}")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_gives_columns_that_were_not_expected_too(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[LONG]).start()
    assert read_table(pipe, NAMES)["unused"].numbers().tolist() == [2] * N


def test_a_file_that_changes_between_two_passes_is_refused(read):
    sheet = read(LONG)
    read(LONG + "601,a,1,2\n")
    with pytest.raises(InputError, match="changed"):
        sheet["unused"]


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.set_index("id").to_parquet(path),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_only_the_columns_that_are_used_count_towards_the_limit(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](pd.read_csv(io.StringIO(LONG)), str(path))
    monkeypatch.setattr(statistical, "_CELLS_AT_ONCE", 400)
    monkeypatch.setattr(limits, "MOST_CELLS", 3 * N - 1)
    sheet = read_table(path, ["id", "time"])
    assert sheet["id"].ids()[1].tolist() == list(range(1, N + 1))
    assert sheet["unused"].numbers().tolist() == [2] * N
    with pytest.raises(InputError, match="limit"):
        read_table(path, NAMES)


def test_a_plain_file_needs_no_library_but_pandas(tmp_path):
    (tmp_path / "t.csv").write_text(LONG)
    script = """
import sys, pandas
before = set(sys.modules)
from sojourn import Trajectories
Trajectories.from_long("t.csv", id="id", arm="arm", time="time", event="unused", event_value=2, covariates=[])
new = {name.partition(".")[0] for name in set(sys.modules) - before} - before
print(*sorted(new - sys.stdlib_module_names))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["lazy_loader", "sojourn"], done.stderr


@pytest.mark.parametrize("late", [["007", "8"], ["yes", "no"], ["TRUE", "FALSE"], ["1.10", "1.1"]])
def test_a_column_that_is_empty_at_the_top_keeps_its_spelling(read, late):
    sheet = read(LONG.replace(",2\n", ",\n") + f"601,a,1,{late[0]}\n602,a,1,{late[1]}\n", ["time", "unused"])
    assert sheet["unused"][N:].distinct[1] == late


def test_a_column_that_is_empty_at_the_top_may_hold_flags_or_dates(read):
    text = LONG.replace(",2\n", ",\n") + "601,a,1,{}\n602,a,1,{}\n"
    flags = read(text.format("TRUE", "FALSE"), ["time", "unused"])["unused"]
    assert flags.numbers()[N:].tolist() == [1, 0]
    dates = read(text.format("1970-01-02", "1970-02-01"), ["time", "unused"])["unused"]
    assert read_moments(dates)[1][N:].tolist() == [1, 31]


def test_event_columns_that_are_empty_at_the_top_are_joined_each_with_its_own_cells(tmp_path):
    rows = [f"a,{row}.5,,b,1,1\n" for row in range(N)]
    (tmp_path / "t.csv").write_text("".join(["a1,t1,e1,a2,t2,e2\n", *rows, "a,2,0,,,\n"]))
    roles = {"arms": ["a1", "a2"], "times": ["t1", "t2"], "events": ["e1", "e2"], "covariates": []}
    assert Trajectories.from_wide(tmp_path / "t.csv", **roles).summary()["events"].tolist() == [0, N]
