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
from logitchoice.docstrings import RESULT_OPTIONS, documented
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
    "var": "variance",
}
_ROWS_DISPLAYED = 20


def row_values(
    sample: Sample, function: Callable[[Block], Array], unavailable: float = np.nan, threaded: bool = True
) -> Array:
    """(..., J, n) values of each block, as (..., input rows); with one row per case, as (..., J, input rows)."""
    size = len(sample.index)
    long = sample.roles.long
    uses_every_row = len(sample.rows) == size
    values = None
    for block, found in zip(sample.blocks, thread_map(function, sample.blocks, threaded), strict=True):
        if values is None:
            # The first block tells what the leading axes are. In long data its slots are rows of the input too.
            leading = found.shape[:-2] if long else found.shape[:-1]
            values = np.empty((*leading, size))
            if not uses_every_row:
                values.fill(np.nan)
        if long:
            values[..., block.rows] = found
        elif uses_every_row:
            # The rows are then consecutive, and a slice is faster.
            values[..., block.rows[0, 0] : block.rows[0, -1] + 1] = found
        else:
            values[..., block.rows[0]] = found
    if values is None:  # No case is complete.
        shape = (size,) if long else (len(sample.alternatives), size)
        values = np.full(shape, np.nan)
    if long:
        values[..., sample.unavailable] = unavailable
    return values


def labelled(sample: Sample, values: Array, name: str | None = None) -> pd.Series | pd.DataFrame:
    """What `row_values` gives, as users see it: for a binary outcome the event's, and for an MNL a column each."""
    if sample.roles.outcome.is_multinomial:
        return pd.DataFrame(values.T, sample.index, sample.alternative_labels.view(), copy=False)
    if sample.roles.outcome.is_binary:
        values = values[-1]
    return pd.Series(values, sample.index, name=name, copy=False)


def case_values(sample: Sample, function: Callable[[Block], Array], name: str) -> pd.Series:
    """(n,) values of each block: by case id in long data, and otherwise on the input's index."""
    if not sample.roles.long:
        values = row_values(sample, lambda block: function(block)[None])[0]
        return pd.Series(values, sample.index, name=name)
    return pd.Series(sample.by_case(thread_map(function, sample.blocks)), sample.case_index(), name=name)


def best(values: Array) -> Array:
    """(J, n) flags of the largest value in each case; of equal ones, the first. NaN in a case that has a NaN."""
    largest = values.max(axis=0)
    flags = values == largest
    unknown = np.isnan(largest)
    has_one_in_each = not unknown.any() and np.count_nonzero(flags) == values.shape[1]
    if has_one_in_each:
        return flags
    first = np.arange(len(values))[:, None] == flags.argmax(axis=0)
    if unknown.any():
        return np.where(unknown, np.nan, first)
    return first


def _as_labels(sample: Sample, flags: Array, labels: tuple[Any, ...], name: str) -> pd.Series:
    """Chosen flags from `row_values`, as the values of an outcome column. Rows without one are missing."""
    codes = flags
    if not sample.roles.long:
        codes = np.arange(len(flags)) @ flags  # the position of each case's flag
    unknown = np.isnan(codes)
    picked = pd.Index(labels, tupleize_cols=False).take(np.where(unknown, 0, codes).astype(np.intp))
    series = pd.Series(picked, sample.index, name=name)
    if unknown.any():
        return series.mask(unknown)
    return series


def meaning(which: str) -> str:
    require_option("which", which, _WHICH)
    return _WHICH[which]


def reported_slots(sample: Sample) -> slice:
    """Of a binary outcome, users see only the event's."""
    if sample.roles.outcome.is_binary:
        return slice(1, None)
    return slice(None)


def predict(sample: Sample, population: Population, which: str) -> pd.Series | pd.DataFrame:
    if meaning(which) == "choice":
        return choices(sample, row_values(sample, lambda block: best(population.probabilities(block)), 0.0))
    reported = reported_slots(sample)
    if meaning(which) == "utility":
        values = row_values(sample, lambda block: population.utilities(block)[reported])
    else:
        values = row_values(sample, lambda block: population.probabilities(block)[reported], unavailable=0.0)
    if meaning(which) == "variance":
        values = values * (1 - values)
    return labelled(sample, values)


