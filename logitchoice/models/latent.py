"""Latent class logit."""

from collections.abc import Mapping, Sequence
from typing import Literal

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Params, Values
from logitchoice.docstrings import documented
from logitchoice.models.base import CovType, EvalEnv, M, Missing
from logitchoice.models.conditional import LONG_OPTIONS, ConditionalLogit
from logitchoice.models.reading import Options
from logitchoice.models.running import tunable
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.classes import LatentClasses
from logitchoice.public import public
from logitchoice.results.latent import LatentClassResults

_OPTIONS = LONG_OPTIONS | {
    "n_classes": """int
        The number of classes.""",
    "membership": """str, optional
        Person-level terms that explain the class, as in ``"age + income"``.""",
    "common": """str or list of str, optional
        Coefficients that are one parameter for all the classes, named with no class. Each is a parameter's name; or
        else a term, for all its coefficients; or else a data column, for all the terms that read it.""",
    "panel": """column, optional
        Ids of people, each of whom stays in one class.""",
    "fixed": """dict, optional
        ``"cost"`` holds it in every class. ``"class2.cost"`` holds it in one, and the classes then keep their
        order.""",
    "constraints": """str or (array, array), optional
        Linear equalities, as ``t_test`` takes them. ``"class1.cost = class2.cost"`` gives two classes one coefficient,
        and ``"time = 2 * cost"`` holds in every class.""",
    "seed": """int
        For the starts of the search.""",
}


@documented(_OPTIONS)
class LatentClassLogit(ConditionalLogit):
    """Latent class logit: each person belongs to one of a few classes, each with its own coefficients.

    Classes are ordered by falling share.

    {parameters}

    Examples
    --------
    >>> travel = sm.datasets.modechoice.load_pandas().data
    >>> ids = {"case": travel.individual, "alt": travel["mode"]}
    >>> lc.LatentClassLogit(travel.choice, travel[["gc"]], **ids).exog_names
    ['class1.gc', 'class2.gc', 'membership.class2.Intercept']
    """

    _results_class = LatentClassResults

    @classmethod
    def _with_defaults(cls, arguments: Options) -> Options:
        return {**arguments, "membership": arguments["membership"] or "1"}

    def make_heterogeneity(self, chooser: Chooser, options: Options) -> LatentClasses:
        return LatentClasses(chooser, options.get("n_classes", 2), options.get("seed", 0), options.get("common", ()))

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return self.problem.settings["n_classes"]

    @property
    def seed(self) -> int:
        """That of the starts."""
        return self.problem.settings["seed"]

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        case: ColumnOrValues | Sequence[Label] | None = None,
        alt: ColumnOrValues | None = None,
        panel: ColumnOrValues | None = None,
        n_classes: int = 2,
        membership: str | None = None,
        common: str | Sequence[str] | None = None,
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
        n_classes: int = 2,
        membership: str | None = None,
        common: str | Sequence[str] | None = None,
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
        LatentClassLogit

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> lc.LatentClassLogit.from_formula("choice ~ gc", travel, **ids, membership="hinc").exog_names
        ['class1.gc', 'class2.gc', 'membership.class2.Intercept', 'membership.class2.hinc']
        >>> lc.LatentClassLogit.from_formula("choice ~ gc + ttme", travel, **ids, common=["gc"]).exog_names
        ['class1.ttme', 'class2.ttme', 'gc', 'membership.class2.Intercept']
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
    ) -> LatentClassResults:
        """Estimate the model, by a search from many seeded starts.

        {parameters}

        Returns
        -------
        LatentClassResults

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> results = lc.LatentClassLogit.from_formula("choice ~ gc + ttme", travel, **ids).fit()
        >>> results.class_shares.round(1).to_dict()
        {'class1': 0.9, 'class2': 0.1}
        """
        return LatentClassResults(self, self._fit(locals()))
