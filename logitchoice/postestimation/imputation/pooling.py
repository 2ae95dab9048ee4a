"""One quantity from each of several imputed data sets, pooled on the scale of its intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.pieces.classes import LatentClasses
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.imputation import alike, rubin
from logitchoice.postestimation.imputation.pooled import Pooled, Scale, pooled_estimates
from logitchoice.postestimation.origin import Origin
from logitchoice.postestimation.restating import InLogs


def _origin(found: Derived, number: int) -> Origin:
    if isinstance(found, Pooled):
        raise LogitChoiceError(f"Number {number} is already pooled. Pool all the imputations in one call.")
    if found.origin is None:
        raise LogitChoiceError(
            f"Number {number} cannot be pooled: it has no standard errors, as with at='all', or was pickled by an "
            "earlier version. Compute an average from each fit."
        )
    has_scale = isinstance(found.restate, InLogs) or np.any(found.is_share)
    if found.interval and not has_scale:
        raise LogitChoiceError(
            "Rubin's rules pool standard errors, and not Fieller's or Krinsky and Robb's intervals. Use ci='delta'."
        )
    return found.origin


def _scale(quantities: Sequence[Derived], places: Sequence[Array]) -> Scale:
    first = quantities[0]
    values = np.array([found.values[own] for found, own in zip(quantities, places, strict=True)])
    # A share of zero, as of an alternative that is withdrawn, has no log-odds.
    is_inside = np.asarray(((values > 0) & (values < 1)).all(axis=0))
    return Scale(is_ratio=isinstance(first.restate, InLogs), is_share=first.is_share & is_inside)


def _on_scale(scale: Scale, found: Derived, places: Array) -> tuple[Array, Array]:
    """One imputation's estimates and their root, as they are pooled."""
    if isinstance(found.restate, InLogs):
        return found.restate.estimates[places], found.restate.root[places]
    values = found.values[places]
    return scale.to_pooled(values), found.root[places] / scale.slopes(values)


def _facts(quantities: Sequence[Derived]) -> dict[str, str]:
    """Each fact, in every form that it takes."""
    facts = {
        title: " or ".join(dict.fromkeys(found.facts[title] for found in quantities if title in found.facts))
        for title in quantities[0].facts
    }
    if "Tests" in facts:
        facts["Tests"] = "Wald"  # Profiles cannot be pooled.
    return {**facts, "Imputations": str(len(quantities))}


def _notes(quantities: Sequence[Derived], origins: Sequence[Origin]) -> list[str]:
    notes = list(dict.fromkeys(note for found in quantities for note in found.notes))
    if len({origin.nobs for origin in origins}) > 1:
        notes.append("The number of cases differs between imputations, and their mean is shown.")
    return notes


def _mean(counts: Sequence[float]) -> float:
    mean = float(np.mean(counts))
    return int(mean) if mean.is_integer() else mean


def pooled(quantities: Sequence[Derived]) -> Pooled:
    """In the order of the first."""
    origins = [_origin(found, number) for number, found in enumerate(quantities, 1)]
    alike.require_one_model(origins)
    first = quantities[0]
    places = [alike.matched(first, found, number) for number, found in enumerate(quantities, 1)]

    scale = _scale(quantities, places)
    estimates, roots = zip(*(_on_scale(scale, *each) for each in zip(quantities, places, strict=True)), strict=True)
    mean, root = rubin.combined(np.array(estimates), roots)

    imputations = rubin.Imputations(len(quantities), df_complete=min(origin.df for origin in origins))
    if imputations.df_complete <= 0:
        raise LogitChoiceError("The fits have no more cases than parameters, so no degrees of freedom are left.")
    like = replace(first, notes=_notes(quantities, origins), facts=_facts(quantities))
    units = [origin.n_units for origin in origins if origin.n_units is not None]
    nobs = _mean([origin.nobs for origin in origins])
    return pooled_estimates(like, scale, mean, root, imputations, nobs, _mean(units) if units else None)


def _parameters(fit: Fit, reference: Origin, origin: Origin) -> Derived:
    """A fit's parameters, with any classes numbered as the reference's are."""
    params, root = fit.params, fit.root
    classes = fit.problem.heterogeneity
    if isinstance(classes, LatentClasses) and origin.classes and reference.classes:
        order = origin.classes.order_as(reference.classes)
        params = classes.kernel.reordered(params, order)
        root = classes.kernel.reordered(root.T, order).T
    found = fit.derived("Parameters", params, root, pd.Index(fit.space.names))
    return replace(found, origin=replace(origin, classes=None))


def parameters_of(fits: Sequence[Fit]) -> list[Derived]:
    """Those of each fit, ready to be pooled."""
    origins = [fit.origin for fit in fits]
    alike.require_one_model(origins)
    return [_parameters(fit, origins[0], origin) for fit, origin in zip(fits, origins, strict=True)]
