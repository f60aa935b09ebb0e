"""Finds out which autoscaler suits this cluster."""

import platform
import re

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.openshift import CLUSTER_VERSION_NAME, CLUSTER_VERSIONS
from nodesmith.controllers.autoscaling.clusterautoscaler.decisions import Host, OpenShift, version_to_serve
from nodesmith.controllers.autoscaling.clusterautoscaler.objects import DEPLOYMENTS, FEATURE_GATES
from nodesmith.controllers.autoscaling.clusterautoscaler.workload import NAME, VERSION_ANNOTATION
from nodesmith.controllers.state.settings import Settings
from nodesmith.kube.client import Client
from nodesmith.kube.errors import NotFound
from nodesmith.plugin import installed_plugins

KUBERNETES_IMAGE = "registry.k8s.io/autoscaling/cluster-autoscaler"
OPERATOR = "cluster-autoscaler-operator"
GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


async def read_host(client: Client, settings: Settings, openshift_platform: str | None) -> Host:
    """Describe the cluster. The image, and OpenShift's version, are empty if nothing gives them."""
    if openshift_platform is None:
        openshift, image = None, settings.autoscaler_image or await _kubernetes_image(client)
    else:
        image, version = settings.autoscaler_image, ""
        if not image:
            image, version = await _openshift_image(client, settings.namespace)
        # The image's own version comes first: an upgrade leaves an unmanaged operator, and so the image, as it was.
        version = version_to_serve([version]) or version_to_serve(await _cluster_versions(client))
        openshift = OpenShift(platform=openshift_platform, version=version, gates=await _gates(client))
    architecture = GO_ARCHITECTURES.get(platform.machine(), platform.machine())
    return Host(
        namespace=settings.namespace,
        image=image,
        architecture=architecture,
        openshift=openshift,
        plugins=installed_plugins(),
    )


async def read(client: Client, path: str) -> Json:
    """Return the object at the path, which is empty if there is none."""
    try:
        return msgspec.json.decode(await client.request("GET", path), type=Json)
    except NotFound:
        return {}


async def _kubernetes_image(client: Client) -> str:
    """Return the image of this minor release, which holds the scheduler of the same release of Kubernetes."""
    release = re.match(r"v\d+\.\d+", (await read(client, "/version")).get("gitVersion", ""))
    return f"{KUBERNETES_IMAGE}:{release[0]}.0" if release else ""


async def _openshift_image(client: Client, namespace: str) -> tuple[str, str]:
    """Return the release's own image and its version, which the operator is told even when scaled to zero.

    Failing that, return those of the autoscaler that runs now.
    """
    for container in _containers(await read(client, DEPLOYMENTS.path(namespace, OPERATOR))):
        variables = {variable["name"]: variable.get("value", "") for variable in container.get("env", ())}
        if image := variables.get("CLUSTER_AUTOSCALER_IMAGE"):
            return image, variables.get("RELEASE_VERSION", "")
    running = await read(client, DEPLOYMENTS.path(namespace, NAME))
    image = next((container["image"] for container in _containers(running)), "")
    return image, running.get("metadata", {}).get("annotations", {}).get(VERSION_ANNOTATION, "")


def _containers(deployment: Json) -> list[Json]:
    return list(deployment["spec"]["template"]["spec"]["containers"]) if deployment else []


async def _cluster_versions(client: Client) -> list[str]:
    try:
        return (await client.get(CLUSTER_VERSIONS, "", CLUSTER_VERSION_NAME)).versions
    except NotFound:
        return []


async def _gates(client: Client) -> frozenset[str]:
    """Return the feature gates that all releases enable. An upgrade lists two, and the image may be of either."""
    releases = (await read(client, FEATURE_GATES.path(name="cluster"))).get("status", {}).get("featureGates", ())
    enabled = [frozenset(gate["name"] for gate in release.get("enabled") or ()) for release in releases]
    return frozenset.intersection(*enabled) if enabled else frozenset()
