"""The two-level nested logit kernel.

With ``u_j = v_j / l_m``, the inclusive value of nest ``m`` is ``I_m = ln sum exp(u_j)`` and its utility is
``W_m = l_m I_m``. Derivatives in the coefficients and the ``l`` are written together by giving each slot the extended
design row ``t_j = (d_j, -u_j e_m)``, for which ``grad u_j = t_j / l_m`` and ``grad W_m = E[t | m] + I_m e_m``.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, first_order
from logitchoice.likelihoods.products import row_products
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
        tree = _Tree(self, block, params)
        weights = block.weights
        slopes, of_lambdas = tree.chosen_slopes()
        score = np.concatenate([block.total(slopes * weights), of_lambdas @ weights])
        value = float(np.vdot(block.outcome * weights, tree.log_probabilities))
        if order == 1:
            return first_order(value, score)

        # 1. sum_m c_m Var(t | m), as the mean of the square less the square of the mean.
        lambdas = tree.lambdas[:, None]
        c = (tree.chosen * (1 - 1 / lambdas) - tree.nest_probabilities) * weights / lambdas
        hessian = tree.extended.gram(tree.by_slot(c) * tree.conditional)
        hessian -= row_products(tree.means * c[:, None, :], tree.means).sum(axis=0)

        # 2. Less the variance of grad W between the nests.
        deviations = tree.nest_gradients - tree.logsum_gradient
        deviations *= np.sqrt(tree.nest_probabilities * weights)[:, None, :]
        hessian -= row_products(deviations, deviations).sum(axis=0)

        # 3. Less the cross terms that come from the factor 1 / l of the score within the chosen nest.
        score_within = tree.extended.case_sums(tree.within_residuals)
        cross = self.loading @ np.dot(tree.chosen * weights / lambdas, score_within.T)
        hessian[: len(cross)] -= cross
        hessian[:, : len(cross)] -= cross.T
        return Evaluation(value, score, -hessian[np.ix_(tree.order, tree.order)])


class _Tree:
    """The probabilities of one block. Gradients have the dissimilarities first; ``order`` puts them last."""

    def __init__(self, kernel: NestedKernel, block: Block, params: Array) -> None:
        size = block.structure.size
        n_lambdas = len(kernel.loading)
        self.kernel = kernel
        self.block = block
        self.order = np.r_[n_lambdas : n_lambdas + size, :n_lambdas]
        self.lambdas = 1 + (params[size:] - 1) @ kernel.loading  # (M,)

        # Each slot's nest, (J, n), and each nest's slots, (M, J, n). Where all sets are full, n is 1 in both.
        if block.alts is None:
            self.nests = kernel.nest_of[:, None]
        else:
            self.nests = kernel.nest_of[block.alts]
        self.members = (self.nests == np.arange(len(self.lambdas))[:, None, None]).astype(float)

        # u, (J, n), measured from each case's best utility.
        self.u = block.utilities(params[:size])
        best = self.u.max(axis=0)
        self.u -= best
        self.u /= self.lambdas[self.nests]

        # The logit within each nest: q, (J, n), and the inclusive values, (M, n).
        largest = np.stack([self.u.max(axis=0, where=member > 0, initial=_ABSENT) for member in self.members])
        self.conditional = np.exp(self.u - self.by_slot(largest))
        totals = self.nest_sums(self.conditional)
        present = totals > 0
        totals += ~present  # so that an absent nest has a finite log
        self.conditional /= self.by_slot(totals)
        self.inclusive = (largest + np.log(totals)) * present

        # The logit between the nests.
        between = Softmax(self.lambdas[:, None] * self.inclusive + _ABSENT * ~present)
        self.nest_probabilities = between.probabilities
        self.logsum = between.logsum + best
        self.log_probabilities = self.u + self.by_slot(between.log_probabilities - self.inclusive)

    def by_slot(self, values: Array) -> Array:
        """(..., M, n) by nest to (..., J, n)."""
        if self.block.alts is None:
            return values[..., self.kernel.nest_of, :]
        return values[..., self.nests, np.arange(values.shape[-1])]

    def nest_sums(self, values: Array) -> Array:
        """(J, n) by slot, summed to (M, n)."""
        if self.block.alts is None:
            return self.members[:, :, 0] @ values
        return np.einsum("mjn,jn->mn", self.members, values)

    @lazy
    def extended(self) -> Block:
        """The design ``t``, measured from each case's best slot, which keeps its moments from cancelling."""
        block = self.block
        loading = self.kernel.loading
        generic = np.empty((len(loading) + len(block.generic), *block.shape))
        np.multiply(-loading[:, self.nests], self.u, out=generic[: len(loading)])
        np.subtract(block.generic, self.origin[:, None, :], out=generic[len(loading) :])
        return replace(block, structure=replace(block.structure, n_generic=len(generic)), generic=generic)

    @lazy
    def origin(self) -> Array:
        """The generic attributes of each case's best slot, (K, n)."""
        best_slot = np.abs(self.u).argmin(axis=0)
        return self.block.generic[:, best_slot, np.arange(self.block.shape[1])]

    @lazy
    def means(self) -> Array:
        """``E[t | m]``, (M, P, n)."""
        return self.extended.case_sums(self.members * self.conditional)

    @lazy
    def nest_gradients(self) -> Array:
        """``grad W``, (M, P, n)."""
        loading = self.kernel.loading
        gradients = self.means.copy()
        gradients[:, : len(loading)] += loading.T[:, :, None] * self.inclusive[:, None, :]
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
        in_each_nest = between * self.inclusive - self.nest_sums(slopes * self.u)
        return slopes, self.kernel.loading @ in_each_nest


