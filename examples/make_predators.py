"""Writes predators.csv: made-up counts that follow the Lotka–Volterra equations, with 5% noise."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp


def rates(month, counts):
    rabbits, foxes = counts
    return [0.62 * rabbits - 0.031 * rabbits * foxes, 0.0043 * rabbits * foxes - 0.47 * foxes]


months = np.arange(0, 40, 0.5)
counts = solve_ivp(rates, (0, 40), [220, 12], t_eval=months, rtol=1e-9).y
counts *= 1 + 0.05 * np.random.default_rng(0).normal(size=counts.shape)
table = pd.DataFrame({"month": months, "rabbits": counts[0], "foxes": counts[1]})
table.round(1).to_csv(Path(__file__).with_name("predators.csv"), index=False)
