"""`sapwood fit`: from a file to a formula."""

from typing import Any

import click

_HELD_OUT = 0.25
_FEWEST_ROWS = 8


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--method",
    type=click.Choice(["gp", "gpll", "bs", "bsr", "bsrt"], case_sensitive=False),
    default="gpll",
    show_default=True,
    help="Plain GP, layered learning, bootstrap fitness, or one of its two random controls.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--features", multiple=True, metavar="COLUMN", help="Use only these; repeatable.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave these out; repeatable.")
@click.option("--missing", multiple=True, metavar="TEXT", help="A value that marks a gap.")
@click.option("--separator", help="The character between cells.")
@click.option("--decimal", help="The decimal mark.")
@click.option("--header/--no-header", default=None, help="Whether a row names the columns.")
@click.option("--encoding", help="The text encoding, such as cp1252.")
@click.option("--sheet", help="The sheet of a workbook.")
def fit(
    file: str,
    target: str,
    method: str,
    seed: int,
    features: tuple[str, ...],
    ignore: tuple[str, ...],
    **reading: Any,
) -> None:
    """Find a formula for one column of FILE, and score it on rows that the search never saw."""
    from sapwood.tables import ReadOptions, load_dataset

    data = load_dataset(
        file, target, features=features or None, ignore=ignore, options=ReadOptions(**reading)
    )
    for note in data.notes:
        click.echo(note, err=True)
    if len(data.y) < _FEWEST_ROWS:
        raise ValueError(f"Holding rows out needs at least {_FEWEST_ROWS}; found {len(data.y)}.")

    import numpy as np

    from sapwood.estimators import METHODS, GeneticClassifier, GeneticRegressor
    from sapwood.learning.layers import shuffled, split_off

    classifies = data.y.dtype.kind != "f" or data.y.nunique() == 2
    y = data.y.map(_label) if classifies else data.y
    order = shuffled(len(y), np.random.default_rng(seed), y.to_numpy() if classifies else None)
    train, test = split_off(order, _HELD_OUT)
    kind = GeneticClassifier if classifies else GeneticRegressor
    model = kind(**METHODS[method], verbose=True, n_jobs=-1, random_state=seed)
    model.fit(data.X.iloc[train], y.iloc[train])

    if classifies:
        low, high = model.classes_
        click.echo(f"{y.name} is {high} where this is above 0, and otherwise {low}:")
        click.echo(model.formula_)
    else:
        click.echo(f"{y.name} = {model.formula_}")
    for definition in model.formula_.definitions:
        click.echo(f"  where {definition}")
    click.echo(f"Size: {model.formula_.size}")
    X_test = data.X.iloc[test]
    if not classifies and not np.isfinite(model.predict(X_test)).all():
        click.echo(f"No score: the formula overflows on some of the {len(test)} held-out rows.")
        return
    score = model.score(X_test, y.iloc[test])
    click.echo(f"{'Accuracy' if classifies else 'R²'} on {len(test)} held-out rows: {score:.4f}")


def _label(value: Any) -> str:
    return value if isinstance(value, str) else str(value).removesuffix(".0")
