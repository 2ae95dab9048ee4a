"""Maximum simulated likelihood: start coarse, then grow the draws until the simulation error is negligible."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.layout import Layout
from logitchoice.estimation.newton import Optimum, Search, inverse_root, maximise
from logitchoice.estimation.search import Likelihood, checked, climb
from logitchoice.likelihoods.draws import Draws
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.mixed import MixedKernel, Noise
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.parallel import announce
from logitchoice.partitions import Blocks

TARGET = 0.05  # simulation error, in standard errors
MOST_AUTO_DRAWS = 16_384

_COARSE_DRAWS = 32
_FIRST_AUTO_DRAWS = (128, 512)
_CHEAP_EVALUATIONS = 500_000  # choices times draws
_PILOT_FROM = 1024
_STEADY_ERRORS = 0.04  # simulation error of a standard error, as a share of it
_ADAPTIVE_TOLERANCE = 5e-4
_PLAIN_TOLERANCE = 1e-8
_ZERO_SPREAD = 0.15  # in standard errors
_TRUSTED_MOVE = 0.3  # in utility, from where the nodes were placed


@dataclass(frozen=True)
class Integration:
    """How to integrate: everything but the number of draws."""

    mixing: Mixing
    panels: Blocks  # of `Placed`
    kind: str
    seed: int

    def kernel(self, count: int) -> MixedKernel:
        return MixedKernel(self.mixing, Draws(self.kind, count, self.mixing.dimensions, self.seed))

    def likelihood(self, params: Array, count: int, previous: Likelihood | None = None) -> Likelihood:
        """The likelihood, with adaptive nodes placed for these parameters."""
        kernel = self.kernel(count)
        if self.kind != "adaptive":
            return Likelihood(kernel, self.panels)
        place = partial(kernel.recentred, params=params, pilot=count // 8 if count >= _PILOT_FROM else 0)
        return Likelihood(kernel, (previous.blocks if previous else self.panels).transform(place))


@dataclass(frozen=True)
class Simulated:
    """An optimum, the draws that it took, and its noise. Errors are in the user's units."""

    optimum: Optimum
    count: int
    errors: Array
    worst: float  # in standard errors
    value_error: float  # of the log-likelihood
    at_zero: Array  # the spreads that were estimated as zero


def measure(likelihood: Likelihood, params: Array, order: int) -> tuple[Evaluation, Noise]:
    assert isinstance(likelihood.kernel, MixedKernel)
    return likelihood.blocks.sum(partial(likelihood.kernel.measure, params=params, order=order))


def more_draws(count: int, excess: float) -> int:
    """Draws to cut an error by this factor. It falls a little faster than their square root."""
    return min(count * 2 ** int(np.clip(np.ceil(np.log2(excess) / 0.65), 1, 3)), MOST_AUTO_DRAWS)


def precise_enough(integration: Integration, params: Array, count: int, error: float) -> Likelihood:
    """The likelihood on at least ``count`` draws, and on enough for this much error in its value here."""
    while True:
        likelihood = integration.likelihood(params, count)
        if count >= MOST_AUTO_DRAWS or not measure(likelihood, params, 0)[1].of_value > error:
            return likelihood
        count = min(4 * count, MOST_AUTO_DRAWS)


def flippable(mixing: Mixing, layout: Layout) -> list[int]:
    """The dimensions whose sign is arbitrary: none of their spreads is held away from zero."""
    return [q for q in range(mixing.dimensions) if not layout.held[mixing.column(q)].any()]


def _positive(mixing: Mixing, layout: Layout, free_params: Array) -> Array:
    params = layout.full(free_params)
    for dimension in flippable(mixing, layout):
        params[mixing.column(dimension)] *= -1 if params[mixing.diagonal(dimension)] < 0 else 1
    return params[layout.free]


