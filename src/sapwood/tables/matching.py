"""Finding a model's inputs among the columns of a new file."""

from sapwood.models.model import Model
from sapwood.tables.names import counted, hint, listed, match_name
from sapwood.tables.options import TableError
from sapwood.tables.parts import Parts


def find_inputs(model: Model, parts: Parts, notes: list[str]) -> dict[str, int]:
    """The place in the file of each input that the formulas use."""
    wanted = [one.name for one in model.inputs_in_use]
    names = [one.name for one in model.schema.inputs]
    is_nameless = names == [f"x{at}" for at in range(len(names))] or model.schema.headerless_width
    if parts.first.names and not (is_nameless and wanted and parts.places.keys().isdisjoint(names)):
        return _by_name(wanted, {*names, model.schema.target}, parts)
    if wanted and not is_nameless:
        raise TableError(
            f"{parts.path} has no header, so {listed(wanted)} cannot be found. "
            "Add one, or use --header if the first row holds names."
        )
    places = _by_position(model, parts, notes) if wanted else {}
    return {name: places[name] for name in wanted}


def _by_name(wanted: list[str], known: set[str | None], parts: Parts) -> dict[str, int]:
    # A column that has one of the model's names exactly is never a loose match for another.
    others = [name for name in parts.places if name not in known]
    found = {
        name: name if name in parts.places else match_name(name, others, "The model's column")
        for name in wanted
    }
    if absent := [name for name in wanted if found[name] is None]:
        advice = hint(
            absent[0], others or list(parts.places), "other column" if others else "column"
        )
        raise TableError(f"The formula needs {listed(absent)}, which {parts.path} lacks. {advice}")
    matches = list(found.values())
    for name, match in found.items():
        if matches.count(match) > 1 or parts.header.count(str(match)) > 1:
            raise TableError(f"It is unclear which column of {parts.path} is {name!r}. Rename one.")
    return {name: parts.places[str(match)] for name, match in found.items()}


def _by_position(model: Model, parts: Parts, notes: list[str]) -> dict[str, int]:
    """The file has the training file's columns, or all but the target, or only the inputs."""
    schema, filled = model.schema, list(parts.places.values())
    inputs = [one.name for one in schema.inputs]
    every = [f"x{at}" for at in range(schema.headerless_width or 0)] or inputs
    layouts = {
        "as in training": every,
        "as in training, without the target": [name for name in every if name != schema.target],
        "as the model's inputs": inputs,
    }
    # An empty column among the others is either padding or a column of gaps.
    span = list(range(filled[0], filled[-1] + 1)) if filled else []
    for description, layout in layouts.items():
        for places in (filled, span):
            if len(places) == len(layout) and set(inputs) <= set(layout):
                notes.append(f"Took the {counted(len(places), 'column')} in order, {description}.")
                return dict(zip(layout, places, strict=True))
    widths = " or ".join(dict.fromkeys(str(len(layout)) for layout in layouts.values()))
    raise TableError(
        f"The model was fitted on columns with no names, so it needs {widths} columns in the same "
        f"order. {parts.path} has {len(filled)}."
    )
