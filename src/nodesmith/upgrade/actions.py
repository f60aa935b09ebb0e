"""Carries out the steps of an upgrade. Each is safe to repeat, and to interrupt between any two requests."""

import contextlib
import itertools
from typing import Any

from msgspec.structs import replace

from nodesmith.api.controlplane import CONTROL_PLANE_SETS, MACHINE_TYPE, ControlPlaneSet
from nodesmith.api.core import CONFIG_MAPS, SECRETS
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.api.policy import POLICIES
from nodesmith.api.upgrade import UPGRADING_LABEL, Upgrade, noting_replaced, recording, upgrade_of
from nodesmith.clock import Clock
from nodesmith.cloud.inputs import USER_DATA_KEY, SecretRef
from nodesmith.kube.client import Client
from nodesmith.kube.errors import Conflict, NotFound
from nodesmith.kube.meta import Json, Resource, merge_patch, merged, path_segment
from nodesmith.kubeadm import cluster_config, host_pod
from nodesmith.upgrade import kubeadm, steps, user_data, versions
from nodesmith.upgrade.facts import OWN_POLICY, Facts, Pool
from nodesmith.upgrade.survey import BINDINGS, DAEMON_SETS
from nodesmith.upgrade.versions import Version

OWN_ROLLOUT = {"maxSurge": 1, "maxUnavailable": 0, "existingDrift": "Replace"}


