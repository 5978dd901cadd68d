"""Running `sapwood fit`. Results go to stdout, and messages to stderr."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import click
import pandas as pd
from sklearn.base import is_classifier

from sapwood.assessment import Baselines, Split, hold_out
from sapwood.assessment.recipes import call, python_for
from sapwood.cli.checkpoints import Checkpoints
from sapwood.cli.interrupts import CtrlC
from sapwood.cli.models import build_model, choose_task
from sapwood.cli.results import JsonOutput, TextOutput
from sapwood.tables import Dataset

_INTERRUPTED = 130

_say = partial(click.echo, err=True)


class Source(NamedTuple):
    """Where a run came from. `reading` holds the further arguments of `load_dataset`."""

    file: str
    reading: dict[str, Any]
    command: str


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


def fit_and_report(data: Dataset, source: Source, options: dict[str, Any]) -> None:
    has_classes, remarks = choose_task(data, options.get("task"))
    model = build_model(data, has_classes, options)
    model.check_parameters()
    split = hold_out(data.X, data.y, classes=has_classes, seed=options["seed"])
    checkpoints = None
    if hasattr(model, "resume"):
        checkpoints = Checkpoints(model, split.X, split.y, options.get("out"))
        if "resume" in options:
            model = checkpoints.furthest().set_params(verbose=True, n_jobs=options["jobs"])
    notes = [*data.notes, *remarks]
    for note in notes:
        _say(note)

    mishaps, written = _Mishaps(), []
    output = (JsonOutput if "json" in options else TextOutput)(model, str(data.y.name))
    with CtrlC() as ctrl_c:
        was_stopped = _search(model, split, checkpoints, "resume" in options)
        ctrl_c.is_searching = False
        if "out" in options:
            with mishaps.step(f"The model could not be saved as {options['out']}"):
                model.save(options["out"])
                written.append(f"Saved the model as {options['out']}.")
        output.result(Baselines(model, split).assess(model), len(data.y), notes)
    mishaps.interrupted |= was_stopped or ctrl_c.was_pressed
    if checkpoints and not (mishaps.interrupted or mishaps.failures):
        checkpoints.remove()

    for name, (title, compute) in _EXTRAS.items():
        if name in options and not mishaps.interrupted:
            with mishaps.step(f"There are no {title}"):
                compute(model, split, options[name], output)
    if "report" in options and not mishaps.interrupted:
        with mishaps.step("The report could not be written"):
            _write_report(model, split, source, notes, options)
            written.append(f"Wrote the report to {options['report']}.")
    output.finish(was_stopped)

    for message in written:
        _say(message)
    if was_stopped and checkpoints and checkpoints.exist:
        _say("To go on from here, run the same command with --resume.")
    if mishaps.failures:
        raise ValueError(" ".join(mishaps.failures))
    if mishaps.interrupted:
        raise click.exceptions.Exit(_INTERRUPTED)


def _search(model: Any, split: Split, checkpoints: Checkpoints | None, resume: bool) -> bool:
    """Whether Ctrl-C stopped it."""
    if checkpoints and checkpoints.earlier and not resume:
        _say(
            "Starting over. A stopped run of this command is kept until this one ends: to go on "
            "with that, press Ctrl-C and add --resume."
        )
    keeping = {"checkpoint": checkpoints.path} if checkpoints else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `notes_` repeats them
        try:
            (model.resume if resume else model.fit)(split.X, split.y, **keeping)
        except KeyboardInterrupt:
            if not model.__sklearn_is_fitted__():
                _say("Interrupted before any formula was found.")
                raise click.exceptions.Exit(_INTERRUPTED) from None
            _say("Interrupted. This is the best formula so far.")
            return True
    return False


def _units(model: Any, split: Split, _: bool, output: TextOutput | JsonOutput) -> None:
    output.table("units_of_constants", "Dimensions of the constants:", model.units_of_constants())


def _intervals(model: Any, split: Split, _: bool, output: TextOutput | JsonOutput) -> None:
    output.intervals(model.intervals(split.X, split.y))


def _stability(model: Any, split: Split, count: int, output: TextOutput | JsonOutput) -> None:
    _say(f"Searching {count} resamples.")
    columns, forms = model.stability(split.X, split.y, n_resamples=count)
    shares = pd.DataFrame({"share": columns, "column": columns.index})
    output.table("stability_of_columns", "How often each column came back:", shares)
    output.table("stability_of_forms", "How often each form came back:", forms[["share", "form"]])


_EXTRAS: dict[str, tuple[str, Any]] = {
    "constants_carry_units": ("dimensions for the constants", _units),
    "intervals": ("intervals", _intervals),
    "stability": ("figures for stability", _stability),
}


def _write_report(
    model: Any, split: Split, source: Source, notes: list[str], options: dict[str, Any]
) -> None:
    from sapwood.report import write_report  # Matplotlib is slow to import

    names = "ReadOptions, load_dataset" if "options" in source.reading else "load_dataset"
    imports = ["from sapwood.assessment import hold_out", f"from sapwood.tables import {names}"]
    classes = ", classes=True" if is_classifier(model) else ""
    reading = [
        f"data = {call('load_dataset', source.file, split.y.name, **source.reading)}",
        f"X, y, X_test, y_test = hold_out(data.X, data.y{classes}, seed={options['seed']})",
    ]
    write_report(
        model,
        split.X,
        split.y,
        options["report"],
        X_test=split.X_test,
        y_test=split.y_test,
        notes=notes,
        command=source.command,
        python=python_for(model, imports, reading),
    )
