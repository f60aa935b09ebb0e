"""What a run leaves in the directory for the next one, to tell a changed input from an edit.

These are stored data. Each names its cluster, and one of another cluster counts as absent.
"""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from nodesmith.api.core import Json
from nodesmith.install.directory import write_private
from nodesmith.install.errors import ConfigurationError


class Record(msgspec.Struct, kw_only=True):
    """One JSON file in the install directory."""

    infra_id: str = msgspec.field(name="infraID")

    def write(self, path: Path) -> None:
        write_private(path, msgspec.json.encode(self) + b"\n")


class Generated(Record):
    """What was last written to the manifests' folder."""

    files: dict[str, Json] = {}  # each manifest as it was generated, by the name of its file


class Built(Record):
    """What the infrastructure and the masters were made from."""

    settings: Json = {}  # by field or flag, the values with which things were made
    masters: dict[str, Json] = {}  # by name, the providerSpec with which each was launched, or was about to be


class Applied(Record):
    """What was last applied to a kubeadm cluster."""

    cluster: str = ""  # the UID of kube-system, which differs if the masters were launched anew
    # By `identity`, each object as it was last applied, with digests for a Secret's values. None if that is unknown.
    objects: dict[str, Json | None] = {}
    cloud_inputs: list[str] = msgspec.field(default_factory=list, name="cloudInputs")  # objects that are never deleted
    outdated: list[str] = []  # the UIDs of Machines without Nodes whose template or user data has been changed
    spread_dns: bool = msgspec.field(default=False, name="spreadDNS")


class Attempts(Record):
    """How far the launch of each machine has come."""

    # By name, the first attempt that is not known to have failed.
    machines: dict[str, Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]] = {}
    unstarted: list[str] = []  # the names of those that were launched from here, and have not been seen to start


RecordT = TypeVar("RecordT", bound=Record)


def read_record(kind: type[RecordT], path: Path, infra_id: str) -> RecordT | None:
    try:
        record = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ConfigurationError(f"{path} cannot be read ({error}): restore it, or delete it") from None
    return record if record.infra_id == infra_id else None


def identity(body: Json) -> str:
    """Return what names an object in any version of its API."""
    metadata, group = body.get("metadata") or {}, body["apiVersion"].rpartition("/")[0]
    return "/".join((group, body["kind"], metadata.get("namespace") or "", metadata.get("name") or ""))
