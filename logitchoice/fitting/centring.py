"""Measuring the columns of a scale from their means.

With a column such as a year, ``exp(z'd)`` is astronomical and the coefficients make up for it, so the likelihood is a
curved ridge. From the mean it is well behaved. Moving the origin multiplies everyone's utility by one number, which
the coefficients can take up exactly, unless an offset, a fixed value or a constraint sets their level.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.pooled import conditioned_traits
from logitchoice.estimation.solution import Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import DataError, listing
from logitchoice.likelihoods.block import Block
from logitchoice.pieces.heterogeneity import Level

_LARGEST_LOG_SCALE = 100.0  # Variances of coefficients beyond it would come near the end of the floats.
_FAR = 3.0  # the distance from zero to a column's nearest value, in widths of its range
_VAGUE_LEVEL = 0.2  # the standard error of the log-scale at zero, against that of a typical case
_UNIDENTIFIED = (
    "The scale is not identified: {}, alone or in some combination, is the same in every case. The scale has no "
    "intercept, since the coefficients set its level. Drop one of its terms."
)


@dataclass(frozen=True)
class Recentring:
    """The parameters of the same model, once ``z`` is measured from another origin."""

    level: Level
    of_scale: Array  # the positions of d
    origin: Array

    def log_factor(self, params: Array) -> float:
        return float(self.origin @ params[self.of_scale])

    def __call__(self, params: Array) -> Array:
        log_factor = self.log_factor(params)
        return params * np.exp(log_factor * self.level.multiplied) + log_factor * self.level.shifted

    def jacobian(self, params: Array) -> Array:
        jacobian = np.diag(np.exp(self.log_factor(params) * self.level.multiplied))
        in_log_factor = self(params) * self.level.multiplied + self.level.shifted
        jacobian[:, self.of_scale] += np.outer(in_log_factor, self.origin)
        return jacobian

    @property
    def inverse(self) -> "Recentring":
        return replace(self, origin=-self.origin)


def _has_free_level(data: Dataset, space: ParameterSpace, level: Level) -> bool:
    """Whether doubling everyone's utility stays within the model."""
    point = space.full(np.random.default_rng(0).uniform(1, 2, space.n_free))
    doubled = point * 2.0**level.multiplied + np.log(2) * level.shifted
    return not data.design.roles.offsets and space.contains(doubled)


def _how_to_centre(space: ParameterSpace, flags: Array) -> str:
    """Advice that names one of the flagged columns, and a number rather than a dummy."""
    of_scale = space.positions(Role.SCALE)
    parameters = sorted((space.parameters[at] for at in of_scale[flags]), key=lambda each: any(each.levels))
    return f"Measure it from a value in its range, as center({parameters[0].column}) does."


def _require_near_origin(data: Dataset, space: ParameterSpace) -> None:
    """Where the level of utility is set, the origin is part of the model. One far from the data is never meant."""
    lowest, highest = data.scale_range
    is_estimated = space.estimated[space.positions(Role.SCALE)]
    has_intercept = (is_estimated & (lowest == highest)).any()
    is_far = is_estimated & (data.scale_distances > _FAR * (highest - lowest))
    if is_far.any() and not has_intercept:
        far = listing(space.parameters[at].column for at in space.positions(Role.SCALE)[is_far])
        raise DataError(
            f"An offset, a fixed value or a constraint sets the level of utility for a case in which {far} (scale) is "
            f"zero, and that is far from the data. {_how_to_centre(space, is_far)}"
        )


def _foremost(sizes: Array) -> Array:
    """Flags of the largest."""
    return sizes > sizes.max() / 4


def _with_scale(origin: Array, rotation: Array, block: Block) -> Block:
    return replace(block, scale=rotation.T @ (block.scale - origin[:, None]))


@dataclass(frozen=True)
class CentredScale:
    """The data that a search runs on, with the scale's columns centred and far from dependent; and the way back."""

    data: Dataset
    recentring: Recentring
    rotation: Array  # (P, P): from the search's d to the user's
    space: ParameterSpace
    lacks_zero: Array  # flags of the user's columns whose range does not reach it

    @classmethod
    def of(cls, data: Dataset, space: ParameterSpace, level: Level) -> "CentredScale":
        """Raises `IdentificationError` if the columns are dependent."""
        of_scale = space.positions(Role.SCALE)
        identity = np.eye(len(of_scale))
        has_free_level = _has_free_level(data, space, level)
        if not has_free_level:
            _require_near_origin(data, space)
        origin = data.scale_centre * has_free_level
        centred = data.with_blocks(data.blocks.transform(partial(_with_scale, origin, identity)))

        found = conditioned_traits(centred, "scale", space.part(of_scale), space.unconstrained[of_scale], _UNIDENTIFIED)
        rotation = np.eye(len(space))
        if found.space.to_user is not None:
            rotation[np.ix_(of_scale, of_scale)] = found.space.to_user
            centred = data.with_blocks(data.blocks.transform(partial(_with_scale, origin, found.space.to_user)))
        recentring = Recentring(level, of_scale, origin)
        return cls(centred, recentring, rotation, space, data.scale_distances > 0)

    def from_user(self, params: Array) -> Array:
        return np.linalg.solve(self.rotation, self.recentring(params))

    def solution_from_user(self, solution: Solution) -> Solution:
        jacobian = np.linalg.solve(self.rotation, self.recentring.jacobian(solution.params))
        return solution.reparametrised(self.from_user(solution.params), jacobian)

    def _names(self, flags: Array) -> list[str]:
        return [self.space.names[position] for position in self.recentring.of_scale[flags]]

    def why_diverging(self, direction: Array) -> str:
        moves = np.abs(self.rotation @ direction)[self.recentring.of_scale] * self.data.column_sizes["scale"]
        return (
            f"{listing(self._names(_foremost(moves)))} is diverging: the utility predicts the choices of some cases "
            "without fail, or no better than chance. Drop that term from the scale, or merge its levels."
        )

    def to_user(self, solution: Solution) -> Solution:
        params, back = self.rotation @ solution.params, self.recentring.inverse
        if abs(back.log_factor(params)) > _LARGEST_LOG_SCALE:
            is_far = _foremost(np.abs(back.origin * params[back.of_scale]))
            raise DataError(
                f"The coefficients are those of a case in which the column of {listing(self._names(is_far))} is zero, "
                f"and there they are too far from one to be held as numbers. {_how_to_centre(self.space, is_far)} "
                + solution.convergence.message
            )
        solution = solution.reparametrised(back(params), back.jacobian(params) @ self.rotation)
        return replace(solution, notes=(*solution.notes, *self._extrapolation_notes(solution)))

    def _extrapolation_notes(self, solution: Solution) -> list[str]:
        level_errors = np.abs(self.recentring.origin) * np.linalg.norm(solution.root[self.recentring.of_scale], axis=1)
        is_vague = self.lacks_zero & (level_errors > _VAGUE_LEVEL)
        if not is_vague.any():
            return []
        return [
            f"The column of {listing(self._names(is_vague))} is never near zero, so the coefficients are an "
            f"extrapolation, and their own tests have little power. {_how_to_centre(self.space, is_vague)}"
        ]
