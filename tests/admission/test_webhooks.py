"""The webhooks, as a real API server calls them. It is this module's own, as configurations reach all namespaces."""

import asyncio
import base64
import contextlib
import ssl

import aiohttp
import pytest
import pytest_asyncio
import trustme
import yaml

from nodesmith.admission.webhook.hooks import CONFIGURATIONS, HOOKS, MUTATING, VALIDATING, configurations
from nodesmith.admission.webhook.issuer import SECRET_NAME
from nodesmith.api import keys
from nodesmith.api.autoscaling import CLUSTER_AUTOSCALERS, MACHINE_AUTOSCALERS, MIN_SIZE
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.core import DNSES, INFRASTRUCTURES, SECRETS
from nodesmith.api.crds import definitions
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.clock import Clock
from nodesmith.controllers.machineset import dropped_replicas
from nodesmith.controllers.state.settings import Settings
from nodesmith.errors import UserError
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import NotFound
from nodesmith.operator import manager
from nodesmith.operator.permissions import needed_permissions
from nodesmith.sandbox.control_plane import start_control_plane
from nodesmith.sandbox.processes import LOOPBACK, free_ports
from nodesmith.sandbox.webhooks import webhooks_answer
from tests.admission.samples import machine, machine_autoscaler, machine_set, spec
from tests.controlplane.samples import LABELS, aws_zones, control_plane_set, template_edit
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import (
    BINDINGS,
    CRDS,
    SERVICE_ACCOUNTS,
    Admin,
    patched,
    prepare_cluster,
    until_allowed,
    write_account,
    write_kubeconfig,
)
from tests.support.shared import shared

DAY = 86400


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def api_server(tmp_path_factory):
    async with start_control_plane(tmp_path_factory.mktemp("plane"), workloads=False) as plane:
        async with connect(load_credentials(plane.kubeconfig), Clock()) as client:
            await prepare_cluster(Admin(client, ""), plane, definitions())
            rules = [
                {
                    "apiGroups": [each.group],
                    "resources": [each.resource],
                    "verbs": list(each.verbs),
                    "resourceNames": [each.name] if each.name else [],
                }
                for each in needed_permissions(Settings(webhook_port=1))
            ]
            await write_account(client, plane, "webhooks", rules, plane.kubeconfig.with_name("webhooks.kubeconfig"))
        yield plane


class Replicas:
    def __init__(self, world):
        self.world, self.client = world, world.admin.client
        self.ports, self.tasks = free_ports(2), []

    def start(self, index=0, **settings):
        world = self.world
        given = {"namespace": world.admin.namespace, "cluster_id": CLUSTER_ID, "leader_elect": False} | settings
        credentials = load_credentials(world.plane.kubeconfig.with_name("webhooks.kubeconfig"))
        run = manager.run(
            Settings(webhook_port=self.ports[index], webhook_host=LOOPBACK, **given), credentials, world.clock
        )
        self.tasks.append(asyncio.create_task(run))
        return self.tasks[-1]

    async def configure(self, index=0, bundle=None):
        await self.unconfigure()
        for body in configurations(self.world.admin.namespace, f"https://{LOOPBACK}:{self.ports[index]}"):
            for entry in body["webhooks"] if bundle else ():
                entry["clientConfig"]["caBundle"] = base64.b64encode(bundle).decode()
            await self.client.create(MUTATING if body["kind"] == MUTATING.kind else VALIDATING, "", body)

    async def unconfigure(self):
        for resource in (MUTATING, VALIDATING):
            await self.client.request("DELETE", resource.path())

    async def until_answering(self):
        await self.world.until(lambda: webhooks_answer(self.client, self.world.admin.namespace), step=0)

    async def certificate(self, index=0):
        with contextlib.suppress(OSError):
            return await asyncio.to_thread(ssl.get_server_certificate, (LOOPBACK, self.ports[index]))

    async def send(self, resource, body, method="POST", name="", dry=True):
        """The reply's body and warnings, whatever its status."""
        plane, namespace = self.world.plane, "" if resource is CLUSTER_AUTOSCALERS else self.world.admin.namespace
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        async with aiohttp.ClientSession() as http:
            reply = await http.request(
                method,
                plane.url + resource.path(namespace, name),
                json=body,
                params={"dryRun": "All"} if dry else {},
                headers={"Authorization": f"Bearer {plane.token}", "Content-Type": content_type},
                ssl=ssl.create_default_context(cafile=plane.ca_file),
            )
            return await reply.json(), "\n".join(reply.headers.getall("Warning", ()))


