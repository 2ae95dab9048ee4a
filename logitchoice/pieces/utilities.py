"""Utilities: from a person's coefficients and the design to the value of each alternative."""

from dataclasses import replace

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.estimation.parameters import Parameter, Role, column_parameters, utility_parameters
from logitchoice.exceptions import FormulaError, shown
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.scaled import ScaledKernel
from logitchoice.pieces.random_options import positions_named


class Utility:
    """The linear utility, ``x'b`` plus any offset, and the base of the others.

    Attributes
    ----------
    is_linear
        Whether utility is linear in its parameters.
    price
        In willingness-to-pay space, the position of the price's coefficient.
    """

    is_linear = True
    price: int | None = None

    def __init__(self, design: Design) -> None:
        self.design = design

    @property
    def settings(self) -> dict[str, object]:
        """The model's options that it was made from, as plain data."""
        return {}

    def coefficients(self) -> list[Parameter]:
        """A parameter for each coefficient of the design."""
        return utility_parameters(self.design)

    def own_parameters(self) -> list[Parameter]:
        """Any others. They come last in a vector, are the same for everyone, and start at their null values."""
        return []

    def own_metric(self, data: Dataset, size: float) -> Array:
        """The mean squared change that those make in a utility whose own mean square is ``size``."""
        return np.empty((0, 0))

    def kernel(self, on_linear: ChoiceKernel) -> ChoiceKernel:
        """A rule on this utility, given its kernel on the linear one."""
        return on_linear

    def notes(self) -> list[str]:
        """What a summary must say for the coefficients to be understood."""
        return []


def _price_position(design: Design, name: Label) -> int:
    """The one coefficient of a price that enters the utility nowhere else."""
    price, *others = positions_named("wtp_space", name, utility_parameters(design))
    coefficient, generic = design.coefficients[price], design.parts["generic"]
    refusal = FormulaError(
        f"wtp_space needs a price that enters once, in the first part of the formula; {shown(name)} does not."
    )
    if others or coefficient.part != "generic" or coefficient.constant:
        raise refusal
    columns = [column for factor in generic.factors_of(generic.columns[price]) for column in factor.columns]
    if len(columns) == 1 and sum(len(part.using(columns[0])) for part in design.parts.values()) > 1:
        raise refusal
    return price


class MoneyMetricUtility(Utility):
    """``scale * (sum of wtp * attribute - price)``."""

    is_linear = False
    price: int

    def __init__(self, design: Design, price: Label) -> None:
        super().__init__(design)
        self.price = _price_position(design, price)
        self.price_name = price

    @property
    def settings(self) -> dict[str, object]:
        return {"wtp_space": self.price_name}

    def coefficients(self) -> list[Parameter]:
        parameters = [replace(each, in_utility=False, group="Willingness to pay") for each in super().coefficients()]
        variables = parameters[self.price].variables
        parameters[self.price] = Parameter("scale", "scale", column="scale", variables=variables, group="Scale")
        return parameters

    def notes(self) -> list[str]:
        return [f"Willingness-to-pay space: coefficients are in units of {self.price_name}."]


class ScaledUtility(Utility):
    """Another utility, times ``exp(z'd)`` for the design's ``scale`` part."""

    is_linear = False

    def __init__(self, inner: Utility) -> None:
        super().__init__(inner.design)
        self.inner = inner
        self.price = inner.price

    @property
    def settings(self) -> dict[str, object]:
        return self.inner.settings

    def coefficients(self) -> list[Parameter]:
        return self.inner.coefficients()

    def own_parameters(self) -> list[Parameter]:
        columns = column_parameters(self.design.parts["scale"], Role.SCALE)
        return [each.prefixed("scale.", "Log of the scale") for each in columns]

    def own_metric(self, data: Dataset, size: float) -> Array:
        products = data.blocks.sum(lambda block: (block.scale * block.choice_weights) @ block.scale.T)
        # A log is never measured more coarsely than in its own units, however small the utility.
        return products / data.n_choices * max(size, 1)

    def kernel(self, on_linear: ChoiceKernel) -> ChoiceKernel:
        return ScaledKernel(self.inner.kernel(on_linear), len(self.design.parts["scale"].columns))

    def notes(self) -> list[str]:
        return [
            *self.inner.notes(),
            "Utility is multiplied by the scale, so the coefficients are those of a case whose scale terms are all "
            "zero. A larger scale means less noise in the choices.",
        ]
