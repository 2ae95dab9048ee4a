"""Multinomial logit."""

from logitchoice.data.outcomes import MULTINOMIAL
from logitchoice.models.base import ChoiceModel
from logitchoice.models.data import COMMON_OPTIONS


class MNL(ChoiceModel):
    """Multinomial logit: one row per case, and a coefficient on each trait for each outcome but the base.

    Parameters
    ----------
    endog : array
        The outcome's labels.
    exog : array or DataFrame
        The regressors. No constant is added.
    base : label, optional
        The outcome whose coefficients are zero. The default is the first.
    offset : dict, optional
        ``{outcome: column}``, added to those outcomes' utilities.
    panel, weights, freq_weights, available, fixed, missing
        As in `Logit`.
    """

    _layout = MULTINOMIAL
    _data_options = (*COMMON_OPTIONS, "base")
