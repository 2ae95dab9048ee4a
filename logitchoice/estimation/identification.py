"""Whether the data can tell the coefficients apart, and a well-conditioned basis in which to estimate them.

Both are read from the information at equal shares, which ignores whatever cancels within a case. A design that is
plainly of full rank on a part of the data is used as it is. Otherwise nearly dependent columns, such as a year and its
square, are replaced by their residuals, found by QR so that no precision is lost, and the rank is tested on those.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation.newton import cholesky
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import equal_shares_information
from logitchoice.likelihoods.sparse import Split, expandable
from logitchoice.likelihoods.structure import Structure
from logitchoice.partitions import Blocks

COARSE_STRIDE = 12

# Each of these is a share of a column's variation that the columns before it leave unexplained.
_WELL_CONDITIONED = 1e-5
_WORTH_ROTATING = 1e-2
_DEPENDENT = 1e-11
_MOST_REPORTED = 20

ROUNDING = 2e-13  # in double precision, relative to the size of the values


class Dependent(Exception):
    """Sets of coefficients, the smallest first, within each of which one column is a combination of the others."""

    def __init__(self, sets: list[list[int]]) -> None:
        self.sets = sets


@dataclass(frozen=True)
class Conditioned:
    """Blocks to estimate on, the map from their coefficients to the user's, and the information per choice."""

    blocks: Blocks
    to_user: Array | None
    metric: Array
    part_suffices: bool = True  # whether a thinned part of the data has every column in it


def _mean_information(blocks: Blocks) -> Array:
    information, mass = blocks.sum(lambda block: (equal_shares_information(block), block.mass.sum()))
    return information / mass


def _is_well_conditioned(information: Array, noise: Array) -> bool:
    factor = cholesky(information)
    return factor is not None and bool(
        (np.diag(factor) ** 2 > _WELL_CONDITIONED * np.diag(information) + noise**2).all()
    )


def _differenced(block: Block) -> Array:
    return block.generic - block.generic[:, :1]


def _slot_features(block: Block) -> Array:
    return block.slot_features() if len(block.specific) else block.individual


def _triangle(columns: Array) -> Array:
    """The R of a QR decomposition of (K, ...) columns."""
    size = len(columns)
    return np.asarray(np.linalg.qr(columns.reshape(size, -1).T, mode="r")) if size else np.empty((0, 0))


def _rotation(triangles: list[Array], rows: int, noise: Array, rotatable: Array) -> Array:
    """``T`` such that ``X T`` has each nearly dependent column replaced by its residual on those before it."""
    rotation = np.eye(len(noise))
    if not len(noise):
        return rotation
    columns = np.linalg.qr(np.concatenate(triangles), mode="r") / np.sqrt(rows)
    basis, combinations = np.zeros_like(columns), np.zeros_like(rotation)
    for index in np.flatnonzero(rotatable):
        residual, combination = columns[:, index].copy(), rotation[:, index].copy()
        for _ in range(2):  # Gram-Schmidt is accurate when done twice.
            shares = basis.T @ residual
            residual -= basis @ shares
            combination -= combinations @ shares
        norm = np.linalg.norm(residual)
        if norm > np.abs(combination) @ noise:
            basis[:, index], combinations[:, index] = residual / norm, combination / norm
            if norm**2 < _WORTH_ROTATING * columns[:, index] @ columns[:, index]:
                rotation[:, index] = combination
    return rotation


def _rotated(block: Block, generic: Array, features: Array) -> Block:
    traits = len(block.individual)
    specific = (
        np.tensordot(features[:, traits:], _slot_features(block), (0, 0)) if len(block.specific) else block.specific
    )
    return replace(
        block,
        generic=np.tensordot(generic, _differenced(block), (0, 0)),
        individual=features[:traits, :traits].T @ block.individual,
        specific=specific,
    )


def _to_user(structure: Structure, generic: Array, features: Array) -> Array:
    tables = structure.table(np.eye(structure.size)) @ features.T
    if structure.n_features:
        tables[..., : structure.n_individual] -= tables[:, [structure.base], : structure.n_individual]
    matrix = np.zeros((structure.size, structure.size))
    matrix[: len(generic), : len(generic)] = generic
    matrix[len(generic) :] = tables[(slice(None), *structure.cells)].T
    return matrix


def _rotate(blocks: Blocks, structure: Structure, noise: Array, rotatable: Array) -> tuple[Blocks, Array]:
    def decompose(block: Block) -> list[tuple[Array, int]]:
        return [
            (_triangle(part), int(np.prod(part.shape[1:]))) for part in (_differenced(block), _slot_features(block))
        ]

    cut, feature_of = structure.n_generic, structure.cells[1]
    feature_noise, held = np.zeros(structure.n_features), np.zeros(structure.n_features, bool)
    feature_noise[feature_of], held[feature_of[~rotatable[cut:]]] = noise[cut:], True
    parts = zip(
        zip(*blocks.map(decompose), strict=True), (noise[:cut], feature_noise), (rotatable[:cut], ~held), strict=True
    )
    generic, features = (
        _rotation([triangle for triangle, _ in found], sum(rows for _, rows in found), *rest) for found, *rest in parts
    )
    return blocks.transform(lambda block: _rotated(block, generic, features)), _to_user(structure, generic, features)


