"""Matching the latent classes of two fits. Classes are numbered by size, so their labels can switch between data."""

import itertools
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.solution import Solution
from logitchoice.fitting.problem import Problem
from logitchoice.pieces.classes import LatentClasses

_INFINITE_GAP = 10.0  # in standard errors, between a coefficient that has a finite estimate and one that has none


class Classes(NamedTuple):
    """What a fit's classes are known by. The columns are the design's coefficients, in order of name."""

    coefs: Array  # (C, K); NaN where there is no finite estimate
    errors: Array  # (C, K)
    exchangeable: Array  # (C, C): flags of the pairs that no fixed value or constraint tells apart

    def order_as(self, reference: "Classes") -> Array:
        """For each class of the reference, the one of these that is most like it."""
        from scipy.optimize import linear_sum_assignment

        units = np.sqrt(np.mean(self.errors**2 + reference.errors**2, axis=0))
        gaps = (reference.coefs[:, None] - self.coefs) / np.where(units > 0, units, np.inf)
        one_is_infinite = np.isnan(reference.coefs)[:, None] != np.isnan(self.coefs)
        gaps = np.where(one_is_infinite, _INFINITE_GAP, np.nan_to_num(gaps))
        _, order = linear_sum_assignment(np.where(self.exchangeable, (gaps**2).sum(axis=2), np.inf))
        return order


def _exchangeable(problem: Problem, classes: LatentClasses, params: Array) -> Array:
    count = len(classes.segments)
    flags = np.ones((count, count), bool)
    if problem.space.n_free == len(params):
        return flags
    for first, second in itertools.combinations(range(count), 2):
        order = np.arange(count)
        order[[first, second]] = second, first
        flags[first, second] = flags[second, first] = problem.space.contains(classes.kernel.reordered(params, order))
    return flags


def classes_of(problem: Problem, solution: Solution, covariance: Covariance) -> Classes | None:
    """None for a model that has no classes."""
    classes = problem.heterogeneity
    if not isinstance(classes, LatentClasses):
        return None
    estimates = solution.params
    errors = np.nan_to_num(np.linalg.norm(covariance.root, axis=1))
    if solution.undetermined:
        unknown = solution.undetermined.directions.any(axis=1)
        estimates = np.where(unknown, np.nan, estimates)
        errors = np.where(unknown, 0, errors)
    by_name = np.argsort([coefficient.name for coefficient in problem.design.coefficients])
    places = classes.places[:, by_name]
    return Classes(estimates[places], errors[places], _exchangeable(problem, classes, solution.params))
