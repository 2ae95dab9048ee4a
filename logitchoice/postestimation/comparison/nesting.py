"""Whether one fit is a special case of another, however each is written.

Every check is of something that nesting requires, so a failure is a proof. Passing them all is not quite one.
"""

from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.fingerprint import flattened
from logitchoice.estimation.pooled import conditioned
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import LogitChoiceError, listing, shown
from logitchoice.fitting.problem import Problem
from logitchoice.formula.expressions import Shape
from logitchoice.formula.factors import Factor
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import equal_shares_information
from logitchoice.parallel import total
from logitchoice.postestimation.comparison import coordinates, matching, reproduction, shapes
from logitchoice.postestimation.comparison.coordinates import class_table
from logitchoice.postestimation.comparison.reproduction import central_coefficients, typical_params
from logitchoice.postestimation.fit import Fit

_RELATIVE_ROUNDING = 1e-4  # of a utility, which may have been worked out in single precision
_ABSOLUTE_ROUNDING = 1e-8
_REFINEMENTS = 3


def _refuse(reason: str) -> None:
    raise LogitChoiceError(
        f"The models are not nested: {reason}. Test each against a model that holds both, or compare aic or bic."
    )


def _refuse_without_rows(reason: str, remedy: str) -> None:
    raise LogitChoiceError(
        f"The models are not nested, as far as can be told without their rows: {reason}. {remedy}; or test fits that "
        "have their rows in memory."
    )


def _refuse_other_cases(full: Fit, restricted: Fit, otherwise: str = "") -> None:
    counts = " and ".join(f"{fit.data.census.n_cases:,.10g}" for fit in (full, restricted))
    raise LogitChoiceError(
        f"The fits are on different cases or choices ({counts} cases){otherwise}. Fit "
        "both to the same outcome, choice sets and weights, on the same rows: missing values in a column that only "
        "one uses are a common cause."
    )


# What the models' options say.


def _is_linear(problem: Problem) -> bool:
    """Whether everyone has the same coefficients, which are parameters as they stand."""
    return not problem.heterogeneity.varies and problem.chooser.utility.price is None


def _check_heterogeneity(full: Fit, restricted: Fit) -> None:
    positions = restricted.problem.heterogeneity.mixing.random
    random = [restricted.space.names[positions[q]] for q in reproduction.varying_dimensions(restricted.problem)]
    if random and not reproduction.varying_dimensions(full.problem):
        _refuse(f"only the restricted one has random coefficients, {listing(sorted(random))}")
    if (
        random or len(restricted.problem.heterogeneity.places) > 1
    ) and full.data.census.n_units != restricted.data.census.n_units:
        _refuse("they hold tastes constant over different panels")


# What the formulas say, where there are no rows.


def _design_columns(design: Design) -> list[tuple[str, list[Factor]]]:
    """The term and the factors of each."""
    return [(column.term, part.factors_of(column)) for part in design.parts.values() for column in part.columns]


def _read_by(factors: Iterable[Factor]) -> set[Any]:
    return {name for factor in factors for name in factor.columns}


def _check_columns(full: Fit, restricted: Fit) -> None:
    ours, theirs = full.design, restricted.design
    known = {*ours.variables(), *ours.roles.offset_columns, theirs.roles.alt}
    renamed = matching.columns_in_common(full.data, restricted.data)
    if strangers := [name for name in theirs.variables() if name not in known and str(name) not in renamed]:
        _refuse_without_rows(
            f"only the restricted one uses {listing(strangers)}",
            "If that is made from the other's columns, write it so in the formula, as in I(a + b)",
        )
    is_shared = any(str(name) in renamed for name in theirs.roles.offset_columns)
    if not is_shared and not set(ours.roles.offset_columns) <= {*ours.variables(), *theirs.variables()}:
        _refuse("the larger one has an offset that the restricted one lacks")


def _check_terms(ours: Design, theirs: Design) -> None:
    together = [_read_by(factors) for _, factors in _design_columns(ours)]
    for term, factors in _design_columns(theirs):
        # A product of single columns is no sum of terms that each lack one of them.
        read = _read_by(factors) - {theirs.roles.alt}
        is_product = len(read) > 1 and all(len(factor.columns) == 1 for factor in factors)
        if is_product and read <= set(ours.variables()) and not any(read <= each for each in together):
            _refuse(f"only the restricted one has the interaction {shown(term)}")
    tells_alternatives_apart = ours.structure.n_features or theirs.roles.alt in ours.variables()
    if theirs.constant_columns and not tells_alternatives_apart:
        _refuse("only the restricted one has constants")


def _shape(factors: Iterable[Factor], name: Any) -> Shape:
    """How the product of some factors moves with a column."""
    shapes = [factor.shape(name) for factor in factors if name in factor.columns]
    return Shape.CURVED if shapes.count(Shape.LINEAR) > 1 else max(shapes, default=Shape.CONSTANT)


