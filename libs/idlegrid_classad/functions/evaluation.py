"""Functions that decide for themselves what is evaluated, and where."""

from random import random
from time import time

from idlegrid_classad.functions.registry import ALWAYS, builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.scopes import Program
from idlegrid_classad.values import AdValue, Value, truth


@builtin("ifThenElse", lazy=True)
def _if_then_else(place: AdValue, meter: Meter, condition: Program, then: Program, otherwise: Program) -> Value:
    verdict = truth(condition.run(place, meter))
    return (then if verdict else otherwise).run(place, meter) if isinstance(verdict, bool) else verdict


builtin("time", dynamic_below=ALWAYS)(lambda: int(time()))
builtin("random", dynamic_below=ALWAYS)(lambda: random())
