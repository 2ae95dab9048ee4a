"""Reading ``random``, ``correlated`` and ``wtp_space``, and choosing where a mixed logit's search starts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.estimation.newton import inverse_root
from logitchoice.exceptions import FormulaError, listing, one_or_many, shown, unknown, warn
from logitchoice.likelihoods.distributions import DISTRIBUTIONS
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.models.parameters import Parameter, utility_parameters
from logitchoice.models.pooled import Pooled

_STARTING_SPREAD = 0.7  # in utility, per standard deviation of the column; or in logs
_STARTING_GROWTH = 1.3  # Coefficients grow once the mixing takes over part of the error.


def _positions(option: str, name: Any, parameters: Sequence[Parameter]) -> list[int]:
    for attribute in ("name", "column", "term"):
        if found := [i for i, parameter in enumerate(parameters) if getattr(parameter, attribute) == name]:
            return found
    known = dict.fromkeys(each for parameter in parameters for each in (parameter.name, parameter.term))
    hint = " In willingness-to-pay space the price's coefficient is 'scale'." if "scale" in known else ""
    raise FormulaError(unknown(f"name in {option}", name, known) + hint)


def _price(design: Design, parameters: list[Parameter], wtp_space: Any) -> int | None:
    if wtp_space is None:
        return None
    price, *others = _positions("wtp_space", wtp_space, parameters)
    coefficient, generic = design.coefficients[price], design.parts["generic"]
    columns = (
        generic.factors_of(generic.columns[coefficient.index_in_part])
        if coefficient.part == "generic" and not coefficient.constant
        else []
    )
    uses = sum(len(part.using(name)) for factor in columns for name in factor.columns for part in design.parts.values())
    if others or not columns or (len(columns[0].columns) == len(columns) == 1 and uses > 1):
        raise FormulaError(
            f"wtp_space needs a price that enters once, in the first part of the formula; {shown(wtp_space)} does not."
        )
    return price


def _chosen_families(random: Any, parameters: list[Parameter]) -> dict[int, str]:
    if not isinstance(random, Mapping):
        raise FormulaError("random must be a dictionary of names and distributions, such as {'time': 'normal'}.")
    families: dict[int, str] = {}
    for name, family in random.items():
        if not isinstance(family, str) or family not in DISTRIBUTIONS:
            raise FormulaError(unknown(f"distribution for {shown(name)}", family, DISTRIBUTIONS))
        for position in _positions("random", name, parameters):
            if families.setdefault(position, family) != family:
                raise FormulaError(f"random gives {shown(parameters[position].name)} two distributions.")
    limits.within(len(families), limits.RANDOM_COEFFICIENTS, "Random coefficients", "Use fewer.", FormulaError)
    return families


def _correlated(correlated: Any, families: Mapping[int, str], parameters: list[Parameter]) -> list[int]:
    if not correlated:
        return []
    wanted = set(families)
    if correlated is not True:
        wanted = {i for name in one_or_many(correlated) for i in _positions("correlated", name, parameters)}
    if not wanted or (stray := [parameters[i].name for i in wanted if i not in families]):
        raise FormulaError(
            f"correlated applies to random coefficients{f', and {listing(stray)} is not in random' if wanted else ''}."
        )
    if bounded := [parameters[i].name for i in wanted if DISTRIBUTIONS[families[i]].shock]:
        raise FormulaError(
            f"Only distributions built on the normal can be correlated, and {listing(bounded)} is not one. "
            "List the others in correlated=."
        )
    return [position for position in families if position in wanted]


def describe_mixing(
    design: Design, random: Any, correlated: Any, wtp_space: Any
) -> tuple[Mixing, list[int], list[Parameter]]:
    """The mixing, its dimensions in the order that the user gave them, and the parameters."""
    means = utility_parameters(design)
    if (price := _price(design, means, wtp_space)) is not None:
        means = [replace(mean, in_utility=False, group="Willingness to pay") for mean in means]
        means[price] = Parameter("scale", "scale", "scale", group="Scale")
    families = _chosen_families({} if random is None else random, means)
    joint = _correlated(correlated, families, means)
    # Dimensions follow the formula, so that the draws do not depend on the order of the dictionary.
    dimension = {position: number for number, position in enumerate(sorted(families))}
    cells, spreads = [], []
    for position, family in families.items():
        mean, logs = means[position], bool(DISTRIBUTIONS[family].sign)
        kind = family + (", in logs" if logs else "")
        heading = f"Spreads: {kind}" + (", correlated" if position in joint else "")
        if logs:
            means[position] = replace(mean, group=f"Means: {kind}")
        if DISTRIBUTIONS[family].link:
            means[position] = replace(means[position], slope=False, in_utility=False)
        if position not in joint:
            cells.append((dimension[position], dimension[position]))
            spreads.append(
                mean.prefixed("sd.", section=heading, group=heading, constant=False, slope=False, in_utility=False)
            )
        for earlier in joint[: joint.index(position) + 1] if position in joint else ():
            cells.append((dimension[position], dimension[earlier]))
            spreads.append(Parameter(f"chol.{means[earlier].name}:{mean.name}", "chol", section=heading, group=heading))
    if families:
        means = [replace(mean, section="Coefficients and means") for mean in means]
    mixing = Mixing(
        len(means), tuple(dimension), tuple(families[position] for position in dimension), tuple(cells), price
    )
    return mixing, [dimension[position] for position in families], means + spreads


def pooled_values(mixing: Mixing, free: Array, held: Array) -> Array:
    """Where the fixed-coefficient fit holds the coefficients whose means are fixed."""
    tastes = mixing.central_tastes(held) * ~free[: mixing.size]
    return mixing.vectors(tastes)


def starting_point(
    mixing: Mixing, pooled: Pooled, names: Sequence[str], free: Array, held: Array
) -> tuple[Array, Array]:
    """Parameters near the fixed-coefficient fit, and a metric in which a unit step changes utility by about one."""
    coefs, metric = pooled.coefs, pooled.metric
    errors = np.zeros(mixing.size)
    errors[pooled.layout.free] = np.linalg.norm(inverse_root(pooled.optimum.evaluation.information), axis=1)
    units, tastes = np.diag(metric) ** -0.5, coefs * (_STARTING_GROWTH if mixing.dimensions else 1)
    z = coefs / np.where(errors > 0, errors, np.inf)
    if mixing.price is not None:
        scale = -tastes[mixing.price] or 0.1 * units[mixing.price]
        tastes, z, units = tastes / scale, z * np.sign(scale), units / abs(scale)
        tastes[mixing.price] = scale
        z[mixing.price] = abs(z[mixing.price]) * np.sign(scale)
        units[mixing.price] = units[mixing.price] * abs(scale)
    params, in_logs = np.zeros(len(names)), np.zeros(mixing.size, bool)
    params[: mixing.size] = tastes
    for dimension, (position, distribution) in enumerate(zip(mixing.random, mixing.distributions, strict=True)):
        sign, spread = distribution.sign or int(distribution.kinked), _STARTING_SPREAD * units[position]
        if sign * z[position] < -2:
            other = {"lognormal": "neg_lognormal", "neg_lognormal": "lognormal"}.get(
                mixing.families[dimension], "normal"
            )
            warn(
                f"{shown(names[position])} is {mixing.families[dimension]}, which cannot be "
                f"{'negative' if sign > 0 else 'positive'}, but its estimate with fixed coefficients clearly is (z = "
                f"{z[position]:.1f}). Did you mean {other!r}?"
            )
        size = max(sign * tastes[position], 0.1 * units[position])
        if distribution.sign:
            params[position], spread, in_logs[position] = np.log(size), _STARTING_SPREAD, True
        elif sign:
            params[position] = size
        elif position == mixing.price:
            spread = 0.3 * abs(tastes[position])
        params[mixing.diagonal(dimension)] = spread * (2 if distribution.shock else 1)
    params = np.where(free, params, held)
    jacobian = mixing.vector_jacobian(params, np.zeros((mixing.dimensions, 1)))[1][0]
    whole = jacobian.T @ metric @ jacobian
    # A log is never measured more coarsely than in its own units, however small its coefficient.
    diagonal = np.where(
        in_logs, np.maximum(np.diag(whole)[: mixing.size], 1), np.maximum(np.diag(whole)[: mixing.size], units**-2.0)
    )
    np.fill_diagonal(whole, diagonal[mixing.cells[0]] * (1 + 1e-9))
    return params, whole
