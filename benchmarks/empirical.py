"""What a default fit returns for each table of a folder, from all its rows. The target is last.

python benchmarks/empirical.py FOLDER
"""

import sys
from pathlib import Path

import pandas as pd

from sapwood import SymbolicRegressor

if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob("*.csv")):
        table = pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
        model = SymbolicRegressor(random_state=0).fit(X, y)
        print(f"| {path.stem} | {len(y)} | `{model.formula_}` | {model.score(X, y):.4f} |")
