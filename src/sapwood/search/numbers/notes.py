"""What the user should be told about a result."""

from collections.abc import Iterator, Sequence

import numpy as np

from sapwood.learning.objective import Sample
from sapwood.learning.snapping import EXACT
from sapwood.learning.wild_rows import wildness
from sapwood.operators.losses import squared
from sapwood.search.core.epochs import nothing_found
from sapwood.search.numbers.members import Member
from sapwood.search.numbers.search import SymbolicSearch


def notes_on(
    search: SymbolicSearch, chosen: Member, templates: Sequence[Member], rows: Sample
) -> Iterator[str]:
    if chosen.source == "mean" and chosen.train_loss > 0:
        yield nothing_found(search.settings.max_size, "a constant")
    elif (
        chosen.train_loss
        > 1.001 * search.objective.mean(rows, np.array(search.typical_target)) + EXACT
    ):
        yield "The formula fits worse than a constant. Check the units and the constraints."
    sample = search.sample
    if search.objective.loss is squared and len(wild := np.flatnonzero(wildness(sample) > 1)):
        costs = search.objective.costs(sample, chosen.formula(sample.X))
        if costs[wild].sum() > 0.5 * costs.sum() + EXACT:
            yield (
                "Most of the loss comes from targets far from the rest, such as "
                f"{sample.y[wild[0]]:.6g}. Correct any mistakes, "
                "or regress with the huber loss."
            )
    if chosen.gaps:
        yield (
            f"The formula is undefined where {' or '.join(chosen.gaps)}. No row is there, but "
            "new rows near the data may be."
        )
    for fitted, member in zip(search.templates, templates, strict=True):
        if member.size > search.finisher.max_size or not search.finisher.allows(
            member.formula.nodes
        ):
            yield (
                f"The template {fitted.template} is not on the front: it breaks max_size, the "
                "constraints or the units. Its constants may need to carry units."
            )
