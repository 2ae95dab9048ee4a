"""What two models' formulas say about their nesting, where there are no rows to check it on."""

from collections.abc import Container, Iterable

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.exceptions import listing, shown
from logitchoice.fitting.problem import Problem
from logitchoice.formula.expressions import Shape
from logitchoice.formula.factors import Factor
from logitchoice.postestimation.comparison import coordinates, matching, reproduction, shapes
from logitchoice.postestimation.comparison.refusals import refuse, refuse_without_rows
from logitchoice.postestimation.comparison.reproduction import central_coefficients, typical_params
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.variables import product_shape


def _design_columns(design: Design) -> list[tuple[str, list[Factor]]]:
    """The term and the factors of each design column."""
    return [(column.term, part.factors_of(column)) for part in design.parts.values() for column in part.columns]


def _read_by(factors: Iterable[Factor]) -> set[Label]:
    """The data columns that some factors read."""
    return {name for factor in factors for name in factor.columns}


def _check_columns(full: Fit, restricted: Fit) -> None:
    """The full model must read every column that the restricted one does, and have no offset of its own."""
    ours = full.design
    theirs = restricted.design
    known = {*ours.variables(), *ours.roles.offset_columns, theirs.roles.alt}
    renamed = matching.columns_in_common(full.data, restricted.data)
    strangers = [name for name in theirs.variables() if name not in known and str(name) not in renamed]
    if strangers:
        refuse_without_rows(
            f"only the restricted one uses {listing(strangers)}",
            "If that is made from the other's columns, write it so in the formula, as in I(a + b)",
        )
    is_shared = any(str(name) in renamed for name in theirs.roles.offset_columns)
    if not is_shared and not set(ours.roles.offset_columns) <= {*ours.variables(), *theirs.variables()}:
        refuse("the larger one has an offset that the restricted one lacks")


def _check_terms(ours: Design, theirs: Design) -> None:
    """The full model must have the restricted one's interactions, and its constants."""
    together = [_read_by(factors) for _, factors in _design_columns(ours)]
    for term, factors in _design_columns(theirs):
        # A product of single columns is no sum of terms that each lack one of them.
        read = _read_by(factors) - {theirs.roles.alt}
        is_product = len(read) > 1 and all(len(factor.columns) == 1 for factor in factors)
        if is_product and read <= set(ours.variables()) and not any(read <= each for each in together):
            refuse(f"only the restricted one has the interaction {shown(term)}")
    tells_alternatives_apart = ours.structure.n_features or theirs.roles.alt in ours.variables()
    if theirs.constant_columns and not tells_alternatives_apart:
        refuse("only the restricted one has constants")


def _n_functions(problem: Problem, name: Label) -> int:
    """How many functions of one column alone, beyond a constant, a model's estimates prove to be independent."""
    fixed = {each.column for each in problem.space.parameters if each.name in problem.space.fixed}
    counts = []
    for kind, part in problem.design.parts.items():
        own = [each for each in part.columns if _read_by(part.factors_of(each)) == {name} and each.name not in fixed]
        # Without an intercept, they may add up to one. Where they are generic, that would not be identified.
        may_be_constant = kind != "generic" and all(column.pieces for column in part.columns)
        counts.append(len(own) - may_be_constant)
    return max(counts)


def _shapes(problem: Problem, name: Label, ignored: Container[str | None] = ()) -> list[Shape]:
    """How each design column that reads a data column moves with it, other than the ignored ones."""
    parts = problem.design.parts.values()
    columns = [(part, part.columns[index]) for part in parts for index in part.using(name)]
    return [product_shape(part.factors_of(column), name) for part, column in columns if column.name not in ignored]


