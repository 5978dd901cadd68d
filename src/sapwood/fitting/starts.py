"""Where a form's fit should start: many guesses go downhill at once, by variable projection.

Values are by (experiment, start, constant). A table that is fitted as a whole is one experiment.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.data import Data
from sapwood.fitting.forms import Form
from sapwood.fitting.guesses import draw_guesses
from sapwood.priors.criterion import WAVE, kind_of

MOST_ROWS = 400
_CELLS_TO_SCREEN = 150_000
_MOST_GUESSES = 2000
_STAGES = ((48, 8), (16, 20), (6, 150))  # how many starts go on, and for how many steps
_MOST_ROUNDS = 10

Points = tuple[np.ndarray, np.ndarray]  # values, and their sums of squares


def _joined(parts: Sequence[Points]) -> Points:
    return np.hstack([values for values, _ in parts]), np.hstack([losses for _, losses in parts])


def _least_squares(slopes: np.ndarray, errors: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """The normal equations are rough, but much the fastest for many small problems."""
    lengths = np.abs(slopes).max(axis=-1, keepdims=True).clip(1e-300)
    slopes = slopes / lengths
    gram, diagonal = slopes @ slopes.swapaxes(-1, -2), np.arange(slopes.shape[-2])
    gram[..., diagonal, diagonal] = gram[..., diagonal, diagonal].clip(1) * (1 + 1e-14 + damping)
    return np.nan_to_num(np.linalg.solve(gram, slopes @ errors[..., None]) / lengths)[..., 0]


@dataclass(frozen=True)
class Starts:
    """Weighted least squares for the `free` constants, on rows by (experiment, 1, row)."""

    form: Form
    columns: Mapping[str, np.ndarray]
    y: np.ndarray
    roots: np.ndarray  # of the weights
    free: np.ndarray

    @classmethod
    def of(
        cls,
        form: Form,
        data: Data,
        roots: np.ndarray,
        experiments: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> Starts:
        """A long experiment is sampled, with better odds for a peak than for its baseline."""
        most = max(MOST_ROWS // len(experiments), 50)
        shape = len(experiments), 1, min(max(map(len, experiments)), most)
        taken, factors = np.empty(shape, np.intp), np.zeros(shape)
        for at, rows in enumerate(experiments):
            chances = np.ones(len(rows))
            if len(rows) > most:
                sizes = np.abs(data.y[rows] - np.median(data.y[rows])) * roots[rows]
                chances += np.minimum(sizes / (sizes.mean() or 1), len(rows) / most)
                some = rng.choice(len(rows), most, False, chances / chances.sum())
                rows, chances = rows[some], chances[some]
            taken[at, 0], factors[at, 0, : len(rows)] = np.resize(rows, shape[2]), chances**-0.5
        columns = {name: data.columns[name][taken] for name in form.inputs}
        roots = roots[taken] * factors
        roots /= np.abs(roots * data.y[taken]).max() or 1
        return cls(form, columns, data.y[taken], roots, np.ones(len(form.names), bool))

    def _slopes(self, values: np.ndarray, by: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curves, slopes = self.form.slopes(values.transpose(2, 0, 1)[..., None], self.columns, by)
        return (self.y - curves) * self.roots, slopes * self.roots[:, :, None]

    def project(self, values: np.ndarray) -> Points:
        """With the best linear constants for the others; and the sums of squares."""
        linear, (low, high) = self.form.is_linear & self.free, self.form.limits
        values = np.where(linear, 0.0, values)
        errors, basis = self._slopes(values, linear)
        for _ in range(linear.sum()):  # each pass holds those that have met a bound
            wanted = values[..., linear] + _least_squares(basis, errors, np.zeros(1))
            allowed = wanted.clip(low[linear], high[linear])
            errors = errors - ((allowed - values[..., linear])[..., None, :] @ basis)[..., 0, :]
            values[..., linear] = allowed
            if (allowed == wanted).all():
                break
            basis = basis * (allowed == wanted)[..., None]
        return values, np.fmin(np.square(errors).sum(axis=-1), np.inf)

    def descend(self, values: np.ndarray, n_steps: int) -> Points:
        """Each start has its own damping, which the linear constants are spared."""
        values, losses = self.project(values)
        damping, is_done = np.full(losses.shape, 1e-2), np.isinf(losses)
        is_damped, step = ~self.form.is_linear[self.free], np.zeros(values.shape)
        for _ in range(n_steps * is_damped.any()):
            errors, slopes = self._slopes(values, self.free)
            if self.form.bounds:
                step[..., self.free] = (slopes @ errors[..., None])[..., 0]
                slopes *= ~self.form.is_held(values, step)[..., self.free, None]
            step[..., self.free] = _least_squares(slopes, errors, damping[..., None] * is_damped)
            trial, new = self.project((values + step).clip(*self.form.limits))
            is_done |= (np.abs(losses - new) <= 1e-10 * losses + 1e-28) | (damping > 1e6)
            damping = np.where(new < losses, damping / 8, np.minimum(damping * 5 + 1e-13, 1e7))
            values, losses = (
                np.where((new < losses)[..., None], trial, values),
                np.fmin(new, losses),
            )
            if is_done.all():
                break
        return values, losses

    def guesses(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """The same for each experiment, as many as this share of the usual work allows."""
        count = int(np.clip(share * _CELLS_TO_SCREEN / self.y.size, 24, share * _MOST_GUESSES + 24))
        columns = {name: column.ravel() for name, column in self.columns.items()}
        return draw_guesses(self.form, columns, self.y.ravel(), count, rng)[None]

    def race(self, guesses: np.ndarray, share: float, most_steps: int = 150) -> Points:
        """Successive halving: the best guesses take a few steps, and the best of those more."""
        values, ranks = self.project(np.broadcast_to(guesses, (len(self.y), *guesses.shape[1:])))
        for count, n_steps in _STAGES:
            best = np.argsort(ranks, kind="stable")[:, : max(int(count * share), 2), None]
            kept = np.take_along_axis(values, best, 1)
            values, losses = self.descend(kept, min(n_steps, most_steps))
            ranks = np.log(losses + 1e-24) + 0.03 * self._roughness(values)
        return values, losses

    def _roughness(self, values: np.ndarray) -> np.ndarray:
        """A logarithm. On evenly spaced rows, a faster wave fits just as well as the right one."""
        nudged = {name: x + 1e-6 * np.ptp(x) for name, x in self.columns.items()}
        leaves = values.transpose(2, 0, 1)[..., None]
        moves = np.abs(self.form.curve(leaves, nudged) - self.form.curve(leaves, self.columns))
        return np.log(np.nansum(moves, axis=-1) + 1e-7 * np.ptp(self.y) + 1e-300)

    @np.errstate(all="ignore")
    def minima(self, guess: np.ndarray, rng: np.random.Generator, share: float = 1) -> np.ndarray:
        """For one experiment, different ones by (minimum, constant), with the best first.

        `guess` is NaN where there is none. It decides between minima that are equally good.
        """
        inner = np.flatnonzero(~self.form.is_linear)
        if not len(inner):
            return self.project(np.zeros((1, 1, len(guess))))[0][0]
        drawn = self.guesses(share, rng)
        ends = [self.race(drawn, share)]
        if (is_given := ~np.isnan(guess))[inner].any():
            given = np.where(is_given, guess, drawn[:, : 1 if is_given[inner].all() else None])
            ends.append(self.race(given, share))
        # Part of a formula, such as one peak, may be right while another part has gone astray.
        has_wave = any(kind_of(node) & WAVE for node in self.form.formula.nodes)
        n_idle, patience = 0, min(len(inner) // 2 + 3 * has_wave, 4) * share
        while len(ends) <= _MOST_ROUNDS and n_idle < patience:
            values, losses = _joined(ends)
            fresh, mixed = self.guesses(share / 2, rng), self.guesses(share, rng)
            firsts = rng.integers(len(inner), size=(mixed.shape[1], 1))
            places = (np.cumsum(~self.form.is_linear) - 1 - firsts) % len(inner)
            is_new = places <= rng.integers(min(len(inner), 4), size=firsts.shape)
            mixed = np.where(is_new, mixed, values[:, losses.argmin()])
            ends.append(_joined([self.race(one, share / 2) for one in (fresh, mixed)]))
            n_idle = 0 if ends[-1][1].min() < 0.999 * losses.min() - 1e-20 else n_idle + 1
        values, losses = _joined(ends)
        best = self.plainest(ends, guess)
        levels, firsts = np.unique(np.log(losses[0] + 1e-20).round(3), return_index=True)
        return np.vstack([best, values[0, firsts[levels < levels[0] + 0.5][1:3]]])

    def plainest(self, ends: Sequence[Points], near: np.ndarray) -> np.ndarray:
        """Each experiment's best, by (experiment, constant), and the least odd of its equals."""
        values, losses = _joined(ends)
        allowed = losses.min(axis=1, keepdims=True) * (1 + 1e-7) + 1e-22
        for _ in range(len(near) + 1):
            oddness = np.where(losses <= allowed, self._oddness(values, near), np.inf)
            best = np.take_along_axis(values, oddness.argmin(axis=1)[:, None, None], 1)
            values, losses = self.project(np.hstack([best, *self._variants(best)]))
        return best[:, 0]

    def _variants(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """What may be the same curve: with signs changed, a phase shifted, or two terms swapped."""
        inner = np.flatnonzero(~self.form.is_linear & self.free)
        for length in (1, 2, 3):
            runs = [inner[at : at + length] for at in range(len(inner) - length + 1)]
            changes = [(run, -values[..., run]) for run in runs]
            if length == 1:
                changes += [(r, values[..., r] % np.pi - t) for r in runs for t in (0, np.pi)]
            for a, b in itertools.combinations(runs, 2):
                changes += [(np.append(a, b), values[..., np.append(b, a)])] * int(a[-1] < b[0])
            for places, new in changes:
                changed = values.copy()
                changed[..., places] = new
                yield changed.clip(*self.form.limits)

    def _oddness(self, values: np.ndarray, near: np.ndarray) -> np.ndarray:
        """How far they are from `near`, or else from being smooth, positive, rising and small."""
        if not np.isnan(near).all():
            sizes = np.abs(np.log((np.abs(values) + 1e-300) / (np.abs(near) + 1e-300)))
            odd = np.hypot(sizes, 0.1) + 3 * (values * near < 0)
            return np.nansum(odd * np.where(self.form.is_linear, 0.01, 1), axis=-1)
        inner = values[..., ~self.form.is_linear]
        odd = 30 * self._roughness(values) + (values < 0).sum(axis=-1)
        odd += (inner < 0).sum(axis=-1) + 0.1 * np.log1p(np.abs(inner)).sum(axis=-1)
        rise = inner @ np.arange(inner.shape[-1]) / np.abs(inner).sum(axis=-1).clip(1e-300)
        return np.fmin(odd - 0.01 * rise, 1e300)
