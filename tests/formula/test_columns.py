from sapwood.formula.columns import positions_of


def test_one_tuple_is_indexed_once_and_a_list_that_changes_anew():
    names = ("a", "b", "a")
    assert positions_of(names) is positions_of(names) == {"a": 0, "b": 1}
    changing = ["a", "b"]
    assert positions_of(changing)["a"] == 0
    changing.reverse()
    assert positions_of(changing)["a"] == 1
