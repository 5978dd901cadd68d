"""A formula as a differentiable function in PyTorch or JAX, by tracing.

The libraries' own chain rule overflows halfway, as in the 1/b**2 of x/exp(-400), and then gives
NaN even from a branch that is not taken. So first derivatives are ours, with an unbounded exponent.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from sapwood.formula.columns import names_of
from sapwood.formula.evaluation import apply, locate, select
from sapwood.formula.postfix import Node
from sapwood.operators import special
from sapwood.operators.derivatives import Dual
from sapwood.operators.expression import SPECIAL, Tracer

_TORCH_NAMES = {"power": "pow", "equal": "eq", "invert": "bitwise_not"}


@dataclass
class _Library:
    module: Any
    constant: Callable[[Any], Any]  # makes a tensor of a Python number or truth
    detach: Callable[[Any], Any]
    grad: Callable[..., Any]

    def __getattr__(self, name: str) -> Any:
        """The function that NumPy has under this name, or SciPy."""
        is_torch = self.module.__name__ == "torch"
        if name == "gamma":  # PyTorch has none
            return lambda a: special.gamma(_Tensor(a, self)).value
        if name in SPECIAL:
            return getattr(
                import_module("torch.special" if is_torch else "jax.scipy.special"), name
            )
        return getattr(self.module, _TORCH_NAMES.get(name, name) if is_torch else name)


class _Tensor(Tracer):
    def __init__(self, value: Any, xp: _Library) -> None:
        self.value, self.xp = value, xp

    def lift(self, value: Any) -> Any:
        is_tensor = isinstance(value, _Tensor)
        return value if is_tensor else type(self)(self.xp.constant(np.array(value).item()), self.xp)

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> _Tensor:
        return _Tensor(getattr(self.xp, name)(*(self.lift(a).value for a in arguments)), self.xp)


class _Scaled(_Tensor):
    """`mantissa * 2**exponent`, so that no product overflows. `value` is the nearest float."""

    def __init__(self, value: Any, xp: _Library, exponent: Any = None, is_slope: bool = False):
        self.xp, self.is_slope = xp, is_slope
        self.mantissa, shift = xp.frexp(value * xp.constant(1.0))
        # Zero has the lowest exponent, so that a sum keeps the digits of its other term.
        self.exponent = xp.where(
            value == 0, -(2**28), shift + (0 if exponent is None else exponent)
        )
        self.value = value if exponent is None else xp.ldexp(self.mantissa, self.exponent)

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> _Tensor:
        xp, operands = self.xp, list(map(self.lift, arguments))
        function, is_slope = getattr(xp, name), any(operand.is_slope for operand in operands)
        a, b = operands[-2:] if len(operands) > 1 else operands * 2
        if name in ("multiply", "divide"):
            value = function(a.mantissa, b.mantissa)
            exponent = a.exponent + (b.exponent if name == "multiply" else -b.exponent)
            if is_slope:  # an infinite slope, as that of asin(1), counts as 0
                value = xp.where(xp.isfinite(value), value, 0.0)
        elif name in ("add", "subtract"):
            exponent = xp.maximum(a.exponent, b.exponent)
            zeros = 0 * exponent  # PyTorch's ldexp does not broadcast its first argument
            value = function(*(xp.ldexp(x.mantissa + zeros, x.exponent - exponent) for x in (a, b)))
        elif name == "where":
            value = function(operands[0].value, a.mantissa, b.mantissa)
            exponent = function(operands[0].value, a.exponent, b.exponent)
        else:
            value, exponent = function(*(operand.value for operand in operands)), None
        return _Scaled(value, xp, exponent, is_slope)


@np.errstate(all="ignore")
def _values(nodes: Sequence[Node], variables: Sequence[str], xp: _Library, X: Any) -> Any:
    """`X` has a column for each variable."""
    columns = {name: _Tensor(X[:, k], xp) for k, name in enumerate(variables)}
    return (_Tensor(X[:, :0].sum(1), xp) + apply(nodes, columns)).value  # a constant needs rows


@np.errstate(all="ignore")
def _slopes(nodes: Sequence[Node], variables: Sequence[str], xp: _Library, X: Any) -> Any:
    """Each row's gradient. Higher derivatives come from the library's own gradient."""
    usual = xp.grad(lambda X: _values(nodes, variables, xp, X).sum())(X)
    columns = {}
    for k, name in enumerate(variables):
        seed = xp.constant([float(other == name) for other in variables])
        value = _Scaled(xp.detach(X[:, k, None]), xp)
        columns[name] = Dual(value, {0: _Scaled(seed, xp, is_slope=True)})
    slope = getattr(apply(nodes, columns), "slopes", {}).get(0)
    higher = xp.where(xp.isfinite(usual), usual - xp.detach(usual), 0.0)
    return higher if slope is None else higher + slope.value


def _used_columns(formula: Any, X: Any, to_tensor: Callable[[Any], Any]) -> Any:
    if names_of(X) is None:
        X = to_tensor(X)
        return X[:, np.array(locate(X, formula.variables, formula.columns), int)]
    columns, n_rows = select(X, formula.variables, formula.columns, formula.encodings)
    return to_tensor(np.reshape(list(columns.values()), (len(columns), n_rows)).T)


def _load(package: str, dtype: str) -> Any:
    if dtype not in ("float64", "float32"):
        raise ValueError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    try:
        return import_module(package)
    except ImportError:
        raise ImportError(f"Formula.{package}() needs {package}: pip install {package}") from None


def to_torch(formula: Any, dtype: str) -> Callable[[Any], Any]:
    torch = _load("torch", dtype)
    to_tensor = partial(torch.as_tensor, dtype=getattr(torch, dtype))

    def run(function: Callable[..., Any], X: Any) -> Any:
        def constant(value: Any) -> Any:
            kind = torch.bool if type(value) is bool else X.dtype
            return torch.tensor(value, dtype=kind, device=X.device)

        xp = _Library(torch, constant, torch.detach, torch.func.grad)
        return function(formula.nodes, formula.variables, xp, X)

    class Function(torch.autograd.Function):  # type: ignore[name-defined]
        generate_vmap_rule = True
        forward = staticmethod(lambda X: run(_values, X))
        backward = staticmethod(lambda ctx, dy: dy[:, None] * run(_slopes, *ctx.saved_tensors))
        jvp = staticmethod(lambda ctx, dX: (dX * run(_slopes, *ctx.saved_tensors)).sum(1))

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

    return lambda X: Function.apply(_used_columns(formula, X, to_tensor))


def to_jax(formula: Any, dtype: str) -> Callable[[Any], Any]:
    jax = _load("jax", dtype)

    def to_tensor(value: Any) -> Any:
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(
                "JAX would round to float32: call jax.config.update('jax_enable_x64', True) "
                "first, or accept that with Formula.jax(dtype='float32')."
            )
        return jax.numpy.asarray(value, bool if type(value) is bool else dtype)

    xp = _Library(jax.numpy, to_tensor, jax.lax.stop_gradient, jax.grad)
    function = jax.custom_jvp(lambda X: _values(formula.nodes, formula.variables, xp, X))
    function.defjvps(
        lambda dX, _, X: (dX * _slopes(formula.nodes, formula.variables, xp, X)).sum(1)
    )
    return lambda X: function(_used_columns(formula, X, to_tensor))
