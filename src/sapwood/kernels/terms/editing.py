"""Cutting and joining trees."""

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.randomness import below
from sapwood.kernels.terms.records import FLIP, MAX_TERM_NODES, SHIFT, SUM

UNSET = np.nan  # a constant that gets its value when the tree is first evaluated


@helper
def first_of(tree: np.record, root: int) -> int:
    """Where the subtree at `root` starts."""
    return root - tree.nodes[root].span + 1


@helper
def left_of(tree: np.record, root: int) -> int:
    """The first argument of a node with two. The last argument is always at `root - 1`."""
    return root - 1 - tree.nodes[root - 1].span


@helper
def push(tree: np.record, code: int, arity: int, column: int, constant: float) -> None:
    """Append a node that takes the last `arity` subtrees as its arguments."""
    first = tree.length
    for _ in range(arity):
        first -= tree.nodes[first - 1].span
    node = tree.nodes[tree.length]
    node.code, node.column, node.constant = code, column, constant
    node.span = tree.length - first + 1
    tree.length += 1


@helper
def push_subtree(tree: np.record, source: np.record, root: int) -> None:
    for index in range(first_of(source, root), root + 1):
        tree.nodes[tree.length] = source.nodes[index]
        tree.length += 1


@helper
def copy_subtree(tree: np.record, source: np.record, root: int) -> None:
    tree.length = 0
    push_subtree(tree, source, root)


@helper
def splice(tree: np.record, root: int, piece: np.record) -> None:
    """Put `piece` in the place of the subtree at `root`, if there is room."""
    first = first_of(tree, root)
    growth = piece.length - tree.nodes[root].span
    if tree.length + growth > MAX_TERM_NODES:
        return
    n_after = tree.length - 1 - root
    for count in range(n_after):
        index = tree.length - 1 - count if growth > 0 else root + 1 + count
        is_ancestor = first_of(tree, index) <= first
        tree.nodes[index + growth] = tree.nodes[index]
        tree.nodes[index + growth].span += growth * is_ancestor
    for index in range(piece.length):
        tree.nodes[first + index] = piece.nodes[index]
    tree.length += growth


@helper
def count_terms(model: np.record) -> int:
    count, sum_node = 0, model.length - 1
    while sum_node > 0:
        count, sum_node = count + 1, left_of(model, sum_node)
    return count


@helper
def random_term(model: np.record, stream: np.ndarray) -> int:
    """The root of a term. It comes just before the sum node that adds it to the model."""
    sum_node = model.length - 1
    for _ in range(below(stream, count_terms(model))):
        sum_node = left_of(model, sum_node)
    return sum_node - 1


@helper
def add_terms(model: np.record, source: np.record, root: int, weight: float) -> None:
    """Add `weight` times a subtree to a model. The parts of a sum become terms of their own."""
    while True:
        node = source.nodes[root]
        if node.code in (SHIFT, FLIP):
            model.nodes[0].constant += weight * node.constant
            root, weight = root - 1, -weight if node.code == FLIP else weight
            continue
        is_sum = node.code == SUM
        push_subtree(model, source, root - is_sum)
        push(model, SUM, 2, 0, weight * node.constant if is_sum else weight)
        if not is_sum:
            return
        root = left_of(source, root)
