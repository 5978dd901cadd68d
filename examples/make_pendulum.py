"""Writes pendulum.csv: simulated periods of pendulums, timed with 0.3% noise."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
length, gravity, mass = rng.uniform([0.1, 1.6, 0.05], [2.5, 12.0, 2.0], (200, 3)).round(2).T
period = 2 * np.pi * np.sqrt(length / gravity) * rng.normal(1, 0.003, len(length))
table = pd.DataFrame({"length": length, "gravity": gravity, "mass": mass, "period": period})
table.round(3).to_csv(Path(__file__).with_name("pendulum.csv"), index=False, lineterminator="\n")
