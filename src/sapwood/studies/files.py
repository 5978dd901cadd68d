"""Writing output files so that a reader never sees half of one."""

from pathlib import Path

import pandas as pd

from sapwood.models.atomic import replacing
from sapwood.tables.writing import inert


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_csv(path: Path, table: pd.DataFrame, *, unless_empty: bool = False) -> None:
    if unless_empty and table.empty:
        path.unlink(missing_ok=True)
        return
    write_text(path, table.apply(inert).to_csv(index=False, lineterminator="\n"))
