"""The changes in a fit's parameters that raise one alternative's utility, and nothing else."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from logitchoice._typing import Array, Label
from logitchoice.data.dataset import Dataset
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.sparse import expandable
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.utility_slopes import label_terms

_ROUNDING = 1e-8


def _own_dummies(data: Dataset) -> dict[int, int]:
    """Each generic column that is one for a single alternative and zero for the rest, with that alternative."""

    def totals(block: Block) -> Array:
        columns = block.dense().generic
        return np.array([block.alternative_totals(1.0 * (each != value)) for value in (0, 1) for each in columns])

    design = data.design
    if design.has_constants or data.samples is None or not (data.is_labelled and design.structure.n_generic):
        return {}
    not_zero, not_one = np.split(data.blocks.sum(lambda block: sum(map(totals, expandable([block])))), 2)
    owners = not_zero.argmax(axis=1).tolist()
    return {k: alt for k, alt in enumerate(owners) if np.count_nonzero(not_zero[k]) == 1 and not not_one[k, alt]}


def _constants(data: Dataset, labels: Sequence[Label]) -> tuple[Array, Array]:
    """Each constant as (K, C) changes in the coefficients, and as (A, C) changes in these alternatives' utilities."""
    design = data.design
    effects = label_terms(design, labels)
    for position, alt in _own_dummies(data).items():
        effects[:, position] = np.arange(len(labels)) == alt
    is_generic_constant = effects.any(axis=0)
    # Several columns may add up to the constant, as a factor's full set of dummies does. They move together.
    of_traits = np.zeros((len(design.coefficients), len(labels)))
    for position, each in enumerate(design.coefficients):
        if each.constant and each.part == "individual":
            of_traits[position, each.alternative] = 1
    owners = np.flatnonzero(of_traits.any(axis=0))
    changes = np.hstack([np.eye(len(design.coefficients))[:, is_generic_constant], of_traits[:, owners]])
    return changes, np.hstack([effects[:, is_generic_constant], np.arange(len(labels))[:, None] == owners])


def has_any_constant(fit: Fit, labels: Sequence[Label]) -> bool:
    return bool(_constants(fit.data, labels)[0].size)


def raising_directions(fit: Fit, labels: Sequence[Label]) -> Array:
    """(P, A): for each alternative, a change that raises it against all the others. Zero where the model allows none.

    ``labels`` are the model's alternatives, and then any new ones. Every latent class moves alike, as does every
    person whose constant is random.
    """
    changes, effects = _constants(fit.data, labels)
    if not changes.size:
        return np.zeros((len(fit.params), len(labels)))
    in_params = np.zeros((len(fit.params), changes.shape[1]))
    for places in fit.problem.heterogeneity.places:
        in_params[places] = changes
    is_held = ~fit.space.estimated | fit.trimmed
    # The first row is zero throughout, since older SciPy takes no empty matrix.
    limits = np.vstack([0 * in_params[:1], in_params[is_held], fit.space.tie_equations.matrix @ in_params])
    allowed = null_space(limits, _ROUNDING)

    # Only differences in utility count, so both sides are centred.
    reach = (effects - effects.mean(axis=0)) @ allowed
    wanted = np.eye(len(labels)) - 1 / len(labels)
    amounts = np.linalg.lstsq(reach, wanted, rcond=_ROUNDING)[0]
    is_reached = np.abs(reach @ amounts - wanted).max(axis=0) < _ROUNDING
    directions = in_params @ allowed @ amounts * is_reached
    return np.where(np.abs(directions) < _ROUNDING, 0.0, directions)
