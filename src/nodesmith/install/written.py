"""Tells what the Machine API manifests in a directory were written for, by their workers' user data."""

import base64
import contextlib
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from nodesmith.api.core import Json
from nodesmith.cloud.inputs import USER_DATA_KEY
from nodesmith.differences import fields_between
from nodesmith.install.cluster import user_data_secret
from nodesmith.install.config.model import WORKER
from nodesmith.install.directory import Directory, read_all
from nodesmith.install.distributions import BootMethod, Distribution, booting_by
from nodesmith.specs.model import text_at

KUBEADM_RELEASE = re.compile(r"^\s*install_program kubeadm \S+/(v[0-9.]+)/bin/linux/", re.MULTILINE)

# Format 1 is the workers' user data from before directories had records. These match what varied in it, and the
# digests are of the rest, which had one form on one platform and another on all the others.
FORMAT_1_KEYS = re.compile(r"^- ((?:ssh|ecdsa|sk)-.*)\n", re.MULTILINE)
FORMAT_1_VARYING = re.compile(
    r'^(?:\s*install_program kube\w+ \S+ /usr/local/bin|\s*value: "?\w+://.*|ssh_authorized_keys:)\n', re.MULTILINE
)
FORMAT_1_DIGESTS = (
    "f7db410dbaf192668150423ad14b418ca01a1b30e02415adb03c58fda5dd7312",
    "396f8328b1771c85f5fb60b28b14878f2766c27bdedc134a9b515ea8c3034e6e",
)


@dataclass(frozen=True)
class Written:
    """What the manifests were written for."""

    distribution: Distribution
    source: Path  # the file that says so, or else the folder
    kubernetes_version: str = ""  # with kubeadm, unless the user has put in a script of their own


def written_for(directory: Directory) -> Written | None:
    """Return None if there are no manifests. Only those for Ignition are ever written without the workers' Secret."""
    files = directory.machine_files()
    for path in files:
        for document in read_all(path):
            user_data = worker_user_data(document.value)
            if not user_data:
                continue
            if is_ignition(user_data):
                return Written(booting_by(BootMethod.IGNITION), path)
            release = KUBEADM_RELEASE.search(user_data)
            return Written(booting_by(BootMethod.CLOUD_INIT), path, release[1] if release else "")
    return Written(booting_by(BootMethod.IGNITION), directory.machine_manifests) if files else None


def worker_user_data(body: object) -> str:
    """Return the user data in the workers' Secret, or nothing if this is any other object."""
    if (text_at(body, "kind"), text_at(body, "metadata", "name")) == ("Secret", user_data_secret(WORKER)):
        with contextlib.suppress(ValueError):
            encoded = text_at(body, "data", USER_DATA_KEY) or ""
            return text_at(body, "stringData", USER_DATA_KEY) or base64.b64decode(encoded).decode(errors="replace")
    return ""


def is_ignition(user_data: str) -> bool:
    return user_data.lstrip().startswith("{")


def is_kubeadms(body: Json) -> bool:
    """Return whether this is the workers' Secret, with user data for kubeadm."""
    user_data = worker_user_data(body)
    return bool(user_data) and not is_ignition(user_data)


def is_unedited_format_1(old: Json, new: Json) -> bool:
    """Return whether `old` is the workers' Secret as format 1 had it, with no key or mirror that `new` lacks."""
    was, now = worker_user_data(old), worker_user_data(new)
    fixed = FORMAT_1_VARYING.sub("", FORMAT_1_KEYS.sub("", was))
    if hashlib.sha256(fixed.encode()).hexdigest() not in FORMAT_1_DIGESTS:
        return False
    given = [*FORMAT_1_KEYS.findall(was), *re.findall(r"install_program kube\w+ (\S+)/bin/linux/", was)]
    return fields_between(old, new) == f"data.{USER_DATA_KEY}" and all(value in now for value in given)
