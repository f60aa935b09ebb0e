"""How GitOps tools mark the objects that they manage, and how each is told never to prune one."""

from collections.abc import Mapping

from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.kube.meta import Json

# Lists the annotations that nodesmith added, so that it never removes one that came from git.
PRUNE_GUARD_ANNOTATION = "nodesmith.dev/prune-guard"

ARGO_CD_OPTIONS = "argocd.argoproj.io/sync-options"
ARGO_CD_KEEP = (ARGO_CD_OPTIONS, "Prune=false,Delete=false")
FLUX_KEEP = ("kustomize.toolkit.fluxcd.io/prune", "disabled")
HELM_KEEP = ("helm.sh/resource-policy", "keep")

# For each label or annotation by which a tool tracks an object: the annotation that keeps it from pruning.
KEEP_BY_MARK = {
    "argocd.argoproj.io/tracking-id": ARGO_CD_KEEP,
    "argocd.argoproj.io/instance": ARGO_CD_KEEP,
    "app.kubernetes.io/instance": ARGO_CD_KEEP,  # Argo CD's default before 3.0
    "kustomize.toolkit.fluxcd.io/name": FLUX_KEEP,
    "helm.toolkit.fluxcd.io/name": HELM_KEEP,
}

# The entry of `managedFields` that gives a set's `replicas` a manager. The API server records who scaled a set only if
# the field already has one. Without that record, a scale to one looks just like an apply that left the field out.
REPLICAS_MANAGER: Json = {
    "manager": "nodesmith-replicas",
    "operation": "Update",
    "apiVersion": MACHINE_SETS.api_version,
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:spec": {"f:replicas": {}}},
}


def keep_annotations(labels: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """Return the annotations that keep an object from the tools that track it. There are none if no tool does."""
    return dict(keep for mark, keep in KEEP_BY_MARK.items() if mark in labels or mark in annotations)
