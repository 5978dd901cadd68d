"""What the options of `sapwood fit` say is known: units, constraints, and a formula's constants."""

import csv
import math
import re
from collections.abc import Iterable
from typing import Any

from sapwood.cli.options import pairs
from sapwood.data.columns import ORIGIN
from sapwood.data.labels import error_bars
from sapwood.formula import Formula
from sapwood.priors.constraints import Constraints
from sapwood.priors.units import Units
from sapwood.tables import Dataset
from sapwood.tables.names import find_name, match_name

OF_COLUMNS = {"require": "required"} | {
    name: name for name in ("rising", "falling", "convex", "concave", "levels_off")
}
_NAME = re.compile(r"`([^`]+)`|\b([^\W\d]\w*)\b(?! *\()")

Bounds = tuple[float | None, float | None]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def number(option: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise ValueError(f"{option}: {text!r} is not a number.")
    return value


def assignments(option: str, values: Iterable[str], example: str) -> list[tuple[str, str]]:
    """Each value may be a list, as in a=1,b=2."""
    parts = [part for row in csv.reader(values, skipinitialspace=True) for part in row]
    return pairs(option, parts, "=", example)


def column_in_use(data: Dataset, name: str, option: str, *others: str) -> str:
    return find_name(name, [*data.X.columns, *others], "column in use", option)


def check_names(data: Dataset, options: dict[str, Any]) -> None:
    """A column that was left out must not pass for a constant."""
    texts = [options.get("formula", ""), *options.get("template", ())]
    for name in ("".join(match) for text in texts for match in _NAME.findall(text)):
        if name in data.unused:
            raise ValueError(
                f"The formula names {name!r}, a column that is not in use. Put it in --features, "
                "or in --ignore if you mean a constant."
            )


def check_error_bars(data: Dataset, formula: str) -> None:
    """Nor must error bars take the place of a constant, such as the `sigma` of a peak."""
    spread, asked = float(data.y.std()), data.X.attrs.get(ORIGIN, {}).get("asked", ())
    named = {*Formula.parse(formula).variables} - {*asked}
    for name in sorted(error_bars(data.X, str(data.y.name), spread) & named):
        raise ValueError(
            f"The formula names {name!r}, a column that seems to hold error bars. If you mean a "
            f"constant, add --sigma {name} to use the bars, or --ignore {name}. If you mean the "
            "column, list the formula's columns in --features."
        )


def constants(data: Dataset, options: dict[str, Any]) -> dict[str, Any]:
    """The parameters of a `FormulaRegressor`."""
    limits, of_constants = _bounds(data, options)
    if limits:
        raise ValueError("With --formula, --bounds is for its constants, as in --bounds k=0:10.")
    guesses = assignments("--guess", options.get("guess", ()), "k=0.5")
    shared = [name.strip() for names in options.get("shared", ()) for name in names.split(",")]
    return {
        "bounds": of_constants or None,
        "guess": {name: number("--guess", text) for name, text in guesses} or None,
        "shared": tuple(shared),
    }


def units(data: Dataset, options: dict[str, Any]) -> Units | None:
    if "unit" not in options and "constants_carry_units" not in options:
        return None
    target, given = str(data.y.name), pairs("--unit", options.get("unit", ()), "=", "speed=m/s")
    found = {column_in_use(data, name, "--unit", target): unit for name, unit in given}
    if target not in found:
        raise ValueError(f"--unit: give the target's too, as in --unit {target}=m.")
    target_unit = found.pop(target)
    return Units(found, target_unit, "constants_carry_units" in options)


def constraints(data: Dataset, options: dict[str, Any]) -> Constraints | None:
    found: dict[str, Any] = {
        part: [column_in_use(data, name, flag(option)) for name in options.get(option, ())]
        for option, part in OF_COLUMNS.items()
    }
    for outer, inner in pairs("--forbid", options.get("forbid", ()), ":", "exp:exp"):
        found.setdefault("forbidden_nestings", {}).setdefault(outer, []).append(inner)
    found["through"] = [_point(data, text) for text in options.get("through", ())]
    found["bounds"], of_constants = _bounds(data, options)
    if of_constants:
        raise ValueError(
            f"--bounds: {min(of_constants)!r} is not the target, and only the constants of "
            "--formula take bounds."
        )
    found = {name: value for name, value in found.items() if value}
    return Constraints(**found) if found else None


def _bounds(data: Dataset, options: dict[str, Any]) -> tuple[Bounds | None, dict[str, Bounds]]:
    """Those of the prediction, and those of constants."""
    found: dict[str, Any] = {}
    for text in options.get("bounds", ()):
        name, _, ends = (part.strip() for part in text.rpartition("="))
        if "formula" not in options and match_name(name, [str(data.y.name)], "--bounds"):
            name = ""
        (both,) = pairs("--bounds", [ends], ":", "0:100, or 0: for no upper bound")
        found[name] = tuple(number("--bounds", end) if end else None for end in both)
    return found.pop("", None), found


def _point(data: Dataset, text: str) -> tuple[dict[str, float], float]:
    target = str(data.y.name)
    example = f"{data.X.columns[0]}=0,{target}=0"
    cells = {
        column_in_use(data, name, "--through", target): number("--through", value)
        for name, value in assignments("--through", [text], example)
    }
    if target not in cells or len(cells) < 2:
        raise ValueError(f"--through takes columns and the target, as in {example}.")
    value = cells.pop(target)
    return cells, value
