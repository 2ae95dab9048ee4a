"""The quantities that results derive, each with its standard errors."""

from collections.abc import Callable
from typing import Literal

import pandas as pd

from logitchoice._typing import At, By, Data, Label, Labels
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.postestimation import contrasts, effects, functions, odds, shares
from logitchoice.postestimation.atexog import Atexog
from logitchoice.postestimation.contrasts import Step, Values
from logitchoice.postestimation.derived import Derived
from logitchoice.public import public
from logitchoice.results.diagnostics import Diagnostics

_OPTIONS = RESULT_OPTIONS | {
    "variable": """str
        A numeric column of the data.""",
    "variables": """str or list, optional
        The columns to report on. The default is all that the model uses.""",
}


class Quantities(Diagnostics):
    """`Predictions`, and their averages and ratios. See `ChoiceResults`."""

    @documented(
        _OPTIONS,
        baseline="""DataFrame, optional
            Data from whose shares to measure the change.""",
        rule="""{"probability", "first_choice"}
            Average the probabilities; or let each person, draw or class take the alternative of highest systematic
            utility, with ties split equally. Errors and intervals then come from draws of the parameters.""",
        seed="""int
            For those draws.""",
    )
    @public
    def shares(
        self,
        data: Data | None = None,
        baseline: Data | None = None,
        *,
        by: By = None,
        at: At | None = None,
        conditional: bool = False,
        rule: Literal["probability", "first_choice"] = "probability",
        seed: int = 0,
    ) -> Derived:
        """The mean probability of each alternative, or its change.

        {parameters}

        Returns
        -------
        Derived

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> results.shares(at={"PSI": [0, 1]}).estimate[1].round(2).tolist()
        [0.18, 0.55]
        """
        return shares.shares(self.frozen_fit, data, baseline, by, at, conditional, rule, seed)

    @documented(
        _OPTIONS,
        at="""{"overall", "mean", "median", "zero", "all"} or dict
            Average over cases; evaluate at one typical case; give every case's, without errors; or set columns.""",
        method="""{"dydx", "eyex", "dyex", "eydx"}
            An ``e`` takes that side in logs.""",
        atexog="""dict or array, optional
            ``{name, or position in exog: value}``, set before ``at`` applies. A value is for everyone, or one for each
            row. An array stands for ``exog``, or one row of it. Names alone are read as ``variables``.""",
        dummy="""bool
            Treat numeric 0/1 columns as factors, which always give changes from their base level.""",
        count="""bool
            For whole numbers from zero up, other than dummies, give half the change from one less to one more.""",
    )
    @public
    def get_margeff(
        self,
        at: Literal["overall", "mean", "median", "zero", "all"] | At = "overall",
        method: Literal["dydx", "eyex", "dyex", "eydx"] = "dydx",
        atexog: Atexog | None = None,
        dummy: bool = False,
        count: bool = False,
        *,
        variables: Labels | None = None,
        data: Data | None = None,
        by: By = None,
    ) -> Derived:
        """The effect of each data column on the probabilities, through every term that uses it, the scale's too.

        {parameters}

        Returns
        -------
        Derived
            Logit: by variable. Traits of the chooser: variables by alternatives. An attribute: as `elasticities`.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> results.get_margeff(dummy=True).estimate.round(2).to_dict()
        {'GPA': 0.4, 'PSI': 0.36}
        """
        return effects.marginal_effects(self.frozen_fit, at, method, atexog, dummy, count, variables, data, by)

    @documented(
        _OPTIONS,
        kind="""{"difference", "ratio", "odds_ratio"}
            How two mean probabilities are compared. Ratios are tested against 1, on the log scale.""",
        pairs="""{"base", "all"}
            Each level against the base, or against every earlier one.""",
        values="""sequence or dict, optional
            The values to compare, the base first. Among several variables it is for those that have no levels; or give
            ``{column: values}``.""",
        step="""float or dict, optional
            Compare everyone's own value plus this with their own value. Among several variables, as ``values``.""",
    )
    @public
    def contrasts(
        self,
        variables: Labels | None = None,
        kind: Literal["difference", "ratio", "odds_ratio"] = "difference",
        *,
        pairs: Literal["base", "all"] = "base",
        values: Values | None = None,
        step: Step | None = None,
        data: Data | None = None,
        by: By = None,
        at: At | None = None,
    ) -> Derived:
        """Compare the mean probabilities with everyone at one value of a column, and at another.

        Factors and 0/1 columns are compared by their levels. Any other number needs ``values`` or ``step``.

        {parameters}

        Returns
        -------
        Derived
            Shaped as `get_margeff`.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> results.contrasts("PSI", kind="ratio").estimate.round(2).to_dict()
        {'PSI': 3.02}
        >>> results.contrasts("GPA", values=(2.5, 3.5)).estimate.round(2).to_dict()
        {'GPA': 0.44}
        """
        return contrasts.contrasts(self.frozen_fit, variables, kind, pairs, values, step, data, by, at)

    @documented(
        _OPTIONS,
        average="""{"probability", "simple"}
            The elasticity of the aggregate share, or the mean over the cases that offer both alternatives.""",
    )
    @public
    def elasticities(
        self,
        variable: Label,
        average: Literal["probability", "simple"] = "probability",
        *,
        data: Data | None = None,
        by: By = None,
        at: At | None = None,
        conditional: bool = False,
    ) -> Derived:
        """The percentage change in each share, for one percent more of a column.

        {parameters}

        Returns
        -------
        Derived
            Rows are the alternative whose share responds; columns, the one whose attribute changes.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, case="individual", alt="mode")
        >>> model.fit().elasticities("gc").estimate[1].round(2).tolist()
        [-0.77, 0.21, 0.24, 0.41]
        """
        return effects.elasticities(self.frozen_fit, variable, average, data, by, at, conditional)

    @documented(_OPTIONS)
    @public
    def diversion_ratios(
        self,
        variable: Label,
        *,
        data: Data | None = None,
        by: By = None,
        at: At | None = None,
        conditional: bool = False,
    ) -> Derived:
        """Where the share that an alternative loses goes, as its attribute changes.

        {parameters}

        Returns
        -------
        Derived
            A column for each alternative that loses, which adds up to one.
        """
        return effects.diversion_ratios(self.frozen_fit, variable, data, by, at, conditional)

    @public
    def odds_ratios(self) -> Derived:
        """``exp(b)`` for the utility coefficients.

        Returns
        -------
        Derived
            Intervals come from the log scale, and tests are against one. After Firth's penalty both are the profile's.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> results.odds_ratios().estimate.round(1).to_dict()
        {'Intercept': 0.0, 'GPA': 21.4, 'PSI': 10.4}
        """
        return odds.odds_ratios(self.frozen_fit)

    def delta_method(self, func: Callable[[pd.Series], object], null: float = 0) -> Derived:
        """Any function of the parameters, with its standard errors.

        Parameters
        ----------
        func : callable
            From the labelled parameters to a number, an array, a dict, a Series or a DataFrame.
        null : float
            The value that the p-values, and so the stars of a table, test each estimate against: 1 for a ratio.

        Returns
        -------
        Derived

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.delta_method(lambda b: {"even odds": -b["Intercept"] / b["GPA"]}).estimate.round(2).to_dict()
        {'even odds': 3.42}
        """
        return functions.delta_method(self.frozen_fit, func, null)
