"""Refuses the features that do not go together, by the table of conflicts."""

from collections.abc import Collection, Iterator, Mapping

from idlegrid_model.checks.conflicts import CONFLICTS, SUBJECTS
from idlegrid_model.checks.features import OF_APPLICATIONS, Feature, features_within, own_features
from idlegrid_model.checks.naming import step_prefix
from idlegrid_model.errors import InvalidError
from idlegrid_model.modules import Module
from idlegrid_model.spec import Workflow


def check_combinations(workflow: Workflow, modules: Mapping[str, Module] = {}) -> None:
    """Some conflicts show only once the steps' `modules` are known."""
    for feature in sorted(own_features(workflow) & OF_APPLICATIONS):
        check_can_be(feature, workflow)
    for name, step in workflow.walk():
        for refusal in _refusals(features_within(workflow, name, step, modules.get(step.module or ""))):
            raise InvalidError(step_prefix(name) + refusal)


def check_can_be(feature: Feature, workflow: Workflow) -> None:
    """For a feature that would hold for the whole application."""
    for name, step in workflow.walk():
        for refusal in _refusals_with(feature, features_within(workflow, name, step, None)):
            raise InvalidError(step_prefix(name) + refusal)
    check_together(feature, *own_features(workflow))


def check_together(*features: Feature) -> None:
    """Before there is a workflow to look at."""
    for refusal in _refusals(features):
        raise InvalidError(refusal)


def _refusals(features: Collection[Feature]) -> Iterator[str]:
    for feature in CONFLICTS if len(features) > 1 else ():
        if feature in features:
            yield from _refusals_with(feature, features)


def _refusals_with(feature: Feature, others: Collection[Feature]) -> Iterator[str]:
    for other, reason in CONFLICTS[feature].items():
        if other not in others:
            continue
        if feature in OF_APPLICATIONS:
            yield f"{other} does not go with {feature}: {reason}"
        else:
            yield f"{SUBJECTS.get(feature, f'a step with {feature}')} cannot have {other}, since {reason}"
