"""Learning one part of a formula: patsy chooses its contrasts and names its columns, without seeing the data."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import patsy
import patsy.builtins

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.exceptions import FormulaError, IdentificationError, listing
from logitchoice.formula.encoder import DesignColumn, Encoder, Pick
from logitchoice.formula.factors import Factor
from logitchoice.formula.learning import learn_factor
from logitchoice.formula.parsing import Term
from logitchoice.partitions import Partitions


class _Outline:
    """Stands in for a learned factor, so that patsy can choose contrasts without seeing any data."""

    origin = None

    def __init__(self, factor: Factor, contrast: object) -> None:
        self.factor = factor
        self.contrast = contrast

    def name(self) -> str:
        return self.factor.code

    def memorize_passes_needed(self, state: object, environment: object) -> int:
        return 0

    def eval(self, state: object, data: object) -> object:
        if self.factor.levels is None:
            return np.zeros((1, self.factor.width))
        return patsy.builtins.C([], self.contrast, list(self.factor.levels))


def _picks(factor: Factor, contrast: patsy.ContrastMatrix | None) -> list[Pick]:
    """What each column takes of a factor. Only a categorical one has a contrast."""
    if contrast is None:
        return list(range(factor.width))
    return [_pick(values) for values in contrast.matrix.T]


def _pick(values: Array) -> Pick:
    """A column of a contrast matrix: as the position of its level if it is a dummy, or else as it is."""
    if np.count_nonzero(values) == 1 and values.max() == 1:
        return int(values.argmax())
    return tuple(values.tolist())


def _design_columns(info: patsy.DesignInfo) -> Iterator[DesignColumn]:
    """patsy's columns, each as the product of one piece of every factor in its term."""
    names = iter(info.column_names)
    for term, subterms in info.term_codings.items():
        for subterm in subterms:
            choices = []
            for outline in subterm.factors:
                picks = _picks(outline.factor, subterm.contrast_matrices.get(outline))
                choices.append([(outline.name(), pick) for pick in picks])
            # patsy's leftmost factor varies fastest.
            for pieces in itertools.product(*reversed(choices)):
                yield DesignColumn(next(names), term.name(), pieces[::-1])


def _check_sizes(terms: Sequence[Term], factors: Mapping[str, Factor]) -> None:
    """Refuse a term with too many columns, and a factor with one level."""
    for term in terms:
        size = math.prod(factors[code].width or len(factors[code].levels or ()) for code in term)
        limits.within(size, limits.PARAMETERS, f"Columns of the term {':'.join(term)}", "Use fewer levels.")
    for factor in factors.values():
        if factor.levels is not None and len(factor.levels) < 2:
            raise IdentificationError(
                f"{factor.code} takes the one value {listing(factor.levels)} in the cases used, so it has no effect to "
                "estimate. Drop it from the formula."
            )


def learn_encoder(terms: Sequence[Term], found: Mapping[str, Factor], tables: Partitions, constant: bool) -> Encoder:
    """Learn a part from the data. Without ``constant`` it is coded as if it had an intercept, which is left out."""
    codes = list(dict.fromkeys(code for term in terms for code in term))
    if not codes:
        if constant and terms:
            return Encoder({}, (DesignColumn(name="Intercept", term="Intercept", pieces=()),))
        return Encoder({}, ())
    outlines = {code: _Outline(*learn_factor(found[code], tables)) for code in codes}
    factors = {code: outline.factor for code, outline in outlines.items()}
    _check_sizes(terms, factors)
    if not constant:
        terms = [(), *(term for term in terms if term)]
    described = [patsy.Term([outlines[code] for code in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders([described], lambda: iter([{}]), patsy.EvalEnvironment([]))
        columns = tuple(column for column in _design_columns(info) if constant or column.pieces)
    except Exception as error:
        asking = [code for code, outline in outlines.items() if outline.contrast is not None] or codes
        raise FormulaError(f"Cannot code {', '.join(asking)}: {getattr(error, 'message', error)}.") from None
    return Encoder(factors, columns)
