"""The cluster's `cloud.conf`, in its INI or its YAML form: how to reach each vCenter, and which tags name zones."""

import configparser
import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

from nodesmith.cloud.errors import MissingInput
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.yaml_text import TextLoader
from nodesmith.specs.model import lookup, text_at

NAMESPACE, NAME, KEY = "openshift-config-managed", "kube-cloud-config", "cloud.conf"
INI_SECTION = re.compile(r"^[^\S\n]*\[[^\S\n]*[A-Za-z][^\]\n]*\][^\S\n]*([;#].*)?$", re.MULTILINE)
VCENTER_SECTION = re.compile(r'virtualcenter\s+"?([^"]+)"?', re.IGNORECASE)
TRUE = ("1", "true", "yes", "on")


class Access(NamedTuple):
    """How to connect to one vCenter."""

    port: int = 443
    insecure: bool = False


class Categories(NamedTuple):
    """The names of the tag categories that stand for regions and zones."""

    region: str = ""
    zone: str = ""


@dataclass(frozen=True)
class CloudConf:
    default: Access = Access()  # noqa: RUF009
    vcenters: dict[str, Access] = field(default_factory=dict)  # by name in lower case
    categories: Categories | None = None  # None without a cloud.conf

    def access(self, server: str) -> Access:
        return self.vcenters.get(server.lower(), self.default)


async def read_cloud_conf(env: Environment) -> CloudConf:
    text = (await env.config_map(NAMESPACE, NAME) or {}).get(KEY)
    return parse_cloud_conf(text) if text else CloudConf()


@functools.lru_cache(maxsize=1)
def parse_cloud_conf(text: str) -> CloudConf:
    text = text.removeprefix("\ufeff")
    try:
        document = _from_ini(text) if INI_SECTION.search(text) else yaml.load(text, TextLoader) or {}
    except (configparser.Error, yaml.YAMLError):
        document = None  # the parsers quote the faulty line, which may hold a password
    if not isinstance(document, dict):
        raise _faulty("is neither valid INI nor valid YAML")
    default = _access(lookup(document, "global"), Access())
    listed = lookup(document, "vcenter")
    vcenters = {
        (text_at(section, "server") or str(name)).lower(): _access(section, default)
        for name, section in (listed.items() if isinstance(listed, dict) else ())
    }
    categories = Categories(*(text_at(document, "labels", key) or "" for key in Categories._fields))
    return CloudConf(default, vcenters, categories)


def _from_ini(text: str) -> dict[str, object]:
    """Return the document that the YAML form would be."""
    parser = configparser.ConfigParser(
        delimiters="=", strict=False, interpolation=None, allow_no_value=True, inline_comment_prefixes=(";", "#")
    )
    parser.read_file(line.strip() for line in text.splitlines())  # or an indented line would continue the one before
    vcenters: dict[str, object] = {}
    document: dict[str, object] = {"vcenter": vcenters}
    for name in parser.sections():
        section = {key.replace("-", ""): "true" if raw is None else raw.strip('"') for key, raw in parser.items(name)}
        if vcenter := VCENTER_SECTION.fullmatch(name.strip()):
            vcenters[vcenter[1]] = section
        else:
            document[name.strip()] = section
    return document


def _access(section: object, default: Access) -> Access:
    port = text_at(section, "port") or "0"
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) >= 2**16:
        raise _faulty(f"gives {port!r}, which is not a valid port")
    insecure = default.insecure or str(lookup(section, "insecureFlag")).lower() in TRUE
    return Access(int(port) or default.port, insecure)


def _faulty(problem: str) -> MissingInput:
    return MissingInput(f"{KEY} in the ConfigMap {NAMESPACE}/{NAME} {problem}: correct it")
