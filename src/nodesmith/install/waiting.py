"""Waits while the cluster builds itself. Nothing here changes the cluster."""

import base64
import re

from nodesmith.api import keys
from nodesmith.api.core import CONFIG_MAPS, NODES, PODS, Json
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.clock import Clock
from nodesmith.deploy import as_yaml
from nodesmith.deploy.objects import NAME
from nodesmith.install.api import NewCluster, new_cluster
from nodesmith.install.directory import Directory, read_mapping, write_private
from nodesmith.install.distributions import DEFAULT, DISTRIBUTIONS, BootMethod, Distribution
from nodesmith.install.errors import BootstrapError, CompletionError, UnstableError
from nodesmith.install.identity import Metadata
from nodesmith.install.obstacles import Seen, condition, name_of, obstacle_in
from nodesmith.install.own_cluster import refuse_another
from nodesmith.install.progress import Progress
from nodesmith.specs.model import lookup, text_at

API_MINUTES, BOOTSTRAP_MINUTES, INSTALL_MINUTES, STABILITY_MINUTES = 20, 45, 40, 30
STABLE_SECONDS = 30
ETCD_MINUTES = 20
ETCD = "/apis/operator.openshift.io/v1/etcds/cluster"
MEMBER_REMOVED = ("EtcdBootstrapMemberRemoved", "EtcdBoostrapMemberRemoved")  # the operator first spelled it so
DEPLOYMENT = f"/apis/apps/v1/namespaces/{keys.DEFAULT_NAMESPACE}/deployments/{NAME}"
MARKER_NAMESPACE, MARKER_NAME = "kube-system", "bootstrap"
MARKER = CONFIG_MAPS.path(MARKER_NAMESPACE, MARKER_NAME)
OPENSHIFT_CONFIG = "/apis/config.openshift.io/v1"
ROUTER_NAMESPACE, ROUTER_CONFIG_MAP, ROUTER_KEY = "openshift-config-managed", "default-ingress-cert", "ca-bundle.crt"
ROUTER_MINUTES = 5
AUTHORITIES = "certificate-authority-data"
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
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
    """Wait for the bootstrap machine to leave etcd.

    While it is a member, etcd would not survive its loss and the restart of one master.
    """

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
    await _trust_router(cluster, directory)
    await _until_operators_are_stable(cluster)


async def _until_operators_are_stable(cluster: NewCluster) -> None:
    last_moving = cluster.clock.monotonic()

    async def obstacle() -> str | None:
        nonlocal last_moving
        operators = await cluster.items(f"{OPENSHIFT_CONFIG}/clusteroperators")
        moving = [
            name_of(operator) for operator in operators if condition(operator, "Progressing").get("status") != "False"
        ]
        if moving:
            last_moving = cluster.clock.monotonic()
            return f"still progressing: {', '.join(moving)}"
        return None if cluster.clock.monotonic() - last_moving >= STABLE_SECONDS else "they have only just settled"

    await cluster.until("the operators to be stable", STABILITY_MINUTES, obstacle, UnstableError)


async def _trust_router(cluster: NewCluster, directory: Directory) -> None:
    """Make the administrator's kubeconfig trust the router, through which `oc login` goes, unless it does."""
    certificates: list[bytes] = []

    async def obstacle() -> str | None:
        bundle = (
            text_at(await cluster.read(CONFIG_MAPS.path(ROUTER_NAMESPACE, ROUTER_CONFIG_MAP)), "data", ROUTER_KEY) or ""
        )
        certificates.extend(CERTIFICATE.findall(bundle.encode()))
        if certificates:
            return None
        return f"the ConfigMap {ROUTER_NAMESPACE}/{ROUTER_CONFIG_MAP} has no certificate in {ROUTER_KEY}"

    await cluster.until("the router's CA", ROUTER_MINUTES, obstacle, CompletionError)
    kubeconfig, changed = read_mapping(directory.kubeconfig), False
    for entry in kubeconfig.get("clusters") or ():
        # An entry with no authorities of its own trusts a file or the system's. Adding some would end that.
        if not lookup(entry, "cluster", AUTHORITIES):
            continue
        trusted = base64.b64decode(entry["cluster"][AUTHORITIES])
        if missing := [certificate for certificate in certificates if certificate not in trusted]:
            entry["cluster"][AUTHORITIES] = base64.b64encode(b"\n".join([*missing, trusted])).decode()
            changed = True
    if changed:
        write_private(directory.kubeconfig, as_yaml([kubeconfig]).encode())


async def _unavailable(cluster: NewCluster) -> str | None:
    version = await cluster.read(f"{OPENSHIFT_CONFIG}/clusterversions/version")
    for kind in ("Failing", "Progressing"):
        found = condition(version, kind)
        if found.get("status") == "True":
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
