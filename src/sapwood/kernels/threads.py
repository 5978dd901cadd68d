"""Running kernels on threads, and stopping them. Numba's own pools are unsafe after a fork."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Self

import joblib
from threadpoolctl import ThreadpoolController


def count_threads(n_jobs: int | None) -> int:
    """scikit-learn's meaning of `n_jobs`, within the limit that joblib sets for its workers."""
    if n_jobs is None:
        return 1
    available = joblib.cpu_count()
    limit = int(os.environ.get("NUMBA_NUM_THREADS") or available)
    return max(1, min(n_jobs if n_jobs > 0 else available + 1 + n_jobs, limit))


@cache
def _libraries(has_scipy: bool) -> ThreadpoolController:
    """They are sought again once SciPy, which is imported late, has loaded its own BLAS."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """On small matrices more threads are far slower, and their number would change the rounding."""
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


class Threads:
    """A pool that lasts for one fit. The calling thread works too."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(1, count - 1))  # starts no thread until it is used

    def map[Item, Result](
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        cancel: Callable[[], None] = lambda: None,
    ) -> list[Result]:
        results: list[Any] = [None] * len(items)
        waiting = list(reversed(range(len(items))))

        def drain() -> None:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = work(items[index])

        helpers = [self._pool.submit(drain) for _ in range(min(self.count, len(items)) - 1)]
        try:
            drain()
            for helper in helpers:
                helper.result()
        except BaseException:  # Ctrl-C: the other threads must be done with the caller's memory
            waiting.clear()
            cancel()
            wait(helpers)
            raise
        return results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Numba reports Ctrl-C as the cause of a SystemError, which callers would take for a fault."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while cause := cause and cause.__cause__:
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
        raise
