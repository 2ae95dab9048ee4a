"""A model's data and likelihood, in the shapes in which users and statsmodels look at them."""

from collections.abc import Sequence

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.sparse import written_out
from logitchoice.postestimation.prediction import row_values
from logitchoice.report import numbers
from logitchoice.report.tables import Document, Grid, Row, words


def _shares(block: Block) -> Array:
    return block.outcome / (1 if block.trials is None else block.trials)


def endog(sample: Sample) -> Array:
    values = row_values(sample, _shares)
    if not sample.roles.long:
        values = np.arange(len(values)) @ values
    return values[np.sort(sample.rows)]


def exog(sample: Sample) -> Array:
    values = row_values(sample, lambda block: block.expanded() if sample.roles.long else block.dense().individual)
    return values[:, np.sort(sample.rows)].T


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
