"""The one result type of every derived quantity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults

from logitchoice._typing import Array
from logitchoice.postestimation import inference
from logitchoice.report.entries import Entry, Line
from logitchoice.report.summary import Displayed, Summary, estimates_grid
from logitchoice.report.tables import Document


def stacked_index(outer: pd.Index, inner: pd.Index) -> pd.MultiIndex:
    """Every inner label under every outer one."""
    parts = (outer.repeat(len(inner)), inner.take(np.tile(np.arange(len(inner)), len(outer))))
    return pd.MultiIndex.from_arrays([part.get_level_values(i) for part in parts for i in range(part.nlevels)])


def _constraint_name(label: Any) -> str:
    name = ":".join(map(str, label)) if isinstance(label, tuple) else str(label)
    # A bare number in a hypothesis has to stay a number.
    return f"[{name}]" if name.lstrip("-").replace(".", "", 1).isdigit() else name


@dataclass(frozen=True, repr=False, eq=False)
class Derived(Displayed):
    """Estimates derived from a fit, with delta-method standard errors from its covariance.

    Attributes
    ----------
    estimate, bse, tvalues, pvalues : Series or DataFrame
        The first two also go by statsmodels' names, ``margeff`` and ``margeff_se``.
    """

    title: str
    values: Array  # (M,), row after row; NaN in cells that have no meaning
    root: Array  # (M, D)
    rows: pd.Index
    columns: pd.Index | None = None
    notes: Sequence[str] = ()
    interval: Callable[[float], tuple[Array, Array]] | None = None  # where it is not estimate +- z error
    z: Array | None = None  # where the test is not of estimate / error
    facts: Mapping[str, str] = field(default_factory=dict)  # about the fit

    def _shaped(self, values: Array) -> pd.Series | pd.DataFrame:
        if self.columns is None:
            return pd.Series(values, self.rows)
        return pd.DataFrame(values.reshape(len(self.rows), len(self.columns)), self.rows, self.columns)

    @property
    def _defined(self) -> Array:
        return ~np.isnan(self.values) | (self.columns is None)

    @property
    def _labels(self) -> pd.Index:
        return (self.rows if self.columns is None else stacked_index(self.rows, self.columns))[self._defined]

    @property
    def _errors(self) -> Array:
        return np.where(np.isnan(self.values), np.nan, np.sqrt(np.einsum("md,md->m", self.root, self.root)))

    @property
    def _z(self) -> Array:
        return inference.z_values(self.values, self._errors) if self.z is None else self.z

    @property
    def estimate(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self.values)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self._errors)

    margeff, margeff_se = estimate, bse

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self._z)

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        return self._shaped(inference.p_values(self._z))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits in columns 0 and 1, with a row for each estimate."""
        reach = inference.critical_value(alpha) * self._errors
        limits = self.interval(alpha) if self.interval else (self.values - reach, self.values + reach)
        return pd.DataFrame(np.column_stack(limits)[self._defined], self._labels)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates, in the order of `summary_frame`."""
        root = self.root[self._defined]
        return pd.DataFrame(root @ root.T, self._labels, self._labels)

    def _testable(self) -> tuple[list[str], Array, Array]:
        return list(map(_constraint_name, self._labels)), self.values[self._defined], self.root[self._defined]

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear hypotheses one by one, as in ``"bus = train"``.

        A cell of a table is named ``row:column``, and a label that is a number goes in brackets: ``"[1] = 0.5"``.
        """
        return inference.t_test(r_matrix, *self._testable())

    def wald_test(self, r_matrix: Any) -> inference.ChiSquaredTest:
        """Test linear hypotheses jointly. Names are as in `t_test`."""
        statistic, df = inference.wald_test(r_matrix, *self._testable())
        return inference.ChiSquaredTest("Wald test", statistic, inference.chi2_tail(statistic, df), df)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A tidy table, with a row for each estimate."""
        columns = np.column_stack([self.values, self._errors, self._z, inference.p_values(self._z)])[self._defined]
        return pd.DataFrame(np.hstack([columns, self.conf_int(alpha)]), self._labels, inference.FRAME_COLUMNS)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table to print."""
        notes = [*self.notes, *(f"{title}: {fact}." for title, fact in self.facts.items())]
        return Summary(Document(self.title, [estimates_grid(self.summary_frame(alpha), alpha, "estimate")], notes))

    def _document(self) -> Document:
        return self.summary().document

    def _entry(self, alpha: float) -> Entry:
        lines = []
        for label, *figures in self.summary_frame(alpha).itertuples(name=None):
            parts = [str(part) for part in (label if isinstance(label, tuple) else [label])]
            column, alternative = (None, None) if self.columns is None else (":".join(parts[:-1]), parts[-1])
            lines.append(Line(":".join(parts), *figures, column=column, alternative=alternative))
        return Entry(self, lines, {"Shown": self.title[0].lower() + self.title[1:], **self.facts}, is_fit=False)


class DerivedFrame(pd.DataFrame):
    """A DataFrame of estimates that also has ``bse``, ``conf_int``, ``summary`` and the rest of `Derived`."""

    _metadata = ["_derived"]

    @classmethod
    def of(cls, derived: Derived) -> "DerivedFrame":
        frame = cls(derived.estimate)
        frame._derived = derived
        return frame

    def _entry(self, alpha: float) -> Entry:
        return self._derived._entry(alpha)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Derived, name):
            return getattr(self._derived, name)
        return super().__getattr__(name)
