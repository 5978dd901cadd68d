"""Where `sapwood fit` keeps the state of a long search."""

import hashlib
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from platformdirs import user_cache_path

import sapwood
from sapwood.assessment.recipes import python_for
from sapwood.cli.destinations import why_unwritable


class Checkpoints:
    """Those of one table and one set of options.

    Each run writes a file of its own, so that starting over by mistake destroys nothing. `path` is
    this run's, or None if there is nowhere to write it; `earlier` are those of stopped runs.
    """

    def __init__(self, model: Any, X: pd.DataFrame, y: pd.Series, out: Path | None) -> None:
        digest = hashlib.sha256(repr([python_for(model), *X.columns, y.name]).encode())
        for part in (X, y):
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
    def exist(self) -> bool:
        return bool(self.earlier or (self.path and self.path.exists()))

    def furthest(self) -> Any:
        """The stopped model that had got furthest."""
        if not self.earlier:
            raise ValueError(
                "--resume: no stopped run has this table and these options. "
                "Leave out --resume to start one."
            )
        return max(map(sapwood.load, self.earlier), key=lambda model: len(model.history_))

    def remove(self) -> None:
        for path in filter(None, [self.path, *self.earlier]):
            with suppress(OSError):
                path.unlink()
