"""A latent class that follows a rule without fail, in the user's terms: what it does, and what is left unestimated."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.estimation.limit import LimitSearch, StrictRule
from logitchoice.estimation.pooled import Pooled
from logitchoice.estimation.solution import Undetermined
from logitchoice.exceptions import listing, shown
from logitchoice.likelihoods.block import Block
from logitchoice.partitions import Blocks

_ROUNDING = 1e-6
_VISIBLE = 0.005  # in log-likelihood


def _ranges(n_alts: int, block: Block) -> tuple[Array, Array]:
    """The least and the greatest value of each generic column, (A, K), in each alternative."""
    n_columns = len(block.generic)
    values = block.generic.reshape(n_columns, -1).T
    alts = block.slot_alts.reshape(-1)
    least = np.full((n_alts, n_columns), np.inf)
    greatest = np.full((n_alts, n_columns), -np.inf)
    np.minimum.at(least, alts, values)
    np.maximum.at(greatest, alts, values)
    return least, greatest


def _constants(design: Design, blocks: Blocks) -> Array:
    """Flags of the constants, and of the dummies that only mark some alternatives, as an opt-out's does."""
    flags = np.array([coefficient.constant for coefficient in design.coefficients])
    if design.alternatives and design.structure.n_generic:
        ranges = np.array(blocks.map(partial(_ranges, len(design.alternatives))))
        least = ranges[:, 0].min(axis=0)
        greatest = ranges[:, 1].max(axis=0)
        for position, (low, high) in enumerate(zip(least.T, greatest.T, strict=True)):
            # A list price also belongs to its alternative, but it is a quantity.
            is_dummy = len(np.unique(np.abs(low[np.isfinite(low)]))) <= 2
            flags[position] |= is_dummy and (low >= high).all()
    return flags


def column_numbers(design: Design, blocks: Blocks) -> Array:
    """For each coefficient, the number of its design column; -1 for one that acts as a constant."""
    return np.where(_constants(design, blocks), -1, design.column_numbers)


def _open_directions(rule: StrictRule, pooled: Pooled) -> Array:
    """(K, F) changes in the user's coefficients that fit just as well. The last doubles the rule's own."""
    to_user = pooled.space.user_matrix
    directions = to_user @ np.column_stack([rule.undetermined, rule.direction])
    units = np.abs(to_user) @ np.diag(pooled.metric) ** -0.5
    estimated = np.linalg.norm(directions[:, :-1], axis=1) < _ROUNDING * units
    directions[estimated] = 0
    return directions


def _in_all_params(rule: StrictRule, own: Array, n_params: int) -> Array:
    """Changes in one class's coefficients, with rows of zeros for every other parameter."""
    before = rule.group * len(own)
    return np.pad(own, ((before, n_params - before - len(own)), (0, 0)))


def left_open(rules: Sequence[StrictRule], classes: LimitSearch, pooled: Pooled, n_params: int) -> Undetermined:
    """What results need to know of the rules, as columns of changes in all the model's parameters."""
    directions = [_in_all_params(rule, _open_directions(rule, pooled), n_params) for rule in rules]
    rivals = [_in_all_params(rule, pooled.space.user_matrix @ classes.rivals(rule), n_params) for rule in rules]
    return Undetermined(np.hstack(directions), np.hstack(rivals))


def _by_terms(design: Design, moved: Array, direction: Array) -> str:
    """A rule in words, by the coefficients that it moves."""
    if len(moved) == 1:
        extreme = "highest" if direction[moved[0]] > 0 else "lowest"
        return f"always chooses an alternative with the {extreme} {shown(design.coefficients[moved[0]].name)}"
    return f"follows a strict rule in {listing(design.coefficients[position].name for position in moved)}"


def _behaviour(design: Design, rule: StrictRule, pooled: Pooled) -> str:
    """What the class does, as the predicate of a sentence."""
    if rule.by_constants and design.alternatives:
        chosen = np.flatnonzero(rule.chosen)
        if len(chosen) == 1:
            return f"always chooses {shown(design.alternatives[chosen[0]])}"
        always = np.flatnonzero((rule.chosen == rule.offered) & (rule.offered > 0))
        if len(always):
            return f"always chooses {listing(design.alternatives[alt] for alt in always)} where it is offered"
        never = np.flatnonzero((rule.chosen == 0) & (rule.offered > 0))
        if len(never):
            return f"never chooses {listing(design.alternatives[alt] for alt in never)}"
    ways = (_by_terms(design, cone.moved, pooled.space.user_matrix @ cone.direction) for cone in rule.cones)
    return ", or just as well ".join(ways)


def rule_note(design: Design, name: str, rule: StrictRule, pooled: Pooled) -> str:
    """What the summary says about the class."""
    directions = _open_directions(rule, pooled)
    unknown = [design.coefficients[position].name for position in np.flatnonzero(directions.any(axis=1))]
    verb = "has" if len(unknown) == 1 else "have"
    note = (
        f"{name} {_behaviour(design, rule, pooled)}, so its {listing(unknown, 12)} "
        f"{verb} no finite estimate. The other estimates are those of that limit."
    )
    if rule.forgone < _VISIBLE:
        return note
    return (
        f"{note} A looser class would take in a few other people, and add {rule.forgone:.2f} to the log-likelihood. "
        "By Schwarz's criterion that is chance, so this is the maximum under the simple rule."
    )
