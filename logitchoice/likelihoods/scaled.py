"""Utility times a scale, ``V = s * v`` with ``s = exp(h' gamma)``, around any kernel of a linear utility ``v``.

A vector is the inner kernel's, and then ``gamma``. Once that is given, the model is the inner one on a design
multiplied by ``s``. The derivatives in ``gamma`` follow from ``dV/dgamma = V h``.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, Response, first_order
from logitchoice.likelihoods.panel import Conditional, Panel, packed_entries, pair_products, pair_runs


def _times(block: Block, scale: Array) -> Block:
    """The block whose linear utility is the scaled one, with every column written out."""
    block = block.dense()
    offset = None if block.offset is None else block.offset * scale
    return replace(
        block,
        generic=block.generic * scale,
        individual=block.individual * scale,
        specific=block.specific * scale,
        offset=offset,
    )


def _with_first_columns(block: Block, columns: Array) -> Block:
    """The block with these (K, J, n) generic columns before its own."""
    generic = np.concatenate([columns, block.generic])
    return replace(block, structure=replace(block.structure, n_generic=len(generic)), generic=generic)


@dataclass(frozen=True)
class ScaledKernel(ChoiceKernel):
    """See `ChoiceKernel`."""

    inner: ChoiceKernel
    n_scale: int

    @property
    def takes_many_vectors(self) -> bool:  # type: ignore[override]
        return self.inner.takes_many_vectors

    @property
    def is_log_concave(self) -> bool:  # type: ignore[override]
        return self.inner.is_log_concave

    def _scaled(self, block: Block, params: Array) -> tuple[Block, Array]:
        """The inner kernel's block and parameters."""
        scale = np.exp(params[-self.n_scale :] @ block.scale)
        return _times(block, scale), params[: -self.n_scale]

    def _tangent(self, block: Block, params: Array) -> tuple[Block, Array]:
        """A linear model with the same utilities and slopes. Its parameters start with the change in gamma."""
        scaled, inner_params = self._scaled(block, params)
        slopes = block.scale[:, None, :] * self.inner.utilities(scaled, inner_params)
        return _with_first_columns(scaled, slopes), np.r_[np.zeros(self.n_scale), inner_params]

    def loglikes(self, block: Block, params: Array) -> Array:
        return self.inner.loglikes(*self._scaled(block, params))

    def scores(self, block: Block, params: Array) -> Array:
        tangent, point = self._tangent(block, params)
        return np.roll(self.inner.scores(tangent, point), -self.n_scale, axis=0)

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        tangent, point = self._tangent(block, params)
        value, score, information = self.inner.evaluate(tangent, point, order)
        score = np.roll(score, -self.n_scale)
        if order == 1:
            return first_order(value, score)
        # The tangent lacks V's own curvature. Any first derivative of V, differentiated in gamma, is itself times h.
        gamma = slice(self.n_scale)
        in_utility = slice(tangent.structure.size)
        curvature = (block.scale * block.weights) @ self.inner.scores(tangent, point)[in_utility].T
        information[gamma, in_utility] -= curvature
        information[:, gamma] = information[gamma].T
        return Evaluation(value, score, np.roll(information, -self.n_scale, axis=(0, 1)))

    def utilities(self, block: Block, vectors: Array) -> Array:
        scale = np.exp(vectors[..., -self.n_scale :] @ block.scale)
        return self.inner.utilities(block, vectors) * scale[..., None, :]

    def response(self, block: Block, vectors: Array) -> "ScaledResponse":
        return ScaledResponse(self.inner, block, vectors)

    def conditional(self, panel: Panel, vectors: Array, order: int) -> Conditional:
        """Each run of tasks that share a scale is a unit of the inner kernel, with the coefficients ``s * b``."""
        n, n_runs, _ = panel.scale.shape
        runs, n_offsets = _runs_of_one_scale(panel)
        h = panel.scale.reshape(n * n_runs, -1).T[:, :, None]  # (S, n runs, 1)

        # The inner kernel's vectors, (K, n runs, R). An offset is a first column whose coefficient is one.
        ones = np.ones((n_offsets, *vectors.shape[1:]))
        repeated = np.concatenate([ones, vectors]).repeat(n_runs, axis=1)
        scaled = repeated[: -self.n_scale]
        gamma = repeated[-self.n_scale :]
        in_utility = slice(runs.design.shape[-1])  # The rule's own parameters are not scaled.
        slopes = np.ones_like(scaled)
        slopes[in_utility] = np.exp((h * gamma).sum(axis=0))
        scaled *= slopes
        loglike, g, inner_information = self.inner.conditional(runs, scaled, order)

        def by_unit(values: Array) -> Array:
            """(..., n runs, R) summed to (..., n, R)."""
            return values.reshape(*values.shape[:-2], n, n_runs, -1).sum(axis=-2)

        def in_log_scale(derivatives: Array) -> Array:
            """Raising ``ln s`` moves the scaled coefficients along themselves."""
            return np.einsum("knr,knr->nr", derivatives[in_utility], scaled[in_utility])

        if order == 0:
            return Conditional(by_unit(loglike), g, inner_information)
        in_own_entries = by_unit(g * slopes)[n_offsets:]
        in_gamma = by_unit(h * in_log_scale(g))
        score = np.concatenate([in_own_entries, in_gamma])
        if order == 1:
            return Conditional(by_unit(loglike), score, inner_information)

        # Times the slopes, rho is minus the derivative in ln s of the score in each of the vector's own entries.
        rho = np.stack([in_log_scale(inner_information[row]) for row in packed_entries(len(scaled))])
        rho[in_utility] -= g[in_utility]

        # Packed rows: each own entry against the later ones and against gamma; then gamma against itself.
        rows = []
        for row, run in list(pair_runs(len(scaled)))[n_offsets:]:
            rows.append(by_unit(inner_information[run] * (slopes[row] * slopes[row:])))
            rows.append(by_unit(h * (rho[row] * slopes[row])))
        rows.append(by_unit(pair_products(h) * in_log_scale(rho)))
        return Conditional(by_unit(loglike), score, np.concatenate(rows))


