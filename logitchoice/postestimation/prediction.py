"""Values for each row or case, on the input's index: probabilities, utilities, intervals and simulated choices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.exceptions import DataError, listing, require_option
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.softmax import Softmax
from logitchoice.parallel import thread_map
from logitchoice.postestimation.derived import stacked_index
from logitchoice.postestimation.inference import critical_value
from logitchoice.report.summary import Displayed, frame_grid
from logitchoice.report.tables import Document

_WHICH = {
    "probability": "probability",
    "mean": "probability",
    "utility": "utility",
    "linear": "utility",
    "choice": "choice",
}
_ROWS_DISPLAYED = 20


def row_values(
    sample: Sample, function: Callable[[Block], Array], unavailable: float = np.nan, threaded: bool = True
) -> Array:
    """(..., J, n) values of each block, as (..., input rows); with one row per case, as (..., J, input rows)."""
    size, long = len(sample.index), sample.roles.long
    values, whole = None, len(sample.rows) == size
    for block, found in zip(sample.blocks, thread_map(function, sample.blocks, threaded), strict=True):
        if values is None:
            shape = (*found.shape[: -2 if long else -1], size)
            values = np.empty(shape) if whole else np.full(shape, np.nan)
        rows = block.rows if long else slice(block.rows[0, 0], block.rows[0, -1] + 1) if whole else block.rows[0]
        values[..., rows] = found
    if values is None:
        values = np.full(size if long else (len(sample.alternatives), size), np.nan)
    if long:
        values[..., sample.unavailable] = unavailable
    return values


def labelled(sample: Sample, values: Array, name: str | None = None) -> pd.Series | pd.DataFrame:
    """What `row_values` gives, as users see it: for a binary outcome the event's, and for an MNL a column each."""
    if sample.roles.outcome.is_multinomial:
        return pd.DataFrame(values.T, sample.index, sample.alternative_labels.view(), copy=False)
    return pd.Series(values[-1] if sample.roles.outcome.is_binary else values, sample.index, name=name, copy=False)


def case_values(sample: Sample, function: Callable[[Block], Array], name: str) -> pd.Series:
    """(n,) values of each block: by case id in long data, and otherwise on the input's index."""
    if not sample.roles.long:
        values = row_values(sample, lambda block: function(block)[None])[0]
        return pd.Series(values, sample.index, name=name)
    return pd.Series(sample.by_case(thread_map(function, sample.blocks)), sample.case_index(), name=name)


def best(values: Array) -> Array:
    """(J, n) flags of the largest value in each case; of equal ones, the first. NaN in a case that has a NaN."""
    largest = values.max(axis=0)
    flags, unknown = values == largest, np.isnan(largest)
    if unknown.any() or np.count_nonzero(flags) != values.shape[1]:
        flags = np.arange(len(values))[:, None] == flags.argmax(axis=0)
    return np.where(unknown, np.nan, flags) if unknown.any() else flags


def _as_labels(sample: Sample, flags: Array, labels: tuple[Any, ...], name: str) -> pd.Series:
    """Chosen flags from `row_values`, as the values of an outcome column. Rows without one are missing."""
    codes = flags if sample.roles.long else np.arange(len(flags)) @ flags
    unknown = np.isnan(codes)
    picked = pd.Index(labels, tupleize_cols=False).take(np.where(unknown, 0, codes).astype(np.intp))
    series = pd.Series(picked, sample.index, name=name)
    return series.mask(unknown) if unknown.any() else series


def meaning(which: str) -> str:
    require_option("which", which, _WHICH)
    return _WHICH[which]


def predict(sample: Sample, population: Population, which: str) -> pd.Series | pd.DataFrame:
    if meaning(which) == "choice":
        return choices(sample, row_values(sample, lambda block: best(population.probabilities(block)), 0.0))
    reported = slice(1, None) if sample.roles.outcome.is_binary else slice(None)
    function, unavailable = (
        (population.utilities, np.nan) if meaning(which) == "utility" else (population.probabilities, 0.0)
    )
    return labelled(sample, row_values(sample, lambda block: function(block)[reported], unavailable))


