"""The rules for both autoscaler kinds, and for bounds that are written on a MachineSet by hand."""

import re
from collections.abc import Iterator, Mapping

from nodesmith.api.autoscaling import (
    CLUSTER_AUTOSCALER_NAME,
    MAX_SIZE,
    MIN_SIZE,
    ClusterAutoscaler,
    ClusterAutoscalerSpec,
    MachineAutoscaler,
    Range,
    ResourceLimits,
    is_label_value,
)
from nodesmith.api.capacity import parse_count
from nodesmith.api.duration import parse_duration
from nodesmith.api.findings import Finding, error, warning
from nodesmith.api.machineset import MACHINE_SETS, MAX_REPLICAS, excess_of

# A decimal as Go reads it, less the negatives: the autoscaler is given the text as it is written.
DECIMAL = re.compile(r"\+?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)

STOPS_AUTOSCALING = "until this is mended, the cluster autoscaler scales no MachineSet at all"


def check_machine_autoscaler(autoscaler: MachineAutoscaler) -> Iterator[Finding]:
    spec, target = autoscaler.spec, autoscaler.spec.scale_target_ref
    if spec.min_replicas < 0:
        yield error(("spec", "minReplicas"), "must not be negative")
    elif excess := excess_of(spec.min_replicas):
        yield error(("spec", "minReplicas"), excess, "lower it")
    if spec.max_replicas < 1:
        yield error(("spec", "maxReplicas"), "must be at least 1")
    elif spec.max_replicas < spec.min_replicas:
        yield error(("spec", "maxReplicas"), f"must be at least minReplicas, which is {spec.min_replicas}")
    elif excess := excess_of(spec.max_replicas):
        yield warning(("spec", "maxReplicas"), f"{excess}, so it counts as {MAX_REPLICAS:,}")
    if target.api_version != MACHINE_SETS.api_version:
        yield error(("spec", "scaleTargetRef", "apiVersion"), f"must be {MACHINE_SETS.api_version}")
    if target.kind != MACHINE_SETS.kind:
        yield error(("spec", "scaleTargetRef", "kind"), f"must be {MACHINE_SETS.kind}")
    if not target.name:
        yield error(("spec", "scaleTargetRef", "name"), "is required")


def check_cluster_autoscaler(autoscaler: ClusterAutoscaler) -> Iterator[Finding]:
    if autoscaler.name != CLUSTER_AUTOSCALER_NAME:
        yield error(("metadata", "name"), f"must be {CLUSTER_AUTOSCALER_NAME}: a cluster has one autoscaler")
    yield from _check_limits(autoscaler.spec.resource_limits)
    yield from _check_durations(autoscaler.spec)
    threshold = autoscaler.spec.scale_down.utilization_threshold if autoscaler.spec.scale_down else None
    if threshold is not None and not (DECIMAL.fullmatch(threshold) and 0 < float(threshold) < 1):
        problem = f'{threshold!r} is not a number above 0 and below 1, such as "0.5"'
        yield error(("spec", "scaleDown", "utilizationThreshold"), problem)


def check_bounds(annotations: Mapping[str, str]) -> Iterator[Finding]:
    """Judge a MachineSet's own annotations. The autoscaler reads a missing bound as 0."""
    written = {key: annotations.get(key, "0") for key in (MIN_SIZE, MAX_SIZE)}
    problems = {key: f"{text!r} is not a count" for key, text in written.items() if parse_count(text) is None}
    if not problems and (least := int(written[MIN_SIZE])) > int(written[MAX_SIZE]):
        if MAX_SIZE in annotations:
            problems[MAX_SIZE] = f"must be at least the minimum, which is {least}"
        else:
            problems[MIN_SIZE] = f"needs the annotation {MAX_SIZE} beside it"
    for key, problem in problems.items():
        yield warning(("metadata", "annotations", key), f"{problem}; {STOPS_AUTOSCALING}")
    if excess := excess_of(parse_count(written[MAX_SIZE]) or 0):
        yield error(("metadata", "annotations", MAX_SIZE), excess, "lower it")


def _check_limits(limits: ResourceLimits) -> Iterator[Finding]:
    path = ("spec", "resourceLimits")
    if (limits.max_nodes_total or 0) < 0:
        yield error((*path, "maxNodesTotal"), "must not be negative")
    for name, bounds in (("cores", limits.cores), ("memory", limits.memory)):
        if bounds is not None:
            yield from _check_range((*path, name), bounds)
    for index, gpus in enumerate(limits.gpus):
        yield from _check_range((*path, "gpus", index), gpus)
        if not is_label_value(gpus.type):
            problem = f"{gpus.type!r} limits nothing: write the value of the Nodes' label cluster-api/accelerator"
            yield warning((*path, "gpus", index, "type"), problem)


def _check_range(path: tuple[str | int, ...], bounds: Range) -> Iterator[Finding]:
    if bounds.min < 0:
        yield error((*path, "min"), "must not be negative")
    elif bounds.max < bounds.min:
        yield error((*path, "max"), f"must be at least min, which is {bounds.min}")


def _check_durations(spec: ClusterAutoscalerSpec) -> Iterator[Finding]:
    durations: dict[tuple[str, ...], str | None] = {
        ("maxNodeProvisionTime",): spec.max_node_provision_time,
        ("scaleUp", "newPodScaleUpDelay"): spec.scale_up.new_pod_scale_up_delay,
    }
    if down := spec.scale_down:
        durations |= {
            ("scaleDown", "delayAfterAdd"): down.delay_after_add,
            ("scaleDown", "delayAfterDelete"): down.delay_after_delete,
            ("scaleDown", "delayAfterFailure"): down.delay_after_failure,
            ("scaleDown", "unneededTime"): down.unneeded_time,
        }
    for path, text in durations.items():
        if text is not None and ((seconds := parse_duration(text)) is None or seconds < 0):
            yield error(("spec", *path), f"{text!r} is not a duration of zero or more, such as 90s, 10m or 1h30m")
