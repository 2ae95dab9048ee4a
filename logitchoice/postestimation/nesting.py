"""Whether one fit is a special case of another, however each is written.

Every check is of something that nesting requires, so a failure is a proof. Passing them all is not quite one.
"""

from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.exceptions import LogitChoiceError, listing, shown
from logitchoice.formula.expressions import Shape
from logitchoice.formula.factors import Factor
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import equal_shares_information
from logitchoice.parallel import total
from logitchoice.postestimation import coordinates, matching, reproduction
from logitchoice.postestimation.coordinates import class_table
from logitchoice.postestimation.reproduction import central_coefficients, typical_params

if TYPE_CHECKING:
    from logitchoice.models.base import ChoiceModel
    from logitchoice.results.base import ChoiceResults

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


def _refuse_other_cases(full: "ChoiceResults", restricted: "ChoiceResults", otherwise: str = "") -> None:
    raise LogitChoiceError(
        f"The fits are on different cases or choices ({full.nobs:,} and {restricted.nobs:,} cases){otherwise}. Fit "
        "both to the same outcome, choice sets and weights, on the same rows: missing values in a column that only "
        "one uses are a common cause."
    )


# What the models' options say.


def _is_linear(model: "ChoiceModel") -> bool:
    """Whether everyone has the same coefficients, which are parameters as they stand."""
    return not model._has_heterogeneity and model._settings.get("wtp_space") is None


def _lambdas(fit: "ChoiceResults") -> dict[frozenset[Any], str | float]:
    """For each nest that matters, its lambda's name, or its value if that is fixed."""
    settings, found = fit.model._settings, {}
    for nest, members in settings.get("nests", {}).items():
        name = "lambda" if settings["shared_lambda"] else f"lambda.{nest}"
        if len(members) > 1 and fit.model._fixed.get(name) != 1:
            found[frozenset(members)] = fit.model._fixed.get(name, name)
    return found


