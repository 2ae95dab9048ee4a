"""The plain logit under an elastic net: the checks that its unpenalised terms need, its zeros, and its errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation import diagnostics
from logitchoice.estimation.active_set import DEPENDENT
from logitchoice.estimation.pooled import conditioned
from logitchoice.estimation.proximal import Arrival, Climb, Limits, Penalty
from logitchoice.estimation.separation import find_separation
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import IdentificationError, SeparationError, listing, warn

_SUSPICIOUS_GAP = 20.0  # in utility. A search that follows a separating direction ends well beyond it.
_TIED = 1e-6  # A zero whose score is within this share of its penalty is on the point of entering.


@dataclass(frozen=True)
class Trimming:
    """What becomes of the penalised coefficients once the maximum is found."""

    least_size: float = 0.0  # Smaller ones are set to zero.
    counts_zeros: bool = False  # whether zeros count as estimates all the same, with standard errors
    refit: bool = False  # whether the others are then estimated again, with no penalty


def _maximum(data: Dataset, space: ParameterSpace, penalty: Penalty, start: Array | None, limits: Limits) -> Arrival:
    """Raises `IdentificationError` or `SeparationError` if the terms with no penalty call for it."""
    unpenalised = space.holding(penalty.lasso + penalty.ridge > 0, space.offset)
    advice = " Those terms are not penalised: a positive alpha on them, with no refit, would also do."
    try:
        found = conditioned(data, unpenalised) if unpenalised.n_free else None
    except IdentificationError as error:
        raise IdentificationError(f"{error}{advice}") from None

    with np.errstate(over="ignore", invalid="ignore"):
        arrival = Climb(data, space, penalty, limits).run(start)

    # The penalty bounds every direction in which a penalised coefficient moves, so only the others can separate.
    if found and arrival.widest_gap > _SUSPICIOUS_GAP:
        groups = np.array(data.design.column_numbers)
        if separation := find_separation(found.blocks, found.space, found.metric, groups):
            cause = diagnostics.separation_error(data.design, found.blocks, *separation, offer_firth=False)
            raise SeparationError(f"{cause}{advice}", cause.terms, cause.cases)
    return arrival


def _triangle(arrival: Arrival, ridge: Array, among: Array) -> tuple[Array, Array]:
    """``R`` with ``R'R`` the penalised information of some coefficients; and flags of the dependent ones."""
    if not among.any():
        return np.empty((0, 0)), np.zeros(0, bool)
    matrix, _ = arrival.surface.least_squares(arrival.expansion, arrival.params, ridge, among)
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    is_dependent = np.abs(np.diag(triangle)) < DEPENDENT * np.linalg.norm(matrix, axis=0)
    return triangle, is_dependent & (ridge[among] == 0)


def _ties(arrival: Arrival, space: ParameterSpace, penalty: Penalty) -> list[str]:
    """A note, if the lasso could as well have chosen other columns."""
    scores = np.abs(arrival.surface.user_score(arrival.expansion))
    among = (arrival.params != 0) | (scores >= (1 - _TIED) * penalty.lasso)
    among &= space.free & arrival.expansion.selection.flags
    triangle, is_dependent = _triangle(arrival, penalty.ridge, among)
    if not is_dependent.any():
        return []
    last = int(is_dependent.argmax())
    lengths = np.linalg.norm(triangle, axis=0)
    shares = np.abs(solve_triangular(triangle[:last, :last], triangle[:last, last])) * lengths[:last] / lengths[last]
    members = np.flatnonzero(among)[[*np.flatnonzero(shares > _TIED), last]]
    return [
        f"{listing((space.names[at] for at in members), 12)} are collinear, and the lasso has no reason to prefer one "
        "of them: other coefficients may give the same probabilities and the same penalty. Drop one, or use an L1_wt "
        "below 1, which shares the effect among them."
    ]


def _root(arrival: Arrival, ridge: Array, kept: Array) -> Array:
    """Of the inverse of the kept coefficients' penalised information, with zeros for the others."""
    triangle, is_dependent = _triangle(arrival, ridge, kept)
    root = np.zeros((len(kept), max(len(triangle), 1)))  # The delta method needs a column, even if all are zero.
    root[kept, : len(triangle)] = np.nan if is_dependent.any() else np.linalg.inv(triangle)
    return root


def fit_elastic_net(
    data: Dataset, space: ParameterSpace, penalty: Penalty, start: Array | None, limits: Limits, trimming: Trimming
) -> Solution:
    """The space may have fixed values, whose penalty must be zero, but no ties."""
    arrival = _maximum(data, space, penalty, start, limits)
    convergence = arrival.convergence
    notes = _ties(arrival, space, penalty) if convergence.converged else []
    for note in notes:
        warn(note)

    is_small = (penalty.lasso + penalty.ridge > 0) & (np.abs(arrival.params) < trimming.least_size)
    is_zero = is_small | ((penalty.lasso > 0) & (arrival.params == 0))
    params = np.where(is_zero, 0.0, arrival.params)
    kept = space.free if trimming.counts_zeros else space.free & ~is_zero
    if trimming.refit and convergence.converged:
        penalty = Penalty(*np.zeros((2, len(space))))
        arrival = _maximum(data, space.holding(is_zero, params), penalty, params, limits)
        convergence = replace(arrival.convergence, iterations=convergence.iterations + arrival.convergence.iterations)
    elif trimming.counts_zeros or not np.array_equal(params, arrival.params):
        arrival = arrival._replace(params=params, expansion=arrival.surface.expansion(params, kept))

    return Solution(
        params=arrival.params,
        root=_root(arrival, penalty.ridge, kept),
        llf=float(arrival.expansion.value),
        convergence=convergence,
        estimator=Estimator.REGULARISED,
        notes=tuple(notes),
    )
