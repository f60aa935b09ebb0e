"""A fixture that makes the test cluster look like OpenShift."""

import contextlib

import pytest

from nodesmith.api.core import INFRASTRUCTURES
from nodesmith.api.openshift import CLUSTER_VERSIONS, PROXIES
from nodesmith.controllers.autoscaling.clusterautoscaler import objects
from nodesmith.kube.errors import NotFound
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import CRDS, Admin, free_form_definition

OPENSHIFT_KINDS = (
    INFRASTRUCTURES,
    CLUSTER_VERSIONS,
    PROXIES,
    objects.FEATURE_GATES,
    objects.SERVICE_MONITORS,
    objects.PROMETHEUS_RULES,
)


@pytest.fixture
async def openshift(world):
    """The kinds that mark OpenShift, and then controllers that have seen them."""
    everywhere = Admin(world.admin.client, "")
    await world.kill()
    for resource in OPENSHIFT_KINDS:
        scope = "Cluster" if resource.group == INFRASTRUCTURES.group else "Namespaced"
        await everywhere.create(CRDS, free_form_definition(resource, scope))
    gates = [{"version": "4.22", "enabled": [{"name": "ProvisioningRequestAvailable"}]}]
    statuses = {
        INFRASTRUCTURES: {"infrastructureName": CLUSTER_ID, "platformStatus": {"type": "AWS"}},
        objects.FEATURE_GATES: {"featureGates": gates},
    }

    async def served():
        with contextlib.suppress(NotFound):
            return [await everywhere.list(resource) for resource in OPENSHIFT_KINDS]

    await world.until(served)
    for resource, status in statuses.items():
        await everywhere.create(resource, {"metadata": {"name": "cluster"}, "status": status})
    world.start()
    yield
    await world.kill()
    for resource in OPENSHIFT_KINDS:
        await everywhere.delete(CRDS, resource.qualified_name)

    async def gone():
        return not any([await everywhere.get(CRDS, resource.qualified_name) for resource in OPENSHIFT_KINDS])

    await world.until(gone)
