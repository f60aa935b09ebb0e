"""A cluster's infraID, and `metadata.json`, which keeps it."""

import json
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nodesmith.api.core import Json
from nodesmith.install import distributions, platforms
from nodesmith.install.directory import read_mapping
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.options import DistributionName
from nodesmith.specs.model import lookup, text_at

ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
LONGEST_BASE = 21
INFRA_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]{0,61}[A-Za-z0-9]")


def infra_id_base(cluster_name: str) -> str:
    """Return what an infraID has before its random suffix."""
    return re.sub(r"[^A-Za-z0-9]+", "-", cluster_name)[:LONGEST_BASE].rstrip("-")


def new_infra_id(cluster_name: str) -> str:
    return f"{infra_id_base(cluster_name)}-{''.join(secrets.choice(ALPHABET) for _ in range(5))}"


def is_named_after(infra_id: str, cluster_name: str) -> bool:
    return infra_id.rpartition("-")[0] == infra_id_base(cluster_name)


def checked_infra_id(text: str, where: object) -> str:
    """Return the text if it is an infraID.

    It goes into filters and names, where an empty one or a wildcard would match other people's resources.
    """
    if not INFRA_ID.fullmatch(text):
        raise ConfigurationError(f"{where}: {text!r} is not an infraID, which is letters, digits and hyphens")
    return text


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The content of `metadata.json`, in upstream's format. We add only the key `nodesmith`, which upstream ignores."""

    cluster_name: str
    cluster_id: str
    infra_id: str
    platform: str
    details: Json  # the platform's own entry
    distribution: DistributionName

    @classmethod
    def read(cls, path: Path) -> Self | None:
        if not path.exists():
            return None
        body = read_mapping(path)
        known = platforms.names()
        named = [name for name in known if isinstance(lookup(body, name), dict)]
        if len(named) != 1:
            raise ConfigurationError(f"{path}: must have exactly one of the keys {', '.join(known)}")
        details = lookup(body, named[0])
        distribution = text_at(body, "nodesmith", "distribution") or distributions.DEFAULT.name
        assert isinstance(details, dict)
        if distribution not in list(DistributionName):
            raise ConfigurationError(f"{path}: nodesmith.distribution: {distribution!r} is unknown")
        return cls(
            cluster_name=text_at(body, "clusterName") or "",
            cluster_id=text_at(body, "clusterID") or "",
            infra_id=checked_infra_id(text_at(body, "infraID") or "", f"{path}: infraID"),
            platform=named[0],
            details=details,
            distribution=DistributionName(distribution),
        )

    def stored(self) -> bytes:
        body = {
            "clusterName": self.cluster_name,
            "clusterID": self.cluster_id,
            "infraID": self.infra_id,
            self.platform: self.details,
            "nodesmith": {"distribution": self.distribution},
        }
        return json.dumps(body, indent=2).encode() + b"\n"
