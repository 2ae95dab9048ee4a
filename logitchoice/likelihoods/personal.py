"""Predictions for people whose choices are known: averages over each one's own posterior, with their derivatives.

The parameters move a posterior in two ways. They move its vectors, and through the likelihood of the person's choices
they move its weights. See docs/predict.md.

After a calibration the vectors have the new constants, while the weights keep those that explain the choices.
Derivatives are then in both sets of parameters: the P calibrated ones, and then the P fitted ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK, Block
from logitchoice.likelihoods.draws import HALVES
from logitchoice.likelihoods.kernel import ChoiceKernel, Response
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.mixed import MixedKernel, Placed
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.likelihoods.panel import Panel, posterior
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.structure import Structure
from logitchoice.parallel import stop_if_abandoned

_DOUBLES_PER_TILE = DOUBLES_PER_BLOCK // 4  # Several arrays of this size are at work together.
_SAME_TRAIT = 1e-12  # of its largest value


def _in_posterior(gradients: Array, weights: Array) -> Array:
    """The gradients (n, P, R) of the logs of weights (n, R) that add up to one, from those before they were made to."""
    return gradients - gradients @ weights[:, :, None]


def _in_one_half(derivatives: Array, axis: int, of_fitted: bool) -> Array:
    """With zeros for the other set of parameters."""
    zeros = np.zeros_like(derivatives)
    return np.concatenate([zeros, derivatives] if of_fitted else [derivatives, zeros], axis)


def with_calibrated_classes(posteriors: Population, calibrated: Population) -> Population:
    """What `over_classes` gives, with the vectors of a calibrated population."""
    assert calibrated.jacobian is not None

    def membership(block: Block) -> tuple[Array, Array]:
        assert posteriors.membership is not None
        weights, gradients = posteriors.membership(block)
        return weights, _in_one_half(gradients, 1, of_fitted=True)

    return replace(calibrated, jacobian=_in_one_half(calibrated.jacobian, 2, of_fitted=False), membership=membership)


def over_classes(
    kernel: LatentKernel, population: Population, panel: Panel, params: Array, owners: Array, order: int
) -> Population:
    """The population of the classes, with each case's weights its owner's posterior. ``owners`` index the panel."""
    assert population.jacobian is not None
    vectors = population.vectors.T[:, None, :].repeat(len(panel), axis=1)
    given = kernel.choice.conditional(panel, vectors, order)
    _, weights = posterior(kernel.log_priors(panel.membership, params) + given.loglike)
    gradients = np.empty((len(panel), 0, kernel.n_classes))
    if order:
        of_choices = np.einsum("knc,ckp->npc", given.score, population.jacobian)
        of_traits = np.tensordot(panel.membership, kernel.split(np.eye(len(params)))[1], (1, 2))
        gradients = _in_posterior(of_choices + of_traits, weights)

    def membership(block: Block) -> tuple[Array, Array]:
        people = owners[block.cases]
        return weights[people].T, np.ascontiguousarray(gradients[people].T)

    rivals = tuple(replace(rival, membership=membership) for rival in population.rivals)
    return replace(population, membership=membership, rivals=rivals)


class _Slopes(NamedTuple):
    """The cells of the vectors' Jacobian that are not zero throughout."""

    entries: Array  # (E,): each one's entry of the vector
    to_params: Array  # (E, P): a one at each one's parameter
    values: Array  # (n, E, R)


def _vectors_at(mixing: Mixing, params: Array, nodes: Array, traits: Array, order: int) -> tuple[Array, _Slopes | None]:
    """People's vectors (K, n, R) at their (Q, n, R) nodes, and at first order how the parameters move them."""
    multipliers = mixing.multipliers(nodes)
    tastes, links = mixing.tastes(params, multipliers, order, traits)
    if not order:
        return mixing.vectors(tastes), None
    k, c = mixing.cells
    p = np.arange(len(params))
    values = multipliers[c]
    values[mixing.of_shifts] *= mixing.rates(traits).T[:, :, None]
    for coefficient, (slope,) in links.items():
        values[k == coefficient] *= slope
    if money := mixing.money:
        # Every coefficient is the scale times its value in money, so the scale's parameters move them all.
        of_scale = k == money.price
        values[(k < money.n_coefs) & ~of_scale] *= tastes[money.price]
        moved, by = np.nonzero(np.tile(of_scale, (money.n_coefs, 1)))
        values = np.concatenate([values[~of_scale], money.per_unit_scale(tastes)[moved] * values[by]])
        k, p = np.r_[k[~of_scale], moved], np.r_[p[~of_scale], by]
    return mixing.vectors(tastes), _Slopes(k, np.eye(len(params))[p], values.swapaxes(0, 1))


