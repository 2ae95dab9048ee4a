"""Whether any outcomes of these choice situations could tell a nonlinear model's parameters apart.

By Rothenberg's theorem, they are locally identified where the expected information has full rank. That is the rank of
the scores of all the outcomes that could occur, and it is the same at almost every point. So the test takes one
arbitrary point, and adds the scores of made-up outcomes until the rank is full or has stopped growing. Neither the
observed choices nor an integral enters it, so no noise can pass for curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Kernel
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.mixing import RandomChoices
from logitchoice.likelihoods.panel import Panel, pairs
from logitchoice.partitions import Blocks

_IDLE_ROUNDS = 20  # of made-up outcomes that add no rank, before the search for more ends
_ROUNDING = 1e-11  # in the root mean square score, for a step of one unit of utility
_INVOLVED = 1e-4  # a parameter's part in a unit vector along which no probability changes

# The (P, n) scores of a block's terms, for outcomes that it makes up.
MadeUpScores = Callable[[Any, np.random.Generator], Array]


@dataclass(frozen=True)
class Deficiency:
    """Positions of the parameters that cannot be told apart, and of some whose fixing would identify the rest."""

    involved: list[int]
    redundant: list[int]


def _triangle(rows: Array) -> Array:
    """The R of a QR decomposition, which has the rows' singular values without squaring their rounding."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _made_up(scores: MadeUpScores, steps: Array, round_: int, block: Block | Panel) -> tuple[Array, int]:
    """The triangle of one block's made-up scores along the steps, and how many terms it has."""
    rng = np.random.default_rng([round_, int(block.cases[0])])
    return _triangle(scores(block, rng).T @ steps), len(block.cases)


def null_space(blocks: Blocks, scores: MadeUpScores, steps: Array) -> Array:
    """An orthonormal basis of the combinations of (P, F) ``steps`` that change the probability of no outcome.

    Each step should move utility by about one.
    """
    null = np.eye(steps.shape[1])
    triangle = np.zeros_like(null)
    terms = round_ = idle = 0
    while null.shape[1] and idle < _IDLE_ROUNDS:
        triangles, counts = zip(*blocks.map(partial(_made_up, scores, steps, round_)), strict=True)
        triangle = _triangle(np.concatenate([triangle, *triangles]))
        terms += sum(counts)
        _, singular, vectors = np.linalg.svd(triangle)
        flat = singular <= _ROUNDING * max(singular[0], np.sqrt(terms))
        if flat.sum() < null.shape[1]:
            idle = 0
        else:
            idle += 1
        null = vectors[flat].T
        round_ += 1
    return null


def redundant_rows(null: Array, preference: Array) -> list[int]:
    """Rows of an orthonormal basis, taken in this order, such that none of its combinations is zero in them all."""
    rows = []
    for row in preference.tolist():
        length = np.linalg.norm(null[row])
        if length > _INVOLVED:
            rows.append(row)
            null = null - np.outer(null @ null[row], null[row]) / length**2
    return sorted(rows)


def deficiency(
    blocks: Blocks, scores: MadeUpScores, space: ParameterSpace, metric: Array, dispensable: Array | None = None
) -> Deficiency | None:
    """What keeps the free parameters from being identified, if anything does.

    Later parameters are the first to be called redundant, after those flagged as ``dispensable``.
    """
    unit_steps = space.expand(np.diag(np.diag(metric) ** -0.5))
    null = null_space(blocks, scores, unit_steps)
    if not null.shape[1]:
        return None
    positions = np.flatnonzero(space.free)
    flags = np.zeros(len(positions), bool)
    if dispensable is not None:
        flags = dispensable[space.free]
    preference = np.lexsort((positions, flags))[::-1]
    redundant = redundant_rows(null, preference)
    involved = space.magnitudes(np.linalg.norm(null, axis=1) > _INVOLVED)
    return Deficiency(np.flatnonzero(involved).tolist(), positions[redundant].tolist())


def _with_choices_drawn(panel: Panel, coefs: Array, rng: np.random.Generator) -> Panel:
    """The panel, had each unit chosen by a logit with its own row of (n, K) coefficients."""
    offset = np.zeros(panel.design.shape[:3]) if panel.offset is None else panel.offset
    # The alternative that was chosen is the origin. It gets a slot, and the newly chosen one gives its own up.
    design = np.insert(panel.design, 0, 0.0, axis=1)
    offset = np.insert(offset, 0, 0.0, axis=1)
    utilities = np.einsum("njtk,nk->njt", design, coefs) + offset + rng.gumbel(size=offset.shape)
    order = np.argsort(-utilities, axis=1)
    design = np.take_along_axis(design, order[..., None], axis=1)
    offset = np.take_along_axis(offset, order, axis=1)
    alts = np.take_along_axis(panel.alts, order, axis=1)
    return replace(panel, alts=alts, design=design[:, 1:] - design[:, :1], offset=offset[:, 1:] - offset[:, :1])


def mixed_scores(choices: RandomChoices, params: Array, panel: Panel, rng: np.random.Generator) -> Array:
    """See `MadeUpScores`. These are the scores of a population whose spreads shrink to nothing, in proportion.

    With ``u = m + S e``, Stein's lemma makes the score of ``S`` the posterior mean of ``(g g' + H) S``, where ``g`` and
    ``H`` are derivatives in ``u``. In that form, spreads that give utility differences the same covariance have
    dependent scores at every single node, and so one node is enough. The shapes of the shocks play no part.
    """
    mixing = choices.mixing
    panel = _with_choices_drawn(panel, np.zeros((len(panel), mixing.n_coefs)), rng)
    centre = mixing.multipliers(np.zeros((mixing.dimensions, len(panel), 1)))
    _, score, information = choices.in_index(panel, params, centre, 2)
    score = score[:, :, 0]
    information = information[pairs(mixing.size)[2], :, 0]
    of_spreads = np.einsum("kln,lq->kqn", score[:, None] * score - information, mixing.loadings(params)[:, 1:])
    scores = np.concatenate([score[:, None], of_spreads], axis=1)[mixing.cells]
    scores[mixing.of_shifts] *= mixing.rates(panel.means).T
    return scores


def latent_scores(kernel: LatentKernel, params: Array, panel: Panel, rng: np.random.Generator) -> Array:
    """See `MadeUpScores`. Choices follow a class, since in a long panel only its members say anything about it."""
    classes = rng.integers(kernel.n_classes, size=len(panel))
    coefs = kernel.split(params)[0][classes]
    return kernel.scores(_with_choices_drawn(panel, coefs, rng), params)


def case_scores(kernel: Kernel, params: Array, block: Block, rng: np.random.Generator) -> Array:
    """See `MadeUpScores`. These are for a model in which everyone is alike."""
    slots, cases = block.shape
    chosen = np.arange(slots)[:, None] == rng.integers(slots, size=cases)
    return kernel.scores(replace(block, counts=chosen.astype(float), trials=None), params)
