"""One cluster's instances in one project and zone."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError, WrongAccount
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment
from nodesmith.providers.gcp.account import PAGE_SIZE, Account, Call
from nodesmith.providers.gcp.credentials import Identity
from nodesmith.providers.gcp.errors import FORBIDDEN
from nodesmith.providers.gcp.instance import FIELDS, GceInstance
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.names import NAME
from nodesmith.providers.gcp.ownership import OWNED, is_owned, owner_key, owners

PARALLEL_READS = 16


class Fleet:
    """An instance has its Machine's name, which is unique in the zone but which anybody may have taken."""

    def __init__(self, env: Environment, account: Account, location: Location) -> None:
        self._env = env
        self._location = location
        self._inventory = Inventory(env, _Source(env, account, location), parallel_reads=PARALLEL_READS)

    async def named(self, name: str, *, fresh: bool = False) -> GceInstance | None:
        """Return the instance of this name, whoever owns it. None comes from a direct read."""
        # GCE would refuse any other name, or take it for a numeric id.
        return await self._inventory.get(name, name, fresh=fresh) if NAME.fullmatch(name) else None

    def last_seen(self, name: str) -> GceInstance | None:
        return self._inventory.last_seen(name)

    def is_claimed(self, instance: GceInstance, machine: Machine) -> bool:
        """Say whether the Machine points at the instance by more than its name. That is not yet evidence."""
        claimants, record = owners(instance.labels), machine.record()
        if claimants & {self._env.cluster_id, self._location.cluster}:
            return True
        # Once the instance has been seen, a label that it did not have then shows that the name was taken again.
        if claimants and record and record.location:
            return record.proof is not None and record.proof.other_cluster in claimants
        return machine.spec.provider_id == self._location.provider_id(instance.name)

    def is_marked(self, instance: GceInstance) -> bool:
        return is_owned(instance.labels, self._env.cluster_id)

    def belongs(self, instance: GceInstance, machine: Machine) -> bool:
        """Say whether the instance may be changed for this Machine."""
        vouched = self._env.vouches_for(machine, self._location.provider_id(instance.name))
        return self.is_marked(instance) or (vouched and self.is_claimed(instance, machine))

    def expect_arrival(self, name: str) -> None:
        self._inventory.expect(name, name, lambda instance: instance is not None)

    def expect_departure(self, name: str) -> None:
        self._inventory.expect(name, name, lambda instance: instance is None)

    def expect_nothing(self, name: str) -> None:
        self._inventory.expect(name, name, lambda _: True)


class _Source:
    page_size = PAGE_SIZE
    read_size = 1

    def __init__(self, env: Environment, account: Account, location: Location) -> None:
        self._env = env
        self._account = account
        self._location = location
        self._path = f"{location.zone_path}/instances"

    async def list_all(self) -> dict[str, GceInstance]:
        if (key := owner_key(self._location.cluster)) is None:
            return {}
        query = {"filter": f"labels.{key} = {OWNED}", "fields": f"items({FIELDS}),nextPageToken"}
        async with self._naming_projects():
            listed = await self._account.collect(Call("instances.list", self._path, query=query), GceInstance)
        return {instance.name: instance for instance in listed}

    async def read(self, keys: Sequence[str]) -> dict[str, GceInstance]:
        [name] = keys
        call = Call("instances.get", f"{self._path}/{name}", query={"fields": FIELDS})
        try:
            async with self._naming_projects():
                return {name: await self._account.call(call, GceInstance)}
        except CloudError as error:
            # A project that cannot be found may yet be restored, with its instances.
            if not error.absent or self._location.fault(error):
                raise
            return {}

    def in_flight(self, item: GceInstance) -> bool:
        return item.in_transition

    @contextlib.asynccontextmanager
    async def _naming_projects(self) -> AsyncIterator[None]:
        """Turn the refusal of another project's key into WrongAccount.

        Every call names the project, so another project's key is refused, and never shown an empty list.
        """
        try:
            yield
        except CloudError as error:
            if error.code not in FORBIDDEN:
                raise
            project, key = self._location.project, await Identity.read(self._env, self._location.secret)
            if key.project in ("", project):
                raise
            message = f"the credentials are from the project {key.project}, and may not read the project {project}"
            raise WrongAccount(f"{message}: {error}", code=error.code) from None
