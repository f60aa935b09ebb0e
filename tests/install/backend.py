"""What a platform's test back end offers, so that one suite holds every platform to the installer's promises.

A back end is a module `tests/install/<platform>/backend.py` with an async context manager `start(clock, tmp_path)`
that yields an `InstallBackend`. It serves HTTP on loopback, and the installer's real clients talk to it.
"""

from typing import Protocol

from nodesmith.sandbox.faults import Faults, Traffic
from tests.support.backend import CloudInstance


class InstallBackend(Protocol):
    # The suite uses `throttle_changes`, which must refuse every changing call.
    faults: Faults
    # Every call of every service is noted, and every changing one awaits `changed`. Logins are neither.
    traffic: Traffic
    # Dummy credentials where the installer looks for them, and endpoints. The controllers run with these too.
    environ: dict[str, str]
    # By what is wrong ("type", "zone", "image", "DNS zone": those that the platform has), a merge patch of
    # `config(name, "kubeadm")` that only the cloud can fault, and the field that the error must name.
    mistakes: dict[str, tuple[dict, str]]

    async def config(self, name: str, distribution: str) -> dict:
        """A small, valid install config, without `pullSecret`: 3 masters, 2 workers, and the zones given.

        What it names is made if it is not there yet. Clusters of different names can stand side by side.
        """

    async def config_on_existing_network(self, name: str, distribution: str) -> dict:
        """The same on all that a user can supply, which is made now, and with `publish: Internal` where possible."""

    async def supply(self, config: dict) -> dict:
        """Make what somebody else's config names, and return it with only credentials, endpoints and ids replaced."""

    def stream(self) -> dict:
        """As `openshift-install coreos print-stream-json` gives it, naming images that this back end has."""

    def upstream_metadata(self, name: str, cluster_id: str, infra_id: str, config: dict) -> dict:
        """The platform's entry in the `metadata.json` that `openshift-install` would write for this config."""

    def secret_values(self) -> list[str]:
        """Keys and passwords that may reach neither the output nor any file of the directory that we write."""

    def installer_secrets(self) -> list[str]:
        """The installer's own keys, passwords and tokens, which may reach neither the cluster nor any user data."""

    async def resources(self) -> dict[tuple[str, str], object]:
        """The truth about the whole account, of every kind, records and rules included, by kind and id.

        The value is its name, tags and whatever else a change would show in, and is stable while nothing changes.
        """

    async def instances(self) -> list[CloudInstance]:
        """Every instance that still exists."""

    async def bootstrap_ignition(self, user_data: bytes) -> bytes:
        """What the bootstrap machine would boot from: its user data, or what a plain GET of its pointer gives."""

    async def live_a_little(self, infra_id: str) -> None:
        """Add what a running cluster would, marked as its own components mark it: volumes, balancers, records."""

    async def provision(self, infra_id: str, name: str) -> dict:
        """Make a volume as the CSI driver would for the PersistentVolume of this name, and return its `spec.csi`."""
