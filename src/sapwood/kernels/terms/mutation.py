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
from sapwood.kernels.terms.evaluation import trait
from sapwood.kernels.terms.primitives import SCALE
from sapwood.kernels.terms.records import (
    AS_RATE,
    FLIP,
    LIKELY_COLUMN,
    MAX_TERM_NODES,
    SHIFT,
    VARIABLE,
)
from sapwood.kernels.terms.tuning import TUNING


@helper
def _push_variable(chain: np.record, tree: np.record) -> None:
    """Any column, a likely one, or one that the model already uses."""
    known = chain.current.nodes[below(chain.stream, chain.current.length)]
    column = below(chain.stream, chain.problem.n_columns)
    if known.code == VARIABLE:
        column = known.column
    elif uniform(chain.stream) < TUNING.likely_columns:
        column = int(trait(chain.problem, column, LIKELY_COLUMN))
    push(tree, VARIABLE, 0, column, UNSET)


@helper
def _maybe_shift(chain: np.record, tree: np.record, chance: float) -> None:
    shifted = tree.nodes[tree.length - 1].code in (SHIFT, FLIP)
    if not shifted and uniform(chain.stream) < chance:
        push(tree, SHIFT, 1, 0, UNSET)


@helper
def _random_primitive(chain: np.record, arity: int) -> int:
    return chain.problem.draws[arity, below(chain.stream, chain.n_draws[arity])]


@helper
def _push_function(chain: np.record, tree: np.record) -> None:
    if uniform(chain.stream) < TUNING.flipping:
        push(tree, FLIP, 1, 0, UNSET)
    else:
        _maybe_shift(chain, tree, TUNING.shifting_an_argument)
    if chain.n_draws[1]:
        push(tree, _random_primitive(chain, 1), 1, 0, UNSET)


@helper
def push_fresh(chain: np.record, tree: np.record) -> None:
    """A small new subtree: a column, a function of one, or a piece of the model."""
    model, choice = chain.current, uniform(chain.stream)
    if choice < TUNING.borrowing and model.length > 1:
        root = random_term(model, chain.stream)
        root -= below(chain.stream, model.nodes[root].span)
        if model.nodes[root].span <= TUNING.longest_borrowed:
            push_subtree(tree, model, root)
            return
    _push_variable(chain, tree)
    if choice > TUNING.bare_column_below:
        _push_function(chain, tree)
    else:
        _maybe_shift(chain, tree, TUNING.shifting_a_column)


@helper
def _needs_scale(chain: np.record, code: int) -> bool:
    """True of a user's operator of two arguments."""
    entry = chain.problem.primitives[code]
    return entry.arity == 2 and entry.constant == AS_RATE


@helper
def _push_binary(chain: np.record, tree: np.record, code: int) -> None:
    if _needs_scale(chain, code) and tree.nodes[tree.length - 1].code != SCALE:
        push(tree, SCALE, 1, 0, UNSET)
    push(tree, code, 2, 0, UNSET)


@helper
def _push_combined(chain: np.record, piece: np.record, term: np.record, root: int) -> None:
    """The subtree at `root`, joined by an operator to something new."""
    new_first = uniform(chain.stream) < TUNING.new_argument_first
    if new_first:
        push_fresh(chain, piece)
    push_subtree(piece, term, root)
    _maybe_shift(chain, piece, TUNING.shifting_a_subtree)
    if not new_first:
        push_fresh(chain, piece)
    _push_binary(chain, piece, _random_primitive(chain, 2))


@helper
def mutate(chain: np.record, term: np.record) -> None:
    problem, stream, piece = chain.problem, chain.stream, chain.piece
    if term.length > MAX_TERM_NODES:
        return
    at_top = uniform(stream) < TUNING.at_the_root
    root = term.length - 1 if at_top else below(stream, term.length)
    node = term.nodes[root]
    arity = problem.primitives[node.code].arity
    choice = uniform(stream)
    combine, apply, change_constant, regrow, hoist = TUNING.mutations
    piece.length = 0
    if choice < combine:
        _push_combined(chain, piece, term, root)
    elif choice < apply:
        push_subtree(piece, term, root)
        _push_function(chain, piece)
    elif choice < change_constant:
        push_subtree(piece, term, root)
        if problem.primitives[node.code].constant:
            piece.nodes[piece.length - 1].constant = UNSET
        else:
            _maybe_shift(chain, piece, 1.0)
    elif choice < regrow or arity == 0:
        push_fresh(chain, piece)
    elif choice < hoist:  # one of its arguments takes the node's place
        keeps_left = arity == 2 and uniform(stream) < 0.5
        copy_subtree(piece, term, left_of(term, root) if keeps_left else root - 1)
    else:
        if chain.n_draws[arity]:
            node.code, node.constant = _random_primitive(chain, arity), UNSET
        if not _needs_scale(chain, node.code):
            return
        push_subtree(piece, term, left_of(term, root))
        push_subtree(piece, term, root - 1)
        _push_binary(chain, piece, node.code)
    splice(term, root, piece)
