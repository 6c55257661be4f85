"""What spreadsheets, and the people who use them, do to a table."""

import zipfile

import openpyxl
import pandas as pd
import pytest

from sojourn.errors import InputError
from sojourn.tables.reader import read_table


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "t.csv"

    return save


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


@pytest.mark.parametrize(("suffix", "engine"), [("xlsx", "openpyxl"), ("ods", "odf")])
def test_a_cell_merged_down_a_column_counts_for_each_row(tmp_path, suffix, engine):
    table = pd.DataFrame({"site": list("aaabb"), "id": range(5), "x": 1}).set_index(["site", "id"])
    table.to_excel(tmp_path / f"t.{suffix}", engine=engine, merge_cells=True)
    assert read_table(tmp_path / f"t.{suffix}", ["site", "id"])["site"].cells.tolist() == list("aaabb")


def test_a_cell_merged_across_columns_is_refused_only_within_the_table(tmp_path):
    rows = [
        ["Trial 7"],
        ["id", "a1", "a2"],
        [1, "a", "b"],
        [2, "a"],
        [3, "b", "b"],
        [],
        ["Source: the registry"],
    ]
    sheet = read_table(workbook(tmp_path, rows, ["A1:C1", "B4:C4", "A7:C7"]), ["id", "a1"])
    assert sheet["a1"].cells.tolist() == ["a", "a", "b"]
    with pytest.raises(InputError, match=r"'a2' is merged .* row 4"):
        sheet["a2"]


@pytest.mark.parametrize(("result", "read"), [(b"<v/>", None), (b"<v>0</v>", None), (b"<v>5</v>", [1, 5])])
def test_a_formula_counts_only_if_it_was_calculated(tmp_path, result, read):
    path = workbook(tmp_path, [["id", "time"], [1, 1], [2, "=2+3"]])
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            for empty in (b"<v></v>", b"<v />"):
                part = part.replace(empty, b"<v/>")
            archive.writestr(name, part.replace(b"<v/>", result))
    sheet = read_table(path)
    assert sheet["id"].numbers().tolist() == [1, 2]
    if read:
        assert sheet["time"].numbers().tolist() == read
    else:
        with pytest.raises(InputError, match="never calculated in row 3"):
            sheet["time"]


