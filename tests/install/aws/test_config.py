"""What AWS's part of an install config may say, and what follows from it without asking AWS."""

from ipaddress import IPv4Network

import pytest
import yaml

from nodesmith.check import check_files
from nodesmith.deploy import Installation, manifests
from nodesmith.install.boot import addons
from nodesmith.install.config.reader import read_config
from nodesmith.install.create import create_manifests
from nodesmith.install.directory import Directory, read_one
from nodesmith.install.errors import InstallError
from nodesmith.install.options import CreateOptions, DistributionName
from nodesmith.providers.aws.install.network import split
from tests.install.site import IMAGE, PULL_SECRET, Said
from tests.support.cluster import patched

BASE = {
    "apiVersion": "v1",
    "metadata": {"name": "demo"},
    "baseDomain": "example.com",
    "pullSecret": PULL_SECRET,
    "platform": {"aws": {"region": "us-east-1", "amiID": "ami-1"}},
}
A, B, C = (f"subnet-0000000000000000{letter}" for letter in "abc")


def aws(**settings):
    return {"platform": {"aws": settings}}


def masters(**settings):
    return {"controlPlane": aws(**settings)}


def with_roles(subnet, *roles):
    return {"id": subnet, "roles": [{"type": role} for role in roles]}


def directory_of(tmp_path, patch):
    directory = Directory(tmp_path)
    directory.config.write_text(yaml.safe_dump(patched(BASE, patch)))
    return directory


@pytest.mark.parametrize("region", ["us-iso-east-1", "us-isob-east-1", "eu-isoe-west-1"])
async def test_an_iso_region_is_refused(tmp_path, clock, region):
    directory = directory_of(tmp_path, aws(region=region, defaultMachinePlatform={"zones": [f"{region}a"]}))

    with pytest.raises(InstallError) as refusal:
        await create_manifests(directory, CreateOptions(), clock, Said())

    assert "ISO regions" in str(refusal.value.details)


FAULTS = {
    "platform.aws.region": aws(region="US East"),
    "metadata.name": {"metadata": {"name": "internal-tools"}},
    "platform.aws.hostedZone": aws(hostedZone="Z1"),
    "platform.aws.hostedZoneRole": aws(hostedZoneRole="arn:aws:iam::1:role/dns"),
    "platform.aws.userTags.Name": aws(userTags={"Name": "mine"}),
    "platform.aws.userTags[kubernetes.io/cluster/x]": aws(userTags={"kubernetes.io/cluster/x": "owned"}),
    "platform.aws.userTags[sigs.k8s.io/cluster-api-provider-aws/role]": aws(
        userTags={"sigs.k8s.io/cluster-api-provider-aws/role": "node"}
    ),
    "platform.aws.userTags.team": aws(userTags={"team": "a,b"}),
    "platform.aws.userTags": aws(userTags={f"key{index}": "" for index in range(26)}),
    "platform.aws.serviceEndpoints[0].url": aws(serviceEndpoints=[{"name": "ec2", "url": "https://e.example/path"}]),
    "platform.aws.vpc.subnets[0].id": aws(subnets=["private-a"]),
    "platform.aws.vpc.subnets": aws(vpc={"subnets": [with_roles(A, "ClusterNode")]}),
    "platform.aws.userProvisionedDNS": aws(userProvisionedDNS="Enabled"),
    "platform.aws.ipFamily": aws(ipFamily="DualStackIPv4Primary"),
    "platform.aws.publicIpv4Pool": aws(publicIpv4Pool="ipv4pool-ec2-1"),
    "networking.machineNetwork[0].cidr": {"networking": {"machineNetwork": [{"cidr": "10.0.0.0/12"}]}},
    "controlPlane.platform.aws.zones[0]": masters(zones=["us-west-2a"]),
    "controlPlane.platform.aws.iamRole": masters(iamRole="role", iamProfile="profile"),
    "controlPlane.platform.aws.iamProfile": masters(iamProfile="arn:aws:iam::1:instance-profile/x"),
    "controlPlane.platform.aws.additionalSecurityGroupIDs": masters(additionalSecurityGroupIDs=["sg-1"]),
    "controlPlane.platform.aws.rootVolume.iops": masters(rootVolume={"type": "io1"}),
    "controlPlane.platform.aws.rootVolume.throughput": masters(rootVolume={"type": "gp2", "throughput": 200}),
}


