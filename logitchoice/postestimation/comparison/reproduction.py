"""Whether the larger model can give people the utilities that the restricted one gives at a typical point.

Utility depends on a person's class, or on their shocks. So some parameters of the larger model must match each class's
utility; or the utility at zero shocks, its covariance to first order in them, and the family of each taste.
"""

from functools import partial

import numpy as np
from scipy import optimize

from logitchoice._typing import Array, Label
from logitchoice.estimation.parameters import Role
from logitchoice.exceptions import shown
from logitchoice.fitting.problem import Problem
from logitchoice.postestimation.comparison.coordinates import Coordinates, class_table, columns_of, n_classes
from logitchoice.postestimation.comparison.moments import LocalTastes, uncensored_mixing, unsigned_families
from logitchoice.postestimation.fit import Fit

_ROUNDING = 1e-5  # of a utility, which may have been worked out in single precision


def is_linear(problem: Problem) -> bool:
    """Whether everyone has the same coefficients, which are parameters as they stand."""
    return not problem.heterogeneity.varies and problem.chooser.utility.price is None


def varying_dimensions(problem: Problem) -> list[int]:
    """The random dimensions whose spread is not held at zero."""
    mixing = problem.heterogeneity.mixing
    space = problem.space
    return [q for q in range(mixing.dimensions) if space.fixed.get(space.names[mixing.diagonal(q)]) != 0]


def random_columns(problem: Problem) -> set[tuple[Label, str]] | None:
    """The data columns that random tastes multiply, each with the family. None where a random scale multiplies all."""
    design = problem.design
    mixing = problem.heterogeneity.mixing
    if mixing.price in mixing.random:
        return None
    families = unsigned_families(problem)
    found = set()
    for q in varying_dimensions(problem):
        names = columns_of(design, design.coefficients[mixing.random[q]]) - {design.roles.alt}
        found |= {(name, families[q]) for name in names}
    return found


def central_coefficients(problem: Problem, params: Array) -> Array:
    """(classes, K): the coefficients of someone whose every shock is zero."""
    if problem.heterogeneity.segments:
        return class_table(problem, params)
    mixing = uncensored_mixing(problem)
    return mixing.vectors(mixing.central_tastes(params))[None, : mixing.n_coefs]


def typical_params(fit: Fit) -> Array:
    """The estimates, moved at random by about their errors, so that they meet no other constraint by chance."""
    params = fit.params[fit.space.free]
    root = np.nan_to_num(fit.solution.root)[fit.space.free]
    step = root @ np.random.default_rng(0).uniform(1, 2, root.shape[1])
    # Signs are kept, since a lognormal can have only one.
    return fit.space.full(params + np.where(params * (params + step) < 0, -step, step))


def _is_negligible(gap: Array, target: Array) -> bool:
    return bool(np.linalg.norm(gap) <= _ROUNDING * (1 + np.linalg.norm(target)))


def _is_combination(columns: Array, target: Array, positive: bool = False) -> bool:
    """Whether some weights on the columns, which may have to be positive, give the target."""
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    if not columns.size:
        return _is_negligible(target, target)
    solve = optimize.nnls if positive else partial(np.linalg.lstsq, rcond=1e-12)
    weights = solve(columns, target)[0]
    return _is_negligible(target - columns @ weights, target)


# Classes. A model with no random coefficients has one.


def _membership_table(problem: Problem, values: Array) -> dict[str, Array]:
    """For each trait, the values for its parameters in each class, with zero for the first."""
    traits = [column.name for column in problem.design.parts["membership"].columns]
    table = values[problem.space.positions(Role.MEMBERSHIP)].reshape(n_classes(problem) - 1, len(traits))
    return {trait: np.r_[0, column] for trait, column in zip(traits, table.T, strict=True)}


