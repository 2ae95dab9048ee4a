"""Numbers as text. None is ever rounded to a zero that it is not."""

import math


def significant(value: float, digits: int = 4) -> str:
    """With this many significant digits, and all of those before the point."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return f"{value}"
    if value == 0:
        return "0"
    # The exponent is read after rounding, which may carry 9.9999 up to 10.
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    if not -5 < exponent < 9:
        return scientific
    places = max(digits - 1 - exponent, 0)
    return f"{value:.{places}f}"


def decimals(value: float, places: int) -> str:
    """To this many places, or to more where it would otherwise keep fewer than two significant digits."""
    size = abs(value)
    least_with_two_digits = 10.0 ** (1 - places) * 0.995
    if 0 < size < min(least_with_two_digits, 1):
        return significant(value, 2)
    if not math.isfinite(value) or size >= 1e9:
        return significant(value, places + 1)
    return f"{value:.{places}f}"


def statistic_name(df: float) -> str:
    """That of an estimate over its error, given the degrees of freedom of tests."""
    return "z" if math.isinf(df) else "t"


def count(value: float) -> str:
    if float(value).is_integer():
        return f"{value:,.0f}"
    return f"{value:,.2f}"  # a sum of weights


def p_value(value: float) -> str:
    if value < 0.001:
        return "<0.001"
    return statistic(value, 3)


def statistic(value: float, places: int = 2) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.{places}f}"
