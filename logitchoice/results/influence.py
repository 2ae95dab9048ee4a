"""What ``get_influence`` returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtrc

from logitchoice._typing import Array, Labelled
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_alpha, require_option, unknown
from logitchoice.postestimation import fit_quality
from logitchoice.postestimation.deletion import Deletions
from logitchoice.public import public
from logitchoice.report import influence as plots
from logitchoice.report.summary import Displayed, frame_grid
from logitchoice.report.tables import Document
from logitchoice.results.predictions import Predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 10
_PLOT_OPTIONS = {
    "ax": """matplotlib Axes, optional
        Where to draw. The default is a new figure.""",
}
# What plot_index draws: the attribute and its label, by each name that statsmodels knows it by.
_MEASURES = {
    name: (names[0], label)
    for label, names in {
        "Cook's distance": ("cooks_distance", "cooks", "cook", "cooks_d"),
        "Leverage": ("hat_matrix_diag", "hat", "hat_diag", "leverage"),
        "Studentized residual": ("resid_studentized", "resid_student"),
        "Pearson residual": ("resid",),
        "DFBETAS": ("dfbetas", "dfbeta"),
        "Change in the estimate": ("d_params",),
        "Change in the probability": ("d_fittedvalues",),
        "Scaled change in the probability": ("d_fittedvalues_scaled",),
    }.items()
    for name in names
}


class Influence(Displayed):
    """How much each case moves the estimates, under statsmodels' names. Each measure is computed when first read.

    Values are on the input's index, with NaN for a row that the fit left out; in long data, by case id; and where
    tastes vary, by person. A change is the estimate less that without the case, to one Newton step.

    Attributes
    ----------
    results : ChoiceResults
        The fit that it describes.
    """

    def __init__(self, results: Predictions) -> None:
        self.results = results
        self._fit = results.frozen_fit
        self._deletions = Deletions(self._fit)

    def __reduce__(self) -> tuple[Any, ...]:
        return Influence, (self.results,)

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._deletions.index, name=name, copy=False)

    @property
    def _is_binary(self) -> bool:
        return self._fit.design.roles.outcome.is_binary

    @cached_property
    @public
    def hat_matrix_diag(self) -> pd.Series:
        """Leverage: each case's share of the information. In a plain logit they add up to the free parameters."""
        return self._series(self._deletions.leverage(), "hat_diag")

    @cached_property
    @public
    def cooks_distance(self) -> tuple[pd.Series, pd.Series]:
        """Cook's distance under the fit's covariance, and its upper tail in F, which is a yardstick and not a test."""
        distances = self._deletions.cooks_distance()
        n_free = self._fit.space.n_free
        tails = fdtrc(n_free, self._fit.data.census.n_cases - n_free, distances)
        return self._series(distances, "cooks_d"), self._series(tails, "pvalue")

    @cached_property
    @public
    def d_params(self) -> pd.DataFrame:
        """The change in each parameter."""
        changes = self._deletions.parameter_changes()
        return pd.DataFrame(changes, self._deletions.index, self._fit.space.names, copy=False)

    @cached_property
    def dfbetas(self) -> pd.DataFrame:
        """Those changes over the standard errors. NaN for a parameter that is fixed."""
        return self.d_params / self._fit.errors

    @cached_property
    def params_one(self) -> pd.DataFrame:
        """The estimates without each case."""
        return self._fit.params - self.d_params

    @cached_property
    @public
    def resid(self) -> Labelled:
        """Pearson's residuals, shaped as ``predict`` gives them."""
        return fit_quality.pearson_residuals(self._fit.data.sample, self._fit.population)

    @cached_property
    @public
    def resid_studentized(self) -> pd.Series:
        """Pearson's residuals, allowing for leverage. With several outcomes, the length of the case's residuals."""
        return self._series(self._deletions.studentized_residuals(), "standard_resid")

    @cached_property
    @public
    def d_fittedvalues(self) -> Labelled:
        """The change in the case's own probabilities, shaped as ``predict`` gives them."""
        return self._deletions.probability_changes(scaled=False)

    @cached_property
    @public
    def d_fittedvalues_scaled(self) -> Labelled:
        """The same, over the probabilities' standard errors."""
        return self._deletions.probability_changes(scaled=True)

    def resid_score_factor(self) -> pd.Series:
        """The score of the index over its standard deviation, which in a logit is `resid_studentized`.

        Returns
        -------
        Series
        """
        return self.resid_studentized

    def _position(self, parameter: int | str) -> int:
        names = list(self._fit.space.names)
        if parameter in names:
            return names.index(str(parameter))
        if isinstance(parameter, int | np.integer) and -len(names) <= parameter < len(names):
            return int(parameter) % len(names)
        raise LogitChoiceError(unknown("parameter", parameter, names))

    @documented(
        {},
        joint="""bool
            One quadratic form for each case; or else each parameter's score over its standard deviation.""",
        index="""list of str or int, optional
            The parameters to take, by name or position. The default is all.""",
        studentize="""bool
            Whether to divide by the root of one less the leverage. For Logit.""",
    )
    @public
    def resid_score(
        self, joint: bool = True, index: Sequence[int | str] | None = None, studentize: bool = False
    ) -> Labelled:
        """Each case's score, measured against the information.

        {parameters}

        Returns
        -------
        Series or DataFrame
        """
        if studentize and not self._is_binary:
            raise LogitChoiceError("studentize is for Logit. With several outcomes, use resid_studentized.")
        positions = None if index is None else np.array([self._position(each) for each in one_or_many(index)])
        values = self._deletions.score_statistics(joint, positions)
        if studentize:
            values = (values.T / np.sqrt(1 - self.hat_matrix_diag.to_numpy())).T
        if joint:
            return self._series(values, "resid_score")
        names = pd.Index(self._fit.space.names)
        return pd.DataFrame(values, self._deletions.index, names if positions is None else names[positions])

    def _measures(self) -> dict[str, pd.Series]:
        """Those that have one value for each case, by their columns in `summary_frame`."""
        measures = {"cooks_d": self.cooks_distance[0]}
        if not self._deletions.by_person:
            measures |= {"standard_resid": self.resid_studentized, "hat_diag": self.hat_matrix_diag}
        if self._is_binary:
            measures["dffits_internal"] = self.d_fittedvalues_scaled
        return measures

    def summary_frame(self) -> pd.DataFrame:
        """The measures side by side.

        Returns
        -------
        DataFrame
            ``dfb_<parameter>`` and ``cooks_d``; unless tastes vary, ``standard_resid`` and ``hat_diag``; and for
            Logit, ``dffits_internal``.
        """
        measures = self._measures()
        values = np.vstack([self.d_params.to_numpy().T / self._fit.errors[:, None], *measures.values()])
        columns = [*(f"dfb_{name}" for name in self._fit.space.names), *measures]
        return pd.DataFrame(values.T, self._deletions.index, columns, copy=False)

    def _document(self) -> Document:
        rows = plots.largest(self.cooks_distance[0].to_numpy(), _MOST_NAMED)
        columns = {name: each.to_numpy()[rows] for name, each in self._measures().items()}
        grid = frame_grid(pd.DataFrame(columns, self._deletions.index[rows]))
        return Document("Influence", [grid], ["The largest by Cook's distance; summary_frame() has them all."])

    @documented(
        _PLOT_OPTIONS,
        external="""bool, optional
            Only False: residuals are studentized without a refit.""",
        alpha="""float
            A case is named if its residual is beyond this level, or its leverage is over twice the mean. Of those,
            the ten largest bubbles are.""",
        criterion="""{"cooks", "dffits"}
            What the bubbles' areas show. The second is `d_fittedvalues_scaled`, for Logit.""",
        size="""float
            The width of the largest bubble, in points.""",
        plot_alpha="""float
            The bubbles' opacity.""",
    )
    @public
    def plot_influence(
        self,
        external: bool | None = None,
        alpha: float = 0.05,
        criterion: Literal["cooks", "dffits"] = "cooks",
        size: float = 24,
        plot_alpha: float = 0.6,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Plot studentized residuals against leverage.

        {parameters}

        Returns
        -------
        Figure

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> figure = results.get_influence().plot_influence()
        """
        require_alpha(alpha)
        criterion_name = str(criterion).lower()
        require_option("criterion", criterion_name, ("cooks", "dffits") if self._is_binary else ("cooks",))
        if external:
            raise LogitChoiceError("external=True would need a refit without each case. Use external=False.")
        leverage, residuals = self.hat_matrix_diag, self.resid_studentized.to_numpy()
        sizes = np.abs((self.cooks_distance[0] if criterion_name == "cooks" else self.d_fittedvalues_scaled).to_numpy())
        census = self._fit.data.census
        n_slots = census.rows_per_case if self._fit.design.roles.long else len(self._fit.design.alternatives)
        stands_out = (residuals**2 > chdtri(n_slots - 1, alpha)) | (leverage.to_numpy() > 2 * leverage.mean())
        named = plots.largest(np.where(stands_out, sizes, np.nan), _MOST_NAMED)
        return plots.bubble_plot(leverage, residuals, sizes, named, size, plot_alpha, ax)

    def _one_measure(self, y_var: str, idx: int | str | None) -> tuple[pd.Series, str]:
        """Its values, and its label."""
        require_option("y_var", y_var, _MEASURES)
        attribute, label = _MEASURES[y_var]
        values = self.cooks_distance[0] if attribute == "cooks_distance" else getattr(self, attribute)
        if values.ndim == 1:
            return values, label
        if idx is None:
            raise LogitChoiceError(f"{attribute} has several columns. Say which, as in idx={values.columns[-1]!r}.")
        column = idx if attribute not in ("dfbetas", "d_params") else values.columns[self._position(idx)]
        if column not in values.columns:
            raise LogitChoiceError(unknown("outcome", column, values.columns))
        return values[column], f"{label}: {column}"

    @documented(
        _PLOT_OPTIONS,
        y_var="""str
            ``"cooks"``, ``"hat"``, ``"dfbeta"``, ``"resid_studentized"``, or the name of another measure.""",
        threshold="""float or "all", optional
            Cases further than this from zero are named. The default names the ten furthest.""",
        title="""str, optional
            The plot's.""",
        idx="""str or int, optional
            Where the measure has several columns: the parameter, by name or position, or the outcome.""",
    )
    @public
    def plot_index(
        self,
        y_var: str = "cooks",
        threshold: float | Literal["all"] | None = None,
        title: str | None = None,
        ax: "Axes | None" = None,
        idx: int | str | None = None,
    ) -> "Figure":
        """Plot one measure for each case in turn.

        {parameters}

        Returns
        -------
        Figure

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> figure = results.get_influence().plot_index("dfbeta", idx="GPA", threshold=0.3)
        """
        values, label = self._one_measure(y_var, idx)
        if threshold is None:
            named = plots.largest(values.to_numpy(), _MOST_NAMED)
        elif isinstance(threshold, str):
            require_option("threshold", threshold, ("all",))
            named = np.flatnonzero(values.notna())
        else:
            named = np.flatnonzero(values.abs() > threshold)
        return plots.index_plot(values, label, named, title, ax)
