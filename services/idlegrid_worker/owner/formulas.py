"""START, SUSPEND, CONTINUE and PREEMPT as ClassAd expressions. One that is undefined or an error favours the owner."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from idlegrid_classad import ClassAd, Expression, Scope, format_value
from idlegrid_classad.values import truth
from idlegrid_model.ads import JOB_ATTRIBUTES, WORKER_ATTRIBUTES, worker_party
from idlegrid_model.expressions import check_expression
from idlegrid_model.limits import KIB
from idlegrid_model.protocol import Ad, Attributes, Capacity
from idlegrid_model.words import shortened, suggestion
from idlegrid_worker.owner.policy import QUESTIONS, Entry, Needs, Policy
from idlegrid_worker.owner.rules import Objection, Observed, Rule, Rules, Situation, plain_rules

_JOBS_OWN = {name.lower(): name for name in JOB_ATTRIBUTES if name not in ("Requirements", "Rank")}
_ALWAYS_PUBLISHED = {"keyboardidle", "disk"}
_LONGEST_IDLE = 2**31 - 1


class Formula(NamedTuple):
    question: str
    expression: Expression
    entry: Entry

    @property
    def needs(self) -> Needs:
        names = _names([self.expression])
        return Needs(
            keyboard=bool(names & {"keyboardidle", "consoleidle"}),
            load=bool(names & {"ownerload", "loadavg", "totalloadavg"}),
            battery="onbattery" in names,
        )


def read_formula(question: str, entry: Entry) -> Formula:
    """Raises InvalidError."""
    expression = check_expression(entry.text, f"{entry.place}: {question}")
    if not expression.references() and isinstance(expression.evaluate(ClassAd({})), str):
        raise entry.error(f"{question} is text, and so never true or false; leave out the double quotes around it")
    if question != "START" and (named := _job_attributes(expression)):
        raise entry.error(
            f"{question} refers to the job's attribute {named[0]}, but it holds for all of a worker's jobs at once;"
            " only START can choose among jobs"
        )
    return Formula(question, expression, entry)


def bind(policy: Policy, ad: Ad) -> Rules:
    """Adds what START asks of jobs to the ad's Requirements. Raises InvalidError if a formula names the unknown."""
    machine = worker_party(ad, Capacity(version=0, free_cpus=0, free_memory=0)).ad
    known = [*machine, *WORKER_ATTRIBUTES, *_attributes(policy, Situation(Observed(), 86400.0))]
    rules: dict[str, Rule] = {}
    on_jobs: list[Expression] = []
    for question, formula in policy.formulas.items():
        _check_names(formula, known)
        clauses = formula.expression.clauses() if question in ("START", "CONTINUE") else (formula.expression,)
        on_jobs += filter(_job_attributes, clauses)
        rules[question] = _rule(question, [each for each in clauses if each not in on_jobs], policy, machine)
    _require(ad, on_jobs)
    wanted = _names(on_jobs) - _ALWAYS_PUBLISHED
    answers = (rules.get(question, plain) for question, plain in zip(QUESTIONS, plain_rules(policy), strict=False))
    return Rules._make((*answers, lambda situation: _only(wanted, _attributes(policy, situation))))


def _rule(question: str, clauses: list[Expression], policy: Policy, machine: ClassAd) -> Rule:
    lets_jobs_be = question in ("START", "CONTINUE")

    def objection(situation: Situation) -> Objection | None:
        ad = machine | _attributes(policy, situation)
        for clause in clauses:
            if (value := truth(clause.evaluate(ad))) is not lets_jobs_be:
                fault = f" ({situation.observed.fault})" if situation.observed.fault else ""
                return Objection(f"in the policy's {question}, {shortened(clause)} is {format_value(value)}{fault}")
        return None

    return objection


def _attributes(policy: Policy, situation: Situation) -> Attributes:
    local, observed = policy.local_time(situation.timestamp), situation.observed
    return {
        **dict.fromkeys(("KeyboardIdle", "ConsoleIdle"), int(min(observed.idle, _LONGEST_IDLE))),
        # Jobs' own load is left out of every figure, so that they cannot suspend themselves.
        **dict.fromkeys(("OwnerLoad", "LoadAvg", "TotalLoadAvg"), round(observed.load, 1)),
        **dict.fromkeys(("CondorLoadAvg", "TotalCondorLoadAvg"), 0.0),
        "OnBattery": observed.on_battery,
        "TimeSuspended": int(situation.suspended_for),
        "Activity": situation.activity,
        "ActivityTimer": int(situation.activity_for),
        "EnteredCurrentActivity": round(situation.timestamp - situation.activity_for),
        "RunningJobs": situation.jobs,
        "ClockMin": 60 * local.hour + local.minute,
        "ClockDay": local.isoweekday() % 7,
        "Disk": situation.disk // KIB,
    }


def _only(names: Collection[str], attributes: Mapping[str, bool | int | float | str]) -> Attributes:
    return {name: value for name, value in attributes.items() if name.lower() in names}


def _names(expressions: Iterable[Expression]) -> set[str]:
    return {
        each.name for expression in expressions for each in expression.references() if each.scope is not Scope.TARGET
    }


def _job_attributes(expression: Expression) -> list[str]:
    return sorted(
        _JOBS_OWN.get(each.name, f"TARGET.{each.name}")
        for each in expression.references()
        if each.scope is Scope.TARGET or (each.scope is Scope.ANY and each.name in _JOBS_OWN)
    )


def _check_names(formula: Formula, known: Iterable[str]) -> None:
    spellings = {name.lower(): name for name in known} | _JOBS_OWN
    bare = {each.name for each in formula.expression.references() if each.scope is Scope.ANY}
    for name in sorted(bare - spellings.keys()):
        at = formula.entry.text.lower().find(name)
        typed = formula.entry.text[at : at + len(name)]
        hint = suggestion(typed, spellings.values()) or (
            f"; put text in double quotes, write MY.{typed} if only some workers have it, or TARGET.{typed} for a job's"
        )
        raise formula.entry.error(f"{formula.question} refers to {typed}, which this worker does not have{hint}")


def _require(ad: Ad, clauses: list[Expression]) -> None:
    if clauses:
        key = next((name for name in ad.attr if name.lower() == "requirements"), "Requirements")
        # As parsed, since the text that was typed may end in a comment.
        own = [check_expression(ad.attr[key], key)] if key in ad.attr else []
        ad.attr = ad.attr | {key: " && ".join(f"({clause})" for clause in (*own, *clauses))}
        ad.start_clauses = list(map(str, clauses))
