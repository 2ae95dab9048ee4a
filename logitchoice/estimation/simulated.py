"""Maximum simulated likelihood: start coarse, then grow the draws until the simulation error is negligible."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.covariance import matrix_root
from logitchoice.estimation.integration import Integration, difficulty, first_draws, is_at_cap, measure, more_draws
from logitchoice.estimation.newton import Optimum, Search, inverse_root, maximise
from logitchoice.estimation.search import Likelihood, Start, checked, maximise_by
from logitchoice.estimation.signs import SignGroup, Signs
from logitchoice.estimation.solution import Simulation
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.mixed import Noise
from logitchoice.progress import announce

TARGET = 0.05  # simulation error, in standard errors
_COARSE_DRAWS = 32
_CHEAP_EVALUATIONS = 500_000  # choices times draws
_STEADY_ERRORS = 0.04  # simulation error of a standard error, as a share of it
_NOISE_FOR_CURVATURE = 0.5  # the same, beyond which the draws and not the data make the maximum
_ADAPTIVE_TOLERANCE = 5e-4
_PLAIN_TOLERANCE = 1e-8
_ZERO_SPREAD = 0.15  # in standard errors
_ZERO_SPREAD_NOISE = 3.0  # in simulation errors
_NEGLIGIBLE_LOSS = 0.01  # in log-likelihood
_TRUSTED_MOVE = 0.3  # in utility, from where the nodes were placed
_MOST_PLACINGS = 6  # of the nodes, for one number of draws


@dataclass(frozen=True)
class Simulated:
    """An optimum, and how it was integrated."""

    optimum: Optimum
    simulation: Simulation
    worst: float  # the largest simulation error, in standard errors
    noise_for_curvature: bool  # whether that is why it has not converged


class Rough(NamedTuple):
    params: Array
    likelihood: Likelihood | None  # the last one, whose nodes are nearly in place


def rough_optimum(integration: Integration, space: ParameterSpace, start: Array, search: Search) -> Rough:
    """A few adaptive draws, placed afresh at every step. Their noise ends the search near the optimum."""
    adaptive = replace(integration, kind="adaptive")
    count = _COARSE_DRAWS * difficulty(integration.mixing)
    latest = None

    def evaluate(params: Array, order: int = 2) -> Evaluation:
        nonlocal latest
        latest = adaptive.likelihood(params, count, latest)
        return latest.evaluate(params, order)

    rough = replace(search, tolerance=4.0, most_halvings=3, maxiter=min(search.maxiter, 40))
    params = maximise(space.objective(evaluate), start, rough).params
    return Rough(params, latest)


class _Errors(NamedTuple):
    """The simulation errors of an optimum."""

    root: Array  # (P, D), of the estimates' mean squared error
    of_estimates: float  # the worst, in standard errors
    of_standard_errors: float  # the worst, as a share of itself


class _Refiner:
    """Newton searches on fixed nodes, which remember the noise of their last pass."""

    likelihood: Likelihood
    latest: Evaluation
    noise: Noise

    def __init__(self, integration: Integration, space: ParameterSpace, search: Search, method: str) -> None:
        self.integration = integration
        self.space = space
        self.signs = Signs.of(integration.mixing, space)
        self.method = method
        is_rough = integration.is_adaptive or any(each.kinked for each in integration.mixing.distributions)
        tolerance = _ADAPTIVE_TOLERANCE if is_rough else _PLAIN_TOLERANCE
        self.search = replace(search, tolerance=tolerance, most_halvings=8, maxiter=min(search.maxiter, 60))

    def _evaluate(self, params: Array, order: int = 2) -> Evaluation:
        if order == 1:
            return measure(self.likelihood, params, 1)[0]
        self.latest, self.noise = measure(self.likelihood, params, 2)
        return self.latest

    def _first_step(self, previous: Optimum) -> Array:
        """On more draws, the last Hessian is good enough for a first step, and a score costs a third as much."""
        root = inverse_root(previous.evaluation.information)
        score = self.space.objective(self._evaluate)(previous.params, 1).score
        step = root @ (root.T @ score)
        return previous.params + step if self.search.length(step) < _TRUSTED_MOVE else previous.params

    def run(self, rough: Rough, count: int, previous: Optimum | None, is_last: bool) -> Optimum:
        """Maximise on ``count`` draws, placing them again for as long as the estimates stray from them."""
        announce(f"Fitting on {count:,} draws")
        space, search = self.space, self.search
        params, nearby = rough
        has_turned = False
        for attempt in range(_MOST_PLACINGS):
            start = anchor = self.signs.positive(params)
            self.likelihood = nearby = self.integration.likelihood(space.full(anchor), count, nearby)
            if previous and not attempt and (anchor == previous.params).all():
                start = self._first_step(previous)
            optimum = maximise_by(self.method, space.objective(self._evaluate), Start(start), search)
            params = optimum.params
            if not is_last and optimum.converged and self.errors(optimum).of_estimates > 2 * TARGET:
                return optimum  # More draws will follow, so placing these again would be wasted.

            has_strayed = self.integration.is_adaptive and search.length(params - anchor) > _TRUSTED_MOVE
            # Draws are not symmetric, so the maximum on the positive side has to be searched for.
            must_turn = not has_turned and bool(set(self.signs.negative(params)) - set(self._near_zero(optimum)))
            has_turned |= must_turn
            is_hopeless = optimum.iterations == search.maxiter or search.is_diverging(params)
            if is_hopeless or not (has_strayed or must_turn):
                return checked(optimum, search)
        return replace(optimum, converged=False)

    def _root(self, optimum: Optimum) -> Array:
        return self.space.directions(inverse_root(optimum.evaluation.information))

    def errors(self, optimum: Optimum) -> _Errors:
        space, noise = self.space, self.noise
        root = inverse_root(optimum.evaluation.information)
        variances = (space.directions(root) ** 2).sum(axis=1)[space.free]
        # An error in the score moves the estimates by the inverse information times it.
        response = space.directions(root @ root.T)
        bias = response @ space.contract(noise.bias[1:])
        whitened = root.T @ space.restrict_matrix(noise.variance[1:, 1:]) @ root
        noise_root = np.column_stack([space.directions(root) @ matrix_root(whitened), bias])
        squared_errors = (noise_root**2).sum(axis=1)[space.free]
        of_variances = np.einsum("pi,ij,pj->p", response, space.restrict_matrix(noise.information), response)
        return _Errors(
            root=noise_root,
            of_estimates=np.sqrt(np.max(squared_errors / variances, initial=0)),
            of_standard_errors=np.max(np.abs(of_variances[space.free]) / variances / 2, initial=0),
        )

    # Spreads at zero.

    def _near_zero(self, optimum: Optimum) -> list[SignGroup]:
        """The groups whose spreads may be simulation noise alone, the likeliest first."""
        standard_errors = np.linalg.norm(self._root(optimum), axis=1)
        simulation_errors = np.linalg.norm(self.errors(optimum).root, axis=1)
        reach = np.maximum(_ZERO_SPREAD * standard_errors, _ZERO_SPREAD_NOISE * simulation_errors)
        sizes = np.abs(self.space.full(optimum.params)) / np.where(self.space.free, reach, 1)
        largest = {group: sizes[list(group.free)].max() for group in self.signs.groups}
        return sorted((group for group in largest if largest[group] <= 1), key=largest.__getitem__)

    def _with_zeros(self, optimum: Optimum, zeros: list[int]) -> Optimum:
        """The maximum over the other parameters, with the curvature there in all of them."""
        space = self.space
        held = space.holding(np.isin(np.arange(len(space)), zeros), np.zeros(len(space)))
        kept = held.free[space.free]
        found = maximise(held.objective(self._evaluate), optimum.params[kept], self.search.among(kept))
        return Optimum(
            params=held.full(found.params)[space.free],
            evaluation=space.restrict(self.latest)._replace(value=found.evaluation.value),
            converged=found.converged,
            iterations=optimum.iterations + found.iterations,
            decrement=found.decrement,
        )

    def _wald(self, optimum: Optimum, zeros: list[int]) -> float:
        """The Wald statistic for these zeros: twice what they would cost if the log-likelihood were quadratic."""
        root = self._root(optimum)[zeros]
        estimates = self.space.full(optimum.params)[zeros]
        return float(estimates @ np.linalg.solve(root @ root.T, estimates))

    def settle_spreads(self, optimum: Optimum) -> tuple[Optimum, list[int]]:
        """The maximum among spreads that are not negative, and the positions of those that are zero there."""
        mirrored = self.signs.mirrored(optimum)
        if not optimum.converged:
            return mirrored, []
        # Adaptive nodes are placed afresh for every use, so their mirror images are as good as they are. Other draws
        # are the model's own, and if both searches ended on the negative side, their maximum lies on the boundary.
        bounded = []
        if not self.integration.is_adaptive:
            diagonals = (group.diagonal for group in self.signs.negative(optimum.params))
            bounded = [position for position in diagonals if self.space.free[position]]

        candidates = self._near_zero(optimum)
        while candidates:
            zeros = sorted({position for group in candidates for position in group.free}.union(bounded))
            trial = self._with_zeros(optimum, zeros)
            loss = optimum.evaluation.value - trial.evaluation.value
            # Zero is the maximum only if the likelihood curves down from it, and is no lower there than was foreseen.
            if checked(trial, self.search).converged and loss <= self._wald(optimum, zeros) + _NEGLIGIBLE_LOSS:
                return self.signs.mirrored(trial), zeros
            candidates.pop()

        if not bounded:
            return mirrored, []
        trial = self._with_zeros(mirrored, bounded)
        if not checked(trial, self.search).converged:
            # At a bound the curvature can have either sign. That of the maximum just beyond it gives the errors.
            trial = replace(trial, evaluation=trial.evaluation._replace(information=mirrored.evaluation.information))
        return self.signs.mirrored(trial), bounded


def refine(
    integration: Integration, space: ParameterSpace, rough: Rough, search: Search, draws: int | None, method: str
) -> Simulated:
    """Finish a rough optimum on ``draws`` per unit, or on as many as the target needs."""
    refiner = _Refiner(integration, space, search, method)
    count = first_draws(integration.mixing, _CHEAP_EVALUATIONS / search.n_choices)
    count = min(draws or count, count)
    start, previous = rough, None
    failures = 0
    while True:
        is_last = count == draws if draws else is_at_cap(count)
        optimum = refiner.run(start, count, previous, is_last)
        errors = refiner.errors(optimum)
        if optimum.converged:
            excess = max(errors.of_estimates / TARGET, min(errors.of_standard_errors / _STEADY_ERRORS, 1.5))
            previous = optimum
        else:
            excess = 2.0
            failures += 3 if search.is_diverging(optimum.params) else 1
            previous = None
        if is_last or (not draws and (excess < 1 or failures > 2)):
            break
        count = draws or more_draws(count, excess)
        start = Rough((previous or rough).params, refiner.likelihood)

    noise_for_curvature = optimum.converged and not draws and errors.of_standard_errors > _NOISE_FOR_CURVATURE
    if noise_for_curvature:
        optimum = replace(optimum, converged=False)
    optimum, at_zero = refiner.settle_spreads(optimum)
    return Simulated(optimum, Simulation(count, errors.root, tuple(at_zero)), errors.of_estimates, noise_for_curvature)
