"""`load_dataset(encode=False)`, which is how `sapwood fit` reads a table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.data.columns import ORIGIN
from sapwood.tables import ReadOptions, TableError, load_dataset

ROWS = 24
VALUES = np.random.default_rng(0).normal(size=ROWS)
DAYS = pd.date_range("2023-01-03", periods=ROWS, freq="9D")


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def load(columns, **arguments):
        pd.DataFrame({"x": VALUES, "y": 2 * VALUES} | columns).to_csv(path, index=False)
        return load_dataset(path, "y", encode=False, **arguments)

    return load


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.lists(st.sets(st.integers(1, ROWS - 1), max_size=20), min_size=2, max_size=2))
def test_gaps_cost_no_row(load, gaps):
    a, b = (pd.Series(VALUES).mask(np.isin(range(ROWS), list(rows))) for rows in gaps)
    np.testing.assert_array_equal(load({"a": a, "b": b}).X, np.column_stack([VALUES, a, b]))


def test_many_labels_stay_labels_and_free_text_goes(load):
    city = np.resize([f"city {k}" for k in range(11)] + ["-200"], ROWS)
    columns = {"city": city, "remark": [f"seen by {k}" for k in range(ROWS)]}
    data = load(columns, options=ReadOptions(missing=("-200",)))
    assert list(data.X) == ["x", "city"] and data.X.city.isna().sum() == 2
    assert data.X.city.dropna().tolist() == [name for name in city if name != "-200"]


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y%m%d", None]
)
def test_dates_in_any_spelling(load, spelling):
    counts = (DAYS - pd.Timestamp("1899-12-30")).days
    cells = pd.Series(DAYS.strftime(spelling) if spelling else counts, dtype=object)
    found = load({"sale date": cells.mask(cells.index == 1)}).X["sale date"]
    assert found.dropna().tolist() == DAYS.delete(1).tolist()


@pytest.mark.parametrize(("day_first", "date"), [(True, "2024-02-01"), (False, "2024-01-02")])
def test_ambiguous_dates_need_the_option_and_the_model_is_told(load, day_first, date):
    columns = {"when": ["01/02/2024", "03/04/2024"] * 12}
    with pytest.raises(TableError, match=r"01/02/2024.*--day-first or --month-first"):
        load(columns)
    X = load(columns, options=ReadOptions(day_first=day_first)).X
    assert X.when.iloc[0] == pd.Timestamp(date)
    assert X.attrs[ORIGIN]["day_first"] == {"when": day_first}


def test_a_word_among_dates_is_reported_with_its_row(load):
    columns = {"when": ["soon", *DAYS[1:].astype(str)]}
    with pytest.raises(TableError, match="row 2 has 'soon'"):
        load(columns)
    assert load(columns, options=ReadOptions(missing=("soon",))).X.when.isna().sum() == 1


def test_declared_labels_and_their_order(load):
    columns = {"cut": ["good", "Ideal", None, "Fair"] * 6, "zone": [10, 20, 30] * 8}
    X = load(columns, order={"Cut": ["Fair", "Good", "Ideal"]}, categorical=["zone"]).X
    assert X.cut.cat.ordered and X.cut.cat.codes.tolist()[:4] == [1, 2, -1, 0]
    assert X.zone.tolist()[:3] == ["10", "20", "30"]
    with pytest.raises(TableError, match="'cut' also has 'Ideal'"):
        load(columns, order={"cut": ["Fair", "Good"]})


def test_only_the_time_is_a_feature_as_well_as_a_role(load):
    columns = {"site": ["a", "b"] * 12, "day": DAYS, "w": [None, 0, *range(1, ROWS - 1)]}
    data = load(columns, roles={"group": "Site", "time": "day", "weight": "w"})
    assert list(data.X) == ["x", "day"] and data.roles["time"].tolist() == DAYS[2:].tolist()
    assert data.roles["weight"].tolist() == list(range(1, ROWS - 1))


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"weight": "x"}, "should be above 0, but row"),
        ({"exposure": "site"}, "needs numbers"),
        ({"time": "site"}, "neither dates nor numbers"),
        ({"group": "y"}, "cannot be --group"),
        ({"colour": "x"}, "is no role"),
    ],
)
def test_a_column_that_does_not_suit_its_role(load, roles, message):
    with pytest.raises(TableError, match=message):
        load({"site": ["a", "b"] * 12}, roles=roles)


def test_labels_that_are_merged_are_named(load):
    notes = load({"arm": ["Ctrl", "Ctrl", "ctrl", "Drug"] * 6}).notes
    assert "Read 'ctrl' as 'Ctrl' in 'arm'. Rename a label to keep it apart." in notes


def test_dates_keep_their_offsets(load):
    X = load({"when": DAYS.tz_localize("Europe/Berlin").strftime("%d.%m.%Y %H:%M %z")}).X
    assert X.when.iloc[[0, -1]].str[-6:].tolist() == ["+01:00", "+02:00"]
    assert pd.to_datetime(X.when.str[:-6]).tolist() == DAYS.tolist()


def test_parquet_keeps_its_time_zone(tmp_path):
    table = pd.DataFrame({"when": DAYS.tz_localize("Europe/Berlin"), "y": VALUES})
    table.to_parquet(tmp_path / "table.parquet")
    when = load_dataset(tmp_path / "table.parquet", "y", encode=False).X.when
    assert when.tolist() == table.when.tolist() and str(when.dt.tz) == "Europe/Berlin"
