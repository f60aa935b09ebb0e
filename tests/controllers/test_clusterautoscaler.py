"""The autoscaler's deployment, and the calls that it makes once it runs, against a real API server."""

import contextlib
import json
from pathlib import Path

import pytest
import yaml

from nodesmith.api.autoscaling import CLUSTER_AUTOSCALERS, MACHINE_AUTOSCALERS, MAX_SIZE, MIN_SIZE
from nodesmith.api.core import CONFIG_MAPS, NODES, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.openshift import CLUSTER_VERSIONS
from nodesmith.api.policy import POLICIES
from nodesmith.clock import Clock
from nodesmith.controllers.autoscaling.clusterautoscaler import objects
from nodesmith.controllers.autoscaling.clusterautoscaler.objects import DEPLOYMENTS
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import Conflict, Forbidden, NotFound
from nodesmith.kube.events import EVENTS
from nodesmith.kube.meta import Object, Resource
from nodesmith.sandbox.binaries import KUBERNETES_VERSION
from tests.support.autoscaling import NEW, annotations_of, sized, until_annotated, warnings
from tests.support.cluster import Admin, name_of
from tests.support.openshift import (
    openshift,  # noqa: F401
)
from tests.support.policies import policy

NAME = "cluster-autoscaler-default"
GRANTS = Path(__file__).parents[2] / "examples/autoscaler-permissions.yaml"
RBAC = (objects.ROLES, objects.ROLE_BINDINGS, objects.CLUSTER_ROLES, objects.CLUSTER_ROLE_BINDINGS)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", Object)
TARGET = {"apiVersion": MACHINE_SETS.api_version, "kind": MACHINE_SETS.kind, "name": "workers"}


@pytest.fixture(autouse=True)
async def tidy(admin):
    """No garbage collector runs here, and these outlive the test's namespace."""
    yield
    await admin.delete(CLUSTER_AUTOSCALERS)
    for resource in (objects.CLUSTER_ROLES, objects.CLUSTER_ROLE_BINDINGS):
        for name in (NAME, "nodesmith-autoscaler"):
            with contextlib.suppress(NotFound):
                await admin.delete(resource, name)


async def grant(world):
    """Apply the example that users are told to apply, to the account that the controllers run as."""
    for body in yaml.safe_load_all(GRANTS.read_text()):
        body["metadata"].pop("namespace", None)
        await world.admin.create(next(resource for resource in RBAC if resource.kind == body["kind"]), body)


async def add(world, name="default", **spec):
    return await world.admin.create(CLUSTER_AUTOSCALERS, {"metadata": {"name": name}, "spec": spec})


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


async def until_passed(world, flag):
    found = await world.until_object(DEPLOYMENTS, NAME, lambda each: flag in pod_of(each)["containers"][0]["args"])
    return pod_of(found)


async def test_it_says_what_permissions_it_lacks_and_deploys_once_they_are_granted(world):
    autoscaler = await add(world, resourceLimits={"maxNodesTotal": 9})
    message = (await world.until_event("MissingPermissions"))["message"]
    assert "create, patch on deployments" in message
    assert GRANTS.name in message
    assert await world.admin.get(DEPLOYMENTS, NAME) is None

    await grant(world)
    pod = await until_passed(world, "--max-nodes-total=9")
    [container] = pod["containers"]
    assert container["image"].endswith(f"/cluster-autoscaler:v{KUBERNETES_VERSION.rpartition('.')[0]}.0")
    assert "--cloud-provider=clusterapi" in container["args"]
    assert {"name": "CAPI_GROUP", "value": "machine.openshift.io"} in container["env"]
    assert pod["serviceAccountName"] == NAME
    for resource in (*RBAC, objects.SERVICE_ACCOUNTS, DEPLOYMENTS, objects.SERVICES):
        made = await world.until_object(resource, NAME, bool)
        assert [owner["uid"] for owner in made["metadata"]["ownerReferences"]] == [autoscaler["metadata"]["uid"]]


async def test_edits_and_drift_are_followed_and_nothing_else_is_written(world):
    await grant(world)
    await add(world, maxPodGracePeriod=30)
    await until_passed(world, "--max-graceful-termination-sec=30")

    await world.admin.patch(CLUSTER_AUTOSCALERS, "default", {"spec": {"maxPodGracePeriod": None, "logVerbosity": 4}})
    assert "graceful" not in str(await until_passed(world, "--v=4"))
    await world.admin.patch(DEPLOYMENTS, NAME, {"spec": {"replicas": 0}})
    await world.until_object(DEPLOYMENTS, NAME, lambda found: found["spec"]["replicas"] == 1)

    await world.restart()
    await world.admin.delete(objects.SERVICES, NAME)
    await world.until_object(objects.SERVICES, NAME, bool, step=30)
    stuck = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    await world.admin.patch(DEPLOYMENTS, NAME, {"status": {"conditions": [stuck]}}, "status")
    assert "exceeded quota" in (await world.until_event("AutoscalerUnavailable"))["message"]
    updates = {event["message"] for event in await world.admin.list(EVENTS) if event["reason"] == "SuccessfulUpdate"}
    assert updates == {f"updated Deployment {NAME}"}
    assert (await world.admin.get(DEPLOYMENTS, NAME))["metadata"]["generation"] == 4


