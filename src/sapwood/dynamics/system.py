"""`Dynamics`: a found system as its user meets it, read from a `Result`. It needs no Numba."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.encodings import Elapsed
from sapwood.dynamics.grid import interpolator
from sapwood.dynamics.simulation import Drive, Solver, integrate
from sapwood.formula import Formula
from sapwood.model import Model, Result
from sapwood.model.document import check

_MEMBER = {
    "starts": [list[float]],
    "positions": [list[int]],
    "covariance": [list[float]],
    "freedom": int,
}
_SCORES = ("r2", "rms_error", "rms_of_no_change")
_SHAPE = {
    "time": str,
    "by": str | None,
    "states": list[str],
    "inputs": list[str],
    "n_velocities": int,
    "clock": dict | None,
    "trajectories": list[str | None],
    "held_out": {"in_words": str} | dict.fromkeys(_SCORES, list[float]),
    "members": [_MEMBER],
}


class Rates(list[Formula]):
    """The rate of each state, in order. A state's name finds its rate too."""

    def __init__(self, states: Sequence[str], formulas: Sequence[Formula]) -> None:
        super().__init__(formulas)
        self._by_name = dict(zip(states, formulas, strict=True))

    def __getitem__(self, key: Any) -> Any:
        return self._by_name[key] if isinstance(key, str) else super().__getitem__(key)

    def keys(self) -> list[str]:
        return list(self._by_name)

    def values(self) -> list[Formula]:
        return list(self)

    def items(self) -> list[tuple[str, Formula]]:
        return list(self._by_name.items())

    def __str__(self) -> str:
        return "\n".join(f"d{name}/dt = {formula}" for name, formula in self.items())


@dataclass(frozen=True)
class Dynamics:
    """The chosen system, and the roles of its columns."""

    model: Model
    time: str
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    clock: Elapsed | None
    details: Mapping[str, Any]
    member: Mapping[str, Any]

    @classmethod
    def of(cls, result: Result) -> Dynamics:
        details, model = result.details, result.model
        check(details, _SHAPE, "details")
        states, inputs = tuple(details["states"]), tuple(details["inputs"])
        counts = len(model.formulas), len(result.front)
        if states + inputs != model.schema.variables or counts != (
            len(states),
            len(details["members"]),
        ):
            raise ValueError("details do not match the formulas")
        clock = details["clock"] and Elapsed(**details["clock"])
        return cls(
            model,
            details["time"],
            states,
            inputs,
            clock,
            details,
            details["members"][result.choice],
        )

    @property
    def equations(self) -> list[tuple[str, Formula]]:
        """Each rate, after the name of its derivative."""
        return [
            (f"d{name}/dt", f) for name, f in zip(self.states, self.model.formulas, strict=True)
        ]

    @property
    def measured(self) -> tuple[str, ...]:
        """The states other than velocities."""
        return self.states[: len(self.states) - self.details["n_velocities"]]

    @property
    def starts(self) -> pd.DataFrame:
        index = pd.Index(labels) if (labels := self.details["trajectories"]) != [None] else None
        return pd.DataFrame(self.member["starts"], index, list(self.states))

    @property
    def held_out(self) -> pd.DataFrame:
        scores = {name: self.details["held_out"][name] for name in _SCORES}
        return pd.DataFrame(scores, list(self.measured))

    def simulate(self, start: Any, times: Any, inputs: Any = None) -> pd.DataFrame:
        values = self.integrate([self.model.formulas], start, times, inputs, Solver())[0]
        index = pd.Index(times, name=self.time)
        if (is_lost := np.isnan(values).any(axis=1)).any():
            warnings.warn(
                f"The simulation stopped before {self.time} = {index[is_lost.argmax()]}: the "
                "system blows up, is undefined or needs too many steps there. Later rows are NaN.",
                stacklevel=3,
            )
        return pd.DataFrame(values, index, list(self.states))

    def integrate(
        self,
        systems: Sequence[Sequence[Formula]],
        start: Any,
        times: Any,
        inputs: Any,
        solver: Solver,
    ) -> np.ndarray:
        """By (system, time, state), from a user's arguments."""
        start, times = self._start(start), self._times(times)
        drive, names = self._drive(inputs, times), self.model.schema.variables
        spans = np.abs(self.model.schema.ranges).max(axis=0)[: len(self.states)]
        rates = ([formula.nodes for formula in system] for system in systems)
        return np.array(
            [integrate(one, names, start, times, spans, drive, solver) for one in rates]
        )

    def _start(self, start: Any) -> np.ndarray:
        wanted = f"start needs a finite number for each of {list(self.states)}"
        if isinstance(start, pd.DataFrame) and len(start) == 1:
            start = start.iloc[0]
        if isinstance(start, Mapping | pd.Series):
            if missing := [name for name in self.states if name not in start]:
                raise ValueError(f"{wanted}, and has none for {missing[0]!r}.")
            start = [start[name] for name in self.states]
        values = np.atleast_1d(np.asarray(start, float))
        if values.shape != (len(self.states),) or not np.isfinite(values).all():
            raise ValueError(f"{wanted}.")
        return values

    def _times(self, times: Any) -> np.ndarray:
        if np.ndim(times) != 1 or not len(times):
            raise ValueError("times must be a sequence, whose first time is that of the start.")
        cells = pd.Series(times)
        if self.clock and cells.dtype.kind not in "iuf":
            cells = self.clock.read(cells)
        elif cells.dtype.kind == "M":
            raise ValueError("times are dates, but the model's time is a number.")
        values = np.asarray(cells.dt.total_seconds() if cells.dtype.kind == "m" else cells, float)
        steps = np.diff(values)
        if not (np.isfinite(values).all() and ((steps > 0).all() or (steps < 0).all())):
            raise ValueError("times must be finite, and each later than the last, or each earlier.")
        return values

    def _drive(self, given: Any, times: np.ndarray) -> Drive:
        """Each input is a number, a function of time, or samples."""
        given, needed = {} if given is None else given, [n for n in self.inputs if n != self.time]
        used = [name for name in needed if name in self.model.variables]
        if not isinstance(given, Mapping | pd.DataFrame) or any(n not in given for n in used):
            raise ValueError(f"inputs must be a table or a mapping with the inputs {used}.")
        at = self._times(given[self.time]) if self.time in given else times
        if used and not at.min() <= times.min() <= times.max() <= at.max():
            raise ValueError("inputs must cover all of the times.")
        functions = {name: _function(name, given[name], at) for name in used}
        functions[self.time] = lambda time: time
        steps = np.abs(np.diff(at))
        return Drive(
            lambda time: [
                np.float64(functions[n](time) if n in functions else 0) for n in self.inputs
            ],
            float(np.median(steps)) if used and len(steps) else np.inf,
        )


def _function(name: str, given: Any, times: np.ndarray) -> Any:
    if callable(given):
        return given
    values = np.asarray(given, float)
    if values.shape not in ((), times.shape) or not np.isfinite(values).any():
        raise ValueError(f"inputs: {name!r} needs a number, a function, or a value for each time.")
    if (is_known := np.isfinite(values)).sum() == 1:
        return lambda time: values[is_known][0]
    order = np.argsort(times)
    times, values, is_known = times[order], values[order], is_known[order]
    return interpolator(times, np.interp(times, times[is_known], values[is_known]))
