"""The search for the unknown functions of a structure, such as exp(-f(T)*t).

Smooths first stand in for all the functions. Each function in turn is then searched for with the
structure linearised around those, and once more around the best formulas that this gave.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sapwood.data import Data, Schema
from sapwood.data.splitting import Partition
from sapwood.fitting.joint import JointFinisher, working_target
from sapwood.fitting.smooths import fit_smooths
from sapwood.fitting.structure import Linearisation, Parts, Structure
from sapwood.fitting.templates import read_template
from sapwood.formula import Formula, Node
from sapwood.model import Generation, Result
from sapwood.operators import PROTECTED
from sapwood.priors.criterion import EXACT
from sapwood.search import structure_front
from sapwood.search.budget import Budget
from sapwood.search.combining import Solution, combined
from sapwood.search.functions import Pool, function_search, own_constraints, pool_of, simplest_forms
from sapwood.search.islands import State, Workers
from sapwood.search.loop import Leader
from sapwood.search.options import Options
from sapwood.search.pilots import Pilot, likeliest
from sapwood.search.regression import RegressionSearch

_ROUNDS = (0.6, 0.4)  # shares of the budget
_FOR_SMOOTHS = 0.4  # of a time limit, at the most


class StructureSearch(RegressionSearch):
    """It weights the rows as its base class does. Each turn is a search for one function."""

    def __init__(
        self,
        structure: Structure,
        earlier: dict[str, str],
        options: Options,
        partition: Partition,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(replace(options, seeds=()), partition, budget, workers, rng)
        if len(self.rows.y) < (least := len(structure.parameters) + len(structure.constants)):
            raise ValueError(f"This template needs at least {least} rows.")
        self.structure, self._seed = structure, int(rng.integers(2**63))
        self._turns = [(name, share) for share in _ROUNDS for name in structure.parameters]
        self._running: RegressionSearch | None = None
        self._turn_began: State = {"budget": budget.state(), "n_epochs": 0}
        until = time.monotonic() + _FOR_SMOOTHS * budget.seconds_left
        self._smooths = fit_smooths(structure, self.finisher.data, self.loss, rng, until)
        for _ in range(2):
            smooths: Any = self._smooths  # called on rows as a formula is
            if self._reweigh([Pilot(smooths, 0, smooths.n_fitted)]):
                self._smooths = self._smooths.on(self.finisher.data, self.loss, until)
        self._start_from(earlier)

    def _start_from(self, earlier: dict[str, str]) -> None:
        """From lines through the smooths, and any parts of an earlier result."""
        self._earlier, self._found, self._solutions = earlier, list[Pool](), list[Solution]()
        here = self._smooths.around(self.sample)
        self._pools = {
            f: simplest_forms(self._rows_for(f, here)) for f in self.structure.parameters
        }
        self._parts: Parts = {name: [value] for name, value in self._smooths.constants.items()}
        self._parts |= {name: pool[0] for name, pool in self._pools.items()}
        if earlier:
            parts = {name: self._read(text) for name, text in earlier.items()}
            self._adopt(combined(self, {f: [parts[f]] for f in self._pools}, parts, ()))

    def _read(self, text: str) -> list[Node]:
        return list(Formula.parse(text, None, self.options.operators).nodes)

    @property
    def joint_finisher(self) -> JointFinisher:
        return JointFinisher(self.structure, self.finisher)

    def _reweigh(self, pilots: list[Pilot]) -> bool:
        """Whether the rows' weights changed, by the noise around the likeliest of these."""
        if not self.options.infers_noise:
            return False
        before = self.sample.weights
        self.pilot, self.noise = likeliest(pilots, self.unweighted_sample)
        self._weigh()
        return not np.allclose(before, self.sample.weights)

    def _rows_for(self, function: str, here: Linearisation) -> Data:
        return working_target(self.structure, function, here, self.sample, self.loss)

    def _start(self, turn: int) -> RegressionSearch:
        (function, share), budget = self._turns[turn], self.budget
        share /= sum(later for _, later in self._turns[turn:])
        here, seeds = self._smooths.around(self.sample), []
        if self._solutions:
            here = self.structure.around(self._parts, self.sample)
            seeds = [self._parts[function], *self._pools[function]]
        work, deadline = None, None
        if self.options.effort is not None or self.options.time_limit is None:
            work = max(share * (budget.planned - budget.done), 1.0)
        if self.options.time_limit is not None:
            deadline = time.monotonic() + 0.8 * share * budget.seconds_left
        own = Budget(work, deadline, self._workers.count, planned=budget.planned)
        rows, rng = self._rows_for(function, here), np.random.default_rng([self._seed, turn])
        likeliest_parts = self._parts | {function: self._pools[function][0]}
        was_refused = turn >= len(self._pools) and not self.joint_finisher.allows(likeliest_parts)
        rules = own_constraints(
            self.structure, function, here, rows, self.options.constraints, was_refused
        )
        options = replace(self.options, constraints=rules)
        return function_search(
            self.structure, function, rows, seeds, options, own, self._workers, rng
        )

    def _take(self, pool: Pool) -> None:
        """What a turn found. Formulas are combined at the end of each round."""
        function = self._turns[len(self._found)][0]
        self._found, self._running = [*self._found, pool], None
        self._pools[function] = pool
        if not self._solutions:
            self._parts[function] = self._pools[function][0]
        if len(self._found) % len(self._pools) == 0:
            self._adopt(self._combined(self._pools))
        if len(self._found) == len(self._pools) and self._solutions and not self._is_over():
            joint, best = self._solutions[0]
            self._reweigh([self.pilot, Pilot(best.formula, 0, len(joint.fit.free))])

    def _adopt(self, solutions: list[Solution]) -> None:
        self._solutions = solutions
        self._parts = dict(solutions[0].joint.parts) if solutions else self._parts

    def _combined(self, pools: dict[str, Pool]) -> list[Solution]:
        return combined(self, pools, self._parts, self._solutions)

    def solutions(self) -> list[Solution]:
        """The best first, with what a turn that was cut short has found."""
        if self._running is None:
            is_current = self._solutions and len(self._found) % len(self._pools) == 0
            return self._solutions if is_current else self._combined(self._pools)
        function = self._turns[len(self._found)][0]
        return self._combined(self._pools | {function: pool_of(self._running)})

    def _is_over(self) -> bool:
        if not self._solutions:
            return len(self._found) == len(self._turns)
        is_exact = self._solutions[0].joint.fit.loss < EXACT ** (self.loss.order / 2)
        return is_exact or len(self._found) == len(self._turns) or not self.budget.seconds_left

    def __iter__(self) -> Iterator[Generation]:
        while not self._is_over():
            self._turn_began = {"budget": self.budget.state(), "n_epochs": len(self.history)}
            turn, done = len(self._found), self.budget.done
            evaluations = self.history[-1].row_evaluations if self.history else 0
            self._running = running = self._start(turn)
            for epoch in running:
                self.budget.done = done + running.budget.done
                leader = self._leader_with({self._turns[turn][0]: list(epoch.formula.nodes)}, epoch)
                record = self._record(running.islands, epoch.layer, leader)  # type: ignore[arg-type]
                record.row_evaluations += evaluations
                self.history.append(record)
                yield record
            self._take(pool_of(running))

    def _leader_with(self, parts: Parts, epoch: Generation) -> Leader:
        formula = self.structure.formula(self._parts | parts, self.rows.names)
        losses = (
            self.loss.in_user_units(self.loss.mean(rows, formula(rows.X))) if rows else np.nan
            for rows in (self.unweighted_sample, self.partition.validation)
        )
        return Leader(formula, formula.size, epoch.mean_size, *losses)

    def state(self) -> State:
        """As of the turn's start, from which it is run again."""
        pools = [[str(Formula(tuple(nodes))) for nodes in pool] for pool in self._found]
        own = {"template": self.structure.text, "earlier": self._earlier, "pools": pools}
        return self._turn_began | own

    def restore(self, state: State) -> None:
        if state["template"] != self.structure.text:
            raise ValueError("the template differs from the stopped search's")
        self.budget.restore(state["budget"])
        self._turn_began = {name: state[name] for name in self._turn_began}
        del self.history[state["n_epochs"] :]
        self._start_from(state["earlier"])
        for pool in state["pools"]:
            self._take(list(map(self._read, pool)))


