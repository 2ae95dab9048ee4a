"""The results of every model. Each method is a line or two over `postestimation`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

import pandas as pd

from logitchoice._typing import Data, Label, Labels
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation import iia, priors, targets
from logitchoice.postestimation.comparison import likelihood_ratio
from logitchoice.postestimation.inference import ChiSquaredTest
from logitchoice.postestimation.rebasing import Rebasing
from logitchoice.public import public
from logitchoice.report import numbers
from logitchoice.report.entries import Entry
from logitchoice.report.summary import Displayed, Summary
from logitchoice.report.tables import Document
from logitchoice.results import summary
from logitchoice.results.conjoint import Conjoint
from logitchoice.storage import files
from logitchoice.storage.fits import Estimated

R = TypeVar("R", bound="ChoiceResults")

_SUMMARY_OPTIONS = RESULT_OPTIONS | {
    "yname": """str, optional
        Another name for the outcome.""",
    "xname": """list of str, optional
        Other names for the parameters.""",
    "title": """str, optional
        Another title.""",
}


@public
def load(path: str | os.PathLike[str], *, trusted: bool = False) -> "ChoiceResults":
    """Open results that were written by ``results.save``.

    Parameters
    ----------
    path : str or path
        The file.
    trusted : bool
        Let the stored formula, which is Python, call anything. By default it may call only functions that are known
        to be harmless, and a prediction that needs any other is refused. Loading itself never runs the formula.

    Returns
    -------
    ChoiceResults
        Of the class that was saved, and without the estimation rows: calls that need data must be given some.

    Examples
    --------
    >>> lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit().save("grades.json")
    >>> lc.load("grades.json").nobs
    32
    """
    return files.load(path, trusted)


class ChoiceResults(Displayed, Conjoint):
    """The results of a fit.

    Attributes
    ----------
    params : Series
        The estimates, by name.
    converged : bool
    mle_retvals : dict
        The number of iterations, the last Newton decrement, and why a search failed, if it did.
    cov_type : str
    model : ChoiceModel
    frozen_fit : Fit
        What was estimated, from which every other figure is computed.
    """

    # Display.

    def _additions(self) -> summary.Additions:
        """What a model's own results add to the summary."""
        return summary.Additions()

    def _document(self) -> Document:
        return self.summary().document

    @documented(RESULT_OPTIONS)
    def table_entry(self, alpha: float) -> Entry:
        """What `compare` and the plots show of these results.

        {parameters}

        Returns
        -------
        Entry
        """
        return summary.entry(self, self.frozen_fit, self.summary_frame(alpha))

    @documented(_SUMMARY_OPTIONS)
    @public
    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """The estimates and the facts of the fit.

        {parameters}

        Returns
        -------
        Summary
            To print, display or export.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.summary().tables[1].data[2]
        ['GPA', '2.840', '1.127', '2.52', '0.012', '0.6312', '5.049']
        """
        frame = self.summary_frame(alpha)
        if xname is not None:
            if len(xname) != len(frame):
                raise LogitChoiceError(f"xname must have {len(frame)} names, one for each parameter.")
            frame = frame.set_axis(xname)
        title = title or f"{type(self.model).__name__} results"
        return Summary(summary.document(self.frozen_fit, frame, alpha, title, yname, self._additions()))

    @documented(_SUMMARY_OPTIONS)
    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """As `summary`, but with DataFrames for its ``tables``.

        {parameters}

        Returns
        -------
        Summary
        """
        found = self.summary(yname, xname, title, alpha)
        statistic = numbers.statistic_name(self.frozen_fit.df)
        columns = ["Coef.", "Std.Err.", statistic, f"P>|{statistic}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        tables = [pd.DataFrame(found.tables[0].data), self.summary_frame(alpha).set_axis(columns, axis=1)]
        return Summary(found.document, tables)

    # Other fits.

    @public
    def lr_test(self, restricted: "ChoiceResults") -> ChiSquaredTest:
        """The likelihood-ratio test. It allows for spreads at zero. After Firth's penalty it is the penalised one.

        Parameters
        ----------
        restricted : ChoiceResults
            A fit to the same cases, of a special case of this model.

        Returns
        -------
        ChiSquaredTest

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> full = lc.Logit.from_formula("GRADE ~ GPA + PSI", spector).fit()
        >>> full.lr_test(lc.Logit.from_formula("GRADE ~ GPA + PSI", spector, constraints="GPA = PSI").fit())
        Likelihood-ratio test: chi2(1) = 0.312, p = 0.5768.
        """
        if not isinstance(restricted, ChoiceResults):
            raise LogitChoiceError("lr_test takes the results of a logitchoice fit: the restricted one.")
        for results in self, restricted:
            results.frozen_fit.require_uncalibrated("lr_test")
        return likelihood_ratio.lr_test(self.frozen_fit, restricted.frozen_fit)

    @public
    def iia_test(self, drop: Labels, method: Literal["suest", "hausman"] = "suest") -> ChiSquaredTest:
        """Test independence of irrelevant alternatives, by refitting without some.

        Parameters
        ----------
        drop : label or list
            The alternatives to leave out.
        method : {"suest", "hausman"}
            The joint sandwich, which is never negative; or the classical difference of covariances.

        Returns
        -------
        ChiSquaredTest
        """
        self.frozen_fit.require_uncalibrated("iia_test")
        return iia.iia_test(self.frozen_fit, drop, method)

    @public
    def with_priors(self: R, shares: Mapping[Any, float]) -> R:
        """Correct the constants, and their covariance, of a fit on a sample that was drawn on the outcome.

        Parameters
        ----------
        shares : dict
            Each alternative's share of the population.

        Returns
        -------
        ChoiceResults
            Its averages reweight any data that have the outcome column. Data without it count as the population's.
        """
        return type(self)(self.model, priors.corrected(self.frozen_fit, shares))

    @public
    def calibrate(self: R, shares: "Mapping[Any, float] | pd.Series", data: Data | None = None) -> R:
        """Move the constants until the predicted shares are these. Every other parameter stays as it is.

        Parameters
        ----------
        shares : dict or Series
            Each alternative's share. Of two, one is enough. Where only some have a constant, as an opt-out may, give
            only theirs.
        data : DataFrame, optional
            The cases that have these shares, such as a `market`. The default is the estimation data.

        Returns
        -------
        ChoiceResults
            Of the same class as these. The shares are taken as known, so on these data they have no error, while
            those of a scenario do. The fit statistics stay the sample's.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, case="individual", alt="mode")
        >>> model.fit().calibrate({1: 0.14, 2: 0.13, 3: 0.09, 4: 0.64}).shares().estimate.round(6).tolist()
        [0.14, 0.13, 0.09, 0.64]
        """
        return type(self)(self.model, targets.calibrated(self.frozen_fit, shares, data))

    @public
    def rebase(self: R, base: Label) -> R:
        """The same fit against another base, with no refit.

        Parameters
        ----------
        base : label
            The alternative whose constant and individual coefficients are to be zero.

        Returns
        -------
        ChoiceResults
            Of the same class as these, with the same kind of covariance.

        Examples
        --------
        >>> results = lc.MNL.from_formula("PID ~ selfLR", sm.datasets.anes96.load_pandas().data).fit()
        >>> results.rebase(6).summary_frame().loc["selfLR:0", ["estimate", "std_err"]].round(2).tolist()
        [-1.9, 0.13]
        """
        rebasing = Rebasing.of(self.frozen_fit, base)
        model = self.model.with_design(rebasing.design, rebasing.options, rebasing.dataset)
        return type(self)(model, rebasing.fit_of(model.problem))

    # Storage.

    def _estimated(self, with_rows: bool) -> Estimated:
        fit = self.frozen_fit
        solution = fit.solution if with_rows else fit.portable_solution()
        return Estimated(solution, fit.covariance, fit.priors, fit.calibration)

    @public
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a JSON file that holds none of the data's rows. Open it with `load`.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, an earlier one stays whole.
        """
        files.save(self.model, self._estimated(with_rows=False), path)

    load = staticmethod(load)

    def __reduce__(self) -> tuple[Any, ...]:
        return files.reduced(self.model, self._estimated(with_rows=self.frozen_fit.data.has_local_rows))

    @public
    def remove_data(self) -> None:
        """Forget the estimation rows, leaving what `save` keeps."""
        self.frozen_fit = self.frozen_fit.without_rows()
        self.model = self.model.with_problem(self.frozen_fit.problem)
