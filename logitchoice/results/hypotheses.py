"""The tests that results make of their own parameters."""

from collections.abc import Mapping, Sequence
from typing import Literal

import patsy

from logitchoice._typing import Hypothesis, Label, Params, Values
from logitchoice.adapter import ContrastResults, MultiCompResult, WaldTestResults
from logitchoice.docstrings import MODEL_OPTIONS, RESULT_OPTIONS, documented
from logitchoice.exceptions import NotApplicableError, one_or_many
from logitchoice.postestimation import criteria, hypotheses, pairwise, score_tests
from logitchoice.public import public
from logitchoice.results.estimates import Estimates

_SCALAR = """bool
    Accepted as in statsmodels. A statistic is always a number."""


class HypothesisTests(Estimates):
    """`Estimates`, and tests of them. A hypothesis about what has no finite estimate gives NaN."""

    @documented(RESULT_OPTIONS)
    @public
    def t_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """Test linear hypotheses one by one. After Firth's penalty, by the signed root of the penalised ratio.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> round(results.t_test("GPA = PSI").pvalue.item(), 2)
        0.58
        """
        return hypotheses.t_test(self.frozen_fit, r_matrix)

    @documented(
        RESULT_OPTIONS,
        use_f="""bool, optional
            Refer the statistic to an F distribution. That is the default where ``use_t``, as in a survey design.""",
        scalar=_SCALAR,
    )
    @public
    def wald_test(self, r_matrix: Hypothesis, *, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """Test linear hypotheses jointly. After Firth's penalty, by the penalised likelihood ratio.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> round(results.wald_test("GPA = 0, PSI = 0").pvalue, 3)
        0.014
        """
        return hypotheses.wald_test(self.frozen_fit, r_matrix, use_f)

    @documented(RESULT_OPTIONS)
    def f_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """`wald_test`, referred to an F distribution.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return self.wald_test(r_matrix, use_f=True)

    @documented(
        RESULT_OPTIONS,
        skip_single="""bool
            Leave out terms with one parameter.""",
        extra_constraints="""list of (name, hypothesis)
            More tests, each as in `wald_test`.""",
        combine_terms="""list of str
            For each, one more test of all the terms whose names contain it.""",
        scalar=_SCALAR,
    )
    @public
    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Hypothesis]] = (),
        combine_terms: Sequence[str] = (),
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test each term of the formula: all its columns, for all alternatives, at once.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
        """
        return hypotheses.wald_test_terms(self.frozen_fit, skip_single, extra_constraints or (), combine_terms or ())

    @documented(
        RESULT_OPTIONS,
        term_name="""str
            A factor, as `wald_test_terms` names it. Any contrast coding will do.""",
        method="""str or list of str
            How to allow for the number of tests, by the names of statsmodels' ``multipletests``: ``"hs"``,
            ``"bonferroni"``, ``"holm"``, ``"fdr_bh"`` and so on.""",
        alpha="""float
            The level at which the adjusted tests reject. As in statsmodels, the intervals stay at 95%.""",
        factor_labels="""list, optional
            Other names for the levels.""",
    )
    @public
    def t_test_pairwise(
        self,
        term_name: str,
        method: str | Sequence[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[Label] | None = None,
    ) -> MultiCompResult:
        """Compare each pair of a factor's levels.

        Where each alternative has its own coefficients, so it has its own rows, such as ``b-a:bus``. The p-values are
        adjusted over the whole table.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.MultiCompResult
            Its table is ``result_frame``.

        Examples
        --------
        >>> voters = sm.datasets.anes96.load_pandas().data.query("educ > 4")
        >>> results = lc.Logit.from_formula("vote ~ C(educ) + age", voters.astype({"educ": int})).fit()
        >>> results.t_test_pairwise("C(educ)").result_frame.index.tolist()
        ['6-5', '7-5', '7-6']
        """
        return pairwise.t_test_pairwise(self.frozen_fit, term_name, one_or_many(method), alpha, factor_labels)

    @public
    def combine_test(self) -> WaldTestResults:
        """For each pair of an MNL's outcomes, test that they can be merged: that they differ in their constants alone.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its ``table`` has a row for each pair, those with the base too. A row is NaN if ``fixed`` or
            ``constraints`` settle the matter.

        Examples
        --------
        >>> results = lc.MNL.from_formula("PID ~ selfLR + age", sm.datasets.anes96.load_pandas().data).fit()
        >>> results.combine_test().table.df_constraint.unique().tolist()
        [2]
        """
        return hypotheses.combine_test(self.frozen_fit)

    @documented(
        MODEL_OPTIONS,
        exog_extra="""array or DataFrame, optional
            Columns that the model leaves out, with a row for each row of the data or of ``model.exog``. A Series
            or DataFrame is matched by its index. In an MNL each would have a coefficient for each outcome but the
            base, and in long data one for all.""",
        params_constrained="""array, Series or dict, optional
            The estimates under the hypothesis. The default is these results' own.""",
        hypothesis="""{"joint"}
            statsmodels' ``"separate"`` is refused, since it does not allow for the estimated parameters.""",
        cov_type="""{"nonrobust", "opg", "HC0", "HC1", "cluster"}, optional
            The default is these results' own; after a bootstrap, the sandwich that goes with it.""",
        k_constraints="""int, optional
            How many constraints ``params_constrained`` was estimated under, if they are not this model's.""",
        observed="""bool
            Whether the information is the observed one. The expected one is to be had only where they are equal.""",
    )
    @public
    def score_test(
        self,
        exog_extra: Values | None = None,
        params_constrained: Params | None = None,
        hypothesis: Literal["joint"] = "joint",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        k_constraints: int | None = None,
        observed: bool = True,
    ) -> score_tests.ScoreTest:
        """The score (Lagrange multiplier) test: of further columns, or else of the model's `constraints` and ``fixed``.

        {parameters}

        Returns
        -------
        ScoreTest
            A `ChiSquaredTest` that also unpacks as ``statistic, pvalue``.

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", spector).fit()
        >>> round(float(results.score_test(spector[["PSI"]]).pvalue), 2)
        0.01
        """
        score_tests.require_offered(self.frozen_fit, hypothesis, observed)
        return score_tests.score_test(
            self.frozen_fit, exog_extra, params_constrained, k_constraints, cov_type, cov_kwds
        )

    @property
    def constraints(self) -> patsy.LinearConstraint:
        """The model's ``fixed`` values and ``constraints``, as ``coefs @ params = constants``."""
        restrictions = self.frozen_fit.problem.restrictions
        equations = score_tests.restricting_equations(restrictions)
        if not len(equations.values):
            raise NotApplicableError("These results have no constraints.")
        return patsy.LinearConstraint(restrictions.space.names, *equations)

    @public
    def info_criteria(self, crit: str, dk_params: float = 0) -> float | tuple[float, float]:
        """An information criterion.

        Parameters
        ----------
        crit : {"aic", "bic", "tic", "gbic"}
            Takeuchi's criterion and the generalised BIC allow for a model that is wrong.
        dk_params : float
            To add to the number of parameters, in the AIC and the BIC.

        Returns
        -------
        float
            For ``"gbic"``, two: Lv and Liu's GBIC and GBICp.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> round(results.info_criteria("aic", dk_params=1) - results.aic)
        2
        """
        name = str(crit).lower()
        if name in ("tic", "gbic"):
            self.frozen_fit.require_uncalibrated(f"info_criteria({name!r})")
        return criteria.information_criterion(self.frozen_fit, name, dk_params)
