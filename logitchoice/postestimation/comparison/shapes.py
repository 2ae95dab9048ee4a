"""Whether the larger model's choice rule, scale and constraints can be those of the restricted one."""

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.estimation.equations import Equations, without_rounding, written
from logitchoice.estimation.parameters import Role
from logitchoice.exceptions import listing, shown
from logitchoice.pieces.nests import NestedRule
from logitchoice.postestimation.comparison import matching
from logitchoice.postestimation.comparison.reproduction import typical_params
from logitchoice.postestimation.fit import Fit

_ROUNDING = 1e-4  # of a log-scale, which may have been worked out in single precision


def _lambdas(fit: Fit) -> dict[frozenset[Label], str]:
    """For each nest that matters, its lambda's name."""
    rule = fit.problem.chooser.rule
    if not isinstance(rule, NestedRule):
        return {}
    return {
        frozenset(rule.nests[nest]): name for nest, name in rule.lambda_of.items() if fit.space.fixed.get(name) != 1
    }


def _lacking_in_nests(full: Fit, restricted: Fit) -> str:
    ours, theirs = _lambdas(full), _lambdas(restricted)
    for members in theirs.keys() - ours.keys():
        return f"only the restricted one has a nest of {listing(sorted(members, key=str))}"
    # The value that each of the larger one's lambdas would need.
    typical = dict(zip(restricted.space.names, typical_params(restricted), strict=True))
    needed = dict(full.space.fixed)
    for members, name in ours.items():
        value = typical[theirs[members]] if members in theirs else 1.0
        if not np.isclose(needed.setdefault(name, value), value, 1e-9, 0):
            return "the larger one fixes or shares a lambda where the restricted one does not"
    return ""


def lacking_in_rule(full: Fit, restricted: Fit) -> str:
    ours, theirs = (fit.problem.chooser.rule for fit in (full, restricted))
    is_known = theirs.is_logit or isinstance(theirs, NestedRule)
    if not is_known and type(theirs) is not type(ours):
        return f"only the restricted one has the rule {type(theirs).__name__}"
    return _lacking_in_nests(full, restricted)


def lacking_in_constraints(full: Fit, restricted: Fit) -> str:
    """Those on one class's coefficients are judged by the designs. The rest can be judged only by name."""
    space, (matrix, values) = full.space, full.space.tie_equations
    typical = dict(zip(restricted.space.names, typical_params(restricted), strict=True))
    # What the restricted model does without is at its null value. A coefficient may merely have another name.
    absent = [np.nan if each.role is Role.COEFFICIENT else each.null for each in space.parameters]
    point = np.array([typical.get(name, null) for name, null in zip(space.names, absent, strict=True)])
    for weights, value in zip(matrix, values, strict=True):
        used = np.flatnonzero(weights)
        if any(np.isin(used, places).all() for places in full.problem.heterogeneity.places):
            continue
        terms = weights[used] * point[used]
        if abs(without_rounding(terms.sum() - value, 1e4 * np.abs(terms).sum())) > 0:
            (statement,) = written(Equations(weights[None], value[None]), space.names)
            return f"only the larger one has the constraint {shown(statement)}"
    return ""


def _scale_columns(fit: Fit) -> Array:
    """(slots, S)."""
    return np.concatenate([np.tile(block.scale, block.shape[0]).T for block in fit.data.sample.blocks])


def lacking_in_scale(full: Fit, restricted: Fit, places: Array) -> str:
    """By the rows, with the restricted model's slots taken at these places."""
    ours, theirs = (fit.space.positions(Role.SCALE) for fit in (full, restricted))
    if not len(ours) and not len(theirs):
        return ""
    wanted = (_scale_columns(restricted) @ typical_params(restricted)[theirs])[places]
    columns, space = _scale_columns(full), full.space.part(ours)
    # The coefficients take up a constant.
    gaps = wanted - columns @ space.offset
    gaps -= gaps.mean()
    free = space.contract((columns - columns.mean(axis=0)).T).T
    free /= np.abs(free).max(axis=0, initial=1e-300)
    residuals = gaps - free @ np.linalg.lstsq(free, gaps, rcond=None)[0]
    if np.abs(residuals).max() > _ROUNDING * np.abs(gaps).max() + 1e-9:
        return "the restricted one has a scale that the larger one's free terms of the scale cannot make"
    return ""


def lacking_in_scale_terms(full: Fit, restricted: Fit) -> str:
    """The same without rows, by the columns that the two scales read."""
    ours, theirs = (fit.design.variables("scale") for fit in (full, restricted))
    # A column that the larger one has under another name may be one of its scale's.
    renamed = matching.columns_in_common(full.data, restricted.data) - set(map(str, full.design.variables()))
    if strangers := [name for name in theirs if name not in ours and not (ours and str(name) in renamed)]:
        return f"only the restricted one has a scale in {listing(strangers)}"
    for position in full.space.positions(Role.SCALE):
        name = full.space.names[position]
        if name in restricted.space.names and full.space.fixed.get(name) not in (
            None,
            restricted.space.fixed.get(name),
        ):
            return f"the larger one fixes {shown(name)} where the restricted one does not, or at another value"
    return ""
