"""A tracer for an array that emits vector instructions while a loop is compiled.

Numba has no vector maths library, and its own vectoriser gives up silently. Here each operation is
one instruction on `WIDTH` numbers, which LLVM splits to fit the processor's registers.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from sapwood.operators.expression import COMPARISONS, Tracer

WIDTH = 16
FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}


class SimdVector(Tracer):
    """`WIDTH` floats, integers or truth values, from a computation in `precision` bits."""

    rules: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, precision: int) -> None:
        self.builder, self.value, self.precision = builder, value, precision

    @property
    def limits(self) -> np.finfo:
        return np.finfo(f"float{self.precision}")

    @property
    def holds_integers(self) -> bool:
        return self.value.type.element == ir.IntType(self.precision)

    def holding(self, value: ir.Value) -> SimdVector:
        return SimdVector(self.builder, value, self.precision)

    def lift(self, value: Any) -> SimdVector:
        if isinstance(value, SimdVector):
            return value
        if isinstance(value, bool | np.bool_):
            return self.holding(ir.Constant(ir.VectorType(ir.IntType(1), WIDTH), int(value)))
        if self.holds_integers:
            return self.holding(ir.Constant(self.value.type, int(value)))
        floats = ir.VectorType(FLOATS[self.precision], WIDTH)
        return self.holding(ir.Constant(floats, float(value)))

    def bits(self) -> SimdVector:
        """The same bits, read as integers."""
        integers = ir.VectorType(ir.IntType(self.precision), WIDTH)
        return self.holding(self.builder.bitcast(self.value, integers))

    def from_bits(self) -> SimdVector:
        floats = ir.VectorType(FLOATS[self.precision], WIDTH)
        return self.holding(self.builder.bitcast(self.value, floats))

    def to_float(self, precision: int) -> SimdVector:
        """The same numbers, as floats of this many bits."""
        builder = self.builder
        resize = builder.fpext if precision > self.precision else builder.fptrunc
        convert = builder.sitofp if self.holds_integers else resize
        floats = ir.VectorType(FLOATS[precision], WIDTH)
        return SimdVector(builder, convert(self.value, floats), precision)

    def llvm(self, name: str, *others: Any) -> SimdVector:
        """The LLVM intrinsic of this name, applied to these lanes and `others`."""
        values = [self.value, *(self.lift(other).value for other in others)]
        signature = ir.FunctionType(self.value.type, [value.type for value in values])
        name = f"llvm.{name}.v{WIDTH}f{self.precision}"
        module = self.builder.module
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.holding(self.builder.call(function, values))

    def fma(self, factor: Any, addend: Any) -> SimdVector:
        """`self * factor + addend`, rounded once."""
        return self.llvm("fma", factor, addend)

    def except_where(self, rare: SimdVector, careful: Callable[[], SimdVector]) -> SimdVector:
        """Replace the rare lanes by slower code, which runs only if there are any."""
        builder = self.builder
        mask = builder.bitcast(rare.value, ir.IntType(WIDTH))
        usual_block = builder.block
        with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(0)), likely=False):
            mended = builder.select(rare.value, careful().value, self.value)
            rare_block = builder.block
        merged = builder.phi(self.value.type)
        merged.add_incoming(self.value, usual_block)
        merged.add_incoming(mended, rare_block)
        return self.holding(merged)


def _instruction(
    on_floats: str | None, on_integers: str | None = None
) -> Callable[..., SimdVector]:
    def emit(first: SimdVector, *others: SimdVector) -> SimdVector:
        name = on_integers if isinstance(first.value.type.element, ir.IntType) else on_floats
        values = (lanes.value for lanes in (first, *others))
        return first.holding(getattr(first.builder, str(name))(*values))

    return emit


def _comparison(sign: str) -> Callable[..., SimdVector]:
    def emit(a: SimdVector, b: SimdVector) -> SimdVector:
        # As in NumPy, NaN differs from everything and is neither above nor below anything.
        compare = a.builder.fcmp_unordered if sign == "!=" else a.builder.fcmp_ordered
        return a.holding(compare(sign, a.value, b.value))

    return emit


SimdVector.rules |= {
    "add": _instruction("fadd", "add"),
    "subtract": _instruction("fsub", "sub"),
    "multiply": _instruction("fmul", "mul"),
    "divide": _instruction("fdiv"),
    "negative": _instruction("fneg"),
    "bitwise_and": _instruction(None, "and_"),
    "bitwise_or": _instruction(None, "or_"),
    "bitwise_xor": _instruction(None, "xor"),
    "invert": _instruction(None, "not_"),
    "left_shift": _instruction(None, "shl"),
    "right_shift": _instruction(None, "ashr"),
    "where": _instruction(None, "select"),
    "absolute": lambda a: a.llvm("fabs"),
    "sqrt": lambda a: a.llvm("sqrt"),
    "floor": lambda a: a.llvm("floor"),
    "copysign": lambda a, b: a.llvm("copysign", b),
    "square": lambda a: a * a,
    "minimum": lambda a, b: np.where((a < b) | (a != a), a, b),
    "maximum": lambda a, b: np.where((a > b) | (a != a), a, b),
}
_SIGNS = ("<", "<=", ">", ">=", "==", "!=")
SimdVector.rules |= zip(COMPARISONS, map(_comparison, _SIGNS), strict=True)
