"""What the user asked for: the formula and options, resolved against the names in the data."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.arrays import join_values, unused_name
from logitchoice.data.outcomes import Endog, Outcome
from logitchoice.exceptions import DataError, FormulaError, require_option, shown
from logitchoice.formula.binding import find_factor
from logitchoice.formula.factors import Factor
from logitchoice.formula.frames import aligned, index_advice, require_columns
from logitchoice.formula.parsing import Formula, Term, parse, parse_terms

UTILITY_PARTS = ("generic", "individual", "specific")  # those whose columns have coefficients in utility
PARTS = (*UTILITY_PARTS, "membership", "scale", "means")
ROW_PARTS = ("generic", "specific")
CASE_PARTS = ("individual", "membership", "scale", "means")


@dataclass(frozen=True)
class Roles:
    """The kind of outcome, and the columns that are not regressors."""

    outcome: Outcome
    case: tuple[Hashable, ...] = ()
    alt: Hashable = None
    panel: Hashable = None
    available: Hashable = None
    weights: Hashable = None
    freq_weights: Hashable = None
    trials: Hashable = None
    offsets: tuple[tuple[Hashable, Hashable], ...] = ()  # (alternative, column); the alternative is None but in an MNL
    outside: Hashable = None

    @property
    def long(self) -> bool:
        return self.outcome.is_long

    @property
    def keys(self) -> list[Hashable]:
        """The columns that together identify a case."""
        if not self.long:
            return []
        return list(dict.fromkeys(named(self.panel, *self.case)))

    @property
    def offset_columns(self) -> list[Hashable]:
        return [column for _, column in self.offsets]

    @property
    def columns(self) -> list[Hashable]:
        others = named(self.alt, self.panel, self.available, self.weights, self.freq_weights, self.trials)
        return [*self.case, *others, *self.offset_columns]


def outside_advice(outside: Hashable) -> str:
    """For a term that takes one value on the rows that are read."""
    return (
        f"If it is meant for {shown(outside)}: outside= sets that option's attributes to zero. To give it terms of its "
        "own, leave out outside=, set its other attributes to 0, and add a dummy for it to the formula."
    )


def named(*columns: Hashable) -> list[Hashable]:
    return [column for column in columns if column is not None]


@dataclass(frozen=True)
class Specification:
    formula: str | None
    roles: Roles
    outcome: tuple[Factor, ...]
    terms: Mapping[str, tuple[Term, ...]]
    factors: Mapping[str, Factor]
    base: Hashable = None
    event: Hashable = None
    missing: str = "drop"
    means: Mapping[str, tuple[Term, ...]] = field(default_factory=dict)  # each key's share of that part's terms

    @property
    def endog(self) -> Endog:
        return Endog(self.outcome, event=self.event, trials=self.roles.trials, alt=self.roles.alt)

    def variables(self, *parts: str) -> list[Hashable]:
        """The data columns that these parts read."""
        codes = (code for part in parts for term in self.terms[part] for code in term)
        return list(dict.fromkeys(name for code in codes for name in self.factors[code].columns))

    @property
    def columns(self) -> list[Hashable]:
        outcome = [name for factor in self.outcome for name in factor.columns]
        return list(dict.fromkeys([*outcome, *self.variables(*PARTS), *self.roles.columns]))


def _column_for(option: str, value: Any, frame: pd.DataFrame) -> Hashable:
    """The column that an option names. Values given directly are added to the frame, our own copy."""
    if value is None:
        return None
    if pd.api.types.is_scalar(value):
        require_columns(frame, [value], f" ({option}= names it.){index_advice(value, frame)}")
        return value
    name = unused_name(option, frame)
    frame[name] = aligned(value, frame, option)
    return name


def _case_columns(case: object, frame: pd.DataFrame) -> tuple[Hashable, ...]:
    """The columns that ``case`` names. A list as long as the data holds the ids themselves, unless all are names."""
    keys: Sequence[object] = [case]
    if isinstance(case, list | tuple) and case:
        holds_ids = len(case) == len(frame) and not all(key in frame.columns for key in case)
        if not holds_ids:
            keys = case
    return tuple(named(*(_column_for("case", key, frame) for key in keys)))


def _roles(outcome: Outcome, options: Mapping[str, Any], frame: pd.DataFrame) -> Roles:
    """The columns that the options name or supply."""
    case = _case_columns(options.get("case"), frame)
    offsets = tuple(
        (alternative, _column_for("offset", value, frame))
        for alternative, value in outcome.offsets(options.get("offset")).items()
        if value is not None
    )
    single = ("alt", "panel", "available", "weights", "freq_weights", "trials")
    columns = {option: _column_for(option, options.get(option), frame) for option in single}
    roles = Roles(outcome, case=case, offsets=offsets, outside=options.get("outside"), **columns)
    if roles.long and not roles.case:
        raise DataError("Long data need case=, the column that says which rows form one choice situation.")
    return roles


def _option_terms(option: str, text: object) -> tuple[Term, ...]:
    if text is None:
        return ()
    if not isinstance(text, str):
        raise FormulaError(f"{option} must be a string of terms, such as 'age + income'.")
    return parse_terms(text)


def _trait_terms(key: str, traits: Any, frame: pd.DataFrame, takes_values: bool) -> tuple[Term, ...]:
    """The terms that ``means`` gives one key: as a side of a formula, a list of terms, or a table of values."""
    if takes_values and hasattr(traits, "shape"):
        return tuple((name,) for name in join_values("means", traits, frame))
    if isinstance(traits, list | tuple) and all(isinstance(each, str) for each in traits):
        traits = " + ".join(["1", *traits])
    terms = tuple(term for term in _option_terms(f"means[{shown(key)}]", traits) if term)
    if not terms:
        raise FormulaError(f"means gives {shown(key)} no trait. It needs a term, such as 'income'.")
    return terms


def _means(means: object, frame: pd.DataFrame, takes_values: bool) -> dict[str, tuple[Term, ...]]:
    if means is None:
        return {}
    if not isinstance(means, Mapping):
        raise FormulaError("means must be a dictionary of random coefficients and traits, such as {'price': 'income'}.")
    return {key: _trait_terms(key, traits, frame, takes_values) for key, traits in means.items()}


def _assign_parts(
    formula: Formula, roles: Roles, options: Mapping[str, Any], scale_columns: Sequence[str] | None
) -> dict[str, tuple[Term, ...]]:
    """The terms of each of `PARTS`. ``scale_columns`` stand for the ``scale`` option where that gave values."""
    if not roles.long and len(formula.parts) > 1:
        raise FormulaError(
            "'|' separates the parts of a formula for long data, as in ConditionalLogit; this model takes one part. "
            "For a logical or, write I(a | b)."
        )
    if len(formula.parts) > 3:
        raise FormulaError("A formula has at most three parts: generic | individual | alternative-specific.")
    terms: dict[str, tuple[Term, ...]] = dict.fromkeys(PARTS, ())
    written = UTILITY_PARTS if roles.long else ("individual",)
    terms.update(zip(written, formula.parts, strict=False))
    terms["membership"] = _option_terms("membership", options.get("membership"))
    if scale_columns is None:
        terms["scale"] = _option_terms("scale", options.get("scale"))
    else:
        terms["scale"] = tuple((name,) for name in scale_columns)
    if options.get("scale") is not None and not any(terms["scale"]):
        raise FormulaError("scale needs a term, such as 'age'. It has no intercept: the coefficients set its level.")
    return terms


def _check_options(specification: Specification) -> None:
    roles = specification.roles
    terms = specification.terms
    require_option("missing", specification.missing, ("drop", "alternative", "raise"))
    if specification.missing == "alternative" and not roles.long:
        raise DataError(
            "missing='alternative' is for long data, as in ConditionalLogit, where each alternative has a row. Here a "
            "row is a whole case: use missing='drop'."
        )
    needs_labels = terms["individual"] or any(terms["specific"]) or named(roles.outside, specification.base)
    if roles.long and roles.alt is None and needs_labels:
        raise FormulaError(
            "Constants, parts 2 and 3, base= and outside= need alt=, the column that labels alternatives."
        )
    roles.outcome.check_options(specification.endog)


def specify(
    formula: str | Formula,
    frame: pd.DataFrame,
    outcome: Outcome,
    namespace: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Specification:
    """Resolve a formula and its options. Arrays among them become columns of ``frame``, which must be our own copy.

    A model that is built from arrays comes with its `Formula` ready made. Its ``scale`` and traits may be tables.
    """
    scale_columns = None
    if isinstance(formula, Formula):
        text = None
        parsed = formula
        if hasattr(options.get("scale"), "shape"):
            # Before the roles, whose made-up names give way to those of the user.
            scale_columns = join_values("scale", options["scale"], frame)
    else:
        text = formula
        parsed = parse(formula)
    means = _means(options.get("means"), frame, takes_values=text is None)
    roles = _roles(outcome, options, frame)
    terms = _assign_parts(parsed, roles, options, scale_columns)
    terms["means"] = tuple(dict.fromkeys(term for own in means.values() for term in own))
    codes = dict.fromkeys(code for part in terms.values() for term in part for code in term)
    specification = Specification(
        formula=text,
        roles=roles,
        outcome=tuple(find_factor(code, frame, namespace) for code in parsed.outcome),
        terms=terms,
        factors={code: find_factor(code, frame, namespace) for code in codes},
        base=options.get("base"),
        event=options.get("event"),
        missing=options.get("missing", "drop"),
        means=means,
    )
    _check_options(specification)
    require_columns(frame, specification.columns)
    return specification


def subset_rows(frame: pd.DataFrame, subset: Any) -> Array:
    """The positions of the rows that a boolean mask, or a list of index labels, picks out."""
    if np.ndim(subset) == 1 and pd.api.types.infer_dtype(subset) == "boolean":
        mask = pd.Series(aligned(subset, frame, "subset")).astype("boolean")
        return np.flatnonzero(mask.to_numpy(bool, na_value=False))
    if np.ndim(subset) != 1 or not pd.Index(subset).isin(frame.index).all():
        raise DataError("subset must be a boolean mask with a value for each row, or labels from the data's index.")
    rows = frame.index.get_indexer_for(subset)
    if len(np.unique(rows)) == len(rows) == len(subset):
        return rows
    # Labels that repeat are plain only if the subset has each as often as the index does.
    rows = np.flatnonzero(frame.index.isin(subset))
    wanted = pd.Index(subset).value_counts()
    if len(rows) != len(subset) or not frame.index[rows].value_counts()[wanted.index].eq(wanted).all():
        raise DataError(
            "subset has labels that repeat, in itself or in the data's index, so it is not clear which rows it "
            "means. Pass a boolean mask, such as data.index.isin(labels); to repeat rows, use freq_weights=."
        )
    return rows
