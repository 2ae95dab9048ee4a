"""Latent classes whose maximum lies at infinity, because their members follow a rule without fail.

People who always opt out, or always take the cheapest, are separated in the sense of `separation`. The likelihood then
rises to a limit in which that class rules some alternatives out for certain. The limit is a model like any other, with
fewer parameters. It is represented by coefficients so far along the separating direction that nothing changes further.

In a short panel, a looser rule or huge finite coefficients can nearly always take in a few more people by chance, and
so reach a little higher. Where the data say next to nothing about a class, fits are compared by Schwarz's criterion.
A rule moves only coefficients that no constraint involves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation.cone import Cone, simplest_cones
from logitchoice.estimation.newton import Optimum, Search, maximise
from logitchoice.estimation.rank import redundant_rows
from logitchoice.estimation.search import Likelihood, checked
from logitchoice.estimation.separation import STRICT
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.panel import Panel, gather_panels
from logitchoice.partitions import Blocks

_MEMBER = 1e-4  # the posterior probability above which a person must obey the class's rule
_SUSPECT = 1e-4  # a class's least information about a direction, as a share of the metric's
_NO_INFORMATION = 1e-12  # the same
_CERTAIN = 1000.0  # a gap in utility that leaves a probability of exactly zero
_ROUNDING = 1e-6  # in log-likelihood
_OVERRULING = 100.0  # how much longer one direction must be than another, to decide wherever it is not tied
_ROWS_PER_PANEL = 20_000


@dataclass(frozen=True)
class StrictRule:
    """What the members of one class always do. Arrays are in the kernel's coefficients."""

    group: int
    cones: list[Cone]  # the simplest ways to say it, all equally good; the first one stands in for them
    direction: Array  # (K,): the coefficients that make it certain
    by_constants: bool
    undetermined: Array  # (K, F): directions that nothing in the data depends on, each about a unit of utility
    offered: Array  # (A,): how often its members were offered each alternative,
    chosen: Array  # and chose it
    forgone: float = 0.0  # how much higher the log-likelihood is without it

    @property
    def moved(self) -> Array:
        """The user's coefficients that it moves."""
        return self.cones[0].moved

    @property
    def saving(self) -> int:
        """How many parameters it saves. Picking a term costs one, and weighing several uses all that are open."""
        count = self.undetermined.shape[1]
        if self.by_constants:
            return count
        if len(self.moved) == 1:
            return count - 1
        return -1


@dataclass(frozen=True)
class Limit:
    """A maximum, in which the ``space`` holds as many parameters as the rules leave undetermined."""

    optimum: Optimum
    space: ParameterSpace
    search: Search
    rules: tuple[StrictRule, ...] = ()

    @property
    def params(self) -> Array:
        return self.space.full(self.optimum.params)

    @property
    def llf(self) -> float:
        return self.optimum.evaluation.value

    @property
    def saving(self) -> int:
        return sum(rule.saving for rule in self.rules)


class _RuleAt(NamedTuple):
    """A rule, and all the model's parameters at its limit."""

    rule: StrictRule
    params: Array


def _obeys(directions: Array, panel: Panel) -> Array:
    """(n, D): who never passes over an alternative that is ahead along each of (K, D) directions."""
    return (panel.design @ directions).max(axis=(1, 2)) <= STRICT


def _obeying(kernel: LatentKernel, params: Array, group: int, directions: Array, panel: Panel) -> tuple[Array, float]:
    """The expected number of a class's members who obey each direction, and of all its members."""
    _, posteriors = kernel.class_probabilities(panel, params)
    members = posteriors[:, group] * panel.weights
    return members @ _obeys(directions, panel), members.sum()


def _members(kernel: LatentKernel, rotation: Array, params: Array, group: int, obeyed: Array, sample: Sample) -> Sample:
    """The sample, with only the cases of people who may be in the class, and who obey a direction."""
    units = sample.case_units
    belongs = np.zeros(sample.n_units, bool)
    for panel in gather_panels(sample.blocks, units, 0, _ROWS_PER_PANEL):
        rotated = replace(panel, membership=panel.membership @ rotation)
        _, posteriors = kernel.class_probabilities(rotated, params)
        belongs[panel.ranks] = (posteriors[:, group] > _MEMBER) & _obeys(obeyed[:, None], panel)[:, 0]
    kept = ((block, np.flatnonzero(belongs[units[block.cases]])) for block in sample.blocks)
    return sample.with_blocks([block.take(cases) for block, cases in kept if len(cases)])


