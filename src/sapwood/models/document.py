"""The JSON of a model file: its layout, its limits, and checks of its shape."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Any, get_args

from sapwood.models.atomic import replacing

FORMAT, VERSION = "sapwood-model", 1
MOST_BYTES = 64_000_000
DEEPEST = 64


class ModelFileError(ValueError):
    """A model file cannot be written or used. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        line = " ".join(message.split())
        super().__init__(line if len(line) < 600 else f"{line[:600]}...")


def write_document(path: str | PathLike[str], fields: dict[str, Any]) -> None:
    document = _strict({"format": FORMAT, "version": VERSION} | fields)
    content = (_lay_out(document, 0) + "\n").encode("utf-8", "backslashreplace")
    _check_size(path, len(content))
    with replacing(path) as file:
        file.write(content)


def read_document(path: str | PathLike[str]) -> dict[str, Any]:
    with Path(path).expanduser().open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    _check_size(path, len(content))
    try:
        document = json.loads(content, object_hook=_restore_float)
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
    return document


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


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return (
        {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def _restore_float(fields: dict[str, Any]) -> Any:
    is_float = len(fields) == 1 and fields.get("$float") in ("nan", "inf", "-inf")
    return float(fields["$float"]) if is_float else fields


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
