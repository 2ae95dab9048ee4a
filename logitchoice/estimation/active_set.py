"""The lasso in least squares, solved exactly: the step of a proximal Newton method.

The coefficients that are not zero, with their signs, are a *face*, on which the penalty is linear. The method moves to
the minimum of a face, drops whatever reaches zero on the way, and then lets in what the penalty cannot hold at zero.
It works on a QR decomposition, so correlated or badly scaled columns cost it neither time nor digits.
"""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from logitchoice._typing import Array

DEPENDENT = 1e-10  # A column is a combination of others if they leave less than this share of its length.
_MARGIN = 1e-9  # the share by which a slope must exceed its penalty, so that rounding lets nothing in
_FEWEST_ENTRANTS = 32
_MOST_ROUNDS = 500


class _Face:
    """Some columns of a matrix, and their decomposition."""

    def __init__(self, matrix: Array, members: Array) -> None:
        self.members = members
        self.q, self.r = linalg.qr(matrix[:, members], mode="economic", overwrite_a=True, check_finite=False)

    def drop(self, places: Array) -> None:
        for place in places[::-1]:
            q, r = linalg.qr_delete(self.q, self.r, place, which="col", overwrite_qr=True, check_finite=False)
            self.q, self.r = q[:, : r.shape[1]], r[: r.shape[1]]
        self.members = np.delete(self.members, places)

    def step(self, residual: Array, slopes: Array) -> Array:
        """The minimum of ``|residual - Q R step|^2 / 2 + slopes' step``."""
        pull = lapack.dtrtrs(self.r, slopes, trans=1)[0]
        return lapack.dtrtrs(self.r, self.q.T @ residual - pull)[0]


def _descend(face: _Face, matrix: Array, residual: Array, coefs: Array, slopes: Array) -> None:
    """Move to the minimum of a face, or of one of its edges. The face, the residual and the coefficients change."""
    while len(members := face.members):
        step = face.step(residual, slopes[members])
        towards_zero = step * slopes[members] < 0
        room = np.full(len(step), np.inf)
        room[towards_zero] = -coefs[members][towards_zero] / step[towards_zero]
        length = min(room.min(), 1)

        change = np.zeros(len(coefs))
        change[members] = length * step
        stopped = np.flatnonzero(room <= length)
        change[members[stopped]] = -coefs[members[stopped]]
        coefs += change
        residual -= matrix @ change
        face.drop(stopped)
        if length == 1:
            return


def lasso(matrix: Array, residual: Array, start: Array, penalties: Array) -> Array:
    """The ``b`` that minimises ``|residual - matrix (b - start)|^2 / 2 + penalties' |b|``, at full rank."""
    lengths = np.linalg.norm(matrix, axis=0)
    residual, coefs = residual.copy(), start.copy()
    face = _Face(matrix, np.flatnonzero((coefs != 0) | (penalties == 0)))
    _descend(face, matrix, residual, coefs, penalties * np.sign(coefs))
    for _ in range(_MOST_ROUNDS):
        # 1. Find the zeros whose slopes exceed their penalties, the steepest first.
        pulls = residual @ matrix
        excess = (np.abs(pulls) - penalties * (1 + _MARGIN)) / lengths
        excess[face.members] = 0
        n_members = len(face.members)
        entrants = np.argsort(-excess, kind="stable")[: min((excess > 0).sum(), max(n_members, _FEWEST_ENTRANTS))]
        if not len(entrants):
            break

        # 2. Let them in. Of those that depend on the others only the first may enter, and it then displaces one.
        face = _Face(matrix, np.concatenate([face.members, entrants]))
        is_dependent = np.abs(np.diag(face.r)) < DEPENDENT * lengths[face.members]
        is_dependent[: n_members + 1] = False
        face.drop(np.flatnonzero(is_dependent))

        before = coefs.copy()
        _descend(face, matrix, residual, coefs, penalties * np.sign(np.where(coefs != 0, coefs, pulls)))
        if np.array_equal(coefs, before):  # Their excess was rounding.
            break
    return coefs
