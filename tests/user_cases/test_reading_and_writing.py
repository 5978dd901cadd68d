"""Files are read as their authors meant them, and written back with their cells unchanged."""

import codecs
import datetime
import itertools
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from click.testing import CliRunner

from sapwood.cli import main
from sapwood.tables import ReadOptions, TableError, load_dataset, read_table


def products(n_rows=30, digits=2, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).uniform(1, 9, (n_rows, 2)), columns=["a", "b"])
    frame = frame.round(digits)
    return frame.assign(y=frame.a * frame.b).round(2 * digits)


DATA = products()
HEADER, BODY = DATA.to_csv(index=False).split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table.csv", ReadOptions(**options))

    return read


def assert_holds(table, expected):
    assert not table.problems
    np.testing.assert_array_equal(table.frame[list(expected)], expected)


def with_summaries(frame, layout):
    """The table's blocks in order: frames of data, and summary rows as (label, values)."""
    half = len(frame) // 2
    top, bottom = frame[:half], frame[half:]
    mean, sd = frame.mean().round(3), frame.std().round(3)
    return {
        "Summe": [frame, ("Summe", frame.sum())],
        "All": [frame, ("All", frame.sum())],
        "Chinese": [frame, ("合计", frame.sum()), ("平均", mean)],
        "mean, SD, n": [frame, ("Mean", mean), ("SD", sd), ("n", frame.count())],
        "n first": [frame, ("Anzahl", frame.count()), ("Mittel", mean), ("Streuung", sd)],
        "describe": [frame, *frame.describe().iterrows()],
        "extremes": [frame, ("Plus bas", frame.min()), ("Plus haut", frame.max()), ("Moy", mean)],
        "CV": [frame, ("x̄", mean), ("s", sd), ("CV %", (100 * sd / mean).round(1))],
        "skewness": [frame, ("Mittel", mean), ("Schiefe", frame.skew()), ("Streuung", sd)],
        "no mean": [frame, ("Médiane", frame.median()), ("Écart type", sd)],
        "range": [frame, ("Lowest", frame.min()), ("Highest", frame.max())],
        "ranks": [frame, ("Mediana", frame.median()), ("Mín", frame.min()), ("Máx", frame.max())],
        "subtotal": [top, ("Subtotal", top.sum()), bottom],
        "groups": [top, ("Σ", top.sum()), bottom, ("Σ", bottom.sum()), ("Итого", frame.sum())],
        "group means": [top, ("Media", top.mean()), bottom, ("Media", bottom.mean())],
        "totals first": [("Totaal", frame.sum()), frame],
        "mixed": [frame, ("Gesamt", frame.sum().mask(frame.columns == "b", mean))],
    }[layout]


def as_text(blocks, labels):
    rows = []
    for block in blocks:
        if isinstance(block, pd.DataFrame):
            names = {"names": "S{}", "categories": "tin"}.get(labels, "{}")
            rows += [[names.format(at + 1), *row] for at, *row in block.itertuples()]
        else:
            rows.append([block[0], *block[1].round(10)])
    frame = pd.DataFrame(rows, columns=["sample", "a", "b", "y"])
    return frame.iloc[:, int(labels == "none") :].to_csv(index=False)


@pytest.mark.parametrize("labels", ["names", "numbers", "categories", "none"])
@pytest.mark.parametrize(
    "layout",
    [
        *("Summe", "All", "Chinese", "mean, SD, n", "n first", "describe", "extremes"),
        *("range", "ranks"),
        *(
            "subtotal",
            "groups",
            "group means",
            "totals first",
            "mixed",
            "CV",
            "skewness",
            "no mean",
        ),
    ],
)
def test_summary_rows_are_left_out_and_named(read, layout, labels):
    blocks = with_summaries(DATA, layout)
    table = read(as_text(blocks, labels))
    assert_holds(table, DATA)
    absent = set(range(2, 2 + len(DATA) + sum(type(b) is tuple for b in blocks)))
    left_out = " ".join(note for note in table.notes if note.startswith("Left out"))
    assert all(str(row) in left_out for row in absent - set(table.frame.index))


