"""Multinomial logit."""

from collections.abc import Mapping
from typing import Any

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Values
from logitchoice.data.outcomes import MULTINOMIAL
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.models.base import ChoiceModel, EvalEnv, M, Missing
from logitchoice.public import public

_OPTIONS = MODEL_OPTIONS | {
    "endog": """array
        The outcome's labels.""",
    "base": """label, optional
        The outcome whose coefficients are zero. The default is the first.""",
    "offset": """dict, optional
        ``{outcome: column}``, added to those outcomes' utilities.""",
}


@documented(_OPTIONS)
class MNL(ChoiceModel):
    """Multinomial logit: one row per case, and a coefficient on each trait for each outcome but the base.

    {parameters}

    Examples
    --------
    >>> voters = sm.datasets.anes96.load_pandas()
    >>> round(lc.MNL(voters.endog, sm.add_constant(voters.exog)).fit().llf, 2)
    -1461.92
    """

    _outcome = MULTINOMIAL

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        base: Label | None = None,
        panel: ColumnOrValues | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: Mapping[Any, ColumnOrValues] | ColumnOrValues | None = None,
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
        base: Label | None = None,
        panel: ColumnOrValues | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: Mapping[Any, ColumnOrValues] | ColumnOrValues | None = None,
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
        MNL

        Examples
        --------
        >>> voters = sm.datasets.anes96.load_pandas().data
        >>> results = lc.MNL.from_formula("PID ~ selfLR + age", voters, base=3).fit()
        >>> results.coef_matrix().columns.tolist()
        [0, 1, 2, 4, 5, 6]
        """
        return cls._from_formula(locals())
