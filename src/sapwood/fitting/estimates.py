"""`Estimates`: a form's fitted constants, with their errors and the statistics of the fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy
from pandas.api.types import is_numeric_dtype

from sapwood.data.encodings import Lookup, as_series, find_labels
from sapwood.data.labels import distinct_texts, label_key, tidy
from sapwood.fitting.blocks import Blocks
from sapwood.fitting.covariance import covariance_of
from sapwood.fitting.forms import Form
from sapwood.formula import Formula, Node
from sapwood.losses.noise import Noise
from sapwood.operators import Operators

_ALIKE = 0.99  # a correlation
_UNLIKELY = 1e-3


def notes_on_sigma(chi_square: float, freedom: float) -> Iterator[str]:
    if scipy.stats.chi2.sf(chi_square, freedom) < _UNLIKELY:
        yield (
            f"The errors are {math.sqrt(chi_square / freedom):.2g} times as large as sigma says. "
            "Either the formula misses something, or sigma is too small."
        )


@dataclass(frozen=True)
class Experiments:
    """The labels of the column `by`, as the user has them. Without it, there is one."""

    by: str | None = None
    labels: Sequence[Any] = (None,)

    @classmethod
    def of(cls, cells: pd.Series) -> Experiments:
        """Numbers and categories are in their order, and text in that of the rows."""
        codes, distinct, texts = distinct_texts(cells)
        if not (is_there := np.isin(codes, list(texts))).all():
            row = cells.index[is_there.argmin()]
            raise ValueError(f"Row {row} has no {cells.name}, so it is in no experiment.")
        firsts = {label_key(text): code for code, text in reversed(texts.items())}
        labels = distinct[sorted(firsts.values())]
        labels = (
            labels.sort_values()
            if is_numeric_dtype(labels) or labels.dtype == "category"
            else labels
        )
        plain = [one if isinstance(one, int | float) else tidy(one) for one in labels.tolist()]
        return cls(str(cells.name), plain)

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(tidy, self.labels))

    def find(self, cells: Any) -> np.ndarray:
        """Each row's experiment, which must be known."""
        cells = as_series(str(self.by), cells)
        codes = find_labels(cells, self.texts)
        if (codes < 0).any():
            label = cells.tolist()[np.argmax(codes < 0)]
            raise ValueError(
                f"The model has no constants for {self.by} {label!r}. Fit them from a few of its "
                "rows with add_experiments."
            )
        return codes

    def among(self, is_meant: np.ndarray) -> str:
        """Words for some of them, unless those are all."""
        names = np.array(self.texts)[is_meant].tolist()
        more = f" and {len(names) - 5} more" * (len(names) > 5)
        return "" if is_meant.all() else f" for {self.by} {', '.join(names[:5])}{more}"


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays are by (experiment, constant).

    Attributes
    ----------
    roots, is_open : ndarray
        As in `Covariance`, but for the errors that the data has.
    n_rows, rank : int
    chi_square : float
        The weighted sum of squared errors.
    has_sigma : bool
        Whether those weights come from known error bars, so that the noise was not estimated.
    scatter : float
        The standard deviation of a new row, over the `noise`'s scale.
    """

    form: Form
    experiments: Experiments
    values: np.ndarray
    roots: np.ndarray
    is_open: np.ndarray
    noise: Noise
    n_rows: int
    rank: int
    chi_square: float
    has_sigma: bool
    scatter: float
    never_negative: bool

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        blocks: Blocks,
        values: np.ndarray,
        experiments: Experiments,
        unit_weight: float = 1.0,
        has_sigma: bool = False,
    ) -> Estimates:
        """Least squares, where a weight of 1 in the data stands for the user's `unit_weight`."""
        data, fit, curve = blocks.data, blocks.linearise(values), blocks.curve(values)
        roots, is_open, rank = covariance_of(blocks, fit)
        n_rows, squares = len(data.y), fit.errors @ fit.errors
        to_user = blocks.loss.spread * math.sqrt(unit_weight)
        level = 1 / to_user if has_sigma else np.sqrt(squares / ((n_rows - rank) or np.nan))
        spreads, noise = level * blocks.loss.spread / np.sqrt(data.weights), Noise()
        if np.ptp(data.weights) and np.isfinite(level):  # new rows' weights may follow the curve
            some = np.random.default_rng(0).permutation(n_rows)[:2000]
            even = data._replace(y=curve + spreads, weights=np.ones(n_rows))
            noise = Noise.of(even.take(some), curve[some])[0]
        scatter = float(np.mean(spreads / noise.scale(curve)))
        # If all constants are shared, they were fitted as those of one experiment.
        rows = np.arange(len(experiments.labels)) % len(values)
        return cls(
            form=blocks.form,
            experiments=experiments,
            values=values[rows],
            roots=roots[rows] * level,
            is_open=is_open[rows],
            noise=noise,
            n_rows=n_rows,
            rank=rank,
            chi_square=float(squares * to_user**2),
            has_sigma=has_sigma,
            scatter=scatter,
            never_negative=bool(data.y.min() >= 0),
        )

    @property
    def freedom(self) -> int:
        return self.n_rows - self.rank

    @property
    def aicc(self) -> float:
        """Without error bars, the noise level counts as a further constant."""
        n, k = self.n_rows, self.rank + (not self.has_sigma)
        fit = self.chi_square if self.has_sigma else n * math.log(self.chi_square / n + 1e-300)
        return fit + 2 * k * n / (n - k - 1) if n > k + 1 else math.inf

    def precision(self, y: np.ndarray, is_weighted: bool) -> Any:
        """1 over the variance of new rows: those with a weight of 1, or else any near `y`."""
        variance = self.chi_square / (self.freedom or math.nan)
        if not is_weighted or self.has_sigma:
            variance = np.square(self.scatter * self.noise.scale(y))
        return 1 / np.fmax(variance, 1e-24 * np.square(y).max() + 1e-300)

    @cached_property
    def standard_errors(self) -> np.ndarray:
        return np.where(self.is_open, np.inf, np.hypot.reduce(self.roots, axis=2, initial=0))

    def table(self, **columns: np.ndarray) -> pd.DataFrame:
        """By constant, and then by experiment if there are any."""
        by, labels = self.experiments.by, self.experiments.labels
        index = pd.Index(self.form.names, name="constant")
        if by is not None:
            index = pd.MultiIndex.from_product([index, labels], names=["constant", by])
        return pd.DataFrame({name: cells.T.ravel() for name, cells in columns.items()}, index)

    def covariance(self) -> pd.DataFrame:
        """With experiments, each row has the covariances within its own."""
        cells = self.roots @ self.roots.swapaxes(1, 2)
        cells[self.is_open[:, :, None] | self.is_open[:, None]] = np.nan
        places, constants = np.nonzero(self.is_open)
        cells[places, constants, constants] = np.inf
        index = self.table().index
        return pd.DataFrame(
            cells.swapaxes(0, 1).reshape(len(index), cells.shape[1]), index, self.form.names
        )

    def lookups(self) -> dict[str, Lookup]:
        """A constant that differs between experiments is a variable such as `a[Subject]`."""
        by, texts = str(self.experiments.by), self.experiments.texts
        pairs = zip(self.form.names, self.values.T.tolist(), strict=True)
        return {
            f"{n}[{by}]": Lookup(by, texts, tuple(v)) for n, v in pairs if n in self.form.varying
        }

    def formula(self) -> Formula:
        leaves: list[Node] = self.values[0].tolist()
        for at, name in zip(np.flatnonzero(self.form.varies), self.lookups(), strict=True):
            leaves[at] = name
        return Formula(tuple(self.form.nodes_with(leaves)))

    def notes(self) -> Iterator[str]:
        yield from self._notes_on_constants()
        yield from notes_on_sigma(self.chi_square, self.freedom) if self.has_sigma else ()
        if not (self.freedom or self.has_sigma):
            yield "There are as many constants as rows, so their errors cannot be estimated."

    def _notes_on_constants(self) -> Iterator[str]:
        names, among = np.array(self.form.names), self.experiments.among
        scaled = self.roots / self.standard_errors[..., None].clip(1e-300)
        is_vague = self.standard_errors > np.abs(self.values)
        is_alike = (np.abs(scaled @ scaled.swapaxes(1, 2)) > _ALIKE) & is_vague[:, None]
        is_tangled = self.is_open | (is_vague & (is_alike.sum(axis=2) > 1))
        if is_tangled.any():
            *others, last = names[is_tangled.any(axis=0)]
            what = f"tell {', '.join(others)} and {last} apart" if others else f"determine {last}"
            yield (
                f"The data cannot {what}{among(is_tangled.any(axis=1))}: very different values fit "
                "as well. Write a number in the place of a constant, or measure over a wider range."
            )
        for side, limits in zip(("lower", "upper"), self.form.limits, strict=True):
            for name, is_there in zip(names, (self.values == limits).T, strict=True):
                if is_there.any():
                    yield f"{name} is at its {side} bound{among(is_there)}, so its error is rough."

    def to_dict(self) -> dict[str, Any]:
        form, own = self.form, {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in own.items()} | {
            "form": [str(form.formula), form.names, form.bounds, form.varying],
            "experiments": [self.experiments.by, self.experiments.labels],
            "noise": [self.noise.power, self.noise.floor],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], operators: Operators) -> Estimates:
        (text, *rest), experiments = data["form"], Experiments(*data["experiments"])
        form = Form(Formula.parse(text, None, operators), *rest)
        shape = len(experiments.labels), len(form.names)
        own = {
            "form": form,
            "experiments": experiments,
            "noise": Noise(*data["noise"]),
            "values": np.array(data["values"], float).reshape(shape),
            "roots": np.array(data["roots"], float).reshape(*shape, shape[1]),
            "is_open": np.array(data["is_open"], bool).reshape(shape),
        }
        return cls(**{**data, **own})