def _memberships_agree(full: Problem, restricted: Problem, params: Array, first: int) -> Array:
    """(classes, classes): whose fixed membership parameters suit which restricted class, measured from ``first``."""
    count = n_classes(full)
    agree = np.ones((count, count), bool)
    agree[0] = np.arange(count) == first
    held = _membership_table(full, full.space.offset)
    is_fixed = _membership_table(full, ~full.space.estimated)
    theirs = _membership_table(restricted, params)
    if not theirs.keys() <= held.keys():  # Traits that are written otherwise cannot be compared by name.
        return agree
    for trait in held:
        values = theirs.get(trait, np.zeros(count))
        is_free = is_fixed[trait] == 0
        agree &= is_free[:, None] | np.isclose(held[trait][:, None], values - values[first])
    return agree


def _has_pairing(allowed: Array) -> bool:
    """Whether each row can be given a column of its own, among the pairs that are allowed."""
    return bool(allowed[optimize.linear_sum_assignment(allowed, maximize=True)].all())


def _lacking_in_classes(full: Problem, restricted: Fit, ours: Coordinates, theirs: Coordinates) -> str:
    """Why the full model's classes cannot each be one of the restricted model's, if they cannot."""
    params = typical_params(restricted)
    wanted = theirs.utility(central_coefficients(restricted.problem, params))
    reaches = np.zeros((len(wanted), len(wanted)), bool)
    for number, places in enumerate(full.heterogeneity.places):
        space = full.space.part(places)
        columns = space.contract(ours.columns.T).T
        held = ours.utility(space.offset)
        reaches[number] = [_is_combination(columns, each - held) for each in wanted]
    # Classes have no order, so any pairing will do.
    if not _has_pairing(reaches):
        return "the larger one fixes a coefficient where the restricted one does not, or at another value, or ties it"
    places = full.heterogeneity.places
    by_class = ours.columns[:, places[0] != places[-1]]
    if not all(_is_combination(by_class, each - wanted[0]) for each in wanted[1:]):
        return "the larger one has a coefficient common to all classes, where the restricted one's classes differ"
    pairings = (reaches & _memberships_agree(full, restricted.problem, params, first) for first in range(len(reaches)))
    if len(reaches) > 1 and not any(map(_has_pairing, pairings)):
        return "the larger one fixes a parameter of membership where the restricted one does not, or at another value"
    return ""


# Random coefficients, and willingness-to-pay space.


def _lacking_family(ours: LocalTastes, our_params: Array, theirs: LocalTastes, their_params: Array) -> str:
    """Which of the restricted model's tastes is no combination of the full one's in the same family, if any."""
    directions = ours.directions(our_params)
    families = ours.families(our_params)
    wanted = zip(theirs.mixing.random, theirs.spreads(their_params).T, theirs.families(their_params), strict=True)
    for position, spread, family in wanted:
        if not _is_combination(directions[:, families == family], spread, positive=family.startswith("censored")):
            name = theirs.problem.space.names[position]
            return f"{shown(name)} is {family} in the restricted one, and cannot be in the larger"
    return ""


def _lacking_in_tastes(full: Fit, restricted: Fit, ours: LocalTastes, theirs: LocalTastes) -> str:
    """Why no parameters of the full model give the restricted one's moments and families, if none do."""
    rng = np.random.default_rng(0)
    their_params = theirs.spread_out(typical_params(restricted), rng)
    target = theirs.moments(their_params)
    reason = ""
    for start in ours.starts(typical_params(full), rng):
        our_params = ours.matched(target, start)
        if not _is_negligible(ours.moments(our_params) - target, target):
            continue
        reason = _lacking_family(ours, our_params, theirs, their_params)
        if not reason:
            return ""
    return reason or (
        "no values of the larger one's free parameters give utility the restricted one's mean and covariance over "
        "people. They differ in a fixed value or a sign, or in which terms are random or correlated, or in their base"
    )


def lacking(full: Fit, restricted: Fit, ours: Coordinates, theirs: Coordinates) -> str:
    """What the full model cannot reproduce, if anything."""
    if not len(ours.offset):  # No column can be compared.
        return ""
    mixing = full.problem.heterogeneity.mixing
    if not mixing.dimensions and mixing.price is None:
        return _lacking_in_classes(full.problem, restricted, ours, theirs)
    our_tastes = LocalTastes.of(full.problem, ours)
    their_tastes = LocalTastes.of(restricted.problem, theirs)
    return _lacking_in_tastes(full, restricted, our_tastes, their_tastes)
