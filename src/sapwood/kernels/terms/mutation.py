"""Random changes to a term. New constants are left unset, for the data to suggest."""

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.randomness import below, uniform
from sapwood.kernels.terms.editing import (
    UNSET,
    copy_subtree,
    left_of,
    push,
    push_subtree,
    random_term,
    splice,
)
from sapwood.kernels.terms.forms import SCALE
from sapwood.kernels.terms.records import AS_RATE, FLIP, MAX_TERM_GENES, SHIFT, VARIABLE

_BORROWING = 0.25  # the share of new subtrees that are copied from the model
_LONGEST_BORROWED = 12
_AT_THE_TOP = 0.25  # the share of mutations that act on the whole term


@helper
def _push_variable(walker: np.record, tree: np.record) -> None:
    """Any column, or one that the model already uses."""
    known = walker.current.genes[below(walker.stream, walker.current.length)]
    column = (
        known.column if known.form == VARIABLE else below(walker.stream, walker.problem.n_columns)
    )
    push(tree, VARIABLE, 0, column, UNSET)


@helper
def _maybe_shift(walker: np.record, tree: np.record, chance: float) -> None:
    shifted = tree.genes[tree.length - 1].form in (SHIFT, FLIP)
    if not shifted and uniform(walker.stream) < chance:
        push(tree, SHIFT, 1, 0, UNSET)


@helper
def _random_form(walker: np.record, arity: int) -> int:
    return walker.problem.draws[arity, below(walker.stream, walker.n_draws[arity])]


@helper
def _push_function(walker: np.record, tree: np.record) -> None:
    if uniform(walker.stream) < 0.1:
        push(tree, FLIP, 1, 0, UNSET)
    else:
        _maybe_shift(walker, tree, 0.45)
    if walker.n_draws[1]:
        push(tree, _random_form(walker, 1), 1, 0, UNSET)


@helper
def push_fresh(walker: np.record, tree: np.record) -> None:
    """A small new subtree: a column, a function of one, or a piece of the model."""
    model, choice = walker.current, uniform(walker.stream)
    if choice < _BORROWING and model.length > 1:
        root = random_term(model, walker.stream)
        root -= below(walker.stream, model.genes[root].span)
        if model.genes[root].span <= _LONGEST_BORROWED:
            push_subtree(tree, model, root)
            return
    _push_variable(walker, tree)
    if choice > 0.75:
        _push_function(walker, tree)
    else:
        _maybe_shift(walker, tree, 0.35)


@helper
def _needs_scale(walker: np.record, form: int) -> bool:
    """True of a user's operator of two arguments."""
    return walker.problem.forms[form].arity == 2 and walker.problem.forms[form].constant == AS_RATE


@helper
def _push_binary(walker: np.record, tree: np.record, form: int) -> None:
    if _needs_scale(walker, form) and tree.genes[tree.length - 1].form != SCALE:
        push(tree, SCALE, 1, 0, UNSET)
    push(tree, form, 2, 0, UNSET)


@helper
def _push_combined(walker: np.record, piece: np.record, term: np.record, root: int) -> None:
    """The subtree at `root`, joined by an operator to something new."""
    new_first = uniform(walker.stream) < 0.2
    if new_first:
        push_fresh(walker, piece)
    push_subtree(piece, term, root)
    _maybe_shift(walker, piece, 0.15)
    if not new_first:
        push_fresh(walker, piece)
    _push_binary(walker, piece, _random_form(walker, 2))


@helper
def mutate(walker: np.record, term: np.record) -> None:
    problem, stream, piece = walker.problem, walker.stream, walker.piece
    if term.length > MAX_TERM_GENES:
        return
    at_top = uniform(stream) < _AT_THE_TOP
    root = term.length - 1 if at_top else below(stream, term.length)
    gene = term.genes[root]
    arity = problem.forms[gene.form].arity
    choice = uniform(stream)
    piece.length = 0
    if choice < 0.38:
        _push_combined(walker, piece, term, root)
    elif choice < 0.56:
        push_subtree(piece, term, root)
        _push_function(walker, piece)
    elif choice < 0.62:
        push_subtree(piece, term, root)
        if problem.forms[gene.form].constant:
            piece.genes[piece.length - 1].constant = UNSET
        else:
            _maybe_shift(walker, piece, 1.0)
    elif choice < 0.72 or arity == 0:
        push_fresh(walker, piece)
    elif choice < 0.88:  # one of its arguments takes the gene's place
        keeps_left = arity == 2 and uniform(stream) < 0.5
        copy_subtree(piece, term, left_of(term, root) if keeps_left else root - 1)
    else:
        if walker.n_draws[arity]:
            gene.form, gene.constant = _random_form(walker, arity), UNSET
        if not _needs_scale(walker, gene.form):
            return
        push_subtree(piece, term, left_of(term, root))
        push_subtree(piece, term, root - 1)
        _push_binary(walker, piece, gene.form)
    splice(term, root, piece)