def _check_shapes(full: Problem, restricted: Problem) -> None:
    """The full model must have as many functions of each column, and a bend wherever the restricted one has."""
    space = restricted.space
    dropped = {each.column for each in space.parameters if space.fixed.get(each.name) == 0}
    for name in restricted.design.variables():
        ours = _shapes(full, name)
        if not ours or name == restricted.design.roles.alt:
            continue
        is_linear = set(ours) == {Shape.LINEAR}
        bends = set(_shapes(restricted, name, dropped)) - {Shape.CONSTANT, Shape.LINEAR, Shape.UNKNOWN}
        most_functions = 1 if is_linear else len(ours)
        has_more = _n_functions(restricted, name) > most_functions
        bends_alone = is_linear and bends and matching.has_many_values(restricted.data, name)
        if has_more or bends_alone:
            refuse_without_rows(
                f"the restricted one has a function of {shown(name)} that the larger one's terms in it cannot make",
                "If another of the larger one's columns is made from it, write it so in the formula, as in I(a**2)",
            )


def _check_families(full: Problem, restricted: Problem) -> None:
    """Each random taste of the restricted model must be in the same family in the full one."""
    ours = reproduction.random_columns(full)
    theirs = reproduction.random_columns(restricted)
    if ours is None or theirs is None:
        return
    for name, family in sorted(theirs - ours, key=str):
        if name in full.design.variables():
            refuse(f"the taste for {shown(name)} is {family} in the restricted one, and not in the larger")


def _products(design: Design, kind: str) -> list[list[Factor]]:
    """The factors of each design column in one part."""
    part = design.parts.get(kind)
    return [part.factors_of(column) for column in part.columns] if part else []


def _is_by_group(ours: Design, theirs: Design, groups: set[Label]) -> bool:
    """Whether the full design has each of the restricted one's terms, times the levels of all these columns."""
    for kind in UTILITY_PARTS:
        crossed = []
        for factors in _products(ours, kind):
            levels = [each for each in factors if each.levels and each.shows_column and groups >= set(each.columns)]
            if _read_by(levels) == groups:
                crossed.append({each.code for each in factors} - {each.code for each in levels})
        for factors in _products(theirs, kind):
            # Within a group, a factor that reads nothing else is a constant.
            if {each.code for each in factors if not groups >= set(each.columns)} not in crossed:
                return False
    return True


def _terms_make_scale(full: Problem, restricted: Problem, strangers: list[Label]) -> bool:
    """Whether the formulas prove that group-specific coefficients can make a scale in these columns."""
    has_offsets = full.design.roles.offsets or restricted.design.roles.offsets
    if has_offsets or not reproduction.is_linear(full) or coordinates.constrained_coefficients(full):
        return False
    read = map(_read_by, _products(restricted.design, "scale"))
    groups = {name for names in read if not names.isdisjoint(strangers) for name in names}
    return _is_by_group(full.design, restricted.design, groups)


def _check_scale(full: Fit, restricted: Fit) -> None:
    """The full model must make the restricted one's scale, by its own or by group-specific coefficients."""
    strangers = shapes.scale_strangers(full, restricted)
    if strangers and not _terms_make_scale(full.problem, restricted.problem, strangers):
        refuse_without_rows(
            f"only the restricted one has a scale in {listing(strangers)}",
            "If each group has its own coefficients and constants, write them so, as in (a + b):C(group)",
        )
    reason = shapes.lacking_in_scale_values(full, restricted)
    if reason:
        refuse(reason)


def _coefficient_sizes(fit: Fit) -> Array:
    """(K,): each coefficient's typical size, in the class where it is largest."""
    return np.abs(central_coefficients(fit.problem, typical_params(fit))).max(axis=0)


def check_formulas(full: Fit, restricted: Fit) -> None:
    """Refuse fits whose formulas show that they are not nested."""
    if full.design.formula is None or restricted.design.formula is None:
        return  # The columns of an array have no names to go by.
    _check_columns(full, restricted)
    _check_terms(full.design, restricted.design)
    _check_shapes(full.problem, restricted.problem)
    _check_families(full.problem, restricted.problem)
    _check_scale(full, restricted)
    if reproduction.is_linear(full.problem) and full.space.free.all():
        return
    sizes = np.concatenate([_coefficient_sizes(full), _coefficient_sizes(restricted)])
    ours, theirs = coordinates.from_names(full.problem, restricted.problem, sizes)
    reason = reproduction.lacking(full, restricted, ours, theirs)
    if reason:
        refuse(reason)