def choices(sample: Sample, flags: Array) -> pd.Series:
    """In long data a flag for each row, and otherwise each case's label."""
    if sample.roles.long:
        return _as_labels(sample, flags, (0, 1), "choice")
    return _as_labels(sample, flags, sample.alternatives, "choice")


def misclassified(sample: Sample, population: Population) -> pd.Series:
    def of_block(block: Block) -> Array:
        hits = (block.outcome * best(population.probabilities(block))).sum(axis=0)
        return 1 - hits / (1 if block.trials is None else block.trials)

    return case_values(sample, of_block, "misclassified")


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
        """The probabilities."""
        return expit(self._log_odds)

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """Their standard errors."""
        return self._error * (expit(self._log_odds) * expit(-self._log_odds)).to_numpy()

    estimate, bse = predicted, se

    @documented(RESULT_OPTIONS)
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits.

        {parameters}

        Returns
        -------
        DataFrame
            The lower limits in column 0, and the upper in column 1.
        """
        return self.summary_frame(alpha).iloc[:, 2:].set_axis([0, 1], axis=1)

    @documented(RESULT_OPTIONS)
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The probabilities, with their errors and limits.

        {parameters}

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``; for an MNL, a row for each case and outcome.
        """
        odds = self._log_odds.to_numpy().reshape(-1)
        error = self._error.to_numpy().reshape(-1)
        predicted = expit(odds)
        reach = critical_value(alpha, self._df) * error
        columns = {
            "predicted": predicted,
            "se": error * predicted * expit(-odds),
            "ci_lower": expit(odds - reach),
            "ci_upper": expit(odds + reach),
        }
        index = self._log_odds.index
        if self._log_odds.ndim == 2:
            index = stacked_index(index, self._log_odds.columns)
        return pd.DataFrame(columns, index, copy=False)

    def _document(self) -> Document:
        head = Prediction(self._log_odds.iloc[:_ROWS_DISPLAYED], self._error.iloc[:_ROWS_DISPLAYED], self._df)
        notes = []
        if len(self._error) > _ROWS_DISPLAYED:
            notes.append("The first rows; summary_frame() has them all.")
        return Document("Predicted probabilities", [frame_grid(head.summary_frame())], notes)


def _linear_log_odds(coefs: Array, block: Block, root: Array) -> tuple[Array, Array]:
    """A binary event's log-odds are its utility, (1, n); and their standard error."""
    changes = block.predictor(root.T)[:, 1:]
    return np.diff(block.utilities(coefs), axis=0), np.sqrt(np.einsum("djn,djn->jn", changes, changes))


def get_prediction(sample: Sample, population: Population, root: Array, df: float) -> Prediction:
    if not sample.blocks:
        nothing = labelled(sample, row_values(sample, population.probabilities))
        return Prediction(nothing, nothing)
    # Each value has a derivative for each column of the root, so blocks are cut to keep their size.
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

    def chosen(block: Block) -> Array:
        return best(log_probabilities(block) + rng.gumbel(size=block.shape))

    def counts(block: Block) -> Array:
        assert block.trials is not None
        trials = np.rint(block.trials)
        uneven = np.abs(trials - block.trials) > 1e-6
        if uneven.any():
            raise DataError(
                f"Groups must have whole sizes to be simulated; see {listing(sample.ids(block.cases[uneven]))}."
            )
        probabilities = Softmax(log_probabilities(block)).probabilities
        drawn = rng.multinomial(trials.astype(np.int64), probabilities.T).T
        if design.roles.trials is None:
            return drawn
        return drawn / trials  # With ``trials``, the outcome is a share.

    # On one thread, so that the blocks take their draws in order.
    if not design.grouped:
        flags = row_values(sample, chosen, 0.0, threaded=False)
        return _as_labels(sample, flags, design.outcome_levels or design.alternatives, name)
    values = row_values(sample, counts, 0.0, threaded=False)
    if len(design.outcome) == 2:  # successes, and then failures
        return pd.DataFrame(values[::-1].T, sample.index, [factor.code for factor in design.outcome])
    return labelled(sample, values, name)
