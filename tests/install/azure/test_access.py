"""The managed identity as which nodesmith runs in a kubeadm cluster."""

import uuid

import pytest

from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.azure.install.roles import LAUNCH, allows
from nodesmith.providers.azure.simulator.infra import IDENTITIES
from nodesmith.providers.azure.simulator.rbac import ASSIGNMENTS, CONTRIBUTOR, DEFINITIONS, scope_of
from nodesmith.providers.azure.simulator.store import SUBSCRIPTION, VMS, group_id
from tests.install.azure.backend import OWN_GROUP
from tests.install.azure.test_subscription import ONE_MASTER, azure
from tests.install.site import infra_id_of
from tests.support.cluster import patched


def own(name):
    given = {"name": name, "subscription": SUBSCRIPTION, "resourceGroup": OWN_GROUP}
    return {"type": "UserAssigned", "userAssignedIdentities": [given]}


async def config_with(site, masters, workers):
    config = await site.backend.config_on_existing_network("demo", "kubeadm")
    for pool, identity in ((config["controlPlane"], masters), (config["compute"][0], workers)):
        pool["platform"]["azure"]["identity"] = identity
    return patched(config, ONE_MASTER)


def make_contributor(backend, identity):
    principal, scope = identity.properties["principalId"], group_id(OWN_GROUP)
    name = uuid.uuid5(uuid.NAMESPACE_URL, f"{scope} Contributor {principal}".lower())  # as every release names it
    role = f"/subscriptions/{SUBSCRIPTION}/providers/{DEFINITIONS}/{CONTRIBUTOR}"
    body = {"properties": {"principalId": principal, "roleDefinitionId": role}}
    backend.azure.infra.put(f"{scope}/providers/{ASSIGNMENTS}/{name}", body)


def roles_of(backend, identity):
    """Return whether each role can write VMs, by the name of its scope."""
    held = (
        each
        for each in backend.store.all(ASSIGNMENTS)
        if each.properties["principalId"] == identity.properties["principalId"]
    )
    found = {}
    for each in held:
        [permission] = backend.azure.infra.definitions.get(each.properties["roleDefinitionId"])["properties"][
            "permissions"
        ]
        found[scope_of(each.id).rpartition("/")[2]] = allows(permission, LAUNCH)
    return found


async def test_the_masters_get_a_role_on_each_thing_that_machines_use_even_in_a_resumed_install(site):
    backend = site.backend
    backend.put("keys", "Microsoft.Compute/diskEncryptionSets", "secret", {})
    encrypted = {"osDisk": {"diskEncryptionSet": {"resourceGroup": "keys", "name": "secret"}}}
    config = patched(await config_with(site, {}, {"type": "UserAssigned"}), azure(defaultMachinePlatform=encrypted))
    directory, supplied = site.directory(config), await backend.resources()
    await site.create(directory, "kubeadm")
    infra_id = infra_id_of(directory)
    masters, workers = (backend.named(IDENTITIES, f"{infra_id}-{each}") for each in ("control-plane", "identity"))
    used = ("a", "b", "secret", masters.name, workers.name)
    assert roles_of(backend, masters) == {OWN_GROUP: True} | dict.fromkeys(used, False)
    assert not roles_of(backend, workers)
    assert not await site.changes_of(site.create(directory, "kubeadm"))

    # As the release that copied its own login left it.
    vm = backend.named(VMS, f"{infra_id}-master-0")
    vm.body["identity"]["userAssignedIdentities"] = {workers.id: {}}
    make_contributor(backend, workers)
    changes = await site.changes_of(site.create(directory, "kubeadm"))
    assert (changes["PATCH virtualMachines"], changes.total()) == (1, 2)
    assert masters.properties["clientId"] in backend.identities_of(vm.name)
    assert not roles_of(backend, workers)

    directory.config.unlink()
    await site.destroy(directory)
    assert await backend.resources() == supplied


async def test_a_supplied_identity_is_used_as_it_is_unless_it_would_not_work_or_not_be_safe(site):
    backend = site.backend
    await config_with(site, {}, {})
    make_contributor(backend, strong := backend.put(OWN_GROUP, IDENTITIES, "strong", {}))
    cases = {
        "compute[0].platform.azure.identity: masters and workers may not share": (own("strong"), own("strong")),
        "compute[0].platform.azure.identity: strong may write the cluster's VMs": ({}, own("strong")),
        "controlPlane.platform.azure.identity: nodesmith runs as own, which has no role": (own("own"), {}),
        "controlPlane.platform.azure.identity.type: with kubeadm nodesmith runs as": ({"type": "None"}, {}),
    }
    for words, identities in cases.items():
        with pytest.raises(ConfigurationError) as refusal:
            await site.create(site.directory(await config_with(site, *identities)), "kubeadm")
        assert words in "\n".join(refusal.value.details)
    assert not backend.traffic.changes

    await site.create(directory := site.directory(await config_with(site, own("strong"), own("own"))), "kubeadm")
    assert backend.identities_of(f"{infra_id_of(directory)}-master-0") == {strong.properties["clientId"]}
    assert len(list(backend.store.all(ASSIGNMENTS))) == 1