@pytest.mark.parametrize(("n_rows", "digits"), [(8, 2), (30, 0), (3000, 1), (30_000, 2)])
@pytest.mark.parametrize("layout", ["Chinese", "groups"])
@pytest.mark.parametrize("labels", ["names", "none"])
def test_summaries_of_short_long_and_coarse_tables(read, n_rows, digits, layout, labels):
    frame = products(n_rows, digits)
    assert_holds(read(as_text(with_summaries(frame, layout), labels)), frame)


def test_a_total_under_one_column_only(read):
    assert_holds(read(f"{HEADER}\n{BODY},,{DATA.y.sum():.4f}\n"), DATA)


STEPS = np.arange(1.0, 25)
FIBONACCI = np.round(((1 + 5**0.5) / 2) ** STEPS / 5**0.5)
DESIGN = np.array([*itertools.product([1.1, 2.3], [110, 370], [0.13, 0.29]), (1.7, 240, 0.21)])
REAL_ROWS = {
    "counting": np.c_[STEPS, 2 * STEPS, 3 * STEPS][:3],
    "doubling": np.c_[2**STEPS, 0.37 * 2**STEPS, STEPS],
    "Fibonacci": np.c_[STEPS, FIBONACCI, 1.5 * FIBONACCI],
    "running total": np.c_[DATA.a, DATA.a.cumsum(), DATA.y.cumsum()],
    "running mean": DATA.expanding().mean().round(3),
    "repeated maximum": np.sort(DATA.to_numpy(), axis=0)[[*range(30), 29, 29]],
    "centre of a design": np.c_[DESIGN, DESIGN.prod(axis=1)].round(6),
    "grid": [(a, b, min(a, b, 1)) for a, b in itertools.product(STEPS[:12] * 1.375 / 8, repeat=2)],
    "levelling off": np.c_[STEPS + 100, 1 - 0.7**STEPS, 3 - 0.7**STEPS].round(4),
    "counting on": np.c_[np.arange(16), [0.5] * 13 + [np.nan] * 3],
    "outlier": np.r_[DATA, [[150, 160, 24_000]]],
    "ratings": np.random.default_rng(0).integers(0, 4, (3000, 3)),
}


@pytest.mark.parametrize("kind", REAL_ROWS)
def test_real_rows_that_resemble_summaries_stay(read, kind):
    frame = pd.DataFrame(REAL_ROWS[kind]).add_prefix("c")
    assert_holds(read(frame.to_csv(index=False)), frame)


def test_a_category_may_be_called_average(read):
    rows = ["Poor,1,2", "Average,2,3", "Good,3,4"] * 5 + ["Average,2,3"] * 2
    assert len(read("\n".join(["grade,a,y", *rows])).frame) == 17


@pytest.mark.parametrize("digits", [0, 1, 3])
def test_random_tables_lose_no_row(read, digits):
    for seed in range(40):
        frame = products(4 + seed, digits, seed)
        assert_holds(read(frame.to_csv(index=False)), frame)


