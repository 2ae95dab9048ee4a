"""Putting into words what the estimation layer found: names, causes and remedies."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Coefficient, Design
from logitchoice.data.sample import Sample
from logitchoice.data.specification import outside_advice
from logitchoice.estimation.newton import Optimum, Search, curvatures, inverse_root
from logitchoice.estimation.separation import ruled_out
from logitchoice.estimation.solution import Convergence, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import IdentificationError, SeparationError, counted, listing, shown
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.null import chosen_totals
from logitchoice.partitions import Blocks

_SETS_SHOWN = 3
ENOUGH_STEPS = 30  # for a flat direction to mean more than an unfinished search


def _formula_moving(design: Design, term: str) -> str:
    """The formula, with a term moved from the generic part to the individual one."""
    generic, individual, specific = (
        list(dict.fromkeys(column.term for column in design.parts[part].columns))
        for part in ("generic", "individual", "specific")
    )
    second = [name for name in individual if name != "Intercept"] + [term]
    parts = [" + ".join(name for name in generic if name != term) or "0", " + ".join(second), " + ".join(specific)]
    return f"{design.outcome_name} ~ {' | '.join(filter(None, parts))}"


def _describe_set(design: Design, members: Sequence[Coefficient]) -> str:
    columns = list(dict.fromkeys(member.column for member in members))
    first = members[0]
    if len(members) == 1 and first.part == "generic" and design.roles.outside is not None:
        return f"{shown(first.name)} is zero in every case. Drop it. {outside_advice(design.roles.outside)}"
    if len(members) == 1 and first.part == "generic":
        advice = f"move it to the second part: {_formula_moving(design, first.term)!r}" if design.formula else "drop it"
        return (
            f"{shown(first.name)} does not vary between the alternatives of any case, so it cancels. If it describes "
            f"the chooser, {advice}."
        )
    if len(members) == 1:
        whole = len(design.alternatives) == 2 or first.part == "individual" and not design.roles.long
        return (
            f"{shown(first.column if whole else first.name)} is zero in every case that it could affect. Drop it, "
            f"merge the empty level with another, or hold it with fixed={{{shown(first.name)}: 0}}."
        )
    if (
        design.roles.long
        and any(m.constant and m.part == "individual" for m in members)
        and any(m.part == "generic" for m in members)
    ):
        attributes = [member.name for member in members if not member.constant]
        if attributes:
            return (
                f"{listing(attributes, 10)} is collinear with the constants "
                f"{listing((m.name for m in members if m.constant), 10)}: it varies only by alternative. Drop it, or "
                "the constants."
            )
    within = " within cases" if design.roles.long else ""
    names = columns if len(columns) > 1 and not design.roles.long else [member.name for member in members]
    return f"{listing(names, 12)} are collinear{within}: each is a combination of the others. Drop one of them."


def dependence_error(
    design: Design, sets: Sequence[Sequence[int]], n_free: int, n_comparisons: float
) -> IdentificationError:
    found = list(dict.fromkeys(_describe_set(design, [design.coefficients[i] for i in members]) for members in sets))
    more = f" There are {len(found) - _SETS_SHOWN} or more other such sets." if len(found) > _SETS_SHOWN else ""
    too_few = ""
    if n_free > n_comparisons:
        too_few = f"There are more parameters ({n_free}) than the data have comparisons ({n_comparisons:,.0f}). "
    return IdentificationError(f"The model is not identified. {too_few}{' '.join(found[:_SETS_SHOWN])}{more}")


def _separated_ids(direction: Array, sample: Sample) -> list[object]:
    cases = [block.cases[ruled_out(block, direction).any(axis=0)] for block in sample.blocks]
    return sample.ids(np.sort(np.concatenate(cases))) if cases else []


def _separated_pairs(direction: Array, block: Block) -> set[tuple[int, int]]:
    """Each (chosen, ruled out) pair of alternatives that occurs."""
    slots, cases = np.nonzero(ruled_out(block, direction))
    chosen = block.slot_alts[block.outcome.argmax(axis=0)[cases], cases]
    return set(zip(chosen.tolist(), block.slot_alts[slots, cases].tolist(), strict=True))


def _separated_alternatives(blocks: Blocks, direction: Array) -> list[int]:
    """A few alternatives, one of which is in every separated pair. Unlike coefficients, pairs have no base."""
    pairs = sorted(set().union(*blocks.map(partial(_separated_pairs, direction))))
    separated = []
    while pairs:
        # The ruled out are counted first, so that they win ties.
        counts = Counter([loser for _, loser in pairs] + [winner for winner, _ in pairs])
        separated.append(counts.most_common(1)[0][0])
        pairs = [pair for pair in pairs if separated[-1] not in pair]
    return separated


def _what_is_separated(design: Design, blocks: Blocks, direction: Array, members: Sequence[Coefficient]) -> str:
    if design.roles.outcome.is_binary or all(m.alternative is None and not m.constant for m in members):
        return "rules out an alternative"
    separated = _separated_alternatives(blocks, direction)
    noun = ("alternative" if design.roles.long else "outcome") + "s" * (len(separated) > 1)
    what = f"separates the {noun} {listing((design.alternatives[alt] for alt in separated), 10)} from the others"
    # The base has no coefficients. Those of the others diverge in its place, and naming them would mislead.
    own = [member.name for member in members if member.alternative in separated and not member.constant]
    return f"{what} (through {listing(own)})" if own else what


def separation_error(
    design: Design, blocks: Blocks, direction: Array, moved: Array, offer_firth: bool
) -> SeparationError:
    cases = [case for ids in blocks.pieces.gather(partial(_separated_ids, direction)) for case in ids]
    members = [design.coefficients[position] for position in moved]
    terms = list(dict.fromkeys(member.column for member in members if not member.constant))
    firth = ", or use fit(penalty='firth'), which gives finite estimates" if offer_firth else ""
    never = (
        [design.alternatives[alt] for alt in np.flatnonzero(chosen_totals(blocks) == 0)] if design.has_constants else []
    )
    constants = [member.name for member in members if member.constant]
    found = f"{counted(len(cases), 'case')} ({listing(cases)})"
    if never and constants:
        what = "outcome" if design.roles.outcome.is_binary else "alternative"
        message = (
            f"The {what} {listing(never)} is never chosen, so the constants have no finite estimate. "
            f"Drop it from the data{firth}."
        )
        return SeparationError(
            message + (f" {listing(terms)} also separates." if terms else ""), [*constants, *terms], cases
        )
    names = terms or constants
    typo = ""
    if design.roles.long and not terms:
        typo = " An alternative that is chosen whenever it is offered does this: is a label mistyped?"
    what = _what_is_separated(design, blocks, direction, members)
    return SeparationError(
        f"Separation: {listing(names, 10)} perfectly {what} in {found}, so the maximum likelihood estimate is "
        f"infinite. Drop or coarsen those terms, or drop those cases{firth}.{typo}",
        names,
        cases,
    )


def flat_parameters(optimum: Optimum, search: Search, space: ParameterSpace) -> Array:
    """The parameters in any direction where the likelihood is flat or not concave, the largest first."""
    if not np.isfinite(optimum.evaluation.information).all() or not len(optimum.params):
        return np.zeros(0, int)
    values, vectors = curvatures(optimum.evaluation.information, search)
    if values[0] > 1e-4:
        return np.zeros(0, int)
    sizes = np.abs(vectors[:, 0]) * np.sqrt(np.diag(search.metric))
    order = np.argsort(-sizes)[: np.count_nonzero(sizes > 0.25 * sizes.max())]
    return np.flatnonzero(space.free)[order]


def _failure_message(optimum: Optimum, search: Search, space: ParameterSpace) -> str:
    names = space.names
    if not np.isfinite(optimum.decrement):
        return "The likelihood cannot be evaluated at the starting values. Try others."
    if search.horizon and search.is_diverging(optimum.params):
        moves = np.abs(optimum.params - search.horizon[0]) * np.sqrt(np.diag(search.metric))
        return (
            f"{listing(names[i] for i in np.flatnonzero(space.free)[moves > moves.max() / 4])} is diverging: given "
            "their own tastes, people's choices are predicted all but perfectly. Use fewer random coefficients."
        )
    flat = flat_parameters(optimum, search, space)
    is_cut_short = search.maxiter <= optimum.iterations <= ENOUGH_STEPS
    if len(flat) and not is_cut_short:
        return (
            f"The likelihood has no clear maximum in {listing(names[position] for position in flat)}: the estimates "
            "are diverging, or the data cannot tell them apart. Simplify the model, or hold one with fixed=."
        )
    if optimum.iterations >= search.maxiter:
        return f"The search stopped at maxiter={search.maxiter}. Raise it."
    return "No step raised the likelihood any further, short of a maximum. Try other start_params, or n_starts."


def solution_at(optimum: Optimum, search: Search, space: ParameterSpace) -> Solution:
    """Where a search ended, in the user's units, with the reason if it failed."""
    message = "" if optimum.converged else _failure_message(optimum, search, space)
    return Solution(
        params=space.user(optimum.params),
        root=space.directions(inverse_root(optimum.evaluation.information)),
        llf=optimum.evaluation.value,
        convergence=Convergence(optimum.converged, optimum.iterations, optimum.decrement, message),
    )
