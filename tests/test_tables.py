import bz2
import datetime as dt
import decimal
import gzip
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

from harness.data.table import MOST_COLUMNS, read_table, source_files, write_table
from harness.errors import InputError

TEN = dt.datetime(2024, 1, 31, 10, tzinfo=dt.UTC).timestamp()
MIDNIGHT = TEN + 14 * 3600
CLEAN = """id,when,flow,mode
007,2024-01-31 10:00:00,1.5,a
07,2024-01-31 10:00:01,,?
7,2024-02-01 00:00:00,-20,NA
"""
ROWS = [
    ["id", "when", "flow", "mode"],
    ["007", dt.datetime(2024, 1, 31, 10), 1.5, "a"],
    ["07", dt.datetime(2024, 1, 31, 10, 0, 1), None, "?"],
    ["7", dt.datetime(2024, 2, 1), -20, "NA"],
]
NAMES = ROWS[0]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(content, name="a.csv"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def workbook(**sheets):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return "a.xlsx"


def column(*cells, **options):
    return read_table(save("n;x\n" + "".join(f"1;{cell}\n" for cell in cells)), ["n", "x"], **options)


def assert_clean(source):
    for table in (read_table(source, NAMES), read_table(source, [], rest=True)):
        assert [name.lower() for name in table.names] == NAMES
        id_, when, flow, mode = table.names
        assert table.rows == 3
        assert [table.kind(name) for name in table.names] == ["number", "time", "number", "text"]
        assert table.labels(id_).to_pylist() == ["007", "07", "7"]
        assert table.times(when).tolist() == [TEN, TEN + 1, MIDNIGHT]
        np.testing.assert_array_equal(table.numbers(flow), [1.5, np.nan, -20])
        assert table.labels(mode).to_pylist() == ["a", "?", "NA"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("id,when", "ID,When"),
        "Export of Monday, ward 3\n\n" + CLEAN,
        "Export,,,\nDevice:,X1,,\n,,,\n" + CLEAN,
        "flow\n" + CLEAN,
        "Export, ward 3, bed A, Monday, night\n\n" + CLEAN,
        "# rate; 50\n" * 30 + CLEAN,
        CLEAN.replace("\n07", "\n\n,,,\n  \n07") + "\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace("mode,", "mode"),
        CLEAN.replace("mode", "mode,"),
    ],
)
def test_text_as_people_save_it_reads_the_same_with_or_without_names(text):
    assert_clean(save(text))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.CSV.GZ", gzip.compress),
        ("a.csv.bz2", bz2.compress),
        ("a.csv.xz", lzma.compress),
        ("a.csv.zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(name, pack):
    assert_clean(save(pack(CLEAN.encode()), name))
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_table(save(pack(CLEAN.encode())[:-12], name), NAMES)


def test_a_zip_holds_one_table():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("data/a.csv", "__MACOSX/data/._a.csv", "README.txt"):
            archive.writestr(name, CLEAN)
    assert_clean("a.zip")
    with zipfile.ZipFile("a.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match=r"holds: data/a\.csv, b\.csv"):
        read_table("a.zip", NAMES)


def test_typed_sources_read_like_text():
    frame = pd.DataFrame(ROWS[1:], columns=NAMES)
    frame.to_parquet("a.parquet")
    assert_clean(frame)
    assert_clean(frame.set_index(["id", "when"]))
    assert_clean(frame.astype("category"))
    assert_clean(frame.astype(object))
    assert_clean(frame.convert_dtypes(dtype_backend="pyarrow"))
    assert_clean("a.parquet")
    assert_clean(
        workbook(
            Empty=[], About=[["Read me"], ["Made on Monday"]], Data=[["Export of Monday"], [], *ROWS[:2], [], *ROWS[2:]]
        )
    )


def test_the_sheet_is_the_one_with_the_columns():
    book = workbook(Notes=[["who", "what"], ["me", "this"]], Data=ROWS)
    assert read_table(book, ["FLOW"]).numbers("FLOW")[0] == 1.5
    with pytest.raises(InputError, match="2 sheets that could be the table: 'Notes', 'Data'"):
        read_table(book, [], rest=True)
    with pytest.raises(InputError, match="no sheet with the columns speed: 'Notes' has who, what"):
        read_table(book, ["speed"])


def test_excel_cells_of_mixed_types():
    rows = [["id", "clock", "on"], [7, dt.time(12, 0, 1), True], ["007", dt.time(12, 0, 2, 500000), False]]
    table = read_table(workbook(Data=rows), [], rest=True)
    assert table.labels("id").to_pylist() == ["7", "007"]
    assert table.times("clock").tolist() == [43201, 43202.5]
    assert table.labels("on").to_pylist() == ["True", "False"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("\n \n", "a.csv", "is empty"),
        ("a,b", "a.csv", "a header and no rows"),
        ("a,b\n,\n", "a.csv", "a header and no rows"),
        ("s1,0.5,3\ns1,0.7,4\n", "a.csv", "seems to have no header"),
        ("a,b, a\n1,2,3\n", "a.csv", "2 columns named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "a.csv", "Expected 2 columns"),
        ('a,b\n1,"x\n2,y\n3,z\n', "a.csv", "data row 1: the quote before 'x' is never closed"),
        (CLEAN.encode("utf-16"), "a.csv", "UTF-8"),
        ("a,°C\n1,2\n".encode("cp1252"), "a.csv", "UTF-8"),
        (CLEAN, "a.xlsx", "cannot be read"),
        (CLEAN, "a.parquet", "cannot be read"),
        (CLEAN, "a.zip", "cannot be read"),
        (",".join(f"c{place}" for place in range(MOST_COLUMNS + 1)) + "\nbroken\n", "a.csv", "2,001 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_the_cause(content, name, message):
    with pytest.raises(InputError, match=message) as error:
        read_table(save(content, name), [], rest=True)
    assert name in str(error.value)


def test_a_value_is_not_taken_for_a_missing_header():
    with pytest.raises(InputError, match=r"no column 'flow'\. It has: t, sensor, value"):
        read_table(save("t,sensor,value\n0,flow,1.5\n1,flow,2.5\n"), ["flow"])


def test_the_rest_keeps_the_order_and_names_the_nameless():
    table = read_table(save(',R,r, Time Step,"flow\n(l/s)",\n0,1,2,3,4,\n1,5,6,7,8,\n'), ["time_step"], rest=True)
    assert table.names == ["column 1", "R", "r", "time_step", "flow\n(l/s)"]
    assert table.numbers("r").tolist() == [2, 6]
    assert read_table("a.csv", ["column 1"]).numbers("column 1").tolist() == [0, 1]
    assert read_table(save("a,b,\n1,2,3\n4,5,6\n"), [], rest=True).names == ["a", "b", "column 3"]
    assert read_table(save("Device,X\nWho,me\n\nt,x\n0,1\n"), [], rest=True).names == ["t", "x"]
    assert read_table(save("a,b\n1,2\n\nc,d\n3,4\n"), [], rest=True).names == ["a", "b"]
    assert read_table(save("0,1,2\n5,6,7\n"), [], rest=True).names == ["0", "1", "2"]
    assert read_table(save("flow, l/s;p, bar\n1,5;2,5\n"), [], rest=True).names == ["flow, l/s", "p, bar"]


def test_a_row_stays_when_only_unread_columns_are_filled():
    table = read_table(save("x,note,y\n1,a,2\n,b,\n,,\n3,c,4\n"), ["x"])
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan, 3])


def test_an_index_saved_in_parquet():
    pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(5, 7, name="id")).to_parquet("a.parquet")
    assert read_table("a.parquet", ["id"]).labels("id").to_pylist() == ["5", "6"]
    pd.DataFrame({"x": [1, 2]}, index=["a", "b"]).to_parquet("a.parquet")
    assert read_table("a.parquet", [], rest=True).names == ["x", "column 2"]


def test_folders_patterns_and_lists():
    for name in ("10.csv", "2.csv", ".hidden.csv", "~$2.xlsx", "plot.png", "README.txt", "old/1.csv", ".git/1.csv"):
        save(CLEAN, f"runs[1]/{name}")
    save(CLEAN, "a[1].csv")

    def found(source):
        return [path.as_posix().removeprefix("runs[1]/") for path in source_files(source)]

    assert found("runs[1]") == found("runs[1]/*") == found(Path("runs[1]/*.csv")) == ["2.csv", "10.csv"]
    assert found("runs[1]/**/*.csv") == ["2.csv", "10.csv", "old/1.csv"]
    assert found(["runs[1]/10.csv", "a[1].csv", "runs[1]"]) == ["10.csv", "a[1].csv", "2.csv"]
    assert found(pd.DataFrame()) == []
    Path("empty").mkdir()
    for source, message in [("b.csv", "no such file"), ("*.tsv", "matches"), ("empty", "no table"), ([], "empty")]:
        with pytest.raises(InputError, match=message):
            source_files(source)
    with pytest.raises(InputError, match="cannot be read from a ndarray"):
        source_files(np.zeros(3))


def test_files_are_joined_by_column_name():
    save("id,x,t\n007,1.5,2024-01-31 10:00\n", "runs/a/1.csv")
    save("T;X;ID\n31.01.2024 10:00:01;2,5;s9\n", "runs/b/1.csv")
    pd.DataFrame({"x": [3], "id": [7], "t": [pd.Timestamp("2024-02-01")]}).to_parquet("runs/b/1.parquet")
    save(gzip.compress(b"id,x,t\n8,4,2024-02-01\n"), "runs/b/v1.2.csv.gz")
    table = read_table("runs", ["file"], rest=True)
    assert (table.path, table.names) == ("runs", ["id", "x", "t", "file"])
    assert table.labels("file").to_pylist() == ["a/1", "b/1.csv", "b/1.parquet", "b/v1.2"]
    assert table.labels("id").to_pylist() == ["007", "s9", "7", "8"]
    assert table.numbers("x").tolist() == [1.5, 2.5, 3, 4]
    assert table.times("t").tolist() == [TEN, TEN + 1, MIDNIGHT, MIDNIGHT]


def test_the_file_column_is_made_only_where_asked_for_and_absent():
    assert "file" not in read_table(save(CLEAN), [], rest=True)
    assert read_table("a.csv", ["file"]).labels("file").to_pylist() == ["a"] * 3
    assert read_table(save("File,x\nown,1\n"), ["x"], ["file"]).labels("file").to_pylist() == ["own"]
    assert "file" not in read_table(pd.DataFrame({"x": [1]}), ["x"], ["file"])


def test_errors_name_the_file_and_its_own_row():
    files = [save("x\n1\n2\n", "runs/a.csv"), save("x,y\n3,0\n?,0\n", "runs/b.csv")]
    table = read_table(files, ["x"])
    assert [table.where(row) for row in (1, 2)] == ["a.csv, data row 2", "b.csv, data row 1"]
    assert read_table(files[0], ["x"]).where(1) == "data row 2"
    with pytest.raises(InputError, match=r"b\.csv: column 'x', data row 2: '\?' is not a number.*--missing '\?'"):
        table.numbers("x")
    for order in (files, files[::-1]):
        with pytest.raises(InputError, match=r"a\.csv has no column 'y', which runs.b\.csv has"):
            read_table(order, [], rest=True)


def test_one_file_settles_the_date_order_of_the_others():
    files = [save("t\n31/01/2024 10:00\n"), save("t\n01/02/2024 00:00\n", "b.csv")]
    assert read_table(files, ["t"]).times("t").tolist() == [TEN, MIDNIGHT]


@pytest.mark.parametrize(
    ("values", "labels", "kind"),
    [
        ([7.0, 123456789012345.0, 0.1, np.nan], ["7", "123456789012345", "0.1", ""], "number"),
        (np.array([7, 0.1], np.float32), ["7", "0.1"], "number"),
        (pd.array([2**60 + 1, None], "Int64"), [str(2**60 + 1), ""], "number"),
        ([10**30, 1], [str(10**30), "1"], "number"),
        ([decimal.Decimal("1.5"), None], ["1.5", ""], "number"),
        (pd.arrays.SparseArray([0, 2]), ["0", "2"], "number"),
        (pd.array([True, None, False], "boolean"), ["True", "", "False"], "flag"),
        (pd.Categorical(["a", 1, None, "a"]), ["a", "1", "", "a"], "text"),
        (pd.cut([1], [0, 2]), ["(0, 2]"], "text"),
        ([" a ", 7.0, True, pd.NA, "b", [1], "c"], ["a", "7", "True", "", "b", "[1]", "c"], "text"),
        ([None, None], ["", ""], "empty"),
        (pd.to_datetime(["2024-01-31", None]), ["2024-01-31", ""], "time"),
        (pd.to_datetime(["2024-01-31 10:00:00.50"]), ["2024-01-31 10:00:00.5"], "time"),
        (pd.to_datetime(["2024-01-31 10:00Z"]), ["2024-01-31 10:00:00+00:00"], "time"),
        (pd.to_timedelta(["25h", "1500ms", None]), ["1 days 01:00:00", "0 days 00:00:01.5", ""], "time"),
        (pd.period_range("2024-01", periods=1, freq="M"), ["2024-01-01"], "time"),
    ],
)
def test_typed_columns_as_labels(values, labels, kind):
    frame = pd.DataFrame({0: values})
    before = frame.copy()
    table = read_table(frame, [], rest=True)
    assert (table.labels("0", complete=False).to_pylist(), table.kind("0")) == (labels, kind)
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_keeps_its_empty_rows_and_is_named_in_errors():
    frame = pd.DataFrame({"x": [1, None, 3]}, index=[9, 3, 3])
    table = read_table(frame, ["x"], label="train")
    frame.iloc[0, 0] = 5
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan, 3])
    with pytest.raises(InputError, match="train: column 'x', data row 2: '' is empty"):
        table.labels("x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "false", "n/a"], [1, 0, np.nan]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1.234,5", "2.000", "0,5"], [1234.5, 2000, 0.5]),
        (["1 234,5", "\N{MINUS SIGN}1,5E-3"], [1234.5, -0.0015]),
        (["1'234.5", "+.5"], [1234.5, 0.5]),
        (["1.234", "2"], [1.234, 2]),
    ],
)
def test_number_spellings(cells, expected):
    np.testing.assert_array_equal(column(*cells).numbers("x"), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "1,234"], "row 2: '1,234' could hold a decimal comma or a thousands"),
        (["1.5", "1,234"], "row 2: '1,234' could hold a decimal comma or a thousands"),
        (["1,5", "1.234"], "row 2: '1.234' could hold a decimal point or a thousands"),
        (["1.5", "2,5", "3.5"], "row 2: '2,5' is not a number with the decimal mark"),
        (["1", "2", "ERR"], "row 3: 'ERR' is not a number.*--missing 'ERR'"),
        (["5 %", "7%"], "'5 %' is not a number"),
        (["5kg", "7.5kg"], "'5kg' is not a number"),
        (["5 cmH2O", "$7"], "'5 cmH2O' is not a number"),
        (["off"] * 20 + list("12345"), "'off' is not a number"),
        (["1", "-inf"], "is not finite"),
    ],
)
def test_doubtful_numbers_are_still_of_that_kind_and_refused(cells, message):
    table = column(*cells)
    assert table.kind("x") == "number"
    with pytest.raises(InputError, match=message):
        table.numbers("x")


