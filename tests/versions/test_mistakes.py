"""What an upgrade must leave alone, and what it does when something works against it."""

import itertools
import json

import pytest

from nodesmith.api.controlplane import CONTROL_PLANE_SETS, MACHINE_TYPE
from nodesmith.api.findings import Severity
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.api.upgrade import REPLACED_ANNOTATION, noting_replaced, reversions
from nodesmith.controllers.machineset.decisions import problem
from nodesmith.errors import UserError
from nodesmith.upgrade import checks, steps, user_data
from nodesmith.upgrade.facts import OWN_POLICY
from nodesmith.upgrade.versions import Version
from tests.admission.samples import machine_set, reviewer, spec
from tests.chaos.machines import staying
from tests.support.cluster import name_of, patched
from tests.support.policies import policy, until_up_to_date
from tests.versions import test_decisions as tables
from tests.versions.kubeadm_cluster import NEW, OLD, kubeadm_cluster, naming
from tests.versions.test_command import without_etcd

__all__ = ["without_etcd"]


@pytest.fixture
async def cluster(world, monkeypatch):
    async with kubeadm_cluster(world, monkeypatch) as cluster:
        yield cluster


async def test_a_users_policy_that_has_the_name_of_the_upgrades_own_is_kept(cluster):
    spec = {"selector": {"matchLabels": {"pool": "gpu"}}, "rollout": {"paused": True}}
    await cluster.admin.create(POLICIES, {"metadata": {"name": OWN_POLICY}, "spec": spec})

    await cluster.upgrade(OLD)

    assert list(map(name_of, await cluster.admin.list(POLICIES))) == [OWN_POLICY]
    with pytest.raises(UserError, match=f"cannot upgrade .* MachineSet workers, .* {OWN_POLICY} is taken"):
        await cluster.upgrade(dry_run=True)


@pytest.mark.full
async def test_a_template_that_is_put_back_halts_the_upgrade(cluster):
    admin, run = cluster.admin, cluster.start()
    earlier = {"spec": {"template": {MACHINE_TYPE: {"spec": {"providerSpec": {"value": naming("master")}}}}}}

    async def is_following():
        return cluster.said and cluster.said[-1].startswith("Masters: ")

    await cluster.world.until(is_following, step=1)
    await admin.patch(CONTROL_PLANE_SETS, "cluster", earlier)

    with pytest.raises(UserError, match=r"halted: something changed ControlPlaneMachineSet cluster back.*git"):
        await cluster.until_done(run)
    assert sum(f"now has the user data master-{NEW}" in line for line in cluster.said) == 1


@pytest.mark.full
@pytest.mark.long
async def test_an_old_manifest_that_no_webhook_refuses_takes_no_worker_back(cluster):
    admin, world = cluster.admin, cluster.world
    await cluster.upgrade()
    upgraded = await cluster.kubelets()
    await admin.create(POLICIES, policy(rollout={"maxSurge": 1, "maxUnavailable": 1}))
    await until_up_to_date(world, "Complete")

    earlier = {"template": {"spec": {"providerSpec": {"value": naming("worker")}}}}
    await admin.patch(MACHINE_SETS, "workers", {"spec": earlier | {"replicas": 2}})
    refusal = await world.until_reason("workers", "Scalable", "InvalidSpec", resource=MACHINE_SETS)
    assert f"userDataSecret.name: `nodesmith upgrade` replaced 'worker' with 'worker-{NEW}'" in refusal["message"]
    await until_up_to_date(world, "Rolling")
    await world.clock.elapse(5)
    assert [name_of(each) for each in staying(await admin.list(MACHINES))] == sorted(upgraded)

    await cluster.upgrade()
    await cluster.until_running(3)
    assert set((await cluster.kubelets()).values()) == {NEW}


def upgraded_set(*values, written=None):
    """Return a set that upgrades took through these providerSpecs, and that now has the last or `written`."""
    annotations = {}
    for old, new in itertools.pairwise(values):
        annotations = noting_replaced(annotations, old, new)
    return machine_set(spec("gcp", written or values[-1]), metadata={"annotations": annotations})


def booting(image, secret, **disk):
    return naming(secret) | {"disks": [{"boot": True, "image": image, **disk}]}


