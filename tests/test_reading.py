import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from support import breath_dataset

from harness import InputError
from harness.data.table import read_table, write_table
from harness.tasks.ventilator import TASK

CLEAN = """id,breath_id,R,C,time_step,u_in,u_out,pressure
1,1,5,10,0,1.5,0,6.25
2,1,5,10,0.5,20.25,0,7.5
3,1,5,10,1,0,1,6
4,2,20,50,0,3,0,5.5
5,2,20,50,0.5,4,0,8
"""


def read(tmp_path, text):
    (tmp_path / "train.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return TASK.read(tmp_path / "train.csv", labelled=True)[0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.upper(),
        "Export of Monday\n\n" + CLEAN,
        CLEAN.replace("4,2,", "\n,,,,,,,\n  \n4,2,") + "\n\n",
        CLEAN.replace("\n", ",note\n"),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text).fingerprint() == read(tmp_path, CLEAN).fingerprint()


def test_parquet_and_gzip_read_like_csv(tmp_path):
    expected = read(tmp_path, CLEAN).fingerprint()
    pd.read_csv(tmp_path / "train.csv").to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for name in ("a.parquet", "a.csv.gz"):
        assert TASK.read(tmp_path / name, labelled=True)[0].fingerprint() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("20.25", "?"), r"'u_in', data row 2: '\?' is not a number"),
        (CLEAN.replace("20.25", "inf"), "'u_in', data row 2: 'inf' is not finite"),
        (CLEAN.replace("20.25", "1e300"), "'u_in', data row 2: '1e300' is too large"),
        (CLEAN.replace("u_in", "flow"), "no column 'u_in'. It has: id, breath_id, R, C, time_step, flow"),
        (CLEAN.replace("pressure", "u_in"), "2 columns named 'u_in'"),
        (CLEAN.replace("2,1,5,10,0.5", "2,1,5,10,0"), "breath_id '1' has more than one row at time_step=0"),
        (CLEAN.replace("2,1,5,10,0.5", "2,1,5,10,"), "'time_step', data row 2: '' is missing"),
        (CLEAN.replace("2,1,5,10", "1,1,5,10"), "'id', data row 2: '1' occurs more than once"),
        (CLEAN.replace("2,1,5,10", "2,,5,10"), "'breath_id', data row 2: '' is empty"),
        (CLEAN.replace("2,1,5,10", "2,1,50,10"), "'R', data row 2: '50' differs"),
        (CLEAN.replace("0,1,6\n", "0,2,6\n"), "'u_out', data row 3: '2' is neither 0 nor 1"),
        (CLEAN.replace(",", ";").replace("20.25", "1,234").replace("1.5", "1"), "decimal comma or a thousands"),
        (CLEAN[:-6], "Expected 8 columns"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.splitlines()[0] + "\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as error:
        read(tmp_path, text)
    assert "train.csv" in str(error.value)


def test_identifiers_stay_text(tmp_path):
    rows = "".join(f"{key},{key},5,10,0,1,0,6\n" for key in ("007", "07", "7", "NA"))
    data = read(tmp_path, CLEAN.splitlines()[0] + "\n" + rows)
    assert sorted(data.keys["breath_id"].to_pylist()) == sorted(data.ids.to_pylist()) == ["007", "07", "7", "NA"]


def test_a_missing_label_is_unscored_but_still_an_input(tmp_path):
    data = read(tmp_path, CLEAN.replace("7.5", ""))
    assert data.scored.tolist() == [True, False, False, True, True]
    assert data.inputs["u_in"][1] == 20.25


def test_row_order_changes_neither_sequences_nor_folds(breaths, tmp_path):
    shuffled = pd.read_csv(breaths / "train.csv", dtype=str).sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "train.csv", index=False)
    shutil.copy(breaths / "test.csv", tmp_path)
    one, other = breath_dataset(breaths), breath_dataset(tmp_path)
    assert one.train.ids == other.train.ids
    np.testing.assert_array_equal(one.train.target, other.train.target)
    np.testing.assert_array_equal(one.folds.of_row, other.folds.of_row)
    assert other.train.in_file_order(np.array(other.train.ids.to_pylist())).tolist() == shuffled.id.tolist()


def test_awkward_ids_and_every_digit_survive_writing(tmp_path):
    ids, values = np.array(["0012", 'a,"b"', "温度"]), np.array([0.1 + 0.2, np.nan, -1e-300])
    write_table(tmp_path / "out.csv", {"id": ids, "flow, l/s": values})
    table = read_table(tmp_path / "out.csv", ["id", "flow, l/s"])
    assert table.labels("id").to_pylist() == ids.tolist()
    np.testing.assert_array_equal(table.numbers("flow, l/s"), values)
