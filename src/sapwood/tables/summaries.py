"""Rows that hold sums, means or other statistics of the data, known by their arithmetic.

A run of such rows is left out if real rows would agree with the statistics so well less than once
in 100,000 tables. A label only adds to the evidence, so its language does not matter.
"""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from sapwood.data.labels import tidy
from sapwood.tables.names import listed

SUMMARY_LABEL = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|means?|averages?|avg|median|std|stdev|sd|(min|max)(imum)?):?"
)
_SIGNIFICANCE = 1e-5
_LABELLED = 1e-3  # the probability that a real row has a word among numbers, or is called Total
# These bound the work.
_LONGEST_RUN, _LONGEST_GROUP, _MOST_COLUMNS, _MOST_TRIES = 12, 20_000, 16, 100
_RANKS = ("minima", "maxima", "medians", "quartiles", "quartiles")
_SPREADS = (*["standard deviations", "variances"] * 2, "standard errors", "ranges")
_RATIO = "coefficients of variation"  # no evidence, since many a first row is near 1
_STATISTICS = ("totals", "means", "counts", *_RANKS, *_SPREADS, _RATIO, _RATIO)


@np.errstate(all="ignore")
def find_summaries(frame: pd.DataFrame, strays: list[pd.Series], notes: list[str]) -> list[int]:
    """Find the summary rows, and name them in a note.

    Parameters
    ----------
    frame : DataFrame
        Columns of floats or of text, indexed by row number.
    strays : list of Series
        The words that stand in columns of numbers, by row number.
    notes : list of str
        Gets the note.

    Returns
    -------
    list of int
        The numbers of the summary rows.
    """
    if len(frame) < 3 or not (frame.dtypes == "float64").any():
        return []
    words = {row: word for some in strays for row, word in some.items() if word[0].isalpha()}
    search = _Search(frame, words)
    found = search.rows()
    if not found and 3 < len(frame) <= _LONGEST_GROUP:  # Some tables put their summaries first.
        found = _Search(frame.iloc[::-1], words).rows()
    for statistic in dict.fromkeys(found.values()):
        rows = sorted(row for row in found if found[row] == statistic)
        subject = "rows {}: they hold" if len(rows) > 1 else "row {}: it holds"
        notes.append(f"Left out {subject.format(listed(rows))} the {statistic} of other rows.")
    if not found and 4 < len(frame) <= _LONGEST_GROUP and len(search.columns) > 1:
        above, last = search.values[:-1], search.values[-1]
        means = np.nansum(above, axis=0) / np.isfinite(above).sum(axis=0)
        if (np.abs(means - last) <= _last_digit(last) / 2).all() and not (above == last).any():
            notes.append(f"Kept row {frame.index[-1]}, though it may hold the means of the others.")
    return list(found)


