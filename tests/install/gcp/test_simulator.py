"""The rules on which the installer's tests rest: a simulator that allowed anything would prove no order."""

import pytest

from nodesmith.providers.gcp.simulator.networking import KINDS
from nodesmith.providers.gcp.simulator.project import ProjectSimulator
from nodesmith.providers.gcp.simulator.wire import Refusal, Request
from tests.install.gcp.backend import GLOBAL, REGIONAL
from tests.support.clock import ManualClock

NETWORK, SUBNET = f"{GLOBAL}/networks/net", f"{REGIONAL}/subnetworks/sub"


def refusal_of(act, *arguments):
    with pytest.raises(Refusal) as refusal:
        act(*arguments)
    return refusal.value.reason


def test_a_resource_needs_what_it_names_and_holds_on_to_it():
    gce = ProjectSimulator(clock := ManualClock())
    networking, (networks, subnetworks, *_) = gce.networking, KINDS
    subnet = Request(f"{REGIONAL}/subnetworks", {}, {"name": "sub", "network": NETWORK, "ipCidrRange": "10.0.0.0/24"})
    assert refusal_of(networking.insert, subnetworks, subnet) == "notFound"
    networking.insert(networks, Request(f"{GLOBAL}/networks", {}, {"name": "net"}))
    assert refusal_of(networking.insert, subnetworks, subnet) == "resourceNotReady"
    clock.offset += 1
    gce.state.catch_up()

    networking.create(subnet.path, subnet.body)
    assert refusal_of(networking.create, subnet.path, subnet.body | {"name": "overlapping"}) == "invalid"
    networking.create(f"{REGIONAL}/addresses", {"name": "ip", "addressType": "INTERNAL", "subnetwork": SUBNET})
    networking.create(f"{REGIONAL}/forwardingRules", {"name": "rule", "IPAddress": f"{REGIONAL}/addresses/ip"})
    for path in (NETWORK, SUBNET, f"{REGIONAL}/addresses/ip"):
        assert refusal_of(networking.delete, Request(path, {}, {})) == "resourceInUseByAnotherResource"


def test_what_is_not_empty_stays_and_an_account_id_has_its_limits():
    gce = ProjectSimulator(ManualClock())
    zone = gce.dns.add_zone("demo", {"name": "zone", "dnsName": "example.test.", "description": ""})
    gce.dns.add_record(zone, {"name": "api.example.test.", "type": "A", "rrdatas": ["127.0.0.2"]})
    assert refusal_of(gce.dns.delete_zone, Request(zone, {}, {})) == "containerNotEmpty"
    gce.storage.add_bucket("demo", {"name": "bucket"})
    gce.storage.add_object("bucket", "object", b"")
    assert refusal_of(gce.storage.delete_bucket, Request("/storage/v1/b/bucket", {}, {})) == "conflict"
    assert {refusal_of(gce.iam.add_account, "demo", "a" * length) for length in (5, 31)} == {"INVALID_ARGUMENT"}