def _narrowest_gap(direction: Array, panel: Panel) -> float:
    """The least gap in utility, other than a tie, that a direction puts between a choice and a rival."""
    gaps = np.abs(panel.design @ direction)
    return float(gaps.min(where=gaps > STRICT, initial=np.inf))


def _counts(block: Block) -> tuple[Array, Array]:
    """How often each alternative is offered, and how often it is chosen."""
    return block.alternative_totals(np.ones(block.shape)), block.alternative_totals(block.outcome * 1.0)


@dataclass(frozen=True)
class LimitSearch:
    """A latent class likelihood, and what is needed to follow it to a limit."""

    kernel: LatentKernel
    panels: Blocks
    cases: Blocks  # the same data as blocks, before the membership variables' rotation
    rotation: Array
    coefs: ParameterSpace  # of one class, with none held
    pooled: Array  # the one-class fit
    metric: Array  # (K, K)
    columns: Array  # numbers each coefficient's design column; -1 for constants
    penalty: float  # what a parameter must add to the log-likelihood; zero to take the highest limit as it is

    def _own(self, group: int) -> slice:
        """Where a class's coefficients are among the parameters."""
        return slice(group * self.kernel.n_coefs, (group + 1) * self.kernel.n_coefs)

    def _flat_directions(self, params: Array, group: int, free: Array, n_choices: float, threshold: float) -> Array:
        """(K, F) directions among the free coefficients about which a class's members say less than this."""
        own = self._own(group)
        among_free = np.ix_(free, free)
        informations = self.panels.sum(partial(self.kernel.evaluate_many, params=params[None], exact=False))[2]
        information = informations[0][own, own][among_free]
        values, vectors = linalg.eigh(information / n_choices, self.metric[among_free])
        return np.eye(len(free))[:, free] @ vectors[:, values < threshold]

    def _length(self, direction: Array) -> float:
        return float(np.sqrt(direction @ self.metric @ direction))

    def _certain(self, direction: Array) -> Array:
        """The direction, so long that whatever it puts behind has a probability of zero."""
        return direction * _CERTAIN / min(self.panels.map(partial(_narrowest_gap, direction)))

    def _rule(self, limit: Limit, group: int, obeyed: Array) -> _RuleAt | None:
        """The rule that the exact test finds in the members who obey a direction, and the parameters at its limit."""
        own = self._own(group)
        params = limit.params
        free = limit.space.unconstrained[own]
        select = partial(_members, self.kernel, self.rotation, params, group, obeyed)
        members = Blocks(self.cases.pieces.transform(select))
        counts = members.sum(_counts)
        if counts is None:  # The class has no such members.
            return None
        offered, chosen = counts
        cones = simplest_cones(members, self.coefs.holding(~free, params[own]), self.metric, self.columns)
        if not cones:
            return None
        direction = self._certain(cones[0].direction)
        # Where some members are left out, the coefficients that were fitted to them are no start for the rest.
        reached = np.where(free & obeyed.any(), self.pooled, params[own])
        params[own] = reached + direction
        undetermined = self._flat_directions(params, group, free, limit.search.n_choices, _NO_INFORMATION)
        # Wherever the search had wandered to along those, the one-class fit is the tamer stand-in.
        params[own] += undetermined @ (undetermined.T @ self.metric @ (self.pooled - reached))
        by_constants = bool((self.columns[cones[0].moved] < 0).all())
        rule = StrictRule(
            group=group,
            cones=cones,
            direction=direction,
            by_constants=by_constants,
            undetermined=undetermined,
            offered=offered,
            chosen=chosen,
        )
        return _RuleAt(rule, params)

    def _following(self, limit: Limit, rule: StrictRule, params: Array) -> Limit:
        """The maximum over all that the rule leaves to be estimated."""
        null = linalg.orth(rule.undetermined * np.sqrt(np.diag(self.metric))[:, None])
        most_open_first = np.argsort(-np.linalg.norm(null, axis=1))
        held = np.zeros(len(params), bool)
        held[self._own(rule.group)][redundant_rows(null, most_open_first)] = True
        space = limit.space.holding(held, params)
        search = limit.search.among(space.free[limit.space.free])
        objective = space.objective(Likelihood(self.kernel, self.panels).evaluate)
        optimum = maximise(objective, params[space.free], search)
        optimum = replace(checked(optimum, search), iterations=limit.optimum.iterations + optimum.iterations)
        return Limit(optimum, space, search, (*limit.rules, rule))

    def _habits(self, limit: Limit, group: int) -> Array:
        """(D, K) directions that most of a class obeys, of those that move one coefficient or all the constants."""
        free = limit.space.unconstrained[self._own(group)]
        moves = np.column_stack([np.eye(len(free))[:, free], free & (self.columns < 0)])
        moves = moves[:, moves.any(axis=0)]
        moves = self.coefs.from_user(moves.astype(float))
        directions = np.hstack([moves, -moves])
        directions = directions / [self._length(direction) for direction in directions.T]
        obeying, everyone = self.panels.sum(partial(_obeying, self.kernel, limit.params, group, directions))
        numbers, first = np.unique(obeying, return_index=True)  # The same people would give the same rule.
        return directions.T[first[numbers > everyone / 2]]

    def _schwarz(self, limit: Limit) -> float:
        """Schwarz's criterion, on the scale of the log-likelihood and up to a constant."""
        return float(limit.llf + self.penalty * limit.saving)

    def _highest(self, limit: Limit, group: int) -> Limit:
        """The limit that a class is heading for, if all its members follow a rule; and otherwise the one given."""
        if limit.optimum.converged:
            return limit
        obeyed_by_all = np.zeros(self.kernel.n_coefs)
        found = self._rule(limit, group, obeyed_by_all)
        if found is None:
            return limit
        further = self._following(limit, found.rule, found.params)
        if further.llf > limit.llf - _ROUNDING:
            return further
        return limit

    def _simpler(self, limit: Limit, group: int, highest: Limit) -> Iterator[Limit]:
        """The limits under rules that most of a class follows, which are simpler than ``highest`` and as good."""
        saved = highest.saving - limit.saving
        if not self.penalty or saved == limit.space.unconstrained[self._own(group)].sum():
            return
        for habit in self._habits(limit, group):
            found = self._rule(limit, group, habit)
            if found is None or found.rule.saving <= saved:
                continue
            simpler = self._following(limit, found.rule, found.params)
            is_separated = highest is not limit
            if self._schwarz(simpler) >= self._schwarz(highest) and (is_separated or simpler.optimum.converged):
                rule = replace(found.rule, forgone=highest.llf - simpler.llf)
                yield replace(simpler, rules=(*limit.rules, rule))

    def _further(self, limit: Limit, group: int) -> Limit:
        """The limit in one more class, if that follows a rule; and otherwise the one given."""
        free = limit.space.unconstrained[self._own(group)]
        if not free.any():
            return limit
        suspects = self._flat_directions(limit.params, group, free, limit.search.n_choices, _SUSPECT)
        if not suspects.size:
            return limit
        highest = self._highest(limit, group)
        simpler = self._simpler(limit, group, highest)
        return max(simpler, key=lambda each: (each.optimum.converged, self._schwarz(each)), default=highest)

    def rivals(self, rule: StrictRule) -> Array:
        """(K, V) changes in a class's coefficients that fit just as well, and go as far apart as its rule allows."""
        flat = rule.undetermined
        step = flat @ np.linspace(0.6, 1, flat.shape[1]) ** 2.5  # unequal, so that the directions do not cancel
        stand_in = flat @ (flat.T @ self.metric @ self.pooled)
        changes = [rule.direction + step, rule.direction - step - 2 * stand_in]
        for cone in rule.cones:
            inside = self._certain(cone.direction)
            edges = [edge * _OVERRULING * self._length(inside) / self._length(edge) for edge in cone.edges()]
            changes += [inside + edge - rule.direction for edge in edges or [inside]]
        return np.column_stack(changes)

    def limit(self, limit: Limit) -> Limit:
        """Carry a search on to the limit in each class that follows a rule."""
        ruled = {rule.group for rule in limit.rules}
        for group in range(self.kernel.n_classes):
            if group in ruled:
                continue
            further = self._further(limit, group)
            if further is not limit:
                return self.limit(further)
        return limit
