import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import sapwood

PACKAGE = Path(sapwood.__file__).parent
ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def nodes(path):
    return ast.walk(ast.parse(path.read_bytes()))


def test_type_checkers_see_the_names_that_load():
    declared = {
        alias.name: node.module
        for node in nodes(PACKAGE / "__init__.py")
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sapwood")
        for alias in node.names
    }
    assert sorted(declared) == sapwood.__all__ == dir(sapwood)
    for name, module in declared.items():
        assert getattr(sapwood, name).__module__.startswith(module)
    with pytest.raises(AttributeError):
        sapwood.find_operators  # noqa: B018


def test_the_dependencies_are_what_the_source_imports():
    modules = set()
    for node in (node for path in PACKAGE.rglob("*.py") for node in nodes(path)):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module.partition(".")[0])
    providers = packages_distributions()
    imported = {providers[m][0].lower() for m in modules - sys.stdlib_module_names - {"sapwood"}}
    declared = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]
    assert imported == {re.match(r"[\w-]+", requirement)[0] for requirement in declared}


def test_the_changelog_covers_this_version():
    assert f"## {PROJECT['version']}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
