"""Newton steps on many rows, corrected for the change in curvature that a sample of them shows.

A step from within e of the maximum ends within e². Nearly all of that is the third derivatives'
doing, and a sample knows those to a few per cent, so the correction saves a trip over all rows.
It only chooses the next point: whether that is a maximum is judged on all rows.
"""

from copy import copy

import numpy as np

from .linear import newton_solver, pack, unpack
from .space import Point
from .surface import Landscape, Remembered

WORTH_IT = 1e-5  # score·step, per unit of weight, below which two plain steps are enough
MODEST = 0.1  # the most that a correction may be of the step, in the same measure


def foresighted(landscape: Landscape, sample: Landscape) -> Landscape:
    move, remembered = landscape.move, Remembered(landscape.evaluate)
    k, size = landscape.dimension, landscape.size

    def corrected(x: Point, step: Point) -> tuple[Point, float]:
        (trial, share), (evaluated, point) = move(x, step), remembered.last
        if share < 1 or x is not evaluated:
            return trial, share
        s = np.array(step)
        information = unpack(point, k)[1]
        length = s @ information @ s
        if not length > WORTH_IT * size:
            return trial, share
        (score, curvature), (later_score, later_curvature) = (
            unpack(sample.evaluate(at), k) for at in (x, trial)
        )
        ratio = size / sample.size
        surprise = ratio * (later_score - score + curvature @ s)
        foreseen = pack(0.0, 0.0, surprise, information + ratio * (later_curvature - curvature))
        gain, _, correction = newton_solver(k, False)(foreseen)
        return (move(trial, correction)[0] if gain < MODEST * length else trial), share

    result = copy(landscape)
    result.evaluate, result.move = remembered, corrected
    return result
