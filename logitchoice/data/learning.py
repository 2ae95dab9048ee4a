"""Learning a design from the estimation data, which may come in several partitions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.data.cases import MISSING, Cases, Needs
from logitchoice.data.checks import refuse_varying_in_unit
from logitchoice.data.constants import constant_columns
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample, build_sample
from logitchoice.data.selection import select_cases
from logitchoice.data.specification import CASE_PARTS, PARTS, ROW_PARTS, Specification, outside_advice
from logitchoice.data.states import learn_states
from logitchoice.exceptions import DataError, FormulaError, IdentificationError, counted, listing, unknown, warn
from logitchoice.formula.coding import learn_encoder
from logitchoice.formula.columns import Table, plain_label
from logitchoice.formula.encoder import Encoder
from logitchoice.formula.labels import Levels, local_levels, merge_levels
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
    incomplete_rows: int = 0  # those that missing="alternative" dropped

    @property
    def rows_per_case(self) -> float:
        return self.n_rows / self.n_cases


def _count(cases: Cases) -> dict[str, Any]:
    """One partition's share of the census, in a form that adds up."""
    repeats = cases.amounts(cases.roles.freq_weights, "freq_weights")
    sampling = cases.amounts(cases.roles.weights, "weights")
    units = cases.units()
    if repeats is None:
        n_cases = len(cases)
        n_rows: float | Array = len(cases.rows)
    else:
        n_cases = repeats.sum()
        n_rows = repeats @ cases.sizes

    n_units = n_cases
    if units is not None:
        n_units = (np.bincount(units, repeats) / np.bincount(units)).sum()

    if sampling is None:
        total_weight: float | Array = n_cases
    elif repeats is None:
        total_weight = sampling.sum()
    else:
        total_weight = sampling @ repeats
    return {
        "cases": n_cases,
        "units": n_units,
        "rows": n_rows,
        "sampling": total_weight,
        "dropped": cases.dropped,
        "missing": cases.missing_by_column,
        "incomplete": cases.incomplete_rows,
    }


def _report_dropped(counts: dict[str, Any], specification: Specification) -> None:
    """Refuse data with no case left, and warn of cases that were dropped for missing values."""
    by_column = ", ".join(f"{name}: {count:,}" for name, count in counts["missing"].items())
    if not counts["cases"]:
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in counts["dropped"].items())
        message = f"No case is left to fit: {reasons or 'the data have no rows'}."
        if by_column:
            message += f" Missing values by column: {by_column}."
        raise DataError(message)
    if not by_column:
        return
    n_cases = counts["dropped"].get(MISSING, 0)
    if specification.missing == "alternative":
        message = f"Dropped {counted(counts['incomplete'], 'row')} with missing values ({by_column})"
        if n_cases:
            message += f", and {counted(n_cases, 'case')} whose choice was among them"
        warn(f"{message}.")
        return
    message = f"Dropped {counted(n_cases, 'case')} with missing values ({by_column})."
    if specification.roles.long:
        message += (
            " If those alternatives were not on offer, mark them with available= to keep their cases. To drop only "
            "the incomplete rows, as in matched sets, use missing='alternative'."
        )
    warn(message)


def _rows_by_alternative(cases: Cases) -> dict[Hashable, int]:
    """In the input, less those that were not on offer."""
    column = cases.table.on_offer([cases.roles.alt])[cases.roles.alt]
    codes, labels = column.factorized()
    return dict(zip(map(plain_label, labels.tolist()), np.bincount(codes).tolist(), strict=True))


def _report_lost_alternatives(cases: Partitions, alternatives: tuple[Hashable, ...]) -> None:
    """A label with one row is that row's id, and no alternative."""
    kept = set(alternatives)
    counts = total(cases.gather(_rows_by_alternative))
    if lost := [label for label, count in counts.items() if count > 1 and label not in kept]:
        warn(
            f"No row of {listing(lost)} is left, so it is not in the model, and nor are those who chose it. If an "
            "attribute does not apply to it, fill that in with 0."
        )


def _local_alternatives(specification: Specification, cases: Cases) -> Levels:
    if not len(cases):
        return Levels([], None)
    if cases.roles.long:
        return local_levels(cases.table.take(cases.rows)[cases.roles.alt])
    return local_levels(responses.outcome_column(specification.outcome[0], cases.view(cases.rows)))


def _alternatives(specification: Specification, cases: Partitions, n_cases: float) -> tuple[Hashable, ...]:
    def find_levels() -> list[Hashable]:
        return merge_levels(cases.gather(partial(_local_alternatives, specification)))

    return specification.roles.outcome.alternatives(specification.endog, find_levels, n_cases)


def _position(option: str, label: Any, alternatives: tuple[Hashable, ...]) -> int:
    """Where the label that an option gives lies among the alternatives. The user may have given anything."""
    if np.ndim(label) or label not in alternatives:
        raise FormulaError(unknown(option, label, alternatives))
    return alternatives.index(label)


def _part_table(part: str, cases: Cases) -> Table:
    """The rows that a part is learned from."""
    if part in CASE_PARTS:
        return cases.view(cases.first)
    return cases.inside


def _learn_part(specification: Specification, part: str, cases: Partitions) -> Encoder:
    """One part's encoder. Only the individual and membership parts can have an intercept."""
    tables = Viewed(cases, partial(_part_table, part))
    outside = specification.roles.outside
    has_constant = part in ("individual", "membership")
    try:
        return learn_encoder(specification.terms[part], specification.factors, tables, constant=has_constant)
    except IdentificationError as error:
        if outside is None or part in CASE_PARTS:
            raise
        raise IdentificationError(f"{error} {outside_advice(outside)}") from None


