"""`Schedule`: which of the moves are made between epochs, and when."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sapwood.data import Data
from sapwood.formula.evaluation import evaluate
from sapwood.formula.postfix import substitute
from sapwood.losses import IDENTITY
from sapwood.priors.criterion import LAWLIKE
from sapwood.search import archives
from sapwood.search.budget import Budget
from sapwood.search.islands import State
from sapwood.search.moves import ratios, waves
from sapwood.search.moves.laws import Move, moves_for_laws
from sapwood.search.moves.sums import Tree, filled
from sapwood.search.options import Options
from sapwood.search.space import SearchSpace
from sapwood.search.transforms import TransformIslands

_ROWS, _ROWS_FOR_WAVES, _FEWEST_ROWS = 1000, 4000, 12
_MOST_COLUMNS = 8
_SHARE_FOR_LAWS, _SHARE_IN_DOUBT, _SHARE_OF_A_LOOK = 0.25, 0.08, 0.02  # of the work
_WORK_OF_A_BASE, _WORK_OF_A_CURVE, _WORK_OF_A_FORMULA = 1e6, 6e6, 6e6
_NEARLY_EXACT = 1e-6  # a loss
_LONG = 30  # nodes


def has_all_digits(values: np.ndarray) -> bool:
    """Whether they were computed in float64. Measurements are rounded, and often tie."""
    some = values[:100].tolist()
    long = {v for v in some if float(f"{v:.12g}") != v and np.frexp(v)[0] * 2**24 % 1}
    return len(long) > len(some) / 2


class Schedule:
    """Moves count as work, and take only a share of it, so a short search makes few or none.

    Their formulas are in the columns of the search's space.
    """

    def __init__(self, options: Options, budget: Budget, is_computed: bool) -> None:
        self._options, self._budget, self._is_computed = options, budget, is_computed
        self._spent = self._last_look = 0.0
        self._n_made, self._is_through = 0, False
        self._names: list[str] = []  # those that the moves for laws use
        self._for_rows: tuple[Data, list[Move]] | None = None  # they ignore the rows' weights

    def __call__(
        self, space: SearchSpace, islands: TransformIslands, is_ending: bool
    ) -> Iterator[Tree]:
        """Those that are due. A search that `is_ending` early makes the rest at once."""
        names = [x for x in space.scaling.names if x not in space.sample.schema.factors]
        if not names or len(space.sample.y) < _FEWEST_ROWS:
            return
        if not self._is_through and (self._is_computed or islands.least_loss < _NEARLY_EXACT):
            if not 0 < len(self._names) <= _MOST_COLUMNS:  # a wide table has its best formula's
                used = names if len(names) <= _MOST_COLUMNS else self._bases(islands)[0]
                self._names = [name for name in names if name in used]
            yield from self._for_laws(space.sample, self._allowance(islands, is_ending))
        if space.loss.link is IDENTITY and not is_ending:
            yield from self._for_any_table(space.sample, names, islands)

    def _allowance(self, islands: TransformIslands, is_ending: bool) -> float:
        """Without noise, an imitation of the law keeps growing. With it, the leader stays short."""
        leader = self._options.criterion.leader(archives.front(islands.best["safe"]))
        may_be_noisy = leader["size"] < _LONG and islands.least_loss > _NEARLY_EXACT
        share = _SHARE_IN_DOUBT if may_be_noisy else _SHARE_FOR_LAWS
        return share * (self._budget.planned if is_ending else self._budget.done)

    def _for_laws(self, data: Data, allowed: float) -> Iterator[Tree]:
        if not 0 < len(self._names) <= _MOST_COLUMNS or self._spent > allowed:
            return
        if self._for_rows is None:
            some = data.take(slice(_ROWS), normalise=False).only(self._names)
            self._for_rows = some, moves_for_laws(some, self._options.can_write)
        some, moves = self._for_rows
        for move in moves[self._n_made :]:
            if self._spent + move.work > allowed or not self._budget.seconds_left:
                return
            self._n_made += 1
            yield from (nodes for nodes in self._made(move) if _is_lawlike(nodes, some))
        self._is_through = True

    def _for_any_table(
        self, data: Data, names: list[str], islands: TransformIslands
    ) -> Iterator[Tree]:
        """A look for waves whenever the work has tripled, and one for a ratio in a lone column."""
        length = min(max(len(data.y), _ROWS), _ROWS_FOR_WAVES) / _ROWS
        done, work = self._budget.done, length * (waves.WORK * len(names) + _WORK_OF_A_BASE)
        if work > _SHARE_OF_A_LOOK * done or done < 3 * self._last_look:
            return
        data, earlier, self._last_look = data.take(slice(_ROWS_FOR_WAVES)), self._last_look, done
        if len(data.y) >= waves.FEWEST_VALUES and self._options.can_write(filled("sin(u)")):
            for base in _also_without_calendar(self._bases(islands), data):
                yield from self._made(Move(work, partial(waves.added_waves, data, [base], names)))
        is_due = earlier < _WORK_OF_A_CURVE / _SHARE_OF_A_LOOK <= done
        if is_due and len(names) == 1 and islands.least_loss < LAWLIKE:
            curve = data.take(slice(_ROWS)).only(names)
            yield from self._made(Move(_WORK_OF_A_CURVE, partial(ratios.rational_curves, curve)))

    def _bases(self, islands: TransformIslands) -> list[Tree]:
        """The best formula, and a small one, which has not yet begun to imitate a wave."""
        criterion, models = self._options.criterion, archives.front(islands.best["safe"])
        chosen = {
            int(m["size"]): m for m in (criterion.leader(models), criterion.knees(models)[-1])
        }
        return [islands.subproblems["safe"].to_formula(model) for model in chosen.values()]

    def _made(self, move: Move) -> list[Tree]:
        found = move()
        work = move.work + _WORK_OF_A_FORMULA * len(found)
        self._spent += work
        self._budget.done += work
        return found

    def state(self) -> State:
        return {
            "spent": self._spent,
            "last_look": self._last_look,
            "made": self._n_made,
            "is_through": self._is_through,
            "names": list(self._names),
        }

    def restore(self, state: State) -> None:
        self._spent, self._last_look = float(state["spent"]), float(state["last_look"])
        self._n_made, self._is_through = int(state["made"]), bool(state["is_through"])
        self._names = list(state["names"])


@np.errstate(all="ignore")
def _is_lawlike(nodes: Tree, data: Data) -> bool:
    """The closest of many forms fits noise, too."""
    errors = data.y - evaluate(nodes, data.columns, len(data.y))
    return bool(np.abs(errors).mean() ** 2 < LAWLIKE * np.abs(data.y - data.y.mean()).mean() ** 2)


def _also_without_calendar(bases: list[Tree], data: Data) -> Iterator[Tree]:
    """An effect of the month or the hour hides the wave that may do its work better."""
    encodings = data.schema.encodings
    for base in bases:
        yield base
        parts = [name for name in data.schema.lookups if getattr(encodings[name], "part", "")]
        if means := {name: [float(data.columns[name].mean())] for name in parts if name in base}:
            yield substitute(base, means)
