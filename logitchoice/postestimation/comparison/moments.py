"""Utility's mean and covariance over people, to first order in their shocks, and the parameters that match them."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from logitchoice._typing import Array
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.postestimation.comparison.coordinates import Coordinates

_NO_SPREAD = 1e-2  # in utility, where each free spread has been given about one


def uncensored_mixing(problem: Problem) -> Mixing:
    """A model's mixing. Censoring would hide a taste at the centre, so it is left to `unsigned_families`."""
    return problem.heterogeneity.mixing.uncensored


def unsigned_families(problem: Problem) -> list[str]:
    """The family of each random taste. Its sign is left to its direction in utility."""
    return [name.removeprefix("neg_") for name in problem.heterogeneity.mixing.families]


@dataclass(frozen=True)
class LocalTastes:
    """A model's utility near zero shocks, as a function of its means and spreads."""

    problem: Problem
    mixing: Mixing
    coordinates: Coordinates

    @classmethod
    def of(cls, problem: Problem, coordinates: Coordinates) -> "LocalTastes":
        return cls(problem, uncensored_mixing(problem), coordinates)

    def centre(self, params: Array) -> Array:
        """(M,): utility where every shock is zero."""
        coefs = self.mixing.vectors(self.mixing.central_tastes(params))[: self.mixing.n_coefs]
        return self.coordinates.utility(coefs)

    def directions(self, params: Array) -> Array:
        """(M, Q): how the index of each random taste moves utility."""
        _, jacobians = self.mixing.vector_jacobian(params, np.zeros((self.mixing.dimensions, 1)))
        return self.coordinates.columns @ jacobians[0][: self.mixing.n_coefs, list(self.mixing.random)]

    def _factor(self, params: Array) -> Array:
        """(Q, Q): the root of the indices' covariance."""
        return self.mixing.loadings(params)[list(self.mixing.random), 1:]

    def moments(self, params: Array) -> Array:
        """The `centre`, and then the upper triangle of utility's covariance over people."""
        root = self.directions(params) @ self._factor(params)
        return np.r_[self.centre(params), (root @ root.T)[np.triu_indices(len(root))]]

    def spreads(self, params: Array) -> Array:
        """(M, Q): how a standard deviation of each taste moves utility."""
        return self.directions(params) * np.linalg.norm(self._factor(params), axis=1)

    def families(self, params: Array) -> Array:
        """The family of each taste's term in utility, which a random scale multiplies."""
        families = unsigned_families(self.problem)
        if self.mixing.price not in self.mixing.random:
            return np.array(families, object)
        scale = self.mixing.random.index(self.mixing.price)
        if np.linalg.norm(self.spreads(params)[:, scale]) < _NO_SPREAD:
            return np.array(families, object)
        # Only lognormals stay in their family when they are multiplied.
        kept = [q == scale or name == families[scale] == "lognormal" for q, name in enumerate(families)]
        products = [f"{name} times a {families[scale]} scale" for name in families]
        return np.where(kept, families, products).astype(object)

    def _within_space(self, params: Array) -> Array:
        """These values of the free parameters, with the others as the constraints decide."""
        space = self.problem.space
        return space.full(params[..., space.free])

    def spread_out(self, params: Array, rng: np.random.Generator) -> Array:
        """These means, with free spreads that each move utility by about one. An estimate of zero shows nothing."""
        lengths = np.linalg.norm(self.directions(params), axis=0)[[row for row, _ in self.mixing.spreads]]
        params = params.copy()
        params[self.mixing.of_spreads] = rng.uniform(0.5, 1, len(lengths)) / np.where(lengths > 0, lengths, 1)
        return self._within_space(params)

    def starts(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """Near these means, and with other signs: a search cannot take a scale through zero, or turn a fixed spread."""
        first = self.spread_out(params, rng)
        signs = rng.choice([-1, 1], (4, len(first)))
        signs[:, : self.mixing.size] = 1
        if self.mixing.price is not None:
            signs[::2, : self.mixing.size] = -1
            signs[::2, self._in_logs] = 1
        return [first, *self._within_space(signs * first)]

    @property
    def _in_logs(self) -> list[int]:
        """The tastes whose family fixes their sign, so that their means are logarithms."""
        return [k for k, each in zip(self.mixing.random, self.mixing.distributions, strict=True) if each.sign]

    def matched(self, target: Array, start: Array) -> Array:
        """The parameters whose `moments` are nearest to these."""
        space = self.problem.space
        # Relative to the start, so that the differences do not depend on the columns' units.
        free = start[space.free]
        units = np.abs(free) + (free == 0)

        def gaps(relative: Array) -> Array:
            return self.moments(space.full(relative * units)) - target

        found = optimize.least_squares(gaps, free / units, x_scale="jac", gtol=1e-14)
        return space.full(found.x * units)
