"""Correcting a fit on a sample that was drawn on the outcome."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation.covariance import matrix_root
from logitchoice.exceptions import DataError, LogitChoiceError, listing, require_known
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.null import chosen_totals

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults


def prior_shares(priors: Any, labels: Sequence[Any]) -> Array:
    """Population shares in the order of the labels. Of two, one is enough."""
    if not hasattr(priors, "items"):
        raise LogitChoiceError(f"Give the priors as a dictionary of shares, with the keys {listing(labels)}.")
    given = dict(priors.items())
    require_known("label in priors", given, labels)
    if not all(isinstance(share, int | float | np.number) and 0 < share < 1 for share in given.values()):
        raise LogitChoiceError("Each prior must be a share strictly between 0 and 1.")
    absent = [label for label in labels if label not in given]
    if absent and (len(labels) > 2 or not given):
        raise LogitChoiceError(f"The priors lack {listing(absent)}.")
    shares = np.array([given.get(label, 1 - sum(given.values())) for label in labels], float)
    if abs(shares.sum() - 1) > 0.005:
        raise LogitChoiceError(f"The priors must add up to one, not {shares.sum():g}.")
    return shares / shares.sum()


def _constant_directions(results: "ChoiceResults") -> Array:
    """(P, A): the change in the parameters that raises each alternative's utility by one."""
    model = results.model
    design = model._design
    constants = [(i, c) for i, c in enumerate(design.coefficients) if c.constant and c.part == "individual"]
    objections = {
        "it is not a plain logit": not model._is_plain_logit,
        "it has been corrected already": results._priors,
        "it has sampling weights, which correct it already": design.roles.weights is not None,
        "its cases are clustered, so they were not sampled on the outcome alone": (
            results.cov_type == "cluster" or design.roles.panel is not None
        ),
        "it lacks a free constant for every alternative but the base": not (constants and model._nests_constants),
    }
    for reason in (reason for reason, holds in objections.items() if holds):
        raise LogitChoiceError(
            f"The prior correction is not valid for this fit: {reason}. Where it does not apply, fit with weights= "
            "equal to the population share over the sample share of each case's choice."
        )
    columns = list({coefficient.index_in_part for _, coefficient in constants})
    height = model._blocks.map(lambda block: block.take(slice(1)).dense().individual[columns].sum())[0]
    directions = np.zeros((len(design.coefficients), len(design.alternatives)))
    for position, coefficient in constants:
        directions[position, coefficient.alternative] = 1 / height
    directions[:, design.base] = -directions.sum(axis=1)
    return directions


def corrected(results: "ChoiceResults", priors: Mapping[Any, float]) -> tuple[Array, Array, dict[str, Any]]:
    """The corrected parameters, their covariance root, and the shares with the weight that each choice then has."""
    directions = _constant_directions(results)
    shares, chosen = prior_shares(priors, results.model._design.alternatives), chosen_totals(results.model._blocks)
    if not chosen.all():
        raise LogitChoiceError("The prior correction needs every alternative to be chosen in the sample.")
    factors, root = shares / (chosen / chosen.sum()), results._root
    # The sample's shares were set by design, so the variance that the fit puts down to them is not there.
    scale = np.linalg.norm(root, axis=1, keepdims=True).clip(1e-300)
    removed = np.linalg.lstsq(root / scale, directions / np.sqrt(chosen) / scale, rcond=None)[0]
    root = root @ matrix_root(np.eye(root.shape[1]) - removed @ removed.T)
    params = results.params.to_numpy() + directions @ np.log(factors)
    return params, root, {"shares": shares.tolist(), "factors": factors.tolist()}


def _case_factors(sample: Sample, factors: Sequence[float]) -> Array:
    """Each case's weight: the population's share over the sample's, of what it chose."""

    def of_block(block: Block) -> Array:
        shares = block.outcome / block.outcome.sum(axis=0)
        return (np.array(factors)[block.slot_alts] * shares).sum(axis=0)

    return sample.by_case(map(of_block, sample.blocks))


def factors_for(results: "ChoiceResults", sample: Sample, frame: pd.DataFrame, has_outcome: bool) -> Array | None:
    """How to reweight each case. Data that lack the outcome are taken to be the population's, and get None."""
    assert results._priors is not None
    model, factors = results.model, results._priors["factors"]
    if has_outcome:
        return _case_factors(sample, factors)
    if not all(name in frame.columns for factor in model._design.outcome for name in factor.columns):
        return None
    # A scenario may have withdrawn what was chosen, so the estimation data are asked first.
    if sample.roles.long and model._has_local_rows:
        known = model._sample.case_index().get_indexer(sample.case_index())
        if (known >= 0).all() and sample.index.isin(model._sample.index).all():
            return _case_factors(model._sample, factors)[known]
    observed = model._new_sample(frame, outcome=True)
    if len(observed.first) != len(sample.first):
        raise DataError(
            "With priors, averages weight each case by what it chose, and some cases have no outcome. Drop them."
        )
    return _case_factors(observed, factors)
