"""Marginal effects, elasticities and diversion ratios: what is asked for, and how it is laid out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array, At, By, Data, Label, Labels
from logitchoice.exceptions import LogitChoiceError, listing, require_option, shown
from logitchoice.formula.columns import Table
from logitchoice.likelihoods.block import Block
from logitchoice.postestimation.atexog import Atexog, Held, read_atexog, told_apart
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.differences import effect, mean_effects
from logitchoice.postestimation.editing import View, edited
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.people import require_posteriors_kept
from logitchoice.postestimation.prediction import row_values
from logitchoice.postestimation.scenarios import (
    Averaging,
    Sums,
    Totals,
    alternative_index,
    holds_several,
    ratio,
    share_totals,
)
from logitchoice.postestimation.shares import reported_alternatives
from logitchoice.postestimation.sides import logs_outcome, logs_variable, two_sides
from logitchoice.postestimation.typical import typical_view
from logitchoice.postestimation.variables import Move, moves, no_derivative, resolved, with_steps

METHODS = {"dydx": "dy/dx", "eyex": "d(ln y)/d(ln x)", "dyex": "dy/d(ln x)", "eydx": "d(ln y)/dx"}
WHOLE_CASE = "all"
# Part of an effect's error comes from the nodes that the step carries across a kink, so it must carry many.
_STEP_OVER_KINKS = 0.05
_PLACES = {
    "overall": "averaged over cases",
    "mean": "at the means",
    "median": "at the medians",
    "zero": "at zero",
    "all": "for each case",
}


def require_room(averaging: Averaging, wanted: list[Move]) -> None:
    """Refuse moves whose effects would be too many to hold."""
    n_alts = len(alternative_index(averaging.sample))
    n_estimates = sum(n_alts if move.case_level else n_alts**2 for move in wanted)
    if averaging.cells is not None:
        n_estimates *= len(averaging.cells)
    limits.within(
        n_estimates * len(averaging.fit.params),
        limits.DERIVED_CELLS,
        "Estimates times parameters",
        "Ask for fewer variables or groups at a time.",
        LogitChoiceError,
    )


def _moves_a_kink(fit: Fit, move: Move) -> bool:
    """Whether a column is a trait in the mean of a censored taste."""
    mixing = fit.problem.heterogeneity.mixing
    kinked = [k for k, each in zip(mixing.random, mixing.distributions, strict=True) if each.kinked]
    columns = fit.design.parts["means"].using(move.variable)
    return any(shift.coefficient in kinked and shift.trait in columns for shift in mixing.shifts)


def _ready(averaging: Averaging, wanted: list[Move]) -> list[Move]:
    """The moves, with the lengths of their steps."""
    require_room(averaging, wanted)
    fit = averaging.fit
    ready = with_steps(wanted, fit.design, averaging.sample, fit.typical_coefs)
    return [replace(move, step=_STEP_OVER_KINKS) if _moves_a_kink(fit, move) else move for move in ready]


def _tables(averaging: Averaging) -> Iterator[Table]:
    """The rows that effects are averaged over, at each setting."""
    for block in averaging.sample.blocks:
        view = View.of(averaging.design, block, averaging.sample.table)
        yield from map(view.inside, averaging.settings)


def _resolved(averaging: Averaging, move: Move, method: str, tables: Iterable[Table]) -> Move:
    """An elasticity has no discrete counterpart, so one whose derivative does not exist is refused."""
    if move.is_count and logs_variable(method):
        raise LogitChoiceError(
            f"count=True moves {shown(move.variable)} by a unit, and method={method!r} by a percentage. Choose one."
        )
    found = resolved(averaging.design, move, tables, at_zero=not logs_variable(method))
    if found.by_unit and logs_variable(method):
        raise no_derivative(averaging.design, move.variable, "Elasticities")
    return found


def _move_index(wanted: list[Move]) -> pd.Index:
    return pd.Index([move.label for move in wanted], name="variable")


def _trait_table(
    averaging: Averaging, wanted: list[Move], cells: list[list[Sums]], title: str, notes: list[str]
) -> Derived:
    """A row for each move, and a column for each alternative. A binary outcome needs only its event's."""
    kept = reported_alternatives(averaging)
    columns = alternative_index(averaging.sample)[kept]
    picked: Array | int = kept
    if averaging.design.roles.outcome.is_binary:
        columns = None
        picked = 1
    tables = []
    for cell in cells:
        values = np.stack([sums.values for sums in cell])
        jacobian = np.stack([sums.jacobian for sums in cell])
        tables.append(Sums(values[:, picked], jacobian[:, picked]))
    return averaging.derived(title, tables, _move_index(wanted), columns, notes)


