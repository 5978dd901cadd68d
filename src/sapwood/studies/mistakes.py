"""Errors that name what a user got wrong, and where."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@contextmanager
def explained(place: str) -> Iterator[None]:
    """Put `place` in front of the message of a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def unknown(what: str, name: str, known: Collection[str]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest ones."""
    near = get_close_matches(name, known)
    hint = f"did you mean {' or '.join(near)}?" if near else f"choose from {', '.join(known)}"
    return ValueError(f"unknown {what} {name!r}; {hint}")


def check_names(what: str, names: Iterable[str]) -> None:
    counts = Counter(names)
    if not counts:
        raise ValueError(f"a study needs at least one {what}")
    for name, count in counts.items():
        if not (isinstance(name, str) and name.strip() and not _CONTROL.search(name)):
            raise ValueError(f"a {what}'s name must be one line of text, not {name!r}")
        if count > 1:
            raise ValueError(f"the {what} {name!r} is listed {count} times; names must differ")
