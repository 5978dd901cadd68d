"""What lets a stopped search go on as if unbroken: `Result.progress`.

It holds the kernels' own records, so only the code that wrote it reads it. Any other release
starts a new search from the front.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood._util.files import source_digest
from sapwood.data.splitting import Partition
from sapwood.formula import Formula
from sapwood.kernels.terms.records import NODE, TREE
from sapwood.model.checkpoint import digest_of
from sapwood.model.document import Tag, decode, encode
from sapwood.model.model import parse
from sapwood.search.islands import State
from sapwood.search.options import Options

_TRAITS = ("size", "loss", "cost", "shape_cost", "score")


def _release() -> str:
    return source_digest("search", "kernels", "priors", "losses")


def to_progress(state: State, options: Options) -> dict[str, Any]:
    return {"release": _release()} | encode(state, _tags(options))


def from_progress(progress: dict[str, Any], options: Options) -> State | None:
    """None if another release wrote it."""
    return decode(progress, _tags(options)) if progress.get("release") == _release() else None


def _tags(options: Options) -> dict[str, Tag]:
    given = [options.start, *options.templates, *(f for m in options.seeds for f in m.formulas)]
    own = [*options.operators, *(op for f in given if f for op in f.custom_operators)]
    return {
        "models": Tag(np.ndarray, lambda models: list(map(_line, models)), _models),
        "formula": Tag(Formula, str, lambda text: parse(text, options.constraints.names, own)),
    }


def _line(model: np.ndarray) -> str:
    """The traits, and then each node's fields."""
    nodes = (value for node in model["nodes"][: model["length"]].tolist() for value in node)
    return " ".join(map(str, [*(model[trait].item() for trait in _TRAITS), *nodes]))


def _models(lines: Sequence[str]) -> np.ndarray:
    models = np.zeros(len(lines), TREE)
    for model, line in zip(models, lines, strict=True):
        numbers = np.array(line.split(), float)
        for trait, value in zip(_TRAITS, numbers, strict=False):
            model[trait] = value
        nodes = numbers[len(_TRAITS) :].reshape(-1, len(NODE.descr))
        model["length"] = len(nodes)
        model["nodes"][: len(nodes)] = list(map(tuple, nodes))
    return models


def fingerprint(partition: Partition, options: Options) -> str:
    """Of the rows and limits that models were found on, and of what they were scored by."""
    rules, units = options.constraints, options.dimensions
    aim = [
        [options.max_size, options.loss.key, partition.train.cases],
        [rules.required, rules.excluded, repr(rules.shape), sorted(rules.forbidden)],
        [operator.fingerprint or operator.name for operator in options.operators],
        list(map(str, [options.start, *options.templates])),
        units and [vector.tolist() for vector in (units.target, *units.columns.values())],
    ]
    return digest_of(aim, partition[:2])
