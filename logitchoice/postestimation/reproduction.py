"""Whether the larger model can give people the utilities that the restricted one gives at a typical point.

Utility depends on a person's class, or on their shocks. So some parameters of the larger model must match each class's
utility; or the utility at zero shocks, its covariance to first order in them, and the family of each taste.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import optimize

from logitchoice._typing import Array
from logitchoice.exceptions import shown
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.postestimation.coordinates import Coordinates, class_table, columns_of

if TYPE_CHECKING:
    from logitchoice.models.base import ChoiceModel
    from logitchoice.results.base import ChoiceResults

_ROUNDING = 1e-5  # of a utility, which may have been worked out in single precision
_NO_SPREAD = 1e-2  # in utility, where each free spread has been given about one


def _mixing(model: "ChoiceModel") -> Mixing:
    """Its random coefficients, if any. Censoring is left to the families, since it would hide a taste at the centre."""
    mixing = getattr(model, "_mixing", Mixing(model._design.structure.size, (), (), ()))
    return replace(mixing, families=tuple(name.removeprefix("censored_") for name in mixing.families))


def _families(model: "ChoiceModel") -> list[str]:
    """That of each random taste. Its sign is left to its direction in utility."""
    return [name.removeprefix("neg_") for name in getattr(model, "_mixing", _mixing(model)).families]


def random_columns(model: "ChoiceModel") -> set[tuple[Any, str]] | None:
    """The data columns that random tastes multiply, each with the family. None where a random scale multiplies all."""
    design, mixing = model._design, _mixing(model)
    if mixing.price in mixing.random:
        return None
    tastes = zip(mixing.random, _families(model), strict=True)
    varying = [
        (design.coefficients[k], family) for k, family in tastes if model._names[k] in model._varying_coefficients
    ]
    return {(name, family) for each, family in varying for name in columns_of(design, each) - {design.roles.alt}}


def central_coefficients(model: "ChoiceModel", params: Array) -> Array:
    """(classes, K): the coefficients of someone whose every shock is zero."""
    if model._n_segments > 1:
        return class_table(model, params)
    mixing = _mixing(model)
    return mixing.vectors(mixing.central_tastes(params[: len(mixing.cells[0])]))[None]


def typical_params(fit: "ChoiceResults") -> Array:
    """The estimates, moved at random by about their errors, so that they meet no constraint by chance."""
    params, root = fit._solution.params, np.nan_to_num(fit._solution.root)
    step = root @ np.random.default_rng(0).uniform(1, 2, root.shape[1]) * fit.model._free
    # Signs are kept, since a lognormal can have only one.
    return params + np.where(params * (params + step) < 0, -step, step)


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


def _membership_table(model: "ChoiceModel", values: Array) -> dict[str, Array]:
    """For each trait, the values for its parameters in each class, with zero for the first."""
    traits = [column.name for column in model._design.parts["membership"].columns]
    table = values[class_table(model, values).size :].reshape(model._n_segments - 1, len(traits))
    return {trait: np.r_[0, column] for trait, column in zip(traits, table.T, strict=True)}


def _memberships_agree(full: "ChoiceModel", restricted: "ChoiceModel", params: Array, first: int) -> Array:
    """(classes, classes): whose fixed membership parameters suit which restricted class, measured from ``first``."""
    agree = np.ones((full._n_segments,) * 2, bool)
    agree[0] = np.arange(len(agree)) == first
    held, is_fixed = _membership_table(full, full._held), _membership_table(full, ~full._free)
    theirs = _membership_table(restricted, params)
    for trait in held if theirs.keys() <= held.keys() else ():
        values = theirs.get(trait, np.zeros(len(agree)))
        agree &= (is_fixed[trait] == 0)[:, None] | np.isclose(held[trait][:, None], values - values[first])
    return agree


def _has_pairing(allowed: Array) -> bool:
    return bool(allowed[optimize.linear_sum_assignment(allowed, maximize=True)].all())


def _lacking_in_classes(full: "ChoiceModel", fit: "ChoiceResults", ours: Coordinates, theirs: Coordinates) -> str:
    params = typical_params(fit)
    wanted = theirs.utility(central_coefficients(fit.model, params))
    free, held = class_table(full, full._free), ours.utility(class_table(full, np.where(full._free, 0, full._held)))
    pairs = zip(free, held, strict=True)
    reaches = np.array([[_is_combination(ours.columns[:, own], each - at) for each in wanted] for own, at in pairs])
    # Classes have no order, so any pairing will do.
    if not _has_pairing(reaches):
        return "the larger one fixes a coefficient where the restricted one does not, or at another value"
    pairings = (reaches & _memberships_agree(full, fit.model, params, first) for first in range(len(reaches)))
    if len(reaches) > 1 and not any(map(_has_pairing, pairings)):
        return "the larger one fixes a parameter of membership where the restricted one does not, or at another value"
    return ""


# Random coefficients, and willingness-to-pay space.


@dataclass(frozen=True)
class _Tastes:
    """A model's utility near zero shocks, as a function of its means and spreads."""

    model: "ChoiceModel"
    mixing: Mixing
    coordinates: Coordinates

    def centre(self, params: Array) -> Array:
        return self.coordinates.utility(self.mixing.vectors(self.mixing.central_tastes(params)))

    def directions(self, params: Array) -> Array:
        """(M, Q): how the index of each random taste moves utility."""
        jacobian = self.mixing.vector_jacobian(params, np.zeros((self.mixing.dimensions, 1)))[1][0]
        return self.coordinates.columns @ jacobian[:, list(self.mixing.random)]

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
        families = _families(self.model)
        if self.mixing.price not in self.mixing.random:
            return np.array(families, object)
        scale = self.mixing.random.index(self.mixing.price)
        if np.linalg.norm(self.spreads(params)[:, scale]) < _NO_SPREAD:
            return np.array(families, object)
        # Only lognormals stay in their family when they are multiplied.
        kept = [q == scale or name == families[scale] == "lognormal" for q, name in enumerate(families)]
        return np.where(kept, families, [f"{name} times a {families[scale]} scale" for name in families]).astype(object)

    def spread_out(self, params: Array, rng: np.random.Generator) -> Array:
        """These means, with free spreads that each move utility by about one. An estimate of zero shows nothing."""
        size, params = self.mixing.size, params[: len(self.mixing.cells[0])].copy()
        lengths = np.linalg.norm(self.directions(params), axis=0)[[row for row, _ in self.mixing.spreads]]
        spreads = rng.uniform(0.5, 1, len(lengths)) / np.where(lengths > 0, lengths, 1)
        params[size:] = np.where(self.model._free[size : len(params)], spreads, params[size:])
        return params

    def starts(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """Near these means, and with other signs: a search cannot take a scale through zero, or turn a fixed spread."""
        first = self.spread_out(params, rng)
        signs = rng.choice([-1, 1], (4, len(first)))
        signs[:, : self.mixing.size] = 1
        if self.mixing.price is not None:
            signs[::2, : self.mixing.size] = [1 if k in self._in_logs else -1 for k in range(self.mixing.size)]
        return [first, *np.where(self.model._free, signs * first, first)]

    @property
    def _in_logs(self) -> list[int]:
        return [k for k, each in zip(self.mixing.random, self.mixing.distributions, strict=True) if each.sign]

    def matched(self, target: Array, start: Array) -> Array:
        """The parameters whose `moments` are nearest to these."""
        free, params = self.model._free, start.copy()

        def gaps(values: Array) -> Array:
            params[free] = values
            return self.moments(params) - target

        # Relative to the start, so that the differences do not depend on the columns' units.
        units = np.abs(start[free]) + (start[free] == 0)
        found = optimize.least_squares(lambda x: gaps(x * units), start[free] / units, x_scale="jac", gtol=1e-14)
        params[free] = found.x * units
        return params


def _lacking_family(ours: _Tastes, own_params: Array, theirs: _Tastes, params: Array) -> str:
    directions, families = ours.directions(own_params), ours.families(own_params)
    for k, spread, family in zip(theirs.mixing.random, theirs.spreads(params).T, theirs.families(params), strict=True):
        if not _is_combination(directions[:, families == family], spread, positive=family.startswith("censored")):
            return f"{shown(theirs.model._names[k])} is {family} in the restricted one, and cannot be in the larger"
    return ""


def _lacking_in_tastes(full: "ChoiceResults", restricted: "ChoiceResults", own: Coordinates, other: Coordinates) -> str:
    ours, theirs = (
        _Tastes(full.model, _mixing(full.model), own),
        _Tastes(restricted.model, _mixing(restricted.model), other),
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


def lacking(full: "ChoiceResults", restricted: "ChoiceResults", ours: Coordinates, theirs: Coordinates) -> str:
    """What the full model cannot reproduce, if anything."""
    mixing = _mixing(full.model)
    if not len(ours.offset):
        return ""
    if mixing.dimensions or mixing.price is not None:
        return _lacking_in_tastes(full, restricted, ours, theirs)
    return _lacking_in_classes(full.model, restricted, ours, theirs)
