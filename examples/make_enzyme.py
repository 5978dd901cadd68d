"""Writes enzyme.csv: simulated assays with 2% noise, saved as a German spreadsheet would."""

from pathlib import Path

import numpy as np
import pandas as pd

N_ROWS = 120

rng = np.random.default_rng(0)
substrate = np.exp(rng.uniform(np.log(0.1), np.log(10), N_ROWS)).round(2)
inhibitor = rng.uniform(0, 8, N_ROWS).round(1)
rate = 12.4 * substrate / (substrate + 0.8 + 0.3 * inhibitor) * rng.normal(1, 0.02, N_ROWS)
table = pd.DataFrame(
    {
        "sample_id": np.arange(N_ROWS) + 1001,
        "substrate": substrate,
        "inhibitor": inhibitor,
        "stirring": rng.integers(200, 600, N_ROWS),
        "rate": rate.round(3),
    }
)
table.loc[[17, 64], "rate"] = np.nan
text = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
path = Path(__file__).with_name("enzyme.csv")
path.write_text(f"Simulated enzyme assays\n\n{text}", encoding="utf-8", newline="\n")
