import json
from collections import Counter

import pytest

from nodesmith.api import keys
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.core import NODES, PODS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS, START_AT_ZERO_ANNOTATION
from nodesmith.api.policy import POLICIES
from nodesmith.errors import UserError
from nodesmith.insight.plan.apply import namespace_for, three_way
from nodesmith.insight.plan.journal import differences
from nodesmith.insight.reader import reading
from nodesmith.kube.client import HttpClient
from nodesmith.kube.errors import ApiError
from tests.controlplane.masters import MASTERS, PLAIN, add_masters, set_hooks
from tests.controlplane.samples import HOOKS, control_plane_set
from tests.insight.samples import files
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import condition, name_of, patched, phase
from tests.support.draining import DAEMON, add_pod, add_strict_budget, is_evicted, until_evicted
from tests.support.health import add_check
from tests.support.orphans import set_ids_apart
from tests.support.policies import policy


def set_body(world, name, replicas, provider=None):
    labels = {keys.CLUSTER_LABEL: CLUSTER_ID, keys.MACHINE_SET_LABEL: name}
    template = {"metadata": {"labels": labels}, "spec": world.machine_spec(provider)}
    spec = {"replicas": replicas, "selector": {"matchLabels": dict(labels)}, "template": template}
    return {"apiVersion": MACHINE_SETS.api_version, "kind": "MachineSet", "metadata": {"name": name}, "spec": spec}


def named(plan, *actions):
    return sorted(each["name"] for each in plan.as_json()["changes"] if each["action"] in actions)


async def test_plan_writes_nothing_and_run_does_what_it_said(world, user, monkeypatch):
    admin = world.admin
    await world.add_set("shrinks", 2)
    await world.add_set("heals", 1)
    await world.add_set("frees", 1)  # in the same set, a release that came first would make the healing wait
    fleet = [name_of(await world.join(name_of(each))) for each in await world.until_fleet(["Provisioned"] * 4)]
    released, sick, surplus, kept = fleet
    lost = await world.running_machine("lost")
    assert (await user.plan()).changes == []
    astray = json.loads(json.dumps(set_body(world, "astray", 1)).replace(f'"{CLUSTER_ID}"', '"typo"'))
    assert any("label 'typo' fails" in note for note in (await user.plan(files(astray), ask_cloud=False)).notes)

    await world.kill()
    await world.scale("shrinks", 1)
    await add_check(world, selector={"matchLabels": {keys.MACHINE_SET_LABEL: "heals"}})
    await world.set_readiness(sick, "Unknown")
    await admin.patch(MACHINES, released, {"metadata": {"labels": {keys.MACHINE_SET_LABEL: "none"}}})
    await admin.patch(MACHINES, kept, {"spec": {"metadata": {"labels": {"team": "a"}}}})
    await world.backend.destroy(lost["spec"]["providerID"])
    await world.add_machine("stray", metadata={"labels": {keys.MACHINE_SET_LABEL: "grows"}})
    await world.add_machine("installed")
    await world.backend.launch_as_upstream("installed", "", admin.namespace, CLUSTER_ID)
    await add_pod(world, "web", surplus)
    await add_pod(world, "db", surplus, labels={"app": "db"})
    await add_pod(world, "agent", surplus, **DAEMON)
    await add_strict_budget(world)
    world.clock.advance(301)
    grows = set_body(world, "grows", 3)

    methods, send, changes = Counter(), HttpClient._send, world.backend.traffic.changes.total()
    with monkeypatch.context() as patch:
        patch.setattr(
            HttpClient, "_send", lambda self, method, *rest: methods.update([method]) or send(self, method, *rest)
        )
        plan = await user.plan(files(grows))
    assert set(methods) == {"GET"}
    assert world.backend.traffic.changes.total() == changes
    async with reading(user.target, world.clock) as reader:
        with pytest.raises(ApiError, match="only reads"):
            await reader.client.patch(MACHINES, admin.namespace, kept, {})

    foretold = {action: named(plan, action) for action in ("delete", "remediate", "release", "adopt", "launch", "fail")}
    assert foretold == {
        "delete": [surplus],
        "remediate": [sick],
        "release": [released],
        "adopt": ["installed", "stray"],
        "launch": ["stray"],
        "fail": ["lost"],
    }
    [evictions] = [each["evictions"] for each in plan.as_json()["changes"] if each["name"] == surplus]
    assert evictions == [
        {"pod": f"{admin.namespace}/db", "heldBy": ["db-budget"]},
        {"pod": f"{admin.namespace}/web", "heldBy": []},
    ]
    screen = user.sees(plan.draw)
    assert "+ create 2 Machines in grows" in screen
    assert 'metadata.labels.team: none -> "a"' in screen
    assert max(map(len, screen.splitlines())) <= 80

    before = set(map(name_of, await admin.list(MACHINES)))
    await admin.create(MACHINE_SETS, grows)
    world.start()
    await world.until_gone(sick, step=2)
    await world.until_phase("lost", "Failed", step=2)
    await until_evicted(world, "web")
    await world.until_reason(surplus, "Drained", "DrainError")
    after = await world.until_fleet(["Running"] * 2 + ["Provisioned"] * 6 + ["Failed", "Deleting"])
    owners = {name_of(m): m["metadata"].get("ownerReferences", [{}])[0].get("name") for m in after}
    assert Counter(owner for name, owner in owners.items() if name not in before) == Counter(
        change.owner for change in plan.changes if change.action == "create"
    )
    assert (owners["stray"], owners[released]) == ("grows", None)
    assert [each.machine_name for each in await world.backend.instances()].count("installed") == 1
    assert [await is_evicted(world, name) for name in ("db", "agent")] == [False, False]
    assert (await admin.get(NODES, kept))["metadata"]["labels"]["team"] == "a"


