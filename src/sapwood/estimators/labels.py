"""The labels of classes, which may be of any kind."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_consistent_length, column_or_1d

_MOST_FRACTIONAL_CLASSES = 12  # such as doses; more of them are a quantity


class AnyLabels(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted. scikit-learn's own refuses some labels."""
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        is_right = predicted == column_or_1d(
            np.asarray(y, predicted.dtype if predicted.dtype == object else None)
        )
        return float(np.average(is_right, weights=sample_weight))


def find_classes(y: np.ndarray) -> np.ndarray:
    if pd.isna(y).any():
        raise ValueError("The target has gaps. Leave those rows out.")
    classes = np.asarray(pd.factorize(y, sort=True)[1], y.dtype)
    is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
    if is_fractional and len(classes) > min(_MOST_FRACTIONAL_CLASSES, len(y) / 2):
        raise ValueError("Unknown label type: the target is continuous, so use a regressor.")
    if len(classes) == 1:
        raise ValueError(f"The target has only one class, {classes.tolist()[0]!r}.")
    return classes


def number_labels(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes."""
    numbers = pd.Index(classes).get_indexer(y)
    if (numbers < 0).any():
        raise ValueError(f"The class {y.tolist()[numbers.argmin()]!r} is not in the training data.")
    return numbers
