"""What the commands that use a saved model share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

member_option = click.option(
    "--member",
    type=int,
    metavar="ROW",
    help="Another row of the front: 0 is the smallest formula, and -1 the largest.",
)


@contextmanager
def output(out: str | None, *inputs: str) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears only when it is whole."""
    from sapwood.models.atomic import replacing

    if out is None or out == "-":
        with click.open_file("-", "wb") as stream:
            yield stream
            stream.flush()
        return
    path = Path(out).expanduser()
    if path.exists() and any(path.samefile(Path(name).expanduser()) for name in inputs):
        raise ValueError(f"--out {out} would overwrite a file that is being read. Name another.")
    with replacing(path) as file:
        yield file
