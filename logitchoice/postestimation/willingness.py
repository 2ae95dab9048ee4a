"""Willingness to pay: the ratio of two slopes of utility, and its distribution over people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from logitchoice._typing import Array, At, Data, Label, Labels
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.exceptions import LogitChoiceError, listing, one_or_many, require_option, shown, warn
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import critical_value, z_values
from logitchoice.postestimation.restating import AsNumerators
from logitchoice.postestimation.scenarios import Setting, model_variables, settings
from logitchoice.postestimation.tastes import (
    Estimates,
    Ratios,  # Pickles of version 0.1 look for it here.
)
from logitchoice.postestimation.utility_slopes import companions, distinct_alternatives, resolved_at, utility_slopes
from logitchoice.postestimation.variables import Move, moves, moves_of, no_derivative

INTERVALS = ("delta", "fieller", "krinsky-robb")
KRINSKY_ROBB_DRAWS = 20_000

_ROUNDING = 1e-9  # of a standard error, beside its estimate


@dataclass(frozen=True, repr=False, eq=False)
class WillingnessToPay(Derived):
    """A `Derived` result that can also describe how willingness to pay varies over people."""

    describe: Callable[[Sequence[float]], pd.DataFrame] | None = None

    def distribution(self, quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)) -> pd.DataFrame:
        """Quantiles over the population, the share above zero, and the mean where one exists.

        Parameters
        ----------
        quantiles : sequence of float, default (0.05, 0.25, 0.5, 0.75, 0.95)
            The quantiles to report, each strictly between 0 and 1.

        Returns
        -------
        DataFrame
            A row for each attribute, in units of the price. The columns are ``mean``, one for each quantile (as
            ``5%`` or ``median``), and ``share_above_zero``. There is no ``mean`` where the price coefficient can come
            close to zero. Where some latent classes have no willingness to pay, the quantiles are those of the other
            classes, and ``share_undefined`` is the share left out.

        Examples
        --------
        In a plain logit everyone has the same tastes, so the quantiles coincide.

        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, case="individual", alt="mode")
        >>> model.fit().wtp("gc").distribution([0.1, 0.9]).loc["ttme"].round(2).to_dict()
        {'mean': -6.15, '10%': -6.15, '90%': -6.15, 'share_above_zero': 0.0}
        """
        assert self.describe is not None
        if not all(0 < quantile < 1 for quantile in quantiles):
            raise LogitChoiceError("Quantiles must lie between 0 and 1.")
        return self.describe(quantiles).set_axis(self.rows)


def _attributes(design: Design, sample: Sample | None, variables: Labels | None, price: Label) -> list[Move]:
    """The moves to value. The alternatives' own labels count too, as brands do, where they are a term on their own."""
    alt = design.roles.alt
    has_brands = alt in design.variables("generic") and not design.structure.n_features and not companions(design, alt)
    if variables is None:
        eligible = model_variables(design)
        if has_brands:
            eligible.append(alt)
        excluded = [price]
        if design.roles.long:
            excluded += design.case_level
        names = [name for name in design.variables(*UTILITY_PARTS) if name in eligible and name not in excluded]
    else:
        names = one_or_many(variables)
    if not names:
        raise LogitChoiceError("There is no variable whose effect could be measured.")
    found = []
    for name in dict.fromkeys(names):
        if has_brands and name == alt:
            found += moves_of(design, name, sample)
        else:
            found += moves(design, sample, [name])
    return found


def _price_move(design: Design, sample: Sample | None, price: Label) -> Move:
    move, *others = moves(design, sample, [price])
    if move.levels is not None or others or (design.roles.long and move.case_level):
        raise LogitChoiceError(
            f"The price must be a quantity that differs between alternatives, and {shown(price)} is not."
        )
    return move


class _Row(NamedTuple):
    """One ratio: its label, the change that it values, and the (K,) slopes of utility above and below the line."""

    label: str
    change: str
    attribute: Array
    price: Array


