"""Writes assays.csv: simulated dose–response curves of four compounds, with noise of 2.5."""

from pathlib import Path

import numpy as np
import pandas as pd

HALF_DOSES = {"A": 0.8, "B": 3.1, "C": 12.0, "D": 5.5}

doses = np.repeat([0.03, 0.1, 0.3, 1, 3, 10, 30, 100], 2)
table = pd.merge(
    pd.Series(list(HALF_DOSES), name="compound"), pd.Series(doses, name="dose"), "cross"
)
curve = 8 + 92 / (1 + (table["dose"] / table["compound"].map(HALF_DOSES)) ** 1.4)
table["activity"] = np.random.default_rng(1).normal(curve, 2.5).round(1)
table.to_csv(Path(__file__).with_name("assays.csv"), index=False, lineterminator="\n")
