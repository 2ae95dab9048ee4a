"""The utility of each level of an attribute, as weights on the coefficients, averaged over what it interacts with."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.formula.columns import Table
from logitchoice.postestimation.conjoint.attributes import Attribute, Study
from logitchoice.postestimation.editing import encode_part, with_value
from logitchoice.postestimation.scenarios import Setting
from logitchoice.postestimation.utility_slopes import companions


class _Profiles(NamedTuple):
    """Rows in which an attribute is set to each level in turn."""

    table: Table
    alts: Array
    weights: Array  # which add up to one


def averaged_over(design: Design, name: Label, setting: Setting) -> list[Label]:
    """The columns that an attribute's part-worths depend on, and that ``at`` does not set."""
    others = [other for other in companions(design, name) if other not in setting]
    alt = design.roles.alt
    generic = design.parts["generic"]
    shares_a_term = bool(set(generic.using(name)) & set(generic.using(alt)))
    if alt not in (None, name) and (shares_a_term or name in design.variables("specific")):
        others.append(alt)
    return others


def _on_offer(sample: Sample) -> _Profiles:
    """Every alternative of every case, but the outside option."""
    rows, alts, weights = [], [], []
    for block in sample.blocks:
        slots = block.slot_alts[: len(block.rows)]
        is_inside = slots != block.structure.outside
        sizes = block.weights if block.trials is None else block.weights * block.trials
        rows.append(block.rows[is_inside])
        alts.append(slots[is_inside])
        weights.append(np.broadcast_to(sizes, slots.shape)[is_inside])
    shares = np.concatenate(weights)
    return _Profiles(sample.table.take(np.concatenate(rows)), np.concatenate(alts), shares / shares.sum())


def _profiles(study: Study, name: Label, setting: Setting) -> _Profiles:
    if averaged_over(study.fit.design, name, setting):
        table, alts, weights = _on_offer(study.sample)
    else:  # Any one row tells.
        table, alts, weights = Table(pd.DataFrame(index=range(1))), np.zeros(1, int), np.ones(1)
    for other, value in setting.items():
        table = with_value(table, other, value)
    return _Profiles(table, alts, weights)


def _mean_design(design: Design, name: Label, profiles: _Profiles) -> Array:
    """(K,): the mean of each design column that an attribute enters, and zero for the rest."""
    means = np.zeros(design.structure.size)
    for part in UTILITY_PARTS:
        if name not in design.parts[part].variables:
            continue
        columns = dict(zip(*encode_part(design, part, profiles.table, name), strict=True))
        for position, coefficient in enumerate(design.coefficients):
            if coefficient.part != part or coefficient.index_in_part not in columns:
                continue
            weights = profiles.weights
            # With one row per case, that row serves every outcome.
            if design.roles.long and coefficient.alternative is not None:
                weights = weights * (profiles.alts == coefficient.alternative)
            means[position] = columns[coefficient.index_in_part] @ weights
    return means


def level_slopes(study: Study, attribute: Attribute, setting: Setting) -> Array:
    """(levels, K) vectors ``a`` such that ``a' b`` is each level's utility over the base's."""
    name = attribute.name
    profiles = _profiles(study, name, setting)
    at_levels = (profiles._replace(table=with_value(profiles.table, name, level.value)) for level in attribute.levels)
    means = np.array([_mean_design(study.fit.design, name, each) for each in at_levels])
    return means - means[attribute.base]
