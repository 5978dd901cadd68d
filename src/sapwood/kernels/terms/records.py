"""The records that the default search's kernels work on.

A tree is a row of nodes, each after its arguments. A model is one such tree:
`((intercept + w1*term1) + w2*term2) + ...`, so its weights are constants like any other.
"""

import numpy as np

from sapwood.kernels.lanes import WIDTH

MAX_NODES = 160
MAX_TERM_NODES = 80  # leaves a mutation room to work in
MAX_CONSTANTS = 64
MAX_PRIMITIVES = 48
PROBE_ROWS = 384  # conditions on a model's shape, each on three rows
MAX_REQUIRED = 32
WINDOW = 1024  # the most rows that are worked on at once
_PITCH = WINDOW + WIDTH  # not a power of two, or all vectors would share the same cache sets

# The primitives that every search has: a column, a constant, a + c*b, a + c and c - a.
VARIABLE, INTERCEPT, SUM, SHIFT, FLIP = range(5)

# How a new node's constant gets its first value from its arguments' values.
NO_CONSTANT, AS_WEIGHT, AS_SHIFT, AS_CEILING, AS_RATE, AS_EXPONENT, AS_LEVEL, AS_RATIO, AS_UNIT = (
    range(9)
)

FUNCTION, WAVE, POWER, ROOT = 1, 2, 4, 8  # as in `criterion`, whose edits do not recompile kernels

# A column's traits: its own cost, that inside a wave, and one of the kinds below. The last is the
# number of some column, and the likelier ones are there more often.
OWN_COST, WAVE_COST, KIND, LIKELY_COLUMN, N_TRAITS = range(5)
QUANTITY, TWO_VALUED, LOOKUP = range(3)

# Intervals are worked out for several boxes at once, one in each lane.
DOMAIN_BOX, NEAR_BOX, FAR_BOX = range(3)


def _record(**fields: object) -> np.dtype:
    specs = [
        (name, *kind) if isinstance(kind, tuple) else (name, kind) for name, kind in fields.items()
    ]
    return np.dtype(specs, align=True)


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view without fields, which NumPy would copy one by one."""
    return records.view(f"V{records.itemsize}")


def copied(records: np.ndarray) -> np.ndarray:
    return as_bytes(records).copy().view(records.dtype)


NODE = _record(code="i2", span="i2", column="i4", constant="f4")  # span: the subtree's nodes

TREE = _record(
    length="i4",
    size="i4",  # about the number of nodes that it prints as
    loss="f8",
    cost="f8",  # the description length of its nodes, in nats
    shape_cost="f8",  # and that of its bends, poles and range near the data
    score="f8",
    nodes=(NODE, MAX_NODES),
)

PRIMITIVE = _record(
    arity="i8",
    constant="i8",
    size="i8",
    size_as_term="i8",  # where a weight or an intercept can absorb a part of it
    saved_by_shift="i8",
    kind="i8",  # the flags of `criterion.kind_of`
    bends="i8",
    deepens="i8",  # whether it is more than a weighted sum of its arguments
    may_be_flat="i8",
    n_linear="i8",  # how many of its arguments, from the first, it is linear in
    forbids="i8",  # a bit for each primitive that may not be inside it
    cost="f8",
    effort="f8",
    forward="i8",  # addresses of loops
    backward="i8",
    bounds="i8",
)

# What does not change during a layer.
PROBLEM = _record(
    columns="i8",  # addresses
    boxes="i8",
    traits="i8",
    target="i8",
    weights="i8",
    given_weights="i8",
    column_bytes="i8",
    n_columns="i8",
    n_rows="i8",
    total_weight="f8",
    spread="f8",  # of the target, for a loss in the user's units
    loss="i8",
    linearise="i8",
    primitives=(PRIMITIVE, MAX_PRIMITIVES),
    draws=(
        "i8",
        (3, 64),
    ),  # by arity, primitives repeated by how often to try them; smooth ones first
    n_draws=("i8", 3),
    n_smooth_draws=("i8", 3),
    checks_bounds="?",
    has_labels="?",  # whether any column is no quantity
    freezes_inner_constants="?",  # only to measure what fitting them adds
    cheap_primitive="i8",  # of a column, it makes a term that counts as one node; -1 for none
    undoes_link="i8",  # the function that is not nested in the link, as a term; -1 for no link
    max_size="i8",
    max_constants="i8",
    required=("i8", MAX_REQUIRED),
    n_required="i8",
    probe_start="i8",  # 0 if there are no probe rows
    conditions="i8",  # three factors, what their sum must reach, and its slope in the intercept
    least_loss="f8",
    lawlike_loss="f8",
    cost_weight="f8",
    range_cost="f8",
    range_unit="f8",
    bend_cost="f8",
    nesting_cost="f8",
    depth_cost="f8",
    steep_cost="f8",
    pole_cost="f8",
    steep="f8",
    faint="f8",
    flat="f8",
    slight="f8",
    radians_in_a_bend="f8",
)

# One thread's workspace, and the state of its annealing chain. Vectors come first, to stay aligned.
CHAIN = _record(
    values=("f4", (MAX_NODES, _PITCH)),
    adjoints=("f4", (MAX_NODES // 2 + 2, _PITCH)),
    basis=("f4", (MAX_CONSTANTS + 5, _PITCH)),  # Jacobian columns, or orthonormal terms
    root_weights=("f4", _PITCH),
    residual=("f4", _PITCH),
    bounds=("f4", (MAX_NODES, 2, WIDTH)),
    addresses=("i8", MAX_NODES),
    total=("f8", 1),
    gram=("f8", (MAX_CONSTANTS + 5, MAX_CONSTANTS + 5)),
    factor=("f8", (MAX_CONSTANTS + 1, MAX_CONSTANTS + 1)),
    step=("f8", MAX_CONSTANTS + 1),
    saved=("f4", MAX_NODES),
    removed=("u1", MAX_NODES),
    stream=("u8", 1),
    problem=PROBLEM,
    current=TREE,
    trial=TREE,
    seed=TREE,
    candidate=TREE,
    chosen=TREE,
    piece=TREE,
    n_draws=("i8", 3),
    size_penalty="f8",
    size_limit="i8",
    temperature="f8",
    most_candidates="f8",
    steps_left="i8",
    n_steps="i8",
    heaviest="i8",  # the row of the window with the most weight
    spent="f8",  # work done, in about nanoseconds
    n_candidates="i8",
    row_evaluations="i8",
)
