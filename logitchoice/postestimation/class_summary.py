"""How large each latent class is, and who is in it.

A share is the mean prior of these people, so its error is the delta method's. A trait's mean, ``sum w h x / sum w h``
with ``h`` the posterior, moves with the estimates too; but it also depends on who was sampled, even were those known.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from logitchoice._typing import Array, Label
from logitchoice.estimation.covariance import matrix_root, numerical_root
from logitchoice.estimation.search import Likelihood
from logitchoice.exceptions import LogitChoiceError, one_or_many
from logitchoice.fitting.clustering import column_names
from logitchoice.fitting.covariances import repeated_request
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.partitions import Blocks
from logitchoice.pieces.classes import LatentClasses
from logitchoice.postestimation.class_traits import DescribedPanel, with_traits
from logitchoice.postestimation.derived import DerivedFrame
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import interval_with_shares

_ROUNDING = 1e-10
_SHARE = "share"
_ON_SHARES = "A share is the mean prior probability of the class, over people. Its error takes their traits as given."
_ON_TRAITS = (
    "Traits are means over people, weighted by their posterior probability of the class; a factor has the share of "
    "each level. Their errors allow for who was sampled, as well as for the estimates."
)
_ON_OTHERS = "Classes look more alike than they are in a trait that is not in membership, unless the entropy is near 1."


def _sums(kernel: LatentKernel, params: Array, panel: DescribedPanel) -> tuple[Array, Array, Array]:
    """Weighted sums of the priors, (C,); of the posteriors, (C,); and of those times each trait, (T, C)."""
    priors, posteriors = kernel.class_probabilities(panel, params)
    return panel.weights @ priors, panel.weights @ posteriors, (panel.traits.T * panel.weights) @ posteriors


def _table(kernel: LatentKernel, people: Blocks, params: Array) -> Array:
    """The shares and then each trait's means, flat."""
    priors, members, totals = people.sum(partial(_sums, kernel, params))
    return np.r_[priors / priors.sum(), (totals / members).reshape(-1)]


def _influences(kernel: LatentKernel, params: Array, means: Array, members: Array, panel: DescribedPanel) -> Array:
    """(P + T C, n): each person's score, and then their pull on each mean at these parameters."""
    _, posteriors = kernel.class_probabilities(panel, params)
    pulls = (panel.traits[:, :, None] - means) * (posteriors / members)[:, None, :]
    return np.vstack([kernel.scores(panel, params), pulls.reshape(len(panel), -1).T])


def _units(errors: Array) -> Array:
    """A column to divide by, so that no column's scale decides what counts as zero."""
    return np.where(errors > 0, errors, 1)[:, None]


def _rotation(fit: Fit) -> Array:
    """From whitened scores to the columns of the covariance's root."""
    root = fit.solution.root
    units = _units(np.linalg.norm(root, axis=1))
    left, _, right = np.linalg.svd(np.linalg.lstsq(root / units, fit.covariance.root / units, rcond=None)[0])
    return np.asarray(left @ right)


def _sampling_roots(fit: Fit, kernel: LatentKernel, people: Blocks) -> tuple[Array, Array]:
    """The means' error at known parameters: the part along the columns of the fit's root, and that beside them.

    Its size, and its correlation with the scores, are those of people's pulls in the clusters of the fit's covariance.
    Under a sandwich, the result is that of the estimating equations of the parameters and the means together.
    """
    _, members, totals = people.sum(partial(_sums, kernel, fit.params))
    root, size = fit.solution.root, fit.solution.root.shape[1]
    if not (totals.size and np.isfinite(fit.covariance.root).all()):
        return np.zeros((totals.size, fit.covariance.root.shape[1])), np.zeros((totals.size, 0))
    influences = partial(_influences, kernel, fit.params, totals / members, members)
    squares = people.sum(lambda panel: influences(panel)[len(root) :] ** 2 @ panel.weights)
    units = _units(np.sqrt(squares))
    basis = block_diag(root, np.eye(totals.size) / units)
    products = (
        repeated_request(fit.problem, fit.covariance).meat(Likelihood(kernel, people), influences, basis).products
    )
    products = products * (fit.covariance.options.get("scaling_factor") or 1)

    # The pulls' covariance with the scores, once those are whitened. Few clusters leave some directions out.
    variances, axes = np.linalg.eigh(products[:size, :size])
    seen = variances > _ROUNDING * variances.max(initial=0)
    loadings = products[size:, :size] @ (axes[:, seen] / np.sqrt(variances[seen])) @ axes[:, seen].T
    left = products[size:, size:] - loadings @ loadings.T
    return units * (loadings @ _rotation(fit)), units * matrix_root(left)


def class_summary(fit: Fit, given: Label | Sequence[Label] | None) -> DerivedFrame:
    classes = fit.problem.heterogeneity
    assert isinstance(classes, LatentClasses)
    fit.require_uncalibrated("class_summary")
    if fit.data.samples is None:
        raise LogitChoiceError(
            "class_summary needs the estimation rows, which saved results do not hold. Use class_shares; or use "
            "pickle, which keeps the columns that were used."
        )
    of_membership = fit.design.variables("membership")
    names = of_membership if given is None else list(dict.fromkeys(one_or_many(given)))
    traits, people = with_traits(fit.data, names, kept=column_names(fit.covariance.options))

    table = partial(_table, classes.kernel, people)
    count = len(classes.segments)
    along, beside = (np.pad(part, ((count, 0), (0, 0))) for part in _sampling_roots(fit, classes.kernel, people))
    estimated, undetermined = np.split(numerical_root(table, fit.params, fit.root), [along.shape[1]], axis=1)
    root = np.hstack([estimated + along, beside, undetermined])

    rows = [f"mean of {row}" if row == _SHARE else row for trait in traits for row in trait.rows]
    notes = [_ON_SHARES]
    if traits:
        notes.append(_ON_TRAITS)
    if count > 1 and not set(names) <= set(of_membership):
        notes.append(_ON_OTHERS)
    columns = pd.Index(classes.segments, name="class")
    found = fit.derived("Class shares and traits", table(fit.params), root, pd.Index([_SHARE, *rows]), columns, notes)
    is_share = np.repeat([True, *(trait.levels is not None for trait in traits for _ in trait.rows)], count)
    interval = partial(interval_with_shares, found.values, found.errors, is_share, found.df)
    return DerivedFrame.of(replace(found, interval=interval, is_share=is_share))
