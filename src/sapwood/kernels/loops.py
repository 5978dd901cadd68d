"""Small compiled loops, one for each operator and loss, which kernels call by their addresses.

So kernels know no operator, and a fit compiles only the loops that it uses. Every loop takes a
number of rows, a constant and up to six addresses. Any sums are added to float64s at the first.
"""

import ctypes
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sapwood.kernels.lanes import FLOATS
from sapwood.kernels.lanewise import INDEX, unpack, write_loop
from sapwood.kernels.machine_code import address_of
from sapwood.losses.base import Loss, StandardisedLoss
from sapwood.operators import Operator

_N_ADDRESSES = 6
_C_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_double, *[ctypes.c_int64] * _N_ADDRESSES)
_TYPE = ir.FunctionType(ir.VoidType(), [INDEX, FLOATS[64], *[INDEX] * _N_ADDRESSES])


class Loop(NamedTuple):
    address: int

    @property
    def ctypes(self) -> Callable[..., None]:
        """For a call from Python."""
        return _C_TYPE(self.address)


def _module(name: str, body: Callable[..., Any], precision: int) -> ir.Module:
    function = ir.Function(ir.Module(), _TYPE, name)
    builder = ir.IRBuilder(function.append_basic_block())
    n_rows, *given = function.args
    used = given[: len(inspect.signature(body).parameters)]
    sums = write_loop(builder, precision, body, n_rows, used)
    totals = builder.inttoptr(given[1], FLOATS[64].as_pointer())
    for position, value in enumerate(sums):
        total = builder.gep(totals, [INDEX(position)])
        builder.store(builder.fadd(builder.load(total), value), total)
    builder.ret_void()
    return function.module


def compile_loop(name: str, body: Callable[..., Any], dtype: Any) -> Loop:
    """The loop for `body(constant, *vectors)`. One name must always mean the same body."""
    precision = 8 * np.dtype(dtype).itemsize
    symbol = f"loop{precision}_{name.encode().hex()}"  # a name may hold any character
    return Loop(address_of(symbol, lambda: _module(symbol, body, precision)))


@intrinsic
def call_loop(typing: Any, loop: Any, n_rows: Any, constant: Any, *addresses: Any) -> Any:
    """Call the loop at this address, from a kernel."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        given = unpack(builder, values[3])
        arguments = [values[1], values[2], *given, *given[:1] * (_N_ADDRESSES - len(given))]
        builder.call(builder.inttoptr(values[0], _TYPE.as_pointer()), arguments)
        return context.get_dummy_value()

    integers = types.StarArgTuple.from_types([types.int64] * len(addresses))
    return types.void(types.int64, types.int64, types.float64, integers), generate


def operator_loop(operator: Operator, dtype: Any) -> Loop:
    def body(constant: Any, out: Any, a: Any, b: Any) -> None:
        out[:] = operator.function(*(a, b)[: operator.arity])

    return compile_loop(f"operator_{operator.fingerprint or operator.name}", body, dtype)


def _costs(zero: Any, loss: Loss, output: Any, target: Any, weight: Any = 1.0) -> Any:
    """In float64. As in `Loss.costs`, a cost below 0 is outside its domain, and is no gain."""
    costs = loss(target, loss.link.prediction(output), weight)
    costs = costs if isinstance(loss, StandardisedLoss) else np.abs(costs)
    real: Any = np.where(output.is_real(), costs, zero)  # LLVM would widen first, for a literal
    return real.to_float(64)


def loss_loop(loss: Loss, dtype: Any) -> Loop:
    """Sums the rows' losses, and their squares."""

    def body(constant: Any, sums: Any, output: Any, target: Any) -> tuple[Any, Any]:
        wide = _costs(constant, loss, output, target)
        return np.sum(wide), np.sum(wide * wide)

    return compile_loop(f"loss_{loss.key}", body, dtype)


def weighted_loss_loop(loss: Loss, dtype: Any) -> Loop:
    """The same sums, with each row's terms times its weight, unless the loss takes the weight."""

    def body(constant: Any, sums: Any, output: Any, target: Any, weight: Any) -> tuple[Any, Any]:
        wide = _costs(constant, loss, output, target, weight)
        weighted = wide if loss.takes_weights else wide * weight.to_float(64)
        return np.sum(weighted), np.sum(weighted * wide)

    return compile_loop(f"weighted_loss_{loss.key}", body, dtype)


def fill_loop(dtype: Any) -> Loop:
    def body(constant: Any, out: Any) -> None:
        out[:] = constant

    return compile_loop("fill", body, dtype)


def copy_loop(dtype: Any) -> Loop:
    def body(constant: Any, out: Any, a: Any) -> None:
        out[:] = a

    return compile_loop("copy", body, dtype)
