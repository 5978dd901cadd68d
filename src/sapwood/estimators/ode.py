"""`SymbolicODE`: differential equations from measured trajectories."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sapwood.data import Schema
from sapwood.dynamics.export import export_system
from sapwood.dynamics.intervals import SystemIntervals
from sapwood.dynamics.run import discover
from sapwood.dynamics.states import grid_for, schema_of, units_of_rate
from sapwood.dynamics.system import Dynamics, Rates
from sapwood.dynamics.trajectories import Trajectories
from sapwood.estimators.base import FormulaEstimator, ShownAsFormulas
from sapwood.learners.searching import SearchLearner, as_table
from sapwood.losses.regression import Squared
from sapwood.model import Candidate, Generation, Result
from sapwood.operators import Operators
from sapwood.priors.constraints import Constraints
from sapwood.priors.units import Dimensions, Units
from sapwood.search.options import Options

SMOOTH_OPERATORS = "+ - * / square sqrt pow exp log sin cos tanh"


class SymbolicODE(ShownAsFormulas, FormulaEstimator, SearchLearner):
    """Finds the differential equations that measured trajectories follow.

    Parameters
    ----------
    order : {"auto", 1, 2}
        With 2, the columns are positions, and each gets a velocity that was not measured, named
        like `x_dot`. "auto" takes 2 for a lone state with no inputs that turns back.
    by : str or None
        The column that tells trajectories apart, unless `fit` is given one.
    operators : str or sequence
        Names, symbols or functions. Weights and constants always come with `+`, `-` and `*`.
    max_size : int
        The most nodes that each rate may have, up to 200.
    effort : float or None
        The work to do, as a multiple of the default: some seconds for a few states.
    time_limit : float or None
        Seconds for the whole system, compilation aside.
    units : Units or None
        Those of the states and the inputs, with the unit of time as the `target`.
    constraints : Constraints, mapping or None
        For every rate; or for some, by the name of the state.
    n_islands : int
        Independent annealing chains, and so the most threads or workers that one fit can use.
    callback : callable or None
        Called with a `Generation` after each epoch. Returning True ends that rate's search.
    verbose : bool
    n_jobs : int or None
        Threads, or the workers of a joblib backend if one is set. They never change the result.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    formulas_ : list of Formula
        The rate of each state, in order. A state's name also finds it, as in `formulas_["x"]`.
    states_ : list of str
    starts_ : DataFrame
        For each trajectory, the fitted states at its first time.
    held_out_ : DataFrame
        For each measured state, how well a system that was found without some of the data
        forecast them: `r2`, `rms_error` and `rms_of_no_change`. It scores the search, and so does
        not change with `choose`.
    time_unit_ : str
        What the rates are for, such as "days", if the time was dates or durations.
    front_ : DataFrame
        Systems that trade size for loss: `size`, `train_loss`, `estimated_loss`, `formulas`.
    choice_ : int
        The row of `front_` that is `formulas_`.
    alternatives_ : DataFrame
        Systems of other forms that the data cannot tell from the choice.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch of each rate's search.
    result_ : Result

    Examples
    --------
    >>> import numpy as np
    >>> from sapwood import SymbolicODE
    >>> t = np.linspace(0, 4, 50)
    >>> model = SymbolicODE(effort=0.1, random_state=0).fit({"t": t, "x": 5 * np.exp(-0.37 * t)})
    >>> print(model.formulas_["x"])
    -0.37*x
    """

    _kind_of_model = "dynamics", "identity"
    by: str | None
    states_: list[str]
    notes_: list[str]

    def __init__(
        self,
        *,
        order: int | str = "auto",
        by: str | None = None,
        operators: Operators = SMOOTH_OPERATORS,
        max_size: int = 40,
        effort: float | None = None,
        time_limit: float | None = None,
        units: Units | None = None,
        constraints: Constraints | Mapping[str, Constraints] | None = None,
        n_islands: int = 8,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def check_parameters(self) -> None:
        given: Any = self.constraints
        for one in [*given.values(), None] if isinstance(given, Mapping) else [given]:
            SearchLearner.check_parameters(self._with(one))
        if self.order not in ("auto", 1, 2):
            raise ValueError(f'order must be "auto", 1 or 2, not {self.order!r}.')
        if not isinstance(self.units, Units | None):
            raise ValueError(f"units must be Units(...) or None, not {self.units!r}.")

    def _with(self, constraints: Constraints | None) -> Self:
        return copy.copy(self).set_params(constraints=constraints)

    def _options_for(self, schema: Schema, state: str) -> Options:
        given: Any = self.constraints
        own = given.get(state) if isinstance(given, Mapping) else given
        return self._with(own)._options(schema, Squared())

    def _attributes(self, result: Result) -> dict[str, Any]:
        system = Dynamics.of(result)

        def table(candidates: Sequence[Candidate]) -> pd.DataFrame:
            rates = [Rates(system.states, one.model.formulas) for one in candidates]
            return as_table(candidates, formulas=rates)

        return {
            "states_": list(system.states),
            "time_unit_": result.details.get("time_unit", ""),
            "starts_": system.starts,
            "held_out_": system.held_out,
            "front_": table(result.front),
            "choice_": result.choice,
            "alternatives_": table(result.alternatives),
            "notes_": list(result.notes),
        }

    @property
    def formulas_(self) -> Rates:
        return Rates(self.states_, self.result_.model.formulas)

    @property
    def _dynamics(self) -> Dynamics:
        check_is_fitted(self)
        return Dynamics.of(self.result_)

    def fit(
        self,
        frame: Any,
        time: str = "t",
        *,
        by: str | None = None,
        inputs: str | Iterable[str] = (),
    ) -> Self:
        """Search for the rate of each state.

        Parameters
        ----------
        frame : DataFrame or mapping of columns
            A row for each time. Each column that is not named below is a state, and may have
            missing values.
        time : str, default="t"
            The column of times or dates, which rise within each trajectory, evenly or not.
        by : str, optional
            The column that tells trajectories apart.
        inputs : str or sequence of str, optional
            Columns that drive the system and have no rate. The time may be one.

        Returns
        -------
        self
        """
        self.check_parameters()
        drives = [inputs] if isinstance(inputs, str) else list(map(str, inputs))
        by = self.by if by is None else by
        data = Trajectories.of(frame, str(time), None if by is None else str(by), drives)
        unit = data.unit.removesuffix("s")
        if unit and self.units and self.units.target not in (data.unit, unit, unit[0]):
            raise ValueError(
                f"units: {time!r} is counted in {data.unit}, so give {unit!r} as the target, or "
                "turn that column into numbers."
            )
        grid, notes = grid_for(data, self.order)
        schema, names = schema_of(grid), [grid.states[at] for at in grid.unknown]
        if isinstance(self.constraints, Mapping) and (others := set(self.constraints) - {*names}):
            raise ValueError(f"constraints are for the rates of {names}, not {others.pop()!r}.")
        options = {at: self._options_for(schema, grid.states[at]) for at in grid.unknown}
        for at, own in options.items() if self.units else ():
            units = units_of_rate(
                self.units, data.time, grid.states, grid.inputs, grid.n_velocities, at
            )
            dimensions = Dimensions.of(units, schema, own.constraints.excluded)
            kept = None if units.constants_carry_units else dimensions
            options[at] = replace(own, dimensions=kept, offsets=dimensions.offsets)
        result = discover(data, grid, schema, options, self._generator(), self._follow)
        self._expose(
            replace(
                result,
                notes=[*notes, *result.notes],
                details={**result.details, "time_unit": data.unit},
            )
        )
        for note in self.notes_:
            warnings.warn(note, stacklevel=2)
        return self

    def simulate(self, start: Any, times: Any, inputs: Any = None) -> pd.DataFrame:
        """Integrate the system with SciPy.

        Parameters
        ----------
        start : sequence, mapping or Series
            The states at the first time, in order or by name, such as a row of `starts_`.
        times : sequence
        inputs : DataFrame or mapping, optional
            For each input a number, a function of time, or its values at `times`. If the time
            column is there too, the values are those at its times.

        Returns
        -------
        DataFrame of shape (n_times, n_states)
            If the system blows up, a warning says when, and the later rows are NaN.
        """
        return self._dynamics.simulate(start, times, inputs)

    def intervals(self) -> SystemIntervals:
        """Give the uncertainty of the constants. This assumes that the form is right.

        Returns
        -------
        SystemIntervals
            Its `constants()` and `simulate(start, times)` give tables.
        """
        return SystemIntervals.of(self._dynamics)

    def export(self, to: str) -> str:
        """Write the system as source text that needs no Sapwood.

        Parameters
        ----------
        to : {"python", "numpy", "sympy", "latex", "c", "excel", "sql"}
            The language. The first two define `rates(t, y)`, which `solve_ivp` takes.

        Returns
        -------
        str
        """
        check_is_fitted(self)
        return export_system(self.result_, to)

    def units_of_constants(self) -> pd.DataFrame:
        """Give the units of each constant that has any, made of the columns' own.

        Returns
        -------
        DataFrame
            `state`, `value` and `units`, in the order printed.
        """
        system, rows = self._dynamics, []
        if not self.units:
            raise ValueError("The model was fitted without units.")
        schema, hidden = system.model.schema, system.details["n_velocities"]
        for at, (state, formula) in list(enumerate(self.formulas_.items()))[hidden:]:
            units = units_of_rate(self.units, system.time, system.states, system.inputs, hidden, at)
            excluded = self._options_for(schema, state).constraints.excluded
            found = Dimensions.of(units, schema, excluded).of_constants(formula)
            rows += [(state, *one) for one in found]
        return pd.DataFrame(rows, columns=["state", "value", "units"])