@pytest.mark.parametrize(
    "name", ["IL-1β", "≥65", "Été", "±2 °C", "Hääyö", "São João", "“d’été”", "m³", "£5", "Fuß"]
)
def test_western_text_and_symbols_are_read(saved, name):
    for encoding in ("utf-8", "utf-16", "cp1252"):
        if name.encode(encoding, "ignore").decode(encoding) == name:
            assert read_table(saved(f"id,x\n1,{name}\n".encode(encoding)))["x"].cells.tolist() == [name]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *[
            ("Иванов", "cp1251"),
            ("да", "cp1251"),
            ("Αθήνα", "cp1253"),
            ("שלום", "cp1255"),
            ("Wałęsa", "cp1250"),
        ],
        *[
            ("山田太郎", "shift_jis"),
            ("治疗", "gbk"),
            ("서울", "euc_kr"),
            ("José", "mac_roman"),
            ("José", "cp850"),
        ],
    ],
)
def test_another_encoding_is_refused_until_it_is_named(saved, name, encoding):
    path = saved(("id,x\n" + "1,plain\n" * 500 + f"2,{name}\n").encode(encoding))
    with pytest.raises(InputError, match="Name its encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding)["x"].cells[-1] == name


@pytest.mark.parametrize("name", ["Müller", "Łukasz", "Иван", "山田", "5 €", "Nguyễn"])
def test_one_stray_byte_does_not_turn_utf8_into_garbage(saved, name):
    path = saved(f"id\n{name}\n".encode() + "René\n".encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        read_table(path)
    for wrong in ("utf-8", "no such"):
        with pytest.raises(InputError, match="cannot be read in the encoding"):
            read_table(path, encoding=wrong)


@pytest.mark.parametrize("separator", ",\t|")
@pytest.mark.parametrize("days", [["975", "2.101", "88"], ["7", "1.250"]])
def test_dots_that_may_mark_thousands_are_refused(saved, separator, days):
    path = saved(f"time{separator}event\n" + "".join(f"{each}{separator}1\n" for each in days))
    for table in (path, pd.DataFrame({"time": days})):
        with pytest.raises(InputError, match="thousands"):
            read_table(table)["time"].numbers()


@pytest.mark.parametrize("years", [["2.101", "5"], ["2.101", "0.5", "975"], ["1.250", "3.004"]])
def test_three_decimals_are_otherwise_decimals(saved, years):
    path = saved("time,event\n" + "".join(f"{each},1\n" for each in years))
    assert read_table(path)["time"].numbers().tolist() == list(map(float, years))


@pytest.mark.parametrize(
    "cells", [["0.5", "0.50", ".5"], ["2", "+2", "2,0"], ["0.5 mg", "0.50 mg", "0.5mg"], ["10%", "10 %"]]
)
def test_a_number_spelled_in_several_ways_is_one_label(cells):
    column = read_table(pd.DataFrame({"dose": [*cells, cells[0]]}))["dose"]
    assert column.labels()[1] == (cells[0],)
    assert set(column.codes([cells[0], "other"])) == {0}


@pytest.mark.parametrize("cells", [["01", "1"], ["1,000", "1000"]])
def test_spellings_that_may_be_one_label_or_two_are_refused(cells):
    with pytest.raises(InputError, match="Spell it one way"):
        read_table(pd.DataFrame({"site": cells}))["site"].labels()


@pytest.mark.parametrize(
    ("cells", "n_levels"), [("- 1+ 2+", 3), ("- ++", 2), ("NA EU APAC", 3), ("NA F M", 2)]
)
def test_a_level_that_looks_missing_is_kept_where_its_neighbours_tell(saved, cells, n_levels):
    sheet = read_table(saved("x,y\n" + "".join(f"{cell},1\n" for cell in cells.split())))
    assert len(sheet["x"].labels()[1]) == n_levels
    assert sheet.notes == ["Read 'NA' in column 'x' as missing."] * (cells == "NA F M")


@pytest.mark.parametrize(
    "ids", [["1.23457E+17", "7"], ["1,2E+11"], ["123456789012345000", "123456789012346000"]]
)
def test_ids_that_a_spreadsheet_rounded_are_refused(saved, ids):
    with pytest.raises(InputError, match="rounded"):
        read_table(saved("id;x\n" + "".join(f"{id};1\n" for id in ids)))["id"].ids()


def test_long_ids_are_kept_as_text_but_not_as_a_worksheets_numbers(saved, tmp_path):
    assert read_table(saved("id,x\n123456789012345678,1\n12E4,1\n"))["id"].ids()[1][0] == "123456789012345678"
    with pytest.raises(InputError, match="rounded"):
        read_table(workbook(tmp_path, [["id", "x"], [123456789012345678, 1]]))["id"].ids()


@pytest.mark.parametrize(
    "last", ["Gesamt;5", "Итого;", "合計;5", "Total général;9", "Kokku;16,5", "Kokku;5", "Jami:;16,5"]
)
def test_a_row_of_totals_is_skipped_in_any_language(saved, last):
    assert len(read_table(saved(f"id;at\np1;1\np2;2,5\np3;3\np4;4\np5;6\n{last}\n"), ["id", "at"])) == 5


def test_a_person_is_no_total_and_a_total_among_people_is_refused(saved):
    assert len(read_table(saved("id,at\np1,1\np2,2\np3,3\np4,4\nAda,5\n"))["id"].ids()[1]) == 5
    with pytest.raises(InputError, match="heading of a total in row 3"):
        read_table(pd.DataFrame({"id": ["p1", "p2", "Summe", "p3"]}))["id"].ids()


@pytest.mark.parametrize("first", ["id", "arm"])
@pytest.mark.parametrize("headings", [["Max"], ["Median"], ["N", "Mean", "SD", "Min.", "Maximum"]])
def test_rows_of_statistics_below_the_table_are_no_patients(saved, first, headings):
    table = pd.DataFrame({"id": range(5), "arm": list("ababa"), "time": [3, 9, 4, 20, 7]})
    table = table[[first, "time"]].assign(event=[1, 0, 1, 1, 1])
    names = {"N": "count", "SD": "std", "Min.": "min", "Maximum": "max"}
    summaries = table[["time", "event"]].agg([names.get(each, each.lower()) for each in headings])
    footer = summaries.set_axis(headings).round(2).to_csv(header=False)
    assert len(read_table(saved(table.to_csv(index=False) + footer))) == 5


@pytest.mark.parametrize("last", ["Max,5,1", "Max,9,", "Min,9,1"])
def test_a_person_with_the_name_of_a_statistic_stays(saved, last):
    assert len(read_table(saved(f"name,time,event\nAda,3,1\nBo,9,0\nCy,4,1\n{last}\n"))) == 4


@pytest.mark.parametrize("expect", [[], ["id", "arm"], ["id", "arm", "time"], ["time", "event"]])
def test_a_name_merged_over_two_rows_of_a_header_heads_its_column(tmp_path, expect):
    rows = [["id", "arm", "Outcome"], [None, None, "time", "event"], *([n, "a", 2, 1] for n in range(3))]
    sheet = read_table(workbook(tmp_path, rows, ["A1:A2", "B1:B2", "C1:D1"]), expect)
    assert sheet["id"].cells.tolist() == [0, 1, 2]
    assert all(name in sheet for name in expect)


@pytest.mark.parametrize(
    ("name", "remedy"), [("t.zip", "Unpack"), ("t.csv.gz", "damaged"), ("t.RData", "write.csv")]
)
def test_a_file_of_another_kind_is_not_blamed_on_its_encoding(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"\x1f\x8b\x08")
    with pytest.raises(InputError, match=remedy):
        read_table(tmp_path / name)
