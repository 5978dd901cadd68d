"""How kernels are compiled and kept on disk."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Named singly, since `fastmath=True` would also assume that no value is NaN.
_REORDER_SUMS = {"reassoc", "contract", "nsz"}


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


@contextmanager
def disk_cache() -> Iterator[bool]:
    """Point Numba at our folder while a function is declared, and say whether there is one."""
    folder = cache_folder()
    with global_compiler_lock:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
        try:
            yield folder is not None
        finally:
            numba.config.CACHE_DIR = usual


def kernel(function: Function) -> Function:
    """A function that Python calls: compiled on first use, kept on disk, and free of the GIL."""
    with disk_cache() as usable:
        compiled = numba.njit(cache=usable, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        return cast(Function, compiled(function))


def helper(function: Function) -> Function:
    """A function that only kernels call. It may not allocate, and so counts no references."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False)(function))


def summing_helper(function: Function) -> Function:
    """A helper whose sums may be reordered, which lets them use vector instructions."""
    declare = register_jitable(error_model="numpy", _nrt=False, fastmath=_REORDER_SUMS)
    return cast(Function, declare(function))


@cache
def _announce() -> None:
    when = "This happens once" if cache_folder() else "No cache folder is writable to keep them"
    print(f"Sapwood is compiling its kernels for this machine. {when}.", file=sys.stderr)


class _Notice(event.Listener):
    def on_start(self, compilation: event.Event) -> None:
        if str(compilation.data["dispatcher"].py_func.__module__).startswith("sapwood."):
            _announce()

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
