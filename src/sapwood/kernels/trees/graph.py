"""The node store. A tree is the index of its root, and equal subtrees are stored once."""

import numpy as np

from sapwood.kernels.compiling import helper, kernel

NODE = np.dtype(
    [
        ("code", np.int32),
        ("left", np.uint32),  # unsigned, or Numba checks each use for a negative index
        ("right", np.uint32),
        ("size", np.int32),
        ("leaves", np.int32),
        ("depth", np.int32),
        ("value", np.float64),  # a constant, or the number of a variable's column
    ],
    align=True,
)
VARIABLE, CONSTANT, FIRST_OPERATOR = 0, 1, 2

# Node 0 stands for a missing argument. Its size of 0 and depth of -1 spare kernels a branch.
NOTHING = 0
MAX_DEPTH = 1000


def new_store(capacity: int) -> np.ndarray:
    nodes = np.empty(capacity, NODE)
    nodes[NOTHING] = (VARIABLE, NOTHING, NOTHING, 0, 0, -1, 0.0)
    return nodes


@helper
def put(nodes: np.ndarray, index: int, code: int, left: int, right: int, value: float) -> None:
    node = nodes[index]
    node.code, node.left, node.right, node.value = code, left, right, value
    node.size = 1 + nodes[left].size + nodes[right].size
    node.leaves = max(1, nodes[left].leaves + nodes[right].leaves)
    node.depth = 1 + max(nodes[left].depth, nodes[right].depth)


@helper
def _find_or_add(
    target: np.ndarray, table: np.ndarray, n_nodes: int, node: np.record, left: int, right: int
) -> int:
    """The index in `target` of a node like this one; if there is none, it goes at `n_nodes`."""
    key = (np.int64(left) << 32) + (right << 6) + node.code + np.float64(node.value).view(np.int64)
    key ^= key >> 29
    mask = np.uint64(len(table) - 1)
    slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while table[slot] != NOTHING:
        other = target[table[slot]]
        same_arguments = (other.left == left) & (other.right == right)
        if same_arguments & (other.code == node.code) & (other.value == node.value):
            return table[slot]
        slot = (slot + np.uint64(1)) & mask
    table[slot] = n_nodes
    target[n_nodes] = node
    target[n_nodes].left, target[n_nodes].right = left, right
    return n_nodes


@kernel
def collect(nodes: np.ndarray, roots: np.ndarray, target: np.ndarray) -> tuple[int, np.ndarray]:
    """Copy the trees at `roots` to `target`, merging equal subtrees and dropping dead nodes.

    The copy is in depth-first order, which is also a good order to evaluate it in. Returns the
    number of nodes and the new roots.
    """
    n_slots = 64
    while n_slots < 4 * len(target):
        n_slots *= 2
    table = np.zeros(n_slots, np.uint32)
    moved = np.full(len(nodes), -1, np.int32)
    moved[NOTHING] = NOTHING
    path = np.empty(MAX_DEPTH + 2, np.uint32)
    new_roots = np.empty_like(roots)
    n_nodes = 1
    for tree in range(len(roots)):
        path[0] = roots[tree]
        level = 0 if moved[roots[tree]] < 0 else -1
        while level >= 0:
            node = nodes[path[level]]
            left, right = moved[node.left], moved[node.right]
            if (left | right) < 0:
                level += 1
                path[level] = node.left if left < 0 else node.right
            else:
                index = _find_or_add(target, table, n_nodes, node, left, right)
                moved[path[level]] = index
                n_nodes += index == n_nodes
                level -= 1
        new_roots[tree] = moved[roots[tree]]
    return n_nodes, new_roots
