"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

from sapwood.kernels._numba import helper_options, keep_on_disk, known_options


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that Python calls: compiled on first use, kept on disk, and free of the GIL."""
    options = known_options(no_cfunc_wrapper=True)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    keep_on_disk(compiled, function)
    return cast(Function, compiled)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It may not allocate, and so counts no references."""
    return cast(Function, register_jitable(error_model="numpy", **helper_options())(function))
