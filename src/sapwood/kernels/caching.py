"""Compiled code on disk, kept so that no race, crash or full disk breaks a later run."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numba
import platformdirs

from sapwood._util.files import replacing, require_writable, source_digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size

failures: list[Exception] = []  # of Numba's internals, without which kernels are not kept


def processor() -> tuple[str, str]:
    """The name and the features of the one to compile for: this one, unless Numba is told else."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if features is None:
        features = ""
        with suppress(RuntimeError):  # LLVM cannot list them on every system
            features = llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), features


@cache
def cache_folder() -> Path | None:
    """A folder for this exact source, Numba and processor, or None if none can be written.

    Numba notices edits only to a function's own file, so its usual cache would go stale.
    """
    digest = hashlib.sha256(source_digest("kernels", "losses", "operators").encode())
    digest.update(repr((numba.__version__, processor(), numba.config.BOUNDSCHECK)).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("sapwood")
    folder = Path(root) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require_writable(folder)
    except OSError:
        return None
    return folder


def _file_name(key: str) -> str:
    return f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def read_cached(key: str) -> bytes | None:
    """What was written under this key, or None if that is absent or damaged."""
    if folder := cache_folder():
        with suppress(OSError):
            stored = (folder / _file_name(key)).read_bytes()
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            return content if checksum == _checksum(key, content) else None
    return None


def write_cached(key: str, content: bytes) -> None:
    """A full disk costs only a compilation."""
    if folder := cache_folder():
        with suppress(OSError), replacing(folder / _file_name(key)) as file:
            file.write(_checksum(key, content) + content)


@cache
def announce() -> None:
    """Say, once, why the first fit is slow."""
    when = "No cache folder is writable to keep them"
    if failures or cache_folder():
        when = "This version of Numba may not keep them" if failures else "This happens once"
    print(f"Sapwood is compiling its kernels for this machine. {when}.", file=sys.stderr)
