"""Each person's vector, given their choices in the estimation data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data
from logitchoice.exceptions import LogitChoiceError, require_option
from logitchoice.likelihoods.mixed import MixedKernel, Placed
from logitchoice.likelihoods.panel import Panel
from logitchoice.likelihoods.personal import Personal, over_classes, with_calibrated_classes
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map
from logitchoice.pieces.classes import LatentClasses
from logitchoice.pieces.random import RandomCoefficients
from logitchoice.postestimation.fit import Fit

_DOUBLES_PER_COHORT = 1_000_000  # in the gradients of its posteriors, of which a few such arrays are held
_PEOPLE_ON_ALL_NODES = 750
_FEW_DIMENSIONS = 2  # in which far fewer nodes do as well

Predictor: TypeAlias = Population | Personal


class Cohort(NamedTuple):
    """People whose posteriors are computed together."""

    ranks: Array
    # From parameters (None for the estimates), each case's place among the ranks, and the order of derivatives.
    posteriors: Callable[[Array | None, Array, int], Predictor]


def _members(panel: Panel, units: Array, doubles_each: int) -> list[Array]:
    """The places of these units in a panel, cut into cohorts."""
    members = np.flatnonzero(np.isin(panel.ranks, units))
    step = max(_DOUBLES_PER_COHORT // doubles_each, 1)
    return [members[first : first + step] for first in range(0, len(members), step)]


class Moments(NamedTuple):
    """The posterior means and mean squares, (units, coefficients), of the coefficients that vary."""

    names: list[str]
    means: Array
    squares: Array


@dataclass(frozen=True)
class OverClasses:
    fit: Fit
    classes: LatentClasses

    def probabilities(self, which: str = "posterior", data: Data | None = None) -> pd.DataFrame:
        require_option("which", which, ("posterior", "prior"))
        dataset, params = self.fit.data, self.fit.fitted_params
        if data is not None:
            dataset = dataset.on(dataset.new_sample(data, outcome=which == "posterior", whole_units=True))
        if which == "prior":
            values = np.exp(self.classes.log_priors(params, dataset.sample))
        else:
            values = self.classes.posteriors(params, dataset)
        return pd.DataFrame(values, dataset.sample.unit_index(), pd.Index(self.classes.segments, name="class"))

    def _posteriors(self, panel: Panel, members: Array, params: Array | None, owners: Array, order: int) -> Population:
        fit = self.fit
        is_as_fitted = params is None and not fit.calibration
        params = fit.fitted_params if params is None else params
        population = fit.population if is_as_fitted else self.classes.population(params)
        posteriors = over_classes(self.classes.kernel, population, panel[members], params, owners, order)
        return with_calibrated_classes(posteriors, fit.population) if fit.calibration else posteriors

    def cohorts(self, units: Array, draws: int | None = None) -> list[Cohort]:
        """Of these units. Classes need no draws."""
        each = len(self.classes.segments) * len(self.fit.params)
        return [
            Cohort(panel.ranks[members], partial(self._posteriors, panel, members))
            for panel in self.fit.data.panels.map(lambda panel: panel)
            for members in _members(panel, units, each * panel.design.shape[2])
        ]

    def moments(self) -> Moments:
        coefs = self.fit.params[self.classes.places]
        weights = self.probabilities().to_numpy()
        # Someone who may be in a class has no estimate of what that class has none of.
        unknown = (weights > 0) @ self.fit.unknown[self.classes.places]
        names = [coefficient.name for coefficient in self.fit.design.coefficients]
        return Moments(names, np.where(unknown, np.nan, weights @ coefs), weights @ coefs**2)


@dataclass(frozen=True)
class OverDraws:
    fit: Fit
    random: RandomCoefficients

    def _posteriors(
        self, kernel: MixedKernel, placed: Placed, members: Array, params: Array | None, owners: Array, order: int
    ) -> Personal:
        fitted = self.fit.fitted_params if params is None else params
        calibrated = self.fit.params if self.fit.calibration else None
        return Personal.of(kernel, placed[members], fitted, owners, order, calibrated)

    def _enough(self, most: int) -> int:
        """Nodes for predictions. Probabilities are bounded, so they need fewer than the coefficients' moments do."""
        simulation = self.fit.solution.simulation
        assert simulation is not None
        halvings = min(((self.fit.data.sample.n_units - 1) // _PEOPLE_ON_ALL_NODES).bit_length(), 2)
        count = max(most >> halvings, 2 * simulation.draws)
        if halvings and self.random.mixing.dimensions <= _FEW_DIMENSIONS:
            count //= 2
        return min(count, most)

    def cohorts(self, units: Array, draws: int | None = None) -> list[Cohort]:
        """Of these units, on so many draws each; or on enough for one person's own predictions."""
        kernel, panels = self.random.posterior_nodes(self.fit.data, self.fit.fitted_params)
        kernel = replace(kernel, draws=replace(kernel.draws, count=draws or self._enough(kernel.draws.count)))
        return [
            Cohort(placed.panel.ranks[members], partial(self._posteriors, kernel, placed, members))
            for placed in panels
            for members in _members(placed.panel, units, kernel.draws.count * len(self.fit.params))
        ]

    def moments(self) -> Moments:
        params = self.fit.params
        kernel, panels = self.random.posterior_nodes(self.fit.data, params)
        positions = [self.random.mixing.random[dimension] for dimension in self.random.order]

        def powers(nodes: Array, tastes: Array) -> Array:
            return np.concatenate([tastes[positions], tastes[positions] ** 2])

        found = np.concatenate(list(thread_map(lambda placed: kernel.posterior_means(placed, params, powers), panels)))
        ranks = np.concatenate([placed.panel.ranks for placed in panels])
        means, squares = np.split(found[np.argsort(ranks)], 2, axis=1)
        return Moments([self.fit.space.names[position] for position in positions], means, squares)


def posteriors_of(fit: Fit) -> OverClasses | OverDraws:
    heterogeneity = fit.problem.heterogeneity
    if isinstance(heterogeneity, LatentClasses):
        return OverClasses(fit, heterogeneity)
    if isinstance(heterogeneity, RandomCoefficients):
        return OverDraws(fit, heterogeneity)
    raise LogitChoiceError("Without random= everyone has the same coefficients, so their own choices add nothing.")


def individual_params(fit: Fit, statistic: str) -> pd.DataFrame:
    require_option("statistic", statistic, ("mean", "sd"))
    fit.require_uncalibrated("individual_params")
    people = fit.data.sample.unit_index()
    names, means, squares = posteriors_of(fit).moments()
    values = means if statistic == "mean" else np.sqrt(np.maximum(squares - means**2, 0))
    return pd.DataFrame(values, people, names)
