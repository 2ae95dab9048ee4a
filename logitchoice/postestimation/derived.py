"""The one result type of every derived quantity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.adapter import ContrastResults
from logitchoice.estimation.equations import read_equations
from logitchoice.postestimation import inference, ratios
from logitchoice.postestimation.inference import Hypotheses
from logitchoice.postestimation.restating import InProfile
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
    df: float = np.inf  # of the fit's covariance
    restate: Callable[[Hypotheses], Hypotheses] | None = None  # to the scale of ``interval`` and ``z``
    changes: Sequence[str] = ()  # for each value, what was changed to get it, as in "male vs female"; or nothing
    null: float = 0.0  # what `pvalues` test each estimate against

    def __setstate__(self, state: Mapping[str, object]) -> None:
        # In pickles of version 0.1, odds ratios are known only by their interval.
        is_ratio = getattr(state.get("interval"), "func", None) is inference.exponentiated_interval
        vars(self).update({"null": float(is_ratio), **state})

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
    def errors(self) -> Array:
        """`bse`, flat."""
        return np.where(np.isnan(self.values), np.nan, np.sqrt(np.einsum("md,md->m", self.root, self.root)))

    @property
    def _z(self) -> Array:
        return inference.z_values(self.values, self.errors) if self.z is None else self.z

    @property
    def estimate(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self.values)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self.errors)

    margeff, margeff_se = estimate, bse

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self._z)

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        return self._shaped(inference.p_values(self._z, self.df))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits in columns 0 and 1, with a row for each estimate."""
        reach = inference.critical_value(alpha, self.df) * self.errors
        limits = self.interval(alpha) if self.interval else (self.values - reach, self.values + reach)
        return pd.DataFrame(np.column_stack(limits)[self._defined], self._labels)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates, in the order of `summary_frame`."""
        root = self.root[self._defined]
        return pd.DataFrame(root @ root.T, self._labels, self._labels)

    def _hypotheses(self, r_matrix: Any) -> tuple[Hypotheses, Hypotheses]:
        """As they were stated, and as they are tested."""
        defined, values = read_equations(r_matrix, list(map(_constraint_name, self._labels)))
        matrix = np.zeros((len(defined), len(self.values)))
        matrix[:, self._defined] = defined
        stated = Hypotheses.of(matrix, values, self.values, self.root)
        return stated, self.restate(stated) if self.restate else stated

    def _limits_of(self, stated: Hypotheses, alpha: float = 0.05) -> Array:
        """The interval of each hypothesis' left side. An estimate on its own has the one that `conf_int` gives."""
        reach = inference.critical_value(alpha, self.df) * stated.errors
        limits = (stated.matrix @ stated.estimates)[:, None] + np.outer(reach, [-1, 1])
        own = self.conf_int(alpha).to_numpy()
        for number, weights in enumerate(stated.matrix[:, self._defined]):
            if np.count_nonzero(weights) == 1:
                limits[number] = np.sort(weights.sum() * own[weights != 0][0])
        return limits

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear hypotheses one by one, as in ``"bus = train"``.

        A cell of a table is named ``row:column``, and a label that is a number goes in brackets: ``"[1] = 0.5"``.
        A ratio is tested on the scale of its interval: an odds ratio in logs, for one.
        """
        stated, tested = self._hypotheses(r_matrix)
        z = self.restate.signed_roots(tested) if isinstance(self.restate, InProfile) else tested.z
        test = inference.t_test(stated, self.df, z)
        test.conf_int = partial(self._limits_of, stated)
        return test

    def wald_test(self, r_matrix: Any) -> inference.ChiSquaredTest:
        """Test linear hypotheses jointly. Names are as in `t_test`."""
        tested = self._hypotheses(r_matrix)[1]
        statistic, rank = inference.wald_test(tested)
        if isinstance(self.restate, InProfile):
            return inference.joint_test(f"{ratios.NAME} test", self.restate.joint(tested, statistic), rank, self.df)
        return inference.joint_test("Wald test", statistic, rank, self.df)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A tidy table, with a row for each estimate."""
        columns = np.column_stack([self.values, self.errors, self._z, inference.p_values(self._z, self.df)])[
            self._defined
        ]
        return pd.DataFrame(np.hstack([columns, self.conf_int(alpha)]), self._labels, inference.FRAME_COLUMNS)

    def with_changes(self, changes: Sequence[str], cells: int) -> "Derived":
        """Say of each estimate what was changed. They run cell after cell, and in each cell change after change."""
        each = len(self.values) // (cells * len(changes))
        listed = [change for change in changes for _ in range(each)] * cells
        return replace(self, changes=listed) if any(changes) else self

    @property
    def _changes(self) -> list[str]:
        """`changes`, for each row of `summary_frame`."""
        return np.array(self.changes or [""] * len(self.values), object)[self._defined].tolist()

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table to print."""
        frame = self.summary_frame(alpha)
        if any(self.changes):
            frame = frame.set_index(pd.Index(self._changes, name="change"), append=True)
        notes = [*self.notes, *(f"{title}: {fact}." for title, fact in self.facts.items())]
        return Summary(Document(self.title, [estimates_grid(frame, alpha, "estimate", df=self.df)], notes))

    def _document(self) -> Document:
        return self.summary().document

    def table_entry(self, alpha: float) -> Entry:
        lines = []
        rows = self.summary_frame(alpha).itertuples(name=None)
        for (label, *figures), change in zip(rows, self._changes, strict=True):
            parts = [str(part) for part in (label if isinstance(label, tuple) else [label])]
            column, alternative = (None, None) if self.columns is None else (":".join(parts[:-1]), parts[-1])
            lines.append(Line(":".join(parts), *figures, column=column, alternative=alternative, change=change))
        return Entry(
            self, lines, {"Shown": self.title[0].lower() + self.title[1:], **self.facts}, is_fit=False, null=self.null
        )


class DerivedFrame(pd.DataFrame):
    """A DataFrame of estimates that also has ``bse``, ``conf_int``, ``summary`` and the rest of `Derived`."""

    _metadata = ["_derived"]

    @classmethod
    def of(cls, derived: Derived) -> "DerivedFrame":
        frame = cls(derived.estimate)
        frame._derived = derived
        return frame

    def table_entry(self, alpha: float) -> Entry:
        return self._derived.table_entry(alpha)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Derived, name):
            return getattr(self._derived, name)
        return super().__getattr__(name)
