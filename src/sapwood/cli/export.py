"""`sapwood export`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from sapwood.cli.destinations import output, refuse_table
from sapwood.cli.options import member_option

if TYPE_CHECKING:
    from sapwood.model import Model

# Listed here so that --help need not import NumPy.
LANGUAGES = ("python", "numpy", "sympy", "latex", "c", "excel", "sql")


@click.command()
@click.argument("model")
@click.option("--to", required=True, type=click.Choice(LANGUAGES, case_sensitive=False))
@click.option("--out", metavar="FILE", help="[default: stdout]")
@click.option("--table", metavar="NAME", help="The table that SQL selects from.  [default: data]")
@member_option
def export(model: str, to: str, out: str | None, table: str | None, member: int | None) -> None:
    """Write a saved MODEL in another language."""
    from sapwood.model import Model
    from sapwood.tables.cells import PLAIN

    refuse_table("out", out)
    if table is not None and to != "sql":
        raise click.UsageError("--table goes only with --to sql.")
    saved = Model.read(model, member)
    text = _translate(model, saved, to, "data" if table is None else table, member)
    with output(out, model) as file:
        file.write(text.removesuffix("\n").encode() + b"\n")
    if to == "excel":
        click.echo(
            "Lay out a new sheet as listed: your table's columns may lie elsewhere.", err=True
        )
    if words := ", ".join(saved.schema.missing):
        click.echo(f"Give a missing value as an empty cell, not as {words}.", err=True)
    for one in saved.inputs:
        if one.unit and one.unit != PLAIN:
            click.echo(f"Give {one.name!r} in {one.unit}, as a number without its unit.", err=True)


def _translate(path: str, saved: Model, to: str, table: str, member: int | None) -> str:
    from sapwood.formula.export import export as translate

    if saved.task == "dynamics":
        from sapwood.dynamics.export import export_system
        from sapwood.model import Result
        from sapwood.model.document import blaming, read_document

        document = read_document(path)
        with blaming(path):
            result = Result.from_dict(document)
        return export_system(result if member is None else result.choose(member), to, table)
    target = None if saved.task == "features" else saved.schema.target
    are_features = saved.task == "features" and member is None
    return translate(
        saved.formulas, to, saved.labels or None, target, features=are_features, table=table
    )
