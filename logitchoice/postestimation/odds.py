"""Odds ratios: the exponentials of the coefficients in utility."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation import hypotheses, naming
from logitchoice.postestimation.derived import Derived, against, as_ratios
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.restating import InProfile


def _rows(fit: Fit) -> list[int]:
    return [position for position, parameter in enumerate(fit.space.parameters) if parameter.in_utility]


def why_none(fit: Fit) -> str:
    """Why a fit has no odds ratios. Empty if it has some."""
    rule = fit.problem.chooser.rule
    if not rule.extends_logit:
        return f"Under {type(rule).__name__}, a coefficient is no log odds ratio. Use get_margeff."
    if not _rows(fit):
        return "No parameter of this model is a coefficient in utility, so none has an odds ratio."
    return ""


def untested_odds_ratios(fit: Fit) -> Derived:
    """The estimates, their labels and their words, before tests and intervals are chosen."""
    rows = _rows(fit)
    logs, root = fit.estimates[rows], fit.root[rows]
    names = pd.Index([fit.space.names[position] for position in rows])
    notes = ["They are those of a case whose scale terms are all zero."] if fit.design.variables("scale") else []
    if fit.design.means:
        notes.append("Where traits move a mean, it is that of someone whose traits are zero.")
    with np.errstate(over="ignore", invalid="ignore"):
        found = fit.derived("Odds ratios", np.exp(logs), np.exp(logs)[:, None] * root, names, notes=notes)
    lines = naming.parameter_lines(fit)
    facts = {**naming.normalisation(fit.design), **found.facts, **fit.test_facts}
    found = replace(found, facts=facts, subjects=[lines[position] for position in rows])
    return against(found, 1.0)


def odds_ratios(fit: Fit) -> Derived:
    if reason := why_none(fit):
        raise LogitChoiceError(reason)
    found = untested_odds_ratios(fit)
    rows = _rows(fit)
    logs, root = fit.estimates[rows], fit.root[rows]
    if fit.ratios:
        profile = InProfile(logs, root, fit.ratios, np.eye(len(fit.params))[rows])
        return replace(found, interval=profile.interval, z=hypotheses.z_values(fit)[rows], restate=profile)
    return as_ratios(found, logs, root)
