"""The marks that say which cluster a VM belongs to. All of them are stored data.

A VM can have three: the cluster's tag, a setting that names the cluster for which it was cloned, and an annotation.
The controllers, the orphan scan and the installer all read them through this module, and each weighs them itself.
"""

from collections.abc import Sequence

from pyVmomi import vim

from nodesmith.cloud.installed import installer_mark
from nodesmith.providers.vsphere.soap import Ref, Soap, retrieve

# In a clone's extra configuration. A tag comes only after the clone, and many clusters have none.
CLUSTER_KEY = "nodesmith.cluster"
SETTINGS_PER_CALL = 20  # they include the user data


def category_name(cluster: str) -> str:
    """Return the name of the category that holds the cluster's tag. The tag itself is named as the cluster is."""
    return f"openshift-{cluster}"


def is_machine_api_clone(name: str, annotation: str | None) -> bool:
    """Say whether the Machine API cloned this very VM.

    It annotates a VM with its name. A copy keeps the annotation, and gets another name.
    """
    return annotation == name


def is_installed_for(annotation: str | None, cluster: str) -> bool:
    """Say whether our installer made the VM for this cluster."""
    return annotation == installer_mark(cluster)


def installed_for(annotation: str) -> str:
    """Return the cluster for which our installer made the VM. It is empty if it did not."""
    prefix = installer_mark("")
    return annotation.removeprefix(prefix) if annotation.startswith(prefix) else ""


async def read_makers(soap: Soap, vms: Sequence[Ref]) -> dict[Ref, str]:
    """Return the cluster for which nodesmith cloned each VM. It is empty if it did not."""
    found = await retrieve(soap, vms, {vim.VirtualMachine: ("config.extraConfig",)})

    def maker(vm: Ref) -> str:
        settings = found.get(vm, {}).get("config.extraConfig", ())
        return next((str(setting.value) for setting in settings if setting.key == CLUSTER_KEY), "")

    return {vm: maker(vm) for vm in vms}
