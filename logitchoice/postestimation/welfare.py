"""Consumer surplus."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, At, By, Data, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.exceptions import DataError, LogitChoiceError, listing, shown
from logitchoice.formula.columns import Column
from logitchoice.formula.expressions import Shape
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.editing import View, columns_of
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.scenarios import Averaging, Sums, Totals
from logitchoice.postestimation.utility_slopes import require_estimated
from logitchoice.postestimation.variables import Move, moves, utility_shape
from logitchoice.postestimation.weighting import require_same_gaps
from logitchoice.postestimation.willingness import require_numeric_price, warn_of_weak_price


def _not_linear(name: Label, advice: str = ", and here it is not.") -> LogitChoiceError:
    return LogitChoiceError(
        f"Consumer surplus needs utility that is linear in {shown(name)}, with one coefficient for all alternatives"
        + advice
    )


def _require_linear_price(design: Design, price: Move) -> None:
    name = price.variable
    require_estimated(design, name)
    if name not in design.variables("generic") or name in design.variables("specific") or price.case_level:
        raise _not_linear(name, ": put it in the first part of a long-data formula.")
    if not price.is_derivative or utility_shape(design, name) not in (Shape.LINEAR, Shape.UNKNOWN):
        raise _not_linear(name)


def _price_slopes(price: Move, view: View) -> Array:
    """(W, n): the slopes of the generic columns that use the price, which must be the same throughout a case.

    NaN for a case that offers nothing but the outside option.
    """
    name = price.variable
    which, slopes = view.slopes(name, price.spread)["generic"]
    found = [slopes]
    if utility_shape(view.design, name) is Shape.UNKNOWN:
        # An unknown function must keep its slope on the way to higher prices too.
        for rise in (0.7 * price.spread, 2.9 * price.spread):
            dearer = view.table.replacing(name, Column("number", view.numbers(name).reshape(-1) + rise))
            try:
                higher = view.edits(dearer, name)["generic"].values
            except LogitChoiceError:
                raise _not_linear(name) from None
            found.append((higher - columns_of(view.block, "generic", which)) / rise)
    inside = np.ones(view.block.shape, bool)
    if view.outside is not None:
        inside = ~view.outside.reshape(view.block.shape[0], -1)
    own = slopes[:, inside.argmax(axis=0), np.arange(inside.shape[1])]
    if not all(np.isclose(each, own[:, None], rtol=1e-6, atol=0)[:, inside].all() for each in found):
        raise _not_linear(name)
    return np.where(inside.any(axis=0), own, np.nan)


def _case_slopes(price: Move, n_cases: int, views: list[View]) -> Array:
    """(W, cases): `_price_slopes`, and NaN for the cases that are not in these views."""
    width = len(views[0].design.parts["generic"].using(price.variable))
    slopes = np.full((width, n_cases), np.nan)
    for view, own in zip(views, thread_map(partial(_price_slopes, price), views), strict=True):
        slopes[:, view.block.cases] = own
    return slopes


def _money_slopes(price: Move, n_cases: int, after: list[View], before: list[View]) -> Array:
    """(W, cases): each case's `_price_slopes`, from whichever side of the comparison offers it something."""
    new = _case_slopes(price, n_cases, after)
    old = _case_slopes(price, n_cases, before)
    if (np.abs(new - old) > 1e-6 * np.abs(old)).any():
        raise LogitChoiceError(
            "The scenario changes the marginal utility of money, so the change in surplus is undefined."
        )
    slopes = np.where(np.isnan(new), old, new)
    known = ~np.isnan(slopes[0])
    if not known.any():
        raise DataError("Neither the data nor the baseline offer anything but the outside option.")
    # A case that is offered nothing on either side gains nothing, in whatever money.
    return np.where(known, slopes, slopes[:, [known.argmax()]])


def _case_columns(part: str, n_cases: int, views: list[View]) -> Array:
    columns = np.zeros((len(views[0].design.parts[part].columns), n_cases))
    for view in views:
        columns[:, view.block.cases] = getattr(view.block, part)
    return columns


def _require_same_traits(fit: Fit, which: list[int], n_cases: int, after: list[View], before: list[View]) -> None:
    """The traits in the means of these coefficients, which are the price's, must stay as they are."""
    traits = [shift.trait for shift in fit.problem.heterogeneity.mixing.shifts if shift.coefficient in which]
    new, old = (_case_columns("means", n_cases, views)[traits] for views in (after, before))
    if not np.allclose(new, old, rtol=1e-9, atol=0):
        raise LogitChoiceError(
            "The scenario changes a trait in means= that moves the marginal utility of money, so the change in surplus "
            "is undefined."
        )


