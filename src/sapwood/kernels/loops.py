"""Small compiled loops, one for each operator and loss, which kernels call by their addresses.

So kernels know no operator, and a fit compiles only the loops that it uses. Every loop takes a
number of rows, a constant and up to six addresses. Any sums are added to float64s at the first.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sapwood.kernels._numba import callback
from sapwood.kernels.lanes import FLOATS
from sapwood.kernels.lanewise import INDEX, unpack, write_loop
from sapwood.losses.base import Loss, StandardisedLoss
from sapwood.operators import Operator

_N_ADDRESSES = 6
_BODIES: dict[str, Callable[..., Any]] = {}


@intrinsic(prefer_literal=True)
def _write_body(typing: Any, name: Any, precision: Any, *arguments: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        n_rows, *given = unpack(builder, values[2])
        body = _BODIES[name.literal_value]
        used = given[: len(inspect.signature(body).parameters)]
        sums = write_loop(builder, precision.literal_value, body, n_rows, used)
        totals = builder.inttoptr(given[1], FLOATS[64].as_pointer())
        for position, value in enumerate(sums):
            total = builder.gep(totals, [INDEX(position)])
            builder.store(builder.fadd(builder.load(total), value), total)
        return context.get_dummy_value()

    return types.void(name, precision, types.StarArgTuple.from_types(arguments)), generate


@cache
def _compile(name: str, precision: int) -> Any:
    def loop(n: int, constant: float, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
        _write_body(name, precision, n, constant, a, b, c, d, e, f)

    # Loops from different processes meet in the cache, and their symbols must differ.
    loop.__qualname__ = f"{name}_{precision}"
    return callback(loop, (types.int64, types.float64, *[types.int64] * _N_ADDRESSES))


def compile_loop(name: str, body: Callable[..., Any], dtype: Any) -> Any:
    """The loop for `body(constant, *vectors)`. One name must always mean the same body."""
    _BODIES[name] = body
    return _compile(name, 8 * np.dtype(dtype).itemsize)


@intrinsic
def call_loop(typing: Any, loop: Any, n_rows: Any, constant: Any, *addresses: Any) -> Any:
    """Call the loop at this address, from a kernel."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        given = unpack(builder, values[3])
        arguments = [values[1], values[2], *given, *given[:1] * (_N_ADDRESSES - len(given))]
        pointer = ir.FunctionType(ir.VoidType(), [a.type for a in arguments]).as_pointer()
        builder.call(builder.inttoptr(values[0], pointer), arguments)
        return context.get_dummy_value()

    integers = types.StarArgTuple.from_types([types.int64] * len(addresses))
    return types.void(types.int64, types.int64, types.float64, integers), generate


def operator_loop(operator: Operator, dtype: Any) -> Any:
    def body(constant: Any, out: Any, a: Any, b: Any) -> None:
        out[:] = operator.function(*(a, b)[: operator.arity])

    return compile_loop(f"operator_{operator.fingerprint or operator.name}", body, dtype)


def _costs(loss: Loss, output: Any, target: Any, weight: Any = 1.0) -> Any:
    """In float64. As in `Loss.costs`, a cost below 0 is outside its domain, and is no gain."""
    costs = loss(target, loss.link.prediction(output), weight)
    costs = costs if isinstance(loss, StandardisedLoss) else np.abs(costs)
    real: Any = np.where(output.is_real(), costs, 0.0)
    return real.to_float(64)


def loss_loop(loss: Loss, dtype: Any) -> Any:
    """Sums the rows' losses, and their squares."""

    def body(constant: Any, sums: Any, output: Any, target: Any) -> tuple[Any, Any]:
        wide = _costs(loss, output, target)
        return np.sum(wide), np.sum(wide * wide)

    return compile_loop(f"loss_{loss.key}", body, dtype)


def weighted_loss_loop(loss: Loss, dtype: Any) -> Any:
    """The same sums, with each row's terms times its weight, unless the loss takes the weight."""

    def body(constant: Any, sums: Any, output: Any, target: Any, weight: Any) -> tuple[Any, Any]:
        wide = _costs(loss, output, target, weight)
        weighted = wide if loss.takes_weights else wide * weight.to_float(64)
        return np.sum(weighted), np.sum(weighted * wide)

    return compile_loop(f"weighted_loss_{loss.key}", body, dtype)


def fill_loop(dtype: Any) -> Any:
    def body(constant: Any, out: Any) -> None:
        out[:] = constant

    return compile_loop("fill", body, dtype)


def copy_loop(dtype: Any) -> Any:
    def body(constant: Any, out: Any, a: Any) -> None:
        out[:] = a

    return compile_loop("copy", body, dtype)
