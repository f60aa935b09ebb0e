"""A throwaway certificate authority for servers on loopback."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from nodesmith.admission.webhook.pki import Pair
from nodesmith.sandbox.processes import LOOPBACK


@dataclass(frozen=True)
class ServingFiles:
    ca: Path
    ca_key: Path
    certificate: Path
    key: Path


def write_private(path: Path, content: bytes) -> Path:
    path.touch(mode=0o600)
    path.write_bytes(content)
    return path


def write_serving_files(folder: Path) -> ServingFiles:
    """Write a certificate for loopback, and its authority, which can go on to sign for kubelets."""
    now = datetime.now(UTC)
    authority = Pair.authority("nodesmith sandbox", now)
    serving = authority.issue([LOOPBACK, "localhost"], now)
    return ServingFiles(
        ca=write_private(folder / "ca.crt", authority.certificate_pem),
        ca_key=write_private(folder / "ca.key", authority.key_pem),
        certificate=write_private(folder / "serving.crt", serving.certificate_pem),
        key=write_private(folder / "serving.key", serving.key_pem),
    )
