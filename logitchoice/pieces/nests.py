"""The choice rule of a two-level nested logit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from logitchoice._typing import Array, Label, Labels
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import FormulaError, IdentificationError, listing, one_or_many, require_known, shown
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.nested import NestedKernel
from logitchoice.pieces.rules import ChoiceRule

_HEADING = "Dissimilarities"


def _checked(nests: Mapping[str, Labels] | None, alternatives: Sequence[Label]) -> dict[str, list[Label]]:
    if not isinstance(nests, Mapping) or not alternatives:
        raise FormulaError("NestedLogit needs alt=, and nests={name: [alternatives], ...}.")
    checked = {str(name): one_or_many(members) for name, members in nests.items()}
    counts = Counter(member for members in checked.values() for member in members)
    require_known("alternative in nests", counts, alternatives, FormulaError)
    if twice := [member for member, count in counts.items() if count > 1]:
        raise FormulaError(f"{listing(twice)} is in more than one nest. Each alternative belongs to exactly one.")
    if homeless := [label for label in alternatives if label not in counts]:
        raise FormulaError(
            f"{listing(homeless)} is in no nest. An alternative that stands alone gets a nest of its own."
        )
    for name, members in checked.items():
        if not members or len(members) == len(alternatives):
            reason = "holds every alternative, so its lambda is only the scale of utility" if members else "is empty"
            raise FormulaError(f"The nest {shown(name)} {reason}. Use two or more nests, each with an alternative.")
    return checked


def _informative_cases(kernel: NestedKernel, block: Block) -> Array:
    """For each nest, how many cases offer two or more of its alternatives."""
    nests = np.arange(kernel.loading.shape[1])
    members = kernel.nest_of[block.slot_alts] == nests[:, None, None]
    return (members.sum(axis=1) > 1).sum(axis=1)


class NestedRule(ChoiceRule):
    """Errors that are correlated within each nest."""

    extends_logit = True
    first_step = 0.4

    def __init__(self, alternatives: Sequence[Label], nests: Mapping[str, Labels] | None, shared_lambda: bool) -> None:
        self.nests = _checked(nests, alternatives)
        self.shared_lambda = bool(shared_lambda)
        # A nest of one alternative has no lambda: nothing would depend on it.
        self.lambda_of = {
            nest: "lambda" if shared_lambda else f"lambda.{nest}"
            for nest, members in self.nests.items()
            if len(members) > 1
        }
        self.start = dict.fromkeys(self.lambda_of.values(), 1.0)
        numbers = {member: number for number, members in enumerate(self.nests.values()) for member in members}
        loading = np.array([[self.lambda_of.get(nest) == name for nest in self.nests] for name in self.start], float)
        self._kernel = NestedKernel(
            nest_of=np.array([numbers[label] for label in alternatives]),
            loading=loading.reshape(len(self.start), len(self.nests)),
        )

    def kernel(self) -> NestedKernel:
        return self._kernel

    @property
    def settings(self) -> dict[str, object]:
        return {"nests": self.nests, "shared_lambda": self.shared_lambda}

    def parameters(self) -> list[Parameter]:
        return [Parameter(name, name, Role.RULE, section=_HEADING, group=_HEADING, null=1.0) for name in self.start]

    def scattered(self, rng: np.random.Generator) -> tuple[Array, float]:
        lambdas = rng.uniform(0.1, 1.2, len(self.start))
        # Choices within nests pin down the coefficients over lambda.
        return lambdas, lambdas.mean() if len(lambdas) else 1.0

    def require_valid(self, fixed: Mapping[str, float]) -> None:
        if zeros := [name for name in self.start if fixed.get(name) == 0]:
            raise FormulaError(f"{listing(zeros)} cannot be zero: utility within its nest is divided by it.")

    def require_informative(self, data: Dataset, space: ParameterSpace) -> None:
        counts = self._kernel.loading @ data.blocks.sum(partial(_informative_cases, self._kernel))
        uninformed = space.positions(Role.RULE)[counts == 0]
        if idle := [space.names[position] for position in uninformed if space.unconstrained[position]]:
            raise IdentificationError(
                f"No case offers two alternatives of the nest behind {listing(idle)}. Split that nest, or fix it at 1."
            )

    def why_unidentified(self, remedy: str) -> str:
        return (
            "A lambda shows only in how choices within and between nests respond to differences over cases, and there "
            "are too few distinct choice situations. Add an attribute that varies over cases, or do without the nest: "
            f"{remedy}."
        )

    def cautions(self, estimates: Mapping[str, float]) -> list[str]:
        outside = [f"{name} = {value:.3g}" for name, value in estimates.items() if not 0 < value <= 1]
        if not outside:
            return []
        return [
            f"{', '.join(outside)} lies outside (0, 1], so the model is not consistent with utility maximisation for "
            "all values of the data: that nest's alternatives are not closer substitutes. Try other nests."
        ]
