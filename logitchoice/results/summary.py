"""What a summary says about a fit."""

from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice.exceptions import counted
from logitchoice.postestimation import inference, ratios
from logitchoice.report import numbers
from logitchoice.report.entries import Entry, Line
from logitchoice.report.summary import estimates_grid
from logitchoice.report.tables import Document, facts_grid
from logitchoice.results.covariances import SANDWICHES

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults

Facts = list[tuple[str, str]]


def _normalisation(results: "ChoiceResults") -> dict[str, str]:
    design = results.model._design
    if design.roles.outcome.is_binary:
        return {"Event": design.event_name(design.alternatives[1])}
    return {"Base alternative": str(design.alternatives[design.base])} if design.structure.n_individual else {}


def _test_of_slopes(results: "ChoiceResults") -> inference.ChiSquaredTest:
    tested = results._slopes
    count, statistic = len(tested), np.nan
    if count:
        wald, rank = inference.wald_statistic(results._solution.params[tested], results._root[tested])
        statistic = wald if rank == count else np.nan
    if results._ratios:
        statistic = results._ratios.joint(np.eye(len(results.params))[tested], np.zeros(count), statistic)
    return inference.joint_test(ratios.NAME if results._ratios else "Wald", statistic, count, results._covariance.df)


def _overall_test(results: "ChoiceResults") -> Facts:
    """That the model explains nothing: by `llr` where the errors trust the likelihood, else as `wald_test` does."""
    if results._llr_is_chi2 and results.cov_type not in SANDWICHES:
        test = inference.ChiSquaredTest("LR", results.llr, results.llr_pvalue, results.df_model)
    else:
        test = _test_of_slopes(results)
    if not test.df:
        return []
    return [
        (f"{test.name} {test.distribution}:", numbers.statistic(test.statistic) or "n/a"),
        (f"{test.name} p-value:", numbers.p_value(test.pvalue) or "n/a"),
    ]


def _facts(results: "ChoiceResults", yname: str | None) -> tuple[Facts, Facts]:
    design, retvals = results.model._design, results.mle_retvals
    roles = design.roles
    left = [
        ("Outcome:", yname or design.outcome_name),
        *((f"{title}:", fact) for title, fact in _normalisation(results).items()),
        ("Groups:" if design.grouped else "Cases:", numbers.count(results.nobs)),
        *([] if results.n_units is None else [(f"Panel ({roles.panel}):", numbers.count(results.n_units))]),
        ("Cases dropped:", numbers.count(sum(results.model._census.dropped.values()))),
        ("Parameters:", str(results._n_free)),
        ("Estimator:", retvals.get("estimator") or "maximum likelihood"),
        ("Covariance:", results._covariance.description),
        *((f"{title}:", fact) for title, fact in results._test_facts.items()),
        *([("Df of tests:", numbers.count(results.df_resid_inference))] if results._has_finite_df else []),
        ("Converged:", "yes" if results.converged else "NO"),
    ]
    statistics = [
        ("Log-likelihood:", results.llf, 3),
        ("Constants only:", results.llnull, 3),
        ("Equal shares:", results.llzero, 3),
        ("Pseudo R-squared:", results.prsquared, 4),
        ("AIC:", results.aic, 2),
        ("BIC:", results.bic, 2),
    ]
    right = [(label, numbers.statistic(value, places) or "n/a") for label, value, places in statistics]
    right += _overall_test(results)
    more_left, more_right = results._more_facts()
    return left + more_left, right + more_right


def _notes_on_tests(results: "ChoiceResults") -> list[str]:
    if results._ratios:
        statistic = "t" if results._has_finite_df else "z"
        scaled = "" if results.cov_type == "nonrobust" and not results._priors else ", over its design effect"
        return [f"{statistic} is the signed root of the penalised likelihood ratio{scaled}, and the limits invert it."]
    if results._is_penalised:
        return ["Wald tests and intervals mislead where events are rare. A new, converged fit has the profile's."]
    return []


def _notes(results: "ChoiceResults") -> list[str]:
    design, dropped = results.model._design, results.model._census.dropped
    roles, notes = design.roles, []
    if roles.long and not design.has_constants:
        notes.append(
            "Constants: none (add `| 1`)" + (f", but for {roles.outside}'s own." if design.outside_constant else ".")
        )
    if dropped:
        notes.append(
            f"Dropped: {'; '.join(counted(count, 'case') + f' with {reason}' for reason, count in dropped.items())}."
        )
    used = {"Sampling weights": roles.weights, "Frequency weights": roles.freq_weights, "Outside option": roles.outside}
    used["Offset"] = ", ".join(map(str, roles.offset_columns)) or None
    notes += [f"{title}: {name}." for title, name in used.items() if name is not None]
    if results._priors:
        shares = ", ".join(
            f"{label} {share:.4g}" for label, share in zip(design.alternatives, results._priors["shares"], strict=True)
        )
        notes.append(f"Constants are corrected to the population shares {shares}; the fit statistics are the sample's.")
    return [*notes, *_notes_on_tests(results), *results._solution.notes]


def document(results: "ChoiceResults", alpha: float, title: str | None, yname: str | None, xname: Any) -> Document:
    model, groups = results.model, [parameter.section for parameter in results.model._parameters]
    headings = {row: group for row, group in enumerate(groups) if group and (row == 0 or group != groups[row - 1])}
    remarks = {int(row): "(fixed)" for row in np.flatnonzero(~model._free)}
    frame = results.summary_frame(alpha)
    if xname is not None:
        frame = frame.set_axis(xname)
    table = estimates_grid(frame, alpha, headings=headings, remarks=remarks, df=results._covariance.df)
    alerts = [] if results.converged else [f"NOT CONVERGED. {results.mle_retvals['message']}"]
    grids = [facts_grid(*_facts(results, yname)), table, *results._more_grids(alpha)]
    return Document(title or f"{type(model).__name__} results", grids, _notes(results), alerts)


def entry(results: "ChoiceResults", alpha: float) -> Entry:
    model, frame = results.model, results.summary_frame(alpha)
    frame.loc[~model._free, "std_err"] = 0.0
    lines = [
        Line(p.name, *figures, column=p.column, alternative=p.alternative, term=p.term, group=p.group, prefix=p.prefix)
        for p, figures in zip(model._parameters, frame.to_numpy().tolist(), strict=True)
    ]
    facts = {**_normalisation(results), "Covariance": results._covariance.description}
    if results._priors:
        facts["Constants"] = "corrected to population shares"
    if estimator := results.mle_retvals.get("estimator"):
        facts["Estimator"] = estimator
    facts |= results._test_facts
    return Entry(results, lines, facts, [str(label) for label in model._design.alternatives], results.converged)
