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
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.partitions import Blocks
from logitchoice.progress import announce

TARGET = 0.05  # simulation error, in standard errors
MOST_AUTO_DRAWS = 16_384

_COARSE_DRAWS = 32
_FIRST_AUTO_DRAWS = (128, 512)
_CHEAP_EVALUATIONS = 500_000  # choices times draws
_PILOT_FROM = 1024
_CHEAP_VALUE = 6_000_000  # choices times draws, in a pass for the log-likelihood alone
_DEAR_VALUE = 50_000_000
_VALUE_TARGETS = (0.1, 0.25)  # its error, while more draws are cheap and after that
_STEADY_ERRORS = 0.04  # simulation error of a standard error, as a share of it
_NOISE_FOR_CURVATURE = 0.5  # the same, beyond which the draws and not the data make the maximum
_ADAPTIVE_TOLERANCE = 5e-4
_PLAIN_TOLERANCE = 1e-8
_ZERO_SPREAD = 0.15  # in standard errors
_ZERO_SPREAD_NOISE = 3.0  # in simulation errors
_NEGLIGIBLE_LOSS = 0.01  # in log-likelihood
_TRUSTED_MOVE = 0.3  # in utility, from where the nodes were placed


@dataclass(frozen=True)
class Integration:
    """How to integrate: everything but the number of draws."""

    choices: RandomChoices
    panels: Blocks  # of `Placed`
    kind: str
    seed: int

    @property
    def mixing(self) -> Mixing:
        return self.choices.mixing

    def kernel(self, count: int) -> MixedKernel:
        return MixedKernel(self.choices, Draws(self.kind, count, self.mixing.dimensions, self.seed))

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
    at_zero: list[int]  # the spreads that were estimated as zero
    noise_for_curvature: bool  # whether that is why it has not converged


def measure(likelihood: Likelihood, params: Array, order: int) -> tuple[Evaluation, Noise]:
    assert isinstance(likelihood.kernel, MixedKernel)
    return likelihood.blocks.sum(partial(likelihood.kernel.measure, params=params, order=order))


def more_draws(count: int, excess: float) -> int:
    """Draws to cut an error by this factor. It falls a little faster than their square root."""
    return min(count * 2 ** int(np.clip(np.ceil(np.log2(excess) / 0.65), 1, 3)), MOST_AUTO_DRAWS)


def _first_draws(mixing: Mixing, affordable: float) -> int:
    """How many draws to begin with. On little data, more than the target needs cost next to nothing."""
    count = int(np.clip(2 ** np.floor(np.log2(affordable)), *_FIRST_AUTO_DRAWS)) * _difficulty(mixing)
    # The noise of other tastes comes from a few people, and is easily missed.
    return count if mixing.is_normal and mixing.is_linear else 4 * count


class Value(NamedTuple):
    """A simulated log-likelihood, and how it was found."""

    likelihood: Likelihood
    draws: int
    value: float
    error: float


def value_on(integration: Integration, params: Array, anchor: Array, count: int) -> Value:
    """The log-likelihood on ``count`` draws, with any adaptive nodes placed at the anchor."""
    likelihood = integration.likelihood(anchor, count)
    evaluation, noise = measure(likelihood, params, 0)
    return Value(likelihood, count, evaluation.value, noise.of_value)


def precise_value(integration: Integration, params: Array, anchor: Array, choices: float) -> Value:
    """The same on enough draws. Their number follows from the model and the parameters alone, never from a fit."""
    first = count = _first_draws(integration.mixing, _CHEAP_VALUE / choices)
    while True:
        found = value_on(integration, params, anchor, count)
        target = _VALUE_TARGETS[4 * count * choices > _CHEAP_VALUE]
        too_dear = count >= MOST_AUTO_DRAWS or (count >= 8 * first and count * choices > _DEAR_VALUE)
        if too_dear or not found.error > target:
            return found
        count = more_draws(count, found.error / target)


def flippable(mixing: Mixing, layout: Layout) -> list[int]:
    """The dimensions whose sign is arbitrary: none of their spreads is held away from zero."""
    return [q for q in range(mixing.dimensions) if not layout.held[mixing.column(q)].any()]


