"""A utility and a choice rule together: how one person chooses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.estimation.parameters import Parameter
from logitchoice.estimation.pooled import Pooled
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.pieces.rules import ChoiceRule
from logitchoice.pieces.utilities import Utility


@dataclass(frozen=True)
class Chooser:
    """A person's *vector* holds the design's coefficients, and then the *others*: the rule's, and the utility's own."""

    utility: Utility
    rule: ChoiceRule

    @property
    def design(self) -> Design:
        return self.utility.design

    @cached_property
    def kernel(self) -> ChoiceKernel:
        return self.utility.kernel(self.rule.kernel())

    @property
    def is_plain_logit(self) -> bool:
        return self.utility.is_linear and self.rule.is_logit

    @property
    def n_coefs(self) -> int:
        return self.design.structure.size

    @cached_property
    def others(self) -> list[Parameter]:
        return [*self.rule.parameters(), *self.utility.own_parameters()]

    @cached_property
    def same_for_all(self) -> Mixing:
        """The map from parameters to a vector, where nothing is random."""
        return Mixing(self.n_coefs + len(self.others), (), (), (), self.utility.price, len(self.others))

    @property
    def others_start(self) -> Array:
        return np.array([*self.rule.start.values(), *(each.null for each in self.utility.own_parameters())], float)

    def others_metric(self, pooled: Pooled) -> Array:
        """The mean squared change that they make in utility, near a plain logit fit."""
        size = pooled.coefs @ pooled.metric @ pooled.coefs
        return block_diag(np.eye(len(self.rule.start)), self.utility.own_metric(pooled.data, size))
