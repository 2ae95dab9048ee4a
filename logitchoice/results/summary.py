"""What a summary says about a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice.estimation.solution import Estimator
from logitchoice.exceptions import counted
from logitchoice.fitting.covariances import SANDWICHES
from logitchoice.postestimation.correlated import cholesky_positions, deviations_and_correlations
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.hypotheses import joint_test_of_slopes
from logitchoice.postestimation.inference import ChiSquaredTest
from logitchoice.postestimation.naming import normalisation, parameter_lines
from logitchoice.postestimation.statistics import Statistics
from logitchoice.report import numbers
from logitchoice.report.entries import Entry, Line
from logitchoice.report.meanings import level_facts
from logitchoice.report.summary import estimates_grid
from logitchoice.report.tables import Document, Grid, facts_grid

Facts = list[tuple[str, str]]


class Additions(NamedTuple):
    """What a model's own results add: facts on either side, and tables below the estimates."""

    left: Sequence[tuple[str, str]] = ()
    right: Sequence[tuple[str, str]] = ()
    grids: Sequence[Grid] = ()


def _overall_test(fit: Fit) -> Facts:
    """That the model explains nothing: by the likelihood ratio where the errors trust the likelihood."""
    if fit.solution.is_regularised:
        return []
    statistics = Statistics(fit)
    if statistics.llr_is_chi2 and fit.covariance.type not in SANDWICHES:
        test = ChiSquaredTest("LR", statistics.llr, statistics.llr_pvalue, fit.problem.df_model)
    else:
        test = joint_test_of_slopes(fit)
    if not test.df:
        return []
    return [
        (f"{test.name} {test.distribution}:", numbers.statistic(test.statistic) or "n/a"),
        (f"{test.name} p-value:", numbers.p_value(test.pvalue) or "n/a"),
    ]


def _about_the_model(fit: Fit, yname: str | None) -> Facts:
    design, census = fit.design, fit.data.census
    facts = {"Outcome": yname or design.outcome_name, **normalisation(design)}
    facts["Groups" if design.grouped else "Cases"] = numbers.count(census.n_cases)
    if design.roles.panel is not None:
        facts[f"Panel ({design.roles.panel})"] = numbers.count(census.n_units)
    facts["Cases dropped"] = numbers.count(sum(census.dropped.values()))
    facts["Parameters"] = str(fit.space.n_free)
    if fit.solution.is_regularised:
        facts["Set to zero"] = str(fit.trimmed.sum())
    facts["Estimator"] = fit.solution.estimator.value
    facts["Covariance"] = fit.covariance.description
    facts |= fit.test_facts
    if np.isfinite(fit.df):
        facts["Df of tests"] = numbers.count(fit.df)
    facts["Converged"] = "yes" if fit.solution.converged else "NO"
    return [(f"{title}:", fact) for title, fact in facts.items()]


def _pseudo_r_squareds(fit: Fit) -> dict[str, float]:
    """Papers on choices among alternatives use either, and the two can be far apart."""
    statistics = Statistics(fit)
    if not fit.design.roles.long:
        return {"Pseudo R-squared:": statistics.prsquared}
    return {
        "Pseudo R-squared, constants only:": statistics.prsquared,
        "Pseudo R-squared, equal shares:": 1 - statistics.llf / fit.data.llzero if fit.data.llzero else np.nan,
    }


def _about_the_likelihood(fit: Fit) -> Facts:
    statistics = Statistics(fit)
    figures = [
        ("Log-likelihood:", statistics.llf, 3),
        ("Constants only:", fit.data.llnull, 3),
        ("Equal shares:", fit.data.llzero, 3),
        *((label, value, 4) for label, value in _pseudo_r_squareds(fit).items()),
        ("AIC:", statistics.aic, 2),
        ("BIC:", statistics.bic, 2),
    ]
    facts = [(label, numbers.statistic(value, places) or "n/a") for label, value, places in figures]
    return facts + _overall_test(fit)


def _options_used(fit: Fit) -> dict[str, object]:
    roles = fit.design.roles
    used = {
        "Sampling weights": roles.weights,
        "Frequency weights": roles.freq_weights,
        "Outside option": roles.outside,
        "Offset": ", ".join(map(str, roles.offset_columns)) or None,
    }
    return {title: name for title, name in used.items() if name is not None}


def _notes_on_data(fit: Fit) -> list[str]:
    design, dropped = fit.design, fit.data.census.dropped
    roles = design.roles
    notes = []
    if roles.long and not design.has_constants:
        ending = f", but for {roles.outside}'s own." if design.outside_constant else "."
        notes.append(f"Constants: none (add `| 1`){ending}")
    reasons = [f"{counted(count, 'case')} with {reason}" for reason, count in dropped.items()]
    if n_rows := fit.data.census.incomplete_rows:
        reasons.insert(0, f"{counted(n_rows, 'row')} with missing values")
    if reasons:
        notes.append(f"Dropped: {'; '.join(reasons)}.")
    return notes + [f"{title}: {name}." for title, name in _options_used(fit).items()]


