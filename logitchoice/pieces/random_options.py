"""Reading ``random`` and ``correlated``: which coefficients have which spreads, and what those are called."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from logitchoice import limits
from logitchoice._typing import Label, Labels
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.exceptions import FormulaError, listing, one_or_many, shown, unknown
from logitchoice.likelihoods.distributions import DISTRIBUTIONS
from logitchoice.likelihoods.mixing import Mixing

EVERY_OTHER = "*"

T = TypeVar("T")


def without_spaces(text: object) -> str:
    return "".join(str(text).split())


def _written_as(name: Label, parameters: Sequence[Parameter]) -> list[int]:
    """The coefficients with this name, design column or term: exactly, or else but for spaces."""
    spellings: tuple[Callable[[object], object], ...] = (str, without_spaces)
    for spelt in spellings:
        for attribute in ("name", "column", "term"):
            if found := [at for at, each in enumerate(parameters) if spelt(getattr(each, attribute)) == spelt(name)]:
                return found
    return []


def _reading(name: Label, parameters: Sequence[Parameter]) -> list[int]:
    """The coefficients of a data column's own terms; or if it has none, those of its interactions."""
    reading = [at for at, each in enumerate(parameters) if name in each.variables and each.slope]
    return [at for at in reading if len(parameters[at].variables) == 1] or reading


def positions_named(option: str, name: Label, parameters: Sequence[Parameter], by_data: bool = False) -> list[int]:
    """The coefficients that an option means by a name. With ``by_data`` it may be that of a data column."""
    found = _written_as(name, parameters)
    if by_data and not found:
        found = _reading(name, parameters)
    if found:
        return found
    known = dict.fromkeys(text for each in parameters for text in (each.name, each.term))
    hint = " In willingness-to-pay space the price's coefficient is 'scale'." if "scale" in known else ""
    raise FormulaError(unknown(f"name in {option}", name, known) + hint)


def by_position(
    option: str, given: Mapping[str, T], coefs: Sequence[Parameter], everyone: Iterable[int]
) -> list[tuple[int, T]]:
    """Each coefficient that a key names, with its value. ``"*"`` names those of ``everyone`` that no other key does."""
    named = {key: positions_named(option, key, coefs, by_data=True) for key in given if key != EVERY_OTHER}
    taken = {position for positions in named.values() for position in positions}
    named[EVERY_OTHER] = [position for position in everyone if position not in taken]
    return [(position, value) for key, value in given.items() for position in named[key]]


def _families(random: Mapping[str, str], coefs: Sequence[Parameter]) -> dict[int, str]:
    """The distribution of each random coefficient, by position, in the user's order."""
    if not isinstance(random, Mapping):
        raise FormulaError("random must be a dictionary of names and distributions, such as {'time': 'normal'}.")
    for name, family in random.items():
        if not isinstance(family, str) or family not in DISTRIBUTIONS:
            raise FormulaError(unknown(f"distribution for {shown(name)}", family, DISTRIBUTIONS))
    # The scale of willingness-to-pay space is no slope. It must keep its sign, so it is random only by name.
    slopes = [position for position, each in enumerate(coefs) if each.slope]
    families: dict[int, str] = {}
    for position, family in by_position("random", random, coefs, slopes):
        if families.setdefault(position, family) != family:
            raise FormulaError(f"random gives {shown(coefs[position].name)} two distributions.")
    limits.within(len(families), limits.RANDOM_COEFFICIENTS, "Random coefficients", "Use fewer.", FormulaError)
    return families


def _correlated(correlated: bool | Labels, families: Mapping[int, str], coefs: Sequence[Parameter]) -> list[int]:
    """The positions of the coefficients that share a Cholesky factor."""
    if not correlated:
        return []
    wanted = set(families)
    if correlated is not True:
        wanted = {at for at, _ in by_position("correlated", dict.fromkeys(one_or_many(correlated)), coefs, families)}
    if not wanted:
        raise FormulaError("correlated applies to random coefficients.")
    if stray := [coefs[position].name for position in wanted if position not in families]:
        raise FormulaError(f"correlated applies to random coefficients, and {listing(stray)} is not in random.")
    if bounded := [coefs[position].name for position in wanted if DISTRIBUTIONS[families[position]].shock]:
        raise FormulaError(
            f"Only distributions built on the normal can be correlated, and {listing(bounded)} is not one. "
            "List the others in correlated=."
        )
    return [position for position in families if position in wanted]


def _kind(family: str) -> str:
    return f"{family}, in logs" if DISTRIBUTIONS[family].sign else family


def _as_mean(coefficient: Parameter, family: str | None) -> Parameter:
    mean = replace(coefficient, section="Coefficients and means")
    if family is None or not DISTRIBUTIONS[family].link:
        return mean
    mean = replace(mean, slope=False, in_utility=False)
    return replace(mean, group=f"Means: {_kind(family)}", in_logs=True) if DISTRIBUTIONS[family].sign else mean


def _spread(coefficient: Parameter, family: str) -> Parameter:
    heading = f"Spreads: {_kind(family)}"
    return coefficient.prefixed("sd.", heading, role=Role.SPREAD, constant=False, slope=False, in_utility=False)


def _cholesky_entry(row: Parameter, column: Parameter, family: str) -> Parameter:
    heading = f"Spreads: {_kind(family)}, correlated"
    name = f"chol.{column.name}:{row.name}"
    return Parameter(
        name, "chol", Role.SPREAD, variables=row.variables, levels=row.levels, section=heading, group=heading
    )


class RandomParts(NamedTuple):
    """What the two options come to."""

    mixing: Mixing
    order: list[int]  # its dimensions, in the order that the user gave them
    means: list[Parameter]
    spreads: list[Parameter]
    settings: dict[str, object]  # the options, with each coefficient named in full


def read_random(
    same_for_all: Mixing, coefs: Sequence[Parameter], random: Mapping[str, str], correlated: bool | Labels
) -> RandomParts:
    families = _families(random, coefs)
    joint = _correlated(correlated, families, coefs)
    # Dimensions follow the formula, so that the draws do not depend on the order of the dictionary.
    dimension = {position: number for number, position in enumerate(sorted(families))}
    spreads: dict[tuple[int, int], Parameter] = {}
    for position, family in families.items():
        row = dimension[position]
        if position not in joint:
            spreads[row, row] = _spread(coefs[position], family)
            continue
        for earlier in joint[: joint.index(position) + 1]:
            spreads[row, dimension[earlier]] = _cholesky_entry(coefs[position], coefs[earlier], family)
    return RandomParts(
        mixing=replace(
            same_for_all,
            random=tuple(dimension),
            families=tuple(families[position] for position in dimension),
            spreads=tuple(spreads),
        ),
        order=[dimension[position] for position in families],
        means=[_as_mean(each, families.get(position)) for position, each in enumerate(coefs)],
        spreads=list(spreads.values()),
        settings={
            "random": {coefs[position].name: family for position, family in families.items()},
            "correlated": correlated if isinstance(correlated, bool) else [coefs[position].name for position in joint],
        },
    )
