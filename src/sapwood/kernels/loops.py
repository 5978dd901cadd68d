"""One small compiled loop for each operator and loss, which kernels call by its address.

So kernels know no operator, and a fit compiles only the loops that it uses. Every loop takes
`(out, a, b, n_rows)`: three addresses and a count. It handles whole groups of `WIDTH` rows, so
buffers must come from `padded`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

import sapwood.kernels.vector_maths  # noqa: F401  (gives Lanes its elementary functions)
from sapwood.kernels.compiling import disk_cache
from sapwood.kernels.lanes import FLOATS, WIDTH, Lanes
from sapwood.operators import Loss, Operator

_ALIGNMENT = 64  # a cache line, and the widest vector register
_INDEX = ir.IntType(64)


def padded(n_vectors: int, n_rows: int, dtype: Any) -> np.ndarray:
    """Zeroed, aligned vectors of at least `n_rows`, in whole groups of `WIDTH`."""
    width = -(-n_rows // WIDTH) * WIDTH
    n_bytes = n_vectors * width * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + n_bytes].view(dtype).reshape(n_vectors, width)


class _LoopWriter:
    """Writes the machine code of one loop."""

    def __init__(self, builder: ir.IRBuilder, precision: int, arguments: list[ir.Value]) -> None:
        self.builder, self.precision = builder, precision
        self.out, self.a, self.b, self.n_rows = arguments

    def _groups(self) -> Any:
        return cgutils.for_range_slice(self.builder, _INDEX(0), self.n_rows, _INDEX(WIDTH))

    def _pointer(self, address: ir.Value, row: ir.Value) -> ir.Value:
        start = self.builder.add(address, self.builder.mul(row, _INDEX(self.precision // 8)))
        floats = ir.VectorType(FLOATS[self.precision], WIDTH)
        return self.builder.inttoptr(start, floats.as_pointer())

    def _load(self, address: ir.Value, row: ir.Value) -> Lanes:
        value = self.builder.load(self._pointer(address, row), align=4)
        return Lanes(self.builder, value, self.precision)

    def _store(self, lanes: Lanes, row: ir.Value) -> None:
        self.builder.store(lanes.value, self._pointer(self.out, row), align=4)

    def _broadcast(self, scalar: ir.Value) -> ir.Value:
        vector = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
        first = self.builder.insert_element(vector, scalar, _INDEX(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), 0)
        return self.builder.shuffle_vector(first, vector, zeros)

    def apply(self, function: Callable[..., Any], arity: int) -> None:
        """out = function(a, b)"""
        with self._groups() as (row, _):
            arguments = [self._load(address, row) for address in (self.a, self.b)[:arity]]
            self._store(function(*arguments), row)

    def fill(self) -> None:
        """out = the float64 at a"""
        constant = self.builder.load(self.builder.inttoptr(self.a, FLOATS[64].as_pointer()))
        lanes = Lanes(self.builder, self._broadcast(constant), 64).to_float(self.precision)
        with self._groups() as (row, _):
            self._store(lanes, row)

    def total(self, loss: Loss) -> None:
        """Add the sum of loss(b, a), and the sum of its squares, to the two float64s at out."""
        builder = self.builder
        zeros = ir.Constant(ir.VectorType(FLOATS[64], WIDTH), 0.0)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(2)]
        lane_numbers = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), list(range(WIDTH)))
        with self._groups() as (row, _):
            cost = loss(self._load(self.b, row), self._load(self.a, row))
            remaining = builder.trunc(builder.sub(self.n_rows, row), ir.IntType(32))
            real = cost.holding(builder.icmp_signed("<", lane_numbers, self._broadcast(remaining)))
            wide: Any = np.where(real, cost, 0.0)
            wide = wide.to_float(64)
            for running, term in zip(sums, (wide, wide * wide), strict=True):
                builder.store(builder.fadd(builder.load(running), term.value), running)
        out = builder.inttoptr(self.out, FLOATS[64].as_pointer())
        for position, running in enumerate(sums):
            place = builder.gep(out, [_INDEX(position)])
            builder.store(
                builder.fadd(builder.load(place), self._sum(builder.load(running))), place
            )

    def _sum(self, vector: ir.Value) -> ir.Value:
        """Pairwise, in a fixed order, so that the result is the same on every processor."""
        terms = [self.builder.extract_element(vector, _INDEX(lane)) for lane in range(WIDTH)]
        while half := len(terms) // 2:
            terms = list(map(self.builder.fadd, terms[:half], terms[half:]))
        return terms[0]


_RECIPES: dict[str, Callable[[_LoopWriter], None]] = {}


@intrinsic(prefer_literal=True)
def _write_loop(typing: Any, name: Any, precision: Any, *arguments: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[2])
        _RECIPES[name.literal_value](_LoopWriter(builder, precision.literal_value, unpacked))
        return context.get_dummy_value()

    return types.void(name, precision, types.StarArgTuple.from_types(arguments)), generate


@cache
def _compile(name: str, precision: int) -> Any:
    def loop(out: int, a: int, b: int, n_rows: int) -> None:
        _write_loop(name, precision, out, a, b, n_rows)

    # Numba names cache files after the function; loops that shared one could swap in a race.
    loop.__qualname__ = f"{name}_{precision}"
    with disk_cache() as usable:
        return numba.cfunc("void(int64, int64, int64, int64)", cache=usable)(loop)


def _loop(name: str, recipe: Callable[[_LoopWriter], None], dtype: Any) -> Any:
    _RECIPES[name] = recipe
    return _compile(name, 8 * np.dtype(dtype).itemsize)


def operator_loop(operator: Operator, dtype: Any) -> Any:
    recipe = partial(_LoopWriter.apply, function=operator.function, arity=operator.arity)
    return _loop(f"operator_{operator.name}", recipe, dtype)


def loss_loop(loss: Loss, dtype: Any) -> Any:
    return _loop(f"loss_{loss.__name__}", partial(_LoopWriter.total, loss=loss), dtype)


def fill_loop(dtype: Any) -> Any:
    return _loop("fill", _LoopWriter.fill, dtype)


def copy_loop(dtype: Any) -> Any:
    return _loop("copy", partial(_LoopWriter.apply, function=lambda a: a, arity=1), dtype)


@intrinsic
def call_loop(typing: Any, loop: Any, out: Any, a: Any, b: Any, n_rows: Any) -> Any:
    """Call the loop at this address, from a kernel."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pointer = ir.FunctionType(ir.VoidType(), [_INDEX] * 4).as_pointer()
        builder.call(builder.inttoptr(values[0], pointer), values[1:])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), generate
