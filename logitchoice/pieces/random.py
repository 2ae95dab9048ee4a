"""Heterogeneity by random coefficients, integrated over draws."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array, Labels
from logitchoice.data.dataset import Dataset
from logitchoice.data.sample import Sample
from logitchoice.estimation import simulated
from logitchoice.estimation.diagnostics import solution_at
from logitchoice.estimation.integration import Integration, Value, precise_value, value_on
from logitchoice.estimation.newton import Search, inverse_root
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.estimation.search import FitOptions, Likelihood
from logitchoice.estimation.solution import Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import (
    FormulaError,
    IdentificationError,
    LogitChoiceError,
    listing,
    require_count,
    require_option,
    shown,
    warn,
)
from logitchoice.likelihoods.draws import DRAW_TYPES
from logitchoice.likelihoods.mixed import MixedKernel, Placed
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.panel import Panel
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.shifted import ShiftedPopulation
from logitchoice.likelihoods.tilting import quadrature, tilts
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.heterogeneity import Heterogeneity
from logitchoice.pieces.identified import require_spreads
from logitchoice.pieces.random_options import read_random
from logitchoice.pieces.shifts import centred, rate_products, read_means, require_varying_traits
from logitchoice.pieces.starts import mirrored_start, negative_spreads, pooled_start, starting_point
from logitchoice.progress import announce

_DRAWS_PER_PERSON = 1024  # for one person's posterior, where errors do not average out
_DRAWS_TO_RANK_STARTS = 512
_HORIZON = 40.0  # Tastes that move utility this far from the start leave no room for the logit's error.
_ANCHOR_GRID = 0.25  # in standard deviations of a typical unit's likelihood
_LOG_GRID = 1 / 64


@dataclass(frozen=True)
class DrawOptions:
    """See `MixedLogit`."""

    draws: int | Literal["auto"] = "auto"
    draw_type: str = "adaptive"
    seed: int = 0

    def checked(self) -> "DrawOptions":
        require_option("draw_type", self.draw_type, DRAW_TYPES)
        draws = self.draws
        if not (isinstance(draws, str) and draws == "auto"):
            draws = require_count("draws, unless 'auto',", draws, 2)
            limits.within(draws, limits.DRAWS, "Draws per unit", "Use draws='auto'.", LogitChoiceError)
        return DrawOptions(draws, self.draw_type, require_count("seed", self.seed, 0))

    @property
    def count(self) -> int | None:
        """None to choose it."""
        return None if self.draws == "auto" else self.draws


def _design_squares(panel: Panel) -> tuple[Array, int]:
    return np.einsum("njtk,njtk->k", panel.design, panel.design), len(panel)


def _rounded(values: Array, steps: Array) -> Array:
    return np.round(values / steps) * steps


class RandomCoefficients(Heterogeneity):
    """See `Heterogeneity`. The parameters are the means, the chooser's others, the spreads, and then any shifts."""

    varies = True

    def __init__(
        self, chooser: Chooser, random: Mapping[str, str], correlated: bool | Labels, options: DrawOptions
    ) -> None:
        super().__init__(chooser)
        options = options.checked()
        if not isinstance(correlated, str):
            correlated = list(correlated) if np.iterable(correlated) else bool(correlated)
        coefs = chooser.utility.coefficients()
        self._parts = read_random(chooser.same_for_all, coefs, random, correlated)
        self._shifts = read_means(chooser.design, coefs, self._parts.mixing)
        self.options = options
        self.order = self._parts.order
        self.choices = RandomChoices(replace(self._parts.mixing, shifts=tuple(self._shifts)), chooser.kernel)

    @property
    def settings(self) -> dict[str, object]:
        return {**self._parts.settings, **vars(self.options)}

    @property
    def mixing(self) -> Mixing:
        return self.choices.mixing

    def parameters(self) -> list[Parameter]:
        return [*self._parts.means, *self.chooser.others, *self._parts.spreads, *self._shifts.values()]

    def require_valid(self, space: ParameterSpace) -> None:
        diagonals = [space.names[self.mixing.diagonal(dimension)] for dimension in range(self.mixing.dimensions)]
        if negative := [name for name in diagonals if space.fixed.get(name, 0) < 0]:
            raise FormulaError(f"A spread cannot be fixed below zero: {listing(negative)}.")

    # Integration.

    def _integration(self, data: Dataset) -> Integration:
        return Integration(self.choices, data.panels.transform(Placed), self.options.draw_type, self.options.seed)

    def _anchor(self, data: Dataset, params: Array) -> Array:
        """The nearest point of a fine grid. Nodes placed there make the likelihood a smooth function nearby."""
        mixing = self.mixing
        steps = np.full(mixing.size, _LOG_GRID)

        # The grid of the coefficients depends on the scale, which must therefore be on its own grid first.
        of_scale = np.flatnonzero([each.role is Role.SCALE for each in self.parameters()])
        steps[of_scale] /= data.column_sizes["scale"]
        typical_scale = np.exp(_rounded(params[of_scale], steps[of_scale]) @ data.scale_centre)

        squares, units = data.panels.sum(_design_squares)
        steps[: mixing.n_coefs] = _ANCHOR_GRID / np.sqrt(np.where(squares > 0, squares / units, 1)) / typical_scale
        if mixing.price is not None:
            money = abs(mixing.central_tastes(params)[mixing.price]) + steps[mixing.price]
            steps[np.delete(np.arange(mixing.n_coefs), mixing.price)] /= 2.0 ** np.ceil(np.log2(money))
        steps[[k for k, each in zip(mixing.random, mixing.distributions, strict=True) if each.sign]] = _LOG_GRID
        steps = steps[mixing.cells[0]]
        if not mixing.shifts:
            return _rounded(params, steps)

        # With a trait far from zero, only the mean of a typical person is steady enough for a grid.
        typical = mixing.rates(data.trait_centre)
        steps[mixing.of_shifts] /= np.sqrt(np.diag(rate_products(centred(mixing, data), data)))[mixing.of_shifts]
        return mixing.moving(-typical) @ _rounded(mixing.moving(typical) @ params, steps)

    def _on_draws(self, data: Dataset, params: Array, count: int) -> Likelihood:
        return self._integration(data).likelihood(self._anchor(data, params), count)

    def _value(self, data: Dataset, params: Array) -> Value:
        """The log-likelihood as ``loglike`` gives it."""
        integration, anchor = self._integration(data), self._anchor(data, params)
        if self.options.count is None:
            return precise_value(integration, params, anchor, data.census.n_cases)
        return value_on(integration, params, anchor, self.options.count)

    def likelihood(self, data: Dataset, params: Array) -> Likelihood:
        if self.options.count is None:
            return self._value(data, params).likelihood
        return self._on_draws(data, params, self.options.count)

    def maximised(self, data: Dataset, solution: Solution) -> Likelihood:
        assert solution.simulation is not None
        return self._on_draws(data, solution.params, solution.simulation.draws)

    def reported(self, data: Dataset, solution: Solution) -> Likelihood:
        assert solution.simulation is not None
        return self._on_draws(data, solution.params, solution.simulation.llf_draws)

    def posterior_nodes(self, data: Dataset, params: Array) -> tuple[MixedKernel, list[Placed]]:
        """A kernel and panels with enough nodes for each person's own posterior."""
        adaptive = replace(self._integration(data), kind="adaptive")
        # Someone whose choices put no ceiling on a lognormal keeps the prior's tail, where its moments come from.
        stretch = np.abs(tilts(self.mixing, params)).max(axis=0).clip(1)
        count = 4 * _DRAWS_PER_PERSON if (stretch > 1).any() else _DRAWS_PER_PERSON
        panels = adaptive.likelihood(params, count).blocks
        return adaptive.kernel(count), panels.map(lambda placed: placed.stretched(stretch))

    # Prediction.

    def _on_nodes(self, params: Array, divisors: Array | None = None) -> Population:
        log_size = 10 if self.mixing.dimensions < 3 else 11
        nodes, weights = quadrature(tilts(self.mixing, params, divisors), log_size)
        if self.mixing.shifts:
            return ShiftedPopulation.of(self.chooser.kernel, self.mixing, params, nodes, weights)
        return Population(self.chooser.kernel, *self.mixing.vector_jacobian(params, nodes), weights=weights)

    def population(self, params: Array) -> Population:
        return replace(self._on_nodes(params), for_ratios=partial(self._on_nodes, params))

    def drawn_vectors(self, params: Array, sample: Sample, rng: np.random.Generator) -> Array:
        shocks = rng.standard_normal((self.mixing.dimensions, sample.n_units))
        traits = np.empty((sample.n_units, len(self.chooser.design.parts["means"].columns)))
        units = sample.case_units
        for block in sample.blocks:
            traits[units[block.cases]] = block.means.T
        return self.mixing.vectors(self.mixing.tastes_at(params, shocks[:, :, None], traits))[:, :, 0].T

    # Fitting.

    def solve(self, data: Dataset, space: ParameterSpace, options: FitOptions) -> Solution:
        # The search measures traits from their means, unless it has no free mean to make up for that.
        mixing = centred(self.mixing, data, space.estimated)
        choices = replace(self.choices, mixing=mixing)
        pooled = pooled_start(data, space, mixing)
        if idle := [space.names[k] for k in mixing.random if not pooled.equal_shares[k, k] > 1e-24]:
            raise IdentificationError(
                f"{listing(idle)} does not vary between the alternatives of any case, so it cannot be random."
            )
        require_varying_traits(mixing, data, space)
        space = pooled.conditioning(space, then=mixing.moving(-np.array([shift.origin for shift in mixing.shifts])))
        usual, metric = starting_point(self.chooser, mixing, pooled, space)
        require_spreads(choices, pooled.data.panels, space, usual, metric)

        start = usual if options.start_params is None else space.from_user(options.start_params)
        # Under a scale that could not be centred, the coefficients may rightly be of any size.
        is_uncentred = len(space.positions(Role.SCALE)) > 0 and data.scale_distances.any()
        horizon = None if is_uncentred else (start, _HORIZON)
        search = replace(pooled.search, metric=metric, radius=1.0, maxiter=options.maxiter, horizon=horizon)
        integration = replace(self._integration(pooled.data), choices=choices)
        rough = self._best_start(integration, space, start, search, options.n_starts or 1)
        found = simulated.refine(integration, space, rough, search, self.options.count, options.method)

        solution = solution_at(found.optimum, search, space)
        solution = replace(solution, simulation=found.simulation, notes=self._notes(space, found))
        if space.has_ties and (negative := negative_spreads(mixing, space, found.optimum.params)):
            names = listing(space.names[mixing.diagonal(dimension)] for dimension in negative)
            return solution.failed(
                f"The constraints push {names} below zero, where they no longer hold for the spread itself. Check "
                "their signs, or hold it at zero."
            )
        if not found.noise_for_curvature:
            return solution
        return solution.failed(
            f"Even on {found.simulation.draws:,} draws the curvature is mostly simulation noise: the data say next to "
            "nothing about some spread. Use fewer random coefficients."
        )

    def finished(self, data: Dataset, solution: Solution) -> Solution:
        assert solution.simulation is not None
        llf = self._value(data, solution.params)
        simulation = replace(solution.simulation, llf_draws=llf.draws, llf_error=llf.error)
        return replace(solution, llf=llf.value, simulation=simulation)

    def _best_start(
        self, integration: Integration, space: ParameterSpace, start: Array, search: Search, count: int
    ) -> simulated.Rough:
        announce("Finding a start")
        noise = np.random.default_rng(self.options.seed).standard_normal((count - 1, len(start)))
        moves = 1.5 * noise @ inverse_root(search.metric).T / np.sqrt(max(len(start), 1))
        optima = [simulated.rough_optimum(integration, space, each, search) for each in (start, *(start + moves))]
        if space.has_ties:
            optima = self._with_positive_spreads(integration, space, optima, search)
        if len(optima) == 1:
            return optima[0]
        adaptive = replace(integration, kind="adaptive")
        points = (space.full(optimum.params) for optimum in optima)
        values = [adaptive.likelihood(params, _DRAWS_TO_RANK_STARTS).value(params) for params in points]
        return optima[int(np.argmax(np.nan_to_num(values, nan=-np.inf)))]

    def _with_positive_spreads(
        self, integration: Integration, space: ParameterSpace, optima: list[simulated.Rough], search: Search
    ) -> list[simulated.Rough]:
        """Under constraints a spread's sign can matter. Those optima with none negative, if any can be found."""
        if negative := negative_spreads(self.mixing, space, optima[0].params):
            start = mirrored_start(self.mixing, space, optima[0].params, negative)
            optima = [*optima, simulated.rough_optimum(integration, space, start, search)]
        return [each for each in optima if not negative_spreads(self.mixing, space, each.params)] or optima

    def _notes(self, space: ParameterSpace, found: simulated.Simulated) -> tuple[str, ...]:
        mixing = self.mixing
        families = ", ".join(f"{space.names[mixing.random[q]]} {mixing.families[q]}" for q in self.order)
        notes = [f"Random: {families}."]
        if any(distribution.sign for distribution in mixing.distributions):
            notes.append(
                "A lognormal's mean and spread are those of its log; random_summary() describes the coefficient."
            )
        if any(distribution.kink < 0 for distribution in mixing.distributions):
            notes.append(
                "A neg_censored_normal is minus max(0, m + s z), so a positive mean is a negative coefficient."
            )
        if shifted := dict.fromkeys(space.names[shift.coefficient] for shift in mixing.shifts):
            notes.append(
                f"Traits move the mean of {listing(shifted)}, before any link. A coefficient's own row is its mean "
                "where they are zero, and its spread is among people with the same traits."
            )
        notes += self._base_notes()
        if at_zero := [space.names[position] for position in found.simulation.at_zero]:
            notes.append(f"{listing(at_zero)} is estimated as zero: the data show no spread there.")
        if found.optimum.converged and found.worst > simulated.TARGET and self.options.count is None:
            notes.append(
                f"At the cap of {found.simulation.draws:,} draws the simulation error is still {found.worst:.2f} "
                "standard errors. Give draws= a larger number, or simplify the model."
            )
            warn(notes[-1])
        return tuple(notes)

    def _base_notes(self) -> list[str]:
        """Terms of the second part have no coefficient for the base, so making them random makes its choice matter."""
        design = self.chooser.design
        random = [design.coefficients[position] for position in self.mixing.random]
        own = [each for each in random if each.part == "individual" or each.constant]
        if not own:
            return []
        if not design.structure.n_individual:
            return ["Only the outside option has a random constant: the other alternatives' variance is held at zero."]
        what = "constants" if all(each.constant for each in own) else "terms of the second part"
        return [
            f"Random {what} are differences from the base, {shown(design.alternatives[design.base])}, whose variance "
            "is held at zero. With more than two alternatives, another base gives another model, unless all of them "
            "are normal and correlated."
        ]
