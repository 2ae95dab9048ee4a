"""The utility of each level of an attribute, as weights on the coefficients, averaged over what it interacts with."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.formula.columns import Table
from logitchoice.postestimation.conjoint.attributes import Attribute, Study
from logitchoice.postestimation.conjoint.profiles import Profiles
from logitchoice.postestimation.editing import encode_part, with_value
from logitchoice.postestimation.scenarios import Setting
from logitchoice.postestimation.tastes import RandomTastes, SegmentTastes
from logitchoice.postestimation.utility_slopes import companions


def averaged_over(design: Design, name: Label, setting: Setting) -> list[Label]:
    """The columns that an attribute's part-worths depend on, and that ``at`` does not set."""
    others = [other for other in companions(design, name) if other not in setting]
    alt = design.roles.alt
    generic = design.parts["generic"]
    shares_a_term = bool(set(generic.using(name)) & set(generic.using(alt)))
    if alt not in (None, name) and (shares_a_term or name in design.variables("specific")):
        others.append(alt)
    return others


def _profiles(study: Study, name: Label, setting: Setting) -> Profiles:
    if averaged_over(study.fit.design, name, setting):
        table, alts, weights = study.offered
    else:  # Any one row tells.
        table, alts, weights = Table(pd.DataFrame(index=range(1))), np.zeros(1, int), np.ones(1)
    for other, value in setting.items():
        table = with_value(table, other, value)
    return Profiles(table, alts, weights)


def _mean_design(design: Design, name: Label, profiles: Profiles) -> Array:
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
    return means / profiles.weights.sum()


def level_slopes(study: Study, attribute: Attribute, setting: Setting) -> Array:
    """(levels, K) vectors ``a`` such that ``a' b`` is each level's utility over the base's."""
    name = attribute.name
    profiles = _profiles(study, name, setting)
    at_levels = (profiles._replace(table=with_value(profiles.table, name, level.value)) for level in attribute.levels)
    means = np.array([_mean_design(study.fit.design, name, each) for each in at_levels])
    return means - means[attribute.base]


def tastes_at(study: Study, setting: Setting) -> SegmentTastes | RandomTastes:
    """Under ``means``, those of people who have the traits that are set, and the data's mean of the others."""
    tastes, encoder = study.fit.tastes, study.fit.design.parts["means"]
    held = [name for name in encoder.variables if name in setting]
    if not isinstance(tastes, RandomTastes) or not encoder.variables or (study.data is None and not held):
        return tastes
    table, weights = Table(pd.DataFrame(index=range(1))), np.ones(1)
    if len(held) < len(encoder.variables):
        sample = study.sample
        _, first_cases = np.unique(sample.case_units, return_index=True)
        table = sample.table.take(sample.first[first_cases])
        weights = sample.by_case(block.weights for block in sample.blocks)[first_cases]
    for name in held:
        table = with_value(table, name, setting[name])
    return replace(tastes, traits=np.average(encoder.encode(table), axis=1, weights=weights))
