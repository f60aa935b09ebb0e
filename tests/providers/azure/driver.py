"""Takes Machines through the provider as the Machine controller does, and stores what that would, without a cluster."""

import asyncio
import contextlib

import msgspec

from nodesmith.api import keys
from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.provider import Stage
from nodesmith.providers.azure.provider import AzureProvider
from nodesmith.providers.azure.simulator.store import VMS, resource_id
from tests.providers.azure.backend import GROUP
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET
from tests.support.clock import SteppedClock
from tests.support.cluster import patched
from tests.support.environment import StaticEnvironment

NAMESPACE = keys.DEFAULT_NAMESPACE
USER_DATA = b'{"ignition": {"version": "3.2.0"}}'
MOST_PASSES = 400


class ImpatientClock(SteppedClock):
    """Jumps over the moments for which requests are gathered or paced."""

    async def sleep(self, seconds):
        self.advance(seconds)
        await asyncio.sleep(0)


class Rig:
    def __init__(self, backend):
        self.backend, self.clock = backend, backend.store.clock
        self.env = StaticEnvironment(self.clock, CLUSTER_ID)
        self.env.secrets[NAMESPACE, USER_DATA_SECRET] = {"userData": USER_DATA}
        self.set_credentials()
        self.provider = AzureProvider(self.env)

    def set_credentials(self, **changes):
        """None removes a key."""
        self.env.secrets[NAMESPACE, self.backend.credentials_secret] = patched(self.backend.credentials(), changes)

    def machine(self, name="m1", labels=None, **spec):
        """Keywords are a merge patch of the installer's providerSpec."""
        metadata = {
            "name": name,
            "namespace": NAMESPACE,
            "uid": f"uid-{name}-{self.clock.monotonic()}",
            "creationTimestamp": self.clock.now(),
            "labels": {keys.CLUSTER_LABEL: CLUSTER_ID, **(labels or {})},
        }
        value = patched(self.backend.plain_spec(NAMESPACE), spec)
        return Subject(self, {"metadata": metadata, "spec": {"providerSpec": {"value": value}}})

    async def tick(self, seconds=2):
        self.clock.advance(seconds)
        await asyncio.sleep(0.004)

    async def restart(self):
        await self.close()
        self.provider = AzureProvider(self.env)

    async def close(self):
        await self.env.close()
        await self.provider.close()


class Subject:
    """One Machine."""

    def __init__(self, rig, body):
        self.rig, self.body = rig, body
        self.waits = []

    @property
    def object(self):
        return MACHINES.decode(msgspec.json.encode(self.body))

    def edit(self, **spec):
        self.patch({"spec": {"providerSpec": {"value": spec}}})

    def patch(self, patch):
        self.body = patched(self.body, patch)

    def _store(self, **record):
        self.patch({"status": {"providerStatus": {"nodesmith": {"existence": "InDoubt", **record}}}})

    def _note(self, wait):
        if wait:
            self.waits.append(wait.message)
            self._store(progress=dict(wait.progress or {}))

    async def find(self):
        return await self.rig.provider.find(self.object)

    def owns(self, instance):
        return instance.marked or self.rig.env.vouches_for(self.object, instance.provider_id)

    def join(self):
        """As if the VM of its name had become a Node."""
        path = resource_id(GROUP.lower(), VMS, self.object.name)
        self.rig.env.vouched.add(f"azure://{path}")

    async def plan(self):
        provider = self.rig.provider
        self._store(location=await provider.locate(self.object), plan=await provider.plan(self.object))

    async def advance(self):
        """One reconcile. Returns the instance once it is published."""
        if (instance := await self.find()) and instance.stage is not Stage.LAUNCHING:
            status = {"addresses": instance.addresses} if instance.addresses else {}
            self.patch({"spec": {"providerID": instance.provider_id}, "status": status})
            return instance
        if not (self.object.record() and self.object.record().plan):
            await self.plan()
        try:
            self._note(await self.rig.provider.launch(self.object))
        except CloudError as error:
            self._store(attempt=self.object.record().attempt + error.ends_attempt)
            raise
        return None

    async def retire(self):
        """One reconcile of a deleting Machine. True once nothing is left."""
        self.patch({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}})
        if (instance := await self.find()) and not self.owns(instance):
            return True
        self._note(wait := await self.rig.provider.terminate(self.object, instance))
        return wait is None

    async def until(self, step, *, tolerate=(), tick=2):
        for _ in range(MOST_PASSES):
            with contextlib.suppress(*tolerate):
                if result := await step():
                    return result
            await self.rig.tick(tick)
        raise AssertionError(f"still waiting: {self.waits[-3:]}")

    async def create(self, **options):
        return await self.until(self.advance, **options)

    async def delete(self, **options):
        await self.until(self.retire, **options)
