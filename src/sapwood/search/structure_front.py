"""The front for a structure: formulas that all have it, and each one's functions."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.data import Data
from sapwood.fitting.joint import Joint
from sapwood.fitting.structure import Parts, Structure
from sapwood.formula import Formula
from sapwood.model import Candidate, Result
from sapwood.search import selection
from sapwood.search.combining import Judge
from sapwood.search.loop import NoFormula

if TYPE_CHECKING:
    from sapwood.search.structure import StructureSearch

seconds_to_finalise = selection.seconds_to_finalise


def finalise(search: StructureSearch, rng: np.random.Generator, interrupted: bool) -> Result:
    structure, finisher = search.structure, search.joint_finisher
    if not (solutions := search.solutions()):
        raise NoFormula("No formula of this template within max_size meets the constraints.")
    known: dict[Formula, tuple[Joint, Parts]] = {}

    def rounded(joint: Joint, rows: Data) -> tuple[Formula, Parts]:
        parts = finisher.final(joint, rows)
        known[formula := structure.formula(parts, rows.names)] = joint, parts
        return formula, parts

    class Rounded(Judge):
        def all(self) -> list[Candidate]:
            joints = [one.joint for one in solutions]
            return [self(joint, rounded(joint, self.rows)[1]).candidate for joint in joints]

    def refitted(one: Candidate, rows: Data) -> Candidate:
        formula, _ = rounded(known[one.formula][0], rows)
        return replace(one, model=one.model.with_formulas([formula]))

    def kind(search: StructureSearch, given: Data, count: int) -> Judge:
        return Rounded(search, given, solutions[0].joint.parts)

    result = selection.finalise(search, rng, interrupted, kind, refitted)
    front = [_described(structure, one, known[one.formula][1]) for one in result.front]
    functions = [_functions(structure, known[one.formula][1]) for one in front]
    details = {**result.details, "functions": functions}
    return replace(result, front=front, templates=[front[result.choice]], details=details)


def _functions(structure: Structure, parts: Parts) -> dict[str, dict[str, Any]]:
    return {
        name: {"arguments": list(names), "formula": str(Formula(tuple(parts[name])))}
        for name, names in structure.parameters.items()
    }


def _described(structure: Structure, one: Candidate, parts: Parts) -> Candidate:
    equations = (
        f"{name}({', '.join(str(Formula((x,))) for x in names)}) = {Formula(tuple(parts[name]))}"
        for name, names in structure.parameters.items()
    )
    constants: dict[str, Any] = {name: parts[name][0] for name in structure.constants}
    words = f"Here {' and '.join(equations)}."
    return replace(
        one, origin="template", template=structure.text, constants=constants, description=words
    )


def functions_of(result: Result) -> dict[str, Formula]:
    """The chosen member's, each with its arguments for columns. Other results have none."""
    if "functions" not in result.details:
        return {}
    own = result.chosen.formula.custom_operators
    return {
        name: Formula.parse(one["formula"], one["arguments"], own)
        for name, one in result.details["functions"][result.choice].items()
    }
