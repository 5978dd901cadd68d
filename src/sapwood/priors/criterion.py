"""`Criterion`: likelihood plus description length, by which one formula is preferred to another.

All lengths are in nats. A formula's score is twice its total for each row, so that a difference of
0.01 is worth 1% of the squared error.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Schema
from sapwood.formula import Node
from sapwood.formula.numbers import as_exact
from sapwood.formula.postfix import fold
from sapwood.operators import Operator

EXACT = 1e-14  # a smaller share of the variance is left only by rounding, in float32 data too
LAWLIKE = 0.02  # the share of variance below which the data may follow a law
STEEP, FAINT = 5.0, 0.08  # exponents
FLAT = 0.15  # the range of a function's values, over their size
RADIANS_IN_A_BEND = 8.0
SLIGHT = 1e-5  # a shift of this share of a value's range only hides a pole at 0
HIGH_LEVERAGE = 0.3
WIDE_RANGE = 2.5  # times the target's

_ARITHMETIC = {"add": 0.1, "sub": 0.1, "neg": 0.0, "mul": 0.2, "div": 0.6, "pow": 0.4}
_POWERS = {"pow", "square", "sqrt"}
_WAVES = {"sin", "cos", "tan"}
_CORNERS = {"min", "max", "abs"}
_FEWEST_LEVELS = 12
_EXPLOSION = 1e9  # times the target's range, within one range of the data: as bad as a pole

FUNCTION, WAVE, POWER, ROOT = 1, 2, 4, 8  # a root is any power that need not be whole


def kind_of(node: Node) -> int:
    """Flags. A reader sees a function in any operator but arithmetic, powers and roots."""
    name = node.name if isinstance(node, Operator) else "add"
    is_function = name not in _ARITHMETIC and name not in _POWERS
    return (
        FUNCTION * is_function
        + WAVE * (name in _WAVES)
        + POWER * (name in _POWERS)
        + ROOT * (name in ("pow", "sqrt"))
    )


def may_be_flat(node: Node) -> bool:
    """Whether a reader is misled if it hardly varies, as in x**0.01 or deep in the tail of tanh."""
    return isinstance(node, Operator) and node.name in ("pow", "tanh", "exp", "erf")


class Code(NamedTuple):
    """The description length of a formula's structure, and the part that is hard to read."""

    length: float = 0.0
    obscurity: float = 0.0

    def plus(self, other: Code) -> Code:
        return Code(self.length + other.length, self.obscurity + other.obscurity)


class Evidence(NamedTuple):
    """What a table can tell. Targets that tie say less than as many different ones."""

    n_rows: float
    n_values: float = math.inf
    ties: float = 0.0  # the description length of which row has which value


class Domain(NamedTuple):
    """Where a formula is to be used."""

    probes: Mapping[str, np.ndarray]  # for each column, a row near the data and a row further out
    repeats: Mapping[str, float]  # for each column, the number of rows with each value
    span: float  # of the target
    charges: Mapping[str, float] = {}  # for each lookup
    indicators: Collection[str] = ()
    n_rows: float = math.inf


def charges_of(schema: Schema, n_rows: float = 1.0, n_values: float = math.inf) -> dict[str, float]:
    """For each lookup, the description length of what it memorises of this many rows.

    A label takes no more than the choice of one of the target's `n_values`.
    """
    lookups: dict[str, Any] = {name: schema.encodings[name] for name in schema.lookups}
    return {
        name: min(n_rows * one.charge, len(one.values) * (1 + math.log(n_values)))
        for name, one in lookups.items()
    }


def repeats_of(columns: np.ndarray) -> np.ndarray:
    """By (row, column). Only different values are evidence of a period."""
    levels = 1 + np.count_nonzero(np.diff(np.sort(columns, axis=0), axis=0), axis=0)
    return np.maximum(len(columns) / np.maximum(levels, _FEWEST_LEVELS), 1)


