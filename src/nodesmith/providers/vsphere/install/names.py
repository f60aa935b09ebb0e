"""What the installer calls things in vCenter. Each is found again by these names, so they can never change."""

import re

LONGEST_NAME = 80


def shared_tag(infra_id: str) -> str:
    """Return the name of the tag for a user's folder, which may hold things of the cluster that have no tag yet."""
    return f"{infra_id}-shared"


def draft_folder(infra_id: str) -> str:
    """Return the name that a new folder has until it is tagged, if the config names any folder."""
    return f"{infra_id}-unnamed"


def storage_policy(infra_id: str) -> str:
    return f"openshift-storage-policy-{infra_id}"


def template_names(infra_id: str, name: str, region: str, zone: str) -> tuple[str, ...]:
    """Return the names of a failure domain's imported template: today's, then those of earlier releases."""
    return f"{infra_id}-rhcos-{name}", f"{infra_id}-rhcos-{region}-{zone}", f"{infra_id}-rhcos"


def is_vm_name(infra_id: str, name: str) -> bool:
    """Say whether the installer, a MachineSet of its making or the control plane's set would give a VM this name."""
    suffixes = r"bootstrap|master(-[a-z0-9]{5})?-\d+|worker(-\d+)?(-[a-z0-9]{5})?|rhcos(-.+)?"
    return bool(re.fullmatch(f"{re.escape(infra_id)}-({suffixes})", name))
