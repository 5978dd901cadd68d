"""Ctrl-C during a kernel."""

from collections.abc import Iterator
from contextlib import contextmanager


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
