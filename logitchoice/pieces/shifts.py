"""Reading ``means``: which traits shift the means of which random coefficients, and how a search measures them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.estimation.parameters import Parameter, Role, column_parameters
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import FormulaError, IdentificationError, listing, shown
from logitchoice.likelihoods.mixing import Mixing, Shift
from logitchoice.likelihoods.panel import Panel
from logitchoice.pieces.random_options import by_position

_ROUNDING = 1e-12  # of a trait, beside its mean


def _parameter(coefficient: Parameter, trait: Parameter, in_logs: bool) -> Parameter:
    heading = "Traits in the means, in logs" if in_logs else "Traits in the means"
    return Parameter(
        name=f"mean.{coefficient.name}:{trait.name}",
        term=f"mean.{coefficient.term}:{trait.term}",
        role=Role.SHIFT,
        variables=(*coefficient.variables, *trait.variables),
        levels=(*coefficient.levels, *trait.levels),
        section=heading,
        group=heading,
    )


def read_means(design: Design, coefs: Sequence[Parameter], mixing: Mixing) -> dict[Shift, Parameter]:
    """Each shift, with its parameter."""
    slopes = [position for position in mixing.random if coefs[position].slope]
    wanted = by_position("means", design.means, coefs, slopes)
    if stray := [coefs[position].name for position, _ in wanted if position not in mixing.random]:
        raise FormulaError(
            f"means applies to random coefficients, and {listing(stray)} is not in random. Add it there; or to move a "
            "fixed coefficient, put its interaction with the trait in the formula."
        )
    traits = column_parameters(design.parts["means"], Role.SHIFT)
    used = {column for _, columns in wanted for column in columns}
    if idle := [trait.name for column, trait in enumerate(traits) if column not in used]:
        raise FormulaError(f"No random coefficient is left for '*' in means, so {listing(idle)} would move none.")
    in_logs = {position: bool(each.sign) for position, each in zip(mixing.random, mixing.distributions, strict=True)}
    return {
        Shift(position, column): _parameter(coefs[position], traits[column], in_logs[position])
        for position, columns in wanted
        for column in columns
    }


def centred(mixing: Mixing, data: Dataset, flags: Array | None = None) -> Mixing:
    """The mixing with each trait measured from its mean, in the flagged coefficients or else in all."""
    shifts = (
        shift._replace(origin=data.trait_centre[shift.trait]) if flags is None or flags[shift.coefficient] else shift
        for shift in mixing.shifts
    )
    return replace(mixing, shifts=tuple(shifts))


def rate_products(mixing: Mixing, data: Dataset) -> Array:
    """(P, P): the mean over people of the product of two parameters' rates. That of all but a shift is one."""
    size = len(mixing.cells[0])
    if not mixing.shifts:
        return np.ones((size, size))

    def sums(panel: Panel) -> Array:
        rates = np.ones((len(panel), size))
        rates[:, mixing.of_shifts] = mixing.rates(panel.means)
        return (rates.T * panel.weights) @ rates

    products = data.panels.sum(sums)
    products /= products[0, 0]
    # A rate that is always zero has no units to go by.
    return products + np.diag(np.diag(products) == 0)


def require_varying_traits(mixing: Mixing, data: Dataset, space: ParameterSpace) -> None:
    """Raises `IdentificationError` for a trait that everyone shares, which its mean cannot be told from."""
    if not mixing.shifts:
        return
    centre = data.trait_centre
    reach = np.max(data.panels.map(lambda panel: np.abs(panel.means - centre).max(axis=0)), axis=0)
    is_constant = reach <= _ROUNDING * np.abs(centre)
    for shift, is_estimated in zip(mixing.shifts, space.estimated[mixing.of_shifts], strict=True):
        if is_estimated and is_constant[shift.trait]:
            raise IdentificationError(
                f"In means, {shown(data.design.parts['means'].columns[shift.trait].name)} is the same for everyone, so "
                f"it cannot be told from the mean of {shown(space.names[shift.coefficient])}. Drop it."
            )
