"""What the checkpoints of all searches share."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.model.result import Result

SECONDS_BETWEEN_CHECKPOINTS = 15.0


def with_checkpoints[Step](steps: Iterable[Step], keep: Callable[[], None]) -> Iterator[Step]:
    """The same steps, with a call of `keep` between two of them now and then."""
    kept_at = time.monotonic()
    for step in steps:
        yield step
        if time.monotonic() - kept_at > SECONDS_BETWEEN_CHECKPOINTS:
            keep()
            kept_at = time.monotonic()


def saver[File](
    write: Callable[[File], None], file: File | None, stopped: Result | None
) -> Callable[[Result], None]:
    """Writes each unfinished result, and a finished one if it replaces an unfinished one."""
    was_stopped = bool(stopped)

    def save(result: Result) -> None:
        nonlocal was_stopped
        if file is not None and (was_stopped := was_stopped or bool(result.progress)):
            write(file)

    return save


def moments_of(data: Data) -> list[float]:
    """By these another release, whose fingerprints differ, knows the rows again."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(data.moments()).tolist()


def has_moments(data: Data, moments: list[float] | None) -> bool:
    return np.allclose(moments_of(data), moments or np.nan, 1e-6, 1e-9)


def digest_of(aim: Any, rows: Iterable[Data | None]) -> str:
    """A hash of a search's settings, as JSON data, and of its rows and their weights."""
    digest = hashlib.sha256(json.dumps(aim).encode())
    for data in filter(None, rows):
        for array in (data.X, data.y, data.weights * data.weights_for_loss):
            for start in range(0, len(array), 65_536):
                digest.update(np.ascontiguousarray(array[start : start + 65_536], "<f8").data)
    return digest.hexdigest()


@contextmanager
def resuming() -> Iterator[None]:
    """Whatever goes wrong in making sense of the state gets one clear error."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot resume: {error}.") from None
