"""A stopped run's `State` as JSON data, and back.

Only the release that wrote a state reads it. Any other starts a new run from the best formula.
"""

from typing import Any

import numpy as np

from sapwood._util.files import source_digest
from sapwood.data import Data
from sapwood.formula import Formula
from sapwood.formula.postfix import fold
from sapwood.gp.layers import STOPPING_RULES
from sapwood.gp.options import GeneticOptions
from sapwood.gp.search import Champion, State
from sapwood.kernels.trees.forest import Forest, Tree
from sapwood.kernels.trees.graph import CONSTANT, FIRST_OPERATOR, NOTHING, VARIABLE
from sapwood.kernels.trees.variation import MAX_TREE_SIZE, Rules
from sapwood.model.checkpoint import digest_of
from sapwood.model.document import Tag, decode, encode
from sapwood.model.result import HISTORY_COLUMNS, Result

OTHER_RUN = "the rows, weights or settings differ from the stopped search's"


def _release() -> str:
    return source_digest("gp", "kernels", "losses")


def to_progress(
    state: State, seed: int, result: Result, options: GeneticOptions, fingerprint: str
) -> dict[str, Any]:
    content = {"seed": seed, "state": encode(state._asdict(), _tags(options.rules))}
    head = {"release": _release(), "fingerprint": fingerprint}
    return head | content | {"checksum": _checksum(content, result)}


def read(stopped: Result, options: GeneticOptions, fingerprint: str) -> tuple[State, int] | None:
    """A stopped run's state and seed, or None if another release wrote them."""
    progress = stopped.progress or {}
    if progress.get("release") != _release():
        return None
    if progress.get("checksum") != _checksum(progress, stopped):
        raise ValueError("the checkpoint is damaged")
    if progress["fingerprint"] != fingerprint:
        raise ValueError(OTHER_RUN)
    return State(**decode(progress["state"], _tags(options.rules))), progress["seed"]


def _checksum(progress: dict[str, Any], result: Result) -> str:
    history = result.history[list(HISTORY_COLUMNS)].to_numpy(float).tolist()
    return digest_of([progress.get("seed"), progress.get("state"), history], ())


def fingerprint(options: GeneticOptions, train: Data, validation: Data | None) -> str:
    """Of all that decides a run, but for the seed and the number of generations."""
    layers = options.sampling and vars(options.sampling) | {"stop": _name(options.sampling.stop)}
    aim = vars(options) | {
        "operators": [operator.fingerprint or operator.name for operator in options.operators],
        "loss": options.loss.key,
        "n_generations": None,
        "sampling": layers,
    }
    return digest_of(encode(aim), (train, validation))


def _name(rule: Any) -> Any:
    """A function of the user's is known only by its name."""
    rule = STOPPING_RULES[rule] if isinstance(rule, str) else rule
    kind = type(rule)
    is_built_in = kind in map(type, STOPPING_RULES.values())
    return [kind.__name__, vars(rule)] if is_built_in else getattr(rule, "__name__", kind.__name__)


def _tags(rules: Rules) -> dict[str, Tag]:
    def forest(content: list[str]) -> Forest:
        rows, roots = (np.array(text.split(), float) for text in content)
        return _checked(rows.reshape(-1, 4), roots, rules)

    def champion(content: list[Any]) -> Champion:
        return Champion(content[0].tree(0), *content[1:])

    return {
        "forest": Tag(Forest, lambda one: [_text(one.rows()), _text(one.roots)], forest),
        "champion": Tag(Champion, lambda one: [one.tree.as_forest(), *one[1:]], champion),
    }


def _text(numbers: np.ndarray) -> str:
    return " ".join(repr(number).removesuffix(".0") for number in numbers.ravel().tolist())


def _checked(rows: np.ndarray, roots: np.ndarray, rules: Rules) -> Forest:
    """Kernels check no index, so no damaged node may reach them."""
    codes, arguments, values = rows[:, 0], rows[:, 1:3], rows[:, 3]
    arities, places = np.append([0] * FIRST_OPERATOR, rules.arities), np.arange(len(rows) + 1)
    is_sound = (
        np.isin(codes, np.arange(len(arities))).all()
        and np.isin(arguments, places).all()
        and (arguments < places[1:, None]).all()
        and ((arguments != NOTHING) == (arities[codes.astype(int), None] > [0, 1])).all()
        and np.isin(values[codes == VARIABLE], rules.variables).all()
        and np.isfinite(values).all()
        and len(roots)
        and np.isin(roots, places[1:]).all()
    )
    if is_sound:
        forest = Forest.of(rows, roots)
        if forest.nodes["size"].max() <= MAX_TREE_SIZE and (
            forest.nodes["depth"].max() <= rules.max_depth
        ):
            return forest
    raise ValueError("its trees are damaged, or these settings do not allow them")


def as_tree(formula: Formula, options: GeneticOptions, columns: tuple[str, ...]) -> Tree:
    """The tree that a run would write as this formula."""
    rows: list[tuple[float, ...]] = []

    def add(*row: float) -> int:
        rows.append(row)
        return len(rows)

    def leaf(node: Any) -> int:
        code, value = (VARIABLE, columns.index(node)) if isinstance(node, str) else (CONSTANT, node)
        return add(code, NOTHING, NOTHING, value)

    def branch(operator: Any, arguments: Any) -> int:
        if operator not in options.operators:
            raise ValueError(OTHER_RUN)
        code = FIRST_OPERATOR + options.operators.index(operator)
        return add(code, *(*arguments, NOTHING)[:2], 0.0)

    n_outer = len(options.loss.link.inverse) - 1  # such as the `exp` of a loss for counts
    root = fold(formula.nodes[: len(formula.nodes) - n_outer or None], leaf, branch)
    return _checked(np.array(rows, float), np.array([root]), options.rules).tree(0)
