"""The one result type of every derived quantity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Hypothesis
from logitchoice.adapter import ContrastResults
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.estimation.equations import labels_of, read_equations
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation import inference, labelling, ratios
from logitchoice.postestimation.inference import Hypotheses
from logitchoice.postestimation.origin import Origin
from logitchoice.postestimation.restating import InLogs, InProfile
from logitchoice.postestimation.tested import LinearTests
from logitchoice.report import numbers
from logitchoice.report.entries import Entry, Line
from logitchoice.report.meanings import level_facts
from logitchoice.report.summary import Displayed, Summary, estimates_grid
from logitchoice.report.tables import Document, Grid


def stacked_index(outer: pd.Index, inner: pd.Index) -> pd.MultiIndex:
    """Every inner label under every outer one."""
    parts = (outer.repeat(len(inner)), inner.take(np.tile(np.arange(len(inner)), len(outer))))
    return pd.MultiIndex.from_arrays([part.get_level_values(i) for part in parts for i in range(part.nlevels)])


def _parts(label: object) -> list[str]:
    """A label of an index as text, level by level."""
    if isinstance(label, tuple):
        return [str(part) for part in label]
    return [str(label)]


def _constraint_name(label: object) -> str:
    name = ":".join(_parts(label))
    # A bare number in a hypothesis has to stay a number.
    is_number = name.lstrip("-").replace(".", "", 1).isdigit()
    if is_number:
        return f"[{name}]"
    return name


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
    z: Array | None = None  # where the test is not of (estimate - null) / error
    facts: Mapping[str, str] = field(default_factory=dict)  # about the fit
    df: float = np.inf  # of the fit's covariance
    restate: Callable[[Hypotheses], Hypotheses] | None = None  # to the scale of ``interval`` and ``z``
    changes: Sequence[str] = ()  # for each value, what was changed to get it, as in "male vs female"; or nothing
    null: float = 0.0  # what `pvalues` test each estimate against
    is_share: Array | bool = False  # which values have intervals that are symmetric in the log-odds
    origin: Origin | None = None
    tested: bool = True  # After a regularised fit there are no tests or intervals.
    n_by: int = 0  # how many of the first levels of ``rows`` are observed groups, and not values that were set
    subjects: Sequence[Line] = ()  # what each value is of, where the values are functions of one parameter each
    variable: str = ""  # the one that was moved, where no label names it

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
        """Which values get a row. A table's empty cells do not; a Series keeps all."""
        return ~np.isnan(self.values) | (self.columns is None)

    @property
    def _labels(self) -> pd.Index:
        if self.columns is None:
            return self.rows[self._defined]
        return stacked_index(self.rows, self.columns)[self._defined]

    @property
    def errors(self) -> Array:
        """`bse`, flat."""
        return np.where(np.isnan(self.values), np.nan, np.sqrt(np.einsum("md,md->m", self.root, self.root)))

    @property
    def _z(self) -> Array:
        if not self.tested:
            return np.full(len(self.values), np.nan)
        if self.z is not None:
            return self.z
        return inference.z_values(self.values - self.null, self.errors)

    @property
    def _p(self) -> Array:
        return inference.p_values(self._z, self.df)

    @property
    def estimate(self) -> pd.Series | pd.DataFrame:
        """The estimates."""
        return self._shaped(self.values)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """Their standard errors."""
        return self._shaped(self.errors)

    margeff, margeff_se = estimate, bse

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        """Their test statistics."""
        return self._shaped(self._z)

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        """Two-sided p-values, against `null`: one for a ratio, and otherwise zero unless it was chosen."""
        return self._shaped(self._p)

    @documented(RESULT_OPTIONS)
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits.

        {parameters}

        Returns
        -------
        DataFrame
            A row for each estimate, with its lower limit in column 0 and its upper in column 1.
        """
        if self.interval:
            limits = self.interval(alpha)
        else:
            reach = inference.critical_value(alpha, self.df) * self.errors
            limits = (self.values - reach, self.values + reach)
        return pd.DataFrame(np.where(self.tested, np.column_stack(limits), np.nan)[self._defined], self._labels)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates.

        Returns
        -------
        DataFrame
            In the order of `summary_frame`.
        """
        root = self.root[self._defined]
        return pd.DataFrame(root @ root.T, self._labels, self._labels)

    def _hypotheses(self, r_matrix: Hypothesis) -> tuple[Hypotheses, Hypotheses]:
        """As they were stated, and as they are tested."""
        if not self.tested:
            raise LogitChoiceError("After fit_regularized, a test would ignore the selection. Use fit() on other data.")
        defined, values = read_equations(r_matrix, list(map(_constraint_name, self._labels)))
        matrix = np.zeros((len(defined), len(self.values)))
        matrix[:, self._defined] = defined
        stated = Hypotheses.of(matrix, values, self.values, self.root)
        if self.restate:
            return stated, self.restate(stated)
        return stated, stated

    def _in_words(self, r_matrix: Hypothesis) -> list[str]:
        return labels_of(r_matrix, list(map(_constraint_name, self._labels)))

    def _df_of(self, hypotheses: Hypotheses) -> float | Array:
        return self.df

    def _reach(self, hypotheses: Hypotheses, alpha: float) -> Array:
        return inference.critical_value(alpha, self.df) * hypotheses.errors

    def _quotients(self, tested: Hypotheses) -> Array:
        """Flags of the hypotheses that hold one ratio against another, and so are about their quotient."""
        if not isinstance(self.restate, InLogs):
            return np.zeros(len(tested.matrix), bool)
        on_logs = tested.matrix[:, len(self.values) :]
        return (np.abs(on_logs) == 1).sum(axis=1) == 2

    def _limits_of(self, stated: Hypotheses, tested: Hypotheses, alpha: float = 0.05) -> Array:
        """The interval of each hypothesis' left side. An estimate on its own has the one that `conf_int` gives."""
        limits = (stated.matrix @ stated.estimates)[:, None] + np.outer(self._reach(stated, alpha), [-1, 1])
        own = self.conf_int(alpha).to_numpy()
        for number, weights in enumerate(stated.matrix[:, self._defined]):
            if np.count_nonzero(weights) == 1:
                # A negative weight swaps the limits.
                limits[number] = np.sort(weights.sum() * own[weights != 0][0])
        quotients = self._quotients(tested)
        if quotients.any():
            in_logs = (tested.matrix @ tested.estimates)[:, None] + np.outer(self._reach(tested, alpha), [-1, 1])
            if isinstance(self.restate, InProfile):
                in_logs = self.restate.limits(tested, alpha)
            limits[quotients] = np.exp(in_logs[quotients])
        return limits

    def _as_quotient(self, test: LinearTests, tested: Hypotheses, number: int) -> None:
        """Show one row of a test as the quotient that it tests, where it would be a difference that it does not."""
        names = list(map(_constraint_name, self._labels))
        on_logs = tested.matrix[number, len(self.values) :][self._defined]
        test.effect[number] = np.exp(tested.matrix[number] @ tested.estimates)
        test.sd[number] = test.effect[number] * tested.errors[number]
        test.c_names[number] = (
            f"{names[on_logs.argmax()]} / {names[on_logs.argmin()]} = {np.exp(tested.values[number]):.10g}"
        )

    @documented(RESULT_OPTIONS)
    def t_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """Test linear hypotheses one by one, as in ``"bus = train"``.

        A cell of a table is named ``row:column``, and a label that is a number goes in brackets: ``"[1] = 0.5"``.
        A ratio is tested on the scale of its interval: an odds ratio in logs, for one. Two such ratios that are
        held equal are shown as their quotient.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        stated, tested = self._hypotheses(r_matrix)
        # After Firth's penalty, the signed root of the likelihood ratio stands in for z.
        z = self.restate.signed_roots(tested) if isinstance(self.restate, InProfile) else tested.z
        test = inference.t_test(stated, self._df_of(tested), z, self._in_words(r_matrix))
        test.conf_int = partial(self._limits_of, stated, tested)
        for number in np.flatnonzero(self._quotients(tested)).tolist():
            self._as_quotient(test, tested, number)
        return test

    @documented(RESULT_OPTIONS)
    def wald_test(self, r_matrix: Hypothesis) -> inference.ChiSquaredTest:
        """Test linear hypotheses jointly. Names are as in `t_test`.

        {parameters}

        Returns
        -------
        ChiSquaredTest
        """
        _, tested = self._hypotheses(r_matrix)
        statistic, rank = inference.wald_test(tested)
        name = "Wald"
        if isinstance(self.restate, InProfile):
            name, statistic = ratios.NAME, self.restate.joint(tested, statistic)
        return inference.joint_test(f"{name} test", statistic, rank, self.df, labels=self._in_words(r_matrix))

    @documented(RESULT_OPTIONS)
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A tidy table, with a row for each estimate.

        {parameters}

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``z``, ``p_value``, ``ci_lower`` and ``ci_upper``.
        """
        return self._frame(alpha)

    def _frame(self, alpha: float) -> pd.DataFrame:
        tests = np.column_stack([self.values, self.errors, self._z, self._p])[self._defined]
        return pd.DataFrame(np.hstack([tests, self.conf_int(alpha)]), self._labels, inference.FRAME_COLUMNS)

    def with_changes(self, changes: Sequence[str], cells: int) -> "Derived":
        """Say of each estimate what was changed. They run cell after cell, and in each cell change after change.

        Parameters
        ----------
        changes : list of str
            Such as ``"male vs female"``; empty for a slope.
        cells : int
            How many subgroups and settings there are.

        Returns
        -------
        Derived
        """
        each = len(self.values) // (cells * len(changes))
        if not any(changes):
            return self
        in_one_cell = [change for change in changes for _ in range(each)]
        return replace(self, changes=in_one_cell * cells)

    @property
    def _changes(self) -> list[str]:
        """`changes`, for each row of `summary_frame`."""
        return np.array(self.changes or [""] * len(self.values), object)[self._defined].tolist()

    @documented(RESULT_OPTIONS)
    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimates, with their tests and intervals.

        {parameters}

        Returns
        -------
        Summary
            To print, display or export.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.get_margeff().summary().data[1][:3]
        ['GPA', '0.4743', '0.1070']
        """
        return Summary(Document(self.title, [self._grid(alpha, self.df)], self._footer))

    def _grid(self, alpha: float, df: float, remarks: Mapping[int, str] | None = None) -> Grid:
        lines = self._subjects
        labels = labelling.shown_index(self._labels, labelling.roles_of(self.rows, self.columns, self.n_by), lines)
        factors = [line.heading({}) for line in lines]
        frame = self._frame(alpha).set_axis(labels)
        with_z = not np.isnan(self._z).all()
        return estimates_grid(frame, alpha, "estimate", None, remarks, df, self.tested, factors, with_z)

    @property
    def _all_facts(self) -> dict[str, str]:
        """`facts`, after the one that says whose probability a binary model's quantities are about."""
        specification = self.origin.specification if self.origin else {}
        if specification.get("events") is None or "Event" in self.facts or "variable" not in self._labels.names:
            return dict(self.facts)
        outcome, event = specification["outcomes"], specification["events"]
        # Counts of successes and failures are a sum of two columns, of which the first is the event.
        first, is_sum, _ = str(outcome).partition(" + ")
        return {"Event": first if is_sum and "(" not in first else f"{outcome} = {event}", **self.facts}

    @property
    def _counts(self) -> dict[str, float | None]:
        return {"nobs": self.origin.nobs, "n_units": self.origin.n_units} if self.origin else {}

    @property
    def _footer(self) -> list[str]:
        facts = {**level_facts(self._subjects, {}), **self._all_facts}
        if self.variable:
            facts = {"Variable": self.variable, **facts}
        for title, count in zip(("Cases in the fit", "People"), self._counts.values(), strict=False):
            if count is not None:
                facts[title] = numbers.count(count)
        return [*self.notes, *(f"{title}: {fact}." for title, fact in facts.items())]

    def _document(self) -> Document:
        return self.summary().document

    @documented(RESULT_OPTIONS)
    def table_entry(self, alpha: float) -> Entry:
        """What `compare` and the plots show of these estimates.

        {parameters}

        Returns
        -------
        Entry
        """
        figures = self._frame(alpha).to_numpy().tolist()
        lines = [line.with_figures(own) for line, own in zip(self._subjects, figures, strict=True)]
        facts = {"Shown": self.title[0].lower() + self.title[1:], **self._all_facts}
        entry = Entry(self, lines, facts, is_fit=False, null=self.null, notes=self.notes, counts=self._counts)
        return replace(entry, df=float(np.nan_to_num(self.df, posinf=np.inf).max()))

    @property
    def _subjects(self) -> list[Line]:
        """What each row of `summary_frame` is an estimate of."""
        if self.subjects:
            return list(self.subjects)
        roles = labelling.roles_of(self.rows, self.columns, self.n_by)
        return labelling.labelled_lines(self._labels, roles, self._changes, self.variable, self.origin)


def against(found: Derived, null: float) -> Derived:
    """The same estimates, tested against another value, as their tables then say."""
    stated = {"Tested against": f"{null:.10g}"} if found.tested else {}
    return replace(found, null=null, facts={**found.facts, **stated})


def as_ratios(found: Derived, logs: Array, root: Array) -> Derived:
    """The same estimates, with the tests and intervals of their logarithms, which have this root."""
    errors = np.linalg.norm(root, axis=1)
    interval = partial(inference.exponentiated_interval, logs, errors, df=found.df)
    return replace(found, null=1.0, interval=interval, z=inference.z_values(logs, errors), restate=InLogs(logs, root))


class DerivedFrame(pd.DataFrame):
    """A DataFrame of estimates that also has ``bse``, ``conf_int``, ``summary`` and the rest of `Derived`."""

    _metadata = ["_derived"]

    @classmethod
    def of(cls, derived: Derived) -> "DerivedFrame":
        frame = cls(derived.estimate)
        frame._derived = derived
        return frame

    @property
    def derived(self) -> Derived:
        return self._derived

    def table_entry(self, alpha: float) -> Entry:
        return self._derived.table_entry(alpha)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Derived, name):
            return getattr(self._derived, name)
        return super().__getattr__(name)
