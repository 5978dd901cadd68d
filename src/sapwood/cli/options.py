"""The options that commands share: how to read a table, and which formula of a model to use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sapwood.tables import ReadOptions

_OPTIONS: dict[str, dict[str, Any]] = {
    "--missing": {"multiple": True, "metavar": "TEXT", "help": "What stands for a missing value."},
    "--separator": {"help": "The character between cells."},
    "--decimal": {"help": "The decimal mark."},
    "--header/--no-header": {"default": None, "help": "Whether a row names the columns."},
    "--encoding": {"help": "The text encoding, such as cp1252."},
    "--sheet": {"help": "The sheet of a workbook."},
}

member_option = click.option(
    "--member",
    type=int,
    metavar="ROW",
    help="A number from the front's column `member`. 0 is the smallest, and -1 the largest.",
)
day_first_option = click.option(
    "--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."
)


def reading_options(command: Callable) -> Callable:
    """A decorator that adds the options to a command."""
    for flag, settings in reversed(_OPTIONS.items()):
        command = click.option(flag, **settings)(command)
    return command


def pop_reading_options(options: dict[str, Any]) -> ReadOptions:
    """Take their values out of a command's arguments."""
    from sapwood.tables import ReadOptions

    names = (flag.partition("/")[0].removeprefix("--") for flag in _OPTIONS)
    values = {name: options.pop(name) for name in names}
    return ReadOptions(**values, day_first=options.pop("day_first", None))


def pairs(
    option: str, values: Sequence[str], sign: str, example: str, at_first: bool = False
) -> list[tuple[str, str]]:
    """Split each value at its last sign, or `at_first`."""
    if malformed := [value for value in values if sign not in value]:
        raise ValueError(f"{option} takes the form {example}, not {malformed[0]!r}.")
    parts = (value.partition(sign) if at_first else value.rpartition(sign) for value in values)
    return [(first.strip(), second.strip()) for first, _, second in parts]
