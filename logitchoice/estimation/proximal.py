"""Proximal Newton steps: the logit's likelihood is replaced by a quadratic, and the elastic net is kept as it is.

The penalty is on the user's coefficients, so the steps are in those. Where the columns in play are nearly dependent,
the kernel runs on their residuals, and its information reaches the user's coefficients as a root, to keep its digits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.active_set import lasso
from logitchoice.estimation.identification import COARSE_STRIDE, ROUNDING, rotate
from logitchoice.estimation.newton import cholesky
from logitchoice.estimation.search import Likelihood
from logitchoice.estimation.solution import Convergence
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.logit import LogitKernel

_ARMIJO = 0.1  # the share of the promised rise that a step must deliver
_UNSEEN_RISE = 1e-10  # as a share of the objective
_MOST_HALVINGS = 200
_SETTLED = 1e-6  # the change in any utility, as a share of its size or of one
_STALLED = 1e-26  # a decrement per choice at which rounding has the last word

# Each of these is a share of a column's information that the other columns leave unexplained.
_WORTH_ROTATING = 1e-7
_SINGULAR = 1e-13
_FLAT = 1e-24  # what stands in for none, so that every step has a solution

# An information is used again for as long as each step leaves less than this share of the decrement.
_ROUGH_PROGRESS = 0.15
_STALE_PROGRESS = 0.02


class Penalty(NamedTuple):
    """``lasso' |b| + ridge' b^2 / 2``, which is taken from the summed log-likelihood."""

    lasso: Array
    ridge: Array

    def rise(self, start: Array, end: Array) -> float:
        """From one point to another, coefficient by coefficient so that a short step keeps its digits."""
        return float(self.lasso @ (np.abs(end) - np.abs(start)) + self.ridge @ ((end - start) * (end + start)) / 2)


class Limits(NamedTuple):
    """When to stop, and whom to tell of each step."""

    tolerance: float  # of the decrement per choice
    maxiter: int
    callback: Callable[[Array], object] | None = None


def _least_squares(information: Array, score: Array) -> tuple[Array, Array]:
    """``A`` and ``y`` with ``A'A`` the information and ``A'y`` the score. ``A`` is of full rank, if only just."""
    variation = np.diag(information)
    units = np.sqrt(np.where(variation > 0, variation, 1))
    factor, pivots, rank, _ = lapack.dpstrf(information / np.outer(units, units), _SINGULAR, lower=True)
    order = pivots - 1
    factor = np.tril(factor)
    factor[:, rank:] = 0
    scaled = (score / units)[order]
    explained = solve_triangular(factor[:rank, :rank], scaled[:rank], lower=True, check_finite=False)

    # Along a combination of columns that vanishes, the score is rounding, and the penalty alone must decide. Where it
    # is more than rounding, probabilities have underflowed, and the step is merely long.
    rest = scaled[rank:] - factor[rank:, :rank] @ explained
    is_real = np.abs(rest) > 1e-9 * (1 + np.linalg.norm(explained))
    diagonal = np.sqrt(np.where(is_real, _SINGULAR, _FLAT))
    factor[rank:, rank:] = np.diag(diagonal)
    return factor[np.argsort(order)].T * units, np.concatenate([explained, is_real * rest / diagonal])


def _value_and_score(params: Array, block: Block) -> tuple[float, Array]:
    kernel = LogitKernel()
    return kernel.loglikes(block, params) @ block.weights, kernel.evaluate(block, params, order=1).score


def _utility_gaps(params: Array, step: Array, block: Block) -> tuple[float, float]:
    """The widest gap within a case; and the most that a step changes one, as a share of it or of one."""
    gaps, changes = np.ptp(block.predictor(np.array([params, step])), axis=1)
    return gaps.max(), (changes / (1 + gaps)).max()


@dataclass(frozen=True)
class Surface:
    """The logit's likelihood. It takes the user's coefficients, and gives derivatives in those of its own columns."""

    likelihood: Likelihood
    rotated: Array  # flags of the coefficients whose columns may have been replaced
    to_kernel: Array  # (R, R), among those

    @classmethod
    def of(cls, data: Dataset, rotated: Array) -> "Surface":
        """With the flagged coefficients' columns replaced by residuals, where they are nearly dependent."""
        if not rotated.any():
            return cls(Likelihood(LogitKernel(), data.blocks), rotated, np.empty((0, 0)))
        design = data.design
        sizes = np.array([data.column_sizes[each.part][each.index_in_part] for each in design.coefficients])
        noise = np.maximum(design.rounding_errors, ROUNDING) * sizes
        blocks, to_user = rotate(data.blocks, design.structure, noise, rotated, design.sparsity.split)
        return cls(Likelihood(LogitKernel(), blocks), rotated, np.linalg.inv(to_user[np.ix_(rotated, rotated)]))

    def _kernel_params(self, params: Array) -> Array:
        converted = params.copy()
        converted[self.rotated] = self.to_kernel @ params[self.rotated]
        return converted

    def in_user_terms(self, slopes: Array, among: Array | slice = slice(None)) -> Array:
        """The chain rule, for (..., K) derivatives in some coefficients, of which the rotated are a part."""
        converted = slopes.copy()
        converted[..., self.rotated[among]] = slopes[..., self.rotated[among]] @ self.to_kernel
        return converted

    def exact(self, params: Array) -> Evaluation:
        return self.likelihood.evaluate(self._kernel_params(params))

    def assuming(self, information: Array, params: Array) -> Evaluation:
        """The value and the score, at a fraction of the cost."""
        value, score = self.likelihood.blocks.sum(partial(_value_and_score, self._kernel_params(params)))
        return Evaluation(value, score, information)

    def utility_gaps(self, params: Array, step: Array) -> Array:
        """`_utility_gaps`, over all cases."""
        of_block = partial(_utility_gaps, self._kernel_params(params), self._kernel_params(step))
        return np.max(self.likelihood.blocks.map(of_block), axis=0)

    def quadratic(self, evaluation: Evaluation, params: Array, ridge: Array, among: Array) -> tuple[Array, Array]:
        """``A`` and ``y`` such that a step ``d`` in the flagged coefficients costs ``|y - A d|^2 / 2``, with ridge."""
        wider = among | self.rotated
        matrix, target = _least_squares(evaluation.information[np.ix_(wider, wider)], evaluation.score[wider])
        matrix = self.in_user_terms(matrix, wider)[:, among[wider]]
        roots = np.sqrt(ridge[among])
        has_ridge = roots > 0
        matrix = np.vstack([matrix, np.diag(roots)[has_ridge]])
        return matrix, np.concatenate([target, -(roots * params[among])[has_ridge]])


