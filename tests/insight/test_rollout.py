"""`nodesmith rollout`, mostly with no controller running: the tests write the statuses."""

import asyncio
import contextlib
from dataclasses import replace

import msgspec
import pytest
from typer.testing import CliRunner

from nodesmith.api.core import NODES, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.cli import app
from nodesmith.clock import Clock
from nodesmith.errors import UserError
from nodesmith.insight.rollout.follow import REFUSAL_SECONDS, follow
from nodesmith.insight.rollout.steer import Verb, steer
from nodesmith.insight.rollout.subject import policy_name
from nodesmith.insight.rollout.verdict import SecretVersion, Seen, State, judge, remarks
from nodesmith.kube.client import HttpClient
from nodesmith.kube.errors import ApiError, Forbidden
from nodesmith.kube.lease import LEASES
from nodesmith.operator.upstream_leases import LEASE_NAME
from nodesmith.terminal import Target
from tests.support.backend import USER_DATA_SECRET
from tests.support.clock import eventually
from tests.support.cluster import name_of, patched, phase, until_allowed, write_account
from tests.support.policies import policy, retype


def status(reason="Complete", accepted="", uid="a1", **changes):
    conditions = [
        {"type": "Accepted", "status": str(not accepted), "reason": accepted, "message": "because"},
        {"type": "UpToDate", "status": str(reason == "Complete"), "reason": reason, "message": "details"},
    ]
    progress = {"name": "a", "uid": uid, "setGeneration": 1, "userDataVersion": "7"} | changes.pop("progress", {})
    counts = {"machineSets": 1, "replicas": 2, "updated": 2, "available": 2}
    return {"observedGeneration": 1, "conditions": conditions, "rollouts": [progress], **counts, **changes}


def seen(stored, generation=1, sets=(("a", "a1", 1),), older=False, ready=1, **rest):
    def decoded(resource, body):
        return resource.decode(msgspec.json.encode(body))

    ours = decoded(POLICIES, patched(policy(rollout={}), {"metadata": {"generation": generation}, "status": stored}))
    rival = decoded(POLICIES, policy("older", rollout={}))
    size = {"spec": {"replicas": 2}, "status": {"availableReplicas": ready}}
    found = [decoded(MACHINE_SETS, {"metadata": {"name": n, "uid": u, "generation": g}} | size) for n, u, g in sets]
    return Seen(ours, [rival, ours] if older else [ours], found, **rest)


VERDICTS = {
    "complete": (seen(status()), State.COMPLETE, "2 of 2 replicas updated"),
    "kept drift is complete": (seen(status("DriftKept")), State.COMPLETE, "is complete"),
    "rolling": (seen(status("Rolling", updated=1)), State.UNDER_WAY, "Rolling: 1 of 2 replicas updated"),
    "a new pool": (seen(status(updated=0, available=0)), State.UNDER_WAY, "Waiting for a first available Machine"),
    "a new set": (seen(status(updated=1, available=1), ready=0), State.UNDER_WAY, "available Machine in a:"),
    "a set that has lost or added a Machine": (seen(status(updated=1, available=1)), State.COMPLETE, "1 of 2"),
    "paused": (seen(status("Paused")), State.UNDER_WAY, "Paused"),
    "held": (seen(status("Held")), State.UNDER_WAY, "Held"),
    "halted": (seen(status("Halted")), State.FAILED, "has halted: details"),
    "invalid": (seen(status(accepted="InvalidSpec"), sets=()), State.FAILED, "not accepted (InvalidSpec)"),
    "no sets": (seen(status(accepted="NoMachineSets", machineSets=0), sets=()), State.FAILED, "NoMachineSets"),
    "conflict": (seen(status(accepted="Conflict"), older=True), State.FAILED, "Conflict"),
    "no status": (seen({}), State.STALE, "latest spec"),
    "an invalid spec was edited": (seen(status(accepted="InvalidSpec"), generation=2), State.STALE, "latest spec"),
    "the first set has come": (seen(status(accepted="NoMachineSets", machineSets=0)), State.STALE, "selects"),
    "the rival has gone": (seen(status(accepted="Conflict")), State.STALE, "which policies"),
    "a rival has come": (seen(status(), older=True), State.STALE, "which policies"),
    "an older controller": (seen(status(progress={"setGeneration": 0})), State.STALE, "may be older"),
    "the same Secret": (seen(status(), user_data={"a": SecretVersion("boot", "7")}), State.COMPLETE, "complete"),
}
CHANGES = {
    "the policy": ({"generation": 2}, "policy's latest spec"),
    "a set": ({"sets": [("a", "a1", 2)]}, "MachineSet a"),
    "a set made again": ({"sets": [("a", "a2", 1)]}, "selects"),
    "another set": ({"sets": [("a", "a1", 1), ("b", "b1", 1)]}, "selects"),
    "no set": ({"sets": []}, "selects"),
    "the Secret": ({"user_data": {"a": SecretVersion("boot", "8")}}, "Secret boot"),
}


