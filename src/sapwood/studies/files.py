"""Writing a study's CSV files."""

from pathlib import Path

import pandas as pd

from sapwood.models.atomic import write_text
from sapwood.tables.writing import inert


def write_csv(path: Path, table: pd.DataFrame, *, unless_empty: bool = False) -> None:
    if unless_empty and table.empty:
        path.unlink(missing_ok=True)
        return
    write_text(path, table.apply(inert).to_csv(index=False, lineterminator="\n"))
