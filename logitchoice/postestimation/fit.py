"""What was estimated, and what can be done with it. All of post-estimation starts from one of these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.pooled import penalised_surface
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import LogitChoiceError
from logitchoice.fitting.centring import Recentring
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.population import Population
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.origin import Origin
from logitchoice.postestimation.ratios import PenalisedRatios
from logitchoice.postestimation.tastes import RandomTastes, SegmentCoefficients, SegmentTastes, is_undetermined
from logitchoice.postestimation.weighting import Calibration, Priors, averaging_sample

_UNDETERMINED = "What is left blank depends on coefficients that have no finite estimate."
_NOT_CONVERGED = "The fit did NOT converge, so these are not valid."
_SAME_LLF = 1e-4
_ROUNDING = 1e-9  # A standard error this small beside its estimate is that of a number which the constraints decide.


@dataclass(frozen=True, eq=False)
class Fit:
    """A problem's solution, with a covariance. Whatever it caches follows from its fields.

    Some combinations of the parameters may have no finite estimate, while the rest are as good as any. The solution
    then holds stand-in values, and the directions in which they could as well be moved. Those directions ride along as
    the last columns of `root`, so the delta method itself shows whatever depends on them, which is reported as NaN.
    """

    problem: Problem
    solution: Solution
    covariance: Covariance
    priors: Priors | None = None
    calibration: Calibration | None = None

    @property
    def data(self) -> Dataset:
        return self.problem.data

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def space(self) -> ParameterSpace:
        return self.problem.space

    @property
    def params(self) -> Array:
        """The estimates, with stand-ins for any that are undetermined."""
        return self.solution.params

    @property
    def df(self) -> float:
        """The degrees of freedom of tests."""
        return self.covariance.df

    @property
    def is_maximum_likelihood(self) -> bool:
        return self.solution.estimator is Estimator.MAXIMUM_LIKELIHOOD

    # Constants that were moved after the fit.

    @property
    def fitted_params(self) -> Array:
        """The parameters from before any calibration, which are those that explain the sample's choices."""
        return self.calibration.fitted_params if self.calibration else self.params

    @property
    def fitted_root(self) -> Array:
        return self.calibration.fitted_root if self.calibration else self.covariance.root

    @property
    def constant_facts(self) -> dict[str, str]:
        if self.calibration:
            return {"Constants": self.calibration.description}
        return {"Constants": "corrected to population shares"} if self.priors else {}

    def require_uncalibrated(self, call: str) -> None:
        """Refuse what needs the parameters to be at the maximum of the sample's likelihood."""
        if self.calibration:
            raise LogitChoiceError(
                f"{call} rests on the fit to the sample, and these constants are calibrated. Use it on the results "
                "from before calibrate()."
            )

    # Uncertainty.

    @property
    def open_directions(self) -> Array:
        """(P, U): the directions that the data leave undetermined."""
        undetermined = self.solution.undetermined
        return undetermined.directions if undetermined else np.empty((len(self.params), 0))

    @cached_property
    def unknown(self) -> Array:
        """Flags of the parameters that have no finite estimate."""
        return np.asarray(self.open_directions.any(axis=1))

    @cached_property
    def trimmed(self) -> Array:
        """Flags of the parameters that a penalty set to zero."""
        return self.solution.held_at_zero & self.space.estimated & self.solution.is_regularised

    @cached_property
    def root(self) -> Array:
        if not self.solution.undetermined:
            return self.covariance.root
        return np.hstack([self.covariance.root, self.open_directions])

    @cached_property
    def estimates(self) -> Array:
        return np.where(self.unknown, np.nan, self.params)

    @cached_property
    def errors(self) -> Array:
        """NaN for a parameter that is fixed, was set to zero by a penalty, or has no finite estimate."""
        return np.where(self.space.estimated & ~self.unknown & ~self.trimmed, np.linalg.norm(self.root, axis=1), np.nan)

    @cached_property
    def origin(self) -> Origin:
        return Origin.of(self.problem, self.solution, self.covariance, self.priors, self.calibration)

    def derived(
        self,
        title: str,
        values: Array,
        root: Array,
        rows: pd.Index,
        columns: pd.Index | None = None,
        notes: Sequence[str] = (),
    ) -> Derived:
        """Quantities with their Jacobian times `root`, as users get them."""
        notes = list(notes) if self.solution.converged else [_NOT_CONVERGED, *notes]
        if n_open := self.open_directions.shape[1]:
            unknown = is_undetermined(values, root, n_open)
            values = np.where(unknown, np.nan, values)
            root = np.where(unknown[:, None], 0.0, root[:, :-n_open])
            notes += [_UNDETERMINED] * bool(unknown.any())
        if self.space.has_ties or self.solution.is_regularised or self.calibration:
            is_decided = np.linalg.norm(root, axis=1) < _ROUNDING * np.abs(values)
            root = np.where(is_decided[:, None], 0.0, root)
        facts = {"Covariance": self.covariance.description, **self.constant_facts}
        if self.solution.estimator is Estimator.FIRTH:
            facts["Tests"] = "Wald"
        found = Derived(title, values, root, rows, columns, notes, facts=facts, df=self.df, origin=self.origin)
        if not self.solution.is_regularised:
            return found
        # What rests on the zeros alone has no error, rather than an error of zero.
        root = np.column_stack([root, np.where(root.any(axis=1), 0, np.nan)])
        return replace(found, root=root, facts=facts | self.test_facts, tested=False)

    # Tests.

    @cached_property
    def terms(self) -> dict[str, list[int]]:
        """The positions of each term's estimated parameters."""
        terms: dict[str, list[int]] = {}
        for position in np.flatnonzero(self.space.estimated).tolist():
            terms.setdefault(self.space.parameters[position].term, []).append(position)
        return terms

    @cached_property
    def slopes(self) -> list[int]:
        """The positions of the free parameters that are zero if the model explains nothing."""
        keeps_constants = self.problem.nests_constants
        is_slope = [each.slope and not (each.constant and keeps_constants) for each in self.space.parameters]
        is_as_fitted = self.params == self.fitted_params
        return np.flatnonzero(is_slope & self.space.may_be_zero & is_as_fitted & ~np.isnan(self.errors)).tolist()

    @cached_property
    def ratios(self) -> PenalisedRatios | None:
        """The tests and intervals after Firth's penalty. None where they are Wald's."""
        profile = self.solution.profile
        if profile is None:
            return None
        build_surface = None
        if self.data.samples is not None:
            build_surface = partial(penalised_surface, self.data, self.space, profile.centre, self.solution.root)
        groups = [tuple(group) for group in (*self.terms.values(), self.slopes) if group]
        return PenalisedRatios.of(self.solution, self.covariance, build_surface, groups)

    @property
    def test_facts(self) -> dict[str, str]:
        """Which tests the parameters have, where there is a choice."""
        if self.solution.is_regularised:
            return {"Tests": "none after selection"}
        if self.solution.estimator is not Estimator.FIRTH:
            return {}
        return {"Tests": "profile likelihood" if self.ratios else "Wald"}

    # Prediction.

    @property
    def _rivals(self) -> Array:
        """(V, P) parameters that fit as well as the solution's."""
        undetermined = self.solution.undetermined
        return self.params + undetermined.rivals.T if undetermined else np.empty((0, len(self.params)))

    @cached_property
    def population(self) -> Population:
        population_at = self.problem.heterogeneity.population
        population = population_at(self.params)
        if not self.solution.undetermined:
            return population
        tracer = _tracer(np.nan_to_num(self.solution.root), self.open_directions)
        return replace(population, rivals=tuple(map(population_at, self._rivals)), tracer=tracer)

    def averaging_sample(self, data: Data | None, outcome: bool = False) -> tuple[Sample, pd.DataFrame]:
        """A sample with its weights, and the frame behind it."""
        return averaging_sample(self.data, self.priors, data, outcome)

    def llf_on(self, sample: Sample) -> float:
        """The log-likelihood of any cases. NaN where it rests on undetermined probabilities."""
        likelihood = self.problem.heterogeneity.reported(self.data.on(sample), self.solution)
        llf = likelihood.value(self.params)
        is_determined = all(abs(likelihood.value(rival) - llf) < _SAME_LLF for rival in self._rivals)
        return llf if is_determined else np.nan

    # Tastes.

    @cached_property
    def _recentring(self) -> Recentring:
        """To the parameters of a case whose scale terms are at their means."""
        centre = self.solution.scale_centre
        origin = np.zeros(0) if centre is None else centre
        return Recentring(self.problem.heterogeneity.level, self.space.positions(Role.SCALE), origin)

    @cached_property
    def at_typical_scale(self) -> tuple[Array, Array]:
        """The parameters and their root there.

        Where the scale's columns are far from zero, the coefficients at zero are an extrapolation, whose error would
        swamp a test or a draw of what is the same at any scale.
        """
        if self.solution.scale_centre is None:
            return self.params, self.root
        return self._recentring(self.params), self._recentring.jacobian(self.params) @ self.root

    @property
    def typical_coefs(self) -> Array:
        """(R, K): the population's coefficients at typical traits, times a typical scale."""
        heterogeneity, population = self.problem.heterogeneity, self.population
        if heterogeneity.mixing.shifts:
            population = heterogeneity.population(heterogeneity.mixing.moved(self.params, self.data.trait_centre))
        coefs = population.vectors[:, : self.problem.chooser.n_coefs]
        return coefs * np.exp(self._recentring.log_factor(self.params))

    @cached_property
    def tastes(self) -> SegmentTastes | RandomTastes:
        """How the coefficients are spread over people, at a typical scale."""
        params, root = self.at_typical_scale
        heterogeneity = self.problem.heterogeneity
        if heterogeneity.mixing.dimensions:
            return RandomTastes.of(params, root, heterogeneity.mixing, self.data)
        coefs = SegmentCoefficients(heterogeneity.places, heterogeneity.mixing.price)
        if self.solution.segmentation is None:
            return SegmentTastes(params, root, coefs, np.ones(1))
        shares, n_open = self.solution.segmentation.shares, self.open_directions.shape[1]
        segments = pd.Index(heterogeneity.segments, name="class")
        return SegmentTastes(params, root, coefs, shares, segments, n_undetermined=n_open)

    # Other fits.

    def with_covariance(self, covariance: Covariance) -> "Fit":
        solution = self.solution
        if self.ratios and solution.profile:
            # The deviances that have been found do not depend on the covariance.
            solution = replace(solution, profile=replace(solution.profile, at_zero=dict(self.ratios.at_zero)))
        return replace(self, solution=solution, covariance=covariance)

    def portable_solution(self) -> Solution:
        """The solution, with what its tests and intervals need once the rows are gone."""
        if self.ratios is None or self.solution.profile is None:
            return self.solution
        return replace(self.solution, profile=self.ratios.recorded_in(self.solution.profile))

    def without_rows(self) -> "Fit":
        return replace(self, problem=self.problem.on(self.data.without_rows()), solution=self.portable_solution())


def _tracer(root: Array, directions: Array) -> Array:
    """(P,): a gradient that the estimates' root takes to zero, and the open directions to a vector of length one."""
    units = np.linalg.norm(np.hstack([root, directions[:, :1]]), axis=1)
    units = np.where(units > 0, units, 1)
    estimated = root / units[:, None]
    first = directions[:, 0] / units
    tracer = (first - estimated @ np.linalg.lstsq(estimated, first, rcond=None)[0]) / units
    return tracer / np.linalg.norm(tracer @ directions)
