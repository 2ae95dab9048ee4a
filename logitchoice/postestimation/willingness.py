"""Willingness to pay: the ratio of two slopes of utility, and its distribution over people."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from logitchoice._typing import Array, At, By, Data, Label, Labels
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.exceptions import LogitChoiceError, listing, one_or_many, require_option, shown, warn
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import critical_value, z_values
from logitchoice.postestimation.premiums import Constant, constant_vectors, note_on_constants, valued_constants
from logitchoice.postestimation.restating import AsNumerators
from logitchoice.postestimation.scenarios import Averaging, Setting, cell_facts, model_variables, settings
from logitchoice.postestimation.shifted_tastes import Tastes, TastesByCell, tastes_for
from logitchoice.postestimation.subgroups import EVERYONE, Subgroups
from logitchoice.postestimation.tastes import (
    Estimates,
    Ratios,  # Pickles of version 0.1 look for it here.
    SegmentTastes,
)
from logitchoice.postestimation.utility_slopes import companions, distinct_alternatives, mean_slopes, resolved_at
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


def _has_brands(design: Design) -> bool:
    """Whether the alternatives' own labels are a term on their own, and so an attribute like any other."""
    alt = design.roles.alt
    return alt in design.variables("generic") and not design.structure.n_features and not companions(design, alt)


def _default_attributes(design: Design, price: Label) -> list[Label]:
    eligible = model_variables(design)
    if _has_brands(design):
        eligible.append(design.roles.alt)
    excluded = [price]
    if design.roles.long:
        excluded += design.case_level
    return [name for name in design.variables(*UTILITY_PARTS) if name in eligible and name not in excluded]


def _attributes(design: Design, sample: Sample | None, names: list[Label]) -> list[Move]:
    """The moves to value."""
    found = []
    for name in dict.fromkeys(names):
        if _has_brands(design) and name == design.roles.alt:
            found += moves_of(design, name, sample)
        else:
            found += moves(design, sample, [name])
    return found


def require_numeric_price(design: Design, price: Label) -> None:
    """Refuse a price that enters as a factor, whether it is named by its column or by its term."""
    for factor in design.factors:
        if factor.levels and factor.shows_column and price in (factor.code, *factor.columns):
            name = factor.columns[0]
            raise LogitChoiceError(
                f"The price {shown(name)} is categorical in this model, so utility has no slope in money. Fit it as a "
                "number: without C(), and through pd.to_numeric if it is text. part_worths() compares its levels."
            )


def _price_move(design: Design, sample: Sample | None, price: Label) -> Move:
    require_numeric_price(design, price)
    move, *others = moves(design, sample, [price])
    if move.levels is not None or others:
        raise LogitChoiceError(
            f"The price must be a quantity, and {shown(price)} is categorical in this model: it enters by steps, so "
            "utility has no slope in money. Fit it as a number."
        )
    if design.roles.long and move.case_level:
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


def _constant_rows(constants: Sequence[Constant], of_own: Array, of_price: Mapping[int, Array]) -> list[_Row]:
    """Each in the money of its own alternative; or, if that has no price, of the base."""
    rows = []
    for each in constants:
        prices = [of_price[alt] for alt in (each.alt, each.base) if alt in of_price and of_price[alt].any()]
        if prices:
            rows.append(_Row(each.label, each.change, of_own[each.alt] - of_own[each.base], prices[0]))
    return rows


def _rows_at(
    design: Design,
    price: Move,
    attributes: list[Move],
    constants: Sequence[Constant],
    setting: Setting,
    sample: Sample | None,
    groups: Subgroups,
) -> list[list[_Row]]:
    """For each group, the ratios of all the attributes and constants, at one setting."""
    alts = distinct_alternatives(design)
    of_price = mean_slopes(design, price, setting, sample, alts, groups)
    by_group: list[list[_Row]] = [[] for _ in of_price]
    for move in attributes:
        of_attribute = mean_slopes(design, move, setting, sample, alts, groups)
        for rows, top, bottom in zip(by_group, of_attribute, of_price, strict=True):
            rows += _attribute_rows(design, move, alts, top, bottom)
    if constants:
        of_own = constant_vectors(design, price.variable, setting, sample, groups)
        inside = [alt for alt in range(len(design.alternatives)) if alt != design.structure.outside]
        for rows, top, bottom in zip(by_group, of_own, of_price, strict=True):
            # One slope may stand for all the alternatives.
            prices = np.broadcast_to(bottom, (len(inside), bottom.shape[1]))
            rows += _constant_rows(constants, top, dict(zip(inside, prices, strict=True)))
    if not all(by_group):
        raise LogitChoiceError(f"No attribute enters the utility of an alternative that {shown(price.variable)} does.")
    return by_group


def _require_same_rows(by_setting: list[list[_Row]]) -> None:
    headings = {tuple((row.label, row.change) for row in rows) for rows in by_setting}
    if len(headings) > 1:
        raise LogitChoiceError(
            "An attribute has no effect on utility in some of these groups or settings. Ask for them one at a time."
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
    found: Derived, fit: Fit, tastes: Tastes, ratios: Ratios, top: Estimates, bottom: Estimates, ci: str, seed: int
) -> Derived:
    """The ratios, with the interval that was asked for, and its test."""
    if ci == "delta":
        return found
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


