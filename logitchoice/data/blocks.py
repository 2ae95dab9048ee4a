"""Encoding checked cases, and cutting the result into blocks."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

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
_TOO_LARGE_TO_SQUARE = 1e140


class _Run(NamedTuple):
    """The cases of one block."""

    cases: Array  # (n,)
    slots: int  # J, the size of each of their choice sets


def _runs(cases: Cases, sparsity: Sparsity) -> Iterator[_Run]:
    """The cases, block by block. Choice sets of one size go together."""
    by_size = np.argsort(cases.sizes, kind="stable")
    cases_of_size = np.bincount(cases.sizes)
    start = 0
    for slots in np.flatnonzero(cases_of_size).tolist():
        stop = start + int(cases_of_size[slots])
        for run in _even_runs(start, stop, sparsity.cases_per_block(slots)):
            yield _Run(by_size[run], slots)
        start = stop


def _even_runs(start: int, stop: int, longest: int) -> list[slice]:
    """A range cut into runs of nearly equal length."""
    length = stop - start
    if not length:
        return []
    count = math.ceil(length / longest)
    # Blocks of up to twice the size let threads scale better, and on large data their memory no longer shows.
    count = max(min(count, _PLENTY_OF_BLOCKS), math.ceil(count / 2))
    if count > 1:
        # An even number, so that two threads finish together.
        count = min(count + count % 2, length)
    edges = [start + length * edge // count for edge in range(count + 1)]
    return [slice(first, last) for first, last in itertools.pairwise(edges)]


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
    faulty = np.flatnonzero(~np.isfinite(squares))
    if len(faulty):
        index = int(faulty[0])
        faulty_rows = rows[~(np.abs(matrix[index]) < _TOO_LARGE_TO_SQUARE)]  # NaN fails the comparison too.
        ids = list(dict.fromkeys(case_ids(cases.table.frame, cases.roles, faulty_rows)))
        raise DataError(
            f"{names[index]} is infinite or undefined in {counted(len(ids), 'case')}: {listing(ids)}. "
            "The usual causes are a logarithm of zero, a division by zero, and a value that .map() lacks. Recode or "
            "drop those cases."
        )
    return squares


def _offset(cases: Cases, name: Hashable, rows: Array, outside: Array | None = None) -> Array:
    """A checked copy of an offset at these rows."""
    column = cases.view(rows)[name]
    values = column.numbers(name, "offset")
    if outside is not None and column.missing is not None:
        # Only the outside option can still lack one.
        values = np.where(column.missing, 0.0, values)
    else:
        values = values.copy()
    _squares(values[None], [f"The offset {shown(name)}"], cases, rows)
    return values


def _encoded(design: Design, part: str, cases: Cases, rows: Array, outside: Array | None = None) -> tuple[Array, Array]:
    """A part at these rows, as `Sparsity.packed` takes it; and the sum of squares of each of its columns."""
    encoder = design.parts[part]
    if not encoder.columns and not design.outside_constant:
        return np.empty((0, len(rows))), np.zeros(0)
    table = cases.view(rows)

    # The columns that are written out.
    which = design.sparsity.columns(part)
    matrix = inside_only(lambda inside: encoder.encode(table.take(inside), which), outside)
    squares = np.zeros(len(encoder.columns))
    squares[which] = _squares(matrix, [encoder.columns[index].name for index in which], cases, rows)
    if part == "generic" and design.outside_constant and outside is not None:
        matrix = np.vstack([matrix, outside])
        squares = np.append(squares, outside.sum())

    # The runs of dummies that are kept as a code and a value.
    groups = design.sparsity.groups[part]
    if not groups:
        return matrix, squares
    coded = inside_only(lambda inside: encoder.encode_groups(table.take(inside), groups), outside)
    _squares(coded[1::2], [encoder.columns[run.start].term for run in groups], cases, rows)
    for run, numbers, values in zip(groups, coded[::2], coded[1::2], strict=True):
        squares[run.start : run.stop] = np.bincount(numbers.astype(np.intp), values**2, len(run) + 1)[1:]
    return np.vstack([matrix, coded]), squares


def _cut(values: Array, start: int, shape: tuple[int, int]) -> Array:
    """One block's (..., J, n) part of values that run slot after slot, block after block."""
    stop = start + math.prod(shape)
    return values[..., start:stop].reshape(*values.shape[:-1], *shape)


def _cut_if_any(values: Array | None, start: int, shape: tuple[int, int]) -> Array | None:
    if values is None:
        return None
    return _cut(values, start, shape)


