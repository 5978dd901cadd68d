import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.assessment import hold_out


def rows_of(X):
    return set(map(tuple, X.to_numpy()))


@settings(max_examples=30)
@given(n_rows=st.integers(2, 120), most_copies=st.integers(1, 4), classes=st.booleans())
def test_every_row_goes_to_one_side_with_its_copies(n_rows, most_copies, classes):
    rng = np.random.default_rng(n_rows)
    rows = rng.permutation(np.arange(n_rows).repeat(rng.integers(1, most_copies + 1, n_rows)))
    X = pd.DataFrame(rng.normal(size=(n_rows, 2))[rows])
    y = pd.Series((rng.integers(3, size=n_rows) if classes else rng.normal(size=n_rows))[rows])
    split = hold_out(X, y, classes=classes)
    assert split.is_held_out == (n_rows >= 40)
    assert sorted(pd.concat([split.y, split.y_test]).index) == list(y.index)
    if split.is_held_out:
        assert not rows_of(split.X) & rows_of(split.X_test)
        # Rows that lie close together by chance count as one setting.
        assert abs(len(rows_of(split.X_test)) - n_rows / 4) <= n_rows / 8


def test_classes_are_in_proportion_and_rare_ones_stay_in_training(rng):
    y = pd.Series(["common"] * 160 + ["less"] * 40 + ["rare"] * 2 + ["lone"])
    X = pd.DataFrame(rng.normal(size=(len(y), 2)))
    for seed in range(5):
        counts = hold_out(X, y, classes=True, seed=seed).y_test.value_counts()
        assert set(counts.index) == {"common", "less"} and abs(counts["less"] - 10) <= 1


def test_real_repeats_of_few_inputs_are_split_row_by_row(rng):
    X = pd.DataFrame(rng.integers(2, size=(400, 2)))
    y = pd.Series(1.0 * (rng.uniform(size=400) < 0.2 + 0.5 * X[0]))
    split = hold_out(X, y, classes=True)
    assert len(split.y_test) == 100 and rows_of(split.X) == rows_of(X)
    assert split.y.dtype.kind == "i"


def test_a_wide_table_is_split_by_all_its_columns_into_one_array_each(rng):
    X = pd.DataFrame({at: rng.normal(size=80) * (at == 29) for at in range(30)}, copy=False)
    X.attrs["source"] = "lab"
    split = hold_out(X, pd.Series(np.zeros(80)))
    assert abs(len(split.X_test) - 20) < 5 and split.X.attrs == X.attrs
    pd.testing.assert_frame_equal(split.X, X.loc[split.y.index])
    assert np.shares_memory(split.X.to_numpy(), split.X[29].to_numpy())  # one block needs no copy
