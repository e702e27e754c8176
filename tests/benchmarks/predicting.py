"""The predictor: against the plain mean on seeded histories, and the time left that a real grid tells."""

import time
from statistics import fmean, median

from tests.support.histories import LAWS, judged

_SEEDS = 10


def predictor(bench, report, runs):
    cases = [(law, {}) for law in LAWS] + [("constant", {"workers": 1})]
    for law, options in cases:
        errors, plain_errors, within = zip(*(judged(law, seed, **options) for seed in range(_SEEDS)), strict=True)
        title = f"error of a prediction: {law}{', on one worker' * bool(options)}"
        figures = f"the plain mean's is {fmean(plain_errors):.0%}; {fmean(within):.0%} are within at_most"
        report.row(title, figures, 100 * fmean(errors), "<=", 20, "%")


def time_left(bench, report, runs):
    """Sleeps of one to two seconds: a sweep that was never run, and then a workflow whose steps were."""
    sleep = "sleep 1.$(( {index} * 7 % 10 ))"
    steps = {
        "split": {"shell": "sleep 2"},
        "work": {"shell": sleep, "array": "1-16", "needs": ["split"]},
        "merge": {"shell": "sleep 4", "needs": ["work"]},
    }
    _follow(bench, report, "a new sweep", {"main": {"shell": sleep, "array": "1-24"}})
    bench.client.submit_workflow({"steps": {name: steps[name] | {"needs": []} for name in ("split", "merge")}}).wait()
    _follow(bench, report, "a workflow of known steps", steps)


def _follow(bench, report, title, steps):
    began, told = time.monotonic(), []
    application = bench.client.submit_workflow({"steps": steps})
    while (status := application.status()).ended is None:
        if status.seconds_left is not None:
            told.append((time.monotonic(), status.seconds_left))
        time.sleep(0.2)
    ended = time.monotonic()
    errors = [100 * abs(at + left - ended) / (ended - began) for at, left in told]
    figures = f"of {ended - began:.0f} s; first told after {told[0][0] - began:.1f} s; at worst {max(errors):.0f}%"
    report.row(f"error of the time left: {title}", figures, median(errors), "<=", 10, "%")
