"""Predicted shares: the mean probability of each alternative, and its change."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, At, By, Data
from logitchoice.exceptions import DataError, require_count, require_option
from logitchoice.postestimation import first_choices
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import proportion_interval
from logitchoice.postestimation.scenarios import (
    Averaging,
    Sums,
    alternative_index,
    grouping_keys,
    holds_several,
    offered_alternatives,
    share_totals,
)
from logitchoice.postestimation.weighting import require_same_gaps

RULES = ("probability", "first_choice")


def reported_alternatives(averaging: Averaging) -> Array:
    """The alternatives to report. One that is withdrawn stays, with a share of zero, unless new ones replace it."""
    sample = averaging.sample
    if len(sample.alternatives) == len(averaging.design.alternatives):
        return np.arange(len(sample.alternatives))
    return offered_alternatives(sample)


class _Shares(NamedTuple):
    """The mean probabilities of some alternatives, in each cell."""

    averaging: Averaging
    alternatives: pd.Index
    cells: list[Sums]

    def among(self, alternatives: pd.Index) -> list[Sums]:
        """The cells for a wider set of alternatives, with zeros for those that are not offered."""
        positions = self.alternatives.get_indexer(alternatives)
        selection = (positions[:, None] == np.arange(len(self.alternatives))).astype(float)
        return [Sums(selection @ cell.values, selection @ cell.jacobian) for cell in self.cells]

    def derived(self) -> Derived:
        """With intervals that stay between zero and one."""
        found = self.averaging.derived("Predicted shares", self.cells, self.alternatives)
        interval = partial(proportion_interval, found.values, found.errors, df=found.df)
        return replace(found, interval=interval, is_share=True)


def _shares(averaging: Averaging, draws: Array | None) -> _Shares:
    """Of probabilities; or given draws of the parameters, of first choices."""
    alternatives = alternative_index(averaging.sample)
    kept = reported_alternatives(averaging)
    if draws is None:
        means = [cell.mean() for cell in averaging.sums(averaging.fit.population, share_totals)]
    else:
        means = first_choices.first_choice_means(averaging, draws)
    return _Shares(averaging, alternatives[kept], [cell.take(kept) for cell in means])


def _changes(after: _Shares, before: _Shares) -> _Shares:
    added = after.alternatives.difference(before.alternatives, sort=False)
    union = before.alternatives.append(added)
    changes = [new - old for new, old in zip(after.among(union), before.among(union), strict=True)]
    return _Shares(after.averaging, union, changes)


def _require_same_groups(after: Averaging, before: Averaging, by: By) -> None:
    if after.cells is not None and not after.cells.equals(before.cells):
        raise DataError("The data and the baseline do not have the same groups, so their shares cannot be compared.")
    keys = grouping_keys(by, len(after.sample.index))
    if after.groups is None or not after.design.roles.long or not any(map(holds_several, keys)):
        return
    # Values go by row, and two markets of different sizes have other people in the same rows.
    new, old = (pd.Series(each.groups, each.sample.case_index()) for each in (after, before))
    if (new - old).dropna().any():
        raise DataError(
            "by has a value for each row, and puts some cases in one group in the data and in another in the "
            "baseline. Add it to both as a column, and give its name."
        )


def shares(
    fit: Fit,
    data: Data | None,
    baseline: Data | None,
    by: By,
    at: At | None,
    conditional: bool = False,
    rule: str = "probability",
    seed: int = 0,
) -> Derived:
    """The share of each alternative, or its change from a baseline."""
    require_option("rule", rule, RULES)
    seed = require_count("seed", seed, 0)
    after = Averaging.of(fit, data, by, at, conditional)
    if after.people and rule == "first_choice":
        fit.require_uncalibrated("conditional=True with rule='first_choice'")
    draws = first_choices.parameter_draws(fit, seed) if rule == "first_choice" else None
    found = _shares(after, draws)
    title = "Predicted shares" if draws is None else "First-choice shares"
    if baseline is not None:
        before = Averaging.of(fit, baseline, by, at, conditional, scenario=after.sample)
        require_same_gaps(after.sample, before.sample)
        _require_same_groups(after, before, by)
        found = _changes(found, _shares(before, draws))
        title = f"Change in {title.lower()}"

    if draws is not None:
        table = after.derived(title, found.cells, found.alternatives, to_root=first_choices.to_root(fit, len(draws)))
        return first_choices.with_draws(table, found.cells, seed, lowest=0 if baseline is None else -1)
    if baseline is None:
        return found.derived()
    return after.derived(title, found.cells, found.alternatives)
