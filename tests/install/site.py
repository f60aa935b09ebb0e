"""Install directories, and the installer's commands run against one back end."""

import asyncio
import base64
import contextlib
import json
import re
import threading
import time
import uuid

import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodesmith.install.create import create_cluster, create_manifests
from nodesmith.install.destroy import Scope, destroy
from nodesmith.install.directory import Directory, write_private
from nodesmith.install.identity import Metadata, new_infra_id
from nodesmith.install.options import CreateOptions, DestroyOptions, DistributionName
from tests.support.clock import eventually
from tests.support.cluster import patched

PULL_SECRET = '{"auths":{"registry.example.com":{"auth":"dXNlcjpwYXNz"}}}'
NETWORK_PLUGIN = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plugin", "namespace": "kube-system"}}
IMAGE = "registry.example.com/nodesmith:1"
HOURS = 100 * 3600  # the clock is hurried along, and must not run out on a slow machine
PATIENCE = 400  # real seconds for one command; only a failing test waits so long
GIVEN = ("install-config.yaml", "stream.json", "plugin.yaml")


class Said:
    """Implements `Progress`."""

    def __init__(self, clock=None):
        self.clock, self.lines, self.planned, self.states = clock, [], [], {}

    def say(self, line):
        self.lines.append(line)

    warn = detail = say

    def plan(self, line):
        self.planned.append(line)

    def doing(self, subject, state):
        self.states[subject] = state
        if state and ": " in state:
            self.lines.append(f"{subject}: {state}")
        if self.clock and state and state.endswith("catch up"):
            self.clock.advance(30)


class Site:
    def __init__(self, platform, backend, clock, root):
        self.platform, self.backend, self.clock, self.root = platform, backend, clock, root
        self.said = Said(clock)
        self.written = set()  # the content of every file that the installer wrote

    def directory(self, config):
        directory = Directory(self.root / f"install-{uuid.uuid4().hex[:8]}")
        directory.root.mkdir()
        directory.config.write_text(yaml.safe_dump(config))
        (directory.root / "stream.json").write_text(json.dumps(self.backend.stream()))
        (directory.root / "plugin.yaml").write_text(yaml.safe_dump(NETWORK_PLUGIN))
        return directory

    def openshift_directory(self, config, infra_id=None):
        """As `openshift-install create ignition-configs` leaves it, with the config put back."""
        directory, name = self.directory({"pullSecret": PULL_SECRET} | config), str(config["metadata"]["name"])
        infra_id, cluster_id = infra_id or new_infra_id(name), str(uuid.uuid4())
        details = self.backend.upstream_metadata(name, cluster_id, infra_id, config)
        metadata = {"clusterName": name, "clusterID": cluster_id, "infraID": infra_id, self.platform: details}
        directory.metadata.write_text(json.dumps(metadata | {"featureSet": "", "customFeatureSet": None}))
        write_ignition(directory, infra_id, f"{name}.{config['baseDomain']}")
        return directory

    def options(self, directory, distribution=DistributionName.OPENSHIFT, **options):
        if distribution == DistributionName.KUBEADM:
            options = {"image": IMAGE, "network_plugin": (directory.root / "plugin.yaml",)} | options
        else:
            options = {"stream": directory.root / "stream.json"} | options
        return CreateOptions(
            **{"distribution": DistributionName(distribution), "wait": False, "timeout": HOURS} | options
        )

    async def manifests(self, directory, *distribution, **options):
        options = self.options(directory, *distribution, **options)
        await self._run(directory, create_manifests(directory, options, self.clock, self.said))

    async def create(self, directory, *distribution, **options):
        options = self.options(directory, *distribution, **options)
        await self._run(directory, create_cluster(directory, options, self.clock, self.said))

    async def destroy(self, directory, scope=Scope.CLUSTER, confirm=None, **options):
        options = DestroyOptions(**{"timeout": HOURS} | options)
        await self._run(directory, destroy(scope, directory, options, self.clock, self.said, confirm=confirm))

    @contextlib.asynccontextmanager
    async def answering(self, directory, *objects, infra_id=None):
        """Point the directory's kubeconfig at a server that lists these objects. Afterwards the cluster is dead.

        It says that it is the directory's own cluster, unless `infra_id` is given.
        """
        name = Metadata.read(directory.metadata).infra_id if infra_id is None else infra_id

        async def listing(request):
            if request.path.endswith("/infrastructures/cluster") and name:
                return web.json_response({"metadata": {}, "status": {"infrastructureName": name}})
            if named := [each for each in objects if request.path.endswith(f"/{each['metadata']['name']}")]:
                return web.json_response(named[0])
            items = [each for each in objects if f"{each['kind'].lower()}s" == request.path.rpartition("/")[2]]
            served = items or request.path == "/api/v1/persistentvolumes"
            return web.json_response({"metadata": {}, "items": items}, status=200 if served else 404)

        async with RawTestServer(listing) as server:
            kubeconfig = {
                "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
                "users": [{"name": "it", "user": {"token": "dummy"}}],
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                "current-context": "it",
            }
            write_private(directory.kubeconfig, json.dumps(kubeconfig).encode())
            yield

    async def changes_of(self, command):
        before = self.backend.traffic.changes.copy()
        await command
        return self.backend.traffic.changes - before

    async def killed_after(self, changes, command):
        """Stop the command once so many changes took effect, unanswered. Gives the last, or None if it ended."""
        threads, task, actions = set(threading.enumerate()), asyncio.create_task(command), []

        async def after_change(action):
            actions.append(action)
            if len(actions) == changes:
                task.cancel()

        self.backend.traffic.after_change = after_change
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self.backend.traffic.after_change = None
        if not task.cancelled():
            return task.result()
        # A killed process has no threads left to send what they had begun.
        await eventually(lambda: not [each for each in set(threading.enumerate()) - threads if _is_an_sdks(each)])
        return actions[changes - 1]

    async def with_kills(self, command):
        """Run it again and again, killed after its first changing call each time. Returns how often that was."""
        kills, allowed, actions, worlds = 0, 1, [], []
        while action := await self.killed_after(allowed, command()):
            kills += 1
            assert kills < 400, f"it makes no progress past {action}"
            # A call that is safe to repeat may open every run, and work that was cut short may be undone and redone.
            world = await self.backend.resources() if action in actions or allowed > 1 else None
            allowed = allowed + 1 if world is not None and world in worlds else 1
            actions, worlds = [*actions[-1:], action], [*worlds[-1:], world]
        return kills

    async def _run(self, directory, command):
        given = {path: path.read_bytes() for path in directory.root.rglob("*") if path.is_file()}
        hurry = asyncio.create_task(self._hurry(asyncio.current_task()))
        try:
            await command
        except asyncio.CancelledError:
            assert not hurry.done(), f"stuck at {[each for each in self.said.states.items() if each[1]]}"
            raise
        finally:
            hurry.cancel()
            files = {path: path.read_bytes() for path in directory.root.rglob("*") if path.is_file()}
            self.written |= {content for path, content in files.items() if given.get(path) != content}
        assert all(files.get(path) == given[path] for path in given if path.name in GIVEN)

    async def _hurry(self, command):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            self.clock.advance(0.25)
        command.cancel()


