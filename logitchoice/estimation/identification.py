"""Whether the data can tell the coefficients apart, and a well-conditioned basis in which to estimate them.

Both are read from the information at equal shares, which ignores whatever cancels within a case. A design that is
plainly of full rank on a part of the data is used as it is. Otherwise nearly dependent columns, such as a year and its
square, are replaced by their residuals, found by QR so that no precision is lost, and the rank is tested on those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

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
    """Blocks to estimate on, the space of their coefficients, and the information per choice."""

    blocks: Blocks
    space: ParameterSpace
    metric: Array
    part_suffices: bool = True  # whether a thinned part of the data has every column in it


def _mean_information(blocks: Blocks) -> Array:
    """The information per choice, at equal shares."""
    information, n_choices = blocks.sum(lambda block: (equal_shares_information(block), block.choice_weights.sum()))
    return information / n_choices


def _is_well_conditioned(information: Array, noise: Array) -> bool:
    """Whether each column keeps enough of its variation once those before it are taken out."""
    factor = cholesky(information)
    if factor is None:
        return False
    unexplained = np.diag(factor) ** 2
    return bool((unexplained > _WELL_CONDITIONED * np.diag(information) + noise**2).all())


def _differenced(block: Block) -> Array:
    """The generic columns, less their values in each case's first slot."""
    return block.generic - block.generic[:, :1]


def _slot_features(block: Block) -> Array:
    """The columns with a coefficient for each alternative. Traits alone need only one value for each case."""
    if len(block.specific):
        return block.slot_features()
    return block.individual


class _Triangle(NamedTuple):
    """The R of a QR decomposition, and how many rows went into it."""

    factor: Array
    n_rows: int


def _triangle(columns: Array) -> _Triangle:
    """Of (K, ...) columns."""
    n_rows = int(np.prod(columns.shape[1:]))
    if not len(columns):
        return _Triangle(np.empty((0, 0)), n_rows)
    matrix = columns.reshape(len(columns), -1).T
    return _Triangle(np.asarray(np.linalg.qr(matrix, mode="r")), n_rows)


def _rotation(triangles: Sequence[_Triangle], noise: Array, rotatable: Array) -> Array:
    """``T`` such that ``X T`` has each nearly dependent column replaced by its residual on those before it."""
    rotation = np.eye(len(noise))
    if not len(noise):
        return rotation
    stacked = np.concatenate([triangle.factor for triangle in triangles])
    n_rows = sum(triangle.n_rows for triangle in triangles)
    columns = np.linalg.qr(stacked, mode="r") / np.sqrt(n_rows)
    basis = np.zeros_like(columns)  # orthonormal
    combinations = np.zeros_like(rotation)  # of the columns, which give the basis
    for index in np.flatnonzero(rotatable):
        residual = columns[:, index].copy()
        combination = rotation[:, index].copy()
        for _ in range(2):  # Gram-Schmidt is accurate when done twice.
            shares = basis.T @ residual
            residual -= basis @ shares
            combination -= combinations @ shares
        norm = np.linalg.norm(residual)
        if norm > np.abs(combination) @ noise:
            basis[:, index] = residual / norm
            combinations[:, index] = combination / norm
            if norm**2 < _WORTH_ROTATING * columns[:, index] @ columns[:, index]:
                rotation[:, index] = combination
    return rotation


def _rotated(block: Block, generic: Array, features: Array) -> Block:
    """The block, with one rotation applied to its generic columns and another to its features."""
    traits = len(block.individual)
    specific = block.specific
    if len(specific):
        specific = np.tensordot(features[:, traits:], _slot_features(block), (0, 0))
    return replace(
        block,
        generic=np.tensordot(generic, _differenced(block), (0, 0)),
        individual=features[:traits, :traits].T @ block.individual,
        specific=specific,
    )


def _to_user(structure: Structure, generic: Array, features: Array) -> Array:
    """(K, K): takes the coefficients of the rotated columns to those of the user's."""
    tables = structure.table(np.eye(structure.size)) @ features.T
    if structure.n_features:
        tables[..., : structure.n_individual] -= tables[:, [structure.base], : structure.n_individual]
    matrix = np.zeros((structure.size, structure.size))
    matrix[: len(generic), : len(generic)] = generic
    matrix[len(generic) :] = tables[(slice(None), *structure.cells)].T
    return matrix


