"""How much a move changes each alternative's utility, as weights on the coefficients."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import ROW_PARTS, UTILITY_PARTS
from logitchoice.data.states import holds_labels
from logitchoice.exceptions import DataError, LogitChoiceError, listing, shown
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.expressions import Shape
from logitchoice.postestimation.editing import Edit, Edits, encode_part, part_slopes, step_apart, with_value
from logitchoice.postestimation.scenarios import Setting
from logitchoice.postestimation.subgroups import EVERYONE, Profiles, Subgroups
from logitchoice.postestimation.variables import Move, resolved, utility_shape

_ANYWHERE = 0.7391  # at which to take a slope that is the same everywhere; no one would put a jump there


def require_estimated(design: Design, name: Label) -> None:
    if name in design.roles.offset_columns:
        raise LogitChoiceError(
            f"{shown(name)} is the offset, which has no coefficient. Put it in the formula instead, "
            "and hold it with fixed=."
        )


def companions(design: Design, name: Label) -> list[Label]:
    """The other data columns that share a term with this one."""
    found: list[Label] = []
    for part in UTILITY_PARTS:
        encoder = design.parts[part]
        for index in encoder.using(name):
            for factor in encoder.factors_of(encoder.columns[index]):
                found += factor.columns
    return [other for other in dict.fromkeys(found) if other not in (name, design.roles.alt)]


def distinct_alternatives(design: Design) -> list[int]:
    """Those whose utilities can have different slopes."""
    if design.structure.n_features or design.roles.alt in design.variables():
        return [alt for alt in range(len(design.alternatives)) if alt != design.structure.outside]
    return [0]


def _table(design: Design, setting: Setting, alts: Sequence[int] | Array, profiles: Profiles | None = None) -> Table:
    """A row for each of these alternatives, with the columns that ``at`` sets; and that for each profile in turn."""
    count = 1 if profiles is None else profiles.count
    table = Table(pd.DataFrame(index=range(count * len(alts))))
    for name, column in profiles.traits.items() if profiles else ():
        table = table.replacing(name, column.take(np.repeat(np.arange(count), len(alts))))
    for name, value in setting.items():
        table = with_value(table, name, value)
    if design.roles.alt is None:
        return table
    labels = pd.Index(design.alternatives, tupleize_cols=False)
    return table.replacing(design.roles.alt, Column("text", np.tile(alts, count), labels))


def _changes(design: Design, move: Move, table: Table) -> Edits:
    """By part, what the move does to the design columns in each row."""
    name = move.variable
    changes = {}
    for part in UTILITY_PARTS:
        if name not in design.parts[part].variables:
            continue
        if move.is_derivative:
            changes[part] = part_slopes(design, part, table, name, None, move.spread)
            continue
        if move.levels is None:
            start, end = step_apart(design, table, name)
        else:
            start, end = (with_value(table, name, level) for level in move.levels)
        lower = encode_part(design, part, start, name)
        upper = encode_part(design, part, end, name)
        changes[part] = Edit(lower.which, upper.values - lower.values)
    return changes


def _depends_on(name: Label, others: list[Label], are_traits: bool = False) -> LogitChoiceError:
    example = ", ".join(f"{shown(other)}: ..." for other in others)
    return LogitChoiceError(
        f"The effect of {shown(name)} on utility depends on {listing(others)}, so willingness to pay has no "
        f"one value. Say where to evaluate it: at={{{example}}}{', or for which groups: by=' * are_traits}. Or leave "
        "it out with variables=."
    )


def _any_value(design: Design, move: Move, setting: Setting, sample: Sample | None, alts: list[int]) -> float:
    """A value of the column at which its effect is what it is at any other: by the syntax, or else in every row."""
    name = move.variable
    if move.is_derivative and utility_shape(design, name) in (Shape.LINEAR, Shape.LINEAR_WITH_STEPS):
        return _ANYWHERE
    if not set(companions(design, name)) <= set(setting):
        raise _depends_on(name, [name])
    if sample is None:
        if holds_labels(design, name):
            raise LogitChoiceError(f"The saved model does not hold the values of {shown(name)}. Pass them in data=.")
        raise _depends_on(name, [name])
    column = sample.inside[name]
    values = np.unique(column.take(column.present).numbers(name, "a variable"))
    # Data that hold a single value could not show that the effect varies.
    if len(values) < 2:
        raise _depends_on(name, [name])
    for alt in alts:
        table = _table(design, setting, np.full(len(values), alt)).replacing(name, Column("number", values))
        for _, changes in _changes(design, move, table).values():
            if not np.allclose(changes, changes[:, :1], rtol=1e-6, atol=0):
                raise _depends_on(name, [name])
    return float(values[len(values) // 2])


def _as_vectors(design: Design, edits: Edits, alts: Sequence[int], profiles: Profiles) -> Array:
    """(groups, alternatives, K): each group's mean of some design columns, placed at their coefficients."""
    vectors = np.zeros((profiles.n_groups, len(alts), design.structure.size))
    for part, edit in edits.items():
        values = dict(zip(edit.which, edit.values, strict=True))
        for position, coefficient in enumerate(design.coefficients):
            if coefficient.part == part and coefficient.index_in_part in values:
                applies = coefficient.alternative is None or np.equal(alts, coefficient.alternative)
                vectors[..., position] = profiles.means(values[coefficient.index_in_part]) * applies
    return vectors


