"""The kernels, on inputs built by hand, held to docs/mathematics.md as it is written and to numerical derivatives."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax

from logitchoice.likelihoods.berkson import BerksonKernel
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.differenced import DifferencedKernel
from logitchoice.likelihoods.draws import Draws
from logitchoice.likelihoods.latent import LatentKernel
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.mixed import MixedKernel, Placed
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.nested import NestedKernel
from logitchoice.likelihoods.panel import Panel, gather_panels, packed_entries
from logitchoice.likelihoods.proposal import laplace
from logitchoice.likelihoods.scaled import ScaledKernel
from logitchoice.likelihoods.sparse import SparseBlock, Split
from logitchoice.likelihoods.structure import Structure
from tests.helpers import close, derivative

NEST_OF = np.array([0, 0, 1, 1])
N_SCALE = 2


def make_block(ragged=True, offset=True, counts=False, n=6):
    """Four alternatives, with two generic columns, an individual one and a specific one."""
    rng = np.random.default_rng(0)
    slots = 3 if ragged else 4
    outcome = np.eye(slots)[:, rng.integers(slots, size=n)]
    if counts:
        outcome = rng.integers(1, 9, (slots, n)).astype(float)
    return Block(
        structure=Structure(n_alts=4, n_generic=2, n_individual=1, n_specific=1, base=1),
        generic=rng.normal(size=(2, slots, n)),
        individual=rng.normal(size=(1, n)),
        specific=rng.normal(size=(1, slots, n)),
        membership=np.empty((0, n)),
        scale=rng.normal(0, 0.5, (N_SCALE, n)),
        means=np.empty((0, n)),
        alts=np.sort(rng.random((4, n)).argsort(axis=0)[:slots], axis=0) if ragged else None,
        offset=rng.normal(0, 0.5, (slots, n)) if offset else None,
        counts=outcome,
        trials=outcome.sum(axis=0) if counts else None,
        weights=rng.uniform(0.5, 2, n),
        cases=np.arange(n),
        rows=np.arange(slots * n).reshape(slots, n),
    )


def make_panel(offset=True, padding=True, changing_scale=False):
    """Three units, each with three tasks of two rejected alternatives, and three columns."""
    rng = np.random.default_rng(1)
    design = rng.normal(size=(3, 2, 3, 3))
    offsets = rng.normal(0, 0.5, (3, 2, 3)) * offset
    if padding:
        for cell in (np.s_[0, :, 2], np.s_[1, 1, 0]):
            design[cell] = 0
            offsets[cell] = -np.inf
    return Panel(
        design=design,
        offset=offsets if offset or padding else None,
        alts=np.where(np.isinf(np.insert(offsets, 0, 0, axis=1)), -1, np.arange(design.shape[1] + 1)[:, None]),
        membership=rng.normal(size=(3, 2)),
        scale=rng.normal(0, 0.5, (3, 3 if changing_scale else 1, N_SCALE)),
        means=np.empty((3, 0)),
        weights=rng.uniform(0.5, 2, 3),
        cases=3 * np.arange(3),
        ranks=np.arange(3),
    )


def somewhere(size):
    return np.random.default_rng(2).uniform(0.3, 0.8, size)


def check_terms(kernel, block, params, terms):
    """Hold a kernel to each case's or unit's (log-likelihood, score, Hessian)."""
    loglikes, scores, hessians = map(np.array, zip(*terms, strict=True))
    close(kernel.loglikes(block, params), loglikes, 1e-9)
    close(kernel.scores(block, params).T, scores, 1e-9)
    for order in (1, 2):
        evaluation = kernel.evaluate(block, params, order)
        if order == 2 or not np.isnan(evaluation.value):
            close(evaluation.value, block.weights @ loglikes, 1e-9)
        close(evaluation.score, block.weights @ scores, 1e-9)
    close(evaluation.information, -np.tensordot(block.weights, hessians, 1), 1e-9)


def variance(rows, probabilities):
    deviations = rows - probabilities @ rows
    return deviations.T * probabilities @ deviations


def cases_of(block):
    """Each case's design (J, K), offset, outcome and alternatives."""
    return zip(block.expanded().T, block.offset.T, block.outcome.T, block.slot_alts.T, strict=True)


