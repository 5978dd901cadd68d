"""A formula as a differentiable function in PyTorch or JAX, by tracing."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from sapwood.formula.evaluation import apply, by_position
from sapwood.formula.postfix import Node
from sapwood.operators.tracing import Tracer

_TORCH_NAMES = {"power": "pow", "equal": "eq", "invert": "bitwise_not"}

# Where one of these has no finite value or slope, the whole gradient would be NaN, even from a
# branch that is not taken. Each says where its value is finite but its slope is not.
_MAY_BREAK: dict[str, Callable[..., Any]] = {
    "sqrt": lambda a: a == 0,
    "power": lambda a, b: (a == 0) & (b < 1),
    "arcsin": lambda a: abs(a) == 1,
    "arccos": lambda a: abs(a) == 1,
}
_SMOOTH = ("multiply", "divide", "square", "exp", "expm1", "log", "log1p", "sin", "cos", "tan")
_MAY_BREAK.update(dict.fromkeys(_SMOOTH, lambda *operands: False))


class _Library(NamedTuple):
    module: Any
    names: Mapping[str, str]  # where they differ from NumPy's
    constant: Callable[[Any], Any]  # makes a tensor of a Python number or truth
    detach: Callable[[Any], Any]


class _Tensor(Tracer):
    def __init__(self, value: Any, library: _Library) -> None:
        self.value, self._library = value, library

    def lift(self, value: Any) -> Any:
        is_tensor = isinstance(value, _Tensor)
        return value.value if is_tensor else self._library.constant(np.asarray(value).item())

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> "_Tensor":
        module, names, _, detach = self._library
        function, operands = getattr(module, names.get(name, name)), list(map(self.lift, arguments))
        if name not in _MAY_BREAK:
            return _Tensor(function(*operands), self._library)
        value = function(*map(detach, operands))
        is_broken = ~module.isfinite(value) | _MAY_BREAK[name](*operands)
        smooth = function(*(module.where(is_broken, 0.5, operand) for operand in operands))
        return _Tensor(module.where(is_broken, value, smooth), self._library)


def _evaluate(
    nodes: Sequence[Node], columns: Sequence[str] | None, X: Any, library: _Library
) -> Any:
    names = list(dict.fromkeys(node for node in nodes if isinstance(node, str)))
    variables = {k: _Tensor(v, library) for k, v in by_position(X, names, columns).items()}
    zeros = _Tensor(X[:, :0].sum(1), library)  # gives a constant its rows, and a gradient
    with np.errstate(all="ignore"):
        return (zeros + apply(nodes, variables)).value


def _load(package: str, dtype: str) -> Any:
    if dtype not in ("float64", "float32"):
        raise ValueError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    try:
        return import_module(package)
    except ImportError:
        raise ImportError(f"Formula.{package}() needs {package}: pip install {package}") from None


def to_torch(
    nodes: Sequence[Node], columns: Sequence[str] | None, dtype: str
) -> Callable[[Any], Any]:
    torch = _load("torch", dtype)

    def function(X: Any) -> Any:
        X = torch.as_tensor(X, dtype=getattr(torch, dtype))

        def constant(value: Any) -> Any:
            return X.new_tensor(value, dtype=torch.bool if type(value) is bool else X.dtype)

        return _evaluate(nodes, columns, X, _Library(torch, _TORCH_NAMES, constant, torch.detach))

    return function


def to_jax(
    nodes: Sequence[Node], columns: Sequence[str] | None, dtype: str
) -> Callable[[Any], Any]:
    jax = _load("jax", dtype)

    def constant(value: Any) -> Any:
        return jax.numpy.asarray(value, bool if type(value) is bool else dtype)

    def function(X: Any) -> Any:
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(
                "JAX would round to float32: call jax.config.update('jax_enable_x64', True) "
                "first, or accept that with Formula.jax(dtype='float32')."
            )
        library = _Library(jax.numpy, {}, constant, jax.lax.stop_gradient)
        return _evaluate(nodes, columns, jax.numpy.asarray(X, dtype), library)

    return function
