"""From a model file to a fitted estimator."""

import warnings
from importlib import import_module
from os import PathLike
from typing import Any

from sapwood.learners.saving import TAGS
from sapwood.model import Result
from sapwood.model.document import blaming, check, decode, read_document

_ONLY_FOR_ONE_RUN = ("callback", "random_state")


def _estimators() -> dict[str, Any]:
    return {n: v for n, v in vars(import_module(__package__)).items() if isinstance(v, type)}


def load(path: str | PathLike[str]) -> Any:
    """Read a model file. Nothing in it is run as code.

    Parameters
    ----------
    path : str or path-like
        A file that an estimator's `save`, or `sapwood fit`, wrote in this or an earlier release.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is damaged, or is no model file.
    """
    document = read_document(path)
    with blaming(path):
        check(document, {"estimator": str, "parameters": dict, "parameters_left_out": list[str]})
        estimator = _estimators()[document["estimator"]](**decode(document["parameters"], TAGS))
        estimator.check_parameters()
        result = Result.from_dict(document)
        if (result.model.task, result.model.link) != estimator._kind_of_model:
            raise ValueError("task and link do not match the estimator")
        estimator._expose(result)
        if document["output"] not in (None, "default", "pandas", "polars"):
            raise ValueError("output is unknown")
        if document["output"]:
            estimator.set_output(transform=document["output"])
    if lost := [n for n in document["parameters_left_out"] if n not in _ONLY_FOR_ONE_RUN]:
        message = f"{', '.join(lost)} could not be saved, so a new fit will use the default."
        warnings.warn(message, stacklevel=2)
    return estimator
