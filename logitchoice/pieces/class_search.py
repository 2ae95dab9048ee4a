"""The search for latent classes: from the plain fit, through many starts, to the best maximum or its limit."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation import diagnostics
from logitchoice.estimation.classes import count_best, ranked, scattered_starts, screen_starts
from logitchoice.estimation.equations import Equations
from logitchoice.estimation.limit import Limit, LimitSearch, StrictRule
from logitchoice.estimation.newton import Optimum, Search, is_doubtful
from logitchoice.estimation.pooled import conditioned_traits, fit_pooled
from logitchoice.estimation.search import FitOptions, Likelihood, Start, checked, maximise_by
from logitchoice.estimation.solution import Segmentation, Solution, Undetermined
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import listing, warn
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.panel import Panel
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.class_notes import column_numbers, left_open, rule_note
from logitchoice.pieces.identified import require_classes

_STARTS_PER_FURTHER_CLASS = 24
_MOST_BATCHES = 4  # of that many starts
_CHOICES_PER_WEIGHT = 50  # before a rule in several terms is believed; people, if one of them is a trait
_STEEP = 30.0  # a typical gap in utility that leaves next to no room for the logit's error


def _common(space: ParameterSpace, places: Array) -> ParameterSpace:
    """The directions in which the parameters at each row of places can all move, through the mean of their origins."""
    parts = [space.part(row) for row in places]
    origin = np.mean([part.offset for part in parts], axis=0)
    is_fixed = ~np.all([part.estimated for part in parts], axis=0)
    common = ParameterSpace.of(parts[0].parameters, {at: origin[at] for at in np.flatnonzero(is_fixed).tolist()})
    ties = np.vstack([part.tie_equations.matrix for part in parts])
    return common.constrained(Equations(ties, ties @ origin))


def _rotated_traits(rotation: Array, panel: Panel) -> Panel:
    return replace(panel, membership=panel.membership @ rotation)


class ClassSearch:
    """One fit's conditioned data, space and search."""

    def __init__(
        self,
        chooser: Chooser,
        kernel: LatentKernel,
        segments: list[str],
        data: Dataset,
        space: ParameterSpace,
        options: FitOptions,
    ) -> None:
        self.chooser = chooser
        self.kernel = kernel
        self.segments = segments
        self.data = data
        self.options = options

        places = kernel.places[:, : kernel.n_coefs]
        self.pooled = pooled = fit_pooled(
            data, _common(space, places), None, np.asarray(space.estimated[places].all(axis=0))
        )
        self.rotation, traits_metric = self._conditioned_traits(space)
        self.panels = pooled.data.panels.transform(partial(_rotated_traits, self.rotation))

        count = kernel.n_classes
        self.space = pooled.conditioning(space, count, *[self.rotation] * (count - 1))
        metric = block_diag(*[pooled.metric] * count, *[traits_metric] * (count - 1), chooser.others_metric(pooled))
        self.weights = np.diag(metric)
        metric = self.space.restrict_matrix(metric)
        self.search = replace(pooled.search, metric=metric, radius=2.0, maxiter=options.maxiter)

    def _conditioned_traits(self, space: ParameterSpace) -> tuple[Array, Array]:
        """The membership variables' rotation, and their metric."""
        kernel = self.kernel
        places = np.arange(len(space))[kernel.membership].reshape(kernel.n_classes - 1, kernel.n_traits)
        if not places.size:
            return np.eye(kernel.n_traits), np.eye(kernel.n_traits)
        rotatable = np.asarray(space.estimated[places].all(axis=0))
        fault = "In membership, {} are collinear. Drop one of them."
        found = conditioned_traits(self.data, "membership", _common(space, places), rotatable, fault)
        return found.space.user_matrix, found.metric

    def solve(self, seed: int) -> Solution:
        space, search = self.space, self.search
        screened = self._screened(seed)
        best = space.full(screened[0].params)
        start = Start(self._ordered(best, self._shares(best))[space.free])
        objective = space.objective(Likelihood(self.kernel, self.panels).evaluate)
        found = maximise_by(self.options.method, objective, start, search)

        limit, undetermined = Limit(checked(found, search), space, search), None
        if is_doubtful(limit.optimum, search):
            (usual,) = self._starts(1, np.random.default_rng(0))
            require_classes(self.kernel, self.panels, space, usual, search.metric)
            limit, undetermined = self._limit(limit)
            if not limit.rules and not self.data.is_cross_section:
                limit = replace(limit, optimum=checked(found, self._relative(limit)))

        solution = diagnostics.solution_at(limit.optimum, limit.search, limit.space)
        iterations = limit.optimum.iterations + screened[0].iterations
        solution = replace(solution, convergence=replace(solution.convergence, iterations=iterations))
        classes = Segmentation(self._shares(limit.params), len(screened), count_best(screened, solution.llf))
        if not solution.converged:
            solution = solution.failed(self._failure(limit, classes.shares) or solution.convergence.message)
        elif classes.n_best == 1 < classes.n_starts:
            warn(
                f"Only one of {classes.n_starts} starts reached the best optimum, so a better one may exist. Raise "
                "n_starts."
            )
        return replace(solution, segmentation=classes, undetermined=undetermined, notes=self._notes(limit))

    # Starts.

    def _starts(self, count: int, rng: np.random.Generator) -> Array:
        pooled = self.pooled
        starts = scattered_starts(self.kernel, pooled.coefs, pooled.metric, self.chooser.others_start, count, rng)
        return self.space.nearest(starts, self.weights)

    def _screened(self, seed: int) -> list[Optimum]:
        """Where each start leads, the best first. Left to itself, it tries more until two of them agree on the best."""
        options = self.options
        count, batches = _STARTS_PER_FURTHER_CLASS * (self.kernel.n_classes - 1), _MOST_BATCHES
        if options.n_starts or options.start_params is not None or not count:
            count, batches = options.n_starts or 1, 1
        rng = np.random.default_rng(seed)
        optima: list[Optimum] = []
        for _ in range(batches):
            starts = self._starts(count, rng)
            if options.start_params is not None:
                starts[0] = self.space.from_user(options.start_params)
            optima = ranked(optima + screen_starts(self.kernel, self.panels, self.space, starts, self.search))
            if count_best(optima) > 1:
                break
        return optima

    # The order of the classes.

    def _shares(self, params: Array) -> Array:
        kernel = self.kernel
        sums = self.panels.sum(lambda panel: panel.weights @ np.exp(kernel.log_priors(panel.membership, params)))
        return sums / sums.sum()

    def _ordered(self, params: Array, shares: Array) -> Array:
        """The classes by falling share, unless fixed values or constraints tell them apart."""
        ordered = self.kernel.reordered(params, np.argsort(-shares, kind="stable"))
        return ordered if self.space.contains(ordered) else params

    def _is_empty(self, shares: Array) -> bool:
        return bool(shares.min() * self.data.census.n_units < 0.5)

    # Classes that follow a rule without fail.

    def _limit(self, reached: Limit) -> tuple[Limit, Undetermined | None]:
        """The maximum at infinity that a search was heading for, and what it leaves open; or else where it stopped."""
        data, pooled, census = self.data, self.pooled, self.data.census
        is_cut_short = reached.search.maxiter < diagnostics.ENOUGH_STEPS
        if is_cut_short or not self.chooser.rule.is_logit or self._is_empty(self._shares(reached.params)):
            return reached, None
        # Schwarz's, on the scale of the weights. One choice each cannot show that people have a habit.
        penalty = 0.0 if data.is_cross_section else np.log(census.n_units) / 2 * data.n_choices / census.n_cases
        search = LimitSearch(
            kernel=self.kernel,
            panels=self.panels,
            cases=pooled.data.blocks,
            rotation=self.rotation,
            coefs=ParameterSpace.of(pooled.space.parameters).conditioned(pooled.space.to_user),
            pooled=pooled.coefs,
            metric=pooled.metric,
            columns=column_numbers(data.design, data.blocks),
            penalty=penalty,
        )
        limit = search.limit(reached)
        ordered = self._ordered(reached.params, self._shares(limit.params))
        if (ordered != reached.params).any():
            # A simpler rule has changed the order of the shares.
            optimum = replace(reached.optimum, params=ordered[reached.space.free])
            limit = search.limit(replace(reached, optimum=optimum))
        shares = self._shares(limit.params)
        if not limit.rules or any(self._is_contrived(rule, shares[rule.group]) for rule in limit.rules):
            return reached, None
        return limit, left_open(limit.rules, search, pooled, len(self.space))

    def _is_contrived(self, rule: StrictRule, share: float) -> bool:
        """Some weighted sum of several terms explains any few choices, and they do not say what its weights are."""
        if rule.by_constants or len(rule.moved) == 1:
            return False
        terms = [self.data.design.coefficients[position] for position in rule.moved]
        in_a_trait = any(term.part == "individual" and not term.constant for term in terms)
        evidence = self.data.census.n_units if in_a_trait else self.data.census.n_cases
        return self.data.is_cross_section or share * evidence < _CHOICES_PER_WEIGHT * len(terms)

    def _steepness(self, params: Array) -> Array:
        """For each class, the typical gap in utility that its coefficients make, or one if that is less."""
        coefs = self.kernel.split(params)[0]
        return np.sqrt(np.einsum("ck,kl,cl->c", coefs, self.pooled.metric, coefs)).clip(1)

    def _relative(self, limit: Limit) -> Search:
        """The search in relative changes of the coefficients. In units of utility, any steep class looks flat."""
        units = np.ones(len(self.space))
        of_coefs = np.repeat(self._steepness(limit.params), self.kernel.n_coefs)
        units[: len(of_coefs)] = of_coefs
        units = units[limit.space.free]
        return replace(limit.search, metric=limit.search.metric / np.outer(units, units))

    # In words.

    def _notes(self, limit: Limit) -> tuple[str, ...]:
        design, segments = self.data.design, np.array(self.segments)
        notes = [rule_note(design, self.segments[rule.group], rule, self.pooled) for rule in limit.rules]

        # Some classes stop just short of a rule, because a few choices break it narrowly.
        is_steep = (self._steepness(limit.params) > _STEEP) & limit.optimum.converged
        is_steep[[rule.group for rule in limit.rules]] = False
        for name in segments[is_steep]:
            notes.append(
                f"{name} all but always follows a strict rule. Its coefficients are finite, but their size rests on "
                "the few choices that break it."
            )

        is_zero = self.kernel.split(~self.space.estimated & (self.space.offset == 0))[0]
        names = np.array([coefficient.name for coefficient in design.coefficients])
        for name, ignored in zip(segments, is_zero & ~is_zero.all(axis=0), strict=True):
            if ignored.any():
                notes.append(f"{name} ignores {listing(names[ignored].tolist(), 12)}: held at zero in that class.")
        return tuple(notes)

    def _failure(self, limit: Limit, shares: Array) -> str:
        """Why the search failed, if the classes explain it."""
        flat = diagnostics.flat_parameters(limit.optimum, limit.search, limit.space)
        if not len(flat) or limit.search.maxiter < diagnostics.ENOUGH_STEPS:
            return ""
        segments, coefs = self.segments, self.kernel.split(limit.params)[0]
        if self._is_empty(shares):
            return f"{segments[shares.argmin()]} is empty: its share is {shares.min():.2g}. Use fewer classes."
        for later, earlier in zip(*np.tril_indices(len(segments), -1), strict=True):
            if np.allclose(coefs[later], coefs[earlier], rtol=1e-3, atol=0):
                return (
                    f"{segments[later]} is in effect empty: it has the coefficients of {segments[earlier]}. Use fewer "
                    "classes."
                )
        names = listing(dict.fromkeys(self.space.names[position] for position in flat))
        if flat[0] >= self.kernel.membership.stop:
            return ""
        if flat[0] >= coefs.size:
            return (
                f"Membership is separated: {names} diverge, because some traits decide the class for certain. Drop "
                "them."
            )
        of_classes = [position for position in flat if position < coefs.size and self.space.parameters[position].prefix]
        whose = segments[of_classes[0] // self.kernel.n_coefs] if of_classes else "Every class"
        return (
            f"{whose} is separated: {names} diverge, because its members' choices "
            "are predicted perfectly. Use fewer classes, or hold those coefficients with fixed=."
        )
