"""Which permissions the start demands of an optional kind."""

import asyncio
import contextlib

import pytest

from nodesmith.api.controlplane import CLUSTER_OPERATORS, CONTROL_PLANE_SETS
from nodesmith.api.crds import definitions
from nodesmith.api.policy import POLICIES
from nodesmith.clock import Clock
from nodesmith.controllers.state.settings import Settings
from nodesmith.errors import UserError
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.operator import manager
from nodesmith.operator.permissions import needed_permissions
from nodesmith.operator.preflight import preflight
from nodesmith.sandbox.control_plane import start_control_plane
from tests.controlplane.samples import control_plane_set
from tests.support.backend import CLUSTER_ID
from tests.support.clock import eventually
from tests.support.cluster import ROLES, Admin, add_definitions, name_of, prepare_cluster, until_allowed, write_account


def rules_without(*kinds):
    return [permission.rule for permission in needed_permissions(Settings(), absent=kinds)]


def settings_for(admin):
    return Settings(namespace=admin.namespace, cluster_id=CLUSTER_ID, leader_elect=False)


async def account_without(plane, admin, kubeconfig, *kinds):
    await write_account(admin.client, plane, admin.namespace, rules_without(*kinds), kubeconfig)
    account = {"namespace": "kube-system", "name": admin.namespace}
    await until_allowed(admin.client, account, verb="list", resource="nodes")
    return load_credentials(kubeconfig)


@pytest.mark.parametrize("kind", [POLICIES, CONTROL_PLANE_SETS], ids=lambda kind: kind.kind)
async def test_the_permissions_of_a_served_kind_are_demanded(api_server, admin, tmp_path, kind):
    credentials = await account_without(api_server, admin, tmp_path / "kubeconfig", kind)
    async with connect(credentials, Clock()) as client:
        with pytest.raises(UserError, match=f"permissions are missing: grant this account .* on {kind.plural} "):
            await preflight(client, settings_for(admin))


async def test_kinds_that_are_not_served_need_no_permission_and_are_taken_up_once_they_are(tmp_path, clock, logs):
    kinds = (POLICIES, CONTROL_PLANE_SETS)
    late = [crd for crd in definitions() if name_of(crd) in {kind.qualified_name for kind in kinds}]
    async with contextlib.AsyncExitStack() as stack:
        plane = await stack.enter_async_context(start_control_plane(tmp_path / "plane", workloads=False))
        client = await stack.enter_async_context(connect(load_credentials(plane.kubeconfig), Clock()))
        admin = await Admin.in_new_namespace(client)
        await prepare_cluster(admin, plane, [crd for crd in definitions() if crd not in late])
        credentials = await account_without(plane, admin, tmp_path / "kubeconfig", *kinds, CLUSTER_OPERATORS)
        running = asyncio.create_task(manager.run(settings_for(admin), credentials, clock))
        stack.push_async_callback(asyncio.wait, [running])
        stack.callback(running.cancel)
        await eventually(lambda: running.done() or any(entry["event"] == "controllers started" for entry in logs))
        assert not running.done(), running.exception()

        await admin.patch(ROLES, admin.namespace, {"rules": rules_without(CLUSTER_OPERATORS)})
        await add_definitions(admin, late)
        policy = {"selector": {"matchLabels": {"pool": "none"}}, "rollout": {}}
        await admin.create(POLICIES, {"metadata": {"name": "cluster"}, "spec": policy})
        await admin.create(CONTROL_PLANE_SETS, control_plane_set({}))

        async def both_have_a_status():
            found = [await admin.get(kind, "cluster") for kind in kinds]
            return all(subject.get("status", {}).get("conditions") for subject in found)

        await eventually(both_have_a_status, clock, step=1)


async def test_a_standby_that_was_checked_before_policies_were_served_can_lead(
    api_server, admin, tmp_path, clock, logs, monkeypatch
):
    async def passed_earlier(_client, _settings):
        return False

    monkeypatch.setattr(manager, "preflight", passed_earlier)
    credentials = await account_without(api_server, admin, tmp_path / "kubeconfig", POLICIES)
    running = asyncio.create_task(manager.run(settings_for(admin), credentials, clock))
    try:
        await eventually(lambda: running.done() or any(entry["event"] == "controllers started" for entry in logs))
        assert not running.done(), running.exception()
        assert any("machinepolicies" in entry.get("grant", "") for entry in logs)
    finally:
        running.cancel()
        await asyncio.wait([running])
