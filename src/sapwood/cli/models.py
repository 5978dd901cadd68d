"""From the options of `sapwood fit` to a learner."""

from collections.abc import Sequence
from typing import Any

from sapwood.cli import knowledge
from sapwood.cli.knowledge import flag
from sapwood.learners.classifier import ClassificationLearner
from sapwood.learners.given_formula import FormulaLearner
from sapwood.learners.regressor import RegressionLearner
from sapwood.tables import Dataset
from sapwood.tables.names import listed

_OF_THE_RUN = ("task", "seed", "jobs", "out", "report", "json", "group", "time", "weight")
_FOR_EVERY_METHOD = (*_OF_THE_RUN, "method", "operators", "loss", "resume")
_FOR_CLASSES = (
    *_FOR_EVERY_METHOD,
    *("require", "rising", "falling"),
    *("effort", "time_limit", "max_size", "forbid", "intervals"),
)
_FOR_A_FORMULA = (
    *(*_OF_THE_RUN, "formula", "guess", "bounds", "shared", "by", "sigma", "intervals"),
    *("solve", "for", "measured", "at", "suggest"),
)
_NEEDS = dict.fromkeys(("guess", "shared"), "formula") | dict.fromkeys(
    ("for", "measured", "at"), "solve"
)
_NOT_WITH_BY = ("resume", "stability", "exposure")
_PASSED_ON = (
    *("operators", "loss", "quantile", "tweedie_power"),
    *("effort", "time_limit", "max_size", "start", "template"),
)
_LOSS_OF = {"quantile": "quantile", "tweedie_power": "tweedie"}
_OF_AMOUNTS = ("poisson", "gamma", "tweedie")  # which may have just two values, as claims do
_MOST_CLASSES = 50
_FEW_VALUES = 10


def with_implied_loss(options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The options, with any loss that another of them calls for; and what to tell the user."""
    for name, loss in _LOSS_OF.items():
        if name in options and (options := {"loss": loss} | options)["loss"] != loss:
            raise ValueError(f"{flag(name)} is only for --loss {loss}.")
    if "exposure" in options and "loss" not in options:
        return options | {"loss": "poisson"}, [
            "With --exposure and no --loss, the loss is poisson."
        ]
    return options, []


def choose_task(data: Dataset, options: dict[str, Any]) -> tuple[bool, list[str]]:
    """Decide whether to predict classes.

    Parameters
    ----------
    data : Dataset
    options : dict
        Only those that were given.

    Returns
    -------
    has_classes : bool
    notes : list of str
        What to tell the user of that.
    """
    name, values = repr(data.y.name), data.y.unique()
    is_number = options.get("loss") in _OF_AMOUNTS or options.keys() & {"formula", "by", "sigma"}
    task = options.get("task", "regression" if is_number else None)
    is_text, count = data.y.dtype.kind != "f", len(values)
    examples = listed(values.tolist(), 4)
    if len(data.y) == 1:
        raise ValueError("Only one row is usable, and a formula needs at least two.")
    if is_text and task == "regression":
        raise ValueError(f"A regression needs numbers, but {name} holds text: {examples}.")
    if not (task == "classification" if task else is_text or count == 2 < len(data.y)):
        may_be_classes = 2 < count <= min(_FEW_VALUES, len(data.y) / 5) and not (values % 1).any()
        hint = f"{name} has only {count} values. If they name classes, add --task classification."
        return False, [hint] * (may_be_classes and not task)
    if count == 1:
        raise ValueError(f"The target {name} has only one class, {examples}.")
    if count > min(_MOST_CLASSES, max(2, len(data.y) / 2)):
        raise ValueError(
            f"The target {name} has {count:,} different values in {len(data.y):,} rows, which is "
            f"too many for classes: {examples}."
        )
    if task:
        return True, []
    if is_text:
        return True, [f"{name} holds text, so this is a classification, with {count} classes."]
    return True, [
        f"{name} has two values, so this is a classification. --task regression overrides that."
    ]


def build_model(data: Dataset, has_classes: bool, options: dict[str, Any]) -> Any:
    """Make the estimator, and check its parameters.

    Parameters
    ----------
    data : Dataset
    has_classes : bool
    options : dict
        Only those that were given.

    Returns
    -------
    estimator
        Its `time_limit` is a share of the option's. The scoring and any `--stability` get as much.
    """
    _check_combinations(data, options)
    knowledge.check_names(data, options)
    model = _estimator(data, has_classes, options)
    model.check_parameters()
    if "time_limit" in options:
        model.set_params(time_limit=options["time_limit"] / (2 + ("stability" in options)))
    return model


def _check_combinations(data: Dataset, options: dict[str, Any]) -> None:
    for name, other in _NEEDS.items():
        if name in options and other not in options:
            raise ValueError(f"{flag(name)} goes only with {flag(other)}.")
    if "by" in options:
        if others := [name for name in _NOT_WITH_BY if name in options]:
            raise ValueError(f"{flag(others[0])} does not go with --by.")
        if "group" in options and data.roles["group"].name == data.roles["by"].name:
            raise ValueError(
                "--group cannot be the column of --by: a new experiment has no constants."
            )


def _estimator(data: Dataset, has_classes: bool, options: dict[str, Any]) -> Any:
    by = data.roles["by"].name if "by" in data.roles else None
    if "formula" in options:
        _refuse_others(options, _FOR_A_FORMULA, "is for a search, and --formula makes none.")
        if has_classes:
            raise ValueError("--formula predicts a number, not a class.")
        knowledge.check_error_bars(data, options["formula"])
        known = knowledge.constants(data, options)
        return FormulaLearner(options["formula"], by=by, random_state=options["seed"], **known)
    method = options.get("method", "symbolic")
    settings = {name: options[name] for name in _PASSED_ON if name in options}
    settings |= {"verbose": True, "n_jobs": options["jobs"], "random_state": options["seed"]}
    if method != "symbolic":
        _refuse_others(options, _FOR_EVERY_METHOD, "is only for --method symbolic.")
        if has_classes and (count := data.y.nunique()) > 2:
            raise ValueError(f"--method {method} takes two classes, not {count}. Leave it out.")
        from sapwood.estimators import METHODS, GeneticClassifier, GeneticRegressor  # slow

        kind = GeneticClassifier if has_classes else GeneticRegressor
        return kind(**METHODS[method], **settings)
    settings["constraints"] = knowledge.constraints(data, options)
    if not has_classes:
        settings |= {"by": by} if by else {}
        return RegressionLearner(**settings, units=knowledge.units(data, options))
    hint = " To predict the target as a number, add --task regression." * (data.y.dtype.kind == "f")
    _refuse_others(options, _FOR_CLASSES, f"does not apply to classes.{hint}")
    if settings.pop("loss", "log") != "log":
        raise ValueError(
            f"--loss for classes is log, or with --method gp or bs, zero_one or hinge.{hint}"
        )
    return ClassificationLearner(**settings)


def _refuse_others(options: dict[str, Any], allowed: Sequence[str], why: str) -> None:
    if others := [name for name in options if name not in allowed]:
        raise ValueError(f"{flag(others[0])} {why}")
