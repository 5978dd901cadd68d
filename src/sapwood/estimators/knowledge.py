"""Units and constraints go by the user's columns, and the search by indicators for any text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from sapwood.learning import Constraints, Units
from sapwood.models.inputs import Schema


def constraints_on_variables(
    constraints: Constraints | None, schema: Schema, names: Sequence[str]
) -> Constraints:
    """`names` are the user's columns. Anything that is wrong is left for `Shape.of` to report."""
    if constraints is None or not schema.has_text:
        return constraints or Constraints()
    texts = {one.name: one.variables for one in schema.inputs if one.labels}

    def variables(part: str, column: Any) -> Sequence[Any]:
        if isinstance(column, Integral):
            if not 0 <= int(column) < len(names):
                raise ValueError(f"constraints: {part} has {column}, which is not a column.")
            column = names[int(column)]
        found = texts.get(column, [column])
        if len(found) > 1 and part != "excluded":
            raise ValueError(f"constraints: {column!r} is text, so {part} needs one of {found}.")
        return found

    changes: dict[str, Any] = {}
    for part in ("required", "excluded", "rising", "falling"):
        given = getattr(constraints, part)
        columns = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        changes[part] = [name for column in columns for name in variables(part, column)]
    return replace(constraints, **changes)


def units_of_variables(units: Units, schema: Schema, names: Sequence[str]) -> Units:
    """An indicator is a pure number, so text needs no unit."""
    if not schema.has_text:
        return units
    given = units.columns
    if not isinstance(given, Mapping):
        if isinstance(given, str) or len(given) != len(names):
            raise ValueError(f"units: give one for each of the {len(names)} columns.")
        given = dict(zip(names, given, strict=True))
    texts = {one.name: one.variables for one in schema.inputs if one.labels}
    pure = {name: "" for variables in texts.values() for name in variables}
    return replace(units, columns=pure | {n: unit for n, unit in given.items() if n not in texts})