def _require_same_scale(n_cases: int, after: list[View], before: list[View]) -> None:
    """The constant that a log-sum leaves out is over the scale, so it cancels only where that stays as it is."""
    if not np.allclose(
        _case_columns("scale", n_cases, after), _case_columns("scale", n_cases, before), rtol=1e-6, atol=0
    ):
        raise LogitChoiceError("The scenario changes the scale of utility, so the change in surplus is undefined.")


class _Surplus(NamedTuple):
    totals: Totals
    wrong_sign: int  # nonzero if someone prefers to pay more


def _surplus(population: Population, which: list[int], slopes: Array, views: list[View]) -> _Surplus:
    """The summed log-sums in money. ``slopes`` are each case's, of the generic columns ``which`` in the price."""

    def of_view(view: View) -> _Surplus:
        block = view.block
        own = np.zeros((population.vectors.shape[1], block.shape[1]))
        own[which] = slopes[:, block.cases]
        sums, wrong_sign = population.surplus(block, block.choice_weights, own)
        return _Surplus(Totals(Sums(*sums), block.choice_weights.sum()), wrong_sign)

    return total(thread_map(of_view, views))


def _require_money(fit: Fit, price: Label, slopes: Array) -> None:
    """Refuse a marginal utility of money that comes near zero, for any of these (M, K) slopes."""
    reason = fit.tastes.near_zero(slopes)
    if reason:
        remedy = "Use a fixed or neg_lognormal price coefficient."
        if fit.tastes.segments is not None:
            remedy = "Report wtp(), which values each of the other classes."
        raise LogitChoiceError(
            f"Mean consumer surplus does not exist: the coefficient of {shown(price)} {reason}. {remedy}"
        )


def _case_weights(sample: Sample) -> Array:
    weights = sample.by_case(block.choice_weights for block in sample.blocks)
    return weights / weights.sum()


def _require_same_cases(new: Sample, old: Sample) -> None:
    after = new.case_index()
    before = old.case_index()
    if not after.equals(before):
        strays = after
        if after.nlevels == before.nlevels:
            strays = after.symmetric_difference(before, sort=False)
        raise DataError(
            f"A change in surplus compares the same cases before and after, and these differ: {listing(strays)}. "
            "Pass the matching data as baseline=."
        )
    if not np.allclose(_case_weights(new), _case_weights(old), rtol=1e-7, atol=0):
        raise LogitChoiceError("The scenario changes the weights, so the change in surplus is undefined.")


def consumer_surplus(fit: Fit, data: Data, price: Label, baseline: Data | None, by: By, at: At | None) -> Derived:
    """The mean change in the log-sum from ``baseline`` to ``data``, over the marginal utility of money."""
    require_numeric_price(fit.design, price)
    after = Averaging.of(fit, data, by, at)
    if baseline is None and fit.data.census.incomplete_rows:
        # Like the scenario, it then keeps the cases whose choice was among the incomplete rows.
        baseline = fit.data.sample.table.frame
    before = Averaging.of(fit, baseline)
    require_same_gaps(after.sample, before.sample)
    _require_same_cases(after.sample, before.sample)
    before = replace(before, groups=after.groups)  # The cases are the same, and so must their groups be.
    design = fit.design
    move = moves(design, before.sample, [price])[0]
    _require_linear_price(design, move)
    which = design.parts["generic"].using(price)
    n_cases = len(after.sample.first)

    cells = []
    extremes = []  # of the price's slopes, which stand for all the cases' in the checks below
    wrong_sign = 0
    for group in range(after.n_groups):
        views_after = after.views(group)
        views_before = before.views(group)
        for setting in after.settings:
            new_views = [view.at(setting) for view in views_after]
            old_views = [view.at(setting) for view in views_before]
            _require_same_scale(n_cases, new_views, old_views)
            _require_same_traits(fit, which, n_cases, new_views, old_views)
            slopes = _money_slopes(move, n_cases, new_views, old_views)
            extremes.append(slopes[:, np.r_[slopes.argmin(axis=1), slopes.argmax(axis=1)]])
            new = _surplus(fit.population, which, slopes, new_views)
            old = _surplus(fit.population, which, slopes, old_views)
            cells.append(new.totals.mean() - old.totals.mean())
            wrong_sign += new.wrong_sign

    distinct = np.unique(np.hstack(extremes).T, axis=0)
    vectors = np.zeros((len(distinct), design.structure.size))
    vectors[:, which] = distinct
    _require_money(fit, price, vectors)
    if wrong_sign:
        raise LogitChoiceError(
            f"The coefficient of {shown(price)} is not negative for everyone, so it cannot turn utility into money."
        )
    warn_of_weak_price(price, fit.tastes.typical_slopes(vectors), fit.tastes.segments)

    note = f"Mean per choice, in units of {price}; positive is better off."
    found = after.derived("Change in consumer surplus", cells, pd.Index(["consumer surplus"]), notes=[note])
    if after.cells is None:
        return found
    return replace(found, columns=None)
