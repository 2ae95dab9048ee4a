"""Putting into words what the estimation layer found: names, causes and remedies."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from logitchoice._typing import Array, Label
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

    def terms_of(part: str) -> list[str]:
        return list(dict.fromkeys(column.term for column in design.parts[part].columns))

    generic = [name for name in terms_of("generic") if name != term]
    individual = [name for name in terms_of("individual") if name != "Intercept"]
    parts = [" + ".join(generic) or "0", " + ".join([*individual, term]), " + ".join(terms_of("specific"))]
    return f"{design.outcome_name} ~ {' | '.join(filter(None, parts))}"


def _describe_lone(design: Design, coefficient: Coefficient) -> str:
    """Why a coefficient has no effect on any probability, and what to do."""
    name = shown(coefficient.name)
    if coefficient.part == "generic":
        if design.roles.outside is not None:
            return f"{name} is zero in every case. Drop it. {outside_advice(design.roles.outside)}"
        advice = "drop it"
        if design.formula:
            advice = f"move it to the second part: {_formula_moving(design, coefficient.term)!r}"
        return (
            f"{name} does not vary between the alternatives of any case, so it cancels. If it describes "
            f"the chooser, {advice}."
        )
    is_whole_column = len(design.alternatives) == 2 or (coefficient.part == "individual" and not design.roles.long)
    subject = shown(coefficient.column) if is_whole_column else name
    return (
        f"{subject} is zero in every case that it could affect. Drop it, "
        f"merge the empty level with another, or hold it with fixed={{{name}: 0}}."
    )


def _describe_set(design: Design, members: Sequence[Coefficient]) -> str:
    """Why these coefficients cannot be told apart, and what to do."""
    if len(members) == 1:
        return _describe_lone(design, members[0])
    names = [member.name for member in members]
    within = ""
    if design.roles.long:
        within = " within cases"
        has_constant = any(member.constant and member.part == "individual" for member in members)
        has_generic = any(member.part == "generic" for member in members)
        attributes = [member.name for member in members if not member.constant]
        if has_constant and has_generic and attributes:
            constants = [member.name for member in members if member.constant]
            return (
                f"{listing(attributes, 10)} is collinear with the constants {listing(constants, 10)}: it varies only "
                "by alternative. Drop it, or the constants."
            )
    else:
        columns = list(dict.fromkeys(member.column for member in members))
        if len(columns) > 1:
            names = columns
    return f"{listing(names, 12)} are collinear{within}: each is a combination of the others. Drop one of them."


def dependence_error(
    design: Design, sets: Sequence[Sequence[int]], n_free: int, n_comparisons: float
) -> IdentificationError:
    """The error for some sets of dependent coefficients, which are given by position."""
    descriptions = [_describe_set(design, [design.coefficients[i] for i in members]) for members in sets]
    found = list(dict.fromkeys(descriptions))
    more = ""
    if len(found) > _SETS_SHOWN:
        more = f" There are {len(found) - _SETS_SHOWN} or more other such sets."
    too_few = ""
    if n_free > n_comparisons:
        too_few = f"There are more parameters ({n_free}) than the data have comparisons ({n_comparisons:,.0f}). "
    return IdentificationError(f"The model is not identified. {too_few}{' '.join(found[:_SETS_SHOWN])}{more}")


def _separated_ids(direction: Array, sample: Sample) -> list[object]:
    """The ids of the cases in which a direction rules out an alternative."""
    cases = [block.cases[ruled_out(block, direction).any(axis=0)] for block in sample.blocks]
    if not cases:
        return []
    return sample.ids(np.sort(np.concatenate(cases)))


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
        commonest, _ = counts.most_common(1)[0]
        separated.append(commonest)
        pairs = [pair for pair in pairs if commonest not in pair]
    return separated


def _what_is_separated(design: Design, blocks: Blocks, direction: Array, members: Sequence[Coefficient]) -> str:
    """What the separating terms do, as the predicate of a sentence."""
    if design.roles.outcome.is_binary or all(m.alternative is None and not m.constant for m in members):
        return "rules out an alternative"
    separated = _separated_alternatives(blocks, direction)
    noun = "alternative" if design.roles.long else "outcome"
    if len(separated) > 1:
        noun += "s"
    what = f"separates the {noun} {listing((design.alternatives[alt] for alt in separated), 10)} from the others"
    # The base has no coefficients. Those of the others diverge in its place, and naming them would mislead.
    own = [member.name for member in members if member.alternative in separated and not member.constant]
    if own:
        what += f" (through {listing(own)})"
    return what


def _never_chosen(design: Design, blocks: Blocks) -> list[Label]:
    return [design.alternatives[alt] for alt in np.flatnonzero(chosen_totals(blocks) == 0)]


def separation_error(
    design: Design, blocks: Blocks, direction: Array, moved: Array, offer_firth: bool
) -> SeparationError:
    """The error for a separating direction, which moves the user's coefficients at the positions ``moved``."""
    cases = [case for ids in blocks.pieces.gather(partial(_separated_ids, direction)) for case in ids]
    members = [design.coefficients[position] for position in moved]
    terms = list(dict.fromkeys(member.column for member in members if not member.constant))
    constants = [member.name for member in members if member.constant]
    firth = ""
    if offer_firth:
        firth = ", or use fit(penalty='firth'), which gives finite estimates"

    never = []
    if design.has_constants:
        never = _never_chosen(design, blocks)
    if never and constants:
        noun = "outcome" if design.roles.outcome.is_binary else "alternative"
        message = (
            f"The {noun} {listing(never)} is never chosen, so the constants have no finite estimate. "
            f"Drop it from the data{firth}."
        )
        if terms:
            message += f" {listing(terms)} also separates."
        return SeparationError(message, [*constants, *terms], cases)

    names = terms or constants
    what = _what_is_separated(design, blocks, direction, members)
    message = (
        f"Separation: {listing(names, 10)} perfectly {what} in {counted(len(cases), 'case')} ({listing(cases)}), so "
        f"the maximum likelihood estimate is infinite. Drop or coarsen those terms, or drop those cases{firth}."
    )
    if design.roles.long and not terms:
        message += " An alternative that is chosen whenever it is offered does this: is a label mistyped?"
    return SeparationError(message, names, cases)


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
    """Why a search did not converge, and what to do."""
    names = space.names
    if not np.isfinite(optimum.decrement):
        return "The likelihood cannot be evaluated at the starting values. Try others."
    if search.horizon and search.is_diverging(optimum.params):
        origin, _ = search.horizon
        moves = np.abs(optimum.params - origin) * np.sqrt(np.diag(search.metric))
        diverging = np.flatnonzero(space.free)[moves > moves.max() / 4]
        return (
            f"{listing(names[position] for position in diverging)} is diverging: given "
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
