"""Which Secrets a Machine depends on, so that advice can name them. Nothing here does I/O."""

from collections.abc import Iterator

from nodesmith.admission.selectors import DNS_NAME
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inputs import SecretRef, absence_of
from nodesmith.cloud.location import StoredLocation
from nodesmith.plugin import installed_plugins, plugin_for
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import CREDENTIALS_FIELD, USER_DATA_SECRET

USER_DATA_FIELD = "userDataSecret"


def credentials_secret(machine: Machine) -> SecretRef | None:
    """Return the Secret with the Machine's credentials. The one that found the instance outranks the spec's."""
    field, _ = _credentials_field_and_default(machine)
    secret = StoredLocation.of(machine).secret or _specified(machine, field)
    return secret if _can_exist(secret) else None


def user_data_secret(machine: Machine) -> SecretRef | None:
    """Return the Secret with the Machine's user data, if its spec names one."""
    secret = _specified(machine, USER_DATA_FIELD)
    return secret if _can_exist(secret) else None


def absent_secret(machine: Machine, message: str) -> SecretRef | None:
    """Return the Secret of the Machine's whose absence the controller reported in this message.

    A condition has no field for it, and the user may not be allowed to read Secrets. So each Secret that a provider
    could have asked for is tried against the controller's own wording. No name is ever taken from the message.
    """
    for secret in _candidates(machine):
        if _can_exist(secret) and absence_of(secret) in message:
            return secret
    return None


def _candidates(machine: Machine) -> Iterator[SecretRef]:
    if stored := StoredLocation.of(machine).secret:
        yield stored
    for field, default in (_credentials_field_and_default(machine), (USER_DATA_FIELD, USER_DATA_SECRET)):
        specified = _specified(machine, field)
        bare_name = text_at(machine.provider_spec(), field)  # in place of a reference, which a provider may forgive
        name = specified.name or bare_name or default
        yield SecretRef(specified.namespace, name)
        yield SecretRef(machine.namespace, name)  # most providers ignore a reference's namespace


def _specified(machine: Machine, field: str) -> SecretRef:
    spec = machine.provider_spec()
    return SecretRef(text_at(spec, field, "namespace") or machine.namespace, text_at(spec, field, "name") or "")


def _credentials_field_and_default(machine: Machine) -> tuple[str, str]:
    try:
        rules = plugin_for(machine, installed_plugins(), "").load_rules()
    except CloudError:
        return CREDENTIALS_FIELD, ""
    return rules.credentials_field, rules.usual_credentials


def _can_exist(secret: SecretRef) -> bool:
    """Say whether Kubernetes allows these names. One that it does not could be taken for a flag in a command."""
    return all(DNS_NAME.fullmatch(part) for part in secret)
