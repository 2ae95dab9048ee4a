"""Refusing spreads, dissimilarities and classes that the choice situations cannot identify, with names and a remedy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import rank
from logitchoice.estimation.layout import Layout
from logitchoice.exceptions import IdentificationError, listing, shown
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.nested import NestedKernel
from logitchoice.partitions import Blocks

_NAMES_SHOWN = 12


def _arbitrary_point(layout: Layout, centre: Array, metric: Array) -> Array:
    """Parameters within a unit of utility of the centre, so that no coincidence among them hides any rank."""
    noise = np.random.default_rng(0).uniform(0.2, 0.7, len(centre))
    return layout.full(centre + noise / np.sqrt(len(centre) * np.diag(metric)))


def _error(found: rank.Deficiency, names: Sequence[str], explanation: str) -> IdentificationError:
    involved = listing((names[position] for position in found.involved), _NAMES_SHOWN)
    together = " together" if len(found.involved) > 1 else ""
    return IdentificationError(
        f"The model is not identified: {involved} can change{together} without changing the probability of any "
        f"choices. {explanation}"
    )


def _holding(positions: Sequence[int], names: Sequence[str], value: int) -> str:
    return "fixed={" + ", ".join(f"{shown(names[position])}: {value}" for position in positions) + "}"


def require_spreads(
    mixing: Mixing, panels: Blocks, layout: Layout, start: Array, metric: Array, names: Sequence[str]
) -> None:
    """Raises `IdentificationError` unless means and spreads are identified. ``metric`` is of the free parameters."""
    params = _arbitrary_point(layout, start, metric)
    for dimension, distribution in enumerate(mixing.distributions):
        if distribution.kinked:
            # The test looks at the person in the middle, who must be one of those who care about the attribute.
            position = mixing.random[dimension]
            params[position] = max(params[position], 0) + params[mixing.diagonal(dimension)]
    uncensored = tuple("normal" if family == "censored_normal" else family for family in mixing.families)
    scores = partial(rank.mixed_scores, RandomChoices(replace(mixing, families=uncensored), LogitKernel()), params)
    correlations = np.array([False] * mixing.size + [row != column for row, column in mixing.spreads])
    if not (found := rank.deficiency(panels, scores, layout.free, metric, correlations)):
        return
    remedy = _holding(found.redundant, names, 0)
    if min(found.involved) < mixing.size:
        raise _error(
            found,
            names,
            "There are too few distinct choice situations to tell a spread from a mean. Use repeated choices with "
            f"panel=, add an attribute that varies over cases, or do without the spread: {remedy}.",
        )
    raise _error(
        found,
        names,
        "Choices reveal only the covariance of differences in utility, and it has fewer parts than there are spreads. "
        f"Use fewer random terms, or hold the surplus at zero: {remedy}.",
    )


def require_lambdas(
    kernel: NestedKernel, blocks: Blocks, layout: Layout, start: Array, metric: Array, names: Sequence[str]
) -> None:
    """The same for a nested logit."""
    scores = partial(rank.nested_scores, kernel, _arbitrary_point(layout, start, metric))
    if found := rank.deficiency(blocks, scores, layout.free, metric):
        raise _error(
            found,
            names,
            "A lambda shows only in how choices within and between nests respond to differences over cases, and there "
            "are too few distinct choice situations. Add an attribute that varies over cases, or do without the nest: "
            f"{_holding(found.redundant, names, 1)}.",
        )


def require_classes(
    kernel: LatentKernel, panels: Blocks, layout: Layout, start: Array, metric: Array, names: Sequence[str]
) -> None:
    """The same for latent classes, which must differ at the start."""
    scores = partial(rank.latent_scores, kernel, _arbitrary_point(layout, start, metric))
    if found := rank.deficiency(panels, scores, layout.free, metric):
        raise _error(
            found,
            names,
            "There are too few distinct choice situations, or choices per person, to tell this many classes apart. Use "
            "fewer classes, repeated choices with panel=, or an attribute that varies over cases.",
        )
