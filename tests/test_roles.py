"""What the harness makes of a user's table, before any training."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from tables import base_table, read, split

import harness
from harness import InputError


def test_signals_constants_and_categories_are_told_apart():
    table = base_table().assign(load=lambda t: t.seq * 0.37, gear=lambda t: np.where(t.x > 0, "high", "low"))
    columns = read(*split(table)).roles.columns
    assert (columns.signals, columns.constants) == (("x", "gear"), ("mode", "load"))
    assert columns.categories == {"mode": ("a", "b"), "gear": ("low", "high")}
    assert not columns.time_is_input


def test_inferred_roles_can_be_overridden():
    table = base_table().assign(load=lambda t: t.seq % 3)
    roles = read(*split(table), signal=["mode", "t"], category="load", ignore="x").roles
    assert (roles.columns.signals, roles.columns.constants) == (("mode",), ("load",))
    assert roles.columns.categories["load"] == ("0", "1", "2")
    assert roles.columns.time_is_input


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("dead", lambda t: 3.5, "never changes"),
        ("counter", lambda t: np.arange(len(t)), "counts time"),
        ("hours", lambda t: t.t / 3600 + t.seq, "counts time"),
        ("stamp", lambda t: pd.to_datetime(t.t**2, unit="s"), "counts time"),
        ("row_id", lambda t: np.random.default_rng(0).permutation(len(t)), "names rows"),
        ("title", lambda t: "run " + t.seq.astype(str), "names sequences"),
    ],
)
def test_columns_that_could_only_mislead_are_ignored(name, values, reason):
    assert reason in read(*split(base_table().assign(**{name: values}))).roles.ignored[name]


def test_a_column_that_the_test_data_lacks_is_no_input_unless_it_seems_renamed():
    train, test = split(base_table().assign(z=lambda t: t.y + 1))
    assert read(train, test.drop(columns="z")).roles.ignored == {"z": "the test data lacks it"}
    with pytest.raises(InputError, match="no column 'z', but has 'zed'"):
        read(train, test.rename(columns={"z": "zed"}))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cell", lambda t: t.seq // 3),
        ("lot", lambda t: t.seq // 3),
        ("who", lambda t: t.seq.map(lambda s: "abcde"[s // 3])),
    ],
)
def test_a_column_with_new_values_in_the_test_data_groups_the_folds(name, values):
    inputs = read(*split(table := base_table().assign(**{name: values})))
    assert inputs.roles.columns.group == name
    assert name not in inputs.roles.columns.inputs
    assert pd.Series(inputs.dataset.folds.of_row).groupby(table[name][:96]).nunique().tolist() == [1] * 4


def test_a_column_whose_values_return_in_the_test_data_is_an_input():
    columns = read(
        *split(base_table().assign(cell=lambda t: t.seq % 3, ambient=lambda t: 10 * (t.seq // 3)))
    ).roles.columns
    assert columns.group is None
    assert columns.constants == ("mode", "cell", "ambient")


def test_without_test_data_an_id_like_column_groups_unless_told_otherwise():
    table = base_table().assign(wearer=lambda t: "P" + (t.seq // 3).astype(str), cell_voltage=lambda t: t.seq % 4)
    assert read(table).roles.columns.group == "wearer"
    assert read(table, group="none").roles.columns.group is None
    assert read(table.drop(columns="wearer")).roles.columns.group is None


def test_a_compound_key_names_the_sequence_and_may_hold_the_group():
    table = base_table().assign(cell=lambda t: t.seq // 3, cycle=lambda t: t.seq % 3).drop(columns="seq")
    inputs = read(table, sequence=["cell", "cycle"])
    assert (len(inputs.dataset.train), inputs.roles.columns.group) == (15, "cell")


def test_the_group_is_the_subject_and_not_what_crosses_it():
    table = base_table(20).assign(who=lambda t: t.seq // 2, trial=lambda t: t.seq % 2)
    assert read(table.drop(columns="seq"), sequence=["who", "trial"]).roles.columns.group == "who"
    table = base_table(20).assign(
        cell_id=lambda t: t.seq // 2, operator=lambda t: t.seq % 2, gear=lambda t: "gear" + (t.seq % 3).astype(str)
    )
    assert read(table).roles.columns.group == "cell_id"
    assert "gear" in read(table).roles.columns.constants
    assert read(table.assign(batch=table.seq // 4)).roles.columns.group == "batch"


def test_a_sequence_with_nearly_all_the_labels_is_cut_into_blocks():
    assert read(base_table(2, 100)[:103]).dataset.folds.split == "blocks"
    assert read(base_table(2, 100)).dataset.folds.split == "sequences"


def test_a_marker_among_blanks_is_a_signal():
    columns = read(base_table().assign(shock=lambda t: np.where(t.x > 1, 1, np.nan))).roles.columns
    assert ("shock" in columns.signals, columns.categories["shock"]) == (True, ("1",))


def test_each_file_of_a_folder_is_a_recording(tmp_path):
    for seq, part in base_table().groupby("seq"):
        part.drop(columns="seq").to_csv(tmp_path / f"run{seq}.csv", index=False)
    train = read(tmp_path, sequence=None).dataset.train
    assert train.keys["file"].to_pylist() == [f"run{seq}" for seq in range(15)]
    np.testing.assert_array_equal(train.target[:, 0], base_table().y)
    assert len(read(str(tmp_path / "run1*.csv"), sequence=None).dataset.train) == 6


def test_an_identity_is_not_split_by_its_type(tmp_path):
    train, test = split(base_table())
    train.to_parquet(tmp_path / "train.parquet")
    test.assign(seq=test.seq.map({12: "0012", 13: "12", 14: "s9"})).to_csv(tmp_path / "test.csv", index=False)
    assert read(tmp_path / "train.parquet", tmp_path / "test.csv").dataset.test.keys["seq"].to_pylist() == [
        "12",
        "s9",
        "0012",
    ]


def test_a_numeric_target_becomes_classes_only_when_asked():
    table = base_table().assign(y=lambda t: np.sign(t.x).astype(int))
    assert read(table).roles.target_kind == "numbers"
    assert read(table, task="classification").roles.columns.classes == ("1", "-1")
    assert read(table, metric="accuracy").roles.target_kind == "classes"
    assert read(table.assign(y=table.y > 0)).roles.columns.classes == ("True", "False")


def test_a_strange_token_is_refused_among_numbers_and_kept_in_a_category():
    table = base_table().astype({"x": object})
    table.loc[3, "x"], table.loc[table.seq == 1, "mode"] = "?", "?"
    with pytest.raises(InputError, match=r"'x', data row 4: '\?'.*--missing"):
        read(table)
    assert np.isnan(read(table, missing="?").dataset.train.inputs["x"][3])
    assert "?" in read(table.drop(index=3)).roles.columns.categories["mode"]


def test_repeated_times_are_refused_or_kept_in_the_order_of_the_file():
    table = base_table().assign(t=lambda t: t.t // 2)
    with pytest.raises(InputError, match=r"seq '0' has more than one row at t=3 .*--keep-order"):
        read(table)
    inputs = read(table, keep_order=True).dataset.train.inputs
    np.testing.assert_array_equal(inputs["x"], table.x)
    np.testing.assert_array_equal(inputs["t"][:8], range(8))  # or averages would pass over every other row


def test_timestamps_order_rows_as_numbers_do():
    table = base_table().sample(frac=1, random_state=0)
    stamps = (pd.Timestamp("2024-01-30") + pd.to_timedelta(table.t, "D")).dt.strftime("%d %b %Y")
    dataset = read(table.assign(t=stamps)).dataset
    np.testing.assert_array_equal(dataset.train.inputs["x"], base_table().x)
    assert dataset.problem.interval == 86_400


def test_a_known_start_reads_no_later_target_of_the_test_data():
    table = base_table()
    train, test = table[table.seq < 12], table[table.seq >= 12]
    given = read(train, test, known_start=2).dataset
    assert given.data_id == read(train, test.assign(y=test.y.where(test.t < 7)), known_start=2).dataset.data_id
    np.testing.assert_array_equal(given.test.inputs["y (known)"], test.y.where(test.t < 7))
    np.testing.assert_array_equal(given.train.scored, train.t >= 7)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(x=1.0, mode="a"), {}, "no column to predict from. 'x': it never changes"),
        (lambda t: t, {"signal": "y"}, "'y' is given two roles"),
        (lambda t: t, {"ignore": "mod"}, "no column 'mod' to ignore. Did you mean 'mode'"),
        (lambda t: t, {"constant": "x"}, "constant within a sequence"),
        (lambda t: t, {"folds": 20}, "20 folds need as many labelled values of 'seq', and it has 15"),
        (lambda t: t.assign(w=t.x), {"weight": "w"}, "negative weight"),
        (lambda t: t.assign(z=t.x), {"target": ["y", "z"], "task": "probabilities"}, "not probabilities"),
        (lambda t: base_table(30), {"task": "classification"}, "240 classes"),
        (lambda t: t[:3], {"sequence": None}, "too few labelled times"),
        (lambda t: t[:3].assign(t=["23:59:58", "23:59:59", "00:00:00"]), {}, "past midnight"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        read(change(base_table()), **options)


def test_inputs_unlike_the_training_data_draw_warnings():
    train, test = split(base_table())
    assert read(train, test).warnings == []
    warnings = read(train, test.assign(x=1000 * test.x, mode=test["mode"].replace("a", "c"), t=test.t * 60)).warnings
    for warning, words in zip(warnings, ("'x' is far outside", "did not have ('c')", "rows are 60 apart"), strict=True):
        assert words in warning


def test_init_proposes_a_file_that_run_accepts(home, capsys):
    table = (
        base_table().rename(columns={"seq": "cycle"}).assign(cell=lambda t: t.cycle // 3, cycle=lambda t: t.cycle % 3)
    )
    table.rename(columns={"x": 'flow "l/s"'}).to_csv("data.csv", index=False)
    proposed = tomllib.loads(harness.init("data.csv", out="work/mine.toml").read_text())
    assert (proposed["sequence"], proposed["time"], proposed["target"]) == (["cycle", "cell"], "t", ["y"])
    assert (proposed["group"], proposed["signal"], proposed["category"]) == ("cell", ['flow "l/s"'], ["mode"])
    harness.run("work/mine.toml", dry_run=True)
    assert "with each cell in one fold" in capsys.readouterr().out
    with pytest.raises(InputError, match="exists"):
        harness.init("data.csv", out="work/mine.toml")


def test_labels_that_differ_only_in_spelling_get_a_warning():
    table = base_table()
    assert read(table).warnings == []
    (warning,) = read(table.assign(mode=table["mode"].mask(table.index == 3, "A"))).warnings
    assert "has both 'A' and 'a'" in warning