def null_vectors(information: Array, noise: Array) -> list[Array]:
    """For each column that those before it explain, the combination of columns that vanishes."""
    size = len(information)
    factor, vectors = np.zeros((size, size)), []
    kept: list[int] = []
    for index in range(size):
        count, variation = len(kept), information[index, index]
        lower = factor[:count, :count]
        row = linalg.solve_triangular(lower, information[index, kept], lower=True) if count else np.zeros(0)
        left, combination = variation - row @ row, np.eye(1, size, index)[0]
        if count and variation > noise[index] ** 2:
            combination[kept] = -linalg.solve_triangular(lower, row, lower=True, trans="T")
        # The rounding of every column in the combination is left in its residual.
        if left > _DEPENDENT * variation + np.sum((combination * noise) ** 2):
            factor[count, :count], factor[count, count] = row, np.sqrt(left)
            kept.append(index)
            continue
        vectors.append(combination)
        if len(vectors) == _MOST_REPORTED:
            break
    return vectors


def smallest_sets(vectors: list[Array], negligible: float = 1e-7) -> list[list[int]]:
    """The supports of scaled null vectors, each made as small as eliminating with another can make it."""

    def support(vector: Array) -> Array:
        return np.flatnonzero(np.abs(vector) > negligible * np.abs(vector).max())

    sets = []
    for vector in vectors:
        for other in (other for other in vectors if other is not vector):
            for shared in np.intersect1d(support(vector), support(other))[:_MOST_REPORTED]:
                reduced = vector - other * vector[shared] / other[shared]
                if np.abs(reduced).max() > 10 * negligible * np.abs(vector).max() and len(support(reduced)) < len(
                    support(vector)
                ):
                    vector = reduced
        sets.append(support(vector).tolist())
    return sorted(sets, key=len)


def _with_dense_blocks(sample: Sample) -> Sample:
    return sample.with_blocks([block.dense() for block in expandable(sample.blocks)])


def condition(
    blocks: Blocks,
    structure: Structure,
    sizes: Array,
    space: ParameterSpace,
    rotatable: Array | None = None,
    split: Split | None = None,
    precision: Array | float = ROUNDING,
) -> Conditioned:
    """Test the rank of the design within a space of its coefficients; raise `Dependent` if it is short.

    ``sizes`` is the root mean square of each coefficient's column, and ``precision`` its relative rounding error.
    Only the columns of unconstrained coefficients are replaced, and of those only the ``rotatable`` ones.
    """
    rotatable = space.unconstrained if rotatable is None else space.unconstrained & rotatable
    noise = precision * sizes
    # Variation above this is plainly not rounding, and costs the fit no digits that matter.
    ample = space.contract_sizes(np.maximum(1e6 * ROUNDING * sizes, 100 * noise))

    def is_ample(metric: Array) -> bool:
        return _is_well_conditioned(space.restrict_matrix(metric), ample)

    # 1. Most designs show their full rank on a part of the data, and nearly all the others on the whole.
    coarse = blocks.thinned(COARSE_STRIDE)
    metric = _mean_information(coarse)
    part_suffices = bool(np.diag(metric).all())
    if (coarse is blocks or part_suffices) and is_ample(metric):
        return Conditioned(blocks, None, metric)
    if coarse is not blocks:
        metric = _mean_information(blocks)
        if is_ample(metric):
            return Conditioned(blocks, None, metric, part_suffices=False)
    spread = np.sqrt(np.diag(metric))

    # 2. The trouble is nearly always among the ordinary columns, and then the sparse ones need not be written out.
    if split is not None:
        to_user, places = np.eye(structure.size), split.places
        rotated, to_user[np.ix_(places, places)] = _rotate(blocks, split.narrow, noise[places], rotatable[places])
        metric = _mean_information(rotated)
        if is_ample(metric):
            return Conditioned(rotated, to_user, metric, part_suffices)
        blocks = Blocks(blocks.pieces.transform(_with_dense_blocks))

    # 3. Test the rank on the residuals.
    blocks, to_user = _rotate(blocks, structure, noise, rotatable)
    metric = _mean_information(blocks)
    vectors = null_vectors(space.restrict_matrix(metric), space.contract_sizes(noise))
    if not vectors:
        return Conditioned(blocks, to_user, metric, part_suffices)
    units = np.where(spread > 0, spread, 1)
    negligible = max(1e-7, min(100 * float(np.max(precision)), 0.01))
    raise Dependent(smallest_sets([to_user @ space.expand(vector) * units for vector in vectors], negligible))
