"""Log-odds and their standard errors, accurate where a probability is near one."""

import numpy as np

from logitchoice._typing import Array

_TINY = np.finfo(float).tiny


def log_odds_and_errors(probabilities: Array, log_changes: Array) -> tuple[Array, Array]:
    """From (J, n) probabilities, and the (D, J, n) changes in their logs along the columns of a covariance's root.

    A log-odds changes by ``d ln P / (1 - P)``. Near one, both factors are known accurately only through the other
    slots, and it is written ``-d ln(1 - P) / P``.
    """
    likely = probabilities > 0.5  # at most one slot of a case
    others = probabilities * ~likely
    total_of_others = others.sum(axis=0)
    complements = np.where(likely, total_of_others, 1 - probabilities)

    changes_of_others = np.einsum("djn,jn->dn", log_changes, others / np.maximum(total_of_others, _TINY))
    variances = np.where(
        likely,
        np.einsum("dn,dn->n", changes_of_others, changes_of_others),
        np.einsum("djn,djn->jn", log_changes, log_changes),
    )
    log_odds = np.log(probabilities) - np.log(complements)
    return log_odds, np.sqrt(variances) / np.where(likely, probabilities, complements)
