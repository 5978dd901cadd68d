"""Shuffling rows, splitting them, and sampling them by class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sapwood.data.data import Data
from sapwood.data.encodings import Encoding

_HELD_OUT_GROUPS = 0.25


def shuffled(
    n_rows: int, rng: np.random.Generator, classes: np.ndarray | None = None
) -> np.ndarray:
    """A random order of the rows, in which every prefix has the classes in proportion."""
    order = rng.permutation(n_rows)
    if classes is None:
        return order
    position = np.empty(n_rows)
    for label in np.unique(classes):
        members = classes[order] == label
        # Each class starts at 0, so that even a rare one is in the first layer.
        position[members] = np.arange(members.sum()) / members.sum()
    return order[np.argsort(position, kind="stable")]


def split_off(order: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that stay, and a share split off from the end; at least one of each."""
    n_kept = min(max(round(len(order) * (1 - fraction)), 1), len(order) - 1)
    return order[:n_kept], order[n_kept:]


class Partition(NamedTuple):
    """The rows to search on, any that choose from the front, and those for the final constants."""

    train: Data
    validation: Data | None
    whole: Data

    @classmethod
    def of(cls, data: Data, validation: Data | None, rng: np.random.Generator) -> Partition:
        """If rows of numbers have groups, some of those become the validation rows."""
        if data.groups is None or validation:
            return cls(data, validation, data)
        if len(labels := np.unique(data.groups)) < 2:
            raise ValueError("groups must have at least two different values.")
        if data.schema.classes is not None:  # each group is left out in turn, in closed form
            return cls(data, None, data)
        held_out = np.isin(data.groups, split_off(rng.permutation(labels), _HELD_OUT_GROUPS)[1])
        return cls(data.take(~held_out), data.take(held_out), data)

    def with_encodings(self, changed: Mapping[str, Encoding]) -> Partition:
        train = self.train.with_encodings(changed)
        whole = train if self.whole is self.train else self.whole.with_encodings(changed)
        return Partition(train, self.validation and self.validation.with_encodings(changed), whole)


def undersampled(data: Data, most: float, rng: np.random.Generator, reweight: bool) -> Data:
    """Shuffled rows, with every prefix stratified.

    Common classes give up rows first, since those of a rare class tell the most. With `reweight`,
    the weights make up for the rows that were left out.
    """
    counts = np.bincount(data.y)
    ordered = np.sort(counts)
    caps = (most - (np.cumsum(ordered) - ordered)) / np.arange(len(counts), 0, -1)
    cap = max(int(min(caps.max(), counts.max())), 10)
    members = np.split(np.argsort(data.y, kind="stable"), np.cumsum(counts)[:-1])
    kept = np.concatenate([rng.choice(m, min(cap, len(m)), replace=False) for m in members])
    data = data.take(kept[shuffled(len(kept), rng, data.y[kept])], normalise=False)
    shares = np.minimum(cap / counts, 1)[data.y]
    return data._replace(weights=data.weights / shares) if reweight else data
