"""Whether one fit is a special case of another, however each is written.

Every check is of something that nesting requires, so a failure is a proof. Passing them all is not quite one.
"""

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import listing
from logitchoice.fitting.problem import Problem
from logitchoice.postestimation.comparison import matching, reproduction, shapes
from logitchoice.postestimation.comparison.by_design import check_designs
from logitchoice.postestimation.comparison.by_formula import check_formulas
from logitchoice.postestimation.comparison.coordinates import n_classes
from logitchoice.postestimation.comparison.refusals import refuse, refuse_other_cases
from logitchoice.postestimation.comparison.shifts import at_typical_traits, check_shifts
from logitchoice.postestimation.fit import Fit


def _random_names(problem: Problem) -> list[str]:
    """The coefficients whose spread is not held at zero."""
    positions = problem.heterogeneity.mixing.random
    return [problem.space.names[positions[q]] for q in reproduction.varying_dimensions(problem)]


def _check_heterogeneity(full: Problem, restricted: Problem) -> None:
    """Tastes that vary in the restricted model must vary in the full one, and over the same people."""
    random = _random_names(restricted)
    if random and not _random_names(full):
        refuse(f"only the restricted one has random coefficients, {listing(sorted(random))}")
    tastes_vary = random or n_classes(restricted) > 1
    if tastes_vary and full.data.census.n_units != restricted.data.census.n_units:
        refuse("they hold tastes constant over different panels")


def require_nested(full: Fit, restricted: Fit) -> Array | None:
    """Refuse fits of other choices, or that are not nested. Gives the matching of their slots, if they have rows."""
    if not np.isclose(full.data.census.n_cases, restricted.data.census.n_cases, rtol=1e-12):
        refuse_other_cases(full, restricted)
    check_shifts(full, restricted)
    full, restricted = at_typical_traits(full), at_typical_traits(restricted)
    places = None
    if full.data.has_local_rows and restricted.data.has_local_rows:
        places = check_designs(full, restricted)
    elif matching.fingerprints_agree(full.data, restricted.data):
        check_formulas(full, restricted)
    else:
        refuse_other_cases(full, restricted)
    reason = shapes.lacking_in_rule(full, restricted) or shapes.lacking_in_constraints(full, restricted)
    if reason:
        refuse(reason)
    _check_heterogeneity(full.problem, restricted.problem)
    return places