class Actions:
    """Changes the cluster as one look at it calls for. A change that others have overtaken raises Conflict."""

    def __init__(self, client: Client, clock: Clock, facts: Facts, version: Version) -> None:
        self._client = client
        self._clock = clock
        self._facts = facts
        self._version = version
        self._namespace = facts.plane.namespace

    async def take(self, step: steps.Action) -> str:
        """Take the step, and return the line that says what was done. Raises ApiError or ScriptFailed."""
        match step:
            case steps.Begin(record):
                await self._store(record)
                return f"Rolling back to {record.source}" if record.going_back else f"Upgrading to {record.target}"
            case steps.GrantKubeletAccess():
                await self._client.create(BINDINGS, "", kubeadm.kubelet_binding())
                return f"Created the ClusterRoleBinding {kubeadm.KUBELET_BINDING}"
            case steps.SetClusterVersion():
                return await self._set_cluster_version()
            case steps.ChangeTemplate(pool):
                return await self._change_template(pool)
            case steps.RestoreTemplate(undo):
                await self._patch(self._facts.plane, template_patch(self._facts.masters, undo))
                return f"Restored the earlier template of {self._facts.masters.title}"
            case steps.RunKubeadm(node):
                return await self._run_kubeadm(node)
            case steps.Enlist(pools):
                return await self._enlist(pools)
            case steps.Finish():
                return await self._finish()

    async def amend(self, **fields: object) -> None:
        """Change the record as it is now, unless it has become another upgrade's."""
        plane = await self._client.get(CONTROL_PLANE_SETS, self._namespace, self._facts.plane.name)
        if (record := upgrade_of(plane)) and record.wanted == str(self._version):
            await self._patch(plane, {"metadata": {"annotations": recording(replace(record, **fields))}})

    async def _store(self, record: Upgrade | None) -> None:
        await self._patch(self._facts.plane, {"metadata": {"annotations": recording(record)}})

    async def _patch(self, subject: ControlPlaneSet | MachineSet, patch: Json) -> None:
        metadata = patch.get("metadata", {}) | {"resourceVersion": subject.metadata.resource_version}
        await self._client.patch(resource_of(subject), self._namespace, subject.name, patch | {"metadata": metadata})

    async def _set_cluster_version(self) -> str:
        config_map = await self._client.get(CONFIG_MAPS, host_pod.NAMESPACE, cluster_config.NAME)
        patch = kubeadm.version_patch(config_map, self._version)
        await self._client.patch(CONFIG_MAPS, host_pod.NAMESPACE, cluster_config.NAME, patch)
        return f"Set kubernetesVersion in {cluster_config.NAME} to {self._version}"

    async def _change_template(self, pool: Pool) -> str:
        change, said = pool.patch, f"Patched the template of {pool.title}"
        if pool.secret and pool.needs_copy(self._version):
            name = await self._copy_secret(pool.secret, pool.installs[0])
            change, said = with_secret(change, name), f"{pool.title} now has the user data {name}"
        patch = template_patch(pool, change)
        if pool is self._facts.masters and (record := self._facts.record):
            # One write, so the way back is never lost.
            undo = merge_patch(merged(pool.spec, change), merged(pool.spec, record.undo))
            patch["metadata"] = {"annotations": recording(replace(record, undo=undo, halt=""))}
        await self._patch(pool.subject, patch)
        return said

    async def _copy_secret(self, source: SecretRef, installed: Version) -> str:
        """Make the Secret for the new version, and return its name. No Secret that exists is changed."""
        old = await self._client.get(SECRETS, *map(path_segment, source))
        text = user_data.rewritten(old.data.get(USER_DATA_KEY) or b"", installed, self._version)
        data = old.data | {USER_DATA_KEY: text}
        for number in itertools.count(1):
            name = user_data.secret_name(source.name, self._version, number)
            try:
                await self._client.create(SECRETS, source.namespace, {"metadata": {"name": name}, "data": data})
            except Conflict:
                if (await self._client.get(SECRETS, source.namespace, name)).data != data:
                    continue
            break
        return name

    async def _run_kubeadm(self, node: str) -> str:
        facts, version = self._facts, self._version
        await host_pod.run(self._client, self._clock, kubeadm.script(facts, version, node))
        if facts.proxy:
            proxy = await self._client.get(DAEMON_SETS, host_pod.NAMESPACE, "kube-proxy")
            image = proxy.spec["template"]["spec"]["containers"][0]["image"]
            if versions.of_image(image) != version:
                raise host_pod.ScriptFailed(f"kubeadm reported success, but left kube-proxy with the image {image}")
        await self.amend(configured=True, halt="")
        return f"Ran kubeadm on {node}: {', '.join(kubeadm.phases(facts))}"

    async def _enlist(self, pools: tuple[Pool, ...]) -> str:
        for pool in pools:
            if UPGRADING_LABEL not in pool.subject.metadata.labels:
                await self._label(pool, "true")
        if not self._facts.has_own_policy:
            await self._client.create(POLICIES, self._namespace, own_policy())
        return f"MachinePolicy {OWN_POLICY} now covers the sets that have no rollout policy"

    async def _finish(self) -> str:
        """Remove the record last, so that an interrupted run is seen to be unfinished."""
        facts, record = self._facts, self._facts.record
        if not (record and record.going_back):  # an earlier upgrade's workers may still be rolling
            if facts.has_own_policy:
                with contextlib.suppress(NotFound):
                    await self._client.request("DELETE", POLICIES.path(self._namespace, OWN_POLICY))
            for pool in facts.workers:
                if UPGRADING_LABEL in pool.subject.metadata.labels:
                    await self._label(pool, None)
        await self._store(None)
        return ""

    async def _label(self, pool: Pool, value: str | None) -> None:
        await self._client.patch(
            MACHINE_SETS, self._namespace, pool.name, {"metadata": {"labels": {UPGRADING_LABEL: value}}}
        )


def own_policy() -> Json:
    spec = {"selector": {"matchLabels": {UPGRADING_LABEL: "true"}}, "rollout": OWN_ROLLOUT}
    return {"metadata": {"name": OWN_POLICY}, "spec": spec}


def resource_of(subject: ControlPlaneSet | MachineSet) -> Resource[Any]:
    return MACHINE_SETS if isinstance(subject, MachineSet) else CONTROL_PLANE_SETS


def with_secret(change: Json, name: str) -> Json:
    """Return the patch of a providerSpec, with the name of its user data's Secret added."""
    return change | {"userDataSecret": {**(change.get("userDataSecret") or {}), "name": name}}


def template_patch(pool: Pool, change: Json) -> Json:
    """Return the patch of a set that applies a patch of its providerSpec. A MachineSet notes what that replaces."""
    template = {"spec": {"providerSpec": {"value": change}}}
    if not isinstance(pool.subject, MachineSet):
        return {"spec": {"template": {MACHINE_TYPE: template}}}
    note = noting_replaced(pool.subject.metadata.annotations, pool.spec, merged(pool.spec, change))
    return {"metadata": {"annotations": note}, "spec": {"template": template}}
