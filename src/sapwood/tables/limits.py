"""How large a table may be. Each limit is checked before the work that it guards."""

from pathlib import Path

from sapwood.tables.options import TableError

MOST_COLUMNS = 16_384
MOST_ROWS = 50_000_000
MOST_CELLS = 1_000_000_000
LONGEST_LINE = 1_000_000
MOST_TEXT_BYTES = 20_000_000_000
MOST_WORKBOOK_BYTES = 2_000_000_000  # unpacked


def require_at_most(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TableError(f"{path} is too large: the limit is {limit:,} {what}.")


def require_room(path: Path, n_rows: int, n_columns: int) -> None:
    """For a table that is to be held in memory."""
    require_at_most(path, n_columns, MOST_COLUMNS, "columns")
    require_at_most(path, n_rows, MOST_ROWS, "rows")
    require_at_most(path, n_rows * n_columns, MOST_CELLS, "cells")


def require_room_for_text(path: Path, n_columns: int) -> None:
    n_bytes = path.stat().st_size
    require_at_most(path, n_bytes, MOST_TEXT_BYTES, "bytes")
    if n_bytes <= MOST_ROWS and n_bytes * n_columns <= MOST_CELLS:
        return  # A row takes at least a byte.
    n_lines = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            n_lines += block.count(b"\n") or block.count(b"\r")
            require_room(path, n_lines - 1, n_columns)
