"""The plain logit fit, with its rank and separation checks. Every model is this fit, or starts from it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation import diagnostics, firth
from logitchoice.estimation.identification import ROUNDING, Conditioned, Dependent, condition
from logitchoice.estimation.newton import Optimum, Search, inverse_root, is_flat, maximise
from logitchoice.estimation.profile import Surface
from logitchoice.estimation.search import FitOptions, Likelihood, Start, coarse_start, maximise_by
from logitchoice.estimation.separation import find_separation
from logitchoice.estimation.solution import Estimator
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import IdentificationError, listing
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.structure import Structure
from logitchoice.partitions import Blocks

_SUSPICIOUS = 1e-5  # A direction with less than this share of its information at equal shares may be separating.
_UNSEEN_CHANGE = 2e-6  # in utility; it moves a standard error by half as large a share at most


@dataclass(frozen=True)
class Pooled:
    """A plain logit fit, in the conditioned coordinates of its ``data``."""

    data: Dataset
    space: ParameterSpace
    search: Search
    optimum: Optimum
    equal_shares: Array  # the information per choice there, for every coefficient

    @property
    def coefs(self) -> Array:
        return self.space.full(self.optimum.params)

    @property
    def errors(self) -> Array:
        return np.linalg.norm(self.space.expand(inverse_root(self.optimum.evaluation.information)), axis=1)

    @property
    def metric(self) -> Array:
        """The information per choice. For free coefficients it is the fit's, where extreme values no longer count."""
        variation = np.diag(self.equal_shares)
        metric = np.diag(np.where(variation > 0, variation, 1))
        if self.optimum.converged:
            free = np.ix_(self.space.free, self.space.free)
            metric[free] = self.optimum.evaluation.information / self.search.n_choices
        return metric

    def conditioning(
        self, space: ParameterSpace, copies: int = 1, *others: Array, then: Array | None = None
    ) -> ParameterSpace:
        """A space whose parameters start with copies of these coefficients, and then some with other rotations.

        ``then`` is a further map of them all, on the way to the user's.
        """
        known = [*[self.space.user_matrix] * copies, *others]
        rest = len(space) - sum(map(len, known))
        variation = np.zeros(len(space))
        variation[: copies * len(self.space)] = np.tile(np.diag(self.equal_shares), copies)
        to_user = block_diag(*known, np.eye(rest))
        return space.conditioned(to_user if then is None else then @ to_user, variation)


def conditioned(data: Dataset, space: ParameterSpace, rotatable: Array | None = None) -> Conditioned:
    """Raises `IdentificationError` unless the design has full rank within this space of its coefficients."""
    design = data.design
    sizes = np.array([data.column_sizes[each.part][each.index_in_part] for each in design.coefficients])
    precision = np.maximum(design.rounding_errors, ROUNDING)
    try:
        return condition(data.blocks, design.structure, sizes, space, rotatable, design.sparsity.split, precision)
    except Dependent as dependent:
        comparisons = data.blocks.sum(lambda block: (block.shape[0] - 1) * block.shape[1])
        raise diagnostics.dependence_error(design, dependent.sets, space.n_free, comparisons) from None


def conditioned_traits(data: Dataset, part: str, space: ParameterSpace, rotatable: Array, fault: str) -> Conditioned:
    """The same for the columns of membership or of the scale. ``fault`` is a message, with a place for their names."""
    structure = Structure(2, 0, len(space), 0)

    def as_binary_logit(block: Block) -> Block:
        none = np.empty((0, 2, block.shape[1]))
        traits = getattr(block, part)
        return replace(block, structure=structure, generic=none, specific=none, individual=traits, alts=None)

    try:
        return condition(data.blocks.transform(as_binary_logit), structure, data.column_sizes[part], space, rotatable)
    except Dependent as dependent:
        columns = data.design.parts[part].columns
        raise IdentificationError(fault.format(listing(columns[at].name for at in dependent.sets[0]))) from None


def penalised_surface(data: Dataset, space: ParameterSpace, centre: Array, root: Array) -> Surface:
    """Firth's penalised likelihood around its maximum."""
    found = conditioned(data, space)
    space = found.space
    search = Search.exact(space.restrict_matrix(found.metric), data.n_choices, FitOptions.maxiter)
    objective = firth.objective(found.blocks, space)
    return Surface(objective, space.from_user(centre), space.from_user(root), search, is_penalised=True)


def _information_is_stale(blocks: Blocks, space: ParameterSpace, optimum: Optimum) -> bool:
    """Whether the last step, tiny on average, moved some cases enough to show in the error of a rare column."""
    if optimum.last_step is None or optimum.decrement < _UNSEEN_CHANGE**2 / 10:
        return False
    step = space.expand(optimum.last_step)
    return max(blocks.map(lambda block: np.ptp(block.predictor(step), axis=0).max())) > _UNSEEN_CHANGE


def _maximum(likelihood: Likelihood, space: ParameterSpace, start: Start, search: Search, method: str) -> Optimum:
    objective = space.objective(likelihood.evaluate)
    optimum = maximise_by(method, objective, start, search)
    if not _information_is_stale(likelihood.blocks, space, optimum):
        return optimum
    again = maximise(objective, optimum.params, search)
    return replace(again, iterations=optimum.iterations + again.iterations) if again.converged else optimum


def _penalised_maximum(
    likelihood: Likelihood, space: ParameterSpace, start: Start, search: Search, method: str
) -> Optimum:
    plain = space.objective(likelihood.evaluate)
    if start.information is not None:
        # On this much data the penalty moves the estimates little, and every step with it costs more than a Hessian.
        start = Start(maximise(plain, start.params, replace(search, tolerance=1e-3), start.information, False).params)
    penalised = firth.objective(likelihood.blocks, space)
    return firth.highest_maximum(penalised, plain, maximise_by(method, penalised, start, search), search)


def fit_pooled(
    data: Dataset, space: ParameterSpace, options: FitOptions | None = None, rotatable: Array | None = None
) -> Pooled:
    """Fit the design's coefficients. With no ``options``, the fit is the start of another model's."""
    is_start = options is None
    options = options or FitOptions()
    found = conditioned(data, space, rotatable)
    space = found.space
    likelihood = Likelihood(LogitKernel(), found.blocks)
    search = Search.exact(space.restrict_matrix(found.metric), data.n_choices, options.maxiter)

    start = Start(np.zeros(space.n_free))
    if options.start_params is not None:
        start = Start(space.from_user(options.start_params))
    elif found.part_suffices:
        start = coarse_start(likelihood, space, start.params, search)

    if options.estimator is Estimator.FIRTH:
        optimum = _penalised_maximum(likelihood, space, start, search, options.method)
    else:
        optimum = _maximum(likelihood, space, start, search, options.method)
        may_separate = not optimum.converged or is_flat(optimum.evaluation.information, search, _SUSPICIOUS)
        groups = np.array(data.design.column_numbers) if may_separate else None
        if groups is not None and (separation := find_separation(found.blocks, space, found.metric, groups)):
            raise diagnostics.separation_error(data.design, found.blocks, *separation, offer_firth=not is_start)
    return Pooled(data.with_blocks(found.blocks), space, search, optimum, found.metric)
