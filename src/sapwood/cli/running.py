"""A run of `sapwood fit`: the search, its scoring, and whatever else was asked for."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

import sapwood.assessment
from sapwood.assessment import Assessment, allow_for_replicates, as_labels, hold_out, replicates
from sapwood.assessment.plans import time_column
from sapwood.assessment.rows import Rows
from sapwood.cli import repeating
from sapwood.cli.checkpoints import Checkpoints, CtrlC
from sapwood.cli.models import build_model, choose_task, with_implied_loss
from sapwood.cli.questions import questions
from sapwood.cli.results import JsonOutput, TextOutput
from sapwood.kernels.threads import count_threads
from sapwood.tables import Dataset

_INTERRUPTED = 130

_say = partial(click.echo, err=True)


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


class Run:
    """`options` are those that were given, and `reading` the keywords of `load_dataset`."""

    def __init__(
        self, data: Dataset, options: dict[str, Any], file: str, reading: dict[str, Any]
    ) -> None:
        options, of_loss = with_implied_loss(options)
        self._has_classes, of_task = choose_task(data, options)
        self._options, self._file, self._reading = options, file, reading
        self._given = {
            name: data.roles[role]
            for role, name in repeating.KEYWORDS.items()
            if role in data.roles
        }
        of_fit = {name: column for name, column in self._given.items() if name != "time"}
        self._rows = Rows.of(data.X, as_labels(data.y) if self._has_classes else data.y, **of_fit)
        self._planned = build_model(data, self._has_classes, options)
        self._questions = list(questions(data, options))
        units = self._planned.units.readings() if "unit" in options else ()
        self._notes = [*data.notes, *of_task, *of_loss, *units, *_unordered_dates(data)]
        self._mishaps, self._written = _Mishaps(), list[str]()
        self._shown: dict[str, Any] = {"tables": {}}  # in the report

    def run(self) -> None:
        """The model is saved as soon as there is one, and each result printed as it comes."""
        options, mishaps, checkpoints = self._options, self._mishaps, self._checkpoints()
        runs = checkpoints.stopped_runs() if checkpoints and "resume" in options else []
        for note in self._notes:
            _say(note)
        assessment: Assessment | str = "There is no score. The scoring did not end."
        with CtrlC() as ctrl_c:
            model, was_stopped = _search(self._planned, self._rows, checkpoints, runs)
            ctrl_c.is_searching = False
            if checkpoints and not was_stopped:
                checkpoints.keep_ended(model)
            self._finish(model)
            if not (was_stopped or ctrl_c.was_pressed):
                with mishaps.step("The scoring failed"):
                    assessment = self._score(ctrl_c)
            kind = JsonOutput if "json" in options else TextOutput
            output = kind(model, str(self._rows.y.name), str(self._rows.target.name))
            output.result(assessment, len(self._rows), self._notes)
        mishaps.interrupted |= was_stopped or ctrl_c.was_pressed
        was_stopped = mishaps.interrupted and isinstance(assessment, str)
        if checkpoints and not (mishaps.interrupted or mishaps.failures):
            checkpoints.remove()
        self._further(model, output)
        output.finish(was_stopped)

        for message in self._written:
            _say(message)
        if was_stopped and checkpoints and checkpoints.paths:
            _say("To go on from here, run the same command with --resume.")
        if mishaps.failures:
            raise ValueError(" ".join(mishaps.failures))
        if mishaps.interrupted:
            raise click.exceptions.Exit(_INTERRUPTED)

    def _checkpoints(self) -> Checkpoints | None:
        model, rows, options = self._planned, self._rows, self._options
        if not hasattr(model, "resume") or "by" in options:
            return None
        checkpoints = Checkpoints(model, rows.X, rows.y, options.get("out"), **rows.given)
        if (
            "resume" in options
            and hasattr(model, "effort")
            and not (checkpoints.earlier or rows.given)
        ):
            # 0.1.0 searched three quarters of the rows, for the whole time limit.
            X, y, *_ = hold_out(rows.X, rows.y, classes=self._has_classes, seed=options["seed"])
            earlier = copy.copy(model).set_params(time_limit=options.get("time_limit"))
            checkpoints.earlier = Checkpoints(earlier, X, y, options.get("out")).earlier
        return checkpoints

    def _finish(self, model: Any) -> None:
        if not self._has_classes:
            allow_for_replicates(model, replicates(self._rows.X))
        if out := self._options.get("out"):
            with self._mishaps.step(f"The model could not be saved as {out}"):
                model.save(out)
                self._shown["model_file"] = out
                self._written.append(f"Saved the model as {out}.")

    def _score(self, ctrl_c: CtrlC) -> Assessment | str:
        """Or else why there is no score."""
        X, y, seed = self._rows.X, self._rows.y, self._options["seed"]
        try:
            ctrl_c.is_searching = True
            work = "Fitting" if "formula" in self._options else "Searching"
            _say(f"{work} again, without the rows that are to be scored.")
            found = sapwood.assessment.assess(self._planned, X, y, seed=seed, **self._given)
        except ValueError as error:  # the table's doing, so another run would not help
            return f"There is no score. {error}"
        finally:
            ctrl_c.is_searching = False
        self._shown["assessment"] = found
        return found

    def _further(self, model: Any, output: TextOutput) -> None:
        options, step, shown, rows = self._options, self._mishaps.step, self._shown, self._rows

        def wanted(name: str) -> bool:
            return name in options and not self._mishaps.interrupted

        if wanted("constants_carry_units"):
            with step("There are no units for the constants"):
                units = model.units_of_constants()
                output.table("units_of_constants", "Units of the constants:", units)
        if wanted("intervals"):
            with step("There are no intervals"):
                how = {"bootstrap": True} if "formula" in options else {}
                shown["intervals"] = model.intervals(rows.X, rows.y, **rows.amounts, **how)
                output.intervals(shown["intervals"])
        if wanted("stability"):
            with step("There are no figures for stability"):
                shown["stability"] = _stability(model, rows, options["stability"])
                output.stability(shown["stability"])
        for question in self._questions:
            if not self._mishaps.interrupted:
                with step(f"--{question.method} has no answer"):
                    table = question.answer(model, rows)
                    shown["tables"][question.title] = named = table.rename(
                        columns=question.headings(rows)
                    )
                    output.table(
                        question.key, question.title, table if "json" in options else named
                    )
        if wanted("report"):
            with step("The report could not be written"):
                self._report(model, options["report"])

    def _report(self, model: Any, path: Any) -> None:
        from sapwood.report import write_report  # Matplotlib is slow to import

        rows, seed = self._rows, self._options["seed"]
        python = repeating.python(self._planned, rows, self._file, self._reading, seed)
        recipes = {
            "command": repeating.command(click.get_current_context()),
            "python": "\n".join([python, *(one.python(model, rows) for one in self._questions)]),
        }
        more: dict[str, Any] = self._shown | recipes | rows.amounts
        write_report(model, rows.X, rows.y, path, notes=self._notes, **more)
        self._written.append(f"Wrote the report to {path}.")


def _unordered_dates(data: Dataset) -> list[str]:
    dates = data.X.select_dtypes("datetime")
    if "time" in data.roles or dates.empty or time_column(dates) is not None:
        return []
    return [f"To score the formula as a forecast of later rows, add --time {dates.columns[0]!r}."]


def _search(
    model: Any, rows: Rows, checkpoints: Checkpoints | None, runs: list[tuple[Any, bool]]
) -> tuple[Any, bool]:
    """The fitted model, and whether Ctrl-C stopped it. `runs` are stopped ones to go on from."""
    if checkpoints and checkpoints.earlier and not runs:
        _say(
            "Starting over. A stopped run of this command is kept until this one ends: to go on "
            "with that, press Ctrl-C and add --resume."
        )
    X, y = rows.X, rows.y
    more = rows.keywords(model) | ({"checkpoint": checkpoints.path} if checkpoints else {})
    own = {n: v for n, v in model.get_params().items() if n in ("verbose", "n_jobs", "time_limit")}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `notes_` repeats them
        try:
            for model, has_ended in runs:
                model.set_params(**own)
                try:
                    return model if has_ended else model.resume(X, y, **more), False
                except ValueError:  # some damage shows only now
                    if model is runs[-1][0]:
                        raise
            return model.fit(X, y, **more), False
        except KeyboardInterrupt:
            if not hasattr(model, "result_"):
                _say("Interrupted before any formula was found.")
                raise click.exceptions.Exit(_INTERRUPTED) from None
            _say("Interrupted. This is the best formula so far.")
            return model, True


def _stability(model: Any, rows: Rows, count: int) -> Any:
    """The resamples share the model's time limit."""
    _say(f"Searching {count} resamples.")
    share = model.time_limit and model.time_limit / math.ceil(count / count_threads(model.n_jobs))
    shorter = copy.copy(model).set_params(time_limit=share)
    return shorter.stability(rows.X, rows.y, rows.given.get("sample_weight"), n_resamples=count)
