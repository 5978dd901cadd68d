"""One run of classic GP, from `Data` to a `Result`, with its checkpoints."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.gp import checkpoint
from sapwood.gp.options import GeneticOptions
from sapwood.gp.search import ClassicSearch, State
from sapwood.kernels.threads import Threads, count_threads
from sapwood.model import Generation, Result
from sapwood.model.checkpoint import has_moments, moments_of, resuming, with_checkpoints


def evolve(
    train: Data,
    validation: Data | None,
    options: GeneticOptions,
    seed: int,
    *,
    follow: Callable[[Iterable[Generation], Callable[[Generation], float]], Any],
    keep: Callable[[Result], None],
    keeps_often: bool,
    stopped: Result | None,
    n_jobs: int | None,
) -> None:
    """Run the generations for as long as `follow` takes them, and give `keep` the result.

    That happens however the run ends, and with `keeps_often` at intervals too. The result of an
    unfinished run has `progress`, and may come back as `stopped`.
    """
    fingerprint = cache(partial(checkpoint.fingerprint, options, train, validation))
    state = None
    if stopped:
        with resuming():
            if found := checkpoint.read(stopped, options, fingerprint()):
                state, seed = found
            elif not has_moments(train, stopped.moments):
                raise ValueError(checkpoint.OTHER_RUN)

    with Threads(count_threads(n_jobs)) as threads:
        search = ClassicSearch(options, train, validation, np.random.default_rng(seed), threads)
        if stopped:
            with resuming():
                _go_on(search, stopped, state)
        is_finished = False

        def generations() -> Iterator[Generation]:
            nonlocal is_finished
            yield from search
            is_finished = True

        def keep_so_far() -> None:
            if not (now := search.state):
                return
            result = search.result(now)
            if stopped and not stopped.leaders:  # they were too large for its file
                result = replace(result, leaders=())
            if not is_finished:
                progress = checkpoint.to_progress(now, seed, result, options, fingerprint())
                result = replace(result, progress=progress, moments=moments_of(train))
            keep(result)

        try:
            steps = with_checkpoints(generations(), keep_so_far) if keeps_often else generations()
            follow(steps, search.share)
        finally:  # Ctrl-C goes on up, but the best so far is kept
            keep_so_far()


def _go_on(search: ClassicSearch, stopped: Result, state: State | None) -> None:
    if state:
        search.restore(state, stopped.generations())
    else:
        columns = stopped.model.schema.variables
        tree = checkpoint.as_tree(stopped.chosen.formula, search.options, columns)
        search.restart(tree, stopped.best_generation or 0, stopped.generations())
