"""Each obvious way to remove nodesmith, by kubectl and Helm, on a real API server with its controller manager.

No pod runs, so the controllers run in the test, as the installed account.
"""

import contextlib
import shlex

import pytest
import yaml

from nodesmith.api.autoscaling import MACHINE_AUTOSCALERS
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, FINALIZER
from nodesmith.api.core import SECRETS
from nodesmith.api.crds import definitions
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.kube.errors import Forbidden
from nodesmith.sandbox.control_plane import start_control_plane
from tests.admission.samples import machine
from tests.controlplane.samples import control_plane_set
from tests.deploy.commands import CHART, HELM, HERE, MANIFESTS
from tests.guides import deploy, uninstall
from tests.guides.terminal import terminal_at
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET
from tests.support.clock import eventually
from tests.support.cluster import ACCOUNT, CRDS, NAMESPACES, controller_kubeconfig, name_of, write_kubeconfig
from tests.support.processes import nodesmith
from tests.support.world import open_world

pytestmark = pytest.mark.full

NAMESPACE = ACCOUNT["namespace"]
COMMAND = (*MANIFESTS, f"--cluster-id={CLUSTER_ID}")
GUARDS = "validatingadmissionpolicies,validatingadmissionpolicybindings"
STANDING = f"nodesmith-machines-in-{NAMESPACE}"
REFUSAL = f"Machines exist in {NAMESPACE}"


@pytest.fixture
async def plane(tmp_path, shell):
    flags = {"enable-aggregator-routing": "true"}  # the webhooks' Service has no endpoint, so nothing is dialled
    async with start_control_plane(tmp_path / "plane", apiserver_flags=flags) as plane:
        shell.kubeconfig = plane.kubeconfig
        yield plane


@pytest.fixture
def fleet(plane, admin, shell, clock, logs, tmp_path, monkeypatch):
    """Opens a world with two Machines, in what has been installed."""

    @contextlib.asynccontextmanager
    async def opened():
        await shell("kubectl", "wait", "crd", "--all", "--for=condition=Established")
        await write_kubeconfig(admin.client, plane, ACCOUNT, controller_kubeconfig(plane))
        async with open_world(plane, admin, "aws", clock, logs, tmp_path, monkeypatch) as world:
            await world.add_set("workers", 2)
            await world.until_fleet(["Provisioned"] * 2)
            await shell("kubectl", "wait", "--for=create", f"validatingadmissionpolicybinding/{STANDING}")
            await until_refused(admin)
            yield world

    return opened


async def refusal(admin):
    try:
        await admin.client.request("DELETE", NAMESPACES.path("", NAMESPACE), {"dryRun": ["All"]})
    except Forbidden as error:
        return str(error)
    return ""


async def until_refused(admin, words=REFUSAL):
    """The API server takes up to 30 s to learn of a new CRD that a policy refers to."""

    async def is_refused():
        return words in await refusal(admin)

    await eventually(is_refused)


async def until_allowed(admin):
    async def is_allowed():
        return not await refusal(admin)

    await eventually(is_allowed)


async def assert_untouched(world):
    admin = world.admin
    machines, crds = await admin.list(MACHINES), await admin.list(CRDS)
    everything = [*machines, *crds, await admin.get(NAMESPACES, NAMESPACE), await admin.get(MACHINE_SETS, "workers")]
    assert [name_of(each) for each in everything if "deletionTimestamp" in each["metadata"]] == []
    assert (len(machines), len(crds)) == (2, len(definitions()))
    assert not world.backend.sent("TerminateInstances")


async def follow(shell, advice):
    await shell(*advice.split("`")[1].split())


async def start_again(world):
    await write_kubeconfig(world.admin.client, world.plane, ACCOUNT, controller_kubeconfig(world.plane))
    world.start()


