"""Cases as blocks of arrays, for fitting and for prediction alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.design import outcome as outcomes
from logitchoice.design.cases import Cases, alternative_codes, case_ids, select_cases
from logitchoice.design.columns import Column, Table, as_frame, require_columns
from logitchoice.design.design import Design
from logitchoice.design.factors import Factor
from logitchoice.design.specification import CASE_PARTS, PARTS, ROW_PARTS, Roles
from logitchoice.exceptions import DataError, FormulaError, counted, listing, shown, unknown
from logitchoice.likelihoods.block import Block, Structure

DEFAULT_ALT = "alt"


@dataclass(frozen=True)
class Sample:
    """One partition of a data set, or all of it. Cases are numbered in order of id."""

    blocks: list[Any]
    structure: Structure
    alternatives: tuple[Any, ...]
    roles: Roles
    table: Table  # every input row of the columns used
    rows: Array  # the input rows that are used, case after case
    sizes: Array  # (cases,)
    first: Array  # (cases,): the input row that speaks for each
    units: Array | None  # (cases,): the panel of each
    repeats: Array | None  # (cases,): frequency weights
    unavailable: Array  # input rows
    squares: dict[str, Array]  # by part, each design column's sum of squares
    dropped: dict[str, int]
    first_rank: int = 0  # how many units lie in earlier partitions

    @property
    def index(self) -> pd.Index:
        return self.table.frame.index

    @property
    def n_units(self) -> int:
        return len(self.first) if self.units is None else int(self.units.max(initial=-1)) + 1

    def ids(self, cases: Array | slice = slice(None)) -> list[Any]:
        return case_ids(self.table.frame, self.roles, self.first[cases])

    def case_index(self) -> pd.Index:
        """The cases' ids as an index; where there is one row per case, those rows' own labels."""
        return self._labels(self.first, self.roles.keys)

    def unit_index(self) -> pd.Index:
        if self.units is None:
            return self.case_index()
        return self._labels(self.first[np.unique(self.units, return_index=True)[1]], [self.roles.panel])

    def _labels(self, rows: Array, keys: list[Any]) -> pd.Index:
        if not keys:
            return self.index[rows]
        ids = self.table.frame[keys].iloc[rows]
        return pd.MultiIndex.from_frame(ids) if len(keys) > 1 else pd.Index(ids[keys[0]])

    def case_labels(self, column: Column, what: str) -> tuple[Array, pd.Index]:
        """Codes for each case, and their labels, from a column with a value for each input row."""
        if column.missing is not None and (lacking := column.missing[self.first]).any():
            raise DataError(f"{what} is missing in {counted(lacking.sum(), 'case')}: {listing(self.ids(lacking))}.")
        differs = column.values[self.rows] != np.repeat(column.values[self.first], self.sizes)
        if column.missing is not None:
            differs &= ~column.missing[self.rows]
        if differs.any():
            split = np.unique(np.repeat(np.arange(len(self.sizes)), self.sizes)[differs])
            raise DataError(f"{what} varies within the cases {listing(self.ids(split))}. It needs one value per case.")
        return column.take(self.first).factorized()

    def with_blocks(self, blocks: list[Any]) -> "Sample":
        return replace(self, blocks=blocks)


def _runs(cases: Cases, structure: Structure) -> Iterator[tuple[Array, Array]]:
    """For each block: its cases, and (J, n) positions among the cases' rows. Sets of one size go together."""
    by_size, starts = np.argsort(cases.sizes, kind="stable"), cases.starts
    for group in np.split(by_size, np.flatnonzero(np.diff(cases.sizes[by_size])) + 1) if len(cases) else ():
        slots = int(cases.sizes[group[0]])
        for run in np.array_split(group, -(-len(group) // structure.cases_per_block(slots))):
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
    for index in np.flatnonzero(~np.isfinite(squares)):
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


def _alternatives(design: Design, cases: Cases, closed: bool) -> tuple[Any, ...]:
    """The model's alternatives, and any new ones in these data if the model can predict them."""
    known = set(design.alternatives)
    if not (new := [label for label in cases.alt_labels if label not in known]):
        return design.alternatives
    assert cases.alts is not None
    used = {cases.alt_labels[code] for code in np.unique(cases.alts)}
    new = [label for label in new if label in used]
    if new and (closed or design.structure.n_features):
        raise DataError(
            f"{unknown('alternative', new[0], design.alternatives)} The model has terms for particular alternatives, "
            "so it cannot predict a new one. Give it the label of the closest existing one, or fit without such terms."
        )
    return (*design.alternatives, *new)


def _weights(cases: Cases, mean_weight: float | None) -> tuple[Array, Array | None]:
    roles = cases.roles
    sampling, repeats = cases.amounts(roles.weights, "weights"), cases.amounts(roles.freq_weights, "freq_weights")
    weights = np.ones(len(cases)) if repeats is None else repeats.copy()
    if sampling is not None and sampling @ weights:
        weights *= sampling / (mean_weight or sampling @ weights / weights.sum())
    return weights, repeats


def _case_matrices(design: Design, cases: Cases, rows: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    matrices = {part: design.parts[part].encode(cases.view(rows)) for part in CASE_PARTS}
    return matrices, {part: _part_squares(design, part, matrix, cases, rows) for part, matrix in matrices.items()}


def _part_squares(design: Design, part: str, matrix: Array, cases: Cases, rows: Array) -> Array:
    return _squares(matrix, [column.name for column in design.parts[part].columns], cases, rows)


def _long_blocks(
    design: Design, cases: Cases, structure: Structure, alternatives: tuple[Any, ...], weights: Array
) -> tuple[list[Block], dict[str, Array]]:
    runs = list(_runs(cases, structure))
    nothing = np.zeros(0, np.intp)
    order = np.concatenate([nothing, *(positions.reshape(-1) for _, positions in runs)])
    runs = [(run, positions.shape) for run, positions in runs]
    rows, alts = cases.rows[order], None if cases.alts is None else alternative_codes(cases, alternatives)[order]
    del order
    outside = None if structure.outside is None else alts == structure.outside
    matrices = {part: encode_rows(design, part, cases.table.take(rows), outside) for part in ROW_PARTS}
    if design.outside_constant:
        matrices["generic"] = np.vstack([matrices["generic"], outside])
    traits, squares = _case_matrices(design, cases, cases.first[np.concatenate([nothing, *(run for run, _ in runs)])])
    squares |= {part: _part_squares(design, part, matrix, cases, rows) for part, matrix in matrices.items()}
    offset = _offset(cases, design.roles.offset_columns[0], rows, outside) if design.roles.offsets else None
    counts = None if cases.counts is None else cases.counts[rows]
    blocks, row, case = [], 0, 0
    for run, shape in runs:

        def cut(values: Array | None, start: int = row, shape: tuple[int, ...] = shape) -> Any:
            return (
                None
                if values is None
                else values[..., start : start + shape[0] * shape[1]].reshape(*values.shape[:-1], *shape)
            )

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
        row = 1 - design.base if alternative is None else design.alternatives.index(alternative)
        offsets[row] = _offset(cases, name, cases.rows)
    return offsets


def _wide_blocks(design: Design, cases: Cases, weights: Array, outcome: bool) -> tuple[list[Block], dict[str, Array]]:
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
    edges = np.linspace(0, n, -(-n // structure.cases_per_block(slots)) + 1).astype(int).tolist()
    blocks = [whole.take(slice(start, stop)) for start, stop in zip(edges, edges[1:], strict=False)]
    return blocks, {part: squares.get(part, np.zeros(0)) for part in PARTS}


def build_sample(
    design: Design, cases: Cases, *, outcome: bool, closed: bool = False, mean_weight: float | None = None
) -> Sample:
    """Encode checked cases. With ``closed``, an alternative that the model has not seen is refused."""
    cells = sum(
        len(design.parts[part].columns) * (len(cases.rows) if part in ROW_PARTS else len(cases)) for part in PARTS
    )
    limits.within(
        cells, limits.DESIGN_CELLS, "Cells of the design matrix", "Pass a Dask DataFrame, or use fewer terms."
    )
    alternatives = _alternatives(design, cases, closed)
    structure = design.structure
    if len(alternatives) != structure.n_alts:
        structure = replace(structure, n_alts=len(alternatives))
    weights, repeats = _weights(cases, mean_weight)
    if cases.roles.long:
        blocks, squares = _long_blocks(design, cases, structure, alternatives, weights)
    else:
        blocks, squares = _wide_blocks(design, cases, weights, outcome)
    assert cases.unavailable is not None
    return Sample(
        blocks,
        structure,
        alternatives,
        cases.roles,
        cases.table,
        cases.rows,
        cases.sizes,
        cases.first,
        cases.units(),
        repeats,
        cases.unavailable,
        squares,
        cases.dropped,
    )


def require_pointwise(factors: Iterable[Factor]) -> None:
    for factor in factors:
        if not factor.pointwise:
            raise FormulaError(
                f"{factor.code} depends on which other rows are in the data, so it would mean something else on other "
                "data. Use center() or standardize(), or compute it as a column before fitting."
            )


def new_sample(
    design: Design,
    data: Any,
    *,
    outcome: bool = False,
    weights: bool = False,
    closed: bool = False,
    labelled: bool = False,
) -> Sample:
    """Encode data that the model was not fitted on.

    With ``labelled``, a model of unlabelled alternatives takes their labels from a column named ``alt``, if there is one.
    """
    frame = as_frame(data)
    if labelled and design.roles.long and design.roles.alt is None and DEFAULT_ALT in frame.columns:
        design = replace(design, roles=replace(design.roles, alt=DEFAULT_ALT))
    require_pointwise(design.factors)
    needs = design.needs(frame.columns, outcome=outcome, weights=weights)
    require_columns(frame, needs.columns, " The model was fitted with it, so new data need it too.")
    return build_sample(design, select_cases(frame, needs), outcome=outcome, closed=closed)


def with_group_sizes(design: Design, sample: Sample, frame: pd.DataFrame) -> Sample:
    """A sample of groups without their outcome, given the sizes that ``trials`` or their counts say they have."""
    trials, table = (
        design.roles.trials,
        Table(frame).take(sample.first if design.roles.trials is not None else sample.rows),
    )
    names = [name for factor in design.outcome for name in factor.columns] if trials is None else [trials]
    require_columns(frame, names, " It gives the size of each group.")
    columns = (
        [outcomes.outcome_column(factor, table) for factor in design.outcome] if trials is None else [table[trials]]
    )
    counts = sum(
        np.where(False if c.missing is None else c.missing, 0, c.numbers(names[0], "group size")) for c in columns
    )
    sizes = np.add.reduceat(counts, np.cumsum(sample.sizes) - sample.sizes) if trials is None and len(table) else counts
    sizes = outcomes.amounts(names[0], Column("number", np.asarray(sizes)), "group size")
    return sample.with_blocks([replace(block, trials=sizes[block.cases]) for block in sample.blocks])
