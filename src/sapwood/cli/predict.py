"""`sapwood predict`: its options."""

from typing import Any

import click

from sapwood.cli.options import member_option, pop_reading_options, reading_options


@click.command()
@click.argument("model")
@click.argument("file")
@click.option(
    "--out", metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file.  [default: stdout]"
)
@member_option
@reading_options
def predict(model: str, file: str, out: str | None, member: int | None, **options: Any) -> None:
    """Add the predictions of a saved MODEL to every row of FILE."""
    from sapwood.cli.predicting import predict_file

    predict_file(model, file, out, member, pop_reading_options(options))
