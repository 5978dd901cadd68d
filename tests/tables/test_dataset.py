import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.tables import ReadOptions, TableError, load_dataset

ROWS = 24
VALUES = np.random.default_rng(0).normal(size=ROWS)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def load(columns, target="y", **arguments):
        pd.DataFrame({"x": VALUES, "y": 2 * VALUES} | columns).to_csv(path, index=False)
        return load_dataset(path, target, **arguments)

    return load


def with_cells(cell, rows):
    return [cell if row in rows else value for row, value in enumerate(VALUES)]


@pytest.mark.parametrize("target", ["Net Yield", "net yield", "NET_YIELD", 3, "3", -1, "-1"])
def test_columns_by_name_or_position(load, target):
    assert load({"Net Yield": VALUES}, target).y.name == "Net Yield"


def test_exact_names_come_before_case_and_position(load):
    assert load({"X": VALUES}, "X").y.name == "X"
    assert load({"1": VALUES}, "1").y.name == "1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "presure"}, "Did you mean 'pressure'"),
        ({"target": "zzz"}, "The columns are 'x', 'y'"),
        ({"target": 0}, "from 1 to 5"),
        ({"target": "ph"}, "'pH', 'PH'"),
        ({"features": ["y"]}, "target 'y' cannot"),
        ({"ignore": ["q"]}, "--ignore: there is no column 'q'"),
        ({"features": ["x"], "ignore": ["x"]}, "No column is left"),
    ],
)
def test_mistakes_in_naming(load, arguments, message):
    with pytest.raises(TableError, match=message):
        load({"pressure": VALUES, "pH": VALUES, "PH": VALUES}, **arguments)


def test_features_and_ignore(load):
    columns = {"a": VALUES, "b": VALUES}
    assert list(load(columns, features=["B", 1]).X) == ["b", "x"]
    assert list(load(columns, ignore=["A"]).X) == ["x", "b"]


def test_text_becomes_named_indicators(load):
    metal = ["iron", "Iron ", "tin", "iron", "zinc", None] * 4
    data = load({"metal": metal, "wet": ["no", "yes"] * 12})
    assert list(data.X) == ["x", "metal=iron", "metal=tin", "metal=zinc", "metal=?", "wet=yes"]
    assert data.X.sum().tolist()[1:] == [12, 4, 4, 4, 12]
    assert data.indicators["metal=?"] == ("metal", None)
    assert (data.X.dtypes == "float64").all()


@pytest.mark.parametrize(
    "labels", [["AA", "Aa", "aa"], ["Na", "K", "None"], ["+", "-", "+"], ["1st", "3rd", "3rd"]]
)
def test_labels_stay_as_they_are(load, labels):
    assert load({"y": labels * 8}).y.tolist() == labels * 8


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", range(500, 500 + ROWS)),
        ("sample_id", range(ROWS)),
        ("No.", range(1, ROWS + 1)),
        ("code", [f"S{row}" for row in range(ROWS)]),
        ("day", ["2024-03-01", "2024-03-02"] * 12),
        ("day", ["1.3.2024", "2.3.2024"] * 12),
        ("day", ["1 March 2024", "Mar 2, 2024"] * 12),
        ("Date", range(45000, 45000 + ROWS)),
        ("clock", ["9:30", "10:30"] * 12),
        ("blank", [None] * ROWS),
    ],
)
def test_identifiers_and_dates_are_left_out_with_a_note(load, name, values):
    data = load({name: values})
    assert list(data.X) == ["x"]
    assert any(note.startswith(f"Left out {name!r}") for note in data.notes)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", range(1, ROWS + 1)),
        ("time", range(ROWS)),
        ("year", range(1990, 1990 + ROWS)),
        ("acid", range(ROWS)),
        ("index", 1.5 + VALUES / 10),
        ("NO", np.random.default_rng(0).permutation(200)[:ROWS]),
        ("pipe ID", [10, 20, 25] * 8),
    ],
)
def test_real_features_are_not_taken_for_identifiers(load, name, values):
    assert load({name: values}).X[name].tolist() == list(values)


