"""Encoding checked cases, and cutting the result into blocks."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.design import outcome as outcomes
from logitchoice.design.cases import Cases, alternative_codes, case_ids
from logitchoice.design.columns import Table
from logitchoice.design.design import Design
from logitchoice.design.specification import CASE_PARTS, PARTS, ROW_PARTS
from logitchoice.exceptions import DataError, FormulaError, counted, listing, shown, unknown
from logitchoice.likelihoods.block import Block, cases_per_block
from logitchoice.likelihoods.structure import Structure


def _runs(cases: Cases, structure: Structure) -> Iterator[tuple[Array, Array]]:
    """For each block: its cases, and (J, n) positions among the cases' rows. Sets of one size go together."""
    by_size, starts = np.argsort(cases.sizes, kind="stable"), cases.starts
    for group in np.split(by_size, np.flatnonzero(np.diff(cases.sizes[by_size])) + 1) if len(cases) else ():
        slots = int(cases.sizes[group[0]])
        for run in np.array_split(group, -(-len(group) // cases_per_block(structure, slots))):
            yield run, starts[run] + np.arange(slots)[:, None]


def encode_rows(
    design: Design,
    part: str,
    table: Table,
    outside: Array | None,
    which: Sequence[int] | None = None,
    held: Table | None = None,
) -> Array:
    """A part that has a value for each row, (K, rows), with zeros for the outside option."""
    if outside is None or not outside.any():
        return design.parts[part].encode(table, which, held)
    rows = np.flatnonzero(~outside)
    inside = design.parts[part].encode(table.take(rows), which, None if held is None else held.take(rows))
    matrix = np.zeros((len(inside), len(table)))
    matrix[:, rows] = inside
    return matrix


def _squares(matrix: Array, names: Sequence[str], cases: Cases, rows: Array) -> Array:
    """Each column's sum of squares, which is also the check that it is finite."""
    with np.errstate(all="ignore"):
        squares = np.array([column @ column for column in matrix])
    for index in np.flatnonzero(~np.isfinite(squares)).tolist():
        ids = list(dict.fromkeys(case_ids(cases.table.frame, cases.roles, rows[~(np.abs(matrix[index]) < 1e140)])))
        raise DataError(
            f"{names[index]} is infinite or undefined in {counted(len(ids), 'case')}: {listing(ids)}. "
            "A logarithm of zero or a division by zero is the usual cause. Recode or drop those cases."
        )
    return squares


def _offset(cases: Cases, name: Any, rows: Array, outside: Array | None = None) -> Array:
    column = cases.view(rows)[name]
    values = column.numbers(name, "offset")
    values = (
        np.where(column.missing, 0.0, values) if outside is not None and column.missing is not None else values.copy()
    )
    _squares(values[None], [f"The offset {shown(name)}"], cases, rows)
    return values


def _case_matrices(design: Design, cases: Cases, rows: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    matrices = {part: design.parts[part].encode(cases.view(rows)) for part in CASE_PARTS}
    return matrices, {part: _part_squares(design, part, matrix, cases, rows) for part, matrix in matrices.items()}


def _part_squares(design: Design, part: str, matrix: Array, cases: Cases, rows: Array) -> Array:
    return _squares(matrix, [column.name for column in design.parts[part].columns], cases, rows)


def _cut(start: int, shape: tuple[int, int], values: Array | None) -> Any:
    """One block's (..., J, n) part of values that run slot after slot, block after block."""
    return (
        None if values is None else values[..., start : start + shape[0] * shape[1]].reshape(*values.shape[:-1], *shape)
    )


def long_blocks(
    design: Design, cases: Cases, structure: Structure, alternatives: tuple[Any, ...], weights: Array
) -> tuple[list[Block], dict[str, Array]]:
    runs = list(_runs(cases, structure))
    nothing = np.zeros(0, np.intp)
    order = np.concatenate([nothing, *(positions.reshape(-1) for _, positions in runs)])
    shapes, members = [positions.shape for _, positions in runs], [run for run, _ in runs]
    rows, alts = cases.rows[order], None if cases.alts is None else alternative_codes(cases, alternatives)[order]
    del order, runs  # Each is as large as a column.
    outside = None if structure.outside is None else np.asarray(alts == structure.outside)
    matrices = {part: encode_rows(design, part, cases.table.take(rows), outside) for part in ROW_PARTS}
    if design.outside_constant and outside is not None:
        matrices["generic"] = np.vstack([matrices["generic"], outside])
    traits, squares = _case_matrices(design, cases, cases.first[np.concatenate([nothing, *members])])
    squares |= {part: _part_squares(design, part, matrix, cases, rows) for part, matrix in matrices.items()}
    offset = _offset(cases, design.roles.offset_columns[0], rows, outside) if design.roles.offsets else None
    counts = None if cases.counts is None else cases.counts[rows]
    blocks, row, case = [], 0, 0
    for run, shape in zip(members, shapes, strict=True):
        cut = partial(_cut, row, shape)
        slot_alts, block_counts = cut(alts), cut(counts)
        complete = shape[0] == len(alternatives) and (slot_alts == np.arange(shape[0])[:, None]).all()
        block = Block(
            structure,
            cut(matrices["generic"]),
            traits["individual"][:, case : case + len(run)],
            cut(matrices["specific"]),
            traits["membership"][:, case : case + len(run)],
            None if complete else slot_alts,
            cut(offset),
            block_counts,
            block_counts.sum(axis=0) if design.grouped and counts is not None else None,
            weights[run],
            run,
            cut(rows),
        )
        blocks.append(block)
        row, case = row + shape[0] * shape[1], case + len(run)
    return blocks, squares


def _wide_offsets(design: Design, cases: Cases) -> Array | None:
    if not design.roles.offsets:
        return None
    offsets = np.zeros((len(design.alternatives), len(cases)))
    for alternative, name in design.roles.offsets:
        if alternative is None and len(offsets) > 2:
            raise FormulaError(
                "An offset that is added to every outcome's utility cancels. Say which outcomes have which: "
                f"offset={{{shown(design.alternatives[-1])}: {shown(name)}}}."
            )
        if alternative is not None and alternative not in design.alternatives:
            raise FormulaError(unknown("outcome in offset", alternative, design.alternatives))
        offsets[design.offset_slot(alternative)] = _offset(cases, name, cases.rows)
    return offsets


def wide_blocks(design: Design, cases: Cases, weights: Array, outcome: bool) -> tuple[list[Block], dict[str, Array]]:
    structure, slots, n = design.structure, len(design.alternatives), len(cases)
    traits, squares = _case_matrices(design, cases, cases.rows)
    counts = None if cases.counts is None else cases.counts[:, cases.rows]
    if outcome and counts is None and n:
        column = outcomes.outcome_column(design.outcome[0], cases.view(cases.rows))
        counts = outcomes.label_codes(design.outcome_name, column, design.alternatives) == np.arange(slots)[:, None]
    none = np.empty((0, slots, n))
    trials = None if cases.counts is None or counts is None else counts.sum(axis=0)
    whole = Block(
        structure,
        none,
        traits["individual"],
        none,
        traits["membership"],
        None,
        _wide_offsets(design, cases),
        counts,
        trials,
        weights,
        np.arange(n),
        cases.rows[None],
    )
    edges = np.linspace(0, n, -(-n // cases_per_block(structure, slots)) + 1).astype(int).tolist()
    blocks = [whole.take(slice(start, stop)) for start, stop in zip(edges, edges[1:], strict=False)]
    return blocks, {part: squares.get(part, np.zeros(0)) for part in PARTS}