def _attribute_rows(design: Design, move: Move, alts: list[int], of_attribute: Array, of_price: Array) -> list[_Row]:
    """A row for each alternative in which a move can be valued, or a single one if they all value it alike."""
    has_price = of_price.any(axis=1)
    is_valued = has_price
    # An attribute whose slope is zero everywhere, as on the flat side of a kink, is worth nothing there.
    if of_attribute.any():
        is_valued = has_price & of_attribute.any(axis=1)
    valued = np.flatnonzero(is_valued)
    if not len(valued):
        return []
    first = valued[0]
    is_alike = (of_attribute[valued] == of_attribute[first]).all() and (of_price[valued] == of_price[first]).all()
    if is_alike and len(valued) == has_price.sum():
        return [_Row(move.label, move.change, of_attribute[first], of_price[first])]
    rows = []
    for position in valued:
        label = move.label
        if not design.roles.outcome.is_binary:
            label += f":{design.alternatives[alts[position]]}"
        rows.append(_Row(label, move.change, of_attribute[position], of_price[position]))
    return rows


def _rows_at(
    design: Design, price: Move, attributes: list[Move], setting: Setting, sample: Sample | None
) -> list[_Row]:
    """The ratios of all the attributes, at one setting."""
    alts = distinct_alternatives(design)
    of_price = utility_slopes(design, price, setting, sample, alts)
    rows = []
    for move in attributes:
        of_attribute = utility_slopes(design, move, setting, sample, alts)
        rows += _attribute_rows(design, move, alts, of_attribute, of_price)
    if not rows:
        raise LogitChoiceError(f"No attribute enters the utility of an alternative that {shown(price.variable)} does.")
    return rows


def _require_same_rows(by_setting: list[list[_Row]]) -> None:
    headings = {tuple((row.label, row.change) for row in rows) for rows in by_setting}
    if len(headings) > 1:
        raise LogitChoiceError(
            "An attribute has no effect on utility at some of these values. Ask for them one at a time."
        )


def _fieller(
    top: Array, top_root: Array, bottom: Array, bottom_root: Array, alpha: float, df: float = np.inf
) -> tuple[Array, Array]:
    """The ratios ``r`` for which ``top - r bottom = 0`` is not rejected; unbounded if ``bottom = 0`` is not."""
    square = critical_value(alpha, df) ** 2
    # The limits are the roots of a r^2 - 2 b r + c.
    a = bottom**2 - square * (bottom_root**2).sum(axis=1)
    b = top * bottom - square * (top_root * bottom_root).sum(axis=1)
    c = top**2 - square * (top_root**2).sum(axis=1)
    reach = np.sqrt(np.maximum(b**2 - a * c, 0))
    bounded = np.where(a > 0, a, np.nan)
    lower = np.nan_to_num((b - reach) / bounded, nan=-np.inf)
    upper = np.nan_to_num((b + reach) / bounded, nan=np.inf)
    return lower, upper


def _percentiles(drawn: Array, alpha: float, df: float = np.inf) -> tuple[Array, Array]:
    """Krinsky and Robb's interval, from ratios at draws of the parameters."""
    tail = ndtr(-critical_value(alpha, df))  # The draws are normal, whatever the degrees of freedom.
    return np.quantile(drawn, tail, axis=0), np.quantile(drawn, 1 - tail, axis=0)


def _with_fiellers_test(found: Derived, top: Estimates, bottom: Estimates) -> Derived:
    """With the test that goes with an interval that is not symmetric. A ratio is zero where its numerator is."""
    signs = np.where(bottom.values == 0, np.nan, np.sign(bottom.values))
    z = z_values(top.values, np.linalg.norm(top.root, axis=1)) * signs
    restate = AsNumerators(np.concatenate([top.values, bottom.values]), np.vstack([top.root, bottom.root]))
    return replace(found, z=z, restate=restate)


def _replaced(estimates: Estimates, flags: Array, values: Array | float) -> Estimates:
    """The estimates, of which the flagged ones are known to have these values."""
    return Estimates(np.where(flags, values, estimates.values), np.where(flags[:, None], 0.0, estimates.root))


def _without_rounding(ratios: Estimates) -> Estimates:
    """With no error where the two slopes' errors cancel, as for a fixed value in willingness-to-pay space."""
    is_known = np.linalg.norm(ratios.root, axis=1) < _ROUNDING * np.abs(ratios.values)
    return _replaced(ratios, is_known, ratios.values)