def _joined(positions: Iterable[Array]) -> Array:
    """Arrays of positions end to end. There may be none."""
    return np.concatenate([np.zeros(0, np.intp), *positions])


def _in_block_order(cases: Cases, runs: Sequence[_Run], alternatives: Sequence[Hashable]) -> tuple[Array, Array | None]:
    """The input rows, slot after slot and block after block; and their alternatives, if those are labelled."""
    order = _joined((cases.starts[run.cases] + np.arange(run.slots)[:, None]).reshape(-1) for run in runs)
    if cases.alts is None:
        return cases.rows[order], None
    return cases.rows[order], alternative_codes(cases, alternatives)[order]


def long_blocks(
    design: Design, cases: Cases, alternatives: tuple[Hashable, ...], weights: Array
) -> tuple[list[Block], dict[str, Array]]:
    """The blocks, and by part each column's sum of squares. ``alternatives`` may go beyond the design's."""
    sparsity = design.sparsity
    if len(alternatives) != design.structure.n_alts:
        sparsity = replace(sparsity, structure=replace(design.structure, n_alts=len(alternatives)))
    structure = sparsity.structure

    # Encode everything once, in the order of the blocks, so that each block is a view.
    runs = list(_runs(cases, sparsity))
    rows, alts = _in_block_order(cases, runs, alternatives)
    case_rows = cases.first[_joined(run.cases for run in runs)]
    outside = None
    if structure.outside is not None:
        outside = np.asarray(alts == structure.outside)
    matrices = {}
    squares = {}
    for part in PARTS:
        if part in ROW_PARTS:
            matrices[part], squares[part] = _encoded(design, part, cases, rows, outside)
        else:
            matrices[part], squares[part] = _encoded(design, part, cases, case_rows)
    offset = None
    if design.roles.offsets:
        offset = _offset(cases, design.roles.offset_columns[0], rows, outside)
    counts = None if cases.counts is None else cases.counts[rows]

    blocks = []
    row = 0
    case = 0
    for run in runs:
        shape = (run.slots, len(run.cases))
        own_cases = slice(case, case + len(run.cases))
        slot_alts = _cut_if_any(alts, row, shape)
        if run.slots == len(alternatives) and np.all(slot_alts == np.arange(run.slots)[:, None]):
            slot_alts = None  # Slot j is alternative j.
        block_counts = _cut_if_any(counts, row, shape)
        trials = None
        if design.grouped and block_counts is not None:
            trials = block_counts.sum(axis=0)
        block = Block(
            structure=structure,
            generic=_cut(matrices["generic"], row, shape),
            individual=matrices["individual"][:, own_cases],
            specific=_cut(matrices["specific"], row, shape),
            membership=matrices["membership"][:, own_cases],
            scale=matrices["scale"][:, own_cases],
            means=matrices["means"][:, own_cases],
            alts=slot_alts,
            offset=_cut_if_any(offset, row, shape),
            counts=block_counts,
            trials=trials,
            weights=weights[run.cases],
            cases=run.cases,
            rows=_cut(rows, row, shape),
        )
        blocks.append(sparsity.packed(block))
        row += math.prod(shape)
        case += len(run.cases)
    return blocks, squares


def _wide_offsets(design: Design, cases: Cases) -> Array | None:
    """(outcomes, cases), with zeros for the outcomes that have none."""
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
    """As `long_blocks`, for data with one row for each case. Every outcome has a slot."""
    slots = len(design.alternatives)
    n = len(cases)
    matrices = {}
    squares = {}
    for part in CASE_PARTS:
        matrices[part], squares[part] = _encoded(design, part, cases, cases.rows)

    counts = None
    trials = None
    if cases.counts is not None:
        counts = cases.counts[:, cases.rows]
        trials = counts.sum(axis=0)
    elif outcome and n:
        column = responses.outcome_column(design.outcome[0], cases.view(cases.rows))
        chosen = responses.label_codes(design.outcome_name, column, design.alternatives)
        counts = chosen == np.arange(slots)[:, None]

    no_columns = np.empty((0, slots, n))
    whole = Block(
        structure=design.structure,
        generic=no_columns,
        individual=matrices["individual"],
        specific=no_columns,
        membership=matrices["membership"],
        scale=matrices["scale"],
        means=matrices["means"],
        alts=None,
        offset=_wide_offsets(design, cases),
        counts=counts,
        trials=trials,
        weights=weights,
        cases=np.arange(n),
        rows=cases.rows[None],
    )
    runs = _even_runs(0, n, design.sparsity.cases_per_block(slots))
    return [design.sparsity.packed(whole.take(run)) for run in runs], squares
