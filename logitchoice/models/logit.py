"""Binary and grouped binomial logit."""

from logitchoice.data.outcomes import BINARY
from logitchoice.models.base import ChoiceModel
from logitchoice.models.data import COMMON_OPTIONS


class Logit(ChoiceModel):
    """Logit for a binary outcome, or for counts or shares of successes.

    Parameters
    ----------
    endog : array
        The outcome; or two columns, of successes and failures. In a formula, ``"successes + failures ~ ..."``.
    exog : array or DataFrame
        The regressors. No constant is added.
    event : label, optional
        The value that counts as 1. Not needed for 0/1, -1/1, bool, yes/no or true/false.
    trials : column, optional
        Group sizes, when the outcome is a share.
    panel : column, optional
        Ids of people, on which errors are then clustered.
    weights : column, optional
        Sampling weights. They are rescaled to mean 1, and the default covariance becomes the sandwich.
    freq_weights : column, optional
        Equal in every statistic to repeating the case, or the person in a panel.
    offset : column, optional
        Added to utility with a coefficient of 1.
    available : column, optional
        A 0/1 flag; 0 is the same as leaving the row out.
    fixed : dict, optional
        Parameters to hold at given values.
    missing : {"drop", "raise"}
        What to do with a case that has a missing value.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> round(Logit.from_formula("GRADE ~ GPA + TUCE + PSI", data).fit().llf, 3)
    -12.89
    """

    _layout = BINARY
    _data_options = (*COMMON_OPTIONS, "event", "trials")
