"""The JSON of a model file: its layout, its limits, its tags, and its earlier formats."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from sapwood._util.files import replacing

FORMAT, VERSION = "sapwood-model", 2
MOST_BYTES = 64_000_000
DEEPEST = 64


class ModelFileError(ValueError):
    """A model file cannot be written or used. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        line = " ".join(message.split())
        super().__init__(line if len(line) < 600 else f"{line[:600]}...")


def write_document(path: str | PathLike[str], fields: dict[str, Any]) -> None:
    document = {"format": FORMAT, "version": VERSION, "written_by": version("sapwood")} | fields
    content = (_lay_out(document, 0) + "\n").encode("utf-8", "backslashreplace")
    _check_size(path, len(content))
    with replacing(path) as file:
        file.write(content)


def read_document(path: str | PathLike[str]) -> dict[str, Any]:
    with Path(path).expanduser().open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    _check_size(path, len(content))
    try:
        document = json.loads(content)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        if FORMAT.encode() in content[:100]:
            raise ModelFileError(f"{path} is damaged: {error}.") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a Sapwood model file.")
    with blaming(path):
        check(document, {"version": int})
        if document["version"] < 1:
            raise ValueError("version should be at least 1")
    if document["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format {document['version']}, and this Sapwood reads up to {VERSION}. "
            "Upgrade Sapwood."
        )
    if nests_deeper(document, DEEPEST):
        raise _too_deep(path)
    with blaming(path):
        return upgrade(document)


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    """A document of any released format, in the present one."""
    if document["version"] == VERSION:
        return document
    task, link = {
        "GeneticClassifier": ("classification", "sign"),
        "GeneticRegressor": ("regression", "identity"),
        "SymbolicClassifier": ("classification", "logit"),
        "SymbolicFeatures": ("features", "identity"),
        "SymbolicRegressor": ("regression", "identity"),
    }[document["estimator"]]

    def tagged(value: Any) -> Any:
        """Format 1 had tags without a dollar sign, among the parameters."""
        if not isinstance(value, dict) or "$float" in value:
            return list(map(tagged, value)) if isinstance(value, list) else value
        ((kind, content),) = value.items()
        if kind in ("Loss", "Operator"):
            return {f"${kind}": content}
        return {f"${kind}": each_tagged(content) if isinstance(content, dict) else tagged(content)}

    def each_tagged(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: tagged(value) for name, value in fields.items()}

    unknown = dict.fromkeys(["train_loss", "estimated_loss"], {"$float": "nan"})  # noqa: RUF024
    plain: dict[str, Any] = unknown | {
        "undefined_where": [],
        "origin": "search",
        "template": None,
        "constants": {},
        "description": "",
    }
    loss = document["parameters"].get("loss", "log" if link == "logit" else "squared")
    return document | {
        "version": VERSION,
        "task": task,
        "link": link,
        "loss": loss["Loss"] if isinstance(loss, dict) else loss,
        "parameters": each_tagged(document["parameters"]),
        "front": [plain | row for row in document["front"] or [{"formulas": document["formulas"]}]],
        "choice": document["choice"] or 0,
        "templates": [plain | {"origin": "template"} | t for t in document.get("templates", ())],
        "notes": document["notes"] or [],
        "best_generation": document.get("best_generation"),
        "output": document.get("output"),
        "alternatives": [],
        "noise": None,
        "noise_in_words": "",
        "moments": None,
        "details": {},
        "groups": None,
        "progress": document["progress"] and {"release": None},
    }


class Tag(NamedTuple):
    """How a type that JSON lacks is kept, as `{"$name": content}`."""

    kind: type
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


def encode(value: Any, tags: Mapping[str, Tag] = {}) -> Any:
    """JSON data. A TypeError means that the value is no data, as a function is not."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        is_special = isinstance(value, float) and not math.isfinite(value)
        return {"$float": str(value)} if is_special else value
    for name, tag in tags.items():
        if isinstance(value, tag.kind):
            return {f"${name}": encode(tag.dump(value), tags)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(item, tags) for key, item in value.items()}
        return {"$dict": encode(list(map(list, value.items())), tags)}
    if not isinstance(value, list | tuple | range | Set | np.ndarray | pd.Index | pd.Series):
        raise TypeError(f"{type(value).__name__} is not data")
    items = [encode(v, tags) for v in (sorted(value, key=str) if isinstance(value, Set) else value)]
    return {"$tuple": items} if isinstance(value, tuple) else items


def decode(data: Any, tags: Mapping[str, Tag] = {}) -> Any:
    """The way back from `encode`."""
    if not isinstance(data, dict):
        return [decode(item, tags) for item in data] if isinstance(data, list) else data
    fields = {key: decode(item, tags) for key, item in data.items()}
    if len(fields) != 1 or not (key := next(iter(fields))).startswith("$"):
        return fields
    plain: dict[str, Any] = {"$float": float, "$dict": dict, "$tuple": tuple}
    return (plain.get(key) or tags[key[1:]].load)(fields[key])


def nests_deeper(document: dict[str, Any], n_levels: int) -> bool:
    level: list[Any] = [document]
    for _ in range(n_levels):
        parts = (item.values() if type(item) is dict else item for item in level)
        level = [part for group in parts for part in group if type(part) in (dict, list)]
    return bool(level)


@contextmanager
def blaming(path: str | PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file's values as damage to the file."""
    try:
        yield
    except ModelFileError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = f"{error} is unknown or missing" if isinstance(error, KeyError) else str(error)
        raise ModelFileError(f"{path} is damaged: {cause.removesuffix('.')}.") from error


def check(value: Any, shape: Any, where: str = "") -> None:
    """A shape is a type such as `list[str] | None`, a dict of shapes, or a list of one shape."""
    if isinstance(shape, dict):
        check(value, dict, where)
        for name, part in shape.items():
            place = f"{where}.{name}".lstrip(".")
            if name not in value:
                raise ValueError(f"{place} is missing")
            check(value[name], part, place)
    elif isinstance(shape, list):
        check(value, list, where)
        for at, item in enumerate(value):
            check(item, shape[0], f"{where}[{at}]")
    elif not _is_of(value, shape):
        raise ValueError(f"{where} should be {shape.__name__ if type(shape) is type else shape}")


def _is_of(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_is_of(value, option) for option in get_args(kind))
    if isinstance(kind, GenericAlias):
        return isinstance(value, list) and all(_is_of(v, *get_args(kind)) for v in value)
    # Other JSON tools write 2.0 as 2.
    return type(value) is kind or (kind is float and type(value) is int)


def _check_size(path: str | PathLike[str], n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ModelFileError(f"{path}: a model file may have at most {MOST_BYTES // 10**6} MB.")


def _too_deep(path: str | PathLike[str]) -> ModelFileError:
    return ModelFileError(f"{path}: a model file may nest at most {DEEPEST} levels deep.")


def _lay_out(value: Any, depth: int) -> str:
    """A line for each field, and for each of its items."""
    if depth == 2 or not (value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        lines = [f"{json.dumps(str(key))}: {_lay_out(v, depth + 1)}" for key, v in value.items()]
    else:
        lines = [_lay_out(item, depth + 1) for item in value]
    start, end = "{}" if isinstance(value, dict) else "[]"
    indent = "\n" + "  " * depth
    return start + ",".join(f"{indent}  {line}" for line in lines) + indent + end
