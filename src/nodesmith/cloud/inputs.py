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


async def read_credentials(env: Environment, namespace: str, name: str) -> Mapping[str, bytes]:
    if (data := await env.secret(namespace, name)) is None:
        problem = f"the credentials Secret {namespace}/{name} does not exist: create it"
        raise Unauthorized(problem, secret=(namespace, name))
    return data


async def read_user_data(env: Environment, machine: Machine, name: str, namespace: str = "") -> bytes:
    """Return the user data with its placeholders filled in. By default the Secret is in the Machine's namespace."""
    namespace = namespace or machine.namespace
    if (data := await env.secret(namespace, name)) is None:
        problem = f"the user-data Secret {namespace}/{name} does not exist: create it"
        raise MissingInput(problem, secret=(namespace, name))
    if USER_DATA_KEY not in data:
        raise MissingInput(f"the Secret {namespace}/{name} has no key {USER_DATA_KEY}: add it")
    try:
        return await env.render_user_data(machine, data[USER_DATA_KEY])
    except MissingInput as error:
        raise MissingInput(f"the user data in the Secret {namespace}/{name}: {error}") from error
