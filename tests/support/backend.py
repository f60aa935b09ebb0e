"""What a cloud's test back end offers, so that one conformance suite runs against every provider.

A back end is a module `tests/providers/<name>/backend.py` with an async context manager `start(clock, tmp_path)`
that yields a `Backend`. It serves HTTP on loopback, and the provider's real client talks to it.
"""

import importlib
from dataclasses import dataclass
from typing import Protocol

from nodesmith.sandbox.faults import Faults, Traffic

CLUSTER_ID = "testcluster-x7k2p"
USER_DATA_SECRET = "worker-user-data"
# What `nodesmith permissions` prints, and what OpenShift's oldest supported and newest releases grant.
ROLES = ("least", "openshift-4.17", "openshift-newest")


@dataclass(frozen=True)
class CloudInstance:
    machine_name: str
    provider_id: str
    instance_type: str | None
    user_data: bytes
    in_other_account: bool = False


class Backend(Protocol):
    faults: Faults
    traffic: Traffic
    environ: dict[str, str]  # variables that point the provider at this back end
    credentials_secret: str  # the name that `provider_spec` uses
    accounts: tuple[str, str]  # the ids of the usual account and of the other, as conditions name them
    type_field: str | None  # the key of the providerSpec that names the instance type
    malformed: tuple[dict, str]  # a merge patch that breaks the providerSpec, and the field that the error must name
    unknown_image: dict  # a merge patch that names an image which does not exist

    roles: dict[str, frozenset[str]]  # the permissions of each of ROLES
    role: set[str]  # what the Secret's account may do now: "least" at the start. A test may edit or replace it
    refused: list[str]  # the permission that each refused call lacked
    unlisted: list[str]  # calls that the cloud's table does not have; a test that ends with any has failed

    def provider_spec(self, namespace: str) -> dict:
        """A valid providerSpec that makes every kind of disposable side resource, and reads USER_DATA_SECRET."""

    def config_maps(self) -> dict[tuple[str, str], dict[str, str]]:
        """ConfigMaps that the provider needs, by namespace and name."""

    def credentials(self) -> dict[str, str]:
        """The data of a Secret that works now."""

    async def other_account_credentials(self) -> dict[str, str]:
        """The data of a Secret for a valid, empty second account, in which launches would succeed."""

    def secret_values(self) -> list[str]:
        """Every key and password handed out so far, none of which may reach a log, Event or status."""

    async def rotate_credentials(self) -> None:
        """Revoke the current key, with its tokens and logins. `credentials` gives the new one from here on."""

    async def instances(self) -> list[CloudInstance]:
        """The truth, whatever the faults: every instance that still exists, in either account."""

    async def leftovers(self) -> list[str]:
        """Every instance and side resource that exists now and did not at the start, in either account."""

    async def destroy(self, provider_id: str) -> None:
        """Remove an instance behind the controller's back."""

    async def launch_as_upstream(self, machine_name: str, machine_uid: str, namespace: str, cluster_id: str) -> str:
        """Make a running instance just as the Go controller would from `provider_spec`, and return its providerID."""


class TaggingBackend(Backend, Protocol):
    """The back end of a cloud that changes tags in place."""

    def tag_key(self, name: str) -> str:
        """What a spec calls the tag of this name."""

    async def tags_of(self, provider_id: str) -> list[dict[str, str]]:
        """The tags of an instance, and then those of each resource that its launch gave the spec's tags."""

    async def tag_by_hand(self, provider_id: str, key: str) -> None:
        """Tag an instance behind the controller's back."""


class PublishingBackend(Backend, Protocol):
    """The back end of a cloud whose images can move."""

    moving_image: dict  # a merge patch that names whichever image was published last

    async def publish_image(self) -> str:
        """Put a new image behind `moving_image`, and return its id."""

    async def image_of(self, provider_id: str) -> str:
        """The id of the image that an instance was made from."""


def marks_of(cloud):
    """A heavy back end lists its marks in `MARKS`."""
    return getattr(importlib.import_module(f"tests.providers.{cloud}.backend"), "MARKS", ())
