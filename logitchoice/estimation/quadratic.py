"""The logit's likelihood near a point, as a least squares problem in those of the user's coefficients that are in play.

A lasso needs the score of every coefficient, but the information of only a few. Where those are nearly dependent, their
columns are replaced by residuals, and the information reaches the user's coefficients as a root, to keep its digits.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.identification import COARSE_STRIDE, ROUNDING, rotate
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import log_combinations, residuals
from logitchoice.likelihoods.softmax import Softmax
from logitchoice.likelihoods.structure import Structure
from logitchoice.partitions import Blocks

_WORTH_COPYING = 0.6  # With a larger share of the columns in play, a block is used whole.

# Each of these is a share of a column's information that the other columns leave unexplained.
_SINGULAR = 1e-13
_FLAT = 1e-24  # what stands in for none, so that every step has a solution


def column_numbers(structure: Structure) -> Array:
    """The column of each coefficient, counting the generic ones, then the individual, and then the specific."""
    _, features = structure.cells
    return np.concatenate([np.arange(structure.n_generic), structure.n_generic + features])


def whole_columns(structure: Structure, flags: Array) -> Array:
    """Flags of the coefficients whose column has a flagged one."""
    columns = column_numbers(structure)
    return np.isin(columns, columns[flags])


def _differenced(block: Block) -> Block:
    """With generic columns measured from each case's first slot, so that a common level costs no digits."""
    return replace(block, generic=block.generic - block.generic[:, :1])


@dataclass(frozen=True)
class Selection:
    """Some whole columns of the design."""

    flags: Array  # of their coefficients
    structure: Structure
    rows: dict[str, Array]  # of each part of a block; empty for all

    @classmethod
    def of(cls, data: Dataset, wanted: Array) -> "Selection":
        """At least the columns of the wanted coefficients. Sparse blocks are cheap as they are."""
        whole = data.design.structure
        flags = whole_columns(whole, wanted)
        if data.design.sparsity.split is not None or flags.mean() > _WORTH_COPYING:
            return cls(np.ones(whole.size, bool), whole, {})
        is_used = np.isin(np.arange(whole.n_generic + whole.n_features), column_numbers(whole)[flags])
        parts = np.split(is_used, [whole.n_generic, whole.n_generic + whole.n_individual])
        rows = dict(zip(("generic", "individual", "specific"), map(np.flatnonzero, parts), strict=True))
        n_generic, n_individual, n_specific = map(len, rows.values())
        return cls(flags, replace(whole, n_generic=n_generic, n_individual=n_individual, n_specific=n_specific), rows)

    def narrowed(self, block: Block) -> Block:
        parts = {part: getattr(block, part)[rows] for part, rows in self.rows.items()}
        return _differenced(replace(block, structure=self.structure, **parts))


class Expansion(NamedTuple):
    """The log-likelihood and its derivatives, in the coefficients of a `Surface`'s own columns."""

    value: float
    score: Array
    information: Array  # of the selection alone
    selection: Selection


def _derivatives(selection: Selection, params: Array, order: int, block: Block) -> tuple[float, Array, Array]:
    """The value, the whole score, and at second order the selection's information. ``params`` are the selection's."""
    narrow = selection.narrowed(block)
    logit = Softmax(narrow.utilities(params))
    loglikes = (logit.log_probabilities * block.outcome).sum(axis=0) + log_combinations(block)
    score = _differenced(block).total(residuals(block, logit.probabilities) * block.weights)
    information = np.empty((0, 0))
    if order == 2:
        information = narrow.centred(logit.probabilities).covariance(logit.probabilities)
    return loglikes @ block.weights, score, information


def _utility_gaps(selection: Selection, params_and_step: Array, block: Block) -> tuple[float, float]:
    """The widest gap within a case; and the most that a step changes one, as a share of it or of one."""
    narrow = selection.narrowed(block)
    gaps, changes = (np.ptp(narrow.predictor(each), axis=0) for each in params_and_step)
    return gaps.max(), (changes / (1 + gaps)).max()


def _least_squares(information: Array, score: Array) -> tuple[Array, Array]:
    """``A`` and ``y`` with ``A'A`` the information and ``A'y`` the score. ``A`` is of full rank, if only just."""
    variation = np.diag(information)
    units = np.sqrt(np.where(variation > 0, variation, 1))
    factor, pivots, rank, _ = lapack.dpstrf(information / np.outer(units, units), _SINGULAR, lower=True)
    order = pivots - 1
    factor = np.tril(factor)
    scaled = (score / units)[order]
    explained = solve_triangular(factor[:rank, :rank], scaled[:rank], lower=True, check_finite=False)

    # Along a combination of columns that vanishes, the score is rounding, and the penalty alone must decide. Where it
    # is more than rounding, probabilities have underflowed, and the step is merely long.
    rest = scaled[rank:] - factor[rank:, :rank] @ explained
    is_real = np.abs(rest) > 1e-9 * (1 + np.linalg.norm(explained))
    diagonal = np.sqrt(np.where(is_real, _SINGULAR, _FLAT))
    factor[rank:, rank:] = np.diag(diagonal)
    return factor[np.argsort(order)].T * units, np.concatenate([explained, is_real * rest / diagonal])


