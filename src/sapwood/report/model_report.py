"""A fitted model's report: one page that works offline."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils.validation import check_consistent_length, check_is_fitted

import sapwood
from sapwood.assessment import Assessment, Baselines, Split, fitted
from sapwood.assessment.recipes import python_for
from sapwood.formula import Formula
from sapwood.formula.numbers import as_exact
from sapwood.kernels.threads import one_blas_thread
from sapwood.models.atomic import write_text
from sapwood.operators import OPERATORS
from sapwood.report import model_plots as plots
from sapwood.report.effects import Effects, columns_used
from sapwood.report.figures import MOST_DOTS, thinned
from sapwood.report.mathml import to_mathml
from sapwood.report.pages import inline_svg, render_page

_MOST_NODES_TO_TYPESET = 250
_MOST_EFFECTS = 18


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | PathLike[str],
    *,
    X_test: Any = None,
    y_test: Any = None,
    sample_weight: Any = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    command: str | None = None,
    python: str | None = None,
    assessment: Assessment | None = None,
    intervals: Any = None,
    stability: Any = None,
    model_file: str | PathLike[str] | None = None,
) -> Path:
    """Write the page for a model that was fitted on `X` and `y`.

    Parameters
    ----------
    X_test, y_test
        Rows that the fit never saw. Without them, scores are on the training rows, and say so.
    sample_weight
        The weights of the fit, for the intervals. Scores and plots count every row alike.
    notes : sequence of str
        What was read and left out.
    command, python : str
        What repeats the run. The Python is otherwise written from the model's parameters.
    """
    check_is_fitted(model)
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    check_consistent_length(X, y, sample_weight)
    if y_test is not None:
        check_consistent_length(X_test, y_test)
    split, target = Split(X, y, X_test, y_test), plots.name_of(y)
    members, choice = fitted.members_of(model), getattr(model, "choice_", 0)
    baselines, has_front = Baselines(model, split), fitted.has_front(model)
    effects = _effects(members, choice, split)
    with config_context(assume_finite=True):  # `Baselines` has checked the scored rows' cells
        shown = [
            {
                "equations": [_typeset(*pair) for pair in fitted.equations(member, target)],
                "text": fitted.as_text(member),
                "size": fitted.size_of(member),
                "remarks": fitted.remarks(model) if row == choice else _gaps(member),
                "assessment": assessment
                if assessment and row == choice
                else baselines.assess(member),
                "plots": _fit_plots(member, split, row, assessment if row == choice else None),
                "columns": columns_used(member),
                "undrawn": [name for name in columns_used(member) if name not in effects],
            }
            for row, member in enumerate(members)
        ]
    page = render_page(
        "model.html",
        title=title or f"A formula for {target}",
        how_to_read=fitted.how_to_read(model, target),
        classes=list(getattr(model, "classes_", ())),
        has_chances=hasattr(model, "predict_proba"),
        members=shown,
        choice=choice,
        front=fitted.front_table(model) if has_front else None,
        front_plot=has_front and inline_svg(plots.plot_front(model), "Error against size"),
        error_name=fitted.error_name(model),
        intervals=hasattr(model, "intervals")
        and _intervals(model, split, sample_weight, intervals),
        stability=stability,
        model_file=model_file,
        effects=effects.values(),
        most_dots=MOST_DOTS if len(y) > MOST_DOTS else None,
        learning=len(model.history_) and inline_svg(plots.plot_learning(model), "Learning curve"),
        notes=[*notes, _extent(split)],
        command=command,
        python=python or python_for(model),
        is_timed=getattr(model, "time_limit", None) is not None,
        is_seeded=isinstance(model.random_state, int | np.integer),
        version=sapwood.__version__,
    )
    write_text(path, page)
    return Path(path)


def _typeset(left: str, formula: Formula) -> Markup:
    if formula.size > _MOST_NODES_TO_TYPESET:
        return Markup("<code>{} = {}</code>").format(left, str(formula))
    return to_mathml(left, formula)


def _gaps(member: Any) -> list[str]:
    return [f"It is undefined where {gap}." for gap in getattr(member, "undefined_where_", ())]


def _extent(split: Split) -> str:
    rest = f", and {len(split.y_test):,} were held out to score it" if split.is_held_out else ""
    return f"The formula was made from {len(split.y):,} rows{rest}."


def _fit_plots(member: Any, split: Split, row: int, given: Assessment | None) -> list[Markup]:
    sets, target = plots.outcomes_by_set(member, *split), plots.name_of(split.y)
    if (predictions := getattr(given, "predictions", None)) is not None:
        sets["held out"] = plots.Outcomes.read(predictions)
    if is_classifier(member):
        scored = sets.get("held out", sets["training"])
        figures = {"Confusion matrix": plots.draw_confusion(scored, member.classes_)}
        if scored.chances is not None:
            figures["Calibration"] = plots.draw_calibration(scored, member.classes_)
    else:
        figures = {
            "Predicted against observed": plots.draw_predictions(sets, target),
            "Residuals": plots.draw_residuals(sets, target),
        }
    return [inline_svg(figure, f"{name}, formula {row + 1}") for name, figure in figures.items()]


def _effects(members: list[Any], choice: int, split: Split) -> dict[str, tuple[list[int], Markup]]:
    """For each column, the members that use it, and one plot that holds the curves of them all."""
    chosen = members[choice]
    effects = Effects(chosen, split.X, split.y)
    strongest = sorted(columns_used(chosen), key=lambda name: -effects.strength(chosen, name))
    names = dict.fromkeys([*strongest, *(name for m in members for name in columns_used(m))])
    drawn = {}
    for name in list(names)[:_MOST_EFFECTS]:
        rows = [row for row, member in enumerate(members) if name in columns_used(member)]
        figure = effects.plot(name, {f"member of-{row}": members[row] for row in rows})
        drawn[name] = rows, inline_svg(figure, f"Effect of {name}")
    return drawn


def _intervals(model: Any, split: Split, sample_weight: Any, found: Any) -> dict[str, Any]:
    """A regressor refits for each replicate, so its rows and replicates are rationed."""
    most_rows, options = len(split.y), {}
    if not (found or is_classifier(model)):
        most_rows = min(most_rows, 100_000 if model.loss == "squared" else 2000)
        work = model.formula_.size * min(most_rows, 2000)
        options = {"n_replicates": int(np.clip(8e6 / work, 100, 400))}
    if sample_weight is not None:
        sample_weight = thinned(sample_weight, split.y, most_rows)[0]
    try:
        with one_blas_thread():
            found = found or model.intervals(
                *thinned(split.X, split.y, most_rows), sample_weight, **options
            )
    except ValueError as error:
        return {"failure": str(error)}
    constants, equations, first = found.constants(), [], 1
    lefts = [left for left, _ in fitted.equations(model, plots.name_of(split.y))]
    for index, formula in enumerate(fitted.formulas_with_intervals(model, found)):
        own = constants
        if len(lefts) > 1:
            own = constants[constants["class"] == model.classes_[index]]
        positions = _positions(formula, own["value"]) if is_classifier(model) else found.positions
        equations.append(to_mathml(lefts[index], formula, positions, first))
        first += len(positions)
    return {
        "failure": None,
        "equations": equations,
        "table": fitted.constants_table(constants),
        "n_rows": f"{most_rows:,}" if most_rows < len(split.y) else None,
    }


def _positions(formula: Formula, values: Iterable[float]) -> list[int]:
    """Of these fitted constants, which come in the order printed and are no exact exponents."""
    nodes = formula.nodes
    candidates = (
        position
        for position, (node, after) in enumerate(zip_longest(nodes, nodes[1:]))
        if isinstance(node, float) and not (after == OPERATORS["pow"] and as_exact(node))
    )
    return [next(at for at in candidates if nodes[at] == value) for value in values]
