"""How kernels are compiled."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

from sapwood.kernels.cache import cache_folder, keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """A function that Python calls: compiled on first use, kept on disk, and free of the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    keep_on_disk(compiled, function)
    return cast(Function, compiled)


def callback(function: Callable[..., Any], arguments: tuple[Any, ...]) -> CFunc:
    """A function with no result that kernels call by its address: compiled now, kept on disk."""
    compiled = CFunc(function, (arguments, numba.void), locals={}, options={})
    keep_on_disk(compiled, function)
    compiled.compile()
    return compiled


def helper(function: Function) -> Function:
    """A function that only kernels call. It may not allocate, and so counts no references."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False)(function))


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
