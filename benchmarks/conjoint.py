"""What part-worths and importances cost beside the fit.

python benchmarks/conjoint.py [attributes]
"""

from functools import partial

import numpy as np
from harness import PANEL, long_data, report, run, timed

import logitchoice as lc


def study(people):
    """Twelve tasks of four products, with a price and three factors."""
    frame = long_data(people, 12, 4, 4, spreads=(0.5, 0.5))
    factors = {f"f{k}": np.array(list("abcde"))[np.digitize(frame[f"x{k}"], [-1, -0.3, 0.3, 1])] for k in (1, 2, 3)}
    return frame.assign(price=frame.x0, **factors)


def attributes():
    plain = "y ~ price + f1 + f2 + f3"
    for people in (300, 3_000):
        frame = study(people)
        for name, model, formula, options in [
            ("Conditional", lc.ConditionalLogit, plain, {}),
            ("Conditional, with an interaction", lc.ConditionalLogit, f"{plain} + f1:price", {}),
            ("Three classes", lc.LatentClassLogit, plain, {"n_classes": 3}),
            ("Mixed", lc.MixedLogit, plain, {"random": {"price": "lognormal", "f1": "normal"}}),
        ]:
            build = partial(model.from_formula, formula, frame, **PANEL, **options)
            fitting, results = timed(lambda build=build: build().fit(), most=3)
            for call in (results.part_worths, results.importance):
                ours, _ = timed(lambda call=call: call().summary_frame())
                work = f"{name}, {people:,} people: {call.__name__} over the fit"
                report(work, f"{ours:.3g} s against {fitting:.3g} s", ours / fitting, at_most=1)


if __name__ == "__main__":
    run({"attributes": attributes})
