"""Two-level nested logit."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from logitchoice._typing import ColumnOrValues, Data, Hypothesis, Label, Labels, Params, Values
from logitchoice.data.design import Design
from logitchoice.docstrings import documented
from logitchoice.models.base import CovType, EvalEnv, M, Missing
from logitchoice.models.conditional import LONG_OPTIONS, ConditionalLogit
from logitchoice.models.reading import Options
from logitchoice.models.running import tunable
from logitchoice.pieces.nests import NestedRule
from logitchoice.public import public
from logitchoice.results.nested import NestedResults

_OPTIONS = LONG_OPTIONS | {
    "nests": """dict
        ``{name: [alternatives]}``, with each alternative in exactly one.""",
    "shared_lambda": """bool
        One ``lambda`` for all the nests.""",
}


@documented(_OPTIONS)
class NestedLogit(ConditionalLogit):
    """Nested logit: alternatives in one nest are closer substitutes.

    Each nest with two or more alternatives has a dissimilarity ``lambda.<nest>``, which is 1 in a conditional logit.

    {parameters}

    Examples
    --------
    >>> travel = sm.datasets.modechoice.load_pandas().data
    >>> ids = {"case": travel.individual, "alt": travel["mode"]}
    >>> nests = {"fly": [1], "ground": [2, 3, 4]}
    >>> lc.NestedLogit(travel.choice, travel[["gc", "ttme"]], **ids, nests=nests).exog_names
    ['gc', 'ttme', 'lambda.ground']
    """

    _results_class = NestedResults

    def make_rule(self, design: Design, options: Options) -> NestedRule:
        return NestedRule(design.alternatives, options.get("nests"), options.get("shared_lambda", False))

    @property
    def nests(self) -> Any:
        """The alternatives of each nest."""
        return self.problem.settings["nests"]

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        case: ColumnOrValues | Sequence[Label] | None = None,
        alt: ColumnOrValues | None = None,
        nests: Mapping[str, Labels] | None = None,
        shared_lambda: bool = False,
        base: Label | None = None,
        outside: Label | None = None,
        event: Label | None = None,
        panel: ColumnOrValues | None = None,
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
        nests: Mapping[str, Labels] | None = None,
        shared_lambda: bool = False,
        base: Label | None = None,
        outside: Label | None = None,
        event: Label | None = None,
        panel: ColumnOrValues | None = None,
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
        NestedLogit

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> nests = {"fly": [1], "ground": [2, 3, 4]}
        >>> lc.NestedLogit.from_formula("choice ~ gc + ttme", travel, **ids, nests=nests).exog_names
        ['gc', 'ttme', 'lambda.ground']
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
    ) -> NestedResults:
        """Estimate the model, starting from the conditional logit.

        {parameters}

        Returns
        -------
        NestedResults

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> ids = {"case": "individual", "alt": "mode"}
        >>> nests = {"fly": [1], "ground": [2, 3, 4]}
        >>> results = lc.NestedLogit.from_formula("choice ~ gc + ttme | 1", travel, **ids, nests=nests).fit()
        >>> round(float(results.params["lambda.ground"]), 2)
        0.55
        """
        return NestedResults(self, self._fit(locals()))
