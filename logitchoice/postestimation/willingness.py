"""Willingness to pay: the ratio of two slopes of utility, and its distribution over people."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.data.states import holds_labels
from logitchoice.exceptions import DataError, LogitChoiceError, listing, one_or_many, require_option, shown, warn
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.expressions import Shape
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.editing import (
    Edits,
    encode_part,
    one_unit_apart,
    part_slopes,
    with_value,
)
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import critical_value, z_values
from logitchoice.postestimation.restating import AsNumerators
from logitchoice.postestimation.scenarios import model_variables, settings
from logitchoice.postestimation.tastes import Ratios  # Pickles of version 0.1 look for it here.
from logitchoice.postestimation.variables import Move, moves, moves_of, no_derivative, resolved, utility_shape

INTERVALS = ("delta", "fieller", "krinsky-robb")
KRINSKY_ROBB_DRAWS = 20_000

_ANYWHERE = 0.7391  # at which to take a slope that is the same everywhere; no one would put a jump there


@dataclass(frozen=True, repr=False, eq=False)
class WillingnessToPay(Derived):
    """A `Derived` result that can also describe how willingness to pay varies over people."""

    describe: Callable[[Sequence[float]], pd.DataFrame] | None = None

    def distribution(self, quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)) -> pd.DataFrame:
        """Quantiles over the population, the share above zero, and the mean where one exists.

        Parameters
        ----------
        quantiles : sequence of float

        Returns
        -------
        DataFrame
            It has no ``mean`` column where the price coefficient can come close to zero.
        """
        assert self.describe is not None
        if not all(0 < quantile < 1 for quantile in quantiles):
            raise LogitChoiceError("Quantiles must lie between 0 and 1.")
        return self.describe(quantiles).set_axis(self.rows)


def _companions(design: Design, name: Any) -> list[Any]:
    """The other data columns that share a term with this one."""
    encoders = (design.parts[part] for part in UTILITY_PARTS)
    factors = (factor for e in encoders for index in e.using(name) for factor in e.factors_of(e.columns[index]))
    return list(dict.fromkeys(n for factor in factors for n in factor.columns if n not in (name, design.roles.alt)))


def _table(design: Design, setting: Mapping[Any, Any], alts: Sequence[int] | Array) -> Table:
    """A row for each of these alternatives, with the columns that ``at`` sets."""
    table = Table(pd.DataFrame(index=range(len(alts))))
    for name, value in setting.items():
        table = with_value(table, name, value)
    if design.roles.alt is None:
        return table
    labels = pd.Index(design.alternatives, tupleize_cols=False)
    return table.replacing(design.roles.alt, Column("text", np.array(alts), labels))


def _changes(design: Design, move: Move, table: Table) -> Edits:
    """By part, what the move does to the design columns in each row."""
    name, changes = move.variable, {}
    for part in (part for part in UTILITY_PARTS if name in design.parts[part].variables):
        if move.is_derivative:
            changes[part] = part_slopes(design, part, table, name, None, move.spread)
            continue
        ends = [with_value(table, name, level) for level in move.levels or ()] or one_unit_apart(design, table, name)
        (which, lower), (_, upper) = (encode_part(design, part, end, name) for end in ends)
        changes[part] = which, upper - lower
    return changes


def _depends_on(name: Any, others: list[Any]) -> LogitChoiceError:
    example = ", ".join(f"{shown(other)}: ..." for other in others)
    return LogitChoiceError(
        f"The effect of {shown(name)} on utility depends on {listing(others)}, so willingness to pay has no "
        f"one value. Say where to evaluate it: at={{{example}}}. Or leave it out with variables=."
    )


def _any_value(design: Design, move: Move, setting: Mapping[Any, Any], sample: Sample | None, alts: list[int]) -> float:
    """A value of the column at which its effect is what it is at any other: by the syntax, or else in every row."""
    name = move.variable
    if move.is_derivative and utility_shape(design, name) in (Shape.LINEAR, Shape.LINEAR_WITH_STEPS):
        return _ANYWHERE
    if sample is None and holds_labels(design, name):
        raise LogitChoiceError(f"The saved model does not hold the values of {shown(name)}. Pass them in data=.")
    if sample is None:
        raise _depends_on(name, [name])
    column = sample.inside[name]
    values = np.unique(column.take(column.present).numbers(name, "a variable"))
    # Data that hold a single value could not show that the effect varies.
    if len(values) < 2:
        raise _depends_on(name, [name])
    for alt in alts:
        table = _table(design, setting, np.full(len(values), alt)).replacing(name, Column("number", values))
        for _, changes in _changes(design, move, table).values():
            if not np.allclose(changes, changes[:, :1], rtol=1e-6, atol=0):
                raise _depends_on(name, [name])
    return float(values[len(values) // 2])


def _slopes(design: Design, move: Move, setting: Mapping[Any, Any], sample: Sample | None, alts: list[int]) -> Array:
    """(alternatives, K) vectors ``a`` such that ``a' b`` is the change in each alternative's utility."""
    name = move.variable
    require_estimated(design, name)
    if varying := [other for other in _companions(design, name) if other not in setting]:
        raise _depends_on(name, varying)
    if move.levels is None and name not in setting:
        setting = {**setting, name: _any_value(design, move, setting, sample, alts)}
    vectors = np.zeros((len(alts), design.structure.size))
    for part, edit in _changes(design, move, _table(design, setting, alts)).items():
        values = dict(zip(*edit, strict=True))
        for position, coefficient in enumerate(design.coefficients):
            if coefficient.part == part and coefficient.index_in_part in values:
                applies = coefficient.alternative is None or np.equal(alts, coefficient.alternative)
                vectors[:, position] = values[coefficient.index_in_part] * applies
    if not np.isfinite(vectors).all():
        raise DataError(f"Utility has no finite slope in {shown(name)} at the values that were asked for.")
    return vectors


def _alternatives(design: Design) -> list[int]:
    """Those whose utilities can have different slopes."""
    if design.structure.n_features or design.roles.alt in design.variables():
        return [alt for alt in range(len(design.alternatives)) if alt != design.structure.outside]
    return [0]


def _at_settings(design: Design, move: Move, combinations: Sequence[Mapping[Any, Any]]) -> Move:
    """The move, `resolved` at the values of ``at``."""
    needed = {move.variable, *_companions(design, move.variable)}
    tables = (_table(design, setting, _alternatives(design)) for setting in combinations if needed <= set(setting))
    return resolved(design, move, tables)


def _attributes(design: Design, sample: Sample | None, variables: Any, price: Any) -> list[Move]:
    """The alternatives' own labels count too, as brands do, where they are a term on their own."""
    alt = design.roles.alt
    has_brands = alt in design.variables("generic") and not design.structure.n_features and not _companions(design, alt)
    if variables is None:
        traits = design.case_level if design.roles.long else ()
        variables = [
            name for name in design.variables(*UTILITY_PARTS) if name in model_variables(design) or name == alt
        ]
        variables = [name for name in variables if name not in (price, *traits) and (name != alt or has_brands)]
    if not (names := one_or_many(variables)):
        raise LogitChoiceError("There is no variable whose effect could be measured.")
    return [
        move
        for name in dict.fromkeys(names)
        for move in (moves_of(design, name, sample) if has_brands and name == alt else moves(design, sample, [name]))
    ]