def _is_an_sdks(thread):
    return re.fullmatch(r"(?!asyncio_).+_\d+", thread.name)


def write_ignition(directory, infra_id, domain, config=None):
    """The bootstrap's is larger than any cloud's user data, as a real one is."""
    infrastructure = yaml.safe_dump({"kind": "Infrastructure", "status": {"infrastructureName": infra_id}})
    files = {
        "/opt/openshift/manifests/cluster-infrastructure-02-config.yml": infrastructure.encode(),
        "/opt/openshift/padding": bytes(range(256)) * 800,
    }
    if config:
        holder = {"kind": "ConfigMap", "data": {"install-config": yaml.safe_dump(config)}}
        files["/opt/openshift/manifests/cluster-config.yaml"] = yaml.safe_dump(holder).encode()
    listed = [
        {
            "path": path,
            "contents": {"source": f"data:text/plain;charset=utf-8;base64,{base64.b64encode(data).decode()}"},
        }
        for path, data in files.items()
    ]
    directory.ignition("bootstrap").write_text(
        json.dumps({"ignition": {"version": "3.2.0"}, "storage": {"files": listed}})
    )
    for role in ("master", "worker"):
        source = {"source": f"https://api-int.{domain}:22623/config/{role}"}
        directory.ignition(role).write_text(
            json.dumps({"ignition": {"version": "3.2.0", "config": {"merge": [source]}}})
        )


def persistent_volume(name, policy, csi):
    spec = {"persistentVolumeReclaimPolicy": policy, "csi": csi}
    return {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def snapshot_content(name, policy, handle):
    body = {"spec": {"deletionPolicy": policy}, "status": {"snapshotHandle": handle}}
    return {"kind": "VolumeSnapshotContent", "metadata": {"name": name}} | body


def infra_id_of(directory):
    return json.loads(directory.metadata.read_text())["infraID"]


def files_in(directory):
    return {path: path.read_bytes() for path in directory.root.rglob("*") if path.is_file()}


def reconfigure(directory, patch):
    directory.config.write_text(yaml.safe_dump(patched(yaml.safe_load(directory.config.read_text()), patch)))


def file_of(directory, name):
    return directory.machine_manifests / f"99_openshift-cluster-api_{name}.yaml"


def load(directory, name):
    return yaml.safe_load(file_of(directory, name).read_text())


def edit(directory, name, patch):
    file_of(directory, name).write_text(yaml.safe_dump(patched(load(directory, name), patch)))
    return file_of(directory, name)


def template_of(machine_set):
    return machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]
