"""The Provider protocol, on the toy cloud. `nodesmith.cloud.provider.Provider` states what each method promises."""

import base64
from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.cloud.inputs import SecretRef, read_user_data
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.location import SecretFormat, credentials_in_force
from nodesmith.cloud.plan import StoredPlan
from nodesmith.cloud.provider import TERMINATING, Access, Capacity, Environment, Instance, Stage, Waiting, launch_token
from nodesmith.specs.catalogue import resolve_type, wanted_type
from nodesmith.specs.model import invalid, parse_spec, text_at
from nodesmith.specs.rules import USER_DATA_SECRET
from toy_cloud.client import Client, Server
from toy_cloud.rules import USUAL_SECRET, ToySpec

READ_LAG = 30.0


class LaunchPlan(StoredPlan, frozen=True):
    """All that a launch takes from the spec, which may be edited while the launch is repeated."""

    size: str
    image: str
    zone: str
    user_data_secret: str


class Scope:
    """One Secret's client and servers, which all its Machines share. It is the `Source` of its own inventory."""

    page_size = read_size = 1000

    def __init__(self, env: Environment, secret: SecretRef) -> None:
        self._env = env
        self.client = Client(env, secret)
        self.servers = Inventory[str, Server](env, self)  # by name

    async def list_all(self) -> dict[str, Server]:
        return await self.client.call("ListServers", dict[str, Server], cluster=self._env.cluster_id)

    async def read(self, keys: Sequence[str]) -> dict[str, Server]:
        return await self.client.call("GetServers", dict[str, Server], names=keys)

    def in_flight(self, item: Server) -> bool:
        return False


class ToyProvider:
    read_lag = READ_LAG

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._scopes: dict[SecretRef, Scope] = {}

    async def locate(self, machine: Machine) -> dict[str, str]:
        return SecretFormat.NAME.write(await self._secret(machine))

    async def access(self, machine: Machine) -> Access:
        secret, scope = await self._secret(machine), await self._scope(machine)
        return Access(await scope.client.account(), f"toy:{secret.name}")

    async def find(self, machine: Machine) -> Instance | None:
        server = await (await self._scope(machine)).servers.get(machine.name, machine.name)
        if server is None:
            return None
        marked = server.cluster == self._env.cluster_id
        if not marked and server.provider_id != machine.spec.provider_id:
            return None  # it only shares the Machine's name
        return Instance(
            provider_id=server.provider_id,
            stage=Stage.STARTED,
            state="running",
            addresses=server.addresses,
            marked=marked,
            other_cluster="" if marked else server.cluster,
            account=server.account,
        )

    async def reread(self, machine: Machine) -> None:
        await (await self._scope(machine)).servers.get(machine.name, machine.name, fresh=True)

    async def plan(self, machine: Machine) -> Json:
        spec = parse_spec(ToySpec, machine.provider_spec())
        catalogue = await (await self._scope(machine)).client.catalogue()
        if spec.image not in catalogue.images:
            raise invalid("image", f"{spec.image!r} does not exist")
        size = resolve_type(spec.size, catalogue.sizes, "size")
        return LaunchPlan(size, spec.image, spec.zone, spec.user_data_secret.name or USER_DATA_SECRET).stored()

    async def launch(self, machine: Machine) -> Waiting:
        if (plan := LaunchPlan.of(machine)) is None:
            raise InvalidConfiguration("the stored plan cannot be read")
        scope, user_data = await self._scope(machine), await read_user_data(self._env, machine, plan.user_data_secret)
        await scope.client.call(
            "CreateServer",
            Server,
            token=launch_token(machine),  # which makes it safe to repeat the call
            name=machine.name,
            cluster=self._env.cluster_id,
            size=plan.size,
            image=plan.image,
            zone=plan.zone,
            user_data=base64.b64encode(user_data).decode(),
        )
        scope.servers.expect(machine.name, machine.name, lambda server: server is not None)
        return Waiting(WaitReason.LAUNCHING, "waiting for the cloud's reads to show the server")

    async def maintain(self, machine: Machine) -> Waiting | None:
        return None

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        if instance is None:
            return None
        scope = await self._scope(machine)
        # By its id, since another server may have taken the name.
        await scope.client.call("DeleteServer", bool, id=instance.provider_id.rpartition("/")[2])
        scope.servers.expect(machine.name, machine.name, lambda server: server is None)
        return TERMINATING

    async def capacity(self, machine: Machine) -> Capacity:
        sizes = (await (await self._scope(machine)).client.catalogue()).sizes
        name = resolve_type(wanted_type(machine, "size"), sizes, "size")
        return Capacity(type=name, cpus=sizes[name].cpus, memory_mib=sizes[name].memory_mib)

    async def close(self) -> None:
        for scope in list(self._scopes.values()):
            await scope.client.close()

    async def _secret(self, machine: Machine) -> SecretRef:
        name = text_at(machine.provider_spec(), "credentialsSecret", "name") or USUAL_SECRET
        return await credentials_in_force(
            self._env, SecretFormat.NAME.read(machine), SecretRef(machine.namespace, name)
        )

    async def _scope(self, machine: Machine) -> Scope:
        secret = await self._secret(machine)
        if secret not in self._scopes:
            self._scopes[secret] = Scope(self._env, secret)
        return self._scopes[secret]
