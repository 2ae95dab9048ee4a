"""The conjoint simulator: a table of products, offered to the people of a sample."""

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import DEFAULT_ALT, Sample
from logitchoice.data.specification import ROW_PARTS, named
from logitchoice.exceptions import DataError, LogitChoiceError, listing, shown
from logitchoice.formula.columns import as_frame, only_columns, require_columns

_HEAD = 200  # rows, which rule out most columns and so spare a pass over the rest


def _products(design: Design, products: Data, label: Label, no_choice: bool) -> pd.DataFrame:
    """The checked table, with the outside option if it is wanted."""
    roles = design.roles
    table = as_frame(products)
    if label in table.index.names:
        table = table.reset_index()
    attributes = [name for name in design.variables(*ROW_PARTS) if name not in design.case_level and name != roles.alt]
    require_columns(table, [label], " Name the column of product labels in label=.")
    require_columns(table, attributes, " The products need every attribute that the model uses.")
    if label in roles.keys:
        raise DataError(f"{shown(label)} is the column of the people's ids. Give the products' labels another name.")
    # A product's own id, under the same name, would make each product a case.
    table = table.drop(columns=roles.keys, errors="ignore")
    if table[label].duplicated().any() or table[label].isna().any():
        raise DataError(f"Each product needs a label of its own in {shown(label)}.")
    required = [name for name in attributes if any(name in factor.required for factor in design.factors)]
    lacking = table.loc[table[label] != roles.outside, required].isna().any()
    if lacking.any():
        raise DataError(f"The products have missing values in {listing(lacking.index[lacking])}.")
    if no_choice and roles.outside is not None and roles.outside not in table[label].tolist():
        table = table.astype({label: object}).reset_index(drop=True).reindex(range(len(table) + 1))
        table.loc[len(table) - 1, label] = roles.outside
    return table


def _occasions(sample: Sample, traits: list[Label]) -> Array:
    """The rows that speak for each person; or for each case, if some trait changes between a person's cases."""
    people = sample.unit_rows
    own = people[sample.case_units]
    if any(sample.table.whole(name).differs(sample.first, own).any() for name in traits):
        return sample.first
    return people


def _are_alike(column: pd.Series, rows: Array, others: Array) -> bool:
    """Two missing values are."""
    first, second = (pd.Series(column.array.take(each), dtype=column.dtype, copy=False) for each in (rows, others))
    return first.equals(second)


def _other_traits(design: Design, sample: Sample, frame: pd.DataFrame, occasions: Array) -> list[Label]:
    """The columns with no part in the model that have one value on each occasion."""
    outcome = [name for factor in design.outcome for name in factor.columns]
    used = {*outcome, *design.variables(), *design.roles.columns}
    unused = [name for name in frame.columns.drop_duplicates(keep=False) if name not in used]

    is_by_case = len(occasions) == len(sample.first)
    speakers = sample.first if is_by_case else sample.unit_rows[sample.case_units]
    rows, own = sample.rows, np.repeat(speakers, sample.sizes)
    if design.roles.outside is not None:  # Its rows may be blank.
        is_inside = (frame[design.roles.alt].iloc[rows] != design.roles.outside).to_numpy(bool)
        rows, own = rows[is_inside], own[is_inside]
    return [
        name
        for name in unused
        if _are_alike(frame[name], rows[:_HEAD], own[:_HEAD]) and _are_alike(frame[name], rows, own)
    ]


def market(
    design: Design, sample: Sample, frame: pd.DataFrame, products: Data, label: Label, no_choice: bool
) -> pd.DataFrame:
    """Long data that offer every product to each person, or group, of the sample. ``frame`` has all their columns."""
    roles = design.roles
    if not roles.long:
        raise LogitChoiceError("A market needs a model of the alternatives' attributes, fitted on long data.")
    table = _products(design, products, label, no_choice)
    traits = [name for name in design.case_level if name not in table.columns]
    amounts = named(roles.weights, roles.freq_weights, roles.trials)
    others = [name for name in (*roles.keys, *amounts) if name not in table.columns]
    table[roles.alt or DEFAULT_ALT] = table[label]
    rows = sample.first if design.grouped else _occasions(sample, traits)
    unused = [name for name in _other_traits(design, sample, frame, rows) if name not in table.columns]
    needed = [name for name in (*others, *traits) if name in sample.table.frame.columns]
    people = only_columns(frame.iloc[rows], [*needed, *unused])
    if design.grouped and roles.trials is None:  # A group's size is the sum of its counts.
        sizes = sample.by_case(block.trials for block in sample.blocks)
        people = people.assign(**{design.outcome[0].columns[0]: sizes / len(table)})
    crossed = people.merge(table, how="cross")
    defaults = {**dict.fromkeys(named(roles.available), 1), **dict.fromkeys(roles.offset_columns, 0.0)}
    for name, value in defaults.items():
        if name in crossed.columns:
            crossed[name] = crossed[name].fillna(value)
        else:
            crossed[name] = value
    return crossed