def _learn_means(specification: Specification, cases: Partitions) -> tuple[Encoder, dict[str, tuple[int, ...]]]:
    """One encoder for all the traits, and each key's columns in it. Each key's terms are coded as if on their own."""
    tables = Viewed(cases, partial(_part_table, "means"))
    encoders = {
        key: learn_encoder(terms, specification.factors, tables, constant=False)
        for key, terms in specification.means.items()
    }
    factors = {code: factor for encoder in encoders.values() for code, factor in encoder.factors.items()}
    columns = tuple(dict.fromkeys(column for encoder in encoders.values() for column in encoder.columns))
    return Encoder(factors, columns), {key: tuple(map(columns.index, own.columns)) for key, own in encoders.items()}


def _outcome_table(cases: Cases) -> Table:
    return cases.view(cases.rows)


def _varying(names: list[Hashable], cases: Cases) -> set[Hashable]:
    """Those of the columns that differ between the alternatives of some case."""
    # The first few cases usually settle it, and spare a pass over the rest.
    sizes = cases.sizes[:_CASES_THAT_USUALLY_TELL]
    rows = slice(sizes.sum())
    head = replace(cases, sizes=sizes, rows=cases.rows[rows], alts=None if cases.alts is None else cases.alts[rows])
    # Where one product faces the outside option, that is all that an attribute can differ from.
    outside = cases.outside
    skip_outside = outside is not None and bool((cases.per_case((~outside).astype(int)) > 1).any())
    return {name for name in names if head.varies(name, skip_outside).any() or cases.varies(name, skip_outside).any()}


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


def _needs(specification: Specification) -> Needs:
    return Needs(
        roles=specification.roles,
        row_variables=specification.variables(*ROW_PARTS),
        case_variables=specification.variables(*CASE_PARTS),
        outcome=specification.outcome,
        event=specification.event,
        missing=specification.missing,
        terms=list(specification.factors.values()),
        scale_variables=specification.variables("scale"),
    )


def _census(counts: dict[str, Any]) -> Census:
    return Census(
        n_cases=float(counts["cases"]),
        n_units=float(counts["units"]),
        n_rows=float(counts["rows"]),
        mean_weight=float(counts["sampling"]) / float(counts["cases"]),
        dropped=counts["dropped"],
        incomplete_rows=counts["incomplete"],
    )


def _case_level(specification: Specification, cases: Partitions) -> tuple[Hashable, ...]:
    """The data columns that describe the chooser, and not the alternatives."""
    varying = set().union(*cases.gather(partial(_varying, specification.variables(*ROW_PARTS))))
    varying -= set(specification.variables(*CASE_PARTS))
    return tuple(name for name in specification.variables(*PARTS) if name not in varying)


def learn(specification: Specification, frames: Partitions) -> Learned:
    """Select the cases, and learn from them all that it takes to encode any data."""
    cases = frames.transform(partial(select_cases, needs=_needs(specification)))
    counts = total(cases.gather(_count))
    _report_dropped(counts, specification)
    census = _census(counts)
    for part in ("membership", "means"):
        for name in specification.variables(part):
            cases.gather(partial(refuse_varying_in_unit, name=name, role=part))

    roles = specification.roles
    alternatives = _alternatives(specification, cases, census.n_cases)
    if census.incomplete_rows and roles.alt is not None:
        _report_lost_alternatives(cases, alternatives)
    if roles.outside is not None:
        # Spell it as the data do: 1, say, where the user wrote 1.0.
        roles = replace(roles, outside=alternatives[_position("outside", roles.outside, alternatives)])

    parts = {part: _learn_part(specification, part, cases) for part in PARTS if part != "means"}
    parts["means"], means = _learn_means(specification, cases)
    constants = constant_columns(parts, roles.alt, cases)
    has_individual_constants = any(column.name in constants for column in parts["individual"].columns)
    case_level = _case_level(specification, cases)
    design = Design(
        formula=specification.formula,
        roles=roles,
        outcome=tuple(fitted_to(factor, Viewed(cases, _outcome_table)) for factor in specification.outcome),
        # An empty partition has none.
        outcome_levels=max(cases.gather(lambda piece: piece.outcome_levels), key=len),
        alternatives=alternatives,
        base=0 if specification.base is None else _position("base", specification.base, alternatives),
        parts=parts,
        outside_constant=roles.outside is not None and not has_individual_constants,
        case_level=case_level,
        constant_columns=constants,
        rows_per_case=census.rows_per_case,
        drops_rows=specification.missing == "alternative",
        means=means,
    )
    _check_parameters(design)
    design = replace(design, states=learn_states(design, Viewed(cases, attrgetter("inside"))))
    return Learned(design, census, cases)


def encoded(learned: Learned) -> Partitions:
    """The estimation data as `Sample` pieces."""
    build = partial(build_sample, learned.design, outcome=True, mean_weight=learned.census.mean_weight)
    return learned.cases.transform(build)


def estimation_sample(design: Design, census: Census, frame: pd.DataFrame, kept: Sequence[Hashable] = ()) -> Sample:
    """The estimation data again, under a design that is already learned, with further columns ``kept``."""
    cases = select_cases(frame, design.needs(frame.columns, outcome=True, weights=True), kept)
    return build_sample(design, cases, outcome=True, mean_weight=census.mean_weight)
