"""`sapwood study` and `sapwood reproduce`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sapwood.studies import Results, Study

_FOLDER = click.Path(file_okay=False, path_type=Path)
_OUT_HELP = "Folder for the results. Give it again to go on after an interruption."


def _running_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--data-dir", type=_FOLDER, help="Folder with the tables; nothing is fetched."
        ),
        click.option(
            "--jobs", "n_jobs", default=-1, help="Processes to use.  [default: all cores]"
        ),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
        click.option("--retry-failed", is_flag=True, help="Do the runs that failed once more."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=_FOLDER, help=_OUT_HELP)
@_running_options
def study(file: Path, out: Path | None, **options: Any) -> None:
    """Compare methods on problems over many seeds, as the TOML FILE describes.

    Given a study's folder as FILE, run nothing and report the results that it holds.
    """
    from sapwood.studies import load_results, read_study

    if file.is_dir() != (out is None):
        raise click.UsageError("Give a study file with --out, or a study's folder without it.")
    _report(load_results(file) if out is None else _run(read_study(file), out, options))


@click.command()
@click.argument("paper", type=click.Choice(["gpll", "bootstrap"]))
@click.option("--out", type=_FOLDER, required=True, help=_OUT_HELP)
@click.option("--runs", type=click.IntRange(1, 1_000_000), help="Seeds.  [default: the paper's]")
@_running_options
def reproduce(paper: str, out: Path, runs: int | None, **options: Any) -> None:
    """Rerun a paper's experiment, and put the results beside the published ones.

    gpll is the layered learning of Hien, Hoai and McKay; bootstrap is the bootstrap fitness
    of Fitzgerald, Azad and Ryan.
    """
    from sapwood.studies import paper_study

    _report(_run(paper_study(paper, runs), out, options))


def _run(study: Study, out: Path, options: dict[str, Any]) -> Results:
    from sapwood.studies import run_study

    try:
        return run_study(study, out, **options)
    except KeyboardInterrupt:
        click.echo("Stopped. Finished runs are kept; the same command does the rest.", err=True)
        raise SystemExit(130) from None


def _report(results: Results) -> None:
    from sapwood.report import print_study, write_study_report

    page = write_study_report(results)
    print_study(results)
    click.echo(f"Report: {page}")
    if results.runs.empty and len(results.failures):
        raise click.ClickException("every run failed")