def mean_slopes(
    design: Design, move: Move, setting: Setting, sample: Sample | None, alts: list[int], groups: Subgroups
) -> Array:
    """(groups, alternatives, K): `utility_slopes`, averaged over the traits that the setting leaves open."""
    name = move.variable
    require_estimated(design, name)
    if name in design.variables("means"):
        raise LogitChoiceError(
            f"{shown(name)} moves tastes, through means=, and is no attribute to put a value on. Set it with at=, or "
            "see its effect with get_margeff()."
        )
    traits = [other for other in companions(design, name) if other not in setting]
    if varying := [other for other in traits if other not in groups.traits]:
        raise _depends_on(name, varying, set(varying) <= set(design.case_level))
    if move.levels is None and name not in setting:
        setting = {**setting, name: _any_value(design, move, setting, sample, alts)}
    profiles = groups.profiles(traits)
    vectors = _as_vectors(design, _changes(design, move, _table(design, setting, alts, profiles)), alts, profiles)
    if not np.isfinite(vectors).all():
        raise DataError(f"Utility has no finite slope in {shown(name)} at the values that were asked for.")
    return vectors


def utility_slopes(design: Design, move: Move, setting: Setting, sample: Sample | None, alts: list[int]) -> Array:
    """(alternatives, K) vectors ``a`` such that ``a' b`` is the change in each alternative's utility."""
    return mean_slopes(design, move, setting, sample, alts, EVERYONE)[0]


def _columns_within(design: Design, part: str, names: Collection[Label]) -> list[int]:
    """The design columns of a part that read no other data columns than these."""
    encoder = design.parts[part]
    reading = {index for name in encoder.variables if name not in names for index in encoder.using(name)}
    return [index for index in range(len(encoder.columns)) if index not in reading]


def own_terms(design: Design, parts: Sequence[str], setting: Setting, profiles: Profiles) -> Array:
    """(groups, A, K): what each alternative's utility has from the terms in its label and these traits alone."""
    known = {design.roles.alt, *setting, *profiles.traits}
    everything, outside = range(len(design.alternatives)), design.structure.outside
    vectors = np.zeros((profiles.n_groups, len(everything), design.structure.size))
    for part in parts:
        if which := _columns_within(design, part, known):
            alts = [alt for alt in everything if alt != outside or part not in ROW_PARTS]
            values = design.parts[part].encode(_table(design, setting, alts, profiles), which)
            vectors[:, alts] += _as_vectors(design, {part: Edit(which, values)}, alts, profiles)
    if design.outside_constant:
        vectors[:, outside, design.structure.n_generic - 1] = 1
    return vectors


def mean_traits(design: Design, columns: list[int], setting: Setting, profiles: Profiles) -> Array:
    """(groups, columns): each group's mean of these columns of ``means``, with some traits set."""
    values = design.parts["means"].encode(_table(design, setting, [0], profiles), columns)
    if not np.isfinite(values).all():
        raise DataError("A term of means= is infinite or undefined at the values that were asked for.")
    return profiles.means(values.T)


def label_terms(design: Design, labels: Sequence[Label]) -> Array:
    """(A, K): `own_terms` of the generic part, with no traits. ``labels`` may go on beyond the model's alternatives."""
    return own_terms(replace(design, alternatives=tuple(labels)), ["generic"], {}, EVERYONE.profiles([]))[0]


def resolved_at(design: Design, move: Move, combinations: Sequence[Setting]) -> Move:
    """The move, `resolved` at the values of ``at``."""
    needed = {move.variable, *companions(design, move.variable)}
    tables = (
        _table(design, setting, distinct_alternatives(design)) for setting in combinations if needed <= set(setting)
    )
    return resolved(design, move, tables)