# The page, one section at a time.


def test_the_logit():
    block = make_block(counts=True)
    b = somewhere(block.structure.size)
    terms = []
    for d, o, y, _ in cases_of(block):
        P = softmax(d @ b + o)
        N = y.sum()
        terms.append((stats.multinomial.logpmf(y, N, P), (y - N * P) @ d, -N * variance(d, P)))
    check_terms(LogitKernel(), block, b, terms)


def test_berksons_least_squares():
    block = make_block(counts=True)
    b = somewhere(block.structure.size)
    terms = []
    for d, o, y, _ in cases_of(block):
        N = y.sum()
        f = y / N
        r = np.log(f) - (d @ b + o)
        r -= f @ r
        terms.append((-N * f @ r**2 / 2, N * (f * r) @ d, -N * variance(d, f)))
    check_terms(BerksonKernel(), block, b, terms)


def test_nests():
    block = make_block()
    size = block.structure.size
    params = somewhere(size + 2)
    b, lambdas = np.split(params, [size])
    e = np.eye(size + 2)[size:]
    terms = []
    for d, o, y, alts in cases_of(block):
        nest = NEST_OF[alts]
        u = (d @ b + o) / lambdas[nest]
        inclusive = np.array([logsumexp(u[nest == m]) for m in range(2)])
        q = np.exp(u - inclusive[nest])
        P_bar = softmax(lambdas * inclusive)
        t = np.pad(d, ((0, 0), (0, 2))) - u[:, None] * e[nest]
        t_bar = np.array([q[nest == m] @ t[nest == m] for m in range(2)])
        grad_W = t_bar + inclusive[:, None] * e

        j = y.argmax()
        m = nest[j]
        r = (t[j] - t_bar[m]) / lambdas[m]
        c = ((np.arange(2) == m) * (1 - 1 / lambdas) - P_bar) / lambdas
        H = sum(c[each] * variance(t[nest == each], q[nest == each]) for each in range(2))
        H -= variance(grad_W, P_bar) + (np.outer(e[m], r) + np.outer(r, e[m])) / lambdas[m]
        terms.append((np.log(q[j] * P_bar[m]), r + grad_W[m] - P_bar @ grad_W, H))
    check_terms(NestedKernel(NEST_OF, np.eye(2)), block, params, terms)


def conditional(panel, unit, b, tasks=range(3)):
    """The logit on a panel: one unit's log-likelihood, score and Hessian at one vector."""
    loglike, g, H = 0, 0, 0
    for task in tasks:
        d = panel.design[unit, :, task]
        odds = np.exp(d @ b + panel.offset[unit, :, task])
        P = odds / (1 + odds.sum())
        d_bar = P @ d
        loglike -= np.log(1 + odds.sum())
        g -= d_bar
        H -= d.T * P @ d - np.outer(d_bar, d_bar)
    return loglike, g, H


def test_latent_classes():
    panel = make_panel()
    params = somewhere(3 * 3 + 2 * 2)
    terms = []
    for unit, traits in enumerate(panel.membership):
        p = softmax([0, *params[9:].reshape(2, 2) @ traits])
        loglikes = np.zeros(3)
        g = np.zeros((3, 13))
        a = np.zeros((3, 13))
        H = np.zeros((3, 13, 13))
        for c in range(3):
            own = slice(3 * c, 3 * c + 3)
            loglikes[c], g[c, own], H[c, own, own] = conditional(panel, unit, params[own])
            a[c, 9:] = np.outer((np.arange(3) == c) - p, traits)[1:].ravel()
        L = np.log(p @ np.exp(loglikes))
        pi = p * np.exp(loglikes - L)
        information = -np.tensordot(pi, H, 1) + a.T * p @ a - variance(g + a, pi)
        terms.append((L, pi @ (g + a), -information))
    check_terms(LatentKernel(LogitKernel(), n_classes=3, n_coefs=3, n_traits=2, n_shared=0), panel, params, terms)


