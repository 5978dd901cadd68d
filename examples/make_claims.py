"""Writes claims.csv: simulated motor policies, with labels, dates and missing values."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, count = np.random.default_rng(0), 2000
regions = {"North": 0.5, "East": 0.0, "South": -0.4, "West": 0.0, "Capital": 0.9, "Isles": -0.4}
table = pd.DataFrame(
    {
        "policy_id": np.arange(10_001, 10_001 + count),
        "start": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=count), "D"),
        "region": rng.choice(list(regions), count, p=[0.2, 0.25, 0.2, 0.15, 0.19, 0.01]),
        "age": rng.integers(18, 80, count),
        "mileage": rng.lognormal(np.log(12), 0.5, count).round(1),
        "years": rng.uniform(0.5, 5, count).round(1),
    }
)
rate = 0.3 * table.mileage**0.6 * np.exp(table.region.map(regions) - 0.02 * table.age)
table["claims"] = rng.poisson(rate * table.years)
# Those who drive most tend not to say.
table["mileage"] = table.mileage.mask(rng.random(count) < table.mileage / 100)
table.to_csv(Path(__file__).with_name("claims.csv"), index=False)
