"""What a search finds, in the user's units, as typed records."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from logitchoice._typing import Array


class Estimator(enum.Enum):
    """Each with the words by which tables call it."""

    MAXIMUM_LIKELIHOOD = "maximum likelihood"
    FIRTH = "Firth's penalised likelihood"
    BERKSON = "Berkson's least squares"
    REGULARISED = "regularised likelihood"


@dataclass(frozen=True)
class Convergence:
    """How the search ended."""

    converged: bool
    iterations: int
    decrement: float
    message: str = ""  # why it failed


@dataclass(frozen=True)
class Simulation:
    """How a likelihood was integrated over random coefficients."""

    draws: int
    noise: Array  # (P, D): a root of the mean squared simulation error of the estimates
    at_zero: tuple[int, ...]  # the spreads that were estimated as zero
    llf_draws: int = 0
    llf_error: float = 0.0

    @property
    def errors(self) -> Array:
        return np.linalg.norm(self.noise, axis=1)


@dataclass(frozen=True)
class Segmentation:
    """The latent classes' shares, and how many starts were tried and reached the optimum."""

    shares: Array
    n_starts: int
    n_best: int
    entropy: float | None = None  # None in what earlier versions stored


@dataclass(frozen=True)
class Undetermined:
    """What has no finite estimate, as columns of changes in the parameters that fit just as well."""

    directions: Array  # (P, U): small ones, which the delta method follows
    rivals: Array  # (P, V): large ones, for what is certain at the estimates, so that no small change shows in it


@dataclass(frozen=True)
class Profile:
    """The maximum of a penalised likelihood, and what is known of its profiles once the rows are gone."""

    centre: Array  # A prior correction moves the estimates, but not this.
    curves: Mapping[int, Array] = field(default_factory=dict)  # knots, by parameter
    at_zero: Mapping[tuple[int, ...], float] = field(default_factory=dict)  # deviances, by the parameters held there


@dataclass(frozen=True)
class Solution:
    """Estimates. ``root @ root.T`` is the inverse of the information, with zeros for fixed values."""

    params: Array
    root: Array
    llf: float
    convergence: Convergence
    estimator: Estimator = Estimator.MAXIMUM_LIKELIHOOD
    notes: tuple[str, ...] = ()
    simulation: Simulation | None = None
    segmentation: Segmentation | None = None
    undetermined: Undetermined | None = None
    profile: Profile | None = None
    scale_centre: Array | None = None  # the mean of each column of the scale

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    @property
    def is_regularised(self) -> bool:
        return self.estimator is Estimator.REGULARISED

    @property
    def held_at_zero(self) -> Array:
        """Flags of the parameters that are zero and have no error: by a penalty, or because they were fixed there."""
        return (self.params == 0) & ~self.root.any(axis=1)

    def failed(self, message: str) -> "Solution":
        """The same estimates, as those of a search that did not converge, for this reason."""
        return replace(self, convergence=replace(self.convergence, converged=False, message=message))

    def reparametrised(self, params: Array, jacobian: Array) -> "Solution":
        """The same maximum in other parameters, given their (P, P) derivatives in these."""
        simulation, undetermined = self.simulation, self.undetermined
        if simulation:
            simulation = replace(simulation, noise=jacobian @ simulation.noise)
        if undetermined:
            undetermined = Undetermined(jacobian @ undetermined.directions, jacobian @ undetermined.rivals)
        return replace(self, params=params, root=jacobian @ self.root, simulation=simulation, undetermined=undetermined)
