"""HTCondor's own library, in a child process: it changes its whole process when imported, and can crash."""

import json
import os
import subprocess
import sys

from idlegrid_classad import ClassAdSyntaxError, Special, parse, parse_ad, type_name
from idlegrid_classad.functions.kinds import truncated
from idlegrid_classad.values import AbsoluteTime, AdValue, RelativeTime


def ours(expression, my="[]", target="[]"):
    try:
        return _described(parse(expression).evaluate(parse_ad(my), parse_ad(target)))
    except ClassAdSyntaxError:
        return "syntax-error"


def _described(value):
    """As text in which 1, 1.0 and true differ, and NaN equals itself."""
    if isinstance(value, tuple):
        return [_described(item) for item in value]
    if isinstance(value, Special | AdValue):
        return type_name(value)
    if isinstance(value, AbsoluteTime | RelativeTime):
        return f"{type_name(value)} {truncated(value.seconds)}"
    return repr(value)


def theirs(questions):
    """An answer to each (expression, my, target); "crash" for one that ends the process."""
    answers = []
    while len(answers) < len(questions):
        done = subprocess.run(
            [sys.executable, __file__],
            input=json.dumps(questions[len(answers) :]),
            capture_output=True,
            text=True,
            env=os.environ | {"CONDOR_CONFIG": "ONLY_ENV"},
            timeout=120,
        )
        assert done.returncode <= 0, done.stderr
        answers += [json.loads(line) for line in done.stdout.splitlines()] + ["crash"] * (done.returncode < 0)
    return answers[: len(questions)]


def _serve():
    import classad2
    import htcondor2  # noqa: F401 (this adds the string lists, and lets a bare name fall through to the target)

    def answer(text, my, target):
        def value(template):
            return classad2.ExprTree(template.format(text)).eval(my, target)

        if value("isList({})"):
            return [answer(f"({text})[{index}]", my, target) for index in range(value("size({})"))]
        if value("isClassAd({})"):
            return "record"
        if value("isAbsTime({})"):
            return f"absolute-time {value('int({})')}"
        if value("isRelTime({})"):
            return f"relative-time {value('int({})')}"
        plain = value("{}")
        return plain.name.lower() if isinstance(plain, classad2.Value) else repr(plain)

    for text, my, target in json.load(sys.stdin):
        try:
            classad2.ExprTree(text)
        except classad2.ClassAdException:
            print('"syntax-error"', flush=True)
            continue
        try:
            print(json.dumps(answer(text, classad2.ClassAd(my), classad2.ClassAd(target))), flush=True)
        except (classad2.ClassAdException, UnicodeDecodeError):
            print('"failure"', flush=True)


if __name__ == "__main__":
    _serve()