def _tiles(owners: Array, most: int) -> Iterator[tuple[Array, Array]]:
    """People (n,) with equally many of these cases, and those cases (n, T). There are at most ``most`` in a tile."""
    order = np.argsort(owners, kind="stable")
    _, firsts, counts = np.unique(owners[order], return_index=True, return_counts=True)
    # Someone with more cases than a tile holds comes several times.
    starts = np.flatnonzero((np.arange(len(owners)) - firsts.repeat(counts)) % most == 0)
    lengths = np.diff(starts, append=len(owners))
    for length in np.unique(lengths).tolist():
        cases = order[starts[lengths == length][:, None] + np.arange(length)]
        step = most // length
        for first in range(0, len(cases), step):
            stop_if_abandoned()
            yield owners[cases[first : first + step, 0]], cases[first : first + step]


class _Tile(NamedTuple):
    """The ``T`` cases of each of ``n`` people, at each of their ``R`` vectors."""

    people: Array  # (n,)
    cases: Array  # (n, T)
    design: Array  # (K, J, n, T)
    flat: Block  # a case for each case and vector, with its index as the offset, and no coefficients

    def shaped(self, values: Array) -> Array:
        """(..., n T R) as (..., n, T, R)."""
        return values.reshape(*values.shape[:-1], *self.cases.shape, -1)


