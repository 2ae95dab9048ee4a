"""McFadden's conditional logit."""

from collections.abc import Mapping, Sequence

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Values
from logitchoice.data.outcomes import LONG
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.models.base import ChoiceModel, EvalEnv, M, Missing
from logitchoice.public import public

LONG_OPTIONS = MODEL_OPTIONS | {
    "endog": """array
        Flags the chosen row of each case.""",
}


@documented(LONG_OPTIONS)
class ConditionalLogit(ChoiceModel):
    """Conditional logit on long data: one row per case and alternative, in any order, with sets of any size.

    Its formula is ``chosen ~ generic | individual | alternative-specific``. A one-part formula has no constants.

    {parameters}

    Examples
    --------
    >>> travel = sm.datasets.modechoice.load_pandas().data
    >>> ids = {"case": travel.individual, "alt": travel["mode"]}
    >>> lc.ConditionalLogit(travel.choice, travel[["gc", "ttme"]], **ids).exog_names
    ['gc', 'ttme']
    """

    _outcome = LONG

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
        event: Label | None = None,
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
    @documented(LONG_OPTIONS)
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
        event: Label | None = None,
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
        ConditionalLogit

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> results = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, **ids).fit()
        >>> results.params[["gc", "ttme"]].round(4).to_dict()
        {'gc': -0.0158, 'ttme': -0.0971}
        """
        return cls._from_formula(locals())
