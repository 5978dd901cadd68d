"""A fitted model's report: one page that works offline."""

import copy
import shlex
from collections.abc import Mapping, Sequence
from itertools import chain
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

import sapwood
from sapwood._util.files import write_text
from sapwood.assessment import Assessment, Baselines, Split
from sapwood.assessment.recipes import python_for
from sapwood.assessment.rows import Rows, check_lengths
from sapwood.assessment.summaries import (
    as_rows,
    errors_of,
    front_table,
    legends,
    named_table,
    named_tables,
    remarks,
)
from sapwood.fitting.intervals import BootstrapIntervals
from sapwood.formula.export import export
from sapwood.kernels.threads import one_blas_thread
from sapwood.learners.base import predicts_classes
from sapwood.model import Result
from sapwood.report import model_plots as plots
from sapwood.report.curves import MOST_PANELS, Curves
from sapwood.report.effects import Effects, columns_used
from sapwood.report.figures import MOST_DOTS
from sapwood.report.mathml import LINES, to_mathml
from sapwood.report.pages import inline_svg, render_page

_MOST_EFFECTS = 18
_MOST_LABELS = 6  # that get a curve each, unless they are experiments


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | PathLike[str],
    *,
    X_test: Any = None,
    y_test: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    sigma: Any = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    command: str | None = None,
    python: str | None = None,
    assessment: Assessment | None = None,
    intervals: Any = None,
    stability: Any = None,
    tables: Mapping[str, pd.DataFrame] | None = None,
    model_file: str | PathLike[str] | None = None,
) -> Path:
    """Write the page for a model that was fitted on `X` and `y`.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier.
    X, y : array-like
        The rows of the fit.
    path : str or path
        The HTML file to write.
    X_test, y_test : array-like, optional
        Rows that the fit never saw. Without them or `assessment`, scores are on the training rows,
        and say so.
    sample_weight, exposure, sigma : array-like, optional
        Those of the fit. They count in the intervals, the baselines and any score on training
        rows. With an exposure, the page shows rates, and `y_test` must hold rates.
    title : str, optional
        The page's heading.
    notes : sequence of str
        What was read and left out.
    command, python : str, optional
        What repeats the run. The Python is otherwise written from the model's parameters.
    assessment : Assessment, optional
        The score and held-out predictions to show for the chosen formula, such as those of a
        cross-validation.
    intervals : Intervals, optional
        The result of `model.intervals`. It is otherwise worked out here.
    stability : Stability, optional
        The result of `model.stability`.
    tables : mapping of DataFrame, optional
        Further results under their headings, such as those of `solve` and `suggest`.
    model_file : str or path, optional
        Where the model is saved, for the commands that keep a member of its front.

    Returns
    -------
    Path
        The file that was written.
    """
    model._check_fitted()
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    rows = Rows.of(X, y, sample_weight=sample_weight, exposure=exposure, sigma=sigma)
    if y_test is not None:
        check_lengths(X_test, y_test)
    split, target = Split(X, rows.target, X_test, y_test), plots.name_of(rows.target)
    result: Result = model.result_
    choice, has_front, classes = result.choice, hasattr(model, "front_"), result.model.labels
    baselines, effects = Baselines(model, split._replace(y=y), **rows.given), _effects(model, split)
    templates = [vars(one) | {"errors": errors_of(result, one)} for one in result.templates]
    has_intervals = hasattr(model, "intervals")
    intervals, failure = _intervals(model, rows, intervals) if has_intervals else (None, "")
    shown = []
    for row, one in enumerate(candidate.model for candidate in result.front):
        member = copy.copy(model).choose(row) if has_front else model
        own: dict[str, Any] = {
            "keeping": _keeping(row if has_front else None, model_file, command),
            "templates": [t for t in templates if t["model"] == one],
            "undrawn": [name for name in columns_used(one) if name not in effects],
        }
        given = assessment if row == choice else None
        own["assessment"] = given or baselines.assess(member)
        own["plots"] = _fit_plots(member, split, row, given)
        shown.append(own | _formula(result, row, target))
    page = render_page(
        "model.html",
        title=title or f"A formula for {target}",
        how_to_read=result.model.how_to_read(target),
        classes=classes,
        lines=LINES,
        templates=templates if has_front else [],
        curves=_curves(model, rows, intervals),
        tables={heading: as_rows(table) for heading, table in (tables or {}).items()},
        is_scored_apart=assessment is not None and assessment.is_held_out,
        has_probabilities=result.model.has_probabilities,
        members=shown,
        choice=choice,
        front=front_table(result) if has_front else None,
        front_plot=has_front and inline_svg(plots.plot_front(model), "Error against size"),
        error_name=result.loss.label,
        intervals=_constants(model, target, intervals) if intervals else None,
        failure=failure,
        is_bootstrap=isinstance(intervals, BootstrapIntervals),
        stability=stability,
        effects=effects.values(),
        most_dots=MOST_DOTS if len(y) > MOST_DOTS else None,
        learning=len(model.history_) and inline_svg(plots.plot_learning(model), "Learning curve"),
        notes=[*notes, _extent(split)],
        command=command,
        python=python or python_for(model, given=list(rows.given)),
        is_timed=getattr(model, "time_limit", None) is not None,
        is_seeded=isinstance(model.random_state, int | np.integer),
        version=sapwood.__version__,
    )
    write_text(path, page)
    return Path(path)


