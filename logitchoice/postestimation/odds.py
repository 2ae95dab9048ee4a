"""Odds ratios: the exponentials of the coefficients in utility."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from logitchoice.data.design import Design
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import plain_label
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.inference import exponentiated_interval, z_values
from logitchoice.postestimation.restating import InLogs, InProfile

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults


def _base_levels(design: Design) -> dict[str, str]:
    """What the levels of each factor are compared with, as a fact to show."""
    bases = {
        factor.code: factor.levels[reference]
        for factor in design.factors
        if factor.levels and (reference := design.reference_level(factor)) is not None
    }
    listed = "; ".join(f"{code} = {plain_label(level)}" for code, level in bases.items())
    return {"Base levels": listed} if bases else {}


def odds_ratios(results: "ChoiceResults") -> Derived:
    rows = [position for position, parameter in enumerate(results.model._parameters) if parameter.in_utility]
    if not rows:
        raise LogitChoiceError("No parameter of this model is a coefficient in utility, so none has an odds ratio.")
    logs, root = results._solution.params[rows], results._root[rows]
    errors = np.linalg.norm(root, axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        found = results._derived("Odds ratios", np.exp(logs), np.exp(logs)[:, None] * root, results.params.index[rows])
    found = replace(found, facts={**_base_levels(results.model._design), **found.facts, **results._test_facts})
    if results._ratios:
        profile = InProfile(logs, root, results._ratios, np.eye(len(results.params))[rows])
        return replace(found, interval=profile.interval, z=results.tvalues.to_numpy()[rows], restate=profile)
    interval = partial(exponentiated_interval, logs, errors, df=found.df)
    return replace(found, interval=interval, z=z_values(logs, errors), restate=InLogs(logs, root))
