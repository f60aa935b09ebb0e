import msgspec
import pytest

from nodesmith.api.autoscaling import ClusterAutoscalerSpec
from nodesmith.api.openshift import ClusterVersion
from nodesmith.controllers.autoscaling.clusterautoscaler.decisions import (
    Host,
    OpenShift,
    arguments,
    variables,
    version_to_serve,
)
from nodesmith.kube.meta import shortfall
from nodesmith.plugin import installed_plugins

ALWAYS = {
    "--record-duplicated-events",
    "--namespace=machines",
    "--leader-elect-lease-duration=137s",
    "--leader-elect-renew-deadline=107s",
    "--leader-elect-retry-period=26s",
    "--max-bulk-soft-taint-count=0",
    "--kube-api-content-type=application/json",
    "--v=1",
}
ON_OPENSHIFT = {"--logtostderr", "--cloud-provider=openshift"}
ARCHITECTURE = {"CAPI_SCALE_ZERO_DEFAULT_ARCH": "arm64"}
WITHOUT_CLUSTER_API = ARCHITECTURE | {"OPENSHIFT_CLUSTERAPI_DISABLE": "true"}
ON_OPENSHIFT_4 = {"--logtostderr", "--cloud-provider=clusterapi"}
MACHINE_API = ARCHITECTURE | {"CAPI_GROUP": "machine.openshift.io", "CAPI_VERSION": "v1beta1"}
PREVIEWS = ("ClusterAPIMachineManagementAWS", "ProvisioningRequestAvailable")


def host(platform=None, *gates, version="5.0.0"):
    openshift = OpenShift(platform=platform, version=version, gates=frozenset(gates)) if platform else None
    return Host(
        namespace="machines", image="any", architecture="arm64", openshift=openshift, plugins=installed_plugins()
    )


HOSTS = {
    "Kubernetes": (
        host(),
        {"--cloud-provider=clusterapi", "--node-group-auto-discovery=clusterapi:namespace=machines"},
        MACHINE_API,
    ),
    **{
        f"OpenShift 4.{minor}": (host("AWS", version=f"4.{minor}.3"), ON_OPENSHIFT_4, MACHINE_API)
        for minor in range(17, 23)
    },
    "OpenShift 4.20 with previews": (host("AWS", *PREVIEWS, version="4.20.0"), ON_OPENSHIFT_4, MACHINE_API),
    "OpenShift 4.21 with previews": (
        host("AWS", *PREVIEWS, version="4.21.0-okd-scos.1"),
        ON_OPENSHIFT_4 | {"--enable-provisioning-requests=true"},
        MACHINE_API,
    ),
    "OpenShift": (host("AWS", "ClusterAPIMachineManagementGCP"), ON_OPENSHIFT, WITHOUT_CLUSTER_API),
    "OpenShift with Cluster API": (
        host("AWS", "ClusterAPIMachineManagementAWS"),
        ON_OPENSHIFT | {"--node-group-auto-discovery=clusterapi:namespace=openshift-cluster-api"},
        ARCHITECTURE,
    ),
    "OpenShift with provisioning requests": (
        host("AWS", "ProvisioningRequestAvailable"),
        ON_OPENSHIFT | {"--enable-provisioning-requests=true"},
        WITHOUT_CLUSTER_API,
    ),
}


@pytest.mark.parametrize(("where", "flags", "environment"), HOSTS.values(), ids=list(HOSTS))
def test_an_empty_spec_passes_only_the_fixed_flags(where, flags, environment):
    assert sorted(arguments(ClusterAutoscalerSpec(), where)) == sorted(ALWAYS | flags)
    assert variables(where) == environment


UPGRADES = {
    "settled": ("5.0.1", "5.0.1:Completed 4.22.9:Completed", "5.0.1"),
    "being installed": ("4.19.0", "4.19.0:Partial", "4.19.0"),
    "to a minor release": ("4.21.0", "4.21.0:Partial 4.20.7:Completed", "4.20.7"),
    "to the other provider": ("5.0.0", "5.0.0:Partial 4.22.9:Completed", ""),
    "retargeted on the way": ("5.0.1", "5.0.1:Partial 5.0.0:Partial 4.22.9:Completed", ""),
    "a development build": ("0.0.1-snapshot", "", ""),
    "no status yet": ("", "", ""),
}