def column(read, cells):
    rows = "".join(f'"{cell}",{at}.5\n' for at, cell in enumerate(cells))
    return read(f"x,y\n{rows}")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["470", "2.20k", "1.10k"], [470, 2200, 1100]),
        (["470", "330", "220", "1.5k"], [470, 330, 220, 1500]),
        (["1.5k", "2.2k", "3.3k"], [1500, 2200, 3300]),
        (["47k", "1.2M", "680"], [47e3, 1.2e6, 680]),
        (["10n", "4.7µ", "22p"], [1e-8, 4.7e-6, 2.2e-11]),
        (["470 Ω", "2.2 kΩ", "1 MΩ"], [470, 2200, 1e6]),
        (["500 mg", "1.5 g", "2 kg"], [0.5, 1.5, 2000]),
        (["12 m", "3.5 m", "4 m"], [12, 3.5, 4]),
        (["1.5D+03", "2.5D+03", "3.5D+03"], [1500, 2500, 3500]),
        (["1.5D+03", "-2.5d-02", "1.D0", "0.15D3"], [1500, -0.025, 1, 150]),
        (["1.5D3", "2.5D3", "3.5D3"], [1500, 2500, 3500]),
        (["1.5×10^3", "2×10⁻³", "3.5 x 10^2"], [1500, 0.002, 350]),
        (["($2.08)", "$1,200.50", "-$3", "$(4.5)", "$-1"], [-2.08, 1200.5, -3, -4.5, -1]),
        (["₹12", "₹1,20,000.50", "₹7"], [12, 120000.5, 7]),
        (["USD 12", "USD 1,300.25", "(USD 4)", "USD -2"], [12, 1300.25, -4, -2]),
        (["12,50 €", "1.300,25 €", "-4 €"], [12.5, 1300.25, -4]),
        (["R$ 12,5", "R$ 3", "R$ 4"], [12.5, 3, 4]),
        (["12 zł", "3 zł", "4 zł"], [12, 3, 4]),
        (["$1.2M", "$300k", "$950"], [1.2e6, 3e5, 950]),
        (["$12", "7", "3", "-"], [12, 7, 3, np.nan]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_numbers_with_multipliers_exponents_and_currencies(read, cells, numbers):
    table = column(read, cells)
    assert not table.problems
    np.testing.assert_array_equal(table.frame["x"], numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["470", "2.2 kHz", "1.1 kHz"],
        ["470", "2.2m", "1.1m"],
        ["470", "2.2M", "1.1M"],
        ["$12", "€13", "$14"],
        ["4k7", "2k2", "470"],
        ["1.5-103", "2.5-103", "3.5"],
        ["12 kg", "3 lb", "4 kg"],
    ],
    ids=str,
)
def test_cells_on_an_unclear_scale_are_not_mixed(read, cells):
    table = column(read, cells)
    assert "x" in table.problems or table.frame["x"].dtype != float


@pytest.mark.parametrize(
    "units",
    [
        "metres,kilograms,seconds",
        "deg C,wt %,mol per L",
        "Meter,Kilogramm,Sekunden",
        "mètres,degrés,heures",
        "мм,кг,с",
        "inches,pounds,miles per hour",
        "mm,mm,sq mm",
        "in m,in kg,in s",
        "USD,,kWh",
        "1,N m,1/s",
        "Celsius,Kelvin,Percent",
        "oC,mS cm-1,NTU",
        "a.u.,mmHg,bpm",
        "mm Hg,beats per min,years",
        "cells per mL,beats per min,days",
    ],
)
def test_a_row_of_units_is_skipped(read, units):
    table = read(f"Trial 3\n{HEADER}\n{units}\n{BODY}")
    assert_holds(table, DATA)
    assert "names in row 2, units in row 3" in table.notes[0]


def test_unknown_units_that_pass_for_names_are_named_in_the_error(tmp_path):
    (tmp_path / "runs.csv").write_text(f"{HEADER}\nsheep,goats,bales\n{BODY}")
    with pytest.raises(TableError, match="names were read from row 2"):
        load_dataset(tmp_path / "runs.csv", "y")


def test_names_that_are_also_units_stay_names(read):
    assert list(read(f"inputs,,output\nyear,day,count\n{BODY}").frame) == ["year", "day", "count"]


@pytest.mark.parametrize("name", ["Date", "order_date", "Datum"])
def test_dates_that_lost_their_format_are_no_feature(tmp_path, name):
    DATA.assign(**{name: 45_000 + DATA.index}).to_csv(tmp_path / "runs.csv", index=False)
    assert list(load_dataset(tmp_path / "runs.csv", "y").X) == ["a", "b"]


