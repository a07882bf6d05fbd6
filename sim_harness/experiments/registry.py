"""All built-in experiments, in report order."""

from commonfinder.plugin import InvalidInputError

from . import (
    armor_quality,
    armor_time,
    audit_coordinates,
    audit_filters,
    audit_queries,
    audit_roles,
    availability,
    commonfinder_accuracy,
    commonfinder_convergence,
    commonfinder_distributions,
    commonfinder_faults,
    commonfinder_filters,
    commonfinder_sensitivity,
    link_prediction,
    traffic,
)
from .definition import Experiment

EXPERIMENTS: tuple[Experiment, ...] = (
    *commonfinder_distributions.EXPERIMENTS,
    *commonfinder_filters.EXPERIMENTS,
    *commonfinder_accuracy.EXPERIMENTS,
    *commonfinder_convergence.EXPERIMENTS,
    *commonfinder_faults.EXPERIMENTS,
    *commonfinder_sensitivity.EXPERIMENTS,
    *armor_quality.EXPERIMENTS,
    *armor_time.EXPERIMENTS,
    *link_prediction.EXPERIMENTS,
    *traffic.EXPERIMENTS,
    *availability.EXPERIMENTS,
    *audit_filters.EXPERIMENTS,
    *audit_queries.EXPERIMENTS,
    *audit_coordinates.EXPERIMENTS,
    *audit_roles.EXPERIMENTS,
)


def find_experiment(name: str) -> Experiment:
    by_name = {each.name: each for each in EXPERIMENTS}
    if name not in by_name:
        raise InvalidInputError(f"unknown experiment {name!r}: choose from {', '.join(by_name)}")
    return by_name[name]