@pytest.mark.full
async def test_a_changed_template_shows_the_rollout_that_then_happens(world, user):
    admin = world.admin
    old = [name_of(each) for each in await world.running_set("workers", 3)]
    bigger = set_body(world, "workers", 3, {"instanceType": "m6i.2xlarge"})
    plan = await user.plan(files(bigger))
    assert [change.action for change in plan.changes] == ["apply"]
    assert any("replaces no existing Machine" in note for note in plan.notes)

    await admin.create(POLICIES, {"metadata": {"name": "pool"}, "spec": {"selector": {}, "rollout": {"maxSurge": 1}}})
    await world.until_object(POLICIES, "pool", lambda policy: condition(policy, "UpToDate").get("status") == "True")
    assert not named(await user.plan(files(set_body(world, "workers", 3, {"instanceType": "M6I.xlarge"}))), "create")

    doomed = await user.plan(files(set_body(world, "workers", 3, {"instanceType": "m6i.9xlarge"})))
    assert [change.action for change in doomed.changes] == ["apply", "create", "fail"]
    assert (doomed.held[0].kind, doomed.held[0].reason) == ("MachinePolicy", "Halted")

    plan = await user.plan(files(bigger))
    assert [(change.step, change.action) for change in plan.changes] == list(
        enumerate(["apply", *["create", "delete"] * 3])
    )
    await admin.patch(MACHINE_SETS, "workers", {"spec": bigger["spec"]})
    left = []

    async def rolled():
        machines = {name_of(each): each for each in await admin.list(MACHINES)}
        left.extend(name for name in old if name not in left and name not in machines)
        for name, machine in machines.items():
            if phase(machine) == "Provisioned" and not await admin.get(NODES, name):
                await world.add_node(name, machine["spec"]["providerID"])
        return len(left) == len(old)

    await world.until(rolled)
    assert left == [change.subject.name for change in plan.changes if change.action == "delete"]


@pytest.mark.full
async def test_files_are_merged_as_kubectl_merges_them(world, user):
    await world.kill()
    first = set_body(world, "workers", 0, {"keyName": "old", "tags": [{"name": "a", "value": "1"}]})
    first = patched(first, {"metadata": {"labels": {"dropped": "1", "stays": "1"}, "annotations": {"dropped": "1"}}})
    second = patched(set_body(world, "workers", 0, {"tags": []}), {"metadata": {"labels": {"stays": "2"}}})
    for body in (first, second):
        del body["spec"]["replicas"]
    second["spec"]["deletePolicy"] = None
    apply = user.target.command("kubectl", "apply", "-f", "-", "-o", "json", "--validate=false")
    await user.run(apply, json.dumps(first))
    theirs = {"labels": {"theirs": "1"}, "annotations": {"theirs": "1"}}
    live = await world.admin.patch(
        MACHINE_SETS, "workers", {"metadata": theirs, "spec": {"replicas": 2, "deletePolicy": "Oldest"}}
    )
    assert len(named(await user.plan(files(second)), "create")) == 2

    def visible(body):
        annotations = {key for key in body["metadata"]["annotations"] if "kubectl" not in key}
        return body["spec"], body["metadata"]["labels"], annotations

    assert visible(three_way(live, second)) == visible(json.loads(await user.run(apply, json.dumps(second))))

    moved = patched(second, {"spec": {"selector": {"matchLabels": {keys.MACHINE_SET_LABEL: None}}}})
    with pytest.raises(UserError, match=r"sets.yaml:\d+: spec.selector: selector is immutable"):
        await user.plan(files(moved))
    foreign = await user.plan(files({"apiVersion": "v1", "kind": PODS.kind, "metadata": {"name": "web"}}))
    assert "sets.yaml:1: the plan does not cover Pod web" in foreign.notes


def test_a_long_value_is_shown_where_it_differs():
    image = "/resourceGroups/demo-x7k2p-rg/providers/Microsoft.Compute/galleries/demo/images/rhcos/versions/4.1"
    [line] = differences(*({"metadata": {}, "spec": {"image": image + end}} for end in "89"))
    assert line == 'spec.image: ...demo/images/rhcos/versions/4.18" -> ...demo/images/rhcos/versions/4.19"'


