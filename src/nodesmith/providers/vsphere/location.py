"""Which vCenter holds a Machine's VM, and which Secret opens it. Nothing here needs a valid spec."""

from dataclasses import dataclass
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import Unauthorized
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.location import SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.vsphere.cloudconf import read_cloud_conf
from nodesmith.providers.vsphere.spec import HOST, NO_HOST, USUAL_SECRET
from nodesmith.providers.vsphere.transport import Endpoint
from nodesmith.specs.model import invalid, text_at

SECRET_FORMAT = SecretFormat.NAME


@dataclass(frozen=True)
class Location:
    """The vCenter that holds a Machine's VM, and the Secret that opens it."""

    server: str
    secret: SecretRef

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        name = text_at(machine.provider_spec(), "credentialsSecret", "name") or USUAL_SECRET
        secret = await credentials_in_force(env, SECRET_FORMAT.read(machine), SecretRef(machine.namespace, name))
        return cls(stored_entries(machine).get("server") or await _server(machine, env), secret)

    def stored(self) -> dict[str, str]:
        return {"server": self.server, **SECRET_FORMAT.write(self.secret)}

    async def endpoint(self, env: Environment) -> Endpoint:
        """Return the address and login of the vCenter, by the Secret and the cloud.conf of this moment."""
        secret = {key.lower(): value for key, value in (await read_credentials(env, *self.secret)).items()}

        def entry(suffix: str) -> str:
            key = f"{self.server}.{suffix}"
            if not (value := secret.get(key, b"").decode("utf-8-sig", "replace").strip("\r\n")):
                raise Unauthorized(f"the Secret {self.secret.namespace}/{self.secret.name} has no key {key}: add it")
            return value

        access = (await read_cloud_conf(env)).access(self.server)
        return Endpoint(self.server, access.port, access.insecure, entry("username"), entry("password"))


async def _server(machine: Machine, env: Environment) -> str:
    if server := text_at(machine.provider_spec(), "workspace", "server"):
        if not HOST.fullmatch(server):
            raise invalid("workspace.server", NO_HOST)
        return server.lower()
    if machine.provisioned and len(vcenters := (await read_cloud_conf(env)).vcenters) == 1:
        return next(iter(vcenters))
    raise invalid("workspace.server", "is required")
