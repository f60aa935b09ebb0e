"""The Secrets that a providerSpec names."""

from collections.abc import Mapping
from typing import NamedTuple

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import MissingInput, Unauthorized
from nodesmith.cloud.provider import Environment

USER_DATA_KEY = "userData"


class SecretRef(NamedTuple):
    namespace: str
    name: str


def absence_of(secret: SecretRef) -> str:
    """Return the words by which a condition says that this Secret is missing. `why` looks for them."""
    return f"Secret {secret.namespace}/{secret.name} does not exist"


async def read_credentials(env: Environment, namespace: str, name: str) -> Mapping[str, bytes]:
    if (data := await env.secret(namespace, name)) is None:
        raise Unauthorized(f"the credentials {absence_of(SecretRef(namespace, name))}: create it")
    return data


async def read_user_data(env: Environment, machine: Machine, name: str, namespace: str = "") -> bytes:
    """Return the user data with its placeholders filled in. By default the Secret is in the Machine's namespace."""
    namespace = namespace or machine.namespace
    if (data := await env.secret(namespace, name)) is None:
        raise MissingInput(f"the user-data {absence_of(SecretRef(namespace, name))}: create it")
    if USER_DATA_KEY not in data:
        raise MissingInput(f"the Secret {namespace}/{name} has no key {USER_DATA_KEY}: add it")
    try:
        return await env.render_user_data(machine, data[USER_DATA_KEY])
    except MissingInput as error:
        raise MissingInput(f"the user data in the Secret {namespace}/{name}: {error}") from error
