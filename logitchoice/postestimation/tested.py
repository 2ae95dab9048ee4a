"""statsmodels' types of test results, made to display as tables that say what was tested."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.adapter import ContrastResults, MultiCompResult, WaldTestResults
from logitchoice.exceptions import LogitChoiceError, require_alpha
from logitchoice.report import numbers
from logitchoice.report.summary import Displayed, Summary, estimates_grid
from logitchoice.report.tables import Document, Grid, Row, figures, words


def joint_frame(labels: Sequence[str], tests: Sequence[tuple[float, float, int]], df_denom: float) -> pd.DataFrame:
    """From each test's statistic, p-value and degrees of freedom. They are F tests where ``df_denom`` is finite."""
    frame = pd.DataFrame(tests, list(labels), ["statistic", "pvalue", "df_constraint"])
    if np.isfinite(df_denom):
        frame["df_denom"] = df_denom
    return frame


def _joint_grid(frame: pd.DataFrame, above: Sequence[str] = ()) -> Grid:
    """A `joint_frame`, under some rows of labels alone."""
    degrees = {"df": frame.df_constraint}
    name = "chi2"
    if "df_denom" in frame:
        degrees["df denom"], name = frame.df_denom, "F"
    rows = [Row(words(label, *[""] * (len(degrees) + 2))) for label in above]
    for label, statistic, pvalue, *df in zip(
        frame.index, frame.statistic, frame.pvalue, *degrees.values(), strict=True
    ):
        texts = [numbers.statistic(statistic, 3), *map(numbers.count, df), numbers.p_value(pvalue)]
        rows.append(Row([*words(label), *figures(texts)], ruled=bool(above)))
    return Grid([words("", name, *degrees, f"P>{name}")], rows)


def joint_document(title: str, constraints: Sequence[str], frame: pd.DataFrame, notes: Sequence[str] = ()) -> Document:
    """One test, with a row for each of its constraints."""
    if len(constraints) > 1:
        return Document(title, [_joint_grid(frame.set_axis(["Jointly"]), constraints)], notes)
    return Document(title, [_joint_grid(frame.set_axis(list(constraints) or ["Test"]))], notes)


class _Table(Displayed):
    def __str__(self) -> str:
        return repr(self)


class _Contrasts(_Table, ContrastResults):
    c_names: list[str]

    def _labels(self, xname: Sequence[str] | None) -> list[str]:
        if xname is not None and len(xname) != len(self.c_names):
            raise LogitChoiceError(f"xname must have {len(self.c_names)} names, one for each constraint.")
        return list(self.c_names if xname is None else xname)

    def _document(self) -> Document:
        return self.summary().document


class LinearTests(_Contrasts):
    """Hypotheses that are tested one by one. ``coef`` is each one's terms, with those on the right taken off."""

    def summary_frame(self, xname: Sequence[str] | None = None, alpha: float = 0.05) -> pd.DataFrame:
        require_alpha(alpha)
        return super().summary_frame(self._labels(xname), alpha)

    def summary(self, xname: Sequence[str] | None = None, alpha: float = 0.05, title: str | None = None) -> Summary:
        df = np.max(self.df_denom) if self.distribution == "t" else np.inf  # Pooled estimates each have their own.
        grid = estimates_grid(self.summary_frame(xname, alpha), alpha, df=df)
        return Summary(Document("Tests of constraints" if title is None else title, [grid]))


class JointTest(_Contrasts):
    """Hypotheses that are tested at once."""

    name: str
    df: int

    def summary_frame(self, xname: Sequence[str] | None = None) -> pd.DataFrame:
        df_denom = self.df_denom if self.distribution == "F" else np.inf
        return joint_frame([", ".join(self._labels(xname))], [(self.statistic, self.pvalue, self.df)], df_denom)

    def summary(self, xname: Sequence[str] | None = None, *, title: str | None = None) -> Summary:
        return Summary(joint_document(self.name if title is None else title, self._labels(xname), self.summary_frame()))


class JointTests(_Table, WaldTestResults):
    """A joint test in each row of ``table``."""

    def __init__(self, title: str, table: pd.DataFrame) -> None:
        super().__init__(None, "F" if "df_denom" in table else "chi2", None, table=table)
        self.title = title
        self.pvalue = self.pvalues

    def summary(self) -> Summary:
        return Summary(Document(self.title, [_joint_grid(self.table)]))

    def _document(self) -> Document:
        return self.summary().document


class PairwiseTests(_Table, MultiCompResult):
    """The differences between a factor's levels. ``result_frame`` has them, with their adjusted p-values."""

    def __init__(self, term: str, frame: pd.DataFrame, contrasts: Array, coding: Array, df: float) -> None:
        super().__init__(
            result_frame=frame,
            contrasts=contrasts,
            term=term,
            contrast_labels=frame.index.tolist(),
            term_encoding_matrix=coding,
        )
        self._df = df

    def summary_frame(self) -> pd.DataFrame:
        return self.result_frame.copy()

    def summary(self) -> Summary:
        plain = estimates_grid(self.result_frame.iloc[:, :6], 0.05, df=self._df)
        adjusted = self.result_frame.filter(like="pvalue-")
        header = [*plain.header[0], *words(*(f"P ({name.removeprefix('pvalue-')})" for name in adjusted.columns))]
        rows = [
            Row([*row.cells, *figures(map(numbers.p_value, values))])
            for row, values in zip(plain.rows, adjusted.to_numpy(), strict=True)
        ]
        note = f"The p-values on the right allow for {adjusted.iloc[:, 0].count()} tests; the intervals do not."
        return Summary(Document(f"Differences between the levels of {self.term}", [Grid([header], rows)], [note]))

    def _document(self) -> Document:
        return self.summary().document
