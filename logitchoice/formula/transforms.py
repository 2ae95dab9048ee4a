"""What a formula can call without importing it: patsy's built-ins, with faster or plainer versions of a few."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from numpy.typing import ArrayLike
from patsy import mgcv_cubic_splines, splines

from logitchoice._typing import Array

_HAIR = 1e-4  # of a spline's range


@dataclass(frozen=True)
class Categorised:
    """What ``C()`` returns."""

    data: Any
    contrast: Any = None
    levels: Any = None


class Standardize:
    """patsy's ``standardize``, vectorised."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: float | Array = 0.0
        self.squares: float | Array = 0.0

    def memorize_chunk(self, x: ArrayLike, center: bool = True, rescale: bool = True, ddof: int = 0) -> None:
        """Pool these rows' moments with those so far, by the update of Chan, Golub and LeVeque."""
        values = np.asarray(x, float)
        mean = values.mean(axis=0)
        count = self.count + len(values)
        gap = mean - self.mean
        within = ((values - mean) ** 2).sum(axis=0)
        between = gap**2 * self.count * len(values) / count
        self.squares = self.squares + within + between
        self.mean = self.mean + gap * len(values) / count
        self.count = count

    def memorize_finish(self) -> None:
        """Nothing is left to do: the moments are kept up to date."""

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array | pd.Series:
        # A Series stays one, so that the formula can go on to call its methods.
        values = x.astype(float) if isinstance(x, pd.Series) else np.asarray(x, float)
        values = values - (self.mean if center else 0)
        if rescale:
            values = values / np.sqrt(self.squares / (self.count - ddof))
        return values


class Center(Standardize):
    """patsy's ``center``."""

    def transform(self, x: Any, center: bool = True, rescale: bool = False, ddof: int = 0) -> Array | pd.Series:
        return super().transform(x, rescale=False)


class _Portable:
    """patsy's splines refuse to be copied or sent to a worker, though their state is only arrays."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class BS(_Portable, splines.BS):
    """patsy's ``bs``, continued in a straight line for a hair beyond its outer knots.

    Knots that were learned in single precision can lie just inside the same values in double.
    """

    @property
    def span(self) -> tuple[float, float]:
        return float(self._all_knots[0]), float(self._all_knots[-1])

    def transform(self, x: ArrayLike, *settings: object, **named: object) -> Array | pd.DataFrame:
        low, high = self._all_knots[[0, -1]]
        values = np.asarray(x, float)
        inside = values.clip(low, high)
        overshoot = np.nanmax(np.abs(values - inside), initial=0)
        if not 0 < overshoot <= _HAIR * (high - low):
            return super().transform(x, *settings, **named)
        # Reflect through the knot: f(k + h) = 2 f(k) - f(k - h).
        mirrored = super().transform(2 * inside - values, *settings, **named)
        return 2 * super().transform(inside, *settings, **named) - mirrored


class CR(_Portable, mgcv_cubic_splines.CR):
    """patsy's ``cr``."""


class CC(_Portable, mgcv_cubic_splines.CC):
    """patsy's ``cc``."""


class TE(_Portable, mgcv_cubic_splines.TE):
    """patsy's ``te``."""


_STATEFUL = {"center": Center, "standardize": Standardize, "scale": Standardize, "bs": BS, "cr": CR, "cc": CC, "te": TE}

BUILTINS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    "np": np,
    "C": Categorised,
    **{name: patsy.stateful_transform(transform) for name, transform in _STATEFUL.items()},
}
