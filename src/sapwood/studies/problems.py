"""Problems: what turns a seed into training, validation and test rows."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
from pydantic import ConfigDict

Task = Literal["regression", "classification"]

NO_UNKNOWN_KEYS = ConfigDict(extra="forbid")


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray


class Sample(NamedTuple):
    """The data of one seed, which every method gets."""

    train: Rows
    validation: Rows | None
    test: Rows


class LoadedProblem(Protocol):
    """A problem that needs no file, so that it can be sent to any worker."""

    @property
    def task(self) -> Task: ...

    def sample(self, seed: int) -> Sample: ...

    def definition(self) -> dict[str, Any]:
        """Everything that the samples depend on, as JSON."""


class Problem(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, data_dir: Path | None = None) -> LoadedProblem: ...
