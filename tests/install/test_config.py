import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nodesmith.api.findings import Severity
from nodesmith.check import check_files
from tests.install.samples import CONFIG, SSH_KEY, directory_with, errors, read, read_text
from tests.support.cluster import patched
from tests.support.shared import shared


def pods(*entries):
    return {"networking": {"clusterNetwork": [{"cidr": cidr, "hostPrefix": prefix} for cidr, prefix in entries]}}


MISTAKES = {
    "apiVersion": {"apiVersion": "v2"},
    "baseDomain": {"baseDomain": "not a domain"},
    "metadata.name": {"metadata": {"name": "x" * 55}},
    "basedomian": {"basedomian": "example.com"},
    "pullSecret": {"pullSecret": '{"auths":{"registry.example.com":{"password":"hunter2"}}}'},
    "sshKey": {"sshKey": "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2"},
    "publish": {"publish": "Public"},
    "controlPlane.replicas": {"controlPlane": {"replicas": 0}},
    "compute[0].replicas": {"compute": [{"replicas": -1}]},
    "compute[1].name": {"compute": [{"name": "worker"}, {"name": "worker"}]},
    "compute[0].platform.gcp": {"compute": [{"platform": {"gcp": {"type": "n2-standard-4"}}}]},
    "compute[0].platform.aws.rootVolume.size": {"compute": [{"platform": {"aws": {"rootVolume": {"size": "big"}}}}]},
    "networking.machineNetwork[0].cidr": {"networking": {"machineNetwork": [{"cidr": "10.0.0.1/16"}]}},
    "networking.clusterNetwork[0]": pods(("10.0.0.0/14", 23)),
    "networking.clusterNetwork[0].hostPrefix": pods(("10.128.0.0/14", 12)),
    "networking.clusterNetwork[1].hostPrefix": pods(("10.128.0.0/14", 23), ("10.132.0.0/14", 24)),
    "networking.serviceNetwork[0]": {"networking": {"serviceNetwork": ["172.0.0.0/8"]}},
    "platform": {"platform": {"gcp": {"region": "us-central1"}}},
    "platform.awz": {"platform": {"aws": None, "awz": {}}},
    "proxy.httpProxy": {"proxy": {"httpProxy": "socks://user:hunter2@proxy"}},
    "additionalTrustBundle": {"additionalTrustBundle": "hunter2"},
}


@pytest.mark.parametrize("field", MISTAKES)
def test_a_mistake_is_named_by_its_path_and_quotes_no_secret(field):
    found = errors(read(MISTAKES[field]))
    assert list(found) == [field]
    assert "hunter2" not in found[field]


def test_every_error_is_reported_at_once():
    fields = ["apiVersion", "baseDomain", "sshKey", "controlPlane.replicas", "networking.serviceNetwork[0]"]
    patch = {"platform": {"aws": {"region": "moon"}}}
    for field in fields:
        patch |= MISTAKES[field]
    assert set(errors(read(patch))) >= {*fields, "platform.aws.region"}


def test_legacy_spellings_are_converted_with_a_warning():
    legacy = {
        "type": "OpenShiftSDN",
        "machineCIDR": "10.1.0.0/16",
        "serviceCIDR": "172.31.0.0/16",
        "clusterNetworks": [{"cidr": "10.132.0.0/14", "hostSubnetLength": 8}],
    }
    reading = read({"apiVersion": "v1beta3", "networking": legacy})
    config = reading.config
    assert not errors(reading)
    assert {f"networking.{key}" for key in legacy} <= {finding.field for finding in reading.findings}
    ranges = (*config.machine_networks, *config.pod_networks, *config.service_networks)
    assert (list(map(str, ranges)), config.host_prefix) == (["10.1.0.0/16", "10.132.0.0/14", "172.31.0.0/16"], 24)


def test_a_pool_is_laid_over_the_defaults_field_by_field():
    defaults = {"platform": {"aws": {"defaultMachinePlatform": {"rootVolume": {"size": 200, "type": "gp2"}}}}}
    own = {"compute": [{"platform": {"aws": {"type": "c5.large", "zones": [], "rootVolume": {"size": 50}}}}]}
    masters, workers = (pool.settings for pool in read(defaults | own).config.pools)
    assert (masters.type, masters.root_volume.size) == ("m6i.xlarge", 200)
    assert (workers.type, workers.root_volume.size, workers.root_volume.type) == ("c5.large", 50, "gp2")
    assert workers.zones == masters.zones


def test_a_file_as_people_type_it_gives_the_same_config():
    clean = read({"compute": [{"replicas": 2}], "publish": "External", "sshKey": SSH_KEY}).config
    typed = patched(CONFIG, {"baseDomain": None, "platform": None}) | {
        "basedomain": "Example.com.",
        "Platform": {"AWS": CONFIG["platform"]["aws"]},
        "compute": [{"Replicas": "2", "platform": None}],
        "publish": "external",
        "sshKey": f"\n{SSH_KEY} me@{{{{ host }}}}\n",
    }
    reading = read_text(("\ufeff---\n" + yaml.safe_dump(typed) + "---\n").replace("\n", "\r\n").encode())
    assert not reading.findings
    for part in ("domain", "settings", "publish", "ssh_keys"):
        assert getattr(reading.config, part) == getattr(clean, part)
    assert reading.config.workers.replicas == 2


def test_unknown_keys_only_warn_for_a_program_that_says_who_it_is(monkeypatch):
    monkeypatch.setenv("OPENSHIFT_INSTALL_INVOKER", "hive")
    assert [finding.severity for finding in read({"novelty": 1}).findings] == [Severity.WARNING]


def test_check_reads_one(tmp_path):
    directory = directory_with(tmp_path, {"controlPlane": {"replicas": 0}})
    (problem,) = check_files([tmp_path]).problems
    assert (problem.kind, problem.field) == ("InstallConfig", "controlPlane.replicas")
    assert directory.config.read_text().splitlines()[problem.line - 1].strip() == "replicas: 0"


def _places(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [path, *(place for step, part in parts for place in _places(part, (*path, step)))]


ODD = [None, "", "x", "0", -1, 1.5, 10**30, True, [], [None], ["x"], [[]], [{}], {}, {"x": 1}, "10.0.0.0/32", "::/0"]


@settings(max_examples=400)
@given(st.data())
def test_no_value_in_any_place_of_a_real_config_gives_a_traceback(data):
    file = data.draw(st.sampled_from(sorted(shared("upstream/install-configs").glob("*.yaml"))))
    parent = body = yaml.load(file.read_text(), yaml.CSafeLoader)
    *path, last = data.draw(st.sampled_from(_places(body)[1:]))
    for step in path:
        parent = parent[step]
    parent[last] = data.draw(st.sampled_from(ODD))
    reading = read_text(json.dumps(body).encode())
    assert reading.config or reading.lines(errors=True)


def test_deprecated_subnets_that_are_no_list_are_refused_as_such():
    found = errors(read({"platform": {"aws": {"subnets": "subnet-0123456789abcdef0"}}}))
    assert "must be a list" in found["platform.aws.vpc.subnets"]
