"""Contrasts of predictive margins: which are compared, and whether by difference, ratio or odds ratio."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from logitchoice._typing import At, By, Data, Label, Labels
from logitchoice.data import states
from logitchoice.data.design import Design, State
from logitchoice.exceptions import DataError, LogitChoiceError, one_or_many, require_known, require_option, shown
from logitchoice.postestimation.derived import Derived, against, as_ratios
from logitchoice.postestimation.editing import View, span
from logitchoice.postestimation.effects import laid_out, require_room
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.functions import require_number
from logitchoice.postestimation.margins import Margins, mean_margins
from logitchoice.postestimation.scenarios import Averaging, Setting, Sums, holds_several, ratio
from logitchoice.postestimation.variables import Move, is_dummy, plain_move, steps_of, variable_names

Values: TypeAlias = Sequence[Label] | Mapping[Any, Sequence[Label]]
Step: TypeAlias = float | Mapping[Any, float]

_TITLES = {
    "difference": "Differences of predictive margins",
    "ratio": "Ratios of predictive margins",
    "odds_ratio": "Odds ratios of predictive margins",
}


class _Contrasts(NamedTuple):
    """Those of one column."""

    margins: Margins
    moves: list[Move]  # which label them
    pairs: list[tuple[int, int]]  # for each, the margin that it is measured from, and the one that it is measured to


def _own_states(averaging: Averaging, name: Label) -> Sequence[State]:
    """What a column is compared at unless the user says: its levels, its steps, or 0 and 1. Nothing for a quantity."""
    design = averaging.design
    steps = steps_of(design, name, averaging.sample)
    if steps or states.holds_labels(design, name):
        return steps
    if is_dummy(averaging.sample, name):
        return states.as_states(name, [0, 1])
    return ()


def _by_column(option: str, given: Any, names: list[Label], quantities: list[Label]) -> Mapping[Label, Any]:
    """An option for each column that it is for. A plain value is for a lone column, or else for the quantities."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        require_known(f"variable in {option}", given, names)
        return given
    if len(names) > 1 and not quantities:
        raise LogitChoiceError(f"Say which of these variables {option} is for, as in {option}={{'age': ...}}.")
    return dict.fromkeys(quantities or names, given)


def _words(averaging: Averaging, name: Label) -> list[Label]:
    """Those of a column of text. A term such as ``I(g == 'a')`` would take a misspelt one for just another."""
    column = averaging.sample.inside[name]
    own = [step.value for step in _own_states(averaging, name)]
    known = list(dict.fromkeys([*own, *column.take(column.present).levels()]))
    return known if all(isinstance(label, str | None) for label in known) else []


def _given_states(averaging: Averaging, name: Label, given: object) -> Sequence[State]:
    design = averaging.design
    values = one_or_many(given)
    is_valid = not any(holds_several(value) or pd.isna(value) for value in values)
    # A set would leave the direction to chance.
    if isinstance(given, set | frozenset) or not is_valid or len(values) < 2 or len(set(values)) < len(values):
        raise DataError(f"values needs two or more different values of {shown(name)}, the base first; got {given!r}.")
    holds_labels = states.holds_labels(design, name)
    levels = design.levels_of(name)
    if holds_labels and not levels:
        levels = _words(averaging, name)
    if levels:
        require_known(f"level of {name}", values, levels, DataError)
    elif not holds_labels:
        for value in values:
            require_number(f"Each of the values of {shown(name)}", value)
    return states.as_states(name, values)


def _between_states(move: Move, steps: Sequence[State], pairs: str) -> _Contrasts:
    """Each step against the first, or against every earlier one."""
    is_pairwise = pairs == "all" and len(steps) > 2
    bases = range(len(steps)) if is_pairwise else [0]
    found = _Contrasts(Margins(move, [step.value for step in steps]), moves=[], pairs=[])
    for start in bases:
        for end in range(start + 1, len(steps)):
            change = f"{steps[end].text} vs {steps[start].text}"
            if is_pairwise:
                found.moves.append(replace(move, label=f"{move.label}[{change}]"))
            else:
                found.moves.append(replace(move, label=steps[end].label, change=change))
            found.pairs.append((start, end))
    return found


