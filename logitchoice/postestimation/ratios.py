"""Tests and intervals from the penalised likelihood ratio, which keeps its size where Wald's test does not.

The ratio is divided by the design effect of the hypothesis (Rao and Scott): Wald's statistic under the inverse
information, over that under the fit's covariance. With ample data the result is therefore Wald's statistic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.curve import Curve, trace
from logitchoice.estimation.profile import Path, Surface
from logitchoice.estimation.solution import Profile, Solution
from logitchoice.exceptions import LogitChoiceError, warn
from logitchoice.postestimation import inference

NAME = "Penalised LR"

_SMALLEST_ALPHA = 1e-6  # that a curve covers. Limits further out are extrapolated.
_LARGEST_CRITICAL_VALUE = 100.0  # With very few degrees of freedom, that alpha is out of all reach.


_Values = TypeVar("_Values", float, Array)


def _reported(values: _Values) -> _Values:
    """The values, with a warning if a search for any of them failed."""
    if np.isnan(values).any():
        warn(
            "The penalised likelihood could not be maximised under a constraint, so a test or a limit is NaN. Coarsen "
            "the terms with the fewest cases; or for Wald's intervals use conf_int(method='wald')."
        )
    return values


def _limits(curve: Curve, unit: float, critical: float) -> Array:
    """The changes, down and then up, at which the root of the deviance is the critical value."""
    changes = unit * _reported(curve.limits(critical**2))
    if unit > 0:
        return changes
    return changes[::-1]


class _Errors(NamedTuple):
    """Of a combination of the parameters."""

    by_model: float  # its standard error under the inverse information
    inflation: float  # the root of its design effect; NaN if it has no error


@dataclass(eq=False)
class PenalisedRatios:
    """The profile of one fit under one covariance. It computes what it is asked for, and remembers it."""

    estimates: Array
    model_root: Array  # of the inverse information
    root: Array  # of the covariance
    df: float
    build_surface: Callable[[], Surface] | None  # None without rows
    groups: Sequence[tuple[int, ...]]  # parameters whose joint test against zero must outlive the rows
    curves: dict[int, Curve] = field(default_factory=dict)  # by parameter
    at_zero: dict[tuple[int, ...], float] = field(default_factory=dict)  # deviances, by the parameters held there

    @classmethod
    def of(
        cls,
        solution: Solution,
        covariance: Covariance,
        build_surface: Callable[[], Surface] | None,
        groups: Sequence[tuple[int, ...]],
    ) -> "PenalisedRatios":
        """Starting from whatever the solution has recorded of its profile."""
        assert solution.profile is not None
        curves = {position: Curve(knots) for position, knots in solution.profile.curves.items()}
        at_zero = dict(solution.profile.at_zero)
        return cls(
            estimates=solution.params,
            model_root=solution.root,
            root=covariance.root,
            df=covariance.df,
            build_surface=build_surface,
            groups=groups,
            curves=curves,
            at_zero=at_zero,
        )

    # What outlives the rows.

    def _complete(self) -> None:
        """Compute each parameter's curve, and the deviance at zero of each parameter and each group."""
        identity = np.eye(len(self.estimates))
        free = np.flatnonzero(self._free).tolist()
        for position in free:
            self._curve(identity[position])
        for group in [*((position,) for position in free), *self.groups]:
            self.deviance(identity[list(group)], np.zeros(len(group)))

    def recorded_in(self, profile: Profile) -> Profile:
        """The solution's record, with what `of` needs to do without rows."""
        self._complete()
        curves = {position: curve.knots for position, curve in self.curves.items()}
        return replace(profile, curves=curves, at_zero=dict(self.at_zero))

    def __reduce__(self) -> tuple[type["PenalisedRatios"], tuple[object, ...]]:
        """Odds ratios hold this object, and their pickles hold no rows."""
        self._complete()
        build_surface = None
        fields = (
            self.estimates,
            self.model_root,
            self.root,
            self.df,
            build_surface,
            self.groups,
            self.curves,
            self.at_zero,
        )
        return PenalisedRatios, fields

    # The unscaled profile.

    @cached_property
    def _free(self) -> Array:
        return np.count_nonzero(self.model_root, axis=1) > 0

    @cached_property
    def _surface(self) -> Surface:
        if self.build_surface is None:
            raise LogitChoiceError(
                "After Firth's penalty this needs the estimation rows, which saved results do not hold. Refit, or "
                "pickle the fit. Where data are ample, Wald's test will do: results.delta_method(lambda b: b) has "
                "t_test and wald_test."
            )
        return self.build_surface()

    def _errors(self, weights: Array) -> _Errors:
        by_model = float(np.linalg.norm(inference.projected(weights, self.model_root)))
        if not by_model:
            return _Errors(by_model, np.nan)
        return _Errors(by_model, float(np.linalg.norm(weights @ self.root)) / by_model)

    def _traced(self, weights: Array) -> Curve:
        """A combination's curve, out to the furthest limit that is likely to be asked for."""
        critical = min(inference.critical_value(_SMALLEST_ALPHA, self.df), _LARGEST_CRITICAL_VALUE)
        # Never less than the inverse information needs, since a loaded fit can go back to that covariance.
        reach = critical * max(self._errors(weights).inflation, 1)
        return trace(Path(self._surface, weights[None] @ self.model_root, np.ones(1)), reach)

    def _curve(self, weights: Array) -> tuple[Curve, float]:
        """The curve of a combination, and the change in that combination for each unit of distance."""
        error = self._errors(weights).by_model
        used = np.flatnonzero(weights * self._free).tolist()
        if len(used) > 1:
            return self._traced(weights), error
        (position,) = used
        if position not in self.curves:
            self.curves[position] = self._traced(np.eye(len(weights))[position])
        return self.curves[position], error * np.sign(weights[position])

    def deviance_in_positions(self, constraints: Array, gaps: Array) -> float:
        """The deviance under ``constraints @ position = gaps``. See `profile`."""
        return _reported(Path(self._surface, constraints, gaps).deviance())

    def deviance(self, matrix: Array, values: Array) -> float:
        """The deviance under ``matrix @ params = values``, from what is remembered if that will do."""
        gaps = values - matrix @ self.estimates
        used = tuple(np.flatnonzero(matrix.any(axis=0) & self._free).tolist())

        def maximised() -> float:
            return self.deviance_in_positions(matrix @ self.model_root, gaps)

        at_zero = np.array_equal(values, matrix @ np.where(self._free, 0, self.estimates))
        if at_zero and np.linalg.matrix_rank(matrix[:, used]) == len(used):
            if used not in self.at_zero:
                self.at_zero[used] = maximised()
            return self.at_zero[used]
        if len(used) == 1:
            curve, unit = self._curve(matrix[0])
            deviance = curve.deviance(gaps[0] / unit)
            if np.isfinite(deviance):
                return deviance
        return maximised()

    # Tests and intervals.

    def signed_roots(self, matrix: Array, values: Array) -> Array:
        """For each hypothesis ``weights @ params = value``, what stands in for its z-value."""
        roots = np.full(len(matrix), np.nan)
        for number, (weights, value) in enumerate(zip(matrix, values, strict=True)):
            inflation = self._errors(weights).inflation
            if inflation > 0:
                deviance = self.deviance(weights[None], value[None])
                roots[number] = np.sign(weights @ self.estimates - value) * np.sqrt(deviance) / inflation
        return roots

    def limits(self, matrix: Array, alpha: float = 0.05) -> Array:
        """For each combination, the least and greatest values that its test does not reject."""
        critical = inference.critical_value(alpha, self.df)
        limits = np.outer(matrix @ self.estimates, [1, 1])
        for number, weights in enumerate(matrix):
            error, inflation = self._errors(weights)
            if not error:
                continue
            curve, unit = self._curve(weights)
            if np.isnan(inflation):
                limits[number] = np.nan
            else:
                limits[number] += _limits(curve, unit, critical * inflation)
        return limits

    def joint(self, matrix: Array, values: Array, wald: float) -> float:
        """What stands in for the Wald statistic of these hypotheses."""
        if not wald > 0:
            return wald
        by_model = inference.wald_statistic(matrix @ self.estimates - values, matrix @ self.model_root)[0]
        return self.deviance(matrix, values) * wald / by_model
