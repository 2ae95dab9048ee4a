"""The one table of the functions that a formula is known to call, and what each does to the rows.

It says which terms read other rows, which have a derivative or a constant one, and which fill in missing values.
Whatever is listed only computes, so a saved formula may call it. Nothing is assumed of anything else.
"""

import ast
import builtins
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from types import FunctionType

import numpy as np
import pandas as pd
import patsy.builtins
from scipy import special

from logitchoice.formula.transforms import BUILTINS


class Form(Enum):
    """How a function's value moves with its operands."""

    SUM = auto()  # linear in all of them at once
    PRODUCT = auto()  # linear in each
    QUOTIENT = auto()  # linear in the first
    CURVE = auto()  # it may have kinks and poles too
    THRESHOLD = auto()  # it takes a few values, or looks one up
    STAIRS = auto()  # it rounds, and so has as many steps as the data are wide
    UNKNOWN = auto()


class Reach(Enum):
    """Which rows a row's value depends on."""

    ROW = auto()
    COLUMN = auto()  # through a summary, such as the mean
    NEIGHBOURS = auto()  # through their order or their groups, in which a row with a missing value has its place too
    UNKNOWN = auto()


class Gaps(Enum):
    """What a function does with missing values."""

    IGNORES = auto()
    HANDLES = auto()  # it is there to find or fill them
    MAY_REPLACE = auto()  # it can hide one, or make one


@dataclass(frozen=True)
class Function:
    """An entry of the table. A method's first operand is what it is called on.

    Attributes
    ----------
    operands
        How many leading arguments have a value for each row, or None for all. The rest are settings.
    skipped
        How many settings come before those.
    condition
        The operand that chooses among the others.
    learned
        Whether its settings are read once, at the fit.
    grows
        Whether it can overflow an integer.
    integral
        Whether it tells 3 from 3.0.
    narrows
        Whether all it does is make floats, which may have fewer digits than it was given.
    skips_missing
        Whether it is a summary that passes over missing values, which matters where it runs across columns.
    takes_dtype
        Whether it is a cast when it is given a dtype, by keyword or as its second argument.
    """

    form: Form
    reach: Reach = Reach.ROW
    gaps: Gaps = Gaps.IGNORES
    operands: int | None = None
    skipped: int = 0
    condition: int | None = None
    learned: bool = False
    grows: bool = False
    integral: bool = False
    narrows: bool = False
    skips_missing: bool = False
    takes_dtype: bool = False


UNKNOWN = Function(Form.UNKNOWN, Reach.UNKNOWN)
SUM = Function(Form.SUM)
CURVE = Function(Form.CURVE)
THRESHOLD = Function(Form.THRESHOLD)
STAIRS = Function(Form.STAIRS)
LOOKUP = Function(Form.THRESHOLD, operands=1, integral=True)
SUMMARY = Function(Form.UNKNOWN, Reach.COLUMN)
NAN_SUMMARY = replace(SUMMARY, skips_missing=True)
OWN_TRANSFORM = replace(UNKNOWN, learned=True)
TO_FLOAT = Function(Form.SUM, operands=1, narrows=True)
TO_ARRAY = Function(Form.SUM, operands=1, takes_dtype=True)
FILL_FROM_NEIGHBOURS = Function(Form.UNKNOWN, Reach.NEIGHBOURS, Gaps.HANDLES)

_PRODUCT = Function(Form.PRODUCT, grows=True)
_QUOTIENT = Function(Form.QUOTIENT)
_POWER = Function(Form.CURVE, grows=True)
_DIVISION = replace(STAIRS, integral=True)
_BITWISE = replace(THRESHOLD, integral=True)
_SAME = Function(Form.SUM, operands=1)
_IS_MISSING = Function(Form.THRESHOLD, gaps=Gaps.HANDLES)
_FILL = Function(Form.SUM, gaps=Gaps.HANDLES)
_CHOICE = Function(Form.SUM, gaps=Gaps.MAY_REPLACE, condition=0)
_LAG = Function(Form.UNKNOWN, Reach.NEIGHBOURS, Gaps.MAY_REPLACE)
_CATEGORICAL = replace(LOOKUP, learned=True)
_RESCALING = Function(Form.SUM, operands=1, learned=True)
_SPLINE = Function(Form.CURVE, operands=1, learned=True)

# Harmless, but whether a row's value is its own depends on the arguments.
_UNSURE = Function(Form.UNKNOWN, Reach.UNKNOWN, operands=1)

OPERATORS: dict[type, Function] = {
    **dict.fromkeys([ast.Add, ast.Sub, ast.UAdd, ast.USub], SUM),
    ast.Mult: _PRODUCT,
    ast.Div: _QUOTIENT,
    ast.Pow: _POWER,
    **dict.fromkeys([ast.FloorDiv, ast.Mod], _DIVISION),
    **dict.fromkeys([ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert], _BITWISE),
    **dict.fromkeys([ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE], THRESHOLD),
}

