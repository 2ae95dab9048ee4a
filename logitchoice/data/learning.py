"""Learning a design from the estimation data, which may come in several partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice.data import responses
from logitchoice.data.cases import MISSING, Cases, Needs
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample, build_sample
from logitchoice.data.selection import refuse_varying_in_unit, select_cases
from logitchoice.data.specification import CASE_PARTS, PARTS, ROW_PARTS, Specification, outside_advice
from logitchoice.data.states import learn_states
from logitchoice.exceptions import DataError, FormulaError, IdentificationError, counted, shown, unknown, warn
from logitchoice.formula.columns import Table, plain_label
from logitchoice.formula.encoder import Encoder, learn_encoder
from logitchoice.formula.labels import local_levels, merge_levels, refuse_near_twins
from logitchoice.formula.learning import fitted_to
from logitchoice.parallel import total
from logitchoice.partitions import Partitions, Viewed

_CASES_THAT_USUALLY_TELL = 200


@dataclass(frozen=True)
class Census:
    """Counts that describe the estimation data. Frequency weights count as repeats."""

    n_cases: float
    n_units: float
    n_rows: float
    mean_weight: float
    dropped: dict[str, int]

    @property
    def rows_per_case(self) -> float:
        return self.n_rows / self.n_cases


def _count(cases: Cases) -> dict[str, Any]:
    repeats = cases.amounts(cases.roles.freq_weights, "freq_weights")
    sampling, units = cases.amounts(cases.roles.weights, "weights"), cases.units()
    n_cases = len(cases) if repeats is None else repeats.sum()
    return {
        "cases": n_cases,
        "units": n_cases if units is None else (np.bincount(units, repeats) / np.bincount(units)).sum(),
        "rows": len(cases.rows) if repeats is None else repeats @ cases.sizes,
        "sampling": n_cases if sampling is None else sampling.sum() if repeats is None else sampling @ repeats,
        "dropped": cases.dropped,
        "missing": cases.missing_by_column,
    }


def _report_dropped(counts: dict[str, Any], specification: Specification) -> None:
    by_column = ", ".join(f"{name}: {count:,}" for name, count in counts["missing"].items())
    if not counts["cases"]:
        reasons = [f"{count:,} with {reason}" for reason, count in counts["dropped"].items()] or [
            "the data have no rows"
        ]
        detail = f" Missing values by column: {by_column}." if by_column else ""
        raise DataError(f"No case is left to fit: {', '.join(reasons)}.{detail}")
    if by_column:
        advice = " If those alternatives were not on offer, mark them with available= to keep their cases."
        warn(
            f"Dropped {counted(counts['dropped'][MISSING], 'case')} with missing values ({by_column})."
            + (advice if specification.roles.long else "")
        )


def _local_alternatives(specification: Specification, cases: Cases) -> tuple[list[Any], Any]:
    if not len(cases):
        return [], None
    if not cases.roles.long:
        return local_levels(responses.outcome_column(specification.outcome[0], cases.view(cases.rows)))
    return local_levels(cases.table.take(cases.rows)[cases.roles.alt])


def _alternatives(specification: Specification, cases: Partitions, n_cases: float) -> tuple[Any, ...]:
    roles, name = specification.roles, specification.outcome[0].code
    if roles.long and roles.alt is None:
        return ()
    if not roles.long and (len(specification.outcome) == 2 or roles.trials is not None):
        return (0, 1)
    levels = merge_levels(cases.gather(partial(_local_alternatives, specification)))
    if roles.long:
        refuse_near_twins([level for level in levels if isinstance(level, str)], f"The column {shown(roles.alt)}")
        return tuple(map(plain_label, levels))
    if roles.outcome.is_binary:
        advice = (
            "For several outcomes use MNL; for shares, add trials=; for counts, write 'successes + failures ~ ...'."
        )
        return responses.binary_pair(name, levels, specification.event, advice)
    return responses.multinomial_levels(name, levels, n_cases)


def _position(option: str, label: Any, alternatives: tuple[Any, ...]) -> int:
    if np.ndim(label) or label not in alternatives:
        raise FormulaError(unknown(option, label, alternatives))
    return alternatives.index(label)


def _part_table(part: str, cases: Cases) -> Table:
    return cases.view(cases.first) if part in CASE_PARTS else cases.inside


def _learn_part(specification: Specification, part: str, cases: Partitions) -> Encoder:
    tables, outside = Viewed(cases, partial(_part_table, part)), specification.roles.outside
    has_constant = part in ("individual", "membership")
    try:
        return learn_encoder(specification.terms[part], specification.factors, tables, constant=has_constant)
    except IdentificationError as error:
        if outside is None or part in CASE_PARTS:
            raise
        raise IdentificationError(f"{error} {outside_advice(outside)}") from None


def _outcome_table(cases: Cases) -> Table:
    return cases.view(cases.rows)


def _varying(names: list[Any], cases: Cases) -> set[Any]:
    """Those of the columns that differ between the alternatives of some case."""
    sizes = cases.sizes[:_CASES_THAT_USUALLY_TELL]
    rows = slice(sizes.sum())
    head = replace(cases, sizes=sizes, rows=cases.rows[rows], alts=None if cases.alts is None else cases.alts[rows])
    # Where one product faces the outside option, that is all that an attribute can differ from.
    outside = cases.outside
    skip_outside = outside is not None and bool((cases.per_case((~outside).astype(int)) > 1).any())
    return {name for name in names if any(some.varies(name, skip_outside).any() for some in (head, cases))}


def _extremes(name: Any, cases: Cases) -> set[Any]:
    """One value if a column is constant, and otherwise two."""
    values = cases.table.whole(name).values
    if not len(cases):
        return set()
    head = values[cases.rows[:_CASES_THAT_USUALLY_TELL]]
    values = head if head.min() != head.max() else values[cases.rows]
    return {values.min(), values.max()}


def _constant_columns(parts: dict[str, Encoder], specification: Specification, cases: Partitions) -> tuple[str, ...]:
    """The design columns that serve as the alternatives' constants, if they make a full set."""
    individual, generic = parts["individual"], parts["generic"]
    if terms := individual.constant_terms():
        return tuple(column.name for column in individual.columns if column.term == terms[0])
    for column in individual.columns:
        (factor, *others) = individual.factors_of(column)
        if factor.bare and factor.width and not others:
            values = set().union(*cases.gather(partial(_extremes, factor.columns[0])))
            if len(values) == 1 and values != {0}:
                return (column.name,)
    of_alt = [
        f.code for f in generic.factors.values() if f.levels and f.columns == (specification.roles.alt,) and f.bare
    ]
    return tuple(column.name for column in generic.columns if column.term in of_alt)