def test_other_columns_show_the_decimal_mark():
    table = read_table(save("a;b;c\n0,5;1,234;1.234\n"), ["b", "c"])
    assert table.numbers("b").tolist() == [1.234]
    with pytest.raises(InputError, match="decimal point or a thousands"):
        table.numbers("c")
    assert read_table(save('a,b,c\n"1,2",0.5,1.234\n'), ["c"]).numbers("c").tolist() == [1.234]


def test_declared_missing_values_spare_labels():
    table = column("?", "-999", "-999.0", "2", missing=["?", "-999"])
    np.testing.assert_array_equal(table.numbers("x"), [np.nan, np.nan, np.nan, 2])
    assert table.labels("x").to_pylist() == ["?", "-999", "-999.0", "2"]
    frame = pd.DataFrame({"whole": [-999, 1], "single": np.float32([-99.9, 1]), "dead": [-999, -999]})
    table = read_table(frame, [], rest=True, missing=["-999", "-99.9"])
    for name in ("whole", "single"):
        np.testing.assert_array_equal(table.numbers(name), [np.nan, 1])
    assert table.kind("dead") == "empty"
    with pytest.raises(InputError, match="data row 1: -999 is missing"):
        table.times("whole")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["", "NA", "?", "-999.0"], "empty"),
        (["true", "", "FALSE"], "flag"),
        ([""] * 5000 + ["1"], "number"),
        (["1a", "2b", "3c"], "text"),
        (["1", "low", "high"], "text"),
        (["1.2.3", "1.2.4"], "text"),
        (["01/02/2024", "?"], "time"),
        (["2024-01-31 10:00 CET"], "time"),
    ],
)
def test_kinds(cells, kind):
    assert column(*cells, missing=["?", "-999"]).kind("x") == kind


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31T10:00:00.25", "2024-02-01"),
        ("2024-01-31T10:00:00.250Z", "2024-02-01T01:00:00+01:00"),
        ("2024-01-31 04:30:00,25 -0530", "2024-02-01 00:00 UTC"),
        ("31.01.2024 10:00:00,25", "01.02.2024"),
        ("31.1.24 10:00:00.25", "1.2.24 0:00"),
        ("1/31/2024 10:00:00.25 AM", "2/1/2024 12:00 AM"),
        ("31 Jan 2024 10:00:00.25", "1 February 2024"),
        ("31-JAN-24 10:00:00.25", "01-FEB-24"),
        ("Wed, January 31st, 2024, 10:00:00.25 a.m.", "Thu, Feb 1, 2024"),
        ("2024/01/31 10:00:00.25", "2024/2/1"),
    ],
)
def test_date_spellings_give_the_seconds_of_iso(cells):
    assert column(*cells).times("x").tolist() == [TEN + 0.25, MIDNIGHT]


