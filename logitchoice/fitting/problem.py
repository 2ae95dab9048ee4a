"""A model in full: its pieces, its parameters and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Hypothesis, Params
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.estimation.equations import without_rounding
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.search import FitOptions, Likelihood
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import LogitChoiceError, warn
from logitchoice.fitting.restrictions import Restrictions, as_vector, table_in_order
from logitchoice.fitting.scale_search import solve_with_scale
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.heterogeneity import Heterogeneity
from logitchoice.pieces.rule_checks import require_probabilities


def is_plain_logit(heterogeneity: Heterogeneity) -> bool:
    """Whether the pieces come to the logit on a linear utility, with one vector for everyone."""
    return heterogeneity.chooser.is_plain_logit and not heterogeneity.varies


@dataclass(frozen=True, eq=False)
class Problem:
    """What a public model class is a preset of. Solving it changes nothing in it."""

    data: Dataset
    heterogeneity: Heterogeneity
    restrictions: Restrictions

    @classmethod
    def of(
        cls,
        data: Dataset,
        heterogeneity: Heterogeneity,
        fixed: Mapping[str, float] | None,
        constraints: Hypothesis | None,
    ) -> "Problem":
        restrictions = Restrictions.read(heterogeneity.parameters(), heterogeneity.aliases, fixed, constraints)
        heterogeneity.require_valid(restrictions.space)
        heterogeneity.chooser.rule.require_valid(restrictions.space.fixed)
        return cls(data, heterogeneity, restrictions)

    def on(self, data: Dataset) -> "Problem":
        return replace(self, data=data)

    @property
    def design(self) -> Design:
        return self.data.design

    @property
    def space(self) -> ParameterSpace:
        return self.restrictions.space

    @property
    def chooser(self) -> Chooser:
        return self.heterogeneity.chooser

    @property
    def is_plain_logit(self) -> bool:
        return is_plain_logit(self.heterogeneity)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that are not part of the design, as plain data."""
        pieces = self.chooser.utility, self.chooser.rule, self.heterogeneity, self.restrictions
        return {name: value for piece in pieces for name, value in piece.settings.items()}

    @cached_property
    def nests_constants(self) -> bool:
        """Whether the constants-only model is a special case of this one."""
        parameters = self.space.parameters
        is_constant = np.array([each.constant for each in parameters])
        if not (self.design.has_constants and self.space.estimated[is_constant].all()):
            return False
        # No constraint may stop the constants of one alternative from rising together.
        is_intercept = is_constant & [each.role is Role.COEFFICIENT for each in parameters]
        alternatives = np.array([each.alternative for each in parameters])
        rises = np.array([is_intercept & (alternatives == each) for each in set(alternatives[is_intercept])])
        ties = self.space.tie_equations.matrix
        return not without_rounding(ties @ rises.T, np.abs(ties) @ rises.T).any()

    @property
    def df_model(self) -> int:
        """Free parameters, less the constants."""
        constants = len(self.design.alternatives) - 1 if self.nests_constants else 0
        return self.space.n_free - constants

    def vector(self, params: Params, what: str = "params") -> Array:
        """Parameters as a user gives them, in the model's order."""
        structure = self.design.structure
        if structure.by_outcome and isinstance(params, pd.DataFrame):
            params = table_in_order(params, self.design, what)
        return as_vector(params, self.space, what, structure.n_alts - 1 if structure.by_outcome else 0)

    def likelihood(self, params: Array) -> Likelihood:
        return self.heterogeneity.likelihood(self.data, params)

    def solve(self, options: FitOptions) -> Solution:
        self._require_estimator(options.estimator)
        rule = self.chooser.rule
        require_probabilities(rule, self.data)
        rule.require_informative(self.data, self.space)
        solution = replace(self._search(options), estimator=options.estimator)
        solution = self.heterogeneity.finished(self.data, solution)

        of_rule = {self.space.names[at]: solution.params[at] for at in self.space.positions(Role.RULE)}
        cautions = rule.cautions(of_rule) if solution.converged else []
        for caution in cautions:
            warn(caution)
        return replace(solution, notes=(*solution.notes, *self.chooser.utility.notes(), *cautions))

    def _require_estimator(self, estimator: Estimator) -> None:
        if estimator is Estimator.FIRTH and not self.is_plain_logit:
            raise LogitChoiceError(
                "penalty='firth' is for maximum likelihood fits of Logit, MNL and ConditionalLogit, with no scale=."
            )
        if estimator is Estimator.BERKSON and (self.heterogeneity.varies or not self.chooser.rule.is_logit):
            raise LogitChoiceError("Berkson's method inverts the plain logit's shares, so it is for that rule alone.")

    def _search(self, options: FitOptions) -> Solution:
        if len(self.space.positions(Role.SCALE)):
            return solve_with_scale(self.data, self.heterogeneity, self.space, options)
        return self.heterogeneity.solve(self.data, self.space, options)
