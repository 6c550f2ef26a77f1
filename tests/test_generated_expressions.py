"""The quick mode of `generators/expressions.py`."""

import pytest
from expressions import check_case

# These have sums that cancel to 0, a row of high leverage, an underflow under a step function,
# digamma beside a pole, and special functions of a tiny order or shape.
HARD_SEEDS = [5541, 6010, 9454, 7589, 9139, 12156, 111884, 114375, 115731]


@pytest.mark.parametrize("seed", [*range(6, 50), *HARD_SEEDS])
def test_compiled_derivatives_match_mpmath(seed):
    assert check_case(seed) == ("right", "")
