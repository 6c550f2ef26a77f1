"""What generated code calls to reduce a block of rows, where one NumPy call will not do."""

import math
from typing import Any

import numpy as np

MANY_ROWS = 500
PANEL = 8  # rows of a matrix
IN_PANELS = range(12, 128)  # the numbers of covariates for which that is quicker


def dot_by_group(a: Any, b: Any) -> Any:
    return a.dot(b) if b.ndim == 1 else b.dot(a) if a.ndim == 1 else np.vecdot(a, b)


def gram(stack: Any, weights: Any) -> Any:
    """Σ w·zzᵀ by panels, which spare the lower triangle and suit BLAS's small kernels."""
    result = np.empty((len(stack), len(stack)))
    for at in range(0, len(stack), PANEL):
        rows = slice(at, at + PANEL)
        result[rows, at:] = panel = (stack[rows] * weights).dot(stack[at:].T)
        result[at:, rows] = panel.T
    return result


def centre(values: Any, weights: Any, grouped: bool) -> Any:
    """The mean; or zero, where many rows would be shifted to save under two digits in a square."""
    if grouped:
        return np.vecdot(values, weights) / weights.sum(-1)
    total, size = float(values.dot(weights)), float(weights.sum())
    if len(values) >= MANY_ROWS and abs(total) < 8 * np.abs(values - total / size).dot(weights):
        return 0.0
    return total / size


def sum_of_logs(values: Any, ones: Any) -> float:
    """By one logarithm for each product of eight, where that can't underflow or hide a sign."""
    if len(values) > 2048 and not len(values) % 8 and values.item(values.argmin()) > 1e-38:
        logs = np.log(np.multiply.reduce(values.reshape(8, -1)))
        if (total := float(logs.dot(ones[: len(logs)]))) < math.inf:
            return total
    return float(ones.dot(np.log(values)))