def _check_parameters(design: Design) -> None:
    size = design.structure.size
    remedy = "Use fewer terms or levels. If the alternatives' labels are ids, use a one-part formula."
    limits.within(size, limits.PARAMETERS, "Parameters", remedy)
    if not size:
        raise FormulaError("The formula leaves nothing to estimate. For constants alone in long data, write '0 | 1'.")


class Learned(NamedTuple):
    """A design, and the estimation data that it was learned from: their counts, and their `Cases` in pieces."""

    design: Design
    census: Census
    cases: Partitions


def learn(specification: Specification, frames: Partitions) -> Learned:
    roles, variables = specification.roles, specification.variables
    needs = Needs(
        roles,
        variables(*ROW_PARTS),
        variables(*CASE_PARTS),
        specification.outcome,
        specification.event,
        specification.missing,
        list(specification.factors.values()),
        variables("scale"),
    )
    cases = frames.transform(partial(select_cases, needs=needs))
    counts = total(cases.gather(_count))
    _report_dropped(counts, specification)
    n_cases, n_units, n_rows, sampling = (float(counts[name]) for name in ("cases", "units", "rows", "sampling"))
    census = Census(n_cases, n_units, n_rows, sampling / n_cases, counts["dropped"])
    for name in variables("membership"):
        cases.gather(partial(refuse_varying_in_unit, name=name, role="membership"))
    alternatives = _alternatives(specification, cases, n_cases)
    if roles.outside is not None:
        roles = replace(roles, outside=alternatives[_position("outside", roles.outside, alternatives)])
    parts = {part: _learn_part(specification, part, cases) for part in PARTS}
    constants = _constant_columns(parts, specification, cases)
    varying = set().union(*cases.gather(partial(_varying, variables(*ROW_PARTS)))) - set(variables(*CASE_PARTS))
    design = Design(
        specification.formula,
        roles,
        tuple(fitted_to(factor, Viewed(cases, _outcome_table)) for factor in specification.outcome),
        max(cases.gather(lambda piece: piece.outcome_levels), key=len),
        alternatives,
        0 if specification.base is None else _position("base", specification.base, alternatives),
        parts,
        roles.outside is not None and not set(constants) & {column.name for column in parts["individual"].columns},
        tuple(name for name in variables(*PARTS) if name not in varying),
        constants,
        census.rows_per_case,
    )
    _check_parameters(design)
    design = replace(design, states=learn_states(design, Viewed(cases, attrgetter("inside"))))
    return Learned(design, census, cases)


def encoded(learned: Learned) -> Partitions:
    """The estimation data as `Sample` pieces."""
    build = partial(build_sample, learned.design, outcome=True, mean_weight=learned.census.mean_weight)
    return learned.cases.transform(build)


def estimation_sample(design: Design, census: Census, frame: pd.DataFrame, kept: Sequence[Any] = ()) -> Sample:
    """The estimation data again, under a design that is already learned, with further columns ``kept``."""
    cases = select_cases(frame, design.needs(frame.columns, outcome=True, weights=True), kept)
    return build_sample(design, cases, outcome=True, mean_weight=census.mean_weight)
