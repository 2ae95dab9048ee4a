"""Logit on counts or shares by group."""

from collections.abc import Mapping, Sequence
from typing import Literal

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Params, Values
from logitchoice.data.outcomes import AGGREGATE
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.estimation.search import METHODS
from logitchoice.models.base import ChoiceModel, CovType, EvalEnv, M, Missing
from logitchoice.models.running import BERKSON, tunable
from logitchoice.public import public
from logitchoice.results.base import ChoiceResults

_OPTIONS = MODEL_OPTIONS | {
    "endog": """array
        Counts; or shares, with ``trials``.""",
    "case": """column or list of columns
        Ids of the groups.""",
    "method": """str
        ``"berkson"`` is generalised least squares on the log share ratios. The others are maximum likelihood:
        ``"newton"``, or another of statsmodels' optimisers, whose answer Newton steps then finish. That optimiser's
        own keywords, such as ``gtol`` or ``niter``, are taken too.""",
}


@documented(_OPTIONS)
class AggregateLogit(ChoiceModel):
    """Logit on long data whose outcome is a count, or a share, for each group and alternative.

    {parameters}

    Examples
    --------
    >>> model = lc.AggregateLogit([70, 30, 45, 55], [1, 2, 2, 1.5], case=[1, 1, 2, 2])
    >>> model.fit().params.round(2).tolist()
    [-0.75]
    """

    _outcome = AGGREGATE
    _methods = (*METHODS, BERKSON)

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        case: ColumnOrValues | Sequence[Label] | None = None,
        alt: ColumnOrValues | None = None,
        base: Label | None = None,
        outside: Label | None = None,
        trials: ColumnOrValues | None = None,
        panel: ColumnOrValues | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: ColumnOrValues | None = None,
        scale: str | Values | None = None,
        fixed: Mapping[str, float] | None = None,
        constraints: Hypothesis | None = None,
        missing: Missing = "drop",
    ) -> None:
        self._from_arrays(locals())

    @classmethod
    @documented(_OPTIONS)
    @public
    def from_formula(
        cls: type[M],
        formula: str,
        data: Data,
        subset: Values | None = None,
        *,
        case: ColumnOrValues | Sequence[Label] | None = None,
        alt: ColumnOrValues | None = None,
        base: Label | None = None,
        outside: Label | None = None,
        trials: ColumnOrValues | None = None,
        panel: ColumnOrValues | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: ColumnOrValues | None = None,
        scale: str | Values | None = None,
        fixed: Mapping[str, float] | None = None,
        constraints: Hypothesis | None = None,
        missing: Missing = "drop",
        eval_env: EvalEnv = 0,
    ) -> M:
        """Build the model from a formula. An option that describes rows names a column, or is an aligned array.

        {parameters}

        Returns
        -------
        AggregateLogit

        Examples
        --------
        >>> sales = pd.DataFrame({"shop": [1, 1, 2, 2], "brand": list("abab"), "price": [1, 2, 2, 1.5]})
        >>> sales["sold"] = [70, 30, 45, 55]
        >>> lc.AggregateLogit.from_formula("sold ~ price | 1", sales, case="shop", alt="brand").exog_names
        ['price', 'Intercept:b']
        """
        return cls._from_formula(locals())

    @documented(_OPTIONS)
    @tunable
    @public
    def fit(
        self,
        start_params: Params | None = None,
        *,
        method: str = "newton",
        maxiter: int = 200,
        tol: float | None = None,
        full_output: bool | int = True,
        disp: bool | int | None = None,
        cov_type: CovType | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        use_t: bool | None = None,
        penalty: Literal["firth"] | None = None,
        n_starts: int | None = None,
        n_jobs: int | None = None,
    ) -> ChoiceResults:
        """Estimate the model. By maximum likelihood, it equals the fit on the individuals' own rows.

        {parameters}

        Returns
        -------
        ChoiceResults

        Examples
        --------
        >>> sales = pd.DataFrame({"shop": [1, 1, 2, 2], "brand": list("abab"), "price": [1, 2, 2, 1.5]})
        >>> sales["sold"] = [70, 30, 45, 55]
        >>> model = lc.AggregateLogit.from_formula("sold ~ price", sales, case="shop")
        >>> model.fit(method="berkson").params.round(2).to_dict()
        {'price': -0.75}
        """
        return ChoiceResults(self, self._fit(locals()))
