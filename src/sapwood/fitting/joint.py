"""Fitting, snapping and rounding the constants of all of a structure's parts together.

The parts stay apart, so that the formula shows the structure, and so that a function that is
called twice has one set of constants. A `Fit` here has the parts' nodes one after another.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.fitting.blocks import Blocks
from sapwood.fitting.constants import Fit, column_lengths, inexact_constants, linearise, with_values
from sapwood.fitting.finishing import Finisher
from sapwood.fitting.forms import Form
from sapwood.fitting.snapping import noise_level, roundings, snaps, zero_within
from sapwood.fitting.structure import Linearisation, Parts, Structure
from sapwood.formula import Formula, Node
from sapwood.formula.domain import bounds
from sapwood.formula.postfix import substitute
from sapwood.losses import Loss
from sapwood.losses.regression import Squared
from sapwood.operators import OPERATORS

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_MOST_SNAPS = 12
_MOST_ROWS = 20_000


@np.errstate(all="ignore")
def working_target(
    structure: Structure, function: str, here: Linearisation, data: Data, loss: Loss
) -> Data:
    """Rows on which least squares for one function is a Gauss–Newton step for the structure.

    There is one for each row and call. The step is damped where the curve hardly depends on it.
    """
    calls, roots = structure.calls_of(function), loss.root_weights(data, here.curve)
    errors = roots * (data.y - here.curve)
    if loss.order == 1:  # such a loss puts all weight on the rows that happen to be on the curve
        even = np.sqrt(data.weights) / loss.error_scale(data.y)
        even *= np.median((roots / even)[even > 0])
        errors, roots = errors * roots / even, even
    values = np.array([here.values[call] for call in calls])
    slopes = np.array([here.slopes[call] for call in calls]) * roots
    typical = np.sqrt(np.sum((slopes * values) ** 2) / np.sum(slopes**2))
    damping = np.nan_to_num(np.mean(errors**2) / (3 * typical) ** 2, posinf=0) * (roots > 0)
    targets = values + np.nan_to_num(errors * slopes / (np.sum(slopes**2, axis=0) + damping))
    X, weights = np.vstack([here.arguments[c] for c in calls]), (slopes**2 + damping).ravel()
    rows = Data.of(X, targets.ravel(), structure.parameters[function], weights + (not any(weights)))
    return rows.take(np.isfinite(rows.y * rows.weights * X.sum(axis=1)) & (rows.weights > 0))


class Joint(NamedTuple):
    parts: Parts
    fit: Fit


def _flat(parts: Parts) -> list[Node]:
    return [node for nodes in parts.values() for node in nodes]


def _name(position: int) -> str:
    return f"\0\0{position}"


def _named(nodes: Sequence[Node], free: Collection[int]) -> list[Node]:
    return [_name(at) if at in free else node for at, node in enumerate(nodes)]


def _split(nodes: Sequence[Node], like: Parts) -> Parts:
    rest = iter(nodes)
    return {name: [next(rest) for _ in own] for name, own in like.items()}


@dataclass(frozen=True)
class JointFinisher:
    """`whole` finishes formulas for the table. Named constants are the first of the parts."""

    structure: Structure
    whole: Finisher

    def fit(self, parts: Parts, n_steps: int = 0, held: Collection[int] = ()) -> Joint:
        """All the measured constants, but for those at the positions `held`."""
        structure, data = self.structure, self.whole.data
        parts = {name: parts[name] for name in [*structure.constants, *structure.parameters]}
        nodes = _flat(parts)
        free = sorted({*range(len(structure.constants)), *inexact_constants(nodes)} - {*held})
        tree, names = structure.filled(_split(_named(nodes, free), parts)), tuple(map(_name, free))
        for name in (data.names[0], *names):  # a constant function drops its arguments
            tree += [name, 0.0, _MUL, _ADD] * (name not in tree)
        blocks = Blocks(Form(Formula(tuple(tree)), names), data, self.whole.loss)
        found = blocks.fit(
            np.array([[nodes[at] for at in free]], float), n_steps * bool(free), 1e-7
        )
        if np.isfinite(found.values).all():
            nodes = with_values(nodes, free, found.values[0])
        return Joint(_split(nodes, parts), Fit(nodes, free, *found[1:]))

    def constrained(self, joint: Joint) -> Joint:
        """Within the conditions, if the constants that stand only once can bring it there."""
        whole, flat = self.whole, joint.fit.nodes
        if not whole.conditions:
            return joint
        named = self.structure.filled(_split(_named(flat, joint.fit.free), joint.parts))
        once = [at for at in joint.fit.free if named.count(_name(at)) == 1]
        nodes, places = self.structure.filled(joint.parts), [named.index(_name(at)) for at in once]
        moved = whole.constrained(linearise(nodes, places, whole.data, whole.loss))
        return self.fit(_split(with_values(flat, once, moved.values), joint.parts))

    def allows(self, parts: Parts) -> bool:
        nodes = self.structure.filled(parts)
        return len(nodes) <= self.whole.max_size and self.whole.allows(nodes)

    def _is_sound(self, new: Joint, old: Joint, chi_square: float) -> bool:
        """Whether it is about as good, and no less within the limits."""
        whole, fit = self.whole, old.fit
        before, after = (self.structure.filled(one.parts) for one in (old, new))
        curve, other = (Formula(tuple(n), whole.data.names)(whole.data.X) for n in (before, after))
        with np.errstate(all="ignore"):
            harm = np.mean((whole.loss.root_weights(whole.data, curve) * (other - curve)) ** 2)
        return (
            harm <= chi_square * noise_level(fit) / whole.effective_size(fit)
            and (self.allows(new.parts) or not self.allows(old.parts))
            and len(whole.singularities(after)) <= len(whole.singularities(before))
        )

    def _changed(self, old: Joint, nodes: list[Node], held: int, chi_square: float) -> Joint | None:
        """With the other constants refitted, and simplified, if that does no harm."""
        if not np.isfinite(old.fit._replace(nodes=nodes).values).all():
            return None
        parts = self.constrained(self.fit(_split(nodes, old.parts), 8, [held])).parts
        plain = replace(self.whole, allows=lambda nodes: True)
        new = self.fit({name: plain.tidy(own) or own for name, own in parts.items()})
        is_shorter = len(new.fit.nodes) <= len(old.fit.nodes)
        return new if is_shorter and self._is_sound(new, old, chi_square) else None

    def _equivalents(self, joint: Joint, value: float) -> Iterator[Joint | None]:
        """With a constant at 0 or 1, where others can make up for it: f + g, or f*g."""
        fit, lengths = joint.fit, column_lengths(joint.fit.jacobian)
        for index in range(len(self.structure.constants), len(fit.free)):
            others, own = fit.jacobian / lengths, fit.jacobian[:, index] / lengths[index]
            others[:, index] = 0
            shares = np.linalg.lstsq(others, own, rcond=1e-9)[0]
            if np.linalg.norm(own - others @ shares) > 1e-7 * np.linalg.norm(own):
                continue
            shifts = shares * lengths[index] / lengths * fit.values[index]
            shifts[index] = -fit.values[index]
            if value:
                powers = np.nan_to_num(shifts / fit.values).round(6)
                value = np.sign(fit.values[index]) if (powers % 1).any() else 1.0
                values = fit.values * (fit.values[index] / value) ** powers
            else:
                values = fit.values + shifts
            values[index] = value
            yield self._changed(joint, with_values(fit.nodes, fit.free, values), fit.free[index], 1)

    @np.errstate(all="ignore")
    def _identified(self, joint: Joint) -> Joint:
        for value in (0.0, 1.0):
            for _ in joint.fit.free:
                if not (found := list(filter(None, self._equivalents(joint, value)))):
                    break
                joint = min(found[::-1], key=lambda one: len(one.fit.nodes))
        return joint

    def _unwound(self, joint: Joint) -> Joint:
        """With any named constant that is a phase between -pi and pi."""
        for name, value in zip(self.structure.constants, joint.fit.values, strict=False):
            new = self.fit(joint.parts | {name: [math.remainder(value, math.tau)]})
            joint = new if self._is_sound(new, joint, 1e-3) else joint
        return joint

    def _snapped(self, joint: Joint) -> Joint:
        """The user's named constants stay as they are measured."""
        named = set(range(len(self.structure.constants)))
        refused = set(named)
        for _ in range(_MOST_SNAPS):
            n_rows = self.whole.effective_size(joint.fit)
            if (snap := next(snaps(joint.fit, n_rows, True, refused), None)) is None:
                break
            allowed = max(3, zero_within(joint.fit, n_rows)) ** 2
            if new := self._changed(joint, snap.nodes, snap.position, allowed):
                joint, refused = new, set(named)
            else:
                refused.add(snap.position)
        return joint

    def _for_function(self, parts: Parts, function: str) -> Finisher:
        structure, whole = self.structure, self.whole
        here = structure.around(parts, whole.data)
        rows = working_target(structure, function, here, whole.data, whole.loss)
        numbers = {name: parts[name] for name in structure.constants}
        ends = np.array(
            [
                [bounds(substitute(nodes, numbers), whole.box) for nodes in call.arguments]
                for call in structure.calls_of(function)
            ]
        )
        box = zip(ends[..., 0].min(axis=0), ends[..., 1].max(axis=0), strict=True)
        return replace(
            whole,
            data=rows,
            loss=Squared().scaled_to(rows),
            conditions=None,
            box=dict(zip(rows.names, box, strict=True)),
            writer=replace(whole.writer, columns=rows.names),
            allows=lambda nodes: self.allows(parts | {function: list(nodes)}),
        )

    def finished(self, joint: Joint) -> Joint:
        """With no constant that the data does not need, and exact ones where it allows."""
        joint = self._identified(self._unwound(self.fit(joint.parts, 40)))
        joint = self._snapped(self.constrained(joint))
        for function in self.structure.parameters:
            finisher = self._for_function(joint.parts, function)
            nodes = finisher.refine(finisher.fit(joint.parts[function])).nodes
            if len(nodes) < len(joint.parts[function]):
                new = self.fit(joint.parts | {function: nodes}, 8)
                joint = self._snapped(new) if self._is_sound(new, joint, 9) else joint
        return joint

    def _rounded(self, joint: Joint) -> Parts:
        """The named constants first, and then each function in its conventional form."""
        named, n_rows = range(len(self.structure.constants)), self.whole.effective_size(joint.fit)
        for nodes in roundings(joint.fit, n_rows) if named else ():
            short = _split([*nodes[: len(named)], *joint.fit.nodes[len(named) :]], joint.parts)
            if self._is_sound(new := self.fit(short, 4, named), joint, 1):
                joint = new
                break
        for function in self.structure.parameters:
            finisher = self._for_function(joint.parts, function)
            nodes = list(finisher.rounded(finisher.fit(joint.parts[function])).nodes)
            new = self.fit(joint.parts | {function: nodes})
            joint = new if self._is_sound(new, joint, max(1, 0.1 * n_rows)) else joint
        return joint.parts

    def final(self, joint: Joint, rows: Data) -> Parts:
        """Rounded, with its constants fitted on all these rows if they are more than its own."""
        finisher = self
        if len(rows.y) > len(self.whole.data.y):
            some = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:_MOST_ROWS])
            whole = replace(
                self.whole, data=some, n_rows=len(rows.y), kish_size=rows.effective_size
            )
            finisher = replace(self, whole=whole)
            new = finisher.constrained(finisher.fit(joint.parts, 5))
            joint = new if self.allows(new.parts) else finisher.fit(joint.parts)
        return finisher._rounded(joint)
