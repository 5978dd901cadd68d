"""Keeping compiled kernels on disk, so that no race, crash or full disk can break a later run."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import platformdirs
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock

from sapwood.models.atomic import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def cache_folder() -> Path | None:
    """A folder for this exact source, Numba and processor, or None if none can be written.

    Numba notices edits only to a function's own file, so its usual cache would go stale.
    """
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for path in sorted([*package.glob("kernels/**/*.py"), *package.glob("operators/*.py")]):
        digest.update(path.read_bytes())
    config = numba.config
    target = config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    digest.update(
        repr((numba.__version__, target, config.CPU_FEATURES, config.BOUNDSCHECK)).encode()
    )
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("sapwood")
    folder = Path(root) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _Files:
    """A file for each signature, named after it and with a checksum. A bad one is compiled anew.

    Numba's own files are numbered in an index. Two processes can give one number to different
    signatures, and a damaged file raises an error in every later run.
    """

    def __init__(self, folder: str, stem: str) -> None:
        self._folder, self._stem = Path(folder), stem

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr((self._stem, key)).encode()).hexdigest()[:24]
        return self._folder / f"{name}.nbc"

    def save(self, key: Any, code: Any) -> None:
        content = serialize.dumps((key, code))
        with replacing(self._path(key)) as file:
            file.write(hashlib.sha256(content).digest() + content)

    def load(self, key: Any) -> Any:
        stored = self._path(key).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(content).digest():
            return None
        stored_key, code = pickle.loads(content)
        return code if stored_key == key else None


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base)

    def _guard_against_spurious_io_errors(self) -> suppress:
        return suppress(OSError)  # a missing file or a full disk costs only a compilation


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give Numba's wrapper of a function our cache, if there is a folder for it."""
    if (folder := cache_folder()) is None:
        return
    with global_compiler_lock:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            with suppress(RuntimeError):  # Numba's word for a folder that it cannot write
                compiled._cache = _Cache(function)
        finally:
            numba.config.CACHE_DIR = usual
