"""Reading a study from a TOML file."""

import dataclasses
import itertools
import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictInt, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from sapwood.model.document import nests_deeper
from sapwood.studies.methods import Method, unknown
from sapwood.studies.problems import NO_UNKNOWN_KEYS, FormulaProblem, StudyProblem
from sapwood.studies.study import MAX_CELLS, MAX_SEEDS, Study
from sapwood.studies.table_problems import TableProblem

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 50
MAX_SWEEP = 1000

# tomllib's time and memory grow with the square of the number of a key's parts.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MAX_NESTING}}}")


@dataclass(config=NO_UNKNOWN_KEYS)
class _StudyFile:
    problems: list[Any]
    methods: list[Any]
    title: str | None = None
    runs: Annotated[StrictInt, Field(ge=1, le=MAX_SEEDS)] | None = None
    first_seed: Annotated[StrictInt, Field(ge=0)] | None = None
    seeds: list[StrictInt] | None = None
    metric: str = "mae"
    baseline: str | None = None


@dataclass(config=NO_UNKNOWN_KEYS)
class _MethodEntry:
    name: str
    estimator: str | None = None
    params: dict[str, Any] = dataclasses.field(default_factory=dict)
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = dataclasses.field(
        default_factory=dict
    )


def read_study(path: str | Path) -> Study:
    """Read a study file.

    Parameters
    ----------
    path : str or Path
        The TOML file.

    Returns
    -------
    Study
        The study, not yet run.

    Raises
    ------
    ValueError
        For a mistake in the file. The message says where it is.
    """
    path = Path(path)
    with explained(str(path)):
        file = _validated(_StudyFile, _entries(path))
        if file.seeds is not None and (file.runs, file.first_seed) != (None, None):
            raise ValueError("give either seeds, or runs and first_seed")
        first = file.first_seed or 0
        problems = []
        methods: list[Method] = []
        for number, entry in enumerate(file.problems, 1):
            with explained(_place("problem", number, entry)):
                problems.append(_problem(entry, path.parent))
        for number, entry in enumerate(file.methods, 1):
            with explained(_place("method", number, entry)):
                methods.extend(_methods(entry))
                if len(methods) > MAX_CELLS:
                    raise ValueError(f"a study may have at most {MAX_CELLS:,} methods")
        return Study(
            problems,
            methods,
            range(first, first + (file.runs or 30)) if file.seeds is None else file.seeds,
            metric=file.metric,
            baseline=file.baseline,
            title=file.title or path.stem,
        )


@contextmanager
def explained(place: str) -> Iterator[None]:
    """Put `place` in front of the message of a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def _entries(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ValueError("save the file as UTF-8, which TOML requires") from None
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a study file may have at most {MAX_CHARACTERS:,} characters")
    too_deep = ValueError(f"values are nested too deeply: the limit is {MAX_NESTING} levels")
    if _LONG_DOTTED_KEY.search(text):
        raise too_deep
    with suppress(RecursionError):
        entries = tomllib.loads(text)
        if not nests_deeper(entries, MAX_NESTING):
            return entries
    raise too_deep


def _problem(entry: Any, folder: Path) -> StudyProblem | str:
    match entry:
        case str(name):
            return name
        case {"name": str(name), **rest} if not rest:
            return name
        case {"formula": _}:
            return _validated(FormulaProblem, entry)
        case {"table": _}:
            problem = _validated(TableProblem, entry)
            return dataclasses.replace(problem, table=folder / problem.table)
    raise ValueError("give a built-in's name and nothing else, or a formula, or a table")


def _methods(entry: Any) -> Iterator[Method]:
    method = _validated(_MethodEntry, {"name": entry} if isinstance(entry, str) else entry)
    if math.prod(map(len, method.sweep.values())) > MAX_SWEEP:
        raise ValueError(f"a sweep may make at most {MAX_SWEEP} methods")
    for values in itertools.product(*method.sweep.values()):
        name = "-".join([method.name, *map(_label, values)])
        params = method.params | dict(zip(method.sweep, values, strict=True))
        yield Method(name, method.estimator or method.name, params)


def _label(value: Any) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    return ",".join(map(_label, value)) if isinstance(value, list) else str(value)


def _place(what: str, number: int, entry: Any) -> str:
    name = entry.get("name") if isinstance(entry, dict) else None
    return f"{what} {name!r}" if name else f"{what} number {number}"


def _validated[T](kind: type[T], entries: Any) -> T:
    if not isinstance(entries, dict):
        raise ValueError("must be a name or a table of keys")
    keys = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for key in entries:
        if key in _StudyFile.__dataclass_fields__ and key not in keys:  # type: ignore[attr-defined]
            raise ValueError(f"move {key!r} to the top of the file, above the first [[...]] line")
        if key not in keys:
            raise unknown("key", key, keys)
    try:
        return TypeAdapter(kind).validate_python(entries)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, first["loc"]))
        raise ValueError(f"{place}: {message}" if place else message) from None