def _attribute_table(
    averaging: Averaging, wanted: list[Move], cells: list[list[Sums]], title: str, notes: list[str]
) -> Derived:
    """A row for each move and share, and a column for each changed alternative. Traits have the last column."""
    kept = reported_alternatives(averaging)
    alternatives = alternative_index(averaging.sample)[kept]
    columns = alternatives.rename("changed")
    if any(move.case_level for move in wanted):
        columns = columns.append(pd.Index([WHOLE_CASE], name="changed"))
    tables = []
    for cell in cells:
        values = np.full((len(wanted), len(kept), len(columns)), np.nan)
        jacobian = np.zeros((*values.shape, len(averaging.fit.params)))
        for number, (move, sums) in enumerate(zip(wanted, cell, strict=True)):
            if move.case_level:
                target: int | slice = -1
                found = sums.take(kept)
            else:
                target = slice(len(kept))
                found = sums.take(np.ix_(kept, kept))
            values[number, :, target] = found.values
            jacobian[number, :, target] = found.jacobian
        tables.append(Sums(values, jacobian))
    rows = alternatives.rename("share of")
    if len(wanted) > 1:
        rows = pd.MultiIndex.from_product([_move_index(wanted), rows])
    return averaging.derived(title, tables, rows, columns, notes)


def laid_out(
    averaging: Averaging, wanted: list[Move], cells: list[list[Sums]], title: str, notes: list[str]
) -> Derived:
    """Each cell's effect of each move, as one table."""
    changes = [move.change for move in wanted]
    if all(move.case_level for move in wanted):
        table = _trait_table(averaging, wanted, cells, title, notes)
    else:
        table = _attribute_table(averaging, wanted, cells, title, notes)
        if len(wanted) == 1:
            table = replace(table, variable=wanted[0].label)
        if len(wanted) == 1 and wanted[0].change:
            changes = [f"{wanted[0].label}: {wanted[0].change}"]  # No label of this table names the variable.
    return table.with_changes(changes, len(cells))


def _for_each_case(averaging: Averaging, wanted: list[Move], method: str, title: str) -> Derived:
    """Every case's own effects, without errors."""
    sample = averaging.sample
    population = averaging.fit.population
    if sample.roles.long or averaging.cells is not None:
        raise LogitChoiceError("at='all' is for Logit and MNL, without by. In long data, use by= with the case's id.")
    respond = population.log_probabilities if logs_outcome(method) else population.probabilities

    def of_block(block: Block) -> Array:
        view = View.of(averaging.design, block, sample.table).at(averaging.settings[0])
        effects = []
        for move in wanted:
            upper, lower, factor = two_sides(view, move, method)
            effects.append((respond(edited(view.block, upper)) - respond(edited(view.block, lower))) * factor)
        return np.stack(effects)

    values = row_values(sample, of_block)
    columns = _move_index(wanted)
    if sample.roles.outcome.is_binary:
        values = values[:, 1]
    else:
        columns = pd.MultiIndex.from_product([columns, alternative_index(sample)])
    flat = np.moveaxis(values, -1, 0).reshape(-1)
    no_root = np.full((len(flat), 1), np.nan)
    found = Derived(title, flat, no_root, rows=sample.index, columns=columns, notes=["No standard errors."])
    return found.with_changes([move.change for move in wanted], len(sample.index))


def _effects_at(averaging: Averaging, wanted: list[Move], place: str, method: str) -> Derived:
    title = f"Marginal effects: {METHODS[method]}, {_PLACES[place]}"
    design = averaging.design
    sample = averaging.sample
    if place in ("overall", "all"):
        wanted = [_resolved(averaging, move, method, _tables(averaging)) for move in wanted]
        if place == "all":
            return _for_each_case(averaging, wanted, method, title)
        cells = averaging.each_cell(partial(mean_effects, design, averaging.population, wanted, method))
    else:
        typical = averaging.each_cell(lambda views, setting: typical_view(design, views, sample, place).at(setting))
        wanted = [_resolved(averaging, move, method, (view.inside({}) for view in typical)) for move in wanted]
        cells = [mean_effects(design, averaging.fit.population, wanted, method, [view], {}) for view in typical]
    return laid_out(averaging, wanted, cells, title, [])


def _place_and_values(at: str | At, held: Held) -> tuple[str, At]:
    """Where effects are taken, and the columns that are set there."""
    if isinstance(at, Mapping):
        if both := [name for name in held.names if name in at]:
            raise LogitChoiceError(f"Both at and atexog set {listing(both)}. Leave it to one of them.")
        return "overall", {**at, **held.values}
    require_option("at", at, _PLACES)
    if at == "zero" and held.names:
        raise LogitChoiceError("at='zero' sets every column, which leaves none for atexog. Give it the zeros too.")
    return at, held.values


