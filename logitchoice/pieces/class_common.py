"""Coefficients that latent classes have in common: which they are, and how the search sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from logitchoice.estimation.equations import Equations
from logitchoice.estimation.parameters import Parameter
from logitchoice.estimation.solution import Solution, Undetermined
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import FormulaError, shown, unknown
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.pieces.random_options import without_spaces


def _named_by(key: object, coefs: Sequence[Parameter]) -> list[int]:
    """The narrowest reading wins, so ``cost`` leaves out ``cost:income``."""
    wanted = without_spaces(key)
    readings = (
        [each.name == key for each in coefs],
        [without_spaces(each.name) == wanted for each in coefs],
        [without_spaces(each.term) == wanted for each in coefs],
        [without_spaces(each.column) == wanted for each in coefs],
        [wanted in map(without_spaces, each.variables) for each in coefs],
    )
    for flags in readings:
        if any(flags):
            return np.flatnonzero(flags).tolist()
    known = dict.fromkeys(name for each in coefs for name in (each.name, each.term, *each.variables))
    raise FormulaError(unknown("coefficient in common", key, known))


def common_positions(coefs: Sequence[Parameter], common: str | Sequence[str]) -> tuple[int, ...]:
    """Where the coefficients that ``common`` names lie among the design's, in rising order."""
    if isinstance(common, dict) or not isinstance(common, Iterable):
        raise FormulaError(f"common must be a list of names, such as ['cost'], not {shown(common)}.")
    keys = [common] if isinstance(common, str) else common
    positions = sorted({position for key in keys for position in _named_by(key, coefs)})
    if positions and len(positions) == len(coefs):
        raise FormulaError(
            "common names every coefficient, so nothing would tell the classes apart. Leave one out, or use "
            "ConditionalLogit."
        )
    return tuple(positions)


class Copies:
    """The same model with a copy of each common coefficient in every class, all tied. The search runs on this one.

    Attributes
    ----------
    kernel
        That of the copies, which has nothing in common.
    sources
        For each of its parameters, the position of the model's.
    """

    def __init__(self, kernel: LatentKernel) -> None:
        self.kernel = replace(kernel, common=())
        rest = np.arange(kernel.membership.start, kernel.membership.stop + kernel.n_shared)
        self.sources = np.r_[kernel.places[:, : kernel.n_coefs].reshape(-1), rest]
        _, self._firsts = np.unique(self.sources, return_index=True)

    def space(self, space: ParameterSpace) -> ParameterSpace:
        """The model's space, in the copies."""
        sources = self.sources.tolist()
        if len(sources) == len(space):
            return space
        fixed = {at: space.offset[source] for at, source in enumerate(sources) if not space.estimated[source]}
        identity = np.eye(len(sources))
        of_firsts = identity[self._firsts]
        as_first = np.delete(identity - of_firsts[sources], self._firsts, axis=0)
        ties, values = space.tie_equations
        equations = Equations(np.vstack([as_first, ties @ of_firsts]), np.r_[np.zeros(len(as_first)), values])
        return ParameterSpace.of([space.parameters[source] for source in sources], fixed).constrained(equations)

    def merged(self, solution: Solution) -> Solution:
        """A solution in the copies, in the model's parameters. Rows are picked, so that no NaN spreads."""
        firsts, undetermined = self._firsts, solution.undetermined
        if undetermined:
            undetermined = Undetermined(undetermined.directions[firsts], undetermined.rivals[firsts])
        return replace(solution, params=solution.params[firsts], root=solution.root[firsts], undetermined=undetermined)
