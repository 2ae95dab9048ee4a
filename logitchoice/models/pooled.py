"""The fixed-coefficient fit, with its rank and separation checks. Every model is this fit, or starts from it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from logitchoice._typing import Array
from logitchoice.estimation import firth
from logitchoice.estimation.identification import ROUNDING, Conditioned, Dependent, condition
from logitchoice.estimation.layout import Layout, Solution
from logitchoice.estimation.newton import EXACT, Optimum, Search, is_flat, maximise
from logitchoice.estimation.profile import Surface
from logitchoice.estimation.search import FitOptions, Likelihood, climb, coarse_start
from logitchoice.estimation.separation import find_separation
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.models import diagnostics
from logitchoice.parallel import total
from logitchoice.partitions import Blocks

if TYPE_CHECKING:
    from logitchoice.models.base import ChoiceModel

_SUSPICIOUS = 1e-5  # A direction with less than this share of its information at equal shares may be separating.
_UNSEEN_CHANGE = 2e-6  # in utility; it moves a standard error by half as large a share at most


@dataclass(frozen=True)
class Pooled:
    """A fixed-coefficient fit, in the conditioned coordinates of ``blocks``."""

    blocks: Blocks
    layout: Layout
    search: Search
    optimum: Optimum
    equal_shares: Array  # the information per choice there, for every coefficient

    @property
    def coefs(self) -> Array:
        return self.layout.full(self.optimum.params)

    @property
    def metric(self) -> Array:
        """The information per choice. For free coefficients it is the fit's, where extreme values no longer count."""
        metric = np.diag(np.where(np.diag(self.equal_shares) > 0, np.diag(self.equal_shares), 1))
        if self.optimum.converged:
            metric[np.ix_(self.layout.free, self.layout.free)] = self.optimum.evaluation.information / self.search.mass
        return metric

    def extended(self, model: "ChoiceModel", copies: int = 1, *others: Array) -> Layout:
        """The layout of a model whose parameters start with copies of these coefficients."""
        own = self.layout.user_matrix
        rest = len(model._names) - copies * len(own) - sum(map(len, others))
        return Layout(model._free, model._held, block_diag(*[own] * copies, *others, np.eye(rest)))


def column_sizes(model: "ChoiceModel") -> dict[str, Array]:
    """By part, the root mean square of each design column."""
    squares, rows, cases = total(model._pieces.gather(lambda s: (s.squares, len(s.rows), len(s.first))))
    return {
        part: np.sqrt(sums / (rows if part in ("generic", "specific") else cases)) for part, sums in squares.items()
    }


def conditioned(model: "ChoiceModel", free: Array, rotatable: Array) -> Conditioned:
    """Raises `IdentificationError` unless the free coefficients have full rank."""
    design, by_part = model._design, column_sizes(model)
    sizes = np.array([by_part[coefficient.part][coefficient.index_in_part] for coefficient in design.coefficients])
    precision = np.maximum(design.rounding_errors, ROUNDING)
    try:
        return condition(model._blocks, design.structure, sizes, free, rotatable, design.sparsity.split, precision)
    except Dependent as dependent:
        comparisons = model._blocks.sum(lambda block: (block.shape[0] - 1) * block.shape[1])
        raise diagnostics.dependence_error(design, dependent.sets, int(free.sum()), comparisons) from None


def penalised_surface(model: "ChoiceModel", solution: Solution) -> Surface:
    """The penalised likelihood around a fit that maximised it."""
    found = conditioned(model, model._free, model._free)
    layout = Layout(model._free, model._held, found.to_user)
    root = solution.root if found.to_user is None else np.linalg.solve(found.to_user, solution.root)
    search = Search(layout.block(found.metric), model._mass, EXACT * model._mass, FitOptions.maxiter)
    centre = layout.from_user(solution.extras["profile"]["centre"])
    return Surface(partial(firth.penalised, found.blocks, layout), centre, root[model._free], search)


def _information_is_stale(blocks: Blocks, layout: Layout, optimum: Optimum) -> bool:
    """Whether the last step, tiny on average, moved some cases enough to show in the error of a rare column."""
    if optimum.last_step is None or optimum.decrement < _UNSEEN_CHANGE**2 / 10:
        return False
    step = np.zeros(len(layout.free))
    step[layout.free] = optimum.last_step
    return max(blocks.map(lambda block: np.ptp(block.predictor(step), axis=0).max())) > _UNSEEN_CHANGE


def fit_pooled(model: "ChoiceModel", free: Array, held: Array, rotatable: Array, options: FitOptions) -> Pooled:
    design, found = model._design, conditioned(model, free, rotatable)
    layout, likelihood = Layout(free, held, found.to_user), Likelihood(LogitKernel(), found.blocks)
    search = Search(layout.block(found.metric), model._mass, EXACT * model._mass, options.maxiter)
    start = np.zeros(len(search.metric))
    if options.start_params is not None:
        start = layout.from_user(options.start_params)
    elif found.part_suffices:
        start = coarse_start(likelihood, layout, start, search)
    unpenalised = layout.objective(likelihood.evaluate)
    objective = partial(firth.penalised, found.blocks, layout) if options.penalty else unpenalised
    optimum = climb(objective, start, search, options.method)
    if not options.penalty and _information_is_stale(found.blocks, layout, optimum):
        again = maximise(objective, optimum.params, search)
        optimum = replace(again, iterations=optimum.iterations + again.iterations) if again.converged else optimum
    if options.penalty:
        optimum = firth.highest_maximum(objective, unpenalised, optimum, search)
    elif not optimum.converged or is_flat(optimum.evaluation.information, search, _SUSPICIOUS):
        groups = np.array(design.column_numbers)
        if separation := find_separation(found.blocks, layout, found.metric, groups):
            raise diagnostics.separation_error(design, found.blocks, *separation, offer_firth=model._is_plain_logit)
    return Pooled(found.blocks, layout, search, optimum, found.metric)