def marginal_effects(
    fit: Fit,
    at: str | At,
    method: str,
    atexog: Atexog | None,
    dummy: bool,
    count: bool,
    variables: Labels | None,
    data: Data | None,
    by: By,
) -> Derived:
    """The effect of each column on each probability: averaged over cases, at a typical one, or in each."""
    require_option("method", method, METHODS)
    atexog, variables = told_apart(atexog, variables)
    held = read_atexog(fit, atexog, data)
    place, values = _place_and_values(at, held)
    averaging = Averaging.of(fit, held.data, by, values)
    # What is a dummy or a count is read from the columns before any is set.
    observed = averaging.sample if held.data is data else fit.averaging_sample(data)[0]
    wanted = _ready(averaging, moves(fit.design, observed, variables, dummy, count))
    found = _effects_at(averaging, wanted, place, method)
    return replace(found, facts={**held.facts, **found.facts})


def _numeric_move(averaging: Averaging, variable: Label, what: str, at_zero: bool) -> Move:
    """The move of one column in which a derivative exists. ``what`` names the quantities that need it."""
    if holds_several(variable):
        raise LogitChoiceError(f"{what} are for one variable at a time.")
    move, *others = _ready(averaging, moves(averaging.design, averaging.sample, variable))
    if move.levels is not None or others:
        raise LogitChoiceError(f"{what} need a quantity, and {shown(variable)} enters as a factor. Use get_margeff.")
    move = resolved(averaging.design, move, _tables(averaging), at_zero)
    if not move.is_derivative:
        raise no_derivative(averaging.design, variable, what)
    return move


def _effect_sums(averaging: Averaging, method: str, move: Move) -> list[Totals]:
    if averaging.people:
        require_posteriors_kept(averaging.fit, [move.variable])
    return averaging.sums(averaging.population, lambda population, views: effect(population, method, move, views))


def _aggregate_elasticities(averaging: Averaging, move: Move) -> list[Sums]:
    """For each cell, the change in each share for a proportional change in the column, over that share."""
    changes = _effect_sums(averaging, "dyex", move)
    levels = averaging.sums(averaging.population, share_totals)
    cells = []
    for change, level in zip(changes, levels, strict=True):
        share = level.sums
        if not move.case_level:  # The same share divides the effect of every changed alternative.
            share = Sums(share.values[:, None], share.jacobian[:, None])
        cells.append(ratio(change.sums, share))
    return cells


def elasticities(
    fit: Fit, variable: Label, average: str, data: Data | None, by: By, at: At | None, conditional: bool = False
) -> Derived:
    """The elasticities of the aggregate shares to one column, or the means of the cases' own."""
    require_option("average", average, ("probability", "simple"))
    averaging = Averaging.of(fit, data, by, at, conditional)
    move = _numeric_move(averaging, variable, "Elasticities", at_zero=False)
    if average == "simple":
        cells = [cell.mean() for cell in _effect_sums(averaging, "eyex", move)]
        note = "Means over cases."
    else:
        cells = _aggregate_elasticities(averaging, move)
        note = "Elasticities of the aggregate shares."
    found = laid_out(averaging, [move], [[cell] for cell in cells], f"Elasticities to {variable}", [note])
    if move.case_level and averaging.cells is None and found.columns is not None:
        return replace(found, rows=found.columns, columns=None)  # A single row reads better as a series.
    return found


def diversion_ratios(
    fit: Fit, variable: Label, data: Data | None, by: By, at: At | None, conditional: bool = False
) -> Derived:
    """Each other alternative's gain over an alternative's own loss, as its attribute changes."""
    averaging = Averaging.of(fit, data, by, at, conditional)
    move = _numeric_move(averaging, variable, "Diversion ratios", at_zero=True)
    if move.case_level:
        raise LogitChoiceError(
            f"Diversion needs an attribute of the alternatives, and {shown(variable)} describes the chooser."
        )
    cells = []
    for (values, jacobian), _ in _effect_sums(averaging, "dydx", move):
        own = np.diag_indices(len(values))
        diverted = ratio(Sums(-values, -jacobian), Sums(values[own][None], jacobian[own][None]))
        diverted.values[own] = np.nan
        cells.append([diverted])
    note = "Of the share that the changed alternative loses, the part that each other one gains."
    return laid_out(averaging, [move], cells, f"Diversion ratios for {variable}", [note])