CORRELATED = ((0, 0), (1, 0), (1, 1))
MIXINGS = {
    "normal": Mixing(3, (0, 2), ("normal", "normal"), CORRELATED),
    "lognormal": Mixing(3, (2, 1), ("lognormal", "normal"), CORRELATED),
    "bounded": Mixing(3, (0, 1), ("uniform", "neg_lognormal"), ((0, 0), (1, 1))),
    "kinked": Mixing(3, (0, 1), ("normal", "censored_normal"), CORRELATED),
    "money": Mixing(3, (1, 2), ("lognormal", "censored_normal"), CORRELATED, price=1),
}
# Each link, with its first and second derivatives.
LINKS = {
    "lognormal": lambda u: (np.exp(u), np.exp(u), np.exp(u)),
    "neg_lognormal": lambda u: (-np.exp(u), -np.exp(u), -np.exp(u)),
    "censored_normal": lambda u: (max(u, 0), u > 0, 0),
}


class MixedByThePage:
    """One unit of a mixed logit, a node and an entry at a time."""

    def __init__(self, mixing, panel, unit, theta):
        self.mixing = mixing
        self.panel = panel
        self.unit = unit
        self.cells = [(k, 0) for k in range(mixing.size)]
        self.cells += [(mixing.random[row], 1 + column) for row, column in mixing.spreads]
        loadings = np.zeros((mixing.size, 1 + mixing.dimensions))
        for cell, value in zip(self.cells, theta, strict=True):
            loadings[cell] = value
        self.m = loadings[:, 0]
        self.S = loadings[:, 1:]

    def in_tastes(self, tau):
        star = self.mixing.price
        if star is None:
            return conditional(self.panel, self.unit, tau)
        e = np.eye(len(tau))[star]
        a = np.where(e, -1, tau)
        jacobian = tau[star] * (np.eye(len(tau)) - np.outer(e, e)) + np.outer(a, e)
        loglike, g, H = conditional(self.panel, self.unit, tau[star] * a)
        g_tilde = np.where(e, 0, g)
        return loglike, jacobian.T @ g, jacobian.T @ H @ jacobian + np.outer(e, g_tilde) + np.outer(g_tilde, e)

    def at_node(self, z):
        """x, the log-likelihood, its score in the tastes, and g and H in the index."""
        e = z.copy()
        for q, family in enumerate(self.mixing.families):
            if family == "uniform":
                e[q] = 2 * stats.norm.cdf(z[q]) - 1
        u = self.m + self.S @ e
        tau, dot, ddot = u.copy(), np.ones(len(u)), np.zeros(len(u))
        for k, family in zip(self.mixing.random, self.mixing.families, strict=True):
            if family in LINKS:
                tau[k], dot[k], ddot[k] = LINKS[family](u[k])
        loglike, g_tau, H_tau = self.in_tastes(tau)
        return np.r_[1, e], loglike, g_tau, dot * g_tau, np.outer(dot, dot) * H_tau + np.diag(ddot * g_tau)

    def at_node_terms(self, x, z, g, M, prior):
        """What is inside the expectations of A, B and C. ``prior`` is 1 at a node, and 0 for a kink's part of M."""
        S, cells = self.S, self.cells
        A = np.array([[M[k, k2] * x[c] * x[c2] for k2, c2 in cells] for k, c in cells])
        shifted = S.T @ M - np.outer(z, g)
        B = np.array([[shifted[q, k] * x[c] + (c == 1 + q) * g[k] for k, c in cells] for q in range(len(z))])
        C = S.T @ M @ S - np.outer(S.T @ g, z) - np.outer(z, g @ S) + prior * (np.outer(z, z) - np.eye(len(z)))
        return A, B, C

    def terms(self, nodes, omega, D):
        """L, s and the Hessian, from (R, Q) nodes."""
        at_nodes = [self.at_node(z) for z in nodes]
        summands = np.exp(np.array([each[1] for each in at_nodes]) + omega)
        s = 0
        weighted = []
        for pi, z, (x, _, _, g, H) in zip(summands / summands.sum(), nodes, at_nodes, strict=True):
            s += pi * (np.array([g[k] * x[c] for k, c in self.cells]) + D.T @ (self.S.T @ g - z))
            weighted.append((pi, self.at_node_terms(x, z, g, np.outer(g, g) + H, prior=1)))

        for k, family in zip(self.mixing.random, self.mixing.families, strict=True):
            if family != "censored_normal":
                continue
            sigma = np.linalg.norm(self.S[k])
            density = stats.norm.pdf(self.m[k] / sigma) / sigma
            only_kk = np.diag(np.arange(len(self.m)) == k).astype(float)
            for z, log_weight in zip(nodes, omega, strict=True):
                z_tilde = z - (self.m[k] + self.S[k] @ z) / sigma**2 * self.S[k]
                x, loglike, g_tau, g, _ = self.at_node(z_tilde)
                kappa = density * g_tau[k] * np.exp(loglike + log_weight) / summands.sum()
                weighted.append((kappa, self.at_node_terms(x, z_tilde, 0 * g, only_kk, prior=0)))

        A, B, C = (sum(weight * parts[which] for weight, parts in weighted) for which in range(3))
        return np.log(summands.mean()), s, A + D.T @ B + B.T @ D + D.T @ C @ D - np.outer(s, s)


