"""What leaving out each case would do to the estimates, to one Newton step. docs/diagnostics.md has the formulas.

Changes are found along the columns of the fit's root. There the information is the identity, so the scales of the
design's columns do not matter.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitchoice._lazy import lazy
from logitchoice._typing import Array, Labelled
from logitchoice.data.sample import Sample
from logitchoice.estimation.newton import inverse_root
from logitchoice.estimation.search import Likelihood
from logitchoice.exceptions import LogitChoiceError, warn
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import residuals
from logitchoice.likelihoods.panel import Panel
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.sparse import expandable, written_out
from logitchoice.parallel import thread_map
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.prediction import labelled, row_values

_ALL_BUT_NONE = 1e-5  # of the information in some direction. The fit's own is good to a tenth of this.
_SINGULAR = 1e-7


def _dot(left: Array, right: Array) -> Array:
    """Of two (K, n) arrays, case by case."""
    return np.einsum("kn,kn->n", left, right)


def _solve_complement(hat: Array, right: Array) -> Array:
    """``(I - hat)^-1 right`` for (K, K, n) and (K, n), by elimination in all cases at once. NaN if singular."""
    size = len(hat)
    matrix = np.eye(size)[:, :, None] - hat
    solution = right.copy()
    for k in range(size):
        pivot = np.where(matrix[k, k] > _ALL_BUT_NONE, matrix[k, k], np.nan)
        solution[k] /= pivot
        matrix[k, k + 1 :] /= pivot
        solution[k + 1 :] -= matrix[k + 1 :, k] * solution[k]
        matrix[k + 1 :, k + 1 :] -= matrix[k + 1 :, k, None] * matrix[k, k + 1 :]
    for k in range(size - 1, 0, -1):
        solution[:k] -= matrix[:k, k] * solution[k]
    return solution


class CaseDeletion:
    """One block's cases, each left out in turn. ``weights`` are those of one copy of each."""

    def __init__(self, block: Block, weights: Array, population: Population, root: Array) -> None:
        probabilities, changes = population.log_changes(block, root)
        self.weights = weights
        self.probabilities = probabilities
        self.changes = changes  # (D, J, n): in the log-probabilities
        expected = probabilities if block.trials is None else probabilities * block.trials
        self.spreads = np.sqrt(np.maximum(expected, np.finfo(float).tiny))
        self.pearson = residuals(block, probabilities) / self.spreads

    @lazy
    def _has_few_slots(self) -> bool:
        """The step can be solved for among the slots or among the parameters, and the fewer are cheaper."""
        return self.changes.shape[1] <= len(self.changes)

    @lazy
    def _hat(self) -> Array:
        """``A A'`` among the slots, or else ``A' A``, where ``A' A`` is the case's information."""
        factors = self.spreads * np.sqrt(self.weights)
        if self._has_few_slots:
            return np.einsum("djn,dkn->jkn", self.changes, self.changes) * factors * factors[:, None]
        rooted = self.changes * factors
        return np.einsum("djn,ejn->den", rooted, rooted)

    def _summed(self, values: Array) -> Array:
        """(J, n) values on the scale of Pearson's residuals, taken to the (D, n) score that they make."""
        return np.einsum("djn,jn->dn", self.changes, values * self.spreads)

    @property
    def leverage(self) -> Array:
        return np.trace(self._hat)

    @lazy
    def step(self) -> Array:
        """(D, n): the estimates, less those without the case."""
        weighted = self.pearson * self.weights
        if self._has_few_slots:
            return self._summed(_solve_complement(self._hat, weighted))
        return _solve_complement(self._hat, self._summed(weighted))

    @lazy
    def log_steps(self) -> Array:
        """(J, n): what the step does to the case's own log-probabilities."""
        return np.einsum("djn,dn->jn", self.changes, self.step)

    @property
    def studentized(self) -> Array:
        """The root of ``r' (I - A A')^-1 r``, for Pearson's residuals ``r``."""
        return np.sqrt(_dot(self.pearson, self.pearson + self.spreads * self.log_steps))


