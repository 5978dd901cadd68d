"""Making trees: the first population, selection, crossover and mutation."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.randomness import below, uniform
from sapwood.kernels.trees.graph import (
    CONSTANT,
    FIRST_OPERATOR,
    NODE,
    NOTHING,
    VARIABLE,
    put,
)

MAX_TREE_SIZE = 100_000
MUTATION_DEPTH = 4
_CUTS_AT_OPERATORS = 0.9  # Koza's bias: most nodes are leaves, and swapping those changes little

# The way down to a cut: where it has got to, and how many operators, or leaves, it has yet to pass.
_CUT = np.dtype([(name, np.uint32) for name in ("node", "rank", "at_operator", "level")])


class Rules(NamedTuple):
    """What trees may hold, and how they vary."""

    arities: np.ndarray
    variables: np.ndarray  # the numbers of the columns that may be used
    has_constants: bool
    constant_low: float
    constant_high: float
    constant_scale: float  # a power of 10 that makes constants whole, so that they print short
    max_depth: int
    tournament_size: int
    crossover_probability: float
    mutation_probability: float


@helper
def _put_leaf(nodes: np.ndarray, index: int, rules: Rules, stream: np.ndarray) -> None:
    choice = below(stream, len(rules.variables) + rules.has_constants)
    if choice < len(rules.variables):
        code, value = VARIABLE, float(rules.variables[choice])
    else:
        code = CONSTANT
        value = rules.constant_low + uniform(stream) * (rules.constant_high - rules.constant_low)
        value = np.rint(value * rules.constant_scale) / rules.constant_scale
    nodes[index].code, nodes[index].value = code, value


@helper
def _random_tree(
    nodes: np.ndarray, start: int, depth: int, full: bool, rules: Rules, stream: np.ndarray
) -> int:
    """Grow a tree from `start` on, level by level. Its root ends up last, and is returned."""
    n_operators = len(rules.arities)
    n_leaves = len(rules.variables) + rules.has_constants
    # With many columns, an even choice among all primitives would almost always be a leaf.
    leaf_share = 0.0 if full else min(0.5, n_leaves / (n_leaves + n_operators))
    nodes[start].depth = depth  # until the end, the depth still allowed below a node
    index, end = start, start + 1
    while index < end:
        node = nodes[index]
        node.left, node.right, node.value = NOTHING, NOTHING, 0.0
        if node.depth == 0 or (index > start and uniform(stream) < leaf_share):
            _put_leaf(nodes, index, rules, stream)
        else:
            operator = below(stream, n_operators)
            node.code, node.left = FIRST_OPERATOR + operator, end
            if rules.arities[operator] == 2:
                node.right = end + 1
            for _ in range(rules.arities[operator]):
                nodes[end].depth = node.depth - 1
                end += 1
        index += 1
    mirror = start + end - 1
    for index in range(start, (mirror + 1) // 2):
        nodes[end] = nodes[index]
        nodes[index] = nodes[mirror - index]
        nodes[mirror - index] = nodes[end]
    for index in range(start, end):
        node = nodes[index]
        left, right = (
            (mirror - node.left) * (node.left > 0),
            (mirror - node.right) * (node.right > 0),
        )
        put(nodes, index, node.code, left, right, node.value)
    return end - 1


@kernel
def plant(
    nodes: np.ndarray, depths: np.ndarray, rules: Rules, stream: np.ndarray
) -> tuple[int, np.ndarray]:
    """One tree of each given depth, full and freely grown by turns."""
    roots = np.empty(len(depths), np.uint32)
    last = NOTHING
    for tree in range(len(depths)):
        roots[tree] = last = _random_tree(
            nodes, last + 1, depths[tree], tree % 2 == 0, rules, stream
        )
    return last + 1, roots


@helper
def _tournament(fitness: np.ndarray, size: int, stream: np.ndarray) -> Any:
    winner = np.uint32(below(stream, len(fitness)))
    best = fitness[winner]
    for _ in range(size - 1):
        rival = np.uint32(below(stream, len(fitness)))
        winner, best = _either(fitness[rival] < best, rival, winner), min(best, fitness[rival])
    return winner


@helper
def _either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """With no branch, for a condition that cannot be predicted."""
    return np.uint32(otherwise ^ ((otherwise ^ chosen) & -np.int64(condition != 0)))


@helper
def _draw_cut(cut: np.record, nodes: np.ndarray, root: int, stream: np.ndarray) -> None:
    node = nodes[root]
    at_operator = node.size > 1 and uniform(stream) < _CUTS_AT_OPERATORS
    cut.node, cut.at_operator = root, at_operator
    cut.rank = below(stream, _either(at_operator, node.size - node.leaves, node.leaves))


@helper
def _is_above(node: np.record, rank: int, at_operator: int) -> bool:
    """Whether a cut lies further down."""
    return rank * at_operator + node.left * (1 - at_operator) != 0


@helper
def _descend(nodes: np.ndarray, cuts: np.ndarray, moving: np.ndarray, trails: np.ndarray) -> None:
    """Take all cuts down their trees, a level at a time.

    `trails` gets, by (level, cut), twice the node that is passed, plus 1 if the way goes right.
    """
    n_moving = level = 0
    for number in range(len(cuts)):
        cut = cuts[number]
        moving[np.uint64(n_moving)] = number
        n_moving += _is_above(nodes[cut.node], cut.rank, cut.at_operator)
    while n_moving:
        n_were_moving, n_moving, passed, level = n_moving, 0, trails[level], level + 1
        for position in range(n_were_moving):
            which = moving[position]
            cut = cuts[which]
            index, at_operator = cut.node, cut.at_operator
            node = nodes[index]
            left = nodes[node.left]
            on_left = _either(at_operator, left.size - left.leaves, left.leaves)
            rank = np.uint32(cut.rank - at_operator)
            goes_right = rank >= on_left
            rank = _either(goes_right, rank - on_left, rank)
            below_it = _either(goes_right, node.right, node.left)
            moving[np.uint64(n_moving)] = which
            n_moving += _is_above(nodes[below_it], rank, at_operator)
            cut.node, cut.rank, cut.level = below_it, rank, level
            passed[which] = 2 * index + goes_right


@helper
def _graft(nodes: np.ndarray, end: int, trail: np.ndarray, branch: Any) -> Any:
    """Copy a trail's nodes to `end`, from its cut up, above a new branch. Returns the root."""
    for back in range(len(trail)):
        passed = trail[np.uint64(len(trail) - 1 - back)]
        above, goes_right = nodes[np.uint32(passed >> 1)], passed & 1
        left = _either(goes_right, above.left, branch)
        right = _either(goes_right, branch, above.right)
        branch = np.uint32(end + back)
        put(nodes, branch, above.code, left, right, 0.0)
    return branch


