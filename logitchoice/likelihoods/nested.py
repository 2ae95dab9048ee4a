"""The two-level nested logit kernel.

With ``u_j = v_j / l_m``, the inclusive value of nest ``m`` is ``I_m = ln sum exp(u_j)`` and its utility is
``W_m = l_m I_m``. Derivatives in the coefficients and the ``l`` are written together by giving each slot the extended
design row ``t_j = (d_j, -u_j e_m)``, for which ``grad u_j = t_j / l_m`` and ``grad W_m = E[t | m] + I_m e_m``.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block, row_products
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, first_order
from logitchoice.likelihoods.softmax import Softmax

_ABSENT = -1e300  # Finite, so that it gives zero and not NaN when multiplied by a probability of zero.


@dataclass(frozen=True)
class NestedKernel(ChoiceKernel):
    """Nests on a linear utility. Parameters are the coefficients, then the dissimilarities."""

    nest_of: Array  # (A,)
    loading: Array  # (L, M): one where dissimilarity l belongs to nest m; a nest with none has l = 1

    def loglikes(self, block: Block, params: Array) -> Array:
        if (params[block.structure.size :] == 0).any():
            return np.full(block.shape[1], -np.inf)
        return (_Tree(self, block, params).log_probabilities * block.outcome).sum(axis=0)

    def scores(self, block: Block, params: Array) -> Array:
        tree = _Tree(self, block, params)
        slopes, of_lambdas = tree.chosen_slopes()
        return np.concatenate([block.case_sums(slopes), of_lambdas])

    def response(self, block: Block, vectors: Array) -> "NestedResponse":
        return NestedResponse(self, block, vectors)

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        tree, weights = _Tree(self, block, params), block.weights
        slopes, of_lambdas = tree.chosen_slopes()
        score = np.concatenate([block.total(slopes * weights), of_lambdas @ weights])
        value = float(np.vdot(block.outcome * weights, tree.log_probabilities))
        if order == 1:
            return first_order(value, score)
        chosen, lambdas = tree.chosen, tree.lambdas[:, None]
        # The Hessian is sum_m c_m Var(t | m) - Var(grad W) - the cross terms of 1 / l.
        factor = (chosen * (1 - 1 / lambdas) - tree.nest_probabilities) * weights / lambdas
        hessian = tree.extended.gram(tree.by_slot(factor) * tree.conditional)
        hessian -= row_products(tree.means * factor[:, None, :], tree.means).sum(axis=0)
        spread = (tree.nest_gradients - tree.logsum_gradient) * np.sqrt(tree.nest_probabilities * weights)[:, None, :]
        hessian -= row_products(spread, spread).sum(axis=0)
        within = tree.extended.case_sums(tree.within_residuals)
        cross = self.loading @ np.dot(chosen * weights / lambdas, within.T)
        hessian[: len(cross)] -= cross
        hessian[:, : len(cross)] -= cross.T
        return Evaluation(value, score, -hessian[np.ix_(tree.order, tree.order)])


class _Tree:
    """The probabilities of one block. Gradients have the dissimilarities first; ``order`` puts them last."""

    def __init__(self, kernel: NestedKernel, block: Block, params: Array) -> None:
        size, n_lambdas = block.structure.size, len(kernel.loading)
        self.kernel, self.block = kernel, block
        self.order = np.r_[n_lambdas : n_lambdas + size, :n_lambdas]
        self.lambdas = 1 + (params[size:] - 1) @ kernel.loading
        self.nests = kernel.nest_of[:, None] if block.alts is None else kernel.nest_of[block.alts]
        self.members = (self.nests == np.arange(len(self.lambdas))[:, None, None]).astype(float)
        self.scaled = block.utilities(params[:size])
        self.level = self.scaled.max(axis=0)
        self.scaled -= self.level
        self.scaled /= self.lambdas[self.nests]
        largest = np.stack([self.scaled.max(axis=0, where=member > 0, initial=_ABSENT) for member in self.members])
        self.conditional = np.exp(self.scaled - self.by_slot(largest))
        totals = self.nest_sums(self.conditional)
        present = totals > 0
        totals += ~present
        self.conditional /= self.by_slot(totals)
        self.inclusive = (largest + np.log(totals)) * present
        upper = Softmax(self.lambdas[:, None] * self.inclusive + _ABSENT * ~present)
        self.nest_probabilities, self.logsum = upper.probabilities, upper.logsum + self.level
        self.log_probabilities = self.scaled + self.by_slot(upper.log_probabilities - self.inclusive)

    def by_slot(self, values: Array) -> Array:
        """(..., M, n) by nest to (..., J, n)."""
        if self.block.alts is None:
            return values[..., self.kernel.nest_of, :]
        return values[..., self.nests, np.arange(values.shape[-1])]

    def nest_sums(self, values: Array) -> Array:
        if self.block.alts is None:
            return self.members[:, :, 0] @ values
        return np.einsum("mjn,jn->mn", self.members, values)

    @lazy
    def extended(self) -> Block:
        """The design ``t``, measured from each case's best slot, which keeps its moments from cancelling."""
        block, loading = self.block, self.kernel.loading
        generic = np.empty((len(loading) + len(block.generic), *block.shape))
        np.multiply(-loading[:, self.nests], self.scaled, out=generic[: len(loading)])
        np.subtract(block.generic, self.origin[:, None, :], out=generic[len(loading) :])
        return replace(block, structure=replace(block.structure, n_generic=len(generic)), generic=generic)

    @lazy
    def origin(self) -> Array:
        return self.block.generic[:, np.abs(self.scaled).argmin(axis=0), np.arange(self.block.shape[1])]

    @lazy
    def means(self) -> Array:
        """``E[t | m]``, (M, P, n)."""
        return self.extended.case_sums(self.members * self.conditional)

    @lazy
    def nest_gradients(self) -> Array:
        gradients = self.means.copy()
        gradients[:, : len(self.kernel.loading)] += self.kernel.loading.T[:, :, None] * self.inclusive[:, None, :]
        return gradients

    @lazy
    def logsum_gradient(self) -> Array:
        return np.einsum("mpn,mn->pn", self.nest_gradients, self.nest_probabilities)

    @lazy
    def chosen(self) -> Array:
        """(M, n): one for the nest of the choice."""
        return self.nest_sums(self.block.outcome.astype(float))

    @lazy
    def within_residuals(self) -> Array:
        """The slope in each utility of the log-probability of the choice within its nest, (J, n)."""
        return (self.block.outcome - self.by_slot(self.chosen) * self.conditional) / self.lambdas[self.nests]

    def chosen_slopes(self) -> tuple[Array, Array]:
        """The slopes of the log-probability of the choice in each utility, (J, n), and each dissimilarity, (L, n)."""
        between = self.chosen - self.nest_probabilities
        slopes = self.within_residuals + self.by_slot(between) * self.conditional
        return slopes, self.kernel.loading @ (between * self.inclusive - self.nest_sums(slopes * self.scaled))


