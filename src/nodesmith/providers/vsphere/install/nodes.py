"""What a kubeadm Node needs on vSphere."""

from nodesmith.install.builder import NodeSetup
from nodesmith.providers.vsphere.state import SCHEME

# The serial number spells the BIOS UUID in vCenter's byte order, which product_uuid does not.
SERIAL_FILE, UUID_MARK = "/sys/class/dmi/id/product_serial", "BIOS-UUID"
AS_UUID = r"s/[ -]//g; s/^VMware([0-9a-f]{8})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{12})$/\1-\2-\3-\4-\5/p"
# A Node's provider id can never be changed, so the boot stops rather than register a wrong one.
NO_UUID = "the serial number is not the BIOS UUID: remove the SMBIOS and serialNumber settings from the template"

SETUP = NodeSetup(
    provider_id=f"{SCHEME}{UUID_MARK}",
    before=(
        f"uuid=$(sed -nE '{AS_UUID}' {SERIAL_FILE})",
        f"[ -n \"$uuid\" ] || {{ echo '{NO_UUID}' >&2; false; }}",
        f'sed -i "s|{SCHEME}{UUID_MARK}|{SCHEME}$uuid|" "$CONFIG"',
    ),
)
