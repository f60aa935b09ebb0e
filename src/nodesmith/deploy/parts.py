"""The objects that depend on nothing but the namespace and on whether they are wanted."""

from nodesmith.admission import owners
from nodesmith.admission.webhook import hooks
from nodesmith.api.certificates import MASTER_TOKEN_GROUP, TOKEN_GROUP
from nodesmith.api.crds import definitions
from nodesmith.api.gitops import KEEP_BY_MARK
from nodesmith.controllers.uninstall.policies import SHIPPED_NAME, finalizer_guards, machine_guard
from nodesmith.deploy.installation import Feature, Needs
from nodesmith.deploy.objects import (
    HANDLER,
    METRICS_PORT,
    NAME,
    RBAC,
    WEBHOOK_PORT,
    WEBHOOK_PORT_NAME,
    account,
    binding,
    granting,
    head,
    selector,
)
from nodesmith.kube.meta import Json
from nodesmith.kube.permission import Permission

RESTORE_GUARD = "nodesmith-restore-guard"
HOST_NETWORK_SCC = "hostnetwork-v2"
JOINERS = {"apiGroup": RBAC, "kind": "Group", "name": TOKEN_GROUP}
JOINING_MASTERS = JOINERS | {"name": MASTER_TOKEN_GROUP}


def fixed_parts(namespace: str) -> list[tuple[Needs, list[Json]]]:
    """Return the objects, in groups under the features that call for them.

    On OpenShift the CRDs of its groups, the webhooks' Service and their configurations are the cluster's own.
    """
    crds = [kept(crd) for crd in definitions()]
    openshifts = [crd for crd in crds if crd["spec"]["group"].endswith(".openshift.io")]
    webhook_service = _service(hooks.SERVICE, namespace, {"name": "https", "port": 443}, WEBHOOK_PORT_NAME)
    host_network = Permission(
        "security.openshift.io", "securitycontextconstraints", ("use",), namespace, HOST_NETWORK_SCC
    )
    return [
        ((Feature.CRDS, Feature.KUBERNETES), openshifts),
        ((Feature.CRDS,), [crd for crd in crds if crd not in openshifts]),
        (
            (),
            [
                _service(NAME, namespace, {"name": "metrics", "port": METRICS_PORT}, "metrics"),
                _budget(namespace),
            ],
        ),
        ((), machine_guard(SHIPPED_NAME, namespace)),
        ((), _enforced(RESTORE_GUARD, owners.refusal(namespace))),
        ((Feature.KUBERNETES,), finalizer_guards(namespace)),
        ((Feature.KUBERNETES, Feature.WEBHOOKS), [webhook_service, *hooks.configurations(namespace)]),
        ((Feature.OPENSHIFT,), [_network_policy(namespace)]),
        ((Feature.TERMINATION_HANDLER,), _handler_access(namespace)),
        (
            (Feature.OPENSHIFT, Feature.TERMINATION_HANDLER),
            list(granting(HANDLER, [host_network], account(HANDLER, namespace))),
        ),
        ((Feature.BOOTSTRAP_TOKENS,), _joiners_access()),
        ((Feature.CONTROL_PLANE,), _joining_masters_access()),
    ]


def kept(body: Json) -> Json:
    """Mark a CRD or the Namespace so that no tool prunes it: that would delete its objects, and so every instance."""
    annotations = body["metadata"].get("annotations", {}) | dict(KEEP_BY_MARK.values())
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def _service(name: str, namespace: str, port: Json, target: str) -> Json:
    service = head("v1", "Service", name, namespace)
    service["metadata"]["labels"] |= selector(name)
    return service | {"spec": {"selector": selector(NAME), "ports": [port | {"targetPort": target}]}}


def _budget(namespace: str) -> Json:
    spec = {
        "selector": {"matchLabels": selector(NAME)},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return head("policy/v1", "PodDisruptionBudget", NAME, namespace) | {"spec": spec}


def _network_policy(namespace: str) -> Json:
    """Open our ports, since OpenShift denies whatever no policy allows into this namespace."""
    ports = [{"protocol": "TCP", "port": port} for port in (METRICS_PORT, WEBHOOK_PORT)]
    spec = {"podSelector": {"matchLabels": selector(NAME)}, "policyTypes": ["Ingress"], "ingress": [{"ports": ports}]}
    return head("networking.k8s.io/v1", "NetworkPolicy", NAME, namespace) | {"spec": spec}


def _enforced(name: str, policy: Json) -> list[Json]:
    """Return a ValidatingAdmissionPolicy with this spec, and the binding that enforces it."""
    enforcement = {"policyName": name, "validationActions": ["Deny"]}
    return [
        head(hooks.API_VERSION, "ValidatingAdmissionPolicy", name) | {"spec": policy},
        head(hooks.API_VERSION, "ValidatingAdmissionPolicyBinding", name) | {"spec": enforcement},
    ]


def _handler_access(namespace: str) -> list[Json]:
    """Return the termination handler's account and role, and a policy that confines it to its own Node.

    No role can say "its own Node". Without the policy, a token taken from one spot Node could condemn them all.
    """
    permissions = [Permission("", "nodes", ("get",)), Permission("", "nodes/status", ("patch",))]
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes/status"]}
    is_handler = f"request.userInfo.username == 'system:serviceaccount:{namespace}:{HANDLER}'"
    on_own_node = "request.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "handler", "expression": is_handler}],
        "validations": [{"expression": on_own_node, "message": "a termination handler may mark only its own Node"}],
    }
    return [
        *_enforced(HANDLER, policy),
        head("v1", "ServiceAccount", HANDLER, namespace),
        *granting(HANDLER, permissions, account(HANDLER, namespace)),
    ]


def _joiners_access() -> list[Json]:
    """Give our tokens what kubeadm gives its own, except the automatic approval of any Node's name."""
    configuration = [
        Permission("", "configmaps", ("get",), "kube-system", name)
        for name in ("kubeadm-config", "kubelet-config", "kube-proxy")
    ]
    return [
        binding("nodesmith:kubelet-bootstrap", "", "system:node-bootstrapper", JOINERS),
        binding("nodesmith:get-nodes", "", "kubeadm:get-nodes", JOINERS),
        *granting("nodesmith:join-configuration", configuration, JOINERS),
    ]


def _joining_masters_access() -> list[Json]:
    """Let a new master's token fetch the encrypted keys that `kubeadm join --control-plane` downloads."""
    certificates = Permission("", "secrets", ("get",), "kube-system", "kubeadm-certs")
    return list(granting("nodesmith:join-control-plane", [certificates], JOINING_MASTERS))
