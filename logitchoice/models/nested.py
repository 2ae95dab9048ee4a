"""Two-level nested logit."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from logitchoice._typing import Array
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.layout import Solution
from logitchoice.estimation.newton import is_doubtful
from logitchoice.estimation.search import FitOptions, Likelihood, checked, climb, coarse_start
from logitchoice.exceptions import (
    FormulaError,
    IdentificationError,
    listing,
    one_or_many,
    require_known,
    shown,
    warn,
)
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.nested import NestedKernel
from logitchoice.likelihoods.population import Population
from logitchoice.models.conditional import ConditionalLogit
from logitchoice.models.identified import require_lambdas
from logitchoice.models.parameters import Parameter, utility_parameters
from logitchoice.models.pooled import fit_pooled
from logitchoice.results.nested import NestedResults


def _checked_nests(nests: Any, alternatives: tuple[Any, ...]) -> dict[str, list[Any]]:
    if not isinstance(nests, Mapping) or not alternatives:
        raise FormulaError("NestedLogit needs alt=, and nests={name: [alternatives], ...}.")
    nests = {str(name): one_or_many(members) for name, members in nests.items()}
    counts = Counter(member for members in nests.values() for member in members)
    require_known("alternative in nests", counts, alternatives, FormulaError)
    if twice := [member for member, count in counts.items() if count > 1]:
        raise FormulaError(f"{listing(twice)} is in more than one nest. Each alternative belongs to exactly one.")
    if homeless := [label for label in alternatives if label not in counts]:
        raise FormulaError(
            f"{listing(homeless)} is in no nest. An alternative that stands alone gets a nest of its own."
        )
    for name, members in nests.items():
        if not members or len(members) == len(alternatives):
            reason = "holds every alternative, so its lambda is only the scale of utility" if members else "is empty"
            raise FormulaError(f"The nest {shown(name)} {reason}. Use two or more nests, each with an alternative.")
    return nests


def _informative_cases(kernel: NestedKernel, block: Block) -> Array:
    """For each nest, how many cases offer two or more of its alternatives."""
    members = kernel.nest_of[block.slot_alts] == np.arange(kernel.loading.shape[1])[:, None, None]
    return (members.sum(axis=1) > 1).sum(axis=1)


class NestedLogit(ConditionalLogit):
    """Nested logit: alternatives in one nest are closer substitutes.

    Each nest with two or more alternatives has a dissimilarity ``lambda.<nest>``, which is 1 in a conditional logit.

    Parameters
    ----------
    endog, exog
        As in `ConditionalLogit`, whose options all apply.
    nests : dict
        ``{name: [alternatives]}``, with each alternative in exactly one.
    shared_lambda : bool
        One ``lambda`` for all the nests.
    """

    _model_options = ("fixed", "nests", "shared_lambda")
    _closed = True
    _sparse = False
    _is_plain_logit = False

    def _describe_parameters(
        self, nests: Any = None, shared_lambda: bool = False, **_: Any
    ) -> tuple[list[Parameter], dict[str, Any]]:
        alternatives = self._design.alternatives
        self.nests = _checked_nests(nests, alternatives)
        nest_of = {member: number for number, members in enumerate(self.nests.values()) for member in members}
        plural = np.array([len(members) > 1 for members in self.nests.values()])
        loading = np.eye(len(plural))[plural]
        names = [f"lambda.{name}" for name, own in zip(self.nests, plural, strict=True) if own]
        if shared_lambda and names:
            loading, names = loading.sum(axis=0, keepdims=True), ["lambda"]
        self._kernel = NestedKernel(np.array([nest_of[label] for label in alternatives]), loading)
        lambdas = [Parameter(name, name, section="Dissimilarities", group="Dissimilarities") for name in names]
        return utility_parameters(self._design) + lambdas, {"nests": self.nests, "shared_lambda": bool(shared_lambda)}

    def _likelihood(self, params: Array) -> Likelihood:
        return Likelihood(self._kernel, self._blocks)

    def _population(self, params: Array) -> Population:
        return Population(self._kernel, params[None])

    def _results(self, solution: Solution, covariance: Covariance, priors: Any = None) -> NestedResults:
        return NestedResults(self, solution, covariance, priors)

    def _check_nests_are_informative(self, size: int) -> None:
        informed = self._kernel.loading @ self._blocks.sum(partial(_informative_cases, self._kernel))
        if idle := [
            name
            for name, count, free in zip(self._names[size:], informed, self._free[size:], strict=True)
            if free and not count
        ]:
            raise IdentificationError(
                f"No case offers two alternatives of the nest behind {listing(idle)}. Split that nest, or fix it at 1."
            )

    def _solve(self, options: FitOptions) -> Solution:
        size = self._design.structure.size
        self._check_nests_are_informative(size)
        pooled = fit_pooled(self, self._free[:size], self._held[:size], self._free[:size], FitOptions())
        layout, likelihood = pooled.extended(self), Likelihood(self._kernel, pooled.blocks)
        count = len(self._names) - size
        search = replace(
            pooled.search,
            metric=layout.block(block_diag(pooled.metric, np.eye(count))),
            radius=0.4,
            maxiter=options.maxiter,
        )
        unnested = np.r_[pooled.coefs, np.ones(count)][layout.free]
        if options.start_params is None:
            starts = [coarse_start(likelihood, layout, unnested, search)]
        else:
            starts = [layout.from_user(options.start_params)]
        for lambdas in np.random.default_rng(0).uniform(0.1, 1.2, ((options.n_starts or 1) - 1, count)):
            starts.append(np.r_[pooled.coefs * lambdas.mean(), lambdas][layout.free])
        optima = [
            checked(climb(layout.objective(likelihood.evaluate), start, search, options.method), search)
            for start in starts
        ]
        best = max(optima, key=lambda found: (found.converged, found.evaluation.value))
        if is_doubtful(best, search):
            require_lambdas(self._kernel, pooled.blocks, layout, unnested, search.metric, self._names)
        solution = self._solution(best, search, layout)
        outside = [
            f"{n} = {v:.3g}" for n, v in zip(self._names[size:], solution.params[size:], strict=True) if not 0 < v <= 1
        ]
        if not outside or not solution.converged:
            return solution
        note = (
            f"{', '.join(outside)} lies outside (0, 1], so the model is not consistent with utility maximisation for "
            "all values of the data: that nest's alternatives are not closer substitutes. Try other nests."
        )
        warn(note)
        return replace(solution, notes=(note,))
