"""The results of a nested logit."""

from dataclasses import replace

from logitchoice.estimation.parameters import Role
from logitchoice.postestimation.derived import Derived
from logitchoice.report import numbers
from logitchoice.report.entries import Entry
from logitchoice.report.tables import Grid, Row, figures, words
from logitchoice.results.base import ChoiceResults
from logitchoice.results.summary import Additions


class NestedResults(ChoiceResults):
    """`ChoiceResults`, with each dissimilarity tested against one."""

    def lambda_tests(self) -> Derived:
        """Each estimated ``lambda`` less one.

        Returns
        -------
        Derived
            Zero means that the nest is no more than a conditional logit.
        """
        fit = self.frozen_fit
        lambdas = fit.space.positions(Role.RULE)
        rows = lambdas[fit.space.estimated[lambdas]]
        return fit.derived("lambda - 1", fit.params[rows] - 1, fit.root[rows], self._index[rows])

    def table_entry(self, alpha: float) -> Entry:
        entry, tests = super().table_entry(alpha), self.lambda_tests().summary_frame()
        lines = [
            replace(line, z=tests.z[line.name], p=tests.p_value[line.name]) if line.name in tests.index else line
            for line in entry.lines
        ]
        return replace(entry, lines=lines, facts={**entry.facts, "Dissimilarities": "tested against 1"})

    def _additions(self) -> Additions:
        tests = self.lambda_tests().summary_frame()
        if tests.empty:
            return Additions()
        rows = [
            Row([*words(f"{name} = 1"), *figures([numbers.statistic(z), numbers.p_value(p)])])
            for name, z, p in zip(tests.index, tests.z, tests.p_value, strict=True)
        ]
        statistic = numbers.statistic_name(self.frozen_fit.df)
        return Additions(grids=[Grid([words("Test against no nesting", statistic, f"P>|{statistic}|")], rows)])
