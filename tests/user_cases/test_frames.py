"""Polars and Arrow frames mean what pandas frames mean."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sapwood import Formula, GeneticClassifier, GeneticRegressor

RANDOM = np.random.default_rng(0)
PANDAS = pd.DataFrame(
    {
        "a": RANDOM.uniform(1, 2, 40),
        "metal": RANDOM.choice(["tin", "iron", None], 40),
        "grade": pd.Categorical(RANDOM.choice(["10", "20"], 40)),
        "is_wet": RANDOM.random(40) < 0.5,
    }
)
POLARS = pl.from_pandas(PANDAS)
FRAMES = {
    "polars": POLARS,
    "enum": POLARS.with_columns(pl.col("grade").cast(pl.String).cast(pl.Enum(["10", "20"]))),
    "lazy": POLARS.lazy(),
    "arrow": pa.Table.from_pandas(PANDAS),
    "arrow views": pa.table(POLARS),
    "arrow batch": pa.RecordBatch.from_pandas(PANDAS),
}
QUICK = {"population_size": 30, "n_generations": 2, "random_state": 0}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_text_categories_truths_and_gaps_are_as_with_pandas(frame):
    y = PANDAS["a"] + 3 * (PANDAS["grade"] == "20")
    expected = GeneticRegressor(**QUICK).fit(PANDAS, y)
    model = GeneticRegressor(**QUICK).fit(frame, pl.Series(y.to_numpy()))
    assert "grade=20" in model.encode(frame)
    assert model.encode(frame).equals(expected.encode(PANDAS))
    assert model.predict(frame).tolist() == expected.predict(PANDAS).tolist()


def test_classes_keep_their_text():
    model = GeneticClassifier(**QUICK).fit(POLARS.select("a"), POLARS["grade"])
    assert model.classes_.tolist() == ["10", "20"]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", [datetime.date, datetime.datetime])
def test_dates_become_elapsed_time(make, kind):
    frame = make({"day": [kind(2020, 1, 1 + at % 4) for at in range(40)]})
    model = GeneticRegressor(**QUICK).fit(frame, PANDAS["a"])
    assert model.encode(frame)["days[day]"].tolist() == [0, 1, 2, 3] * 10


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_formula_finds_its_columns_by_name(make):
    frame = make({"note": ["u", "v"], "b": [1, None], "a": [5.0, 7.0]})
    np.testing.assert_equal(Formula.parse("a - b", ["a", "b"])(frame), [4, np.nan])
