"""Shares under the first-choice rule, with errors from draws of the parameters.

These shares are steps in the parameters, so their derivative is zero, and the delta method would call them certain.
Krinsky and Robb's method computes them afresh at each draw. In its `Sums`, the changes from the estimates to each draw
take the place of the Jacobian, and go through every mean and difference as that does.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from logitchoice._typing import Array
from logitchoice.estimation.parameters import Role
from logitchoice.fitting.centring import Recentring
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.draws import population_nodes
from logitchoice.likelihoods.first_choice import taking_the_best
from logitchoice.likelihoods.personal import Personal
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.shifted import ShiftedPopulation
from logitchoice.parallel import total
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.editing import View
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import critical_value
from logitchoice.postestimation.people import People
from logitchoice.postestimation.posteriors import Predictor
from logitchoice.postestimation.scenarios import Averaging, Sums

_FEWEST_DRAWS = 256
# A change from the estimates to a draw needs fewer nodes than a share does, where many people share them out.
_NODES_PER_GROUP = 8192
_NODES_PER_PERSON = (32, 1024)
_CASES_PER_BATCH = 64
_MOST_BATCHES = 32


def parameter_draws(fit: Fit, seed: int) -> Array:
    """(draws, P), with exactly the estimates' mean and covariance. Under a scale, they have those at a typical one."""
    params, root = fit.at_typical_scale
    root = root[:, : root.shape[1] - fit.open_directions.shape[1]]
    root = np.linalg.qr(root.T)[1].T  # A bootstrap's has a column for each replicate.
    size = max(root.shape[1], 1)
    nodes = population_nodes(size, (max(4 * size, _FEWEST_DRAWS) - 1).bit_length(), seed)
    left, _, right = np.linalg.svd(nodes, full_matrices=False)
    draws = params + (root @ (left @ right)[: root.shape[1]]).T * np.sqrt(nodes.shape[1])
    if fit.solution.scale_centre is None:
        return draws
    back = Recentring(fit.problem.heterogeneity.level, fit.space.positions(Role.SCALE), -fit.solution.scale_centre)
    return np.array([back(each) for each in draws])


def _picks(population: Predictor, block: Block) -> Array:
    probabilities = taking_the_best(population).probabilities(block)  # type: ignore[type-var]
    return block.alternative_totals(probabilities * block.choice_weights)


def _case_by_case(population: ShiftedPopulation, block: Block) -> Personal:
    """Each case as a person, with its batch of the nodes at its own traits. Few cases may share their traits."""
    batch_of, positions = population.dealt(block)
    own, traits, mixing = positions[batch_of], block.means.T, population.mixing
    vectors = mixing.vectors(mixing.tastes_at(population.params, population.nodes[:, own], traits))
    weights = np.ones(own.shape) if population.weights is None else population.weights[own]
    weights /= weights.sum(axis=1, keepdims=True)
    owners = np.zeros(block.cases.max() + 1, int)
    owners[block.cases] = np.arange(len(own))
    return Personal(population.kernel, owners, vectors.swapaxes(0, 1), weights, traits, slopes=None, gradients=None)


def _rough_picks(population: Predictor, block: Block) -> Array:
    """The same, with a population's nodes shared out among the cases."""
    batches = min(block.shape[1] // _CASES_PER_BATCH, _MOST_BATCHES)
    if not isinstance(population, Population) or population.membership or not population.is_mixture or batches < 2:
        return _picks(population, block)
    shared_out = replace(population, batches=2 ** (batches.bit_length() - 1))
    if isinstance(shared_out, ShiftedPopulation):
        return _picks(_case_by_case(shared_out, block), block)
    return total(_picks(batch, block.take(cases)) for batch, cases in shared_out.batched(block))


def _means(averaging: Averaging, params: Array | None) -> Array:
    """(cells, A): in full at the estimates, or roughly at these parameters."""
    picks = _picks if params is None else _rough_picks

    def of_views(population: Predictor, views: Iterable[View]) -> tuple[Array, float]:
        return total((picks(population, view.block), view.block.choice_weights.sum()) for view in views)

    fit = averaging.fit
    if averaging.people:
        cells = averaging.cohort_sums(of_views, order=0, params=params)
    else:
        population = fit.population if params is None else fit.problem.heterogeneity.population(params)
        cells = averaging.batch_sums(partial(of_views, population))
    with np.errstate(invalid="ignore"):  # A group may have no weight.
        return np.array([sums / weight for sums, weight in cells])


def first_choice_means(averaging: Averaging, draws: Array) -> list[Sums]:
    """Each cell's shares, (A,), and their change at each draw."""
    values = _means(averaging, None)
    if averaging.people:
        people_per_group = max(averaging.sample.n_units // averaging.n_groups, 1)
        nodes = int(np.clip(2 ** (_NODES_PER_GROUP // people_per_group).bit_length(), *_NODES_PER_PERSON))
        averaging = replace(averaging, people=People.of(averaging.fit, averaging.sample, draws=nodes))
    at_estimates = _means(averaging, averaging.fit.params)
    changes = np.stack([_means(averaging, each) - at_estimates for each in draws], axis=-1)
    return [Sums(*cell) for cell in zip(values, changes, strict=True)]


def to_root(fit: Fit, count: int) -> Array:
    """What turns the changes at so many draws into a root of their covariance, laid out as the fit's own."""
    centring = (np.eye(count) - 1 / count) / np.sqrt(count)
    return np.hstack([centring, np.zeros((count, fit.open_directions.shape[1]))])


def percentile_interval(values: Array, changes: Array, lowest: float, df: float, alpha: float) -> tuple[Array, Array]:
    """The draws' percentiles, taken as far out as the fit's t distribution asks."""
    tail = ndtr(-critical_value(alpha, df))
    lower, upper = np.clip(values + np.quantile(changes, [tail, 1 - tail], axis=1), lowest, 1)
    return np.minimum(lower, values), np.maximum(upper, values)


def with_draws(found: Derived, cells: list[Sums], seed: int, lowest: float) -> Derived:
    """First-choice shares, or their changes, with the draws' intervals and a statement of the method."""
    changes = np.concatenate([cell.jacobian for cell in cells])
    facts = {
        "Errors": f"Krinsky and Robb's, from {changes.shape[1]:,} draws of the parameters with seed {seed}",
    }
    if (found.errors == 0).any():
        facts["Errors"] += "; zero where no draw changed the share"
    interval = partial(percentile_interval, found.values, changes, lowest, found.df)
    no_test = np.full(len(found.values), np.nan)  # The draws are far from normal, and the interval says more.
    return replace(found, interval=interval, z=no_test, facts={**facts, **found.facts})
