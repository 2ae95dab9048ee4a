"""The tests that results make of their own parameters."""

from collections.abc import Sequence

from logitchoice._typing import Hypothesis
from logitchoice.adapter import ContrastResults, WaldTestResults
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation import hypotheses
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

    def t_test_pairwise(self, term_name: str, *_: object, **__: object) -> None:
        """Not supported: statsmodels' version would read the wrong parameters. Use `t_test`.

        Parameters
        ----------
        term_name : str
            The factor.

        Raises
        ------
        LogitChoiceError
        """
        raise LogitChoiceError(
            f"Compare levels of {term_name} with t_test, as in 'g[T.b] = g[T.c]', or with shares(at=)."
        )