def _n_functions(problem: Problem, name: Any) -> int:
    """How many functions of one column alone, beyond a constant, a model's estimates prove to be independent."""
    fixed = {each.column for each in problem.space.parameters if each.name in problem.space.fixed}
    counts = []
    for kind, part in problem.design.parts.items():
        own = [each for each in part.columns if _read_by(part.factors_of(each)) == {name} and each.name not in fixed]
        # Without an intercept, they may add up to one. Where they are generic, that would not be identified.
        may_be_constant = kind != "generic" and all(column.pieces for column in part.columns)
        counts.append(len(own) - may_be_constant)
    return max(counts)


def _shapes(problem: Problem, name: Any, ignored: Container[Any] = ()) -> list[Shape]:
    """How each design column that reads a column moves with it."""
    parts = problem.design.parts.values()
    columns = [(part, part.columns[index]) for part in parts for index in part.using(name)]
    return [_shape(part.factors_of(column), name) for part, column in columns if column.name not in ignored]


def _check_shapes(full: Problem, restricted: Problem) -> None:
    dropped = {each.column for each in restricted.space.parameters if restricted.space.fixed.get(each.name) == 0}
    for name in restricted.design.variables():
        if not (ours := _shapes(full, name)) or name == restricted.design.roles.alt:
            continue
        is_linear = set(ours) == {Shape.LINEAR}
        bends = set(_shapes(restricted, name, dropped)) - {Shape.CONSTANT, Shape.LINEAR, Shape.UNKNOWN}
        has_more = _n_functions(restricted, name) > (1 if is_linear else len(ours))
        if has_more or (is_linear and bends and matching.has_many_values(restricted.data, name)):
            _refuse_without_rows(
                f"the restricted one has a function of {shown(name)} that the larger one's terms in it cannot make",
                "If another of the larger one's columns is made from it, write it so in the formula, as in I(a**2)",
            )


def _check_families(full: Problem, restricted: Problem) -> None:
    ours, theirs = reproduction.random_columns(full), reproduction.random_columns(restricted)
    if ours is None or theirs is None:
        return
    for name, family in sorted(theirs - ours, key=str):
        if name in full.design.variables():
            _refuse(f"the taste for {shown(name)} is {family} in the restricted one, and not in the larger")


def _check_formulas(full: Fit, restricted: Fit) -> None:
    if full.design.formula is None or restricted.design.formula is None:
        return  # The columns of an array have no names to go by.
    _check_columns(full, restricted)
    _check_terms(full.design, restricted.design)
    _check_shapes(full.problem, restricted.problem)
    _check_families(full.problem, restricted.problem)
    if reason := shapes.lacking_in_scale_terms(full, restricted):
        _refuse(reason)
    if _is_linear(full.problem) and full.space.free.all():
        return
    sizes = [np.abs(central_coefficients(fit.problem, typical_params(fit))).max(axis=0) for fit in (full, restricted)]
    by_name = coordinates.from_names(full.problem, restricted.problem, np.concatenate(sizes))
    if reason := reproduction.lacking(full, restricted, *by_name):
        _refuse(reason)


# What the designs say.


def _linear_span(problem: Problem) -> ParameterSpace:
    """A linear space that holds every class's coefficients. It heeds only parameters that are coefficients."""
    space, places = problem.space, problem.heterogeneity.places
    as_it_stands = np.array([parameter.in_utility for parameter in space.parameters])
    if len(places) == 1 and as_it_stands[places].all():
        return space.part(places[0])
    is_held = class_table(problem, as_it_stands & ~space.estimated).all(axis=0)
    values = class_table(problem, space.offset).mean(axis=0)
    coefs = [space.parameters[position] for position in places[0]]
    return ParameterSpace.of(coefs, {at: values[at] for at in np.flatnonzero(is_held).tolist()})


def _well_conditioned_blocks(fit: Fit) -> list[Block]:
    """The blocks, in which the unconstrained coefficients' columns keep their span but are far from dependent."""
    is_unconstrained = class_table(fit.problem, fit.space.unconstrained).all(axis=0)
    coefs = fit.space.parameters[: fit.design.structure.size]
    space = ParameterSpace.of(coefs, dict.fromkeys(np.flatnonzero(~is_unconstrained).tolist(), 0.0))
    return conditioned(fit.data, space).blocks.map(lambda block: block)


def _slot_values(fit: Fit, function: Callable[[Block], Array]) -> Array:
    return flattened(fit.data.blocks.map(function))