@pytest.mark.parametrize("field", FAULTS)
def test_a_fault_is_told_once_at_its_path(field, tmp_path):
    reading = read_config(read_one(directory_of(tmp_path, FAULTS[field]).config))
    assert [line.split(": ")[1] for line in reading.lines(errors=True)] == [field]


def test_old_and_loose_spellings_are_read(tmp_path):
    patch = aws(
        subnets=[A],
        userTags={"cost": 7536, "audited": True},
        experimentalPropagateUserTags=True,
        preserveBootstrapIgnition=True,
        lbType="NLB",
        serviceEndpoints=[{"name": "EC2", "url": "ec2.example.com"}],
    )
    reading = read_config(read_one(directory_of(tmp_path, patch).config))
    settings = reading.config.settings
    assert not reading.lines(errors=True)
    assert [subnet.id for subnet in settings.vpc.subnets] == [A]
    assert settings.user_tags == {"cost": "7536", "audited": "true"}
    assert settings.endpoints == [{"name": "EC2", "url": "https://ec2.example.com"}]


def test_a_tag_that_claims_nothing_for_a_cluster_is_allowed(tmp_path):
    patch = aws(userTags={"k8s.io/cluster-autoscaler/enabled": "true"})
    assert not read_config(read_one(directory_of(tmp_path, patch).config)).lines(errors=True)


def test_subnets_are_upstreams_and_never_overlap():
    private, public = split(IPv4Network("10.0.0.0/16"), 3)
    assert list(map(str, private)) == ["10.0.0.0/19", "10.0.32.0/19", "10.0.64.0/19"]
    assert list(map(str, public)) == ["10.0.96.0/21", "10.0.104.0/21", "10.0.112.0/21"]
    for zones in range(1, 9):
        network = IPv4Network("10.8.0.0/20")
        blocks = [block for kind in split(network, zones) for block in kind]
        assert len(blocks) == 2 * zones
        assert all(block.subnet_of(network) and sum(map(block.overlaps, blocks)) == 1 for block in blocks)
    with pytest.raises(ValueError, match="too small for 3 zones: it must be /23 or larger"):
        split(IPv4Network("10.0.0.0/24"), 3)


BALANCING = ("ControlPlaneInternalLB", "ControlPlaneExternalLB")
SUBNETS = {
    "made": ([], [("tag:Name", ["{}-subnet-private-us-east-1b"])]),
    "one for each zone": ([{"id": A}, {"id": B}], [("subnet-id", [A, B])]),
    "some may be public": (
        [{"id": A}, {"id": B}, {"id": C}],
        [("subnet-id", [A, B, C]), ("tag-key", ["nodes.nodesmith.dev/{}"])],
    ),
    "with roles": (
        [with_roles(A, "ClusterNode"), with_roles(B, "ClusterNode"), with_roles(C, *BALANCING)],
        [("subnet-id", [A, B])],
    ),
}


