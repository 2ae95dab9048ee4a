"""The distribution of the random coefficients themselves, with standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.estimation.covariance import numerical_root
from logitchoice.exceptions import LogitChoiceError
from logitchoice.pieces.random import RandomCoefficients
from logitchoice.postestimation.derived import Derived, DerivedFrame
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import interval_with_shares
from logitchoice.postestimation.taste_summaries import quantile_name
from logitchoice.postestimation.tastes import QUANTILES, RandomTastes, typical_traits

_CHORD = 1.959964  # in standard errors
_NUDGE = 1e-5
_SUMMARY_COLUMNS = ["mean", "sd", "median", *map(quantile_name, QUANTILES), "share_above_zero"]


@dataclass(frozen=True)
class Spreads:
    """A fit's random coefficients, in the order that the user named them."""

    fit: Fit
    random: RandomCoefficients

    @classmethod
    def of(cls, fit: Fit) -> "Spreads":
        heterogeneity = fit.problem.heterogeneity
        if not isinstance(heterogeneity, RandomCoefficients):
            raise LogitChoiceError("This describes random coefficients, and the model was fitted without random=.")
        return cls(fit, heterogeneity)

    @property
    def tastes(self) -> RandomTastes:
        return RandomTastes.of(self.fit.params, self.fit.root, self.random.mixing, self.fit.data)

    @property
    def names(self) -> list[str]:
        return [self.fit.space.names[self.random.mixing.random[dimension]] for dimension in self.random.order]

    @property
    def trait_notes(self) -> list[str]:
        return [f"Among people with {typical_traits(self.fit.data)}."] if self.random.mixing.shifts else []

    def _delta_root(self, function: Callable[[Array], Array]) -> Array:
        """The delta method for a function of the spreads that is blind to their sign, and so has no slope at zero.

        A spread at zero gets the slope to its right. Where that vanishes too, as a variance's does, it gets the slope
        of the chord to its upper 95% limit, so that the function's interval ends where the spread's does.
        """
        mixing, params, fit_root = self.random.mixing, self.fit.params, self.fit.root
        errors = np.linalg.norm(fit_root, axis=1)
        at_zero = (mixing.cells[1] > 0) & (params == 0) & (errors > 0)
        root = numerical_root(function, params, fit_root * ~at_zero[:, None])
        for dimension in range(mixing.dimensions):
            # The chords of a column follow on from each other, since a covariance needs two of its entries to move.
            start = params
            column = mixing.column(dimension)
            for position in column[at_zero[column]]:
                reach = _CHORD * errors[position]
                step = reach * (np.arange(len(params)) == position)
                tangent = (function(params + _NUDGE * step) - function(params)) / (_NUDGE * reach)
                chord = (function(start + step) - function(start)) / reach
                has_tangent = (np.abs(chord) / 100 < np.abs(tangent)) & (np.abs(tangent) < np.abs(chord) * 100)
                root += np.outer(np.where(has_tangent, tangent, chord), fit_root[position])
                start = start + step
        return root

    def _described(self, title: str, function: Callable[[Array], Array], columns: list[str] | None = None) -> Derived:
        """A table with a row for each dimension; and with no ``columns``, a column for each too."""
        order = self.random.order

        def flat(params: Array) -> Array:
            table = function(params)[order]
            return (table if columns else table[:, order]).reshape(-1)

        values = flat(self.fit.params)
        root = self._delta_root(flat)
        root[np.linalg.norm(root, axis=1) < 1e-10 * np.abs(values)] = 0
        notes = [*self.fit.problem.chooser.utility.notes(), *self.trait_notes]
        return self.fit.derived(title, values, root, pd.Index(self.names), pd.Index(columns or self.names), notes)

    def summary(self) -> DerivedFrame:
        found = self._described("Random coefficients", self.tastes.summaries, _SUMMARY_COLUMNS)
        is_share = np.tile(np.arange(len(_SUMMARY_COLUMNS)) == len(_SUMMARY_COLUMNS) - 1, len(found.rows))
        interval = partial(interval_with_shares, found.values, found.errors, is_share, found.df)
        return DerivedFrame.of(replace(found, interval=interval, is_share=is_share))

    def covariance(self) -> DerivedFrame:
        return DerivedFrame.of(self._described("Covariance of the random coefficients", self.tastes.covariance))

    def correlation(self) -> DerivedFrame:
        tastes, mixing = self.tastes, self.random.mixing
        may_be_nonzero = self.fit.space.estimated | (self.fit.params != 0)
        shocks = mixing.loadings(may_be_nonzero)[list(mixing.random), 1:]
        share_a_shock = shocks @ shocks.T > 0

        def correlation(params: Array) -> Array:
            covariance = tastes.covariance(params)
            deviations = np.sqrt(np.diag(covariance))
            deviations[deviations == 0] = np.nan
            correlations = np.where(share_a_shock, covariance / np.outer(deviations, deviations), 0.0)
            np.fill_diagonal(correlations, 1.0)
            return correlations

        return DerivedFrame.of(self._described("Correlation of the random coefficients", correlation))
