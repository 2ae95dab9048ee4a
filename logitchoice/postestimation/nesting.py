"""Whether one fit is a special case of another, however each is written.

Every check is of something that nesting requires, so a failure is a proof. Passing them all is not quite one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.design.design import Design
from logitchoice.design.factors import Factor
from logitchoice.exceptions import LogitChoiceError, listing, shown
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import equal_shares_information
from logitchoice.parallel import total
from logitchoice.postestimation import matching

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults

_RELATIVE_ROUNDING = 1e-4  # of a utility, which may have been worked out in single precision
_ABSOLUTE_ROUNDING = 1e-8
_REFINEMENTS = 3


def _refuse(reason: str) -> None:
    raise LogitChoiceError(
        f"The models are not nested: {reason}. Test each against a model that holds both, or compare aic or bic."
    )


def _refuse_other_cases(full: "ChoiceResults", restricted: "ChoiceResults", otherwise: str = "") -> None:
    raise LogitChoiceError(
        f"The fits are on different cases or choices ({full.nobs:,} and {restricted.nobs:,} cases){otherwise}. Fit "
        "both to the same outcome, choice sets and weights, on the same rows: missing values in a column that only "
        "one uses are a common cause."
    )


# What the models' options say.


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


def _families(fit: "ChoiceResults") -> dict[str, str]:
    """The distribution of each coefficient that has one."""
    if not (varying := fit.model._varying_coefficients):
        return {}
    mixing, names = fit.model._mixing, fit.model._names  # type: ignore[attr-defined]
    return {names[k]: family for k, family in zip(mixing.random, mixing.families, strict=True) if names[k] in varying}


def _correlations(fit: "ChoiceResults") -> set[frozenset[str]]:
    """The pairs of random coefficients whose correlation is not held at zero."""
    if not fit.model._varying_coefficients:
        return set()
    mixing, names = fit.model._mixing, fit.model._names  # type: ignore[attr-defined]
    cells = zip(mixing.spreads, names[mixing.size :], strict=True)
    pairs = (cell for cell, name in cells if cell[0] != cell[1] and fit.model._fixed.get(name) != 0)
    return {frozenset(names[mixing.random[dimension]] for dimension in pair) for pair in pairs}


def _check_tastes(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    ours, theirs = _families(full), _families(restricted)
    for name in ours.keys() & theirs.keys():
        if ours[name] != theirs[name]:
            _refuse(f"{shown(name)} is {ours[name]} in one and {theirs[name]} in the other")
    for pair in _correlations(restricted) - _correlations(full):
        if pair <= ours.keys():
            _refuse(f"only the restricted one correlates {listing(sorted(pair))}")
    if theirs and not ours:
        _refuse(f"only the restricted one has random coefficients, {listing(theirs)}")
    our_money, their_money = (fit.model._settings.get("wtp_space") for fit in (full, restricted))
    price = our_money if their_money is None else "scale"
    if our_money != their_money and price in theirs and not _correlations(full):
        # A random scale moves every coefficient together.
        _refuse("the price's coefficient is random, and only one of them is in its willingness-to-pay space")
    tastes_vary = theirs or restricted.model._n_segments > 1
    if tastes_vary and full.model._census.n_units != restricted.model._census.n_units:
        _refuse("they hold tastes constant over different panels")
    spreads = full.model._names[full.model._design.structure.size :] if ours else []
    for name, value in full.model._fixed.items():
        held = restricted.model._fixed.get(name) if name in restricted.params else 0
        if name in spreads and held != value:
            _refuse(f"only the larger one fixes {shown(name)} at {value:g}")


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
        raise LogitChoiceError(
            f"The models are not nested, as far as can be told without their rows: only the restricted one uses "
            f"{listing(strangers)}. If that is made from the other's columns, write it so in the formula, as in "
            "I(a + b); or test fits that have their rows in memory."
        )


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


def _check_held_values(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    ours, theirs = full.model._design, restricted.model._design
    in_common = matching.columns_in_common(full.model, restricted.model)
    is_shared = any(str(name) in in_common for name in theirs.roles.offset_columns)
    if not is_shared and not set(ours.roles.offset_columns) <= {*ours.variables(), *theirs.variables()}:
        _refuse("the larger one has an offset that the restricted one lacks")
    if ours.roles.offsets or theirs.roles.offsets:
        return  # An offset might stand for any fixed value.
    for name, value in full.model._fixed.items():
        if name in restricted.params and restricted.model._fixed.get(name) != value:
            _refuse(f"only the larger one fixes {shown(name)} at {value:g}")


def _check_formulas(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    if full.model.formula is None or restricted.model.formula is None:
        return  # The columns of an array have no names to go by.
    _check_columns(full, restricted)
    _check_terms(full.model._design, restricted.model._design)
    _check_held_values(full, restricted)
    constant = set(full.model._names) - full.model._varying_coefficients
    if lacking := sorted(restricted.model._varying_coefficients & constant):
        _refuse(f"{listing(lacking)} is random only in the restricted one")


# What the designs say.


@dataclass(frozen=True)
class _Reach:
    """The utility coefficients that a model can have: ``at`` one point, and along some directions from it."""

    at: Array  # (K,)
    moved: Array  # (K,): what a random change in the free parameters does to their mean
    spread: Array  # (K,): a random difference between people

    @classmethod
    def of(cls, fit: "ChoiceResults") -> "_Reach":
        rng, model, solution = np.random.default_rng(0), fit.model, fit._solution
        root, size = np.nan_to_num(solution.root), model._design.structure.size
        step = root @ rng.uniform(1, 2, root.shape[1]) * model._free
        before, after = (model._population(params) for params in (solution.params, solution.params + step))
        start, end = (np.average(each.coefs[:, :size], axis=0, weights=each.weights) for each in (before, after))
        # A fixed mean is taken as it was given, and not with the error of averaging over people.
        held = _holds_mean(fit)
        at = np.where(held, model._held[:size], start)
        moved = np.where(held, 0, end - start)
        people = after.coefs[:, :size]
        spread = rng.standard_normal(len(people)) @ (people - people[0]) / np.sqrt(len(people))
        return cls(at, moved, spread)


def _holds_mean(fit: "ChoiceResults") -> Array:
    """(K,): the coefficients whose mean is a fixed parameter as it stands."""
    model = fit.model
    size = model._design.structure.size
    as_it_stands = np.array([parameter.in_utility for parameter in model._parameters[:size]])
    return as_it_stands & ~model._free[:size] & (model._n_segments == 1)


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
    ours, theirs = _Reach.of(full), _Reach.of(restricted)

    def their(coefs: Array) -> Array:
        return _slot_values(restricted, lambda block: block.predictor(coefs))[places]

    free = ours.moved != 0
    blocks = full.model._well_conditioned(free).map(lambda block: block)
    if not _is_spanned(blocks, free, their(theirs.moved)):
        return "the restricted one has a term that is no combination of the larger one's free terms"
    held = _slot_values(full, lambda block: block.utilities(np.where(free, 0, ours.at)))
    fitted = _slot_values(restricted, lambda block: block.utilities(theirs.at))[places]
    if not _is_spanned(blocks, free, fitted - held):
        return "they differ in an offset or a fixed value, by more than the larger one's free terms can make up"
    if theirs.spread.any() and not _is_spanned(full.model._sample.blocks, ours.spread != 0, their(theirs.spread)):
        return "tastes vary for a term in the restricted one, and not in the larger"
    if restricted.model._n_segments > 1:
        traits, wanted = _membership(full), _membership(restricted)[places]
        traits = traits / np.abs(traits).max(axis=0)
        gaps = wanted - traits @ np.linalg.lstsq(traits, wanted, rcond=None)[0]
        if (np.abs(gaps).max(axis=0) > _RELATIVE_ROUNDING * np.abs(wanted).max(axis=0)).any():
            return "the restricted one's membership has a term that is no combination of the larger one's"
    return ""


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
    _check_tastes(full, restricted)
    return has_rows
