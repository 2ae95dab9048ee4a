"""Tests of the difference between each pair of a factor's levels."""

from collections.abc import Sequence

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.adapter import multipletests
from logitchoice.estimation.parameters import Role
from logitchoice.exceptions import LogitChoiceError, require_alpha, require_known, shown
from logitchoice.postestimation import hypotheses
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.tested import PairwiseTests


def _positions(fit: Fit, term: str) -> dict[str | None, list[int]]:
    """Those of the term's parameters, by alternative."""
    parameters = fit.space.parameters
    require_known("term", [term], dict.fromkeys(each.term for each in parameters))
    positions: dict[str | None, list[int]] = {}
    for position, each in enumerate(parameters):
        if each.term != term:
            continue
        if each.role is Role.SPREAD or each.in_logs:
            raise LogitChoiceError(
                f"The parameters of {shown(term)} are spreads or logarithms, so their differences are not those of "
                "its levels. Use t_test."
            )
        positions.setdefault(each.alternative, []).append(position)
    return positions


def _coding(fit: Fit, term: str, positions: Sequence[int]) -> tuple[Sequence[Label], Array]:
    """The factor's levels, and the (levels, parameters) values that their design columns have at each."""
    known = {column.name: (encoder, column) for encoder in fit.design.parts.values() for column in encoder.columns}
    levels: Sequence[Label] = ()
    coding = []
    for position in positions:
        encoder, column = known.get(fit.space.parameters[position].column or "", (None, None))
        if not (encoder and column and len(column.pieces) == 1 and encoder.factors_of(column)[0].levels):
            raise LogitChoiceError(
                f"t_test_pairwise compares the levels of one factor, and {shown(term)} is not one. Use t_test."
            )
        ((code, pick),) = column.pieces
        levels = encoder.factors[code].levels or ()
        coding.append(np.eye(len(levels))[pick] if isinstance(pick, int) else pick)
    return levels, np.transpose(coding)


def _adjusted(pvalues: Array, method: str, alpha: float) -> tuple[Array, Array]:
    """Whether each test rejects, and its adjusted p-value. One that could not be made does not count."""
    rejects, adjusted = np.zeros(len(pvalues), bool), np.full(len(pvalues), np.nan)
    made = ~np.isnan(pvalues)
    if made.any():
        try:
            rejects[made], adjusted[made], *_ = multipletests(pvalues[made], alpha=alpha, method=method)
        except ValueError:
            raise LogitChoiceError(
                f"Unknown method {shown(method)}. Use one of statsmodels' multipletests, such as 'hs' or 'fdr_bh'."
            ) from None
    return rejects, adjusted


def t_test_pairwise(
    fit: Fit, term: str, methods: Sequence[str], alpha: float, factor_labels: Sequence[Label] | None
) -> PairwiseTests:
    require_alpha(alpha)
    if not methods:
        raise LogitChoiceError("method must name at least one adjustment, such as 'hs'.")
    blocks, labels = [], []
    for alternative, positions in _positions(fit, term).items():
        levels, coding = _coding(fit, term, positions)
        if factor_labels is not None and len(factor_labels) != len(levels):
            raise LogitChoiceError(f"factor_labels must have {len(levels)} names, one for each level.")
        names = list(levels if factor_labels is None else factor_labels)
        firsts, seconds = np.triu_indices(len(levels), 1)
        block = np.zeros((len(firsts), len(fit.params)))
        block[:, positions] = coding[seconds] - coding[firsts]
        blocks.append(block)
        suffix = "" if alternative is None else f":{alternative}"
        labels += [f"{names[second]}-{names[first]}{suffix}" for first, second in zip(firsts, seconds, strict=True)]

    contrasts = np.vstack(blocks)
    tests = hypotheses.t_test(fit, contrasts, labels)
    frame = tests.summary_frame()
    for method in methods:
        rejects, adjusted = _adjusted(np.atleast_1d(tests.pvalue), method, alpha)
        frame[f"pvalue-{method}"], frame[f"reject-{method}"] = adjusted, rejects
    return PairwiseTests(term, frame, contrasts, coding, fit.df)
