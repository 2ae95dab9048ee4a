"""The same fit against another base. Each trait's coefficients lose that of the new base, which is a linear map."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.data.learning import Census, estimation_sample
from logitchoice.data.sample import Sample
from logitchoice.estimation.solution import Profile
from logitchoice.exceptions import LogitChoiceError, listing, unknown
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.structure import Structure
from logitchoice.postestimation.fit import Fit


def _common_names(problem: Problem, design: Design) -> list[str]:
    """The coefficients that latent classes have in common, as a design with another base names them."""
    names = problem.settings.get("common") or []
    old = problem.design.coefficients
    traits = {each.column for each in old if each.part == "individual" and each.name in names}
    if any(each.part == "individual" and each.column in traits and each.name not in names for each in old):
        raise LogitChoiceError(
            "common= has a constant or a trait for only some alternatives. It is measured from the base, so another "
            "base is another model. Fit with base=."
        )
    return [
        each.name
        for each in design.coefficients
        if (each.column in traits if each.part == "individual" else each.name in names)
    ]


def _require_rebasable(fit: Fit, base: Label) -> None:
    design = fit.design
    if design.roles.outcome.is_binary:
        raise LogitChoiceError("A Logit has an event, and no base. For the other outcome's odds, fit with event=.")
    if not design.structure.n_individual:
        raise LogitChoiceError("This model has no constants or traits of the chooser, so nothing depends on a base.")
    if base not in design.alternatives:
        raise LogitChoiceError(unknown("base", base, design.alternatives))
    random = [design.coefficients[position] for position in fit.problem.heterogeneity.mixing.random]
    if moved := [each.name for each in random if each.part == "individual"]:
        raise LogitChoiceError(
            f"{listing(moved)} is random, and measured from the base, so another base is another model. Fit with base=."
        )
    if fit.ratios and fit.data.samples is None:
        raise LogitChoiceError(
            "After Firth's penalty, the new parameters' tests need the estimation rows, which saved results do not "
            "hold. Rebase before saving, or pickle the fit."
        )


def _map(problem: Problem, old: Structure, new: Structure) -> Array:
    """(P, P): the parameters under one base, from those under another."""
    coefs = np.eye(old.size)
    table = old.table(coefs)
    table[..., : old.n_individual] -= table[:, [new.base], : old.n_individual]
    alts, features = new.cells
    coefs[:, new.n_generic :] = table[:, alts, features]
    matrix = np.eye(len(problem.space))
    for places in problem.heterogeneity.places:
        matrix[np.ix_(places, places)] = coefs.T
    return matrix


def _encoded_again(design: Design, census: Census, sample: Sample) -> Sample:
    return replace(estimation_sample(design, census, sample.table.frame), first_rank=sample.first_rank)


@dataclass(frozen=True)
class Rebasing:
    """What a model is put together from under the new base, and then its fit."""

    fit: Fit
    design: Design

    @classmethod
    def of(cls, fit: Fit, base: Label) -> "Rebasing":
        _require_rebasable(fit, base)
        design, roles = fit.design, fit.design.roles
        if not roles.long:
            # An offset that names no outcome belongs to that which is not the base, and must stay with it.
            named = tuple((design.alternatives[design.offset_slot(alt)], column) for alt, column in roles.offsets)
            roles = replace(roles, offsets=named)
        return cls(fit, replace(design, roles=roles, base=design.alternatives.index(base)))

    @property
    def options(self) -> dict[str, Any]:
        """The model's. A fixed coefficient of a trait was a difference from the old base, and stays one."""
        problem = self.fit.problem
        restrictions, names = problem.restrictions, problem.space.names
        is_trait = [each.part == "individual" for each in self.design.coefficients]
        moved = [at for at in problem.heterogeneity.places[:, is_trait].flat if names[at] in restrictions.fixed]
        matrix = np.vstack([restrictions.constraints.matrix, np.eye(len(names))[moved]])
        values = np.r_[restrictions.constraints.values, problem.space.offset[moved]]
        back = _map(problem, self.design.structure, problem.design.structure)
        return {
            **problem.settings,
            "common": _common_names(problem, self.design) or None,
            "fixed": {name: value for name, value in restrictions.fixed.items() if names.index(name) not in moved},
            "constraints": (matrix @ back, values) if len(values) else None,
        }

    def dataset(self, design: Design) -> Dataset:
        data = self.fit.data
        samples = data.samples and data.samples.transform(partial(_encoded_again, design, data.census))
        return replace(data, design=design, samples=samples)

    def _require_same_model(self, rebased: Fit) -> None:
        """A rule of the user's own might depend on the level of utility, and not only on its differences."""
        if rebased.problem.chooser.rule.is_logit or rebased.data.samples is None:
            return
        before, after = (each.problem.likelihood(each.params).value(each.params) for each in (self.fit, rebased))
        if not np.isclose(before, after, rtol=1e-4 if rebased.solution.simulation else 1e-8):
            raise LogitChoiceError("Under this choice rule another base is another model. Fit with base=.")

    def fit_of(self, problem: Problem) -> Fit:
        fit, space = self.fit, problem.space
        forward = _map(fit.problem, fit.design.structure, self.design.structure)
        # What the constraints now fix must be exactly so.
        exact = space.expand(forward[space.free])
        solution = fit.solution.reparametrised(exact @ fit.params + space.offset, exact)
        if solution.profile:
            solution = replace(solution, profile=Profile(exact @ solution.profile.centre + space.offset))
        covariance = replace(fit.covariance, root=exact @ fit.covariance.root)
        if covariance.replicates is not None:
            covariance = replace(covariance, replicates=covariance.replicates @ exact.T + space.offset)
        calibration = fit.calibration and replace(
            fit.calibration, fitted_params=exact @ fit.fitted_params + space.offset, fitted_root=exact @ fit.fitted_root
        )
        rebased = Fit(problem, solution, covariance, fit.priors, calibration)
        self._require_same_model(rebased)
        return rebased
