"""What an alternative has over the base when their attributes are the same: its constant, with the terms in traits."""

from collections.abc import Collection
from typing import NamedTuple

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.postestimation.scenarios import Setting
from logitchoice.postestimation.subgroups import Subgroups
from logitchoice.postestimation.utility_slopes import label_terms, own_terms
from logitchoice.postestimation.variables import steps_of


class Constant(NamedTuple):
    """One alternative against another. ``names`` are those by which ``variables=`` may ask for it."""

    label: str
    change: str
    alt: int
    base: int
    names: tuple[Label, ...]


def _traits(design: Design, price: Label) -> list[Label]:
    """The columns that describe the chooser, and enter utility."""
    names = [name for name in design.variables(*UTILITY_PARTS) if name != price and name not in design.ones]
    return [name for name in names if name in design.case_level or not design.roles.long]


def _base(design: Design) -> int:
    """Where the constants are a factor, its own base; and with none but the opt-out's, any other alternative."""
    if design.structure.n_individual and design.constant_columns and not _has_label_terms(design):
        return design.base
    steps = steps_of(design, design.roles.alt, None) if _has_label_terms(design) else ()
    if steps and steps[0].value in design.alternatives:
        return design.alternatives.index(steps[0].value)
    return design.base if design.base != design.structure.outside else int(design.base == 0)


def _has_label_terms(design: Design) -> bool:
    """Whether some generic term reads nothing but the alternatives' labels."""
    if design.roles.alt not in design.variables("generic"):
        return False
    return bool(label_terms(design, design.alternatives)[:, : len(design.parts["generic"].columns)].any())


def valued_constants(design: Design, price: Label, given: Collection[Label], has_brands: bool) -> list[Constant]:
    """Those that have a value once the ``given`` traits are known. Brands are valued as an attribute, and not here."""
    alts, outside = design.alternatives, design.structure.outside
    of_traits = [each for each in design.parts["individual"].columns if each.name in design.constant_columns]
    # A factor's full set of dummies is no constant until it is known which of them is one.
    needed = {
        name for each in of_traits for factor in design.parts["individual"].factors_of(each) for name in factor.columns
    }
    has_own = bool(of_traits) and needed <= {*given, *design.ones} - {price}
    if not (has_own or design.outside_constant or _has_label_terms(design)):
        return []
    base = _base(design)
    terms = label_terms(design, alts)
    column = design.ones[0] if has_own and design.ones else "Intercept"
    found = []
    for alt, label in enumerate(alts):
        if alt == base or (has_brands and alt != outside) or not (has_own or (terms[alt] != terms[base]).any()):
            continue
        is_against_any = alt == outside and not (design.structure.n_features or design.roles.alt in design.variables())
        change = f"{label} vs {'any other' if is_against_any else alts[base]}"
        name = design.roles.outcome.coefficient_name(column, label)
        found.append(Constant(name, change, alt, base, (name, column, "Intercept")))
    return found


def constant_vectors(design: Design, price: Label, setting: Setting, sample: Sample | None, groups: Subgroups) -> Array:
    """(groups, A, K): `own_terms`, with the traits as they are set, or else as each group has them."""
    traits = _traits(design, price)
    known = {name: value for name, value in setting.items() if name in traits}
    for name in set(design.ones) & set(design.variables()):  # The user's own may hold a number other than one.
        known[name] = 1.0 if sample is None else sample.table.whole(name).values[sample.first[0]]
    profiles = groups.profiles([name for name in traits if name in groups.traits and name not in known])
    return own_terms(design, UTILITY_PARTS, known, profiles)


def note_on_constants(design: Design, price: Label, held: Collection[Label], of_groups: Collection[Label]) -> str:
    note = "A constant is what people would pay to have the first alternative instead of the second"
    if design.roles.long:
        note += ", with the attributes' terms at zero"
    free = [name for name in _traits(design, price) if name not in held]
    if averaged := [str(name) for name in free if name in of_groups]:
        note += f". It includes each group's mean of the terms in {', '.join(averaged)}"
    if unset := [str(name) for name in free if name not in of_groups]:
        note += f". The terms in {', '.join(unset)} are left out of it; at= or by= puts them in"
    return note + "."
