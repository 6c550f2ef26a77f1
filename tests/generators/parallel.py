"""The long mode of a generator: many seeds, on all cores."""

import argparse
import signal
import sys
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial


class CaseTimeout(BaseException):
    """Not an `Exception`, which SymPy and mpmath catch in places."""


def raise_timeout(*_):
    raise CaseTimeout


def describe_running_code(error):
    """Whether symle was running, or only the generator and its reference."""
    names = [
        frame.f_code.co_qualname
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("symle")
    ]
    return f"symle ({' > '.join(names[-3:])})" if names else "the reference"


def run_case(check, timeout_seconds, seed):
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGVTALRM, raise_timeout)  # processor time, which the load does not change
    try:
        # It repeats, as an exception that is raised inside a finaliser is lost.
        signal.setitimer(signal.ITIMER_VIRTUAL, timeout_seconds, 1)
        return check(seed)
    except (CaseTimeout, MemoryError) as error:
        return "timeout", f"in {describe_running_code(error)}"
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return "wrong exception", f"{error!r} in {frame.name}, line {frame.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def run_cases(check, description, timeout_seconds=60):
    """`check(seed)` gives an outcome, and a detail that is printed unless it is empty."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--workers", type=int, help="by default, one for each core")
    parser.add_argument("--timeout", type=float, default=timeout_seconds, help="seconds a case")
    arguments = parser.parse_args()
    seeds, counts = range(arguments.seed, arguments.seed + arguments.count), Counter()
    with ProcessPoolExecutor(arguments.workers, max_tasks_per_child=100) as pool:
        results = pool.map(partial(run_case, check, arguments.timeout), seeds)
        for seed, (outcome, detail) in zip(seeds, results, strict=True):
            counts[outcome] += 1
            if detail:
                print(f"{seed} {outcome}: {detail}", flush=True)
    print(dict(counts.most_common()))
    sys.exit(any(outcome.startswith("wrong") for outcome in counts))
