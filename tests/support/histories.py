"""Seeded histories of jobs, to judge the predictor by."""

import math
import random
from statistics import fmean, median

from idlegrid_coordinator.core.predictions.likeness import likeness_of
from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.predictions.timings import Sample
from idlegrid_model.spec import Step

MB = 10**6
LAWS = {
    "constant": lambda size: 60.0,
    "linear": lambda size: 10 + size / MB,
    "quadratic": lambda size: (size / MB) ** 2 / 50,
}


def judged(law, seed, *, jobs=300, workers=8, spread=4.0, noise=0.15, outliers=0.03):
    """Predicts each job and then learns from it.

    Speeds range over `spread`, and Mips are off by about 30%. Some jobs take ten times as long as they should.
    Returns the median relative error, that of the mean of all earlier jobs, and the share within `at_most`.
    """
    chance, predictor, step = random.Random(seed), Predictor(), Step(run=["program"])
    speeds = {f"w{number}": spread ** (number / max(1, workers - 1)) for number in range(workers)}
    for name, speed in speeds.items():
        predictor.machines.meet(name, 10_000 * speed * chance.lognormvariate(0, 0.3), 1, 0.0)
    past, errors, plain_errors, within = [], [], [], []
    for _ in range(jobs):
        worker, size = chance.choice(list(speeds)), round(MB * math.exp(chance.uniform(math.log(5), math.log(500))))
        seconds = LAWS[law](size) / speeds[worker] * chance.lognormvariate(0, noise)
        seconds *= 10 if chance.random() < outliers else 1
        if past:
            prediction, speed = predictor.predict("user", step, size), predictor.speed("user", worker)
            errors.append(abs(prediction.seconds / speed / seconds - 1))
            plain_errors.append(abs(fmean(past) / seconds - 1))
            within.append(seconds <= prediction.at_most / speed)
        past.append(seconds)
        predictor.observe("user", likeness_of(step), [Sample(worker, size, seconds, 0, 0)], 1, seconds)
    return median(errors), median(plain_errors), fmean(within)
