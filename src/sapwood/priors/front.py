"""The front: the candidates that trade size for loss."""

from collections.abc import Sequence

from sapwood.model import Candidate
from sapwood.priors.criterion import EXACT


def pareto_front(
    candidates: Sequence[Candidate], chosen: Candidate, least: float = EXACT**1.5
) -> tuple[list[Candidate], int]:
    """By rising size and falling loss, and the place among them of the one that must stay.

    Templates stay whatever their loss, so that each can be chosen.
    """
    front: list[Candidate] = []
    for one in sorted(candidates, key=lambda c: (c.size, c is not chosen, c.train_loss)):
        if one is chosen:
            front = [other for other in front if other.train_loss > chosen.train_loss]
        elif front and (
            one.size == front[-1].size
            or one.train_loss >= 0.9999 * front[-1].train_loss
            or front[-1].train_loss <= least
        ):
            continue
        front.append(one)
    beaten = [one for one in candidates if one.template and all(one is not c for c in front)]
    front = sorted([*front, *beaten], key=lambda one: one.size)
    return front, next(at for at, one in enumerate(front) if one is chosen)


def telling(front: Sequence[Candidate], chosen: Candidate) -> list[Candidate]:
    """The choice, the user's own, and about eight members that each clearly beat the one before."""
    step = min(((front[-1].train_loss + 1e-300) / (front[0].train_loss + 1e-300)) ** (1 / 8), 0.97)
    kept: list[Candidate] = []
    for one in front:
        is_clear = not kept or one.train_loss < max(step, 0.6) * min(c.train_loss for c in kept)
        kept += [one] * (is_clear or one is chosen or one.origin in ("start", "template"))
    return kept
