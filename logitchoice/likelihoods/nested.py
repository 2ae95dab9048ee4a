"""The two-level nested logit kernel.

With ``u_j = v_j / l_m``, the inclusive value of nest ``m`` is ``I_m = ln sum exp(u_j)`` and its utility is
``W_m = l_m I_m``. Derivatives in the coefficients and the ``l`` are written together by giving each slot the extended
design row ``t_j = (d_j, -u_j e_m)``, for which ``grad u_j = t_j / l_m`` and ``grad W_m = E[t | m] + I_m e_m``.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block, softmax
from logitchoice.likelihoods.kernel import Evaluation

_ABSENT = -1e300  # Finite, so that it gives zero and not NaN when multiplied by a probability of zero.


@dataclass(frozen=True)
class NestedKernel:
    """See `Kernel`. Parameters are the coefficients, then the dissimilarities."""

    nest_of: Array  # (A,)
    loading: Array  # (L, M): one where dissimilarity l belongs to nest m; a nest with none has l = 1

    def loglikes(self, block: Block, params: Array) -> Array:
        if (params[block.structure.size :] == 0).any():
            return np.full(block.shape[1], -np.inf)
        return (_Tree(self, block, params).log_probabilities * block.outcome).sum(axis=0)

    def scores(self, block: Block, params: Array) -> Array:
        tree = _Tree(self, block, params, origin=block.outcome)
        return tree.chosen_gradients()[1][tree.order]

    def evaluate(self, block: Block, params: Array) -> Evaluation:
        tree = _Tree(self, block, params, origin=block.outcome)
        weights, lambdas = block.weights, tree.lambdas[:, None]
        within, scores = tree.chosen_gradients()
        chosen = tree.nest_sums(block.outcome.astype(float))
        # The Hessian is sum_m c_m Var(t | m) - Var(grad W) - the cross terms of 1 / l.
        factor = (chosen * (1 - 1 / lambdas) - tree.nest_probabilities) * weights / lambdas
        hessian = tree.extended.gram(tree.by_slot(factor) * tree.conditional)
        hessian -= ((tree.means * factor[:, None, :]) @ tree.means.swapaxes(1, 2)).sum(axis=0)
        spread = (tree.nest_gradients - tree.logsum_gradient) * np.sqrt(tree.nest_probabilities * weights)[:, None, :]
        hessian -= (spread @ spread.swapaxes(1, 2)).sum(axis=0)
        cross = self.loading @ (chosen * weights / lambdas) @ within.T
        hessian[: len(cross)] -= cross
        hessian[:, : len(cross)] -= cross.T
        value = float(np.vdot(block.outcome * weights, tree.log_probabilities))
        return Evaluation(value, (scores @ weights)[tree.order], -hessian[np.ix_(tree.order, tree.order)])


class _Tree:
    """The probabilities of one block. Gradients have the dissimilarities first; ``order`` puts them last."""

    def __init__(self, kernel: NestedKernel, block: Block, params: Array, origin: Array | None = None) -> None:
        size, n_lambdas = block.structure.size, len(kernel.loading)
        if origin is not None:
            # Measuring from the chosen slot changes no probability, and keeps the moments below from cancelling.
            block = block.centred(origin.astype(float))
        self.kernel, self.block = kernel, block
        self.order = np.r_[n_lambdas : n_lambdas + size, :n_lambdas]
        self.lambdas = 1 + (params[size:] - 1) @ kernel.loading
        self.nests = kernel.nest_of[:, None] if block.alts is None else kernel.nest_of[block.alts]
        self.members = (self.nests == np.arange(len(self.lambdas))[:, None, None]).astype(float)
        utilities = block.utilities(params[:size])
        self.level = utilities.max(axis=0)
        self.scaled = (utilities - self.level) / self.lambdas[self.nests]
        largest = np.stack([(self.scaled + _ABSENT * (1 - member)).max(axis=0) for member in self.members])
        shifted = self.scaled - self.by_slot(largest)
        self.conditional = np.exp(shifted)
        totals = self.nest_sums(self.conditional)
        present = totals > 0
        totals += ~present
        self.conditional /= self.by_slot(totals)
        self.inclusive = (largest + np.log(totals)) * present
        log_nests = self.lambdas[:, None] * self.inclusive + _ABSENT * ~present
        self.nest_probabilities, logsum = softmax(log_nests)
        self.logsum = logsum + self.level
        self.log_probabilities = self.scaled + self.by_slot(log_nests - self.inclusive)

    def by_slot(self, values: Array) -> Array:
        """(..., M, n) by nest to (..., J, n)."""
        if self.block.alts is None:
            return values[..., self.kernel.nest_of, :]
        return values[..., self.nests, np.arange(values.shape[-1])]

    def nest_sums(self, values: Array) -> Array:
        return np.einsum("mjn,jn->mn", np.broadcast_to(self.members, (len(self.members), *values.shape)), values)

    @cached_property
    def extended(self) -> Block:
        block, loading = self.block, self.kernel.loading
        generic = np.concatenate([-loading[:, self.nests] * self.scaled, block.generic])
        return replace(block, structure=replace(block.structure, n_generic=len(generic)), generic=generic)

    @cached_property
    def means(self) -> Array:
        """``E[t | m]``, (M, P, n)."""
        return self.extended.case_sums(self.members * self.conditional)

    @cached_property
    def nest_gradients(self) -> Array:
        gradients = self.means.copy()
        gradients[:, : len(self.kernel.loading)] += self.kernel.loading.T[:, :, None] * self.inclusive[:, None, :]
        return gradients

    @cached_property
    def logsum_gradient(self) -> Array:
        return np.einsum("mpn,mn->pn", self.nest_gradients, self.nest_probabilities)

    def chosen_gradients(self) -> tuple[Array, Array]:
        """The gradients of the log-probability of the choice within its nest, and overall; each (P, n)."""
        outcome = self.block.outcome.astype(float)
        chosen = self.nest_sums(outcome)
        within = self.extended.case_sums(outcome) - np.einsum("mpn,mn->pn", self.means, chosen)
        within /= self.lambdas @ chosen
        return within, within + np.einsum("mpn,mn->pn", self.nest_gradients, chosen - self.nest_probabilities)


class NestedResponse:
    """Probabilities and their derivatives at one parameter vector, (1, P). See `population.Response`."""

    def __init__(self, kernel: NestedKernel, block: Block, coefs: Array) -> None:
        self.tree = _Tree(kernel, block, coefs[0])
        self.log_probabilities = self.tree.log_probabilities[None]
        self.probabilities = np.exp(self.log_probabilities)
        self.logsum = self.tree.logsum[None]

    @property
    def logsum_gradient(self) -> Array:
        return self.tree.logsum_gradient[None, self.tree.order]

    @cached_property
    def _nest_terms(self) -> Array:
        """The part of ``grad ln P_j`` that is common to a nest, (M, P, n). The rest is ``t_j / l_m``."""
        tree = self.tree
        return tree.nest_gradients - tree.means / tree.lambdas[:, None, None] - tree.logsum_gradient

    def log_derivatives(self, directions: Array) -> Array:
        tree = self.tree
        along = directions[0][:, np.argsort(tree.order)]
        common = tree.by_slot((along @ self._nest_terms).swapaxes(0, 1))
        return (tree.extended.predictor(along) / tree.lambdas[tree.nests] + common)[None]

    def share_jacobian(self, slot_weights: Array) -> Array:
        tree = self.tree
        shares = self.probabilities * slot_weights
        jacobian = tree.extended.alternative_sums(shares / tree.lambdas[tree.nests])
        by_alt = tree.block.by_alternative(shares[0])
        for nest, terms in enumerate(self._nest_terms):
            members = tree.kernel.nest_of == nest
            jacobian[0, members] += by_alt[members] @ terms.T
        return jacobian[:, :, tree.order]