def structure_task(
    structure: Structure, schema: Schema, options: Options, earlier: Result | None = None
) -> tuple[Any, Any, Any]:
    """The `task` with which `search.run.search` finds formulas that have this structure.

    It goes on from an `earlier` result for the same template.
    """
    structure, seed = _checked(structure, schema, options), dict[str, str]()
    if earlier and earlier.chosen.template == structure.text:
        seed = {name: str(body) for name, body in structure_front.functions_of(earlier).items()}
        seed |= {name: repr(value) for name, value in earlier.chosen.constants.items()}
    return partial(StructureSearch, structure, seed), structure_front, lambda search, result: result


def _checked(structure: Structure, schema: Schema, options: Options) -> Structure:
    """For this table's columns, or a ValueError."""
    names, rules = schema.variables, options.constraints
    if options.start is not None:
        raise ValueError("A template with unknown functions cannot have a start. Use warm_start.")
    if protected := [op.definition for op in PROTECTED.values() if op in structure.skeleton]:
        raise ValueError(f"Protected operators are for classic GP: {protected[0]}.")
    if options.dimensions is not None:
        raise ValueError("With unknown functions in the template, constants must carry units.")
    if lookups := [name for name in structure.variables if name in schema.lookups]:
        raise ValueError(
            f"template: {lookups[0]} cannot be fitted beside unknown functions. Give each label's "
            "indicator, such as `sex=male`, a constant of its own."
        )
    for function, arguments in structure.calls.values():
        if function in (*names, *schema.columns):
            raise ValueError(f"template: {function} is a column, not a function. Is a * missing?")
        for nodes in (nodes for nodes in arguments if not set(nodes) & set(names)):
            raise ValueError(
                f"template: the argument {Formula(nodes)} of {function} uses none of the columns "
                f"{list(names)[:8]}. For an unknown number, write a name without brackets."
            )
    if odd := [n for n in structure.variables if n not in names and not n.isidentifier()]:
        raise ValueError(f"template: {odd[0]!r} is none of the columns {list(names)[:8]}.")
    read_template(Formula(tuple(structure.skeleton)), names)
    if missing := [name for name in rules.required if name not in structure.variables]:
        raise ValueError(f"constraints: {missing} are required, but are not in the template.")
    if used := [name for name in rules.excluded if name in structure.variables]:
        raise ValueError(f"constraints: {used} are excluded, but are in the template.")
    structure = replace(structure, columns=frozenset(names))
    if (
        least := len(structure.filled({f: [1.0] for f in structure.parameters}))
    ) > options.max_size:
        raise ValueError(f"The template needs a max_size of at least {least}.")
    return structure
