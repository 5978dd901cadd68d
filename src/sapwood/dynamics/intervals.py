"""Intervals for a system's constants and trajectories, if its form is right."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sapwood._util.checks import check_integer, check_number
from sapwood.dynamics.collocation import System
from sapwood.dynamics.simulation import Solver
from sapwood.dynamics.system import Dynamics
from sapwood.fitting.intervals import Intervals
from sapwood.formula import Formula

_SOLVER = Solver(tolerance=1e-7, most_steps=50_000)


@dataclass(frozen=True, repr=False)
class SystemIntervals(Intervals):
    """A system's, from the curvature of the likelihood of the measured trajectories."""

    dynamics: Dynamics

    @classmethod
    def of(cls, dynamics: Dynamics) -> SystemIntervals:
        formulas, positions = dynamics.model.formulas, dynamics.member["positions"]
        system = System(tuple(one.nodes for one in formulas), tuple(positions))
        names = [f"c{number + 1}" for number in range(len(system.values))]
        table = {
            "state": [dynamics.states[owner] for owner in system.owners],
            "value": system.values,
            "standard_error": np.sqrt(np.diag(_covariance(dynamics))),
        }
        return cls(formulas, positions, names, pd.DataFrame(table, names), dynamics)

    def _ends(self, level: float) -> tuple[Any, Any]:
        multiple = stats.t.ppf((1 + level) / 2, self.dynamics.member["freedom"])
        half = multiple * self.table["standard_error"]
        return self.table["value"] - half, self.table["value"] + half

    def simulate(
        self, start: Any, times: Any, inputs: Any = None, *, level: float = 0.95, n_draws: int = 200
    ) -> pd.DataFrame:
        """Give a band for the true trajectory from a start that is known exactly.

        Parameters
        ----------
        start, times, inputs
            As for the estimator's `simulate`.
        level : float, default=0.95
        n_draws : int, default=200
            The number of sets of constants to simulate.

        Returns
        -------
        DataFrame
            By time, with the columns `(state, "low")` and `(state, "high")`. They are NaN from
            where too many of the simulations fail.
        """
        check_number("level", level, 0, 1, exclusive=True)
        check_integer("n_draws", n_draws, 20, 1_000_000)
        dynamics, rng = self.dynamics, np.random.default_rng(0)
        system = System(
            tuple(one.nodes for one in self.formulas), tuple(map(tuple, self.positions))
        )
        errors, freedom = self.table["standard_error"].to_numpy(), dynamics.member["freedom"]
        levels, axes = np.linalg.eigh(_covariance(dynamics) / np.outer(errors, errors))
        draws = rng.normal(size=(n_draws, len(errors))) * np.sqrt(levels.clip(0)) @ axes.T
        draws *= errors * np.sqrt(freedom / rng.chisquare(freedom, (n_draws, 1)))
        systems = [list(map(Formula, system.with_values(system.values + d).rates)) for d in draws]
        found = dynamics.integrate(systems, start, times, inputs, _SOLVER)
        # A failed simulation counts as beyond either end.
        ends = np.stack(
            [
                np.quantile(
                    np.nan_to_num(found, nan=sign * np.inf),
                    (1 + sign * level) / 2,
                    0,
                    method="nearest",
                )
                for sign in (-1, 1)
            ],
            axis=2,
        )
        columns = pd.MultiIndex.from_product([dynamics.states, ["low", "high"]])
        ends = np.where(np.isfinite(ends), ends, np.nan).reshape(len(ends), -1)
        return pd.DataFrame(ends, pd.Index(times, name=dynamics.time), columns)


def _covariance(dynamics: Dynamics) -> np.ndarray:
    rows = dynamics.member["covariance"]
    return np.reshape(rows, (len(rows), len(rows)))