@dataclass(frozen=True)
class Criterion:
    """The lowest score is the best."""

    variable: float = 0.6  # times 1 + log(number of columns)
    constant: float = 0.7
    digits: float = 0.75  # the share of a row that a constant's digits take
    function: float = 0.8
    few_rows: float = 12.0
    bend: float = 1.5
    output_range: float = 7.0

    wave: float = 5.0
    corner: float = 4.0
    nesting: float = 4.0
    steep_power: float = 4.0
    pole: float = 3.0
    # For each variable, and each product, quotient or function that it is inside.
    depth: Code = Code(0.7, 0.27)  # noqa: RUF009

    # Evidence grows with the rows, and a reader's patience does not.
    rows_for_a_node: float = 650.0
    rows_for_obscurity: float = 250.0
    long_formula: float = 114.0  # nodes
    usually_explained: float = 1.4

    def of_variable(self, n_columns: int) -> float:
        return self.variable * (1 + math.log(n_columns))

    def of_node(self, node: Node) -> Code:
        """Apart from variables and fitted constants. Simpler exact numbers are shorter."""
        if isinstance(node, Operator):
            is_trigonometric = node.name.removeprefix("a") in _WAVES
            obscurity = self.wave * is_trigonometric + self.corner * (node.name in _CORNERS)
            return Code(_ARITHMETIC.get(node.name, self.function), obscurity)
        exact = as_exact(node) if isinstance(node, float) else None
        return Code(math.log(exact.complexity) if exact else 0.0)

    def total(self, code: Code, n_rows: float) -> float:
        return code.length + code.obscurity * (1 + n_rows / self.rows_for_obscurity)

    def of_primitive(self, pattern: Sequence[Node], n_rows: float) -> float:
        """For the kernels, which add these up."""
        length = sum(self.total(self.of_node(node), n_rows) for node in pattern)
        return length + self.constant * ("c" in pattern)

    def of_formula(self, nodes: Sequence[Node], domain: Domain, is_standard: bool = False) -> Code:
        """A standard curve is known to the reader, so only its variable is described."""
        variables = [node for node in nodes if isinstance(node, str)]
        parts = [Code(self.of_variable(len(domain.probes)))] * len(variables)
        parts += [Code(domain.charges.get(name, 0)) for name in dict.fromkeys(variables)]

        def leaf(node: str | float) -> _Subtree:
            if isinstance(node, float):
                return _Subtree(np.float64(node))
            n_bends = int(node in domain.indicators)
            return _Subtree(domain.probes[node], repeats=domain.repeats[node] - 1, n_bends=n_bends)

        def branch(operator: Operator, arguments: list[_Subtree]) -> _Subtree:
            subtree, code = self._of_branch(operator, arguments)
            parts.append(code)
            return subtree

        with np.errstate(all="ignore"):
            outputs = fold(nodes, leaf, branch).values
            near = outputs[0][np.isfinite(outputs[0])] if variables else []
            output_range = _log1p(np.ptp(near) / (WIDE_RANGE * domain.span)) if len(near) else 0
            # Any good formula spans the target, so `score` must not charge few rows more for that.
            output_range -= min(output_range, _log1p(1 / WIDE_RANGE)) / (
                1 + domain.n_rows / self.few_rows
            )
            explodes = len(near) and np.nanmax(np.abs(outputs)) > _EXPLOSION * domain.span
        parts.append(Code(0, self.pole * explodes))
        parts = parts[:1] if is_standard else [*parts, *map(self.of_node, nodes)]
        return Code(*map(float, np.sum([*parts, Code(self.output_range * output_range)], axis=0)))

    def _of_branch(self, operator: Operator, parts: list[_Subtree]) -> tuple[_Subtree, Code]:
        """What an operator costs for its arguments: nesting, poles, steepness and bends."""
        values, kind = [one.values for one in parts], kind_of(operator)
        result, a, b = operator.function(*values), values[0], values[-1]
        if not np.ndim(result):
            return _Subtree(result), Code()
        exponent = b if operator.name == "pow" and not np.ndim(b) else 1
        is_whole = operator.name == "pow" and exponent % 1 == 0 and not np.ndim(b)
        kind &= ~ROOT if is_whole else kind
        has_function, n_bends = any(p.has_function for p in parts), sum(p.n_bends for p in parts)
        # A function in a function is the worst. A root or an indicator in any bend is less bad.
        nesting = (n_bends * bool(kind) + bool(kind & parts[0].kind & POWER)) / 2
        nesting += 1.5 * (has_function and bool(kind & FUNCTION))
        is_flat = (
            may_be_flat(operator)
            and not is_whole
            and np.ptp(result[0]) < FLAT * np.abs(result[0]).min()
        )
        divisor = b if operator.name == "div" else a if exponent < 0 else 1
        has_pole = np.min(divisor) < 0 < np.max(divisor) or np.isnan(result).any()
        if operator.name == "add" and np.ndim(a) != np.ndim(b):
            shift, near = (b, a[0]) if np.ndim(a) else (a, b[0])
            has_pole |= 0 < shift < SLIGHT * near.max() and 0 <= near.min() < SLIGHT * near.max()
        is_first = not any(np.isnan(value).any() for value in values)
        is_odd = not FAINT < abs(exponent) <= STEEP
        obscurity = self.nesting * nesting + self.steep_power * (is_odd or is_flat)
        repeats = sum(one.repeats for one in parts)
        length = self.wave * repeats * bool(kind & WAVE)
        if kind & WAVE or operator.name in ("tanh", "erf"):
            length += self.bend * _log1p((np.ptp(a[0]) / RADIANS_IN_A_BEND) ** 2) / 2
        n_bends = int(bool(kind & (FUNCTION | ROOT))) if kind else n_bends
        subtree = _Subtree(result, kind, has_function or bool(kind & FUNCTION), repeats, n_bends)
        return subtree, Code(length, obscurity + self.pole * (has_pole and is_first))

    def of_depth(self, nodes: Sequence[Node], has_link: bool = False) -> Code:
        """A sum of short terms is read one term at a time, and a tangle only as a whole."""

        def branch(operator: Operator, parts: list[tuple[int, int]]) -> tuple[int, int]:
            counts, depths = zip(*parts, strict=True)
            is_weight = {"mul": not all(counts), "div": not counts[-1]}.get(operator.name)
            is_linear = is_weight or operator.name in ("add", "sub", "neg")
            return sum(counts), sum(depths) + sum(counts) * (not is_linear)

        count, depth = fold(nodes, lambda leaf: (int(isinstance(leaf, str)), 0), branch)
        return Code(*(part * max(depth - count * has_link, 0) for part in self.depth))

    def of_leverage(self, leverages: np.ndarray, errors: np.ndarray) -> Code:
        """What a formula loses on the rows that bend it most, if each is left out of the fit."""
        high = np.minimum(leverages[is_high := leverages > HIGH_LEVERAGE], 0.97)
        squares = np.maximum(errors[is_high] ** 2 / (np.mean(errors**2) + EXACT), 1 - high)
        return Code(float(np.sum(squares * ((1 - high) ** -2 - 1) / 2 - high)))

    def of_angles(self, nodes: Sequence[Node]) -> float:
        """The obscurity that is spared where a wave's argument has no fitted constant."""

        def branch(operator: Operator, parts: list[tuple[bool, int]]) -> tuple[bool, int]:
            is_exact = all(exact for exact, _ in parts)
            is_angle = is_exact and operator.name.removeprefix("a") in _WAVES
            return is_exact, is_angle + sum(count for _, count in parts)

        counted = fold(
            nodes, lambda leaf: (isinstance(leaf, str) or bool(as_exact(leaf)), 0), branch
        )
        return self.wave * counted[1]

    def of_shrunk(self, left_out: float, n_used: int, n_columns: int) -> Code:
        """A ridge regression, whose loss on left-out rows stands for its constants' length."""
        columns = max(3.5 + math.log(math.comb(n_columns, n_used)) / 2 - n_used / 4, 2)
        return Code(columns + left_out - (self.constant + 0.5) * n_used)

    def score(self, share: float, n_fitted: float, code: Code, size: float, of: Evidence) -> float:
        """`share` is that of the target's variance which the formula leaves, or its like.

        A constant is given to the precision of the noise, which takes most of what one row tells.
        """
        n, used = of.n_rows, self.digits * n_fitted
        for_a_row = -math.log((max(share, EXACT) + 1e-3 * share) * n / max(n - n_fitted, 0.5)) / 2
        gain = max(n - used, 0.5) * for_a_row
        if for_a_row > 0:
            gain = min(gain, max(of.n_values - 1 - n_fitted, 1e-9) * for_a_row + of.ties)
        # Near a law, the right form matters more to a reader than a plain one.
        rows_to_read = n * min(share / (LAWLIKE / 4), 1)
        # On a handful of rows, structure fits noise as well as constants do.
        length = (
            self.total(code, rows_to_read) * (1 + self.few_rows / n)
            + self.constant * n_fitted
            + self._for_reading(size, 2 * for_a_row) * n / self.rows_for_a_node
        )
        return 2 * (length - gain) / n

    def _for_reading(self, size: float, explained: float) -> float:
        """In nodes. Patience falls as a formula grows, and each node is judged beside the whole.

        `explained` is the logarithm of the factor by which the formula lowers the variance.
        """
        worth = min((max(explained, 0) / self.usually_explained) ** 0.6, 1.5)
        return worth * size * (0.4 + size / self.long_formula)

    def of_nodes(self, count: int, n_rows: float) -> float:
        """About what this many ordinary nodes add to a score."""
        return 2 * count * (self.constant / n_rows + 1 / self.rows_for_a_node)

    def worth_of_a_constant(self, share: float, n_rows: float) -> float:
        """The number of standard errors from 0 at which it pays for itself and its operator."""
        digits = -self.digits * math.log(min(max(share, EXACT), 1)) / 2
        return math.sqrt(2 * (self.constant + digits + 2 * n_rows / self.rows_for_a_node))

    def optimism(self, n_fitted: float, code: Code, n_rows: float) -> float:
        """The expected ratio of the variance left on new rows to that left on training rows."""
        return math.exp(min((2 * n_fitted + max(code.length, 0)) / max(n_rows - n_fitted, 1), 100))

    def ranked(self, trees: np.ndarray) -> np.ndarray:
        """The kernels' models, best first."""
        scores = trees["score"] + 2 * trees["size"] / self.rows_for_a_node
        return trees.take(scores.argsort(kind="stable"))

    def leader(self, trees: np.ndarray) -> np.ndarray:
        return self.ranked(trees)[0]

    def leaders_of_classes(self, trees: np.ndarray) -> np.ndarray:
        """The same for a pair of classes, and then the best whatever its size.

        Beside a rare class, a node has less loss to gain.
        """
        sizes = trees["size"] * min(trees["loss"][0] - 1, 1.0)
        scores = trees["score"] + np.outer([1, 0], sizes) / self.rows_for_a_node
        return trees[scores.argmin(axis=1)]

    def knees(self, trees: np.ndarray) -> np.ndarray:
        """The kernels' models that are best for some penalty on each node, largest first."""
        penalties = np.array([0.01, 0.05, 0.2, 0.6])[:, None]
        best = (trees["score"] + penalties * trees["size"]).argmin(axis=1) if len(trees) else []
        return trees[np.unique(best)[::-1].astype(np.intp)]

    def of_classes(self, found: Code, n_used: int, n_columns: int, n_rows: float) -> Code:
        """A model of classes, with `found` terms and `n_used` plain columns.

        Shrinkage and the left-out loss make up for most of the choice, but less on a wide table.
        """
        share = max(0.25, n_columns / (n_columns + n_rows))
        choice = found.length + math.log(math.comb(n_columns, n_used))
        # On pure noise, the best of many models beats the classes' shares by about this much.
        any_terms = 3 * self.of_variable(n_columns) if n_used or found.length else 0.0
        return Code(share * choice + any_terms, found.obscurity)

    def score_of_classes(
        self, left_out: float, code: Code, size: int, n_rows: float, entropy: float
    ) -> float:
        """A log loss. Ten more nodes matter less to a reader the more there are already.

        `entropy` is the loss that telling the rarest class from each other one could save.
        """
        worth = 0.08 * min(math.sqrt(1500 / n_rows), 1)  # more rows can carry more terms
        for_size = worth * min(entropy, math.log(2)) * math.log(size + 60)
        return left_out + self.total(code, n_rows) / n_rows + for_size

    def smallest_as_good(
        self, costs: Sequence[np.ndarray], groups: np.ndarray, rng: np.random.Generator
    ) -> int:
        """The first model whose loss is within one bootstrap standard error of the last one's.

        `costs` holds each model's weighted loss on each validation row. Whole groups are resampled.
        """
        _, members = np.unique(groups, return_inverse=True)
        members %= 2000  # merging groups keeps their sums independent, and the replicates cheap
        n_groups = int(members.max()) + 1
        counts = rng.multinomial(n_groups, np.full(n_groups, 1 / n_groups), 400)
        for index, own in enumerate(costs[:-1]):
            with np.errstate(all="ignore"):
                excess = np.bincount(members, own - costs[-1])
                # An excess that is large on every group is no less real for being uneven.
                if excess.sum() <= min(np.std(counts @ excess), 0.25 * costs[-1].sum()):
                    return index
        return len(costs) - 1


class _Subtree(NamedTuple):
    values: Any
    kind: int = 0
    has_function: bool = False
    repeats: float = 0.0
    n_bends: int = 0  # functions, roots and indicators that are not yet inside another


def _log1p(value: float) -> float:
    return math.log1p(value) if value < math.inf else 100.0
