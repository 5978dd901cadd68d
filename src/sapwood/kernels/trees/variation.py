"""Making trees: the first population, selection, crossover and mutation."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.randomness import below, uniform
from sapwood.kernels.trees.graph import (
    CONSTANT,
    FIRST_OPERATOR,
    MAX_DEPTH,
    NOTHING,
    VARIABLE,
    put,
)

MAX_TREE_SIZE = 100_000
MUTATION_DEPTH = 4
_CUTS_AT_OPERATORS = 0.9  # Koza's bias: most nodes are leaves, and swapping those changes little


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
    nodes: np.ndarray, root: int, depth: int, full: bool, rules: Rules, stream: np.ndarray
) -> int:
    """Grow a tree at `root`, level by level, and return the next free index."""
    n_operators = len(rules.arities)
    n_leaves = len(rules.variables) + rules.has_constants
    # With many columns, an even choice among all primitives would almost always be a leaf.
    leaf_share = 0.0 if full else min(0.5, n_leaves / (n_leaves + n_operators))
    nodes[root].depth = depth  # until the end, the depth still allowed below a node
    index, end = root, root + 1
    while index < end:
        node = nodes[index]
        node.left, node.right, node.value = NOTHING, NOTHING, 0.0
        if node.depth == 0 or (index > root and uniform(stream) < leaf_share):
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
    for index in range(end - 1, root - 1, -1):
        node = nodes[index]
        put(nodes, index, node.code, node.left, node.right, node.value)
    return end


@kernel
def plant(
    nodes: np.ndarray, depths: np.ndarray, rules: Rules, stream: np.ndarray
) -> tuple[int, np.ndarray]:
    """One tree of each given depth, full and freely grown by turns."""
    roots = np.empty(len(depths), np.int32)
    end = NOTHING + 1
    for tree in range(len(depths)):
        roots[tree] = end
        end = _random_tree(nodes, end, depths[tree], tree % 2 == 0, rules, stream)
    return end, roots


@helper
def _tournament(fitness: np.ndarray, size: int, stream: np.ndarray) -> int:
    winner = below(stream, len(fitness))
    for _ in range(size - 1):
        rival = below(stream, len(fitness))
        winner = rival if fitness[rival] < fitness[winner] else winner
    return winner


@helper
def _either(condition: bool, chosen: int, otherwise: int) -> Any:
    """With no branch, since the way down a tree cannot be predicted."""
    return np.uint32(otherwise ^ ((otherwise ^ chosen) & -np.int64(condition)))


@helper
def _cut(nodes: np.ndarray, root: int, path: np.ndarray, stream: np.ndarray) -> tuple[Any, int]:
    """Choose a subtree. Returns it and its level; `path` gets each node above it and the side."""
    at_operator = nodes[root].size > 1 and uniform(stream) < _CUTS_AT_OPERATORS
    node = nodes[root]
    rank = below(stream, node.size - node.leaves if at_operator else node.leaves)
    index, level = np.uint32(root), 0
    size_weight, leaf_weight = int(at_operator), 1 - 2 * at_operator
    while (rank > 0) if at_operator else (node.size > 1):
        left = nodes[node.left]
        rank -= size_weight
        on_left = size_weight * left.size + leaf_weight * left.leaves
        goes_right = rank >= on_left
        rank -= on_left * goes_right
        path[np.uint32(level), 0], path[np.uint32(level), 1] = index, goes_right
        index = _either(goes_right, node.right, node.left)
        node = nodes[index]
        level += 1
    return np.int64(index), level


@helper
def _graft(nodes: np.ndarray, end: int, path: np.ndarray, branch: int) -> int:
    """Copy the nodes of `path`, from the cut up, above `branch`. Returns the new root."""
    for level in range(len(path) - 1, -1, -1):
        above, goes_right = nodes[path[level, 0]], path[level, 1]
        left = _either(goes_right, above.left, branch)
        right = _either(goes_right, branch, above.right)
        put(nodes, end, above.code, left, right, above.value)
        branch = end
        end += 1
    return branch


@kernel
def breed(
    nodes: np.ndarray,
    end: int,
    roots: np.ndarray,
    fitness: np.ndarray,
    children: np.ndarray,
    rules: Rules,
    stream: np.ndarray,
) -> int:
    """Fill `children` with new trees, stored from `end` on, and return the next free index.

    A child that would break a limit is replaced by its parent, as in Koza's GP.
    """
    path = np.empty((MAX_DEPTH + 1, 2), np.uint32)
    for child in range(len(children)):
        parent = roots[_tournament(fitness, rules.tournament_size, stream)]
        children[child] = parent
        choice = uniform(stream)
        if choice < rules.crossover_probability:
            donor = roots[_tournament(fitness, rules.tournament_size, stream)]
            branch, _ = _cut(nodes, donor, path, stream)
        elif choice < rules.crossover_probability + rules.mutation_probability:
            branch = end
            depth = below(stream, min(MUTATION_DEPTH, rules.max_depth) + 1)
            end = _random_tree(nodes, end, depth, False, rules, stream)
        else:
            continue
        removed, level = _cut(nodes, parent, path, stream)
        size = nodes[parent].size - nodes[removed].size + nodes[branch].size
        if level + nodes[branch].depth <= rules.max_depth and size <= MAX_TREE_SIZE:
            children[child] = _graft(nodes, end, path[:level], branch)
            end += level
    return end
