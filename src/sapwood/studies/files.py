"""Writing output files so that a reader never sees half of one."""

import uuid
from pathlib import Path

import pandas as pd


def write_text(path: Path, text: str) -> None:
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        temporary.write_text(text, encoding="utf-8", newline="\n")
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_csv(path: Path, table: pd.DataFrame, *, unless_empty: bool = False) -> None:
    if unless_empty and table.empty:
        path.unlink(missing_ok=True)
        return
    # An apostrophe keeps a spreadsheet from running text as a formula.
    inert = table.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
    write_text(path, inert.to_csv(index=False, lineterminator="\n"))
