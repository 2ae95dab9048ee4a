"""Holding a solution to the user's ``tol``: the most that a Newton step may still change an estimate."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import firth
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.exceptions import warn
from logitchoice.fitting.problem import Problem

_MOST_STEPS = 10
_ROUNDING = 1e-6  # in standard errors: steps this short that no longer shrink are the arithmetic's own noise


def _score_function(problem: Problem, solution: Solution) -> Callable[[Array], Array]:
    """The gradient, in the free parameters, of what the fit maximised."""
    space = problem.space
    if solution.estimator is Estimator.FIRTH:
        objective = firth.objective(problem.data.blocks, space)
    else:
        objective = space.objective(problem.heterogeneity.maximised(problem.data, solution).evaluate)
    return lambda params: objective(params[space.free], 1).score


def settled(problem: Problem, solution: Solution, tol: float) -> Solution:
    """The solution after as many more steps as it takes. They are so short that its information still holds."""
    if not solution.converged or not problem.space.n_free:
        return solution
    if solution.simulation:
        error = solution.simulation.errors.max()
        if error > tol:
            warn(f"tol={tol:g} is not met: the estimates have simulation errors of up to {error:.2g}. Raise draws.")
        return solution

    score_at = _score_function(problem, solution)
    params, root = solution.params, np.nan_to_num(solution.root)
    last_length = np.inf
    for steps in range(_MOST_STEPS):
        position = root[problem.space.free].T @ score_at(params)
        step, length = root @ position, float(np.linalg.norm(position))
        if np.abs(step).max() <= tol or last_length / 2 < length < _ROUNDING:
            convergence = replace(solution.convergence, iterations=solution.convergence.iterations + steps)
            profile = solution.profile and replace(solution.profile, centre=params)
            return replace(solution, params=params, convergence=convergence, profile=profile)
        params, last_length = params + step, length
    return solution.failed(f"Newton's steps stay longer than tol={tol:g}.")
