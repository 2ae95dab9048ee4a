"""A model's data and likelihood, in the shapes in which users and statsmodels look at them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.data.sources import LocalSource
from logitchoice.exceptions import LogitChoiceError, NotApplicableError
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.sparse import written_out
from logitchoice.postestimation.prediction import row_values
from logitchoice.report import numbers
from logitchoice.report.tables import Document, Grid, Row, words


def _shares(block: Block) -> Array:
    return block.outcome / (1 if block.trials is None else block.trials)


def of_used_rows(sample: Sample, function: Callable[[Block], Array]) -> Array:
    """What `row_values` gives, for the rows that the fit uses and in the input's order."""
    return row_values(sample, function)[..., np.sort(sample.rows)]


class ModelData:
    """A model's ``data``, under statsmodels' names. Its arrays have the rows used, and are made when first read."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        design = problem.design
        self.ynames = design.outcome_name
        self.param_names = self.cov_names = list(problem.space.names)
        self.k_constant = int(design.has_constants)

        # An MNL's coefficients share their columns. As in statsmodels, other parameters follow the columns' names.
        self.xnames = list(problem.space.names)
        if design.roles.outcome.is_multinomial and not problem.heterogeneity.varies:
            self.xnames[: design.structure.size] = self.columns

    @property
    def columns(self) -> list[str]:
        """The names of those of `exog`."""
        design = self._problem.design
        return [
            each.name for each in (design.coefficients if design.roles.long else design.parts["individual"].columns)
        ]

    @property
    def const_idx(self) -> int | None:
        """The position of the constant, if it is one column."""
        design = self._problem.design
        if design.roles.long or not design.ones:
            return None
        return self.columns.index(design.ones[0])

    @property
    def _sample(self) -> Sample:
        try:
            return self._problem.data.sample
        except LogitChoiceError as error:
            raise NotApplicableError(str(error)) from None

    @cached_property
    def endog(self) -> Array:
        values = of_used_rows(self._sample, _shares)
        return values if self._sample.roles.long else np.arange(len(values)) @ values

    @cached_property
    def exog(self) -> Array:
        is_long = self._sample.roles.long
        return of_used_rows(self._sample, lambda block: block.expanded() if is_long else block.dense().individual).T

    @property
    def row_labels(self) -> pd.Index:
        return self._sample.index[np.sort(self._sample.rows)]

    @property
    def orig_endog(self) -> pd.Series:
        return pd.Series(self.endog, self.row_labels, name=self.ynames, copy=True)

    @property
    def orig_exog(self) -> pd.DataFrame:
        return pd.DataFrame(self.exog, self.row_labels, self.columns, copy=True)

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the table that a formula was given, less the rows beyond ``subset``."""
        source = self._problem.data.source
        if self._problem.design.formula is None or not isinstance(source, LocalSource):
            raise NotApplicableError("data.frame is for a model that was built from a formula, and holds its rows.")
        return source.frame.copy() if source.rows is None else source.frame.iloc[source.rows].copy()


def by_unit(problem: Problem, params: Array, scores: bool) -> Array:
    """Each independent term's weighted log-likelihood, or its score, in order of id."""
    problem.data.require_local_rows()
    likelihood = problem.likelihood(params)
    of_terms = likelihood.kernel.scores if scores else likelihood.kernel.loglikes
    found = likelihood.blocks.map(lambda block: (block.cases, written_out(of_terms(block, params) * block.weights)))
    cases, values = found[0]
    if len(found) > 1:
        cases, values = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
    is_in_order = (cases[1:] > cases[:-1]).all()
    return values.T if is_in_order else values[..., np.argsort(cases)].T


def _first(values: Sequence[object], count: int) -> str:
    return ", ".join([*map(str, values[:count]), *["..."] * (len(values) > count)])


def document(name: str, problem: Problem) -> Document:
    design, names = problem.design, problem.space.names
    facts = {
        "Formula": design.formula or "(arrays)",
        "Cases": numbers.count(problem.data.census.n_cases),
        "Alternatives": _first(design.alternatives, 8) or "unlabelled",
        "Parameters": f"{len(names)}: {_first(names, 6)}",
    }
    rows = [Row(words(f"{title}:", fact)) for title, fact in facts.items()]
    return Document(f"{name} model", [Grid((), rows, labels=(0, 1))], ["Call fit() to estimate it."])
