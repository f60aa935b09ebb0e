"""Keeps Kubernetes' garbage collector from deleting a Machine that is restored with its old owners.

A restored owner has a new UID, so the collector would delete the Machine at once, and its instance would be terminated.
No set makes a Machine that already has an instance, and each adopts its Machines again, so nothing needs those owners.
"""

import json

from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.admission.webhook.hooks import ACCOUNT
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.kube.meta import Json

# A master has its namespace as a second owner.
OUR_OWNERS = [*(f"{kind.api_version}/{kind.kind}" for kind in (MACHINE_SETS, CONTROL_PLANE_SETS)), "v1/Namespace"]
MIRROR = "ClusterAPI"  # as `authoritativeAPI`. OpenShift makes such a copy of a running Machine, with its owners


def drop_old_owners(machine: MachineTemplateView) -> None:
    """Take our kinds of owner off a new Machine that already has an instance."""
    metadata, spec = machine.root["metadata"], machine.root["spec"]
    if machine.is_set or not (metadata["name"] and spec["providerID"]) or spec["authoritativeAPI"].text == MIRROR:
        return
    owners = metadata["ownerReferences"]
    others = [owner.value for owner in owners if f"{owner['apiVersion'].text}/{owner['kind'].text}" not in OUR_OWNERS]
    if isinstance(owners.value, list) and others != owners.value:
        metadata.value["ownerReferences"] = others
        owners.warn("the webhook drops the old owner of a Machine that has an instance, and its set adopts it again")


def refusal(namespace: str) -> Json:
    """Return the spec of a ValidatingAdmissionPolicy that refuses such a Machine if no webhook has mended it."""
    group, _, version = MACHINES.api_version.partition("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE"], "resources": [MACHINES.plural]}
    controllers = f"system:serviceaccount:{namespace}:{ACCOUNT}"
    conditions = {
        "in-our-namespace": f"request.namespace == '{namespace}'",
        "not-our-own": f"request.userInfo.username != '{controllers}'",
        "has-an-instance": "object.?spec.?providerID.orValue('') != ''",
        "no-mirror": f"object.?spec.?authoritativeAPI.orValue('') != '{MIRROR}'",
    }
    is_ours = f"owner.apiVersion + '/' + owner.kind in {json.dumps(OUR_OWNERS)}"
    message = (
        "Kubernetes would delete this Machine, and so its instance, if its owner has been deleted or restored: "
        "remove metadata.ownerReferences, and the Machine's set will adopt it again"
    )
    expression = f"!object.metadata.?ownerReferences.orValue([]).exists(owner, {is_ours})"
    return {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": name, "expression": test} for name, test in conditions.items()],
        "validations": [{"expression": expression, "message": message, "reason": "Forbidden"}],
    }
