"""What an estimate is about: a variable, or one of its levels against a base. An interaction has several."""

import ast
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from logitchoice.formula.columns import plain_label

Rename: TypeAlias = Mapping[str, str]

MEAN = "the mean of its levels"
UNKNOWN_BASE = "base: the omitted level"
EFFECTS = "effects coding"
_SCHEMES = {"S.": EFFECTS, "H.": "Helmert coding", "D.": "difference coding", ".": "polynomial coding"}
_FLAGS = {("1", "0"), ("True", "False")}
_POWERS = {" ** 2": "²", " ** 3": "³"}

_STRING = r"""'[^']*'|"[^"]*\""""
# A quoted column; any other string; or a name that is no function, module, attribute or keyword.
_TOKEN = re.compile(rf"Q\(({_STRING})\)|{_STRING}|(?<![\w.])([^\W\d]\w*)\b(?!\(|=[^=])")

_END_OF_LEVEL = re.compile(r"\](:|\Z)")
_NAMES_A_COLUMN = re.compile(r"(lasticities to |ratios for |in units of |In units of )(.+?)(?= per unit|;|\.?$)")


def level_text(level: Hashable) -> str:
    return str(plain_label(level))


def value_text(value: Hashable) -> str:
    """Of a value that was set, without the rounding of a grid or e-notation."""
    if isinstance(value, float) and value % 1:
        return np.format_float_positional(value, 10, fractional=False, trim="-")
    return level_text(value)


def _column_in(token: re.Match[str]) -> str | None:
    return token[1][1:-1] if token[1] else token[2]


def renamed_level(level: str, rename: Rename) -> str:
    """By a key in brackets, as `new_names` makes of one that can only mean a level."""
    return rename.get(f"[{level}]", level)


def renamed_words(text: str, rename: Rename) -> str:
    """With the new name of each column that it mentions."""
    return _TOKEN.sub(lambda token: rename.get(_column_in(token) or "", token[0]), text)


def column_named_in(sentence: str) -> str | None:
    """The column that a title or a note is about, if it names one."""
    match = _NAMES_A_COLUMN.search(sentence)
    return match and match[2]


def renamed_sentence(text: str, rename: Rename) -> str:
    """Only where a column is named, since its name may be an ordinary word."""
    return _NAMES_A_COLUMN.sub(lambda match: match[1] + rename.get(match[2], match[2]), text)


def renamed_code(code: str, rename: Rename) -> str:
    """With the new names of its columns; and if it has any, written for a reader and not for Python."""
    if code in rename:
        return rename[code]
    if not any(_column_in(token) in rename for token in _TOKEN.finditer(code)):
        return code
    code = re.sub(r"\b(np|numpy)\.", "", _inside(code, "I"))
    code = renamed_words(code, rename)
    return re.sub(r" \*\* [23](?![\d.])", lambda power: _POWERS[power[0]], code)


def _inside(code: str, function: str) -> str:
    """The first argument, if the code is a call of this function; or else the code."""
    if not code.startswith(f"{function}("):
        return code
    try:
        call = ast.parse(code, mode="eval").body
    except SyntaxError:  # A column's name need not be Python.
        return code
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.args):
        return code
    if isinstance(call.args[0], ast.Constant):
        return str(call.args[0].value)
    return ast.get_source_segment(code, call.args[0]) or code


def variable_of(code: str) -> str:
    """A factor of a formula, without the calls that only quote it or choose its coding."""
    return _inside(_inside(code, "C"), "Q")


@dataclass(frozen=True)
class Piece:
    """A variable, or a level of one.

    Attributes
    ----------
    variable
        A data column, or an expression in some.
    base
        The level that ``level`` is measured from, if there is one.
    scheme
        How the factor is coded, if not by dummies.
    levels
        All of the factor's, where they are known.
    code
        How the formula writes the factor.
    """

    variable: str
    level: str | None = None
    base: str | None = None
    scheme: str = ""
    levels: frozenset[str] = frozenset()
    code: str = ""

    @property
    def is_flag(self) -> bool:
        """Whether it is the same column of zeros and ones as the variable itself."""
        return len(self.levels) == 2 and (self.level, self.base) in _FLAGS

    @property
    def family(self) -> Hashable:
        """What it shares with the other levels that are measured in the same way."""
        variable = _inside(self.variable, "I")
        if self.level is None or self.is_flag:
            return variable
        # Under any scheme but dummies, each level's estimate depends on which others there are.
        return variable, self.base, self.scheme, self.levels if self.scheme else None

    @property
    def key(self) -> Hashable:
        return self.family, None if self.is_flag else self.level

    @property
    def spellings(self) -> list[str]:
        """The names that a level has among parameters, among effects and in tables."""
        if self.level is None:
            return []
        name, level = self.variable, self.level
        return [f"{name}: {level}", f"{name}[{level}]", f"{name}[T.{level}]", f"C({name})[T.{level}]"]

    @property
    def columns(self) -> list[str]:
        """The names in its expression."""
        return [name for token in _TOKEN.finditer(self.variable) if (name := _column_in(token))]

    @property
    def rename_keys(self) -> list[str]:
        of_base = [f"{self.variable}: {self.base}"] if self.base else []
        return [self.variable, self.code, *self.columns, *self.spellings, *of_base]

    def title(self, rename: Rename) -> str:
        """The variable's name."""
        return rename.get(self.code) or renamed_code(self.variable, rename)

    def own_name(self, rename: Rename) -> str | None:
        """The new name of this very level, if it has one."""
        return next((rename[name] for name in self.spellings if name in rename), None)

    def level_label(self, rename: Rename) -> str:
        return self.own_name(rename) or renamed_level(self.level or "", rename)

    def label(self, rename: Rename) -> str:
        if self.level is None:
            return self.title(rename)
        return self.own_name(rename) or f"{self.title(rename)}: {self.level_label(rename)}"

    def base_label(self, rename: Rename) -> str:
        """What it is measured from. Empty if nothing."""
        if self.base is None:
            return MEAN if self.scheme == EFFECTS else ""
        return rename.get(f"{self.variable}: {self.base}") or renamed_level(self.base, rename)

    def heading(self, rename: Rename) -> str:
        """What its `family` stands under. Empty if there is nothing to say."""
        if self.scheme == EFFECTS:
            return f"{self.title(rename)} (centred)"
        if base := self.base_label(rename):
            return f"{self.title(rename)} (base: {base})"
        return f"{self.title(rename)} ({self.scheme})" if self.scheme else ""