def save_workbook(path, rows):
    if path.suffix != ".xls":
        pd.DataFrame([dict(enumerate(row)) for row in rows]).to_excel(
            path, header=False, index=False
        )
        return
    book = xlwt.Workbook()
    sheet = book.add_sheet("Runs")
    for at, row in enumerate(rows):
        for place, cell in enumerate(row):
            style = xlwt.easyxf(num_format_str="YYYY-MM-DD" if hasattr(cell, "year") else "General")
            sheet.write(at, place, cell, style)
    book.save(path)


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_every_kind_of_workbook_is_read_alike(tmp_path, ending):
    path, day = tmp_path / f"runs.{ending}", datetime.datetime(2024, 1, 1)
    rows = [[*row, day + datetime.timedelta(at), at % 2 == 0] for at, *row in DATA.itertuples()]
    head = [["Trial 3"], ["a", "b", "y", "when", "wet"], ["metres", "metres", "m²"]]
    save_workbook(path, [*head, *rows, DATA.sum().tolist()])
    data = load_dataset(path, "y")
    assert data.X.to_dict("list") == DATA[["a", "b"]].assign(wet=[1, 0] * 15).to_dict("list")
    assert data.y.tolist() == DATA.y.tolist()
    assert any("'when'" in note and "dates" in note for note in data.notes)


def compress(path, content):
    if path.suffix == ".zst":
        with pa.output_stream(path) as stream:
            stream.write(content)
    else:
        with pd.io.common.get_handle(path, "wb", compression="infer", is_text=False) as file:
            file.handle.write(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", ["csv.gz", "CSV.GZ", "tsv.bz2", "txt.xz", "csv.zst", "zip"])
def test_compressed_text_is_read(tmp_path, ending, encoding):
    text = "Größen\n" + DATA.to_csv(index=False, sep=";", decimal=",")
    compress(tmp_path / f"runs.{ending}", text.encode(encoding))
    assert_holds(read_table(tmp_path / f"runs.{ending}"), DATA)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip"])
def test_a_compressed_file_that_was_cut_short_is_refused(tmp_path, ending):
    path = tmp_path / f"runs.csv.{ending}"
    compress(path, products(3000).to_csv(index=False).encode())
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(TableError, match="Cannot read"):
        read_table(path)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        archive.writestr("one.csv", BODY)
        archive.writestr("two.csv", BODY)
    with pytest.raises(TableError, match="just one text file"):
        read_table(tmp_path / "runs.zip")


def parquet_with(path, cells):
    table = pa.Table.from_pandas(DATA, preserve_index=False).append_column("extra", cells)
    pq.write_table(table, path)
    return path


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "D", "W"])
def test_a_period_in_parquet_is_a_date(tmp_path, frequency):
    periods = pa.array(pd.period_range("2020-01", periods=30, freq=frequency).array)
    data = load_dataset(parquet_with(tmp_path / "runs.parquet", periods), "y")
    assert list(data.X) == ["a", "b"]
    assert any("'extra'" in note and "dates" in note for note in data.notes)


@pytest.mark.parametrize("unit", ["ms", "h", "D"])
def test_a_duration_in_parquet_is_called_one(tmp_path, unit):
    durations = pa.array(pd.to_timedelta(np.arange(-3, 27), unit))
    data = load_dataset(parquet_with(tmp_path / "runs.parquet", durations), "y")
    assert any("'extra'" in note and "durations" in note for note in data.notes)


@pytest.mark.parametrize("kind", [pa.string_view(), pa.large_string()])
def test_a_string_view_in_parquet_is_text(tmp_path, kind):
    metals = pa.array(["iron", "tin"] * 15, kind)
    data = load_dataset(parquet_with(tmp_path / "runs.parquet", metals), "y")
    assert data.X["extra=tin"].tolist() == [0, 1] * 15


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "runs.csv").write_text(as_text(with_summaries(DATA, "Summe"), "names"))
    result = run("fit", folder / "runs.csv", "--target", "y", "--out", folder / "model.json")
    assert result.exit_code == 0, result.output
    return folder / "model.json"


@pytest.fixture
def predict(model, tmp_path):
    def predict(content, out, source="new.csv"):
        if content is not None:
            (tmp_path / source).write_bytes(content)
        return run("predict", model, tmp_path / source, "--out", tmp_path / out)

    return predict


