"""Mixed logit, in the textbook sense and in Train's."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation import simulated
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.layout import Layout, Solution
from logitchoice.estimation.newton import Search, inverse_root
from logitchoice.estimation.search import FitOptions, Likelihood, checked, climb
from logitchoice.estimation.simulated import Integration, Rough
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
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.draws import DRAW_TYPES
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.mixed import MixedKernel, Placed
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.money import MoneyMetricKernel
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.tilting import quadrature, tilts
from logitchoice.models.conditional import ConditionalLogit
from logitchoice.models.identified import require_spreads
from logitchoice.models.panels import panels, personal_utilities
from logitchoice.models.parameters import Parameter
from logitchoice.models.pooled import fit_pooled
from logitchoice.models.random import describe_mixing, pooled_values, starting_point
from logitchoice.partitions import Blocks
from logitchoice.progress import announce
from logitchoice.results.base import ChoiceResults
from logitchoice.results.mixed import MixedResults

_DRAWS_PER_PERSON = 1024  # for one person's posterior, where errors do not average out
_HORIZON = 40.0  # Tastes that move utility this far from the start leave no room for the logit's error.
_ANCHOR_GRID = 0.25  # in standard deviations of a typical unit's likelihood


def _design_squares(block: Placed) -> tuple[Array, int]:
    return np.einsum("njtk,njtk->k", block.panel.design, block.panel.design), len(block.panel)


def _population(mixing: Mixing, params: Array, divisors: Array | None = None) -> Population:
    log_size = 10 if mixing.dimensions < 3 else 11
    nodes, weights = quadrature(tilts(mixing, params, divisors), log_size)
    return Population(LogitKernel(), *mixing.vector_jacobian(params, nodes), weights=weights)


class MixedLogit(ConditionalLogit):
    """Mixed logit.

    Without ``random`` it is the textbook model that mixes attributes of the alternatives with traits of the chooser,
    and equals `ConditionalLogit`. With ``random`` it is Train's, whose coefficients vary over people.

    Parameters
    ----------
    endog, exog
        As in `ConditionalLogit`, whose options all apply.
    random : dict, optional
        ``{name: distribution}``, for any coefficient or term. The distributions are ``"normal"``, ``"lognormal"``,
        ``"neg_lognormal"``, ``"censored_normal"``, ``"uniform"`` and ``"triangular"``.
    panel : column, optional
        Ids of people, each of whom keeps one set of coefficients over all their cases.
    correlated : bool or list, optional
        The random coefficients whose spreads become a Cholesky factor.
    wtp_space : str, optional
        The price. Utility is then ``-scale * (price - sum of wtp * attribute)``, and ``scale`` may be random.
    draws : "auto" or int
        Per unit. The default takes enough for a simulation error under 0.05 standard errors in every parameter.
    draw_type : {"adaptive", "sobol", "halton", "random"}
        The default samples around each person's posterior.
    seed : int
    """

    _model_options = ("fixed", "random", "correlated", "wtp_space", "draws", "draw_type", "seed")
    _sparse = False

    def _describe_parameters(
        self,
        random: Any = None,
        correlated: Any = False,
        wtp_space: Any = None,
        draws: Any = "auto",
        draw_type: str = "adaptive",
        seed: int = 0,
        **_: Any,
    ) -> tuple[list[Parameter], dict[str, Any]]:
        if not isinstance(correlated, str):
            correlated = list(correlated) if np.iterable(correlated) else bool(correlated)
        require_option("draw_type", draw_type, DRAW_TYPES)
        if not (isinstance(draws, str) and draws == "auto"):
            draws = require_count("draws, unless 'auto',", draws, 2)
            limits.within(draws, limits.DRAWS, "Draws per unit", "Use draws='auto'.", LogitChoiceError)
        self.draws, self.draw_type, self.seed = draws, draw_type, require_count("seed", seed, 0)
        self._mixing, self._random_order, parameters = describe_mixing(self._design, random, correlated, wtp_space)
        self._has_heterogeneity = bool(self._mixing.dimensions)
        self._is_plain_logit = not self._has_heterogeneity and wtp_space is None
        settings = {"random": dict(random or {}), "correlated": correlated, "wtp_space": wtp_space}
        return parameters, {**settings, "draws": draws, "draw_type": draw_type, "seed": self.seed}

    def _read_fixed(self, fixed: Any) -> dict[str, float]:
        values, mixing = super()._read_fixed(fixed), self._mixing
        diagonals = [self._names[mixing.diagonal(dimension)] for dimension in range(mixing.dimensions)]
        if negative := [name for name in diagonals if values.get(name, 0) < 0]:
            raise FormulaError(f"A spread cannot be fixed below zero: {listing(negative)}.")
        self._varying_coefficients = frozenset(
            self._names[k]
            for k, name in zip(mixing.random, diagonals, strict=True)
            if name not in values or values[name]
        )
        return values

    # Integration.

    def _integration(self, blocks: Blocks) -> Integration:
        return Integration(
            RandomChoices(self._mixing, LogitKernel()), panels(blocks).transform(Placed), self.draw_type, self.seed
        )

    @cached_property
    def _own_integration(self) -> Integration:
        return self._integration(self._blocks)

    def _anchor(self, params: Array) -> Array:
        """The nearest point of a fine grid. Nodes placed there make the likelihood a smooth function nearby."""
        mixing = self._mixing
        squares, units = self._own_integration.panels.sum(_design_squares)
        steps = _ANCHOR_GRID / np.sqrt(np.where(squares > 0, squares / units, 1))
        if mixing.price is not None:
            scale = abs(mixing.central_tastes(params)[mixing.price]) + steps[mixing.price]
            steps[np.arange(mixing.size) != mixing.price] /= 2.0 ** np.ceil(np.log2(scale))
        in_logs = [k for k, distribution in zip(mixing.random, mixing.distributions, strict=True) if distribution.sign]
        steps[in_logs] = 1 / 64
        return np.round(params / steps[mixing.cells[0]]) * steps[mixing.cells[0]]

    def _likelihood(self, params: Array) -> Likelihood:
        if self._is_plain_logit:
            return super()._likelihood(params)
        if not self._has_heterogeneity:
            return Likelihood(MoneyMetricKernel(self._mixing.money, LogitKernel()), self._blocks)
        if self.draws != "auto":
            return self._simulated(params, self.draws)
        return self._value(params).likelihood

    def _value(self, params: Array) -> simulated.Value:
        """The log-likelihood as `loglike` gives it."""
        integration, anchor = self._own_integration, self._anchor(params)
        if self.draws == "auto":
            return simulated.precise_value(integration, params, anchor, self._census.n_cases)
        return simulated.value_on(integration, params, anchor, self.draws)

    def _simulated(self, params: Array, count: int) -> Likelihood:
        return self._own_integration.likelihood(self._anchor(params), count)

    def _likelihood_of(self, solution: Solution, reported: bool = False) -> Likelihood:
        if not self._has_heterogeneity:
            return self._likelihood(solution.params)
        return self._simulated(solution.params, solution.extras["llf_draws" if reported else "draws"])

    def _posterior_nodes(self, solution: Solution) -> tuple[MixedKernel, list[Placed]]:
        adaptive = replace(self._own_integration, kind="adaptive")
        # Someone whose choices put no ceiling on a lognormal keeps the prior's tail, where its moments come from.
        stretch = np.abs(tilts(self._mixing, solution.params)).max(axis=0).clip(1)
        count = _DRAWS_PER_PERSON * (4 if (stretch > 1).any() else 1)
        blocks = adaptive.likelihood(solution.params, count).blocks
        return adaptive.kernel(count), blocks.map(lambda block: block.stretched(stretch))

    # Prediction.

    def _population(self, params: Array) -> Population:
        if self._is_plain_logit:
            return super()._population(params)
        return replace(_population(self._mixing, params), for_ratios=partial(_population, self._mixing, params))

    def _coefficients(self, params: Array) -> Array:
        return np.moveaxis(self._mixing.vectors(np.moveaxis(params, -1, 0)), 0, -1)[..., None, :]

    def _simulator(self, params: Array, sample: Sample, rng: np.random.Generator) -> Callable[[Block], Array]:
        if not self._has_heterogeneity:
            return super()._simulator(params, sample, rng)
        mixing = self._mixing
        tastes = mixing.tastes_at(params, rng.standard_normal((mixing.dimensions, sample.n_units)))
        return personal_utilities(sample, mixing.vectors(tastes).T)

    def _results(self, solution: Solution, covariance: Covariance, priors: Any = None) -> ChoiceResults:
        if not self._has_heterogeneity:
            return super()._results(solution, covariance, priors)
        return MixedResults(self, solution, covariance, priors)

    # Fitting.

    def _solve(self, options: FitOptions) -> Solution:
        if self._is_plain_logit:
            return super()._solve(options)
        mixing, size = self._mixing, self._mixing.size
        special = np.isin(np.arange(size), [*mixing.random, -1 if mixing.price is None else mixing.price])
        pooled = fit_pooled(
            self, self._free[:size], pooled_values(mixing, self._free, self._held), ~special, FitOptions()
        )
        if idle := [self._names[k] for k in mixing.random if not pooled.equal_shares[k, k] > 1e-24]:
            raise IdentificationError(
                f"{listing(idle)} does not vary between the alternatives of any case, so it cannot be random."
            )
        layout = pooled.extended(self)
        start, metric = starting_point(mixing, pooled, self._names, self._free, self._held)
        usual = start[layout.free]
        start = usual if options.start_params is None else layout.from_user(options.start_params)
        search = replace(pooled.search, metric=layout.block(metric), radius=1.0, maxiter=options.maxiter)
        if not self._has_heterogeneity:
            objective = layout.objective(
                Likelihood(MoneyMetricKernel(mixing.money, LogitKernel()), pooled.blocks).evaluate
            )
            return self._solution(checked(climb(objective, start, search, options.method), search), search, layout)
        search = replace(search, horizon=(start, _HORIZON))
        integration = self._own_integration if pooled.layout.to_user is None else self._integration(pooled.blocks)
        people = integration.panels.transform(lambda placed: placed.panel)
        require_spreads(mixing, people, layout, usual, search.metric, self._names)
        rough = self._best_start(integration, layout, start, search, options.n_starts or 1)
        draws = None if self.draws == "auto" else self.draws
        found = simulated.refine(integration, layout, rough, search, draws, options.method)
        return self._with_simulation_facts(self._solution(found.optimum, search, layout), found)

    def _best_start(self, integration: Integration, layout: Layout, start: Array, search: Search, count: int) -> Rough:
        announce("Finding a start")
        noise = np.random.default_rng(self.seed).standard_normal((count - 1, len(start))) / np.sqrt(max(len(start), 1))
        starts = [start, *(start + 1.5 * noise @ inverse_root(search.metric).T)]
        rough = [simulated.rough_optimum(integration, layout, each, search) for each in starts]
        if count == 1:
            return rough[0]
        adaptive, points = replace(integration, kind="adaptive"), (layout.full(each.params) for each in rough)
        values = [adaptive.likelihood(params, 512).value(params) for params in points]
        return rough[int(np.argmax(np.nan_to_num(values, nan=-np.inf)))]

    def _with_simulation_facts(self, solution: Solution, found: simulated.Simulated) -> Solution:
        llf = self._value(solution.params)
        extras = {
            "draws": found.count,
            "llf_draws": llf.draws,
            "simulation_error": found.errors,
            "llf_simulation_error": llf.error,
            "at_zero": found.at_zero,
        }
        families = ", ".join(
            f"{self._names[self._mixing.random[q]]} {self._mixing.families[q]}" for q in self._random_order
        )
        notes = [f"Random: {families}."]
        if any(distribution.sign for distribution in self._mixing.distributions):
            notes.append(
                "A lognormal's mean and spread are those of its log; random_summary() describes the coefficient."
            )
        if self._mixing.price is not None:
            notes.append(f"Willingness-to-pay space: coefficients are in units of {self._settings['wtp_space']}.")
        notes += self._base_notes()
        if found.at_zero:
            notes.append(
                f"{listing(self._names[i] for i in found.at_zero)} is estimated as zero: the data show no spread there."
            )
        if solution.converged and found.worst > simulated.TARGET and self.draws == "auto":
            notes.append(
                f"At the cap of {found.count:,} draws the simulation error is still {found.worst:.2f} standard errors. "
                "Give draws= a larger number, or simplify the model."
            )
            warn(notes[-1])
        retvals = dict(solution.retvals)
        if found.noise_for_curvature:
            retvals["message"] = (
                f"Even on {found.count:,} draws the curvature is mostly simulation noise: the data say next to nothing "
                "about some spread. Use fewer random coefficients."
            )
        return replace(solution, llf=llf.value, retvals=retvals, extras=extras, notes=tuple(notes))

    def _base_notes(self) -> list[str]:
        """Terms of the second part have no coefficient for the base, so making them random makes its choice matter."""
        design = self._design
        random = [design.coefficients[position] for position in self._mixing.random]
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
