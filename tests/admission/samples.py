"""The least that each cloud's webhook admits without a word, and objects made from it."""

from nodesmith.admission.review import Reviewer
from nodesmith.api import keys
from nodesmith.api.findings import Severity
from nodesmith.plugin import installed_plugins
from nodesmith.specs.rules import Context
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import patched

API_VERSION = "machine.openshift.io/v1beta1"
PLUGINS = installed_plugins()
SPECS = {
    "aws": {
        "ami": {"id": "ami-1"},
        "instanceType": "m6i.xlarge",
        "placement": {"region": "us-east-1"},
        "subnet": {"id": "subnet-1"},
        "securityGroups": [{"id": "sg-1"}],
        "iamInstanceProfile": {"id": "worker"},
    },
    "azure": {"vmSize": "Standard_D2s_v3", "image": {"resourceID": "/images/node"}, "osDisk": {"diskSizeGB": 128}},
    "gcp": {
        "machineType": "n2-standard-4",
        "region": "us-east1",
        "zone": "us-east1-b",
        "disks": [{"autoDelete": True, "boot": True, "sizeGb": 128, "image": "node"}],
        "serviceAccounts": [{"email": "worker@example.com", "scopes": ["all"]}],
    },
    "openstack": {
        "apiVersion": "machine.openshift.io/v1alpha1",
        "cloudName": "openstack",
        "cloudsSecret": {"name": "clouds"},
        "flavor": "m1.small",
        "image": "rhcos",
        "networks": [{"uuid": "machines"}],
    },
    "vsphere": {
        "template": "rhcos",
        "workspace": {"server": "vcenter.example.com", "datacenter": "dc"},
        "network": {"devices": [{"networkName": "VM Network"}]},
        "numCPUs": 2,
        "memoryMiB": 2048,
        "diskGiB": 120,
    },
}

ERROR, UNWORKABLE, WARNING = Severity


def spec(cloud, patch=None):
    kind = next(plugin.spec_kind for plugin in PLUGINS if plugin.name == cloud)
    return patched({"apiVersion": API_VERSION, "kind": kind, **SPECS[cloud]}, patch or {})


def machine(value, name="worker", **patch):
    metadata = {"name": name, "labels": {keys.CLUSTER_LABEL: CLUSTER_ID}}
    body = {"apiVersion": API_VERSION, "kind": "Machine", "metadata": metadata}
    return patched(body | {"spec": {"providerSpec": {} if value is None else {"value": value}}}, patch)


def machine_set(value, name="workers", **patch):
    labels = {keys.CLUSTER_LABEL: CLUSTER_ID, keys.MACHINE_SET_LABEL: name}
    template = {"metadata": {"labels": dict(labels)}, "spec": machine(value)["spec"]}
    body = {"apiVersion": API_VERSION, "kind": "MachineSet", "metadata": {"name": name}}
    return patched(body | {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}}, patch)


def machine_autoscaler(target, name="scaler", **fields):
    reference = {"apiVersion": API_VERSION, "kind": "MachineSet", "name": target}
    body = {"apiVersion": "autoscaling.openshift.io/v1beta1", "kind": "MachineAutoscaler", "metadata": {"name": name}}
    return body | {"spec": patched({"minReplicas": 0, "maxReplicas": 3, "scaleTargetRef": reference}, fields)}


def reviewer(**context):
    return Reviewer(PLUGINS, Context(**{"cluster_id": CLUSTER_ID, **context}))


def said(body, old=None, **context):
    """As the two webhooks would, one after the other."""
    judge = reviewer(**context)
    stored, findings = (body, []) if old else judge.default(body)
    if all(finding.severity is not ERROR for finding in findings):
        findings += judge.validate(stored, old)
    return [(finding.severity, finding.field.split("providerSpec.value.")[-1]) for finding in findings]