def choices(sample: Sample, flags: Array) -> pd.Series:
    return _as_labels(sample, flags, (0, 1) if sample.roles.long else sample.alternatives, "choice")


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Displayed):
    """Predicted probabilities with standard errors. Intervals come from the log-odds, so they lie in [0, 1].

    Attributes
    ----------
    predicted, se : Series or DataFrame
        Shaped as ``predict`` gives them. ``estimate`` and ``bse`` are the same.
    """

    _log_odds: pd.Series | pd.DataFrame
    _error: pd.Series | pd.DataFrame
    _df: float = np.inf

    @property
    def predicted(self) -> pd.Series | pd.DataFrame:
        return expit(self._log_odds)

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        return self._error * (expit(self._log_odds) * expit(-self._log_odds)).to_numpy()

    estimate, bse = predicted, se

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits in columns 0 and 1."""
        return self.summary_frame(alpha).iloc[:, 2:].set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``predicted``, ``se``, ``ci_lower`` and ``ci_upper``; for an MNL, a row for each case and outcome."""
        odds, error = self._log_odds.to_numpy().reshape(-1), self._error.to_numpy().reshape(-1)
        predicted, reach = expit(odds), critical_value(alpha, self._df) * error
        columns = {"predicted": predicted, "se": error * predicted * expit(-odds)}
        columns |= {"ci_lower": expit(odds - reach), "ci_upper": expit(odds + reach)}
        index = self._log_odds.index
        return pd.DataFrame(
            columns, index if self._log_odds.ndim == 1 else stacked_index(index, self._log_odds.columns), copy=False
        )

    def _document(self) -> Document:
        head = Prediction(self._log_odds.iloc[:_ROWS_DISPLAYED], self._error.iloc[:_ROWS_DISPLAYED], self._df)
        notes = ["The first rows; summary_frame() has them all."] if len(self._error) > _ROWS_DISPLAYED else []
        return Document("Predicted probabilities", [frame_grid(head.summary_frame())], notes)


def _linear_log_odds(coefs: Array, block: Block, root: Array) -> tuple[Array, Array]:
    """A binary event's log-odds are its utility, (1, n); and their standard error."""
    changes = block.predictor(root.T)[:, 1:]
    return np.diff(block.utilities(coefs), axis=0), np.sqrt(np.einsum("djn,djn->jn", changes, changes))


def get_prediction(sample: Sample, population: Population, root: Array, df: float) -> Prediction:
    if not sample.blocks:
        nothing = labelled(sample, row_values(sample, population.probabilities))
        return Prediction(nothing, nothing)
    pieces = sample.with_blocks([piece for block in sample.blocks for piece in block.pieces(root.shape[1])])
    log_odds: Callable[[Block, Array], tuple[Array, Array]] = population.log_odds
    is_linear = population.kernel.is_linear_logit and population.jacobian is None
    if sample.roles.outcome.is_binary and is_linear:
        log_odds = partial(_linear_log_odds, population.vectors[0])
    odds, errors = row_values(pieces, lambda block: np.stack(log_odds(block, root)), 0.0)
    if sample.roles.long:
        odds[sample.unavailable] = -np.inf
    return Prediction(labelled(sample, odds), labelled(sample, errors), df)


def simulate(
    design: Design, sample: Sample, log_probabilities: Callable[[Block], Array], rng: np.random.Generator
) -> pd.Series | pd.DataFrame:
    """A new outcome: in each case the largest log-probability plus a standard Gumbel error; in each group, counts."""
    name = design.outcome_name
    if not design.grouped:
        flags = row_values(sample, lambda b: best(log_probabilities(b) + rng.gumbel(size=b.shape)), 0.0, threaded=False)
        return _as_labels(sample, flags, design.outcome_levels or design.alternatives, name)

    def counts(block: Block) -> Array:
        assert block.trials is not None
        trials = np.rint(block.trials)
        if (uneven := np.abs(trials - block.trials) > 1e-6).any():
            raise DataError(
                f"Groups must have whole sizes to be simulated; see {listing(sample.ids(block.cases[uneven]))}."
            )
        drawn = rng.multinomial(trials.astype(np.int64), Softmax(log_probabilities(block)).probabilities.T).T
        return drawn if design.roles.trials is None else drawn / trials

    values = row_values(sample, counts, 0.0, threaded=False)
    if len(design.outcome) == 2:
        return pd.DataFrame(values[::-1].T, sample.index, [factor.code for factor in design.outcome])
    return labelled(sample, values, name)
