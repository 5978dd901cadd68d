"""Notebooks show a fitted model as its formulas."""

from collections.abc import Callable
from typing import Any

from sapwood.formula import Formula


class ShownAsFormulas:
    """Goes before scikit-learn's classes among the bases."""

    _formulas: Callable[[], list[Formula]]

    @property
    def _repr_html_(self) -> Any:
        if self.__sklearn_is_fitted__():  # type: ignore[attr-defined]
            raise AttributeError("_repr_html_")  # a notebook would prefer the diagram to the maths
        return super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():  # type: ignore[attr-defined]
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {
            "text/plain": "\n".join([repr(self), *map(str, self._formulas())]),
            "text/latex": "\n\n".join(formula._repr_latex_() for formula in self._formulas()),
        }
