"""The derivatives that statsmodels' ``MLEInfluence`` asks a binary model for."""

import numpy as np

from logitchoice._typing import Array, Params
from logitchoice.exceptions import LogitChoiceError
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.sparse import expandable


class InfluenceDerivatives:
    """Each is (rows used, parameters), as ``score_obs`` is."""

    problem: Problem

    def _event_derivatives(self, params: Params, of_score: bool) -> Array:
        """Of the weighted score in the share of events; or else of the event's probability in the parameters."""
        space = self.problem.space
        if space.n_free < len(space):
            raise LogitChoiceError(
                "statsmodels' MLEInfluence takes every parameter to be free, and some are fixed or constrained. Use "
                "results.get_influence()."
            )
        population = self.problem.heterogeneity.population(self.problem.vector(params))

        def of_block(block: Block) -> Array:
            probabilities, changes = population.log_changes(block, np.eye(len(space)))
            if of_score:
                return (changes[:, 1] - changes[:, 0]) * block.choice_weights
            return changes[:, 1] * probabilities[1]

        return np.hstack([of_block(block) for block in expandable(self.problem.data.sample.blocks)]).T

    def _deriv_score_obs_dendog(self, params: Params) -> Array:
        return self._event_derivatives(params, of_score=True)

    def _deriv_mean_dparams(self, params: Params) -> Array:
        return self._event_derivatives(params, of_score=False)
