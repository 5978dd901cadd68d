"""The examples in docstrings run, and public methods say what they take and give."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

import sapwood

MODULES = [m.name for m in pkgutil.walk_packages(sapwood.__path__, "sapwood.")]
ESTIMATORS = [getattr(sapwood, n) for n in sapwood.__all__ if hasattr(getattr(sapwood, n), "fit")]


def test_examples():
    modules = [importlib.import_module(name) for name in MODULES if "__main__" not in name]
    outcomes = [doctest.testmod(module) for module in modules]
    assert sum(one.attempted for one in outcomes) > 20
    assert not any(one.failed for one in outcomes)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_estimators_are_documented(kind):
    assert all(f"{section}\n" in kind.__doc__ for section in ("Parameters", "Examples"))
    assert all(name in kind.__doc__ for name in kind._get_param_names())
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("sapwood"):
            signature, text = inspect.signature(method), inspect.getdoc(method)
            assert all(name in text for name in list(signature.parameters)[1:]), name
            gives = "Returns\n" in text or "Yields\n" in text
            assert gives or signature.return_annotation is None, name
