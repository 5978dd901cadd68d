"""One view of any fitted estimator: its formulas, its front, and the words for them."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from sapwood.formula import Formula
from sapwood.models.inputs import Input


def formulas_of(model: Any) -> list[Formula]:
    return model._formulas()


def inputs_of(model: Any) -> tuple[Input, ...]:
    """The columns that it was fitted on. A text column is one, whatever its indicators."""
    return model._schema.inputs


def has_front(model: Any) -> bool:
    return hasattr(model, "front_")


def size_of(model: Any) -> int:
    return int(
        model.front_["size"].iloc[model.choice_] if has_front(model) else model.formula_.size
    )


def members_of(model: Any) -> list[Any]:
    """A model for each row of the front. Classic GP has only itself."""
    if not has_front(model):
        return [model]
    return [copy.copy(model).choose(row) for row in range(len(model.front_))]


def equations(model: Any, target: str) -> list[tuple[str, Formula]]:
    """Each formula, after the name of what it gives."""
    formulas = formulas_of(model)
    if len(formulas) == 1:
        return [("score" if is_classifier(model) else target, formulas[0])]
    return [(f"score({label})", f) for label, f in zip(model.classes_, formulas, strict=True)]


def as_text(model: Any) -> str:
    """On one line. With a formula for each class, each follows its class."""
    formulas = formulas_of(model)
    if len(formulas) == 1:
        return str(formulas[0])
    return "; ".join(f"{label}: {f}" for label, f in zip(model.classes_, formulas, strict=True))


def how_to_read(model: Any, target: str) -> str:
    if not is_classifier(model):
        return ""
    if len(model.classes_) > 2:
        return f"{target} is the class with the highest score:"
    low, high = model.classes_
    return f"{target} is {high} where the score is above 0, and otherwise {low}:"


def remarks(model: Any) -> list[str]:
    """What a reader of the formulas must know besides."""
    definitions = dict.fromkeys(line for f in formulas_of(model) for line in f.definitions)
    return [*(f"where {line}" for line in definitions), *getattr(model, "notes_", ())]


def error_name(model: Any) -> str:
    """What `as_errors` gives."""
    loss = getattr(model, "loss", "log")
    names = {"squared": "typical error", "zero_one": "error rate"}
    names |= {name: f"mean {name} error" for name in ("absolute", "relative")}
    name = getattr(loss, "name", None) or getattr(loss, "__name__", loss)
    return names.get(name, f"{name} loss" if str(name).isidentifier() else "loss")


def as_errors(model: Any, losses: pd.Series) -> np.ndarray:
    """A squared loss becomes its root, which is in the target's own units."""
    values = losses.to_numpy(float)
    return np.sqrt(values) if getattr(model, "loss", None) == "squared" else values


def front_table(model: Any) -> list[list[str]]:
    """The header, and a row for each member, after the number that `--member` takes."""
    front = model.front_
    errors = (as_errors(model, front[name]) for name in ("train_loss", "estimated_loss"))
    rows = zip(front["size"], *errors, members_of(model), strict=True)
    return [["member", "size", "training", "expected", "formula"]] + [
        [str(number), str(size), f"{train:.4g}", f"{expected:.4g}", as_text(member)]
        for number, (size, train, expected, member) in enumerate(rows)
    ]


def constants_table(constants: pd.DataFrame) -> list[list[str]]:
    """The header and rows for `Intervals.constants()`, with the digits that tell its ends apart."""
    labels = ["class"] * ("class" in constants and constants["class"].nunique() > 1)
    labels += ["name"] * ("name" in constants)
    rows = [[*labels, "value", "low", "high", "standard error"]]
    for row in constants.to_dict("records"):
        ratio = abs(row["value"]) / max(row["high"] - row["low"], 1e-300)
        digits = int(np.clip(np.nan_to_num(np.log10(ratio + 1)) + 3, 3, 10))
        figures = {"value": max(digits, 7), "low": digits, "high": digits, "standard_error": 2}
        # Rounding first gives 8930 for 8.93e+03.
        cells = (f"{float(f'{row[key]:.{n}g}'):.{max(n, 7)}g}" for key, n in figures.items())
        rows.append([*(str(row[name]) for name in labels), *cells])
    return rows


def formulas_with_intervals(model: Any, intervals: Any) -> list[Formula]:
    """A regressor's has its uncertain weights of 1 written out."""
    return formulas_of(model) if is_classifier(model) else [intervals.formula]