class _Search:
    """Goes down the table. Each run of summaries ends a group, and may sum up several groups."""

    def __init__(self, frame: pd.DataFrame, words: dict[int, str]) -> None:
        self.frame, self.words, self.n = frame, words, len(frame)
        is_numeric = (frame.dtypes == "float64").to_numpy()
        places = np.flatnonzero(is_numeric)[:: (is_numeric.sum() - 1) // _MOST_COLUMNS + 1]
        self.columns = [frame.iloc[:, at].to_numpy() for at in places]
        self.texts = [frame.iloc[:, at] for at in np.flatnonzero(~is_numeric)[:_MOST_COLUMNS]]
        self.found: dict[int, str] = {}
        self.starts = [0]  # of the groups

    @cached_property
    def values(self) -> np.ndarray:
        return np.array(self.columns).T

    @cached_property
    def rarity(self) -> np.ndarray:
        """For each row, the share of rows with a label or a missing value as rare as its own."""
        is_missing = np.isnan(self.values)
        shares = np.where(is_missing, is_missing.mean(axis=0), 1).min(axis=1)
        for column in self.texts:
            codes, _ = pd.factorize(column, use_na_sentinel=False)
            counts = np.bincount(codes)[codes]
            ranks = np.cumsum(np.bincount(counts))[counts] / self.n
            shares = np.minimum(shares, np.where(counts < counts.mean() / 2, ranks, 1))
        return shares

    def rows(self) -> dict[int, str]:
        """The statistic in each summary row, by row number."""
        while first := next(filter(None, map(self._run, self._candidates())), None):
            # A real row just above the run may pass for a part of it, or a part for data.
            near = range(max(self.starts[-1] + 1, first[1] - 3), first[1] + len(first[2]))
            _, start, statistics = min(filter(None, map(self._run, near)))
            self.found |= dict(enumerate(statistics, start))
            self.starts.append(start + len(statistics))
        return {int(self.frame.index[at]): statistic for at, statistic in self.found.items()}

    def _candidates(self) -> Iterator[int]:
        start = done = self.starts[-1]
        for length in (64, 1024, _LONGEST_GROUP):  # The next run is usually near.
            yield from islice(self._screened(done, min(start + length, self.n)), _MOST_TRIES)
            done = start + length - 3
        foot = range(max(start + 1, self.n - _LONGEST_RUN), self.n)
        if self.n <= _LONGEST_GROUP / 10 or self.words.keys() & self.frame.index[foot]:
            yield from foot
        else:
            yield from self._screened(foot.start, self.n)

    def _screened(self, first: int, end: int) -> Iterator[int]:
        """Rows at which, or just after which, come the sums or means of the group so far."""
        start, columns = self.starts[-1], self.columns[:: len(self.columns) // 6 + 1]
        if first >= end:
            return
        values = np.array([column[first:end] for column in columns])
        is_filled, digit = ~np.isnan(values), _last_digit(values)
        earlier = [column[start:first] for column in columns]
        earlier = [one[~np.isnan(one)] if np.isnan(one.sum()) else one for one in earlier]
        sums = np.c_[[one.sum() for one in earlier], np.nan_to_num(values)].cumsum(axis=1)
        counts = np.c_[[len(one) for one in earlier], is_filled].cumsum(axis=1)
        head = np.array([column[:50] for column in columns]).T
        blur = _rounding(_usual_digit(head)[:, None], counts, sums)
        low, middle, high = _quantiles(head, [0.25, 0.5, 0.75])[..., None]
        closeness = np.fmin(digit / np.fmax(high - low, np.abs(values - middle)), 1)
        is_start = np.zeros(end - first, dtype=bool)
        for lag in range(min(3, end - first)):
            here, leeway = values[:, lag:], digit[:, lag:] / 2
            total, count, error = (one[:, : -lag - 1] for one in (sums, counts, blur))
            agrees = np.abs(here - total) <= leeway + error
            agrees |= np.abs(here - total / count) <= leeway + error / count
            is_most = 2 * agrees.sum(axis=0) >= is_filled[:, lag:].sum(axis=0)
            is_close = closeness[:, lag:].prod(axis=0, where=agrees) < 1 / min(self.n, 10_000)
            is_start[: len(is_most)] |= is_most & is_close
        yield from (int(at) for at in first + np.flatnonzero(is_start) if at > start)

    def _oddness(self, at: int) -> float:
        """The probability that a real row has such a label, or such a missing value."""
        word = self.words.get(self.frame.index[at], "")
        counts = [[*self.words.values()].count(word)] if word else []
        for column in self.texts:
            if any(map(SUMMARY_LABEL.fullmatch, tidy(column.iloc[at]).split())):
                counts.append((column == column.iloc[at]).sum())
        # A label that repeats may be a category, as Average is between Poor and Good.
        return min([self.rarity[at], *(_LABELLED if n == 1 else n / self.n for n in counts)])

    def _run(self, start: int) -> tuple[float, int, list[str]] | None:
        """If summaries begin at a row: their probability as data, that row, their statistics."""
        rows = np.delete(np.arange(start), list(self.found))
        firsts = {0, *self.starts[-8:]}
        blocks = [_Block(self.values[rows[rows >= first]]) for first in firsts]
        matches: list[tuple[float, str, tuple]] = []
        is_near_foot = start + _LONGEST_RUN >= self.n
        for at in range(start, min(start + _LONGEST_RUN, self.n)):
            taken, oddness = [match[2] for match in matches], self._oddness(at)
            fits = (match for block in blocks for match in block.matches(self.values[at], oddness))
            if best := min((match for match in fits if match[2] not in taken), default=None):
                matches.append(best)
            elif matches and (oddness == _LABELLED or (is_near_foot and matches[-1][2])):
                # An unknown one, such as the skewness, needs a label or a known one after it.
                matches.append((0.01 if oddness == _LABELLED else 2, "statistics", ()))
            else:
                break
        # The data may go on with a row that fits by accident, or with one that fits nothing.
        while matches and matches[-1][0] > (1 if start + len(matches) == self.n else 0.02):
            matches.pop()
        statistics = [match[1] for match in matches]
        # Each further row is another try, and so is each place inside the table.
        is_expected = start + len(matches) == self.n or self.found
        n_tries = 3 ** (len(matches) - 1) * (1 if is_expected else self.n)
        if not ({"totals", "means"} & {*statistics} or self._oddness(start) <= _LABELLED):
            # The others seldom come without these, and one alone may be a corner of a design.
            n_tries *= 1000 if len(matches) > 1 else math.inf
        probability = n_tries * np.prod([match[0] for match in matches])
        return (probability, start, statistics) if probability < _SIGNIFICANCE else None


class _Block:
    """Some rows, with their statistics in the order of `_STATISTICS`."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, count, total = values, np.isfinite(values).sum(0), np.nansum(values, axis=0)
        self.low, self.high, *quartiles = _quantiles(values, [0, 1, 0.5, 0.25, 0.75])
        squares = np.nansum((values - total / count) ** 2, axis=0)
        sd, whole_sd = np.sqrt(squares / (count - 1)), np.sqrt(squares / count)
        spreads = [sd, sd**2, whole_sd, whole_sd**2, sd / np.sqrt(count), self.high - self.low]
        mean, ordered = total / count, [self.low, self.high, *quartiles]
        self.table = np.array([total, mean, count, *ordered, *spreads, sd / mean, 100 * sd / mean])
        # The statistics may come from more digits than the cells show.
        digit = _usual_digit(values)
        of_sum, of_sd = _rounding(digit, count, total), digit / np.sqrt(count)
        parts = [0 * digit, *[digit / 2] * 5, *[of_sd, 2 * sd * of_sd] * 2, digit / count, digit]
        blur = np.fmin(
            [*parts, *np.outer([1, 100], of_sd / np.abs(mean))], np.abs(self.table[2:]) / 100
        )
        self.blur = np.vstack([of_sum, of_sum / count, blur]) + 1e-12 * np.abs(self.table)

    def matches(self, row: np.ndarray, oddness: float) -> Iterator[tuple[float, str, tuple]]:
        """Each statistic that the row may hold, after the probability that a real row would."""
        n_filled, n, errors = np.isfinite(row).sum(), len(self.values), np.abs(self.table - row)
        fits, is_odd = errors <= _last_digit(row) / 2 + self.blur, oddness < 0.3
        for number in np.flatnonzero(fits.any(axis=1) & (n >= 3 - is_odd - (oddness <= _LABELLED))):
            statistic, agrees = _STATISTICS[number], fits[number]
            # A row of totals may also hold a year, or a ratio that does not add up.
            is_whole = agrees.sum() == n_filled
            if not (is_whole or (number < 2 and 2 * agrees.sum() >= n_filled)):
                continue
            probability = oddness * (1 if is_whole else 100)
            # Real rows often count up, so counts need other evidence.
            if statistic != _RATIO and (is_odd or (agrees.sum() > 1 and statistic != "counts")):
                probability *= self._probability(row, statistic, agrees, errors[number], is_odd)
            yield min(probability, 1), statistic, (n, int(number))

    def _probability(
        self, row: np.ndarray, statistic: str, agrees: np.ndarray, error: np.ndarray, is_odd: bool
    ) -> float:
        """That a real row would be so close to a statistic, in the columns where it `agrees`."""
        above, n, digit = self.values, len(self.values), _last_digit(row)
        size, largest = np.abs(row), np.fmax(-self.low, self.high)
        # Real rows often lie at zero or at a common value.
        is_evidence = agrees & (size > 1e-9 * largest) & ((above == row).sum(0) <= max(1, n / 10))
        is_finer = digit < np.fmin.reduce(_last_digit(above[:200]), axis=0) / 2
        if statistic == "totals" and not is_odd:  # A series that doubles adds up to its next value.
            is_evidence &= (np.abs(above[-1]) < largest) | (size > 2.05 * largest)
        elif (
            statistic in _RANKS[:2] and not is_odd
        ):  # A grid repeats them, and a series nears them.
            is_evidence &= (above == row).sum(0) == 1
        elif statistic in ("means", *_RANKS) and not is_odd:  # The centre of a design lies there.
            is_centre = agrees & np.isclose(row, (self.low + self.high) / 2, 1e-9, 0)
            is_evidence &= ~is_centre & (is_finer | (2 * is_centre.sum() < agrees.sum()))
        if not is_evidence.any() or (above == row)[:, agrees].all(axis=1).any():
            return 1.0
        # Under a normal distribution, in which columns that move together count as one. Its width
        # is that of the bulk of the rows, so that a long tail does not make the middle look rare.
        offsets = np.nan_to_num((above[:1000] - row) / np.maximum(2 * error, digit))[:, is_evidence]
        bulk = 1.5 * np.median(np.abs(offsets), axis=0) / np.sqrt(np.mean(offsets**2, axis=0))
        variances = np.linalg.svd(offsets * np.fmin(bulk, 1), compute_uv=False) ** 2 / len(offsets)
        # Only one row in n lies farther out, or has more digits, than all before it.
        n_records = (is_evidence & (is_finer | (size > 2 * largest))).sum()
        return float(np.prod(1 + 2 * np.pi * variances) ** -0.5 / n ** min(int(n_records), 2))


def _quantiles(values: np.ndarray, shares: list[float]) -> np.ndarray:
    """Of each column. `nanquantile` is far slower on small tables, and warns of empty columns."""
    ordered, at = np.sort(values, axis=0), np.outer(shares, np.isfinite(values).sum(axis=0) - 1)
    low, high = (np.take_along_axis(ordered, f(at).astype(int), 0) for f in (np.floor, np.ceil))
    return low + (high - low) * (at % 1)


def _rounding(digit: np.ndarray, count: np.ndarray, total: np.ndarray) -> np.ndarray:
    """How far rounding may have moved a sum. Small whole numbers are more likely to be exact."""
    blur = digit * np.sqrt(count)
    return np.where(digit >= 1, np.fmin(blur, np.abs(total) / 100), blur)


def _usual_digit(values: np.ndarray) -> np.ndarray:
    """Where a column is rounded to significant digits, its large cells are the coarse ones."""
    digits = np.where(values[:50] == 0, np.nan, _last_digit(values[:50]))
    return np.nan_to_num(_quantiles(digits, [0.6])[0])


def _last_digit(values: np.ndarray) -> np.ndarray:
    """Each value's last place, of the first nine: 0.01 for 2.25, 1 for 200, 100 for 12,300."""
    first = 10.0 ** np.floor(np.log10(np.abs(np.where(values == 0, 1, values))))
    digits, n_zeros = np.round(np.nan_to_num(values / first) * 1e8).astype(np.int32), 0
    for power in range(1, 9):
        n_zeros = n_zeros + (digits % 10**power == 0)
    return np.minimum(first * 10.0 ** (n_zeros - 8), np.maximum(1, first / 100))
