"""Firth's penalty, half the log-determinant of the information, for every model on the logit kernel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation.covariance import Meat, Scores
from logitchoice.estimation.newton import Objective, Optimum, Search, inverse_root, maximise
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.logit import LogitKernel, LogitResponse
from logitchoice.parallel import thread_map, total
from logitchoice.partitions import Blocks

_WEAK_PULL = 0.05  # in squared standard errors
_STRIDES = (2, 6, 20)
_HOPELESS = 30.0  # a start this far below the maximum in hand
_ROUGH = 2e-3  # in penalised log-likelihood: how well a rival is maximised, to see whether it is higher


class _Leverages(NamedTuple):
    probabilities: Array  # (J, n)
    leverage: Array  # (J, n)
    scores: Array  # (D, J, n): those that each choice would have, along the root


def _leverages(coefs: Array, root: Array, block: Block) -> _Leverages:
    """The diagonal of the hat matrix, and what it is made of. ``root`` is that of the inverse information."""
    response = LogitResponse(block, coefs[None])
    probabilities = response.probabilities[0]
    scores = response.log_derivatives(root.T)[0]
    leverage = np.einsum("djn,djn->jn", scores, scores) * probabilities * block.choice_weights
    return _Leverages(probabilities, leverage, scores)


def _penalty_score(coefs: Array, root: Array, block: Block) -> Array:
    """One block's part of the penalty's gradient."""
    probabilities, leverage, _ = _leverages(coefs, root, block)
    return block.centred(probabilities).total(leverage - probabilities * leverage.sum(axis=0)) / 2


def penalty(information: Array) -> float:
    return float(np.linalg.slogdet(information)[1]) / 2


def penalised(blocks: Blocks, space: ParameterSpace, free_params: Array) -> Evaluation:
    """The penalised value and score. The information is the unpenalised one, so the steps are Fisher's scoring."""
    coefs = space.full(free_params)
    value, score, information = space.restrict(blocks.sum(partial(LogitKernel().evaluate, params=coefs)))
    if not len(score):
        return Evaluation(value, score, information)
    root = space.expand(inverse_root(information))
    if not np.isfinite(root).all():
        return Evaluation(-np.inf, score, information)

    def of_block(block: Block) -> Array:
        # In pieces, since the leverages need a score for every slot and parameter.
        return total(_penalty_score(coefs, root, piece) for piece in block.pieces(len(score) // 4))

    slopes = blocks.sum(of_block)
    return Evaluation(value + penalty(information), score + space.contract(slopes), information)


def objective(blocks: Blocks, space: ParameterSpace) -> Objective:
    """`penalised`, whose value needs the information at any order."""
    return lambda free_params, order=2: penalised(blocks, space, free_params)


def _rival_starts(params: Array, plain: Evaluation) -> list[Array]:
    """Points further out, towards the unpenalised estimate. None where the penalty hardly holds the estimate back."""
    root = inverse_root(plain.information)
    pull = root.T @ plain.score  # in standard errors
    if not pull @ pull > _WEAK_PULL:
        return []
    return [params + stride * way for way in (root @ pull, params) for stride in _STRIDES]


def highest_maximum(
    objective: Objective,
    unpenalised: Objective,
    optimum: Optimum,
    search: Search,
) -> Optimum:
    """The penalty is not concave. A few cases of high leverage can make a maximum short of the highest.

    The result's evaluation is the unpenalised one.
    """
    rough = replace(search, tolerance=_ROUGH)
    plain = unpenalised(optimum.params)
    if not optimum.converged:
        return replace(optimum, evaluation=plain)
    best = optimum
    for start in _rival_starts(optimum.params, plain):
        height = best.evaluation.value
        with np.errstate(all="ignore"):
            if not objective(start).value > height - _HOPELESS:
                continue
            rival = maximise(objective, start, rough)
        if rival.evaluation.value > height + _ROUGH:
            rival = maximise(objective, rival.params, search)
            if rival.converged and rival.evaluation.value > height + _ROUGH:
                best = rival
    if best is not optimum:
        plain = unpenalised(best.params)
    return replace(best, evaluation=plain, iterations=optimum.iterations)


def _pseudo_products(coefs: Array, root: Array, sample: Sample) -> Array | None:
    """``sum s s'`` over the choices that the penalty adds: half its leverage, for every alternative of every case."""

    def of_block(block: Block) -> Array:
        _, leverage, scores = _leverages(coefs, root, block)
        sampling = block.weights
        if sample.repeats is not None:
            sampling = sampling / sample.repeats[block.cases]
        # A sandwich counts a sampling weight twice. A small one does not weaken the penalty, so it counts as one.
        scores *= np.sqrt(leverage / 2 * np.maximum(sampling, 1))
        rooted = scores.reshape(len(scores), -1)
        return rooted @ rooted.T

    pieces = [piece for block in sample.blocks for piece in block.pieces(root.shape[1] // 4)]
    return total(thread_map(of_block, pieces))


def _information_along(coefs: Array, direction: Array, block: Block) -> Array:
    """(P, n): each case's unweighted information, times a direction."""
    response = LogitResponse(block, coefs[None])
    changes = response.probabilities[0] * response.log_derivatives(direction[None])[0, 0]
    if block.trials is not None:
        changes = changes * block.trials
    return block.case_matrix(changes)


def _unevenness(coefs: Array, root: Array, meat_of: Callable[[Scores], Meat]) -> Array:
    """``sum H^2 - I / G``, with ``H`` a cluster's share of the information. It is near 1 / m if m clusters hold all."""
    size = root.shape[1]
    squares = np.zeros((size, size))
    for direction in root.T:  # H^2 is the sum of the products of H's columns.
        column = meat_of(partial(_information_along, coefs, direction))
        squares += column.products
    return squares - np.eye(size) / column.clusters


def unseen_products(blocks: Blocks, coefs: Array, root: Array, seen: Array, meat_of: Callable[[Scores], Meat]) -> Array:
    """What the scores' products, ``seen`` along the root, miss where data are scarce. It vanishes where they are ample.

    A sandwich measures variance by the residuals. Those are all but zero where an outcome never occurs, and cancel
    where few clusters inform a coefficient. The model's own variance stands in for them there, times the design effect
    found elsewhere. ``meat_of`` sums any scores' products over the sandwich's clusters. See docs/firth.md.
    """
    pseudo = total(blocks.pieces.gather(partial(_pseudo_products, coefs, root)))
    # The mean eigenvalue, weighted by itself so that the directions with no residuals do not count.
    design_effect = max(np.vdot(seen, seen) / max(np.trace(seen), 1), 1)
    # Twice, as the jackknife has it: once for the cancelling, and once for the noise in so few residuals.
    return design_effect * (pseudo + 2 * _unevenness(coefs, root, meat_of))
