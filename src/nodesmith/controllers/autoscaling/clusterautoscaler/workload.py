"""The autoscaler's Deployment, and what surrounds it."""

from nodesmith.api import keys
from nodesmith.api.autoscaling import CLUSTER_AUTOSCALER_NAME, ClusterAutoscalerSpec
from nodesmith.api.core import Json
from nodesmith.controllers.autoscaling.clusterautoscaler.decisions import Host, arguments, variables

PROGRAM = "cluster-autoscaler"
NAME = f"{PROGRAM}-{CLUSTER_AUTOSCALER_NAME}"  # of everything that is made for it
APP_LABEL = {"k8s-app": PROGRAM}
POD_LABELS = {PROGRAM: CLUSTER_AUTOSCALER_NAME, **APP_LABEL}
METRICS_PORT = 8085
VERSION_ANNOTATION = "release.openshift.io/version"  # the release that the image is from, as the operator notes it
MASTER = "node-role.kubernetes.io/master"
LINUX = {"kubernetes.io/os": "linux"}
UNPRIVILEGED = {
    "runAsNonRoot": True,
    "runAsUser": 65532,  # the image's own, which it gives by name
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def deployment(spec: ClusterAutoscalerSpec, host: Host) -> Json:
    container = {
        "name": PROGRAM,
        "image": host.image,
        "args": arguments(spec, host),
        "env": [{"name": name, "value": value} for name, value in variables(host).items()],
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}],
        "resources": {"requests": {"cpu": "10m", "memory": "20Mi"}},
    }
    pod = _openshift_pod(container) if host.openshift else _kubernetes_pod(container)
    template = {"metadata": {"labels": POD_LABELS}, "spec": {"priorityClassName": "system-cluster-critical", **pod}}
    metadata = {"annotations": {VERSION_ANNOTATION: host.openshift.version}} if host.openshift else {}
    return {
        "metadata": metadata,
        "spec": {"replicas": 1, "selector": {"matchLabels": POD_LABELS}, "template": template},
    }


def _openshift_pod(container: Json) -> Json:
    """Return the pod's spec on OpenShift, which ships the account and chooses the user."""
    return {
        "containers": [container | {"command": [PROGRAM]}],
        "serviceAccountName": PROGRAM,
        "nodeSelector": {MASTER: "", **LINUX},
        "tolerations": _tolerations(MASTER),
    }


def _kubernetes_pod(container: Json) -> Json:
    """Return the pod's spec elsewhere. A hosted control plane has no Nodes, so one is only preferred."""
    on_control_plane = {"matchExpressions": [{"key": keys.CONTROL_PLANE_LABELS[0], "operator": "Exists"}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_control_plane}]}
    return {
        "containers": [container | {"command": [f"/{PROGRAM}"], "securityContext": UNPRIVILEGED}],
        "serviceAccountName": NAME,
        "nodeSelector": LINUX,
        "affinity": {"nodeAffinity": preferred},
        "tolerations": _tolerations(*keys.CONTROL_PLANE_LABELS),
    }


def _tolerations(*roles: str) -> list[Json]:
    of_roles = [{"key": role, "operator": "Exists", "effect": "NoSchedule"} for role in roles]
    return [{"key": "CriticalAddonsOnly", "operator": "Exists"}, *of_roles]


def service() -> Json:
    port = {"name": "metrics", "port": METRICS_PORT, "targetPort": "metrics"}
    return {"metadata": {"labels": APP_LABEL}, "spec": {"selector": APP_LABEL, "ports": [port]}}


def openshift_network_policy() -> Json:
    """Let metrics in, and DNS and the API server out. Only on OpenShift do we know where those two are."""
    dns = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "openshift-dns"}},
        "podSelector": {"matchLabels": {"dns.operator.openshift.io/daemonset-dns": "default"}},
    }
    spec = {
        "podSelector": {"matchLabels": POD_LABELS},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"ports": [{"protocol": "TCP", "port": METRICS_PORT}]}],
        "egress": [
            {"to": [dns], "ports": [{"protocol": protocol, "port": 5353} for protocol in ("TCP", "UDP")]},
            {"ports": [{"protocol": "TCP", "port": 6443}]},
        ],
    }
    return {"spec": spec}


def service_monitor(namespace: str) -> Json:
    spec = {
        "endpoints": [{"port": "metrics", "scheme": "http", "interval": "30s"}],
        "namespaceSelector": {"matchNames": [namespace]},
        "selector": {"matchLabels": APP_LABEL},
    }
    return {"metadata": {"labels": APP_LABEL}, "spec": spec}


def prometheus_rule() -> Json:
    def alert(name: str, expression: str, lasting: str, severity: str, summary: str) -> Json:
        details = {"labels": {"severity": severity}, "annotations": {"summary": summary}}
        return {"alert": f"ClusterAutoscaler{name}", "expr": expression, "for": lasting, **details}

    def limit_reached(name: str, reason: str, field: str) -> Json:
        skipped = f'cluster_autoscaler_skipped_scale_events_count{{direction="up",reason="{reason}"}}'
        summary = f"The autoscaler cannot add Nodes: raise the ClusterAutoscaler's spec.resourceLimits.{field}.max"
        return alert(f"UnableToScale{name}LimitReached", f"increase({skipped}[15m]) > 0", "15m", "info", summary)

    waiting = f'cluster_autoscaler_unschedulable_pods_count{{service="{NAME}"}} > 0'
    unsafe = f'cluster_autoscaler_cluster_safe_to_autoscale{{service="{NAME}"}} != 1'
    rules = [
        alert("UnschedulablePods", waiting, "20m", "info", "{{ $value }} pods fit no Node, and none is coming"),
        alert("NotSafeToScale", unsafe, "15m", "warning", "So many Nodes are unready that the autoscaler has stopped"),
        limit_reached("CPU", "CpuResourceLimit", "cores"),
        limit_reached("Memory", "MemoryResourceLimit", "memory"),
    ]
    labels = {"prometheus": "k8s", "role": "alert-rules"}
    return {"metadata": {"labels": labels}, "spec": {"groups": [{"name": "general.rules", "rules": rules}]}}