async def test_it_and_the_annotation_follow_the_sets_startup_taints(world):
    async def until_listed(taints):
        await world.until_object(
            MACHINE_SETS,
            "workers",
            lambda found: found["metadata"].get("annotations", {}).get(f"{NEW}taints") == taints,
        )

    await grant(world)
    await add(world, startupTaints=["mine"])
    await until_passed(world, "--startup-taint=mine")
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("node.cilium.io/agent-not-ready", "cold", "gpu")]
    await world.add_set("workers", 0, template={"spec": {"taints": taints}})
    await until_passed(world, "--startup-taint=node.cilium.io/agent-not-ready")
    await until_listed("cold=:NoSchedule,gpu=:NoSchedule")

    await world.admin.create(POLICIES, policy(startupTaints=["cold"]))
    arguments = (await until_passed(world, "--startup-taint=cold"))["containers"][0]["args"]
    assert len([argument for argument in arguments if argument.startswith("--startup-taint")]) == 3
    await until_listed("gpu=:NoSchedule")


async def test_an_invalid_one_is_told_and_deploys_nothing(world):
    await grant(world)
    await add(world, "second")
    await add(world, scaleDown={"enabled": True, "unneededTime": "10minutes"})

    async def both_told():
        return set(await warnings(world)) == {("FailedValidation", "default"), ("FailedValidation", "second")}

    await world.until(both_told)
    assert await world.admin.list(DEPLOYMENTS) == []


@pytest.mark.usefixtures("openshift")
async def test_on_openshift_it_runs_the_releases_image_as_openshifts_account(world):
    await grant(world)
    await add(world, balanceSimilarNodeGroups=False)

    async def asks_for_an_image():
        return any("--autoscaler-image" in event["message"] for event in await world.admin.list(EVENTS))

    await world.until(asks_for_an_image)
    variable = {"name": "CLUSTER_AUTOSCALER_IMAGE", "value": "release.test/autoscaler@sha256:0a"}
    operator, labels = {"name": "operator", "image": "release.test/operator", "env": [variable]}, {"app": "operator"}
    containers = [operator]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    await world.admin.create(DEPLOYMENTS, {"metadata": {"name": "cluster-autoscaler-operator"}, "spec": spec})
    history = [{"version": "5.0.0", "state": "Partial"}, {"version": "4.22.3", "state": "Completed"}]
    await Admin(world.admin.client, "").create(
        CLUSTER_VERSIONS, {"metadata": {"name": "version"}, "status": {"history": history}}
    )
    await world.admin.patch(CLUSTER_AUTOSCALERS, "default", {"spec": {"logVerbosity": 2}})
    await world.until_event("UnknownRelease")
    assert await world.admin.get(DEPLOYMENTS, NAME) is None

    async def operator_at(version, verbosity):
        operator["env"] = [variable, {"name": "RELEASE_VERSION", "value": version}]
        await world.admin.patch(DEPLOYMENTS, "cluster-autoscaler-operator", {"spec": spec})
        await world.admin.patch(CLUSTER_AUTOSCALERS, "default", {"spec": {"logVerbosity": verbosity}})
        return await until_passed(world, f"--v={verbosity}")

    [container] = (await operator_at("4.22.3", 3))["containers"]
    assert "--cloud-provider=clusterapi" in container["args"]
    assert {"name": "CAPI_GROUP", "value": "machine.openshift.io"} in container["env"]
    await world.until_object(objects.PROMETHEUS_RULES, NAME, bool)

    pod = await operator_at("5.0.0", 4)
    [container] = pod["containers"]
    assert "--cloud-provider=openshift" in container["args"]
    assert "CAPI_GROUP" not in str(container["env"])
    assert (container["image"], container["command"]) == (variable["value"], ["cluster-autoscaler"])
    assert {"--enable-provisioning-requests=true", "--balancing-ignore-label=lifecycle"} <= set(container["args"])
    assert (pod["serviceAccountName"], pod["priorityClassName"]) == ("cluster-autoscaler", "system-cluster-critical")
    assert pod["nodeSelector"] == {"node-role.kubernetes.io/master": "", "kubernetes.io/os": "linux"}
    for resource in (objects.NETWORK_POLICIES, objects.SERVICES, objects.SERVICE_MONITORS):
        assert await world.admin.get(resource, NAME)
    assert [await world.admin.get(resource, NAME) for resource in RBAC] == [None] * 4

    # Without the operator, the Deployment itself says which release its image is from.
    await world.admin.delete(DEPLOYMENTS, "cluster-autoscaler-operator")
    await world.admin.patch(CLUSTER_AUTOSCALERS, "default", {"spec": {"logVerbosity": 5}})
    assert "--cloud-provider=openshift" in (await until_passed(world, "--v=5"))["containers"][0]["args"]