def _ratios(
    design: Design, price: Move, attributes: list[Move], setting: Mapping[Any, Any], sample: Sample | None
) -> tuple[list[tuple[str, str]], Ratios]:
    """Each ratio's label and what it changes, and the ratios."""
    alts = _alternatives(design)
    of_price, labels, rows = _slopes(design, price, setting, sample, alts), [], []
    for move in attributes:
        pairs = np.stack([_slopes(design, move, setting, sample, alts), of_price], axis=1)
        # An attribute whose slope is zero everywhere, as on the flat side of a kink, is worth nothing there.
        needed = slice(None) if pairs[:, 0].any() else slice(1, None)
        found = {alt: pair for alt, pair in zip(alts, pairs, strict=True) if pair[needed].any(axis=1).all()}
        same = len(found) == of_price.any(axis=1).sum() and all(
            np.array_equal(pair, pairs[alts.index(min(found))]) for pair in found.values()
        )
        for alt in list(found)[: 1 if same else None]:
            label = move.label if same or design.roles.outcome.is_binary else f"{move.label}:{design.alternatives[alt]}"
            labels.append((label, move.change))
            rows.append(found[alt])
    if not rows:
        raise LogitChoiceError(f"No attribute enters the utility of an alternative that {shown(price.variable)} does.")
    return labels, Ratios(*np.stack(rows, axis=1))


def _fieller(
    top: Array, top_root: Array, bottom: Array, bottom_root: Array, alpha: float, df: float = np.inf
) -> tuple[Array, Array]:
    """The ratios ``r`` for which ``top - r bottom = 0`` is not rejected; unbounded if ``bottom = 0`` is not."""
    square = critical_value(alpha, df) ** 2
    a = bottom**2 - square * (bottom_root**2).sum(axis=1)
    b = top * bottom - square * (top_root * bottom_root).sum(axis=1)
    reach = np.sqrt(np.maximum(b**2 - a * (top**2 - square * (top_root**2).sum(axis=1)), 0))
    bounded = np.where(a > 0, a, np.nan)
    return np.nan_to_num((b - reach) / bounded, nan=-np.inf), np.nan_to_num((b + reach) / bounded, nan=np.inf)


