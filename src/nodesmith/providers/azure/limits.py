"""The rules of a launch that need no call to Azure, which admission applies too."""

import re
from collections.abc import Iterator

from nodesmith.cloud.errors import NAME_FIELD, InvalidConfiguration
from nodesmith.providers.azure import names
from nodesmith.providers.azure.spec import AzureSpec, OsType
from nodesmith.specs.model import invalid

LONGEST_COMPUTER_NAME = {OsType.LINUX: 64, OsType.WINDOWS: 15}
LONGEST_DISK_NAME = 80
DNS_LABEL = re.compile("[a-z][a-z0-9-]{1,61}[a-z0-9]")


def name_faults(machine_name: str, cluster: str, spec: AzureSpec) -> Iterator[InvalidConfiguration]:
    """Yield the faults of the Machine's name, and of those that are made from it."""
    if len(machine_name) > (longest := LONGEST_COMPUTER_NAME[spec.os_disk.os_type]):
        rule = f"a {spec.os_disk.os_type} VM's name has at most {longest} characters"
        yield InvalidConfiguration(f"{rule}, and {machine_name} has {len(machine_name)}", field=NAME_FIELD)
    label = names.public_ip(cluster or "cluster", machine_name)  # `check` may not know the id
    if spec.public_ip and not DNS_LABEL.fullmatch(label.lower()):
        yield invalid(
            "publicIP", f"its DNS label {label!r} must be at most 63 letters, digits and hyphens, with a letter first"
        )
    for index, disk in enumerate(spec.data_disks):
        if len(name := names.disk(machine_name, disk.name_suffix)) > LONGEST_DISK_NAME:
            yield invalid(f"dataDisks[{index}].nameSuffix", f"{name!r} is over {LONGEST_DISK_NAME} characters long")


def stack_hub_faults(spec: AzureSpec) -> Iterator[InvalidConfiguration]:
    if spec.diagnostics.boot and not spec.diagnostics.boot.storage_uri:
        yield invalid("diagnostics.boot.storageAccountType", "Azure Stack Hub supports only CustomerManaged")
    for index, disk in enumerate(spec.data_disks):
        if disk.managed_disk.disk_encryption_set.id:
            yield invalid(f"dataDisks[{index}].managedDisk.diskEncryptionSet", "Azure Stack Hub does not support it")
