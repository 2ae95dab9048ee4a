"""Encoding checked cases, and cutting the result into blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.data.cases import Cases, alternative_codes, case_ids
from logitchoice.data.design import Design
from logitchoice.data.sparsity import Sparsity
from logitchoice.data.specification import CASE_PARTS, PARTS, ROW_PARTS
from logitchoice.exceptions import DataError, FormulaError, counted, listing, shown, unknown
from logitchoice.likelihoods.block import Block

_PLENTY_OF_BLOCKS = 48


def _runs(cases: Cases, sparsity: Sparsity) -> Iterator[tuple[Array, Array]]:
    """For each block: its cases, and (J, n) positions among the cases' rows. Sets of one size go together."""
    by_size, starts, first = np.argsort(cases.sizes, kind="stable"), cases.starts, 0
    counts = np.bincount(cases.sizes)
    for slots in np.flatnonzero(counts).tolist():
        for run in _even_runs(first, first + int(counts[slots]), sparsity.cases_per_block(slots)):
            members = by_size[run]
            yield members, starts[members] + np.arange(slots)[:, None]
        first += int(counts[slots])


def _even_runs(start: int, stop: int, longest: int) -> list[slice]:
    """An even number where there are several, so that two threads finish together."""
    count = -(-(stop - start) // longest)
    # Blocks of up to twice the size let threads scale better, and on large data their memory no longer shows.
    count = max(min(count, _PLENTY_OF_BLOCKS), -(-count // 2))
    count = min(count + count % 2, stop - start) if count > 1 else count
    return [slice(*(start + (stop - start) * edge // count for edge in (run, run + 1))) for run in range(count)]


def inside_only(encode: Callable[[Array | None], Array], outside: Array | None) -> Array:
    """(K, rows) with zeros for the outside option, from a function that encodes some rows, or all for None."""
    if outside is None or not outside.any():
        return encode(None)
    rows = np.flatnonzero(~outside)
    inside = encode(rows)
    matrix = np.zeros((len(inside), len(outside)))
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
            "The usual causes are a logarithm of zero, a division by zero, and a value that .map() lacks. Recode or "
            "drop those cases."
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


def _encoded(design: Design, part: str, cases: Cases, rows: Array, outside: Array | None = None) -> tuple[Array, Array]:
    """A part at these rows, as `Sparsity.packed` takes it; and the sum of squares of each of its columns."""
    if not design.parts[part].columns and not design.outside_constant:
        return np.empty((0, len(rows))), np.zeros(0)
    encoder, table, groups = design.parts[part], cases.view(rows), design.sparsity.groups[part]
    which, squares = design.sparsity.columns(part), np.zeros(len(encoder.columns))
    matrix = inside_only(lambda inside: encoder.encode(table.take(inside), which), outside)
    squares[which] = _squares(matrix, [encoder.columns[index].name for index in which], cases, rows)
    if part == "generic" and design.outside_constant and outside is not None:
        matrix, squares = np.vstack([matrix, outside]), np.append(squares, outside.sum())
    if not groups:
        return matrix, squares
    coded = inside_only(lambda inside: encoder.encode_groups(table.take(inside), groups), outside)
    _squares(coded[1::2], [encoder.columns[run.start].term for run in groups], cases, rows)
    for run, numbers, values in zip(groups, coded[::2], coded[1::2], strict=True):
        squares[run.start : run.stop] = np.bincount(numbers.astype(np.intp), values**2, len(run) + 1)[1:]
    return np.vstack([matrix, coded]), squares


def _cut(start: int, shape: tuple[int, int], values: Array | None) -> Any:
    """One block's (..., J, n) part of values that run slot after slot, block after block."""
    return (
        None if values is None else values[..., start : start + shape[0] * shape[1]].reshape(*values.shape[:-1], *shape)
    )


def long_blocks(
    design: Design, cases: Cases, alternatives: tuple[Any, ...], weights: Array
) -> tuple[list[Block], dict[str, Array]]:
    """The blocks, and by part each column's sum of squares. ``alternatives`` may go beyond the design's."""
    sparsity = design.sparsity
    if len(alternatives) != design.structure.n_alts:
        sparsity = replace(sparsity, structure=replace(design.structure, n_alts=len(alternatives)))
    runs, structure, nothing = list(_runs(cases, sparsity)), sparsity.structure, np.zeros(0, np.intp)
    order = np.concatenate([nothing, *(positions.reshape(-1) for _, positions in runs)])
    shapes, members = [positions.shape for _, positions in runs], [run for run, _ in runs]
    rows, alts = cases.rows[order], None if cases.alts is None else alternative_codes(cases, alternatives)[order]
    del order, runs  # Each is as large as a column.
    outside = None if structure.outside is None else np.asarray(alts == structure.outside)
    speakers, matrices, squares = cases.first[np.concatenate([nothing, *members])], {}, {}
    for part in PARTS:
        where = (rows, outside) if part in ROW_PARTS else (speakers, None)
        matrices[part], squares[part] = _encoded(design, part, cases, *where)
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
            matrices["individual"][:, case : case + len(run)],
            cut(matrices["specific"]),
            matrices["membership"][:, case : case + len(run)],
            matrices["scale"][:, case : case + len(run)],
            None if complete else slot_alts,
            cut(offset),
            block_counts,
            block_counts.sum(axis=0) if design.grouped and counts is not None else None,
            weights[run],
            run,
            cut(rows),
        )
        blocks.append(sparsity.packed(block))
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
    matrices, squares = {}, {}
    for part in CASE_PARTS:
        matrices[part], squares[part] = _encoded(design, part, cases, cases.rows)
    counts = None if cases.counts is None else cases.counts[:, cases.rows]
    if outcome and counts is None and n:
        column = responses.outcome_column(design.outcome[0], cases.view(cases.rows))
        counts = responses.label_codes(design.outcome_name, column, design.alternatives) == np.arange(slots)[:, None]
    none = np.empty((0, slots, n))
    trials = None if cases.counts is None or counts is None else counts.sum(axis=0)
    whole = Block(
        structure,
        none,
        matrices["individual"],
        none,
        matrices["membership"],
        matrices["scale"],
        None,
        _wide_offsets(design, cases),
        counts,
        trials,
        weights,
        np.arange(n),
        cases.rows[None],
    )
    runs = _even_runs(0, n, design.sparsity.cases_per_block(slots))
    return [design.sparsity.packed(whole.take(run)) for run in runs], squares
