"""Matrix products that let other threads run."""

import numpy as np

from logitchoice._typing import Array

_MOST_ENTRIES_UNDER_LOCK = 500
_LONG_PRODUCT = 20_000  # multiplications


def row_products(left: Array, right: Array) -> Array:
    """``left @ right'`` for stacks (B, K, n) and (B or 1, L, n) with a long last axis.

    ``matmul`` keeps the interpreter's lock when its result has 500 entries or fewer, however long the sums. ``dot``
    never does, and is worth a loop where each product is long.
    """
    products = np.empty((len(left), left.shape[1], right.shape[1]))
    releases_lock = products.size > _MOST_ENTRIES_UNDER_LOCK
    is_short = products[:1].size * left.shape[2] < _LONG_PRODUCT
    if releases_lock or is_short:
        return np.matmul(left, right.swapaxes(1, 2), out=products)
    for index in range(len(left)):
        np.dot(left[index], right[index % len(right)].T, out=products[index])
    return products