@kernel
def breed(
    parents: np.ndarray,
    roots: np.ndarray,
    fitness: np.ndarray,
    elites: np.ndarray,
    rules: Rules,
    stream: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes, roots and origins of the next generation, which starts with the elites.

    A child that would break a limit is replaced by its parent, as in Koza's GP.
    """
    end, n_trees, deepest = len(parents), len(roots), 0
    for tree in range(n_trees):
        deepest = max(deepest, parents[roots[tree]].depth)
    nodes = np.empty(end + n_trees * (deepest + 2 ** (MUTATION_DEPTH + 1)), NODE)
    for index in range(end):
        nodes[index] = parents[index]
    children, origins = np.empty(n_trees, np.uint32), np.empty(n_trees, np.int32)
    for child in range(len(elites)):
        origins[child], children[child] = elites[child], roots[elites[child]]

    cuts, branches = np.zeros(n_trees, _CUT), np.zeros(n_trees, _CUT)
    for child in range(len(elites), n_trees):
        parent = _tournament(fitness, rules.tournament_size, stream)
        origins[child], children[child] = parent, roots[parent]
        choice = uniform(stream)
        if choice < rules.crossover_probability:
            donor = roots[_tournament(fitness, rules.tournament_size, stream)]
            _draw_cut(branches[child], nodes, donor, stream)
        elif choice < rules.crossover_probability + rules.mutation_probability:
            depth = below(stream, min(MUTATION_DEPTH, rules.max_depth) + 1)
            end = _random_tree(nodes, end, depth, False, rules, stream) + 1
            branches[child].node, branches[child].at_operator = end - 1, True
        else:
            continue
        _draw_cut(cuts[child], nodes, children[child], stream)

    moving, trails = np.empty(n_trees, np.uint32), np.empty((deepest, n_trees), np.uint32)
    _descend(nodes, branches, moving, trails)
    _descend(nodes, cuts, moving, trails)
    for child in range(n_trees):
        cut, branch = cuts[child], branches[child].node
        size = nodes[children[child]].size - nodes[cut.node].size + nodes[branch].size
        is_allowed = (cut.level + nodes[branch].depth <= rules.max_depth) & (size <= MAX_TREE_SIZE)
        if is_allowed & (branch != cut.node):
            children[child] = _graft(nodes, end, trails[: cut.level, child], branch)
            origins[child], end = -1, end + cut.level
    return nodes[:end], children, origins
