"""How often each column and each form comes back, over formulas found on resamples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from sapwood.data import Data
from sapwood.formula import Formula
from sapwood.formula.algebra import Base, Call, Simplifier, Sum
from sapwood.formula.numbers import as_exact
from sapwood.formula.writing import Writer
from sapwood.search.options import Options
from sapwood.search.run import search

_RESAMPLED_SHARE = 0.75
_ANY = 7.654321  # takes the place of every fitted number while a form is written


class Stability(NamedTuple):
    """What comes back in searches on resamples of the rows.

    Attributes
    ----------
    columns : Series
        The share of formulas that use each column.
    forms : DataFrame
        Each `form`, with `?` for its constants, its `share` and an `example`.
    """

    columns: pd.Series
    forms: pd.DataFrame


def stability(
    data: Data, options: Options, count: int, rng: np.random.Generator, task: Any = None
) -> Stability:
    n_rows, alone = max(2, round(_RESAMPLED_SHARE * len(data.y))), replace(options, n_jobs=None)
    tasks = (
        joblib.delayed(search)(
            data.take(own.permutation(len(data.y))[:n_rows]), alone, own, task=task
        )
        for own in rng.spawn(count)
    )
    formulas = [result.chosen.formula for result in joblib.Parallel(options.n_jobs)(tasks)]
    return summarise(formulas, data.names)


def summarise(formulas: Sequence[Formula], names: Sequence[str]) -> Stability:
    shares = {name: sum(name in f.variables for f in formulas) / len(formulas) for name in names}
    forms = [form_of(formula) for formula in formulas]
    rows = [
        {"form": form, "share": count / len(forms), "example": formulas[forms.index(form)]}
        for form, count in Counter(forms).most_common()
    ]
    columns = pd.Series(shares, name="share").sort_values(ascending=False, kind="stable")
    return Stability(columns, pd.DataFrame(rows))


def form_of(formula: Formula) -> str:
    """The same for formulas that differ only in their constants, or in the order of their terms."""
    nodes = Writer(formula.columns or ())(_blanked(Simplifier()(formula.nodes)))
    blanks = (_ANY if isinstance(n, float) and n and not as_exact(n) else n for n in nodes)
    return str(Formula(tuple(blanks))).replace(repr(_ANY), "?")


def _blanked(expression: Sum, is_factor: bool = False) -> Sum:
    """In a factor, the first weight is 1, since the term around it can carry that."""
    products = [
        tuple(
            sorted(((_blanked_base(b), e if as_exact(e) else _ANY) for b, e in product), key=repr)
        )
        for product, _ in expression.terms
    ]
    products.sort(key=repr)
    terms = tuple((p, 1.0 if is_factor and i == 0 else _ANY) for i, p in enumerate(products))
    return Sum(terms, _ANY if expression.constant or not terms else 0.0)


def _blanked_base(base: Base) -> Base:
    if isinstance(base, Call):
        is_factor = base.operator.name in ("log", "abs")
        return Call(base.operator, tuple(_blanked(a, is_factor) for a in base.arguments))
    return base if isinstance(base, str) else _blanked(base, is_factor=True)