def coefficient_sizes(data: Dataset) -> Array:
    """The root mean square of each coefficient's column."""
    return np.array([data.column_sizes[each.part][each.index_in_part] for each in data.design.coefficients])


@dataclass(frozen=True)
class Surface:
    """The logit's likelihood, on columns that may have been replaced. It takes the user's coefficients."""

    data: Dataset
    blocks: Blocks
    rotated: Array  # flags of the coefficients whose columns may have been replaced
    to_kernel: Array  # (R, R), among those

    @classmethod
    def of(cls, data: Dataset, rotated: Array) -> "Surface":
        """With the flagged coefficients' columns replaced by residuals, where they are nearly dependent."""
        if not rotated.any():
            return cls(data, data.blocks, rotated, np.empty((0, 0)))
        design = data.design
        noise = np.maximum(design.rounding_errors, ROUNDING) * coefficient_sizes(data)
        blocks, to_user = rotate(data.blocks, design.structure, noise, rotated, design.sparsity.split)
        return cls(data, blocks, rotated, np.linalg.inv(to_user[np.ix_(rotated, rotated)]))

    def _selected(self, params: Array, selection: Selection) -> Array:
        """The coefficients of the selection's own columns."""
        converted = params.copy()
        converted[self.rotated] = self.to_kernel @ params[self.rotated]
        return converted[selection.flags]

    def _in_user_terms(self, slopes: Array, among: Array | slice = slice(None)) -> Array:
        """The chain rule, for (..., K) derivatives in some coefficients, of which the rotated are a part."""
        converted = slopes.copy()
        converted[..., self.rotated[among]] = slopes[..., self.rotated[among]] @ self.to_kernel
        return converted

    def user_score(self, expansion: Expansion) -> Array:
        return self._in_user_terms(expansion.score)

    def expansion(self, params: Array, wanted: Array, order: int = 2) -> Expansion:
        """At second order, with the information of at least the wanted coefficients."""
        selection = Selection.of(self.data, wanted | self.rotated | (params != 0))
        of_block = partial(_derivatives, selection, self._selected(params, selection), order)
        value, score, information = self.blocks.sum(of_block)
        return Expansion(value, score, information, selection)

    def roughly(self, expansion: Expansion, params: Array, wanted: Array) -> Expansion:
        """The same value and score, with the information that a part of the data suggests."""
        part = self.blocks.thinned(COARSE_STRIDE)
        found = replace(self, blocks=part).expansion(params, wanted)
        share = part.sum(lambda block: block.choice_weights.sum()) / self.data.n_choices
        return expansion._replace(information=found.information / share, selection=found.selection)

    def shifted(self, expansion: Expansion, step: Array) -> Expansion:
        """At the end of a step, if the information stayed as it is. Only the selection's scores move."""
        flags = expansion.selection.flags
        change = self._selected(step, expansion.selection)
        fall = expansion.information @ change
        score = expansion.score.copy()
        score[flags] -= fall
        return expansion._replace(value=expansion.value + (score[flags] + fall / 2) @ change, score=score)

    def utility_gaps(self, params: Array, step: Array, selection: Selection) -> Array:
        """`_utility_gaps`, over all cases."""
        both = np.array([self._selected(params, selection), self._selected(step, selection)])
        return np.max(self.blocks.map(partial(_utility_gaps, selection, both)), axis=0)

    def least_squares(self, expansion: Expansion, params: Array, ridge: Array, among: Array) -> tuple[Array, Array]:
        """``A`` and ``y`` such that a step ``d`` in the flagged coefficients costs ``|y - A d|^2 / 2``, with ridge."""
        wider = among | self.rotated
        inner = wider[expansion.selection.flags]
        matrix, target = _least_squares(expansion.information[inner][:, inner], expansion.score[wider])
        matrix = self._in_user_terms(matrix, wider)[:, among[wider]]
        roots = np.sqrt(ridge[among])
        has_ridge = roots > 0
        matrix = np.vstack([matrix, np.diag(roots)[has_ridge]])
        return matrix, np.concatenate([target, -(roots * params[among])[has_ridge]])
