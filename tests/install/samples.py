"""A config and a directory for tests of the shared stages, which need no cloud."""

import json
from pathlib import Path

import yaml

from nodesmith.api.findings import Severity
from nodesmith.api.manifests import parse_documents
from nodesmith.install.config.reader import read_config
from nodesmith.install.directory import Directory
from tests.install.site import PULL_SECRET
from tests.support.cluster import patched

SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
POOL = {"zones": ["us-east-1a", "us-east-1b", "us-east-1c"], "type": "m6i.xlarge", "amiID": "ami-0123456789abcdef0"}
CONFIG = {
    "apiVersion": "v1",
    "baseDomain": "example.com",
    "metadata": {"name": "demo"},
    "platform": {"aws": {"region": "us-east-1", "defaultMachinePlatform": POOL}},
    "pullSecret": PULL_SECRET,
}

FORMAT_1 = Path(__file__).parents[1] / "upgrade" / "v1-manifests"


def directory_with(root, patch=None):
    directory = Directory(root)
    directory.config.write_text(yaml.safe_dump(patched(CONFIG, patch or {})))
    return directory


def calico(mode):
    container = {"name": "calico-node", "env": [{"name": "IP"}, {"name": "CALICO_IPV4POOL_IPIP", "value": mode}]}
    return {"kind": "DaemonSet", "spec": {"template": {"spec": {"containers": [container]}}}}


def read(patch):
    return read_text(json.dumps(patched(CONFIG, patch)).encode())


def read_text(data):
    (document,) = parse_documents(data, "install-config.yaml")
    return read_config(document)


def errors(reading):
    return {finding.field: str(finding) for finding in reading.findings if finding.severity is Severity.ERROR}
