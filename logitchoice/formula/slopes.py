"""The derivative of a factor in one of its columns, row by row, and where it has none."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.factors import Factor

_FIRST_STEP = 2e-5  # of the column's spread
_LEAST_SHARE = 1e-6  # of a value far beyond that spread
_SHRINKING = 16
_ROUNDS = 5
_AGREEMENT = 1e-3  # between two one-sided quotients; their mean is then good to about its square
_ROUNDING = 8 * np.finfo(float).eps
_BEYOND_ROUNDING = 1e-10  # a relative change that no smooth function loses whole by one shrinking of the step

# The step below, as a share of that above. With equal ones, the two sides of a cube root would agree at zero, and
# those of a rounded function would often do so by chance.
_BELOW = 0.618034


class Slopes(NamedTuple):
    values: Array  # (width, rows); NaN where there is no derivative
    at_jump: Array  # (rows,): on the edge of a jump, where the slope is that of the side that does not jump


class _Differences:
    """One-sided difference quotients of a factor, on any of a table's rows."""

    def __init__(self, factor: Factor, table: Table, name: Hashable) -> None:
        self.factor = factor
        self.table = table
        self.name = name
        self.x = table[name].numbers(name, "a variable to differentiate")
        self.centre = self._values(None, self.x)

    def _values(self, rows: Array | None, x: Array) -> Array:
        table = self.table.take(rows)
        column = Column("number", x, missing=table[self.name].missing)
        return np.atleast_2d(self.factor.expected(table.replacing(self.name, column), smooth=True))

    def _beyond_domain(self, rows: Array, x: Array) -> Array:
        """Values where some rows cannot be evaluated: those that left the data's range, as at a spline's last knot."""
        inside = (x >= np.nanmin(self.x)) & (x <= np.nanmax(self.x))
        try:
            return np.where(inside, self._values(rows, np.where(inside, x, self.x[rows])), np.nan)
        except LogitChoiceError:
            return np.full((len(self.centre), len(rows)), np.nan)

    def _quotients(self, rows: Array, step: Array) -> Array:
        x = self.x[rows] + step
        try:
            moved = self._values(None if len(rows) == len(self.x) else rows, x)
        except LogitChoiceError:
            moved = self._beyond_domain(rows, x)
        return (moved - self.centre[:, rows]) / (x - self.x[rows])

    def quotients(self, rows: Array, step: Array) -> Array:
        """(2, width, rows): from above, and from below."""
        return np.stack([self._quotients(rows, step), self._quotients(rows, -_BELOW * step)])


def _finite_sizes(values: Array) -> Array:
    return np.where(np.isfinite(values), np.abs(values), 0)


def _agree(first: Array, second: Array, size: Array) -> Array:
    """The rows in which two (width, rows) quotients are finite, and close beside ``size``."""
    close = (np.abs(first - second) <= _AGREEMENT * size).all(axis=0)
    return close & np.isfinite(first + second).all(axis=0)


def _lost(rises: Array, sides: Array, centre: Array) -> Array:
    """Rows where a slope on both sides has vanished with a shorter step, as it does in a function that rounds."""
    was_sloped = (np.abs(rises) > _BEYOND_ROUNDING * np.abs(centre)).all(axis=0) & (rises[0] * rises[1] > 0)
    return (was_sloped & (sides == 0).all(axis=0)).any(axis=0)


def _shortest_step(factor: Factor, name: Hashable, x: Array) -> Array:
    """A step that is not lost in rounding. Comparisons are made at the precision of the fit."""
    precision = None
    if name in factor.types and any(node.is_step for node in factor.expression.root.walk()):
        precision = factor.types[name].precision
    return 8 * np.finfo(precision or float).eps * np.abs(x)


