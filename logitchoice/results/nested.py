"""The results of a nested logit."""

from dataclasses import replace

import numpy as np

from logitchoice.postestimation.derived import Derived
from logitchoice.report import numbers
from logitchoice.report.entries import Entry
from logitchoice.report.tables import Grid, Row, figures, words
from logitchoice.results.base import ChoiceResults


class NestedResults(ChoiceResults):
    """`ChoiceResults`, with each dissimilarity tested against one."""

    def lambda_tests(self) -> Derived:
        """Each free ``lambda`` less one. Zero means that the nest is no more than a conditional logit."""
        rows = np.flatnonzero(self.model._free & (np.arange(len(self._names)) >= self.model._design.structure.size))
        return self._derived("lambda - 1", self._solution.params[rows] - 1, self._root[rows], self.params.index[rows])

    def _entry(self, alpha: float) -> Entry:
        entry, tests = super()._entry(alpha), self.lambda_tests().summary_frame()
        lines = [
            replace(line, z=tests.z[line.name], p=tests.p_value[line.name]) if line.name in tests.index else line
            for line in entry.lines
        ]
        return replace(entry, lines=lines, facts={**entry.facts, "Dissimilarities": "tested against 1"})

    def _more_grids(self, alpha: float) -> list[Grid]:
        tests = self.lambda_tests().summary_frame()
        rows = [
            Row([*words(f"{name} = 1"), *figures([numbers.statistic(z), numbers.p_value(p)])])
            for name, z, p in zip(tests.index, tests.z, tests.p_value, strict=True)
        ]
        statistic = "t" if self.use_t else "z"
        return [Grid([words("Test against no nesting", statistic, f"P>|{statistic}|")], rows)] if rows else []
