"""`sapwood fit`. Results go to stdout, and messages to stderr."""

from __future__ import annotations

import copy
import math
import os
import shlex
import subprocess
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from sapwood.cli.destinations import check_destinations
from sapwood.cli.options import pop_reading_options, reading_options

if TYPE_CHECKING:
    from sapwood.cli.checkpoints import Checkpoints
    from sapwood.tables import Dataset

_INTERRUPTED = 130
_METHODS = ("symbolic", "gp", "gpll", "bs", "bsr", "bsrt")
_FILE = click.Path(dir_okay=False, path_type=Path)

_say = partial(click.echo, err=True)


def _columns(name: str, help: str) -> Callable:
    return click.option(name, multiple=True, metavar="COLUMN", help=f"{help} Repeatable.")


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--task",
    type=click.Choice(["regression", "classification"], case_sensitive=False),
    help="Predict a number or a class.  [default: a class for text or two values]",
)
@click.option("--out", type=_FILE, metavar="MODEL.json", help="Save the model.")
@click.option("--report", type=_FILE, metavar="PAGE.html", help="Write a page with plots.")
@click.option("--json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--resume", is_flag=True, help="Go on with a stopped run of the same command.")
@click.option(
    "--method",
    type=click.Choice(_METHODS, case_sensitive=False),
    help="The default search, plain GP, layered GP, bootstrap fitness or one of its two random "
    "controls.  [default: symbolic]",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--jobs", type=int, default=-1, help="Threads.  [default: all]")
@click.option("--operators", metavar="LIST", help='For example "+ - * / exp".')
@click.option(
    "--loss",
    metavar="NAME",
    help="What the search minimises, such as absolute. An unknown name lists them all.",
)
@click.option("--effort", type=float, help="Work, as a multiple of the default.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For all the searches together.")
@click.option("--max-size", type=int, metavar="NODES", help="The largest formula to return.")
@click.option(
    "--unit", multiple=True, metavar="COLUMN=UNIT", help="For each column and the target."
)
@click.option("--constants-carry-units", is_flag=True, help="Otherwise they are pure numbers.")
@click.option("--start", metavar="FORMULA", help="A formula to improve on.")
@click.option("--template", multiple=True, metavar="FORMULA", help='To fit, such as "a*x/(b + x)".')
@_columns("--require", "The formula must use it.")
@_columns("--rising", "The formula never falls as it grows.")
@_columns("--falling", "The formula never rises as it grows.")
@click.option("--forbid", multiple=True, metavar="OUTER:INNER", help="A nesting, such as exp:exp.")
@click.option("--intervals", is_flag=True, help="Give 95% intervals for the constants.")
@click.option(
    "--stability", type=click.IntRange(min=2), metavar="N", help="Search N resamples too."
)
@_columns("--features", "Use only these, as in a,b.")
@_columns("--ignore", "Leave these out, as in a,b.")
@reading_options
def fit(file: str, target: str, **options: Any) -> None:
    """Find a formula for one column of FILE, and score it on rows that a search never saw."""
    check_destinations(Path(file), out=options["out"], report=options["report"])

    from sapwood.tables import ReadOptions, load_dataset

    reading = {
        "features": options.pop("features") or None,
        "ignore": options.pop("ignore"),
        "options": pop_reading_options(options),
    }
    data = load_dataset(file, target, **reading)
    reading = {name: value for name, value in reading.items() if value and value != ReadOptions()}
    given = {name: v for name, v in options.items() if v not in (None, ()) and v is not False}
    _run(data, given, partial(_python, file, str(data.y.name), reading))


class _Mishaps:
    """Once there is a model, nothing that goes wrong may cost the rest of the result."""

    def __init__(self) -> None:
        self.interrupted = False
        self.failures: list[str] = []

    @contextmanager
    def step(self, failure: str) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True
        except Exception as error:
            self.failures.append(f"{failure}: {str(error) or type(error).__name__}")


def _run(data: Dataset, options: dict[str, Any], python: Callable[[Any], str]) -> None:
    # These are slow to import, so a file's faults are reported first.
    from sapwood.assessment import allow_for_replicates, as_labels, assess, hold_out, replicates
    from sapwood.cli.checkpoints import Checkpoints, CtrlC
    from sapwood.cli.models import build_model, choose_task
    from sapwood.cli.results import JsonOutput, TextOutput

    has_classes, remarks = choose_task(data, options.get("task"))
    X, y = data.X, as_labels(data.y) if has_classes else data.y
    planned, out = build_model(data, has_classes, options), options.get("out")
    checkpoints = Checkpoints(planned, X, y, out) if hasattr(planned, "resume") else None
    if checkpoints and "resume" in options and not checkpoints.earlier:
        # 0.1.0 searched three quarters of the rows, for the whole time limit.
        split = hold_out(X, y, classes=has_classes, seed=options["seed"])
        earlier = copy.copy(planned).set_params(time_limit=options.get("time_limit"))
        checkpoints.earlier = Checkpoints(earlier, split.X, split.y, out).earlier
    runs = checkpoints.stopped_runs() if checkpoints and "resume" in options else []
    notes = [*data.notes, *remarks, *(planned.units.readings() if "unit" in options else ())]
    for note in notes:
        _say(note)

    mishaps, written, assessment, why_unscored = _Mishaps(), [], None, "The scoring did not end."
    with CtrlC() as ctrl_c:
        model, was_stopped = _search(planned, X, y, checkpoints, runs)
        ctrl_c.is_searching = False
        if checkpoints and not was_stopped:
            checkpoints.keep_ended(model)
        if not has_classes:
            allow_for_replicates(model, replicates(X))
        if out:
            with mishaps.step(f"The model could not be saved as {out}"):
                model.save(out)
                written.append(f"Saved the model as {out}.")
        if not (was_stopped or ctrl_c.was_pressed):
            with mishaps.step("The scoring failed"):
                try:
                    ctrl_c.is_searching = True
                    _say("Searching again, without the rows that are to be scored.")
                    assessment = assess(planned, X, y, seed=options["seed"])
                except ValueError as error:  # the table's doing, so another run would not help
                    why_unscored = str(error)
                finally:
                    ctrl_c.is_searching = False
        output = (JsonOutput if "json" in options else TextOutput)(model.result_, str(y.name))
        output.result(assessment or f"There is no score. {why_unscored}", len(y), notes)
    mishaps.interrupted |= was_stopped or ctrl_c.was_pressed
    was_stopped = mishaps.interrupted and assessment is None
    if checkpoints and not (mishaps.interrupted or mishaps.failures):
        checkpoints.remove()

    def wanted(name: str) -> bool:
        return name in options and not mishaps.interrupted

    shown: dict[str, Any] = {"assessment": assessment, "model_file": out if written else None}
    if wanted("constants_carry_units"):
        with mishaps.step("There are no units for the constants"):
            units = model.units_of_constants()
            output.table("units_of_constants", "Units of the constants:", units)
    if wanted("intervals"):
        with mishaps.step("There are no intervals"):
            shown["intervals"] = model.intervals(X, y)
            output.intervals(shown["intervals"])
    if wanted("stability"):
        with mishaps.step("There are no figures for stability"):
            shown["stability"] = _stability(model, X, y, options["stability"])
            output.stability(shown["stability"])
    if wanted("report"):
        with mishaps.step("The report could not be written"):
            from sapwood.report import write_report  # Matplotlib is slow to import

            shown |= {"command": _command(click.get_current_context()), "python": python(planned)}
            write_report(model, X, y, options["report"], notes=notes, **shown)
            written.append(f"Wrote the report to {options['report']}.")
    output.finish(was_stopped)

    for message in written:
        _say(message)
    if was_stopped and checkpoints and checkpoints.paths:
        _say("To go on from here, run the same command with --resume.")
    if mishaps.failures:
        raise ValueError(" ".join(mishaps.failures))
    if mishaps.interrupted:
        raise click.exceptions.Exit(_INTERRUPTED)


def _search(
    model: Any, X: Any, y: Any, checkpoints: Checkpoints | None, runs: list[tuple[Any, bool]]
) -> tuple[Any, bool]:
    """The fitted model, and whether Ctrl-C stopped it. `runs` are stopped ones to go on from."""
    if checkpoints and checkpoints.earlier and not runs:
        _say(
            "Starting over. A stopped run of this command is kept until this one ends: to go on "
            "with that, press Ctrl-C and add --resume."
        )
    keeping = {"checkpoint": checkpoints.path} if checkpoints else {}
    own = {name: getattr(model, name, None) for name in ("verbose", "n_jobs", "time_limit")}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `notes_` repeats them
        try:
            for model, has_ended in runs:
                model.set_params(**own)
                try:
                    return model if has_ended else model.resume(X, y, **keeping), False
                except ValueError:  # some damage shows only now
                    if model is runs[-1][0]:
                        raise
            return model.fit(X, y, **keeping), False
        except KeyboardInterrupt:
            if not model.__sklearn_is_fitted__():
                _say("Interrupted before any formula was found.")
                raise click.exceptions.Exit(_INTERRUPTED) from None
            _say("Interrupted. This is the best formula so far.")
            return model, True


def _stability(model: Any, X: Any, y: Any, count: int) -> Any:
    """The resamples share the model's time limit."""
    from sapwood.kernels.threads import count_threads

    _say(f"Searching {count} resamples.")
    share = model.time_limit and model.time_limit / math.ceil(count / count_threads(model.n_jobs))
    return copy.copy(model).set_params(time_limit=share).stability(X, y, n_resamples=count)


def _python(file: str, target: str, reading: dict[str, Any], model: Any) -> str:
    """What repeats the run. `reading` holds the further arguments of `load_dataset`."""
    from sklearn.base import is_classifier

    from sapwood.assessment.recipes import call, python_for

    names, y = "allow_for_replicates, assess, replicates", "data.y"
    after = ["allow_for_replicates(model, replicates(X))"]
    if is_classifier(model):
        names, y, after = "as_labels, assess", "as_labels(data.y)", []
    imports = [
        f"from sapwood.assessment import {names}",
        f"from sapwood.tables import {'ReadOptions, ' * ('options' in reading)}load_dataset",
    ]
    lines = [f"data = {call('load_dataset', file, target, **reading)}", f"X, y = data.X, {y}"]
    scoring = f"assessment = assess(model, X, y, seed={model.random_state})"
    return "\n".join([python_for(model, imports, lines), *after, scoring])


def _command(context: click.Context) -> str:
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
