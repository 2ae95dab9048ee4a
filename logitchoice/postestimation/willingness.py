"""Willingness to pay: the ratio of two slopes of utility, and its distribution over people."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.design.columns import Column, Table
from logitchoice.design.design import Design
from logitchoice.design.sample import Sample
from logitchoice.design.specification import BINARY
from logitchoice.exceptions import LogitChoiceError, listing, require_option, shown, warn
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.editing import around, constant_column, encode_part
from logitchoice.postestimation.inference import critical_value
from logitchoice.postestimation.scenarios import model_variables, settings
from logitchoice.postestimation.variables import Move, moves

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults

UTILITY_PARTS = ("generic", "individual", "specific")
INTERVALS = ("delta", "fieller", "krinsky-robb")
KRINSKY_ROBB_DRAWS = 20_000

_PROBES = np.array([0.01, 0.5, 3.0, 40.0, 700.0, 9e3, 1e6])


@dataclass(frozen=True)
class Ratios:
    """``-(attribute' b) / (price' b)`` for each row of two (M, K) matrices."""

    attribute: Array
    price: Array

    def __call__(self, coefs: Array) -> Array:
        """(..., K) coefficients to (..., M)."""
        with np.errstate(all="ignore"):
            return -(coefs @ self.attribute.T) / (coefs @ self.price.T)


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


def _companions(design: Design, move: Move) -> list[Any]:
    """The other data columns that share a term with this one."""
    encoders = (design.parts[part] for part in UTILITY_PARTS)
    factors = (
        f for e in encoders for i in e.using(move.variable) for f in e.factors_of(e.columns[i]) if f is not move.factor
    )
    return list(dict.fromkeys(n for f in factors for n in f.columns if n not in (move.variable, design.roles.alt)))


def _probes(design: Design, move: Move, sample: Sample | None) -> Array:
    """Values at which to compare a slope, to learn whether it is constant."""
    if all(factor.bare for factor in design.factors_using(move.variable)):
        return np.ones(1)
    if sample is None:
        return _PROBES
    return np.unique(
        np.nanquantile(sample.table.whole(move.variable).values[sample.rows], np.linspace(0.001, 0.999, 21))
    )


def _slopes(design: Design, move: Move, setting: Mapping[Any, Any], sample: Sample | None, alts: list[int]) -> Array:
    """(alternatives, K) vectors ``a`` such that ``a' b`` is the change in each alternative's utility."""
    require_estimated(design, move.variable)
    name, varying = move.variable, [other for other in _companions(design, move) if other not in setting]
    points = np.ones(1) if name in setting or move.levels else _probes(design, move, sample)
    size = len(alts) * len(points)
    columns = {other: constant_column(other, value, size) for other, value in setting.items()}
    if design.roles.alt is not None:
        columns[design.roles.alt] = Column(
            "text", np.repeat(alts, len(points)), pd.Index(design.alternatives, tupleize_cols=False)
        )
    table = Table(pd.DataFrame(index=range(size)), replaced=columns)

    def encode(changed: Table, **options: Any) -> Array:
        vectors = np.zeros((size, design.structure.size))
        for part in (part for part in UTILITY_PARTS if name in design.parts[part].variables):
            values = dict(zip(*encode_part(design, part, changed, name, **options), strict=True))
            for position, coefficient in enumerate(design.coefficients):
                if coefficient.part == part and coefficient.index_in_part in values:
                    applies = coefficient.alternative is None or np.repeat(alts, len(points)) == coefficient.alternative
                    vectors[:, position] = values[coefficient.index_in_part] * applies
        return vectors

    def holding(values: Array) -> Table:
        return table.replacing(name, Column("number", values))

    if not varying and move.levels is not None:
        lower, upper = (encode(move.table_at(design, table, level)) for level in move.levels)
        slopes = upper - lower
    elif not varying:
        values = columns[name].numbers(name, "at") if name in setting else np.tile(points, len(alts))
        upper, lower, distance = around(
            values, move.spread, move.step, lambda moved: encode(holding(moved), held=holding(values))
        )
        slopes = (upper - lower) / distance[:, None]
    if not varying:
        slopes = slopes.reshape(len(alts), len(points), -1)
        if np.allclose(slopes, slopes[:, :1], rtol=1e-5, atol=0):
            return slopes[:, len(points) // 2]
    example = ", ".join(f"{shown(other)}: ..." for other in varying or [name])
    raise LogitChoiceError(
        f"The effect of {shown(name)} on utility depends on {listing(varying or [name])}, so willingness to pay has no "
        f"one value. Say where to evaluate it: at={{{example}}}. Or leave it out with variables=."
    )


def _ratios(
    design: Design, price: Move, attributes: list[Move], setting: Mapping[Any, Any], sample: Sample | None
) -> tuple[list[str], Ratios]:
    by_alternative = design.structure.n_features or design.roles.alt in design.variables()
    alts = (
        [alt for alt in range(len(design.alternatives)) if alt != design.structure.outside] if by_alternative else [0]
    )
    of_price, labels, rows = _slopes(design, price, setting, sample, alts), [], []
    for move in attributes:
        pairs = np.stack([_slopes(design, move, setting, sample, alts), of_price], axis=1)
        found = {alt: pair for alt, pair in zip(alts, pairs, strict=True) if pair.any(axis=1).all()}
        same = len(found) == of_price.any(axis=1).sum() and all(
            np.array_equal(pair, pairs[alts.index(min(found))]) for pair in found.values()
        )
        for alt in list(found)[: 1 if same else None]:
            labels.append(
                move.label if same or design.roles.layout == BINARY else f"{move.label}:{design.alternatives[alt]}"
            )
            rows.append(found[alt])
    if not rows:
        raise LogitChoiceError(f"No attribute enters the utility of an alternative that {shown(price.variable)} does.")
    return labels, Ratios(*np.stack(rows, axis=1))


def _fieller(top: Array, top_root: Array, bottom: Array, bottom_root: Array, alpha: float) -> tuple[Array, Array]:
    """The ratios ``r`` for which ``top - r bottom = 0`` is not rejected; unbounded if ``bottom = 0`` is not."""
    square = critical_value(alpha) ** 2
    a = bottom**2 - square * (bottom_root**2).sum(axis=1)
    b = top * bottom - square * (top_root * bottom_root).sum(axis=1)
    reach = np.sqrt(np.maximum(b**2 - a * (top**2 - square * (top_root**2).sum(axis=1)), 0))
    bounded = np.where(a > 0, a, np.nan)
    return np.nan_to_num((b - reach) / bounded, nan=-np.inf), np.nan_to_num((b + reach) / bounded, nan=np.inf)


def _percentiles(drawn: Array, alpha: float) -> tuple[Array, Array]:
    return np.quantile(drawn, alpha / 2, axis=0), np.quantile(drawn, 1 - alpha / 2, axis=0)


def require_estimated(design: Design, name: Any) -> None:
    if name in design.roles.offset_columns:
        raise LogitChoiceError(
            f"{shown(name)} is the offset, which has no coefficient. Put it in the formula instead, "
            "and hold it with fixed=."
        )


def warn_of_weak_price(price: Any, values: Array, root: Array) -> None:
    errors = np.linalg.norm(root, axis=1)
    if (weak := np.abs(values) < critical_value(0.05) * errors).any():
        warn(
            f"The coefficient of {shown(price)} cannot be told from zero (z = "
            f"{(values / errors.clip(1e-300))[weak][0]:.2f}), so amounts of money derived from it have no finite "
            "confidence interval, and delta-method errors understate the uncertainty. wtp(ci='fieller') shows this."
        )


def willingness_to_pay(
    results: "ChoiceResults", price: Any, ci: str, at: Any, variables: Any, data: Any, seed: int
) -> WillingnessToPay:
    require_option("ci", ci, INTERVALS)
    design, tastes = results.model._design, results._tastes
    sample = results._averaging_sample(data)[0] if data is not None or results.model._has_local_rows else None
    money, *others = moves(design, sample, [price])
    if money.levels is not None or others or (design.roles.long and money.case_level):
        raise LogitChoiceError(
            f"The price must be a quantity that differs between alternatives, and {shown(price)} is not."
        )
    if variables is None:
        variables = [
            n for n in model_variables(design) if n != price and not (design.roles.long and n in design.case_level)
        ]
    attributes, (combinations, cells) = moves(design, sample, variables), settings(design, at)
    found = [_ratios(design, money, attributes, setting, sample) for setting in combinations]
    if any(labels != found[0][0] for labels, _ in found):
        raise LogitChoiceError(
            "An attribute has no effect on utility at some of these values. Ask for them one at a time."
        )
    rows = pd.Index(found[0][0], name="attribute")
    rows = rows if cells is None else stacked_index(cells, rows)
    ratios = Ratios(*(np.concatenate([getattr(each, side) for _, each in found]) for side in ("attribute", "price")))
    top, bottom = (tastes.typical_slopes(matrix) for matrix in (-ratios.attribute, ratios.price))
    warn_of_weak_price(price, *bottom)
    values, root = tastes.typical_ratios(ratios)
    interval: Any = None
    if ci == "fieller":
        tastes.require_ratio_of_means(ratios)
        interval = partial(_fieller, *top, *bottom)
    elif ci == "krinsky-robb":
        interval = partial(_percentiles, tastes.drawn_ratios(ratios, KRINSKY_ROBB_DRAWS, seed))
    notes = [
        f"In units of {price} per unit of the attribute; negative for what people pay to avoid. Intervals: {ci}.",
        *tastes.notes,
    ]
    plain = results._derived("Willingness to pay", values, root, rows, tastes.segments, notes)
    return WillingnessToPay(
        **{**vars(plain), "interval": interval}, describe=partial(tastes.describe, ratios, price=price)
    )
