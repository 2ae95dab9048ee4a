"""Numbers as text. None is ever rounded to a zero that it is not."""

import math


def significant(value: float, digits: int = 4) -> str:
    """With this many significant digits, and all of those before the point."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value}"
    if value == 0:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if -5 < exponent < 9 else f"{value:.{digits - 1}e}"


def decimals(value: float, places: int) -> str:
    """To this many places, or to more where it would otherwise keep fewer than two significant digits."""
    if (
        not math.isfinite(value)
        or 0 < abs(value) < 10.0 ** (1 - places) * 0.995
        and abs(value) < 1
        or abs(value) >= 1e9
    ):
        return significant(value, 2 if abs(value) < 1 else places + 1)
    return f"{value:.{places}f}"


def statistic_name(df: float) -> str:
    """That of an estimate over its error, given the degrees of freedom of tests."""
    return "z" if math.isinf(df) else "t"


def count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def statistic(value: float, places: int = 2) -> str:
    return "" if math.isnan(value) else f"{value:.{places}f}"
