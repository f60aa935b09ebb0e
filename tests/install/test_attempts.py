"""A launch that failed is really tried again, and one that may have worked is never doubled."""

import contextlib
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nodesmith.cloud.errors import InvalidConfiguration, NoHost, Transient
from nodesmith.cloud.provider import Instance, Stage, Waiting
from nodesmith.install import built, manifests
from nodesmith.install.attempts import AttemptLog
from nodesmith.install.builder import Presence
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError, InfrastructureError
from nodesmith.install.infrastructure import launched_masters
from nodesmith.install.machines import InstallEnvironment, Launch
from nodesmith.install.records import Built
from tests.install.site import Said
from tests.support.cluster import patched


async def one_master(site):
    return site.directory(patched(await site.backend.config("demo", "kubeadm"), {"controlPlane": {"replicas": 1}}))


async def fails_for_want_of_capacity(site, directory):
    """The cloud accepts each launch, and then fails it."""
    site.backend.faults.is_sold_out = lambda *_, **__: True
    with pytest.raises(InfrastructureError) as failure:
        await site.create(directory, "kubeadm")
    del site.backend.faults.is_sold_out
    return "\n".join(failure.value.details)


def without_attempts(directory):
    """Return a directory for the same cluster, which knows nothing of earlier launches."""
    copy = directory.root.with_name(f"{directory.root.name}-copy")
    return Directory(shutil.copytree(directory.root, copy, ignore=shutil.ignore_patterns(".nodesmith-attempts.json")))


@pytest.mark.full
@pytest.mark.parametrize("platform", ["gcp", "azure"])
async def test_a_rerun_after_a_shortage_launches(site):
    directory = await one_master(site)
    assert "NoCapacity" in await fails_for_want_of_capacity(site, directory)
    await site.create(directory, "kubeadm")
    assert len(await site.backend.instances()) == 1


@pytest.mark.full
@pytest.mark.long
@pytest.mark.parametrize("platform", ["gcp"])
async def test_another_directory_passes_the_spent_tokens_and_finds_the_launch_whose_reply_was_lost(site):
    directory = await one_master(site)
    await fails_for_want_of_capacity(site, directory)
    site.backend.faults.read_lag = 20
    assert await site.killed_after(1, site.create(directory, "kubeadm")) == "instances.insert"
    [launched] = await site.backend.instances()
    await site.create(without_attempts(directory), "kubeadm")
    assert [each.provider_id for each in await site.backend.instances()] == [launched.provider_id]


class KeepingCloud:
    """As Nova: a launch that fails leaves its instance, and every later one is answered with that failure."""

    def __init__(self):
        self.broken, self.instance, self.launches = True, None, 0

    async def find(self, _machine):
        return self.instance

    async def plan(self, _machine):
        return {"flavor": "small"}

    async def locate(self, _machine):
        return {}

    async def launch(self, _machine):
        if self.instance:
            raise NoHost("no valid host was found", ends_attempt=True)
        self.launches += 1
        stage = Stage.LAUNCHING if self.broken else Stage.STARTED
        self.instance = Instance(provider_id=str(self.launches), stage=stage, state="", addresses=(), marked=True)
        return Waiting("Launching", "", recheck=0)

    async def terminate(self, machine, instance):
        assert machine.deleting
        self.instance = None
        return Waiting("Deleting", "", recheck=0) if instance else None


class NamingCloud(KeepingCloud):
    """As Azure: a failed instance reads as ended, whether or not it ever ran, and keeps its name."""

    async def find(self, machine):
        has_ended = self.instance and self.instance.stage is Stage.LAUNCHING and machine.record().plan is None
        return replace(self.instance, stage=Stage.GONE) if has_ended else self.instance


@pytest.fixture
def run(clock, tmp_path):
    async def one_run(cloud, between=lambda: None):
        env = InstallEnvironment(clock, "demo")
        env.provider = lambda _plugin: cloud
        log = AttemptLog(Directory(tmp_path).attempts, "demo")
        part = Launch(env, manifests.machine("demo-master-0", "demo", {}), "openstack", log).resource(
            [], maintain=False
        )
        for _ in range(20):
            if await part.find() is Presence.READY:
                return
            with contextlib.suppress(Transient):
                await part.make()
            between()
        pytest.fail("it neither ends nor gives up")

    return one_run


async def test_each_run_replaces_the_failed_instance_of_the_last_once_and_keeps_its_own(run):
    cloud = KeepingCloud()
    for launches in (1, 2):
        with pytest.raises(NoHost):
            await run(cloud)
        assert (cloud.launches, cloud.instance.provider_id) == (launches, str(launches))
    cloud.broken = False
    await run(cloud)
    await run(cloud)
    assert (cloud.launches, cloud.instance.stage) == (3, Stage.STARTED)


@pytest.mark.parametrize("kind", [KeepingCloud, NamingCloud])
@pytest.mark.parametrize("record", ["kept", "lost"])
async def test_a_master_that_ran_and_has_failed_since_is_never_removed(run, tmp_path, kind, record):
    cloud = kind()
    cloud.broken = False
    await run(cloud)
    cloud.instance = failed = replace(cloud.instance, stage=Stage.LAUNCHING)
    if record == "lost":
        Directory(tmp_path).attempts.unlink()
    for _ in range(2):
        with pytest.raises(InvalidConfiguration, match="may hold data"):
            await run(cloud)
    assert cloud.instance is failed


@pytest.mark.parametrize(("state", "flavor"), [("ERROR", "smaller"), ("BUILD", "huge")])
async def test_the_replacement_of_a_failed_master_follows_the_corrected_config(run, clock, tmp_path, state, flavor):
    cloud, name = KeepingCloud(), "demo-master-0"
    with pytest.raises(NoHost):
        await run(cloud)
    cloud.instance = replace(cloud.instance, state=state, in_error=state == "ERROR")
    env, earlier = InstallEnvironment(clock, "demo"), Built(infra_id="demo", masters={name: {"flavor": "huge"}})
    env.provider = lambda _plugin: cloud
    builder = SimpleNamespace(cluster=SimpleNamespace(infra_id="demo"), config=SimpleNamespace(platform="openstack"))
    done = built.Progressed(True, *await launched_masters(builder, env, earlier.masters, Directory(tmp_path)))
    assert built.next_build(earlier, {}, {name: {"flavor": "smaller"}}, done, Said()).masters[name]["flavor"] == flavor


async def test_a_failed_instance_that_is_repaired_just_before_its_removal_stays(run):
    def repair():
        cloud.instance = cloud.instance and replace(cloud.instance, stage=Stage.STARTED)

    cloud = KeepingCloud()
    with pytest.raises(NoHost):
        await run(cloud)
    await run(cloud, between=repair)
    assert cloud.launches == 1


@pytest.mark.parametrize("attempt", ["-1", "1e3", '"2"', "9" * 30])
def test_a_damaged_record_of_attempts_is_refused(tmp_path, attempt):
    (path := tmp_path / "attempts.json").write_text(f'{{"infraID": "demo", "machines": {{"m": {attempt}}}}}')
    with pytest.raises(ConfigurationError, match="restore it, or delete it"):
        AttemptLog(path, "demo")