@pytest.mark.parametrize(
    "flags", [(), pytest.param(("--no-webhooks",), marks=pytest.mark.long)], ids=["with webhooks", "without"]
)
async def test_kubectl_removes_no_machine_and_removes_all_once_there_is_none(shell, admin, fleet, flags):
    text = await shell(*COMMAND, *flags)
    await shell("kubectl", "apply", "-f", "-", stdin=text)
    async with fleet() as world:
        advice = await shell("kubectl", "delete", "namespace", NAMESPACE, fails=True)
        assert "control plane and cannot be undone" in advice
        crds = await shell("nodesmith", "crds")
        assert REFUSAL in await shell("kubectl", "delete", "-f", "-", stdin=crds, fails=True)
        with pytest.raises(Forbidden, match=REFUSAL):
            await admin.delete(CRDS)

        backwards = yaml.safe_dump_all(reversed(list(yaml.safe_load_all(text))))
        for order in (text, text, backwards):
            errors = await shell("kubectl", "delete", "--ignore-not-found", "-f", "-", stdin=order, fails=True)
            assert errors.count(REFUSAL) == 1 + len(definitions())
        await assert_untouched(world)

        await world.kill()
        await shell("kubectl", "apply", "-f", "-", stdin=text)
        await start_again(world)
        await follow(shell, advice)
        assert not await world.backend.leftovers()
        await shell("kubectl", "wait", "--for=delete", f"validatingadmissionpolicy/{STANDING}")
        await until_allowed(admin)

    await shell("kubectl", "delete", "--timeout=100s", "-f", "-", stdin=text)
    assert await admin.get(NAMESPACES, NAMESPACE) is None
    assert await admin.list(CRDS) == []
    assert await shell("kubectl", "get", GUARDS, "-o=name") == ""


async def test_helm_uninstall_leaves_the_machines_guarded_and_the_users_secrets_free(shell, admin, fleet):
    await shell("helm", "install", *HELM, "--create-namespace", f"--set=clusterId={CLUSTER_ID}")
    async with fleet() as world:
        await shell("helm", "uninstall", "nodesmith", *HERE)
        await world.kill()
        await until_refused(admin, STANDING)
        assert REFUSAL in await shell("kubectl", "delete", "namespace", NAMESPACE, fails=True)
        await shell("kubectl", "delete", "secret", world.backend.credentials_secret, "--timeout=20s")
        await assert_untouched(world)

        section = (
            (CHART.parents[1] / "docs/reference/deployment.md")
            .read_text()
            .partition("### What stays with the Machines")[2]
        )
        for line in section.split("```")[1].splitlines()[1:]:
            await shell(*shlex.split(line))
        assert await shell("kubectl", "get", GUARDS, "-o=name") == ""
        assert await admin.get(SECRETS, "nodesmith-kept-credentials") is None


async def test_on_openshift_the_guard_holds_before_nodesmith_has_ever_run(shell, admin):
    await shell("kubectl", "apply", "-f", "-", stdin=await shell("nodesmith", "crds"))
    for name in (NAMESPACE, "openshift-config", "openshift-config-managed", "openshift-cluster-machine-approver"):
        await admin.create(NAMESPACES, {"metadata": {"name": name}})
    await shell("kubectl", "apply", "-f", "-", stdin=await shell(*MANIFESTS, "--openshift"))
    await admin.create(MACHINES, {"metadata": {"name": "m1"}, "spec": {}})
    await until_refused(admin)
    assert REFUSAL in await shell("kubectl", "delete", "crd", MACHINE_SETS.qualified_name, fails=True)
    await shell("kubectl", "delete", "namespace", "openshift-config", "--wait=false")


async def test_a_finalizer_that_would_wedge_the_namespace_is_named_instead(shell, admin, fleet):
    await shell("kubectl", "apply", "-f", "-", stdin=await shell(*COMMAND))
    async with fleet() as world:
        target = {"apiVersion": MACHINE_SETS.api_version, "kind": MACHINE_SETS.kind, "name": "workers"}
        spec = {"minReplicas": 0, "maxReplicas": 2, "scaleTargetRef": target}
        await admin.create(MACHINE_AUTOSCALERS, {"metadata": {"name": "workers"}, "spec": spec})
        await world.scale("workers", 0)
        await world.until_fleet([])
        await until_refused(admin, "MachineAutoscaler")
        await follow(shell, await refusal(admin))
        await until_allowed(admin)