class NestedResponse:
    """Probabilities and their derivatives at one parameter vector, (1, P). See `Response`."""

    def __init__(self, kernel: NestedKernel, block: Block, coefs: Array) -> None:
        self.tree = _Tree(kernel, block, coefs[0])
        self.log_probabilities = self.tree.log_probabilities[None]
        self.probabilities = np.exp(self.log_probabilities)
        self.logsum = self.tree.logsum[None]

    def welfare(self) -> tuple[Array, Array]:
        gradient = self.tree.logsum_gradient[self.tree.order]
        # Unlike a probability, the log-sum depends on where the design is measured from.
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
        tree = self.tree
        block = tree.block
        lambda_ = tree.lambdas[tree.kernel.nest_of[alt]]
        as_logit = (block.slot_alts == alt) - block.at_alternative(alt, self.probabilities[0])
        return (as_logit + (1 / lambda_ - 1) * self._within(alt))[None]

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        # A slope depends on the parameters through P_alt, through q_alt within its nest, and through that nest's l.
        tree = self.tree
        block = tree.block
        nest = tree.kernel.nest_of[alt]
        lambda_ = tree.lambdas[nest]
        t = tree.extended.case_sums(1.0 * (block.slot_alts == alt))  # the alternative's row, (P, n)
        by_alt = block.by_alternative(of_slopes[0])

        gradient_of_p = (t / lambda_ + self._nest_terms[nest]) * block.at_alternative(alt, self.probabilities[0])
        gradient_of_q = (t - tree.means[nest]) / lambda_ * block.at_alternative(alt, tree.conditional)
        jacobian = self._log_jacobian(of_logs[0]) - by_alt @ gradient_of_p.T

        members = tree.kernel.nest_of == nest
        jacobian[members] -= (1 / lambda_ - 1) * by_alt[members] @ gradient_of_q.T

        loading = tree.kernel.loading
        within = block.alternative_totals(of_slopes[0] * self._within(alt))
        jacobian[:, : len(loading)] -= np.outer(within, loading[:, nest]) / lambda_**2
        return jacobian[None, :, tree.order]
