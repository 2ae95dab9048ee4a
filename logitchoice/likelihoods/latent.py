"""The latent class kernel, which can evaluate many parameter vectors in one pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK, Block
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, first_order
from logitchoice.likelihoods.panel import Conditional, Panel, pairs, posterior


@dataclass(frozen=True)
class LatentKernel:
    """See `Kernel`.

    Parameters are each class's coefficients; the membership terms of each class but the first; and last those entries
    of a vector that all the classes share.
    """

    choice: ChoiceKernel
    n_classes: int
    n_coefs: int
    n_traits: int
    n_shared: int

    @cached_property
    def membership(self) -> slice:
        """Where the membership terms lie among the parameters."""
        start = self.n_classes * self.n_coefs
        return slice(start, start + (self.n_classes - 1) * self.n_traits)

    @cached_property
    def places(self) -> Array:
        """(C, K): where each entry of each class's vector lies among the parameters."""
        own = np.arange(self.membership.start).reshape(self.n_classes, self.n_coefs)
        shared = self.membership.stop + np.arange(self.n_shared)
        return np.hstack([own, np.tile(shared, (self.n_classes, 1))])

    def split(self, params: Array) -> tuple[Array, Array]:
        """(..., P) parameters as coefficients (..., C, coefs) and membership terms (..., C, traits)."""
        leading = params.shape[:-1]
        coefs = params[..., : self.membership.start]
        membership = np.concatenate([np.zeros((*leading, self.n_traits)), params[..., self.membership]], axis=-1)
        return (
            coefs.reshape(*leading, self.n_classes, self.n_coefs),
            membership.reshape(*leading, self.n_classes, self.n_traits),
        )

    def log_priors(self, traits: Array, params: Array) -> Array:
        """(n, ..., C) for (n, traits) and (..., P)."""
        logits = np.tensordot(traits, self.split(params)[1], (1, -1))
        return logits - posterior(logits)[0][..., None]

    def _classes(self, panel: Panel, params: Array, order: int) -> tuple[Array, Array, Array, Conditional]:
        """Log-likelihoods (n, S), priors and posteriors (n, S, C), and the likelihood given each class."""
        size = self.places.shape[1]
        vectors = np.ascontiguousarray(params[:, self.places].reshape(-1, size).T)
        for_each_unit = np.broadcast_to(vectors[:, None, :], (size, len(panel), vectors.shape[1]))
        given = self.choice.conditional(panel, for_each_unit, order)
        log_priors = self.log_priors(panel.membership, params)
        loglikes, posteriors = posterior(log_priors + given.loglike.reshape(log_priors.shape))
        return loglikes, np.exp(log_priors), posteriors, given

    def _scores(self, panel: Panel, priors: Array, shares: Array, given: Conditional) -> Array:
        """The score (S, P, n) of each unit, were it in each class with these shares, (n, S, C)."""
        n, starts, _ = priors.shape
        of_vectors = given.score.reshape(-1, *priors.shape) * shares
        of_membership = panel.membership.T[:, :, None, None] * (shares - priors)[:, :, 1:]
        of_shared = of_vectors[self.n_coefs :].sum(axis=-1, keepdims=True)
        parts = of_vectors[: self.n_coefs], of_membership, of_shared
        return np.concatenate([part.transpose(2, 3, 0, 1).reshape(starts, -1, n) for part in parts], axis=1)

    def _evaluate_batch(self, panel: Panel, params: Array, exact: bool) -> tuple[Array, ...]:
        loglikes, priors, posteriors, given = self._classes(panel, params, 2)
        weights, size, membership = panel.weights, self.places.shape[1], self.membership
        weighted = posteriors * weights[:, None, None]
        scores = self._scores(panel, priors, posteriors, given)
        information = np.zeros((len(params), params.shape[1], params.shape[1]))
        own = np.einsum("mnsc,nsc->scm", given.information.reshape(-1, *priors.shape), weighted)[:, :, pairs(size)[2]]
        for group, indicator in enumerate(np.eye(self.n_classes)):
            places = self.places[group]
            information[:, places[:, None], places] += own[:, group]
            apart = (indicator - priors)[:, :, 1:, None] * panel.membership[:, None, None, :]
            apart = apart.reshape(len(panel), len(params), -1).transpose(1, 2, 0)
            weighted_apart = apart * (priors[:, :, group].T * weights)[:, None, :]
            information[:, membership, membership] += weighted_apart @ apart.swapaxes(1, 2)
            if exact:
                # What is lost by not knowing the class: the posterior variance of the score.
                gap = -scores
                gap[:, places] += given.score.reshape(size, *priors.shape)[..., group].transpose(2, 0, 1)
                gap[:, membership] += apart
                information -= (gap * weighted[:, :, group].T[:, None, :]) @ gap.swapaxes(1, 2)
        return weights @ loglikes, scores @ weights, information

    def evaluate_many(self, panel: Panel, params: Array, exact: bool = True) -> tuple[Array, ...]:
        """Each part of `evaluate`, stacked. Unless ``exact``, the information is EM's: that of known classes."""
        per_start = len(panel) * self.n_classes * panel.width(self.places.shape[1], 2)
        step = max(DOUBLES_PER_BLOCK // per_start, 8)
        batches = (self._evaluate_batch(panel, params[at : at + step], exact) for at in range(0, len(params), step))
        return tuple(map(np.concatenate, zip(*batches, strict=True)))

    def evaluate(self, panel: Panel, params: Array, order: int = 2) -> Evaluation:
        if order == 2:
            return Evaluation(*(part[0] for part in self.evaluate_many(panel, params[None])))
        loglikes, priors, posteriors, given = self._classes(panel, params[None], 1)
        scores = self._scores(panel, priors, posteriors, given)[0]
        return first_order(float(panel.weights @ loglikes[:, 0]), scores @ panel.weights)

    def loglikes(self, panel: Panel, params: Array) -> Array:
        return self._classes(panel, params[None], 0)[0][:, 0]

    def scores(self, panel: Panel, params: Array) -> Array:
        _, priors, posteriors, given = self._classes(panel, params[None], 1)
        return self._scores(panel, priors, posteriors, given)[0]

    def class_probabilities(self, panel: Panel, params: Array) -> tuple[Array, Array]:
        """Priors and posteriors, each (n, C)."""
        _, priors, posteriors, _ = self._classes(panel, params[None], 0)
        return priors[:, 0], posteriors[:, 0]

    def priors_in(self, params: Array, block: Block) -> tuple[Array, Array]:
        """Each case's prior probabilities of the classes, (C, n), and the gradients of their logs, (C, P, n)."""
        priors = np.exp(self.log_priors(block.membership.T, params)).T
        gradients = np.zeros((self.n_classes, len(params), block.shape[1]))
        apart = (np.eye(self.n_classes)[:, 1:, None] - priors[1:])[:, :, None, :] * block.membership
        gradients[:, self.membership] = apart.reshape(self.n_classes, -1, block.shape[1])
        return priors, gradients
