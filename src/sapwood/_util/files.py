"""Writing a file so that no reader, and no crash, ever leaves half of one."""

import errno
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO


def require_writable(folder: Path) -> None:
    """Raise an OSError unless a file can be made in a folder.

    Parameters
    ----------
    folder : Path
        The folder to try. Nothing is left in it.
    """
    probe = _temporary(folder)
    probe.touch(exist_ok=False)
    probe.unlink()


def is_read_only(path: Path) -> bool:
    """Tell whether a file is protected against writing.

    Parameters
    ----------
    path : Path
        A file, which need not exist.

    Returns
    -------
    bool
        True also if it is marked read-only and the user, as an administrator, could override that.
    """
    anyone = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return path.exists() and not (path.stat().st_mode & anyone and os.access(path, os.W_OK))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Write a new file, which takes the place of `path` if the block ends without an error.

    Parameters
    ----------
    path : str or path-like
        The file to write. A read-only one is refused, though its folder would allow the swap.

    Yields
    ------
    binary file
        The new file, open for writing.
    """
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():  # a pipe or a device must stay what it is
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if is_read_only(target):
        raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))
    temporary = _temporary(target.parent)
    advice = ""
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        advice = ". If another program has the file open, close it there"
        temporary.replace(target)
    except OSError as error:
        if error.filename != str(temporary):
            raise
        reason = f"{error.strerror}{advice * isinstance(error, PermissionError)}"
        raise OSError(error.errno, reason, os.fspath(path)) from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file in one step.

    Parameters
    ----------
    path : str or path-like
        The file to write.
    text : str
        Its content, which is written as UTF-8.
    """
    with replacing(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def _temporary(folder: Path) -> Path:
    # On Windows, `tempfile` takes a refusal for a clash of names, and retries billions of times.
    return folder / f".{uuid.uuid4().hex}.tmp"


@cache
def source_digest(*packages: str) -> str:
    """A hash that changes with any edit to these packages of Sapwood."""
    root = Path(__file__).parent.parent
    paths = sorted(path for name in packages for path in (root / name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
