"""Leaves remediation to another controller, by handing it a request made from the check's template."""

import contextlib
from collections.abc import Callable, Sequence
from urllib.parse import quote

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.healthcheck import (
    CLONED_FROM_KIND,
    CLONED_FROM_NAME,
    REQUEST_AVAILABLE,
    TEMPLATE_AVAILABLE,
    TemplateRef,
)
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.reasons import HealthEvent, HealthReason
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.discovery import plural_of
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.meta import Json, Object, OwnerReference, Resource
from nodesmith.specs.model import lookup


class Remedy(Object, frozen=True):
    """A remediation template, or a request that was made from one."""

    spec: Json = {}


async def converge_requests(
    cluster: ClusterState, ref: TemplateRef, sick: Sequence[Machine], is_healthy: Callable[[str], bool]
) -> list[Condition]:
    """Make a request for each sick Machine, and withdraw those of the recovered. Returns the check's conditions."""
    try:
        templates = await _resource(cluster, ref.api_version, ref.kind)
        template = await cluster.client.get(templates, cluster.namespace, quote(ref.name or "-", safe=""))
        body = lookup(template.spec, "template")
        if not isinstance(body, dict):
            raise NotFound(404, f"{ref.kind} {ref.name} has no spec.template")
    except ApiError as error:
        message = f"spec.remediationTemplate: {error}"
        return [conditions.unmet(TEMPLATE_AVAILABLE, HealthReason.TEMPLATE_NOT_FOUND, message)]
    available = conditions.met(TEMPLATE_AVAILABLE)
    try:
        requests = await _resource(cluster, ref.api_version, ref.kind.removesuffix("Template"))
        existing = {request.name: request for request in await cluster.client.list(requests, cluster.namespace)}
        for request in existing.values():
            ours = request.metadata.annotations.get(CLONED_FROM_NAME) == ref.name
            if ours and is_healthy(request.name) and not request.deleting:
                with contextlib.suppress(NotFound, Conflict):
                    await cluster.client.delete(requests, request)
        for machine in sick:
            if machine.name not in existing:
                await cluster.client.create(requests, cluster.namespace, _request(body, templates, ref, machine))
                message = f"asked for remediation with a {requests.kind} of the Machine's name"
                cluster.events.normal(MACHINES, machine, HealthEvent.EXTERNAL_REMEDIATION_REQUESTED, message)
    except ApiError as error:
        return [available, conditions.unmet(REQUEST_AVAILABLE, HealthReason.REQUEST_CREATION_FAILED, str(error))]
    return [available, conditions.met(REQUEST_AVAILABLE)]


async def _resource(cluster: ClusterState, api_version: str, kind: str) -> Resource[Remedy]:
    if (plural := await plural_of(cluster.client, api_version, kind)) is None:
        raise NotFound(404, f"the cluster does not serve the kind {kind!r} in {api_version!r}: install its CRD")
    return Resource(api_version, kind, plural, Remedy)


def _request(body: Json, templates: Resource[Remedy], ref: TemplateRef, machine: Machine) -> Json:
    annotations = lookup(body, "metadata", "annotations")
    origin = {CLONED_FROM_NAME: ref.name, CLONED_FROM_KIND: f"{templates.kind}.{templates.group}"}
    metadata = {
        "name": machine.name,
        "labels": lookup(body, "metadata", "labels"),
        "annotations": (annotations if isinstance(annotations, dict) else {}) | origin,
        "ownerReferences": [OwnerReference(MACHINES.api_version, MACHINES.kind, machine.name, machine.uid)],
    }
    return {key: value for key, value in body.items() if key not in ("apiVersion", "kind")} | {"metadata": metadata}