def _notes_on_inference(fit: Fit) -> list[str]:
    notes = []
    if statements := fit.problem.restrictions.statements:
        notes.append(f"Constraints: {', '.join(statements)}.")
    if fit.priors:
        pairs = zip(fit.design.alternatives, fit.priors.shares, strict=True)
        shares = ", ".join(f"{label} {share:.4g}" for label, share in pairs)
        notes.append(f"Constants are corrected to the population shares {shares}; the fit statistics are the sample's.")
    if fit.calibration:
        notes.append(
            f"Constants are {fit.calibration.description}. Their errors take those shares as known. The fit statistics "
            "are the sample's, from before the calibration."
        )
    if fit.ratios:
        is_scaled = fit.covariance.type != "nonrobust" or fit.priors or fit.calibration
        ratio = "the penalised likelihood ratio" + (", over its design effect" if is_scaled else "")
        notes.append(f"{numbers.statistic_name(fit.df)} is the signed root of {ratio}, and the limits invert it.")
    elif fit.solution.estimator is Estimator.FIRTH:
        notes.append("Wald tests and intervals mislead where events are rare. A new, converged fit has the profile's.")
    elif fit.solution.is_regularised:
        notes.append("No tests or intervals are shown: they would ignore the selection and the shrinkage.")
    return notes


def _sections(fit: Fit) -> list[str]:
    """The heading of each parameter. An MNL's coefficients stand under their outcomes."""
    design = fit.design
    by_outcome = design.roles.outcome.is_multinomial
    return [
        each.section or (f"{design.outcome_name} = {each.alternative}" if by_outcome and each.alternative else "")
        for each in fit.space.parameters
    ]


def _estimates(fit: Fit, frame: pd.DataFrame, alpha: float) -> Grid:
    """With standard deviations and correlations in place of a Cholesky factor."""
    table = frame.assign(section=_sections(fit), is_fixed=~fit.space.estimated)
    # Unmarked, the mean of a logarithm would pass for a coefficient.
    table.index = [
        f"{name} (log)" if each.in_logs else name for name, each in zip(frame.index, fit.space.parameters, strict=True)
    ]
    if positions := cholesky_positions(fit):
        found = deviations_and_correlations(fit)
        spreads = found.summary_frame(alpha).assign(section=[line.group for line in found.subjects])
        others = table.iloc[np.delete(np.arange(len(table)), positions)]
        table = pd.concat([others, spreads.assign(is_fixed=spreads.std_err == 0).set_axis(table.columns, axis=1)])
    sections = table.pop("section").tolist()
    previous = ["", *sections]
    headings = {row: section for row, section in enumerate(sections) if section and section != previous[row]}
    remarks = dict.fromkeys(np.flatnonzero(table.pop("is_fixed")).tolist(), "(fixed)")
    tested = not fit.solution.is_regularised
    return estimates_grid(table, alpha, headings=headings, remarks=remarks, df=fit.df, tested=tested)


def _notes_on_spreads(fit: Fit) -> list[str]:
    groups = (fit.space.parameters[position].group for position in cholesky_positions(fit))
    if all(group.startswith("Spreads: normal,") for group in groups):
        return []
    return ["Correlations are those of the normals behind the coefficients, with the coefficients' own signs."]


def document(
    fit: Fit, frame: pd.DataFrame, alpha: float, title: str, yname: str | None, additions: Additions
) -> Document:
    """``frame`` is the table of estimates."""
    facts = facts_grid(
        [*_about_the_model(fit, yname), *additions.left], [*_about_the_likelihood(fit), *additions.right]
    )
    table = _estimates(fit, frame, alpha)
    bases = [f"{title}: {fact}." for title, fact in level_facts(parameter_lines(fit), {}).items()]
    notes = [*bases, *_notes_on_data(fit), *_notes_on_spreads(fit), *_notes_on_inference(fit), *fit.solution.notes]
    alerts = [] if fit.solution.converged else [f"NOT CONVERGED. {fit.solution.convergence.message}"]
    return Document(title, [facts, table, *additions.grids], notes, alerts)


def entry(results: object, fit: Fit, frame: pd.DataFrame) -> Entry:
    """A column of a comparison, from the same table."""
    frame.loc[~fit.space.estimated, "std_err"] = 0.0
    lines = list(map(Line.with_figures, parameter_lines(fit), frame.to_numpy().tolist()))
    facts = {**normalisation(fit.design), "Covariance": fit.covariance.description}
    if statements := fit.problem.restrictions.statements:
        facts["Constraints"] = ", ".join(statements)
    if n_rows := fit.data.census.incomplete_rows:
        facts["Rows dropped for missing values"] = numbers.count(n_rows)
    facts |= {title: str(name) for title, name in _options_used(fit).items()}
    facts |= fit.constant_facts
    if fit.calibration:
        facts["Fit statistics"] = "the sample's"
    if not fit.is_maximum_likelihood:
        facts["Estimator"] = fit.solution.estimator.value
    alternatives = [str(label) for label in fit.design.alternatives]
    return Entry(
        results,
        lines,
        facts | fit.test_facts,
        alternatives,
        fit.solution.converged,
        df=fit.df,
        shares=_class_shares(fit),
    )


def _class_shares(fit: Fit) -> dict[str, float]:
    segmentation = fit.solution.segmentation
    shares = segmentation.shares.tolist() if segmentation else []
    return dict(zip(fit.problem.heterogeneity.segments or (), shares, strict=True))


def with_correlations(found: Entry, fit: Fit, alpha: float) -> Entry:
    """Standard deviations and correlations take the place of a Cholesky factor, whose entries ``keep`` still finds."""
    positions = cholesky_positions(fit)
    if not positions:
        return found
    lines = [replace(line, on_request=place in positions) for place, line in enumerate(found.lines)]
    lines += deviations_and_correlations(fit).table_entry(alpha).lines
    return replace(found, lines=lines, notes=_notes_on_spreads(fit))