def nodes_by_the_page(kernel, placed, unit, theta):
    """A unit's (R, Q) nodes at theta, their log-weights, and their drift."""
    halves = [kernel.nodes(placed, half, slice(0, kernel.draws.half_size(half)))[0] for half in (0, 1)]
    anchored = np.concatenate(halves, axis=-1)[:, unit].T
    proposal = placed.proposal
    if proposal is None:
        return anchored, np.zeros(len(anchored)), np.zeros((anchored.shape[1], len(theta)))

    alpha = 0 if kernel.mixing.is_linear else 1 / 4
    t = np.linalg.solve(proposal.root[unit], (anchored - proposal.centre[unit]).T)
    q = (1 - alpha) * stats.t.pdf(t, proposal.degrees, scale=1.12).prod(axis=0) / np.linalg.det(proposal.root[unit])
    q += alpha * stats.norm.pdf(anchored).prod(axis=1)
    D = proposal.drift[unit]
    nodes = anchored + D @ (theta - proposal.anchor)
    return nodes, np.log(stats.norm.pdf(nodes).prod(axis=1) / q), D


def mixed_setting(name, kind):
    """A kernel, a panel with its nodes placed, and parameters away from where they were placed."""
    mixing = MIXINGS[name]
    kernel = MixedKernel(RandomChoices(mixing, LogitKernel()), Draws(kind, 16, mixing.dimensions, seed=0))
    anchor = somewhere(mixing.size + len(mixing.spreads))
    placed = Placed(make_panel())
    if kind == "adaptive":
        placed = kernel.recentred(placed, anchor)
        assert np.abs(placed.proposal.drift).max() > 0.1
    return kernel, placed, anchor + 0.2 * np.cos(np.arange(len(anchor)))


def mixed_terms(kernel, placed, theta, which=slice(None)):
    terms = []
    for unit in range(len(placed.panel)):
        nodes, omega, D = nodes_by_the_page(kernel, placed, unit, theta)
        terms.append(MixedByThePage(kernel.mixing, placed.panel, unit, theta).terms(nodes[which], omega[which], D))
    return terms


@pytest.mark.parametrize("name, kind", list(product(MIXINGS, ["adaptive", "halton"])))
def test_the_mixed_logit(name, kind):
    kernel, placed, theta = mixed_setting(name, kind)
    check_terms(kernel, placed, theta, mixed_terms(kernel, placed, theta))


