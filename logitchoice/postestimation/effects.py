"""Shares, marginal effects, elasticities and diversion ratios: what is asked for, and how it is laid out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.exceptions import DataError, LogitChoiceError, require_option, shown
from logitchoice.formula.columns import Table
from logitchoice.likelihoods.block import Block
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.differences import effect, mean_effects, two_sides
from logitchoice.postestimation.editing import View, edited, with_value
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import proportion_interval
from logitchoice.postestimation.prediction import row_values
from logitchoice.postestimation.scenarios import Averaging, Sums, alternative_index, mean, ratio
from logitchoice.postestimation.typical import typical_view
from logitchoice.postestimation.variables import Move, moves, no_derivative, resolved, with_steps

METHODS = {"dydx": "dy/dx", "eyex": "d(ln y)/d(ln x)", "dyex": "dy/d(ln x)", "eydx": "d(ln y)/dx"}
WHOLE_CASE = "all"
_PLACES = {
    "overall": "averaged over cases",
    "mean": "at the means",
    "median": "at the medians",
    "zero": "at zero",
    "all": "for each case",
}


def _present(averaging: Averaging) -> Array:
    """The alternatives to report. One that is withdrawn stays, with a share of zero, unless new ones replace it."""
    sample = averaging.sample
    if len(sample.alternatives) == len(averaging.design.alternatives):
        return np.arange(len(sample.alternatives))
    return np.flatnonzero(total(block.alternative_totals(np.ones(block.shape)) for block in sample.blocks))


def _shares(fit: Fit, data: Any, by: Any, at: Any) -> tuple[Averaging, pd.Index, list[Sums]]:
    averaging, population = Averaging.of(fit, data, by, at), fit.population
    index, kept = alternative_index(averaging.sample), _present(averaging)
    cells = averaging.sums(lambda view: (population.shares(view.block, view.block.mass), view.block.mass.sum()))
    return averaging, index[kept], [mean((values[kept], jacobian[kept]), mass) for (values, jacobian), mass in cells]


def _as_shares(averaging: Averaging, cells: list[Sums], index: pd.Index) -> Derived:
    found = averaging.derived("Predicted shares", cells, index)
    return replace(found, interval=partial(proportion_interval, found.values, found.errors, df=found.df))


def shares(fit: Fit, data: Any, baseline: Any, by: Any, at: Any) -> Derived:
    averaging, index, cells = _shares(fit, data, by, at)
    if baseline is None:
        return _as_shares(averaging, cells, index)
    before, old_index, old_cells = _shares(fit, baseline, by, at)
    if averaging.cells is not None and not averaging.cells.equals(before.cells):
        raise DataError("The data and the baseline do not have the same groups, so their shares cannot be compared.")
    union = old_index.append(index.difference(old_index, sort=False))
    new, old = (1.0 * (each.get_indexer(union)[:, None] == np.arange(len(each))) for each in (index, old_index))
    changes = [(new @ a[0] - old @ b[0], new @ a[1] - old @ b[1]) for a, b in zip(cells, old_cells, strict=True)]
    return averaging.derived("Change in predicted shares", changes, union)


def own_shares(fit: Fit, variable: Any, values: list[Any], data: Any, by: Any) -> Derived:
    """Shares at each value of a column. An attribute is set for one alternative at a time, giving its own share."""
    averaging, population = Averaging.of(fit, data, by, {variable: values}), fit.population
    if not averaging.design.roles.long or variable in averaging.design.case_level:
        return shares(fit, data, None, by, {variable: values})
    index = alternative_index(averaging.sample)

    def of_view(setting: Mapping[Any, Any], view: View) -> tuple[Sums, float]:
        block = view.block
        edits = view.edits(with_value(view.table, variable, setting[variable]), variable)
        each = (
            population.shares(edited(block, edits, block.slot_alts == alt), block.mass) for alt in range(len(index))
        )
        own_values, own_jacobian = zip(
            *((found[alt], jacobian[alt]) for alt, (found, jacobian) in enumerate(each)), strict=True
        )
        outside = np.arange(len(index)) == block.structure.outside
        return (np.where(outside, np.nan, own_values), np.array(own_jacobian)), block.mass.sum()

    cells = averaging.each_cell(lambda views, setting: mean(*total(thread_map(partial(of_view, setting), views))))
    return _as_shares(averaging, cells, index)


def _moves(averaging: Averaging, variables: Any, dummy: bool = False) -> list[Move]:
    design, sample = averaging.design, averaging.sample
    wanted = with_steps(moves(design, sample, variables, dummy), design, sample, averaging.fit.typical_coefs)
    count = len(alternative_index(averaging.sample))
    estimates = sum(count if move.case_level else count**2 for move in wanted) * (
        1 if averaging.cells is None else len(averaging.cells)
    )
    what, remedy = "Estimates times parameters", "Ask for fewer variables or groups at a time."
    limits.within(estimates * len(averaging.fit.params), limits.DERIVED_CELLS, what, remedy, LogitChoiceError)
    return wanted


def _tables(averaging: Averaging) -> Iterator[Table]:
    """The rows that effects are averaged over, at each setting."""
    for block in averaging.sample.blocks:
        view = View.of(averaging.design, block, averaging.sample.table)
        yield from map(view.inside, averaging.settings)


def _resolved(averaging: Averaging, move: Move, method: str, tables: Iterable[Table]) -> Move:
    """An elasticity has no discrete counterpart, so one whose derivative does not exist is refused."""
    found = resolved(averaging.design, move, tables, at_zero=not method.endswith("ex"))
    if found.by_unit and method.endswith("ex"):
        raise no_derivative(averaging.design, move.variable, "Elasticities")
    return found


def _laid_out(
    averaging: Averaging, wanted: list[Move], cells: list[list[Sums]], title: str, notes: list[str]
) -> Derived:
    changes = [move.change for move in wanted]
    if len(wanted) == 1 and not wanted[0].case_level and wanted[0].change:
        changes = [f"{wanted[0].label}: {wanted[0].change}"]  # No label of this table names the variable.
    return _arranged(averaging, wanted, cells, title, notes).with_changes(changes, len(cells))


def _arranged(
    averaging: Averaging, wanted: list[Move], cells: list[list[Sums]], title: str, notes: list[str]
) -> Derived:
    kept = _present(averaging)
    alternatives = alternative_index(averaging.sample)[kept]
    labels = pd.Index([move.label for move in wanted], name="variable")
    if all(move.case_level for move in wanted):
        binary = averaging.design.roles.outcome.is_binary
        picked = [tuple(np.stack(part)[:, 1 if binary else kept] for part in zip(*cell, strict=True)) for cell in cells]
        return averaging.derived(title, picked, labels, None if binary else alternatives, notes)  # type: ignore[arg-type]
    columns = alternatives.rename("changed")
    if any(move.case_level for move in wanted):
        columns = columns.append(pd.Index([WHOLE_CASE], name="changed"))
    tables = []
    for cell in cells:
        values = np.full((len(wanted), len(kept), len(columns)), np.nan)
        jacobian = np.zeros((*values.shape, len(averaging.fit.params)))
        for number, (move, sums) in enumerate(zip(wanted, cell, strict=True)):
            target, source = (-1, kept) if move.case_level else (slice(len(kept)), np.ix_(kept, kept))
            values[number, :, target], jacobian[number, :, target] = sums[0][source], sums[1][source]
        tables.append((values, jacobian))
    rows = alternatives.rename("share of")
    return averaging.derived(
        title, tables, rows if len(wanted) == 1 else pd.MultiIndex.from_product([labels, rows]), columns, notes
    )


def _for_each_case(averaging: Averaging, wanted: list[Move], method: str, title: str) -> Derived:
    sample, population = averaging.sample, averaging.fit.population
    if sample.roles.long or averaging.cells is not None:
        raise LogitChoiceError("at='all' is for Logit and MNL, without by. In long data, use by= with the case's id.")
    respond = population.log_probabilities if method.startswith("ey") else population.probabilities

    def of_block(block: Block) -> Array:
        sides = (two_sides(View.of(averaging.design, block, sample.table), move, method) for move in wanted)
        return np.stack(
            [(respond(edited(block, up)) - respond(edited(block, down))) * factor for up, down, factor in sides]
        )

    values, columns = row_values(sample, of_block), pd.Index([move.label for move in wanted], name="variable")
    if sample.roles.outcome.is_binary:
        values = values[:, 1]
    else:
        columns = pd.MultiIndex.from_product([columns, alternative_index(sample)])
    flat = np.moveaxis(values, -1, 0).reshape(-1)
    found = Derived(title, flat, np.full((len(flat), 1), np.nan), sample.index, columns, ["No standard errors."])
    return found.with_changes([move.change for move in wanted], len(sample.index))


def marginal_effects(fit: Fit, at: Any, method: str, variables: Any, dummy: bool, data: Any, by: Any) -> Derived:
    require_option("method", method, METHODS)
    place = "overall" if isinstance(at, Mapping) else at
    require_option("at", place, _PLACES)
    averaging = Averaging.of(fit, data, by, at if isinstance(at, Mapping) else None)
    wanted = _moves(averaging, variables, dummy)
    title = f"Marginal effects: {METHODS[method]}, {_PLACES[place]}"
    design, population = averaging.design, averaging.population
    if place in ("overall", "all"):
        wanted = [_resolved(averaging, move, method, _tables(averaging)) for move in wanted]
        if place == "all":
            return _for_each_case(averaging, wanted, method, title)
        cells = averaging.each_cell(partial(mean_effects, design, population, wanted, method))
    else:
        typical = averaging.each_cell(lambda views, _: typical_view(design, views, averaging.sample, place))
        wanted = [_resolved(averaging, move, method, (view.inside({}) for view in typical)) for move in wanted]
        cells = [mean_effects(design, fit.population, wanted, method, [view], {}) for view in typical]
    return _laid_out(averaging, wanted, cells, title, [])


def _numeric_move(averaging: Averaging, variable: Any, what: str, at_zero: bool) -> Move:
    if np.ndim(variable):
        raise LogitChoiceError(f"{what} are for one variable at a time.")
    move, *others = _moves(averaging, variable)
    if move.levels is not None or others:
        raise LogitChoiceError(f"{what} need a quantity, and {shown(variable)} enters as a factor. Use get_margeff.")
    move = resolved(averaging.design, move, _tables(averaging), at_zero)
    if not move.is_derivative:
        raise no_derivative(averaging.design, variable, what)
    return move


def elasticities(fit: Fit, variable: Any, average: str, data: Any, by: Any, at: Any) -> Derived:
    require_option("average", average, ("probability", "simple"))
    averaging = Averaging.of(fit, data, by, at)
    move, population = _numeric_move(averaging, variable, "Elasticities", at_zero=False), averaging.population
    if average == "simple":
        cells = [mean(*sums) for sums in averaging.batch_sums(partial(effect, population, "eyex", move))]
    else:
        changes = averaging.batch_sums(partial(effect, population, "dyex", move))
        levels = averaging.sums(lambda view: population.shares(view.block, view.block.mass))
        cells = [
            ratio(top, share if move.case_level else (share[0][:, None], share[1][:, None]))
            for (top, _), share in zip(changes, levels, strict=True)
        ]
    note = "Means over cases." if average == "simple" else "Elasticities of the aggregate shares."
    found = _laid_out(averaging, [move], [[cell] for cell in cells], f"Elasticities to {variable}", [note])
    if move.case_level and averaging.cells is None and found.columns is not None:
        return replace(found, rows=found.columns, columns=None)
    return found


def diversion_ratios(fit: Fit, variable: Any, data: Any, by: Any, at: Any) -> Derived:
    averaging = Averaging.of(fit, data, by, at)
    move = _numeric_move(averaging, variable, "Diversion ratios", at_zero=True)
    if move.case_level:
        raise LogitChoiceError(
            f"Diversion needs an attribute of the alternatives, and {shown(variable)} describes the chooser."
        )
    cells = []
    for (values, jacobian), _ in averaging.batch_sums(partial(effect, averaging.population, "dydx", move)):
        own = np.diag_indices(len(values))
        values, jacobian = ratio((-values, -jacobian), (values[own][None], jacobian[own][None]))
        values[own] = np.nan
        cells.append([(values, jacobian)])
    note = "Of the share that the changed alternative loses, the part that each other one gains."
    return _laid_out(averaging, [move], cells, f"Diversion ratios for {variable}", [note])
