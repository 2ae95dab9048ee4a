"""Two models' utilities as short vectors, which are equal if the utilities are, however each model is written."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.design import Coefficient, Design
from logitchoice.data.fingerprint import label_text
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.postestimation.comparison import matching


class Coordinates(NamedTuple):
    """One model's side. A distance of one is a large change in utility."""

    columns: Array  # (M, K)
    offset: Array  # (M,)

    def utility(self, coefs: Array) -> Array:
        return coefs @ self.columns.T + self.offset


def _split(joint: Array, size: int) -> tuple[Coordinates, Coordinates]:
    """From each model's columns and then its offset, side by side."""
    ours = Coordinates(columns=joint[:, :size], offset=joint[:, size])
    theirs = Coordinates(columns=joint[:, size + 1 : -1], offset=joint[:, -1])
    return ours, theirs


def _centred_design(block: Block) -> Array:
    """(slots, K + 1), with the offset last. Only differences within a case matter."""
    offset = block.utilities(np.zeros((1, block.structure.size)))
    design = np.concatenate([block.expanded(), offset])
    return (design - design.mean(axis=1, keepdims=True)).reshape(len(design), -1).T


def from_rows(full: Problem, restricted: Problem, places: Array, scale: Array) -> tuple[Coordinates, Coordinates]:
    """Distance is the root mean square gap in utility.

    The restricted model's slots are taken at these places, and their utilities multiplied by the scale.
    """
    ours = np.concatenate(full.data.blocks.map(_centred_design))
    theirs = np.concatenate(restricted.data.blocks.map(_centred_design))
    # The triangle's columns have the same products with one another as the designs' have.
    triangle = np.linalg.qr(np.hstack([ours, theirs[places] * scale[:, None]]), mode="r")
    return _split(triangle / np.sqrt(len(ours)), full.design.structure.size)


def _column(coefficient: Coefficient) -> tuple[str, str]:
    """The part and the name of a coefficient's design column."""
    return coefficient.part, coefficient.column


def columns_of(design: Design, coefficient: Coefficient) -> set[Label]:
    """The data columns that a coefficient's design column reads."""
    part = design.parts[coefficient.part]
    if coefficient.index_in_part >= len(part.columns):
        return set()
    factors = part.factors_of(part.columns[coefficient.index_in_part])
    return {name for factor in factors for name in factor.columns}


def _comparable_columns(full: Problem, restricted: Problem) -> set[tuple[str, str]]:
    """The full model's design columns that can be compared by name: nothing written otherwise could stand for them."""
    ours = full.design
    theirs = restricted.design
    named = set(map(_column, ours.coefficients))
    strangers = [each for each in theirs.coefficients if _column(each) not in named]
    rewritten = {name for each in strangers for name in columns_of(theirs, each)}
    if not rewritten <= {*ours.variables(), theirs.roles.alt}:
        return set()  # A column under another name might be any of them.
    in_common = matching.columns_in_common(full.data, restricted.data)
    rewritten |= {name for name in theirs.variables() if str(name) not in in_common}
    if strangers:
        rewritten.add(ours.roles.alt)
    doubtful = [
        each for each in ours.coefficients if columns_of(ours, each) & rewritten or (strangers and each.constant)
    ]
    if not matching.labels_agree(full.data, restricted.data):
        doubtful += [each for each in ours.coefficients if each.part != "generic"]
    if ours.roles.offsets or theirs.roles.offsets:
        # An offset might stand for any fixed value.
        for problem in (full, restricted):
            doubtful += [problem.design.coefficients[position] for position in constrained_coefficients(problem)]
    return named - set(map(_column, doubtful))


def _entries(design: Design, coefficient: Coefficient) -> dict[Hashable, float]:
    """What a coefficient adds to the effect of its design column: on all alternatives at once, or on each."""
    if coefficient.alternative is None:
        return {(*_column(coefficient), None): 1.0}
    labels = [label_text(label) for label in design.alternatives]
    if coefficient.part == "specific":
        return {(*_column(coefficient), labels[coefficient.alternative]): 1.0}
    # A trait's effects are measured from their mean, so that the base does not matter.
    effects = (np.arange(len(labels)) == coefficient.alternative) - 1 / len(labels)
    return {(*_column(coefficient), label): effect for label, effect in zip(labels, effects, strict=True)}


def from_names(full: Problem, restricted: Problem, sizes: Array) -> tuple[Coordinates, Coordinates]:
    """Without rows, by the design columns that both write alike, in units of the coefficients' typical ``sizes``."""
    comparable = _comparable_columns(full, restricted)
    entries: list[dict[Hashable, float]] = []
    for design in full.design, restricted.design:
        entries += [_entries(design, each) if _column(each) in comparable else {} for each in design.coefficients]
    keys = dict.fromkeys(key for each in entries for key in each)
    rows = {key: row for row, key in enumerate(keys)}
    joint = np.zeros((len(rows), len(entries)))
    for position, each in enumerate(entries):
        joint[[rows[key] for key in each], position] = list(each.values())
    units = np.abs(joint * sizes).max(axis=1, keepdims=True, initial=0)
    joint /= np.where(units > 0, units, 1)
    size = full.design.structure.size
    with_zero_offsets = np.insert(joint, [size, len(entries)], 0, axis=1)
    return _split(with_zero_offsets, size)


def n_classes(problem: Problem) -> int:
    """A model without latent classes has one."""
    return len(problem.heterogeneity.places)


def class_table(problem: Problem, values: Array) -> Array:
    """(classes, K): from a value for each parameter, those of the utility's coefficients or of their means."""
    return values[problem.heterogeneity.places]


def constrained_coefficients(problem: Problem) -> list[int]:
    """The positions of the utility's coefficients that are fixed or tied in some class."""
    is_unconstrained = class_table(problem, problem.space.unconstrained).all(axis=0)
    return np.flatnonzero(~is_unconstrained).tolist()
