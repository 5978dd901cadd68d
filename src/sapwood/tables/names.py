"""Finding the column or sheet that a user means."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from sapwood.data.labels import tidy
from sapwood.tables.raw import TableError


def find_name(wanted: str | int, names: list[str], kind: str, option: str) -> str:
    """Return the name that matches best: exactly, then loosely, then by position from 1."""
    if isinstance(wanted, str) and (match := match_name(wanted, names, option)) is not None:
        return match
    if re.fullmatch(r"[+-]?\d+", str(wanted).strip()):
        position = int(wanted)
        if 0 < abs(position) <= len(names):
            return names[position - (position > 0)]
        raise TableError(f"{option} {wanted}: the {kind}s count from 1 to {len(names)}.")
    raise TableError(f"{option}: there is no {kind} {wanted!r}. {hint(str(wanted), names, kind)}")


def find_columns(wanted: Sequence[str | int], names: list[str], option: str) -> list[str]:
    """Each may also be a list with commas, unless a column has that very name."""
    parts: list[str | int] = []
    for one in wanted:
        is_list = isinstance(one, str) and "," in one and match_name(one, names, option) is None
        parts += str(one).strip(", ").split(",") if is_list else [one]
    return [find_name(part, names, "column", option) for part in parts]


def match_name(wanted: str, names: list[str], asker: str) -> str | None:
    for spelling in (tidy, _caseless, _without_spaces):
        matches = [name for name in names if spelling(name) == spelling(wanted)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise TableError(f"{asker} {wanted!r} fits {listed(matches)}. Spell one exactly.")
    return None


def hint(wanted: str, names: list[str], kind: str) -> str:
    typed = _caseless(wanted)
    close = difflib.get_close_matches(typed, [_caseless(name) for name in names])
    near = [name for name in names if _caseless(name) in close or typed in _caseless(name)]
    return f"Did you mean {listed(near)}?" if near else f"The {kind}s are {listed(names)}."


def made_unique(names: list[str]) -> list[str]:
    """Number the repeats, and name the nameless by position, without taking any given name."""
    given, copies = set(names), Counter[str]()
    unique: dict[str, None] = {}
    for position, own in enumerate(names):
        name = stem = own or f"x{position}"
        while name in unique or (name != own and name in given):
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        unique[name] = None
    return list(unique)


def listed(items: Sequence[object], limit: int = 12) -> str:
    """Quote the first few items for a message."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(repr, items[:limit])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def _without_spaces(name: str) -> str:
    return re.sub(r"[ _-]", "", _caseless(name))
