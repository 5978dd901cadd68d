"""Cutting and joining trees."""

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.randomness import below
from sapwood.kernels.terms.records import FLIP, MAX_TERM_GENES, SHIFT, SUM

UNSET = np.nan  # a constant that gets its value when the tree is first evaluated


@helper
def first_of(tree: np.record, root: int) -> int:
    """Where the subtree at `root` starts."""
    return root - tree.genes[root].span + 1


@helper
def left_of(tree: np.record, root: int) -> int:
    """The first argument of a gene with two. The last argument is always at `root - 1`."""
    return root - 1 - tree.genes[root - 1].span


@helper
def push(tree: np.record, form: int, arity: int, column: int, constant: float) -> None:
    """Append a gene that takes the last `arity` subtrees as its arguments."""
    first = tree.length
    for _ in range(arity):
        first -= tree.genes[first - 1].span
    gene = tree.genes[tree.length]
    gene.form, gene.column, gene.constant = form, column, constant
    gene.span = tree.length - first + 1
    tree.length += 1


@helper
def push_subtree(tree: np.record, source: np.record, root: int) -> None:
    for index in range(first_of(source, root), root + 1):
        tree.genes[tree.length] = source.genes[index]
        tree.length += 1


@helper
def copy_subtree(tree: np.record, source: np.record, root: int) -> None:
    tree.length = 0
    push_subtree(tree, source, root)


@helper
def splice(tree: np.record, root: int, piece: np.record) -> None:
    """Put `piece` in the place of the subtree at `root`, if there is room."""
    first = first_of(tree, root)
    growth = piece.length - tree.genes[root].span
    if tree.length + growth > MAX_TERM_GENES:
        return
    n_after = tree.length - 1 - root
    for count in range(n_after):
        index = tree.length - 1 - count if growth > 0 else root + 1 + count
        is_ancestor = first_of(tree, index) <= first
        tree.genes[index + growth] = tree.genes[index]
        tree.genes[index + growth].span += growth * is_ancestor
    for index in range(piece.length):
        tree.genes[first + index] = piece.genes[index]
    tree.length += growth


@helper
def count_terms(model: np.record) -> int:
    count, joint = 0, model.length - 1
    while joint > 0:
        count, joint = count + 1, left_of(model, joint)
    return count


@helper
def random_term(model: np.record, stream: np.ndarray) -> int:
    """The root of a term. It comes just before its joint, the gene that adds it to the model."""
    joint = model.length - 1
    for _ in range(below(stream, count_terms(model))):
        joint = left_of(model, joint)
    return joint - 1


@helper
def add_terms(model: np.record, source: np.record, root: int, weight: float) -> None:
    """Add `weight` times a subtree to a model. The parts of a sum become terms of their own."""
    while True:
        gene = source.genes[root]
        if gene.form in (SHIFT, FLIP):
            model.genes[0].constant += weight * gene.constant
            root, weight = root - 1, -weight if gene.form == FLIP else weight
            continue
        is_sum = gene.form == SUM
        push_subtree(model, source, root - is_sum)
        push(model, SUM, 2, 0, weight * gene.constant if is_sum else weight)
        if not is_sum:
            return
        root = left_of(source, root)