@pytest.fixture
async def replicas(world):
    await world.kill()
    yield (replicas := Replicas(world))
    for task in replicas.tasks:
        task.cancel()
    await asyncio.gather(*replicas.tasks, return_exceptions=True)
    await replicas.unconfigure()


@pytest.fixture
async def hooks(replicas):
    await replicas.configure()
    replicas.start()
    await replicas.until_answering()
    return replicas


def aws(world, **change):
    value = world.backend.provider_spec(world.admin.namespace) | {"iamInstanceProfile": {"id": "worker"}}
    return patched(value, change)


def test_the_names_and_paths_are_upstreams():
    assert {hook.name: hook.path for hook in HOOKS} == {
        "default.machine.machine.openshift.io": "/mutate-machine-openshift-io-v1beta1-machine",
        "default.machineset.machine.openshift.io": "/mutate-machine-openshift-io-v1beta1-machineset",
        "validation.machine.machine.openshift.io": "/validate-machine-openshift-io-v1beta1-machine",
        "validation.machineset.machine.openshift.io": "/validate-machine-openshift-io-v1beta1-machineset",
        "controlplanemachineset.machine.openshift.io": "/validate-machine-openshift-io-v1-controlplanemachineset",
        "clusterautoscalers.autoscaling.openshift.io": "/validate-clusterautoscalers",
        "machineautoscalers.autoscaling.openshift.io": "/validate-machineautoscalers",
    }


async def test_a_machine_is_defaulted_launched_and_deleted(world, hooks):
    value = aws(world, instanceType=None, instanceTyp="t3.micro", userDataSecret=None)
    created, warnings = await hooks.send(MACHINES, machine(value, metadata={"labels": None}), dry=False)
    stored = created["spec"]["providerSpec"]["value"]
    assert (stored["instanceType"], stored["userDataSecret"]) == ("m5.large", {"name": "worker-user-data"})
    assert created["metadata"]["labels"] == {keys.CLUSTER_LABEL: CLUSTER_ID}
    assert "did you mean `instanceType`?" in warnings
    await world.until_phase("worker", "Provisioned")

    refusal, _ = await hooks.send(MACHINES, {"spec": {"providerSpec": {"value": {"ami": None}}}}, "PATCH", "worker")
    assert '"validation.machine.machine.openshift.io" denied the request: ' in refusal["message"]
    await world.admin.delete(MACHINES, "worker")
    await world.until_gone("worker", step=1)


async def test_a_scale_straight_after_an_apply_that_drops_replicas_is_not_taken_for_that_apply(world, hooks):
    # The controller leaves a paused set alone, so the scale comes before anything that it would do.
    tracked = {"labels": {"kustomize.toolkit.fluxcd.io/name": "fleet"}}
    for size in (3, None):
        body = machine_set(aws(world), metadata=tracked, spec={"replicas": size, "authoritativeAPI": "ClusterAPI"})
        assert (await hooks.client.apply(MACHINE_SETS, world.admin.namespace, body)).spec.replicas == 3
    await world.scale("workers", 1)
    assert not dropped_replicas.is_confirmed(await world.admin.get(MACHINE_SETS, "workers"))


async def test_a_restored_machine_loses_the_owners_that_may_be_gone(world, hooks):
    def owner(api_version, kind):
        return {"apiVersion": api_version, "kind": kind, "name": "old", "uid": f"old-{kind}"}

    async def stored(owners, **spec):
        body = machine(aws(world), metadata={"ownerReferences": owners}, spec=spec)
        created, warnings = await hooks.send(MACHINES, body)
        return created["metadata"].get("ownerReferences", []), "ownerReferences" in warnings

    worker = [owner(MACHINE_SETS.api_version, MACHINE_SETS.kind)]
    master = [owner(CONTROL_PLANE_SETS.api_version, CONTROL_PLANE_SETS.kind), owner("v1", "Namespace")]
    others = [owner("cluster.x-k8s.io/v1beta1", "MachineSet")]
    launched = {"providerID": "aws:///us-east-1a/i-1"}
    assert await stored(worker, **launched) == ([], True)
    assert await stored(master + others, **launched) == (others, True)
    assert await stored(worker) == (worker, False)
    assert await stored(worker, authoritativeAPI="ClusterAPI", **launched) == (worker, False)


