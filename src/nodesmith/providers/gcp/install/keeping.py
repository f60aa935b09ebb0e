"""The marks by which a user keeps something on Google Cloud. Nothing here does I/O."""

from collections.abc import Iterable

from nodesmith.api.core import Json
from nodesmith.providers.gcp.install.accounts import account_title
from nodesmith.providers.gcp.install.client import path_of
from nodesmith.providers.gcp.install.context import title
from nodesmith.providers.gcp.request import DISPOSABLE_PREFIX

FIELDS = {
    "instances": "name,selfLink,labels,deletionProtection,serviceAccounts/email,"
    "disks(source,deviceName,boot,autoDelete),networkInterfaces(network,subnetwork)",
    "disks": "name,selfLink,labels,description,lastDetachTimestamp",
}
# Keys of the JSON with which the CSI driver, and the in-tree plugin before it, describe a disk.
DRIVER_KEYS = ("kubernetes.io/created-for/", "storage.gke.io/created-by")


def attachments(instances: Iterable[Json]) -> dict[str, Json]:
    """Return how each disk is attached, by its path. The key `instance` is added, with its instance's path."""
    return {
        path_of(disk["source"]): disk | {"instance": path_of(instance["selfLink"])}
        for instance in instances
        for disk in instance.get("disks", ())
        if "source" in disk  # a local SSD is no resource
    }


def is_provisioned(disk: Json) -> bool:
    return any(key in disk.get("description", "") for key in DRIVER_KEYS)


def outlives(disk: Json, attachment: Json | None) -> bool:
    """Return whether the disk is set to stay when its instance goes, or has already stayed."""
    if attachment:
        return not attachment.get("autoDelete")
    # The one loose disk that nobody chose to keep is what a failed launch left.
    return "lastDetachTimestamp" in disk or not disk.get("description", "").startswith(DISPOSABLE_PREFIX)


def needs_of(instance: Json) -> tuple[str, ...]:
    """Return the names of the remnants that an instance uses."""
    links = [disk.get("source") for disk in instance.get("disks", ())]
    for interface in instance.get("networkInterfaces", ()):
        links += [interface.get("network"), interface.get("subnetwork")]
    accounts = [account_title(each["email"]) for each in instance.get("serviceAccounts", ())]
    return (*(title(path_of(link)) for link in links if link), *accounts)