def _check_nests(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    ours, theirs = _lambdas(full), _lambdas(restricted)
    for members in theirs.keys() - ours.keys():
        _refuse(f"only the restricted one has a nest of {listing(sorted(members, key=str))}")
    needed: dict[str | float, str | float] = {value: value for value in ours.values() if not isinstance(value, str)}
    for members, own in ours.items():
        if needed.setdefault(own, theirs.get(members, 1.0)) != theirs.get(members, 1.0):
            _refuse("the larger one fixes or shares a lambda where the restricted one does not")


def _check_heterogeneity(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    random = restricted.model._varying_coefficients
    if random and not full.model._varying_coefficients:
        _refuse(f"only the restricted one has random coefficients, {listing(sorted(random))}")
    if (random or restricted.model._n_segments > 1) and full.model._census.n_units != restricted.model._census.n_units:
        _refuse("they hold tastes constant over different panels")


# What the formulas say, where there are no rows.


def _design_columns(design: Design) -> list[tuple[str, list[Factor]]]:
    """The term and the factors of each."""
    return [(column.term, part.factors_of(column)) for part in design.parts.values() for column in part.columns]


def _read_by(factors: Iterable[Factor]) -> set[Any]:
    return {name for factor in factors for name in factor.columns}


def _check_columns(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    ours, theirs = full.model._design, restricted.model._design
    known = {*ours.variables(), *ours.roles.offset_columns, theirs.roles.alt}
    renamed = matching.columns_in_common(full.model, restricted.model)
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


def _n_functions(model: "ChoiceModel", name: Any) -> int:
    """How many functions of one column alone, beyond a constant, a model's estimates prove to be independent."""
    fixed = {each.column for each in model._parameters if each.name in model._fixed}
    counts = []
    for kind, part in model._design.parts.items():
        own = [each for each in part.columns if _read_by(part.factors_of(each)) == {name} and each.name not in fixed]
        # Without an intercept, they may add up to one. Where they are generic, that would not be identified.
        may_be_constant = kind != "generic" and all(column.pieces for column in part.columns)
        counts.append(len(own) - may_be_constant)
    return max(counts)


def _shapes(model: "ChoiceModel", name: Any, ignored: Container[Any] = ()) -> list[Shape]:
    """How each design column that reads a column moves with it."""
    parts = model._design.parts.values()
    columns = [(part, part.columns[index]) for part in parts for index in part.using(name)]
    return [_shape(part.factors_of(column), name) for part, column in columns if column.name not in ignored]


def _check_shapes(full: "ChoiceModel", restricted: "ChoiceModel") -> None:
    dropped = {each.column for each in restricted._parameters if restricted._fixed.get(each.name) == 0}
    for name in restricted._design.variables():
        if not (ours := _shapes(full, name)) or name == restricted._design.roles.alt:
            continue
        is_linear = set(ours) == {Shape.LINEAR}
        bends = set(_shapes(restricted, name, dropped)) - {Shape.CONSTANT, Shape.LINEAR, Shape.UNKNOWN}
        has_more = _n_functions(restricted, name) > (1 if is_linear else len(ours))
        if has_more or (is_linear and bends and matching.has_many_values(restricted, name)):
            _refuse_without_rows(
                f"the restricted one has a function of {shown(name)} that the larger one's terms in it cannot make",
                "If another of the larger one's columns is made from it, write it so in the formula, as in I(a**2)",
            )


def _check_families(full: "ChoiceModel", restricted: "ChoiceModel") -> None:
    ours, theirs = reproduction.random_columns(full), reproduction.random_columns(restricted)
    if ours is None or theirs is None:
        return
    for name, family in sorted(theirs - ours, key=str):
        if name in full._design.variables():
            _refuse(f"the taste for {shown(name)} is {family} in the restricted one, and not in the larger")


def _check_formulas(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    if full.model.formula is None or restricted.model.formula is None:
        return  # The columns of an array have no names to go by.
    _check_columns(full, restricted)
    _check_terms(full.model._design, restricted.model._design)
    _check_shapes(full.model, restricted.model)
    _check_families(full.model, restricted.model)
    if _is_linear(full.model) and not full.model._fixed:
        return
    sizes = [np.abs(central_coefficients(fit.model, typical_params(fit))).max(axis=0) for fit in (full, restricted)]
    by_name = coordinates.from_names(full.model, restricted.model, np.concatenate(sizes))
    if reason := reproduction.lacking(full, restricted, *by_name):
        _refuse(reason)


# What the designs say.


def _held_coefficients(model: "ChoiceModel") -> Array:
    """(K,): those that are a fixed parameter as it stands, in every class."""
    as_it_stands = np.array([parameter.in_utility for parameter in model._parameters])
    return np.asarray(class_table(model, as_it_stands & ~model._free).all(axis=0))


def _slot_values(fit: "ChoiceResults", function: Callable[[Block], Array]) -> Array:
    return matching.flattened(fit.model._blocks.map(function))


def _is_spanned(blocks: list[Block], usable: Array, target: Array) -> bool:
    """Whether some of the design's columns can give the slots these utilities, up to a constant in each case."""
    parts = np.split(target, np.cumsum([block.shape[0] * block.shape[1] for block in blocks])[:-1])
    targets = [part.reshape(block.shape) for part, block in zip(parts, blocks, strict=True)]
    blocks = [block.centred(np.full(block.shape, 1 / block.shape[0])) for block in blocks]
    gram = total(map(equal_shares_information, blocks))[np.ix_(usable, usable)]
    scale = np.sqrt(np.diag(gram)).clip(1e-150)
    inverse = np.linalg.pinv(gram / scale / scale[:, None], hermitian=True) / scale / scale[:, None]

    def residuals(coefs: Array) -> list[Array]:
        gaps = (each - block.predictor(coefs) for block, each in zip(blocks, targets, strict=True))
        return [gap - gap.mean(axis=0) for gap in gaps]

    # Least squares, refined since the normal equations lose half the digits.
    coefs = np.zeros(len(usable))
    sizes = np.abs(matching.flattened(residuals(coefs)))
    for _ in range(_REFINEMENTS):
        pairs = zip(blocks, residuals(coefs), strict=True)
        coefs[usable] += inverse @ total(block.total(gap * block.mass / len(gap)) for block, gap in pairs)[usable]
    # By a quantile, since one extreme value must not excuse every other slot.
    tolerance = _RELATIVE_ROUNDING * (sizes + np.quantile(sizes, 0.9)) + _ABSOLUTE_ROUNDING
    return bool((np.abs(matching.flattened(residuals(coefs))) <= tolerance).all())


def _membership(fit: "ChoiceResults") -> Array:
    """(slots, traits): what explains the class of each slot's chooser."""
    blocks = fit.model._sample.blocks
    return np.concatenate([np.tile(block.membership, block.shape[0]).T for block in blocks])


def _lacking(full: "ChoiceResults", restricted: "ChoiceResults", places: Array) -> str:
    """What the full design cannot reproduce, if anything, with the restricted one's slots taken at these places."""
    # First slot by slot, for the average class, which shows a difference in a single case.
    ours = central_coefficients(full.model, full._solution.params).mean(axis=0)
    points = restricted._solution.params, typical_params(restricted)
    theirs, nearby = (central_coefficients(restricted.model, params).mean(axis=0) for params in points)
    free = ~_held_coefficients(full.model)
    always_free = np.asarray(class_table(full.model, full.model._free).all(axis=0))
    blocks = full.model._well_conditioned(always_free).map(lambda block: block)
    moved = _slot_values(restricted, lambda block: block.predictor(nearby - theirs))[places]
    if not _is_spanned(blocks, free, moved):
        return "the restricted one has a term that is no combination of the larger one's free terms"
    held = _slot_values(full, lambda block: block.utilities(np.where(free, 0, ours)))
    fitted = _slot_values(restricted, lambda block: block.utilities(theirs))[places]
    if not _is_spanned(blocks, free, fitted - held):
        return "they differ in an offset or a fixed value, by more than the larger one's free terms can make up"
    if restricted.model._n_segments > 1:
        traits, wanted = _membership(full), _membership(restricted)[places]
        traits = traits / np.abs(traits).max(axis=0)
        gaps = wanted - traits @ np.linalg.lstsq(traits, wanted, rcond=None)[0]
        if (np.abs(gaps).max(axis=0) > _RELATIVE_ROUNDING * np.abs(wanted).max(axis=0)).any():
            return "the restricted one's membership has a term that is no combination of the larger one's"
    if _is_linear(full.model):
        return ""
    return reproduction.lacking(full, restricted, *coordinates.from_rows(full.model, restricted.model, places))


def _check_designs(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    reason, otherwise = "", ""
    for places, guessed in matching.matchings(full.model, restricted.model):
        if not (lacking := _lacking(full, restricted, places)):
            return
        if guessed:
            otherwise = "; or their rows are in different orders, and the models are not nested"
        else:
            reason = reason or lacking
    if reason:
        _refuse(reason)
    _refuse_other_cases(full, restricted, otherwise)


def require_nested(full: "ChoiceResults", restricted: "ChoiceResults") -> bool:
    """Refuse fits of other choices, or that are not nested. Says whether there were rows to check the designs on."""
    has_rows = full.model._has_local_rows and restricted.model._has_local_rows
    if not np.isclose(full.nobs, restricted.nobs, rtol=1e-12):
        _refuse_other_cases(full, restricted)
    if has_rows:
        _check_designs(full, restricted)
    elif matching.fingerprints_agree(full.model, restricted.model):
        _check_formulas(full, restricted)
    else:
        _refuse_other_cases(full, restricted)
    _check_nests(full, restricted)
    _check_heterogeneity(full, restricted)
    return has_rows