def _factors(column: str, is_level: Callable[[str, str], bool]) -> Iterator[tuple[str, str | None]]:
    """Each factor of a design column's name, with what stands in brackets after it."""
    start = depth = 0
    for token in re.finditer(rf"{_STRING}|[():\[]", column):
        if token.start() < start:
            continue
        depth += (token[0] == "(") - (token[0] == ")")
        if depth or token[0] not in ":[":
            continue
        code = column[start : token.start()]
        if token[0] == ":" and not column[token.end() :].startswith(" "):
            yield code, None
            start = token.end()
        # A level is any text at all, so its end is known only by what follows, or by the levels that there are.
        elif token[0] == "[" and (ends := list(_END_OF_LEVEL.finditer(column, token.end()))):
            suffixes = {column[token.end() : end.start()]: end.end() for end in ends}
            suffix = next((each for each in suffixes if is_level(code, each)), next(iter(suffixes)))
            yield code, suffix
            start = suffixes[suffix]
    if start < len(column):
        yield column[start:], None


class Codings:
    """Reads the names that patsy gives to design columns, which are all that our fits and statsmodels' share."""

    def __init__(self, levels: Mapping[str, Sequence[Hashable]], columns: Iterable[str]) -> None:
        """From the levels of each categorical factor, by its code, and the names of all the columns."""
        self.levels = {code: frozenset(map(level_text, own)) for code, own in levels.items()}
        # In a name, an interval or a date is written as Python would read it.
        self._by_repr = {code: {repr(level): level_text(level) for level in own} for code, own in levels.items()}
        self.dummies: dict[str, set[str]] = {}
        for column in columns:
            for code, suffix in _factors(column, self._is_level):
                if suffix and suffix.startswith("T."):
                    self.dummies.setdefault(code, set()).add(self._level(code, suffix[2:]))

    def _level(self, code: str, text: str) -> str:
        if text in self.levels.get(code, ()):
            return text
        if text in self._by_repr.get(code, ()):
            return self._by_repr[code][text]
        return re.sub(r"^(-?\d+)\.0$", r"\1", re.sub(r"^np\.\w+\((.*)\)$", r"\1", text))

    def _is_level(self, code: str, suffix: str) -> bool:
        texts = suffix, suffix.partition(".")[2]
        return any(self._level(code, text) in self.levels.get(code, ()) for text in texts)

    def _piece(self, code: str, suffix: str | None) -> Piece:
        variable = variable_of(code)
        levels = self.levels.get(code, frozenset())
        if suffix is None:
            return Piece(variable, code=code)
        if (level := self._level(code, suffix)) in levels:
            return Piece(variable, level, levels=levels, code=code)
        if suffix.startswith("T."):
            bases = levels - self.dummies.get(code, set())
            level = self._level(code, suffix[2:])
            if len(bases) == 1:
                return Piece(variable, level, min(bases), levels=levels, code=code)
            # Columns that were coded beforehand do not say which level they left out.
            return Piece(variable, level, None, UNKNOWN_BASE, frozenset(self.dummies.get(code, ())), code)
        if not levels:
            return Piece(f"{code}[{suffix}]", code=f"{code}[{suffix}]")  # one of the columns of a spline
        mark = next((mark for mark in _SCHEMES if suffix.startswith(mark)), "")
        level = self._level(code, suffix.removeprefix(mark))
        return Piece(variable, level, None, _SCHEMES.get(mark, f"coded as {code}"), levels, code)

    def pieces(self, column: str) -> tuple[Piece, ...]:
        return tuple(self._piece(code, suffix) for code, suffix in _factors(column, self._is_level))
