"""Whether the larger model can give people the utilities that the restricted one gives at a typical point.

Utility depends on a person's class, or on their shocks. So some parameters of the larger model must match each class's
utility; or the utility at zero shocks, its covariance to first order in them, and the family of each taste.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from logitchoice._typing import Array
from logitchoice.estimation.parameters import Role
from logitchoice.exceptions import shown
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.postestimation.comparison.coordinates import Coordinates, class_table, columns_of
from logitchoice.postestimation.fit import Fit

_ROUNDING = 1e-5  # of a utility, which may have been worked out in single precision
_NO_SPREAD = 1e-2  # in utility, where each free spread has been given about one


def _mixing(problem: Problem) -> Mixing:
    """Its random coefficients, if any. Censoring is left to the families, since it would hide a taste at the centre."""
    mixing = problem.heterogeneity.mixing
    return replace(mixing, families=tuple(name.removeprefix("censored_") for name in mixing.families))


def _families(problem: Problem) -> list[str]:
    """That of each random taste. Its sign is left to its direction in utility."""
    return [name.removeprefix("neg_") for name in problem.heterogeneity.mixing.families]


def varying_dimensions(problem: Problem) -> list[int]:
    """The random dimensions whose spread is not held at zero."""
    mixing, space = problem.heterogeneity.mixing, problem.space
    return [q for q in range(mixing.dimensions) if space.fixed.get(space.names[mixing.diagonal(q)]) != 0]


def random_columns(problem: Problem) -> set[tuple[Any, str]] | None:
    """The data columns that random tastes multiply, each with the family. None where a random scale multiplies all."""
    design, mixing = problem.design, _mixing(problem)
    if mixing.price in mixing.random:
        return None
    families = _families(problem)
    varying = [(design.coefficients[mixing.random[q]], families[q]) for q in varying_dimensions(problem)]
    return {(name, family) for each, family in varying for name in columns_of(design, each) - {design.roles.alt}}


def central_coefficients(problem: Problem, params: Array) -> Array:
    """(classes, K): the coefficients of someone whose every shock is zero."""
    if problem.heterogeneity.segments:
        return class_table(problem, params)
    mixing = _mixing(problem)
    return mixing.vectors(mixing.central_tastes(params))[None, : mixing.n_coefs]


def typical_params(fit: Fit) -> Array:
    """The estimates, moved at random by about their errors, so that they meet no other constraint by chance."""
    params, root = fit.params[fit.space.free], np.nan_to_num(fit.solution.root)[fit.space.free]
    step = root @ np.random.default_rng(0).uniform(1, 2, root.shape[1])
    # Signs are kept, since a lognormal can have only one.
    return fit.space.full(params + np.where(params * (params + step) < 0, -step, step))


def _is_negligible(gap: Array, target: Array) -> bool:
    return bool(np.linalg.norm(gap) <= _ROUNDING * (1 + np.linalg.norm(target)))


def _is_combination(columns: Array, target: Array, positive: bool = False) -> bool:
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    if not columns.size:
        return _is_negligible(target, target)
    weights = optimize.nnls(columns, target)[0] if positive else np.linalg.lstsq(columns, target, rcond=1e-12)[0]
    return _is_negligible(target - columns @ weights, target)


# Classes. A model with no random coefficients has one.


def _membership_table(problem: Problem, values: Array) -> dict[str, Array]:
    """For each trait, the values for its parameters in each class, with zero for the first."""
    traits = [column.name for column in problem.design.parts["membership"].columns]
    table = values[problem.space.positions(Role.MEMBERSHIP)].reshape(len(problem.heterogeneity.places) - 1, len(traits))
    return {trait: np.r_[0, column] for trait, column in zip(traits, table.T, strict=True)}


def _memberships_agree(full: Problem, restricted: Problem, params: Array, first: int) -> Array:
    """(classes, classes): whose fixed membership parameters suit which restricted class, measured from ``first``."""
    agree = np.ones((len(full.heterogeneity.places),) * 2, bool)
    agree[0] = np.arange(len(agree)) == first
    held, is_fixed = _membership_table(full, full.space.offset), _membership_table(full, ~full.space.estimated)
    theirs = _membership_table(restricted, params)
    for trait in held if theirs.keys() <= held.keys() else ():
        values = theirs.get(trait, np.zeros(len(agree)))
        agree &= (is_fixed[trait] == 0)[:, None] | np.isclose(held[trait][:, None], values - values[first])
    return agree


def _has_pairing(allowed: Array) -> bool:
    return bool(allowed[optimize.linear_sum_assignment(allowed, maximize=True)].all())


def _lacking_in_classes(full: Problem, fit: Fit, ours: Coordinates, theirs: Coordinates) -> str:
    params = typical_params(fit)
    wanted = theirs.utility(central_coefficients(fit.problem, params))
    reaches = np.zeros((len(wanted), len(wanted)), bool)
    for number, places in enumerate(full.heterogeneity.places):
        space = full.space.part(places)
        columns, held = space.contract(ours.columns.T).T, ours.utility(space.offset)
        reaches[number] = [_is_combination(columns, each - held) for each in wanted]
    # Classes have no order, so any pairing will do.
    if not _has_pairing(reaches):
        return "the larger one fixes a coefficient where the restricted one does not, or at another value, or ties it"
    pairings = (reaches & _memberships_agree(full, fit.problem, params, first) for first in range(len(reaches)))
    if len(reaches) > 1 and not any(map(_has_pairing, pairings)):
        return "the larger one fixes a parameter of membership where the restricted one does not, or at another value"
    return ""


# Random coefficients, and willingness-to-pay space.


@dataclass(frozen=True)
class _Tastes:
    """A model's utility near zero shocks, as a function of its means and spreads."""

    problem: Problem
    mixing: Mixing
    coordinates: Coordinates

    def centre(self, params: Array) -> Array:
        return self.coordinates.utility(self.mixing.vectors(self.mixing.central_tastes(params))[: self.mixing.n_coefs])

    def directions(self, params: Array) -> Array:
        """(M, Q): how the index of each random taste moves utility."""
        jacobian = self.mixing.vector_jacobian(params, np.zeros((self.mixing.dimensions, 1)))[1][0]
        return self.coordinates.columns @ jacobian[: self.mixing.n_coefs, list(self.mixing.random)]

    def _factor(self, params: Array) -> Array:
        """(Q, Q): the root of the indices' covariance."""
        return self.mixing.loadings(params)[list(self.mixing.random), 1:]

    def moments(self, params: Array) -> Array:
        root = self.directions(params) @ self._factor(params)
        return np.r_[self.centre(params), (root @ root.T)[np.triu_indices(len(root))]]

    def spreads(self, params: Array) -> Array:
        """(M, Q): how a standard deviation of each taste moves utility."""
        return self.directions(params) * np.linalg.norm(self._factor(params), axis=1)

    def families(self, params: Array) -> Array:
        """The family of each taste's term in utility, which a random scale multiplies."""
        families = _families(self.problem)
        if self.mixing.price not in self.mixing.random:
            return np.array(families, object)
        scale = self.mixing.random.index(self.mixing.price)
        if np.linalg.norm(self.spreads(params)[:, scale]) < _NO_SPREAD:
            return np.array(families, object)
        # Only lognormals stay in their family when they are multiplied.
        kept = [q == scale or name == families[scale] == "lognormal" for q, name in enumerate(families)]
        return np.where(kept, families, [f"{name} times a {families[scale]} scale" for name in families]).astype(object)

    def _within_space(self, params: Array) -> Array:
        return self.problem.space.full(params[..., self.problem.space.free])

    def spread_out(self, params: Array, rng: np.random.Generator) -> Array:
        """These means, with free spreads that each move utility by about one. An estimate of zero shows nothing."""
        size, params = self.mixing.size, params.copy()
        lengths = np.linalg.norm(self.directions(params), axis=0)[[row for row, _ in self.mixing.spreads]]
        spreads = rng.uniform(0.5, 1, len(lengths)) / np.where(lengths > 0, lengths, 1)
        params[size:] = spreads
        return self._within_space(params)

    def starts(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """Near these means, and with other signs: a search cannot take a scale through zero, or turn a fixed spread."""
        first = self.spread_out(params, rng)
        signs = rng.choice([-1, 1], (4, len(first)))
        signs[:, : self.mixing.size] = 1
        if self.mixing.price is not None:
            signs[::2, : self.mixing.size] = [1 if k in self._in_logs else -1 for k in range(self.mixing.size)]
        return [first, *self._within_space(signs * first)]

    @property
    def _in_logs(self) -> list[int]:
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


def _lacking_family(ours: _Tastes, own_params: Array, theirs: _Tastes, params: Array) -> str:
    directions, families = ours.directions(own_params), ours.families(own_params)
    for k, spread, family in zip(theirs.mixing.random, theirs.spreads(params).T, theirs.families(params), strict=True):
        if not _is_combination(directions[:, families == family], spread, positive=family.startswith("censored")):
            return (
                f"{shown(theirs.problem.space.names[k])} is {family} in the restricted one, and cannot be in the larger"
            )
    return ""


def _lacking_in_tastes(full: Fit, restricted: Fit, own: Coordinates, other: Coordinates) -> str:
    ours, theirs = (
        _Tastes(full.problem, _mixing(full.problem), own),
        _Tastes(restricted.problem, _mixing(restricted.problem), other),
    )
    rng = np.random.default_rng(0)
    params = theirs.spread_out(typical_params(restricted), rng)
    target, reason = theirs.moments(params), ""
    for start in ours.starts(typical_params(full), rng):
        matched = ours.matched(target, start)
        if not _is_negligible(ours.moments(matched) - target, target):
            continue
        if not (reason := _lacking_family(ours, matched, theirs, params)):
            return ""
    return reason or (
        "no values of the larger one's free parameters give utility the restricted one's mean and covariance over "
        "people. They differ in a fixed value or a sign, or in which terms are random or correlated, or in their base"
    )


def lacking(full: Fit, restricted: Fit, ours: Coordinates, theirs: Coordinates) -> str:
    """What the full model cannot reproduce, if anything."""
    mixing = _mixing(full.problem)
    if not len(ours.offset):
        return ""
    if mixing.dimensions or mixing.price is not None:
        return _lacking_in_tastes(full, restricted, ours, theirs)
    return _lacking_in_classes(full.problem, restricted, ours, theirs)
