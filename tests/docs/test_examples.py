"""Runs the examples of every page. CONTRIBUTING.md gives the conventions."""

import copy
import functools
import io
import math
import re
import shlex
import shutil
import socket
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from docs.pages import PAGES, ROOT, every_page, tokens

import sapwood
from sapwood.cli import main
from sapwood.studies import Study

NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)(?:\.\.\.)?")
SMALL_BUDGET = {"effort": 0.03, "time_limit": None, "n_generations": 3, "population_size": 50}


class Example(NamedTuple):
    language: str
    code: str
    line: int
    shown: list[str]


def commands(code):
    lines = re.split(r"\n|&&", code.replace("\\\n", " "))
    words = [shlex.split(line, comments=True) for line in lines]
    return [command for command in words if command and command[:2] != ["pip", "install"]]


def examples(page):
    blocks = tokens(page)
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        code = block.content
        if block.type != "fence" or code.startswith("# Needs "):
            continue
        shown = re.findall(r"^print\(.*\)  # (.*)$", code, re.M)
        if following and following.info == "text":
            shown += following.content.splitlines()
        programs = {command[0] for command in commands(code)} if block.info == "sh" else None
        if block.info == "python" or programs == {"sapwood"}:
            yield Example(block.info, code, block.map[0] + 1, shown)


def agrees(shown, printed):
    """Another processor may round differently, so numbers may differ by 2%."""
    ours, theirs = (NUMBER.split(" ".join(line.split())) for line in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=0.02)
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def first_missing(shown, output):
    printed = iter(output.splitlines())
    for line in shown:
        if line.strip() not in ("", "...") and not any(agrees(line, real) for real in printed):
            return line
    return None


def run(example, page, names):
    if example.language == "python":
        with redirect_stdout(io.StringIO()) as output:
            exec(compile("\n" * example.line + example.code, str(page), "exec"), names)
        return output.getvalue()
    output = ""
    for command in commands(example.code):
        result = CliRunner().invoke(main, command[1:], catch_exceptions=False)
        assert result.exit_code == 0, f"{shlex.join(command)}\n{result.output}"
        output += result.output
    return output


def cut_budgets(monkeypatch):
    def quick(fit):
        @functools.wraps(fit)
        def quick_fit(model, *arguments, **keywords):
            own = {name: getattr(model, name) for name in SMALL_BUDGET if hasattr(model, name)}
            model.set_params(**{name: SMALL_BUDGET[name] for name in own})
            try:
                return fit(model, *arguments, **keywords)
            finally:
                model.set_params(**own)

        return quick_fit

    def small_study(study, *arguments, whole=Study.__init__, **keywords):
        whole(study, *arguments, **keywords)
        vars(study).update(problems=study.problems[:2], seeds=study.seeds[:2])

    for name in sapwood.__all__:
        if hasattr(kind := getattr(sapwood, name), "fit"):
            monkeypatch.setattr(kind, "fit", quick(kind.fit))
    monkeypatch.setattr(Study, "__init__", small_study)


@pytest.fixture(scope="module")
def pendulum():
    X = pd.read_csv(ROOT / "examples" / "pendulum.csv")
    y = X.pop("period")
    model = sapwood.SymbolicRegressor(effort=0.03, random_state=0).fit(X, y)
    return {"X": X, "y": y, "model": model}


@pytest.fixture
def readers_names(tmp_path, monkeypatch, rng, pendulum):
    """Enters a folder like a reader's, and gives the variables that pages take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # studies stay here, where budgets are cut
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It needs a network."))
    shutil.copytree(ROOT / "examples", "examples")

    dose, metal = rng.uniform(1, 5, 60), rng.choice(["iron", "tin"], 60)
    frame = pd.DataFrame({"batch": np.arange(60) // 20, "dose": dose, "metal": metal})
    frame["yield"] = 2.5 * dose + 4 * (metal == "tin")
    frame.to_excel("runs.xlsx", index=False)
    new = frame[["dose", "metal"]].head()
    new.to_csv("new.csv", index=False)
    return {"sapwood": sapwood, "frame": frame, "new": new} | copy.deepcopy(pendulum)


@every_page
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_examples_run_and_print_what_is_shown(page, readers_names, monkeypatch):
    waiting, is_cut = list(examples(page)), False
    while waiting:
        if not is_cut and not any(example.shown for example in waiting):
            cut_budgets(monkeypatch)
            is_cut = True
        example = waiting.pop(0)
        output = run(example, page, readers_names)
        missing = first_missing(example.shown, output)
        assert missing is None, f"{page.name}:{example.line} shows {missing!r}, not:\n{output}"


def test_the_readmes_examples_and_outputs_are_found():
    found = [(example.language, bool(example.shown)) for example in examples(PAGES[0])]
    assert found == [("sh", True), ("python", True)]


def test_a_wrong_output_is_noticed():
    assert first_missing(["y = 2.5*a", "...", "Size:  3"], "y = 2.51*a\nR²\nSize: 3") is None
    assert first_missing(["y = 2.5*a"], "y = 2.7*a") == "y = 2.5*a"
    assert first_missing(["y = 2.5*a"], "y = 2.5*b") == "y = 2.5*a"
    assert first_missing(["b", "a"], "a\nb") == "a"
