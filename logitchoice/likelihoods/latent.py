"""The latent class kernel, which can evaluate many parameter vectors in one pass.

In shapes, ``S`` counts those vectors (the starts) and ``C`` the classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK, Block
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, first_order
from logitchoice.likelihoods.panel import Conditional, Panel, packed_entries, posterior

_FEWEST_STARTS_AT_ONCE = 8


class _Classes(NamedTuple):
    """What a panel says about its units' classes."""

    loglikes: Array  # (n, S)
    priors: Array  # (n, S, C)
    posteriors: Array  # (n, S, C)
    given: Conditional  # the likelihood in each class, with S C vectors


@dataclass(frozen=True)
class LatentKernel:
    """See `Kernel`.

    Parameters are each class's own coefficients; the common ones; the membership terms of each class but the first;
    and last the other entries of a vector, which all the classes share.
    """

    choice: ChoiceKernel
    n_classes: int
    n_coefs: int
    n_traits: int
    n_shared: int
    common: tuple[int, ...] = ()  # the coefficients that are one parameter for all classes, in rising order

    @cached_property
    def own(self) -> Array:
        """The coefficients that each class has for itself."""
        return np.setdiff1d(np.arange(self.n_coefs), self.common)

    @cached_property
    def membership(self) -> slice:
        """Where the membership terms lie among the parameters."""
        start = self.n_classes * len(self.own) + len(self.common)
        return slice(start, start + (self.n_classes - 1) * self.n_traits)

    @cached_property
    def places(self) -> Array:
        """(C, K): where each entry of each class's vector lies among the parameters."""
        n_own = self.n_classes * len(self.own)
        places = np.empty((self.n_classes, self.n_coefs + self.n_shared), np.intp)
        places[:, self.own] = np.arange(n_own).reshape(self.n_classes, -1)
        places[:, list(self.common)] = n_own + np.arange(len(self.common))
        places[:, self.n_coefs :] = self.membership.stop + np.arange(self.n_shared)
        return places

    def split(self, params: Array) -> tuple[Array, Array]:
        """(..., P) parameters as coefficients (..., C, coefs) and membership terms (..., C, traits)."""
        leading = params.shape[:-1]
        coefs = params[..., self.places[:, : self.n_coefs]]
        membership = np.concatenate([np.zeros((*leading, self.n_traits)), params[..., self.membership]], axis=-1)
        return coefs, membership.reshape(*leading, self.n_classes, self.n_traits)

    def reordered(self, params: Array, order: Array) -> Array:
        """(..., P) parameters of the same model, with its classes in this order. The map is linear."""
        coefs, membership = (part[..., order, :] for part in self.split(params))
        against_first = membership[..., 1:, :] - membership[..., :1, :]
        reordered = params.copy()
        reordered[..., self.places[:, : self.n_coefs]] = coefs
        reordered[..., self.membership] = against_first.reshape(*params.shape[:-1], -1)
        return reordered

    def log_priors(self, traits: Array, params: Array) -> Array:
        """(n, ..., C) for (n, traits) and (..., P)."""
        logits = np.tensordot(traits, self.split(params)[1], (1, -1))
        return logits - posterior(logits)[0][..., None]

    def _classes(self, panel: Panel, params: Array, order: int) -> _Classes:
        """At (S, P) parameters."""
        size = self.places.shape[1]
        vectors = np.ascontiguousarray(params[:, self.places].reshape(-1, size).T)
        for_each_unit = np.broadcast_to(vectors[:, None, :], (size, len(panel), vectors.shape[1]))
        given = self.choice.conditional(panel, for_each_unit, order)
        log_priors = self.log_priors(panel.membership, params)
        loglikes, posteriors = posterior(log_priors + given.loglike.reshape(log_priors.shape))
        return _Classes(loglikes, np.exp(log_priors), posteriors, given)

    def _scores(self, panel: Panel, classes: _Classes) -> Array:
        """Each unit's score, (S, P, n): the posterior mean of its score in a known class."""
        _, priors, posteriors, given = classes
        n, starts, _ = priors.shape
        # Each part is (entries, n, S, classes).
        of_vectors = given.score.reshape(-1, *priors.shape) * posteriors
        of_own = of_vectors[self.own]
        of_common = of_vectors[list(self.common)].sum(axis=-1, keepdims=True)
        of_membership = panel.membership.T[:, :, None, None] * (posteriors - priors)[:, :, 1:]
        of_shared = of_vectors[self.n_coefs :].sum(axis=-1, keepdims=True)
        parts = of_own, of_common, of_membership, of_shared
        return np.concatenate([part.transpose(2, 3, 0, 1).reshape(starts, -1, n) for part in parts], axis=1)

    def _evaluate_batch(self, panel: Panel, params: Array, exact: bool) -> tuple[Array, Array, Array]:
        """Values (S,), scores (S, P) and information (S, P, P), by Louis's identity."""
        classes = self._classes(panel, params, order=2)
        loglikes, priors, posteriors, given = classes
        scores = self._scores(panel, classes)
        starts, n_params = params.shape
        size = self.places.shape[1]
        weights = panel.weights
        weighted_posteriors = posteriors * weights[:, None, None]

        packed = np.einsum("mnsc,nsc->scm", given.information.reshape(-1, *priors.shape), weighted_posteriors)
        within_classes = packed[:, :, packed_entries(size)]  # (S, C, K, K)
        information = np.zeros((starts, n_params, n_params))
        for c, indicator in enumerate(np.eye(self.n_classes)):
            # 1. The information of the choices, were the class known.
            places = self.places[c]
            information[:, places[:, None], places] += within_classes[:, c]

            # 2. That of the membership logit: the prior variance of a, the gradient of a class's log-prior.
            a = (indicator - priors)[:, :, 1:, None] * panel.membership[:, None, None, :]
            a = a.reshape(len(panel), starts, -1).transpose(1, 2, 0)  # (S, membership terms, n)
            weighted_a = a * (priors[:, :, c].T * weights)[:, None, :]
            information[:, self.membership, self.membership] += weighted_a @ a.swapaxes(1, 2)

            # 3. What is lost by not knowing the class: the posterior variance of the score.
            if exact:
                gap = -scores
                gap[:, places] += given.score.reshape(size, *priors.shape)[..., c].transpose(2, 0, 1)
                gap[:, self.membership] += a
                information -= (gap * weighted_posteriors[:, :, c].T[:, None, :]) @ gap.swapaxes(1, 2)
        return weights @ loglikes, scores @ weights, information

    def evaluate_many(self, panel: Panel, params: Array, exact: bool = True) -> tuple[Array, ...]:
        """Each part of `evaluate`, stacked. Unless ``exact``, the information is EM's: that of known classes."""
        per_start = len(panel) * self.n_classes * panel.width(self.places.shape[1], 2)
        step = max(DOUBLES_PER_BLOCK // per_start, _FEWEST_STARTS_AT_ONCE)
        batches = (self._evaluate_batch(panel, params[at : at + step], exact) for at in range(0, len(params), step))
        values, scores, information = zip(*batches, strict=True)
        return np.concatenate(values), np.concatenate(scores), np.concatenate(information)

    def evaluate(self, panel: Panel, params: Array, order: int = 2) -> Evaluation:
        if order == 2:
            values, scores, information = self.evaluate_many(panel, params[None])
            return Evaluation(values[0], scores[0], information[0])
        classes = self._classes(panel, params[None], order=1)
        value = float(panel.weights @ classes.loglikes[:, 0])
        return first_order(value, self._scores(panel, classes)[0] @ panel.weights)

    def loglikes(self, panel: Panel, params: Array) -> Array:
        return self._classes(panel, params[None], order=0).loglikes[:, 0]

    def scores(self, panel: Panel, params: Array) -> Array:
        classes = self._classes(panel, params[None], order=1)
        return self._scores(panel, classes)[0]

    def class_probabilities(self, panel: Panel, params: Array) -> tuple[Array, Array]:
        """Priors and posteriors, each (n, C)."""
        classes = self._classes(panel, params[None], order=0)
        return classes.priors[:, 0], classes.posteriors[:, 0]

    def priors_in(self, params: Array, block: Block) -> tuple[Array, Array]:
        """Each case's prior probabilities of the classes, (C, n), and the gradients of their logs, (C, P, n)."""
        n = block.shape[1]
        priors = np.exp(self.log_priors(block.membership.T, params)).T
        a = (np.eye(self.n_classes)[:, 1:, None] - priors[1:])[:, :, None, :] * block.membership
        gradients = np.zeros((self.n_classes, len(params), n))
        gradients[:, self.membership] = a.reshape(self.n_classes, -1, n)
        return priors, gradients
