"""The holds on Nodes, Pods and workloads among the files. Nothing else of those kinds is judged."""

from datetime import datetime

from nodesmith.admission.holds import check_bearer, check_misplaced
from nodesmith.api.core import Pod
from nodesmith.api.findings import Finding
from nodesmith.api.holds import HOLD_ANNOTATIONS
from nodesmith.api.manifests import Manifest
from nodesmith.specs.fields import Field

WORKLOADS = {
    *(("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
    ("batch/v1", "Job"),
}


def faulty_holds(manifest: Manifest, now: datetime) -> list[Finding]:
    """Return what is wrong with the holds of a Node, a Pod, or an object that makes Pods."""
    root, kind = Field(manifest.body, (), []), (manifest.api_version, manifest.kind)
    if kind == ("v1", "Node"):
        check_bearer(root["metadata"], now)
    elif kind == ("v1", "Pod"):
        check_bearer(root["metadata"], now, Pod)
    elif kind in WORKLOADS or kind == ("batch/v1", "CronJob"):
        maker = root if kind in WORKLOADS else root["spec"]["jobTemplate"]
        pod = maker["spec"]["template"]["metadata"]
        check_bearer(pod, now, Pod)
        # Some charts give a workload and its pods the same annotations.
        if not any(pod["annotations"][key] for key in HOLD_ANNOTATIONS):
            check_misplaced(root["metadata"], "move it to the pods' template")
    return root.findings
