"""What a guest is told: its user data and its addresses."""

import base64
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api.ipam import Assignment
from nodesmith.cloud.errors import MissingInput
from nodesmith.providers.vsphere.guest import addressing, guest_for, kernel_arguments
from nodesmith.providers.vsphere.spec import NetworkDevice

IGNITION, CLOUD_INIT = "guestinfo.ignition.config.data", "guestinfo.userdata"
CONFIG = b'{"ignition":{"version":"3.2.0"}}'
POOL = {"resource": "IPPool", "name": "nodes"}


def cards(*devices, **bound):
    parsed = [NetworkDevice.model_validate({"networkName": "lan", **device}) for device in devices]
    return addressing("m1", parsed, {f"m1-claim-{name[1]}-{name[2]}": each for name, each in bound.items()})


def decoded(settings, key):
    assert settings[f"{key}.encoding"] == "base64"
    return base64.b64decode(settings[key])


USER_DATA = {
    "Ignition": (CONFIG, IGNITION),
    "Ignition after blank lines": (b"\r\n " + CONFIG, IGNITION),
    "cloud-config": (b"#cloud-config\r\nruncmd: []\r\n", CLOUD_INIT),
    "a script": (b"#!/bin/sh\n", CLOUD_INIT),
    "MIME": (b'Content-Type: multipart/mixed; boundary="b"\n', CLOUD_INIT),
    "gzip": (gzip.compress(b"#cloud-config\n"), CLOUD_INIT),
}


@pytest.mark.parametrize(("data", "key"), USER_DATA.values(), ids=list(USER_DATA))
@given(layers=st.integers(0, 3), mark=st.sampled_from([b"", b"\xef\xbb\xbf"]))
def test_user_data_goes_to_whoever_reads_it_encoded_exactly_once(data, key, layers, mark):
    wrapped = mark + data
    for _ in range(layers):
        wrapped = base64.encodebytes(wrapped)

    settings = guest_for("m1", "uid", wrapped, []).settings
    assert settings.keys() & {IGNITION, CLOUD_INIT} == {key}
    assert (decoded(settings, key), settings["guestinfo.hostname"]) == (data, "m1")


@pytest.mark.parametrize("data", [b"", b" \n"])
def test_empty_user_data_is_left_out(data):
    assert guest_for("m1", "uid", data, cards({})) == ({"guestinfo.hostname": "m1", "stealclock.enable": "TRUE"}, [])


ARGUMENTS = {
    "DHCP": (cards({}), ""),
    "IPv4": (
        cards({"ipAddrs": ["192.0.2.9/25"], "gateway": "192.0.2.1", "nameservers": ["192.0.2.53"]}),
        "ip=192.0.2.9::192.0.2.1:255.255.255.128:::none nameserver=192.0.2.53 ",
    ),
    "a gateway serves its own IP version": (
        cards({"ipAddrs": ["192.0.2.9/24", "2001:DB8::9/64"], "gateway": "2001:db8::1", "nameservers": ["::1"]}),
        "ip=192.0.2.9:::255.255.255.0:::none ip=[2001:db8::9]::[2001:db8::1]:64:::none nameserver=[::1] ",
    ),
    "a pool's gateway wins": (
        cards(
            {},
            {"ipAddrs": ["192.0.2.9/24"], "gateway": "192.0.2.1", "addressesFromPools": [POOL]},
            c10=Assignment("192.0.2.10", 24, "192.0.2.254"),
        ),
        "ip=192.0.2.9::192.0.2.254:255.255.255.0:::none ip=192.0.2.10::192.0.2.254:255.255.255.0:::none ",
    ),
    "two pools keep a gateway each": (
        cards(
            {"addressesFromPools": [POOL, POOL]},
            c00=Assignment("192.0.2.10", 24, "192.0.2.1"),
            c01=Assignment("2001:db8::a", 64, "2001:db8::1"),
        ),
        "ip=192.0.2.10::192.0.2.1:255.255.255.0:::none ip=[2001:db8::a]::[2001:db8::1]:64:::none ",
    ),
}


@pytest.mark.parametrize(("given_cards", "expected"), ARGUMENTS.values(), ids=list(ARGUMENTS))
def test_kernel_arguments(given_cards, expected):
    assert kernel_arguments(given_cards) == expected


def test_a_faulty_address_from_a_pool_names_its_claim():
    with pytest.raises(MissingInput, match="m1-claim-0-0"):
        cards({"addressesFromPools": [POOL]}, c00=Assignment("192.0.2.10 rd.break", 24))


def test_cloud_init_gets_its_addresses_by_mac_addresses_of_the_machines_own():
    static = {"ipAddrs": ["192.0.2.9/24"], "gateway": "192.0.2.1", "nameservers": ["192.0.2.53"]}
    settings, macs = guest_for("m1", "uid-1", b"#cloud-config\n", cards(static, {}))

    assert json.loads(decoded(settings, "guestinfo.metadata")) == {
        "instance-id": "uid-1",
        "local-hostname": "m1",
        "network": {
            "version": 2,
            "ethernets": {
                "nic0": {
                    "match": {"macaddress": macs[0]},
                    "dhcp4": False,
                    "addresses": ["192.0.2.9/24"],
                    "routes": [{"to": "0.0.0.0/0", "via": "192.0.2.1"}],
                    "nameservers": {"addresses": ["192.0.2.53"]},
                },
                "nic1": {"match": {"macaddress": macs[1]}, "dhcp4": True},
            },
        },
    }
    assert len({*macs, *guest_for("m1", "uid-2", b"#cloud-config\n", cards(static, {})).macs}) == 4
    assert guest_for("m1", "uid-1", b"#cloud-config\n", cards({})).macs == []
