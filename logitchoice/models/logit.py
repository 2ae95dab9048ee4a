"""Binary and grouped binomial logit."""

from collections.abc import Mapping

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Values
from logitchoice.data.outcomes import BINARY
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.models.base import ChoiceModel, EvalEnv, M, Missing
from logitchoice.models.discrete import Origin
from logitchoice.public import public

_OPTIONS = MODEL_OPTIONS | {
    "endog": """array
        The outcome; or two columns, of successes and failures.""",
    "formula": """str
        A patsy formula. For counts its outcome is ``successes + failures``.""",
}


@documented(
    _OPTIONS,
    formula="""optional
        Only for statsmodels' tools, which pass it when they rebuild a model from its ``endog`` and ``exog``.""",
)
class Logit(ChoiceModel):
    """Logit for a binary outcome, or for counts or shares of successes.

    {parameters}

    Examples
    --------
    >>> spector = sm.datasets.spector.load_pandas()
    >>> round(lc.Logit(spector.endog, sm.add_constant(spector.exog)).fit().llf, 3)
    -12.89
    """

    _outcome = BINARY

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        event: Label | None = None,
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
        formula: str | None = None,
    ) -> None:
        if isinstance(formula, Origin):
            exog, event = formula.named(exog), None
        elif formula is not None:
            raise LogitChoiceError("To build a model from a formula, call Logit.from_formula.")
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
        event: Label | None = None,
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
        Logit

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> lc.Logit.from_formula("GRADE ~ GPA + TUCE + PSI", spector).fit().params.round(2).to_dict()
        {'Intercept': -13.02, 'GPA': 2.83, 'TUCE': 0.1, 'PSI': 2.38}
        """
        return cls._from_formula(locals())
