"""A latent class that follows a rule without fail, in the user's terms: what it does, and what is left unestimated."""

from collections.abc import Sequence

import numpy as np

from logitchoice._typing import Array
from logitchoice.design.design import Design
from logitchoice.estimation.limit import Rule
from logitchoice.exceptions import listing, shown
from logitchoice.models.pooled import Pooled

_ROUNDING = 1e-6


def column_numbers(design: Design) -> Array:
    """For each coefficient, the number of its design column; -1 for a constant."""
    columns = list(dict.fromkeys(coefficient.column for coefficient in design.coefficients))
    return np.array([-1 if each.constant else columns.index(each.column) for each in design.coefficients])


def _open_directions(rule: Rule, pooled: Pooled) -> Array:
    """(K, F) changes in the user's coefficients that fit just as well. The last doubles the rule's own."""
    to_user = np.eye(len(rule.direction)) if pooled.layout.to_user is None else pooled.layout.to_user
    directions = to_user @ np.column_stack([rule.undetermined, rule.direction])
    units = np.abs(to_user) @ np.diag(pooled.metric) ** -0.5
    estimated = np.linalg.norm(directions[:, :-1], axis=1) < _ROUNDING * units
    directions[estimated] = 0
    return directions


def undetermined_directions(rules: Sequence[Rule], pooled: Pooled, n_params: int) -> Array:
    """The same for every class that has a rule, in all the model's parameters."""
    found = []
    for rule in rules:
        own = _open_directions(rule, pooled)
        before = rule.group * len(own)
        found.append(np.pad(own, ((before, n_params - before - len(own)), (0, 0))))
    return np.hstack(found)


def _behaviour(design: Design, rule: Rule, direction: Array) -> str:
    terms = [design.coefficients[position] for position in rule.moved if not design.coefficients[position].constant]
    if not terms and design.alternatives:
        if len(chosen := np.flatnonzero(rule.chosen)) == 1:
            return f"always chooses {shown(design.alternatives[chosen[0]])}"
        if len(always := np.flatnonzero((rule.chosen == rule.offered) & (rule.offered > 0))):
            return f"always chooses {listing(design.alternatives[alt] for alt in always)} where it is offered"
        if len(never := np.flatnonzero((rule.chosen == 0) & (rule.offered > 0))):
            return f"never chooses {listing(design.alternatives[alt] for alt in never)}"
    if len(rule.moved) == 1:
        extreme = "highest" if direction[rule.moved[0]] > 0 else "lowest"
        return f"always chooses an alternative with the {extreme} {shown(design.coefficients[rule.moved[0]].name)}"
    return f"follows a strict rule in {listing(design.coefficients[position].name for position in rule.moved)}"


def rule_note(design: Design, name: str, rule: Rule, pooled: Pooled) -> str:
    """What the summary says about the class."""
    directions = _open_directions(rule, pooled)
    unknown = [design.coefficients[position].name for position in np.flatnonzero(directions.any(axis=1))]
    return (
        f"{name} {_behaviour(design, rule, directions[:, -1])}, so its {listing(unknown, 12)} "
        f"{'has' if len(unknown) == 1 else 'have'} no finite estimate. The other estimates are those of that limit."
    )
