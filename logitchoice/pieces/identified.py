"""Refusing the parameters that the choice situations cannot identify, with their names and a remedy."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import rank
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.search import Likelihood
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import IdentificationError, listing, shown
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.mixing import RandomChoices
from logitchoice.partitions import Blocks
from logitchoice.pieces.chooser import Chooser

_NAMES_SHOWN = 12


def _arbitrary_point(space: ParameterSpace, centre: Array, metric: Array) -> Array:
    """Parameters within a unit of utility of the centre, so that no coincidence among them hides any rank."""
    noise = np.random.default_rng(0).uniform(0.2, 0.7, len(centre))
    return space.full(centre + noise / np.sqrt(len(centre) * np.diag(metric)))


def _remedy(found: rank.Deficiency, space: ParameterSpace) -> str:
    redundant = (space.parameters[position] for position in found.redundant)
    return "fixed={" + ", ".join(f"{shown(each.name)}: {each.null:g}" for each in redundant) + "}"


def _error(found: rank.Deficiency, space: ParameterSpace, explanation: str) -> IdentificationError:
    """``explanation`` is for when the scale is not at fault."""
    if np.isin(found.redundant, space.positions(Role.SCALE)).any():
        explanation = (
            "A scale shows only in how strongly cases respond to the same coefficients, and here coefficients of their "
            f"own can stand in for it. Drop those from the formula, or do without that scale: {_remedy(found, space)}."
        )
    if space.has_ties or space.fixed:
        explanation += " The fixed values and constraints may also be the cause."
    names = dict.fromkeys(space.names[position] for position in found.involved)  # A common one has several copies.
    involved = listing(names, _NAMES_SHOWN)
    together = " together" if len(names) > 1 else ""
    return IdentificationError(
        f"The model is not identified: {involved} can change{together} without changing the probability of any "
        f"choices. {explanation}"
    )


def require_others(
    chooser: Chooser, likelihood: Likelihood, space: ParameterSpace, start: Array, metric: Array
) -> None:
    """Raises `IdentificationError` unless a rule's and a utility's own parameters are identified.

    ``start`` and ``metric`` are of the free parameters.
    """
    scores = partial(rank.case_scores, likelihood.kernel, _arbitrary_point(space, start, metric))
    if found := rank.deficiency(likelihood.blocks, scores, space, metric):
        raise _error(found, space, chooser.rule.why_unidentified(_remedy(found, space)))


def require_spreads(choices: RandomChoices, panels: Blocks, space: ParameterSpace, start: Array, metric: Array) -> None:
    """The same for means and spreads."""
    mixing = choices.mixing
    params = _arbitrary_point(space, start, metric)
    for dimension, distribution in enumerate(mixing.distributions):
        if distribution.kinked:
            # The test looks at the person in the middle, who must be one of those who care about the attribute.
            position = mixing.random[dimension]
            params[position] = max(params[position], 0) + abs(params[mixing.diagonal(dimension)])
    scores = partial(rank.mixed_scores, replace(choices, mixing=mixing.uncensored), params)
    correlations = np.zeros(len(space), bool)
    correlations[mixing.of_spreads] = [row != column for row, column in mixing.spreads]
    found = rank.deficiency(panels, scores, space, metric, dispensable=correlations)
    if not found:
        return
    if np.isin(found.involved, space.positions(Role.SHIFT)).any():
        explanation = (
            "A trait in means is collinear with its others, or with an interaction that is already in the formula. "
            "Keep one of them"
        )
    elif min(found.involved) < mixing.size:
        explanation = (
            "There are too few distinct choice situations to tell a spread from a mean. Use repeated choices with "
            "panel=, add an attribute that varies over cases, or do without the spread"
        )
    else:
        explanation = (
            "Choices reveal only the covariance of differences in utility, and it has fewer parts than there are "
            "spreads. Use fewer random terms, or hold the surplus at zero"
        )
    raise _error(found, space, f"{explanation}: {_remedy(found, space)}.")


def require_classes(kernel: LatentKernel, panels: Blocks, space: ParameterSpace, start: Array, metric: Array) -> None:
    """The same for latent classes, which must differ at the start."""
    scores = partial(rank.latent_scores, kernel, _arbitrary_point(space, start, metric))
    if found := rank.deficiency(panels, scores, space, metric):
        raise _error(
            found,
            space,
            "There are too few distinct choice situations, or choices per person, to tell this many classes apart. Use "
            "fewer classes, repeated choices with panel=, or an attribute that varies over cases.",
        )
