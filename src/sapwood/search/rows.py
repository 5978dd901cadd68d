"""The data that a search is given."""

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def take(self, indices: np.ndarray | slice) -> "Rows":
        return Rows(self.X[indices], self.y[indices])
