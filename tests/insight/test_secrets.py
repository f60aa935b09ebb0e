"""Which Secret `why` tells the user to edit or to create, on every cloud."""

import msgspec
import pytest

from nodesmith.api.machine import MACHINES
from nodesmith.clock import Clock
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.reader import Reader
from nodesmith.insight.remedies import for_machine
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.terminal import Target
from tests.support import objects
from tests.upgrade import stored

CLOUDS = ["aws", "azure", "gcp", "openstack", "vsphere"]


def recorded_machine(cloud):
    body = next(each for each in stored.read(cloud, "ns")[0] if each["kind"] == MACHINES.kind)
    return MACHINES.decode(msgspec.json.encode(body))


def machine_with(cloud, spec, location=None):
    record = {"existence": "Seen", "provider": cloud, "location": location or {}}
    return objects.machine("x", {"providerSpec": {"value": spec}}, {"providerStatus": {"nodesmith": record}})


def suggested(machine, message="", reason="Unauthorized"):
    snapshot = ClusterSnapshot(Reader(None, Clock(), Target("ns"), None))
    blocker = Blocker(kind="Machine", name=machine.name, reason=reason, message=message)
    [command] = for_machine(snapshot, machine, blocker).commands
    return command


def creation(namespace, name):
    return f"kubectl create secret generic {name} --from-file=FOLDER -n {namespace}"


@pytest.mark.parametrize("cloud", CLOUDS)
def test_refused_credentials_are_edited_in_their_secret(cloud):
    machine = recorded_machine(cloud)
    spec = machine.provider_spec()
    name = (spec.get("credentialsSecret") or spec["cloudsSecret"])["name"]
    assert suggested(machine) == f"kubectl edit secret/{name} -n ns"


STORED = {
    "aws": ({"credentialsSecret": "old"}, "ns"),
    "azure": ({"credentialsNamespace": "vault", "credentialsSecret": "old"}, "vault"),
    "gcp": ({"credentialsSecret": "old"}, "ns"),
    "openstack": ({"cloudsSecret": "vault/old"}, "vault"),
    "vsphere": ({"credentialsSecret": "old"}, "ns"),
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_stored_secret_outranks_the_specs(cloud):
    location, namespace = STORED[cloud]
    edited = {"name": "new", "namespace": "elsewhere"}
    machine = machine_with(cloud, {"credentialsSecret": edited, "cloudsSecret": edited}, location)
    assert suggested(machine) == f"kubectl edit secret/old -n {namespace}"
    absent = f"the credentials Secret {namespace}/old does not exist: create it"
    assert suggested(machine, absent) == creation(namespace, "old")


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_usual_secret_is_created_for_a_spec_that_names_none(cloud):
    absent = f"the credentials Secret ns/{cloud}-cloud-credentials does not exist: create it"
    assert suggested(machine_with(cloud, {}), absent) == creation("ns", f"{cloud}-cloud-credentials")


USER_DATA = {
    "beside the Machine": ("aws", {"name": "boot"}, "ns", "boot"),
    "in the spec's namespace": ("openstack", {"name": "boot", "namespace": "vault"}, "vault", "boot"),
    "where the cloud ignores that": ("azure", {"name": "boot", "namespace": "vault"}, "ns", "boot"),
    "by default": ("vsphere", {}, "ns", "worker-user-data"),
}


@pytest.mark.parametrize(("cloud", "reference", "namespace", "name"), USER_DATA.values(), ids=list(USER_DATA))
def test_missing_user_data_is_created(cloud, reference, namespace, name):
    absent = f"the user-data Secret {namespace}/{name} does not exist: create it"
    machine = machine_with(cloud, {"userDataSecret": reference})
    assert suggested(machine, absent, "MissingInput") == creation(namespace, name)


def test_a_secret_that_is_not_the_machines_is_never_suggested():
    machine = machine_with("aws", {"credentialsSecret": {"name": "key"}})
    assert suggested(machine, "Secret kube-system/other does not exist") == "kubectl edit secret/key -n ns"


def test_a_name_that_no_secret_can_have_is_corrected_in_the_machine():
    machine = machine_with("aws", {"credentialsSecret": {"name": "--all"}})
    absent = "the credentials Secret ns/--all does not exist: create it"
    assert suggested(machine, absent).startswith("kubectl edit machine")
