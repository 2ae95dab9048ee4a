"""What two models' designs say about their nesting, row by row."""

from collections.abc import Callable

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.fingerprint import flattened
from logitchoice.estimation.pooled import conditioned
from logitchoice.estimation.space import ParameterSpace
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import equal_shares_information
from logitchoice.parallel import total
from logitchoice.postestimation.comparison import coordinates, matching, reproduction, shapes
from logitchoice.postestimation.comparison.coordinates import class_table, constrained_coefficients, n_classes
from logitchoice.postestimation.comparison.refusals import refuse, refuse_other_cases
from logitchoice.postestimation.comparison.reproduction import central_coefficients, typical_params
from logitchoice.postestimation.fit import Fit

_RELATIVE_ROUNDING = 1e-4  # of a utility, which may have been worked out in single precision
_ABSOLUTE_ROUNDING = 1e-8
_REFINEMENTS = 3


def _linear_span(problem: Problem) -> ParameterSpace:
    """A linear space that holds every class's coefficients. It heeds only parameters that are coefficients."""
    space = problem.space
    places = problem.heterogeneity.places
    as_it_stands = np.array([parameter.in_utility for parameter in space.parameters])
    if len(places) == 1 and as_it_stands[places].all():
        return space.part(places[0])
    is_held = class_table(problem, as_it_stands & ~space.estimated).all(axis=0)
    values = class_table(problem, space.offset).mean(axis=0)
    coefs = [space.parameters[position] for position in places[0]]
    return ParameterSpace.of(coefs, {at: values[at] for at in np.flatnonzero(is_held).tolist()})


def _well_conditioned_blocks(fit: Fit) -> list[Block]:
    """The blocks, in which the unconstrained coefficients' columns keep their span but are far from dependent."""
    coefs = [fit.space.parameters[position] for position in fit.problem.heterogeneity.places[0]]
    space = ParameterSpace.of(coefs, dict.fromkeys(constrained_coefficients(fit.problem), 0.0))
    return conditioned(fit.data, space).blocks.map(lambda block: block)


def _slot_values(fit: Fit, function: Callable[[Block], Array]) -> Array:
    """A function's (J, n) values in each block, as one value for each slot."""
    return flattened(fit.data.blocks.map(function))


def _is_spanned(blocks: list[Block], space: ParameterSpace, target: Array) -> bool:
    """Whether a change within a space of coefficients gives the slots these utilities, up to each case's constant."""
    ends = np.cumsum([block.shape[0] * block.shape[1] for block in blocks])
    parts = np.split(target, ends[:-1])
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
        slopes = total(block.total(gap * block.choice_weights / len(gap)) for block, gap in pairs)
        coefs += space.expand(inverse @ space.contract(slopes))
    # By a quantile, since one extreme value must not excuse every other slot.
    tolerance = _RELATIVE_ROUNDING * (sizes + np.quantile(sizes, 0.9)) + _ABSOLUTE_ROUNDING
    return bool((np.abs(flattened(residuals(coefs))) <= tolerance).all())


def _membership(fit: Fit) -> Array:
    """(slots, traits): what explains the class of each slot's chooser."""
    blocks = fit.data.sample.blocks
    return np.concatenate([np.tile(block.membership, block.shape[0]).T for block in blocks])


def _lacking_in_span(full: Fit, restricted: Fit, places: Array, scale: Array) -> str:
    """Slot by slot, for the average class, which shows a difference in a single case."""
    theirs = central_coefficients(restricted.problem, restricted.params).mean(axis=0)
    nearby = central_coefficients(restricted.problem, typical_params(restricted)).mean(axis=0)
    span = _linear_span(full.problem)
    blocks = _well_conditioned_blocks(full)
    moved = scale * _slot_values(restricted, lambda block: block.predictor(nearby - theirs))[places]
    # Beside a scale in a column far from zero, the coefficients can be small enough to pass for rounding.
    moved /= np.abs(moved).max(initial=1e-300)
    if not _is_spanned(blocks, span, moved):
        return "the restricted one has a term that is no combination of the larger one's free terms"
    held = _slot_values(full, lambda block: block.utilities(span.offset))
    fitted = _slot_values(restricted, lambda block: block.utilities(theirs))[places]
    if not _is_spanned(blocks, span, scale * fitted - held):
        return (
            "they differ in an offset, a fixed value or a constraint, by more than the larger one's free terms can "
            "make up"
        )
    return ""


def _lacking_in_membership(full: Fit, restricted: Fit, places: Array) -> str:
    if n_classes(restricted.problem) <= 1:
        return ""
    traits = _membership(full)
    traits = traits / np.abs(traits).max(axis=0)
    wanted = _membership(restricted)[places]
    gaps = wanted - traits @ np.linalg.lstsq(traits, wanted, rcond=None)[0]
    if (np.abs(gaps).max(axis=0) > _RELATIVE_ROUNDING * np.abs(wanted).max(axis=0)).any():
        return "the restricted one's membership has a term that is no combination of the larger one's"
    return ""


def _lacking_over_people(full: Fit, restricted: Fit, places: Array, scale: Array) -> str:
    if reproduction.is_linear(full.problem):
        return ""
    ours, theirs = coordinates.from_rows(full.problem, restricted.problem, places, scale)
    return reproduction.lacking(full, restricted, ours, theirs)


def _lacking_at_scale(full: Fit, restricted: Fit, places: Array, scale: Array) -> str:
    """With the restricted model's utilities multiplied by a number for each slot."""
    return (
        _lacking_in_span(full, restricted, places, scale)
        or _lacking_in_membership(full, restricted, places)
        or _lacking_over_people(full, restricted, places, scale)
    )


def _lacking(full: Fit, restricted: Fit, places: Array) -> str:
    """What the full design cannot reproduce, if anything, with the restricted one's slots taken at these places."""
    scale = shapes.scale_left_to_terms(full, restricted, places)
    if scale is not None and not _lacking_at_scale(full, restricted, places, scale):
        return ""
    reason = _lacking_at_scale(full, restricted, places, np.ones(len(places)))
    if reason or scale is None:
        return reason
    return (
        "the restricted one has a scale that the larger one cannot make, either by its own scale or by giving each "
        "group its own coefficient of every term, constant and offset"
    )


def check_designs(full: Fit, restricted: Fit) -> Array:
    """The matching of their slots under which the full design reproduces the restricted one. Refuses if none does."""
    reason = ""
    otherwise = ""
    for places, guessed in matching.matchings(full.data, restricted.data):
        lacking = _lacking(full, restricted, places)
        if not lacking:
            return places
        if guessed:
            otherwise = "; or their rows are in different orders, and the models are not nested"
        else:
            reason = reason or lacking
    if reason:
        refuse(reason)
    refuse_other_cases(full, restricted, otherwise)