@pytest.mark.parametrize(("given", "state", "words"), VERDICTS.values(), ids=list(VERDICTS))
def test_verdict(given, state, words):
    verdict = judge(given)
    assert verdict.state is state
    assert words in verdict.line


@pytest.mark.parametrize("reason", ["Complete", "DriftKept", "Halted"])
@pytest.mark.parametrize(("change", "words"), CHANGES.values(), ids=list(CHANGES))
def test_a_status_that_predates_a_change_ends_nothing(reason, change, words):
    verdict = judge(seen(status(reason), **change))
    assert verdict.state is State.STALE
    assert words in verdict.line


def test_kept_drift_gets_a_line():
    assert remarks(seen(status("DriftKept"))) == ["DriftKept: details"]
    assert remarks(seen(status())) == []


@pytest.mark.parametrize(
    "words", ["pool", "machinepolicy/pool", "MachinePolicy pool", "machinepolicies.nodesmith.dev/pool"]
)
def test_names(words):
    assert policy_name(words.split()) == "pool"


@pytest.mark.parametrize("words", ["machineset/pool", "a b", "machinepolicy/", "a?b", "..", "machinepolicy a b"])
def test_bad_names(words):
    with pytest.raises(UserError):
        policy_name(words.split())


@pytest.fixture
def target(admin, api_server):
    return Target(admin.namespace, "", str(api_server.kubeconfig))


async def add_pool(admin, reason="Complete", **rollout):
    """Make a set and its policy, whose status is current. Returns what stores another status."""
    secret = await admin.create(SECRETS, {"metadata": {"name": "boot"}, "stringData": {"userData": "one"}})
    value = {"kind": "AWSMachineProviderConfig", "userDataSecret": {"name": "boot"}}
    spec = {"selector": {}, "template": {"spec": {"providerSpec": {"value": value}}}}
    made = await admin.create(MACHINE_SETS, {"metadata": {"name": "a"}, "spec": spec})
    await admin.create(POLICIES, policy(rollout=rollout))

    async def store(reason, version=secret["metadata"]["resourceVersion"], **changes):
        stored = status(reason, uid=made["metadata"]["uid"], progress={"userDataVersion": version}, **changes)
        for condition in stored["conditions"]:
            condition["lastTransitionTime"] = "2020-01-01T00:00:00Z"
        await admin.patch(POLICIES, "pool", {"status": stored}, "status")

    await store(reason)
    return store


@contextlib.asynccontextmanager
async def following(target, clock, **options):
    lines = []
    task = asyncio.create_task(follow(target, "pool", clock, lines.append, **options))

    async def until(words):
        await eventually(lambda: any(words in line for line in lines) or task.done(), clock, step=1)
        assert any(words in line for line in lines), task.exception()

    try:
        yield task, lines, until
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def limited(admin, api_server, target, tmp_path, *verbs):
    """Return the target of a user who has only these verbs, on policies and sets."""
    rules = [
        {"apiGroups": [each.group], "resources": [each.plural], "verbs": verbs} for each in (POLICIES, MACHINE_SETS)
    ]
    await write_account(admin.client, api_server, admin.namespace, rules, tmp_path / "limited")
    account = {"namespace": "kube-system", "name": admin.namespace}
    await until_allowed(admin.client, account, verb=verbs[0], group=POLICIES.group, resource=POLICIES.plural)
    return replace(target, kubeconfig=str(tmp_path / "limited"))


