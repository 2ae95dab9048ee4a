"""The text of the options that many calls share, written once.

A docstring with the line ``{parameters}`` gets a Parameters section made from its own signature, so the two agree.
"""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_MARK = "{parameters}"

# Each is its type, and then its description.
_BUILDING = {
    "formula": """str
        A patsy formula. For long data it has up to three parts: ``chosen ~ generic | individual | specific``.""",
    "data": """DataFrame
        From pandas, polars, pyarrow or Dask. It is never changed.""",
    "subset": """array, optional
        A boolean mask, or index labels, of the rows to use.""",
    "eval_env": """int or patsy.EvalEnvironment
        Where to find names that are not columns: this many frames above the caller, or nowhere for -1.""",
    "endog": """array
        The outcome.""",
    "exog": """array or DataFrame
        The regressors. No constant is added. In long data each has one coefficient for all alternatives.""",
    "case": """column or list of columns
        Ids of the choice situations, which long data need. With ``panel`` they may restart for each person.""",
    "alt": """column, optional
        Labels of the alternatives. A one-part formula can do without.""",
    "base": """label, optional
        The alternative whose constant and individual coefficients are zero. The default is the first.""",
    "outside": """label, optional
        A no-choice option. Its attributes count as zero, and it gets its own constant.""",
    "event": """label, optional
        The value of the outcome that counts as 1. Not needed for 0/1, -1/1, bool, yes/no or true/false.""",
    "trials": """column, optional
        Group sizes, when the outcome is a share.""",
    "panel": """column, optional
        Ids of people, on which errors are then clustered.""",
    "available": """column, optional
        A 0/1 flag; 0 is the same as leaving the row out.""",
    "weights": """column, optional
        Sampling weights. They are rescaled to mean 1, and the default covariance becomes the sandwich.""",
    "freq_weights": """column, optional
        Equal in every statistic to repeating the case, or the person in a panel.""",
    "offset": """column, optional
        Added to utility with a coefficient of 1.""",
    "scale": """str, array or DataFrame, optional
        Terms ``z``, as in ``"age + C(survey)"``, that are constant within a case; or their values. Utility, with any
        offset, is multiplied by ``exp(z'd)``. There is no intercept, and the parameters are named ``scale.age``.""",
    "fixed": """dict, optional
        Parameters to hold at given values.""",
    "constraints": """str or (array, array), optional
        Linear equalities among the parameters, as ``t_test`` takes them: ``"a = b, c + d = 1"``, or ``(R, q)``.""",
    "missing": """{"drop", "alternative", "raise"}
        What to do about a missing value: drop its case; in long data drop its row alone, and the case only if that
        row was chosen; or refuse the data.""",
}
_FITTING = {
    "start_params": """array, Series or dict, optional
        Where the search starts. The default needs no help.""",
    "method": """str
        ``"newton"``, or another of statsmodels' optimisers, whose answer Newton steps then finish. That optimiser's
        own keywords, such as ``gtol`` or ``niter``, are taken too.""",
    "maxiter": """int
        The most steps to take.""",
    "tol": """float, optional
        Go on until a Newton step changes no estimate by more than this. A fit is never less exact than the default,
        which settles utilities to about 1e-7. A simulated fit warns if its simulation error is larger.""",
    "full_output": """bool
        Accepted as in statsmodels. Results always have ``mle_retvals``.""",
    "disp": """bool, optional
        Whether a progress bar appears once the fit has run for a few seconds. The default is `set_config`'s.""",
    "cov_type": """{"nonrobust", "opg", "HC0", "HC1", "cluster", "bootstrap"}, optional
        The default is the inverse Hessian; with sampling weights, HC0; and with a panel that the likelihood itself
        ignores, clusters.""",
    "cov_kwds": """dict, optional
        For clusters: ``groups``, a column or array, or two of them; and ``use_correction``, True, False or
        ``"stata"``. With ``strata`` or ``fpc`` it is a survey design, whose ``groups`` may be left out. For the
        bootstrap: ``reps`` (500), ``groups``, ``strata`` and ``seed`` (0).""",
    "use_t": """bool, optional
        Whether tests are t and F: on the clusters less one, or else on ``df_resid``. By default they are so only in a
        survey design, and with no more clusters than parameters.""",
    "penalty": """{None, "firth"}
        Firth's penalty gives finite estimates under separation. It is for plain logit models. Tests and intervals
        are then those of the profile penalised likelihood.""",
    "n_starts": """int, optional
        How many starting points to try, where the likelihood can have several maxima.""",
    "n_jobs": """int, optional
        The number of threads. The default is `set_config`'s. Results do not depend on it.""",
    "params": """array, Series or dict
        Values of the parameters: in the model's order, or by name.""",
}
MODEL_OPTIONS = _BUILDING | _FITTING

RESULT_OPTIONS = {
    "data": """DataFrame, optional
        Other data. The default is those of the estimation.""",
    "by": """column, list of columns or array, optional
        Subgroups, each of which gets its own averages.""",
    "at": """dict, optional
        ``{column: value or list}``, to set for everyone. Lists give each of their combinations.
        ``{"price": {"A": [1, 2, 3]}}`` sets an attribute for one alternative alone.""",
    "conditional": """bool
        Use each person's own posterior, given their choices in the estimation data, and not the population's tastes.
        Without random coefficients or classes it changes nothing.""",
    "alpha": """float
        The significance level: 0.05 gives 95% intervals.""",
    "seed": """int or numpy.random.Generator, optional
        For the random draws.""",
    "r_matrix": """str, array or (array, array)
        As in statsmodels: ``"time = 2 * cost, income:bus = 0"``, ``R``, or ``(R, q)``.""",
}


def _entry(name: str, text: str) -> str:
    kind, _, description = text.partition("\n")
    return f"{name} : {kind}\n{textwrap.indent(textwrap.dedent(description), '    ')}"


def documented(shared: dict[str, str], /, **own: str) -> Callable[[T], T]:
    """Fill in the Parameters of a function, or of a class's constructor. Its ``own`` texts come before the shared."""
    texts = shared | own

    def fill(target: T) -> T:
        if target.__doc__ is None:  # Python was run with -OO.
            return target
        function: Any = vars(target)["__init__"] if isinstance(target, type) else target
        # From the code object, since a signature for each of a hundred methods would slow the import.
        code = inspect.unwrap(function).__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        entries = [_entry(name, texts[name]) for name in names if name not in ("self", "cls")]
        entries += [_entry(name, text) for name, text in own.items() if name.startswith("*")]
        section = "\n".join(["Parameters", "----------", *entries])
        target.__doc__ = inspect.cleandoc(target.__doc__).replace(_MARK, section)
        return target

    return fill