_NUMPY = {
    "add subtract negative positive deg2rad rad2deg radians degrees": SUM,
    "float16 float32 float64": TO_FLOAT,
    "asarray array": TO_ARRAY,
    "multiply": _PRODUCT,
    "divide true_divide": _QUOTIENT,
    "power float_power square": _POWER,
    "log log2 log10 log1p exp exp2 expm1 sqrt cbrt reciprocal hypot logaddexp": CURVE,
    "sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh": CURVE,
    "abs absolute fabs maximum minimum clip": CURVE,
    "fmax fmin": replace(CURVE, gaps=Gaps.HANDLES),
    "interp": replace(CURVE, operands=1),
    "floor ceil trunc fix rint round around int8 int16 int32 int64": STAIRS,
    "floor_divide mod remainder fmod": _DIVISION,
    "sign heaviside isclose isinf equal not_equal less less_equal greater greater_equal": THRESHOLD,
    "logical_and logical_or logical_xor logical_not bool_": THRESHOLD,
    "isin digitize": replace(THRESHOLD, operands=1),
    "searchsorted": replace(THRESHOLD, operands=1, skipped=1),
    "polyval": replace(CURVE, operands=1, skipped=1),
    "isnan isfinite": _IS_MISSING,
    "nan_to_num": _FILL,
    "where select": _CHOICE,
    "mean median average std var min max sum ptp quantile percentile unique sort argsort": SUMMARY,
    "nanmean nanmedian nanstd nanvar nanmin nanmax nansum nanquantile nanpercentile": NAN_SUMMARY,
    "cumsum cumprod diff roll": _LAG,
    "arange linspace datetime64 timedelta64 column_stack vander": _UNSURE,
}
_PANDAS = {
    "isna isnull notna notnull": _IS_MISSING,
    "cut": replace(THRESHOLD, operands=1),
    "qcut factorize get_dummies": SUMMARY,
    "to_numeric": _SAME,
    "Categorical to_datetime to_timedelta Timestamp Timedelta": _UNSURE,
}
_SPECIAL = {"expit logit erf ndtr ndtri gammaln xlogy boxcox boxcox1p": CURVE}
_MATH = {"log log2 log10 log1p exp sqrt": CURVE}
_PYTHON = {
    "abs": CURVE,
    "pow": _POWER,
    "round": STAIRS,
    "len min max sum sorted": SUMMARY,
    "int float bool str list tuple set dict range": _UNSURE,
}
_FORMULA = {
    "I": SUM,
    "C": _CATEGORICAL,
    "center standardize scale": _RESCALING,
    "bs cr cc": _SPLINE,
    "te": replace(CURVE, learned=True),
    "Treatment Sum Helmert Poly Diff ContrastMatrix": _UNSURE,
}

_METHODS = {
    "add sub": SUM,
    "values copy": _SAME,
    "to_numpy": TO_ARRAY,
    "mul multiply": _PRODUCT,
    "div divide truediv": _QUOTIENT,
    "pow": _POWER,
    "abs clip": CURVE,
    "round": STAIRS,
    "floordiv mod": _DIVISION,
    "eq ne lt le gt ge between": THRESHOLD,
    "isin": replace(THRESHOLD, operands=1),
    "map astype": LOOKUP,
    "replace": Function(Form.CURVE, gaps=Gaps.MAY_REPLACE, operands=1),
    "where mask": replace(_CHOICE, condition=1),
    "isna isnull notna notnull": _IS_MISSING,
    "fillna combine_first": _FILL,
    "mean median std var min max sum quantile rank mode nunique unique value_counts count size": SUMMARY,
    "shift diff pct_change cumsum cumprod cummax cummin rolling expanding ewm index duplicated": _LAG,
    "groupby": replace(_LAG, gaps=Gaps.IGNORES),
    "ffill bfill interpolate": FILL_FROM_NEIGHBOURS,
    # Of dates, text and categories.
    "dt year quarter month day hour minute second weekday dayofweek day_of_week dayofyear days total_seconds": LOOKUP,
    "date day_name month_name strftime normalize to_period is_month_start is_month_end": LOOKUP,
    "str lower upper title casefold strip lstrip rstrip startswith endswith contains match fullmatch": LOOKUP,
    "len slice split get zfill": LOOKUP,
    "cat codes": LOOKUP,
}


def _by_name(groups: dict[str, Function]) -> dict[str, Function]:
    return {name: function for names, function in groups.items() for name in names.split()}


def _by_identity(members: Mapping[str, object], groups: dict[str, Function]) -> dict[int, Function]:
    """The entries by the id of each function. Names that this version of a library lacks are passed over."""
    return {id(members[name]): function for name, function in _by_name(groups).items() if name in members}


METHODS = _by_name(_METHODS)

# By identity, so that neither an alias nor a namesake misleads.
_FUNCTIONS = {
    **_by_identity(vars(np), _NUMPY),
    **_by_identity(vars(pd), _PANDAS),
    **_by_identity(vars(special), _SPECIAL),
    **_by_identity(vars(math), _MATH),
    **_by_identity(vars(builtins), _PYTHON),
    **_by_identity(vars(patsy.builtins), _FORMULA),
    **_by_identity(BUILTINS, _FORMULA),
}


_GAP_WORDS = {name for name, function in (_by_name(_NUMPY) | METHODS).items() if function.gaps is Gaps.HANDLES}


def mentions_gaps(value: object) -> bool:
    """Whether a function's own code calls something that finds or fills missing values."""
    return isinstance(value, FunctionType) and not _GAP_WORDS.isdisjoint(value.__code__.co_names)


def listed(value: object) -> Function | None:
    """The entry of a function, if it has one."""
    return _FUNCTIONS.get(id(value))
