"""A fitted model apart from its estimator: `Model`, `Result`, and their file.

This package needs neither Numba nor scikit-learn, so that `sapwood predict` starts quickly.
"""

from sapwood.model.model import Model
from sapwood.model.result import Candidate, Generation, Result

__all__ = ["Candidate", "Generation", "Model", "Result"]
