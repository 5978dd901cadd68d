"""The state of a search between epochs, and the JSON data that a saved model keeps of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.formula import Formula
from sapwood.kernels.terms.records import GENE, TREE
from sapwood.operators import Operator

# JSON's own types, formulas, and arrays of models. It shares no array with the running search.
State = dict[str, Any]

_TRAITS = ("size", "loss", "cost", "reach", "roughness", "score")


def to_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    if isinstance(value, np.ndarray):
        return {"$models": [_model_to_data(model) for model in value]}
    if isinstance(value, Formula):
        return {"$formula": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def _model_to_data(model: np.ndarray) -> str:
    """One line: the traits, and then each gene's form, span, column and constant."""
    genes = (value for gene in model["genes"][: model["length"]].tolist() for value in gene)
    return " ".join(map(str, [*(model[trait].item() for trait in _TRAITS), *genes]))


def from_data(data: Any, columns: Sequence[str], operators: Sequence[Operator]) -> Any:
    match data:
        case {"$models": lines}:
            return _models_from_data(lines)
        case {"$formula": text}:
            return Formula.parse(text, columns, operators)
        case {"$number": text}:  # format 1 has this spelling beside "$float"
            return float(text)
        case dict():
            return {key: from_data(item, columns, operators) for key, item in data.items()}
        case list():
            return [from_data(item, columns, operators) for item in data]
    return data


def _models_from_data(lines: Sequence[str]) -> np.ndarray:
    models = np.zeros(len(lines), TREE)
    for model, line in zip(models, lines, strict=True):
        numbers = np.array(line.split(), float)
        for trait, value in zip(_TRAITS, numbers, strict=False):
            model[trait] = value
        genes = numbers[len(_TRAITS) :].reshape(-1, len(GENE.descr))
        model["length"] = len(genes)
        model["genes"][: len(genes)] = list(map(tuple, genes))
    return models