async def test_without_the_guard_a_process_outside_finishes_the_namespaces_deletion(shell, admin, plane, fleet):
    await shell("kubectl", "apply", "-f", "-", stdin=await shell(*COMMAND, "--no-webhooks"))
    async with fleet() as world:
        held = control_plane_set(world.backend.provider_spec(NAMESPACE), state="Inactive")
        await admin.create(CONTROL_PLANE_SETS, held | {"metadata": {"name": "cluster", "finalizers": [FINALIZER]}})
        await world.kill()
        await shell("kubectl", "apply", "-f", "-", stdin=await shell(*COMMAND))  # the set's webhook fails closed
        await shell("kubectl", "delete", GUARDS, "--all")
        await until_allowed(admin)
        await shell("kubectl", "delete", "namespace", NAMESPACE, "--wait=false")
        for secret in (world.backend.credentials_secret, USER_DATA_SECRET):
            await shell("kubectl", "wait", "--for=delete", "--timeout=100s", "secret", secret)
        assert len(await admin.list(SECRETS)) == 1

        async with nodesmith(plane.kubeconfig, "run", f"--cluster-id={CLUSTER_ID}"):
            await shell("kubectl", "wait", "--for=delete", "--timeout=200s", "namespace", NAMESPACE)
        assert not await world.backend.leftovers()
        assert await shell("kubectl", "get", GUARDS, "-o=name") == ""


@pytest.mark.long
async def test_the_guides_to_uninstalling_and_deploying_work_as_written(shell, admin, fleet, tmp_path):
    async def install_with_kubectl():
        await shell("kubectl", "apply", "-f", "-", stdin=await shell(*COMMAND))

    async def install_with_helm():
        await shell("helm", "install", *HELM, "--create-namespace", "--take-ownership", f"--set=clusterId={CLUSTER_ID}")

    await install_with_kubectl()
    async with fleet() as world:
        terminal = await terminal_at(world, tmp_path, IMAGE="example.test/nodesmith:1", CLUSTER_ID=CLUSTER_ID)
        terminal.prelude += f'helm() {{ {shlex.quote(str(shell.path_of("helm")))} "$@"; }}\n'
        await world.kill()
        await uninstall.keep_the_machines(terminal, world=world, install_with_helm=install_with_helm)
        await uninstall.remove_the_guard(terminal, admin=admin)
        await assert_untouched(world)

        await install_with_kubectl()
        await start_again(world)
        await uninstall.delete_the_machines(terminal, world=world)
        await until_allowed(admin)
    await uninstall.remove_the_rest(terminal, admin=admin, install_with_helm=install_with_helm)
    await deploy.install_either_way(terminal, admin=admin)


async def test_with_no_webhook_to_mend_it_a_machine_cannot_be_restored_with_its_old_owner(shell, admin):
    await shell("kubectl", "apply", "-f", "-", stdin=await shell(*COMMAND, "--no-webhooks"))
    await shell("kubectl", "wait", "crd", "--all", "--for=condition=Established")
    owner = {"apiVersion": MACHINE_SETS.api_version, "kind": MACHINE_SETS.kind, "name": "workers", "uid": "old"}
    launched = {"providerID": "aws:///us-east-1a/i-1"}

    async def is_refused(spec=launched, owners=(owner,), namespace=NAMESPACE):
        body = machine(None, metadata={"ownerReferences": owners or None}, spec=spec)
        try:
            await admin.client.request("POST", MACHINES.path(namespace), body, {"dryRun": "All"})
        except Forbidden as error:
            return "remove metadata.ownerReferences" in str(error)
        return False

    await eventually(is_refused)
    assert await is_refused(owners=[owner | {"apiVersion": "v1", "kind": "Namespace"}])
    assert not await is_refused(owners=())
    assert not await is_refused(owners=[owner | {"apiVersion": "cluster.x-k8s.io/v1beta1"}])
    assert not await is_refused(spec={})
    assert not await is_refused(spec=launched | {"authoritativeAPI": "ClusterAPI"})
    assert not await is_refused(namespace="default")