@dataclass(frozen=True)
class Personal:
    """Some people, each with weighted vectors of their own. It predicts their cases as a `Population` does."""

    kernel: ChoiceKernel
    owners: Array  # (cases,): for each of the sample's cases, which of these people it belongs to
    vectors: Array  # (n, K, R)
    weights: Array  # (n, R)
    traits: Array  # (n, Z): those in the means of their vectors
    slopes: _Slopes | None  # None where no derivatives are wanted
    gradients: Array | None  # (n, P, R): of the weights' logs

    @classmethod
    def of(
        cls, kernel: MixedKernel, placed: Placed, params: Array, owners: Array, order: int, calibrated: Array | None
    ) -> "Personal":
        """The posteriors of a panel's people. Only at first order can it give `shares`."""
        placed = placed.moved_to(params)
        halves = [kernel.nodes(placed, half, slice(0, kernel.draws.half_size(half))) for half in range(HALVES)]
        nodes, log_weights = (np.concatenate(parts, axis=-1) for parts in zip(*halves, strict=True))
        vectors, slopes = _vectors_at(kernel.mixing, params, nodes, placed.panel.means, order)

        choice = kernel.choices.choice
        step = max(DOUBLES_PER_BLOCK // (placed.panel.width(len(vectors), order) * kernel.draws.count), 1)
        runs = [slice(first, first + step) for first in range(0, len(placed.panel), step)]
        given = [choice.conditional(placed.panel[run], vectors[:, run], order) for run in runs]
        _, weights = posterior(np.concatenate([each.loglike for each in given]) + log_weights)
        gradients = None
        if slopes is not None:
            scores = np.concatenate([each.score for each in given], axis=1).swapaxes(0, 1)
            gradients = _in_posterior(slopes.to_params.T @ (scores[:, slopes.entries] * slopes.values), weights)
        if calibrated is not None:
            vectors, slopes = _vectors_at(kernel.mixing, calibrated, nodes, placed.panel.means, order)
            if slopes is not None and gradients is not None:
                slopes = slopes._replace(to_params=_in_one_half(slopes.to_params, 1, of_fitted=False))
                gradients = _in_one_half(gradients, 1, of_fitted=True)
        return cls(choice, owners, vectors.swapaxes(0, 1), weights, placed.panel.means, slopes, gradients)

    @property
    def n_params(self) -> int:
        assert self.gradients is not None
        return self.gradients.shape[1]

    def _require_own_traits(self, block: Block) -> None:
        own = self.traits[self.owners[block.cases]]
        if (np.abs(block.means.T - own) > _SAME_TRAIT * np.abs(self.traits).max(axis=0)).any():
            raise LogitChoiceError(
                "conditional=True uses each person's tastes as their own choices showed them, so their traits in "
                "means= must stay as they were in the estimation data. To change those, use conditional=False."
            )

    def _each_tile(self, block: Block) -> Iterator[_Tile]:
        self._require_own_traits(block)
        slots, draws = block.shape[0], self.weights.shape[1]
        design = block.expanded()
        for people, cases in _tiles(self.owners[block.cases], max(_DOUBLES_PER_TILE // (slots * draws), 1)):
            own = design[:, :, cases]
            index = np.ascontiguousarray(own.transpose(1, 2, 3, 0)) @ self.vectors[people, : len(design)]
            if block.offset is not None:
                index += block.offset[:, cases, None]
            size = cases.size * draws
            flat = Block(
                structure=Structure(block.structure.n_alts, 0, 0, 0),
                generic=np.empty((0, slots, size)),
                individual=np.empty((0, size)),
                specific=np.empty((0, slots, size)),
                membership=np.empty((0, size)),
                means=np.empty((0, size)),
                scale=block.scale[:, cases.ravel()].repeat(draws, axis=1),
                alts=None if block.alts is None else block.alts[:, cases.ravel()].repeat(draws, axis=1),
                offset=index.reshape(slots, size),
                counts=None,
                trials=None,
                weights=np.broadcast_to(1.0, size),
                cases=np.broadcast_to(0, size),
                rows=np.broadcast_to(0, (1, size)),
            )
            yield _Tile(people, cases, own, flat)

    def _others(self, block: Block) -> Array:
        """The entries of a vector that are not coefficients. They are the same for everyone."""
        return self.vectors[0, block.structure.size :, 0]

    def _by_case(self, block: Block, of_tile: Callable[[_Tile, Array], Array]) -> Array:
        """(J, n), from a function of each tile and its (n, 1, R) weights."""
        values = np.empty(block.shape)
        for tile in self._each_tile(block):
            values[:, tile.cases] = of_tile(tile, self.weights[tile.people, None])
        return values

    def probabilities(self, block: Block) -> Array:
        def of_tile(tile: _Tile, weights: Array) -> Array:
            response = self.kernel.response(tile.flat, self._others(block)[None])
            return _mean(tile.shaped(response.probabilities[0]), weights)

        return self._by_case(block, of_tile)

    def log_probabilities(self, block: Block) -> Array:
        def of_tile(tile: _Tile, weights: Array) -> Array:
            return _in_logs(tile, self.kernel.response(tile.flat, self._others(block)[None]), weights)[0]

        return self._by_case(block, of_tile)

    def utilities(self, block: Block) -> Array:
        def of_tile(tile: _Tile, weights: Array) -> Array:
            return _mean(tile.shaped(self.kernel.utilities(tile.flat, self._others(block))), weights)

        return self._by_case(block, of_tile)

    def shares(self, block: Block, slot_weights: Array, logs: bool = False) -> tuple[Array, Array]:
        """``sum_n c_j P_j``, or ``sum_n c_j ln P_j``, by alternative, (A,); and its Jacobian (A, P)."""
        assert self.gradients is not None
        slots, n = block.shape
        # Only differences in utility matter, so the first slot's stands still. Each other slot gets a column.
        point = np.r_[np.zeros(slots - 1), self._others(block)]
        columns = np.eye(slots)[1:, :, None]
        structure = Structure(block.structure.n_alts, slots - 1, 0, 0)

        values = np.empty((slots, n))
        jacobians = np.empty((slots, n, self.n_params))
        for tile in self._each_tile(block):
            flat = replace(tile.flat, structure=structure, generic=columns.repeat(tile.flat.shape[1], axis=2))
            response = self.kernel.response(flat, point[None])
            weights = self.weights[tile.people, None]
            # The amounts are the weights of each vector's log-probabilities in a change of the value.
            if logs:
                values[:, tile.cases], amounts = _in_logs(tile, response, weights)
            else:
                amounts = tile.shaped(response.probabilities[0]) * weights
                values[:, tile.cases] = amounts.sum(axis=-1)
            jacobians[:, tile.cases] = amounts @ self.gradients[tile.people].swapaxes(1, 2)
            if len(point):
                log_slopes = tile.shaped(response.log_derivatives(np.eye(len(point)))[0])
                jacobians[:, tile.cases] += self._through_vectors(tile, log_slopes, amounts)

        by_param = jacobians.transpose(2, 0, 1) * slot_weights
        jacobian = np.column_stack([block.alternative_totals(each) for each in by_param])
        return block.alternative_totals(values * slot_weights), jacobian

    def _through_vectors(self, tile: _Tile, log_slopes: Array, amounts: Array) -> Array:
        """(J, n, T, P), from the slopes (D, J, n, T, R) in each later slot's index and in the other entries."""
        assert self.slopes is not None
        directions, slots, n, tasks, draws = log_slopes.shape
        size = len(tile.design)
        n_others = directions - (slots - 1)

        # The sum over vectors comes first, as one product for each person. What is left is small.
        terms = np.empty((n, directions, slots, tasks, draws))
        np.multiply(log_slopes, amounts, out=np.moveaxis(terms, 0, 2))
        summed = terms.reshape(n, -1, draws) @ self.slopes.values[tile.people].swapaxes(1, 2)

        # How far each entry of the vector moves each direction.
        reach = np.zeros((size + n_others, directions, n, tasks))
        reach[:size, : slots - 1] = tile.design[:, 1:] - tile.design[:, :1]
        reach[size:, slots - 1 :] = np.eye(n_others)[:, :, None, None]
        by_cell = np.einsum("ndjte,ednt->jnte", summed.reshape(*terms.shape[:-1], -1), reach[self.slopes.entries])
        return by_cell @ self.slopes.to_params


def _mean(values: Array, weights: Array) -> Array:
    """(J, n, T, R) values, averaged with (n, 1, R) weights."""
    return (values @ weights.swapaxes(1, 2))[..., 0]


def _in_logs(tile: _Tile, response: Response, weights: Array) -> tuple[Array, Array]:
    """The log of each mean probability, (J, n, T); and each vector's share of it, (J, n, T, R)."""
    return posterior(tile.shaped(response.log_probabilities[0]) + np.log(weights.clip(np.finfo(float).tiny)))
