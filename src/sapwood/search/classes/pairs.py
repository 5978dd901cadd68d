"""Which rows the search sees, and which pairs of classes it tries to tell apart.

The log-odds between two classes do not depend on the others. So the terms that a model of all
classes needs can be found on two at a time, by islands that never wait for each other.
"""

import numpy as np

from sapwood.learning.layers import shuffled
from sapwood.learning.objective import Sample

Pair = tuple[int, int]
_MOST_ISLANDS = 64


def thinned(rows: Sample, most: float, rng: np.random.Generator) -> tuple[Sample, np.ndarray]:
    """Shuffled rows, with every prefix stratified, and the share that is left of each class.

    Common classes give up rows first, since those of a rare class tell the most.
    """
    counts = np.bincount(rows.y)
    ordered = np.sort(counts)
    caps = (most - (np.cumsum(ordered) - ordered)) / np.arange(len(counts), 0, -1)
    cap = max(int(min(caps.max(), counts.max())), 10)
    members = np.split(np.argsort(rows.y, kind="stable"), np.cumsum(counts)[:-1])
    kept = np.concatenate([rng.choice(m, min(cap, len(m)), replace=False) for m in members])
    kept = kept[shuffled(len(kept), rng, rows.y[kept])]
    chosen = rows._replace(X=rows.X[kept], y=rows.y[kept], weights=rows.weights[kept])
    return chosen, np.minimum(cap / counts, 1)


def reweighted(rows: Sample, most: float, rng: np.random.Generator) -> Sample:
    """Thinned rows whose weights make up for those left out."""
    kept, shares = thinned(rows, most, rng)
    return kept._replace(weights=kept.weights / shares[kept.y])


def homes_for(probabilities: np.ndarray, weights: np.ndarray, n_islands: int) -> list[Pair]:
    """A pair for each island. More go to classes that a linear model confuses."""
    n_classes = len(probabilities)
    confusion = np.sqrt((probabilities * weights) @ probabilities.T) + 1e-9
    claims, counts = np.triu(confusion, 1), np.zeros_like(confusion)
    homes = []
    for _ in range(max(n_islands, min(2 * n_classes - 2, _MOST_ISLANDS) * (n_classes > 2))):
        first, second = np.unravel_index((claims / (2 * counts + 1)).argmax(), claims.shape)
        counts[first, second] += 1
        homes.append((int(first), int(second)))
    return homes
