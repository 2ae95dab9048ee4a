"""Latent class logit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation.classes import count_best, ranked, scattered_starts, screen_starts
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.identification import Dependent, condition
from logitchoice.estimation.layout import Layout, Solution
from logitchoice.estimation.limit import Classes, Limit, Rule
from logitchoice.estimation.newton import Optimum, Search, is_doubtful
from logitchoice.estimation.search import FitOptions, Likelihood, checked, climb
from logitchoice.exceptions import FormulaError, IdentificationError, listing, require_count, warn
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.panel import Panel
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.structure import Structure
from logitchoice.models import diagnostics
from logitchoice.models.conditional import ConditionalLogit
from logitchoice.models.identified import require_classes
from logitchoice.models.panels import panels, personal_utilities
from logitchoice.models.parameters import Parameter, utility_parameters
from logitchoice.models.pooled import Pooled, column_sizes, fit_pooled
from logitchoice.models.rules import column_numbers, left_open, rule_note
from logitchoice.partitions import Blocks
from logitchoice.results.latent import LatentClassResults

_STARTS_PER_FURTHER_CLASS = 24
_MOST_BATCHES = 4  # of that many starts
_CHOICES_PER_WEIGHT = 50  # before a rule in several terms is believed; people, if one of them is a trait
_STEEP = 30.0  # a typical gap in utility that leaves next to no room for the logit's error
_ENOUGH_STEPS = 30  # for a flat direction to mean more than an unfinished search


def _as_binary_traits(block: Block) -> Block:
    """The membership variables, as the design of a binary logit whose rank can be tested."""
    none = np.empty((0, 2, block.shape[1]))
    return replace(
        block,
        structure=Structure(2, 0, len(block.membership), 0),
        generic=none,
        specific=none,
        individual=block.membership,
        alts=None,
    )


def _membership(kernel: LatentKernel, params: Array, block: Block) -> tuple[Array, Array]:
    priors = np.exp(kernel.log_priors(block.membership.T, params)).T
    gradients = np.zeros((kernel.n_classes, len(params), block.shape[1]))
    apart = (np.eye(kernel.n_classes)[:, 1:, None] - priors[1:])[:, :, None, :] * block.membership
    gradients[:, kernel.n_classes * kernel.n_coefs :] = apart.reshape(kernel.n_classes, -1, block.shape[1])
    return priors, gradients


def _class_shares(kernel: LatentKernel, blocks: Blocks, params: Array) -> Array:
    sums = blocks.sum(lambda panel: panel.weights @ np.exp(kernel.log_priors(panel.membership, params)))
    return sums / sums.sum()


class LatentClassLogit(ConditionalLogit):
    """Latent class logit: each person belongs to one of a few classes, each with its own coefficients.

    Classes are ordered by falling share. ``fit`` searches from many seeded starts.

    Parameters
    ----------
    endog, exog
        As in `ConditionalLogit`, whose options all apply.
    n_classes : int
    membership : str, optional
        Person-level terms that explain the class, as in ``"age + income"``.
    panel : column, optional
        Ids of people, each of whom stays in one class.
    fixed : dict, optional
        ``"cost"`` holds it in every class. ``"class2.cost"`` holds it in one, and the classes then keep their order.
    seed : int
    """

    _data_options = (*ConditionalLogit._data_options, "membership")
    _model_options = ("fixed", "n_classes", "seed")
    _sparse = False
    _is_plain_logit = False
    _has_heterogeneity = True

    def _data_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        return {**options, "membership": options.get("membership") or "1"}

    def _describe_parameters(
        self, n_classes: int = 2, seed: int = 0, **_: Any
    ) -> tuple[list[Parameter], dict[str, Any]]:
        self.n_classes = self._n_segments = require_count("n_classes", n_classes)
        limits.within(self.n_classes, limits.CLASSES, "Classes", "Use fewer.", FormulaError)
        self.seed, traits = require_count("seed", seed, 0), self._design.parts["membership"].columns
        self._classes = pd.Index([f"class{number + 1}" for number in range(self.n_classes)], name="class")
        self._kernel = LatentKernel(LogitKernel(), self.n_classes, self._design.structure.size, len(traits), 0)
        coefs = utility_parameters(self._design)
        parameters = [each.prefixed(f"{name}.", section=name, group=name) for name in self._classes for each in coefs]
        for name in self._classes[1:]:
            heading = "Membership, against class1"
            parameters += [
                Parameter(c.name, c.term, c.name).prefixed(f"membership.{name}.", section=heading, group=heading)
                for c in traits
            ]
        return parameters, {"n_classes": self.n_classes, "seed": self.seed}

    def _read_fixed(self, fixed: Any) -> dict[str, float]:
        if hasattr(fixed, "items"):
            common = {coefficient.name for coefficient in self._design.coefficients}
            fixed = {
                each: value
                for name, value in fixed.items()
                for each in (self._classes + f".{name}" if name in common else [name])
            }
        return super()._read_fixed(fixed)

    @cached_property
    def _panels(self) -> Blocks:
        return panels(self._blocks)

    def _likelihood(self, params: Array) -> Likelihood:
        return Likelihood(self._kernel, self._panels)

    def _population(self, params: Array) -> Population:
        kernel = self._kernel
        jacobian = kernel.split(np.eye(len(params)))[0].transpose(1, 2, 0)
        return Population(LogitKernel(), kernel.split(params)[0], jacobian, partial(_membership, kernel, params))

    def _coefficients(self, params: Array) -> Array:
        return self._kernel.split(params)[0]

    def _unit_traits(self, sample: Sample) -> Array:
        traits, units = np.empty((sample.n_units, self._kernel.n_traits)), sample.case_units
        for block in sample.blocks:
            traits[units[block.cases]] = block.membership.T
        return traits

    def _simulator(self, params: Array, sample: Sample, rng: np.random.Generator) -> Callable[[Block], Array]:
        log_priors = self._kernel.log_priors(self._unit_traits(sample), params)
        classes = (log_priors + rng.gumbel(size=log_priors.shape)).argmax(axis=1)
        return personal_utilities(sample, self._kernel.split(params)[0][classes])

    def _results(self, solution: Solution, covariance: Covariance, priors: Any = None) -> LatentClassResults:
        return LatentClassResults(self, solution, covariance, priors)

    # Fitting.

    def _conditioned_traits(self, free: Array) -> tuple[Array, Array]:
        """The membership variables' rotation, and their metric."""
        columns, structure = self._design.parts["membership"].columns, Structure(2, 0, self._kernel.n_traits, 0)
        if not columns:
            return np.empty((0, 0)), np.empty((0, 0))
        try:
            found = condition(
                self._blocks.transform(_as_binary_traits), structure, column_sizes(self)["membership"], free, free
            )
        except Dependent as dependent:
            names = listing(columns[position].name for position in dependent.sets[0])
            raise IdentificationError(f"In membership, {names} are collinear. Drop one of them.") from None
        return np.eye(len(columns)) if found.to_user is None else found.to_user, found.metric

    def _ordered(self, params: Array, shares: Array) -> Array:
        """The classes by falling share, unless fixed values tell them apart."""
        order = np.argsort(-shares, kind="stable")
        coefs, membership = (part[order] for part in self._kernel.split(params))
        ordered = np.r_[coefs.reshape(-1), (membership - membership[0])[1:].reshape(-1)]
        return ordered if (ordered == self._held)[~self._free].all() else params

    def _screened(
        self, options: FitOptions, pooled: Pooled, panels: Blocks, layout: Layout, search: Search
    ) -> list[Optimum]:
        """Where each start leads, the best first. Left to itself, it tries more until two of them agree on the best."""
        if options.n_starts or options.start_params is not None or self.n_classes == 1:
            count, batches = options.n_starts or 1, 1
        else:
            count, batches = _STARTS_PER_FURTHER_CLASS * (self.n_classes - 1), _MOST_BATCHES
        rng = np.random.default_rng(self.seed)
        optima: list[Optimum] = []
        for _ in range(batches):
            starts = scattered_starts(self._kernel, pooled.coefs, pooled.metric, count, rng)[:, layout.free]
            if options.start_params is not None:
                starts[0] = layout.from_user(options.start_params)
            optima = ranked(optima + screen_starts(self._kernel, panels, layout, starts, search))
            if count_best(optima) > 1:
                break
        return optima

    def _solve(self, options: FitOptions) -> Solution:
        kernel, classes = self._kernel, self.n_classes
        if classes > self._census.n_units:
            raise IdentificationError(f"There are more classes ({classes}) than people. Use fewer classes.")
        always_free, free_traits = (
            np.asarray(part[skip:].all(axis=0)) for skip, part in enumerate(kernel.split(self._free))
        )
        pooled = fit_pooled(self, always_free, kernel.split(self._held)[0].mean(axis=0), always_free, FitOptions())
        rotation, traits = self._conditioned_traits(free_traits)
        layout = pooled.extended(self, classes, *[rotation] * (classes - 1))
        blocks = panels(pooled.blocks).transform(partial(_rotated_traits, rotation))
        metric = layout.block(block_diag(*[pooled.metric] * classes, *[traits] * (classes - 1)))
        search = replace(pooled.search, metric=metric, radius=2.0, maxiter=options.maxiter)
        screened = self._screened(options, pooled, blocks, layout, search)
        best = layout.full(screened[0].params)
        start = self._ordered(best, _class_shares(kernel, blocks, best))[layout.free]
        objective = layout.objective(Likelihood(kernel, blocks).evaluate)
        found = climb(objective, start, search, options.method)
        limit = Limit(checked(found, search), layout, search)
        extras: dict[str, Array] = {}
        if is_doubtful(limit.optimum, search):
            usual = scattered_starts(kernel, pooled.coefs, pooled.metric, 1, np.random.default_rng(0))[0, layout.free]
            require_classes(kernel, blocks, layout, usual, search.metric, self._names)
            limit, extras = self._limit(limit, pooled, blocks, rotation)
            if not limit.rules and not self._is_cross_section:
                limit = replace(limit, optimum=checked(found, self._relative(limit, pooled)))
        optimum, shares = limit.optimum, _class_shares(kernel, blocks, limit.params)
        solution = self._solution(optimum, limit.search, limit.layout)
        count, reached = len(screened), count_best(screened, optimum.evaluation.value)
        retvals = {
            **solution.retvals,
            "iterations": optimum.iterations + screened[0].iterations,
            "n_starts": count,
            "n_best": reached,
        }
        if not optimum.converged:
            retvals["message"] = self._class_failure(optimum, limit.search, limit.layout, shares) or retvals["message"]
        elif reached == 1 and count > 1:
            warn(f"Only one of {count} starts reached the best optimum, so a better one may exist. Raise n_starts.")
        notes = [rule_note(self._design, self._classes[rule.group], rule, pooled) for rule in limit.rules]
        notes += self._steep_notes(limit, pooled) + self._ignoring_notes()
        return replace(solution, retvals=retvals, extras={"class_shares": shares, **extras}, notes=tuple(notes))

    def _ignoring_notes(self) -> list[str]:
        """Name the classes in which a coefficient that others have is held at zero."""
        zero = self._kernel.split(~self._free & (self._held == 0))[0] > 0
        names = np.array([coefficient.name for coefficient in self._design.coefficients])
        return [
            f"{name} ignores {listing(names[ignored].tolist(), 12)}: held at zero in that class."
            for name, ignored in zip(self._classes, zero & ~zero.all(axis=0), strict=True)
            if ignored.any()
        ]

    def _limit(self, reached: Limit, pooled: Pooled, panels: Blocks, rotation: Array) -> tuple[Limit, dict[str, Array]]:
        """The maximum at infinity that a search was heading for, and what it leaves open; or else where it stopped."""
        kernel, census = self._kernel, self._census
        if self._is_empty(_class_shares(kernel, panels, reached.params)) or reached.search.maxiter < _ENOUGH_STEPS:
            return reached, {}
        # Schwarz's, on the scale of the weights. One choice each cannot show that people have a habit.
        penalty = 0.0 if self._is_cross_section else np.log(census.n_units) / 2 * self._mass / census.n_cases
        to_user, columns = pooled.layout.to_user, column_numbers(self._design, self._blocks)
        classes = Classes(
            kernel, panels, pooled.blocks, rotation, to_user, pooled.coefs, pooled.metric, columns, penalty
        )
        limit = classes.limit(reached)
        ordered = self._ordered(reached.params, _class_shares(kernel, panels, limit.params))
        if (ordered != reached.params).any():
            # A simpler rule has changed the order of the shares.
            optimum = replace(reached.optimum, params=ordered[reached.layout.free])
            limit = classes.limit(replace(reached, optimum=optimum))
        shares = _class_shares(kernel, panels, limit.params)
        if not limit.rules or any(self._is_contrived(rule, shares[rule.group]) for rule in limit.rules):
            return reached, {}
        return limit, left_open(limit.rules, classes, pooled, len(self._names))

    @property
    def _is_cross_section(self) -> bool:
        return self._census.n_cases == self._census.n_units

    def _steepness(self, params: Array, pooled: Pooled) -> Array:
        """For each class, the typical gap in utility that its coefficients make, or one if that is less."""
        coefs = self._kernel.split(params)[0]
        return np.sqrt(np.einsum("ck,kl,cl->c", coefs, pooled.metric, coefs)).clip(1)

    def _relative(self, limit: Limit, pooled: Pooled) -> Search:
        """The search in relative changes of the coefficients. In units of utility, any steep class looks flat."""
        units = np.ones(len(self._names))
        of_coefs = np.repeat(self._steepness(limit.params, pooled), self._kernel.n_coefs)
        units[: len(of_coefs)] = of_coefs
        return replace(limit.search, metric=limit.search.metric / limit.layout.block(np.outer(units, units)))

    def _steep_notes(self, limit: Limit, pooled: Pooled) -> list[str]:
        """Name the classes that stop just short of a rule, because a few choices break it narrowly."""
        steep = self._steepness(limit.params, pooled) > _STEEP
        steep[[rule.group for rule in limit.rules]] = False
        return [
            f"{name} all but always follows a strict rule. Its coefficients are finite, but their size rests on the "
            "few choices that break it."
            for name in self._classes[steep & limit.optimum.converged]
        ]

    def _is_contrived(self, rule: Rule, share: float) -> bool:
        """Some weighted sum of several terms explains any few choices, and they do not say what its weights are."""
        if rule.by_constants or len(rule.moved) == 1:
            return False
        terms = [self._design.coefficients[position] for position in rule.moved]
        in_a_trait = any(term.part == "individual" and not term.constant for term in terms)
        evidence = self._census.n_units if in_a_trait else self._census.n_cases
        return self._is_cross_section or share * evidence < _CHOICES_PER_WEIGHT * len(terms)

    def _is_empty(self, shares: Array) -> bool:
        return bool(shares.min() * self._census.n_units < 0.5)

    def _class_failure(self, optimum: Optimum, search: Search, layout: Layout, shares: Array) -> str:
        if not len(flat := diagnostics.flat_parameters(optimum, search, layout)) or search.maxiter < _ENOUGH_STEPS:
            return ""
        coefs = self._kernel.split(layout.full(optimum.params))[0]
        names = listing(self._names[position] for position in flat)
        if self._is_empty(shares):
            return f"{self._classes[shares.argmin()]} is empty: its share is {shares.min():.2g}. Use fewer classes."
        for later, earlier in zip(*np.tril_indices(self.n_classes, -1), strict=True):
            if np.allclose(coefs[later], coefs[earlier], rtol=1e-3, atol=0):
                return (
                    f"{self._classes[later]} is in effect empty: it has the coefficients of {self._classes[earlier]}. "
                    "Use fewer classes."
                )
        if flat[0] >= coefs.size:
            return (
                f"Membership is separated: {names} diverge, because some traits decide the class for certain. Drop "
                "them."
            )
        return (
            f"{self._classes[flat[0] // self._kernel.n_coefs]} is separated: {names} diverge, because its members' "
            "choices are predicted perfectly. Use fewer classes, or hold those coefficients with fixed=."
        )


def _rotated_traits(rotation: Array, panel: Panel) -> Panel:
    return replace(panel, membership=panel.membership @ rotation)
