"""The reader for each kind of file, with its library's errors put in plain words."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from sapwood.tables.options import ReadOptions, TableError
from sapwood.tables.parquet import read_parquet
from sapwood.tables.raw import RawTable
from sapwood.tables.text import open_quote, ragged_row, read_text
from sapwood.tables.workbooks import read_workbook

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm")
UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip")


def read_raw(path: Path, options: ReadOptions) -> RawTable:
    """The whole table, with the numbers that pandas can parse already parsed."""
    with _explained(path):
        (table,) = _reader(path)(path, options, whole=True)
    return table


def read_raw_parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Parts of a bounded size, with the cells as they are. A workbook is read in one go."""
    with _explained(path):
        yield from _reader(path)(path, options, whole=False)


def _reader(path: Path) -> Callable[..., Iterator[RawTable]]:
    if path.exists() and not (path.is_file() or path.is_dir()):  # it would be read more than once
        raise TableError(f"{path} is a pipe or a device. Save the table as a file first.")
    suffix = path.suffix.lower()
    if suffix in UNREADABLE:
        raise TableError(f"{suffix} files cannot be read. Save the table as xlsx or CSV.")
    return (
        read_workbook if suffix in WORKBOOKS else read_parquet if suffix in PARQUET else read_text
    )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise TableError(
            f"{path} is not text in the expected encoding. Name its --encoding."
        ) from error
    except BadZipFile as error:
        raise TableError(
            f"Cannot read {path}: it is damaged, has a password, or is no workbook."
        ) from error
    except (ValueError, KeyError, SyntaxError, csv.Error) as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise ragged_row(*map(int, ragged.groups())) from error
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise open_quote(int(unclosed[1]) + 1) from error
        raise TableError(f"Cannot read {path}: {error}") from error
