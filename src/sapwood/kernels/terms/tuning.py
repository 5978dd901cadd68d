"""The tuned numbers of the default search: how it moves, and how it spends its budget.

They decide what is tried. What is preferred is for `Criterion` to say.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Work is counted in units of about a nanosecond. A pair is a range to draw from."""

    # The budget and its epochs. Early epochs are short, so that an easy law is noticed early.
    work_at_1000_rows: float = 2.5e9
    least_work: float = 1e9
    rows_for_all_the_work: int = 18
    most_work: float = 5e9
    first_epoch: float = 2.4e7
    shortest_epoch: float = 1.2e7
    longest_epoch: float = 2e9
    epoch_growth: float = 0.3
    fewest_epochs: int = 12
    least_for_an_island: float = 6e7  # with less, its chains would all be cut short
    epochs_between_migrations: int = 5
    work_per_step: int = 900
    work_per_candidate: int = 170

    # Layers of rows.
    first_layer_rows: int = 256
    layer_growth: int = 3
    rows_at_one_second: int = 12_000
    rows_of_a_rare_class: int = 40

    # Islands that search a transform of the target stop at this share of the budget, unless the
    # data looks like a law.
    trial_of_laws: float = 0.2
    least_time_for_transforms: float = 0.1  # in seconds, since setting them up takes 0.02
    size_in_transforms: int = 60
    most_on_front: int = 18

    # A chain that improves an approximation.
    steps: tuple[float, float] = (16.0, 70.0)
    size_penalty: tuple[float, float] = (0.2, 3.0)  # times the front's slope
    most_candidates: int = 100
    starting_smaller: float = 0.15

    # A chain that seeks a law stays small, runs hot, and fits many roughly screened terms.
    seeking_laws: float = 0.8  # the share of chains, where the data looks like a law
    law_size: tuple[float, float] = (8.0, 36.0)
    law_size_penalty: tuple[float, float] = (0.03, 0.45)
    law_temperature: tuple[float, float] = (0.3, 2.7)
    law_most_candidates: int = 30
    law_starting_smaller: float = 0.75

    # The shares of steps that add a term, and that merge several. The rest replace one.
    adding: float = 0.2
    merging: float = 0.25
    fitting_steps: int = 4

    # The shares of candidates made from what was taken out, and from another model of the archive.
    from_removed: float = 0.7
    from_archive: float = 0.05
    one_more_mutation: float = 0.13

    # Cumulative shares of mutations: combine, apply a function, change a constant, regrow, hoist.
    # The rest change a primitive.
    mutations: tuple[float, ...] = (0.38, 0.56, 0.62, 0.72, 0.88)
    at_the_root: float = 0.25
    borrowing: float = 0.25  # the share of new subtrees that are copied from the model
    likely_columns: float = 0.6  # the share of new columns that are drawn by their relevance
    longest_borrowed: int = 12
    bare_column_below: float = 0.75
    new_argument_first: float = 0.2
    flipping: float = 0.1
    shifting_an_argument: float = 0.45
    shifting_a_column: float = 0.35
    shifting_a_subtree: float = 0.15


TUNING = Tuning()  # kernels take it as constants when they compile
