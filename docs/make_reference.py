"""Writes reference.md from the signatures, docstrings and options. A test keeps it current."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import click

from sapwood.cli import main

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

Every command and public name. `python docs/make_reference.py` writes this page from the source.

| Part | Explained in |
|---|---|
| [Commands](#commands) | [`sapwood fit`](fit.md), [saving](keeping.md), [studies](studies.md) |
| [`sapwood`](#sapwood) | [Regression](regressor.md), [classes and features](classification.md), \
[prior knowledge](laws.md), [formulas](formulas.md), [classic GP](classic-gp.md) |
| [`sapwood.tables`](#sapwoodtables) | [Reading tables](tables.md) |
| [`sapwood.assessment`](#sapwoodassessment), [`sapwood.report`](#sapwoodreport) | \
[The score and the report](fit.md#the-score) |
| [`sapwood.studies`](#sapwoodstudies) | [Studies](studies.md#from-python) |

## Environment variables

| Variable | Effect |
|---|---|
| `NUMBA_CACHE_DIR` | Where compiled kernels are kept, in place of the user's cache folder |
| `NUMBA_NUM_THREADS` | The most threads that one fit uses |
| `SAPWOOD_DATA`, `SAPWOOD_UCI_URL` | The folder and the mirror for [the UCI tables]\
(studies.md#built-in-problems) |

## Commands

`python -m sapwood` is the same as `sapwood`. It takes `--version`, and each command `--help`."""
MODULES = ["sapwood", "sapwood.tables", "sapwood.assessment", "sapwood.report", "sapwood.studies"]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) if rows else ""


def summary(thing):
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def describe_command(name, command):
    context = click.Context(command)
    records = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
    rows = [[f"`{option}`", text.replace("*", r"\*")] for option, text in filter(None, records)]
    usage = " ".join(["sapwood", name, *command.collect_usage_pieces(context)])
    return [f"### `{usage}`", inspect.cleandoc(command.help), table(["Option", "Effect"], rows)]


def signature(name, function):
    if isinstance(function, property):
        return f"`{name}`"
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def section(thing, title):
    """A section of a NumPy-style docstring, as a table."""
    found = re.search(rf"^{title}\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(thing) or "", re.M | re.S)
    entries = re.findall(r"^(\w[\w, ]*?)(?: : (.*))?$((?:\n .*)*)", found[1] if found else "", re.M)
    return table([title, "Type", "Meaning"], [[f"`{name}`", *rest] for name, *rest in entries])


def methods(kind, documented_only):
    rows = []
    for name, member in inspect.getmembers(kind):
        function = getattr(member, "fget", member)
        is_ours = inspect.isfunction(function) or inspect.ismethod(function)
        is_ours = is_ours and function.__module__.startswith("sapwood")
        if is_ours and not name.startswith("_") and (summary(member) or not documented_only):
            rows.append([signature(name, member), summary(member)])
    return table(["Member", "Meaning"], rows)


def describe_module(module):
    parts, constants = [f"## `{module.__name__}`"], []
    for name in module.__all__:
        thing = getattr(module, name)
        if not callable(thing):
            constants.append(f"`{name}`")
            continue
        parts += [f"### `{name}`", signature(name, thing), summary(thing)]
        parts += [section(thing, "Parameters"), section(thing, "Attributes")]
        if inspect.isclass(thing):
            parts.append(methods(thing, documented_only=module.__name__ != "sapwood"))
    if constants:
        parts.insert(1, f"Dictionaries, by name: {', '.join(constants)}.")
    return parts


def reference():
    parts = [INTRODUCTION]
    for name, command in main.commands.items():
        parts += describe_command(name, command)
    for name in MODULES:
        parts += describe_module(import_module(name))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
