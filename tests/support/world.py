"""The real controllers, between a real API server and a cloud's back end."""

import asyncio
import contextlib
import importlib
import json
from collections import Counter

from nodesmith.api import keys
from nodesmith.api.core import CONFIG_MAPS, NODES, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.controllers.state.settings import Settings
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import Conflict
from nodesmith.kube.events import EVENTS
from nodesmith.kube.meta import timestamp
from nodesmith.operator import manager
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET
from tests.support.clock import eventually
from tests.support.cluster import NAMESPACES, Admin, condition, controller_kubeconfig, name_of, patched, phase

USER_DATA = '{"ignition":{"version":"3.2.0"},"note":"user-data-0f3a9c"}'


class World:
    def __init__(self, plane, admin, backend, clock, logs):
        self.plane, self.admin, self.backend, self.clock, self.logs = plane, admin, backend, clock, logs
        self.cluster_id = CLUSTER_ID
        self.settings = {}  # for the next start
        self._controllers = None
        self._last_read = None

    def start(self):
        settings = Settings(
            namespace=self.admin.namespace, cluster_id=self.cluster_id, leader_elect=False, **self.settings
        )
        credentials = load_credentials(controller_kubeconfig(self.plane))
        self._controllers = asyncio.create_task(manager.run(settings, credentials, self.clock))

    async def kill(self):
        """Stop the controllers wherever they are. All that they held in memory is lost."""
        controllers, self._controllers = self._controllers, None
        if controllers:
            controllers.cancel()
            await asyncio.wait([controllers])
            if not controllers.cancelled():
                controllers.result()

    async def restart(self):
        await self.kill()
        self.start()

    async def until(self, check, step=0.25):
        """Wait for `check` to give something true, while the clock moves by `step` at each look."""

        def guarded():
            if self._controllers and self._controllers.done():
                self._controllers.result()
            return check()

        def explain():
            return json.dumps({"last read": self._last_read, "log": self.logs[-8:]}, indent=1, default=str)

        return await eventually(guarded, self.clock, step, explain)

    async def until_object(self, resource, name, test, step=0.25):
        async def check():
            self._last_read = found = await self.admin.get(resource, name)
            return found if found and test(found) else None

        return await self.until(check, step)

    async def until_machine(self, name, test, step=0.25):
        return await self.until_object(MACHINES, name, test, step)

    async def until_phase(self, name, wanted, step=0.25):
        return await self.until_machine(name, lambda machine: phase(machine) == wanted, step)

    async def until_reason(self, name, kind, reason, step=0.25, resource=MACHINES):
        """Returns the condition."""
        found = await self.until_object(resource, name, lambda obj: condition(obj, kind).get("reason") == reason, step)
        return condition(found, kind)

    async def until_gone(self, name, step=0.25):
        async def check():
            self._last_read = await self.admin.get(MACHINES, name)
            return self._last_read is None

        await self.until(check, step)

    async def until_fleet(self, phases, step=0.25):
        """Wait until the Machines have exactly these phases, and return them in name order."""

        async def check():
            machines = await self.admin.list(MACHINES)
            self._last_read = Counter(f"{phase(m)} {condition(m, 'Settled').get('message')}" for m in machines)
            return [machines] if sorted(phase(machine) or "" for machine in machines) == sorted(phases) else None

        return (await self.until(check, step))[0]

    async def until_event(self, reason):
        async def check():
            return next((event for event in await self.admin.list(EVENTS) if event["reason"] == reason), None)

        return await self.until(check)

    def machine_spec(self, provider=None, **spec):
        """`provider` is a merge patch of the back end's providerSpec."""
        value = patched(self.backend.provider_spec(self.admin.namespace), provider or {})
        return {"providerSpec": {"value": value}, **spec}

    async def add_machine(self, name, provider=None, metadata=None, **spec):
        metadata = patched({"name": name, "labels": {keys.CLUSTER_LABEL: CLUSTER_ID}}, metadata or {})
        return await self.admin.create(MACHINES, {"metadata": metadata, "spec": self.machine_spec(provider, **spec)})

    async def add_set(self, name, replicas, provider=None, **overrides):
        labels = {keys.CLUSTER_LABEL: CLUSTER_ID, keys.MACHINE_SET_LABEL: name}
        template = {"metadata": {"labels": labels}, "spec": self.machine_spec(provider)}
        spec = patched({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}, overrides)
        return await self.admin.create(MACHINE_SETS, {"metadata": {"name": name}, "spec": spec})

    async def scale(self, name, replicas):
        await self.admin.patch(MACHINE_SETS, name, {"spec": {"replicas": replicas}}, "scale")

    async def add_node(self, name, provider_id="", ip="", labels=None, **spec):
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(self.clock.now())}
        status = {"conditions": [ready], "addresses": [{"type": "InternalIP", "address": ip}] if ip else []}
        body = {"metadata": {"name": name, "labels": labels or {}}, "spec": {"providerID": provider_id, **spec}}
        return await self.admin.create(NODES, body | {"status": status})

    async def set_readiness(self, node, status):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(self.clock.now())}
        await self.admin.patch(NODES, node, {"status": {"conditions": [ready]}}, "status")

    async def join(self, name, labels=None):
        """Register a Node of the Machine's name, as its kubelet would, and return the Running Machine."""
        machine = await self.until_phase(name, "Provisioned")
        await self.add_node(name, machine["spec"]["providerID"], labels=labels)
        return await self.until_phase(name, "Running")

    async def running_machine(self, name, node_labels=None, **details):
        await self.add_machine(name, **details)
        return await self.join(name, node_labels)

    async def running_set(self, name, replicas, **details):
        await self.add_set(name, replicas, **details)
        return [await self.join(name_of(machine)) for machine in await self.until_fleet(["Provisioned"] * replicas)]

    async def write_secret(self, name, data):
        try:
            await self.admin.create(SECRETS, {"metadata": {"name": name}, "stringData": data})
        except Conflict:
            await self.admin.patch(SECRETS, name, {"stringData": data})

    async def write_credentials(self):
        await self.write_secret(self.backend.credentials_secret, self.backend.credentials())

    async def everything_said(self):
        said = [await self.admin.list(resource) for resource in (EVENTS, MACHINES, MACHINE_SETS)]
        return json.dumps([said, self.logs], default=str)


