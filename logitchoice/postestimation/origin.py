"""What a derived quantity remembers of its fit, so that it can be pooled with the same quantity of other fits."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.equations import Equations, written
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.fitting.clustering import is_survey
from logitchoice.fitting.problem import Problem
from logitchoice.formula.columns import plain_label
from logitchoice.postestimation.switching import Classes, classes_of
from logitchoice.postestimation.weighting import Calibration, Priors


def _constraints(problem: Problem) -> frozenset[str]:
    """Each equation as text that does not depend on the order of the parameters."""
    names = problem.space.names
    texts = []
    for weights, value in zip(*problem.restrictions.constraints, strict=True):
        used = sorted(np.flatnonzero(weights).tolist(), key=names.__getitem__)
        texts += written(Equations(weights[None, used], np.array([value])), [names[place] for place in used])
    return frozenset(texts)


def _specification(
    problem: Problem, solution: Solution, covariance: Covariance, priors: Priors | None, calibration: Calibration | None
) -> dict[str, object]:
    design = problem.design
    mixing = problem.heterogeneity.mixing
    names = problem.space.names
    is_binary = design.roles.outcome.is_binary
    has_base = design.structure.n_individual and not is_binary
    return {
        "outcomes": design.outcome_name,
        "events": design.alternatives[1] if is_binary else None,
        "base alternatives": design.alternatives[design.base] if has_base else None,
        "parameters": frozenset(names),
        # With the same parameters, other levels mean another base.
        "base levels": frozenset(
            f"{factor.code} = {plain_label(level)}" for factor in design.factors for level in factor.levels or ()
        ),
        "distributions": frozenset(
            f"{names[place]}: {family}" for place, family in zip(mixing.random, mixing.families, strict=True)
        ),
        "fixed values": frozenset(f"{name} = {value:.10g}" for name, value in problem.restrictions.fixed.items()),
        "constraints": _constraints(problem),
        "weights": "sampling weights" if design.roles.weights is not None else "none",
        "offsets": frozenset(map(str, design.roles.offset_columns)),
        "population shares": priors and tuple(priors.shares),
        "target shares": calibration.description if calibration else "none",
        "estimators": solution.estimator.value,
        "covariances": covariance.type + " in a survey design" * is_survey(covariance.options),
    }


def _complete_df(problem: Problem, covariance: Covariance) -> float:
    # A few groups can hold any number of choices.
    if np.isfinite(covariance.df) or problem.design.grouped:
        return covariance.df
    return problem.data.census.n_cases - problem.space.n_free


@dataclass(frozen=True, eq=False)
class Origin:
    """A few facts about a fit. It holds none of the data."""

    nobs: float
    n_units: float | None
    df: float  # that complete data have
    converged: bool
    estimator: Estimator
    specification: Mapping[str, object]  # what fits of one model share, under the plural that names it
    classes: Classes | None  # None where the quantity does not depend on how classes are numbered

    @classmethod
    def of(
        cls,
        problem: Problem,
        solution: Solution,
        covariance: Covariance,
        priors: Priors | None,
        calibration: Calibration | None,
    ) -> "Origin":
        census = problem.data.census
        return cls(
            nobs=census.n_cases,
            n_units=None if problem.design.roles.panel is None else census.n_units,
            df=_complete_df(problem, covariance),
            converged=solution.converged,
            estimator=solution.estimator,
            specification=_specification(problem, solution, covariance, priors, calibration),
            classes=classes_of(problem, solution, covariance),
        )