def _by_step(design: Design, move: Move, given: object) -> _Contrasts:
    name = move.variable
    step = require_number("step", given)
    if not step:
        raise LogitChoiceError("step must not be zero, which would compare a margin with itself.")
    if design.levels_of(name) or states.holds_labels(design, name):
        raise LogitChoiceError(f"{shown(name)} has levels, so no step can be added to it. Choose some with values=.")
    change = f"{name} {'+' if step > 0 else '-'} {abs(step):.10g} vs {name}"
    return _Contrasts(Margins(move, step=step), [replace(move, change=change)], pairs=[(0, 1)])


def _wanted(
    averaging: Averaging, variables: Labels | None, pairs: str, values: Values | None, step: Step | None
) -> list[_Contrasts]:
    design = averaging.design
    names = variable_names(design, variables)
    plain_moves = [plain_move(design, name) for name in names]
    own = {name: _own_states(averaging, name) for name in names}
    # A plain value is for the quantities that the other option does not name.
    named = [name for option in (values, step) if isinstance(option, Mapping) for name in option]
    quantities = [name for name in names if not own[name] and name not in named]
    values_of = _by_column("values", values, names, quantities)
    step_of = _by_column("step", step, names, quantities)

    wanted = []
    for name, move in zip(names, plain_moves, strict=True):
        if name in values_of and name in step_of:
            raise LogitChoiceError(f"Give {shown(name)} either values or a step, and not both.")
        if name in step_of:
            wanted.append(_by_step(design, move, step_of[name]))
        elif name in values_of:
            wanted.append(_between_states(move, _given_states(averaging, name, values_of[name]), pairs))
        elif own[name]:
            wanted.append(_between_states(move, own[name], pairs))
        else:
            raise LogitChoiceError(
                f"{shown(name)} has no levels to compare. Give some of its values, as in values=(30, 60), or an "
                "amount to add to it, as in step=1."
            )
    return wanted


def _require_use_of(at: At | None, wanted: list[_Contrasts]) -> None:
    """Refuse to set a column that every contrast sets for itself."""
    margins = wanted[0].margins
    if len(wanted) == 1 and margins.values and margins.move.case_level and margins.move.variable in (at or {}):
        raise LogitChoiceError(
            f"The contrast sets {shown(margins.move.variable)} itself, so at cannot. Choose its values with values=, "
            "or average within its groups with by=."
        )


def _notes(design: Design, wanted: list[_Contrasts]) -> list[str]:
    stepped = [each.margins.move.variable for each in wanted if each.margins.step]
    return [
        f"Where the step would take {name} beyond its spline, it is the last step that the spline covers."
        for name in stepped
        if np.isfinite(span(design, name)).any()
    ]


def _odds(shares: Sums) -> Sums:
    return ratio(shares, Sums(1 - shares.values, -shares.jacobian))


def _compared(kind: str, end: Sums, start: Sums) -> Sums:
    if kind == "difference":
        return end - start
    if kind == "ratio":
        return ratio(end, start)
    return ratio(_odds(end), _odds(start))


def contrasts(
    fit: Fit,
    variables: Labels | None,
    kind: str,
    pairs: str,
    values: Values | None,
    step: Step | None,
    data: Data | None,
    by: By,
    at: At | None,
) -> Derived:
    """The probabilities are averaged first, and the averages are then compared."""
    require_option("kind", kind, _TITLES)
    require_option("pairs", pairs, ("base", "all"))
    averaging = Averaging.of(fit, data, by, at)
    wanted = _wanted(averaging, variables, pairs, values, step)
    _require_use_of(at, wanted)
    moves = [move for each in wanted for move in each.moves]
    require_room(averaging, moves)

    is_ratio = kind != "difference"

    def of_cell(views: list[View], setting: Setting) -> list[Sums]:
        compared = []
        for each in wanted:
            margins = mean_margins(averaging, each.margins, is_ratio, views, setting)
            compared += [_compared(kind, margins.take(end), margins.take(start)) for start, end in each.pairs]
        return compared

    found = laid_out(averaging, moves, averaging.each_cell(of_cell), _TITLES[kind], _notes(fit.design, wanted))
    if not is_ratio:
        return found
    # A share that has underflowed has no logarithm.
    positive = np.where(found.values > 0, found.values, np.nan)
    return as_ratios(against(found, 1.0), np.log(positive), found.root / positive[:, None])