def _rotate(blocks: Blocks, structure: Structure, noise: Array, rotatable: Array) -> tuple[Blocks, Array]:
    """The blocks with nearly dependent columns replaced by their residuals, and the map to the user's coefficients."""

    def decompose(block: Block) -> tuple[_Triangle, _Triangle]:
        return _triangle(_differenced(block)), _triangle(_slot_features(block))

    generic_triangles, feature_triangles = zip(*blocks.map(decompose), strict=True)
    n_generic = structure.n_generic
    generic = _rotation(generic_triangles, noise[:n_generic], rotatable[:n_generic])

    # A feature has a coefficient for each alternative, and stays as it is if any of them must.
    _, feature_of = structure.cells
    feature_noise = np.zeros(structure.n_features)
    feature_noise[feature_of] = noise[n_generic:]
    is_held = np.zeros(structure.n_features, bool)
    is_held[feature_of[~rotatable[n_generic:]]] = True
    features = _rotation(feature_triangles, feature_noise, ~is_held)

    rotated = blocks.transform(lambda block: _rotated(block, generic, features))
    return rotated, _to_user(structure, generic, features)


def rotate(
    blocks: Blocks, structure: Structure, noise: Array, rotatable: Array, split: Split | None
) -> tuple[Blocks, Array]:
    """`_rotate`, with any sparse columns left as they are."""
    if split is None:
        return _rotate(blocks, structure, noise, rotatable)
    places = split.places
    rotated, among_ordinary = _rotate(blocks, split.narrow, noise[places], rotatable[places])
    to_user = np.eye(structure.size)
    to_user[np.ix_(places, places)] = among_ordinary
    return rotated, to_user


def null_vectors(information: Array, noise: Array) -> list[Array]:
    """For each column that those before it explain, the combination of columns that vanishes."""
    size = len(information)
    factor = np.zeros((size, size))  # Cholesky's, of the columns that are kept
    kept: list[int] = []
    vectors = []
    for index in range(size):
        count = len(kept)
        variation = information[index, index]
        row = np.zeros(0)
        combination = np.eye(1, size, index)[0]
        if count:
            lower = factor[:count, :count]
            row = linalg.solve_triangular(lower, information[index, kept], lower=True)
            if variation > noise[index] ** 2:
                combination[kept] = -linalg.solve_triangular(lower, row, lower=True, trans="T")
        unexplained = variation - row @ row
        # The rounding of every column in the combination is left in its residual.
        if unexplained > _DEPENDENT * variation + np.sum((combination * noise) ** 2):
            factor[count, :count] = row
            factor[count, count] = np.sqrt(unexplained)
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
        for other in vectors:
            if other is vector:
                continue
            for shared in np.intersect1d(support(vector), support(other))[:_MOST_REPORTED]:
                reduced = vector - other * vector[shared] / other[shared]
                is_nonzero = np.abs(reduced).max() > 10 * negligible * np.abs(vector).max()
                if is_nonzero and len(support(reduced)) < len(support(vector)):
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
    The columns of fixed coefficients are never replaced, and of the others only the ``rotatable`` ones.
    """
    rotatable = space.estimated if rotatable is None else space.estimated & rotatable
    noise = precision * sizes
    # Variation above this is plainly not rounding, and costs the fit no digits that matter.
    ample = np.maximum(1e6 * ROUNDING * sizes, 100 * noise)

    def measured(blocks: Blocks, to_user: Array | None = None) -> Conditioned:
        metric = _mean_information(blocks)
        return Conditioned(blocks, space.conditioned(to_user, np.diag(metric)), metric)

    def is_ample(found: Conditioned) -> bool:
        return _is_well_conditioned(found.space.restrict_matrix(found.metric), found.space.contract_sizes(ample))

    # 1. Most designs show their full rank on a part of the data, and nearly all the others on the whole.
    coarse = blocks.thinned(COARSE_STRIDE)
    found = measured(coarse)
    part_suffices = bool(np.diag(found.metric).all())
    if (coarse is blocks or part_suffices) and is_ample(found):
        return replace(found, blocks=blocks)
    if coarse is not blocks:
        found = measured(blocks)
        if is_ample(found):
            return replace(found, part_suffices=False)
    spread = np.sqrt(np.diag(found.metric))

    # 2. The trouble is nearly always among the ordinary columns, and then the sparse ones need not be written out.
    if split is not None:
        found = measured(*rotate(blocks, structure, noise, rotatable, split))
        if is_ample(found):
            return replace(found, part_suffices=part_suffices)
        blocks = Blocks(blocks.pieces.transform(_with_dense_blocks))

    # 3. Test the rank on the residuals.
    found = measured(*_rotate(blocks, structure, noise, rotatable))
    vectors = null_vectors(found.space.restrict_matrix(found.metric), found.space.contract_sizes(noise))
    if not vectors:
        return replace(found, part_suffices=part_suffices)
    units = np.where(spread > 0, spread, 1)
    negligible = max(1e-7, min(100 * float(np.max(precision)), 0.01))
    raise Dependent(smallest_sets([found.space.directions(vector) * units for vector in vectors], negligible))
