"""What a flavor's extra specs say of its devices."""

import pytest

from nodesmith.providers.openstack.capacity import devices_in


@pytest.mark.parametrize(
    ("extra_specs", "devices"),
    [
        ({}, (None, 0)),
        ({"resources:VGPU": "1"}, (1, 0)),
        ({"pci_passthrough:alias": "a100:2, nic:1"}, (None, 3)),
        ({"pci_passthrough:alias": "a100:many,"}, (None, 0)),
    ],
)
def test_virtual_gpus_and_passed_through_devices_are_counted_apart(extra_specs, devices):
    assert devices_in(extra_specs) == devices