@contextlib.asynccontextmanager
async def open_world(plane, admin, cloud, clock, logs, tmp_path, monkeypatch):
    """Whatever the test is about, it also fails if a reconcile crashed or a secret was repeated."""
    async with importlib.import_module(f"tests.providers.{cloud}.backend").start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        world = World(plane, admin, backend, clock, logs)
        await world.write_credentials()
        await world.write_secret(USER_DATA_SECRET, {"userData": USER_DATA})
        for (namespace, name), data in backend.config_maps().items():
            with contextlib.suppress(Conflict):
                await admin.create(NAMESPACES, {"metadata": {"name": namespace}})
            await Admin(admin.client, namespace).create(CONFIG_MAPS, {"metadata": {"name": name}, "data": data})
        world.start()
        try:
            yield world
        finally:
            await world.kill()
            await admin.delete(NODES)
            for namespace, name in backend.config_maps():
                await Admin(admin.client, namespace).delete(CONFIG_MAPS, name)
        crashes = [entry["exception"] for entry in logs if entry.get("exception")]
        assert not crashes, crashes[0]
        assert not backend.unlisted, f"calls that the table of permissions lacks: {backend.unlisted}"
        said = await world.everything_said()
        repeated = [secret for secret in (*backend.secret_values(), "user-data-0f3a9c") if secret in said]
        assert not repeated, f"secrets reached a log, Event or status: {repeated}"