def _percentiles(drawn: Array, alpha: float, df: float = np.inf) -> tuple[Array, Array]:
    tail = ndtr(-critical_value(alpha, df))  # The draws are normal, whatever the degrees of freedom.
    return np.quantile(drawn, tail, axis=0), np.quantile(drawn, 1 - tail, axis=0)


def _fiellers_test(top: tuple[Array, Array], bottom: tuple[Array, Array]) -> dict[str, Any]:
    """The test that goes with an interval that is not symmetric. A ratio is zero where its numerator is."""
    z = z_values(top[0], np.linalg.norm(top[1], axis=1)) * np.where(bottom[0] == 0, np.nan, np.sign(bottom[0]))
    return {"z": z, "restate": AsNumerators(np.concatenate([top[0], bottom[0]]), np.vstack([top[1], bottom[1]]))}


def require_estimated(design: Design, name: Any) -> None:
    if name in design.roles.offset_columns:
        raise LogitChoiceError(
            f"{shown(name)} is the offset, which has no coefficient. Put it in the formula instead, "
            "and hold it with fixed=."
        )


def warn_of_weak_price(price: Any, values: Array, root: Array, segments: pd.Index | None) -> None:
    """``values`` are slopes of utility in the price, each for all the segments in turn."""
    errors = np.linalg.norm(root, axis=1)
    if len(weak := np.flatnonzero(np.abs(values) < critical_value(0.05) * errors)):
        where = "" if segments is None else f" in {listing(segments[np.unique(weak % len(segments))])}"
        warn(
            f"The coefficient of {shown(price)} cannot be told from zero{where} (z = "
            f"{values[weak[0]] / errors[weak[0]]:.2f}), so amounts of money derived from it have no finite "
            "confidence interval, and delta-method errors understate the uncertainty. wtp(ci='fieller') shows this."
        )


def willingness_to_pay(
    fit: Fit, price: Any, ci: str, at: Any, variables: Any, data: Any, seed: int
) -> WillingnessToPay:
    require_option("ci", ci, INTERVALS)
    design, tastes = fit.design, fit.tastes
    sample = fit.averaging_sample(data)[0] if data is not None or fit.data.has_local_rows else None
    money, *others = moves(design, sample, [price])
    if money.levels is not None or others or (design.roles.long and money.case_level):
        raise LogitChoiceError(
            f"The price must be a quantity that differs between alternatives, and {shown(price)} is not."
        )
    combinations, cells = settings(design, at)
    money = _at_settings(design, money, combinations)
    if not money.is_derivative:
        raise no_derivative(design, price, "Amounts of money")
    attributes = [_at_settings(design, move, combinations) for move in _attributes(design, sample, variables, price)]
    found = [_ratios(design, money, attributes, setting, sample) for setting in combinations]
    if any(labels != found[0][0] for labels, _ in found):
        raise LogitChoiceError(
            "An attribute has no effect on utility at some of these values. Ask for them one at a time."
        )
    labels, changes = zip(*found[0][0], strict=True)
    rows = pd.Index(labels, name="attribute")
    rows = rows if cells is None else stacked_index(cells, rows)
    ratios = Ratios(*(np.concatenate([getattr(each, side) for _, each in found]) for side in ("attribute", "price")))
    top, bottom = (tastes.typical_slopes(matrix) for matrix in (-ratios.attribute, ratios.price))
    warn_of_weak_price(price, *bottom, tastes.segments)
    values, root = tastes.typical_ratios(ratios)
    df, inference = fit.df, {}
    if ci == "fieller":
        tastes.require_ratio_of_means(ratios)
        inference = {"interval": partial(_fieller, *top, *bottom, df=df), **_fiellers_test(top, bottom)}
    elif ci == "krinsky-robb":
        inference = {"interval": partial(_percentiles, tastes.drawn_ratios(ratios, KRINSKY_ROBB_DRAWS, seed), df=df)}
        with suppress(LogitChoiceError):
            tastes.require_ratio_of_means(ratios)
            inference |= _fiellers_test(top, bottom)
    notes = [
        f"In units of {price} per unit of the attribute; negative for what people pay to avoid. Intervals: {ci}.",
        *tastes.notes,
    ]
    plain = fit.derived("Willingness to pay", values, root, rows, tastes.segments, notes)
    plain = plain.with_changes(changes, len(combinations))
    return WillingnessToPay(**(vars(plain) | inference), describe=partial(tastes.describe, ratios, price=price))