def _wanted(
    design: Design, price: Label, variables: Labels | None, constants: list[Constant]
) -> tuple[list[Label], list[Constant]]:
    """The data columns and the constants that ``variables`` names."""
    if variables is None:
        return _default_attributes(design, price), constants
    names = one_or_many(variables)
    if _has_brands(design) and "Intercept" in names:
        names = [design.roles.alt if name == "Intercept" else name for name in names] + [
            each.label for each in constants
        ]
    of_constants = {name for each in constants for name in each.names}.difference(model_variables(design))
    columns = [name for name in names if not (isinstance(name, Hashable) and name in of_constants)]
    return columns, [each for each in constants if any(name in names for name in each.names)]


def _notes_on_groups(tastes: Tastes, ratios: Ratios, n_groups: int) -> list[str]:
    if isinstance(tastes, TastesByCell):
        return []  # Its own note says what a group's figure is.
    notes = [
        "A group's figure is its mean slope in the attribute over its mean slope in the price, each over the traits "
        "of its own cases. It is not the mean of its members' ratios."
    ]
    slopes = np.hstack([ratios.attribute, ratios.price]).reshape(n_groups, -1)
    if n_groups > 1 and not isinstance(tastes, TastesByCell) and np.allclose(slopes, slopes[0], rtol=1e-9, atol=0):
        notes.append("No term of utility tells these groups apart. For that, add an interaction with a trait.")
    if tastes.segments is not None:
        notes.append("Figures are within each class; distribution() weights the classes by their shares of each group.")
    return notes


def _described_by_group(
    tastes: Sequence[SegmentTastes], ratios: Ratios, price: Label, quantiles: Sequence[float]
) -> pd.DataFrame:
    """Each group's rows, under its own shares of the classes."""
    rows = np.split(np.arange(len(ratios.price)), len(tastes))
    found = [
        each.describe(Ratios(ratios.attribute[own], ratios.price[own]), quantiles, price)
        for each, own in zip(tastes, rows, strict=True)
    ]
    return pd.concat(found)


def _describer(
    fit: Fit, tastes: Tastes, ratios: Ratios, price: Label, groups: Subgroups
) -> Callable[[Sequence[float]], pd.DataFrame]:
    membership = fit.population.membership
    if groups.sample is None or membership is None or not isinstance(tastes, SegmentTastes):
        return partial(tastes.describe, ratios, price=price)
    priors = np.empty((len(groups.codes), len(tastes.shares)))
    for block in groups.sample.blocks:
        priors[block.cases] = membership(block)[0].T
    by_group = [replace(tastes, shares=shares) for shares in groups.weights @ priors]
    return partial(_described_by_group, by_group, ratios, price)


def willingness_to_pay(
    fit: Fit, price: Label, ci: str, at: At | None, by: By, variables: Labels | None, data: Data | None, seed: int
) -> WillingnessToPay:
    """Minus each attribute's slope of utility over the price's, in each group and at each setting of ``at``."""
    require_option("ci", ci, INTERVALS)
    design = fit.design
    combinations, cells = settings(design, at)
    sample, groups, n_by = None, EVERYONE, 0
    if by is not None or data is not None or fit.data.has_local_rows:
        averaging = Averaging.of(fit, data, by)
        sample, groups, n_by = averaging.sample, Subgroups.of(averaging), averaging.n_by
        if averaging.cells is not None:
            cells = averaging.cells if cells is None else stacked_index(averaging.cells, cells)

    # 1. Which ratios of the coefficients are wanted.
    money = resolved_at(design, _price_move(design, sample, price), combinations)
    if not money.is_derivative:
        raise no_derivative(design, price, "Amounts of money")
    given = {*combinations[0], *groups.traits}
    names, constants = _wanted(design, price, variables, valued_constants(design, price, given, _has_brands(design)))
    if not (names or constants):
        raise LogitChoiceError("There is no variable whose effect could be measured.")
    attributes = [resolved_at(design, move, combinations) for move in _attributes(design, sample, names)]
    by_setting = [_rows_at(design, money, attributes, constants, setting, sample, groups) for setting in combinations]
    by_cell = [rows for of_group in zip(*by_setting, strict=True) for rows in of_group]
    _require_same_rows(by_cell)
    all_rows = [row for rows in by_cell for row in rows]
    ratios = Ratios(np.array([row.attribute for row in all_rows]), np.array([row.price for row in all_rows]))

    # 2. Their estimates.
    tastes = tastes_for(fit, ratios, combinations, groups)
    top = tastes.typical_slopes(-ratios.attribute)
    bottom = tastes.typical_slopes(ratios.price)
    warn_of_weak_price(price, bottom, tastes.segments)
    values, root = _without_rounding(tastes.typical_ratios(ratios))

    # 3. The table.
    index = pd.Index([row.label for row in by_cell[0]], name="attribute")
    if cells is not None:
        index = stacked_index(cells, index)
    notes = [
        f"In units of {price} per unit of the attribute; negative for what people pay to avoid. Intervals: {ci}.",
        *([note_on_constants(design, price, combinations[0], groups.traits)] if constants else []),
        *(_notes_on_groups(tastes, ratios, len(by_setting[0])) if by is not None else []),
        *tastes.notes,
    ]
    found = fit.derived("Willingness to pay", values, root, index, tastes.segments, notes)
    found = found.with_changes([row.change for row in by_cell[0]], len(by_cell))
    found = replace(found, n_by=n_by, facts={**cell_facts(combinations, cells, n_by), **found.facts})
    found = _with_interval(found, fit, tastes, ratios, top, bottom, ci, seed)
    return WillingnessToPay(**vars(found), describe=_describer(fit, tastes, ratios, price, groups))
