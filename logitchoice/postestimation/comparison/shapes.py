"""Whether the larger model's choice rule, scale and constraints can be those of the restricted one."""

from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.estimation.equations import Equations, without_rounding, written
from logitchoice.estimation.parameters import Role
from logitchoice.exceptions import listing, shown
from logitchoice.pieces.nests import NestedRule
from logitchoice.pieces.rules import ChoiceRule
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


def _is_same_rule(ours: ChoiceRule, theirs: ChoiceRule) -> bool:
    return type(ours) is type(theirs) and repr(vars(ours)) == repr(vars(theirs))


def assumes_nested_rule(full: Fit, restricted: Fit) -> bool:
    """Whether it is taken on trust that a user's rule has the restricted model's as a special case."""
    ours, theirs = (fit.problem.chooser.rule for fit in (full, restricted))
    return not ours.extends_logit and not _is_same_rule(ours, theirs)


def lacking_in_rule(full: Fit, restricted: Fit) -> str:
    ours, theirs = (fit.problem.chooser.rule for fit in (full, restricted))
    if _is_same_rule(ours, theirs):
        return _lacking_in_nests(full, restricted)
    if not (theirs.is_logit or isinstance(theirs, NestedRule)):
        return f"only the restricted one has the rule {type(theirs).__name__}, or has it with other settings"
    if not ours.extends_logit and not full.space.estimated[full.space.positions(Role.RULE)].any():
        return f"the rule {type(ours).__name__} has no free parameter that could make it the restricted one's"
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


class _LogScale(NamedTuple):
    """Each slot's log-scale, which is ``held + free @ x`` in the free parameters ``x``."""

    held: Array  # (slots,)
    free: Array  # (slots, F)
    estimates: Array  # (F,)

    @classmethod
    def of(cls, fit: Fit, places: Array | slice = slice(None)) -> "_LogScale":
        positions = fit.space.positions(Role.SCALE)
        columns = _scale_columns(fit)[places]
        space = fit.space.part(positions)
        return cls(columns @ space.offset, space.contract(columns.T).T, fit.params[positions][space.free])

    def can_move_by(self, change: Array) -> bool:
        """Up to a constant, which the coefficients take up."""
        change = change - change.mean()
        free = self.free - self.free.mean(axis=0)
        free /= np.abs(free).max(axis=0, initial=1e-300)
        residuals = change - free @ np.linalg.lstsq(free, change, rcond=None)[0]
        return bool(np.abs(residuals).max() <= _ROUNDING * np.abs(change).max() + 1e-9)


def _factors_by_group(columns: Array) -> Array:
    """A random factor for each distinct row of some columns of a scale, and one where they are all zero.

    The functions ``exp(z'd)`` of distinct ``z`` are linearly independent, so terms that can make them for every ``d``
    can make any such factors. At one ``d``, a polynomial in ``z`` would come close enough to pass.
    """
    rounded = np.round(columns / np.abs(columns).max(axis=0), 12)
    distinct, groups = np.unique(rounded, axis=0, return_inverse=True)
    factors = np.random.default_rng(0).uniform(1.5, 3, len(distinct))
    return np.where(distinct.any(axis=1), factors, 1)[groups.reshape(-1)]


def scale_left_to_terms(full: Fit, restricted: Fit, places: Array) -> Array | None:
    """(slots,): a typical value of the part of the restricted model's scale that the larger one's cannot make.

    The larger one's terms must then make it, as group-specific coefficients can. None if there is no such part.
    """
    if not any(len(fit.space.positions(Role.SCALE)) for fit in (full, restricted)):
        return None
    ours = _LogScale.of(full)
    theirs = _LogScale.of(restricted, places)
    is_left = np.array([not ours.can_move_by(column) for column in theirs.free.T], bool)
    gap = theirs.held - ours.held
    makes_gap = ours.can_move_by(gap)
    if makes_gap and not is_left.any():
        return None
    scale = np.ones(len(gap)) if makes_gap else np.exp(gap)
    if is_left.any():
        columns = theirs.free[:, is_left]
        scale *= np.exp(columns @ theirs.estimates[is_left]) * _factors_by_group(columns)
    return scale


def scale_strangers(full: Fit, restricted: Fit) -> list[Label]:
    """Without rows: the columns that only the restricted model's scale reads."""
    ours, theirs = (fit.design.variables("scale") for fit in (full, restricted))
    # A column that the larger one has under another name may be one of its scale's.
    renamed = matching.columns_in_common(full.data, restricted.data) - set(map(str, full.design.variables()))
    return [name for name in theirs if name not in ours and not (ours and str(name) in renamed)]


def lacking_in_scale_values(full: Fit, restricted: Fit) -> str:
    """Without rows, by the names of the scales' parameters."""
    for position in full.space.positions(Role.SCALE):
        name = full.space.names[position]
        if name in restricted.space.names and full.space.fixed.get(name) not in (
            None,
            restricted.space.fixed.get(name),
        ):
            return f"the larger one fixes {shown(name)} where the restricted one does not, or at another value"
    return ""