def _difficulty(mixing: Mixing) -> int:
    """How many times the usual draws to begin with. In many dimensions, a few draws would only fit their own noise."""
    return 2 ** min(mixing.dimensions // 8, 2)


class Rough(NamedTuple):
    params: Array
    likelihood: Likelihood | None  # the last one, whose nodes are nearly in place


def rough_optimum(integration: Integration, layout: Layout, start: Array, search: Search) -> Rough:
    """A few adaptive draws, placed afresh at every step. Their noise ends the search near the optimum."""
    adaptive, latest = replace(integration, kind="adaptive"), None

    def evaluate(params: Array) -> Evaluation:
        nonlocal latest
        latest = adaptive.likelihood(params, _COARSE_DRAWS * _difficulty(integration.mixing), latest)
        return latest.evaluate(params)

    rough = replace(search, tolerance=4.0, most_halvings=3, maxiter=min(search.maxiter, 40))
    params = maximise(layout.objective(evaluate), start, rough).params
    return Rough(params, latest)


@dataclass
class _Refiner:
    """Newton searches on fixed nodes, which remember the noise of their last pass."""

    integration: Integration
    layout: Layout
    search: Search
    method: str
    likelihood: Likelihood | None = None
    noise: Noise | None = None

    def _evaluate(self, params: Array) -> Evaluation:
        assert self.likelihood is not None
        evaluation, self.noise = measure(self.likelihood, params, 2)
        return evaluation

    def run(self, start: Array, count: int, tolerance: float, previous: Optimum | None, last: bool) -> Optimum:
        layout, mixing = self.layout, self.integration.mixing
        search = replace(self.search, tolerance=tolerance, most_halvings=8, maxiter=min(self.search.maxiter, 60))
        announce(f"Fitting on {count:,} draws")
        for attempt in range(6):
            anchor = _positive(mixing, layout, start)
            self.likelihood = self.integration.likelihood(layout.full(anchor), count, self.likelihood)
            start = anchor
            if previous and not attempt and (anchor == previous.params).all():
                # The last Hessian is good enough for a first step, and a score costs a third as much.
                root = inverse_root(previous.evaluation.information)
                step = root @ (root.T @ measure(self.likelihood, layout.full(anchor), 1)[0].score[layout.free])
                start = anchor + step if search.length(step) < _TRUSTED_MOVE else anchor
            optimum = climb(layout.objective(self._evaluate), start, search, self.method)
            start = optimum.params
            strayed = self.integration.kind == "adaptive" and search.length(start - anchor) > _TRUSTED_MOVE
            negative = (start != _positive(mixing, layout, start)).any() and not attempt
            negative = negative and not len(self.near_zero(optimum))
            if not last and optimum.converged and self.errors(optimum)[1] > 2 * TARGET:
                return optimum  # More draws will follow, so placing these again would be wasted.
            if optimum.iterations == search.maxiter or search.is_diverging(start) or not (strayed or negative):
                return checked(optimum, search)
        return replace(optimum, converged=False)

    def standard_errors(self, information: Array) -> Array:
        return np.linalg.norm(self.layout.directions(inverse_root(information)), axis=1)

    def near_zero(self, optimum: Optimum) -> Array:
        """The columns of spreads that only simulation noise keeps from zero, or on the wrong side of it."""
        mixing, params = self.integration.mixing, self.layout.full(optimum.params)
        errors = self.standard_errors(optimum.evaluation.information)
        columns = (mixing.column(dimension) for dimension in flippable(mixing, self.layout))
        found = [column for column in columns if (np.abs(params[column]) <= _ZERO_SPREAD * errors[column]).all()]
        return np.array([position for column in found for position in column if self.layout.free[position]], int)

    def errors(self, optimum: Optimum) -> tuple[Array, float, float]:
        """Each parameter's simulation error, the worst in standard errors, and the worst error of a standard error."""
        assert self.noise is not None
        layout, information = self.layout, optimum.evaluation.information
        root = inverse_root(information)
        response, errors = layout.directions(root @ root.T), self.standard_errors(information)[layout.free]
        bias = response @ self.noise.bias[1:][layout.free]
        variance = np.einsum("pi,ij,pj->p", response, layout.block(self.noise.variance[1:, 1:]), response)
        noise = np.sqrt(variance + bias**2)
        wobble = np.einsum("pi,ij,pj->p", response, layout.block(self.noise.information), response)[layout.free]
        return noise, np.max(noise[layout.free] / errors, initial=0), np.max(np.abs(wobble) / errors**2 / 2, initial=0)


def refine(
    integration: Integration, layout: Layout, rough: Rough, search: Search, draws: int | None, method: str
) -> Simulated:
    """Finish a rough optimum on ``draws`` per unit, or on as many as the target needs."""
    refiner = _Refiner(integration, layout, search, method, rough.likelihood)
    kinked = any(distribution.kinked for distribution in integration.mixing.distributions)
    tolerance = _ADAPTIVE_TOLERANCE if integration.kind == "adaptive" or kinked else _PLAIN_TOLERANCE
    # On little data, more draws than the target needs cost next to nothing.
    first = int(np.clip(2 ** np.floor(np.log2(_CHEAP_EVALUATIONS / search.mass)), *_FIRST_AUTO_DRAWS))
    first *= _difficulty(integration.mixing)
    first *= 1 if integration.mixing.is_normal else 4  # Their noise comes from a few people, and is easily missed.
    count, failures, optimum = min(draws or first, first), 0, None
    while True:
        last = count == (draws or MOST_AUTO_DRAWS)
        previous = optimum if optimum and optimum.converged else None
        optimum = refiner.run((previous or rough).params, count, tolerance, previous, last)
        errors, worst, wobble = refiner.errors(optimum)
        failures += (not optimum.converged) + 2 * search.is_diverging(optimum.params)
        excess = max(worst / TARGET, min(wobble / _STEADY_ERRORS, 1.5)) if optimum.converged else 2.0
        if last or (not draws and (excess < 1 or failures > 2)):
            break
        count = draws or more_draws(count, excess)
    params = layout.full(_positive(integration.mixing, layout, optimum.params))
    at_zero = refiner.near_zero(optimum) if optimum.converged else np.zeros(0, int)
    signs = np.where(params[layout.free] == optimum.params, 1.0, -1.0)
    params[at_zero] = 0
    assert refiner.noise is not None
    evaluation = optimum.evaluation._replace(information=optimum.evaluation.information * np.outer(signs, signs))
    return Simulated(
        replace(optimum, params=params[layout.free], evaluation=evaluation),
        count,
        errors,
        worst,
        refiner.noise.of_value,
        at_zero,
    )
