"""One run of the default search, from `Data` to a `Result`."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.data.splitting import Partition
from sapwood.fitting.effects import first_encodings
from sapwood.kernels.threads import Threads, count_threads, one_blas_thread
from sapwood.model import Generation, Result
from sapwood.model.checkpoint import has_moments, moments_of, resuming, with_checkpoints
from sapwood.search import completion, multiclass, selection
from sapwood.search.budget import Budget, default_work, useful_share
from sapwood.search.checkpoint import fingerprint, from_progress, to_progress
from sapwood.search.classification import ClassSearch
from sapwood.search.islands import Workers
from sapwood.search.loop import NoFormula
from sapwood.search.options import Options
from sapwood.search.regression import RegressionSearch

# For each task, its search, the module that draws up its front, and the last steps.
_TASKS: dict[str, tuple[Any, Any, Any]] = {
    "regression": (RegressionSearch, selection, completion.complete),
    "classification": (ClassSearch, multiclass, multiclass.complete),
}

Follow = Callable[[Iterable[Generation], Callable[[Generation], float]], Any]


def _has_other_rows(stopped: Result, data: Data) -> bool:
    """For a search of another release, whose fingerprint cannot be made again."""
    if stopped.moments is not None:
        return not has_moments(data, stopped.moments)
    model, listed = stopped.model, max(stopped.chosen.train_loss, stopped.chosen.estimated_loss)
    if model.has_probabilities:
        right = model.probabilities(data.X)[np.arange(len(data.y)), data.y]
        costs = -data.weights * np.log(right.clip(1e-300))
    else:
        loss = stopped.loss.scaled_to(data)
        costs, listed = loss.costs(data, model.predict(data.X)), listed / loss.in_user_units(1.0)
    # The listed loss may be that of a sample, which missed the worst rows.
    return np.sort(costs)[: 3 * len(costs) // 4 + 1].mean() > 2 * listed + 1e-6


def search(
    data: Data,
    options: Options,
    rng: np.random.Generator,
    validation: Data | None = None,
    *,
    follow: Follow = lambda epochs, share: list(epochs),
    keep: Callable[[Result], None] = lambda result: None,
    keeps_often: bool = False,
    stopped: Result | None = None,
    started: float | None = None,
    task: tuple[Any, Any, Any] | None = None,
) -> Result:
    """Find a front of formulas, and choose among them.

    Parameters
    ----------
    data, options, rng
    validation : Data, optional
        Rows that choose from the front.
    follow : callable
        Takes the epochs, for as long as it likes, and a function that tells how far they are.
    keep : callable
        Gets the best result so far at Ctrl-C, and with `keeps_often` at intervals too.
    stopped : Result, optional
        That of a stopped search, to go on with.
    started : float, optional
        When the time limit began, by `time.monotonic`.
    task : tuple, optional
        A search, the module that draws up its front, and its last steps, if not the loss's own.

    Returns
    -------
    Result
        It has `progress` if `follow` stopped early.
    """
    started, state, history = started or time.monotonic(), None, []
    if stopped and stopped.progress:
        options = replace(options, seeds=[one.model for one in stopped.front])
        history = stopped.generations()
        with resuming():
            if state := from_progress(stopped.progress, options):
                rng.bit_generator.state, history = state["seed"], history[: state["n_epochs"]]
                seeds = [stopped.model.with_formulas(formulas) for formulas in state["seeds"]]
                options = replace(options, seeds=seeds)
            elif _has_other_rows(stopped, data):
                raise ValueError("the rows or weights differ from the stopped search's")
    seed, partition = dict(rng.bit_generator.state), Partition.of(data, validation, rng)
    trends, required = options.constraints.shape.monotonic, options.constraints.required
    encodings = first_encodings(partition.train, options.loss, trends, required)
    partition = partition.with_encodings(encodings)
    moments, loading = moments_of(data), time.monotonic()
    options.prepare_kernels()
    started += time.monotonic() - loading

    kind, fronts, complete = task or _TASKS[options.loss.task]
    with Threads(count_threads(options.n_jobs)) as threads, one_blas_thread():
        workers, limit, work = Workers(threads, options.n_jobs), options.time_limit, None
        if options.effort is not None or limit is None:
            work = (options.effort or 1) * default_work(len(partition.train.y))
        reserve = fronts.seconds_to_finalise(limit, partition.train) if limit else 0.0
        with resuming():
            planned = float(state["planned_work"]) if state else 0.0
        budget = Budget(work, limit and started + limit, workers.count, reserve, planned)
        budget.end_after((work or np.inf) * useful_share(len(partition.train.y)))
        run = kind(options, partition, budget, workers, rng)
        run.follow_on(history)
        with resuming():
            if state and state["fingerprint"] != fingerprint(partition, options):
                raise ValueError(
                    "the rows, weights, operators, loss, max_size or prior knowledge differ from "
                    "the stopped search's"
                )
            if state and state["search"]:
                run.restore(state["search"])
        # As of the last whole epoch.
        reached = {"search": run.state() if state and state["search"] else None}
        reached["n_epochs"], is_finished = len(history), False

        def result(interrupted: bool) -> Result:
            found = fronts.finalise(run, copy.deepcopy(rng), interrupted)
            found = replace(found, moments=moments, notes=[*data.schema.notes, *found.notes])
            if is_finished and not interrupted:
                return complete(run, found)
            start = {
                "fingerprint": fingerprint(partition, options),
                "seed": seed,
                "planned_work": budget.planned,
                "seeds": [list(model.formulas) for model in options.seeds],
            }
            return replace(found, progress=to_progress(start | reached, options))

        def epochs() -> Iterator[Generation]:
            nonlocal is_finished
            for epoch in run:
                reached.update(search=run.state(), n_epochs=len(run.history))
                yield epoch
            is_finished = True

        def keep_so_far() -> None:
            with suppress(NoFormula):
                keep(result(interrupted=True))

        try:
            steps = with_checkpoints(epochs(), keep_so_far) if keeps_often else epochs()
            follow(steps, lambda now: budget.progress)
            return result(interrupted=False)
        except KeyboardInterrupt:  # it goes on up, but the best so far is kept
            keep_so_far()
            raise
