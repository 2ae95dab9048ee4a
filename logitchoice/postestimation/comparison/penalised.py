"""The likelihood ratio of two fits with Firth's penalty.

Each model has its own penalty, whose size depends on its units, so their penalised likelihoods cannot be compared. The
restricted fit only states the hypothesis. The larger model's penalised likelihood is then maximised under that.
"""

import numpy as np
from scipy.linalg import null_space

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation.comparison import coordinates
from logitchoice.postestimation.fit import Fit


def _centre(fit: Fit) -> Array:
    assert fit.solution.profile is not None
    return fit.solution.profile.centre


def _by_rows(full: Fit, restricted: Fit, places: Array) -> tuple[Array, Array]:
    """The restricted model as equations on the larger one's positions, however either is written."""
    ours, theirs = coordinates.from_rows(full.problem, restricted.problem, places, np.ones(len(places)))
    utilities = np.column_stack([
        theirs.utility(_centre(restricted)) - ours.utility(_centre(full)),
        theirs.columns @ restricted.solution.root,
    ])  # fmt: skip
    # Its estimate, and the directions in which that can move.
    estimate, directions = np.split(
        np.linalg.lstsq(ours.columns @ full.solution.root, utilities, rcond=None)[0], [1], 1
    )
    across = null_space(directions.T).T if directions.size else np.eye(len(estimate))
    return across, across @ estimate[:, 0]


def _left_out(full: Fit, restricted: Fit) -> list[int]:
    """The positions of the parameters that the restricted model lacks, if that is the only difference."""
    ours, theirs = full.problem, restricted.problem
    is_alike = (
        set(theirs.space.names) <= set(ours.space.names)
        and ours.design.alternatives[ours.design.base :][:1] == theirs.design.alternatives[theirs.design.base :][:1]
        and ours.design.roles.offsets == theirs.design.roles.offsets
        and not (ours.space.has_ties or theirs.space.has_ties)
        and ours.space.fixed == theirs.space.fixed
    )
    if not is_alike:
        raise LogitChoiceError(
            "Without both fits' rows in memory, the penalised test needs a restricted model that only leaves out some "
            "of the larger one's parameters. State the hypothesis in wald_test, which uses the same penalised ratio."
        )
    return [position for position, name in enumerate(ours.space.names) if name not in theirs.space.names]


def penalised_ratio(full: Fit, restricted: Fit, places: Array | None) -> float:
    """``places`` pairs the two fits' slots, where they have rows."""
    assert full.ratios is not None
    if places is not None:
        return full.ratios.deviance_in_positions(*_by_rows(full, restricted, places))
    lacking = _left_out(full, restricted)
    # A correction for priors moved the estimates, and so what zero was.
    return full.ratios.deviance(np.eye(len(full.params))[lacking], (full.params - _centre(full))[lacking])