def test_the_files_may_name_the_namespace_but_not_contradict_it():
    placed = files({"apiVersion": MACHINES.api_version, "kind": "Machine", "metadata": {"namespace": "a"}})
    assert (namespace_for([], ""), namespace_for(placed, "")) == (keys.DEFAULT_NAMESPACE, "a")
    with pytest.raises(UserError, match="is 'a', but the plan is for 'b'"):
        namespace_for(placed, "b")


@pytest.mark.full
async def test_a_control_plane_rolls_only_where_etcd_is_guarded(world, user):
    spec = await add_masters(world)
    await world.kill()
    body = {"apiVersion": CONTROL_PLANE_SETS.api_version, "kind": CONTROL_PLANE_SETS.kind}
    body = patched(body | control_plane_set(spec | {"instanceType": "m5.large"}), {"spec": {"state": "Active"}})
    plan = await user.plan(files(body))
    assert (named(plan, "adopt"), named(plan, "create", "delete")) == (MASTERS, [])
    assert [blocker.reason for blocker in plan.held] == ["NoEtcdHook"]

    for name in MASTERS:
        await set_hooks(world, name, HOOKS)
    plan = await user.plan(files(body))
    assert [change.action for change in plan.changes if change.action in ("create", "delete")] == [
        "create",
        "delete",
    ] * 3
    assert (named(plan, "delete"), plan.held) == (MASTERS, [])
    assert "waits for the hooks EtcdQuorumOperator" in user.sees(plan.draw)


@pytest.mark.full
async def test_a_policy_that_deletes_orphans_and_replaces_the_failed(world, user):
    set_ids_apart(world.backend.ec2)
    await world.running_set("workers", 1, provider=PLAIN)
    await world.add_set("broken", 1, PLAIN | {"instanceType": "m6i.9xlarge"})
    failed, _ = map(name_of, await world.until_fleet(["Failed", "Running"]))
    orphan = world.backend.add_instance("workers-bcdfg")
    await world.kill()
    world.clock.advance(7200)
    assert (await user.plan()).changes == []

    spec = {"selector": {}, "orphans": {"action": "Delete"}, "failedMachines": {}}
    policy = {"apiVersion": POLICIES.api_version, "kind": POLICIES.kind, "metadata": {"name": "tidy"}, "spec": spec}
    plan = await user.plan(files(policy, set_body(world, "broken", 1, PLAIN)))
    assert named(plan, "delete") == [failed]

    reporting = {"metadata": {"name": "tidy"}, "spec": {"selector": {}, "orphans": {}}}
    await world.admin.create(POLICIES, reporting)
    await world.admin.patch(POLICIES, "tidy", {"status": {"leaks": [orphan.id]}}, "status")
    plan = await user.plan(files(policy, set_body(world, "broken", 1, PLAIN)))
    assert named(plan, "delete") == [failed, orphan.id]
    assert (len(named(plan, "create")), plan.held) == (1, [])
    assert not world.backend.sent("TerminateInstances")


async def test_more_machines_than_the_limit_are_refused_before_any_is_rehearsed(world, user):
    await world.kill()
    with pytest.raises(UserError, match=r"sets.yaml:\d+: spec.replicas: 2000000000 is more than the 10,000"):
        await user.plan(files(set_body(world, "huge", 2_000_000_000)))
    with pytest.raises(UserError, match="would create 200,000 Machines, and a plan covers at most 10,000"):
        await user.plan(files(*(set_body(world, f"set{number}", 10_000) for number in range(20))))

    await world.add_set("stored", 2_000_000_000)
    plan = await user.plan()
    assert plan.changes == []
    assert [(each.name, each.reason) for each in plan.held] == [("stored", "InvalidSpec")]


@pytest.mark.parametrize("bound", ["MOST_CHANGES", "MOST_VISITS"])
async def test_a_rollout_that_never_ends_is_cut_short(world, user, monkeypatch, bound):
    await world.kill()
    monkeypatch.setattr(f"nodesmith.insight.plan.world.{bound}", 30)
    endless = policy(rollout={"maxAge": "2s", "readyTimeout": "1s", "maxSurge": "100%"})
    plan = await user.plan(files(set_body(world, "workers", 5), endless), ask_cloud=False)
    assert len(plan.changes) < 100
    assert any("a plan covers only the first" in note for note in plan.notes)


async def test_a_set_that_starts_at_zero_is_planned_with_no_machine(world, user):
    usual = patched(set_body(world, "new", 1), {"spec": {"replicas": None}})
    empty = patched(usual, {"metadata": {"annotations": {START_AT_ZERO_ANNOTATION: "true"}}})

    assert len(named(await user.plan(files(usual), ask_cloud=False), "create")) == 1
    assert [each["kind"] for each in (await user.plan(files(empty), ask_cloud=False)).as_json()["changes"]] == [
        "MachineSet"
    ]
