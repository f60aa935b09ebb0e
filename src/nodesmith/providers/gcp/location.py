"""Where a Machine's instance is or would be. Nothing here needs a valid spec."""

import re
from dataclasses import dataclass
from typing import Self

from nodesmith.api import keys
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import CLUSTER_KEY, SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.gcp.cluster import ClusterSettings
from nodesmith.providers.gcp.credentials import Identity
from nodesmith.providers.gcp.names import NAME, PROJECT
from nodesmith.providers.gcp.spec import USUAL_SECRET, region_of
from nodesmith.specs.model import invalid, text_at

SECRET_FORMAT = SecretFormat.NAME
PROVIDER_ID = re.compile(r"gce://(?P<project>[^/]+)/(?P<zone>[^/]+)/[^/]+")


@dataclass(frozen=True)
class Location:
    """The project and zone that hold a Machine's instance, and the Secret that opens them."""

    project: str
    zone: str
    cluster: str  # as the ownership label spells it
    secret: SecretRef

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        spec, stored = machine.provider_spec(), stored_entries(machine)
        provider_id = PROVIDER_ID.fullmatch(machine.spec.provider_id)
        known = provider_id.groupdict() if provider_id else {}
        known.update(stored)

        specified = SecretRef(machine.namespace, text_at(spec, "credentialsSecret", "name") or USUAL_SECRET)
        secret = await credentials_in_force(env, SECRET_FORMAT.read(machine), specified)

        zone = known.get("zone") or text_at(spec, "zone") or machine.metadata.labels.get(keys.ZONE_LABEL, "")
        zone = _checked("zone", zone, NAME)
        project = (
            known.get("project")
            or text_at(spec, "projectID")
            or (await Identity.read(env, secret)).project
            or ClusterSettings.read(env).project
        )
        cluster = stored.get(CLUSTER_KEY) or machine.cluster_id or env.cluster_id
        return cls(_checked("projectID", project, PROJECT), zone, cluster, secret)

    @property
    def region(self) -> str:
        return region_of(self.zone)

    @property
    def zone_path(self) -> str:
        return f"projects/{self.project}/zones/{self.zone}"

    @property
    def region_path(self) -> str:
        return f"projects/{self.project}/regions/{self.region}"

    def provider_id(self, name: str) -> str:
        return f"gce://{self.project}/{self.zone}/{name}"

    def stored(self) -> dict[str, str]:
        place = {"project": self.project, "zone": self.zone, CLUSTER_KEY: self.cluster}
        return place | SECRET_FORMAT.write(self.secret)

    def fault(self, error: CloudError) -> InvalidConfiguration | None:
        """Return the mistake in the spec, if a call was refused because its project or zone does not exist."""
        if error.absent and f"'projects/{self.project}'" in str(error):
            return invalid("projectID", f"the project {self.project} does not exist")
        if error.code == "invalid" and "field 'zone'" in str(error):
            return invalid("zone", f"the zone {self.zone} does not exist")
        return None


def _checked(field: str, text: str, shape: re.Pattern[str]) -> str:
    """Return a project's or zone's name, refusing a malformed one: it becomes part of every URL."""
    if not shape.fullmatch(value := text.strip().lower()):
        raise invalid(field, f"{text!r} is not a valid name" if text else "is required")
    return value
