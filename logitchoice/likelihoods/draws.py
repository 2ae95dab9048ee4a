"""Standard normal draws for each unit.

Any run of them is made on demand from the seed and the unit's rank, so none is stored, and none depends on how units
are grouped into blocks, threads or machines.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from logitchoice._typing import Array
from logitchoice.parallel import shared_table

DRAW_TYPES = ("adaptive", "sobol", "halton", "random")
HALVES = 2  # Draws come in two independent halves, whose difference measures the simulation error.

_BITS = 16
_HALTON_DROPPED = 100


@cache
def cell_centres() -> Array:
    """The centres of the equal cells into which Sobol points divide (0, 1)."""
    return (np.arange(2**_BITS) + 0.5) / 2**_BITS


@cache
def normal_quantiles() -> Array:
    return ndtri(cell_centres())


def scramble(keys: Array) -> Array:
    """Well-mixed 64-bit numbers from distinct ones (the SplitMix64 finaliser)."""
    keys = keys * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


@lru_cache(maxsize=64)
def _stream_keys(seed: int, stream: int, dimensions: int) -> Array:
    return np.random.SeedSequence([seed, stream]).generate_state(dimensions, np.uint64)


@shared_table
def _sobol_cells(dimensions: int, log_size: int, seed: int, stream: int) -> Array:
    points = qmc.Sobol(dimensions, seed=np.random.default_rng([seed, stream])).random_base2(log_size)
    return np.ascontiguousarray((points.T * 2**_BITS).astype(np.intp))


def _primes(count: int) -> list[int]:
    primes: list[int] = []
    candidate = 2
    while len(primes) < count:
        if all(candidate % prime for prime in primes):
            primes.append(candidate)
        candidate += 1
    return primes


@cache
def _reversed_digits(base: int) -> Array:
    """The radical inverse of every number of a few digits, so that several digits are reversed in one look-up."""
    table = np.zeros(1)
    while len(table) < 2048:
        table = ((table[:, None] + np.arange(base)) / base).reshape(-1)
    return table


def _radical_inverse(index: Array, base: int) -> Array:
    """Van der Corput's sequence: the digits of each index, mirrored about the point."""
    table = _reversed_digits(base)
    points = np.zeros(index.shape)
    weight = 1.0
    while index.any():
        index, digits = np.divmod(index, len(table))
        points += table[digits] * weight
        weight /= len(table)
    return points


@dataclass(frozen=True)
class Draws:
    """``count`` draws per unit. Different ``stream`` values give independent sets."""

    kind: str
    count: int
    dimensions: int
    seed: int
    stream: int = 0

    def half_size(self, half: int) -> int:
        """The first half has the odd draw."""
        return (self.count + 1 - half) // HALVES

    def _unit_keys(self, ranks: Array, half: int) -> Array:
        """(Q, n, 1) random bits."""
        keys = _stream_keys(self.seed, HALVES * self.stream + half, self.dimensions)
        return scramble(keys[:, None] + ranks.astype(np.uint64))[:, :, None]

    def cells(self, ranks: Array, half: int, run: slice) -> Array:
        """(Q, n, R) indices into `cell_centres`: one scrambled Sobol net, with its own digital shift for each unit."""
        log_size = max((self.half_size(0) - 1).bit_length(), 12)
        net = _sobol_cells(self.dimensions, log_size, self.seed, HALVES * self.stream + half)
        shifts = (self._unit_keys(ranks, half) >> np.uint64(64 - _BITS)).astype(np.intp)
        return net[:, None, run] ^ shifts

    def normals(self, ranks: Array, half: int, run: slice) -> Array:
        """(Q, n, R) standard normal draws."""
        if self.kind == "halton":
            return ndtri(self._halton_points(ranks, half, run))
        if self.kind == "random":
            return ndtri(self._random_points(ranks, half, run))
        return normal_quantiles().take(self.cells(ranks, half, run))

    def _halton_points(self, ranks: Array, half: int, run: slice) -> Array:
        """Units take successive stretches of one sequence, in order of rank."""
        first = _HALTON_DROPPED + ranks[:, None] * self.count + half * self.half_size(0)
        index = first + np.arange(run.start, run.stop)
        return np.stack([_radical_inverse(index, prime) for prime in _primes(self.dimensions)])

    def _random_points(self, ranks: Array, half: int, run: slice) -> Array:
        """Hashed counters. Their top 52 bits pick a cell of (0, 1), whose centre is never 0 or 1."""
        counters = np.arange(run.start, run.stop, dtype=np.uint64)
        bits = scramble(self._unit_keys(ranks, half) + counters)
        return ((bits >> np.uint64(12)) + 0.5) / 2.0**52


@shared_table
def population_nodes(dimensions: int, log_size: int, seed: int) -> Array:
    """(Q, R) nodes for integrating over the population: Sobol points and their mirror images, with unit variance."""
    points = qmc.Sobol(dimensions, seed=np.random.default_rng(seed)).random_base2(log_size - 1).T
    # Each margin takes the centres of equal cells; folding the first keeps its mirror images from repeating it.
    points = (np.floor(points * points.shape[1]) + 0.5) / points.shape[1]
    points[0] /= 2
    nodes = ndtri(np.concatenate([points, 1 - points], axis=1))
    return nodes / nodes.std(axis=1, keepdims=True)
