"""What a cluster's resources are called, and how they are marked. This is stored data: destroy relies on it."""

from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.install.config.model import MASTER
from nodesmith.providers.gcp.ownership import OWNED, OWNER_PREFIX, is_owned, owner_label

LONGEST_INFRA_ID = 28  # a service account's id has 30 characters at most, and adds two


@dataclass(frozen=True)
class Names:
    """Names and marks one cluster's resources."""

    infra_id: str
    project: str
    region: str

    def of(self, suffix: str) -> str:
        return f"{self.infra_id}-{suffix}"

    @property
    def description(self) -> str:
        """The description that marks a resource as the cluster's.

        Most kinds take no labels, or none in the call that creates them.
        """
        return f"Created by nodesmith for the cluster {self.infra_id}"

    @property
    def label(self) -> dict[str, str]:
        return owner_label(self.infra_id)

    @property
    def label_filter(self) -> str:
        return f'labels.{OWNER_PREFIX}{self.infra_id} = "{OWNED}"'

    def is_labelled(self, resource: Json) -> bool:
        return is_owned(resource.get("labels", {}), self.infra_id)

    @property
    def in_project(self) -> str:
        return f"projects/{self.project}/global"

    @property
    def in_region(self) -> str:
        return f"projects/{self.project}/regions/{self.region}"

    @property
    def private_zone(self) -> str:
        return f"projects/{self.project}/managedZones/{self.of('private-zone')}"

    @property
    def bucket(self) -> str:
        return self.of("bootstrap-ignition")

    def network_tag(self, role: str) -> str:
        return self.of("control-plane" if role == MASTER else role)

    def account_id(self, role: str) -> str:
        return self.of(role[0])

    def role(self, purpose: str) -> str:
        """Return the whole name of a custom role, whose id may have no hyphen."""
        return f"projects/{self.project}/roles/nodesmith_{self.of(purpose).replace('-', '_')}"

    def email(self, role: str) -> str:
        domain, _, project = self.project.rpartition(":")
        host = f"{project}.{domain}" if domain else project
        return f"{self.account_id(role)}@{host}.iam.gserviceaccount.com"
