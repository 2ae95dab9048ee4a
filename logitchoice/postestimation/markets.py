"""The conjoint simulator: a table of products, offered to the people of a sample."""

import pandas as pd

from logitchoice._typing import Array, Data, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import DEFAULT_ALT, Sample
from logitchoice.data.specification import ROW_PARTS, named
from logitchoice.exceptions import DataError, LogitChoiceError, listing, shown
from logitchoice.formula.columns import as_frame, require_columns


def _products(design: Design, products: Data, label: Label, no_choice: bool) -> pd.DataFrame:
    """The checked table, with the outside option if it is wanted."""
    roles = design.roles
    table = as_frame(products)
    if label in table.index.names:
        table = table.reset_index()
    attributes = [name for name in design.variables(*ROW_PARTS) if name not in design.case_level and name != roles.alt]
    require_columns(table, [label], " Name the column of product labels in label=.")
    require_columns(table, attributes, " The products need every attribute that the model uses.")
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


def market(design: Design, sample: Sample, products: Data, label: Label, no_choice: bool) -> pd.DataFrame:
    """Long data that offer every product to each person, or group, of the sample."""
    roles = design.roles
    frame = sample.table.frame
    if not roles.long:
        raise LogitChoiceError("A market needs a model of the alternatives' attributes, fitted on long data.")
    table = _products(design, products, label, no_choice)
    traits = [name for name in design.case_level if name not in table.columns]
    amounts = named(roles.weights, roles.freq_weights, roles.trials)
    others = [name for name in (*roles.keys, *amounts) if name not in table.columns]
    people = frame[[name for name in dict.fromkeys([*others, *traits]) if name in frame.columns]]
    table[roles.alt or DEFAULT_ALT] = table[label]
    rows = sample.first if design.grouped else _occasions(sample, traits)
    people = people.iloc[rows]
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