def _runs_of_one_scale(panel: Panel) -> tuple[Panel, int]:
    """The panel with each such run of tasks as a unit; and how many first columns now hold its offset, 0 or 1."""
    n, _, tasks, _ = panel.design.shape
    n_runs = panel.scale.shape[1]

    def split(values: Array) -> Array:
        slots = values.shape[1]
        by_run = values.reshape(n, slots, n_runs, tasks // n_runs, -1).swapaxes(1, 2)
        return by_run.reshape(n * n_runs, slots, tasks // n_runs, -1)

    design = split(panel.design)
    alts = split(panel.alts)[..., 0]
    if panel.offset is None:
        return replace(panel, alts=alts, design=design), 0

    # Padding stays an offset, since no scale changes minus infinity. The true offset is scaled, as a column.
    offset = split(panel.offset)
    padding = np.where(np.isinf(offset), offset, 0)
    offset = np.where(np.isinf(offset), 0, offset)
    if not offset.any():
        return replace(panel, alts=alts, design=design, offset=padding[..., 0]), 0
    return replace(panel, alts=alts, design=np.concatenate([offset, design], axis=-1), offset=padding[..., 0]), 1


class ScaledResponse:
    """See `Response`.

    With the offset as a first column whose coefficient is one, raising ``ln s`` is the same as moving the coefficients
    along themselves. So each derivative in ``gamma`` is the inner response's, on cases weighted by ``h``.
    """

    def __init__(self, kernel: ChoiceKernel, block: Block, vectors: Array) -> None:
        self.h = block.scale  # (S, n)
        self.scale = np.exp(vectors[0, -len(self.h) :] @ self.h)
        scaled = _times(block, self.scale)
        offset = np.zeros(block.shape) if scaled.offset is None else scaled.offset
        self.block = _with_first_columns(replace(scaled, offset=None), offset[None])
        inner_vectors = np.column_stack([np.ones(len(vectors)), vectors[:, : -len(self.h)]])
        self.inner: Response = kernel.response(self.block, inner_vectors)
        # (R, K): the direction in which ln s moves each vector. The rule's own parameters are not scaled.
        self.radial = inner_vectors * (np.arange(inner_vectors.shape[1]) < self.block.structure.size)

    @property
    def probabilities(self) -> Array:
        return self.inner.probabilities

    @property
    def log_probabilities(self) -> Array:
        return self.inner.log_probabilities

    @property
    def logsum(self) -> Array:
        return self.inner.logsum

    def welfare(self) -> tuple[Array, Array]:
        logsum, gradient = self.inner.welfare()
        # In units of the index, the log-sum is the inner one over s.
        in_log_scale = np.einsum("rkn,rk->rn", gradient, self.radial) - logsum
        gradient = np.concatenate([gradient[:, 1:], in_log_scale[:, None] * self.h], axis=1)
        return logsum / self.scale, gradient / self.scale

    def log_derivatives(self, directions: Array) -> Array:
        inner_directions, of_gamma = np.split(directions, [-len(self.h)], axis=1)
        changes = self.inner.log_derivatives(np.insert(inner_directions, 0, 0.0, axis=1))
        by_entry = self.inner.log_derivatives(np.eye(self.radial.shape[1]))
        in_log_scale = np.einsum("rkjn,rk->rjn", by_entry, self.radial)
        return changes + in_log_scale[:, None] * (of_gamma @ self.h)[:, None, :]

    def _along_radial(self, jacobian: Array) -> Array:
        return np.einsum("rak,rk->ra", jacobian, self.radial)

    def log_jacobian(self, slot_weights: Array) -> Array:
        in_gamma = [self._along_radial(self.inner.log_jacobian(slot_weights * h)) for h in self.h]
        return np.dstack([self.inner.log_jacobian(slot_weights)[:, :, 1:], *in_gamma])

    def log_slopes(self, alt: int) -> Array:
        return self.inner.log_slopes(alt) * self.scale

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        of_inner_slopes = of_slopes * self.scale
        # A slope in the index has the scale as a factor, beside what the scale does to the probabilities.
        as_factor = self.block.by_alternative(of_inner_slopes * self.inner.log_slopes(alt))
        in_gamma = [
            self._along_radial(self.inner.slope_jacobian(alt, of_inner_slopes * h, of_logs * h)) + as_factor @ h
            for h in self.h
        ]
        return np.dstack([self.inner.slope_jacobian(alt, of_inner_slopes, of_logs)[:, :, 1:], *in_gamma])
