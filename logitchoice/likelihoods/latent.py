"""The latent class kernel, which can evaluate many parameter vectors in one pass."""

from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.panel import Conditional, Panel, conditional, pairs, posterior


@dataclass(frozen=True)
class LatentKernel:
    """See `Kernel`. Parameters are each class's coefficients, then the membership terms of each class but the first."""

    n_classes: int
    size: int
    n_traits: int

    def split(self, params: Array) -> tuple[Array, Array]:
        """(..., P) parameters as coefficients (..., C, K) and membership terms (..., C, traits)."""
        leading, cut = params.shape[:-1], self.n_classes * self.size
        membership = np.concatenate([np.zeros((*leading, self.n_traits)), params[..., cut:]], axis=-1)
        return (
            params[..., :cut].reshape(*leading, self.n_classes, self.size),
            membership.reshape(*leading, self.n_classes, self.n_traits),
        )

    def log_priors(self, traits: Array, params: Array) -> Array:
        """(n, ..., C) for (n, traits) and (..., P)."""
        logits = np.tensordot(traits, self.split(params)[1], (1, -1))
        return logits - posterior(logits)[0][..., None]

    def _classes(self, panel: Panel, params: Array, order: int) -> tuple[Array, Array, Array, Conditional]:
        """Log-likelihoods (n, S), priors and posteriors (n, S, C), and the likelihood given each class."""
        coefs = np.ascontiguousarray(self.split(params)[0].reshape(-1, self.size).T)
        given = conditional(panel, np.broadcast_to(coefs[:, None, :], (self.size, len(panel), coefs.shape[1])), order)
        log_priors = self.log_priors(panel.membership, params)
        loglikes, posteriors = posterior(log_priors + given.loglike.reshape(log_priors.shape))
        return loglikes, np.exp(log_priors), posteriors, given

    def _scores(self, panel: Panel, priors: Array, shares: Array, given: Conditional) -> Array:
        """The score (S, P, n) of each unit, were it in each class with these shares, (n, S, C)."""
        n, starts, _ = priors.shape
        of_coefs = given.score.reshape(self.size, *priors.shape) * shares
        of_membership = panel.membership.T[:, :, None, None] * (shares - priors)[:, :, 1:]
        return np.concatenate(
            [part.transpose(2, 3, 0, 1).reshape(starts, -1, n) for part in (of_coefs, of_membership)], 1
        )

    def _evaluate_batch(self, panel: Panel, params: Array, exact: bool) -> tuple[Array, ...]:
        loglikes, priors, posteriors, given = self._classes(panel, params, 2)
        weights, size, cut = panel.weights, self.size, self.n_classes * self.size
        weighted = posteriors * weights[:, None, None]
        scores = self._scores(panel, priors, posteriors, given)
        information = np.zeros((len(params), params.shape[1], params.shape[1]))
        own = np.einsum("mnsc,nsc->scm", given.information.reshape(-1, *priors.shape), weighted)[:, :, pairs(size)[2]]
        index = np.arange(cut).reshape(self.n_classes, size)
        information[:, index[:, :, None], index[:, None, :]] = own
        for group, indicator in enumerate(np.eye(self.n_classes)):
            apart = (indicator - priors)[:, :, 1:, None] * panel.membership[:, None, None, :]
            apart = apart.reshape(len(panel), len(params), -1).transpose(1, 2, 0)
            information[:, cut:, cut:] += (apart * (priors[:, :, group].T * weights)[:, None, :]) @ apart.swapaxes(1, 2)
            if exact:
                # What is lost by not knowing the class: the posterior variance of the score.
                gap = -scores
                gap[:, index[group]] += given.score.reshape(size, *priors.shape)[..., group].transpose(2, 0, 1)
                gap[:, cut:] += apart
                information -= (gap * weighted[:, :, group].T[:, None, :]) @ gap.swapaxes(1, 2)
        return weights @ loglikes, scores @ weights, information

    def evaluate_many(self, panel: Panel, params: Array, exact: bool = True) -> tuple[Array, ...]:
        """Each part of `evaluate`, stacked. Unless ``exact``, the information is EM's: that of known classes."""
        _, slots, tasks, size = panel.design.shape
        per_start = len(panel) * self.n_classes * max(tasks * max(slots, size), size**2)
        step = max(DOUBLES_PER_BLOCK // per_start, 8)
        batches = (self._evaluate_batch(panel, params[at : at + step], exact) for at in range(0, len(params), step))
        return tuple(map(np.concatenate, zip(*batches, strict=True)))

    def evaluate(self, panel: Panel, params: Array, order: int = 2) -> Evaluation:
        return Evaluation(*(part[0] for part in self.evaluate_many(panel, params[None])))

    def loglikes(self, panel: Panel, params: Array) -> Array:
        return self._classes(panel, params[None], 0)[0][:, 0]

    def scores(self, panel: Panel, params: Array) -> Array:
        _, priors, posteriors, given = self._classes(panel, params[None], 1)
        return self._scores(panel, priors, posteriors, given)[0]

    def class_probabilities(self, panel: Panel, params: Array) -> tuple[Array, Array]:
        """Priors and posteriors, each (n, C)."""
        _, priors, posteriors, _ = self._classes(panel, params[None], 0)
        return priors[:, 0], posteriors[:, 0]