def sheet_rows(path):
    return list(openpyxl.load_workbook(path).active.values)


def test_the_law_is_found_above_a_row_of_sums(predict, tmp_path):
    predict(b"a,b\n2,3\n1.5k,$4\n", "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction[0] == pytest.approx(6)


TEXTS = ["1E5", "1.10", "007", "1234567890123456789", "inf", "-inf", "nan", "+3", "1_000", "١٢"]
TEXTS += ["1e999", "=1+1", "#N/A", "TRUE", " padded ", "_x0041_", "1/2", "0.12345678901234567890"]


@pytest.mark.parametrize("source", ["new.csv", "new.parquet", "new.xlsx"])
def test_text_reaches_a_workbook_unchanged(predict, tmp_path, source):
    frame = pd.DataFrame({"code": TEXTS, "a": 2, "b": 0.1 + 0.2})
    frame.to_csv(tmp_path / "new.csv", index=False)
    frame.to_parquet(tmp_path / "new.parquet")
    predict(None, "new.xlsx")
    assert predict(None, "out.xlsx", source).exit_code == 0
    rows = pd.read_excel(tmp_path / "out.xlsx", dtype=object, na_filter=False, engine="calamine")
    # pandas reads an error cell as NaN, so this also shows that #N/A is stored as text.
    assert rows.iloc[:, :3].to_numpy().tolist() == frame.to_numpy().tolist()


def test_typed_cells_that_a_sheet_cannot_hold_become_text(predict, tmp_path):
    noon = pd.Timestamp("2024-01-01 12:00")
    cells = {"id": 1234567890123456789, "rate": np.inf, "at": noon.tz_localize("UTC"), "on": noon}
    cells |= {"month": pd.Period("2024-01", "M"), "a": 2, "b": 3}
    pd.DataFrame([cells]).to_parquet(tmp_path / "new.parquet")
    assert predict(None, "out.xlsx", "new.parquet").exit_code == 0
    expected = ("1234567890123456789", "inf", "2024-01-01 12:00:00+00:00", noon, "2024-01", 2, 3)
    assert sheet_rows(tmp_path / "out.xlsx")[1][:7] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,note\n2,3,x\uffff\n", "U+FFFF"),
        ("a,b,note\ufffe\n2,3,x\n", "U+FFFE"),
        ("a,b,note\n2,3,x\x1b\n", "U+001B"),
        (f"a,b,note\n2,3,{'x' * 40_000}\n", "32,767 characters"),
        (f"a,b,{','.join(f'c{k}' for k in range(16_382))}\n{'2,' * 16_383}3\n", "16,384 columns"),
    ],
    ids=["FFFF", "in a name", "control", "long", "wide"],
)
def test_what_a_workbook_cannot_hold_is_refused(predict, tmp_path, text, cause):
    result = predict(text.encode(), "out.xlsx")
    assert result.exit_code != 0 and cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_a_byte_order_mark_is_kept(predict, tmp_path, encoding):
    predict("Größe,a,b\nµ,2,3\n".encode(encoding), "out.csv")
    mark = codecs.BOM_UTF8 * (encoding != "utf-8")
    assert (tmp_path / "out.csv").read_bytes().startswith(mark + "Größe,a,b,".encode())


@pytest.mark.parametrize(
    ("command", "name"),
    [("predict", "out.csv"), ("predict", "out.xlsx"), ("fit", "out.json"), ("export", "out.py")],
)
def test_a_read_only_file_is_not_replaced(model, tmp_path, command, name):
    out, table = tmp_path / name, model.with_name("runs.csv")
    out.write_text("precious")
    out.chmod(0o444)
    arguments = {
        "predict": [model, table],
        "fit": [table, "--target", "y"],
        "export": [model, "--to", "python"],
    }
    result = run(command, *arguments[command], "--out", out)
    assert result.exit_code != 0 and "read-only" in result.stderr
    assert out.read_text() == "precious"
