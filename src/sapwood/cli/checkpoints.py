"""Stopping `sapwood fit` and going on: checkpoints, and Ctrl-C."""

import hashlib
import secrets
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd
from platformdirs import user_cache_path

import sapwood
from sapwood.assessment.recipes import python_for
from sapwood.cli.destinations import why_unwritable

_PATIENCE = 10  # seconds after the first press, past which another ends the command
_ENDED = ".ended.checkpoint"


class Checkpoints:
    """Those of one table and one set of options.

    Each run writes a file of its own, so that starting over by mistake destroys nothing.

    Parameters
    ----------
    model : estimator
        With the options of this run.
    X : DataFrame
    y : Series
    out : Path or None
        Where the model is to be saved.
    **given
        The further columns of the fit, such as its weights.

    Attributes
    ----------
    path : Path or None
        This run's checkpoint, or None if there is nowhere to write it.
    earlier : list of Path
        Those of stopped runs.
    """

    def __init__(
        self, model: Any, X: pd.DataFrame, y: pd.Series, out: Path | None, **given: pd.Series
    ) -> None:
        digest = hashlib.sha256(repr([python_for(model), *X.columns, y.name, *given]).encode())
        for part in (X, y, *given.values()):
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        stem = f"sapwood-{digest.hexdigest()[:12]}"
        cache = user_cache_path("sapwood") / "checkpoints"
        folders = [out.expanduser().parent, cache] if out else [cache]
        self.earlier: list[Path] = []
        self.path: Path | None = None
        for folder in folders:
            with suppress(OSError):
                self.earlier += folder.glob(f"{stem}-*.checkpoint")
        with suppress(OSError):
            folders[0].mkdir(parents=True, exist_ok=True)
            path = folders[0] / f"{stem}-{secrets.token_hex(3)}.checkpoint"
            self.path = None if why_unwritable(path) else path

    @property
    def paths(self) -> list[Path]:
        """Those that exist, of this run and of earlier ones."""
        own = [self.path, self.path.with_suffix(_ENDED)] if self.path else []
        return [path for path in [*own, *self.earlier] if path.exists()]

    def stopped_runs(self) -> list[tuple[Any, bool]]:
        """Load the checkpoints that are not damaged.

        Returns
        -------
        list of (estimator, bool)
            Each model and whether its search ended, with the furthest first. It is never empty.
        """
        runs = []
        for path in self.earlier:
            with suppress(OSError, ValueError):
                runs.append((sapwood.load(path), path.name.endswith(_ENDED)))
        if not runs:
            why = "no stopped run has this table and these options"
            why = f"{self.earlier[0]} is damaged" if self.earlier else why
            raise ValueError(f"--resume: {why}. Leave out --resume to start a new run.")
        return sorted(runs, key=lambda run: (run[1], len(run[0].history_)), reverse=True)

    def keep_ended(self, model: Any) -> None:
        """Keep a whole search's result, in case the command is stopped before it ends.

        Parameters
        ----------
        model : estimator
        """
        if self.path:
            with suppress(OSError, ValueError):
                model.save(self.path.with_suffix(_ENDED))
                self.path.unlink(missing_ok=True)

    def remove(self) -> None:
        """Delete them all."""
        for path in self.paths:
            with suppress(OSError):
                path.unlink()


class CtrlC:
    """People press twice, and launchers pass the signal on. Only the first press interrupts.

    Attributes
    ----------
    is_searching : bool
        While it is false, a press is only noted, so that what was found can be kept.
    """

    def __init__(self) -> None:
        self.is_searching = True
        self._pressed_at: float | None = None
        self._is_ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    @property
    def was_pressed(self) -> bool:
        """Whether there has been a press."""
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