def fail_requests(monkeypatch):
    """Return a list. While it holds an error, the command's requests fail with that."""
    errors, real = [], HttpClient.request

    async def request(client, *arguments, **options):
        if errors and client.read_only:
            raise errors[0]
        return await real(client, *arguments, **options)

    monkeypatch.setattr(HttpClient, "request", request)
    return errors


async def test_status_says_each_change_once_and_outlasts_an_outage(admin, target, clock, monkeypatch):
    store, errors = await add_pool(admin, "Paused"), fail_requests(monkeypatch)
    async with following(target, clock) as (task, lines, until):
        await until("Paused")
        errors.append(ApiError(0, "no answer"))
        await until("retrying")
        await clock.elapse(2 * REFUSAL_SECONDS, step=20)
        await store("Rolling", updated=1)
        errors.clear()
        await until("Rolling")
        await store("Complete")
        await until("is complete")
        await task
    assert [line.split()[0] for line in lines] == ["Paused:", "Cannot", "Rolling:", "The"]


async def test_status_gives_up_on_a_lasting_refusal(admin, target, clock, monkeypatch):
    await add_pool(admin, "Rolling")
    errors = fail_requests(monkeypatch)
    async with following(target, clock) as (task, _, until):
        await until("Rolling")
        errors.append(Forbidden(403, "no"))
        await until("retrying")
        await eventually(task.done, clock, step=30)
        with pytest.raises(UserError, match="check the credentials"):
            await task