async def test_refusals(world, hooks):
    async def refusal(resource, body, *arguments):
        return (await hooks.send(resource, body, *arguments))[0]["message"]

    for resource, body in ((MACHINES, machine(None)), (MACHINE_SETS, machine_set(None))):
        assert await refusal(resource, body) == (
            f'admission webhook "default.{resource.kind.lower()}.machine.openshift.io" denied the request: '
            "providerSpec.value: Required value: a value must be provided"
        )
    await hooks.send(MACHINE_SETS, machine_set(aws(world)), dry=False)
    narrower = {"spec": {"selector": {"matchLabels": {keys.CLUSTER_LABEL: None}}}}
    assert "selector is immutable" in await refusal(MACHINE_SETS, narrower, "PATCH", "workers")
    assert "at least minReplicas" in await refusal(MACHINE_AUTOSCALERS, machine_autoscaler("workers", minReplicas=4))
    second = {"apiVersion": CLUSTER_AUTOSCALERS.api_version, "kind": "ClusterAutoscaler", "metadata": {"name": "two"}}
    assert "must be default" in await refusal(CLUSTER_AUTOSCALERS, second | {"spec": {}})
    # The defaulting webhook is called before the schema is applied.
    assert "must be provided" in await refusal(MACHINE_SETS, machine_set(aws(world), spec="text"))
    odd = {"template": {"metadata": {"labels": 3}}}
    assert "is invalid" in await refusal(MACHINE_SETS, machine_set(aws(world), spec=odd))
    assert "is invalid" in await refusal(MACHINES, machine("text"))


async def test_a_control_plane_set_is_held_against_the_machines(world, hooks):
    value = aws(world, placement={"host": None, "tenancy": None})
    body = control_plane_set(value, state="Active")
    assert "the control plane has 0 Machines" in (await hooks.send(CONTROL_PLANE_SETS, body))[0]["message"]
    for index in range(3):
        await hooks.send(MACHINES, machine(value, f"master-{index}", metadata={"labels": LABELS}), dry=False)
    refusal, _ = await hooks.send(CONTROL_PLANE_SETS, control_plane_set(value, aws_zones("elsewhere")))
    assert '"controlplanemachineset.machine.openshift.io" denied' in refusal["message"]
    assert "where Machine master-0 is" in refusal["message"]
    created, warnings = await hooks.send(CONTROL_PLANE_SETS, body, dry=False)
    assert (created["kind"], warnings) == (CONTROL_PLANE_SETS.kind, "")
    _, warnings = await hooks.send(CONTROL_PLANE_SETS, template_edit(instanceType="m5.large"), "PATCH", "cluster")
    assert "master-2 differs in instanceType, and so is due to be replaced" in warnings


async def test_warnings(world, hooks):
    async def warnings(body):
        created, said = await hooks.send(MACHINE_SETS, body)
        assert created["kind"] == "MachineSet", created
        return said

    async def until_warned(body, text):
        async def check():
            return text in await warnings(body)

        await world.until(check, step=0)

    # A first look at the catalogue may outlast the request, and then serves the next.
    await until_warned(machine_set(aws(world, instanceType="m6i.xlarg")), "the nearest are m6i.xlarge")
    assert await warnings(machine_set(aws(world))) == ""
    assert (await warnings(machine_set(aws(world, instanceType="M5.Large")))).count("did you mean `m5.large`?") == 1
    assert "absent does not exist" in await warnings(machine_set(aws(world, credentialsSecret={"name": "absent"})))
    assert "is not a count" in await warnings(machine_set(aws(world), metadata={"annotations": {MIN_SIZE: "one"}}))
    labels = {keys.CLUSTER_LABEL: "other"}
    foreign = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}
    assert f"write {CLUSTER_ID}" in await warnings(machine_set(aws(world), spec=foreign))

    world.backend.faults.outage = True
    assert await warnings(machine_set(aws(world, instanceType="c7g.large"))) == ""


async def test_replicas_share_and_renew_a_certificate_and_a_standby_serves(world, replicas):
    await replicas.configure()
    for index in (0, 1):
        replicas.start(index, leader_elect=True)
    for index in (0, 1):  # one of them stands by, and each new configuration starts without a caBundle
        await replicas.configure(index)
        await replicas.until_answering()
    first = await replicas.certificate(1)
    assert await replicas.certificate(0) == first

    await world.admin.delete(SECRETS, SECRET_NAME)

    async def both_have_a_new_one():
        return first != await replicas.certificate(0) == await replicas.certificate(1)

    await world.until(both_have_a_new_one, step=0)
    await replicas.until_answering()


async def test_an_old_certificate_is_renewed_under_the_same_bundle(world, hooks):
    async def versions():
        return [(await hooks.client.get(kind, "", name)).metadata.resource_version for kind, name in CONFIGURATIONS]

    async def renewed():
        return await hooks.certificate() != first

    first, before = await hooks.certificate(), await versions()
    world.clock.advance(250 * DAY)
    await world.until(renewed, step=600)
    assert await versions() == before


