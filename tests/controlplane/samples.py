"""Control planes, and sets that describe them."""

from nodesmith.api import keys
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, ETCD_HOOK, MACHINE_TYPE, MASTER_LABELS
from tests.admission.samples import spec
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import patched

LABELS = {keys.CLUSTER_LABEL: CLUSTER_ID, **MASTER_LABELS}
HOOKS = {"preDrain": [{"name": ETCD_HOOK, "owner": "clusteroperator/etcd"}]}
VSPHERE_DOMAINS = [
    {
        "name": name,
        "region": "east",
        "zone": name,
        "server": "vcenter.example.com",
        "topology": {
            "datacenter": "dc",
            "computeCluster": f"/dc/host/{name}",
            "datastore": f"/dc/datastore/{name}",
            "networks": [f"net-{name}"],
        },
    }
    for name in "abc"
]

INFRASTRUCTURE = {
    "apiVersion": "config.openshift.io/v1",
    "kind": "Infrastructure",
    "metadata": {"name": "cluster"},
    "spec": {"platformSpec": {"vsphere": {"failureDomains": VSPHERE_DOMAINS}}},
}
AWS, BARE_VSPHERE = spec("aws"), spec("vsphere", {"workspace": None, "network": None, "template": None})


def control_plane_set(value, domains=None, name="cluster", **spec):
    machine = {"metadata": {"labels": dict(LABELS)}, "spec": {"providerSpec": {"value": value}}}
    template = {"machineType": MACHINE_TYPE, MACHINE_TYPE: machine | ({"failureDomains": domains} if domains else {})}
    return {
        "apiVersion": CONTROL_PLANE_SETS.api_version,
        "kind": CONTROL_PLANE_SETS.kind,
        "metadata": {"name": name},
        "spec": patched({"selector": {"matchLabels": dict(LABELS)}, "template": template}, spec),
    }


def template_edit(**value):
    return {"spec": {"template": {MACHINE_TYPE: {"spec": {"providerSpec": {"value": value}}}}}}


def aws_zones(*zones):
    return {"platform": "AWS", "aws": [{"placement": {"availabilityZone": zone}} for zone in zones]}


def named(*names):
    return {"platform": "VSphere", "vsphere": [{"name": name} for name in names]}
