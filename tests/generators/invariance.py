"""Checks that equal problems have equal estimates, errors and p-values.

The long mode: python tests/generators/invariance.py --count 1000 --seed 100000
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from grammar import FAMILIES, POSITIVE, REAL, declare_family, draw_value
from parallel import run_cases

import symle
from symle.cli.main import main


def summarize(fit, names, null):
    """The estimates, their errors, and the p-value of `null`."""
    estimates, errors = ([values[name] for name in names] for values in (fit.estimates, fit.se))
    return np.array(estimates), np.array(errors), fit.test(null).pvalue if null else None


def run_command(family, spelling, x):
    params = "; ".join(
        name if bounds == REAL else f"{name} in ({bounds[0]}, {bounds[1]})"
        for name, bounds in family.ranges.items()
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        path.write_text("id,x\n" + "".join(f"r{i},{float(v)!r}\n" for i, v in enumerate(x)))
        arguments = ["fit", spelling, str(path), "--json", "--params", params]
        arguments += ["--support", family.support] if family.support else []
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(arguments)
    result = json.loads(output.getvalue())
    return *(
        np.array([result[key][n] for n in family.ranges], float) for key in ("estimates", "se")
    ), None


def list_variants(family, model, ranges, x, null, rng):
    """(name, a function that gives the summary in terms of the original problem)."""
    names = list(family.ranges)

    def transform(unit, offset):
        scales = unit ** np.array(family.dimensions, float)
        shifts = np.array([offset * (bounds == REAL) for bounds in family.ranges.values()])
        moved = {n: v * scales[names.index(n)] + shifts[names.index(n)] for n, v in null.items()}
        estimates, errors, pvalue = summarize(model.fit(unit * x + offset), names, moved)
        return (estimates - shifts) / scales, errors / scales, pvalue

    def reparametrize():
        name = names[-1]
        fit = model.substitute({name: "exp(u)"}, params="u").fit(x)
        moved = {"u" if n == name else n: np.log(v) if n == name else v for n, v in null.items()}
        estimates, errors, pvalue = summarize(fit, [*names[:-1], "u"], moved)
        estimates[-1] = np.exp(estimates[-1])
        errors[-1] *= estimates[-1]
        return estimates, errors, pvalue

    def use_weights():
        values, counts = np.unique(x, return_counts=True)
        padded = np.append(values, values[0]), np.append(counts, 0)
        return summarize(model.fit(padded[0], weights=padded[1]), names, null)

    def use_batch(data, **options):
        estimates, errors, pvalues = summarize(model.fit_many(data, **options), names, null)
        return estimates[:, 1], errors[:, 1], None if pvalues is None else pvalues[1]

    def use_dask():
        with dask.config.set(scheduler="synchronous"):
            return summarize(model.fit(da.from_array(x, chunks=17)), names, null)

    yield "row order", lambda: summarize(model.fit(rng.permutation(x)), names, null)
    yield "weights", use_weights
    yield "batch", lambda: use_batch(np.array([rng.choice(x, len(x)), x]))
    yield (
        "long batch",
        lambda: use_batch({"x": np.append(x[:9], x), "g": [1] * 9 + [2] * len(x)}, by="g"),
    )
    yield "newton", lambda: summarize(model.fit(x, method="newton"), names, null)
    yield "dask", use_dask
    spelling = str(rng.choice(family.spellings))
    other = declare_family(family, spelling, ranges, " if x = " in spelling or rng.random() < 0.5)
    yield f"spelling {spelling}", lambda: summarize(other.fit(x), names, null)
    yield "command", lambda: run_command(family, spelling, x)
    if family.name:
        yield "named", lambda: summarize(getattr(symle.families, family.name)().fit(x), names, null)
    if any(family.dimensions):
        unit = 10.0 ** rng.choice([-12, -6, -3, 3, 6, 12])
        yield f"unit {unit}", lambda: transform(unit, 0.0)
    if REAL in family.ranges.values():
        offset = float(rng.choice([-1e3, 2024, 2.46e6, 1.7e9]))
        yield f"offset {offset}", lambda: transform(1.0, offset)
    if family.ranges[names[-1]] == POSITIVE:
        yield "reparametrisation", reparametrize


def check_invariance(seed):
    """(outcome, detail). An outcome that starts with "wrong" is a fault."""
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    truth = {name: draw_value(bounds, rng) for name, bounds in family.ranges.items()}
    distribution, *arguments = family.freeze(*truth.values())
    # An odd number of rows has one median. Some rows are repeated, and all survive an offset.
    x = distribution.rvs(*arguments, size=int(rng.choice([20, 50, 150])), random_state=rng)
    x = np.append(x, x[:5]).astype(float)
    x = np.round(x * 2**16) / 2**16 if REAL in family.ranges.values() else x
    ranges = {name: (*bounds, False) for name, bounds in family.ranges.items()}
    model, name = (
        declare_family(family, family.spellings[0], ranges),
        list(truth)[rng.integers(len(truth))],
    )
    null = {} if family.has_edge else {name: truth[name]}
    try:
        estimates, errors, pvalue = summarize(model.fit(x), list(truth), null)
    except symle.NoMaximumError:
        return "no maximum", ""
    scales = np.where(np.isnan(errors), np.abs(estimates) + 1e-3, errors)
    refusals = []
    for variant, compute in list_variants(family, model, ranges, x, null, rng):
        label = f"{family.spellings[0]}, {variant}"
        try:
            actual = compute()
        except symle.ConvergenceError as error:
            refusals.append(f"{label}: {error}")
            continue
        except symle.SymleError as error:
            return "wrong refusal", f"{label}: {error!r}"
        is_equal = (
            np.all(np.abs(actual[0] - estimates) <= 1e-3 * scales)
            and np.allclose(actual[1], errors, rtol=2e-3, atol=0, equal_nan=True)
            and (actual[2] is None or np.isclose(actual[2], pvalue, rtol=2e-3, atol=1e-4))
        )
        if not is_equal:
            return "wrong result", f"{label}: {actual} for {estimates, errors, pvalue}"
    return ("refused", "; ".join(refusals)) if refusals else ("equal", "")


if __name__ == "__main__":
    run_cases(check_invariance, __doc__)
