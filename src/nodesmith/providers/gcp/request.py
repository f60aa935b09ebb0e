"""The body of instances.insert. Nothing here does I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.providers.gcp.cluster import merged_labels
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.names import LONGEST_NAME
from nodesmith.providers.gcp.plan import LaunchPlan
from nodesmith.providers.gcp.spec import (
    ConfidentialCompute,
    Disk,
    EncryptionKey,
    GcpSpec,
    HostMaintenance,
    NetworkInterface,
    RestartPolicy,
    Switch,
)

OS_LABEL = "machine.openshift.io/os-id"
USER_DATA_KEY, WINDOWS_SCRIPT_KEY = "user-data", "sysprep-specialize-script-ps1"
DISPOSABLE_PREFIX = "Deleted with Machine "
NEVER_MIGRATED = (ConfidentialCompute.SEV_SNP, ConfidentialCompute.TDX)
# EC2's wrapping, which the Windows Machine Config Operator puts on its script for every cloud.
POWERSHELL = re.compile(r"\s*<powershell>(.*)</powershell>\s*<persist>true</persist>\s*", re.DOTALL)


def disposable_mark(machine: Machine) -> str:
    """Return the description of each disk that is to go with this Machine. This is stored data."""
    return DISPOSABLE_PREFIX + machine.uid


def disk_name(machine: Machine, plan: LaunchPlan, position: int) -> str | None:
    """Return a disposable disk's name. None leaves it to GCE, which names disks after their instance."""
    if not plan.disk_suffix:
        return None
    ending = f"-{plan.disk_suffix}-{position}"
    return machine.name[: LONGEST_NAME - len(ending)] + ending


def is_windows(machine: Machine) -> bool:
    return machine.metadata.labels.get(OS_LABEL, "").lower() == "windows"


@dataclass(frozen=True)
class InsertRequest:
    """Builds the insert for one Machine from its spec and its launch plan."""

    machine: Machine
    spec: GcpSpec
    plan: LaunchPlan
    location: Location
    cluster_labels: Mapping[str, str]
    user_data: str

    def body(self) -> Json:
        """Build the body of the insert, or raise InvalidConfiguration."""
        spec, zone = self.spec, self.location.zone_path
        # GCE boots from the first disk.
        disks = sorted(enumerate(spec.disks), key=lambda entry: not entry[1].boot)
        return _present(
            name=self.machine.name,
            machineType=f"{zone}/machineTypes/{self.plan.machine_type}",
            labels=self._labels(spec.labels, "labels"),
            tags=_present(items=list(dict.fromkeys(spec.tags))),
            params=_present(resourceManagerTags=self.plan.tags),
            disks=[self._disk(position, index, disk) for position, (index, disk) in enumerate(disks)],
            networkInterfaces=[self._interface(interface) for interface in spec.network_interfaces],
            serviceAccounts=[
                {"email": account.email, "scopes": list(account.scopes)} for account in spec.service_accounts
            ],
            metadata={"items": [{"key": key, "value": value} for key, value in self.metadata().items()]},
            guestAccelerators=[
                {"acceleratorType": f"{zone}/acceleratorTypes/{gpu.type}", "acceleratorCount": gpu.count or 1}
                for gpu in spec.gpus
            ],
            scheduling=self._scheduling(),
            shieldedInstanceConfig=self._shielding(),
            confidentialInstanceConfig=self._confidentiality(),
            canIpForward=spec.can_ip_forward,
            deletionProtection=spec.deletion_protection,
        )

    def metadata(self) -> dict[str, str]:
        key, value = USER_DATA_KEY, self.user_data
        if is_windows(self.machine):
            key = WINDOWS_SCRIPT_KEY
            if wrapped := POWERSHELL.fullmatch(value):
                value = wrapped[1]
        return {key: value} | {item.key: item.value for item in self.spec.gcp_metadata}

    def _labels(self, own: Mapping[str, str], field: str) -> dict[str, str]:
        return merged_labels(self.location.cluster, self.cluster_labels, own, field)

    def _disk(self, position: int, index: int, disk: Disk) -> Json:
        """Describe one disk. `position` is its place on the instance, and `index` that in the spec."""
        image, disposable = disk.source(self.location.project), self.plan.disposes_of(disk)
        return _present(
            boot=disk.boot,
            autoDelete=disposable,
            initializeParams=_present(
                diskName=disk_name(self.machine, self.plan, position) if disposable else None,
                sourceImage=image.path if image else None,
                diskSizeGb=str(disk.size_gb) if disk.size_gb else None,
                diskType=f"{self.location.zone_path}/diskTypes/{disk.type}" if disk.type else None,
                description=disposable_mark(self.machine) if disposable else None,
                labels=self._labels(disk.labels, f"disks[{index}].labels"),
                resourceManagerTags=self.plan.tags,
            ),
            diskEncryptionKey=self._encryption(disk.encryption_key),
        )

    def _encryption(self, encryption: EncryptionKey | None) -> Json | None:
        if encryption is None or (key := encryption.kms_key) is None:
            return None
        ring = f"projects/{key.project_id or self.location.project}/locations/{key.location}/keyRings/{key.key_ring}"
        name = f"{ring}/cryptoKeys/{key.name}"
        return _present(kmsKeyName=name, kmsKeyServiceAccount=encryption.kms_key_service_account)

    def _interface(self, interface: NetworkInterface) -> Json:
        owner = f"projects/{interface.project_id or self.location.project}"
        network, subnetwork = interface.network, interface.subnetwork
        return _present(
            network=f"{owner}/global/networks/{network}" if network else None,
            subnetwork=f"{owner}/regions/{self.location.region}/subnetworks/{subnetwork}" if subnetwork else None,
            accessConfigs=[{"type": "ONE_TO_ONE_NAT"}] if interface.public_ip else None,
        )

    def _scheduling(self) -> Json:
        """Build the instance's scheduling options.

        What the spec leaves open is filled in wherever GCE allows only one value.
        """
        spec = self.spec
        immovable = spec.interruptible or spec.gpus or self.plan.has_gpus or spec.confidential_compute in NEVER_MIGRATED
        maintenance = spec.on_host_maintenance or (HostMaintenance.TERMINATE if immovable else None)
        restart = spec.restart_policy or (RestartPolicy.NEVER if spec.interruptible else None)
        return _present(
            preemptible=spec.preemptible or None,
            provisioningModel=spec.provisioning_model.name if spec.provisioning_model else None,
            onHostMaintenance=maintenance.name if maintenance else None,
            automaticRestart=(restart is RestartPolicy.ALWAYS) if restart else None,
        )

    def _shielding(self) -> Json:
        config = self.spec.shielded_instance_config
        usual = Switch.DISABLED if self.plan.unshielded else Switch.ENABLED
        return {
            "enableSecureBoot": config.secure_boot is Switch.ENABLED,
            "enableVtpm": (config.virtualized_trusted_platform_module or usual) is Switch.ENABLED,
            "enableIntegrityMonitoring": (config.integrity_monitoring or usual) is Switch.ENABLED,
        }

    def _confidentiality(self) -> Json | None:
        if (technology := self.spec.confidential_compute) is ConfidentialCompute.DISABLED:
            return None
        named = None if technology is ConfidentialCompute.ENABLED else technology.name
        return _present(enableConfidentialCompute=True, confidentialInstanceType=named)


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