class NestedResponse:
    """Probabilities and their derivatives at one parameter vector, (1, P). See `Response`."""

    def __init__(self, kernel: NestedKernel, block: Block, coefs: Array) -> None:
        self.tree = _Tree(kernel, block, coefs[0])
        self.log_probabilities = self.tree.log_probabilities[None]
        self.probabilities = np.exp(self.log_probabilities)
        self.logsum = self.tree.logsum[None]

    def welfare(self) -> tuple[Array, Array]:
        gradient = self.tree.logsum_gradient[self.tree.order]
        gradient[: len(self.tree.origin)] += self.tree.origin
        return self.logsum, gradient[None]

    @lazy
    def _nest_terms(self) -> Array:
        """The part of ``grad ln P_j`` that is common to a nest, (M, P, n). The rest is ``t_j / l_m``."""
        tree = self.tree
        return tree.nest_gradients - tree.means / tree.lambdas[:, None, None] - tree.logsum_gradient

    def log_derivatives(self, directions: Array) -> Array:
        tree = self.tree
        along = directions[:, np.argsort(tree.order)]
        common = tree.by_slot((along @ self._nest_terms).swapaxes(0, 1))
        return (tree.extended.predictor(along) / tree.lambdas[tree.nests] + common)[None]

    def _log_jacobian(self, slot_weights: Array) -> Array:
        """``sum_n c_j grad ln P_j`` by alternative, for (J, n) weights, as (A, P)."""
        tree = self.tree
        jacobian = tree.extended.alternative_sums((slot_weights / tree.lambdas[tree.nests])[None])[0]
        by_alt = tree.block.by_alternative(slot_weights)
        for nest, terms in enumerate(self._nest_terms):
            members = tree.kernel.nest_of == nest
            jacobian[members] += by_alt[members] @ terms.T
        return jacobian

    def log_jacobian(self, slot_weights: Array) -> Array:
        return self._log_jacobian(slot_weights[0])[None, :, self.tree.order]

    def _within(self, alt: int) -> Array:
        """The slopes of the log-probabilities within nests, in the alternative's utility over its ``l``, (J, n)."""
        tree = self.tree
        same_nest = tree.members[tree.kernel.nest_of[alt]]
        return (tree.block.slot_alts == alt) - same_nest * tree.block.at_alternative(alt, tree.conditional)

    def log_slopes(self, alt: int) -> Array:
        block, scale = self.tree.block, self.tree.lambdas[self.tree.kernel.nest_of[alt]]
        as_logit = (block.slot_alts == alt) - block.at_alternative(alt, self.probabilities[0])
        return (as_logit + (1 / scale - 1) * self._within(alt))[None]

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        tree, block, nest = self.tree, self.tree.block, self.tree.kernel.nest_of[alt]
        scale, members = tree.lambdas[nest], tree.kernel.nest_of == nest
        own, by_alt = tree.extended.case_sums(1.0 * (block.slot_alts == alt)), block.by_alternative(of_slopes[0])
        of_share = (own / scale + self._nest_terms[nest]) * block.at_alternative(alt, self.probabilities[0])
        of_conditional = (own - tree.means[nest]) / scale * block.at_alternative(alt, tree.conditional)
        jacobian = self._log_jacobian(of_logs[0]) - by_alt @ of_share.T
        jacobian[members] -= (1 / scale - 1) * by_alt[members] @ of_conditional.T
        within = block.alternative_totals(of_slopes[0] * self._within(alt))
        jacobian[:, : len(tree.kernel.loading)] -= np.outer(within, tree.kernel.loading[:, nest]) / scale**2
        return jacobian[None, :, tree.order]
