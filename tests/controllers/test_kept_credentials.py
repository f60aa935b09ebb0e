"""Which Secrets are copied for a Machine, so that it can be deleted after its namespace."""

import pytest

from nodesmith.api.record import RECORD_KEY, Existence, Record
from nodesmith.controllers.uninstall.decisions import credentials_of
from tests.support.environment import machine_object


@pytest.mark.parametrize(
    "evidence",
    [
        {"providerID": "openstack:///4f1c"},
        {"status": {"providerStatus": {RECORD_KEY: Record(Existence.SEEN, provider="openstack")}}},
    ],
    ids=["providerID", "record"],
)
def test_the_instances_own_cloud_keeps_its_secret_when_the_spec_names_another(evidence):
    spec = {"kind": "AWSMachineProviderConfig", "cloudsSecret": {"name": "clouds"}}
    assert credentials_of(machine_object("m1", "cluster", spec, **evidence)) == {"clouds"}


def test_a_spec_that_names_no_cloud_keeps_the_secret_of_each():
    spec = {"credentialsSecret": {"name": "keys"}, "cloudsSecret": {"name": "clouds"}}
    assert credentials_of(machine_object("m1", "cluster", spec)) == {"keys", "clouds"}
