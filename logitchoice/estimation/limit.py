"""Latent classes whose maximum lies at infinity, because their members follow a rule without fail.

People who always opt out, or always take the cheapest, are separated in the sense of `separation`. The likelihood then
rises to a limit in which that class rules some alternatives out for certain. The limit is a model like any other, with
fewer parameters. It is represented by coefficients so far along the separating direction that nothing changes further.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from logitchoice._typing import Array
from logitchoice.design.sample import Sample
from logitchoice.estimation.layout import Layout
from logitchoice.estimation.newton import Optimum, Search, maximise
from logitchoice.estimation.rank import redundant_rows
from logitchoice.estimation.search import Likelihood, checked
from logitchoice.estimation.separation import find_separation
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.panel import Panel, gather_panels
from logitchoice.partitions import Blocks

_MEMBER = 1e-4  # the posterior probability above which a person must obey the class's rule
_SUSPECT = 1e-4  # a class's least information about a direction, as a share of the metric's
_NO_INFORMATION = 1e-12  # the same
_TIE = 1e-7  # along a separating direction, as in `separation`
_CERTAIN = 1000.0  # a gap in utility that leaves a probability of exactly zero
_ROUNDING = 1e-6  # in log-likelihood
_ROWS_PER_PANEL = 20_000


@dataclass(frozen=True)
class Rule:
    """What the members of one class always do. Arrays are in the kernel's coefficients."""

    group: int
    direction: Array  # (K,): the coefficients that make the rule certain
    moved: Array  # the user's coefficients that it moves
    undetermined: Array  # (K, F): directions that nothing in the data depends on, each about a unit of utility
    offered: Array  # (A,): how often its members were offered each alternative,
    chosen: Array  # and chose it


@dataclass(frozen=True)
class Limit:
    """A maximum, in which the ``layout`` holds as many parameters as the rules leave undetermined."""

    optimum: Optimum
    layout: Layout
    search: Search
    rules: tuple[Rule, ...] = ()

    @property
    def params(self) -> Array:
        return self.layout.full(self.optimum.params)


def _members(kernel: LatentKernel, rotation: Array, params: Array, group: int, sample: Sample) -> Sample:
    """The sample, with only the cases of people who may be in the class."""
    belongs, units = np.zeros(sample.n_units, bool), sample.case_units
    for panel in gather_panels(sample.blocks, units, 0, _ROWS_PER_PANEL):
        posteriors = kernel.class_probabilities(replace(panel, membership=panel.membership @ rotation), params)[1]
        belongs[panel.ranks] = posteriors[:, group] > _MEMBER
    kept = ((block, np.flatnonzero(belongs[units[block.cases]])) for block in sample.blocks)
    return sample.with_blocks([block.take(cases) for block, cases in kept if len(cases)])


def _narrowest_gap(direction: Array, panel: Panel) -> float:
    gaps = np.abs(panel.design @ direction)
    return float(gaps.min(where=gaps > _TIE, initial=np.inf))


def _counts(block: Block) -> tuple[Array, Array]:
    return block.alternative_totals(np.ones(block.shape)), block.alternative_totals(block.outcome * 1.0)


@dataclass(frozen=True)
class Classes:
    """A latent class likelihood, and what is needed to follow it to a limit."""

    kernel: LatentKernel
    panels: Blocks
    cases: Blocks  # the same data as blocks, before the membership variables' rotation
    rotation: Array
    to_user: Array | None  # of one class's coefficients
    pooled: Array  # the one-class fit
    metric: Array  # (K, K)
    columns: Array  # numbers each coefficient's design column; -1 for constants

    def _own(self, group: int) -> slice:
        return slice(group * self.kernel.size, (group + 1) * self.kernel.size)

    def _flat_directions(self, params: Array, group: int, free: Array, mass: float, threshold: float) -> Array:
        """(K, F) directions among the free coefficients about which a class's members say less than this."""
        own, chosen = self._own(group), np.ix_(free, free)
        information = self.panels.sum(partial(self.kernel.evaluate_many, params=params[None], exact=False))[2][0]
        values, vectors = linalg.eigh(information[own, own][chosen] / mass, self.metric[chosen])
        return np.eye(len(free))[:, free] @ vectors[:, values < threshold]

    def _simplest_separation(self, members: Blocks, layout: Layout) -> tuple[Array, Array] | None:
        """By the constants alone if they suffice, and otherwise by as few columns as can be, counting theirs."""
        found = find_separation(members, layout, self.metric, self.columns)
        if found is None or len(set(self.columns[found[1]] < 0)) == 1:
            return found
        return find_separation(members, layout, self.metric, self.columns + 1)

    def _rule(self, limit: Limit, group: int) -> tuple[Rule, Array] | None:
        """The rule that a class follows, if the exact test finds one, and the parameters at its limit."""
        own, params, mass = self._own(group), limit.params, limit.search.mass
        free = limit.layout.free[own]
        if not free.any() or not self._flat_directions(params, group, free, mass, _SUSPECT).size:
            return None
        members = Blocks(self.cases.pieces.transform(partial(_members, self.kernel, self.rotation, params, group)))
        counts = members.sum(_counts)
        if counts is None:
            return None
        if (separation := self._simplest_separation(members, Layout(free, params[own], self.to_user))) is None:
            return None
        direction, moved = separation
        direction = direction * _CERTAIN / min(self.panels.map(partial(_narrowest_gap, direction)))
        reached = params[own].copy()
        params[own] = reached + direction
        undetermined = self._flat_directions(params, group, free, mass, _NO_INFORMATION)
        # Wherever the search had wandered to along those, the one-class fit is the tamer stand-in.
        params[own] += undetermined @ (undetermined.T @ self.metric @ (self.pooled - reached))
        return Rule(group, direction, moved, undetermined, *counts), params

    def _following(self, limit: Limit, rule: Rule, params: Array) -> Limit:
        """The maximum over all that the rule leaves to be estimated."""
        own, free = self._own(rule.group), limit.layout.free.copy()
        null = linalg.orth(rule.undetermined * np.sqrt(np.diag(self.metric))[:, None])
        free[own][redundant_rows(null, np.argsort(-np.linalg.norm(null, axis=1)))] = False
        layout, kept = replace(limit.layout, free=free, held=params), free[limit.layout.free]
        search = replace(limit.search, metric=limit.search.metric[np.ix_(kept, kept)])
        optimum = maximise(layout.objective(Likelihood(self.kernel, self.panels).evaluate), params[free], search)
        optimum = replace(checked(optimum, search), iterations=limit.optimum.iterations + optimum.iterations)
        return Limit(optimum, layout, search, (*limit.rules, rule))

    def limit(self, limit: Limit) -> Limit:
        """Carry a search on to the limit in each class that is separated, unless that lowers the likelihood."""
        waiting = list(range(self.kernel.n_classes))
        while not limit.optimum.converged:
            for group in waiting:
                if (found := self._rule(limit, group)) is None:
                    continue
                further = self._following(limit, *found)
                if further.optimum.evaluation.value > limit.optimum.evaluation.value - _ROUNDING:
                    limit = further
                    waiting.remove(group)
                    break
            else:
                break
        return limit