async def test_a_mounted_certificate_is_reloaded_and_a_broken_one_is_passed_over(world, replicas, tmp_path):
    authority = trustme.CA()

    def mount():
        pair = authority.issue_cert(LOOPBACK)
        pair.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
        pair.private_key_pem.write_to_path(tmp_path / "tls.key")
        return pair.cert_chain_pems[0].bytes().decode()

    async def serves(certificate):
        return await replicas.certificate() == certificate

    first = mount()
    await replicas.configure(bundle=authority.cert_pem.bytes())
    replicas.start(webhook_cert_dir=tmp_path)
    await replicas.until_answering()
    assert await world.admin.get(SECRETS, SECRET_NAME) is None

    (tmp_path / "tls.key").write_text("half written")
    await world.until(lambda: any("last certificate" in entry["event"] for entry in world.logs), step=5)
    assert await serves(first)
    second = mount()
    await world.until(lambda: serves(second), step=5)

    with pytest.raises(UserError, match="cannot serve the webhooks on port"):
        await replicas.start(webhook_cert_dir=tmp_path)


async def test_what_is_no_review_is_a_bad_request(hooks):
    wrong_kind = {"request": {"uid": "1", "operation": "CREATE", "object": {"kind": "Pod"}}}
    async with aiohttp.ClientSession() as http:
        for body in ("text", {}, wrong_kind):
            reply = await http.post(f"https://{LOOPBACK}:{hooks.ports[0]}{HOOKS[0].path}", json=body, ssl=False)
            assert reply.status == 400


async def test_on_openshift_the_platform_id_and_dns_come_from_the_cluster(world, replicas):
    async def add(resource):
        with contextlib.suppress(NotFound):  # until the kind is served
            return await replicas.client.create(resource, "", {"metadata": {"name": "cluster"}, "spec": {}})

    async def refuses_a_public_address():
        reply, _ = await replicas.send(MACHINES, machine(spec("azure", {"publicIP": True})))
        return "no public DNS zone" in reply.get("message", "")

    async def names_defaults_after_the_cluster():
        reply, _ = await replicas.send(MACHINES, machine(spec("azure", {"kind": None})))
        return reply["kind"] == "Machine" and reply["spec"]["providerSpec"]["value"].get("vnet") == "prod-vnet"

    for resource in (INFRASTRUCTURES, DNSES):
        [file] = shared("upstream/crds").glob(f"*_{resource.plural}-*")
        await world.admin.create(CRDS, yaml.safe_load(file.read_text()))
        await world.until(lambda resource=resource: add(resource), step=0)
    try:
        status = {"infrastructureName": "prod", "platformStatus": {"type": "Azure"}}
        await replicas.client.patch(INFRASTRUCTURES, "", "cluster", {"status": status}, "status")
        await replicas.configure()
        replicas.start()
        await world.until(refuses_a_public_address, step=0)
        await world.until(names_defaults_after_the_cluster, step=0)
    finally:
        await world.admin.delete(INFRASTRUCTURES, "cluster")


@pytest.mark.full
async def test_a_dead_replica_refuses_no_machine_and_is_not_asked_about_the_controllers_updates(world, replicas):
    await world.add_machine("m1")
    own = world.admin
    await own.create(SERVICE_ACCOUNTS, {"metadata": {"name": "nodesmith"}})
    account = {"kind": "ServiceAccount", "name": "nodesmith", "namespace": own.namespace}
    role = {"apiGroup": BINDINGS.group, "kind": "ClusterRole", "name": "cluster-admin"}
    await own.create(BINDINGS, {"metadata": {"name": own.namespace}, "subjects": [account], "roleRef": role})
    await until_allowed(own.client, account, verb="patch", resource="machines", group=MACHINES.group)
    await write_kubeconfig(own.client, world.plane, account, kubeconfig := world.plane.kubeconfig.with_name("own"))
    callers = []
    async with (
        await asyncio.start_server(lambda _, writer: callers.append(writer), LOOPBACK, replicas.ports[0]),
        connect(load_credentials(kubeconfig), Clock()) as controllers,
    ):
        await replicas.configure()

        async def reaches_the_dead_replica():
            await world.admin.patch(MACHINES, "m1", {"metadata": {"annotations": {"by": "a person"}}})
            return callers

        await world.until(reaches_the_dead_replica)
        calls = len(callers)
        await controllers.patch(MACHINES, own.namespace, "m1", {"metadata": {"annotations": {"by": "nodesmith"}}})
        assert len(callers) == calls
        for caller in callers:
            caller.close()
