"""Live progress, on standard error."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sapwood.model import Generation

_SECONDS_BETWEEN_UPDATES = 0.1


@contextmanager
def show_progress(
    share: Callable[[Generation], float], enabled: bool
) -> Iterator[Callable[[Generation], None]]:
    """Gives a function to call with each generation."""
    if not enabled:
        yield lambda generation: None
        return

    from rich.console import Console, Group
    from rich.live import Live
    from rich.padding import Padding
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    console = Console(stderr=True)
    latest: Generation | None = None
    drawn_at = 0.0

    def draw(generation: Generation) -> None:
        lines = [Text(_describe(generation))]
        if console.is_terminal or console.is_jupyter:
            formula = Text(
                _rounded(str(generation.formula)), "cyan", no_wrap=True, overflow="ellipsis"
            )
            bar = Padding(ProgressBar(1, share(generation), width=60), 0)  # a line of its own
            live.update(Group(bar, *lines, formula))
        else:
            live.update(Group(*lines))
        live.refresh()

    def show(generation: Generation) -> None:
        nonlocal latest, drawn_at
        latest = generation
        if time.monotonic() - drawn_at > _SECONDS_BETWEEN_UPDATES:
            draw(generation)
            drawn_at = time.monotonic()

    live = Live(console=console, auto_refresh=False, redirect_stdout=False, transient=True)
    try:
        with live:
            yield show
    finally:
        if latest:
            console.print(Text(_effort(latest)), soft_wrap=True)


def _effort(now: Generation) -> str:
    return f"Searched for {now.seconds:.1f} s (generation {now.generation}, {now.rows:,} rows)."


def _describe(now: Generation) -> str:
    return f"{_effort(now)} Best so far: size {now.best_size}, loss {now.train_loss:.4g}."


def _rounded(formula: str) -> str:
    return re.sub(r"\b\d+\.\d{5,}", lambda number: f"{float(number[0]):.4g}", formula)