def test_numbers_clocks_and_durations_as_times():
    assert column("0,5", "20240131").times("x").tolist() == [0.5, 20240131]
    assert column("12:00:01.5", "1:30 PM", "36:00:00", "-0:00:01.5").times("x").tolist() == [
        *(43201.5, 48600, 129600, -1.5)
    ]
    assert column("0 days 00:00:01", "2 days", "-1 days +23:59:59").times("x").tolist() == [1, 172800, -1]
    frame = pd.DataFrame(
        {
            "zoned": pd.to_datetime(["2024-01-31 10:00Z"]).tz_convert("Europe/Berlin"),
            "date": [dt.date(2024, 2, 1)],
            "clock": [dt.time(0, 1)],
            "span": pd.to_timedelta(["1500ms"]),
        }
    )
    table = read_table(frame, [], rest=True)
    assert [table.times(name)[0] for name in table.names] == [TEN, MIDNIGHT, 60, 1.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 2: '01/02/2024' could be 2024-02-01 or 2024-01-02.*year first"),
        (["30/01/2024", "31/01/2024", "02/13/2024"], "row 3: '02/13/2024' is not a date in the format"),
        (["2024-02-28", "2024-02-30"], "row 2: '2024-02-30' is not a date"),
        (["2024-01-31 10:00", "2024-01-31 11:00Z"], "row 2: .* UTC offset"),
        (["2024-01-31 10:00", "11:00"], "row 2: '11:00' is not a time in the format"),
        (["2024-01-31 10:00", ""], "row 2: '' is missing"),
        (["2024-01-31 10:00 CET"], "cannot be read as a time"),
        (["10:00", "59:30"], "hours and minutes or minutes and seconds"),
        (["morning"], "'morning' cannot be read as a time"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).times("x")


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.tsv.gz", "a.csv.zst", "a.parquet", "a.XLSX"])
def test_what_is_written_reads_back(name):
    ids, values = ["0012", 'a,"b"', "温\t度", "=1+1", "1e5"], [0.25, np.nan, -1e-300, 3, 4]
    write_table(Path(name), {"id": np.array(ids), "flow, l/s": np.array(values), "big": np.full(5, 2**60 + 1)})
    table = read_table(name, [], rest=True)
    assert table.labels("id").to_pylist() == ids
    assert table.labels("big")[0].as_py() == str(2**60 + 1)
    np.testing.assert_array_equal(table.numbers("flow, l/s"), values)


def test_the_name_decides_the_format_or_is_refused():
    write_table(Path("a.tsv"), {"id": np.array(["a,b"]), "x": np.array([1.5])})
    assert Path("a.tsv").read_text() == "id\tx\na,b\t1.5\n"
    for name, rows in [("a.xls", 1), ("a.csv.zip", 1), ("a.xlsx.gz", 1), ("a.xlsx", 2**20)]:
        with pytest.raises(InputError, match=f"Cannot write {name}"):
            write_table(Path(name), {"x": np.zeros(rows)})
        assert not Path(name).exists()


def test_plain_files_need_no_pandas(request):
    write_table(Path("b.parquet"), {name: np.array(["2024-01-31" if name == "when" else "1"]) for name in NAMES})
    script = """
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)
from harness.data.table import read_table
assert "pandas" not in sys.modules
sys.meta_path.insert(0, NoPandas())
table = read_table(sys.argv[1:], [], rest=True)
print(table.numbers("flow")[0], table.times("when")[0], table.labels("id")[0], table.kind("mode"))
"""
    command = [sys.executable, "-c", script, save(CLEAN).absolute(), Path("b.parquet").absolute()]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.stdout.split() == ["1.5", str(TEN), "007", "text"], done.stderr
