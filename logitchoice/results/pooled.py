"""`pool`, and what it makes of fits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation import inference, odds
from logitchoice.postestimation.derived import Derived, DerivedFrame
from logitchoice.postestimation.imputation import pooling
from logitchoice.postestimation.imputation.pooled import Pooled, Scale, pooled_estimates
from logitchoice.public import public
from logitchoice.report.entries import Entry, Line
from logitchoice.results import summary
from logitchoice.results.base import ChoiceResults


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PooledResults(Pooled):
    """What `pool` makes of fits. It has no likelihood and predicts nothing: pool each fit's derived quantities."""

    entry: Entry  # a fit's, for the names and the groups of its lines
    odds: Derived | str  # a fit's odds ratios, for their labels; or why there are none

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that is fixed, or has no finite estimate in some imputation."""
        return pd.Series(np.where(self.errors > 0, self.errors, np.nan), self.rows)

    def odds_ratios(self) -> Pooled:
        """``exp(b)`` for the pooled utility coefficients.

        Returns
        -------
        Pooled
            Intervals come from the log scale, and tests are against one.
        """
        if isinstance(self.odds, str):
            raise LogitChoiceError(self.odds)
        rows = self.rows.get_indexer(self.odds.rows)
        notes = list(dict.fromkeys([*self.odds.notes, *self.notes]))
        like = replace(self.odds, notes=notes, facts={**self.odds.facts, **self.facts})
        in_logs = Scale(is_ratio=True, is_share=np.zeros(len(rows), bool))
        logs, root = self.values[rows], self.root[rows]
        return pooled_estimates(like, in_logs, logs, root, self.imputations, self.nobs, self.n_units)

    @documented(RESULT_OPTIONS)
    def table_entry(self, alpha: float) -> Entry:
        """What `compare` and the plots show of these results.

        {parameters}

        Returns
        -------
        Entry
        """
        lines = list(map(Line.with_figures, self.entry.lines, self._frame(alpha).to_numpy().tolist()))
        return replace(self.entry, source=self, lines=lines, facts=self.facts, df=self.imputations.m, shares={})


def _pooled_fits(results: Sequence[ChoiceResults]) -> PooledResults:
    fits = [each.frozen_fit for each in results]
    found = pooling.pooled(pooling.parameters_of(fits))
    first = fits[0]
    blank = pd.DataFrame(np.nan, found.rows, inference.FRAME_COLUMNS)
    entry = summary.entry(None, first, blank)
    title = f"{type(results[0].model).__name__} results, pooled over imputations"
    fields: dict[str, Any] = {**vars(found), "title": title, "facts": {**entry.facts, **found.facts}}
    return PooledResults(**fields, entry=entry, odds=odds.why_none(first) or odds.untested_odds_ratios(first))


def _listed(fits: Any) -> list[Any]:
    if isinstance(fits, Mapping):
        fits = fits.values()
    is_several = isinstance(fits, Iterable) and not isinstance(fits, pd.DataFrame | str)
    items = list(fits) if is_several else [fits]
    if len(items) < 2:
        raise LogitChoiceError(f"pool needs at least two fits, one for each imputed data set; got {len(items)}.")
    return [each.derived if isinstance(each, DerivedFrame) else each for each in items]


@public
def pool(fits: Iterable[ChoiceResults | Derived] | Mapping[Any, ChoiceResults | Derived]) -> Pooled:
    """Combine the analyses of several imputed data sets, by Rubin's rules.

    Parameters
    ----------
    fits : list
        One model's results on each data set, or one derived quantity of each. Ratios are pooled in logs, and shares
        in log-odds.

    Returns
    -------
    PooledResults or Pooled
        With Barnard and Rubin's degrees of freedom, ``df``, and the fraction of missing information, ``fmi``.

    Examples
    --------
    >>> voters = sm.datasets.anes96.load_pandas().data
    >>> known = voters.age.where(voters.index % 4 > 0)
    >>> draws = np.random.default_rng(0).choice(known.dropna(), (5, len(voters)))
    >>> imputed = [voters.assign(age=known.fillna(pd.Series(draw))) for draw in draws]
    >>> fits = [lc.Logit.from_formula("vote ~ age + selfLR", each).fit() for each in imputed]
    >>> lc.pool(fits).params.round(1).to_dict()
    {'Intercept': -5.7, 'age': 0.0, 'selfLR': 1.2}
    >>> lc.pool([fit.get_margeff() for fit in fits]).estimate.round(2).to_dict()
    {'age': 0.0, 'selfLR': 0.18}
    """
    items = _listed(fits)
    for number, each in enumerate(items, 1):
        if isinstance(each, ChoiceResults | Derived):
            continue
        if hasattr(each, "fit"):
            raise LogitChoiceError(f"Number {number} is a model that has not been fitted. Pass what its fit() returns.")
        raise LogitChoiceError(
            f"Number {number} is a {type(each).__name__}, and not a logitchoice fit or a quantity derived from one."
        )
    if all(isinstance(each, Derived) for each in items):
        return pooling.pooled(items)
    if all(isinstance(each, ChoiceResults) for each in items):
        return _pooled_fits(items)
    raise LogitChoiceError("pool got a mix of fits and derived quantities. Pool each kind on its own.")
