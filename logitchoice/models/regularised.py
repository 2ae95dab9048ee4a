"""``fit_regularized``."""


class Regularisable:
    """The part of every model that fits it under an elastic net."""