@pytest.mark.parametrize("name", ["normal", "lognormal", "bounded"])
def test_without_a_kink_the_formulas_are_the_derivatives_of_the_sum_on_moving_nodes(name):
    kernel, placed, theta = mixed_setting(name, "adaptive")
    _, score, information = kernel.evaluate(placed, theta)
    close(score, derivative(lambda at: kernel.loglikes(placed, at) @ placed.weights, theta), 1e-6, 1e-8)
    close(-information, derivative(lambda at: kernel.evaluate(placed, at, 1).score, theta), 1e-6, 1e-8)


def test_the_proposal_sits_at_the_mode_and_drifts_with_it():
    mixing = MIXINGS["normal"]
    panel = make_panel()
    theta = somewhere(6)

    def placed_at(params):
        centre = None
        for _ in range(5):  # One call stops near the mode.
            proposal = laplace(RandomChoices(mixing, LogitKernel()), panel, params, centre)
            centre = proposal.centre
        return proposal

    proposal = placed_at(theta)
    close(proposal.drift, derivative(lambda at: placed_at(at).centre, theta), 1e-6, 1e-8)
    for unit, (mu, root) in enumerate(zip(proposal.centre, proposal.root, strict=True)):
        page = MixedByThePage(mixing, panel, unit, theta)
        *_, g, H = page.at_node(mu)
        close(page.S.T @ g, mu)
        close(root @ root.T, np.linalg.inv(np.eye(2) - page.S.T @ H @ page.S))


def test_the_simulation_error():
    kernel, placed, theta = mixed_setting("lognormal", "adaptive")
    parts = [mixed_terms(kernel, placed, theta, which) for which in (slice(16), slice(8), slice(8, 16))]
    F, F1, F2 = (np.array([np.r_[L, s] for L, s, _ in terms]) for terms in parts)
    _, H1, H2 = (np.array([H for _, _, H in terms]) for terms in parts)
    w = placed.weights
    _, noise = kernel.measure(placed, theta, 2)
    close(noise.variance, (F1 - F2).T * w**2 / 4 @ (F1 - F2))
    close(noise.bias, w @ ((F1 + F2) / 2 - F))
    close(noise.information, np.tensordot(w, H2 - H1, 1) / 2)


# The scale, and rules by differences.


def nested_parts(utilities, alts, lambdas):
    """The nested logit, plainly: its log-probabilities and log-sum."""
    nest = NEST_OF[alts]
    odds = np.exp(utilities / lambdas[nest])
    totals = np.array([(odds * (nest == m)).sum(axis=0) for m in range(2)])
    logsum = np.log((totals ** lambdas[:, None]).sum(axis=0))
    own_total = np.take_along_axis(totals, nest, axis=0)
    return np.log(odds) + (lambdas[nest] - 1) * np.log(own_total) - logsum, logsum


def logit_parts(utilities, _alts, _own):
    return log_softmax(utilities, axis=0), logsumexp(utilities, axis=0)


def by_differences(parts):
    return DifferencedKernel(lambda *arguments: parts(*arguments)[0], lambda *arguments: parts(*arguments)[1])


# A kernel, its rule written plainly, and the number of the rule's own parameters.
RULES = {
    "logit": (LogitKernel(), logit_parts, 0),
    "nested": (NestedKernel(NEST_OF, np.eye(2)), nested_parts, 2),
    "differenced": (by_differences(nested_parts), nested_parts, 2),
}
SETTINGS = [*product(RULES, [N_SCALE]), ("differenced", 0)]
SHAPES = [{"ragged": True, "offset": True}, {"ragged": False, "offset": False}]


