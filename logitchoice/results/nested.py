"""The results of a nested logit."""

import numpy as np

from logitchoice.postestimation import inference
from logitchoice.postestimation.derived import Derived
from logitchoice.report import numbers
from logitchoice.report.tables import Grid, Row, figures, words
from logitchoice.results.base import ChoiceResults


class NestedResults(ChoiceResults):
    """`ChoiceResults`, with each dissimilarity tested against one."""

    def lambda_tests(self) -> Derived:
        """Each free ``lambda`` less one. Zero means that the nest is no more than a conditional logit."""
        rows = np.flatnonzero(self.model._free & (np.arange(len(self._names)) >= self.model._design.structure.size))
        return self._derived("lambda - 1", self._solution.params[rows] - 1, self._root[rows], self.params.index[rows])

    def _more_grids(self, alpha: float) -> list[Grid]:
        z = self.lambda_tests().tvalues
        rows = [
            Row(
                [
                    *words(f"{name} = 1"),
                    *figures([numbers.statistic(value), numbers.p_value(float(inference.p_values(value)))]),
                ]
            )
            for name, value in z.items()
        ]
        return [Grid([words("Test against no nesting", "z", "P>|z|")], rows)] if rows else []
