"""The ValidatingAdmissionPolicies that refuse to delete the namespace or a CRD. The API server enforces them alone."""

import json
from typing import Any

from nodesmith.admission.webhook.hooks import API_VERSION
from nodesmith.api import controlplane
from nodesmith.api.autoscaling import CLUSTER_AUTOSCALERS, MACHINE_AUTOSCALERS, TARGET_FINALIZER
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.kube.meta import Json, Object, Resource


class Specified(Object, frozen=True):
    spec: Json = {}


ADMISSION_POLICIES = Resource(API_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", Specified)
BINDINGS = Resource(API_VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", Specified)

SHIPPED_NAME = "nodesmith-removal-guard"
KINDS: tuple[Resource[Any], ...] = (
    MACHINES,
    MACHINE_SETS,
    CONTROL_PLANE_SETS,
    POLICIES,
    HEALTH_CHECKS,
    MACHINE_AUTOSCALERS,
    CLUSTER_AUTOSCALERS,
)


def standing_name(namespace: str) -> str:
    """Return the name of the guard that the controllers keep, which is in no manifest."""
    return f"nodesmith-machines-in-{namespace}"


def machine_guard(name: str, namespace: str) -> list[Json]:
    """Return a policy and its binding, which refuse while the namespace has a Machine."""
    message = (
        f"Machines exist in {namespace}, and this would delete them or what governs them. To remove nodesmith and keep "
        "them, leave the Namespace and the CRDs. To terminate their instances too, which includes any of the control "
        "plane and cannot be undone, have nodesmith running (apply it again if it is gone), "
        f"run `kubectl delete -n {namespace} "
        f"{CONTROL_PLANE_SETS.plural},{MACHINE_AUTOSCALERS.plural},{MACHINE_SETS.qualified_name},"
        f"{MACHINES.qualified_name} --all`, and try again"
    )
    return _refusal(name, namespace, MACHINES, KINDS, {"expression": "false", "message": message})


def finalizer_guards(namespace: str) -> list[Json]:
    """Return policies and bindings that refuse while an object has a finalizer that only nodesmith would remove."""
    held: dict[Resource[Any], str] = {MACHINE_AUTOSCALERS: TARGET_FINALIZER, CONTROL_PLANE_SETS: controlplane.FINALIZER}
    objects = []
    for kind, finalizer in held.items():
        message = (
            f"a {kind.kind} in {namespace} has a finalizer, on which this would hang once nodesmith is gone. Have "
            f"nodesmith running (apply it again if it is gone), run `kubectl delete -n {namespace} {kind.plural} --all`"
            ", and try again"
        )
        is_free = f"!has(params.metadata.finalizers) || !('{finalizer}' in params.metadata.finalizers)"
        validation = {"expression": is_free, "message": message}
        objects += _refusal(f"{SHIPPED_NAME}-{kind.plural}", namespace, kind, (kind,), validation)
    return objects


def _refusal(
    name: str, namespace: str, param: Resource[Any], kinds: tuple[Resource[Any], ...], validation: Json
) -> list[Json]:
    """Return a policy and its binding, which guard the namespace and the CRDs of `kinds`.

    The validation runs once for each object of the kind `param` in the namespace, and so not at all for none.
    """
    rules = [
        {"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural]}
        for group, plural in (("", "namespaces"), ("apiextensions.k8s.io", "customresourcedefinitions"))
    ]
    guarded = json.dumps([namespace, *(kind.qualified_name for kind in kinds)])
    policy = {
        "paramKind": {"apiVersion": param.api_version, "kind": param.kind},
        # With Fail, no namespace at all could be deleted once the CRD of `param` is gone.
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": rules},
        # Not `resourceNames`: the deletion of a whole collection names nothing.
        "matchConditions": [{"name": "guarded", "expression": f"oldObject.metadata.name in {guarded}"}],
        "validations": [validation | {"reason": "Forbidden"}],
    }
    binding = {
        "policyName": name,
        "paramRef": {"namespace": namespace, "selector": {}, "parameterNotFoundAction": "Allow"},
        "validationActions": ["Deny"],
    }
    metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "nodesmith"}}
    return [
        {"apiVersion": API_VERSION, "kind": kind.kind, "metadata": metadata, "spec": spec}
        for kind, spec in ((ADMISSION_POLICIES, policy), (BINDINGS, binding))
    ]
