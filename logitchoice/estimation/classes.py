"""Finding the best of a latent class likelihood's many optima: all starts share each pass over the data."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.newton import Optimum, Search, maximise_together
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.partitions import Blocks
from logitchoice.progress import announce

_EM_STEPS = 6
_NEWTON_STEPS = 60
_SCREENING_TOLERANCE = 1e-3
_SAME_OPTIMUM = 0.005  # in log-likelihood


def scattered_starts(
    kernel: LatentKernel, pooled: Array, metric: Array, shared: Array, count: int, rng: np.random.Generator
) -> Array:
    """(S, P) starts: the one-class fit, moved at random by about a unit of utility, with equal shares."""
    noise = rng.standard_normal((count, kernel.n_classes, kernel.n_coefs))
    values, vectors = np.linalg.eigh(metric / np.sqrt(np.outer(np.diag(metric), np.diag(metric))))
    whitener = vectors / np.sqrt(np.maximum(values, 1e-6)) @ vectors.T / np.sqrt(np.diag(metric))
    reach = rng.uniform(0.3, 1.5, (count, 1, 1)) / np.sqrt(kernel.n_coefs)
    coefs = pooled * rng.lognormal(0, 0.3, (count, kernel.n_classes, 1)) + reach * noise @ whitener
    membership = np.zeros((count, (kernel.n_classes - 1) * kernel.n_traits))
    return np.hstack([coefs.reshape(count, -1), membership, np.tile(shared, (count, 1))])


def screen_starts(
    kernel: LatentKernel, panels: Blocks, space: ParameterSpace, starts: Array, search: Search
) -> list[Optimum]:
    """Take each start to its optimum, by EM steps and then Newton's, closely enough to rank them."""

    def objective(exact: bool, points: Array) -> list[Evaluation]:
        stacked = panels.sum(partial(kernel.evaluate_many, params=space.full(points), exact=exact))
        return [space.restrict(Evaluation(*each)) for each in zip(*stacked, strict=True)]

    announce(f"Searching from {len(starts)} starts")
    search = replace(search, tolerance=_SCREENING_TOLERANCE, most_halvings=10)
    by_em = replace(search, maxiter=min(_EM_STEPS, search.maxiter))
    by_newton = replace(search, maxiter=min(_NEWTON_STEPS, search.maxiter))
    nearer = maximise_together(partial(objective, False), list(starts), by_em)
    return maximise_together(partial(objective, True), [optimum.params for optimum in nearer], by_newton)


def ranked(optima: list[Optimum]) -> list[Optimum]:
    """The best first."""
    return sorted(optima, key=lambda optimum: -np.nan_to_num(optimum.evaluation.value, nan=-np.inf))


def count_best(optima: list[Optimum], reported: float = np.inf) -> int:
    """How many of the ranked optima are the first one; or, if a lower value is reported, get as high as that."""
    best = min(optima[0].evaluation.value, reported)
    return 1 + sum(bool(optimum.evaluation.value > best - _SAME_OPTIMUM) for optimum in optima[1:])