def test_an_identifier_can_be_asked_for(load):
    assert list(load({"id": range(ROWS)}, features=["id"]).X) == ["id"]


def test_a_stray_word_is_reported_with_its_row(load):
    columns = {"a": with_cells("broken", [5])}
    with pytest.raises(TableError, match=r"'a'.*row 7 has 'broken'.*--missing"):
        load(columns)
    assert len(load(columns, ignore=["a"]).y) == ROWS
    assert len(load(columns, options=ReadOptions(missing=("Broken",))).y) == ROWS - 1


def test_a_sentinel_is_pointed_out_until_it_is_named(load):
    columns = {"a": with_cells(-200, [1, 2])}
    assert any("--missing -200" in note for note in load(columns).notes)
    assert len(load(columns, options=ReadOptions(missing=("-200",))).y) == ROWS - 2


@pytest.mark.parametrize(("cell", "is_named"), [(-999, True), (9999, True), (-200, False)])
def test_a_lone_far_value_is_pointed_out_only_if_it_is_all_nines(load, cell, is_named):
    notes = load({"a": with_cells(cell, [1])}).notes
    assert any(f"--missing {cell}" in note for note in notes) == is_named


def test_a_mostly_empty_column_goes_before_the_rows_do(load):
    columns = {"sparse": with_cells(None, range(20)), "a": with_cells(None, [3])}
    data = load(columns)
    assert (list(data.X), len(data.y)) == (["x", "a"], ROWS - 1)
    assert len(load(columns, features=["sparse"]).y) == 4


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.sets(st.integers(1, ROWS - 1), max_size=20), min_size=4, max_size=4))
def test_gaps_are_never_filled_and_never_cost_most_rows(load, gaps):
    data = load({name: with_cells("?", rows) for name, rows in zip("abcy", gaps, strict=True)})
    assert len(data.y) >= (ROWS - len(gaps[-1])) / 2
    for _, column in data.X.assign(y=data.y).items():
        np.testing.assert_array_equal(column, VALUES[data.X.index - 2])


def test_a_long_table_with_time_stamps_and_labels(tmp_path):
    rows = 12_000
    stamps = pd.date_range("2024", periods=rows, freq="s")
    columns = {"when": stamps, "kind": ["a", "b"] * (rows // 2), "y": range(rows)}
    pd.DataFrame(columns).to_csv(tmp_path / "long.csv", index=False)
    data = load_dataset(tmp_path / "long.csv", "y")
    assert data.X.sum().to_dict() == {"kind=b": rows / 2}


def test_columns_may_be_listed_with_commas_unless_one_is_so_named(load):
    columns = {"a": VALUES + 1, "b": VALUES + 2}
    assert list(load(columns, features=["B, 1"]).X) == ["b", "x"]
    assert list(load(columns | {"a,b": VALUES}, ignore=["a,b"]).X) == ["x", "a", "b"]


def test_short_labels_are_one_but_for_their_case_which_is_pointed_out(load):
    data = load({"gas": np.resize(["Co", "Co", "Co", "Co.", "Ｃｏ", "CO"], ROWS)})
    assert list(data.X) == ["x", "gas=Co"] and data.X["gas=Co"].sum() == 20
    assert any("'CO', 'Co' count as different" in note for note in data.notes)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([f"{k} {'apples' if k % 2 else 'g'}" for k in range(ROWS)], "different units"),
        (["checked"] + [""] * (ROWS - 1), "filled in only 1 of 24 rows"),
    ],
)
def test_the_true_reason_is_given_for_leaving_text_out(load, cells, reason):
    assert any(reason in note for note in load({"a": cells}).notes)


def test_repeated_nines_are_pointed_out(load):
    assert any("--missing 9999" in note for note in load({"a": with_cells(9999, [3, 8])}).notes)