def _formula(result: Result, row: int, target: str) -> dict[str, Any]:
    """A member of the front, in all the ways that the page writes it."""
    one = result.front[row].model
    indicators = (name for column in one.inputs for name in column.indicators)
    return {
        "equations": to_mathml(one.equations(target)),
        "legend": list(chain(*legends(result, row))),
        "text": str(one),
        "latex": export(one.formulas, "latex", one.labels or None, target),
        "indicator": next((name for name in indicators if name in one.variables), None),
        "size": one.size,
        "remarks": remarks(result, row),
        "columns": columns_used(one),
    }


def _keeping(row: int | None, model_file: Any, command: str | None) -> dict[str, Any]:
    """The commands and the Python that keep a row of the front, or the only formula."""
    file = "model.json" if model_file is None else fspath(model_file)
    argument = shlex.quote(f"./{file}" if file.startswith("-") else file)
    member = "" if row is None else f" --member {row}"
    commands = [
        *([f"{command} --out {argument}"] if command and model_file is None else []),
        f"sapwood export {argument}{member} --to python --out formula.py",
        f"sapwood export {argument}{member} --to sql --out formula.sql",
        f"sapwood predict {argument} new_rows.csv{member}",
    ]
    python = [f"model.save({file!r})"]
    if model_file is not None:
        python = ["import sapwood", "", f"model = sapwood.load({file!r})"]
    if row is not None:
        python += [f"model.choose({row}).save('member-{row}.json')"]
    return {"commands": commands, "python": python, "is_saved": model_file is not None}


def _extent(split: Split) -> str:
    rest = f", and {len(split.y_test):,} were held out to score it" if split.is_held_out else ""
    return f"The formula was made from {len(split.y):,} rows{rest}."


def _fit_plots(member: Any, split: Split, row: int, given: Assessment | None) -> list[Markup]:
    sets, target = plots.outcomes_by_set(member, *split), plots.name_of(split.y)
    if given and given.predictions is not None:
        sets["held out"] = plots.Outcomes.read(given.predictions)
    if predicts_classes(member):
        scored = sets.get("held out", sets["training"])
        figures = {"Confusion matrix": plots.draw_confusion(scored, member.classes_)}
        if scored.probabilities is not None:
            figures["Calibration"] = plots.draw_calibration(scored, member.classes_)
    else:
        figures = {
            "Predicted against observed": plots.draw_predictions(sets, target),
            "Residuals": plots.draw_residuals(sets, target),
        }
    return [inline_svg(figure, f"{name}, formula {row + 1}") for name, figure in figures.items()]


def _effects(model: Any, split: Split) -> dict[str, tuple[list[int], Markup]]:
    """For each column, the members that use it, and one plot that holds the curves of them all."""
    chosen, members = model.result_.model, [one.model for one in model.result_.front]
    effects = Effects(model, split.X, split.y)
    strongest = sorted(columns_used(chosen), key=lambda name: -effects.strength(chosen, name))
    used = list(map(columns_used, members))
    names = dict.fromkeys([*strongest, *(name for columns in used for name in columns)])
    drawn = {}
    for name in list(names)[:_MOST_EFFECTS]:
        rows = [row for row, columns in enumerate(used) if name in columns]
        figure = effects.plot(name, {f"member of-{row}": members[row] for row in rows})
        drawn[name] = rows, inline_svg(figure, f"Effect of {name}")
    return drawn


def _curves(model: Any, rows: Rows, intervals: Any) -> dict[str, Any] | None:
    curves = Curves.of(model.result_.model, rows)
    if not curves or (len(curves.panels) > _MOST_LABELS and not hasattr(model, "constants_")):
        return None
    labels = list(curves.panels)[:MOST_PANELS]
    panels = [inline_svg(curves.plot(one, intervals), f"Curve {one}".strip()) for one in labels]
    return {"panels": panels, "count": len(curves.panels)}


def _intervals(model: Any, rows: Rows, given: Any) -> tuple[Any, str]:
    """Or else why there are none. A search refits for each replicate, so those are rationed."""
    if given or hasattr(model, "constants_"):
        return given or model.intervals(), ""
    fitted, options = model.result_.model, {}
    if not fitted.labels:
        work = fitted.size * min(len(rows), 2000)
        options = {"n_replicates": int(np.clip(8e6 / work, 100, 400))}
    try:
        with one_blas_thread():
            return model.intervals(rows.X, rows.y, **rows.given, **options), ""
    except ValueError as error:
        return None, str(error)


def _constants(model: Any, target: str, found: Any) -> dict[str, Any]:
    """The equations show where each constant stands, and which class it belongs to."""
    if hasattr(model, "form_"):
        equations = to_mathml([(target, model.form_)])
        experiments = named_tables(found)[-1] if set(model.covariance_) - {*model.shared_} else None
        return {"equations": equations, "table": named_table(found), "experiments": experiments}
    waiting = iter(found.names)
    names = [{position: next(waiting) for position in own} for own in found.positions]
    equations = to_mathml(
        model.result_.model.with_formulas(found.formulas).equations(target), names
    )
    return {"equations": equations, "table": named_table(found), "experiments": None}
