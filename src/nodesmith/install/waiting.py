"""The stages in which the cluster builds itself. They change nothing in it."""

from nodesmith.api import keys
from nodesmith.api.core import CONFIG_MAPS, NODES, PODS, Json
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.clock import Clock
from nodesmith.deploy.objects import NAME
from nodesmith.install.api import NewCluster, new_cluster
from nodesmith.install.directory import Directory
from nodesmith.install.distributions import DEFAULT, DISTRIBUTIONS, BootMethod, Distribution
from nodesmith.install.errors import BootstrapError, CompletionError, UnstableError
from nodesmith.install.identity import Metadata
from nodesmith.install.obstacles import Seen, condition, name_of, obstacle_in
from nodesmith.install.own_cluster import refuse_another
from nodesmith.install.progress import Progress
from nodesmith.install.router import trust_router
from nodesmith.specs.model import text_at

API_MINUTES, BOOTSTRAP_MINUTES, INSTALL_MINUTES, STABILITY_MINUTES = 20, 45, 40, 30
STABLE_SECONDS = 30
ETCD_MINUTES = 20
ETCD = "/apis/operator.openshift.io/v1/etcds/cluster"
MEMBER_REMOVED = ("EtcdBootstrapMemberRemoved", "EtcdBoostrapMemberRemoved")  # the operator first spelled it so
DEPLOYMENT = f"/apis/apps/v1/namespaces/{keys.DEFAULT_NAMESPACE}/deployments/{NAME}"
MARKER_NAMESPACE, MARKER_NAME = "kube-system", "bootstrap"
MARKER = CONFIG_MAPS.path(MARKER_NAMESPACE, MARKER_NAME)
OPENSHIFT_CONFIG = "/apis/config.openshift.io/v1"
KUBEADM_BOOTSTRAP = "with kubeadm, only `create cluster` without --no-wait bootstraps the cluster and adds its workers"


async def wait_for_bootstrap(directory: Directory, clock: Clock, progress: Progress) -> None:
    distribution = _stored_distribution(directory)
    async with new_cluster(directory, clock, progress) as cluster:
        await until_api(cluster)
        await refuse_another(cluster, directory)
        if distribution.boot_method is BootMethod.CLOUD_INIT and not says_complete(await cluster.glance(MARKER)):
            progress.warn(KUBEADM_BOOTSTRAP)
        await until_bootstrapped(cluster)
        if distribution.has_bootstrap_machine:
            await until_etcd_stands_alone(cluster)
    progress.say("the bootstrap is complete, and its resources can be destroyed")


async def wait_for_install(directory: Directory, clock: Clock, progress: Progress) -> None:
    distribution = _stored_distribution(directory)
    async with new_cluster(directory, clock, progress) as cluster:
        await refuse_another(cluster, directory)
        await until_installed(cluster, directory, distribution)
    say_installed(directory, progress)


def _stored_distribution(directory: Directory) -> Distribution:
    stored = Metadata.read(directory.metadata)
    return DISTRIBUTIONS[stored.distribution] if stored else DEFAULT


def say_installed(directory: Directory, progress: Progress) -> None:
    progress.say(f"the cluster is installed; its kubeconfig is {directory.kubeconfig}")


def says_complete(marker: Json) -> bool:
    return text_at(marker, "data", "status") == "complete"


async def until_api(cluster: NewCluster) -> None:
    async def obstacle() -> str | None:
        return None if await cluster.read("/version") else "it has no /version"

    await cluster.until("the Kubernetes API", API_MINUTES, obstacle, BootstrapError)


async def until_bootstrapped(cluster: NewCluster) -> None:
    async def obstacle() -> str | None:
        if says_complete(await cluster.read(MARKER)):
            return None
        return f"the ConfigMap {MARKER_NAMESPACE}/{MARKER_NAME} does not say complete"

    await cluster.until("the bootstrap", BOOTSTRAP_MINUTES, obstacle, BootstrapError)


async def until_etcd_stands_alone(cluster: NewCluster) -> None:
    """While the bootstrap machine is a member, etcd would not survive its loss and the restart of one master."""

    async def obstacle() -> str | None:
        etcd = await cluster.read(ETCD)
        if any(condition(etcd, kind).get("status") == "True" for kind in MEMBER_REMOVED):
            return None
        cause = condition(etcd, MEMBER_REMOVED[0]).get("message")
        return f"the Etcd does not say {MEMBER_REMOVED[0]}" + (f": {cause}" if cause else "")

    await cluster.until("the bootstrap machine to leave etcd", ETCD_MINUTES, obstacle, BootstrapError)


async def until_installed(cluster: NewCluster, directory: Directory, distribution: Distribution) -> None:
    if not distribution.has_cluster_operators:
        await cluster.until("the Nodes to be Ready", INSTALL_MINUTES, lambda: _unready(cluster), CompletionError)
        return
    await cluster.until("OpenShift to be available", INSTALL_MINUTES, lambda: _unavailable(cluster), CompletionError)
    await trust_router(cluster, directory)
    last_moving = cluster.clock.monotonic()

    async def obstacle() -> str | None:
        nonlocal last_moving
        operators = (await cluster.read(f"{OPENSHIFT_CONFIG}/clusteroperators")).get("items") or ()
        if moving := [name_of(each) for each in operators if condition(each, "Progressing").get("status") != "False"]:
            last_moving = cluster.clock.monotonic()
            return f"still progressing: {', '.join(moving)}"
        return None if cluster.clock.monotonic() - last_moving >= STABLE_SECONDS else "they have only just settled"

    await cluster.until("the operators to be stable", STABILITY_MINUTES, obstacle, UnstableError)


async def _unavailable(cluster: NewCluster) -> str | None:
    version = await cluster.read(f"{OPENSHIFT_CONFIG}/clusterversions/version")
    for kind in ("Failing", "Progressing"):
        if (found := condition(version, kind)).get("status") == "True":
            return str(found.get("message") or f"the ClusterVersion is {kind}")
    return None if condition(version, "Available").get("status") == "True" else "the ClusterVersion is not Available"


async def _unready(cluster: NewCluster) -> str | None:
    pods = await cluster.items(PODS.path(keys.DEFAULT_NAMESPACE))
    # A network plugin's pods are on the host's network, whatever their namespace.
    pods += await cluster.items(f"{PODS.path()}?fieldSelector=spec.hostNetwork%3Dtrue")
    seen = Seen(
        machines=await cluster.items(MACHINES.path(keys.DEFAULT_NAMESPACE)),
        sets=await cluster.items(MACHINE_SETS.path(keys.DEFAULT_NAMESPACE)),
        nodes=await cluster.items(NODES.path()),
        pods=pods,
        deployment=await cluster.read(DEPLOYMENT),
    )
    return obstacle_in(seen)
