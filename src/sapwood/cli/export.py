"""`sapwood export`."""

import click

from sapwood.cli.destinations import output, refuse_table
from sapwood.cli.options import member_option

# Listed here so that --help need not import NumPy.
LANGUAGES = ("python", "numpy", "sympy", "latex", "c", "excel")


@click.command()
@click.argument("model")
@click.option("--to", required=True, type=click.Choice(LANGUAGES, case_sensitive=False))
@click.option("--out", metavar="FILE", help="[default: stdout]")
@member_option
def export(model: str, to: str, out: str | None, member: int | None) -> None:
    """Write a saved MODEL in another language."""
    from sapwood.formula.export import export as translate
    from sapwood.model import Model

    refuse_table("out", out)
    saved = Model.read(model, member)
    target = None if saved.task == "features" else saved.schema.target
    are_features = saved.task == "features" and member is None
    text = translate(saved.formulas, to, saved.labels or None, target, features=are_features)
    with output(out, model) as file:
        file.write(text.removesuffix("\n").encode() + b"\n")
    if to == "excel":
        click.echo(
            "Lay out a new sheet as listed: your table's columns may lie elsewhere.", err=True
        )
    used = saved.variables
    for one in saved.inputs:
        for name, label in one.indicators.items():
            if name in used:
                holds = "is missing" if label is None else f"is {label!r}"
                click.echo(f"Give {name!r} as 1 where {one.name!r} {holds}, else as 0.", err=True)
