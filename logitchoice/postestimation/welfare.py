"""Consumer surplus, and the conjoint simulator's markets."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.design.columns import Column, as_frame, require_columns
from logitchoice.design.design import Design
from logitchoice.design.sample import DEFAULT_ALT, Sample
from logitchoice.design.specification import ROW_PARTS, named
from logitchoice.exceptions import DataError, LogitChoiceError, listing, shown
from logitchoice.likelihoods.population import Population
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.editing import View, columns_of
from logitchoice.postestimation.scenarios import Averaging, mean
from logitchoice.postestimation.variables import Move, moves
from logitchoice.postestimation.willingness import require_estimated, warn_of_weak_price

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults


def _price_slopes(view: View, price: Move) -> Array:
    """(K, n) vectors ``a`` such that ``a' b`` is each case's one marginal utility of the price."""
    name, block, design = price.variable, view.block, view.design
    require_estimated(design, name)
    refusal = (
        f"Consumer surplus needs utility that is linear in {shown(name)}, with one coefficient for all alternatives"
    )
    if (
        name not in design.variables("generic")
        or name in design.variables("specific")
        or price.levels
        or price.case_level
    ):
        raise LogitChoiceError(f"{refusal}: put it in the first part of a long-data formula.")
    slopes = []
    for step in (0.7 * price.spread, 2.9 * price.spread):
        dearer = view.table.replacing(name, Column("number", view.numbers(name) + step))
        try:
            which, values = view.edits(dearer, name)["generic"]
        except LogitChoiceError:
            raise LogitChoiceError(f"{refusal}, and here it is not.") from None
        slopes.append(((values - columns_of(block, "generic", which)) / step).reshape(len(which), -1))
    own = slopes[0][:, slice(None) if view.speakers is None else view.speakers]
    inside = slice(None) if view.outside is None else ~view.outside
    if not all(np.allclose(each[:, inside], np.tile(own, block.shape[0])[:, inside], 1e-6, 0) for each in slopes):
        raise LogitChoiceError(f"{refusal}, and here it is not.")
    vectors = np.zeros((block.structure.size, block.shape[1]))
    vectors[which] = own
    return vectors


def _surplus(population: Population, price: Move, view: View) -> tuple[Any, ...]:
    block = view.block
    slopes = np.zeros((population.coefs.shape[1], block.shape[1]))
    slopes[: block.structure.size] = _price_slopes(view, price)
    extremes = slopes[:, np.unique(np.r_[slopes.argmin(axis=1), slopes.argmax(axis=1)])]
    sums, wrong_sign = population.surplus(block, block.mass, slopes)
    return sums, block.mass.sum(), slopes @ block.mass, wrong_sign, [extremes[: block.structure.size].T]


def _require_same_cases(new: Sample, old: Sample) -> None:
    after, before = new.case_index(), old.case_index()
    if not after.equals(before):
        strays = after.symmetric_difference(before, sort=False) if after.nlevels == before.nlevels else after
        raise DataError(
            f"A change in surplus compares the same cases before and after, and these differ: {listing(strays)}. "
            "Pass the matching data as baseline=."
        )


def consumer_surplus(results: "ChoiceResults", data: Any, price: Any, baseline: Any, by: Any, at: Any) -> Derived:
    after, before = (Averaging.of(results, each, by, at) for each in (data, baseline))
    _require_same_cases(after.sample, before.sample)
    move = moves(before.design, before.sample, [price])[0]
    new, old = (side.sums(partial(_surplus, results._population, move)) for side in (after, before))
    slopes = np.unique(np.concatenate([part for cell in (*new, *old) for part in cell[4]]), axis=0)
    if reason := results._tastes.near_zero(slopes):
        raise LogitChoiceError(
            f"Mean consumer surplus does not exist: the coefficient of {shown(price)} {reason}. Use a fixed or "
            "neg_lognormal price coefficient."
        )
    if any(cell[3] for cell in (*new, *old)):
        raise LogitChoiceError(
            f"The coefficient of {shown(price)} is not negative for everyone, so it cannot turn utility into money."
        )
    warn_of_weak_price(price, *results._tastes.typical_slopes(slopes))
    cells = []
    for (sums, mass, money, *_), (old_sums, old_mass, old_money, *_) in zip(new, old, strict=True):
        if not np.allclose(money / mass, old_money / old_mass, 1e-7, 0):
            raise LogitChoiceError(
                "The scenario changes the marginal utility of money or the weights, so the change in surplus is "
                "undefined."
            )
        (value, jacobian), (old_value, old_jacobian) = mean(sums, mass), mean(old_sums, old_mass)
        cells.append((value - old_value, jacobian - old_jacobian))
    note = f"Mean per choice, in units of {price}; positive is better off."
    found = after.derived("Change in consumer surplus", cells, pd.Index(["consumer surplus"]), notes=[note])
    return found if after.cells is None else replace(found, columns=None)


def market(design: Design, sample: Sample, products: Any, label: Any, no_choice: bool) -> pd.DataFrame:
    roles, table = design.roles, as_frame(products)
    if not roles.long:
        raise LogitChoiceError("A market needs a model of the alternatives' attributes, fitted on long data.")
    table = table.reset_index() if label in table.index.names else table
    alt = roles.alt or DEFAULT_ALT
    attributes = [name for name in design.variables(*ROW_PARTS) if name not in design.case_level and name != alt]
    require_columns(table, [label], " Name the column of product labels in label=.")
    require_columns(table, attributes, " The products need every attribute that the model uses.")
    if table[label].duplicated().any() or table[label].isna().any():
        raise DataError(f"Each product needs a label of its own in {shown(label)}.")
    if no_choice and roles.outside is not None and roles.outside not in table[label].tolist():
        table = table.astype({label: object}).reset_index(drop=True).reindex(range(len(table) + 1))
        table.loc[len(table) - 1, label] = roles.outside
    if (lacking := table.loc[table[label] != roles.outside, attributes].isna().any()).any():
        raise DataError(f"The products have missing values in {listing(lacking.index[lacking])}.")
    traits = [*roles.keys, *design.case_level, *named(roles.weights, roles.freq_weights)]
    frame = sample.table.frame
    people = frame[[name for name in dict.fromkeys(traits) if name not in table.columns and name in frame.columns]]
    crossed = people.iloc[sample.unit_rows].merge(table.assign(**{str(alt): table[label]}), how="cross")
    defaults = {**dict.fromkeys(named(roles.available), 1), **dict.fromkeys(roles.offset_columns, 0.0)}
    for name, value in defaults.items():
        crossed[name] = crossed[name].fillna(value) if name in crossed.columns else value
    return crossed