FIRST, SECOND, THIRD = booting("a", "w", type="pd-ssd"), booting("b", "w-2"), booting("c", "w-3")
APPLIES = {
    "the manifest from before": ([FIRST, SECOND], FIRST, ["disks[0].image", "userDataSecret.name"]),
    "one from two upgrades ago": ([FIRST, SECOND, THIRD], FIRST, ["disks[0].image", "userDataSecret.name"]),
    "only the Secret was copied to it": ([FIRST, SECOND], booting("a", "w-2"), ["disks[0].image"]),
    "an updated one": ([FIRST, SECOND], booting("b", "w-2", type="pd-ssd"), []),
    "other values": ([FIRST, SECOND], THIRD, []),
    "a value that a later upgrade brought back": ([FIRST, SECOND, FIRST], FIRST, []),
}


@pytest.mark.parametrize(("history", "written", "refused"), APPLIES.values(), ids=list(APPLIES))
def test_the_webhook_and_the_set_refuse_what_an_upgrade_replaced(history, written, refused):
    def refusals(body, old):
        errors = [each for each in reviewer().validate(body, old) if each.severity is Severity.ERROR]
        return sorted(each.field.removeprefix("spec.template.spec.providerSpec.value.") for each in errors)

    stored, applied = upgraded_set(*history), upgraded_set(*history, written=written)
    unmarked = {"metadata": {"annotations": None}}
    assert refusals(applied, stored) == refused
    assert refusals(patched(applied, unmarked), stored) == refused  # as by `kubectl replace`
    assert refusals(patched(applied, unmarked), patched(stored, unmarked)) == []
    assert refusals(patched(applied, unmarked), applied) == []
    assert bool(problem(MACHINE_SETS.decode(json.dumps(applied).encode()))) == bool(refused)


def test_the_webhook_refuses_an_export_from_between_two_upgrades_although_it_brings_its_own_note():
    def is_refused(body, old):
        return any(each.severity is Severity.ERROR for each in reviewer().validate(body, old))

    stored = upgraded_set(FIRST, SECOND, THIRD)
    assert is_refused(upgraded_set(FIRST, SECOND), stored)
    assert not is_refused(upgraded_set(FIRST, SECOND, THIRD, SECOND), stored)  # the command's own write


@pytest.mark.parametrize("damaged", ["", "{", "[]", '{"userDataSecret.name": []}', '{"userDataSecret.name": 1}'])
def test_a_damaged_note_of_what_was_replaced_holds_nothing_up(damaged):
    assert reversions({REPLACED_ANNOTATION: damaged}, FIRST) == {}
    assert reversions(noting_replaced({REPLACED_ANNOTATION: damaged}, FIRST, SECOND), FIRST)


def test_a_master_whose_template_was_put_back_does_not_forbid_the_run_that_mends_it():
    masters = [*(tables.member(f"m{index}", tables.NEW) for index in range(3)), tables.booting("m3")]
    config = {"kubernetesVersion": NEW}
    facts = tables.cluster(tables.NEW, template=tables.OLD, masters=masters, config=config)
    assert checks.problems(facts, tables.NEW) == []
    assert "m3 is not healthy" in str(checks.problems(facts, Version(1, 34, 9)))


def test_a_machine_has_the_users_patch_though_defaults_were_added_to_its_lists():
    patch = {"disks": [{"boot": True, "image": "new"}]}
    spec = tables.spec_for(tables.NEW)
    stored = spec | {"disks": [{"boot": True, "image": "new", "type": "pd-standard"}]}
    members = [tables.member("w1", tables.OLD, spec=stored)]
    facts = tables.at_workers(tables.NEW, members, patch=patch, spec=spec | patch)
    assert "w1 has the template" in str(steps.next_step(facts, tables.NEW, tables.TIMEOUT))


def test_crictl_keeps_its_version_since_it_has_no_release_for_most_of_kubernetes():
    text = "CRICTL_VERSION=v1.33.0\napt-get install cri-tools=1.33.0-1.1 kubeadm={v}-1.1\n"
    old, new = (text.format(v=each).encode() for each in ("1.33.0", "1.34.3"))
    assert user_data.rewritten(old, Version(1, 33, 0), tables.NEW) == new
    assert user_data.versions_in(new, [Version(1, 33, 0), tables.NEW]) == [tables.NEW]
