"""Ctrl-C stops a search, but not the keeping of what it found."""

import signal
import threading
import time
from typing import Any, Self

_PATIENCE = 10  # seconds after the first press, past which another ends the command


class CtrlC:
    """People press twice, and launchers pass the signal on. Only the first press interrupts."""

    def __init__(self) -> None:
        self.is_searching = True
        self._pressed_at: float | None = None
        self._is_ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    @property
    def was_pressed(self) -> bool:
        return self._pressed_at is not None

    def __enter__(self) -> Self:
        if self._is_ours:
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: Any) -> None:
        if self._is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _handle(self, *_: Any) -> None:
        if self._pressed_at is None:
            self._pressed_at = time.monotonic()
            if self.is_searching:
                raise KeyboardInterrupt
        elif time.monotonic() - self._pressed_at > _PATIENCE:
            raise KeyboardInterrupt
