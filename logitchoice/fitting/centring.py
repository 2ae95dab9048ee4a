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
_UNIDENTIFIED = (
    "The scale is not identified: {} is the same in every case, or a combination of those columns is. The scale has "
    "no intercept, since the coefficients set its level. Drop one of them."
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


def _with_scale(origin: Array, rotation: Array, block: Block) -> Block:
    return replace(block, scale=rotation.T @ (block.scale - origin[:, None]))


@dataclass(frozen=True)
class CentredScale:
    """The data that a search runs on, with the scale's columns centred and far from dependent; and the way back."""

    data: Dataset
    recentring: Recentring
    rotation: Array  # (P, P): from the search's d to the user's
    names: list[str]  # of the columns

    @classmethod
    def of(cls, data: Dataset, space: ParameterSpace, level: Level) -> "CentredScale":
        """Raises `IdentificationError` if the columns are dependent."""
        of_scale = space.positions(Role.SCALE)
        identity = np.eye(len(of_scale))
        origin = data.scale_centre * _has_free_level(data, space, level)
        centred = data.with_blocks(data.blocks.transform(partial(_with_scale, origin, identity)))

        found = conditioned_traits(centred, "scale", space.part(of_scale), space.unconstrained[of_scale], _UNIDENTIFIED)
        rotation = np.eye(len(space))
        if found.to_user is not None:
            rotation[np.ix_(of_scale, of_scale)] = found.to_user
            centred = data.with_blocks(data.blocks.transform(partial(_with_scale, origin, found.to_user)))
        names = [column.name for column in data.design.parts["scale"].columns]
        return cls(centred, Recentring(level, of_scale, origin), rotation, names)

    def from_user(self, params: Array) -> Array:
        return np.linalg.solve(self.rotation, self.recentring(params))

    def _foremost(self, sizes: Array) -> list[str]:
        """The columns with the largest of some sizes."""
        return [name for name, size in zip(self.names, sizes, strict=True) if size > sizes.max() / 4]

    def why_diverging(self, direction: Array) -> str:
        moves = np.abs(self.rotation @ direction)[self.recentring.of_scale] * self.data.column_sizes["scale"]
        return (
            f"{listing(f'scale.{name}' for name in self._foremost(moves))} is diverging: the utility predicts the "
            "choices of some cases without fail, or no better than chance. Drop that term from the scale, or merge its "
            "levels."
        )

    def to_user(self, solution: Solution) -> Solution:
        params, back = self.rotation @ solution.params, self.recentring.inverse
        if abs(back.log_factor(params)) <= _LARGEST_LOG_SCALE:
            return solution.reparametrised(back(params), back.jacobian(params) @ self.rotation)
        far = self._foremost(np.abs(back.origin * params[back.of_scale]))
        raise DataError(
            f"The coefficients are those of a case in which {listing(far)} (scale) is zero, and there they are too "
            f"far from one to be held as numbers. Measure it from a value in its range, as center({far[0]}) does. "
            + solution.convergence.message
        )