class Setting:
    """A kernel on a block, and the same model written plainly."""

    def __init__(self, rule, n_scale, **shape):
        self.kernel, self.parts, n_own = RULES[rule]
        if n_scale:
            self.kernel = ScaledKernel(self.kernel, n_scale)
        self.block = make_block(**shape)
        self.design = self.block.expanded()
        self.cuts = np.cumsum([len(self.design), n_own])
        self.params = somewhere(self.cuts[-1] + n_scale)

    def scale(self, params):
        gamma = params[self.cuts[1] :]
        return np.exp(gamma @ self.block.scale[: len(gamma)])

    def utilities(self, params, shift=0):
        index = np.tensordot(params[: self.cuts[0]], self.design, 1) + shift
        if self.block.offset is not None:
            index += self.block.offset
        return self.scale(params) * index

    def plainly(self, params, shift=0):
        return self.parts(self.utilities(params, shift), self.block.slot_alts, params[slice(*self.cuts)])

    def logs(self, params, shift=0):
        return self.plainly(params, shift)[0]

    def slopes(self, params, alt):
        is_alt = self.block.slot_alts == alt
        return derivative(lambda step: self.logs(params, step * is_alt), [0.0], 1e-4)[..., 0]

    def by_alternative(self, values):
        return np.array([values[self.block.slot_alts == alt].sum() for alt in range(4)])


