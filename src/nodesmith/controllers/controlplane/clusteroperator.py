"""Keeps OpenShift's ClusterOperator for the control plane, which its upgrades consult."""

from nodesmith.api.controlplane import CLUSTER_OPERATORS, OPERATOR_NAME
from nodesmith.api.core import Json
from nodesmith.controllers.controlplane.status import operator_conditions, stamped
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.errors import Forbidden, NotFound


async def mirror(cluster: ClusterState, status: Json | None) -> None:
    """Copy the conditions of the Active set's status, if there is one, to the ClusterOperator."""
    try:
        operator = await cluster.client.get(CLUSTER_OPERATORS, "", OPERATOR_NAME)
    except (NotFound, Forbidden):  # where the kind is not served, we need no permission on it
        return
    stored = [{"message": ""} | entry for entry in operator.status.get("conditions") or ()]
    wanted = stamped(stored, operator_conditions(status), cluster.clock.now())
    if wanted != stored:
        patch = {"metadata": {"resourceVersion": operator.metadata.resource_version}, "status": {"conditions": wanted}}
        await cluster.client.patch(CLUSTER_OPERATORS, "", OPERATOR_NAME, patch, "status")
