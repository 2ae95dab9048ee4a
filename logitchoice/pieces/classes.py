"""Heterogeneity by latent classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import entr

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.data.sample import Sample
from logitchoice.estimation.parameters import Parameter, Role, column_parameters
from logitchoice.estimation.search import FitOptions, Likelihood
from logitchoice.estimation.solution import Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import FormulaError, IdentificationError, require_count
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.panel import Panel
from logitchoice.likelihoods.population import Population
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.class_common import Copies, common_positions
from logitchoice.pieces.class_search import ClassSearch
from logitchoice.pieces.heterogeneity import Heterogeneity, Level

_COMMON = "Common to all classes"


def _uncertainty(kernel: LatentKernel, params: Array, panel: Panel) -> tuple[float, float]:
    """The weighted sum of the entropies of people's posteriors, and that of the weights."""
    _, posteriors = kernel.class_probabilities(panel, params)
    return panel.weights @ entr(posteriors).sum(axis=1), panel.weights.sum()


class LatentClasses(Heterogeneity):
    """See `Heterogeneity`. The parameters are laid out as in `LatentKernel`."""

    varies = True
    segments: list[str]

    def __init__(self, chooser: Chooser, n_classes: int, seed: int, common: str | Sequence[str] = ()) -> None:
        super().__init__(chooser)
        if chooser.utility.price is not None:
            raise FormulaError("Latent classes have no willingness-to-pay space. wtp() gives each class's values.")
        n_classes = require_count("n_classes", n_classes)
        limits.within(n_classes, limits.CLASSES, "Classes", "Use fewer.", FormulaError)
        self.seed = require_count("seed", seed, 0)
        self.segments = [f"class{number + 1}" for number in range(n_classes)]
        n_traits = len(chooser.design.parts["membership"].columns)
        self.common = common_positions(chooser.utility.coefficients(), common)
        # One class keeps the design's order, as every model without classes does.
        shared = self.common if n_classes > 1 else ()
        self.kernel = LatentKernel(chooser.kernel, n_classes, chooser.n_coefs, n_traits, len(chooser.others), shared)

    @property
    def settings(self) -> dict[str, object]:
        common = [self.chooser.design.coefficients[position].name for position in self.common]
        return {"n_classes": len(self.segments), "seed": self.seed, "common": common or None}

    def _coefficients(self) -> list[Parameter]:
        by_place = {}
        for position, each in enumerate(self.chooser.utility.coefficients()):
            for name, place in zip(self.segments, self.places[:, position].tolist(), strict=True):
                prefix, heading = ("", _COMMON) if position in self.common else (f"{name}.", name)
                by_place[place] = each.prefixed(prefix, heading)
        return [by_place[place] for place in sorted(by_place)]

    def parameters(self) -> list[Parameter]:
        traits = column_parameters(self.chooser.design.parts["membership"], Role.MEMBERSHIP)
        heading = "Membership, against class1"
        return [
            *self._coefficients(),
            *(each.prefixed(f"membership.{name}.", heading) for name in self.segments[1:] for each in traits),
            *self.chooser.others,
        ]

    @property
    def places(self) -> Array:
        return self.kernel.places[:, : self.kernel.n_coefs]

    @property
    def aliases(self) -> dict[str, list[str]]:
        names = (each.name for at, each in enumerate(self.chooser.design.coefficients) if at not in self.common)
        return {name: [f"{segment}.{name}" for segment in self.segments] for name in names}

    @property
    def level(self) -> Level:
        positions = np.arange(self.kernel.membership.stop + self.kernel.n_shared)
        return Level(multiplied=positions < self.kernel.membership.start, shifted=np.zeros(len(positions), bool))

    def likelihood(self, data: Dataset, params: Array) -> Likelihood:
        return Likelihood(self.kernel, data.panels)

    def solve(self, data: Dataset, space: ParameterSpace, options: FitOptions) -> Solution:
        if len(self.segments) > data.census.n_units:
            raise IdentificationError(f"There are more classes ({len(self.segments)}) than people. Use fewer classes.")
        copies = Copies(self.kernel)
        if options.start_params is not None:
            options = replace(options, start_params=options.start_params[copies.sources])
        search = ClassSearch(self.chooser, copies.kernel, self.segments, data, copies.space(space), options)
        return copies.merged(search.solve(self.seed))

    def finished(self, data: Dataset, solution: Solution) -> Solution:
        assert solution.segmentation is not None
        entropy = self.entropy(solution.params, data)
        return replace(solution, segmentation=replace(solution.segmentation, entropy=entropy))

    def population(self, params: Array) -> Population:
        places = self.kernel.places
        jacobian = np.eye(len(params))[places]
        return Population(self.chooser.kernel, params[places], jacobian, partial(self.kernel.priors_in, params))

    def log_priors(self, params: Array, sample: Sample) -> Array:
        """(units, classes), given their traits alone."""
        traits, units = np.empty((sample.n_units, self.kernel.n_traits)), sample.case_units
        for block in sample.blocks:
            traits[units[block.cases]] = block.membership.T
        return self.kernel.log_priors(traits, params)

    def posteriors(self, params: Array, data: Dataset) -> Array:
        """(units, classes), given their choices too."""
        values = np.empty((data.sample.n_units, len(self.segments)))
        for ranks, (_, own) in data.panels.map(lambda p: (p.ranks, self.kernel.class_probabilities(p, params))):
            values[ranks] = own
        return values

    def entropy(self, params: Array, data: Dataset) -> float:
        """One less the posteriors' mean entropy as a share of the greatest. With one class there is no such share."""
        if len(self.segments) == 1:
            return np.nan
        uncertainty, people = data.panels.sum(partial(_uncertainty, self.kernel, params))
        return float(1 - uncertainty / people / np.log(len(self.segments)))

    def drawn_vectors(self, params: Array, sample: Sample, rng: np.random.Generator) -> Array:
        log_priors = self.log_priors(params, sample)
        classes = (log_priors + rng.gumbel(size=log_priors.shape)).argmax(axis=1)
        return params[self.kernel.places][classes]
