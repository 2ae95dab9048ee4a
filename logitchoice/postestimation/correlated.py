"""The standard deviations and correlations that a Cholesky factor stands for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.estimation.parameters import Role
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.naming import parameter_lines
from logitchoice.report.lines import Line

CORRELATIONS = "Correlations"


def cholesky_positions(fit: Fit) -> list[int]:
    parameters = enumerate(fit.space.parameters)
    return [position for position, each in parameters if each.role is Role.SPREAD and each.term == "chol"]


def _deviation(mean: Line, heading: str) -> Line:
    """As it would be without the correlations."""
    named = replace(mean, name=f"sd.{mean.name}", term=f"sd.{mean.term}", prefix="sd.")
    return replace(named, group=heading.removesuffix(", correlated"), is_spread=True, is_constant=False, in_logs=False)


def _correlation(first: Line, second: Line) -> Line:
    name = f"corr.{first.name}:{second.name}"
    return Line(name, pair=(first, second), term="corr", group=CORRELATIONS, prefix="corr.", is_spread=True)


def deviations_and_correlations(fit: Fit) -> Derived:
    """Those of the normals behind the correlated coefficients, which is the scale of the other spreads too."""
    mixing = fit.problem.heterogeneity.mixing
    positions = cholesky_positions(fit)
    cells = dict(zip(fit.space.positions(Role.SPREAD).tolist(), mixing.spreads, strict=True))
    rows, columns = np.array([cells[position] for position in positions]).T
    factor = np.zeros((mixing.dimensions, mixing.dimensions))
    factor[rows, columns] = fit.params[positions]
    deviations = np.linalg.norm(factor, axis=1)
    # A row of zeros has no direction, and grows along its own shock.
    units = np.where(deviations[:, None] > 0, factor, np.eye(len(factor)))
    units /= np.linalg.norm(units, axis=1, keepdims=True)

    def by_row(dimension: int, slopes: Array) -> Array:
        return np.where(rows == dimension, slopes[columns], 0.0)

    parameters = parameter_lines(fit)
    means = [parameters[position] for position in mixing.random]
    headings = {row: fit.space.parameters[position].group for row, position in zip(rows, positions, strict=True)}
    joint = list(headings)
    lines = [_deviation(means[row], headings[row]) for row in joint]
    values = [deviations[row] for row in joint]
    gradients = [by_row(row, units[row]) for row in joint]
    divisors = np.where(deviations > 0, deviations, np.nan)
    for number, second in enumerate(joint):
        for first in joint[:number]:
            rho = factor[first] @ factor[second] / (divisors[first] * divisors[second])
            of_first = (units[second] - rho * units[first]) / divisors[first]
            of_second = (units[first] - rho * units[second]) / divisors[second]
            lines.append(_correlation(means[first], means[second]))
            # A neg_lognormal falls as its normal rises.
            sign = (mixing.distributions[first].side or 1) * (mixing.distributions[second].side or 1)
            values.append(sign * rho)
            gradients.append(sign * (by_row(first, of_first) + by_row(second, of_second)))
    root = np.array(gradients) @ fit.root[positions]
    # A correlation of one is on the edge of what it can be, where the delta method's error vanishes and means nothing.
    is_at_edge = (np.arange(len(lines)) >= len(joint)) & np.isclose(np.abs(values), 1, rtol=0, atol=1e-10)
    root[is_at_edge] = np.nan
    found = fit.derived("Spreads", np.array(values), root, pd.Index([line.name for line in lines]))
    return replace(found, subjects=lines)
