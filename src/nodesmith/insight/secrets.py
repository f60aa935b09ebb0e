"""Which Secrets a Machine depends on, so that advice can name them. Nothing here does I/O."""

from nodesmith.admission.selectors import DNS_NAME
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import StoredLocation
from nodesmith.plugin import installed_plugins, plugin_for
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import CREDENTIALS_FIELD

USER_DATA_FIELD = "userDataSecret"


def credentials_secret(machine: Machine) -> SecretRef | None:
    """Return the Secret with the Machine's credentials. The one that found the instance outranks the spec's."""
    secret = StoredLocation.of(machine).secret or _specified(machine, _credentials_field(machine))
    return secret if can_exist(secret) else None


def user_data_secret(machine: Machine) -> SecretRef | None:
    """Return the Secret with the Machine's user data, if its spec names one."""
    secret = _specified(machine, USER_DATA_FIELD)
    return secret if can_exist(secret) else None


def _specified(machine: Machine, field: str) -> SecretRef:
    spec = machine.provider_spec()
    return SecretRef(text_at(spec, field, "namespace") or machine.namespace, text_at(spec, field, "name") or "")


def _credentials_field(machine: Machine) -> str:
    try:
        rules = plugin_for(machine, installed_plugins(), "").load_rules()
    except CloudError:
        return CREDENTIALS_FIELD
    return rules.credentials_field


def can_exist(secret: SecretRef) -> bool:
    """Say whether Kubernetes allows these names. One that it does not could be taken for a flag in a command."""
    return all(DNS_NAME.fullmatch(part) for part in secret)
