"""The cases of a sample, matched to the people of the estimation data, and visited a cohort of people at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.sample import Sample
from logitchoice.exceptions import DataError, LogitChoiceError, counted, listing, shown, warn
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.sparse import expandable
from logitchoice.parallel import thread_map
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.posteriors import Cohort, Predictor, posteriors_of

T = TypeVar("T")


def is_conditional(fit: Fit, conditional: bool) -> bool:
    """Whether posteriors are to be used. Where everyone is alike, their own choices add nothing."""
    if not isinstance(conditional, bool | np.bool_ | int):
        raise LogitChoiceError(f"conditional is True or False, not {conditional!r}.")
    if not (conditional and fit.problem.heterogeneity.varies):
        return False
    if fit.solution.undetermined:
        fit.require_uncalibrated("conditional=True, where some coefficients have no finite estimate,")
    _require_history(fit)
    return True


def _require_history(fit: Fit) -> None:
    if fit.data.samples is None:
        raise LogitChoiceError(
            "conditional=True needs each person's choices in the estimation rows, which saved results do not hold. "
            "Use pickle, which keeps them; or conditional=False."
        )
    if not fit.data.has_local_rows:
        raise LogitChoiceError(
            "conditional=True is not supported after a fit on a Dask DataFrame, since it would bring each person's "
            "rows to this process. Fit on a pandas DataFrame, or use conditional=False."
        )


def require_posteriors_kept(fit: Fit, changed: Iterable[Label]) -> None:
    """A posterior stays as the estimation data left it, so a trait that explains the class would seem to do nothing."""
    if traits := [name for name in changed if name in fit.design.variables("membership")]:
        raise LogitChoiceError(
            f"conditional=True keeps each person's class as their own choices showed it, so {listing(traits)}, which "
            "is in membership, cannot be changed. Use conditional=False."
        )


def known_units(fit: Fit, sample: Sample, allow_strangers: bool = False) -> Array:
    """For each case, the number of its person in the estimation data; or -1, where that is allowed."""
    history = fit.data.sample
    if history.roles.panel is not None and sample.units is None:
        raise DataError(
            f"conditional=True needs the column {shown(history.roles.panel)}, to know whose cases these are."
        )
    people = sample.unit_index()
    known = history.unit_index().get_indexer(people)
    if len(known) and (known < 0).all():
        raise DataError(f"None of these people is in the estimation data: {listing(people)}. Use conditional=False.")
    if (known < 0).any():
        strangers = f"{counted((known < 0).sum(), 'id')} not in the estimation data ({listing(people[known < 0])})"
        if not allow_strangers:
            raise DataError(
                f"conditional=True needs each person's own choices, and there are {strangers}. Leave them out, or use "
                "conditional=False."
            )
        warn(f"{strangers}: their predictions are the population's.")
    return known[sample.case_units]


def split_cases(codes: Array) -> Iterator[tuple[int, Array]]:
    """Each code that occurs, and where."""
    order = np.argsort(codes, kind="stable")
    found, starts = np.unique(codes[order], return_index=True)
    return zip(found.tolist(), np.split(order, starts[1:]), strict=True)


@dataclass(frozen=True)
class People:
    """A cohort's posteriors are made when its turn comes and then dropped, so memory does not grow with the people."""

    cohorts: list[Cohort]
    cases: list[list[tuple[Block, Array]]]  # for each cohort, the blocks that hold its cases, and where
    owners: Array  # (cases,): the place of each one's person in their cohort

    @classmethod
    def of(cls, fit: Fit, sample: Sample, units: Array | None = None, draws: int | None = None) -> "People":
        """``units`` are `known_units`. With ``draws``, a mixed logit's posteriors have only that many nodes."""
        if units is None:
            units = known_units(fit, sample)
        cohorts = posteriors_of(fit).cohorts(np.unique(units[units >= 0]), draws)
        # A spare last place stands for strangers.
        cohort_of, place_of = np.full((2, fit.data.sample.n_units + 1), -1)
        for number, cohort in enumerate(cohorts):
            cohort_of[cohort.ranks] = number
            place_of[cohort.ranks] = np.arange(len(cohort.ranks))
        cases: list[list[tuple[Block, Array]]] = [[] for _ in cohorts]
        for block in expandable(sample.blocks):
            for number, members in split_cases(cohort_of[units[block.cases]]):
                if number >= 0:
                    cases[number].append((block, members))
        return cls(cohorts, cases, place_of[units])

    def map(
        self, function: Callable[[Predictor, list[Block]], T], order: int = 0, params: Array | None = None
    ) -> Iterator[T]:
        """A function of each cohort's posteriors and blocks: at the estimates, or at other parameters."""

        def of_cohort(number: int) -> T:
            blocks = [block.take(members) for block, members in self.cases[number]]
            return function(self.cohorts[number].posteriors(params, self.owners, order), blocks)

        return thread_map(of_cohort, range(len(self.cohorts)))
