"""Turns a few lines of NumPy into one vector loop over rows.

The function may compute with its arguments, assign to them with `out[:] = ...`, and return sums
made by `np.sum`. The loop handles whole groups of `WIDTH` rows, so buffers come from `padded`.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

import sapwood.kernels.vector_maths  # noqa: F401  (gives SimdVector its elementary functions)
from sapwood.kernels.lanes import FLOATS, WIDTH, SimdVector

_ALIGNMENT = 64  # a cache line, and the widest vector register
INDEX, INDEX32 = ir.IntType(64), ir.IntType(32)


def aligned_zeros(count: int, dtype: Any) -> np.ndarray:
    n_bytes = count * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + n_bytes].view(dtype)


def padded(n_vectors: int, n_rows: int, dtype: Any) -> np.ndarray:
    """Zeroed, aligned vectors of at least `n_rows`, in whole groups of `WIDTH`."""
    width = -(-n_rows // WIDTH) * WIDTH
    return aligned_zeros(n_vectors * width, dtype).reshape(n_vectors, width)


class Column(SimdVector):
    """The current group of rows of a vector in memory."""

    def __init__(
        self, builder: ir.IRBuilder, precision: int, address: ir.Value, row: ir.Value, end: ir.Value
    ) -> None:
        start = builder.add(address, builder.mul(row, INDEX(precision // 8)))
        self._pointer = builder.inttoptr(
            start, ir.VectorType(FLOATS[precision], WIDTH).as_pointer()
        )
        self._remaining = builder.trunc(builder.sub(end, row), INDEX32)
        super().__init__(builder, builder.load(self._pointer, align=4), precision)

    def __setitem__(self, rows: slice, value: Any) -> None:
        self.value = self.lift(value).value
        self.builder.store(self.value, self._pointer, align=4)

    def is_real(self) -> SimdVector:
        """False for the padding after the last row."""
        numbers = ir.Constant(ir.VectorType(INDEX32, WIDTH), list(range(WIDTH)))
        remaining = _broadcast(self.builder, self._remaining)
        return self.holding(self.builder.icmp_signed("<", numbers, remaining))


def unpack(builder: ir.IRBuilder, values: ir.Value) -> list[ir.Value]:
    return [builder.extract_value(values, position) for position in range(len(values.type))]


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    vector = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(vector, scalar, INDEX(0))
    return builder.shuffle_vector(first, vector, ir.Constant(ir.VectorType(INDEX32, WIDTH), 0))


def _accumulate(term: SimdVector) -> ir.Value:
    """The rule for `np.sum`: a running sum for each lane."""
    with term.builder.goto_entry_block():
        running = term.builder.alloca(term.value.type)
    with term.builder.goto_block(term.builder.loop_entry):
        term.builder.store(ir.Constant(term.value.type, 0.0), running)
    total = term.holding(term.builder.load(running))
    if getattr(term.value, "opname", "") == "fmul":  # a sum of products takes one instruction
        a, b = map(term.holding, term.value.operands)
        total = a.fma(b, total)
    else:
        total = total + term
    term.builder.store(total.value, running)
    return running


SimdVector.rules["sum"] = _accumulate


def _add_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """Half onto half, in a fixed order, so that the sum is the same on every processor."""
    while half := vector.type.count // 2:
        masks = (
            ir.Constant(ir.VectorType(INDEX32, half), list(range(start, start + half)))
            for start in (0, half)
        )
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
    return builder.fpext(builder.extract_element(vector, INDEX(0)), FLOATS[64])


def write_loop(
    builder: ir.IRBuilder,
    precision: int,
    function: Callable[..., Any],
    n_rows: ir.Value,
    arguments: Sequence[ir.Value],
) -> list[ir.Value]:
    """Emit the loop, and return its sums. An argument is an address, or a float64 for all rows."""
    builder.loop_entry = builder.block
    test, body, end = map(builder.append_basic_block, ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    row = builder.phi(INDEX)
    row.add_incoming(INDEX(0), builder.loop_entry)
    builder.cbranch(builder.icmp_signed("<", row, n_rows), body, end)
    builder.position_at_end(body)
    sums = function(
        *(
            Column(builder, precision, argument, row, n_rows)
            if argument.type == INDEX
            else SimdVector(builder, _broadcast(builder, argument), 64).to_float(precision)
            for argument in arguments
        )
    )
    row.add_incoming(builder.add(row, INDEX(WIDTH)), builder.block)
    builder.branch(test)
    builder.position_at_end(end)
    return [_add_lanes(builder, builder.load(running)) for running in sums or ()]


def lanewise(function: Callable[..., Any]) -> Any:
    """Makes `function(n_rows, *arguments)` for kernels, in float32. Vectors may be addresses."""
    n_arguments = len(inspect.signature(function).parameters)
    n_sums = len(function(*np.ones((n_arguments, 1))) or ())

    def declare(typing: Any, n_rows: Any, *arguments: Any) -> Any:
        kinds = [types.float64 if isinstance(a, types.Float) else a for a in arguments]
        result = types.UniTuple(types.float64, n_sums) if n_sums else types.void

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            unpacked = [
                builder.ptrtoint(context.make_array(kind)(context, builder, value).data, INDEX)
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(kinds, unpack(builder, values[1]), strict=True)
            ]
            sums = write_loop(builder, 32, function, values[0], unpacked)
            return context.make_tuple(builder, result, sums) if sums else context.get_dummy_value()

        return result(types.int64, types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(declare)


@intrinsic
def read_float(typing: Any, address: Any) -> Any:
    """The float32 at an address, for kernels."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        value = builder.load(builder.inttoptr(values[0], FLOATS[32].as_pointer()))
        return builder.fpext(value, FLOATS[64])

    return types.float64(types.int64), generate
