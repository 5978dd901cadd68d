"""The command and the Python that repeat a run of `sapwood fit`."""

import os
import shlex
import subprocess
from typing import Any

import click
from click.core import ParameterSource

from sapwood.assessment.recipes import call, keywords, python_for
from sapwood.assessment.rows import Rows
from sapwood.learners.base import predicts_classes

# What `fit` and `assess` call the column of each role.
KEYWORDS = {
    "weight": "sample_weight",
    "exposure": "exposure",
    "sigma": "sigma",
    "group": "groups",
    "time": "time",
}


def python(model: Any, rows: Rows, file: str, reading: dict[str, Any], seed: int) -> str:
    """`reading` holds the keywords of `load_dataset`."""
    names, y = "allow_for_replicates, assess, replicates", "data.y"
    after = ["allow_for_replicates(model, replicates(X))"]
    if hasattr(model, "formula") or "by" in reading.get("roles", ()):
        names, after = "assess", []
    if predicts_classes(model):
        names, y, after = "as_labels, assess", "as_labels(data.y)", []
    imports = [
        f"from sapwood.assessment import {names}",
        f"from sapwood.tables import {'ReadOptions, ' * ('options' in reading)}load_dataset",
    ]
    roles = {KEYWORDS[role]: role for role in reading.get("roles", ()) if role in KEYWORDS}
    lines = [
        f"data = {call('load_dataset', file, rows.y.name, **reading)}",
        f"X, y = data.X, {y}",
        *(f"{name} = data.roles[{role!r}]" for name, role in roles.items()),
    ]
    scoring = f"assessment = assess(model, X, y, seed={seed}{keywords(roles)})"
    return "\n".join(
        [python_for(model, imports, lines, list(rows.keywords(model))), *after, scoring]
    )


def command(context: click.Context) -> str:
    """What was typed, less `--resume`."""
    words = ["sapwood", "fit", context.params["file"]]
    for option in context.command.params[1:]:
        name, value = str(option.name), context.params[str(option.name)]
        if name == "resume" or context.get_parameter_source(name) is ParameterSource.DEFAULT:
            continue
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        else:
            for each in value if option.multiple else [value]:
                words += [option.opts[0], str(each)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
