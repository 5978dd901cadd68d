"""Checking the labels of classes."""

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets


def find_classes(y: np.ndarray) -> np.ndarray:
    if pd.isna(y).any():
        raise ValueError("The target has gaps. Leave those rows out.")
    check_classification_targets(y)
    classes = np.sort(pd.unique(y)).astype(y.dtype)
    if len(classes) == 1:
        raise ValueError(f"The target has only one class, {classes.tolist()[0]!r}.")
    return classes


def number_labels(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes."""
    numbers = pd.Index(classes).get_indexer(y)
    if (numbers < 0).any():
        raise ValueError(f"The class {y.tolist()[numbers.argmin()]!r} is not in the training data.")
    return numbers