def _with_interval(
    found: Derived, fit: Fit, ratios: Ratios, top: Estimates, bottom: Estimates, ci: str, seed: int
) -> Derived:
    """The ratios, with the interval that was asked for, and its test."""
    if ci == "delta":
        return found
    tastes = fit.tastes
    # A ratio that the constraints decide is a known number over one, however uncertain its two slopes are.
    # Zero is left out, since a censored taste can have that median and no error without being known.
    is_decided = (np.abs(found.values) > 0) & ~found.root.any(axis=1)
    top = _replaced(top, is_decided, found.values)
    bottom = _replaced(bottom, is_decided, 1.0)
    if ci == "fieller":
        tastes.require_ratio_of_means(ratios)
        interval = partial(_fieller, top.values, top.root, bottom.values, bottom.root, df=fit.df)
    else:
        drawn = tastes.drawn_ratios(ratios, KRINSKY_ROBB_DRAWS, seed)
        interval = partial(_percentiles, np.where(is_decided, found.values, drawn), df=fit.df)
    found = replace(found, interval=interval)
    if tastes.is_ratio_of_means(ratios):
        return _with_fiellers_test(found, top, bottom)
    return found


def warn_of_weak_price(price: Label, slopes: Estimates, segments: pd.Index | None) -> None:
    """Warn if any of utility's slopes in the price could be zero. Each is given for all the segments in turn."""
    errors = np.linalg.norm(slopes.root, axis=1)
    weak = np.flatnonzero(np.abs(slopes.values) < critical_value(0.05) * errors)
    if not len(weak):
        return
    where = ""
    if segments is not None:
        where = f" in {listing(segments[np.unique(weak % len(segments))])}"
    z = slopes.values[weak[0]] / errors[weak[0]]
    warn(
        f"The coefficient of {shown(price)} cannot be told from zero{where} (z = {z:.2f}), so amounts of money derived "
        "from it have no finite confidence interval, and delta-method errors understate the uncertainty. "
        "wtp(ci='fieller') shows this."
    )


def willingness_to_pay(
    fit: Fit, price: Label, ci: str, at: At | None, variables: Labels | None, data: Data | None, seed: int
) -> WillingnessToPay:
    """Minus each attribute's slope of utility over the price's, at each setting of ``at``."""
    require_option("ci", ci, INTERVALS)
    design = fit.design
    tastes = fit.tastes
    sample = None
    if data is not None or fit.data.has_local_rows:
        sample, _ = fit.averaging_sample(data)

    # 1. Which ratios of the coefficients are wanted.
    money = _price_move(design, sample, price)
    combinations, cells = settings(design, at)
    money = resolved_at(design, money, combinations)
    if not money.is_derivative:
        raise no_derivative(design, price, "Amounts of money")
    attributes = [resolved_at(design, move, combinations) for move in _attributes(design, sample, variables, price)]
    by_setting = [_rows_at(design, money, attributes, setting, sample) for setting in combinations]
    _require_same_rows(by_setting)
    all_rows = [row for rows in by_setting for row in rows]
    ratios = Ratios(np.array([row.attribute for row in all_rows]), np.array([row.price for row in all_rows]))

    # 2. Their estimates.
    top = tastes.typical_slopes(-ratios.attribute)
    bottom = tastes.typical_slopes(ratios.price)
    warn_of_weak_price(price, bottom, tastes.segments)
    values, root = _without_rounding(tastes.typical_ratios(ratios))

    # 3. The table.
    index = pd.Index([row.label for row in by_setting[0]], name="attribute")
    if cells is not None:
        index = stacked_index(cells, index)
    notes = [
        f"In units of {price} per unit of the attribute; negative for what people pay to avoid. Intervals: {ci}.",
        *tastes.notes,
    ]
    found = fit.derived("Willingness to pay", values, root, index, tastes.segments, notes)
    found = found.with_changes([row.change for row in by_setting[0]], len(combinations))
    found = _with_interval(found, fit, ratios, top, bottom, ci, seed)
    return WillingnessToPay(**vars(found), describe=partial(tastes.describe, ratios, price=price))
