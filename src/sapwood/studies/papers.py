"""The two papers' experiments, and their published figures.

Every setting is spelled out, so that a change of the estimators' defaults cannot move them.
"""

from importlib import resources
from typing import Any, NamedTuple

import pandas as pd

from sapwood.gp.layers import Layered
from sapwood.studies.methods import Method, unknown
from sapwood.studies.results import Results
from sapwood.studies.study import Study


class Paper(NamedTuple):
    authors: str
    title: str
    runs: int
    settings: dict[str, Any]
    methods: dict[str, dict[str, Any]]


PAPERS = {
    "gpll": Paper(
        "Hien, Hoai and McKay",
        "A Study on Genetic Programming with Layered Learning and Incremental Sampling",
        100,
        {
            "population_size": 500,
            "n_generations": 150,
            "tournament_size": 3,
            "crossover_probability": 0.9,
            "mutation_probability": 0.05,
            "n_elites": 1,
            "init_depth": (2, 6),
            "max_depth": 15,
            "operators": ("+", "-", "*", "/", "sin", "cos", "exp", "log"),
            "constants": None,
            "loss": "absolute",
            "fitness": "error",
        },
        {"gp": {"sampling": None}}
        | {
            f"gpll-{k}": {
                "sampling": Layered(
                    n_layers=3, growth=2, patience=k, stop="overfitting", reach_last_layer=False
                )
            }
            for k in (3, 6, 9)
        },
    ),
    "bootstrap": Paper(
        "Fitzgerald, Azad and Ryan",
        "Bootstrapping to Reduce Bloat and Improve Generalisation in Genetic Programming",
        200,
        # The paper gives no run parameters; these are ours.
        {
            "population_size": 500,
            "n_generations": 200,
            "tournament_size": 5,
            "crossover_probability": 0.8,
            "mutation_probability": 0.2,
            "n_elites": 1,
            "init_depth": (2, 6),
            "max_depth": 17,
            "operators": ("+", "-", "*", "/"),
            "constants": (-5.0, 5.0),
            "loss": "zero_one",
            "n_replicates": 10,
            "sampling": None,
        },
        {"gp": {"fitness": "error"}} | {name: {"fitness": name} for name in ("bs", "bsr", "bsrt")},
    ),
}


def paper_study(name: str, runs: int | None = None) -> Study:
    """Set up a paper's experiment.

    Parameters
    ----------
    name : {"gpll", "bootstrap"}
        The paper.
    runs : int, optional
        The number of seeds. By default, the paper's.

    Returns
    -------
    Study
        The study, to pass to `run_study`.
    """
    if name not in PAPERS:
        raise unknown("paper", name, PAPERS)
    paper = PAPERS[name]
    methods = [Method(label, "gp", paper.settings | own) for label, own in paper.methods.items()]
    seeds = paper.runs if runs is None else runs
    return Study(name, methods, seeds, title=f"Reproducing {paper.authors}", paper=name)


def beside_published(results: Results) -> pd.DataFrame:
    """Put a reproduction's figures beside the published ones.

    Parameters
    ----------
    results : Results
        Of a study from `paper_study`.

    Returns
    -------
    DataFrame
        Each column of the paper's tables twice: ours, then the same name with `_published`.
    """
    if results.paper not in PAPERS:
        raise ValueError(f"the study in {results.folder} reproduces no paper")
    source = resources.files("sapwood.studies") / "published" / f"{results.paper}.csv"
    with source.open(encoding="utf-8") as file:
        published = pd.read_csv(file, comment="#", index_col=["problem", "method"])
    ours = results.summary()
    ours["t_p"] = results.compare()["t_p"]
    table = ours[["runs", "blown_up", "test_error_median"]].copy()
    for column in published:
        table[column] = ours[column]
        table[f"{column}_published"] = published[column]
    return table
