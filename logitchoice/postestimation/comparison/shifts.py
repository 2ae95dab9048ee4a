"""What ``means`` adds to the question of nesting. The other checks look at one typical person."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.estimation.parameters import Role
from logitchoice.exceptions import LogitChoiceError, listing
from logitchoice.postestimation.comparison.reproduction import typical_params
from logitchoice.postestimation.fit import Fit


def at_typical_traits(fit: Fit) -> Fit:
    """The fit with its free means at the sample's traits. At zero, a lognormal could be of any size."""
    mixing = fit.problem.heterogeneity.mixing
    if not mixing.shifts:
        return fit
    is_free = fit.space.unconstrained[mixing.cells[0][mixing.of_shifts]]
    moving = mixing.moving(mixing.rates(fit.data.trait_centre) * is_free)
    return replace(fit, solution=fit.solution.reparametrised(moving @ fit.params, moving))


def _refuse(reason: str) -> NoReturn:
    raise LogitChoiceError(
        f"The models are not nested as they are written: {reason}. Write the traits the same way in both, or use "
        "wald_test on the larger fit."
    )


def _trait_means(fit: Fit) -> dict[str, float]:
    """For each shift that is not held at zero, the mean of its trait."""
    mixing = fit.problem.heterogeneity.mixing
    pairs = zip(fit.space.names[mixing.of_shifts], mixing.shifts, strict=True)
    return {name: fit.data.trait_centre[shift.trait] for name, shift in pairs if fit.space.fixed.get(name) != 0}


def check_shifts(full: Fit, restricted: Fit) -> None:
    """Each trait that moves a mean in the restricted model must do so in the full one, which can drop its others."""
    ours, theirs = _trait_means(full), _trait_means(restricted)
    if lacking := [name for name in theirs if name not in ours]:
        _refuse(f"only the restricted one has {listing(lacking)}")
    if unlike := [name for name in theirs if not np.isclose(ours[name], theirs[name])]:
        _refuse(f"the trait of {listing(unlike)} has other values in each")
    in_means_alone = set(full.design.variables("means")) - set(full.design.variables(*UTILITY_PARTS))
    if moved := [name for name in restricted.design.variables(*UTILITY_PARTS) if name in in_means_alone]:
        _refuse(f"{listing(moved)} is in the formula of the restricted one, and in means= of the larger")

    space = full.space
    held = [space.names[at] for at in space.positions(Role.SHIFT) if not space.unconstrained[at]]
    if held := [name for name in held if name in ours]:
        values = dict(zip(restricted.space.names, typical_params(restricted), strict=True))
        if not space.contains(np.array([values.get(name, 0.0) for name in space.names])):
            _refuse(f"the larger one fixes or ties {listing(held)}, and the restricted one does not do the same")
