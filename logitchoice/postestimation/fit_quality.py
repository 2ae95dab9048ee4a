"""How well predictions match outcomes: residuals, margins, hit tables and hold-out measures."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from logitchoice._typing import Array, Data
from logitchoice.data.sample import Sample
from logitchoice.exceptions import LogitChoiceError
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import log_combinations, residuals
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.people import People, is_conditional
from logitchoice.postestimation.posteriors import Predictor
from logitchoice.postestimation.prediction import best, case_values, labelled, row_values
from logitchoice.postestimation.ranking import roc_curve
from logitchoice.postestimation.scenarios import alternative_index
from logitchoice.report import numbers
from logitchoice.report.summary import Displayed, frame_grid
from logitchoice.report.tables import Document, facts_grid


def _trials(block: Block) -> Array | float:
    return 1.0 if block.trials is None else block.trials


def _saturated(block: Block) -> Array:
    return xlogy(block.outcome.astype(float), block.outcome / _trials(block)).sum(axis=0)


def saturated_loglike(block: Block) -> float:
    if block.trials is None:
        return 0.0  # A single choice can be predicted with certainty.
    return float(block.weights @ (_saturated(block) + log_combinations(block)))


def _pearson(population: Population, block: Block) -> Array:
    probabilities = population.probabilities(block)
    expected = np.maximum(probabilities * _trials(block), np.finfo(float).tiny)
    return residuals(block, probabilities) / np.sqrt(expected)


def pearson_statistic(population: Population, block: Block) -> float:
    return float((_pearson(population, block) ** 2).sum(axis=0) @ block.weights)


def response_residuals(sample: Sample, population: Population) -> pd.Series | pd.DataFrame:
    def of_block(block: Block) -> Array:
        return residuals(block, population.probabilities(block)) / _trials(block)

    return labelled(sample, row_values(sample, of_block))


def pearson_residuals(sample: Sample, population: Population) -> pd.Series | pd.DataFrame:
    values = row_values(sample, lambda block: _pearson(population, block))
    if sample.roles.outcome.is_binary:
        # The one residual that is shown carries both outcomes' shares of the statistic.
        values[1] = np.copysign(np.hypot(*values), values[1] - values[0])
    return labelled(sample, values)


def deviance_residuals(sample: Sample, population: Population) -> pd.Series:
    def of_block(block: Block) -> Array:
        logs = population.log_probabilities(block)
        size = np.sqrt(2 * np.maximum(_saturated(block) - (block.outcome * logs).sum(axis=0), 0))
        if sample.roles.outcome.is_binary:
            return np.copysign(size, residuals(block, np.exp(logs))[1])
        return size

    return case_values(sample, of_block, "resid_dev")


def margins(utilities: Array, chosen: Array) -> Array:
    """The chosen slot's utility less its best rival's, for (J, n) utilities and flags."""
    return (utilities * chosen).sum(axis=0) - np.where(chosen, -np.inf, utilities).max(axis=0)


def classification_margins(sample: Sample, population: Population) -> pd.Series:
    if sample.blocks[0].trials is not None:
        raise LogitChoiceError(
            "A margin belongs to one choice, and these data are counts. Use predict(which='utility')."
        )
    return case_values(sample, lambda block: margins(population.log_probabilities(block), block.outcome), "margin")


def observed_sample(fit: Fit, data: Data | None) -> tuple[Sample, pd.DataFrame]:
    """Cases with their outcomes and weights, and the frame behind them. Under priors they stand for the population."""
    sample, frame = fit.averaging_sample(data, outcome=True)
    if fit.priors is None or not fit.design.grouped:
        return sample, frame
    factors = np.array(fit.priors.factors)

    def tilted(block: Block) -> Block:
        """A group's weight is the mean of its members' factors, so its counts must show how those differ."""
        counts = block.outcome * factors[block.slot_alts]
        return replace(block, counts=counts * (block.trials / counts.sum(axis=0)))

    return sample.with_blocks(list(map(tilted, sample.blocks))), frame


def pred_table(sample: Sample, population: Population, threshold: float | None) -> pd.DataFrame:
    if threshold is not None and (not sample.roles.outcome.is_binary or not 0 <= threshold <= 1):
        raise LogitChoiceError("threshold is a probability, and applies to Logit only.")
    index = alternative_index(sample, "observed")

    def of_block(block: Block) -> Array:
        probabilities = population.probabilities(block)
        if threshold is not None:
            probabilities[0] = threshold  # which the event must now beat
        observed = block.by_alternative(block.outcome * block.weights)
        predicted = block.by_alternative(best(probabilities)).T
        unknown = np.isnan(predicted)
        if not unknown.any():
            return observed @ predicted
        # A case without a prediction spoils only the row of what was chosen in it.
        return np.where(observed @ unknown > 0, np.nan, observed @ np.nan_to_num(predicted))

    counts = total(thread_map(of_block, sample.blocks))
    if (counts == np.rint(counts)).all():
        counts = counts.astype(int)
    return pd.DataFrame(counts, index, index.rename("predicted"), copy=False)


@dataclass(frozen=True, repr=False, eq=False)
class Performance(Displayed):
    """How a fit does on some data. Each measure can also be read by name, as in ``performance["llf"]``.

    Attributes
    ----------
    llf : float
        The log-likelihood, by the model's own definition. If ``conditional``, the sum of each choice's log-probability.
    log_loss : float
        Minus the log-likelihood per choice.
    hit_rate : float
        The share of choices that went to the most probable alternative. Ties share the credit.
    nobs : float
        The number of cases.
    shares : DataFrame or None
        Observed and predicted shares, where alternatives have labels.
    auc : float
        The area under the ROC curve: the chance that an event has a higher probability than a non-event, with ties as
        half. NaN unless each case is one row with two outcomes, and both occur.
    brier : float
        The mean squared error of the probabilities: the event's for Logit, and otherwise summed over alternatives.
    conditional : bool
        Whether the predictions use each person's own posterior.
    notes : list of str
        Which predictions each figure uses, where people differ.
    """

    llf: float
    log_loss: float
    hit_rate: float
    nobs: float
    shares: pd.DataFrame | None
    # A pickle of version 0.1 has neither.
    auc: float = np.nan
    brier: float = np.nan
    conditional: bool = False
    notes: Sequence[str] = ()

    def keys(self) -> list[str]:
        """The names of the measures, so that ``dict(performance)`` works.

        Returns
        -------
        list of str
        """
        return [field.name for field in fields(self) if field.name not in ("conditional", "notes")]

    def __getitem__(self, name: str) -> float | pd.DataFrame | None:
        return {key: getattr(self, key) for key in self.keys()}[name]

    def _document(self) -> Document:
        left = [("Cases:", numbers.count(self.nobs)), ("Hit rate:", numbers.significant(self.hit_rate))]
        right = [("Log-likelihood:", numbers.statistic(self.llf, 3)), ("Log loss:", numbers.significant(self.log_loss))]
        if not np.isnan(self.auc):
            left.append(("AUC:", numbers.significant(self.auc)))
        if not np.isnan(self.brier):
            right.append(("Brier score:", numbers.significant(self.brier)))
        grids = [facts_grid(left, right)]
        if self.shares is not None:
            grids.append(frame_grid(self.shares))
        return Document("Predictive performance", grids, list(self.notes))


def _squared_errors(observed: Array, probabilities: Array) -> float:
    """Over choices and alternatives, for (J, n) weighted counts. Each slot was chosen by some, and not by the rest."""
    rejected = observed.sum(axis=0) - observed
    return float(np.vdot(observed, (1 - probabilities) ** 2) + np.vdot(rejected, probabilities**2))


def _notes(fit: Fit, sample: Sample, conditional: bool) -> list[str]:
    """Which predictions each figure uses."""
    if not fit.problem.heterogeneity.varies:
        return []
    if not conditional:
        return [
            "The hit rate, Brier score and shares use the population's probabilities, as for new people; "
            "conditional=True uses each person's own. The log-likelihood and log loss use the probability of each "
            "person's whole sequence of choices."
        ]
    notes = [
        "All figures use conditional probabilities: each person's own, given their choices in the estimation data. "
        "The log-likelihood and log loss take them one choice at a time."
    ]
    flatter = "so these in-sample figures flatter the model. Evaluate on hold-out tasks of the same people."
    history = fit.data.sample
    if sample is history:
        notes.append(f"The same choices shaped each posterior, {flatter}")
    elif seen := np.count_nonzero(sample.case_index().isin(history.case_index())):
        notes.append(
            f"{seen:,} of the {len(sample.first):,} cases have ids that are in the estimation data. If they are the "
            f"same choices, they shaped each posterior, {flatter}"
        )
    return notes


def evaluate(fit: Fit, data: Data | None, conditional: bool) -> Performance:
    conditional = is_conditional(fit, conditional)
    sample, _ = observed_sample(fit, data)
    with_shares = fit.data.is_labelled

    def tally(block: Block, probabilities: Array) -> tuple[Any, ...]:
        observed = block.outcome * block.weights
        largest = probabilities.max(axis=0)
        top = np.where(np.isnan(largest), np.nan, probabilities == largest)
        hits = np.vdot(observed, top / top.sum(axis=0))  # Ties share the credit.
        combinations = np.sum(block.weights * log_combinations(block))
        totals = np.zeros(())
        if with_shares:
            expected = probabilities * block.choice_weights
            totals = np.transpose([block.alternative_totals(observed), block.alternative_totals(expected)])
        return hits, _squared_errors(observed, probabilities), block.choice_weights.sum(), combinations, totals

    def of_own(posteriors: Predictor, block: Block) -> tuple[Any, ...]:
        logs = posteriors.log_probabilities(block)
        llf = np.where(block.outcome, logs, 0).sum(axis=0) @ block.weights
        return float(llf), tally(block, np.exp(logs))

    if conditional:
        cohorts = People.of(fit, sample).map(lambda own, blocks: total(of_own(own, block) for block in blocks))
        llf, sums = total(cohorts)
    else:
        llf = fit.llf_on(sample)
        sums = total(thread_map(lambda block: tally(block, fit.population.probabilities(block)), sample.blocks))
    hits, errors, n_choices, combinations, totals = sums
    shares = None
    if with_shares:
        shares = pd.DataFrame(totals / n_choices, alternative_index(sample), ["observed", "predicted"])
    nobs = len(sample.first) if sample.repeats is None else sample.repeats.sum()
    # Without the combinations, counts have the log loss of the single choices that they sum.
    log_loss = (combinations - llf) / n_choices
    brier = errors / n_choices
    if sample.roles.outcome.is_binary:
        brier /= 2  # The non-event has the same error as the event.
    auc = np.nan
    if not sample.roles.long and len(sample.alternatives) == 2:
        auc = roc_curve(sample, fit.population).area
    notes = _notes(fit, sample, conditional)
    return Performance(
        llf, float(log_loss), float(hits / n_choices), nobs, shares, auc, float(brier), conditional, notes
    )
