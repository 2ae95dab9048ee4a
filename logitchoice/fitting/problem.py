"""A model in full: its pieces, its parameters and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitchoice._typing import Array, Hypothesis, Params
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.search import FitOptions, Likelihood
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import LogitChoiceError, warn
from logitchoice.fitting.centring import CentredScale
from logitchoice.fitting.restrictions import Restrictions, as_vector
from logitchoice.fitting.runaway import runaway_direction
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.heterogeneity import Heterogeneity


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
        is_constant = np.array([parameter.constant for parameter in self.space.parameters])
        return self.design.has_constants and bool(self.space.unconstrained[is_constant].all())

    @property
    def df_model(self) -> int:
        """Free parameters, less the constants."""
        constants = len(self.design.alternatives) - 1 if self.nests_constants else 0
        return self.space.n_free - constants

    def vector(self, params: Params, what: str = "params") -> Array:
        """Parameters as a user gives them, in the model's order."""
        structure = self.design.structure
        return as_vector(params, self.space, what, structure.n_alts - 1 if structure.by_outcome else 0)

    def likelihood(self, params: Array) -> Likelihood:
        return self.heterogeneity.likelihood(self.data, params)

    def solve(self, options: FitOptions) -> Solution:
        self._require_estimator(options.estimator)
        rule = self.chooser.rule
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
        of_scale = self.space.positions(Role.SCALE)
        if not len(of_scale):
            return self.heterogeneity.solve(self.data, self.space, options)
        centred = CentredScale.of(self.data, self.space, self.heterogeneity.level)
        if options.start_params is not None:
            options = replace(options, start_params=centred.from_user(options.start_params))
        solution = replace(self.heterogeneity.solve(centred.data, self.space, options), estimator=options.estimator)
        if solution.converged and self.space.estimated[of_scale].any():
            direction = runaway_direction(self.heterogeneity, centred.data, solution, of_scale)
            if direction is not None:
                solution = solution.failed(centred.why_diverging(direction))
        return replace(centred.to_user(solution), scale_centre=self.data.scale_centre)
