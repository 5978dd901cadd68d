"""From the options of `sapwood fit` to an estimator."""

from collections.abc import Sequence
from typing import Any

from sapwood.estimators import METHODS, GeneticClassifier, GeneticRegressor, SymbolicRegressor
from sapwood.learning import Constraints, Units
from sapwood.tables import Dataset
from sapwood.tables.names import find_name

_FOR_EVERY_METHOD = ("method", "seed", "jobs", "operators", "loss")
_PASSED_ON = ("operators", "loss", "effort", "time_limit", "max_size", "start", "template")
_COLUMN_CONSTRAINTS = {"require": "required", "rising": "rising", "falling": "falling"}


def build_model(data: Dataset, options: dict[str, Any]) -> Any:
    """`options` holds only those that were given."""
    is_text = data.y.dtype.kind != "f"
    has_classes = is_text or data.y.nunique() == 2
    symbolic_only = [name for name in options if name not in _FOR_EVERY_METHOD]
    method = options.get("method") or (
        "bs" if is_text or (has_classes and not symbolic_only) else "symbolic"
    )
    settings = {name: options[name] for name in _PASSED_ON if name in options}
    settings |= {"verbose": True, "n_jobs": options["jobs"], "random_state": options["seed"]}
    if is_text and (method == "symbolic" or data.y.nunique() != 2):
        labels = ", ".join(map(repr, data.y.unique()[:4])) + ", ..." * (data.y.nunique() > 4)
        raise ValueError(
            f"The target {data.y.name!r} holds text ({labels}). Text needs exactly two classes, "
            "and a method other than symbolic."
        )
    if method == "symbolic":
        units, constraints = _units(data, options), _constraints(data, options)
        return SymbolicRegressor(**settings, units=units, constraints=constraints)
    if symbolic_only:
        raise ValueError(f"--{symbolic_only[0].replace('_', '-')} is only for --method symbolic.")
    return (GeneticClassifier if has_classes else GeneticRegressor)(**METHODS[method], **settings)


def _pairs(option: str, values: Sequence[str], sign: str, example: str) -> list[tuple[str, str]]:
    if malformed := [value for value in values if sign not in value]:
        raise ValueError(f"{option} takes the form {example}, not {malformed[0]!r}.")
    parts = (value.rpartition(sign) for value in values)
    return [(first.strip(), second.strip()) for first, _, second in parts]


def _units(data: Dataset, options: dict[str, Any]) -> Units | None:
    if "unit" not in options and "constants_carry_units" not in options:
        return None
    target, units = str(data.y.name), dict.fromkeys(data.indicators, "")
    for name, unit in _pairs("--unit", options.get("unit", ()), "=", "speed=m/s"):
        units[find_name(name, [*data.X.columns, target], "column in use", "--unit")] = unit
    if target not in units:
        raise ValueError(f"--unit: give the target's too, as in --unit {target}=m.")
    target_unit = units.pop(target)
    return Units(units, target_unit, "constants_carry_units" in options)


def _constraints(data: Dataset, options: dict[str, Any]) -> Constraints:
    nestings: dict[str, list[str]] = {}
    for outer, inner in _pairs("--forbid", options.get("forbid", ()), ":", "exp:exp"):
        nestings.setdefault(outer, []).append(inner)
    columns = {
        part: [
            find_name(name, list(data.X), "column in use", f"--{option}")
            for name in options.get(option, ())
        ]
        for option, part in _COLUMN_CONSTRAINTS.items()
    }
    return Constraints(**columns, forbidden_nestings=nestings)
