import pytest

from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import SecretFormat, StoredLocation
from tests.support import objects


def located_at(location):
    return objects.machine(status={"providerStatus": {"nodesmith": {"existence": "Seen", "location": location}}})


FORMATS = {
    SecretFormat.NAME: (SecretRef("ns", "key"), {"credentialsSecret": "key"}),
    SecretFormat.NAMESPACE_AND_NAME: (
        SecretRef("vault", "key"),
        {"credentialsNamespace": "vault", "credentialsSecret": "key"},
    ),
    SecretFormat.PATH: (SecretRef("vault", "key"), {"cloudsSecret": "vault/key"}),
}


@pytest.mark.parametrize("secret_format", SecretFormat)
def test_a_stored_secret_is_read_back_without_knowing_its_format(secret_format):
    secret, entries = FORMATS[secret_format]
    assert secret_format.write(secret) == entries
    machine = located_at(entries | {"cluster": "c"})
    assert secret_format.read(machine) == secret
    assert StoredLocation.of(machine) == StoredLocation(secret, "c")


def test_ambient_credentials_leave_no_entry():
    assert SecretFormat.NAME.write(SecretRef("ns", "")) == {}
    assert StoredLocation.of(located_at({"cluster": "c"})).secret is None


def test_a_machine_without_a_record_has_an_empty_location():
    assert StoredLocation.of(objects.machine()) == StoredLocation(None, "")


def test_a_provider_that_stores_only_a_name_stays_in_the_machines_namespace():
    machine = located_at({"credentialsNamespace": "vault", "credentialsSecret": "key"})
    assert SecretFormat.NAME.read(machine) == SecretRef("ns", "key")