def _negative(mixing: Mixing, layout: Layout, free_params: Array) -> list[int]:
    """The dimensions whose spread has the sign that is not reported."""
    params = layout.full(free_params)
    return [dimension for dimension in flippable(mixing, layout) if params[mixing.diagonal(dimension)] < 0]


def _signs(mixing: Mixing, layout: Layout, free_params: Array) -> Array:
    """What to multiply the free parameters by, for the same distribution with no negative spread."""
    signs = np.ones(len(layout.free))
    for dimension in _negative(mixing, layout, free_params):
        signs[mixing.column(dimension)] = -1
    return signs[layout.free]


def _mirrored(optimum: Optimum, signs: Array) -> Optimum:
    """The same optimum, as the mirror images of the draws would have given it."""
    value, score, information = optimum.evaluation
    evaluation = Evaluation(value, score * signs, information * np.outer(signs, signs))
    return replace(optimum, params=optimum.params * signs, evaluation=evaluation)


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
    latest: Evaluation | None = None

    def _evaluate(self, params: Array) -> Evaluation:
        assert self.likelihood is not None
        self.latest, self.noise = measure(self.likelihood, params, 2)
        return self.latest

    def _search(self, tolerance: float) -> Search:
        return replace(self.search, tolerance=tolerance, most_halvings=8, maxiter=min(self.search.maxiter, 60))

    def run(self, start: Array, count: int, tolerance: float, previous: Optimum | None, last: bool) -> Optimum:
        layout, mixing, search = self.layout, self.integration.mixing, self._search(tolerance)
        announce(f"Fitting on {count:,} draws")
        turned = False
        for attempt in range(6):
            anchor = start * _signs(mixing, layout, start)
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
            if not last and optimum.converged and self.errors(optimum)[1] > 2 * TARGET:
                return optimum  # More draws will follow, so placing these again would be wasted.
            # Draws are not symmetric, so the maximum on the positive side has to be searched for.
            turn = not turned and bool(set(_negative(mixing, layout, start)) - set(self._near_zero(optimum)))
            turned |= turn
            if optimum.iterations == search.maxiter or search.is_diverging(start) or not (strayed or turn):
                return checked(optimum, search)
        return replace(optimum, converged=False)

    def standard_errors(self, information: Array) -> Array:
        return np.linalg.norm(self.layout.directions(inverse_root(information)), axis=1)

    def _near_zero(self, optimum: Optimum) -> list[int]:
        """The dimensions whose spreads may be simulation noise alone, the likeliest first."""
        mixing, layout = self.integration.mixing, self.layout
        errors = self.standard_errors(optimum.evaluation.information)
        reach = np.maximum(_ZERO_SPREAD * errors, _ZERO_SPREAD_NOISE * self.errors(optimum)[0])
        sizes = np.abs(layout.full(optimum.params)) / np.where(layout.free, reach, 1)
        estimated = [q for q in flippable(mixing, layout) if layout.free[mixing.column(q)].any()]
        largest = {dimension: sizes[mixing.column(dimension)].max() for dimension in estimated}
        return sorted((dimension for dimension in estimated if largest[dimension] <= 1), key=largest.__getitem__)

    def _with_zeros(self, optimum: Optimum, zeros: list[int], tolerance: float) -> Optimum:
        """The maximum over the other parameters, with the curvature there in all of them."""
        layout, search = self.layout, self._search(tolerance)
        moving = layout.free & ~np.isin(np.arange(len(layout.free)), zeros)
        held, kept = replace(layout, free=moving), moving[layout.free]
        search = replace(search, metric=search.metric[np.ix_(kept, kept)], horizon=None)
        found = maximise(held.objective(self._evaluate), optimum.params[kept], search)
        assert self.latest is not None
        evaluation = layout.restrict(self.latest)._replace(value=found.evaluation.value)
        params = held.full(found.params)[layout.free]
        return Optimum(params, evaluation, found.converged, optimum.iterations + found.iterations, found.decrement)

    def _wald(self, optimum: Optimum, zeros: list[int]) -> float:
        """The Wald statistic for these zeros: twice what they would cost if the log-likelihood were quadratic."""
        root = self.layout.directions(inverse_root(optimum.evaluation.information))[zeros]
        estimates = self.layout.full(optimum.params)[zeros]
        return float(estimates @ np.linalg.solve(root @ root.T, estimates))

    def settle_spreads(self, optimum: Optimum, tolerance: float) -> tuple[Optimum, list[int]]:
        """The maximum among spreads that are not negative, and the positions of those that are zero there."""
        mixing, layout = self.integration.mixing, self.layout
        mirrored = _mirrored(optimum, _signs(mixing, layout, optimum.params))
        if not optimum.converged:
            return mirrored, []
        # Adaptive nodes are placed afresh for every use, so their mirror images are as good as they are. Other draws
        # are the model's own, and if both searches ended on the negative side, their maximum lies on the boundary.
        adaptive = self.integration.kind == "adaptive"
        bounded = [] if adaptive else [mixing.diagonal(q) for q in _negative(mixing, layout, optimum.params)]
        candidates = self._near_zero(optimum)
        while candidates:
            columns = {int(position) for q in candidates for position in mixing.column(q) if layout.free[position]}
            zeros = sorted(columns.union(bounded))
            trial = self._with_zeros(optimum, zeros, tolerance)
            loss = optimum.evaluation.value - trial.evaluation.value
            # Zero is the maximum only if the likelihood curves down from it, and is no lower there than was foreseen.
            if checked(trial, self.search).converged and loss <= self._wald(optimum, zeros) + _NEGLIGIBLE_LOSS:
                return _mirrored(trial, _signs(mixing, layout, trial.params)), zeros
            candidates.pop()
        if not bounded:
            return mirrored, []
        trial = self._with_zeros(mirrored, bounded, tolerance)
        if not checked(trial, self.search).converged:
            # At a bound the curvature can have either sign. That of the maximum just beyond it gives the errors.
            trial = replace(trial, evaluation=trial.evaluation._replace(information=mirrored.evaluation.information))
        return _mirrored(trial, _signs(mixing, layout, trial.params)), bounded

    def errors(self, optimum: Optimum) -> tuple[Array, float, float]:
        """Each parameter's simulation error, the worst in standard errors, and the worst error of a standard error."""
        assert self.noise is not None
        layout, information = self.layout, optimum.evaluation.information
        root = inverse_root(information)
        response, errors = layout.directions(root @ root.T), self.standard_errors(information)[layout.free]
        bias = response @ self.noise.bias[1:][layout.free]
        variance = np.einsum("pi,ij,pj->p", response, layout.block(self.noise.variance[1:, 1:]), response)
        noise = np.sqrt(np.maximum(variance, 0) + bias**2)
        wobble = np.einsum("pi,ij,pj->p", response, layout.block(self.noise.information), response)[layout.free]
        return noise, np.max(noise[layout.free] / errors, initial=0), np.max(np.abs(wobble) / errors**2 / 2, initial=0)


def refine(
    integration: Integration, layout: Layout, rough: Rough, search: Search, draws: int | None, method: str
) -> Simulated:
    """Finish a rough optimum on ``draws`` per unit, or on as many as the target needs."""
    refiner = _Refiner(integration, layout, search, method, rough.likelihood)
    kinked = any(distribution.kinked for distribution in integration.mixing.distributions)
    tolerance = _ADAPTIVE_TOLERANCE if integration.kind == "adaptive" or kinked else _PLAIN_TOLERANCE
    first = _first_draws(integration.mixing, _CHEAP_EVALUATIONS / search.mass)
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
    noise_for_curvature = optimum.converged and not draws and wobble > _NOISE_FOR_CURVATURE
    if noise_for_curvature:
        optimum = replace(optimum, converged=False)
    optimum, at_zero = refiner.settle_spreads(optimum, tolerance)
    return Simulated(optimum, count, errors, worst, at_zero, noise_for_curvature)
