"""Draws docs/pendulum.png, the README's picture."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from sapwood import SymbolicRegressor
from sapwood.assessment import hold_out
from sapwood.report import plot_front, plot_predictions

here = Path(__file__).parent
table = pd.read_csv(here / "pendulum.csv")
X, y, X_test, y_test = hold_out(table.drop(columns="period"), table["period"])
model = SymbolicRegressor(random_state=0).fit(X, y)

figure = Figure(figsize=(9, 3), layout="constrained")
left, right = figure.subplots(1, 2)
plot_front(model, ax=left)
plot_predictions(model, X, y, X_test, y_test, ax=right)
right.text(0.97, 0.06, f"period = {model.formula_}", ha="right", transform=right.transAxes)
figure.savefig(here.parent / "docs" / "pendulum.png", dpi=110)
