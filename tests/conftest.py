import signal

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    """100 rows of y = 2.5*a*b + c."""
    X = rng.uniform(0.5, 3, (100, 3))
    return X, 2.5 * X[:, 0] * X[:, 1] + X[:, 2]
