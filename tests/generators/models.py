"""Checks symle's claims on random models against an independent search of SciPy's likelihood.

The long mode: python tests/generators/models.py --count 5000 --seed 100000
"""

import numpy as np
from grammar import generate_problem
from parallel import run_cases

import symle

POPULATION, GENERATIONS, GRID_POINTS = 40, 90, 1500
TOLERANCE = 2e-5  # in log-likelihood


def to_params(problem, coordinates, reach):
    """From the unit cube to the ranges, in logs over `reach` on each side of the true values."""
    columns = []
    for t, (name, (low, high, is_closed)) in zip(
        coordinates.T, problem.ranges.items(), strict=True
    ):
        u, size = reach * (2 * t - 1), abs(problem.truth[name])
        if is_closed:
            columns.append(np.clip(low + (high - low) * (1.1 * t - 0.05), low, high))
        elif np.isfinite(high):
            columns.append(low + (high - low) / (1 + np.exp(-u)))
        elif np.isfinite(low):
            columns.append(low + size * np.exp(u))
        else:
            spread = (
                0.3
                if "u" in problem.ranges
                else np.std(problem.data.get("x", problem.data.get("low")))
            )
            columns.append(problem.truth[name] + max(size, spread) * np.sinh(u))
    return np.column_stack(columns)


def search_maximum(problem, reach, rng):
    """A random grid, and then differential evolution from its best points."""
    points = rng.random((GRID_POINTS, len(problem.ranges)))
    points[: GRID_POINTS // 2] = 0.5 + (points[: GRID_POINTS // 2] - 0.5) * 2 / reach
    values = problem.compute_loglik(to_params(problem, points, reach))
    best = np.argsort(-values)[:POPULATION]
    points, values = points[best], values[best]
    for _ in range(GENERATIONS):
        a, b, c = points[rng.integers(POPULATION, size=(3, POPULATION))]
        base = np.where(rng.random((POPULATION, 1)) < 0.5, points[values.argmax()], a)
        trials = np.clip(base + rng.uniform(0.3, 0.9, (POPULATION, 1)) * (b - c), 0, 1)
        trial_values = problem.compute_loglik(to_params(problem, trials, reach))
        is_better = trial_values > values
        points[is_better], values[is_better] = trials[is_better], trial_values[is_better]
    return points[values.argmax()], values.max()


def has_strict_maximum(problem, rng):
    """Whether the best point is inside the searched region, and far above all that surrounds it."""
    point, value = search_maximum(problem, 4, rng)
    is_closed = np.array([closed for *_, closed in problem.ranges.values()])
    if not np.isfinite(value) or np.any((np.abs(point - 0.5) > 0.4) & ~is_closed):
        return False
    if search_maximum(problem, 14, rng)[1] > value + 1e-6:
        return False
    directions = rng.normal(size=(4000, len(point)))
    nearby = problem.compute_loglik(to_params(problem, point + 1e-4 * directions[:50], 4))
    if not (problem.family.has_edge or np.isfinite(nearby).all()):
        return False  # on the boundary of the model, which may be open
    if nearby.max() < value - 1:
        return False  # a pole
    around = point + 0.08 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    is_distinct = ~np.isclose(
        to_params(problem, around, 4), to_params(problem, point[None], 4), rtol=1e-2
    ).all(1)
    if (
        problem.compute_loglik(to_params(problem, around[is_distinct], 4)).max(initial=-np.inf)
        > value - 1e-2
    ):
        return False
    # A ridge is thinner than that sphere's points are dense, but leads other searches elsewhere.
    return all(np.abs(search_maximum(problem, 4, rng)[0] - point).max() < 1e-3 for _ in range(3))


def check_errors(problem, fit, estimate):
    """Along each axis of the covariance, the curvature of SciPy's likelihood must be 1."""
    order = [list(map(str, fit.estimates)).index(name) for name in problem.ranges]
    cov = fit.cov[np.ix_(order, order)]
    if not (np.isfinite(cov).all() and cov.diagonal().all()) or "equality" in str(fit):
        return None
    errors = np.sqrt(cov.diagonal())
    eigenvalues, axes = np.linalg.eigh(cov / np.outer(errors, errors))
    steps = (errors[:, None] * axes * np.sqrt(np.abs(eigenvalues))).T
    for step in steps:
        lengths = np.array([1e-1, 1e-2, 1e-3, 1e-4, 1e-5])[:, None]
        sides = sum(problem.compute_loglik(estimate + sign * lengths * step) for sign in (1, -1))
        curvatures = (2 * problem.compute_loglik(estimate) - sides) / lengths[:, 0] ** 2
        is_settled = np.abs(np.diff(curvatures)) < 2e-3 * np.abs(curvatures[1:])
        if is_settled.any() and not np.any(np.abs(curvatures - 1) < 0.02):
            return f"the curvatures along an axis of cov are {curvatures}"
    return None


def check_model(seed):
    """(outcome, detail). An outcome that starts with "wrong" is a fault."""
    problem, rng = generate_problem(seed), np.random.default_rng(seed)
    try:
        model = problem.build_model()
        fit = model.fit(problem.data, **problem.options)
        summary, _ = str(fit), str(model.derive())
    except symle.NoMaximumError as error:
        if not has_strict_maximum(problem, rng):
            return "no maximum", ""
        outcome = "missed maximum" if "was found" in str(error) else "wrong cause"
        return outcome, f"{problem.description}: {error}"
    except symle.SymleError as error:
        is_feasible = np.isfinite(search_maximum(problem, 4, rng)[1])
        if isinstance(error, symle.ConvergenceError) or not is_feasible:
            has_maximum = is_feasible and has_strict_maximum(problem, rng)
            return (
                ("refused with a maximum", f"{problem.description}: {error}")
                if has_maximum
                else ("refused", "")
            )
        return "wrong refusal", f"{problem.description}: {error!r}"
    estimate = np.array([fit.estimates[name] for name in problem.ranges])
    # An estimate on an edge may be outside it by rounding.
    nearby = estimate * (
        1 + 1e-11 * np.vstack([0 * estimate, rng.normal(size=(40, len(estimate)))])
    )
    expected = problem.compute_loglik(nearby).max()
    detail = f"{problem.description}: {dict(fit.estimates)}, {fit.log_likelihood}"
    if not abs(expected - fit.log_likelihood) <= TOLERANCE + 1e-9 * abs(expected):
        return "wrong log-likelihood", f"{detail} for {expected}"
    if problem.compute_cdf:
        point = np.median(problem.data.get("x", problem.data.get("low")))
        with np.errstate(all="ignore"):
            probability = problem.compute_cdf(
                point, dict(zip(problem.ranges, estimate, strict=True))
            )
        actual = fit.cdf(point).value
        if abs(actual - probability) > 1e-6:
            return "wrong distribution", f"{detail}: cdf({point}) is {actual} for {probability}"
    with np.errstate(all="ignore"):
        if fault := check_errors(problem, fit, estimate):
            return "wrong error", f"{detail}: {fault}"
    is_claimed = "This is the global maximum" in summary or fit.method == "closed form"
    point, best = search_maximum(problem, 5, rng)
    if best > fit.log_likelihood + TOLERANCE + 1e-9 * abs(best):
        higher = f"{detail}, but {best} at {to_params(problem, point[None], 5)[0]}"
        return ("wrong maximum" if is_claimed else "lower, and said unproved"), higher
    return ("global" if is_claimed else "searched"), ""


if __name__ == "__main__":
    run_cases(check_model, __doc__)