class Arrival(NamedTuple):
    """Where a search ended. The evaluation is exact."""

    params: Array
    surface: Surface
    evaluation: Evaluation
    convergence: Convergence
    widest_gap: float  # in utility, within a case


class Climb:
    """One search for the maximum of the penalised likelihood, over the ``free`` coefficients.

    Hessians are most of the cost, so there are three kinds of information. On a large data set the search starts with
    the *rough* one of a part of it. An *exact* one is then kept, *stale*, while it serves, and only an exact one can
    end the search.
    """

    def __init__(self, data: Dataset, penalty: Penalty, free: Array, rotatable: Callable[[Array], Array]) -> None:
        self.data, self.penalty, self.free, self.rotatable = data, penalty, free, rotatable
        self.surface = Surface.of(data, np.zeros(len(free), bool))
        self.part = data.blocks.thinned(COARSE_STRIDE)
        self.is_large = self.part.stride > 1

    def _rough(self, params: Array) -> Array:
        """The information, from a part of the data."""
        n_choices = self.part.sum(lambda block: block.choice_weights.sum())
        return Likelihood(LogitKernel(), self.part).evaluate(params).information * (self.data.n_choices / n_choices)

    def _in_play(self, params: Array, current: Evaluation) -> Array:
        """Flags of the coefficients that are not zero, or that the penalty does not hold there."""
        is_pulled = np.abs(self.surface.in_user_terms(current.score)) >= self.penalty.lasso
        return self.free & (is_pulled | (params != 0))

    def _conditioned(self, params: Array, current: Evaluation) -> Evaluation:
        """An exact evaluation, made again on other columns if those in play are nearly dependent."""
        used = self._in_play(params, current)
        if used.sum() > self.data.census.n_rows:  # So many are bound to be, and most of them will stay at zero.
            used &= params != 0
        information = current.information[np.ix_(used, used)] + np.diag(self.penalty.ridge[used])
        factor = cholesky(information)
        if factor is not None and (np.diag(factor) ** 2 > _WORTH_ROTATING * np.diag(information)).all():
            return current
        rotated = self.surface.rotated | self.rotatable(used)
        if np.array_equal(rotated, self.surface.rotated):
            return current
        self.surface = Surface.of(self.data, rotated)
        return self.surface.exact(params)

    def _proposal(self, params: Array, current: Evaluation) -> tuple[Array, float]:
        """The maximum of the quadratic less the penalty, and the decrement: the squared step, in standard errors."""
        used = self._in_play(params, current)
        proposal = params.copy()
        if not used.any():
            return proposal, 0.0
        matrix, target = self.surface.quadratic(current, params, self.penalty.ridge, used)
        proposal[used] = lasso(matrix, target, params[used], self.penalty.lasso[used])
        return proposal, float(np.sum((matrix @ (proposal - params)[used]) ** 2))

    def _is_sufficient(self, params: Array, current: Evaluation, end: Array, trial: Evaluation, slope: float) -> bool:
        """Armijo's rule, with an allowance for rounding."""
        rise = trial.value - current.value - self.penalty.rise(params, end)
        return rise >= _ARMIJO * slope - _UNSEEN_RISE * (1 + abs(current.value))

    def _backtrack(
        self, params: Array, current: Evaluation, proposal: Array, decrement: float
    ) -> tuple[Array, Evaluation] | None:
        """The longest sufficient part of a step that was not sufficient as a whole."""
        for length in 0.5 ** np.arange(1, _MOST_HALVINGS):
            end = params + length * (proposal - params)
            trial = self.surface.assuming(current.information, end)
            if self._is_sufficient(params, current, end, trial, length * decrement):
                return end, self.surface.exact(end)
        return None

    def _better(self, origin: Array, start: Array) -> Array:
        """There is one maximum, so a start that is worse than the origin can only cost steps."""
        likelihood = self.surface.likelihood
        rise = likelihood.value(start) - likelihood.value(origin) - self.penalty.rise(origin, start)
        return start if rise > 0 else origin

    def _next_kind(self, kind: str, decrement: float, progress: float, tolerance: float) -> str:
        """Which information to have at the end of a step. ``progress`` is its decrement over the last one."""
        if not self.is_large or decrement * min(progress, _STALE_PROGRESS) < tolerance:
            return "exact"
        if kind == "rough":
            return "rough" if progress < _ROUGH_PROGRESS else "exact"
        return "stale" if progress < _STALE_PROGRESS else "exact"

    def run(self, origin: Array, start: Array | None, limits: Limits) -> Arrival:
        """``origin`` is zero but for the fixed values."""
        tolerance = limits.tolerance * self.data.n_choices
        settled = max(_SETTLED, np.sqrt(limits.tolerance))
        params = origin if start is None else self._better(origin, start)
        kind = "rough" if self.is_large else "exact"
        current = self.surface.assuming(self._rough(params), params) if self.is_large else self.surface.exact(params)
        iteration, last_decrement = 0, np.inf
        while True:
            # 1. Find the step.
            if kind == "exact":
                current = self._conditioned(params, current)
            proposal, decrement = self._proposal(params, current)

            # 2. Stop at the maximum. Estimates on their way to infinity have a tiny decrement too, but long steps.
            is_last = iteration == limits.maxiter
            if kind != "exact" and (is_last or decrement <= tolerance):
                kind, current = "exact", self.surface.exact(params)
                continue
            if decrement <= tolerance:
                widest_gap, change = self.surface.utility_gaps(params, proposal - params)
                if change <= settled:
                    rise = self.surface.in_user_terms(current.score) @ (proposal - params)
                    final = current._replace(value=current.value + rise)
                    return Arrival(proposal, self.surface, final, Convergence(True, iteration, decrement), widest_gap)
            if is_last or not decrement > _STALLED * self.data.n_choices:
                break

            # 3. Take it, or a part of it. An information that is not exact gets no second try.
            next_kind = self._next_kind(kind, decrement, decrement / last_decrement, tolerance)
            if next_kind == "exact":
                trial = self.surface.exact(proposal)
            else:
                information = self._rough(proposal) if next_kind == "rough" else current.information
                trial = self.surface.assuming(information, proposal)
            if self._is_sufficient(params, current, proposal, trial, decrement):
                kind, params, current = next_kind, proposal, trial
            elif kind != "exact":
                kind, current = "exact", self.surface.exact(params)
                continue
            elif shorter := self._backtrack(params, current, proposal, decrement):
                params, current = shorter
            else:
                break
            iteration, last_decrement = iteration + 1, decrement
            if limits.callback:
                limits.callback(params.copy())

        message = "No step raised the penalised likelihood any further, short of its maximum. Raise alpha."
        if is_last:
            message = f"The search stopped at maxiter={limits.maxiter}. Raise it."
        return Arrival(params, self.surface, current, Convergence(False, iteration, decrement, message), np.inf)
