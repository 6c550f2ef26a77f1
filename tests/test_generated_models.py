"""The quick mode of the generators of models."""

import pytest
from invariance import check_invariance
from models import check_model


@pytest.mark.parametrize("seed", range(30))
def test_random_model_agrees_with_scipy(seed):
    outcome, detail = check_model(seed)
    assert not outcome.startswith("wrong"), detail


@pytest.mark.parametrize("seed", range(0, 21, 2))
def test_equal_problems_have_equal_results(seed):
    outcome, detail = check_invariance(seed)
    assert outcome in ("equal", "no maximum"), detail
