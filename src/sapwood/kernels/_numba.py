"""All that Sapwood uses of Numba beyond its public interface. Kernels run without any of it.

Most of it keeps compiled kernels on disk, so that no race, crash or full disk breaks a later run.
"""

import hashlib
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import platformdirs

from sapwood._util.files import replacing, require_writable, source_digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_failures: list[Exception] = []


@contextmanager
def _dispensable() -> Iterator[None]:
    """Around each use of Numba's internals, which any release of it may change."""
    try:
        yield
    except Exception as error:
        _failures.append(error)
        if len(_failures) == 1:
            warnings.warn(
                f"Numba {numba.__version__} has changed an internal part that Sapwood uses "
                f"({error!r}). Fits still work, but may compile their kernels again in each "
                "process. To mend that, upgrade Sapwood or install an earlier Numba.",
                RuntimeWarning,
                stacklevel=3,
            )


def known_options(**options: Any) -> dict[str, Any]:
    """Those of these undocumented options of the compiler that it has. They only save time."""
    with _dispensable():
        from numba.core.cpu import CPUTargetOptions

        for name in options:
            getattr(CPUTargetOptions, name)
        return options
    return {}


@cache
def cache_folder() -> Path | None:
    """A folder for this exact source, Numba and processor, or None if none can be written.

    Numba notices edits only to a function's own file, so its usual cache would go stale.
    """
    digest = hashlib.sha256(source_digest("kernels", "losses", "operators").encode())
    config = numba.config
    target = config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    digest.update(
        repr((numba.__version__, target, config.CPU_FEATURES, config.BOUNDSCHECK)).encode()
    )
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("sapwood")
    folder = Path(root) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require_writable(folder)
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
        from numba.core.serialize import dumps

        content = dumps((key, code))
        with replacing(self._path(key)) as file:
            file.write(hashlib.sha256(content).digest() + content)

    def load(self, key: Any) -> Any:
        stored = self._path(key).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(content).digest():
            return None
        stored_key, code = pickle.loads(content)
        return code if stored_key == key else None


class _Cache:
    """Numba's cache of a function, with our files. If it fails, the function is just compiled."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        from numba.core.caching import FunctionCache
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                self._cache = FunctionCache(function)
            finally:
                numba.config.CACHE_DIR = usual
        files = _Files(self._cache.cache_path, self._cache._impl.filename_base)
        _replace(self._cache, "_cache_file", files)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load_overload(self, *arguments: Any) -> Any:
        with _dispensable(), suppress(OSError):  # there is no file yet
            return self._cache.load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with _dispensable(), suppress(OSError):  # a full disk costs only a compilation
            self._cache.save_overload(*arguments)


def _replace(owner: Any, name: str, value: Any) -> None:
    getattr(owner, name)  # setting one that was renamed would fail unseen
    setattr(owner, name, value)


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give Numba's wrapper of a function our cache, if there is a folder for it."""
    with _dispensable(), suppress(RuntimeError):  # Numba's word for a folder that it cannot write
        if folder := cache_folder():
            _replace(compiled, "_cache", _Cache(function, folder))


def callback(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """A function with no result that kernels call by its address: compiled now, kept on disk."""
    compiled = None
    with _dispensable():  # the public `cfunc` compiles before it can be given a cache
        from numba.core.ccallback import CFunc

        compiled = CFunc(function, (arguments, numba.void), locals={}, options={})
    if compiled is None:
        return numba.cfunc(numba.void(*arguments))(function)
    keep_on_disk(compiled, function)
    compiled.compile()
    return compiled


@cache
def _announce() -> None:
    when = "No cache folder is writable to keep them"
    if _failures or cache_folder():
        when = "This version of Numba may not keep them" if _failures else "This happens once"
    print(f"Sapwood is compiling its kernels for this machine. {when}.", file=sys.stderr)


with _dispensable():
    from numba.core import event

    class _Notice(event.Listener):
        def on_start(self, compilation: event.Event) -> None:
            with _dispensable():
                if str(compilation.data["dispatcher"].py_func.__module__).startswith("sapwood."):
                    _announce()

        def on_end(self, compilation: event.Event) -> None:
            pass

    event.register("numba:compile", _Notice())