async def test_with_the_controller_down_new_user_data_times_out(admin, target, clock):
    await add_pool(admin, userDataChanges="Replace")
    await follow(target, "pool", clock, lambda _: None, watch=False)
    spec = {"holderIdentity": "gone", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"}
    await admin.create(LEASES, {"metadata": {"name": LEASE_NAME}, "spec": spec})
    await admin.patch(SECRETS, "boot", {"stringData": {"userData": "two"}})
    async with following(target, clock, timeout=1800) as (task, _, until):
        await until("The rollout cannot progress")
        clock.advance(1800)
        with pytest.raises(UserError, match=r"timed out.*Secret boot.*The rollout cannot progress"):
            await task


async def test_a_user_with_few_rights_is_told_what_they_lack(admin, api_server, target, clock, tmp_path):
    await add_pool(admin, userDataChanges="Replace", imageChanges="Replace")
    viewer, lines = await limited(admin, api_server, target, tmp_path, "get", "list"), []
    await follow(viewer, "pool", clock, lines.append)
    assert f"note: you are not allowed to get the Secret {admin.namespace}/boot" in lines[0]
    assert "note: you are not allowed to patch machinepolicies" in lines[1]
    with pytest.raises(UserError, match=r"refused to set spec\.rollout\.paused .* cannot patch"):
        await steer(viewer, "pool", Verb.PAUSE, clock)


@pytest.mark.parametrize("code", [400, 422])
async def test_status_goes_on_if_admission_denies_its_request_for_images(admin, target, clock, monkeypatch, code):
    async def denied(*_, **__):
        raise ApiError(code, "only git may change a policy")

    await add_pool(admin, imageChanges="Replace")
    monkeypatch.setattr(HttpClient, "patch", denied)
    lines = []
    await follow(target, "pool", clock, lines.append)
    assert "only git may change a policy" in lines[0]
    assert "is complete" in lines[1]


async def test_restart_goes_by_the_servers_clock(admin, target, clock):
    await add_pool(admin)
    clock.advance(-3600)
    before = await admin.create(MACHINES, {"metadata": {"name": "before"}, "spec": {}})
    assert await steer(target, "pool", Verb.RESTART, clock) == "machinepolicy.nodesmith.dev/pool restarted"
    after = await admin.create(MACHINES, {"metadata": {"name": "after"}, "spec": {}})
    stamp = (await admin.get(POLICIES, "pool"))["spec"]["rollout"]["restartedAt"]
    assert before["metadata"]["creationTimestamp"] < stamp <= after["metadata"]["creationTimestamp"]


async def test_a_crd_that_drops_the_field_is_reported(admin, target, clock, monkeypatch):
    async def setting(*_):
        return "fieldOfALaterRelease", "2020-01-01T00:00:00Z"

    await add_pool(admin)
    monkeypatch.setattr("nodesmith.insight.rollout.steer._setting", setting)
    with pytest.raises(UserError, match="CRD is too old"):
        await steer(target, "pool", Verb.RESTART, clock)


async def test_the_command_line(admin, target, monkeypatch):
    async def run(*words):
        flags = ["-n", target.namespace, "--kubeconfig", target.kubeconfig]
        result = await asyncio.to_thread(CliRunner().invoke, app, ["rollout", *words, *flags])
        return result.exit_code, result.output + str(result.exception or "")

    async def says(code, text, *words):
        status, output = await run(*words)
        assert (status, text in output) == (code, True), output

    # Only the main thread may handle signals.
    monkeypatch.setattr("nodesmith.cli.rollout.run_until_signalled", lambda work: asyncio.run(work) is None)
    store = await add_pool(admin, "Halted")
    await admin.create(POLICIES, policy("drains", drain={"deadline": "1h"}))
    await says(1, "has halted", "status", "machinepolicy/pool")
    await store("Rolling")
    await says(1, "is not complete", "status", "pool", "--watch=false")
    await store("DriftKept")
    await says(0, "DriftKept", "status", "machinepolicy", "pool", "--timeout=30m")
    await says(2, "not a duration", "status", "pool", "--timeout=30")
    for verb in ("status", "pause"):
        await says(1, "did you mean `pool`?", verb, "poll")
        await says(1, "has no spec.rollout", verb, "drains")
    await says(0, "pool paused", "pause", "pool")
    await says(0, "already paused", "pause", "pool")
    await says(1, "is paused, so it was not restarted", "restart", "pool")
    await says(0, "once it is resumed", "retry", "pool")
    await says(0, "pool resumed", "resume", "pool")
    stored = (await admin.get(POLICIES, "pool"))["spec"]["rollout"]
    assert {"paused", "restartedAt", "retriedAt"} & stored.keys() == {"retriedAt"}

    for typed, offered in (("", "pool"), ("machinepolicy/p", "machinepolicy/pool")):
        words = f"nodesmith rollout status -n {target.namespace} --kubeconfig {target.kubeconfig} {typed}"
        environ = {"_NODESMITH_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": "7"}
        result = await asyncio.to_thread(CliRunner().invoke, app, [], env=environ, prog_name="nodesmith")
        assert result.output.split() == [offered]


@pytest.mark.full
async def test_with_the_controllers(world, clock):
    async def replaced(names):
        """Let new Machines join until the command ends, which must not be before the old ones are gone."""
        async with following(target, clock) as (task, _, _until):

            async def ended():
                for machine in await admin.list(MACHINES):
                    if phase(machine) == "Provisioned" and not await admin.get(NODES, name_of(machine)):
                        await world.add_node(name_of(machine), machine["spec"]["providerID"])
                return task.done()

            await world.until(ended)
            await task
        left = set(map(name_of, await admin.list(MACHINES)))
        assert left
        assert not left & names
        return left

    admin = world.admin
    target = Target(admin.namespace, "", str(world.plane.kubeconfig))
    names = set(map(name_of, await world.running_set("workers", 1)))
    await admin.create(POLICIES, policy(rollout={"userDataChanges": "Replace"}))
    await replaced(set())
    await admin.patch(SECRETS, USER_DATA_SECRET, {"metadata": {"labels": {"team": "a"}}})
    assert await replaced(set()) == names

    await steer(target, "pool", Verb.RESTART, clock)
    names = await replaced(names)
    await world.write_secret(USER_DATA_SECRET, {"userData": "{}"})
    names = await replaced(names)

    await retype(world, "workers", "m6i.9xlarge")
    for _ in range(2):
        with pytest.raises(UserError, match="has halted"):
            await replaced(names)
        [culprit] = [name_of(each) for each in await admin.list(MACHINES) if phase(each) == "Failed"]
        assert culprit not in names
        names.add(culprit)
        await steer(target, "pool", Verb.RETRY, Clock())
    await retype(world, "workers", "m6i.2xlarge")
    await replaced(names)
