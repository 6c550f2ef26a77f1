"""A checksum that ignores the order of the rows, and adds over chunks."""

from typing import Any

import numpy as np

from .source import Array, Source

RELATIVE_TOLERANCE = 1e-11  # for the rounding error of sums in another order


@np.errstate(all="ignore")
def compute_checksum(source: Source) -> Array:
    """Σw·cⱼ² and Σw·cⱼ·cⱼ₋₁, cyclically over the columns c and a constant 1.

    The products change if one column is permuted. The shape is (2, columns + 1), after an axis
    for any groups.
    """
    checksum: Any = 0.0
    for columns, weights in source.blocks():
        products = _sum_products(columns, weights, source.weighted)
        if not np.isfinite(products).all():  # as for the infinite limits of censored data
            finite = [np.nan_to_num(column, posinf=0, neginf=0) for column in columns]
            products = _sum_products(finite, weights, source.weighted)
        checksum = checksum + products
    return checksum


def _sum_products(columns: Any, weights: Array, is_weighted: bool) -> Array:
    sums = [weights.sum(-1), np.vecdot(weights, columns[-1])]
    previous = weights
    for column in columns:
        weighted = column * weights if is_weighted else column
        is_repeated = previous is weights and len(columns) == 1
        sums += [
            np.vecdot(weighted, column),
            sums[1] if is_repeated else np.vecdot(previous, column),
        ]
        previous = weighted
    pairs = np.stack(np.broadcast_arrays(*sums), -1)
    return pairs.reshape(*pairs.shape[:-1], -1, 2).swapaxes(-1, -2)


@np.errstate(all="ignore")
def is_same_checksum(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    norms = np.sqrt(np.abs(first[..., 0, :]))
    bounds = np.stack([norms**2, norms * np.roll(norms, 1, -1)], -2)  # by Cauchy–Schwarz
    return not np.any(np.abs(first - second) > RELATIVE_TOLERANCE * bounds)