def _require_deletable(fit: Fit) -> None:
    fit.data.require_local_rows()
    if not fit.is_maximum_likelihood:
        raise LogitChoiceError(
            f"get_influence is for maximum likelihood, and these estimates are by {fit.solution.estimator.value}. "
            "Call it on the results of a plain fit()."
        )
    fit.require_uncalibrated("get_influence")
    if fit.priors:
        raise LogitChoiceError(
            "get_influence describes the fit to the sample. Call it on the results from before with_priors()."
        )
    if not fit.solution.converged:
        raise LogitChoiceError("get_influence needs a fit that converged. Fit again, with a larger maxiter.")
    if not fit.space.n_free:
        raise LogitChoiceError("Every parameter is fixed, so no case has any influence. Leave one free.")


@dataclass(frozen=True, eq=False)
class Deletions:
    """The terms of a fit's likelihood, each left out in turn: its cases, or its people where tastes vary."""

    fit: Fit

    def __post_init__(self) -> None:
        _require_deletable(self.fit)

    @property
    def by_person(self) -> bool:
        return self.fit.problem.heterogeneity.varies

    @property
    def _sample(self) -> Sample:
        return self.fit.data.sample

    @lazy
    def _likelihood(self) -> Likelihood:
        return self.fit.problem.heterogeneity.maximised(self.fit.data, self.fit.solution)

    @lazy
    def root(self) -> Array:
        """(P, D), of the inverse information."""
        root = np.nan_to_num(self.fit.solution.root)
        return root[:, root.any(axis=0)]

    @lazy
    def _mixing(self) -> Array:
        """(D, M): the root of the fit's own covariance is `root` times this."""
        if self.fit.covariance.type == "nonrobust":
            return np.eye(self.root.shape[1])
        sizes = np.linalg.norm(self.root, axis=1, keepdims=True).clip(1e-300)
        return np.linalg.lstsq(self.root / sizes, np.nan_to_num(self.fit.covariance.root) / sizes, rcond=None)[0]

    @lazy
    def _whitener(self) -> Array | None:
        """(D, D): it takes a step to units in which that covariance is the identity. NaN if it has no inverse."""
        if self.fit.covariance.type == "nonrobust":
            return None  # The steps are in those units already.
        size = len(self._mixing)
        left, singular, _ = np.linalg.svd(self._mixing, full_matrices=False)
        if np.count_nonzero(singular > _SINGULAR * singular[0]) < size:
            return np.full((size, size), np.nan)
        return (left / singular).T

    # Passes over the data.

    def _own_weights(self, block: Block | Panel) -> Array:
        """A unit with a frequency weight stands for that many, and one of them is left out."""
        repeats = self._sample.repeats
        return block.weights if repeats is None else block.weights / repeats[block.cases]

    @lazy
    def _pieces(self) -> list[Block]:
        if self.by_person:
            raise LogitChoiceError(
                "Leverage, residuals and changes in fitted values belong to one case, and where tastes vary a person's "
                "cases are not independent. Use cooks_distance, dfbetas or d_params, which are by person."
            )
        return [piece for block in self._sample.blocks for piece in block.pieces(self.root.shape[1])]

    def _deletion(self, block: Block) -> CaseDeletion:
        return CaseDeletion(block, self._own_weights(block), self.fit.population, self.root)

    def _of_cases(self, function: Callable[[CaseDeletion], Array]) -> Array:
        def of_block(block: Block) -> tuple[Array, Array]:
            return block.cases, function(self._deletion(block))

        return self._placed(thread_map(of_block, self._pieces))

    def _of_scores(self, function: Callable[[Array, Array], Array]) -> Array:
        """A function of the terms' (P, n) unweighted scores, and their weights."""
        kernel = self._likelihood.kernel
        (blocks,) = self._likelihood.blocks.pieces.gather(lambda sample: sample.blocks)

        def of_block(block: Block | Panel) -> tuple[Array, Array]:
            return block.cases, function(written_out(kernel.scores(block, self.fit.params)), self._own_weights(block))

        return self._placed(thread_map(of_block, expandable(blocks)))

    def _of_steps(self, function: Callable[[Array], Array]) -> Array:
        """A function of the (D, n) steps. A person's is of first order: it keeps their share of the information."""
        if self.by_person:
            return self._of_scores(lambda scores, weights: function(self.root.T @ scores * weights))
        return self._of_cases(lambda deletion: function(deletion.step))

    # Labels.

    @lazy
    def index(self) -> pd.Index:
        if self.by_person:
            return self._sample.unit_index()
        return self._sample.case_index() if self._sample.roles.long else self._sample.index

    def _placed(self, found: Iterator[tuple[Array, Array]]) -> Array:
        """Blocks' cases and their (K, n) values, as (K, labels). A row that the fit left out has NaN."""
        sample = self._sample
        values = None
        for cases, own in found:
            if values is None:
                values = np.full((len(own), len(self.index)), np.nan)
            if self.by_person:
                values[:, sample.case_units[cases]] = own
            else:
                values[:, cases if sample.roles.long else sample.first[cases]] = own
        assert values is not None
        return values

    # The measures.

    def _cooks(self) -> Callable[[Array], Array]:
        """From (D, n) steps to Cook's distances."""
        whitener = self._whitener

        def of_steps(steps: Array) -> Array:
            standard = steps if whitener is None else whitener @ steps
            return _dot(standard, standard) / len(steps)

        return of_steps

    @lazy
    def _measures(self) -> Array:
        """Leverage, Cook's distance and the studentized residual. They are wanted together, and share a pass."""
        cooks = self._cooks()
        is_binary = self._sample.roles.outcome.is_binary

        def of_block(deletion: CaseDeletion) -> Array:
            signs = np.sign(deletion.pearson[1] - deletion.pearson[0]) if is_binary else 1
            return np.stack([deletion.leverage, cooks(deletion.step), deletion.studentized * signs])

        return self._of_cases(of_block)

    def leverage(self) -> Array:
        return self._measures[0]

    def cooks_distance(self) -> Array:
        if self._whitener is not None and np.isnan(self._whitener).any():
            warn(
                "Cook's distance is undefined, since the covariance is singular, as it is with too few clusters. Use "
                "get_robustcov_results('nonrobust').get_influence()."
            )
        if not self.by_person:
            return self._measures[1]
        cooks = self._cooks()
        return self._of_steps(lambda steps: cooks(steps)[None])[0]

    def studentized_residuals(self) -> Array:
        """Signed for a binary outcome."""
        return self._measures[2]

    def parameter_changes(self) -> Array:
        """(labels, P)."""
        root = np.where(self.fit.unknown[:, None], np.nan, self.root)
        return self._of_steps(lambda steps: root @ steps).T

    def probability_changes(self, scaled: bool) -> Labelled:
        """In each case's own probabilities; if ``scaled``, over their standard errors."""

        def of_block(block: Block) -> Array:
            deletion = self._deletion(block)
            if not scaled:
                return deletion.log_steps * deletion.probabilities
            return deletion.log_steps / np.linalg.norm(np.tensordot(mixing, deletion.changes, (0, 0)), axis=0)

        mixing = self._mixing
        return labelled(self._sample, row_values(self._sample.with_blocks(self._pieces), of_block))

    def score_statistics(self, joint: bool, positions: Array | None) -> Array:
        """Scores over their standard deviations, (labels, K); or if ``joint``, their quadratic form, (labels,)."""
        wanted = np.arange(len(self.root)) if positions is None else positions
        root = self.root
        if positions is not None or not joint:
            information = self._likelihood.evaluate(self.fit.params).information[np.ix_(wanted, wanted)]
            root = inverse_root(information) if joint else np.diag(np.diag(information) ** -0.5)
        standard = self._of_scores(lambda scores, weights: root.T @ scores[wanted] * weights)
        return _dot(standard, standard) if joint else standard.T
