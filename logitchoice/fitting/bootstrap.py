"""The bootstrap: the fit again under resampled weights, from a warm start."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import resampling
from logitchoice.estimation.covariance import Clusters, cluster_scores
from logitchoice.estimation.newton import Optimum
from logitchoice.estimation.resampling import Support, Urns
from logitchoice.estimation.search import refit
from logitchoice.estimation.signs import Signs
from logitchoice.estimation.solution import Solution
from logitchoice.exceptions import SeparationError, listing, warn
from logitchoice.fitting.centring import CentredScale
from logitchoice.fitting.neighbourhood import Neighbourhood
from logitchoice.fitting.problem import Problem
from logitchoice.parallel import on_one_thread, thread_map
from logitchoice.progress import announce

MOST_FAILURES = 0.1  # Beyond this share, the replicates that are left say too little of the spread.
_TOLERANCE = 1e-4  # so that a replicate is within a hundredth of a standard error of its maximum
_LEAST_FOR_THREADS = 30_000  # rows times parameters; with less, a replicate is all Python


@dataclass(frozen=True)
class Bootstrap:
    """Replicates as positions. See `Neighbourhood`."""

    problem: Problem
    solution: Solution
    near: Neighbourhood
    urns: Urns
    support: Support

    @classmethod
    def of(cls, problem: Problem, solution: Solution, clusters: Clusters) -> "Bootstrap":
        near = Neighbourhood.of(problem, solution)
        likelihood = near.likelihood
        scores = partial(likelihood.kernel.scores, params=near.space.full(near.centre))
        found = cluster_scores(likelihood.blocks.pieces, scores, near.space.expand(near.root), clusters)
        near = near.on(resampling.numbered(likelihood, found))
        return cls(problem, solution, near, Urns.of(found, clusters.survey), Support.of(found.sums))

    @cached_property
    def _start(self) -> Array:
        """The estimate. A spread of zero has no slope, so a search that starts exactly there never leaves."""
        simulation = self.solution.simulation
        spreads = self.solution.root[list(simulation.at_zero if simulation else ())]
        return (spreads / np.linalg.norm(spreads, axis=1, keepdims=True)).sum(axis=0)

    def _replicate(self, seed: int, number: int) -> Optimum:
        # Each has its own generator, so that none depends on which thread takes it.
        factors = self.urns.factors(np.random.default_rng([seed, number]))
        with on_one_thread():
            objective = self.near.on(resampling.resampled(self.near.likelihood, factors)).objective
            needs_information = self.support.may_be_lost(factors)
            return refit(objective, self._start, self.problem.data.n_choices, needs_information, _TOLERANCE)

    def _with_positive_spreads(self, positions: Array) -> Array:
        mixing = self.problem.heterogeneity.mixing
        if not mixing.dimensions:
            return positions
        near = self.near
        signs = Signs.of(mixing, near.space)
        moves = np.array([signs.positive(near.centre + near.root @ each) for each in positions]) - near.centre
        return np.linalg.solve(near.root, moves.T).T

    def _least_informed(self, failure: Optimum) -> str:
        """The parameter whose error has grown most in a replicate that failed."""
        information = np.nan_to_num(failure.evaluation.information, posinf=0, neginf=0)
        root = self.solution.root
        moves = np.abs(root @ np.linalg.eigh(information)[1][:, 0]) / np.linalg.norm(root, axis=1).clip(1e-300)
        return self.problem.space.names[int(moves.argmax())]

    def _too_many(self, culprits: list[str], tried: int) -> SeparationError:
        names = [name for name, _ in Counter(culprits).most_common(3)]
        takes_penalty = self.problem.is_plain_logit and not self.near.is_penalised
        firth = "fit with penalty='firth', " if takes_penalty else ""
        groups = ""
        if self.problem.design.grouped:
            groups = " A row of counts is drawn whole. To draw its people, give their numbers as freq_weights."
        return SeparationError(
            f"In {len(culprits):,} of the first {tried:,} bootstrap replicates the data separate or lose a parameter, "
            f"most often {listing(names)}, so there is no estimate. The rest would understate the errors. Coarsen or "
            f"drop those terms, {firth}or use a sandwich.{groups}",
            names,
        )

    def positions(self, reps: int, seed: int) -> Array:
        """(R, D): those of the replicates that have an estimate."""
        announce("Bootstrap")
        is_large = self.problem.data.census.n_rows * len(self._start) >= _LEAST_FOR_THREADS
        threaded = is_large or self.problem.heterogeneity.varies
        positions, culprits = [], []
        for optimum in thread_map(partial(self._replicate, seed), range(reps), threaded):
            if optimum.converged:
                positions.append(optimum.params)
                continue
            culprits.append(self._least_informed(optimum))
            if len(culprits) > MOST_FAILURES * reps:
                raise self._too_many(culprits, len(positions) + len(culprits))
        if culprits:
            warn(
                f"{len(culprits):,} of {reps:,} bootstrap replicates failed, and are left out: the data separate or "
                f"lose a parameter, most often {listing([Counter(culprits).most_common(1)[0][0]])}. Its error may be "
                "too small."
            )
        return self._with_positive_spreads(np.array(positions))


def resampled(problem: Problem, solution: Solution, clusters: Clusters, reps: int, seed: int) -> tuple[Array, Array]:
    """The (R, D) positions of the replicates that have an estimate, and their (R, P) parameters."""
    centred = None
    if solution.scale_centre is not None:
        # Where the scale is zero, a coefficient can vary by orders of magnitude. At its mean it is near normal.
        centred = CentredScale.of(problem.data, problem.space, problem.heterogeneity.level)
        problem, solution = problem.on(centred.data), centred.solution_from_user(solution)
    positions = Bootstrap.of(problem, solution, clusters).positions(reps, seed)
    replicates = solution.params + positions @ solution.root.T
    if centred is None:
        return positions, replicates
    return positions, np.array([centred.recentring.inverse(centred.rotation @ each) for each in replicates])
