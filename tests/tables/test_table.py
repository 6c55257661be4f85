import io
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from sojourn import limits
from sojourn.cli.outputs import check_outputs
from sojourn.errors import InputError
from sojourn.tables.events import EventCoding
from sojourn.tables.reader import read_table
from sojourn.tables.safe_csv import csv_bytes

NAMES = ["id", "arm", "time", "marker"]
CLEAN = "id,arm,time,marker\n001,Zoë,1234.5,\n002,None,3,-0.25\n003,Zoë,0.5,\n004,None,8,2\n"
FRAME = pd.DataFrame(
    {
        "id": ["001", "002", "003", "004"],
        "arm": ["Zoë", "None", "Zoë", "None"],
        "time": [1234.5, 3, 0.5, 8],
        "marker": [np.nan, -0.25, np.nan, 2],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_clean(sheet):
    codes, ids = sheet["id"].ids()
    assert ids[codes].tolist() == FRAME["id"].tolist()
    codes, arms = sheet["arm"].labels()
    assert (codes.tolist(), arms) == ([1, 0, 1, 0], ("None", "Zoë"))
    np.testing.assert_array_equal(sheet["time"].times(), FRAME["time"])
    np.testing.assert_array_equal(sheet["marker"].numbers(), FRAME["marker"])


FORMS = {
    "plain": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": EUROPEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "european thousands": EUROPEAN.replace("1234", "1.234"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "names in capitals": CLEAN.replace("id,arm,time", " ID ,Arm, TIME"),
    "labels in other cases": CLEAN.replace("003,Zoë", "003, zoë "),
    "title": "Trial 7, final export\n\n" + CLEAN,
    "padded title": "Trial 7,,,\n,,,\n" + CLEAN,
    "title with a line break": '"Trial 7\nfinal"\n' + CLEAN,
    "units": CLEAN.replace("marker\n", "marker\n,,days,mg/l\n"),
    "dashes below the header": CLEAN.replace("marker\n", "marker\n--,---,,-\n"),
    "empty rows": CLEAN.replace("\n003", "\n\n,,,\n  \n003") + "\n\n",
    "two files joined": CLEAN.replace("\n003", "\nid,arm,time,marker\n003"),
    "footer": CLEAN + "\nExported by the data centre\n(4 rows)\n",
    "totals": CLEAN + "Total,,1246,\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty last cells left off": CLEAN.replace(",\n", "\n"),
    "spellings of missing": CLEAN.replace("4.5,", "4.5,NA").replace("0.5,", "0.5,."),
    "typographic minus": CLEAN.replace("-", "−"),
    "row names": "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    "aligned with spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_table(saved, form):
    assert_clean(read_table(saved(FORMS[form]), NAMES))


@pytest.mark.parametrize("form", ["tabs", "decimal commas", "title", "padded title", "row names"])
def test_the_header_and_separator_are_found_without_expected_names(saved, form):
    assert_clean(read_table(saved(FORMS[form])))


def test_utf8_with_many_symbols_is_not_taken_for_another_encoding(saved):
    assert read_table(saved("a,b\nx€x,1\n"))["a"].cells.tolist() == ["x€x"]


def test_skipped_rows_are_reported(saved):
    sheet = read_table(saved("Trial 7\n" + CLEAN.replace("\n003", "\n\n003") + "End of file\n"), NAMES)
    assert sheet.notes == [
        "Skipped 1 line above the header (1).",
        "Skipped 1 line with nothing filled in (5).",
        "Skipped 1 line of notes or totals below the table (8).",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "surgery,age\nPartial,61\nTotal,70\n",
        "name,age,arm,time,event\nAda,61,,,\nMary Ann,70,,,\n",
        "id,age,arm,time\np1,61,A,3\np2,,,\n",
    ],
)
def test_a_last_row_of_data_is_not_taken_for_a_footer(saved, text):
    assert len(read_table(saved(text))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        (b"\x00\x01\xff\xfe\x00" * 9, "not text"),
        (CLEAN.replace("3,-0.25", "3,5,-0.25"), "line 3 has more cells"),
        (CLEAN.replace("002,None", "002"), "line 3 has fewer cells"),
        (CLEAN[:-3], "line 5 has fewer cells"),
        (CLEAN.replace("002", '"002'), "quotation mark"),
        (CLEAN.replace("marker", "time"), "2 different columns called 'time'"),
        (CLEAN.replace("time", "tme"), "no column 'time'. Did you mean 'tme'"),
        ('id,time\n1,"1,234"\n2,800\n', "either decimals or thousands in line 2"),
        ("id;time\n1;1.234\n2;800\n", "either decimals or thousands in line 2"),
        ("id;time\n1;1.5\n2;2,5\n", r"not numbers in line 3 \('2,5'\)"),
        ("id,time\n1,1_0\n", "not numbers in line 2"),
        ("Title\nid,time\n\n1,2\n2,-1\n", r"'time' has negative times in line 5 \('-1'\)"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_by_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), NAMES)["time"].times()


@pytest.mark.parametrize(
    ("text", "time"),
    [("time;x\n1,234;0,5\n", 1.234), ("time;x\n1.234;0,5\n", 1234), ('time,x\n"1,234",0.5\n', 1234)],
)
def test_other_columns_settle_the_decimal_mark(saved, text, time):
    assert read_table(saved(text))["time"].numbers().tolist() == [time]


@pytest.mark.parametrize("text", ["dose\n1,5\n2\n", "dose\n1.5\n2"])
def test_one_column_needs_no_separator(saved, text):
    assert read_table(saved(text), ["dose"])["dose"].numbers().tolist() == [1.5, 2]


def test_a_long_file_keeps_every_digit_and_names_a_late_stray_word(saved):
    numbers = np.random.default_rng(0).normal(size=400)
    text = pd.DataFrame({"id": range(400), "x": numbers}).to_csv(index=False)
    np.testing.assert_array_equal(read_table(saved(text + "\n400,\n"))["x"].numbers(), [*numbers, np.nan])
    with pytest.raises(InputError, match=r"line 402 \('high'\)"):
        read_table(saved(text + "400,high\n"))["x"].numbers()


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, cells in enumerate([NAMES, *FRAME.astype(object).fillna("").to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


WRITERS = {
    "xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "ods": lambda path: FRAME.to_excel(path, index=False, engine="odf"),
    "xls": write_xls,
    "zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "parquet": lambda path: FRAME.to_parquet(path),
    "dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table_and_is_refused_when_cut_short(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](str(path))
    assert_clean(read_table(path, NAMES))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        read_table(path, NAMES)


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.convert_dtypes(), FRAME.astype(object), FRAME.set_index("id"), pl.from_pandas(FRAME)],
)
def test_every_kind_of_frame_gives_the_same_table(frame):
    assert_clean(read_table(frame, NAMES))


def test_the_worksheet_is_the_only_one_with_the_expected_names(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.create_sheet("About").append(["Trial 7", "final"])
    sheet = book.create_sheet("Data")
    for line in CLEAN.splitlines():
        sheet.append(line.split(","))
    book.save(path)
    assert_clean(read_table(path, NAMES))
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match=r"any of the sheets 'Data', 'Data Copy'.* book.xlsx#Data"):
        read_table(path, NAMES)


def test_a_worksheet_is_named_after_the_path_and_its_workbook_is_not_overwritten(tmp_path):
    path = tmp_path / "trial #2.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        FRAME[:2].to_excel(book, sheet_name="Draft", index=False)
        FRAME.to_excel(book, sheet_name="Visit #1", index=False)
    assert_clean(read_table(f"{path}#visit #1", NAMES))
    assert len(read_table(f"{path}#Draft", NAMES)) == 2
    with pytest.raises(InputError, match=r"no sheet 'Final'\. Its sheets are 'Draft', 'Visit #1'"):
        read_table(f"{path}#Final", NAMES)
    with pytest.raises(InputError, match="named twice"):
        check_outputs(path, inputs=(Path(f"{path}#Draft"),))


def test_a_failed_formula_is_neither_an_empty_cell_nor_a_label(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in (["time", "arm", "marker"], [1, "drug", 2], ["#DIV/0!", "#REF!", "#N/A"], [3, "drug", 4]):
        book.active.append(row)
    book.save(path)
    sheet = read_table(path)
    with pytest.raises(InputError, match=r"row 3 \('#DIV/0!'\)"):
        sheet["time"].numbers()
    with pytest.raises(InputError, match=r"row 3 \('#REF!'\)"):
        sheet["arm"].labels()
    assert sheet["marker"].empty().tolist() == [False, True, False]


@pytest.mark.parametrize("stray", ["inf", "about 1"])
def test_a_stray_word_among_coded_arms_is_no_arm_but_a_common_one_is(saved, stray):
    with pytest.raises(InputError, match=rf"line 42 \('{stray}'\)"):
        read_table(saved("arm,time\n" + "0,1\n1,1\n" * 20 + f"{stray},1\n"))["arm"].arms()
    doses = read_table(saved("arm,time\n" + "10,1\n20,1\nplacebo,1\n" * 20))
    assert doses["arm"].arms()[1] == ("10", "20", "placebo")


def test_codes_with_an_exponent_or_wide_digits_match_their_labels(saved):
    column = read_table(saved("code,time\n1E+00,1\n0.0E+00,1\n１,1\n"))["code"]
    assert column.codes((0, 1)).tolist() == EventCoding().read(column).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("last", "n_rows"), [("Total,7.5,2", 3), ("Total,7.5,1", 4)])
def test_a_full_last_row_is_a_total_only_if_it_adds_up(saved, last, n_rows):
    assert len(read_table(saved(f"arm,time,event\na,1,1\nb,2.5,0\na,4,1\n{last}\n"))) == n_rows


@pytest.mark.parametrize(
    ("limit", "most"), [("MOST_FILE_BYTES", 20), ("MOST_COLUMNS", 3), ("MOST_LEVELS", 3)]
)
def test_input_past_a_limit_is_refused(saved, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(InputError, match="limit"):
        read_table(saved(CLEAN))["id"].labels()


@pytest.mark.parametrize(("table", "message"), [("absent.csv", "no such file"), ({"a": [1]}, "not dict")])
def test_what_is_not_a_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        read_table(table)


def test_exported_text_is_no_formula_and_reads_back_as_it_was(saved):
    texts = ["=1+1", "+chemo", "-", "@cmd", "-3", "plain, text"]
    content = csv_bytes(pd.DataFrame({"=name": texts, "value": -1.5}))
    written = pd.read_csv(io.BytesIO(content), dtype=str)
    assert written["'=name"].tolist() == ["'=1+1", "'+chemo", "'-", "'@cmd", "-3", "plain, text"]
    assert set(written["value"]) == {"-1.5"}
    assert read_table(saved(content))["=name"].cells.tolist() == texts


@given(
    rows=st.lists(
        st.tuples(st.text('abé€ ,;|"\n', max_size=6), st.none() | st.floats(-1e9, 1e9)),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_written_table_reads_back(saved, rows, separator, decimal, encoding):
    frame = pd.DataFrame([(0.5, f"x{text}x", number) for text, number in rows], columns=["half", "text", "x"])
    text = frame.astype({"x": float}).to_csv(index=False, sep=separator, decimal=decimal)
    sheet = read_table(saved(text.encode(encoding)), ["text", "x"])
    assert sheet["text"].cells.tolist() == frame["text"].tolist()
    np.testing.assert_array_equal(sheet["x"].numbers(), frame["x"].astype(float))


@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.sampled_from([*',;"\n\r\t .-\x00é', ""])), max_size=5)
)
def test_a_mangled_file_is_read_whole_or_refused_with_a_message(saved, edits):
    text = CLEAN
    for at, character in edits:
        text = text[:at] + character + text[at + 1 :]
    with suppress(InputError):
        sheet = read_table(saved(text), NAMES)
        codes, ids = sheet["id"].ids()
        read = dict(zip(ids[codes].tolist(), sheet["time"].times().tolist(), strict=True))
        lines = re.split("\r\n|\r|\n", text)
        # A line that the edits spared is there with its own values, unless a quotation mark took it in.
        for line, (id, time) in zip(CLEAN.splitlines()[1:], FRAME[["id", "time"]].to_numpy(), strict=True):
            if line in lines and '"' not in text:
                assert read[id] == time


def test_a_lone_row_keeps_its_categorical_type():
    column = read_table(pd.DataFrame({"grade": pd.Categorical([2], [3, 2], ordered=True), "x": 1}))["grade"]
    assert (column.categories, column.ordered) == ((3, 2), True)


def test_a_list_in_place_of_one_column_is_refused():
    with pytest.raises(InputError, match="Name one column"):
        read_table(pd.DataFrame({"a": [1], "b": 2}), [["a", "b"]])
