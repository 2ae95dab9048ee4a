"""Each person's vector, given their choices in the estimation data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data
from logitchoice.exceptions import LogitChoiceError, require_option
from logitchoice.parallel import thread_map
from logitchoice.pieces.classes import LatentClasses
from logitchoice.pieces.random import RandomCoefficients
from logitchoice.postestimation.fit import Fit


class Posterior(NamedTuple):
    unit: int
    vectors: Array  # (R, K)
    weights: Array  # (R,)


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
        dataset, params = self.fit.data, self.fit.params
        if data is not None:
            dataset = dataset.on(dataset.new_sample(data, outcome=which == "posterior", whole_units=True))
        if which == "prior":
            values = np.exp(self.classes.log_priors(params, dataset.sample))
        else:
            values = self.classes.posteriors(params, dataset)
        return pd.DataFrame(values, dataset.sample.unit_index(), pd.Index(self.classes.segments, name="class"))

    def of(self, units: Array) -> Iterator[Posterior]:
        weights = self.probabilities().to_numpy()
        return (Posterior(unit, self.fit.population.vectors, weights[unit]) for unit in units)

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

    def of(self, units: Array) -> Iterator[Posterior]:
        kernel, panels = self.random.posterior_nodes(self.fit.data, self.fit.params)
        for placed in panels:
            for member in np.flatnonzero(np.isin(placed.panel.ranks, units)):
                vectors, weights = kernel.posterior_nodes(placed[member : member + 1], self.fit.params)
                yield Posterior(placed.panel.ranks[member], vectors[:, 0].T, weights[0])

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
    people = fit.data.sample.unit_index()
    names, means, squares = posteriors_of(fit).moments()
    values = means if statistic == "mean" else np.sqrt(np.maximum(squares - means**2, 0))
    return pd.DataFrame(values, people, names)
