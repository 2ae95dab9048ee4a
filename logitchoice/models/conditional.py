"""McFadden's conditional logit."""

from typing import ClassVar

from logitchoice.data.outcomes import LONG
from logitchoice.models.base import ChoiceModel
from logitchoice.models.data import LONG_OPTIONS


class ConditionalLogit(ChoiceModel):
    """Conditional logit on long data: one row per case and alternative, in any order, with sets of any size.

    Its formula is ``chosen ~ generic | individual | alternative-specific``. A one-part formula has no constants.

    Parameters
    ----------
    endog : array
        Flags the chosen row of each case.
    exog : array or DataFrame
        Attributes with one coefficient for all alternatives.
    case : column or list of columns
        Ids of the choice situations. With ``panel`` they may restart for each person.
    alt : column, optional
        Labels of the alternatives. A one-part formula can do without.
    base : label, optional
        The alternative whose constant and individual coefficients are zero. The default is the first.
    outside : label, optional
        A no-choice option. Its attributes count as zero, and it gets its own constant.
    available : column, optional
        A 0/1 flag; 0 is the same as leaving the row out.
    event, panel, weights, freq_weights, offset, fixed, missing
        As in `Logit`.
    """

    _layout = LONG
    _data_options: ClassVar[tuple[str, ...]] = (*LONG_OPTIONS, "event")
