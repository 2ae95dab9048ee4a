"""Mixed logit, in the textbook sense and in Train's."""

from collections.abc import Mapping, Sequence
from typing import Literal

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Params, Values
from logitchoice.data.design import Design
from logitchoice.docstrings import documented
from logitchoice.models.base import CovType, EvalEnv, M, Missing
from logitchoice.models.conditional import LONG_OPTIONS, ConditionalLogit
from logitchoice.models.reading import Options
from logitchoice.models.running import tunable
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.heterogeneity import Heterogeneity
from logitchoice.pieces.homogeneous import Homogeneous
from logitchoice.pieces.random import DrawOptions, RandomCoefficients
from logitchoice.pieces.utilities import MoneyMetricUtility, Utility
from logitchoice.public import public
from logitchoice.results.mixed import MixedResults

Family = Literal[
    "normal", "lognormal", "neg_lognormal", "censored_normal", "neg_censored_normal", "uniform", "triangular"
]
DrawType = Literal["adaptive", "sobol", "halton", "random"]

_OPTIONS = LONG_OPTIONS | {
    "random": """dict, optional
        ``{name: distribution}``, for any coefficient, term or data column; ``"*"`` is every other coefficient. The
        distributions are ``"normal"``, ``"lognormal"``, ``"neg_lognormal"``, ``"censored_normal"``,
        ``"neg_censored_normal"``, ``"uniform"`` and ``"triangular"``.""",
    "panel": """column, optional
        Ids of people, each of whom keeps one set of coefficients over all their cases.""",
    "correlated": """bool or list
        The random coefficients whose spreads become a Cholesky factor, named as in ``random``. True means all.""",
    "means": """dict, optional
        ``{name: traits}``, for random coefficients named as in ``random``. The traits move the coefficient's mean
        before its link, by parameters such as ``mean.price:income``. They are a side of a formula or a list of terms,
        and are constant within a person. Without a formula, give their values as a Series or DataFrame.""",
    "wtp_space": """str, optional
        The price. Utility is then ``-scale * (price - sum of wtp * attribute)``, and ``scale`` may be random.""",
    "draws": """"auto" or int
        Per unit. The default takes enough for a simulation error under 0.05 standard errors in every parameter.""",
    "draw_type": """{"adaptive", "sobol", "halton", "random"}
        The default samples around each person's posterior.""",
    "seed": """int
        For the draws.""",
}


@documented(_OPTIONS)
class MixedLogit(ConditionalLogit):
    """Mixed logit.

    Without ``random`` it is the textbook model that mixes attributes of the alternatives with traits of the chooser,
    and equals `ConditionalLogit`. With ``random`` it is Train's, whose coefficients vary over people.

    {parameters}

    Examples
    --------
    >>> travel = sm.datasets.modechoice.load_pandas().data
    >>> ids = {"case": travel.individual, "alt": travel["mode"]}
    >>> lc.MixedLogit(travel.choice, travel[["gc", "ttme"]], **ids, random={"ttme": "normal"}).exog_names
    ['gc', 'ttme', 'sd.ttme']
    """

    _results_class = MixedResults

    def make_utility(self, design: Design, options: Options) -> Utility:
        return MoneyMetricUtility(design, options["wtp_space"]) if "wtp_space" in options else Utility(design)

    def make_heterogeneity(self, chooser: Chooser, options: Options) -> Heterogeneity:
        draws = DrawOptions(**{name: options[name] for name in ("draws", "draw_type", "seed") if name in options})
        random = RandomCoefficients(chooser, options.get("random", {}), options.get("correlated", False), draws)
        return random if random.mixing.dimensions else Homogeneous(chooser)

    @property
    def draws(self) -> int | Literal["auto"]:
        """The draws per unit that were asked for."""
        return self.problem.settings.get("draws", DrawOptions.draws)

    @property
    def draw_type(self) -> str:
        """Their kind."""
        return self.problem.settings.get("draw_type", DrawOptions.draw_type)

    @property
    def seed(self) -> int:
        """Their seed."""
        return self.problem.settings.get("seed", DrawOptions.seed)

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        case: ColumnOrValues | Sequence[Label] | None = None,
        alt: ColumnOrValues | None = None,
        panel: ColumnOrValues | None = None,
        random: Mapping[str, Family] | None = None,
        correlated: bool | Sequence[str] = False,
        means: Mapping[str, str | Sequence[str] | Values] | None = None,
        wtp_space: str | None = None,
        draws: int | Literal["auto"] = "auto",
        draw_type: DrawType = "adaptive",
        seed: int = 0,
        base: Label | None = None,
        outside: Label | None = None,
        event: Label | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: ColumnOrValues | None = None,
        scale: str | Values | None = None,
        fixed: Mapping[str, float] | None = None,
        constraints: Hypothesis | None = None,
        missing: Missing = "drop",
    ) -> None:
        self._from_arrays(locals())

    @classmethod
    @documented(_OPTIONS)
    @public
    def from_formula(
        cls: type[M],
        formula: str,
        data: Data,
        subset: Values | None = None,
        *,
        case: ColumnOrValues | Sequence[Label] | None = None,
        alt: ColumnOrValues | None = None,
        panel: ColumnOrValues | None = None,
        random: Mapping[str, Family] | None = None,
        correlated: bool | Sequence[str] = False,
        means: Mapping[str, str | Sequence[str] | Values] | None = None,
        wtp_space: str | None = None,
        draws: int | Literal["auto"] = "auto",
        draw_type: DrawType = "adaptive",
        seed: int = 0,
        base: Label | None = None,
        outside: Label | None = None,
        event: Label | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: ColumnOrValues | None = None,
        scale: str | Values | None = None,
        fixed: Mapping[str, float] | None = None,
        constraints: Hypothesis | None = None,
        missing: Missing = "drop",
        eval_env: EvalEnv = 0,
    ) -> M:
        """Build the model from a formula. An option that describes rows names a column, or is an aligned array.

        {parameters}

        Returns
        -------
        MixedLogit

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> random = {"gc": "neg_lognormal", "ttme": "normal"}
        >>> lc.MixedLogit.from_formula("choice ~ gc + ttme", travel, **ids, random=random, correlated=True).exog_names
        ['gc', 'ttme', 'chol.gc:gc', 'chol.gc:ttme', 'chol.ttme:ttme']
        """
        return cls._from_formula(locals())

    @documented(_OPTIONS)
    @tunable
    @public
    def fit(
        self,
        start_params: Params | None = None,
        *,
        method: str = "newton",
        maxiter: int = 200,
        tol: float | None = None,
        full_output: bool | int = True,
        disp: bool | int | None = None,
        cov_type: CovType | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        use_t: bool | None = None,
        penalty: Literal["firth"] | None = None,
        n_starts: int | None = None,
        n_jobs: int | None = None,
    ) -> MixedResults:
        """Estimate the model. With ``random``, that is by maximum simulated likelihood.

        {parameters}

        Returns
        -------
        MixedResults

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> model = lc.MixedLogit.from_formula("choice ~ gc + ttme | 1", travel, **ids, random={"ttme": "normal"})
        >>> model.fit().params[["ttme", "sd.ttme"]].round(1).to_dict()
        {'ttme': -0.2, 'sd.ttme': 0.1}
        """
        return MixedResults(self, self._fit(locals()))