@pytest.mark.parametrize(("desired", "history", "served"), UPGRADES.values(), ids=list(UPGRADES))
def test_an_upgrade_is_served_only_with_flags_that_suit_both_ends(desired, history, served):
    updates = [dict(zip(("version", "state"), entry.split(":"), strict=True)) for entry in history.split()]
    cluster = msgspec.convert({"status": {"desired": {"version": desired}, "history": updates or None}}, ClusterVersion)
    assert version_to_serve(cluster.versions) == served


SCALE_DOWN = {
    "delayAfterAdd": "1m",
    "delayAfterDelete": "2m",
    "delayAfterFailure": "3m",
    "unneededTime": "4m",
    "utilizationThreshold": "0.4",
    "cordonNodeBeforeTerminating": "Disabled",
}
GPUS = [{"type": "t4", "min": 0, "max": 16}, {"type": "a100", "min": 1, "max": 2}]
SPECS = [
    ({"resourceLimits": {"maxNodesTotal": 0}}, "--max-nodes-total=0"),
    (
        {"resourceLimits": {"cores": {"min": 8, "max": 128}, "memory": {"min": 0, "max": 256}, "gpus": GPUS}},
        "--cores-total=8:128 --memory-total=0:256 --gpu-total=t4:0:16 --gpu-total=a100:1:2",
    ),
    (
        {"scaleDown": {"enabled": True, **SCALE_DOWN}},
        "--scale-down-enabled=true --scale-down-delay-after-add=1m --scale-down-delay-after-delete=2m "
        "--scale-down-delay-after-failure=3m --scale-down-unneeded-time=4m --scale-down-utilization-threshold=0.4 "
        "--cordon-node-before-terminating=false",
    ),
    ({"scaleDown": {"enabled": False, **SCALE_DOWN}}, "--scale-down-enabled=false"),
    ({"scaleUp": {"newPodScaleUpDelay": "10s"}}, "--new-pod-scale-up-delay=10s"),
    ({"maxPodGracePeriod": 0}, "--max-graceful-termination-sec=0"),
    ({"maxNodeProvisionTime": "20m"}, "--max-node-provision-time=20m"),
    ({"podPriorityThreshold": -5}, "--expendable-pods-priority-cutoff=-5"),
    ({"ignoreDaemonsetsUtilization": True}, "--ignore-daemonsets-utilization=true"),
    ({"skipNodesWithLocalStorage": False}, "--skip-nodes-with-local-storage=false"),
    ({"logVerbosity": 0}, "--v=0"),
    ({"expanders": ["Priority", "LeastWaste", "Random"]}, "--expander=priority,least-waste,random"),
    ({"enforceNodeGroupMinSize": "Enabled"}, "--enforce-node-group-min-size=true"),
    ({"startupTaints": ["a", "$(HOME)"]}, "--startup-taint=a --startup-taint=$$(HOME)"),
    ({"balancingIgnoredLabels": ["rack"]}, "--balancing-ignore-label=rack"),
    (
        {"balanceSimilarNodeGroups": False, "balancingIgnoredLabels": ["rack", "topology.gke.io/zone"]},
        "--balance-similar-node-groups=false --balancing-ignore-label=topology.gke.io/zone "
        "--balancing-ignore-label=rack",
    ),
]


@pytest.mark.parametrize(("spec", "flags"), SPECS, ids=[flags.split()[0] for _, flags in SPECS])
def test_each_field_becomes_its_flag(spec, flags):
    passed = arguments(msgspec.convert(spec, ClusterAutoscalerSpec), host("GCP"))
    assert [flag for flag in passed if flag not in ALWAYS | ON_OPENSHIFT] == flags.split()


def test_only_what_was_asked_for_counts_as_drift():
    wanted = {"spec": {"replicas": 1, "containers": [{"args": ["a", "b"]}]}}
    defaulted = {"spec": {"replicas": 1, "paused": False, "containers": [{"args": ["a", "b"], "tty": False}]}}
    assert shortfall(defaulted, wanted) == {}
    assert shortfall({}, wanted) == wanted
    for args in (["a"], ["b", "a"], ["a", "b", "c"]):
        drifted = {"spec": {"replicas": 1, "containers": [{"args": args}]}}
        assert shortfall(drifted, wanted) == {"spec": {"containers": [{"args": ["a", "b"]}]}}