@pytest.fixture
async def autoscaler(world, tmp_path):
    """A client with the very account and roles that were made for the autoscaler."""
    await grant(world)
    await add(world)
    await until_passed(world, "--cloud-provider=clusterapi")
    request = await world.admin.send("POST", objects.SERVICE_ACCOUNTS, NAME, {"spec": {}}, "token")
    config = yaml.safe_load(world.plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": request["status"]["token"]}
    (kubeconfig := tmp_path / "autoscaler.kubeconfig").write_text(yaml.safe_dump(config))
    async with connect(load_credentials(kubeconfig), Clock()) as client:
        yield Admin(client, world.admin.namespace)


async def resize(autoscaler, by):
    scale = await autoscaler.send("GET", MACHINE_SETS, "workers", subresource="scale")
    replicas = scale["spec"].get("replicas", 0) + by
    await autoscaler.patch(MACHINE_SETS, "workers", {"spec": {"replicas": replicas}}, "scale")


async def rewrite(autoscaler, resource, name, change):
    """A whole object is read, changed and put back, until nothing comes between."""
    while True:
        change(found := await autoscaler.get(resource, name))
        with contextlib.suppress(Conflict):
            return await autoscaler.send("PUT", resource, name, found)


async def test_the_autoscalers_own_calls_take_a_set_from_zero_and_back(world, autoscaler):
    taint = {"key": "dedicated", "value": "video", "effect": "NoSchedule"}
    node = {"metadata": {"labels": {"team": "video"}}, "taints": [taint]}
    await world.add_set("workers", 0, {"instanceType": "c7g.large"}, template={"spec": node})
    spec = {"minReplicas": 0, "maxReplicas": 3, "scaleTargetRef": TARGET}
    await world.admin.create(MACHINE_AUTOSCALERS, {"metadata": {"name": "workers"}, "spec": spec})
    group = sized(2, 4096, 0) | {MIN_SIZE: "0", MAX_SIZE: "3", f"{NEW}taints": "dedicated=video:NoSchedule"}
    await until_annotated(world, "workers", group)

    # It starts: a Lease, a ConfigMap of status, and its watches.
    for resource, name in ((LEASES, "cluster-autoscaler"), (CONFIG_MAPS, "cluster-autoscaler-status")):
        await autoscaler.send("PUT", resource, name, await autoscaler.create(resource, {"metadata": {"name": name}}))
    [machine_set] = await autoscaler.list(MACHINE_SETS)
    assert {"kubernetes.io/arch=arm64", "team=video"} < set(annotations_of(machine_set)[f"{NEW}labels"].split(","))
    with pytest.raises(Forbidden):
        await autoscaler.list(SECRETS)

    # It finds a Node's group by the Machine's providerID and owner, and a group's Machines by its selector.
    await resize(autoscaler, +3)
    names = [name_of(await world.join(name_of(each))) for each in await world.until_fleet(["Provisioned"] * 3)]
    for name in names:
        joined = await world.until_object(NODES, name, lambda found: taint in found["spec"].get("taints", ()))
        machine = await autoscaler.get(MACHINES, name)
        assert machine["metadata"]["ownerReferences"][0]["uid"] == machine_set["metadata"]["uid"]
        assert machine_set["spec"]["selector"]["matchLabels"].items() <= machine["metadata"]["labels"].items()
        assert machine["spec"]["providerID"] == joined["spec"]["providerID"]
        assert machine["status"]["nodeRef"]["name"] == name
        assert annotations_of(joined)["machine.openshift.io/machine"] == f"{autoscaler.namespace}/{name}"
        assert joined["metadata"]["labels"]["team"] == "video"

    # It taints and cordons, marks, and lowers at once. The first by name would go if the mark were missed.
    def doom(found):
        removal = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1700000000", "effect": "NoSchedule"}
        found["spec"] |= {"unschedulable": True, "taints": [*found["spec"]["taints"], removal]}

    for mark in ("delete-machine", "cluster-api-delete-machine"):
        stamp = {f"machine.openshift.io/{mark}": "2026-01-02 03:04:05.678 +0000 UTC m=+9.1"}
        await rewrite(autoscaler, NODES, chosen := names.pop(), doom)
        await rewrite(autoscaler, MACHINES, chosen, lambda found, stamp=stamp: annotations_of(found).update(stamp))
        await resize(autoscaler, -1)
        await world.until_gone(chosen)
        survivors = await autoscaler.list(MACHINES), await autoscaler.list(NODES)
        assert [list(map(name_of, each)) for each in survivors] == [names, names]
        assert not any(word in json.dumps(survivors) for word in ("delete-machine", "ToBeDeleted"))

    # It gives up on a Machine that never joins by lowering alone, which must not cost the working Node.
    await world.admin.patch(MACHINE_SETS, "workers", {"spec": {"deletePolicy": "Oldest"}})
    await resize(autoscaler, +1)
    await world.until_fleet(["Running", "Provisioned"])
    await resize(autoscaler, -1)
    assert list(map(name_of, await world.until_fleet(["Running"]))) == names

    await resize(autoscaler, -1)
    await world.until_fleet([])
    assert await world.backend.leftovers() == []
