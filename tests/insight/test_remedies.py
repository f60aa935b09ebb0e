"""Suggested commands, and their undos, are run with the real kubectl."""

import itertools
import json

import msgspec
import pytest

from nodesmith.api import keys
from nodesmith.api.core import NODES, SECRETS
from nodesmith.api.healthcheck import HEALTH_CHECKS, PAUSED_ANNOTATION
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.cloud.errors import LostSecret
from nodesmith.controllers.autoscaling.clusterautoscaler.objects import DEPLOYMENTS
from nodesmith.controllers.health.decisions import limit
from nodesmith.controllers.machine import reports
from nodesmith.controllers.state.report import status_patch
from nodesmith.controllers.uninstall.credentials import LOST
from nodesmith.insight import evictions, remedies
from nodesmith.kube.lease import LEASES, claim
from nodesmith.providers.gcp.simulator.wire import Refusal
from tests.insight.samples import budget
from tests.support.backend import USER_DATA_SECRET
from tests.support.cluster import BUDGETS, name_of
from tests.support.draining import add_pod
from tests.support.health import add_check, until_check
from tests.support.policies import add_fallback, policy, retype


async def there_and_back(user, about, resource, name, editors=("", "")):
    """Run the first command that `why` gives and then its undo. Returns the spec as it was in between."""

    async def state():
        found = await user.world.admin.get(resource, name)
        return found["spec"], found["metadata"].get("annotations", {}).get(PAUSED_ANNOTATION)

    before, answer = await state(), await user.why(about)
    remedy = answer.as_json()["blocker"]["remedies"][0]
    assert remedy["command"] == answer.as_json()["blocker"]["commands"][0]
    assert not remedy["irreversible"]
    assert f"\n    {remedy['undo']}\n" in user.sees(answer.draw)
    await user.run(remedy["command"], KUBE_EDITOR=editors[0])
    between = await state()
    await user.run(remedy["undo"], KUBE_EDITOR=editors[1])
    assert between != before == await state()
    return between[0]


async def test_a_budget_keeps_its_form_so_that_its_manifest_still_applies(world, user):
    await world.running_machine("m1")
    await add_pod(world, "db", "m1", labels={"app": "db"})
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}}
    manifest = {"apiVersion": "policy/v1", "kind": BUDGETS.kind, "metadata": {"name": "db"}, "spec": spec}
    apply = user.target.command("kubectl", "apply", "-f", "-")
    await user.run(apply, json.dumps(manifest))

    async def count_pods():
        generation = (await world.admin.get(BUDGETS, "db"))["metadata"]["generation"]
        counts = dict.fromkeys(("currentHealthy", "desiredHealthy", "expectedPods"), 6)
        await world.admin.patch(BUDGETS, "db", {"status": counts | {"observedGeneration": generation}}, "status")

    await count_pods()
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Drained", "DrainError")
    await world.kill()
    await user.run(*(await user.why("m1")).blocker.commands)
    assert (await world.admin.get(BUDGETS, "db"))["spec"] == spec | {"maxUnavailable": 1}
    await user.run(apply, json.dumps(manifest))

    [while_stale] = (await user.why("m1")).blocker.commands
    assert "Allowed disruptions" in await user.run(while_stale)
    await count_pods()
    assert await there_and_back(user, "m1", BUDGETS, "db") == spec | {"maxUnavailable": 1}


def allowed(path, value, total, healthy):
    """How many evictions a budget allows, as Kubernetes' disruption controller works it out."""
    count = -(-int(value[:-1]) * total // 100) if isinstance(value, str) else value
    return healthy - (count if path == "spec.minAvailable" else max(total - count, 0))


@pytest.mark.parametrize(
    ("field", "strict", "tighter"),
    [("minAvailable", 500, 1), ("minAvailable", "100%", 1), ("maxUnavailable", 0, -1), ("maxUnavailable", "0%", -1)],
)
def test_a_budget_is_loosened_by_the_least_that_allows_an_eviction(field, strict, tighter):
    for total in (1, 2, 3, 7, 20, 99, 100, 101, 333):
        for healthy in range(1, total + 1):
            status = {"currentHealthy": healthy, "desiredHealthy": total, "expectedPods": total}
            path, old, new = evictions.loosening(budget(status=status, **{field: strict}))
            assert (path, old, type(new)) == (f"spec.{field}", strict, type(strict))
            assert allowed(path, new, total, healthy) >= 1
            nearer = f"{int(new[:-1]) + tighter}%" if isinstance(new, str) else new + tighter
            assert allowed(path, nearer, total, healthy) < 1


def test_max_unhealthy_is_raised_by_the_least_in_its_own_form():
    assert [remedies.least_max_unhealthy(written, 10, 7) for written in (1, "1", "10%")] == [3, "3", "30%"]
    for healthy, total in itertools.combinations(range(120), 2):
        percent = int(remedies.least_max_unhealthy("0%", total, healthy)[:-1])
        assert limit(f"{percent - 1}%", total) < total - healthy <= limit(f"{percent}%", total)


async def test_a_health_check_is_loosened_and_resumed_and_put_back(world, user):
    [sick, _] = map(name_of, await world.running_set("workers", 2))
    await add_check(world, maxUnhealthy="40%")
    await world.set_readiness(sick, "Unknown")
    await until_check(world, "RemediationAllowed", "TooManyUnhealthy")
    await world.kill()
    assert (await there_and_back(user, "mhc/check", HEALTH_CHECKS, "check"))["maxUnhealthy"] == "50%"

    await world.admin.patch(HEALTH_CHECKS, "check", {"metadata": {"annotations": {PAUSED_ANNOTATION: "Ann's $x"}}})
    await there_and_back(user, "mhc/check", HEALTH_CHECKS, "check")


@pytest.mark.full
async def test_a_policy_is_resumed_and_a_set_is_edited_and_both_are_put_back(world, user):
    await world.running_set("workers", 1)
    await world.admin.create(POLICIES, policy(rollout={"paused": True}))
    await retype(world, "workers", "m5.large")
    await world.until_reason("pool", "UpToDate", "Paused", resource=POLICIES)
    await world.kill()
    assert not (await there_and_back(user, "pool", POLICIES, "pool"))["rollout"].get("paused")

    world.start()
    await world.scale("workers", 77_777)
    await world.until_reason("workers", "Scalable", "InvalidSpec", resource=MACHINE_SETS)
    await world.kill()
    editors = ("sed -i.old s/77777/7777/", "sed -i.old s/:.7777$/:\\ 77777/")
    assert (await there_and_back(user, "workers", MACHINE_SETS, "workers", editors))["replicas"] == 7777


@pytest.mark.full
async def test_a_go_controller_is_stopped_and_gets_its_replicas_back(world, user):
    await world.kill()
    await world.add_machine("m1")
    name, labels = "machine-api-controllers", {"app": "go"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "go", "image": "go"}]}}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    await world.admin.create(DEPLOYMENTS, {"metadata": {"name": name}, "spec": spec})
    held = claim(None, "go_1", 3600, world.clock.now())
    await world.admin.create(LEASES, {"metadata": {"name": "cluster-api-provider-aws-leader"}, "spec": held})
    assert (await there_and_back(user, "m1", DEPLOYMENTS, name))["replicas"] == 0


