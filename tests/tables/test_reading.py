import itertools
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sapwood.tables import ReadOptions, TableError, load_dataset, raw, read_table

CLEAN = "dose,mass,yield\n1,1200.5,0.25\n2,980.25,-1.5\n3,2100.75,3.125\n4,15.5,7.0\n"
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "dose": [1, 2, 3, 4],
    "mass": [1200.5, 980.25, 2100.75, 15.5],
    "yield": [0.25, -1.5, 3.125, 7],
}
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=80)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options))

    return read


def columns(table):
    assert not table.problems
    return table.frame.to_dict("list")


SAME_AS_CLEAN = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "decimal commas": CONTINENTAL,
    "decimal commas and spaces": CONTINENTAL.replace(";", " "),
    "quoted decimal commas": '"' + CONTINENTAL.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": CONTINENTAL.replace("1200", "1.200").replace("2100", "2.100"),
    "thousands spaces": CONTINENTAL.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "accounting minus": CLEAN.replace("-1.5", "(1.5)"),
    "units in cells": CLEAN.replace("5,", "5 kg,"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "old Mac line ends": ("Trial\n\n" + CLEAN).replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "Trial 3, spring\n\n" + CLEAN,
    "padded title": "Trial,,\n,,\n" + CLEAN,
    "title with a line break": '"Trial\nthree",,\n' + CLEAN,
    "export details": "Operator,Ann\nSamples,4\nGain,2.5\n\n" + CLEAN,
    "group names": "inputs,,output\n" + CLEAN,
    "units row": f"{HEADER}\nmg,kg,%\n{BODY}",
    "separator line": "sep=;\n" + CONTINENTAL,
    "header as a comment": "# made today\n# " + CLEAN.replace(",", " "),
    "comment among rows": CLEAN.replace("\n3", "\n# new batch\n3"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("\n3", f"\n{HEADER}\n3"),
    "totals and a remark": CLEAN + "Mean,1074.25,2.2\nSD,800,3\n\nSource: the lab\n",
    "saved index": pd.DataFrame(EXPECTED).to_csv(),
    "shuffled index": pd.DataFrame(EXPECTED, index=[5, 0, 9, 2]).to_csv(),
    "row labels from R": pd.DataFrame(EXPECTED).to_csv(index_label=False, sep=" "),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_equals_the_clean_one(read, form):
    assert columns(read(SAME_AS_CLEAN[form])) == EXPECTED


@SEEDED
@given(
    rows=st.lists(
        st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=8
    ),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Results\n", "Run 7 of 9, dry\n\n"]),
    footer=st.sampled_from(["", "\n\n", "0.5 0.5 0.5\n"]),
)
def test_floats_survive_every_dialect_bit_for_bit(read, rows, dialect, line_end, title, footer):
    separator, mark = dialect
    body = "".join(" ".join(map(repr, row)) + "\n" for row in [(0.25, 1.0, 2.0), *rows]) + footer
    text = title + ("a b c\n" + body).replace(".", mark).replace(" ", separator)
    table = read(text.replace("\n", line_end))
    # A drawn row may be the sum of those above it to nine digits, and is then rightly left out.
    assume(not any(note.endswith("of other rows.") for note in table.notes))
    frame = table.frame
    assert list(frame) == ["a", "b", "c"]
    assert frame.to_numpy()[1 : len(rows) + 1].tolist() == [list(row) for row in rows]
    assert len(frame) == len(rows) + 1 + ("0" in footer)


@SEEDED
@given(
    name=st.sampled_from(["µ", "T (°C)", "Größe", "été", "€", "m²", "Å", "año", "a ± b", "‰"]),
    other=st.sampled_from(["y", "ÿ", "naïve", "coût à l’unité", "°"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    rows=st.integers(2, 40),
)
def test_names_survive_every_usual_encoding(read, name, other, encoding, rows):
    text = f"{name},{other}\n" + "1.5,2\n" * rows
    assert list(read(text.encode(encoding)).frame) == [name, other]


@SEEDED
@given(st.text('ab1 .,;"\t\n\r#-?', max_size=60))
def test_any_text_gives_a_table_or_a_one_line_error(read, text):
    try:
        assert len(read(text).frame) > 0
    except TableError as error:
        assert "\n" not in str(error)


def test_other_scripts_and_encodings(read):
    text = "масса,α\n1,2\n3,4\n"
    assert list(read(text).frame) == ["масса", "α"]
    assert list(read(text.replace("α", "y").encode("cp1251"), encoding="cp1251").frame) == [
        "масса",
        "y",
    ]


def test_without_a_header_no_row_is_lost(read):
    for text in (BODY, "A title\n" + BODY, BODY.encode("utf-8-sig")):
        assert columns(read(text)) == dict(zip(["x0", "x1", "x2"], EXPECTED.values(), strict=True))
    assert len(read("?,?,3\n" + BODY).frame) == 5


def test_blanks_and_a_tab_before_quoted_text(read):
    table = read('18.0   8   130.0\t"ford torino"\n15.0   4   ?    \t"vw 1131"\n')
    assert table.frame["x3"].tolist() == ["ford torino", "vw 1131"]
    assert table.frame["x2"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "names", ["N,E,2x", "2x,a b,temp_%", "400,410,y", "m,g,s", "<script>,=1+1,*/", "Na,K,pH"]
)
def test_unusual_names(read, names):
    assert list(read(f"{names}\n{BODY}").frame) == names.split(",")


@pytest.mark.parametrize("first", ["<0.1,<0.2,c", "ND,ND,c", "lost,broken,a"])
def test_a_first_row_of_stray_words_is_not_the_header(read, first):
    table = read(f"x,y,kind\n{first}\n1,2,a\n3,4,b\n5,6,a\n")
    assert list(table.frame) == ["x", "y", "kind"]
    assert "row 2" in table.problems["x"]


def test_names_are_made_unique(read):
    assert list(read("a,a,,a_2\n1,2,3,4\n").frame) == ["a", "a_3", "x2", "a_2"]


def test_rows_are_numbered_as_in_the_file(read):
    assert read("Title\n\na,b\n1,2\n\n3,4\n").frame.index.tolist() == [4, 6]


def test_rows_that_only_look_like_totals_stay(read):
    assert len(read("who,y\nAnn,1\nBob,2\nMax,3\n").frame) == 3
    assert len(read("kind,y\ntotal,1\npart,2\ntotal,3\n").frame) == 3


def test_a_nameless_column_of_years_stays(read):
    assert read(",a,y\n1990,1,2\n1991,5,4\n1992,2,2\n").frame["x0"].tolist() == [1990, 1991, 1992]


def test_gaps_percentages_and_truth_values(read):
    frame = read(
        "a,b,c\n?,7%,yes\n#DIV/0!,12.5%,no\n-200,NA,no\n1,1%,no\n", missing=("-200",)
    ).frame
    np.testing.assert_array_equal(frame["a"], [np.nan, np.nan, np.nan, 1])
    np.testing.assert_array_equal(frame["b"], [0.07, 0.125, np.nan, 0.01])
    assert columns(read("a,y\nTRUE,1\n false ,2\n"))["a"] == [1, 0]


@pytest.mark.parametrize(
    ("text", "option", "first_row"),
    [
        ("a;b\n1.234;5\n2.500;6\n", {"decimal": ","}, [1234, 5]),
        ("a\tb\n1,234\t5\n2,500\t6\n", {"decimal": ","}, [1.234, 5]),
        ("0,1,2\n0.5,1.5,2.5\n", {"header": True}, [0.5, 1.5, 2.5]),
        ("0,1,2\n0.5,1.5,2.5\n", {"header": False}, [0, 1, 2]),
        ("9.5,oops,2\n1,2,3\n4,5,6\n", {"header": False}, [9.5, np.nan, 2]),
        ("a,b\n1,2\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [1, 2]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, option, first_row):
    with pytest.raises(TableError, match=f"--{next(iter(option))}"):
        read(text)
    np.testing.assert_array_equal(read(text, **option).frame.iloc[0], first_row)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2,5\n2,4,5\n", "Row 2 has 3 cells"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", "Row 302 has 3 cells"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", "Row 3 has 2 cells"),
        (bytes(range(256)), "not text"),
    ],
    ids=["empty", "header only", "bare commas", "late long row", "shifted cells", "binary"],
)
def test_bad_files(read, text, cause):
    with pytest.raises(TableError, match=cause):
        read(text)


@pytest.mark.parametrize("name", ["absent.csv", "broken.xlsx", "broken.parquet", "broken.xls"])
def test_unreadable_files(tmp_path, name):
    if name.startswith("broken"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(TableError, match=r"[Cc]annot"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("option", ["separator", "decimal", "encoding"])
def test_bad_options(option):
    with pytest.raises(TableError, match=f"--{option}"):
        ReadOptions(**{option: "nonsense"})


def test_workbooks(tmp_path):
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes")
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="Spring", startrow=2, startcol=1)
    assert columns(read_table(path)) == EXPECTED
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        pd.DataFrame({"a": [1.234, "2,5", 3], "b": 1}).to_excel(book, sheet_name="Autumn")
    with pytest.raises(TableError, match=r"Spring, Autumn.*--sheet"):
        read_table(path)
    assert columns(read_table(path, ReadOptions(sheet="autumn")))["a"] == [1.234, 2.5, 3]
    assert columns(read_table(path, ReadOptions(sheet=2))) == EXPECTED


def test_parquet(tmp_path):
    frame = pd.DataFrame(EXPECTED).assign(
        day=pd.date_range("2024-01-01", periods=4),
        kind=pd.Categorical(["a", "b", "a", "b"]),
        count=pd.array([1, None, 3, 4], dtype="Int64"),
        done=pd.array([True, False, None, False], dtype="boolean"),
        parts=[[1, 2]] * 4,
    )
    frame.set_index("dose").to_parquet(tmp_path / "table.parquet")
    data = load_dataset(tmp_path / "table.parquet", "yield")
    assert list(data.X) == ["dose", "mass", "kind=b", "count", "done"]
    assert data.X.to_numpy().tolist() == [[1, 1200.5, 0, 1, 1], [4, 15.5, 1, 4, 0]]


def test_reading_imports_neither_numba_nor_scikit_learn():
    code = "import sys, sapwood.tables; print({'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (("1," * 20_000 + "1\n") * 3, "16,384 columns"),
        (("1 " * 20_000 + "1\n") * 3, "16,384 columns"),
        ("a,b\n" + "x" * 2_000_000, "1,000,000 characters in a line"),
    ],
    ids=["commas", "spaces", "one long line"],
)
def test_a_table_that_is_too_wide_is_refused(read, text, limit):
    with pytest.raises(TableError, match=limit):
        read(text)


@pytest.mark.parametrize(("limit", "what"), [("MOST_ROWS", "rows"), ("MOST_CELLS", "cells")])
@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_a_table_that_is_too_long_is_refused(tmp_path, monkeypatch, limit, what, name):
    frame, path = pd.DataFrame({"a": range(101)}), tmp_path / name
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(path, index=False)
    monkeypatch.setattr(raw, limit, 101)
    assert len(read_table(path).frame) == 101
    monkeypatch.setattr(raw, limit, 100)
    with pytest.raises(TableError, match=f"limit is 100 {what}"):
        read_table(path)


def test_totals_with_no_label_are_left_out_but_a_doubling_series_stays(read):
    rows = "".join(f"{k},{k / 3:.2f}\n" for k in range(1, 13))
    table = read(f"a,b\n{rows}78,26.01\n")
    assert len(table.frame) == 12 and "row 14: it holds the totals" in table.notes[-1]
    assert len(read(f"a,b\n{rows}78,30\n").frame) == 13
    assert len(read("a,b\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(20))).frame) == 20


@pytest.mark.parametrize("under_text", ["", "#DIV/0!"])
@pytest.mark.parametrize(("digits", "mean_digits"), [(0, 9), (2, 2), (2, 9), (6, 3), (17, 17)])
def test_means_with_no_label_are_left_out(read, rng, digits, mean_digits, under_text):
    frame = pd.DataFrame(rng.uniform(0, 50, (31, 3)).round(digits), columns=["a", "b", "y"])
    frame.loc[3, "b"] = np.nan
    means = ",".join(map(str, frame.mean().round(mean_digits)))
    table = read(frame.assign(kind="tin").to_csv(index=False) + f"{means},{under_text}\n")
    assert len(table.frame) == 31 and "row 33: it holds the means" in table.notes[-1]


def test_the_centre_of_a_design_stays_and_is_pointed_out(read):
    rows = [*itertools.product([1, 2], [100, 300], [0.1, 0.2]), (1.5, 200, 0.15)]
    table = read("a,b,c,y\n" + "".join(f"{a},{b},{c},{a + b + c}\n" for a, b, c in rows))
    assert len(table.frame) == 9 and "Kept row 10" in table.notes[-1]


@SEEDED
@given(seed=st.integers(0, 1000), width=st.integers(2, 30), kind=st.integers(0, 3))
def test_a_real_last_row_near_the_means_stays(read, seed, width, kind):
    rng = np.random.default_rng(seed)
    values = [
        rng.random((40, width)) < 0.2,
        rng.integers(1, 6, (40, width)),
        rng.normal(0, 1, (40, width)).round(),
        rng.normal(20, 5, (40, 1)).round() + np.arange(width),  # columns that move together
    ][kind].astype(float)
    frame = pd.DataFrame([*values, values.mean(axis=0).round()]).add_prefix("c")
    assert len(read(frame.to_csv(index=False)).frame) == 41


@pytest.mark.parametrize("label", ["tin", '"tin"'])
def test_spaces_that_begin_far_down_mean_nothing(read, label):
    table = read("a,b,metal\n" + "1,2.5,iron\n" * 300 + f" 2, NA, {label}\n3, ,tin\n")
    assert not table.problems and table.frame["b"].isna().sum() == 2
    assert table.frame["a"].sum() == 305 and set(table.frame["metal"]) == {"iron", "tin"}


def test_a_wide_table_shows_its_layout_in_some_of_its_cells(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 700)).round(2)).add_prefix("c")
    frame.iloc[:, :450] = 1
    table = read("Spectra\n" + frame.to_csv(sep=";", decimal=",", index=False, float_format="%g"))
    assert columns(table) == frame.to_dict("list")


def test_a_codec_that_is_not_for_text_is_refused():
    with pytest.raises(TableError, match="not a known encoding"):
        ReadOptions(encoding="hex")


@pytest.mark.parametrize("ending", ["", '4,5,end"\n6,7,fine\n'])
def test_a_stray_quote_swallows_no_rows(read, ending):
    with pytest.raises(TableError, match="opens a cell in row 3"):
        read('a,b,note\n1,2,fine\n2,3,"big\n3,4,fine\n' + ending)
    assert len(read('a,b,note\n1,2,fine\n2,3,"big,\nred, round, 2"\n3,4,fine\n').frame) == 3


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(TableError, match="is a pipe"):
        read_table(tmp_path / "pipe")
