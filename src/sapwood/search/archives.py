"""Archives: arrays whose entry n is the best model found of size n."""

from collections.abc import Sequence

import numpy as np

from sapwood.kernels.terms.records import as_bytes, copied


def merged(archives: Sequence[np.ndarray]) -> np.ndarray:
    best = copied(archives[0])
    for archive in archives[1:]:
        better = archive["score"] < best["score"]
        as_bytes(best)[better] = as_bytes(archive)[better]
    return best


def add(archive: np.ndarray, models: np.ndarray) -> None:
    for size, score, model in zip(models["size"], models["score"], as_bytes(models), strict=True):
        if size < len(archive) and score < archive["score"][size]:
            as_bytes(archive)[size] = model


def front(archive: np.ndarray, by: str = "score") -> np.ndarray:
    """The Pareto front: the models that are better than every smaller one."""
    values = np.where(archive["score"] < np.inf, archive[by], np.inf)
    best_smaller = np.minimum.accumulate(np.append(np.inf, values[:-1]))
    return archive.compress(values < best_smaller)


def most_telling(models: np.ndarray, count: int, size_to_keep: int) -> np.ndarray:
    """Thin a front to `count` models, by dropping those that add least to its curve."""
    sizes, scores = models["size"].astype(float), models["score"]
    kept, is_needed = np.arange(len(models)), sizes == size_to_keep
    while len(kept) > max(count, 2):
        # The area lost if a model's place went to the one before it.
        worth = -np.diff(scores[kept])[:-1] * np.diff(sizes[kept])[1:]
        kept = np.delete(kept, 1 + np.where(is_needed[kept[1:-1]], np.inf, worth).argmin())
    return models[kept]


def structure(model: np.ndarray) -> str:
    """The same for models that differ only in their constants."""
    nodes = model["nodes"][: model["length"]]
    return str(nodes[["code", "column"]].tolist()).replace(" ", "")