def near(got, expected):
    close(got, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rule, n_scale", SETTINGS)
def test_likelihoods_on_a_block(rule, n_scale, shape):
    setting = Setting(rule, n_scale, **shape)
    kernel, block, params = setting.kernel, setting.block, setting.params

    def loglikes(at):
        return (setting.logs(at) * block.outcome).sum(axis=0)

    close(kernel.utilities(block, params), setting.utilities(params))
    close(kernel.loglikes(block, params), loglikes(params))
    scores = derivative(loglikes, params)
    near(kernel.scores(block, params).T, scores)
    for order in (1, 2):
        value, score, information = kernel.evaluate(block, params, order)
        if order == 2 or not np.isnan(value):
            close(value, block.weights @ loglikes(params))
        near(score, block.weights @ scores)
    near(-information, derivative(lambda at: kernel.scores(block, at) @ block.weights, params, 1e-4))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rule, n_scale", SETTINGS)
def test_every_method_of_a_response(rule, n_scale, shape):
    setting = Setting(rule, n_scale, **shape)
    block = setting.block
    rng = np.random.default_rng(3)
    vectors = np.tile(setting.params, (1 + setting.kernel.takes_many_vectors, 1))
    vectors[1:, : block.structure.size] *= -0.5
    directions = rng.normal(size=(2, vectors.shape[1]))
    alt = 2
    offered = (block.slot_alts == alt).any(axis=0)
    of_slopes, of_logs = rng.normal(size=(2, len(vectors), *block.shape))
    of_slopes *= offered
    response = setting.kernel.response(block, vectors)

    def in_index_units(at):
        return setting.plainly(at)[1] / setting.scale(at)

    for r, params in enumerate(vectors):

        def weighted_logs(at, r=r):
            return setting.by_alternative(of_logs[r] * setting.logs(at))

        def weighted_both(at, r=r):
            return weighted_logs(at) + setting.by_alternative(of_slopes[r] * setting.slopes(at, alt))

        logs, logsum = setting.plainly(params)
        close(response.log_probabilities[r], logs)
        close(response.probabilities[r], np.exp(logs))
        close(response.logsum[r], logsum)
        close(response.welfare()[0][r], in_index_units(params))
        near(response.welfare()[1][r].T, derivative(in_index_units, params))
        changes = derivative(setting.logs, params) @ directions.T
        near(response.log_derivatives(directions)[r], np.moveaxis(changes, -1, 0))
        near(response.log_jacobian(of_logs)[r], derivative(weighted_logs, params))
        near(response.log_slopes(alt)[r] * offered, setting.slopes(params, alt))
        near(response.slope_jacobian(alt, of_slopes, of_logs)[r], derivative(weighted_both, params, 1e-4))


@pytest.mark.parametrize("n_scale", [0, N_SCALE])
def test_counts_by_differences_are_those_of_the_logit(n_scale):
    block = make_block(counts=True)
    params = somewhere(block.structure.size + n_scale)
    kernels = [by_differences(logit_parts), LogitKernel()]
    if n_scale:
        kernels = [ScaledKernel(kernel, n_scale) for kernel in kernels]
    for got, expected in zip(*(kernel.evaluate(block, params) for kernel in kernels), strict=True):
        near(got, expected)


def test_a_slot_that_a_rule_excludes_leaves_the_derivatives_finite():
    def without_the_last(utilities, alts, own):
        return logit_parts(np.where(alts == 3, -np.inf, utilities), alts, own)

    block = make_block(ragged=False)
    vectors = somewhere(block.structure.size)[None]
    excluded = block.slot_alts == 3
    weights = 1.0 * ~excluded[None]
    got = by_differences(without_the_last).response(block, vectors)
    expected = LogitKernel().response(replace(block, offset=block.offset - 1e4 * excluded), vectors)
    near(got.log_jacobian(weights), expected.log_jacobian(weights))
    near(got.log_slopes(1), expected.log_slopes(1) * weights)
    near(got.slope_jacobian(1, weights, weights), expected.slope_jacobian(1, weights, weights))


def test_the_scale_multiplies_the_listed_columns_of_a_sparse_block():
    block = make_block()
    split = Split(block.structure, {"generic": [0], "individual": [0], "specific": [0]})
    fields = {**block.field_values(), "generic": block.generic[:1]}
    sparse = SparseBlock(**fields, split=split, positions=np.ones((1, *block.shape), int), values=block.generic[1:])
    kernel = ScaledKernel(LogitKernel(), N_SCALE)
    params = somewhere(block.structure.size + N_SCALE)
    close(kernel.loglikes(sparse, params), kernel.loglikes(block, params))
    close(kernel.scores(sparse, params), kernel.scores(block, params))
    close(kernel.evaluate(sparse, params).information, kernel.evaluate(block, params).information)


@pytest.mark.parametrize("offset, padding, changing_scale", list(product([False, True], repeat=3)))
def test_the_scale_on_a_panel(offset, padding, changing_scale):
    panel = make_panel(offset, padding, changing_scale)
    kernel = ScaledKernel(LogitKernel(), N_SCALE)
    vectors = np.random.default_rng(4).normal(0, 0.7, (3 + N_SCALE, 3, 2))

    def loglikes(change):
        b, gamma = np.split(vectors + change[:, None, None], [3])
        v = np.einsum("njtk,knr->njtr", panel.design, b)
        if panel.offset is not None:
            v += panel.offset[..., None]
        s = np.exp(np.einsum("nts,snr->ntr", panel.scale, gamma))
        return -np.log1p(np.exp(s[:, None] * v).sum(axis=1)).sum(axis=1)

    def score(change):
        return kernel.conditional(panel, vectors + change[:, None, None], 1).score

    zero = np.zeros(len(vectors))
    for order in (0, 1, 2):
        given = kernel.conditional(panel, vectors, order)
        close(given.loglike, loglikes(zero))
    close(given.score, score(zero))
    close(given.score, np.moveaxis(derivative(loglikes, zero), -1, 0), 1e-6, 1e-8)
    close(-given.information[packed_entries(len(vectors))], np.moveaxis(derivative(score, zero), -1, 0), 1e-6, 1e-8)


@pytest.mark.parametrize("changing_scale", [False, True])
def test_the_scale_is_the_same_on_a_block_and_on_its_panels(changing_scale):
    units = np.repeat([0, 1, 2], [7, 6, 2])  # The first two share a panel, so one is padded.
    block = make_block(n=len(units))
    block = replace(block, weights=block.weights[units])
    if not changing_scale:
        block = replace(block, scale=block.scale[:, units])
    panels = gather_panels([block], units, first_rank=0, rows_per_panel=100)
    assert [panel.scale.shape[:2] for panel in panels] == [(1, 1 + changing_scale), (2, 1 + 6 * changing_scale)]

    kernel = ScaledKernel(LogitKernel(), N_SCALE)
    one_class = LatentKernel(kernel, n_classes=1, n_coefs=block.structure.size, n_traits=0, n_shared=N_SCALE)
    params = somewhere(block.structure.size + N_SCALE)
    by_panel = [one_class.evaluate(panel, params) for panel in panels]
    for parts, expected in zip(zip(*by_panel, strict=True), kernel.evaluate(block, params), strict=True):
        close(sum(parts), expected)
