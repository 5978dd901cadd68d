"""The node store. A tree is the index of its root, and every node comes after its arguments.

No processor can predict the way through a tree, so the kernels here and in `variation.py` do not
walk trees one by one. They sweep over all nodes, with hardly a branch.
"""

from typing import Any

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
def put(nodes: np.ndarray, index: Any, code: int, left: int, right: int, value: float) -> None:
    node, first, second = nodes[index], nodes[left], nodes[right]
    node.size = 1 + first.size + second.size
    node.leaves = max(1, first.leaves + second.leaves)
    node.depth = 1 + max(first.depth, second.depth)
    node.code, node.left, node.right, node.value = code, left, right, value


@kernel
def measure(nodes: np.ndarray) -> None:
    """Fill in each node's size, leaves and depth."""
    for index in range(1, len(nodes)):
        node = nodes[index]
        put(nodes, index, node.code, node.left, node.right, node.value)


@helper
def _hash(code: int, left: int, right: int, value: float) -> np.uint64:
    key = (np.int64(left) << 32) + (right << 6) + code + np.float64(value).view(np.int64)
    return np.uint64(key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)


@helper
def _merge(
    nodes: np.ndarray, order: np.ndarray, moved: np.ndarray, table: np.ndarray, target: np.ndarray
) -> int:
    """Copy the nodes of `order` to `target`, but for those already there. Returns its length."""
    target[NOTHING], moved[NOTHING] = nodes[NOTHING], NOTHING
    end, mask = np.uint32(1), np.uint64(len(table) - 1)
    for position in range(len(order)):
        index = order[position]
        node = nodes[index]
        left, right = moved[node.left], moved[node.right]
        slot = _hash(node.code, left, right, node.value) & mask
        found = table[slot]
        while found != NOTHING:
            other = target[found]
            same_arguments = (other.left == left) & (other.right == right)
            if same_arguments & (other.code == node.code) & (other.value == node.value):
                break
            slot = (slot + np.uint64(1)) & mask
            found = table[slot]
        if found == NOTHING:
            table[slot] = found = end
            target[end] = node
            target[end].left, target[end].right = left, right
            end = np.uint32(end + 1)
        moved[index] = found
    return int(end)


@helper
def _list_live(nodes: np.ndarray, roots: np.ndarray, is_live: np.ndarray, order: np.ndarray) -> int:
    """Put the nodes of these trees at the end of `order`, and return where they start."""
    for tree in range(len(roots)):
        is_live[roots[tree]] = 1
    start = np.uint64(len(order))
    for back in range(1, len(nodes)):
        index = np.uint32(len(nodes) - back)
        node, counts = nodes[index], is_live[index]
        is_live[np.uint32(node.left * counts)] = is_live[np.uint32(node.right * counts)] = 1
        order[start - np.uint64(1)] = index
        start -= np.uint64(counts)
    return int(start)


@kernel
def collect(nodes: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Copy the trees at `roots`, merging equal subtrees and dropping dead nodes.

    Returns the nodes, in the order they had, the roots and the sum of the trees' sizes.
    """
    moved, order = np.zeros(len(nodes), np.uint32), np.empty(len(nodes), np.uint32)
    start = _list_live(nodes, roots, moved, order)
    n_live = len(order) - start
    n_slots = 64
    while n_slots < 4 * n_live:
        n_slots *= 2
    table, target = np.zeros(n_slots, np.uint32), np.empty(n_live + 1, NODE)
    n_nodes = _merge(nodes, order[start:], moved, table, target)
    new_roots, total_size = np.empty(len(roots), np.uint32), 0
    for tree in range(len(roots)):
        new_roots[tree] = moved[roots[tree]]
        total_size += nodes[roots[tree]].size
    return target[:n_nodes], new_roots, total_size


@kernel
def unfold(nodes: np.ndarray, root: int) -> np.ndarray:
    """One tree in postfix order, with no node shared."""
    size = nodes[root].size
    tree = np.empty(size + 1, NODE)
    tree[size] = nodes[root]
    for index in range(size, NOTHING, -1):
        left, right = tree[index].left, tree[index].right
        to_left, to_right = (index - 1 - nodes[right].size) * (left > 0), (index - 1) * (right > 0)
        tree[to_left], tree[to_right] = nodes[left], nodes[right]
        tree[index].left, tree[index].right = to_left, to_right
    return tree


@kernel
def leader(nodes: np.ndarray, roots: np.ndarray, scores: np.ndarray) -> int:
    """The tree with the lowest score; among equals, the first of the smallest."""
    best = 0
    for tree in range(1, len(scores)):
        if scores[tree] <= scores[best] and (
            scores[tree] < scores[best] or nodes[roots[tree]].size < nodes[roots[best]].size
        ):
            best = tree
    return best