def _is_spanned(blocks: list[Block], space: ParameterSpace, target: Array) -> bool:
    """Whether a change within a space of coefficients gives the slots these utilities, up to each case's constant."""
    parts = np.split(target, np.cumsum([block.shape[0] * block.shape[1] for block in blocks])[:-1])
    targets = [part.reshape(block.shape) for part, block in zip(parts, blocks, strict=True)]
    blocks = [block.centred(np.full(block.shape, 1 / block.shape[0])) for block in blocks]
    gram = space.restrict_matrix(total(map(equal_shares_information, blocks)))
    scale = np.sqrt(np.diag(gram)).clip(1e-150)
    inverse = np.linalg.pinv(gram / scale / scale[:, None], hermitian=True) / scale / scale[:, None]

    def residuals(coefs: Array) -> list[Array]:
        gaps = (each - block.predictor(coefs) for block, each in zip(blocks, targets, strict=True))
        return [gap - gap.mean(axis=0) for gap in gaps]

    # Least squares, refined since the normal equations lose half the digits.
    coefs = np.zeros(len(space))
    sizes = np.abs(flattened(residuals(coefs)))
    for _ in range(_REFINEMENTS):
        pairs = zip(blocks, residuals(coefs), strict=True)
        slopes = total(block.total(gap * block.mass / len(gap)) for block, gap in pairs)
        coefs += space.expand(inverse @ space.contract(slopes))
    # By a quantile, since one extreme value must not excuse every other slot.
    tolerance = _RELATIVE_ROUNDING * (sizes + np.quantile(sizes, 0.9)) + _ABSOLUTE_ROUNDING
    return bool((np.abs(flattened(residuals(coefs))) <= tolerance).all())


def _membership(fit: Fit) -> Array:
    """(slots, traits): what explains the class of each slot's chooser."""
    blocks = fit.data.sample.blocks
    return np.concatenate([np.tile(block.membership, block.shape[0]).T for block in blocks])


def _lacking(full: Fit, restricted: Fit, places: Array) -> str:
    """What the full design cannot reproduce, if anything, with the restricted one's slots taken at these places."""
    # First slot by slot, for the average class, which shows a difference in a single case.
    points = restricted.solution.params, typical_params(restricted)
    theirs, nearby = (central_coefficients(restricted.problem, params).mean(axis=0) for params in points)
    span, blocks = _linear_span(full.problem), _well_conditioned_blocks(full)
    moved = _slot_values(restricted, lambda block: block.predictor(nearby - theirs))[places]
    if not _is_spanned(blocks, span, moved):
        return "the restricted one has a term that is no combination of the larger one's free terms"
    held = _slot_values(full, lambda block: block.utilities(span.offset))
    fitted = _slot_values(restricted, lambda block: block.utilities(theirs))[places]
    if not _is_spanned(blocks, span, fitted - held):
        return (
            "they differ in an offset, a fixed value or a constraint, by more than the larger one's free terms can "
            "make up"
        )
    if len(restricted.problem.heterogeneity.places) > 1:
        traits, wanted = _membership(full), _membership(restricted)[places]
        traits = traits / np.abs(traits).max(axis=0)
        gaps = wanted - traits @ np.linalg.lstsq(traits, wanted, rcond=None)[0]
        if (np.abs(gaps).max(axis=0) > _RELATIVE_ROUNDING * np.abs(wanted).max(axis=0)).any():
            return "the restricted one's membership has a term that is no combination of the larger one's"
    if reason := shapes.lacking_in_scale(full, restricted, places):
        return reason
    if _is_linear(full.problem):
        return ""
    return reproduction.lacking(full, restricted, *coordinates.from_rows(full.problem, restricted.problem, places))


def _check_designs(full: Fit, restricted: Fit) -> None:
    reason, otherwise = "", ""
    for places, guessed in matching.matchings(full.data, restricted.data):
        if not (lacking := _lacking(full, restricted, places)):
            return
        if guessed:
            otherwise = "; or their rows are in different orders, and the models are not nested"
        else:
            reason = reason or lacking
    if reason:
        _refuse(reason)
    _refuse_other_cases(full, restricted, otherwise)


def require_nested(full: Fit, restricted: Fit) -> bool:
    """Refuse fits of other choices, or that are not nested. Says whether there were rows to check the designs on."""
    has_rows = full.data.has_local_rows and restricted.data.has_local_rows
    if not np.isclose(full.data.census.n_cases, restricted.data.census.n_cases, rtol=1e-12):
        _refuse_other_cases(full, restricted)
    if has_rows:
        _check_designs(full, restricted)
    elif matching.fingerprints_agree(full.data, restricted.data):
        _check_formulas(full, restricted)
    else:
        _refuse_other_cases(full, restricted)
    if reason := shapes.lacking_in_rule(full, restricted) or shapes.lacking_in_constraints(full, restricted):
        _refuse(reason)
    _check_heterogeneity(full, restricted)
    return has_rows