@pytest.mark.full
async def test_a_missing_secret_is_created_and_removed_again(world, user, tmp_path):
    await world.admin.delete(SECRETS, USER_DATA_SECRET)
    await world.restart()
    await world.add_machine("m1")
    await world.until_reason("m1", "Settled", "MissingInput")
    [create] = (await user.why("m1")).blocker.remedies
    (folder := tmp_path / "keys").mkdir()
    (folder / "userData").write_text("{}")
    await user.run(create.text.replace("FOLDER", str(folder)))
    await world.until_phase("m1", "Provisioned")
    await user.run(create.undo)
    assert await world.admin.get(SECRETS, USER_DATA_SECRET) is None


@pytest.mark.full
async def test_a_deletion_and_a_finalizers_removal_say_that_they_are_final(world, user):
    await world.running_machine("m1", metadata={"finalizers": ["example.com/a", "example.com/b"]})
    await world.admin.delete(NODES, "m1")

    async def follow(reason):
        answer = await user.why("m1")
        [remedy] = answer.as_json()["blocker"]["remedies"]
        assert (answer.blocker.reason, remedy["irreversible"], remedy["undo"]) == (reason, True, None)
        assert "This cannot be undone: " in user.sees(answer.draw)
        await user.run(remedy["command"] + (" --wait=false" if " delete " in remedy["command"] else ""))

    await follow("NodeMissing")
    await world.until_machine("m1", lambda machine: len(machine["metadata"]["finalizers"]) == 2, step=2)
    await follow("Finalizers")
    assert (await world.admin.get(MACHINES, "m1"))["metadata"]["finalizers"] == ["example.com/b"]
    await follow("Finalizers")
    await world.until_gone("m1")


@pytest.mark.full
async def test_a_machine_whose_secret_went_with_its_namespace_is_let_go(world, user):
    await world.kill()
    await world.add_machine("m1", metadata={"finalizers": ["example.com/a", keys.FINALIZER]})
    await world.admin.delete(MACHINES, "m1")
    machine = MACHINES.decode(json.dumps(await world.admin.get(MACHINES, "m1")).encode())
    lost = LostSecret(LOST.format(namespace=machine.namespace, name="key"), secret=(machine.namespace, "key"))
    held = status_patch(machine, reports.obstructed("Settled", lost), world.clock.now())
    await world.admin.patch(MACHINES, "m1", json.loads(msgspec.json.encode(held)), "status")
    [remedy] = (await user.why("m1")).blocker.remedies
    assert remedy.irreversible
    await user.run(remedy.text)
    assert (await world.admin.get(MACHINES, "m1"))["metadata"]["finalizers"] == ["example.com/a"]


@pytest.mark.parametrize("cloud", ["gcp"])
async def test_a_full_subnet_is_not_blamed_on_a_quota_and_buys_nothing_dearer(world, user):
    refusals = world.backend.state.doomed["insert"]
    refusals += [Refusal(400, "IP_SPACE_EXHAUSTED", "IP space of the subnetwork is exhausted.")] * 50
    await add_fallback(world, {"onDemand": True})
    await world.add_set("a", 1, {"provisioningModel": "Spot"})
    [machine] = await world.until_fleet(["Provisioning"])
    await world.until(lambda: len(refusals) < 48, step=20)

    async def shortage():
        blocker = (await user.why(name_of(machine))).blocker
        return blocker if blocker.reason == "NoCapacity" else None

    blocker = await world.until(shortage, step=1)
    assert blocker.advice.startswith("Free an address")
    assert "raise the quota" not in blocker.message
    assert {each.body["scheduling"]["provisioningModel"] for each in world.backend.inserts()} == {"SPOT"}