def _first_step(x: Array, spread: float, shortest: Array) -> Array:
    """A small share of each value or of the spread, which leaves room to be shortened at least once."""
    scale = np.where(x == 0, spread, np.clip(np.abs(x), 1e-2 * spread, spread))
    least = np.maximum(_LEAST_SHARE * np.abs(x), _SHRINKING * shortest)
    return np.maximum(_FIRST_STEP * scale, least)


def _shorter_step(x: Array, step: Array, shortest: Array) -> Array:
    # A logarithm needs a step that is short beside the value itself.
    longest = np.where(x == 0, np.inf, 1e-4 * np.abs(x))
    return np.maximum(np.minimum(step / _SHRINKING, longest), shortest)


def _slopes(factor: Factor, table: Table, name: Hashable, spread: float) -> Slopes:
    """Difference each row on both sides, with ever shorter steps until the sides agree.

    They never do on a kink, a jump or the edge of the domain. If just one side has then settled, that is the slope.
    """
    differences = _Differences(factor, table, name)
    found = np.zeros(differences.centre.shape)
    has_none = np.zeros(len(table), bool)
    rows = table[name].present  # A missing value stays missing.
    if rows is None:
        rows = np.arange(len(table))
    x = differences.x[rows]
    shortest = _shortest_step(factor, name, x)
    step = _first_step(x, spread, shortest)

    sides = differences.quotients(rows, step)
    sizes = _finite_sizes(sides)
    settled = np.full(sides.shape, np.nan)  # each side's quotient, once a shorter step has left it as it was
    noise = _ROUNDING * np.abs(differences.centre[:, rows]) / step / _AGREEMENT
    for number in range(_ROUNDS + 1):
        # 1. Take the mean of the sides, with weights that cancel the curvature.
        found[:, rows] = (_BELOW * sides[0] + sides[1]) / (1 + _BELOW)

        # 2. Go on with the rows whose sides disagree.
        size = sizes.max(axis=0)
        if number == 0:
            # At first, a slope that is all rounding counts as agreement. Later that would hide a kink.
            size = size + noise
        apart = ~_agree(sides[0], sides[1], size)
        rows, x, step, shortest = (values[apart] for values in (rows, x, step, shortest))
        sides, sizes, settled = (values[..., apart] for values in (sides, sizes, settled))
        if not len(rows) or number == _ROUNDS:
            break

        # 3. Shorten the step, and note the sides that this leaves as they were.
        shorter = _shorter_step(x, step, shortest)
        before = sides
        sides = differences.quotients(rows, shorter)
        sizes = np.maximum(sizes, _finite_sizes(sides))
        has_none[rows] |= _lost(before * step, sides, differences.centre[:, rows])
        for side in range(2):
            steady = _agree(sides[side], before[side], sizes[side]) & (shorter < step / 2)
            settled[side] = np.where(steady & np.isnan(settled[side]), sides[side], settled[side])
        step = shorter

    # The rows that are left have a slope only if exactly one side has settled.
    above, below = ~np.isnan(settled).any(axis=1)
    one_sided = above != below
    found[:, rows] = np.where(one_sided, np.where(above, settled[0], settled[1]), np.nan)
    found[:, has_none] = np.nan
    at_jump = np.zeros(len(table), bool)
    at_jump[rows] = one_sided & np.isfinite(sides).all(axis=(0, 1))
    return Slopes(found, at_jump)


def spread_of(values: Array) -> float:
    """By how much a column's values differ. The quartiles ignore an extreme one, which would swamp the others."""
    if not len(values):
        return 1.0
    values = np.sort(values)
    quartiles = values[3 * len(values) // 4] - values[len(values) // 4]
    return float(quartiles or values.std() or np.abs(values).max() or 1.0)


def slopes(factor: Factor, table: Table, name: Hashable, spread: float) -> Slopes:
    """The slope of each of a factor's columns in a data column, whose values differ by about ``spread``."""
    if factor.bare:
        return Slopes(np.ones((1, len(table))), np.zeros(len(table), bool))
    with np.errstate(all="ignore"):
        return _slopes(factor, table, name, spread)
