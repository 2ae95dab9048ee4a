"""Logit choice models in the style of statsmodels."""

from logitchoice._version import __version__
from logitchoice.config import config_context, get_config, set_config
from logitchoice.data.reshape import to_long
from logitchoice.derivations.discriminant import GaussianDiscriminant
from logitchoice.derivations.losses import exponential_loss, hinge_loss, logistic_loss, squared_loss, zero_one_loss
from logitchoice.derivations.margin import MarginClassifier
from logitchoice.derivations.routes import representations
from logitchoice.derivations.softmax import from_softmax
from logitchoice.exceptions import (
    DataError,
    FormulaError,
    IdentificationError,
    LogitChoiceError,
    LogitChoiceWarning,
    SeparationError,
)
from logitchoice.models.aggregate import AggregateLogit
from logitchoice.models.conditional import ConditionalLogit
from logitchoice.models.latent import LatentClassLogit
from logitchoice.models.logit import Logit
from logitchoice.models.mixed import MixedLogit
from logitchoice.models.mnl import MNL
from logitchoice.models.nested import NestedLogit
from logitchoice.pieces.rules import ChoiceRule
from logitchoice.plots.calibration import plot_calibration
from logitchoice.plots.effects import plot_effects
from logitchoice.plots.estimates import plot_coefficients, plot_losses, plot_random
from logitchoice.plots.part_worths import plot_part_worths
from logitchoice.plots.predictions import plot_probabilities
from logitchoice.plots.roc import plot_roc
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.imputation.pooled import Pooled
from logitchoice.report.compare import compare
from logitchoice.results.base import ChoiceResults, load
from logitchoice.results.latent import LatentClassResults
from logitchoice.results.mixed import MixedResults
from logitchoice.results.nested import NestedResults
from logitchoice.results.pooled import PooledResults, pool
from logitchoice.storage.files import unpickle as _unpickle  # noqa: F401

__all__ = [
    "Logit",
    "MNL",
    "ConditionalLogit",
    "MixedLogit",
    "NestedLogit",
    "LatentClassLogit",
    "AggregateLogit",
    "ChoiceRule",
    "ChoiceResults",
    "MixedResults",
    "NestedResults",
    "LatentClassResults",
    "Derived",
    "Pooled",
    "PooledResults",
    "to_long",
    "load",
    "compare",
    "pool",
    "set_config",
    "get_config",
    "config_context",
    "plot_calibration",
    "plot_coefficients",
    "plot_effects",
    "plot_part_worths",
    "plot_losses",
    "plot_probabilities",
    "plot_random",
    "plot_roc",
    "representations",
    "MarginClassifier",
    "GaussianDiscriminant",
    "from_softmax",
    "zero_one_loss",
    "logistic_loss",
    "squared_loss",
    "hinge_loss",
    "exponential_loss",
    "LogitChoiceError",
    "FormulaError",
    "DataError",
    "IdentificationError",
    "SeparationError",
    "LogitChoiceWarning",
    "__version__",
]
