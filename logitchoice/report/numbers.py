"""Numbers as text, never in e-notation. Unless its places are prescribed, none is rounded to a zero that it is not."""

import math

_MOST_PLACES = 20  # on either side of the point; no page has room for more


def significant(value: float, digits: int = 4) -> str:
    """With this many significant digits, and all of those before the point."""
    if value == 0:
        return "0"
    if not math.isfinite(value):
        return statistic(value)
    # The exponent is read after rounding, which may carry 9.9999 up to 10.
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if exponent < -_MOST_PLACES:
        return "~0"
    return statistic(value, max(digits - 1 - exponent, 0))


def decimals(value: float, places: int) -> str:
    """To this many places, or to more where it would otherwise keep fewer than two significant digits."""
    least_with_two_digits = 10.0 ** (1 - places) * 0.995
    if 0 < abs(value) < min(least_with_two_digits, 1):
        return significant(value, 2)
    return statistic(value, places)


def statistic_name(df: float) -> str:
    """That of an estimate over its error, given the degrees of freedom of tests."""
    return "z" if math.isinf(df) else "t"


def count(value: float) -> str:
    if float(value).is_integer():
        return f"{value:,.0f}"
    return f"{value:,.2f}"  # a sum of weights


def p_value(value: float, places: int = 3) -> str:
    least = 10.0**-places
    if value < least:
        return f"<{statistic(least, places)}"
    return statistic(value, places)


def statistic(value: float, places: int = 2) -> str:
    """To exactly this many places."""
    if math.isnan(value):
        return ""
    if 10.0**_MOST_PLACES < abs(value) < math.inf:
        return f"{'>' if value > 0 else '<-'}10^{_MOST_PLACES}"
    return f"{value:.{places}f}"