@pytest.mark.parametrize(("subnets", "filters"), SUBNETS.values(), ids=list(SUBNETS))
async def test_with_zones_given_manifests_need_no_credentials(subnets, filters, tmp_path, clock):
    pool = {
        "zones": ["us-east-1a", "us-east-1b"],
        "type": "M6i.XLARGE",
        "metadataService": {"authentication": "required"},
    }
    directory = directory_of(tmp_path, aws(vpc={"subnets": subnets}, defaultMachinePlatform=pool))

    await create_manifests(directory, CreateOptions(distribution=DistributionName.KUBEADM), clock, Said())

    machine = yaml.safe_load(
        (directory.machine_manifests / "99_openshift-cluster-api_master-machines-1.yaml").read_text()
    )
    spec, infra_id = machine["spec"]["providerSpec"]["value"], machine["metadata"]["name"].removesuffix("-master-1")
    assert spec["placement"] == {"region": "us-east-1", "availabilityZone": "us-east-1b"}
    assert spec["subnet"]["filters"] == [
        {"name": name, "values": [value.format(infra_id) for value in values]} for name, values in filters
    ]
    assert (spec["instanceType"], spec["credentialsSecret"]) == ("m6i.xlarge", {})
    report = check_files([directory.machine_manifests], cluster_id=infra_id)
    assert not report.errors, report.as_text()


REQUIRED, OPTIONAL = {"authentication": "Required"}, {"authentication": "Optional"}
HOST_ONLY = REQUIRED | {"httpPutResponseHopLimit": 1}


@pytest.mark.parametrize(
    ("distribution", "given", "master", "worker"),
    [
        ("kubeadm", {}, HOST_ONLY, None),
        ("kubeadm", REQUIRED, HOST_ONLY, REQUIRED),
        ("kubeadm", OPTIONAL, OPTIONAL, OPTIONAL),
        ("openshift", {}, None, None),
        ("openshift", REQUIRED, REQUIRED, REQUIRED),
    ],
)
async def test_kubeadms_masters_require_imdsv2_unless_told_otherwise(
    distribution, given, master, worker, tmp_path, clock
):
    directory = directory_of(tmp_path, aws(defaultMachinePlatform={"zones": ["us-east-1a"], "metadataService": given}))

    await create_manifests(directory, CreateOptions(distribution=DistributionName(distribution)), clock, Said())

    machine, workers = (
        read_one(directory.machine_manifests / f"99_openshift-cluster-api_{name}-0.yaml").value
        for name in ("master-machines", "worker-machineset")
    )
    specs = [each["spec"]["providerSpec"]["value"] for each in (machine, workers["spec"]["template"])]
    assert [each.get("metadataServiceOptions") for each in specs] == [master, worker]


@pytest.mark.parametrize(("masters", "pods"), [(1, 1), (3, 2)])
def test_on_the_host_network_no_pod_waits_for_a_port(masters, pods):
    (deployment,) = [
        each for each in manifests(Installation(image=IMAGE, cluster_id="demo-abcde")) if each["kind"] == "Deployment"
    ]

    addons.move_to_host_network(deployment, masters)

    spec = deployment["spec"]
    assert spec["template"]["spec"]["hostNetwork"]
    assert spec["replicas"] + spec["strategy"]["rollingUpdate"]["maxSurge"] == pods


async def test_without_zones_it_says_where_credentials_go(tmp_path, clock):
    with pytest.raises(InstallError, match="no AWS credentials were found: set AWS_PROFILE"):
        await create_manifests(
            directory_of(tmp_path, {}), CreateOptions(distribution=DistributionName.KUBEADM), clock, Said()
        )


@pytest.mark.parametrize(
    ("pool", "path"),
    [
        ({"rootVolume": {"size": -1}}, "rootVolume.size"),
        ({"rootVolume": {"type": "io1"}}, "rootVolume.iops"),
        ({"zones": ["eu-west-1a"]}, "zones[0]"),
        ({"zones": ["us-east-1a", "us-east-1a"]}, "zones"),
        ({"iamRole": "arn:aws:iam::1:role/x"}, "iamRole"),
    ],
)
def test_an_inherited_mistake_is_told_once_where_it_was_written(tmp_path, pool, path):
    report = check_files([directory_of(tmp_path, aws(defaultMachinePlatform=pool)).config])
    assert [problem.field for problem in report.problems] == [f"platform.aws.defaultMachinePlatform.{path}"]
