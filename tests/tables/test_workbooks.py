import openpyxl
import pytest

from sapwood.tables import TableError, load_dataset, read_table

ROWS = [[dose, 2.5 * dose] for dose in range(1, 13)]


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    for row in [["dose", "y"], *ROWS]:
        sheet.append(row)
    return sheet


def saved(sheet, folder):
    sheet.parent.save(folder / "book.xlsx")
    return folder / "book.xlsx"


@pytest.mark.parametrize("stray", ["oops", 3, " "])
@pytest.mark.parametrize("place", ["XFD5", "XFD1", "A1048576"])
def test_a_stray_cell_far_out_changes_nothing(sheet, tmp_path, place, stray):
    sheet[place] = stray
    path = saved(sheet, tmp_path)
    assert read_table(path).frame.size < 50
    data = load_dataset(path, "y")
    assert data.X.join(data.y).to_numpy().tolist() == ROWS and list(data.X) == ["dose"]
    assert list(data.y.index) == list(range(2, 14))


def test_a_stray_cell_in_the_far_corner_is_explained(sheet, tmp_path):
    sheet["XFD1048576"] = "oops"
    with pytest.raises(TableError, match="Delete any stray cell"):
        read_table(saved(sheet, tmp_path))


def test_a_merged_cell_holds_for_each_of_its_rows(sheet, tmp_path):
    sheet["C1"], sheet["C2"], sheet["C8"] = "metal", "iron", "tin"
    sheet.merge_cells("C2:C7")
    sheet.merge_cells("C8:C12")
    metals = read_table(saved(sheet, tmp_path)).frame["metal"]
    assert metals.dropna().tolist() == ["iron"] * 6 + ["tin"] * 5


def test_a_merged_remark_at_the_foot_is_no_data(sheet, tmp_path):
    sheet["A15"] = "Measured in spring"
    sheet.merge_cells("A15:B17")
    table = read_table(saved(sheet, tmp_path))
    assert len(table.frame) == len(ROWS) and table.notes[-1].endswith("in row 15.")


def test_an_empty_or_false_workbook_is_explained(tmp_path):
    with pytest.raises(TableError, match="holds no table"):
        read_table(saved(openpyxl.Workbook().active, tmp_path))
    (tmp_path / "book.xlsx").write_text("a,b")
    with pytest.raises(TableError, match="has a password, or is no workbook"):
        read_table(tmp_path / "book.xlsx")


def test_labels_may_start_as_comments_do(sheet, tmp_path):
    sheet.insert_cols(1)
    for row, label in enumerate(["colour", *["#ff0000", "#008000", "# 3"] * 4], 1):
        sheet.cell(row, 1, label)
    assert load_dataset(saved(sheet, tmp_path), "y").X.shape == (12, 4)
